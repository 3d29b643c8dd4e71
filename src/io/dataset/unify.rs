//! One column from files that disagree about it.
//!
//! [`unify`] finds the field that holds the values of two, and [`conform`] brings a file's array to
//! that field. Both lose nothing.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, make_array, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields};

use crate::column::nested::{children, expand, is_binary, map_children, retyped};
use crate::error::{Error, Result};

/// The field for a top-level column that is `known` in earlier files and `found` in another.
pub(super) fn unify(known: &FieldRef, found: &FieldRef) -> Result<FieldRef> {
    merge(known, found).map_or_else(|| disagreement(known, found), Ok)
}

/// What becomes of a column whose types have no common layout.
fn disagreement(known: &Field, found: &Field) -> Result<FieldRef> {
    let describe = |field: &Field| match field.extension_type_name() {
        Some(name) => {
            let parameters = field.extension_type_metadata().unwrap_or_default();
            format!("{name}({parameters}) of {}", field.data_type())
        }
        None => field.data_type().to_string(),
    };
    let (known, found) = (describe(known), describe(found));
    Err(Error::mismatch(format_args!(
        "the type is {found} here, and {known} in earlier files"
    )))
}

pub(super) fn nullable(field: &FieldRef) -> FieldRef {
    match field.is_nullable() {
        true => field.clone(),
        false => Arc::new(field.as_ref().clone().with_nullable(true)),
    }
}

/// The merged field has the name of `a`.
fn merge(a: &FieldRef, b: &FieldRef) -> Option<FieldRef> {
    if a == b {
        return Some(a.clone());
    } else if b.data_type().is_null() {
        return Some(nullable(a));
    } else if a.data_type().is_null() {
        let b = b.as_ref().clone().with_name(a.name());
        return Some(Arc::new(b.with_nullable(true)));
    } else if !same_extension(a, b) {
        return None;
    }
    let merged = retyped(a, merge_types(a.data_type(), b.data_type())?);
    Some(match b.is_nullable() {
        true => nullable(&merged),
        false => merged,
    })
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
        (List(a), List(b)) => List(merge(a, b)?),
        (FixedSizeList(a, m), FixedSizeList(b, n)) if m == n => FixedSizeList(merge(a, b)?, *m),
        (Struct(a), Struct(b)) => Struct(merge_by_name(a, b)?),
        (Map(a, a_sorted), Map(b, b_sorted)) => {
            // Writers name keys and values differently, so these go by position.
            let pairs = children(a.data_type()).into_iter();
            let pairs = pairs.zip(children(b.data_type()));
            let entry = Struct(pairs.map(|(a, b)| merge(a, b)).collect::<Option<_>>()?);
            Map(retyped(a, entry), *a_sorted && *b_sorted)
        }
        _ => LargeList(merge(list_item(a)?, list_item(b)?)?),
    })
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
        Some((_, other)) => merge(field, other),
        None => Some(nullable(field)),
    });
    let added = b.iter().filter(|field| a.find(field.name()).is_none());
    merged.chain(added.map(|f| Some(nullable(f)))).collect()
}

/// The values of `array` in a type that [`unify`] made from its own.
pub(super) fn conform(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let exact = CastOptions {
        safe: false,
        ..Default::default()
    };
    match (array.data_type(), target) {
        (found, _) if found == target => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(target, array.len())),
        (Dictionary(..) | RunEndEncoded(..), _) => conform(&expand(array)?, target),
        (Struct(_), Struct(fields)) => {
            let array = array.as_struct();
            conform_struct(array, fields, |_, name| array.column_by_name(name))
        }
        (Map(..), Map(entry, _)) => {
            let entries = array.as_map().entries();
            let fields = Fields::from_iter(children(entry.data_type()).into_iter().cloned());
            let entries = conform_struct(entries, &fields, |i, _| entries.columns().get(i))?;
            with_child(array, target.clone(), &entries)
        }
        (found, _) => match list_item(found).and(list_item(target)) {
            Some(item) => {
                let items = make_array(array.to_data().child_data()[0].clone());
                let same_layout = map_children(found, &mut |_| Ok(item.clone()))?;
                let list = with_child(array, same_layout, &conform(&items, item.data_type())?)?;
                Ok(cast_with_options(&list, target, &exact)?)
            }
            None => Ok(cast_with_options(array, target, &exact)?),
        },
    }
}

fn conform_struct<'a>(
    array: &StructArray,
    fields: &Fields,
    find: impl Fn(usize, &str) -> Option<&'a ArrayRef>,
) -> Result<ArrayRef> {
    let column = |(index, field): (usize, &FieldRef)| match find(index, field.name()) {
        Some(column) => conform(column, field.data_type()),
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
