//! Kernels that answer one question about one path of each cell.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, StringArray, TimestampMicrosecondArray, UInt64Array,
    new_null_array,
};
use arrow_schema::extension::Json;
use arrow_schema::{DataType, Field, TimeUnit};
use arrow_select::{interleave::interleave, take::take};
use indexmap::IndexMap;

use super::item::{AnyText, Item, Part};
use super::{Extractor, LossKind, Options, Report, ValuePath};
use crate::error::{Error, OnError, Result};
use crate::pickle::Value;
use crate::python::{Instance, View};
use crate::{PickledObjectArray, PickledObjectType};

/// What to find out about the part of a cell that a path leads to.
///
/// A null cell gives null. So does a missing path, except for `Contains`, and a part of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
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

impl Question {
    /// The field of the answers.
    pub(crate) fn field(self, name: &str) -> Field {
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
    pub(crate) fn ask(
        self,
        objects: &PickledObjectArray,
        path: &ValuePath,
        options: &Options,
        report: &mut Report,
    ) -> Result<ArrayRef> {
        let is_whole = *path == ValuePath::new();
        match self {
            Self::Contains => {
                let found = |value: Value<'_>| Some(path.follow(value, |_| ()).is_some());
                let found: BooleanArray = each(objects, options, report, found)?;
                Ok(Arc::new(found))
            }
            Self::Length => {
                let length = |value: Value<'_>| path.follow(value, length)?;
                let lengths: Int64Array = each(objects, options, report, length)?;
                Ok(Arc::new(lengths))
            }
            Self::LocalTime => {
                let local_time = |value: Value<'_>| path.follow(value, local_time)?;
                let times: TimestampMicrosecondArray = each(objects, options, report, local_time)?;
                Ok(Arc::new(times))
            }
            Self::Class | Self::Repr if !is_whole => {
                let parts = Self::Object.ask(objects, path, options, report)?;
                let parts = PickledObjectArray::try_from_storage(&parts)?;
                self.ask(&parts, &ValuePath::new(), options, report)
            }
            Self::Class => texts(each(objects, options, report, |value| {
                Some(value.class_name().to_string())
            })?),
            Self::Repr => texts(each(objects, options, report, |value| {
                Some(value.to_string())
            })?),
            // Whole cells stay byte for byte.
            Self::Object if is_whole => {
                let sound: BooleanArray = each(objects, options, report, |_| Some(true))?;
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

    /// As [`ask`](Self::ask), with a path for each row. A row without one gives null.
    pub(crate) fn ask_each(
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
            let answers = self.ask(&cells, &path, options, report);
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
    answer: impl FnMut(Value<'_>) -> Option<T>,
) -> Result<A> {
    let objects = objects.clone().with_limits(options.limits);
    let answers = objects.map_values(answer).map(|answer| match answer {
        Err(error) if options.on_error == OnError::Null => {
            report.note_bad_cell("", error);
            Ok(None)
        }
        answer => answer.map(Option::flatten),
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
    let text = |item: Item<'_>| match item {
        Item::Text(AnyText::Path(_)) => None,
        Item::Text(text) => Some(text.is_unicode().then(|| text.to_string())),
        _ => None,
    };
    let text_of = |part: Part<'_>| match part {
        Part::Value(value) => match value.view() {
            View::Enum(member) => text(Item::of(&member.as_builtin()?.view())),
            view => text(Item::of(&view)),
        },
        Part::Item(item) => text(item),
    };
    let found: Vec<_> = each(objects, options, report, |value| {
        path.follow(value, text_of)?
    })?;
    for (row, _) in found
        .iter()
        .enumerate()
        .filter(|(_, text)| **text == Some(None))
    {
        let message = "the str has a lone surrogate, which SQL's text cannot hold; \
            pickle_get_json gives it whole";
        let error = objects.locate(path.locate(Error::unsupported(message)).at_row(row));
        match options.on_error {
            OnError::Fail => return Err(error),
            OnError::Null => report.note_bad_cell("", error),
        }
    }
    texts(found.into_iter().map(Option::flatten).collect())
}

/// Microseconds from 1970 to what the clock of a datetime shows.
fn local_time(part: Part<'_>) -> Option<i64> {
    let micros = |item: Item<'_>| match item {
        Item::Timestamp(ticks, _) => i64::try_from(ticks.micros).ok(),
        _ => None,
    };
    match part {
        Part::Item(item) => micros(item),
        Part::Value(value) => {
            let view = value.view();
            let offset = match &view {
                View::DateTime(moment) => moment.utc_offset().unwrap_or(0),
                _ => 0,
            };
            Some(micros(Item::of(&view))? + i64::from(offset) * 1_000_000)
        }
    }
}

fn length(part: Part<'_>) -> Option<i64> {
    match part {
        Part::Value(value) => item_length(Item::of(&value.view())),
        Part::Item(item) => item_length(item),
    }
}

fn item_length(item: Item<'_>) -> Option<i64> {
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
