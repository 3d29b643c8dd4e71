//! Sequences and maps, which add their step to the path of an error.

use std::borrow::Cow;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::context::{Context, Request};
use super::instance::only_arg;
use super::part::{Part, Reader, Source};
use crate::error::{Error, Result};
use crate::pickle::Value;
use crate::python::{Data, Leaf};
use crate::tensor::Scalar;

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    /// Gives `elements` to the visitor, which must take them all.
    #[inline]
    pub(super) fn seq(self, elements: impl Iterator<Item: Source<'g>>) -> Result<V::Value> {
        self.cx.nested(|cx| {
            let mut seq = Seq {
                cx,
                elements,
                taken: 0,
            };
            let value = self.visitor.visit_seq(&mut seq)?;
            match seq.elements.next() {
                None => Ok(value),
                Some(_) => Err(too_long(seq.taken, seq.elements.size_hint().0)),
            }
        })
    }

    #[inline]
    pub(super) fn map<'t, S: Source<'g>>(
        self,
        entries: impl Iterator<Item = (Key<'t, 'g>, S)>,
    ) -> Result<V::Value> {
        let (visitor, current) = (self.visitor, None);
        self.cx.nested(|cx| {
            visitor.visit_map(Map {
                cx,
                entries,
                current,
            })
        })
    }

    /// Parts under names that do not come from the graph.
    pub(super) fn record<'t>(
        self,
        fields: impl IntoIterator<Item = (&'t str, Part<'t, 'g>)>,
    ) -> Result<V::Value>
    where
        'g: 't,
    {
        self.map(fields.into_iter().map(|(name, v)| (Key::Label(name), v)))
    }
}

#[cold]
fn too_long(taken: usize, left: usize) -> Error {
    let found = left.saturating_add(taken + 1);
    Error::mismatch(format_args!("expected {taken} elements, found {found}"))
}

struct Seq<'w, 'de, 'g, I> {
    cx: &'w mut Context<'de, 'g>,
    elements: I,
    taken: usize,
}

impl<'de, 'g, I: Iterator<Item: Source<'g>>> SeqAccess<'de> for Seq<'_, 'de, 'g, I> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(element) = self.elements.next() else {
            return Ok(None);
        };
        self.taken += 1;
        match seed.deserialize(Reader(self.cx, element)) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(error.under_index(self.taken - 1)),
        }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.elements.size_hint().1
    }
}

#[derive(Clone, Copy)]
pub(super) enum Key<'t, 'g> {
    /// A key of a dict, as a value of any type.
    Value(Value<'g>),
    /// A key of a dict, as the name of a field. One that cannot be a name is an unknown field.
    Field(Value<'g>),
    /// A name that lies in the graph, so that a map's keys can borrow it.
    Attribute(&'g str),
    /// Any other name.
    Label(&'t str),
}

impl<'g> Key<'_, 'g> {
    #[inline(always)]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'de, 'g>,
        seed: S,
    ) -> Result<S::Value> {
        let name = match self {
            Self::Value(key) => return seed.deserialize(Reader(cx, key)),
            Self::Field(key) if let Some(name) = key.as_str() => {
                cx.walk.budget.spend(name.len() as u64)?;
                name
            }
            Self::Field(key) => {
                let key = cx.walk.budget.visit(key)?;
                let name = field_name(&key).unwrap_or("<not a str>".into());
                return seed.deserialize(name.into_deserializer());
            }
            Self::Attribute(name) => name,
            Self::Label(name) => return seed.deserialize(name.into_deserializer()),
        };
        match cx.lend_str(name) {
            Some(name) => seed.deserialize(BorrowedStrDeserializer::new(name)),
            None => seed.deserialize(name.into_deserializer()),
        }
    }

    /// Puts this key in front of an error's path.
    #[cold]
    pub(super) fn locate(self, error: Error) -> Error {
        match self {
            Self::Attribute(name) => error.under_key(name),
            Self::Label(name) => error.under_key(name),
            Self::Value(key) | Self::Field(key) => match (key.as_str(), key.as_usize()) {
                (Some(key), _) => error.under_key(key),
                (_, Some(index)) => error.under_index(index),
                _ => error.under_key(&format!("{key:?}")),
            },
        }
    }
}

/// The name that a key other than a `str` stands for.
#[cold]
fn field_name<'k>(key: &'k Data<'_>) -> Option<Cow<'k, str>> {
    Some(match key {
        Data::Leaf(Leaf::Int(number)) => number.to_string().into(),
        Data::Leaf(Leaf::Bytes(bytes)) => std::str::from_utf8(bytes).ok()?.into(),
        Data::Leaf(Leaf::Str(text)) => (*text).into(),
        Data::Leaf(Leaf::Packed(scalar)) => match scalar.item()? {
            Scalar::Text(text) => text
                .code_points()
                .map(char::from_u32)
                .collect::<Option<_>>()?,
            Scalar::Int(number) => number.to_string().into(),
            Scalar::UInt(number) => number.to_string().into(),
            _ => return None,
        },
        Data::Enum(member) => member.value().as_str().or(member.name())?.into(),
        Data::Lowered(lowered) => lowered.value.as_str()?.into(),
        Data::Record(instance) => only_arg(instance)?.as_str()?.into(),
        _ => return None,
    })
}

struct Map<'w, 'de, 'g, I: Iterator> {
    cx: &'w mut Context<'de, 'g>,
    entries: I,
    current: Option<I::Item>,
}

impl<'de, 'g, 't, I, E> MapAccess<'de> for Map<'_, 'de, 'g, I>
where
    I: Iterator<Item = (Key<'t, 'g>, E)>,
    E: Source<'g>,
{
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current = self.entries.next();
        let Some((key, _)) = self.current else {
            return Ok(None);
        };
        let name = key.feed(self.cx, seed);
        name.map(Some).map_err(|error| key.locate(error))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let too_early = || Error::invalid_argument("a value was asked for before its key");
        let (key, value) = self.current.take().ok_or_else(too_early)?;
        let value = seed.deserialize(Reader(self.cx, value));
        value.map_err(|error| key.locate(error))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.entries.size_hint().1
    }
}
