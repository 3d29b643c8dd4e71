//! Rust enums, and Python's enums as other Rust types.
//!
//! A variant is always chosen by name. Its index would be silently wrong for a Python enum,
//! whose values start at 1 or anywhere else.

use serde::de::{DeserializeSeed, EnumAccess, IntoDeserializer, VariantAccess, Visitor};

use super::context::{Context, Lender};
use super::hint::{Hint, Names};
use super::instance::{only_arg, wants_class};
use super::part::{Element, Part};
use super::{array, compound, leaf};
use crate::error::{Error, Result};
use crate::pickle::Value;
use crate::python::{CLASS, Data, Enum, Leaf, Name, SequenceKind};

pub(super) fn read<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    value: Value<'g>,
    data: &Data<'g>,
    variants: Names,
    visitor: V,
) -> Result<V::Value> {
    let mut digits = itoa::Buffer::new();
    let like = |name| similar(name, variants).unwrap_or(name);
    let (name, payload) = match data {
        Data::Leaf(Leaf::Packed(tensor)) => {
            return array::tensor(cx, tensor, Hint::Enum(variants), visitor);
        }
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
            (
                name.as_str().ok_or_else(not_a_variant)?,
                Some(Payload::Inside(payload)),
            )
        }
        Data::List(tuple) if tuple.kind() == SequenceKind::Tuple && tuple.items().len() <= 2 => {
            let name = tuple.items().get(0).and_then(|name| name.as_str());
            (
                name.ok_or_else(not_a_variant)?,
                tuple.items().get(1).map(Payload::Inside),
            )
        }
        _ => return Err(not_a_variant()),
    };
    cx.walk.budget.spend(name.len() as u64)?;
    cx.nested(|cx| visitor.visit_enum(Variant { cx, name, payload }))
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

struct Variant<'w, 'g, L> {
    cx: &'w mut Context<'g, L>,
    name: &'w str,
    payload: Option<Payload<'g>>,
}

impl<'g, L> Variant<'_, 'g, L> {
    fn with_payload<T>(
        self,
        read: impl FnOnce(&mut Context<'g, L>, Value<'g>) -> Result<T>,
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

impl<'de, 'g, L: Lender<'de, 'g>> EnumAccess<'de> for Variant<'_, 'g, L> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((compound::Label(self.name).feed(self.cx, seed)?, self))
    }
}

impl<'de, 'g, L: Lender<'de, 'g>> VariantAccess<'de> for Variant<'_, 'g, L> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        match self.payload {
            Some(Payload::Inside(_)) => {
                self.with_payload(|cx, value| serde::Deserialize::deserialize(cx.value(value)))
            }
            _ => Ok(()),
        }
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        self.with_payload(|cx, value| value.feed(cx, seed))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value> {
        self.with_payload(|cx, value| cx.value(value).read(Hint::Seq(Some(len)), visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value> {
        self.with_payload(|cx, value| cx.value(value).read(Hint::Struct("", fields), visitor))
    }
}

/// A number or a string from an element of an array, as a variant without a value.
pub(super) fn by_text<'de, V: Visitor<'de>>(
    name: impl std::fmt::Display,
    visitor: V,
) -> Result<V::Value> {
    leaf::with_text(name, |name| visitor.visit_enum(name.into_deserializer()))
}

/// A member gives its value, as it would if its enum were imported. A string that the value cannot
/// fill gets the name.
pub(super) fn as_other_type<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    member: &Enum<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let (name, value) = (member.name(), member.value());
    match (hint, name) {
        (Hint::Str, Some(name)) if value.as_str().is_none() => visitor.visit_str(name),
        (Hint::Any | Hint::Map | Hint::Struct(..), _) => {
            let fields = [
                (CLASS, Part::Text(member.class())),
                (
                    "name",
                    name.as_ref().map_or(Part::None, |name| Part::Text(name)),
                ),
                ("value", Part::Value(value)),
            ];
            compound::record(
                cx,
                fields.into_iter().skip(usize::from(!wants_class(hint))),
                visitor,
            )
        }
        _ => cx.nested(|cx| cx.value(value).read(hint, visitor)),
    }
}
