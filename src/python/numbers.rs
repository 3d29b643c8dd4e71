//! `Decimal` and `Fraction`.

use std::fmt;

use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Items, Kind, Value};

/// `decimal.Decimal`. It displays as Python's `str()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal<'g>(&'g str);

/// A finite [`Decimal`]: `whole.fraction` times ten to the power `exponent`.
#[derive(Clone, Copy)]
pub(crate) struct DecimalParts<'g> {
    pub(crate) negative: bool,
    pub(crate) whole: &'g str,
    pub(crate) fraction: &'g str,
    pub(crate) exponent: i64,
}

impl<'g> Decimal<'g> {
    /// The decimal, if `text` is one as Python prints them: `-1.50`, `1E+9`, `NaN`, `Infinity`.
    pub fn new(text: &'g str) -> Option<Self> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let payload = unsigned
            .strip_prefix("NaN")
            .or_else(|| unsigned.strip_prefix("sNaN"));
        let special = unsigned == "Infinity" || payload.is_some_and(all_digits);
        (special || Self(text).parts().is_some()).then_some(Self(text))
    }

    /// The text, which keeps trailing zeros.
    pub fn as_str(&self) -> &'g str {
        self.0
    }

    /// The digits, unless this is a NaN or an infinity.
    pub(crate) fn parts(&self) -> Option<DecimalParts<'g>> {
        let unsigned = self.0.strip_prefix('-').unwrap_or(self.0);
        let (digits, exponent) = unsigned.split_once(['E', 'e']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let exponent = exponent
            .parse()
            .ok()
            .filter(|exponent: &i64| exponent.unsigned_abs() < 1 << 62)?;
        let valid = !whole.is_empty() && all_digits(whole) && all_digits(fraction);
        valid.then_some(DecimalParts {
            negative: unsigned.len() < self.0.len(),
            whole,
            fraction,
            exponent,
        })
    }
}

impl fmt::Display for Decimal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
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
    pub(super) fn from_args(args: Items<'g>) -> Option<Self> {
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

    /// Pays for [`to_text`](Self::to_text).
    pub(super) fn pay(&self, budget: &mut Budget) -> Result<()> {
        match self.0 {
            Terms::Text(text) => budget.spend(text.len() as u64),
            Terms::Ints(numerator, denominator) => {
                [numerator, denominator]
                    .iter()
                    .try_for_each(|term| match term.kind() {
                        Kind::BigInt(big) => budget.spend(big.decimal_cost()),
                        _ => Ok(()),
                    })
            }
        }
    }
}

fn split(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or((text, "1"))
}
