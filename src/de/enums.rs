//! Rust enums, and Python's enums as other Rust types.
//!
//! A variant is always chosen by name. Its index would be silently wrong for a Python enum,
//! whose values start at 1 or anywhere else.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, EnumAccess, VariantAccess, Visitor};

use super::context::{Context, Request};
use super::hint::{Hint, Names};
use super::instance::only_arg;
use super::part::{Part, Reader};
use crate::error::{Error, Result};
use crate::pickle::Value;
use crate::python::{CLASS, Data, Enum, Leaf, Name, SequenceKind};

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    /// Any value as one of the `variants` of a Rust enum.
    pub(super) fn variant(
        self,
        value: Value<'g>,
        data: &Data<'g>,
        variants: Names,
    ) -> Result<V::Value> {
        let mut digits = itoa::Buffer::new();
        let like = |name| similar(name, variants).unwrap_or(name);
        let (name, payload) = match data {
            Data::Leaf(Leaf::Packed(tensor)) => return self.tensor(tensor),
            Data::Leaf(Leaf::Str(name)) => (*name, None),
            Data::Leaf(Leaf::Int(number)) => (digits.format(*number), None),
            Data::Enum(member) => {
                let (name, value) = (member.name(), as_name(member.value(), &mut digits));
                let found = [name, value]
                    .into_iter()
                    .find_map(|name| similar(name?, variants));
                (found.or(name).or(value).ok_or_else(not_a_variant)?, None)
            }
            // A class, or a member as the first releases of Python 3.11 write it.
            Data::Leaf(Leaf::Global(name)) => (like(last_part(name)), None),
            Data::Record(instance) => {
                let class = last_part(instance.class());
                let member = only_arg(instance).and_then(|arg| as_name(arg, &mut digits));
                match (similar(class, variants), member) {
                    (None, Some(member)) => (like(member), None),
                    (variant, _) => (variant.unwrap_or(class), Some(Payload::Instance(value))),
                }
            }
            Data::Map(mapping) if mapping.entries().len() == 1 => {
                let (name, payload) = mapping.entries().iter().next().ok_or_else(not_a_variant)?;
                let name = name.as_str().ok_or_else(not_a_variant)?;
                (name, Some(Payload::Inside(payload)))
            }
            Data::List(tuple)
                if tuple.kind() == SequenceKind::Tuple && tuple.items().len() <= 2 =>
            {
                let name = tuple.items().get(0).and_then(|name| name.as_str());
                let payload = tuple.items().get(1).map(Payload::Inside);
                (name.ok_or_else(not_a_variant)?, payload)
            }
            _ => return Err(not_a_variant()),
        };
        let Self { cx, visitor, .. } = self;
        cx.walk.budget.spend(name.len() as u64)?;
        cx.nested(|cx| visitor.visit_enum(Variant { cx, name, payload }))
    }

    /// A member as another type than an enum. It gives its value, as it would if its enum were
    /// imported. A string that the value cannot fill gets the name.
    pub(super) fn member(self, member: &Enum<'g>) -> Result<V::Value> {
        let (name, value) = (member.name(), member.value());
        match (self.hint, name) {
            (Hint::Str, Some(name)) if value.as_str().is_none() => self.visitor.visit_str(name),
            (hint @ (Hint::Any | Hint::Map | Hint::Struct(..)), _) => {
                let class = (hint.wants_class()).then_some((CLASS, Part::Text(member.class())));
                let name = name.as_ref().map_or(Part::None, |name| Part::Text(name));
                let fields = [("name", name), ("value", Part::Value(value))];
                self.record(class.into_iter().chain(fields))
            }
            _ => self.inner_value(value),
        }
    }
}

#[cold]
fn not_a_variant() -> Error {
    Error::mismatch(
        "expected a variant: a member of an enum, a name, an instance of a class of that name, \
         (name, value) or {name: value}",
    )
}

fn last_part<'n>(name: &'n Name<'_>) -> &'n str {
    name.name().rsplit('.').next().unwrap_or_default()
}

fn as_name<'n>(value: Value<'n>, digits: &'n mut itoa::Buffer) -> Option<&'n str> {
    value
        .as_str()
        .or_else(|| Some(digits.format(value.as_i64()?)))
}

/// The variant called `name`, or else the only one that differs just in case and word breaks.
fn similar(name: &str, variants: Names) -> Option<&'static str> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|byte| !b"_- ".contains(byte));
        letters.map(|byte| byte.to_ascii_lowercase())
    }
    let mut variants = variants.iter().copied();
    if let Some(exact) = variants.clone().find(|variant| *variant == name) {
        return Some(exact);
    }
    // In `-1` or `1_0`, the punctuation is part of the value.
    if name.len() > 256 || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return None;
    }
    let alike = |variant: &&str| letters(variant).eq(letters(name));
    variants
        .find(alike)
        .filter(|_| variants.find(alike).is_none())
}

#[derive(Clone, Copy)]
enum Payload<'g> {
    /// The instance whose class names the variant.
    Instance(Value<'g>),
    /// The value beside the name.
    Inside(Value<'g>),
}

struct Variant<'w, 'de, 'g> {
    cx: &'w mut Context<'de, 'g>,
    name: &'w str,
    payload: Option<Payload<'g>>,
}

impl<'de, 'g> Variant<'_, 'de, 'g> {
    fn with_payload<T>(
        self,
        read: impl FnOnce(&mut Context<'de, 'g>, Value<'g>) -> Result<T>,
    ) -> Result<T> {
        match self.payload {
            Some(Payload::Instance(value)) => read(self.cx, value),
            Some(Payload::Inside(value)) => {
                read(self.cx, value).map_err(|error| error.under_key(self.name))
            }
            None => Err(Error::mismatch(format_args!(
                "the variant `{}` needs a value, found only its name",
                self.name
            ))),
        }
    }
}

impl<'de, 'g> EnumAccess<'de> for Variant<'_, 'de, 'g> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((
            seed.deserialize(StrDeserializer::<Error>::new(self.name))?,
            self,
        ))
    }
}

impl<'de, 'g> VariantAccess<'de> for Variant<'_, 'de, 'g> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        match self.payload {
            Some(Payload::Inside(_)) => {
                self.with_payload(|cx, value| serde::Deserialize::deserialize(Reader(cx, value)))
            }
            _ => Ok(()),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.with_payload(|cx, value| seed.deserialize(Reader(cx, value)))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.with_payload(|cx, value| cx.request(Hint::Seq(Some(len)), visitor).value(value))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.with_payload(|cx, value| cx.request(Hint::Struct("", fields), visitor).value(value))
    }
}
