//! A file's column in the type that the dataset has for it. No value changes, or it fails.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, make_array, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::tensors;
use super::unify::{list_item, merge, same_extension};
use crate::column::nested::{children, expand, map_children, rewrite_column};
use crate::column::tensor_type::{is_ray_tensor, is_tensor};
use crate::error::Result;
use crate::io::cast::cast_exactly;
use crate::pack::Packer;
use crate::unpack::{Extractor, Options, ValuePath};
use crate::{PickledObjectArray, PickledObjectType};

/// The values of `array`, which has the field `found`, as `target`. Errors name the column.
pub(super) fn conform(found: &FieldRef, array: &ArrayRef, target: &FieldRef) -> Result<ArrayRef> {
    let mut changes = Vec::new();
    find_changes(&[], found, target, &mut changes);
    let change_at = |path: &[&str]| changes.iter().find(|change| change.0 == path);
    let changed = |path: &[&str], _: &Field| change_at(path).is_some();
    let (_, array) = rewrite_column(found, array, &changed, &mut |path, field, array| {
        let (_, target) = change_at(path).expect("the path was chosen");
        let target = Field::clone(target).with_name(field.name());
        let array = convert(field, array, &target)?;
        Ok((Arc::new(target.with_nullable(true)), array))
    })?;
    widen(&array, target.data_type()).map_err(|error| error.in_column(found.name()))
}

/// Gives the values a type that is more than another layout or width of their own.
fn convert(field: &FieldRef, array: &ArrayRef, target: &Field) -> Result<ArrayRef> {
    if is_ray_tensor(target) && tensors::merge(target, field).is_some() {
        return tensors::conform(field, array, target);
    }
    let (_, cells) = Packer::new().pack_unnamed(field, array)?;
    if PickledObjectType::tags(target) {
        return Ok(cells);
    }
    let mut extractor = Extractor::try_new(ValuePath::new(), target.clone(), &Options::new())?;
    extractor.extract(&PickledObjectArray::try_from_storage(&cells)?)
}

/// Lists the paths in `found` that have to be [converted](convert), with their targets.
fn find_changes<'a>(
    parent: &[&'a str],
    found: &'a FieldRef,
    target: &'a FieldRef,
    changes: &mut Vec<(Vec<&'a str>, &'a FieldRef)>,
) {
    if found == target || found.data_type().is_null() {
        return;
    }
    let path = [parent, &[found.name()]].concat();
    let other_storage = is_tensor(target) && !found.data_type().equals_datatype(target.data_type());
    if other_storage || !same_extension(found, target) || merge(target, found).is_none() {
        return changes.push((path, target));
    }
    let mut inner = found.data_type();
    while let DataType::RunEndEncoded(_, values) = inner {
        inner = values.data_type();
    }
    for child in children(inner) {
        match target.data_type() {
            DataType::Struct(fields) => {
                if let Some((_, target)) = fields.find(child.name()) {
                    find_changes(&path, child, target, changes);
                }
            }
            DataType::Map(entry, _) => {
                let path = [&path[..], &[child.name()]].concat();
                let pairs = children(child.data_type()).into_iter();
                for (found, target) in pairs.zip(children(entry.data_type())) {
                    find_changes(&path, found, target, changes);
                }
            }
            other => {
                if let Some(item) = list_item(other) {
                    find_changes(&path, child, item, changes);
                }
            }
        }
    }
}

/// Casts `array` to a type that differs from its own only in layout, width and absent fields.
fn widen(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), target) {
        (found, _) if found == target => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(target, array.len())),
        (Dictionary(..), Dictionary(..)) => cast_exactly(array, target),
        (Dictionary(..) | RunEndEncoded(..), _) => widen(&expand(array)?, target),
        (Struct(_), Struct(fields)) => {
            let array = array.as_struct();
            widen_struct(array, fields, |_, name| array.column_by_name(name))
        }
        (Map(..), Map(entry, _)) => {
            let entries = array.as_map().entries();
            let fields = Fields::from_iter(children(entry.data_type()).into_iter().cloned());
            let entries = widen_struct(entries, &fields, |i, _| entries.columns().get(i))?;
            with_child(array, target.clone(), &entries)
        }
        (found, _) => match list_item(found).and(list_item(target)) {
            Some(item) => {
                let items = make_array(array.to_data().child_data()[0].clone());
                let same_layout = map_children(found, &mut |_| Ok(item.clone()))?;
                let list = with_child(array, same_layout, &widen(&items, item.data_type())?)?;
                cast_exactly(&list, target)
            }
            None => cast_exactly(array, target),
        },
    }
}

fn widen_struct<'a>(
    array: &StructArray,
    fields: &Fields,
    find: impl Fn(usize, &str) -> Option<&'a ArrayRef>,
) -> Result<ArrayRef> {
    let column = |(index, field): (usize, &FieldRef)| match find(index, field.name()) {
        Some(column) => widen(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    };
    let columns = fields.iter().enumerate().map(column);
    let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
    let array = StructArray::try_new_with_length(fields.clone(), columns, nulls, array.len())?;
    Ok(Arc::new(array))
}

fn with_child(array: &ArrayRef, data_type: DataType, child: &ArrayRef) -> Result<ArrayRef> {
    let data = array.to_data().into_builder().data_type(data_type);
    Ok(make_array(data.child_data(vec![child.to_data()]).build()?))
}
