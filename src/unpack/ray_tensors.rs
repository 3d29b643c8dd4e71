//! Ray's tensor columns, in the forms that unpacking gives such values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray, RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field};

use crate::TensorArray;
use crate::column::nested::rewrite_column;
use crate::column::tensor_elements::without_nat;
use crate::column::tensor_type::{TensorShape, TensorType, canonical_field, is_ray_tensor};
use crate::error::Result;

/// The paths of the tensor columns of `batch` that have to keep Ray's type. A canonical type has one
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

/// A column of Ray's tensors in its own type, with null for NaT.
pub(super) fn kept_tensors(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    let is_time = |_: &[&str], field: &Field| field.data_type().is_temporal();
    let storage = Arc::new(Field::new("", field.data_type().clone(), true));
    let (_, array) = rewrite_column(&storage, array, &is_time, &mut |_, field, times| {
        Ok((field.clone(), without_nat(times)?))
    })?;
    Ok(array)
}

/// What one of Ray's tensor types becomes: a canonical one, or a list for each axis of a fixed
/// shape whose elements are not numbers. Ray fails on the rows of such a canonical tensor.
pub(super) fn tensor_field(field: &Field) -> Result<Field> {
    let canonical = canonical_field(field)?;
    let DataType::FixedSizeList(item, _) = canonical.data_type() else {
        return Ok(canonical);
    };
    let shape = match TensorType::try_new(field)?.shape {
        TensorShape::Fixed(shape) if !item.data_type().is_numeric() => shape,
        _ => return Ok(canonical),
    };
    if shape.is_empty() || shape.contains(&0) {
        return Ok(canonical);
    }
    // The canonical field has checked that the product fits.
    let lists = shape.iter().rfold(item.data_type().clone(), |item, &len| {
        DataType::new_fixed_size_list(item, len as i32, true)
    });
    let mut metadata = canonical.metadata().clone();
    metadata.remove(EXTENSION_TYPE_NAME_KEY);
    metadata.remove(EXTENSION_TYPE_METADATA_KEY);
    Ok(canonical.with_data_type(lists).with_metadata(metadata))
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
