//! One column from files that disagree about it.
//!
//! [`unify`] finds the field that holds the values of two, and [`conform`] brings a file's array to
//! that field. Both lose nothing. Where no native type holds both, the smallest field at fault
//! becomes an object column, as it does when Ray merges blocks. The outcome does not depend on the
//! order of the files, but for the order of a struct's fields.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, make_array, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields,
};

use super::tensors;
use crate::column::PickledObjectType;
use crate::column::nested::{children, expand, is_binary, map_children, retyped, rewrite_column};
use crate::column::tensor_type::is_tensor;
use crate::error::Result;
use crate::pack::Packer;

/// The field that holds the values of both. It has the name of `a`.
pub(super) fn unify(a: &FieldRef, b: &FieldRef) -> FieldRef {
    merge(a, b).unwrap_or_else(|| Arc::new(PickledObjectType::field(a.name())))
}

/// Whether [`conform`] can bring the values of `found` to `target`.
pub(super) fn holds(target: &FieldRef, found: &FieldRef) -> bool {
    let both = unify(target, found);
    same_extension(&both, target) && both.data_type().equals_datatype(target.data_type())
}

pub(super) fn nullable(field: &FieldRef) -> FieldRef {
    match field.is_nullable() {
        true => field.clone(),
        false => Arc::new(field.as_ref().clone().with_nullable(true)),
    }
}

/// `None` if only an object column holds both.
fn merge(a: &FieldRef, b: &FieldRef) -> Option<FieldRef> {
    if a == b {
        return Some(a.clone());
    } else if b.data_type().is_null() {
        return Some(nullable(a));
    } else if a.data_type().is_null() {
        let b = b.as_ref().clone().with_name(a.name());
        return Some(Arc::new(b.with_nullable(true)));
    }
    let merged = if is_tensor(a) && is_tensor(b) {
        match same_extension(a, b) && a.data_type().equals_datatype(b.data_type()) {
            true => a.clone(),
            false => tensors::merge(a, b)?,
        }
    } else if same_extension(a, b) {
        let merged = merge_types(a.data_type(), b.data_type())?;
        // Pickles inside another extension's storage would break that type.
        if a.extension_type_name().is_some() && holds_objects(&merged) {
            return None;
        }
        retyped(a, merged)
    } else {
        return None;
    };
    Some(match b.is_nullable() {
        true => nullable(&merged),
        false => merged,
    })
}

fn holds_objects(data_type: &DataType) -> bool {
    let mut fields = children(data_type).into_iter();
    fields.any(|field| PickledObjectType::tags(field) || holds_objects(field.data_type()))
}

fn same_extension(a: &Field, b: &Field) -> bool {
    let parameters = |field: &Field| {
        let text = field.extension_type_metadata().unwrap_or_default();
        serde_json::from_str::<serde_json::Value>(text).map_err(|_| text.to_owned())
    };
    a.extension_type_name() == b.extension_type_name() && parameters(a) == parameters(b)
}

fn merge_types(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Dictionary(_, values), _) => merge_types(values, b)?,
        (_, Dictionary(_, values)) => merge_types(a, values)?,
        (RunEndEncoded(_, values), _) => merge_types(values.data_type(), b)?,
        (_, RunEndEncoded(_, values)) => merge_types(a, values.data_type())?,
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_string() && b.is_string() => LargeUtf8,
        _ if is_binary(a) && is_binary(b) => LargeBinary,
        _ if a.is_integer() && b.is_integer() => wider_integer(a, b)?,
        _ if a.is_floating() && b.is_floating() => {
            std::cmp::max_by_key(a, b, |float| float.primitive_width()).clone()
        }
        _ if a.is_decimal() && b.is_decimal() => wider_decimal(a, b)?,
        (List(a), List(b)) => List(unify(a, b)),
        (FixedSizeList(a, m), FixedSizeList(b, n)) if m == n => FixedSizeList(unify(a, b), *m),
        (Struct(a), Struct(b)) => Struct(merge_by_name(a, b)?),
        (Map(a, a_sorted), Map(b, b_sorted)) => {
            // Writers name keys and values differently, so these go by position.
            let ([a_key, a_value], [b_key, b_value]) = (key_and_value(a)?, key_and_value(b)?);
            let entry = Struct([merge(a_key, b_key)?, unify(a_value, b_value)].into());
            Map(retyped(a, entry), *a_sorted && *b_sorted)
        }
        _ => LargeList(unify(list_item(a)?, list_item(b)?)),
    })
}

