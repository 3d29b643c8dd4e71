//! What the `pickle_*` functions give for one path of each cell.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, StringArray, TimestampMicrosecondArray, UInt64Array,
    new_null_array,
};
use arrow_schema::extension::Json;
use arrow_schema::{DataType, Field, TimeUnit};
use arrow_select::{interleave::interleave, take::take};
use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::pickle::Value;
use crate::python::{Data, Instance, Leaf};
use crate::unpack::item::{AnyText, Item, Part};
use crate::unpack::{Extractor, Options, Report, ValuePath};
use crate::{Cell, PickledObjectArray, PickledObjectType};

/// What to get of the part of a cell that a path leads to.
///
/// A null cell gives null. So does a missing path, except for `Contains`, and a part of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Accessor {
    /// An int that fits 64 bits.
    Int,
    /// A number, as a float.
    Float,
    /// A `str`.
    Str,
    /// A bool.
    Bool,
    /// What a datetime's own clock shows, to the microsecond.
    LocalTime,
    /// Any value, as plain JSON.
    Json,
    /// The part as a pickle of its own.
    Object,
    /// Whether the cell has the path.
    Contains,
    /// Python's `len`.
    Length,
    /// The name of the class, with its module.
    Class,
    /// The value as Python shows it.
    Repr,
}

impl Accessor {
    /// The field of the answers.
    pub fn field(self, name: &str) -> Field {
        let plain = |data_type| Field::new(name, data_type, true);
        match self {
            Self::Int | Self::Length => plain(DataType::Int64),
            Self::Float => plain(DataType::Float64),
            Self::Str | Self::Class | Self::Repr => plain(DataType::Utf8),
            Self::Bool | Self::Contains => plain(DataType::Boolean),
            Self::LocalTime => plain(DataType::Timestamp(TimeUnit::Microsecond, None)),
            Self::Json => plain(DataType::Utf8).with_extension_type(Json::default()),
            Self::Object => PickledObjectType::field(name),
        }
    }

    /// An answer for each row of `objects`. `paths` is text: one [path](ValuePath) for all rows, or
    /// one for each. Bad cells that `options` make null are counted in `report`.
    ///
    /// This is for an engine that hands over rows from the middle of a query, so no error has a row.
    ///
    /// # Errors
    ///
    /// If a path is malformed, or a cell is bad and `options` do not make it null.
    pub fn apply(
        self,
        objects: &PickledObjectArray,
        paths: &dyn Array,
        options: &Options,
        report: &mut Report,
    ) -> Result<ArrayRef> {
        if paths.len() != 1 && paths.len() != objects.len() {
            return Err(Error::invalid_argument("expected one path, or one a row"));
        }
        let texts = arrow_cast::cast(paths, &DataType::Utf8)?;
        let texts = texts.as_string::<i32>();
        let mut query = Query { options, report };
        let answers = match texts.iter().next().flatten() {
            Some(first) if texts.iter().all(|text| text == Some(first)) => {
                query.apply(self, objects, &first.parse()?)
            }
            _ => {
                let paths = texts.iter().map(|text| text.map(str::parse).transpose());
                let paths = paths.collect::<Result<Vec<_>>>()?;
                query.apply_each(self, objects, paths.iter().cycle().take(objects.len()))
            }
        };
        report.map_error(Error::without_row);
        answers.map_err(Error::without_row)
    }
}

/// Applies accessors. Bad cells that `options` make null are counted in `report`.
pub(crate) struct Query<'a> {
    pub(crate) options: &'a Options,
    pub(crate) report: &'a mut Report,
}

