//! Numbers, times and other values without parts.

use std::fmt::Display;
use std::io::{Cursor, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::context::Request;
use super::hint::{Hint, wants_json, wants_zone};
use super::part::Part;
use crate::error::{Error, Result};
use crate::python::{DateTime, Leaf, TimeDelta, TimeZone};
use crate::tensor::Scalar;

const NANOS_PER_SECOND: i128 = 1_000_000_000;

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    pub(super) fn leaf(self, leaf: &Leaf<'g>) -> Result<V::Value> {
        let hint = self.hint;
        match *leaf {
            Leaf::None | Leaf::Missing(_) => self.visitor.visit_unit(),
            Leaf::Bool(value) => self.visitor.visit_bool(value),
            Leaf::Int(value) => self.int(value.into()),
            Leaf::BigInt(value) if let Some(value) = value.to_i128() => self.int(value),
            Leaf::BigInt(big) if let Some(value) = big.to_u128() => self.visitor.visit_u128(value),
            Leaf::BigInt(_) => Err(Error::mismatch("an int does not fit in 128 bits")),
            Leaf::Float(value) => self.float(value),
            Leaf::Complex(real, imaginary) => self.scalar(Scalar::Complex(real, imaginary)),
            Leaf::Str(text) if matches!(hint, Hint::Enum(_)) => self.text_or_variant(text),
            Leaf::Str(text) => self.lent_str(text),
            Leaf::SurrogateStr(text) if hint == Hint::Bytes => self.lent_bytes(text.as_bytes()),
            Leaf::SurrogateStr(_) => Err(Error::mismatch(
                "a str has a lone surrogate, which a Rust string cannot hold",
            )),
            Leaf::Bytes(bytes) if matches!(hint, Hint::Seq(_)) || wants_json::<V>() => {
                self.bytes(bytes)
            }
            Leaf::Bytes(bytes) => self.lent_bytes(bytes),
            Leaf::DateTime(moment) => self.datetime(moment),
            Leaf::Date(date) => self.text(date),
            Leaf::Time(time) => self.text(time),
            Leaf::TimeDelta(delta) => self.timedelta(delta),
            Leaf::Decimal(decimal) => self.lent_str(decimal.as_str()),
            Leaf::Uuid(uuid) => match hint {
                Hint::Int => self.visitor.visit_u128(uuid.as_u128()),
                Hint::Bytes | Hint::Seq(_) => self.bytes(&uuid.as_u128().to_be_bytes()),
                _ => self.text(uuid),
            },
            Leaf::Global(ref name) if hint == Hint::Str => self.text(name),
            Leaf::Global(ref name) => self.record([("__global__", Part::Text(name))]),
            Leaf::Formatted(ref text) => self.text(text),
            Leaf::Packed(ref tensor) => self.tensor(tensor),
        }
    }

    #[inline]
    pub(super) fn int(self, value: i128) -> Result<V::Value> {
        let (bits, visitor) = (value.unsigned_abs(), self.visitor);
        let significant = || (128 - bits.leading_zeros()).saturating_sub(bits.trailing_zeros());
        match self.hint {
            Hint::F32 if significant() <= f32::MANTISSA_DIGITS => visitor.visit_f32(value as f32),
            Hint::F64 if significant() <= f64::MANTISSA_DIGITS => visitor.visit_f64(value as f64),
            Hint::F32 => Err(inexact(value, "f32")),
            Hint::F64 => Err(inexact(value, "f64")),
            // Derived code takes a `u64` for the index of a field or a variant, and never an `i64`.
            _ if let Ok(value) = i64::try_from(value) => visitor.visit_i64(value),
            _ if let Ok(value) = u64::try_from(value) => visitor.visit_u64(value),
            _ => visitor.visit_i128(value),
        }
    }

    #[inline]
    pub(super) fn float(self, value: f64) -> Result<V::Value> {
        match self.hint {
            Hint::F32 if (value as f32).is_finite() != value.is_finite() => {
                Err(Error::mismatch(format!("{value:?} is too large for f32")))
            }
            // Python has only the one width, so to ask for this one is to ask for rounding.
            Hint::F32 => self.visitor.visit_f32(value as f32),
            Hint::Any if !value.is_finite() && wants_json::<V>() => self.text(match value {
                f64::INFINITY => "Infinity",
                f64::NEG_INFINITY => "-Infinity",
                _ => "NaN",
            }),
            _ => self.visitor.visit_f64(value),
        }
    }

    /// Bytes in the forms that do not borrow them.
    pub(super) fn bytes(self, bytes: &[u8]) -> Result<V::Value> {
        let visitor = self.visitor;
        match self.hint {
            Hint::Seq(_) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
            _ if wants_json::<V>() => visitor.visit_string(BASE64_STANDARD.encode(bytes)),
            _ => visitor.visit_bytes(bytes),
        }
    }

    pub(super) fn text(self, value: impl Display) -> Result<V::Value> {
        with_text(value, |text| self.visitor.visit_str(text))
    }

    /// Text, which an enum takes for the name of a variant without a value.
    pub(super) fn text_or_variant(self, value: impl Display) -> Result<V::Value> {
        with_text(value, |text| match self.hint {
            Hint::Enum(_) => self.visitor.visit_enum(text.into_deserializer()),
            _ => self.visitor.visit_str(text),
        })
    }

    pub(super) fn datetime(self, value: DateTime<'_>) -> Result<V::Value> {
        match (self.hint, value.time().zone()) {
            (Hint::Struct("SystemTime", _), Some(_)) => {
                self.seconds_and_nanos(value.nanos_since_epoch())
            }
            (_, Some(TimeZone::Fixed { seconds: 0, .. })) if wants_zone::<V>() => {
                self.text(format_args!("{value}[UTC]"))
            }
            (_, Some(zone)) if wants_zone::<V>() => self.text(format_args!("{value}[{zone}]")),
            _ => self.text(value),
        }
    }

    pub(super) fn timedelta(self, value: TimeDelta) -> Result<V::Value> {
        let nanos = value.as_nanos();
        match self.hint {
            // The forms of `std::time::Duration` and of chrono's `TimeDelta`.
            Hint::Struct("Duration", _) | Hint::Seq(Some(2)) => self.seconds_and_nanos(nanos),
            Hint::Int if nanos % NANOS_PER_SECOND == 0 => self.int(nanos / NANOS_PER_SECOND),
            Hint::Str => with_text(value, |exact| match exact.strip_prefix('-') {
                Some(length) => self.text(format_args!("-PT{length}S")),
                None => self.text(format_args!("PT{exact}S")),
            }),
            _ => with_text(value, |exact| {
                let seconds: f64 = exact.parse().map_err(Error::malformed)?;
                let digits = exact.strip_suffix(".0").unwrap_or(exact);
                if !with_text(seconds, |rounded| Ok(rounded == digits))? {
                    return Err(inexact(format!("a timedelta of {exact} seconds"), "f64"));
                }
                self.float(seconds)
            }),
        }
    }

    fn seconds_and_nanos(self, nanos: i128) -> Result<V::Value> {
        // Python's dates and durations are far within 2^63 seconds.
        let seconds = nanos.div_euclid(NANOS_PER_SECOND) as i64;
        let parts = [seconds, nanos.rem_euclid(NANOS_PER_SECOND) as i64];
        SeqDeserializer::new(parts.into_iter()).deserialize_any(self.visitor)
    }
}

#[cold]
fn inexact(number: impl Display, target: &str) -> Error {
    Error::mismatch(format_args!("{number} does not fit in {target} exactly"))
}

/// Calls `then` with the text of `value`, which stays on the stack if it is short.
fn with_text<T>(value: impl Display, then: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let mut buffer = Cursor::new([0; 128]);
    if write!(buffer, "{value}").is_err() {
        return then(&value.to_string());
    }
    let text = &buffer.get_ref()[..buffer.position() as usize];
    then(std::str::from_utf8(text).map_err(Error::malformed)?)
}
