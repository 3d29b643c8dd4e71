//! Ray's tensor columns, in the forms that unpacking gives such values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, ListArray, RecordBatch, UInt64Array, make_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};
use arrow_select::take::take;

use crate::TensorArray;
use crate::column::nested::{children, rewrite_column, without_extension};
use crate::column::tensor_elements::without_nat;
use crate::column::tensor_type::{
    TensorShape, TensorType, canonical_field, is_ray_tensor, item_field,
};
use crate::error::{Error, Result};
use crate::tensor::Dims;

/// The paths of the tensor columns of `batch` that no canonical type suits. A canonical type has one
/// rank, and pyarrow before 26 cannot read its FixedSizeList from Parquet with a null in or above it.
pub(super) fn irregular_tensors(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    fn has_nulls(data: &ArrayData) -> bool {
        data.null_count() > 0 || data.child_data().iter().any(has_nulls)
    }
    let mut paths = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let is_tensor = |_: &[&str], field: &Field| is_ray_tensor(field);
        rewrite_column(field, column, &is_tensor, &mut |path, field, array| {
            let tensors = TensorArray::try_new(field, array)?;
            let may_be_null = match path {
                [_] => array.null_count() > 0,
                _ => has_nulls(&column.to_data()),
            };
            if may_be_null || tensors.mixes_ranks() {
                paths.push(path.iter().map(|&name| name.to_owned()).collect());
            }
            Ok((field.clone(), array.clone()))
        })?;
    }
    Ok(paths)
}

/// The shape of a tensor type whose rows nested lists can stand for.
fn list_shape(field: &Field) -> Result<Option<Dims>> {
    Ok(match TensorType::try_new(field)?.shape {
        TensorShape::Fixed(shape) if !shape.is_empty() && !shape.contains(&0) => Some(shape),
        _ => None,
    })
}

/// What an [irregular](irregular_tensors) column becomes: a list for each axis of a fixed shape.
/// Any other keeps Ray's type, in which each row has its own shape.
pub(super) fn irregular_field(field: &Field) -> Result<Field> {
    let Some(shape) = list_shape(field)? else {
        return Ok(field.clone());
    };
    let canonical = canonical_field(field)?;
    let element = children(canonical.data_type())[0].data_type().clone();
    let lists = shape
        .iter()
        .fold(element, |item, _| DataType::new_list(item, true));
    Ok(without_extension(canonical.with_data_type(lists)))
}

/// A column of Ray's tensors as [`irregular_field`] says, with null for NaT.
pub(super) fn to_irregular(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    if let Some(shape) = list_shape(field)? {
        return to_lists(field, array, &shape);
    }
    let is_time = |_: &[&str], field: &Field| field.data_type().is_temporal();
    let storage = Arc::new(Field::new("", field.data_type().clone(), true));
    let (_, array) = rewrite_column(&storage, array, &is_time, &mut |_, field, times| {
        Ok((field.clone(), without_nat(times)?))
    })?;
    Ok(array)
}

fn to_lists(field: &Field, array: &ArrayRef, shape: &[usize]) -> Result<ArrayRef> {
    // The null rows are left out, since each would take the room of a whole tensor.
    let rows = (0..array.len() as u64).filter(|&row| array.is_valid(row as usize));
    let rows = UInt64Array::from_iter_values(rows);
    let present = TensorArray::try_new(field, &take(array, &rows, None)?)?.to_canonical();
    let (_, present) = present.map_err(|error| match error.row() {
        Some(index) => error.at_row(rows.value(index as usize) as usize),
        None => error,
    })?;
    let mut items = present.as_fixed_size_list().values().clone();
    if i32::try_from(items.len()).is_err() {
        return Err(Error::unsupported(
            "the tensors of one batch overflow Arrow's 32-bit offsets",
        ));
    }
    for &len in shape[1..].iter().rev() {
        let offsets = OffsetBuffer::from_repeated_length(len, items.len() / len);
        let item = item_field(items.data_type().clone());
        items = Arc::new(ListArray::try_new(item, offsets, items, None)?);
    }
    let lengths = (0..array.len()).map(|row| shape[0] * usize::from(array.is_valid(row)));
    let (item, nulls) = (
        item_field(items.data_type().clone()),
        array.nulls().cloned(),
    );
    let lists = ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, nulls)?;
    Ok(Arc::new(lists))
}

/// What one of Ray's tensor types becomes: a canonical one, or a list for each axis of a fixed
/// shape whose elements are not numbers. Ray fails on the rows of such a canonical tensor.
pub(super) fn tensor_field(field: &Field) -> Result<Field> {
    let canonical = canonical_field(field)?;
    let DataType::FixedSizeList(item, _) = canonical.data_type() else {
        return Ok(canonical);
    };
    let Some(shape) = list_shape(field)?.filter(|_| !item.data_type().is_numeric()) else {
        return Ok(canonical);
    };
    // The canonical field has checked that the product fits.
    let lists = shape.iter().rfold(item.data_type().clone(), |item, &len| {
        DataType::new_fixed_size_list(item, len as i32, true)
    });
    Ok(without_extension(canonical.with_data_type(lists)))
}

/// A column of Ray's tensors as the `output` that [`tensor_field`] gave.
pub(super) fn to_tensors(field: &Field, array: &ArrayRef, output: &Field) -> Result<ArrayRef> {
    fn nest(elements: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        let DataType::FixedSizeList(item, len) = data_type else {
            return Ok(elements.clone());
        };
        let items = nest(elements, item.data_type())?;
        let lists = FixedSizeListArray::try_new(item.clone(), *len, items, None)?;
        Ok(Arc::new(lists))
    }
    let (_, canonical) = TensorArray::try_new(field, array)?.to_canonical()?;
    if canonical.data_type() == output.data_type() {
        return Ok(canonical);
    }
    let lists = nest(canonical.as_fixed_size_list().values(), output.data_type())?;
    let data = lists.to_data().into_builder();
    Ok(make_array(data.nulls(canonical.nulls().cloned()).build()?))
}