impl Query<'_> {
    /// An answer for each row.
    pub(crate) fn apply(
        &mut self,
        accessor: Accessor,
        objects: &PickledObjectArray,
        path: &ValuePath,
    ) -> Result<ArrayRef> {
        Ok(match accessor {
            Accessor::Contains => {
                Arc::new(BooleanArray::from(self.each(objects, |v| {
                    Ok(Some(path.look(v, |_| Some(()))?.is_some()))
                })?))
            }
            Accessor::Length => Arc::new(Int64Array::from(
                self.each(objects, |v| path.look(v, length_of_part))?,
            )),
            Accessor::LocalTime => Arc::new(TimestampMicrosecondArray::from(
                self.each(objects, |v| path.look(v, local_time))?,
            )),
            Accessor::Str => texts(self.each(objects, |value| {
                let text = path.look(value, |part| part.with_item(unicode_text))?;
                text.transpose().map_err(|error| path.locate(error))
            })?)?,
            Accessor::Class | Accessor::Repr if !path.is_empty() => {
                let parts = self.apply(Accessor::Object, objects, path)?;
                let parts = PickledObjectArray::try_from_storage(&parts)?;
                self.apply(accessor, &parts, &ValuePath::new())?
            }
            Accessor::Class => {
                texts(self.each(objects, |v| Ok(Some(v.class_name().to_string())))?)?
            }
            Accessor::Repr => texts(self.each(objects, |v| Ok(Some(v.to_string())))?)?,
            // Whole cells stay byte for byte.
            Accessor::Object if path.is_empty() => {
                let sound = BooleanArray::from(self.each(objects, |_| Ok(Some(true)))?);
                let cells = objects.to_arrow()?.1.to_data().into_builder();
                arrow_array::make_array(cells.nulls(sound.nulls().cloned()).build()?)
            }
            _ => {
                let options = &Options {
                    members_as_values: accessor != Accessor::Json,
                    ..self.options.clone()
                };
                let extractor = Extractor::try_new(path.clone(), accessor.field(""), options)?;
                let mut extractor = extractor.with_mismatch_as_null(true);
                let answers = extractor.extract(objects)?;
                self.report.merge(extractor.report().clone());
                answers
            }
        })
    }

    /// As [`apply`](Self::apply), with a path for each row. A row without one gives null.
    pub(crate) fn apply_each<'p>(
        &mut self,
        accessor: Accessor,
        objects: &PickledObjectArray,
        paths: impl Iterator<Item = &'p Option<ValuePath>>,
    ) -> Result<ArrayRef> {
        let mut groups = IndexMap::<_, Vec<u64>, foldhash::fast::RandomState>::default();
        // The first array of answers holds one null, and the others those of a group each.
        let places = Vec::from_iter(paths.zip(0..).map(|(path, row)| {
            let Some(path) = path else { return (0, 0) };
            let entry = groups.entry(path);
            let (group, rows) = (entry.index(), entry.or_default());
            rows.push(row);
            (group + 1, rows.len() - 1)
        }));
        let mut answers = vec![new_null_array(accessor.field("").data_type(), 1)];
        for (path, rows) in groups {
            let rows = UInt64Array::from(rows);
            let cells = take(objects.storage(), &rows, None)?;
            let group = self.apply(
                accessor,
                &PickledObjectArray::try_from_storage(&cells)?,
                path,
            );
            answers.push(group.map_err(|error| objects.locate(error))?);
        }
        let answers = Vec::from_iter(answers.iter().map(Arc::as_ref));
        interleave(&answers, &places).map_err(Error::unsupported)
    }

    /// What `answer` makes of each cell.
    fn each<T>(
        &mut self,
        objects: &PickledObjectArray,
        mut answer: impl FnMut(Value<'_>) -> Result<Option<T>>,
    ) -> Result<Vec<Option<T>>> {
        let mut reader = self.options.cell_reader();
        let read = |cell| match reader.read(cell, &mut answer)? {
            Cell::Bad(error) => {
                self.report.note_bad_cell("", error);
                Ok(None)
            }
            cell => Ok(cell.into_value().flatten()),
        };
        objects.iter().map(read).collect()
    }
}

fn texts(texts: Vec<Option<String>>) -> Result<ArrayRef> {
    let bytes: usize = texts.iter().flatten().map(String::len).sum();
    match i32::try_from(bytes) {
        Ok(_) => Ok(Arc::new(StringArray::from(texts))),
        Err(_) => Err(Error::unsupported("over 2 GiB of text in one batch")),
    }
}

/// The text of a `str`. One with a lone surrogate is a bad cell, since SQL's text cannot hold it.
fn unicode_text(item: Item<'_, '_>) -> Option<Result<String>> {
    match item {
        Item::Text(AnyText::Formatted(_)) => None,
        Item::Text(text) if text.is_unicode() => Some(Ok(text.to_string())),
        Item::Text(_) => Some(Err(Error::unsupported(
            "the str has a lone surrogate, which SQL's text cannot hold; \
            pickle_get_json gives it whole",
        ))),
        Item::Enum(member) => unicode_text(Item::of(&member.as_builtin()?.data())),
        _ => None,
    }
}

/// Microseconds from 1970 to what the clock of a datetime shows.
fn local_time(part: Part<'_, '_>) -> Option<i64> {
    let offset = match part {
        Part::Value(value) if let Data::Leaf(Leaf::DateTime(moment)) = value.lowered().data() => {
            moment.utc_offset().unwrap_or(0)
        }
        _ => 0,
    };
    let micros = part.with_item(|item| match item {
        Item::Timestamp(ticks, _) => i64::try_from(ticks.micros).ok(),
        _ => None,
    });
    Some(micros? + i64::from(offset) * 1_000_000)
}

/// The data of a library's object has its length only if that is rows or items. A regular
/// expression or a geometry has none.
fn length_of_part(part: Part<'_, '_>) -> Option<i64> {
    let is_lowered =
        matches!(&part, Part::Value(value) if matches!(value.data(), Data::Lowered(_)));
    part.with_item(|item| match item {
        Item::Mapping(_) | Item::Text(_) | Item::Bytes(_) if is_lowered => None,
        _ => length(item),
    })
}

fn length(item: Item<'_, '_>) -> Option<i64> {
    let length = match item {
        Item::Text(AnyText::Plain(text)) => text.chars().count(),
        Item::Text(AnyText::Surrogates(text)) => text.code_points().count(),
        Item::Text(AnyText::Utf32(text)) => text.code_points().count(),
        Item::Enum(member) => return length(Item::of(&member.as_builtin()?.data())),
        Item::Bytes(bytes) => bytes.len(),
        Item::Sequence(sequence) => sequence.items().len(),
        Item::Mapping(mapping) => mapping.entries().len(),
        Item::Array(block) => block.shape()[0],
        Item::Record(record) => record.fields().count(),
        Item::Instance(instance) => instance_length(instance)?,
        _ => return None,
    };
    length.try_into().ok()
}

/// The length of a range, a named tuple or a subclass of a container.
fn instance_length(instance: &Instance<'_>) -> Option<usize> {
    if let Some((start, stop, step)) = instance.as_range() {
        let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
        let steps = (step != 0).then(|| u128::from(step.unsigned_abs()))?;
        return (distance.max(0) as u128).div_ceil(steps).try_into().ok();
    }
    if let Some(items) = instance.as_named_tuple() {
        return Some(items.len());
    }
    let items = instance.items()?;
    let entries = items.as_dict().map(|entries| entries.len());
    entries.or_else(|| Some(items.as_sequence()?.len()))
}
