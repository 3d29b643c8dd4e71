//! The deserializer of one value of a graph.

use serde::de::{Deserializer, Visitor};

use super::hint::{Hint, deserialize_by_hint, wants_json};
use super::part::Part;
use super::walk::{Lender, Walk};
use super::{array, compound, enums, instance, leaf};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::{Entries, Value};
use crate::python::{CLASS, Image, View};

pub(super) struct ValueDeserializer<'w, 'g, L> {
    pub(super) walk: &'w mut Walk<'g, L>,
    pub(super) value: Value<'g>,
}

impl<'de, 'g, L: Lender<'de, 'g>> Deserializer<'de> for ValueDeserializer<'_, 'g, L> {
    deserialize_by_hint!();
}

impl<'g, L> ValueDeserializer<'_, 'g, L> {
    #[inline]
    fn is_missing(&mut self) -> Result<bool> {
        let value = self.value;
        if value.as_object().is_none() && value.as_global().is_none() {
            self.walk.budget.spend_values(value.is_none().into())?;
            return Ok(value.is_none());
        }
        self.is_missing_marker()
    }

    fn is_missing_marker(&mut self) -> Result<bool> {
        let view = self.value.view();
        let missing = match &view {
            View::Missing(_) => true,
            View::Scalar(scalar) => scalar.item().is_some_and(array::is_nat),
            _ => false,
        };
        // Any other value is paid for when it is read.
        self.walk.budget.spend_values(missing.into())?;
        Ok(missing)
    }

    /// Takes the direct route where the value is literally what the type asks for. The hint is a
    /// constant at each call, so one arm is left.
    #[inline(always)]
    pub(super) fn read<'de, V: Visitor<'de>>(self, hint: Hint, visitor: V) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        let Self { walk, value } = self;
        match hint {
            Hint::Bool if let Some(value) = value.as_bool() => {
                walk.budget.spend_values(1)?;
                visitor.visit_bool(value)
            }
            Hint::Int if let Some(value) = value.as_i64() => {
                walk.budget.spend_values(1)?;
                visitor.visit_i64(value)
            }
            Hint::F32 | Hint::F64 if let Some(value) = value.as_f64() => {
                walk.budget.spend_values(1)?;
                leaf::float(value, hint, visitor)
            }
            Hint::Str if let Some(text) = value.as_str() => {
                walk.budget.spend(Budget::PER_VALUE + text.len() as u64)?;
                walk.visit_str(text, visitor)
            }
            Hint::Seq(_) if let Some(items) = value.as_sequence() => {
                walk.budget.spend_values(1)?;
                compound::seq(walk, items.iter(), visitor)
            }
            Hint::Struct(..) if let Some(entries) = value.as_dict() => {
                walk.budget.spend_values(1)?;
                compound::fields(walk, entries.iter(), visitor)
            }
            _ => by_view(walk, value, hint, visitor),
        }
    }
}

