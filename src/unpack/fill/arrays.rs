//! Appends arrays as lists and as tensors.

use super::append::{Appender, misfit};
use super::column::Column;
use super::store::Layout;
use crate::error::Result;
use crate::pickle::Id;
use crate::tensor::ByteOrder;
use crate::unpack::block::Block;
use crate::unpack::item::{Item, Part};
use crate::unpack::report::LossKind;
use crate::unpack::types::Type;

impl<'g> Appender<'_, 'g> {
    /// An array as lists, one level for each axis.
    #[inline]
    pub(super) fn array_as_list(
        &mut self,
        column: &mut Column,
        block: Block<'_, 'g>,
        id: Option<Id>,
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
            return self.elements(inner, block, id);
        }
        let child = &mut column.children[0];
        if block.shape().len() == 1 {
            self.elements(child, block, id)?;
        } else {
            block.pay(&mut self.walk.budget)?;
            // The elements' own steps have the index along every axis.
            (0..len).try_for_each(|index| self.item(child, Item::Array(block.index(index)), id))?;
        }
        column.end_list()
    }

    #[inline]
    pub(super) fn tensor(
        &mut self,
        column: &mut Column,
        block: Block<'_, 'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let shape = block.shape();
        let fits = |(&len, fixed): (&usize, &Option<usize>)| {
            fixed.map_or(i32::try_from(len).is_ok(), |fixed| fixed == len)
        };
        if !matches!(&column.target, Type::Tensor(of) if of.shape.len() == shape.len() && shape.iter().zip(&of.shape).all(fits))
        {
            return Err(misfit(column, &Item::Array(block)));
        }
        match &mut column.children[..] {
            [data, lengths] => {
                self.elements(&mut data.children[0], block, id)?;
                data.end_list()?;
                shape
                    .iter()
                    .for_each(|&len| lengths.children[0].store.push((len as i32).to_ne_bytes()));
                lengths.end_list()?;
            }
            fixed => self.elements(&mut fixed[0], block, id)?,
        }
        column.store.len += 1;
        Ok(())
    }

    /// Appends every element in C order: as one copy if the column stores them as the array does.
    #[inline]
    fn elements(
        &mut self,
        column: &mut Column,
        block: Block<'_, 'g>,
        id: Option<Id>,
    ) -> Result<()> {
        if let Some(tensor) = block
            .as_tensor()
            .filter(|tensor| Some(tensor.dtype()) == column.plain_dtype())
        {
            debug_assert!(column.store.layout == Layout::Fixed(tensor.dtype().width()));
            tensor.append_packed_as(
                ByteOrder::NATIVE,
                &mut column.store.bytes,
                &mut self.walk.budget,
            )?;
            column.store.len += tensor.len();
            return Ok(());
        }
        block.pay(&mut self.walk.budget)?;
        (0..block.len()).try_for_each(|position| {
            if block.hides(position) {
                self.lose(column, LossKind::Masked);
            }
            match (block.element(position), block.step(position)) {
                (Part::Value(value), Some(step)) => self.child(column, value, id, || step),
                (part, _) => {
                    (self.part(column, part)).map_err(|error| block.locate(position, error))
                }
            }
        })
    }
}

impl Column {
    /// Whether this is a list of a fixed size for each axis of `shape`.
    #[inline]
    fn has_shape(&self, shape: &[usize]) -> bool {
        let innermost = shape.iter().try_fold(self, |column, &len| {
            matches!(column.target, Type::FixedSizeList { size, .. } if size == len)
                .then(|| &column.children[0])
        });
        innermost.is_some()
    }
}
