//! The way from the top of a value to one of its parts.

use std::fmt;
use std::str::FromStr;

use super::block::Block;
use super::classes::{Classes, member_value};
use super::item::{AnyText, Item, Part};
use super::lookup::{get_by_int, get_by_str};
use crate::error::{Error, Result, key_step};
use crate::pickle::{Entries, Items, Value};
use crate::python::{Data, Elements, SequenceKind};

/// The way from the top of a value to one of its parts, such as `user.tags[0]`.
///
/// A name is a key of a dict or an attribute of an instance, and `["any text"]` is one in JSON's
/// quotes. `[0]` is an index into a list, a tuple or an array, from the end if it is negative, or
/// an `int` key of a dict. Keys are found as in Python, so `[7]` finds `7.0` and a numpy int. The
/// empty path is the value itself.
///
/// ```
/// use arrow_pickle::unpack::ValuePath;
///
/// let path: ValuePath = r#"user["full name"][-1]"#.parse()?;
/// assert_eq!(path, ValuePath::new().key("user").key("full name").index(-1));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ValuePath(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    Index(i64),
}

impl ValuePath {
    /// The empty path.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step to a key or an attribute.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.0.push(Step::Key(key.into()));
        self
    }

    /// Adds a step to an index or an `int` key.
    pub fn index(mut self, index: i64) -> Self {
        self.0.push(Step::Index(index));
        self
    }

    /// Whether this is the path to the value itself.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The path of the first `steps` steps.
    pub(crate) fn first(&self, steps: usize) -> Self {
        Self(self.0[..steps].to_vec())
    }

    /// The path that is left after the first `steps` steps.
    pub(crate) fn after(&self, steps: usize) -> Self {
        Self(self.0[steps..].to_vec())
    }

    /// The key of each step that is one.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Option<&str>> {
        self.0.iter().map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            Step::Index(_) => None,
        })
    }

    /// The index of the step at `step`, if that is one.
    pub(crate) fn index_at(&self, step: usize) -> Option<i64> {
        match self.0.get(step)? {
            Step::Index(index) => Some(*index),
            Step::Key(_) => None,
        }
    }

    /// What `found` makes of the part of `value` at this path, if there is one.
    #[inline(always)]
    pub(crate) fn follow<'g, T>(
        &self,
        value: Value<'g>,
        found: impl FnOnce(Part<'_, 'g>) -> T,
    ) -> Option<T> {
        self.follow_named(value, None, found)
    }

    /// As [`follow`](Self::follow), where a step may be a name that only `classes` have.
    #[inline(always)]
    pub(crate) fn follow_named<'g, T>(
        &self,
        value: Value<'g>,
        classes: Option<&Classes>,
        found: impl FnOnce(Part<'_, 'g>) -> T,
    ) -> Option<T> {
        if self.0.is_empty() {
            return Some(found(Part::Value(value)));
        }
        let mut found = Some(found);
        follow(&self.0, value, classes, &mut |part| {
            found.take().map(|found| found(part))
        })
    }

    /// As [`follow`](Self::follow), for a caller that does not pay for the part. An object on the
    /// way that is past the budget is an error.
    pub(crate) fn look<'g, T>(
        &self,
        value: Value<'g>,
        found: impl FnOnce(Part<'_, 'g>) -> Option<T>,
    ) -> Result<Option<T>> {
        let checked = |part: Part<'_, 'g>| {
            if let Part::Value(value) = part
                && let Data::Lowered(lowered) = value.data()
                && lowered.is_past_budget()
            {
                crate::Budget::of(value).visit(value)?;
            }
            Ok(found(part))
        };
        self.follow(value, checked).unwrap_or(Ok(None))
    }

    /// Puts this path in front of the error's.
    #[cold]
    pub(crate) fn locate(&self, error: Error) -> Error {
        self.0.iter().rfold(error, |error, step| match step {
            Step::Key(key) => error.under_key(key),
            Step::Index(index) => error.under_signed_index((*index).into()),
        })
    }
}

type Found<'a, 'g, T> = &'a mut dyn FnMut(Part<'_, 'g>) -> Option<T>;