#[inline(never)]
fn by_view<'de, 'g, V: Visitor<'de>>(
    walk: &mut Walk<'g, impl Lender<'de, 'g>>,
    value: Value<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let view = value.view();
    value.pay(&view, &mut walk.budget)?;
    if let Hint::Enum(variants) = hint {
        return enums::read(walk, value, &view, variants, visitor);
    }
    match view {
        View::None | View::Missing(_) => visitor.visit_unit(),
        View::Bool(value) => visitor.visit_bool(value),
        View::Int(value) => leaf::int(value.into(), hint, visitor),
        View::BigInt(value) => leaf::big_int(value, hint, visitor),
        View::Float(value) => leaf::float(value, hint, visitor),
        View::Complex(real, imaginary) => compound::seq(
            walk,
            [real, imaginary].map(Part::Float).into_iter(),
            visitor,
        ),
        View::Str(text) => walk.visit_str(text, visitor),
        View::SurrogateStr(text) if hint == Hint::Bytes => {
            walk.visit_bytes(text.as_bytes(), visitor)
        }
        View::SurrogateStr(_) => Err(Error::mismatch(
            "a str has a lone surrogate, which a Rust string cannot hold",
        )),
        View::Bytes(bytes) => self::bytes(walk, bytes, hint, visitor),
        // serde-pickle writes `()` and unit structs as an empty tuple or as `None`.
        View::Sequence(sequence) if hint == Hint::Unit && sequence.items().is_empty() => {
            visitor.visit_unit()
        }
        View::Sequence(sequence) => compound::seq(walk, sequence.items().iter(), visitor),
        View::Mapping(mapping) => self::mapping(walk, mapping.entries(), hint, visitor),
        View::DateTime(moment) => leaf::datetime(moment, hint, visitor),
        View::Date(date) => leaf::text(date, visitor),
        View::Time(time) => leaf::text(time, visitor),
        View::TimeDelta(delta) => leaf::timedelta(delta, hint, visitor),
        View::Decimal(decimal) => walk.visit_str(decimal.as_str(), visitor),
        View::Fraction(fraction) => match (hint, fraction.to_i64s()) {
            (Hint::Seq(_), Some(terms)) => compound::seq(
                walk,
                <[i64; 2]>::from(terms)
                    .map(|term| Part::Int(term.into()))
                    .into_iter(),
                visitor,
            ),
            _ => visitor.visit_string(fraction.to_text()?),
        },
        View::Uuid(uuid) => match hint {
            Hint::Int => visitor.visit_u128(uuid.as_u128()),
            Hint::Bytes | Hint::Seq(_) => leaf::bytes(&uuid.as_u128().to_be_bytes(), hint, visitor),
            _ => leaf::text(uuid, visitor),
        },
        View::Path(path) => leaf::text(path, visitor),
        View::Enum(member) => enums::as_other_type(walk, &member, hint, visitor),
        View::Scalar(tensor) => array::tensor(walk, &tensor, hint, visitor),
        View::Array(array) => array::array(walk, &array, hint, visitor),
        View::Image(image) => self::image(walk, &image, hint, visitor),
        View::Global(name) if hint == Hint::Str => leaf::text(name, visitor),
        View::Global(name) => compound::record(
            walk,
            [("__global__", Part::Text(&name))].into_iter(),
            visitor,
        ),
        View::Instance(instance) => instance::read(walk, value, &instance, hint, visitor),
    }
}

pub(super) fn bytes<'de, 'g, V: Visitor<'de>>(
    walk: &mut Walk<'g, impl Lender<'de, 'g>>,
    bytes: &'g [u8],
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match matches!(hint, Hint::Seq(_)) || wants_json::<V>() {
        true => leaf::bytes(bytes, hint, visitor),
        false => walk.visit_bytes(bytes, visitor),
    }
}

pub(super) fn mapping<'de, 'g, V: Visitor<'de>>(
    walk: &mut Walk<'g, impl Lender<'de, 'g>>,
    entries: Entries<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let pairs = entries.iter().map(|(key, value)| Part::Pair(key, value));
    match hint {
        Hint::Struct(..) => compound::fields(walk, entries.iter(), visitor),
        Hint::Seq(_) => compound::seq(walk, pairs, visitor),
        Hint::Any if wants_json::<V>() && entries.iter().any(|(key, _)| key.as_str().is_none()) => {
            compound::seq(walk, pairs, visitor)
        }
        _ => compound::map(walk, entries.iter(), visitor),
    }
}

fn image<'de, 'g, V: Visitor<'de>>(
    walk: &mut Walk<'g, impl Lender<'de, 'g>>,
    image: &Image<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    match hint {
        Hint::Bytes => return walk.visit_bytes(image.pixels(), visitor),
        Hint::Seq(_) => return array::tensor(walk, &image.to_tensor()?, hint, visitor),
        _ => {}
    }
    let (class, size) = (
        image.class(),
        [image.width() as usize, image.height() as usize],
    );
    let palette = image
        .palette()
        .map(|levels| Vec::from_iter(levels.map(usize::from)));
    let fields = [
        (CLASS, Part::Text(&class)),
        ("mode", Part::Str(image.mode())),
        ("size", Part::Counts(&size)),
        ("data", Part::Bytes(image.pixels())),
        (
            "palette",
            palette.as_deref().map_or(Part::None, Part::Counts),
        ),
    ];
    compound::record(
        walk,
        fields
            .into_iter()
            .filter(|(name, _)| *name != CLASS || instance::wants_class(hint)),
        visitor,
    )
}
