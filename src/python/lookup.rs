//! Looks up a `str` or an `int` in a dict as Python does, where `7.0` and `numpy.int8(7)` are `7`.

use super::class::{EmbeddedClass, as_getattr};
use super::reduction::Reduction;
use super::{Decimal, View};
use crate::pickle::{Entries, Kind, Value};
use crate::tensor::Scalar;

/// The value under the key that equals `text`.
#[inline]
pub(crate) fn get_by_str<'g>(entries: Entries<'g>, text: &str) -> Option<Value<'g>> {
    let is_equal = |view: &View<'_>| match view {
        View::Str(key) => *key == text,
        View::Scalar(scalar) => matches!(
            scalar.item(),
            Some(Scalar::Text(key)) if key.code_points().eq(text.chars().map(u32::from))
        ),
        _ => false,
    };
    entries.get(text).or_else(|| find_object(entries, is_equal))
}

/// The value under the key that equals `int`.
pub(crate) fn get_by_int(entries: Entries<'_>, int: i64) -> Option<Value<'_>> {
    let is_float = |float: f64| float.fract() == 0.0 && float as i128 == i128::from(int);
    let is_equal = |view: &View<'_>| match view {
        View::Int(key) => *key == int,
        View::Bool(key) => i64::from(*key) == int,
        View::Float(key) => is_float(*key),
        View::Complex(real, imaginary) => is_float(*real) && *imaginary == 0.0,
        View::Decimal(key) => whole_number(*key) == Some(int.into()),
        View::Fraction(key) => key.to_i64s() == Some((int, 1)),
        View::Scalar(scalar) => match scalar.item() {
            Some(Scalar::Int(key)) => key == int,
            Some(Scalar::UInt(key)) => i128::from(key) == i128::from(int),
            Some(Scalar::Bool(key)) => i64::from(key) == int,
            Some(Scalar::Float(key)) => is_float(key),
            Some(Scalar::Complex(real, imaginary)) => is_float(real) && imaginary == 0.0,
            _ => false,
        },
        _ => false,
    };
    let is_number =
        |key: Value<'_>| matches!(key.kind(), Kind::Int(_) | Kind::Bool(_) | Kind::Float(_));
    match entries
        .iter()
        .rfind(|(key, _)| is_number(*key) && is_equal(&key.view()))
    {
        Some((_, value)) => Some(value),
        None => find_object(entries, is_equal),
    }
}

/// Searches the keys that are made by a call. Recognising them is held to the graph's budget.
fn find_object<'g>(
    entries: Entries<'g>,
    is_equal: impl Fn(&View<'_>) -> bool,
) -> Option<Value<'g>> {
    let mut objects = entries
        .iter()
        .rev()
        .filter(|(key, _)| key.as_object().is_some())
        .peekable();
    objects.peek()?;
    let mut budget = entries.graph().budget();
    for (key, value) in objects {
        let mut view = budget.view(key).ok()?;
        if let Some(builtin) = wrapped_builtin(key, &view) {
            view = budget.view(builtin).ok()?;
        }
        if is_equal(&view) {
            return Some(value);
        }
    }
    None
}

/// The `str` or the number that `key` is, if its embedded class derives from one. The pickle of an
/// imported class does not tell an `IntEnum` from an `Enum`.
fn wrapped_builtin<'g>(key: Value<'g>, view: &View<'g>) -> Option<Value<'g>> {
    let builtin = match view {
        View::Enum(member) => member.value(),
        View::Instance(instance) => instance.args()?.as_tuple()?.exactly::<1>()?[0],
        _ => return None,
    };
    let class = match as_getattr(key) {
        Some((class, _)) => class,
        None => Reduction::of(key.as_object()?).callable,
    };
    let is_builtin = EmbeddedClass::of(class)?.derives_from(|base| {
        matches!(
            base.parts(),
            ("builtins", "str" | "int" | "float") | ("enum", "StrEnum" | "IntEnum" | "IntFlag")
        )
    });
    is_builtin.then_some(builtin)
}

/// The value of a decimal that has no fraction and fits.
fn whole_number(decimal: Decimal<'_>) -> Option<i128> {
    let parts = decimal.parts()?;
    let digits = [parts.whole, parts.fraction].concat();
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    let zeros = digits.len() - significant.len();
    let exponent = parts.exponent - parts.fraction.len() as i64 + zeros as i64;
    let power = 10_i128.checked_pow(exponent.try_into().ok()?)?;
    let magnitude = significant.parse::<i128>().ok()?.checked_mul(power)?;
    Some(if parts.negative {
        -magnitude
    } else {
        magnitude
    })
}
