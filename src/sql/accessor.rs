//! What the `pickle_*` functions give for one path of each cell.

use std::sync::Arc;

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
use crate::unpack::{Extractor, LossKind, Options, Report, ValuePath};
use crate::{Cell, PickledObjectArray, PickledObjectType};

/// What to get of the part of a cell that a path leads to.
///
/// A null cell gives null. So does a missing path, except for `Contains`, and a part of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Accessor {
    Int,
    Float,
    Str,
    Bool,
    /// What a datetime's own clock shows, to the microsecond.
    LocalTime,
    Json,
    /// The part as a pickle of its own.
    Object,
    Contains,
    /// Python's `len`.
    Length,
    Class,
    Repr,
}

impl Accessor {
    /// The field of the answers.
    pub(super) fn field(self, name: &str) -> Field {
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

    /// An answer for each row. Bad cells that `options` make null are counted in `report`.
    pub(super) fn apply(
        self,
        objects: &PickledObjectArray,
        path: &ValuePath,
        options: &Options,
        report: &mut Report,
    ) -> Result<ArrayRef> {
        let is_whole = path.is_empty();
        match self {
            Self::Contains => {
                let found = |value: Value<'_>| Ok(Some(path.follow(value, |_| ()).is_some()));
                let found: BooleanArray = each(objects, options, report, found)?;
                Ok(Arc::new(found))
            }
            Self::Length => {
                let length = |value: Value<'_>| Ok(path.follow(value, length).flatten());
                let lengths: Int64Array = each(objects, options, report, length)?;
                Ok(Arc::new(lengths))
            }
            Self::LocalTime => {
                let local_time = |value: Value<'_>| Ok(path.follow(value, local_time).flatten());
                let times: TimestampMicrosecondArray = each(objects, options, report, local_time)?;
                Ok(Arc::new(times))
            }
            Self::Class | Self::Repr if !is_whole => {
                let parts = Self::Object.apply(objects, path, options, report)?;
                let parts = PickledObjectArray::try_from_storage(&parts)?;
                self.apply(&parts, &ValuePath::new(), options, report)
            }
            Self::Class => texts(each(objects, options, report, |value| {
                Ok(Some(value.class_name().to_string()))
            })?),
            Self::Repr => texts(each(objects, options, report, |value| {
                Ok(Some(value.to_string()))
            })?),
            // Whole cells stay byte for byte.
            Self::Object if is_whole => {
                let sound: BooleanArray = each(objects, options, report, |_| Ok(Some(true)))?;
                let (_, cells) = objects.to_arrow()?;
                let cells = cells.to_data().into_builder().nulls(sound.nulls().cloned());
                Ok(arrow_array::make_array(cells.build()?))
            }
            _ => {
                let options = &Options {
                    members_as_values: self != Self::Json,
                    ..options.clone()
                };
                let extractor = Extractor::try_new(path.clone(), self.field(""), options)?;
                let mut extractor = extractor.with_mismatch_as_null(true);
                let answers = extractor.extract(objects)?;
                let mut losses = extractor.report().losses();
                if self == Self::Str && losses.any(|loss| loss.kind() == LossKind::Surrogate) {
                    return unicode_texts(objects, path, options, report);
                }
                report.merge(extractor.report().clone());
                Ok(answers)
            }
        }
    }

    /// As [`apply`](Self::apply), with a path for each row. A row without one gives null.
    pub(super) fn apply_each(
        self,
        objects: &PickledObjectArray,
        paths: impl Iterator<Item = Option<ValuePath>>,
        options: &Options,
        report: &mut Report,
    ) -> Result<ArrayRef> {
        let mut groups = IndexMap::<_, Vec<u64>, foldhash::fast::RandomState>::default();
        let places = Vec::from_iter(paths.zip(0..).map(|(path, row)| {
            let entry = groups.entry(path);
            let (group, rows) = (entry.index(), entry.or_default());
            rows.push(row);
            (group, rows.len() - 1)
        }));
        let data_type = self.field("").data_type().clone();
        let answers = groups.into_iter().map(|(path, rows)| {
            let Some(path) = path else {
                return Ok(new_null_array(&data_type, rows.len()));
            };
            let rows = UInt64Array::from(rows);
            let cells = take(objects.storage(), &rows, None)?;
            let cells = PickledObjectArray::try_from_storage(&cells)?;
            let answers = self.apply(&cells, &path, options, report);
            answers.map_err(|error| match error.row() {
                Some(row) => objects.locate(error.at_row(rows.value(row as usize) as usize)),
                None => objects.locate(error),
            })
        });
        let answers = answers.collect::<Result<Vec<_>>>()?;
        if answers.is_empty() {
            return Ok(new_null_array(&data_type, 0));
        }
        let answers = Vec::from_iter(answers.iter().map(Arc::as_ref));
        interleave(&answers, &places).map_err(Error::unsupported)
    }
}

/// What `answer` makes of each cell.
fn each<T, A: FromIterator<Option<T>>>(
    objects: &PickledObjectArray,
    options: &Options,
    report: &mut Report,
    mut answer: impl FnMut(Value<'_>) -> Result<Option<T>>,
) -> Result<A> {
    let mut reader = options.cell_reader();
    let answers = objects
        .iter()
        .map(|cell| match reader.read(cell, &mut answer)? {
            Cell::Bad(error) => {
                report.note_bad_cell("", error);
                Ok(None)
            }
            cell => Ok(cell.into_value().flatten()),
        });
    answers.collect()
}

fn texts(texts: Vec<Option<String>>) -> Result<ArrayRef> {
    let bytes: usize = texts.iter().flatten().map(String::len).sum();
    match i32::try_from(bytes) {
        Ok(_) => Ok(Arc::new(StringArray::from(texts))),
        Err(_) => Err(Error::unsupported("over 2 GiB of text in one batch")),
    }
}

/// Each `str` at `path`. One with a lone surrogate is a bad cell, since SQL's text cannot hold it.
fn unicode_texts(
    objects: &PickledObjectArray,
    path: &ValuePath,
    options: &Options,
    report: &mut Report,
) -> Result<ArrayRef> {
    texts(each(objects, options, report, |value| {
        let text = path.follow(value, |part| part.with_item(unicode_text));
        (text.flatten().transpose()).map_err(|error| path.locate(error))
    })?)
}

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
        Part::Value(value) if let Data::Leaf(Leaf::DateTime(moment)) = value.data() => {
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

fn length(part: Part<'_, '_>) -> Option<i64> {
    part.with_item(item_length)
}

fn item_length(item: Item<'_, '_>) -> Option<i64> {
    let length = match item {
        Item::Text(AnyText::Plain(text)) => text.chars().count(),
        Item::Text(AnyText::Surrogates(text)) => text.code_points().count(),
        Item::Text(AnyText::Utf32(text)) => text.code_points().count(),
        Item::Enum(member) => return length(Part::Value(member.as_builtin()?)),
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
