//! Looks up a `str` or an `int` in a dict as Python does, where `7.0` and `numpy.int8(7)` are `7`.

use arrow_buffer::i256;

use super::fill::unscaled;
use super::item::{AnyText, Item};
use crate::pickle::{Entries, Value};
use crate::python::{Data, View};

/// The value under the key that equals `text`.
#[inline]
pub(super) fn get_by_str<'g>(entries: Entries<'g>, text: &str) -> Option<Value<'g>> {
    let is_equal = |key: Value<'_>| match Item::of(&key.data()) {
        Item::Text(AnyText::Plain(key)) => key == text,
        Item::Text(AnyText::Utf32(key)) => key.code_points().eq(text.chars().map(u32::from)),
        _ => false,
    };
    entries.get(text).or_else(|| find_object(entries, is_equal))
}

/// The value under the key that equals `int`.
pub(super) fn get_by_int(entries: Entries<'_>, int: i64) -> Option<Value<'_>> {
    let is_float = |float: f64| float.fract() == 0.0 && float as i128 == i128::from(int);
    let is_equal = |key: Value<'_>| match Item::of(&key.data()) {
        Item::Int(key, _) => key == i128::from(int),
        Item::Bool(key) => i64::from(key) == int,
        Item::Float(key, _) => is_float(key),
        Item::Complex(real, imaginary, _) => is_float(real) && imaginary == 0.0,
        decimal @ Item::Decimal(_) => unscaled(decimal, 19, 0) == Some(i256::from(int)),
        Item::Rich(_) => matches!(key.view(), View::Fraction(f) if f.to_i64s() == Some((int, 1))),
        _ => false,
    };
    let mut builtins = entries.iter().filter(|(key, _)| key.as_object().is_none());
    let found = builtins.rfind(|(key, _)| is_equal(*key));
    (found.map(|(_, value)| value)).or_else(|| find_object(entries, is_equal))
}

/// Searches the keys that are made by a call. Recognising them is held to the graph's budget.
fn find_object<'g>(
    entries: Entries<'g>,
    is_equal: impl Fn(Value<'g>) -> bool,
) -> Option<Value<'g>> {
    let mut budget = entries.graph().budget();
    for (key, value) in entries
        .iter()
        .rev()
        .filter(|(key, _)| key.as_object().is_some())
    {
        // The pickle of an imported class does not tell that it derives from `str` or a number.
        let builtin = match budget.visit(key).ok()? {
            Data::Enum(member) => member.as_builtin(),
            Data::Record(instance) => instance.as_builtin(),
            // An array is no key, and a torch tensor equals only itself.
            Data::Tensor(_) => continue,
            _ => None,
        };
        let key = builtin.unwrap_or(key);
        budget.visit(key).ok()?;
        if is_equal(key) {
            return Some(value);
        }
    }
    None
}