fn key_and_value(entry: &Field) -> Option<[&FieldRef; 2]> {
    children(entry.data_type()).try_into().ok()
}

fn wider_integer(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let signed = a.is_signed_integer() || b.is_signed_integer();
    // An unsigned type needs a signed one of twice its width.
    let bytes =
        |t: &DataType| Some(t.primitive_width()? << u8::from(signed != t.is_signed_integer()));
    let widths = match signed {
        true => [Int8, Int16, Int32, Int64],
        false => [UInt8, UInt16, UInt32, UInt64],
    };
    widths
        .get(bytes(a)?.max(bytes(b)?).ilog2() as usize)
        .cloned()
}

/// Ray infers a decimal's precision and scale from the values of each block.
fn wider_decimal(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let digits = |t: &DataType| match *t {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((i16::from(p) - i16::from(s), s))
        }
        _ => None,
    };
    let ((a_whole, a_scale), (b_whole, b_scale)) = (digits(a)?, digits(b)?);
    let scale = a_scale.max(b_scale);
    match u8::try_from(a_whole.max(b_whole) + i16::from(scale)).ok()? {
        precision @ ..=DECIMAL128_MAX_PRECISION => Some(Decimal128(precision, scale)),
        precision => {
            (precision <= DECIMAL256_MAX_PRECISION).then_some(Decimal256(precision, scale))
        }
    }
}

fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

fn merge_by_name(a: &Fields, b: &Fields) -> Option<Fields> {
    let repeats = |fields: &Fields| {
        let mut positions = fields.iter().map(|f| fields.find(f.name())).enumerate();
        positions.any(|(index, first)| first.is_some_and(|(first, _)| first != index))
    };
    if repeats(a) || repeats(b) {
        return None;
    }
    let merged = a.iter().map(|field| match b.find(field.name()) {
        Some((_, other)) => unify(field, other),
        None => nullable(field),
    });
    let added = b.iter().filter(|field| a.find(field.name()).is_none());
    Some(merged.chain(added.map(nullable)).collect())
}

/// The values of `array` in a field that [`unify`] made from `found`. Errors name the column.
pub(super) fn conform(found: &FieldRef, array: &ArrayRef, target: &FieldRef) -> Result<ArrayRef> {
    let mut changes = Vec::new();
    find_changes(&[], found, target, &mut changes);
    let change_at = |path: &[&str]| changes.iter().find(|change| change.0 == path);
    let changed = |path: &[&str], _: &Field| change_at(path).is_some();
    let (_, array) =
        rewrite_column(
            found,
            array,
            &changed,
            &mut |path, field, array| match change_at(path) {
                Some((_, tensor)) if is_tensor(tensor) => {
                    let array = tensors::conform(field, array, tensor)?;
                    Ok((
                        Arc::new(tensor.as_ref().clone().with_name(field.name())),
                        array,
                    ))
                }
                _ => Packer::new().pack_unnamed(field, array),
            },
        )?;
    widen(&array, target.data_type()).map_err(|error| error.in_column(found.name()))
}

/// Lists the paths in `found` that `target` packs or gives another tensor type, with their targets.
fn find_changes<'a>(
    parent: &[&'a str],
    found: &'a Field,
    target: &'a FieldRef,
    changes: &mut Vec<(Vec<&'a str>, &'a FieldRef)>,
) {
    if found == target.as_ref() || found.data_type().is_null() {
        return;
    }
    let path = [parent, &[found.name()]].concat();
    let other_storage = is_tensor(target) && !found.data_type().equals_datatype(target.data_type());
    if other_storage || !same_extension(found, target) {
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
    let exact = CastOptions {
        safe: false,
        ..Default::default()
    };
    match (array.data_type(), target) {
        (found, _) if found == target => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(target, array.len())),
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
                Ok(cast_with_options(&list, target, &exact)?)
            }
            None => Ok(cast_with_options(array, target, &exact)?),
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
