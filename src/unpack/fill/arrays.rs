//! Appends arrays, tensors and images.

use super::column::{Column, Target};
use super::store::Layout;
use super::walk::{Place, Walk, misfit};
use crate::error::Result;
use crate::python::Image;
use crate::tensor::ByteOrder;
use crate::unpack::block::Block;
use crate::unpack::item::{AnyText, Item};
use crate::unpack::report::LossKind;
use crate::unpack::trail::Step;

impl Walk<'_> {
    /// An array as lists, one level for each axis.
    #[inline]
    pub(super) fn array_as_list(
        &mut self,
        column: &mut Column,
        block: Block<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let len = block.shape()[0];
        if !column.takes_items(len) {
            return Err(misfit(column, &Item::Array(block)));
        }
        if column.has_shape(block.shape()) {
            // Nothing lies between the rows, so the elements go in at once.
            let (mut inner, mut lists) = (column, 1);
            for len in block.shape() {
                inner.store.len += lists;
                (inner, lists) = (&mut inner.children[0], lists * len);
            }
            return self.elements(inner, block, place);
        }
        let child = &mut column.children[0];
        if block.shape().len() == 1 {
            self.elements(child, block, place)?;
        } else {
            block.pay(&mut self.budget)?;
            // The elements' own steps have the index along every axis.
            (0..len)
                .try_for_each(|index| self.item(child, Item::Array(block.index(index)), place))?;
        }
        column.end_list()
    }

    #[inline]
    pub(super) fn tensor(
        &mut self,
        column: &mut Column,
        block: Block<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let shape = block.shape();
        let fits = |(&len, fixed): (&usize, &Option<usize>)| {
            fixed.map_or(i32::try_from(len).is_ok(), |fixed| fixed == len)
        };
        if !matches!(&column.target, Target::Tensor(axes) if axes.len() == shape.len() && shape.iter().zip(axes).all(fits))
        {
            return Err(misfit(column, &Item::Array(block)));
        }
        match &mut column.children[..] {
            [data, lengths] => {
                self.elements(&mut data.children[0], block, place)?;
                data.end_list()?;
                shape
                    .iter()
                    .for_each(|&len| lengths.children[0].store.push((len as i32).to_ne_bytes()));
                lengths.end_list()?;
            }
            fixed => self.elements(&mut fixed[0], block, place)?,
        }
        column.store.len += 1;
        Ok(())
    }

    pub(super) fn image(
        &mut self,
        column: &mut Column,
        image: &Image<'_>,
        place: Place<'_>,
    ) -> Result<()> {
        let [mode, palette, pixels] = &mut column.children[..] else {
            unreachable!("an image has three fields");
        };
        self.scalar(mode, Item::Text(AnyText::Plain(image.mode())))?;
        match image.palette() {
            Some(levels) => {
                levels.for_each(|level| palette.children[0].store.push([level]));
                palette.end_list()?;
            }
            None => self.null(palette)?,
        }
        self.tensor(pixels, Block::of_tensor(&image.to_tensor()?), place)?;
        column.store.len += 1;
        Ok(())
    }

    /// Appends every element in C order: as one copy if the column stores them as the array does.
    #[inline]
    fn elements(&mut self, column: &mut Column, block: Block<'_>, place: Place<'_>) -> Result<()> {
        if let Some(tensor) = block
            .as_tensor()
            .filter(|tensor| Some(tensor.dtype()) == column.plain_dtype())
        {
            debug_assert!(column.store.layout == Layout::Fixed(tensor.dtype().width()));
            tensor.append_packed_as(
                ByteOrder::NATIVE,
                &mut column.store.bytes,
                &mut self.budget,
            )?;
            column.store.len += tensor.len();
            return Ok(());
        }
        block.pay(&mut self.budget)?;
        (0..block.len()).try_for_each(|position| {
            if block.hides(position) {
                self.lose(column, LossKind::Masked);
            }
            self.child_part(
                column,
                block.element(position),
                place,
                Step::Element(&block, position),
            )
        })
    }
}

impl Column {
    /// Whether this is a list of a fixed size for each axis of `shape`.
    #[inline]
    fn has_shape(&self, shape: &[usize]) -> bool {
        let innermost = shape.iter().try_fold(self, |column, &len| {
            (matches!(column.target, Target::List) && column.store.layout == Layout::Repeat(len))
                .then(|| &column.children[0])
        });
        innermost.is_some()
    }
}
