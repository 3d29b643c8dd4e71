//! What a recipe can take of a value.

use serde::{Deserialize, Serialize};

use super::write::{Fields, is_missing, unfit};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Collection, Value, Writer};
use crate::python::types::pandas::period::Frequency;
use crate::python::{Data, Leaf};
use crate::tensor::Scalar;

/// The value, or something that follows from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hole {
    Value,
    /// The length of a list.
    Len,
    /// The items of a list or an array as a list of Python's own numbers. Text stays as it is.
    Numbers,
    /// The widest typecode of `array.array` for those.
    Typecode,
    /// A number as Python's own. `None` stays as it is.
    Number,
    /// A datetime since 1970, or a duration, as a count of the unit `s`, `ms`, `us` or `ns`.
    Ticks(String),
    /// The ordinal of a period of this frequency, from its text.
    Period(String),
    /// The ints that the items of a list have under these keys: a `range` if they make one, and else a list.
    Range(Vec<String>),
    /// `"object"` if pandas would round an int among what the items of a list have under these keys, and else `None`.
    SafeDtype(Vec<String>),
    /// An argument of the call that a datetime or a Decimal is pickled as, or `None`.
    Argument(usize),
}

impl Hole {
    pub(super) fn write(
        &self,
        w: &mut Writer<'_>,
        value: Value<'_>,
        budget: &mut Budget,
    ) -> Result<()> {
        match self {
            Self::Value | Self::Argument(_) => {
                unreachable!("the caller fills the holes that take a value as it is")
            }
            Self::Number => match Number::of(value) {
                Some(Number::Int(int)) => w.i128(int),
                Some(Number::Float(float)) => w.float(float),
                None if is_missing(value) => w.none(),
                None => return Err(unfit(value, "a number")),
            },
            Self::Ticks(unit) => w.int(
                ticks(value, unit)
                    .ok_or_else(|| unfit(value, &format!("a time in whole {unit:.10}")))?,
            ),
            Self::Period(code) => {
                let ordinal = || Frequency::parse(code)?.ordinal(value.as_str()?);
                w.int(ordinal().ok_or_else(|| unfit(value, &format!("a period of {code:.30}")))?);
            }
            Self::SafeDtype(keys) => match would_round(value, keys, budget)? {
                true => w.str("object"),
                false => w.none(),
            },
            Self::Range(keys) => range(w, value, keys, budget)?,
            Self::Len => w.int(
                value
                    .as_sequence()
                    .ok_or_else(|| unfit(value, "a list"))?
                    .len() as i64,
            ),
            Self::Numbers if let Some(text) = value.as_str() => w.str(text),
            Self::Numbers => {
                w.begin(Collection::List);
                each_number(value, budget, &mut |number| match number {
                    Number::Int(int) => w.i128(int),
                    Number::Float(float) => w.float(float),
                })?;
                w.end(Collection::List);
            }
            Self::Typecode if value.as_str().is_some() => w.str("u"),
            Self::Typecode => {
                let mut code = "q";
                each_number(value, budget, &mut |number| match number {
                    Number::Float(_) => code = "d",
                    Number::Int(int) if code == "q" && int > i64::MAX.into() => code = "Q",
                    Number::Int(_) => {}
                })?;
                w.str(code);
            }
        }
        Ok(())
    }
}

/// A number of Python's or of numpy's.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub(super) fn of(value: Value<'_>) -> Option<Self> {
        match value.data() {
            Data::Leaf(Leaf::Int(int)) => Some(Self::Int(int.into())),
            Data::Leaf(Leaf::BigInt(int)) => int.to_i128().map(Self::Int),
            Data::Leaf(Leaf::Float(float)) => Some(Self::Float(float)),
            Data::Leaf(Leaf::Packed(scalar)) => Self::of_scalar(scalar.item()?),
            _ => None,
        }
    }

    fn of_scalar(scalar: Scalar<'_>) -> Option<Self> {
        match scalar {
            Scalar::Int(int) => Some(Self::Int(int.into())),
            Scalar::UInt(int) => Some(Self::Int(int.into())),
            Scalar::Float(float) => Some(Self::Float(float)),
            _ => None,
        }
    }
}

