//! Finds keys of one dict that differ in Python and would be equal in an Arrow map.

use crate::pickle::{Entries, Value};
use crate::python::{Data, has_repeats};
use crate::unpack::item::Item;

/// A key as a column stores it, for the types in which unequal keys can meet.
#[derive(PartialEq, Eq, Hash)]
enum Stored {
    /// A `str` and a path, two lambdas, or two of `Decimal("NaN")`.
    Bytes(Vec<u8>),
    /// One instant in two zones, or a time of numpy's and one of Python's.
    Ticks(i128, u16),
}

/// Whether a map would lose one of `entries`, or have a NaN for a key, which engines match with
/// any other. The caller has paid for the keys.
pub(super) fn collide(entries: Entries<'_>) -> bool {
    let keys = || entries.iter().map(|(key, _)| key);
    // Builtin scalars are equal in Arrow just when they are in Python.
    if keys().all(|key| key.as_object().is_none() && key.as_global().is_none()) {
        return keys().any(|key| key.as_f64().is_some_and(f64::is_nan));
    }
    let mut all = Vec::new();
    for key in keys() {
        match stored(key) {
            Key::NaN => return true,
            Key::MayMeet(key) => all.push(key),
            Key::Distinct => {}
        }
    }
    has_repeats(all.into_iter())
}

enum Key {
    NaN,
    MayMeet(Stored),
    Distinct,
}

fn stored(key: Value<'_>) -> Key {
    let text = |text: String| Stored::Bytes(text.into_bytes());
    let data = key.data();
    let inner = match &data {
        Data::Lowered(lowered) => Some(lowered.value),
        Data::Record(instance) => instance.only_arg(),
        _ => None,
    };
    let data = inner.as_ref().map_or(data, Value::data);
    Key::MayMeet(match Item::of(&data) {
        Item::Float(value, _) if value.is_nan() => return Key::NaN,
        Item::Text(text) => {
            let mut bytes = Vec::new();
            text.encode(&mut bytes);
            Stored::Bytes(bytes)
        }
        Item::Bytes(bytes) => Stored::Bytes(bytes.to_vec()),
        Item::Global(name) => text(name.to_string()),
        Item::Decimal(decimal) => text(decimal.to_string()),
        Item::Enum(member) => text(member.label().into_owned()),
        Item::Date(days) => Stored::Ticks(days.into(), 0),
        Item::Timestamp(ticks, _) | Item::Time(ticks) | Item::Duration(ticks) => {
            Stored::Ticks(ticks.micros, ticks.nanos)
        }
        // A torch tensor of rank 0 is hashed by its identity.
        Item::Int(value, _) => text(value.to_string()),
        Item::Float(value, _) if value.fract() == 0.0 => text(format!("{:.0}", value + 0.0)),
        Item::Float(value, _) => text(value.to_string()),
        Item::Bool(value) => text(value.to_string()),
        _ => return Key::Distinct,
    })
}
