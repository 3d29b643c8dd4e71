//! `fractions.Fraction`.

use super::decimal::all_digits;
use super::{Entry, Form};
use crate::error::Result;
use crate::pickle::{Kind, Value};
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf, Leaves, Plain, RichRecord};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("fractions", "Fraction").allowed_as(Form::Value).read_by(fraction),
];

pub(crate) const CLASS: &str = "fractions.Fraction";

fn fraction<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    Some(Data::Rich(Box::new(Fraction::of(call)?)))
}

/// `fractions.Fraction`.
#[derive(Clone, Copy, Debug)]
pub struct Fraction<'g>(Terms<'g>);

#[derive(Clone, Copy, Debug)]
enum Terms<'g> {
    Ints(Value<'g>, Value<'g>),
    /// Python 3.9 and earlier write the text.
    Text(&'g str),
}

impl<'g> Fraction<'g> {
    pub(crate) fn of(call: &Reduction<'g>) -> Option<Self> {
        let args = call.plain_args().filter(|_| call.name() == "Fraction")?;
        if let Some([text]) = args.exactly() {
            let text = text.as_str()?;
            let (numerator, denominator) = split(text);
            let numerator = numerator.strip_prefix('-').unwrap_or(numerator);
            let positive = denominator.starts_with(|first| first != '0') && all_digits(denominator);
            return (!numerator.is_empty() && all_digits(numerator) && positive)
                .then_some(Self(Terms::Text(text)));
        }
        let [numerator, denominator] = args.exactly()?;
        let positive = match denominator.kind() {
            Kind::Int(small) => small > 0,
            Kind::BigInt(big) => !big.is_negative(),
            _ => false,
        };
        let whole = matches!(numerator.kind(), Kind::Int(_) | Kind::BigInt(_));
        (whole && positive).then_some(Self(Terms::Ints(numerator, denominator)))
    }

    /// The numerator and the denominator, which is positive, if both fit.
    pub fn to_i64s(&self) -> Option<(i64, i64)> {
        match self.0 {
            Terms::Ints(numerator, denominator) => numerator.as_i64().zip(denominator.as_i64()),
            Terms::Text(text) => split(text).0.parse().ok().zip(split(text).1.parse().ok()),
        }
    }

    /// Python's `str()`: `-2/3`, or `5` for a whole number.
    ///
    /// # Errors
    ///
    /// If a term is longer than [`Limits::max_int_digits`](crate::Limits).
    pub fn to_text(&self) -> Result<String> {
        match self.0 {
            Terms::Text(text) => Ok(text.to_owned()),
            Terms::Ints(numerator, denominator) if denominator.as_i64() == Some(1) => {
                numerator.to_decimal()
            }
            Terms::Ints(numerator, denominator) => Ok(format!(
                "{}/{}",
                numerator.to_decimal()?,
                denominator.to_decimal()?
            )),
        }
    }
}

impl<'g> RichRecord<'g> for Fraction<'g> {
    fn class(&self) -> &'static str {
        CLASS
    }

    fn cost(&self) -> usize {
        let digits = |term: Value<'_>| match term.kind() {
            Kind::BigInt(big) => usize::try_from(big.decimal_cost()).unwrap_or(usize::MAX),
            _ => 0,
        };
        match self.0 {
            Terms::Text(text) => text.len(),
            Terms::Ints(numerator, denominator) => {
                digits(numerator).saturating_add(digits(denominator))
            }
        }
    }

    fn fields(&self) -> Option<Leaves<'g>> {
        let (numerator, denominator) = self.to_i64s()?;
        Some(vec![
            ("numerator", Leaf::Int(numerator)),
            ("denominator", Leaf::Int(denominator)),
        ])
    }

    fn plain(&self) -> Result<Plain<'g>> {
        self.to_text().map(Plain::Text)
    }

    fn summary(&self) -> Option<String> {
        Some(self.to_text().unwrap_or_else(|_| "...".into()))
    }
}

fn split(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or((text, "1"))
}