fn each_number(value: Value<'_>, budget: &mut Budget, take: &mut dyn FnMut(Number)) -> Result<()> {
    let mut take = |number: Option<Number>| {
        number
            .map(&mut *take)
            .ok_or_else(|| unfit(value, "numbers"))
    };
    match value.data() {
        Data::List(list) => {
            budget.spend(list.items().len() as u64)?;
            list.items()
                .iter()
                .try_for_each(|item| take(Number::of(item)))
        }
        Data::Tensor(array) => {
            let tensor = array.tensor().ok_or_else(|| unfit(value, "numbers"))?;
            tensor
                .scalars_within(budget)?
                .try_for_each(|scalar| take(Number::of_scalar(scalar)))
        }
        _ => take(None),
    }
}

fn ticks(value: Value<'_>, unit: &str) -> Option<i64> {
    let nanos = match value.data() {
        Data::Leaf(Leaf::DateTime(moment)) => moment.nanos_since_epoch(),
        Data::Leaf(Leaf::TimeDelta(duration)) => duration.as_nanos(),
        Data::Leaf(Leaf::Packed(scalar)) => match scalar.item()? {
            Scalar::DateTime(count, step) => step.epoch_nanos(count?)?,
            Scalar::TimeDelta(count, step) => step.duration_nanos(count?)?,
            _ => return None,
        },
        _ => return None,
    };
    let per_tick = 1000_i128.pow(
        ["ns", "us", "ms", "s"]
            .iter()
            .position(|known| *known == unit)? as u32,
    );
    (nanos % per_tick == 0).then(|| (nanos / per_tick).try_into().ok())?
}

fn range(w: &mut Writer<'_>, value: Value<'_>, keys: &[String], budget: &mut Budget) -> Result<()> {
    let (items, mut fields) = (
        value.as_sequence().ok_or_else(|| unfit(value, "a list"))?,
        Fields::default(),
    );
    budget.spend(items.len() as u64)?;
    let int = |item| match Number::of(fields.follow(item, keys)?) {
        Some(Number::Int(int)) if i64::try_from(int).is_ok() => Ok(int),
        _ => Err(unfit(item, "an int")),
    };
    let ints = items.iter().map(int).collect::<Result<Vec<_>>>()?;
    let start = ints.first().copied().unwrap_or(0);
    let step = ints.get(1).map_or(1, |second| second - start);
    if step != 0 && ints.windows(2).all(|pair| pair[1] - pair[0] == step) {
        w.begin_call("builtins", "range", 3);
        let stop = ints.last().map_or(start, |last| last + step.signum());
        [start, stop, step].into_iter().for_each(|int| w.i128(int));
        w.end_call(3);
    } else {
        w.begin(Collection::List);
        ints.into_iter().for_each(|int| w.i128(int));
        w.end(Collection::List);
    }
    Ok(())
}

/// Whether a column has an int that no float holds, and a `None` or a float for which pandas would make it one of floats.
/// The values are one column, or dicts with a column under each key.
fn would_round(value: Value<'_>, keys: &[String], budget: &mut Budget) -> Result<bool> {
    let (mut fields, mut columns) = (
        Fields::default(),
        foldhash::HashMap::<_, [bool; 2]>::default(),
    );
    for item in value.as_sequence().ok_or_else(|| unfit(value, "a list"))? {
        let item = fields.follow(item, keys)?;
        let cells = item
            .as_dict()
            .into_iter()
            .flatten()
            .map(|(key, cell)| (key.as_str(), cell));
        for (key, cell) in cells.chain([(None, item)]) {
            budget.spend(1 + key.map_or(0, str::len) as u64 / 8)?;
            match Number::of(cell) {
                Some(Number::Int(int)) if int as f64 as i128 != int => {
                    columns.entry(key).or_default()[0] = true
                }
                Some(Number::Float(_)) => columns.entry(key).or_default()[1] = true,
                None if is_missing(cell) => columns.entry(key).or_default()[1] = true,
                _ => {}
            }
        }
    }
    Ok(columns.values().any(|found| *found == [true; 2]))
}
