//! One field for a column about which files disagree.
//!
//! Where no native type holds both, the smallest field at fault becomes an object column, as it
//! does when Ray merges blocks. If no file has pickles there, that column is only *mixed*, and gets
//! a native type once its values have been seen. The outcome does not depend on the order of the
//! files, but for the order of a struct's fields.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields,
};

use super::tensors;
use crate::column::PickledObjectType;
use crate::column::nested::{children, holds_objects, is_binary, retyped};
use crate::column::tensor_type::is_tensor;
use crate::io::annotation::{self, Annotation};
use crate::io::cast::nanos_in_unit;
use crate::io::fields::{any_field, edit_metadata, is_type_key, is_unreadable, unreadable};

/// Marks an object column that stands for native columns of several types.
pub(super) const MIXED_KEY: &str = "arrow_pickle.mixed";

pub(super) fn is_mixed(field: &Field) -> bool {
    PickledObjectType::tags(field) && field.metadata().contains_key(MIXED_KEY)
}

/// The field that holds the values of both, with the metadata that they agree on. It has the name
/// of `a`, and is unreadable if what one of them means would be lost.
pub(super) fn unify(a: &FieldRef, b: &FieldRef) -> FieldRef {
    if let Some(field) = [a, b].into_iter().find(|field| is_unreadable(field)) {
        return Arc::new(Field::clone(field).with_name(a.name()).with_nullable(true));
    }
    if let Some(merged) = merge(a, b) {
        return merged;
    }
    if [a, b].iter().any(|f| any_field(f, &has_meaning_of_its_own)) {
        let mut types = [describe(a), describe(b)];
        types.sort();
        let reason = format!("the files disagree on the type: {}", types.join(" and "));
        return Arc::new(unreadable(
            Field::new(a.name(), DataType::Null, true),
            &reason,
        ));
    }
    let is_pickled = |field: &Field| PickledObjectType::tags(field) && !is_mixed(field);
    let objects = with_agreed_metadata(PickledObjectType::field(a.name()), a, b);
    Arc::new(edit_metadata(objects, |metadata| {
        if !any_field(a, &is_pickled) && !any_field(b, &is_pickled) {
            metadata.insert(MIXED_KEY, "");
        }
    }))
}

/// A struct whose keys are data, such as the ids of users, as a mixed column, which then becomes a
/// map. Its keys are data if there are over 1,000 in all, and `widest`, the most that one file has,
/// is under a quarter of that. As a struct it would cost each row and each file all the keys.
pub(super) fn mixed_if_keys_are_data(field: Field, widest: usize) -> Field {
    let keys = children(field.data_type()).len();
    let is_special = |field: &Field| {
        (field.extension_type_name().is_some() && !is_mixed(field)) || parquet_type(field).is_some()
    };
    if keys <= 1000 || keys <= 4 * widest || any_field(&field, &is_special) {
        return field;
    }
    let objects = with_agreed_metadata(PickledObjectType::field(field.name()), &field, &field);
    edit_metadata(objects, |metadata| drop(metadata.insert(MIXED_KEY, "")))
}

/// Whether `found` has pickles where `target` has native values.
pub(super) fn packs_more(target: &FieldRef, found: &FieldRef) -> bool {
    fn pickled(field: &Field) -> usize {
        let inside = children(field.data_type()).into_iter();
        let is_pickled = PickledObjectType::tags(field) && !is_mixed(field);
        usize::from(is_pickled) + inside.map(|child| pickled(child)).sum::<usize>()
    }
    let both = unify(target, found);
    pickled(&both) != pickled(target)
        || PickledObjectType::tags(&both) != PickledObjectType::tags(target)
}

/// Whether the field's values are more than their storage, in a way that no Python value shows.
fn has_meaning_of_its_own(field: &Field) -> bool {
    let is_known = PickledObjectType::tags(field)
        || is_tensor(field)
        || matches!(
            field.extension_type_name(),
            None | Some("arrow.uuid" | "arrow.json" | "arrow.bool8")
        );
    !is_known || parquet_type(field).is_some()
}

/// INT96 is left out, as it says only which unit to prefer.
fn parquet_type(field: &Field) -> Option<Annotation> {
    Annotation::of_field(field).filter(|mark| *mark != Annotation::Int96)
}