/// Loops while the parts are values of the graph, so that a long path takes no stack.
fn follow<'g, T>(
    mut steps: &[Step],
    mut value: Value<'g>,
    classes: Option<&Classes>,
    found: Found<'_, 'g, T>,
) -> Option<T> {
    while let [step, rest @ ..] = steps {
        if let Some(entries) = value.as_dict() {
            (value, steps) = (entry(entries, step)?, rest);
            continue;
        }
        let data = value.data();
        value = match (&data, step) {
            // Whoever takes the value pays for it, and so gets the error.
            (Data::Lowered(lowered), _) if lowered.is_past_budget() => break,
            (Data::Lowered(lowered), Step::Key(key)) if !lowered.columns().is_empty() => {
                lowered.column(key)?
            }
            (Data::Lowered(lowered), _) => {
                value = lowered.value;
                continue;
            }
            (Data::Map(mapping), _) => entry(mapping.entries(), step)?,
            (Data::List(set), _)
                if matches!(set.kind(), SequenceKind::Set | SequenceKind::FrozenSet) =>
            {
                return None;
            }
            (Data::List(sequence), _) => element(sequence.items(), step)?,
            (Data::Record(instance), Step::Key(key)) if let Some(field) = instance.get(key) => {
                field
            }
            (Data::Record(instance), Step::Key(key))
                if key == "value"
                    && let Some(argument) = instance.only_arg() =>
            {
                argument
            }
            (Data::Record(instance), Step::Key(key))
                if key == "name"
                    && rest.is_empty()
                    && let Some(argument) = instance.only_arg()
                    && let Some(members) = classes?.members(&instance.class().to_string()) =>
            {
                let name = members.label(&member_value(argument)?)?;
                return found(Part::Item(Item::Text(AnyText::Plain(&name))));
            }
            (Data::Record(instance), _) if let Some((_, values)) = instance.unnamed_values() => {
                let named = |key| {
                    let names = classes?.fields(instance.class(), values.len())?;
                    names.iter().position(|name| name == key)
                };
                match step {
                    // Without names, the field of its column is named for its position.
                    Step::Key(key) => values.get(named(key).or_else(|| key.parse().ok())?)?,
                    Step::Index(_) => element(values, step)?,
                }
            }
            (Data::Record(instance), _) => match (instance.as_named_tuple(), instance.items()) {
                (Some(items), _) => element(items, step)?,
                (_, Some(items)) if let Some(entries) = items.as_dict() => entry(entries, step)?,
                (_, items) => element(items?.as_sequence()?, step)?,
            },
            (Data::Enum(member), Step::Key(key)) if key == "value" => member.value(),
            (Data::Enum(member), Step::Key(key)) if key == "name" && rest.is_empty() => {
                return found(Part::Item(Item::Text(AnyText::Plain(member.name()?))));
            }
            (Data::Tensor(array), _)
                if let Elements::Objects(objects) = array.elements()
                    && array.mask().is_none()
                    && steps.len() >= objects.shape().len()
                    && !objects.shape().is_empty() =>
            {
                let (indices, rest) = steps.split_at(objects.shape().len());
                let mut axes = objects.shape().iter().zip(indices);
                let at =
                    axes.try_fold(0, |at, (&len, step)| Some(at * len + position(len, step)?))?;
                (steps, value) = (rest, objects.get(at)?);
                continue;
            }
            _ => return within_array(steps, Part::Item(Item::of(&data)), found),
        };
        steps = rest;
    }
    found(Part::Value(value))
}

/// Recurses no deeper than an array has axes and its records nest.
fn within_array<'g, T>(steps: &[Step], part: Part<'_, 'g>, found: Found<'_, 'g, T>) -> Option<T> {
    let [step, rest @ ..] = steps else {
        return found(part);
    };
    match (part, step) {
        (Part::Item(Item::Array(block)), _) => within_array(
            rest,
            block.index(position(block.shape()[0], step)?).part(),
            found,
        ),
        (Part::Item(Item::Rich(record)), Step::Key(key)) => {
            let (_, leaf) = record.fields()?.into_iter().find(|(name, _)| name == key)?;
            within_array(rest, Part::Item(Item::of_leaf(&leaf)), found)
        }
        (Part::Item(Item::Record(record)), Step::Key(key)) => {
            let (_, tensor) = record.fields().find(|(name, _)| name == key)?;
            within_array(rest, Block::of_tensor(&tensor).part(), found)
        }
        _ => None,
    }
}

#[inline]
fn entry<'g>(entries: Entries<'g>, step: &Step) -> Option<Value<'g>> {
    match step {
        Step::Key(key) => get_by_str(entries, key),
        Step::Index(index) => get_by_int(entries, *index),
    }
}

#[inline]
fn element<'g>(items: Items<'g>, step: &Step) -> Option<Value<'g>> {
    items.get(position(items.len(), step)?)
}

#[inline]
fn position(len: usize, step: &Step) -> Option<usize> {
    let &Step::Index(index) = step else {
        return None;
    };
    let distance = usize::try_from(index.unsigned_abs()).ok()?;
    if index < 0 {
        len.checked_sub(distance)
    } else {
        (distance < len).then_some(distance)
    }
}

impl FromStr for ValuePath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut steps, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let (step, after) = parse_step(rest, steps.is_empty()).ok_or_else(|| {
                let message =
                    format_args!(r#"{text:?} is not a path such as user.tags[0] or ["a key"].x"#);
                Error::invalid_argument(message).at_offset(text.len() - rest.len())
            })?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

fn parse_step(text: &str, is_first: bool) -> Option<(Step, &str)> {
    let Some(inner) = text.strip_prefix('[') else {
        let text = text.strip_prefix('.').or(is_first.then_some(text))?;
        let (name, rest) = text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()));
        return (!name.is_empty()).then(|| (Step::Key(name.to_owned()), rest));
    };
    if inner.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inner).into_iter();
        let key = strings.next()?.ok()?;
        return Some((
            Step::Key(key),
            inner[strings.byte_offset()..].strip_prefix(']')?,
        ));
    }
    if let Some(quoted) = inner.strip_prefix('\'') {
        let (key, rest) = quoted
            .split_once("']")
            .filter(|(key, _)| !key.contains('\\'))?;
        return Some((Step::Key(key.to_owned()), rest));
    }
    let (index, rest) = inner.split_once(']')?;
    Some((Step::Index(index.parse().ok()?), rest))
}

impl fmt::Display for ValuePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = String::from_iter(self.0.iter().map(|step| match step {
            Step::Key(key) => key_step(key),
            Step::Index(index) => format!("[{index}]"),
        }));
        f.write_str(text.strip_prefix('.').unwrap_or(&text))
    }
}
