//! The native types of JSON columns that nobody asked to pack.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::json;
use crate::limits::Budget;
use crate::pickle::{Entries, Kind, Value};
use crate::python::has_repeats;

/// Deeper values are packed. This bounds the recursion here, and suits every Parquet reader.
const MAX_DEPTH: usize = 16;
/// An object with more members is data, not a record, and is packed.
const MAX_FIELDS: usize = 1000;
const ITEM: &str = Field::LIST_FIELD_DEFAULT_NAME;

/// A type that holds each value of a column with nothing lost.
#[derive(Debug, Default)]
pub(super) enum NativeType {
    #[default]
    Null,
    Bool,
    Int {
        /// Whether a float holds each one.
        exact: bool,
    },
    Float,
    Str,
    List(Box<NativeType>),
    /// Objects that all have these members.
    Struct(IndexMap<String, NativeType>),
}

impl NativeType {
    /// Widens the type to hold `json`. If no native type does, it gives false, and the type must be
    /// thrown away.
    pub(super) fn admit(&mut self, json: Value<'_>, depth: usize) -> bool {
        let kind = json::enveloped_float(json).map_or_else(|| json.kind(), Kind::Float);
        if let Self::Null = self {
            *self = match kind {
                Kind::Bool(_) => Self::Bool,
                Kind::Int(_) => Self::Int { exact: true },
                Kind::Float(_) => Self::Float,
                Kind::Str(_) => Self::Str,
                Kind::List(_) if depth < MAX_DEPTH => Self::List(Box::default()),
                Kind::Dict(members) if depth < MAX_DEPTH => Self::record(json, members),
                _ => Self::Null,
            };
        }
        match (&mut *self, kind) {
            (_, Kind::None) | (Self::Bool, Kind::Bool(_)) | (Self::Float, Kind::Float(_)) => true,
            (Self::Int { exact }, Kind::Int(value)) => {
                *exact &= is_exact(value);
                true
            }
            (Self::Int { exact: true }, Kind::Float(_)) => {
                *self = Self::Float;
                true
            }
            (Self::Float, Kind::Int(value)) => is_exact(value),
            (Self::Str, Kind::Str(_)) => true,
            (Self::List(item), Kind::List(items)) => {
                items.iter().all(|json| item.admit(json, depth + 1))
            }
            (Self::Struct(fields), Kind::Dict(members)) => {
                let names = members.iter().map(|(name, _)| name.as_str());
                members.len() == fields.len()
                    && !has_repeats(names)
                    && members.iter().all(|(name, json)| {
                        let field = name.as_str().and_then(|name| fields.get_mut(name));
                        field.is_some_and(|field| field.admit(json, depth + 1))
                    })
            }
            _ => false,
        }
    }

    /// A struct of these members, or `Null` if they are no record. Parquet has no empty struct.
    fn record(json: Value<'_>, members: Entries<'_>) -> Self {
        if json::is_marked(json) || !(1..=MAX_FIELDS).contains(&members.len()) {
            return Self::Null;
        }
        let names = members.iter().filter_map(|(name, _)| name.as_str());
        Self::Struct(names.map(|name| (name.to_owned(), Self::Null)).collect())
    }

    pub(super) fn field(&self, name: &str) -> Field {
        let data_type = match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int { .. } => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Str => DataType::Utf8,
            Self::List(item) => DataType::List(item.field(ITEM).into()),
            Self::Struct(fields) => DataType::Struct(struct_fields(fields)),
        };
        Field::new(name, data_type, true)
    }

    /// The array of values that were admitted. `None` is a null.
    pub(super) fn build(
        &self,
        values: &[Option<Value<'_>>],
        budget: &mut Budget,
    ) -> Result<ArrayRef> {
        budget.spend_values(values.len())?;
        let array: ArrayRef = match self {
            Self::Null => Arc::new(NullArray::new(values.len())),
            Self::Bool => Arc::new(BooleanArray::from(each(values, Value::as_bool))),
            Self::Int { .. } => Arc::new(Int64Array::from(each(values, Value::as_i64))),
            Self::Float => Arc::new(Float64Array::from(each(values, |json| match json.kind() {
                Kind::Int(value) => Some(value as f64),
                Kind::Float(value) => Some(value),
                _ => json::enveloped_float(*json),
            }))),
            Self::Str => {
                let texts = each(values, Value::as_str);
                let len: usize = texts.iter().flatten().map(|text| text.len()).sum();
                if len > i32::MAX as usize {
                    return Err(Error::unsupported("a row has over 2 GiB of text; pack it"));
                }
                Arc::new(StringArray::from(texts))
            }
            Self::List(item) => {
                let lists = each(values, Value::as_sequence);
                let lengths = lists.iter().map(|list| list.map_or(0, |list| list.len()));
                let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), nulls(&lists));
                let items = Vec::from_iter(lists.into_iter().flatten().flatten().map(present));
                let (field, items) = (item.field(ITEM).into(), item.build(&items, budget)?);
                Arc::new(ListArray::try_new(field, offsets, items, nulls)?)
            }
            Self::Struct(fields) => {
                budget.spend_values(values.len().saturating_mul(fields.len()))?;
                let objects = each(values, Value::as_dict);
                let children = fields.values().zip(by_column(&objects, fields)?);
                let children = children.map(|(field, column)| field.build(&column, budget));
                let (children, nulls) = (children.collect::<Result<_>>()?, nulls(&objects));
                Arc::new(StructArray::try_new(
                    struct_fields(fields),
                    children,
                    nulls,
                )?)
            }
        };
        // A value of another type has become a null.
        if array.logical_null_count() > values.iter().filter(|json| json.is_none()).count() {
            return Err(changed());
        }
        Ok(array)
    }
}

/// For each name in `columns`, that member of each object. A missing one is a null.
pub(super) fn by_column<'t, T>(
    objects: &[Option<Entries<'t>>],
    columns: &IndexMap<String, T>,
) -> Result<Vec<Vec<Option<Value<'t>>>>> {
    let mut cells = vec![vec![None; objects.len()]; columns.len()];
    for (row, &object) in objects.iter().enumerate() {
        for (name, json) in object.into_iter().flatten() {
            let column = name.as_str().and_then(|name| columns.get_index_of(name));
            cells[column.ok_or_else(changed)?][row] = present(json);
        }
    }
    Ok(cells)
}

fn present(json: Value<'_>) -> Option<Value<'_>> {
    (!json.is_none()).then_some(json)
}

fn each<'t, T>(values: &[Option<Value<'t>>], read: fn(&Value<'t>) -> Option<T>) -> Vec<Option<T>> {
    values.iter().map(|json| read(json.as_ref()?)).collect()
}

fn nulls<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

#[cold]
fn changed() -> Error {
    Error::mismatch("the input changed while it was being read")
}

fn struct_fields(fields: &IndexMap<String, NativeType>) -> Fields {
    Fields::from_iter(fields.iter().map(|(name, native)| native.field(name)))
}

fn is_exact(value: i64) -> bool {
    value as f64 as i128 == i128::from(value)
}