fn describe(field: &Field) -> String {
    let parameters = field.extension_type_metadata().unwrap_or_default();
    match (field.extension_type_name(), parquet_type(field)) {
        (Some(name), _) => format!("{name} {parameters}").trim_end().to_owned(),
        (None, Some(_)) => format!("Parquet's {}", &field.metadata()[annotation::KEY]),
        (None, None) => field.data_type().to_string(),
    }
}

/// `field`, with only those other keys that have one value in `a` and in `b`.
fn with_agreed_metadata(field: Field, a: &Field, b: &Field) -> Field {
    let agreed = a.metadata().iter();
    let agreed = agreed.filter(|(k, v)| !is_type_key(k) && b.metadata().get(k) == Some(v));
    edit_metadata(field, |metadata| {
        metadata.retain(|key, _| is_type_key(key));
        metadata.extend(agreed);
    })
}

pub(super) fn nullable(field: &FieldRef) -> FieldRef {
    match field.is_nullable() {
        true => field.clone(),
        false => Arc::new(field.as_ref().clone().with_nullable(true)),
    }
}

/// `None` if only an object column holds both.
pub(super) fn merge(a: &FieldRef, b: &FieldRef) -> Option<FieldRef> {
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
    } else if !same_extension(a, b) {
        return None;
    } else if let Some(int96) = int96_among(a, b) {
        Arc::new(Field::clone(int96).with_name(a.name()))
    } else {
        let merged = merge_types(a.data_type(), b.data_type())?;
        // Pickles inside another extension's storage would break that type.
        if a.extension_type_name().is_some()
            && children(&merged).into_iter().any(|f| holds_objects(f))
        {
            return None;
        }
        retyped(a, merged)
    };
    let merged = with_agreed_metadata(Field::clone(&merged), a, b);
    let is_nullable = merged.is_nullable() || a.is_nullable() || b.is_nullable();
    Some(Arc::new(merged.with_nullable(is_nullable)))
}

/// Of two timestamps in one zone, one that is known to have years past the reach of nanoseconds.
fn int96_among<'a>(a: &'a Field, b: &'a Field) -> Option<&'a Field> {
    match (a.data_type(), b.data_type()) {
        (DataType::Timestamp(_, ours), DataType::Timestamp(_, theirs)) if ours == theirs => {
            let is_int96 = |field: &&Field| Annotation::of_field(field) == Some(Annotation::Int96);
            [a, b].into_iter().find(is_int96)
        }
        _ => None,
    }
}

pub(super) fn same_extension(a: &Field, b: &Field) -> bool {
    let parameters = |field: &Field| {
        let text = field.extension_type_metadata().unwrap_or_default();
        serde_json::from_str::<serde_json::Value>(text).map_err(|_| text.to_owned())
    };
    a.extension_type_name() == b.extension_type_name()
        && parameters(a) == parameters(b)
        && parquet_type(a) == parquet_type(b)
}

fn merge_types(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Dictionary(a_keys, a), Dictionary(b_keys, b))
            if let (Some(keys), Some(values)) =
                (wider_integer(a_keys, b_keys), merge_types(a, b))
                && !values.is_nested() =>
        {
            Dictionary(keys.into(), values.into())
        }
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
        (Timestamp(_, ours), Timestamp(_, theirs)) if ours == theirs => finer(a, b),
        (Duration(_), Duration(_))
        | (Time32(_) | Time64(_), Time32(_) | Time64(_))
        | (Date32 | Date64, Date32 | Date64) => finer(a, b),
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

fn finer(a: &DataType, b: &DataType) -> DataType {
    std::cmp::min_by_key(a, b, |temporal| nanos_in_unit(temporal)).clone()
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

pub(super) fn list_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

fn merge_by_name(a: &Fields, b: &Fields) -> Option<Fields> {
    let [in_a, in_b] = [a, b].map(|f| HashMap::<_, _>::from_iter(f.iter().map(|f| (f.name(), f))));
    if in_a.len() < a.len() || in_b.len() < b.len() {
        // A name comes twice.
        return None;
    }
    let merged = a.iter().map(|field| match in_b.get(field.name()) {
        Some(other) => unify(field, other),
        None => nullable(field),
    });
    let added = b.iter().filter(|field| !in_a.contains_key(field.name()));
    Some(merged.chain(added.map(nullable)).collect())
}
