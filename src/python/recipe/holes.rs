//! What a recipe can take of a value.

use serde::{Deserialize, Serialize};

use super::write::unfit;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Collection, Value, Writer, write_value};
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
}

impl Hole {
    pub(super) fn globals(&self, _visit: &mut dyn FnMut(&str, &str)) {}

    pub(super) fn write(
        &self,
        w: &mut Writer<'_>,
        value: Value<'_>,
        budget: &mut Budget,
    ) -> Result<()> {
        match self {
            Self::Value => write_value(w, value)?,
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
enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    fn of(value: Value<'_>) -> Option<Self> {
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
