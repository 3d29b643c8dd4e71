//! Numbers, times and other values without parts.

use std::fmt::Display;
use std::io::{Cursor, Write};

use base64::Engine;
use serde::de::value::SeqDeserializer;
use serde::de::{Deserializer, Visitor};

use super::hint::{Hint, wants_json, wants_zone};
use crate::error::{Error, Result};
use crate::pickle::BigInt;
use crate::python::{DateTime, TimeDelta, TimeZone};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

#[cold]
fn inexact(number: impl Display, target: &str) -> Error {
    Error::mismatch(format_args!("{number} does not fit in {target} exactly"))
}

#[inline]
pub(super) fn int<'de, V: Visitor<'de>>(value: i128, hint: Hint, visitor: V) -> Result<V::Value> {
    let bits = value.unsigned_abs();
    let significant = || (128 - bits.leading_zeros()).saturating_sub(bits.trailing_zeros());
    match hint {
        Hint::F32 if significant() <= f32::MANTISSA_DIGITS => visitor.visit_f32(value as f32),
        Hint::F64 if significant() <= f64::MANTISSA_DIGITS => visitor.visit_f64(value as f64),
        Hint::F32 => Err(inexact(value, "f32")),
        Hint::F64 => Err(inexact(value, "f64")),
        // Derived code takes a `u64` for the index of a field or a variant, and never an `i64`.
        _ => match (i64::try_from(value), u64::try_from(value)) {
            (Ok(value), _) => visitor.visit_i64(value),
            (_, Ok(value)) => visitor.visit_u64(value),
            _ => visitor.visit_i128(value),
        },
    }
}

pub(super) fn big_int<'de, V: Visitor<'de>>(
    value: BigInt<'_>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match (value.to_i128(), value.to_u128()) {
        (Some(value), _) => int(value, hint, visitor),
        (_, Some(value)) => visitor.visit_u128(value),
        _ => Err(Error::mismatch("an int does not fit in 128 bits")),
    }
}

#[inline]
pub(super) fn float<'de, V: Visitor<'de>>(value: f64, hint: Hint, visitor: V) -> Result<V::Value> {
    match hint {
        Hint::F32 => visitor.visit_f32(narrow(value)?),
        Hint::Any if !value.is_finite() && wants_json::<V>() => visitor.visit_str(match value {
            f64::INFINITY => "Infinity",
            f64::NEG_INFINITY => "-Infinity",
            _ => "NaN",
        }),
        _ => visitor.visit_f64(value),
    }
}

/// The nearest `f32`. Python has only the one width, so to ask for this one is to ask for rounding.
#[inline]
fn narrow(value: f64) -> Result<f32> {
    let single = value as f32;
    match single.is_finite() == value.is_finite() {
        true => Ok(single),
        false => Err(Error::mismatch(format_args!(
            "{value:?} is too large for f32"
        ))),
    }
}

/// Bytes in the forms that do not borrow them.
pub(super) fn bytes<'de, V: Visitor<'de>>(
    bytes: &[u8],
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match hint {
        Hint::Seq(_) => SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor),
        _ if wants_json::<V>() => {
            visitor.visit_string(base64::engine::general_purpose::STANDARD.encode(bytes))
        }
        _ => visitor.visit_bytes(bytes),
    }
}

/// Calls `then` with the text of `value`, which stays on the stack if it is short.
pub(super) fn with_text<T>(value: impl Display, then: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let mut buffer = Cursor::new([0; 128]);
    if write!(buffer, "{value}").is_err() {
        return then(&value.to_string());
    }
    let text = &buffer.get_ref()[..buffer.position() as usize];
    then(std::str::from_utf8(text).map_err(Error::malformed)?)
}

pub(super) fn text<'de, V: Visitor<'de>>(value: impl Display, visitor: V) -> Result<V::Value> {
    with_text(value, |text| visitor.visit_str(text))
}

pub(super) fn datetime<'de, V: Visitor<'de>>(
    value: DateTime<'_>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match (hint, value.time().zone()) {
        (Hint::Struct("SystemTime", _), Some(_)) => {
            seconds_and_nanos(value.nanos_since_epoch(), visitor)
        }
        (_, Some(TimeZone::Fixed { seconds: 0, .. })) if wants_zone::<V>() => {
            text(format_args!("{value}[UTC]"), visitor)
        }
        (_, Some(zone)) if wants_zone::<V>() => text(format_args!("{value}[{zone}]"), visitor),
        _ => text(value, visitor),
    }
}

pub(super) fn timedelta<'de, V: Visitor<'de>>(
    value: TimeDelta,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let nanos = value.as_nanos();
    match hint {
        // The forms of `std::time::Duration` and of chrono's `TimeDelta`.
        Hint::Struct("Duration", _) | Hint::Seq(Some(2)) => seconds_and_nanos(nanos, visitor),
        Hint::Int if nanos % NANOS_PER_SECOND == 0 => int(nanos / NANOS_PER_SECOND, hint, visitor),
        _ => with_text(value, |exact| match (hint, exact.strip_prefix('-')) {
            (Hint::Str, Some(length)) => text(format_args!("-PT{length}S"), visitor),
            (Hint::Str, None) => text(format_args!("PT{exact}S"), visitor),
            _ => {
                let seconds: f64 = exact.parse().map_err(Error::malformed)?;
                let digits = exact.strip_suffix(".0").unwrap_or(exact);
                match with_text(seconds, |rounded| Ok(rounded == digits))? {
                    true => float(seconds, hint, visitor),
                    false => Err(inexact(
                        format_args!("a timedelta of {exact} seconds"),
                        "f64",
                    )),
                }
            }
        }),
    }
}

fn seconds_and_nanos<'de, V: Visitor<'de>>(nanos: i128, visitor: V) -> Result<V::Value> {
    // Python's dates and durations are far within 2^63 seconds.
    let parts = [
        nanos.div_euclid(NANOS_PER_SECOND),
        nanos.rem_euclid(NANOS_PER_SECOND),
    ];
    SeqDeserializer::new(parts.map(|part| part as i64).into_iter()).deserialize_any(visitor)
}
