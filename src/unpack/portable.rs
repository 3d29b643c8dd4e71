//! Ray's tensor columns, in the forms that unpacking gives such values.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, FixedSizeListArray, make_array};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field};

use crate::TensorArray;
use crate::column::tensor_type::{TensorShape, TensorType, canonical_field};
use crate::error::Result;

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
        Ok(std::sync::Arc::new(lists))
    }
    let (_, canonical) = TensorArray::try_new(field, array)?.to_canonical()?;
    if canonical.data_type() == output.data_type() {
        return Ok(canonical);
    }
    let lists = nest(canonical.as_fixed_size_list().values(), output.data_type())?;
    let data = lists.to_data().into_builder();
    Ok(make_array(data.nulls(canonical.nulls().cloned()).build()?))
}
