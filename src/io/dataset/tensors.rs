//! One tensor column from files whose tensors differ in shape or in extension type.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, ListBuilder};
use arrow_array::{Array, ArrayRef, LargeListArray, StructArray, make_array};
use arrow_buffer::OffsetBuffer;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{DataType, Field, FieldRef};

use crate::column::TensorArray;
use crate::column::tensor_type::{TensorShape, TensorType, item_field, ray_field};
use crate::error::Result;

/// The type of Ray's that holds the tensors of both fields, if they have one dtype.
pub(super) fn merge(a: &Field, b: &Field) -> Option<FieldRef> {
    let plain = |field: &Field| {
        let tensors = TensorType::try_new(field).ok()?;
        let in_order = tensors
            .permutation
            .as_ref()
            .is_none_or(|axes| axes.is_sorted());
        // Ray would take these elements for text.
        let raw = !tensors.ray && matches!(tensors.element, DataType::FixedSizeBinary(_));
        (in_order && !raw).then_some(tensors)
    };
    let rank = |shape: &TensorShape| match shape {
        TensorShape::Fixed(shape) => shape.len(),
        TensorShape::Variable(rank) => *rank,
    };
    let (name, a, b) = (a.name(), plain(a)?, plain(b)?);
    if a.element != b.element {
        return None;
    }
    let shape = match a.shape == b.shape {
        true => a.shape,
        // Each row has its own shape, which may have fewer axes than the type declares.
        false => TensorShape::Variable(rank(&a.shape).max(rank(&b.shape))),
    };
    Some(Arc::new(ray_field(name, a.element, &shape)))
}

/// The tensors of `array` in the storage of `target`, which [`merge`] made.
pub(super) fn conform(field: &Field, array: &ArrayRef, target: &Field) -> Result<ArrayRef> {
    let tensors = TensorArray::try_new(field, array)?;
    let stored = tensors.elements().to_data();
    let mut elements = MutableArrayData::new(vec![&stored], false, 0);
    let mut shapes = ListBuilder::new(Int64Builder::new());
    let mut offsets = vec![0];
    for row in 0..array.len() {
        if array.is_valid(row) {
            let (shape, range) = tensors.locate(row).map_err(|error| error.at_row(row))?;
            elements.try_extend(0, range.start, range.end)?;
            shapes
                .values()
                .extend(shape.iter().map(|&len| Some(len as i64)));
        }
        shapes.append(true);
        offsets.push(elements.len() as i64);
    }
    let (item, nulls) = (
        item_field(stored.data_type().clone()),
        array.nulls().cloned(),
    );
    let (offsets, elements) = (
        OffsetBuffer::new(offsets.into()),
        make_array(elements.freeze()),
    );
    Ok(match target.data_type() {
        DataType::Struct(fields) => {
            let data = Arc::new(LargeListArray::try_new(item, offsets, elements, None)?);
            let columns: Vec<ArrayRef> = vec![data, Arc::new(shapes.finish())];
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
        }
        _ => Arc::new(LargeListArray::try_new(item, offsets, elements, nulls)?),
    })
}
