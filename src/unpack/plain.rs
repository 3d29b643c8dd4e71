//! Columns as primitives, lists and structs alone, which Hugging Face datasets and Spark read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, LargeListArray, ListArray, StringArray, StructArray,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::extension::{ExtensionType, FixedShapeTensor, Uuid};
use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};

use crate::PickledObjectType;
use crate::column::nested::{children, without_extension};
use crate::column::tensor_type::{TensorShape, TensorType};
use crate::error::{Error, Result};

/// The key under which the readers keep a Parquet type that Arrow lacks.
const PARQUET_TYPE: &str = "arrow_pickle.parquet_type";

/// Whether `field` is plain already. An object column counts as that, since its tag is all that tells it.
pub(super) fn is_plain(field: &Field) -> bool {
    let is_bare =
        field.extension_type_name().is_none() && !field.metadata().contains_key(PARQUET_TYPE);
    PickledObjectType::tags(field)
        || match field.data_type() {
            DataType::List(_) | DataType::LargeList(_) | DataType::Struct(_) => {
                is_bare
                    && children(field.data_type())
                        .into_iter()
                        .all(|child| is_plain(child))
            }
            other => is_bare && !other.is_nested() && leaf_type(other) == *other,
        }
}

/// The plain type that holds every value of a type without children.
fn leaf_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        // Spark refuses Parquet's nanoseconds and times of day.
        Null | Utf8View | Time32(_) | Time64(_) | Timestamp(TimeUnit::Nanosecond, _) => Utf8,
        Interval(_) | Decimal256(..) => Utf8,
        FixedSizeBinary(_) | BinaryView => Binary,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => leaf_type(values),
        other => other.clone(),
    }
}

pub(super) fn field(field: &Field) -> Result<FieldRef> {
    let empty = arrow_array::new_empty_array(field.data_type());
    Ok(column(field, &empty)
        .map_err(|error| error.in_column(field.name()))?
        .0)
}

pub(super) fn array(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    Ok(column(field, array)?.1)
}

fn column(field: &Field, array: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
    if is_plain(field) {
        return Ok((field.clone().into(), array.clone()));
    }
    let plain = match (field.extension_type_name(), array.data_type()) {
        (Some(Uuid::NAME), DataType::FixedSizeBinary(16)) => {
            let text = |bytes: &[u8]| {
                uuid::Uuid::from_slice(bytes)
                    .ok()
                    .map(|uuid| uuid.to_string())
            };
            let uuids = array.as_fixed_size_binary().iter();
            Arc::new(StringArray::from_iter(uuids.map(|bytes| text(bytes?))))
        }
        (Some(FixedShapeTensor::NAME), DataType::FixedSizeList(..)) => {
            storage(&by_axes(field, array)?)?
        }
        _ => storage(array)?,
    };
    let mut field = without_extension(field.clone()).with_data_type(plain.data_type().clone());
    field.metadata_mut().remove(PARQUET_TYPE);
    Ok((field.into(), plain))
}

fn storage(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match array.data_type() {
        Struct(_) => {
            let (fields, columns, nulls) = array.as_struct().clone().into_parts();
            let plain = fields
                .iter()
                .zip(&columns)
                .map(|(field, array)| column(field, array));
            let (fields, columns): (Vec<_>, Vec<_>) = plain.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                Fields::from(fields),
                columns,
                nulls,
                array.len(),
            )?)
        }
        List(_) => {
            let (item, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
            let (item, items) = column(&item, &items)?;
            Arc::new(ListArray::try_new(item, offsets, items, nulls)?)
        }
        LargeList(_) => {
            let (item, offsets, items, nulls) = array.as_list::<i64>().clone().into_parts();
            let (item, items) = column(&item, &items)?;
            Arc::new(LargeListArray::try_new(item, offsets, items, nulls)?)
        }
        Map(..) => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let item = Field::new_list_field(entries.data_type().clone(), true);
            storage(
                &(Arc::new(ListArray::try_new(
                    item.into(),
                    offsets,
                    Arc::new(entries),
                    nulls,
                )?) as _),
            )?
        }
        FixedSizeList(item, _) | ListView(item) => storage(&cast(array, &List(item.clone()))?)?,
        LargeListView(item) => storage(&cast(array, &LargeList(item.clone()))?)?,
        Dictionary(_, values) => storage(&cast(array, values)?)?,
        RunEndEncoded(_, values) => storage(&cast(array, values.data_type())?)?,
        Union(..) => return Err(Error::unsupported("a union has no plain form")),
        // The instant is written in UTC, which needs no database of zones.
        Timestamp(TimeUnit::Nanosecond, Some(_)) => {
            let counts = cast(array, &Int64)?;
            cast(
                &cast(
                    &counts,
                    &Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
                )?,
                &Utf8,
            )?
        }
        other => cast(array, &leaf_type(other))?,
    })
}

/// Tensors of one shape as a list for each axis.
fn by_axes(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    let tensors = TensorType::try_new(field)?;
    let (TensorShape::Fixed(shape), None) = (&tensors.shape, &tensors.permutation) else {
        return Err(Error::unsupported(
            "tensors with permuted axes have no plain form",
        ));
    };
    let mut lists = array.as_fixed_size_list().values().clone();
    for (axis, &len) in shape.iter().enumerate().rev() {
        let item = Field::new_list_field(lists.data_type().clone(), true).into();
        let nulls = array.nulls().filter(|_| axis == 0).cloned();
        lists = Arc::new(FixedSizeListArray::try_new(item, len as i32, lists, nulls)?);
    }
    Ok(lists)
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let exact = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, to, &exact).map_err(Error::unsupported)
}
