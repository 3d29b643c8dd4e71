//! The native types of JSON columns that nobody asked to pack.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::json::{self, Form, Json, Members};
use crate::limits::Budget;

/// Deeper values are packed. This bounds the recursion here, and suits every Parquet reader.
const MAX_DEPTH: usize = 16;
/// An object with more members is data, not a record, and is packed.
const MAX_FIELDS: usize = 1000;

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
    pub(super) fn admit(&mut self, json: Json<'_>, depth: usize) -> bool {
        let form = json::enveloped_float(json).map_or_else(|| json.form(), Form::Float);
        if let Self::Null = self {
            *self = match &form {
                Form::Bool(_) => Self::Bool,
                Form::Int(_) => Self::Int { exact: true },
                Form::Float(_) => Self::Float,
                Form::Str(_) => Self::Str,
                Form::Array(_) if depth < MAX_DEPTH => Self::List(Box::default()),
                Form::Object(members) if depth < MAX_DEPTH => Self::record(json, members.clone()),
                _ => Self::Null,
            };
        }
        match (&mut *self, form) {
            (_, Form::Null) | (Self::Bool, Form::Bool(_)) | (Self::Float, Form::Float(_)) => true,
            (Self::Int { exact }, Form::Int(value)) => {
                *exact &= is_exact(value);
                true
            }
            (Self::Int { exact: true }, Form::Float(_)) => {
                *self = Self::Float;
                true
            }
            (Self::Float, Form::Int(value)) => is_exact(value),
            (Self::Str, Form::Str(_)) => json.as_str().is_some(),
            (Self::List(item), Form::Array(mut items)) => {
                items.all(|json| item.admit(json, depth + 1))
            }
            (Self::Struct(fields), Form::Object(mut members)) => {
                let mut seen = vec![false; fields.len()];
                members.len() == fields.len()
                    && members.all(|(name, json)| {
                        let found = str::from_utf8(name)
                            .ok()
                            .and_then(|n| fields.get_full_mut(n));
                        found.is_some_and(|(index, _, field)| {
                            !std::mem::replace(&mut seen[index], true)
                                && field.admit(json, depth + 1)
                        })
                    })
            }
            _ => false,
        }
    }

    /// A struct of these members, or `Null` if they are no record. Parquet has no empty struct.
    fn record(json: Json<'_>, members: Members<'_>) -> Self {
        if json::is_marked(json) || !(1..=MAX_FIELDS).contains(&members.len()) {
            return Self::Null;
        }
        let field = |(name, _)| (String::from_utf8_lossy(name).into_owned(), Self::Null);
        Self::Struct(members.map(field).collect())
    }

    pub(super) fn field(&self, name: &str) -> Field {
        let data_type = match self {
            Self::Null => DataType::Null,
            Self::Bool => DataType::Boolean,
            Self::Int { .. } => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Str => DataType::Utf8,
            Self::List(item) => DataType::List(item.item_field()),
            Self::Struct(fields) => DataType::Struct(struct_fields(fields)),
        };
        Field::new(name, data_type, true)
    }

    fn item_field(&self) -> Arc<Field> {
        Arc::new(self.field(Field::LIST_FIELD_DEFAULT_NAME))
    }

    /// The array of values that were admitted. `None` is a null.
    pub(super) fn build(
        &self,
        values: &[Option<Json<'_>>],
        budget: &mut Budget,
    ) -> Result<ArrayRef> {
        budget.spend_values(values.len())?;
        let nulls = || Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
        Ok(match self {
            Self::Null => {
                each::<(), Vec<_>>(values, |_| None)?;
                Arc::new(NullArray::new(values.len()))
            }
            Self::Bool => Arc::new(each::<_, BooleanArray>(values, |json| match json.form() {
                Form::Bool(value) => Some(value),
                _ => None,
            })?),
            Self::Int { .. } => Arc::new(each::<_, Int64Array>(values, Json::as_i64)?),
            Self::Float => Arc::new(each::<_, Float64Array>(values, |json| match json.form() {
                Form::Int(value) => Some(value as f64),
                Form::Float(value) => Some(value),
                _ => json::enveloped_float(json),
            })?),
            Self::Str => {
                let texts: Vec<_> = each(values, Json::as_str)?;
                if texts.iter().flatten().map(|text| text.len()).sum::<usize>() > i32::MAX as usize
                {
                    return Err(Error::unsupported("a row has over 2 GiB of text; pack it"));
                }
                Arc::new(StringArray::from(texts))
            }
            Self::List(item) => {
                let lists: Vec<_> = each(values, |json| json.items().ok())?;
                let lengths = lists
                    .iter()
                    .map(|list| list.as_ref().map_or(0, |l| l.len()));
                let offsets = OffsetBuffer::from_lengths(lengths);
                let items = Vec::from_iter(lists.into_iter().flatten().flatten().map(present));
                let items = item.build(&items, budget)?;
                Arc::new(ListArray::try_new(
                    item.item_field(),
                    offsets,
                    items,
                    nulls(),
                )?)
            }
            Self::Struct(fields) => {
                budget.spend_values(values.len().saturating_mul(fields.len()))?;
                let columns = by_column(values, fields)?;
                let children = fields.values().zip(columns);
                let children = children.map(|(field, column)| field.build(&column, budget));
                let children = children.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(
                    struct_fields(fields),
                    children,
                    nulls(),
                )?)
            }
        })
    }
}

/// For each name in `columns`, that member of each object. A missing one is a null.
pub(super) fn by_column<'t, T>(
    objects: &[Option<Json<'t>>],
    columns: &IndexMap<String, T>,
) -> Result<Vec<Vec<Option<Json<'t>>>>> {
    let mut cells = vec![vec![None; objects.len()]; columns.len()];
    for (row, object) in objects.iter().enumerate() {
        for (name, json) in object.map(Json::members).transpose()?.into_iter().flatten() {
            let column = columns.get_index_of(&*String::from_utf8_lossy(name));
            cells[column.ok_or_else(changed)?][row] = present(json);
        }
    }
    Ok(cells)
}

fn present(json: Json<'_>) -> Option<Json<'_>> {
    (!json.is_null()).then_some(json)
}

fn each<'t, T, A: FromIterator<Option<T>>>(
    values: &[Option<Json<'t>>],
    read: impl Fn(Json<'t>) -> Option<T>,
) -> Result<A> {
    let read = |json| read(json).ok_or_else(changed);
    let values = values.iter().map(|json| json.map(read).transpose());
    Ok(A::from_iter(values.collect::<Result<Vec<_>>>()?))
}

#[cold]
fn changed() -> Error {
    Error::mismatch("the input changed while it was being read")
}

fn struct_fields(fields: &IndexMap<String, NativeType>) -> Fields {
    fields
        .iter()
        .map(|(name, shape)| shape.field(name))
        .collect()
}

fn is_exact(value: i64) -> bool {
    value as f64 as i128 == i128::from(value)
}
