//! `decimal.Decimal`.

use std::fmt;

use super::{Entry, Form};
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("decimal", "Decimal").allowed_as(Form::Value),
    Entry::new("decimal _decimal _pydecimal", "Decimal").read_by(decimal),
];

pub(super) fn decimal<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [text] = call.plain_args()?.exactly()?;
    Some(Leaf::Decimal(Decimal::new(text.as_str()?)?).into())
}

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

pub(super) fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
