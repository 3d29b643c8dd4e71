//! Sequences and maps, which add their step to the path of an error.

use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor};

use super::context::{Context, Lender};
use super::leaf;
use super::part::{Element, Part};
use crate::error::{Error, Result};
use crate::pickle::{Kind, Value};
use crate::python::{Data, Leaf};
use crate::tensor::Scalar;

/// Gives `elements` to the visitor, which must take them all.
#[inline]
pub(super) fn seq<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    elements: impl Iterator<Item: Element<'g>>,
    visitor: V,
) -> Result<V::Value> {
    cx.nested(|cx| {
        let mut seq = Seq {
            cx,
            elements,
            taken: 0,
        };
        let value = visitor.visit_seq(&mut seq)?;
        match seq.elements.next() {
            None => Ok(value),
            Some(_) => Err(too_long(seq.taken, seq.elements.size_hint().0)),
        }
    })
}

#[cold]
fn too_long(taken: usize, left: usize) -> Error {
    let found = left.saturating_add(taken + 1);
    Error::mismatch(format_args!("expected {taken} elements, found {found}"))
}

struct Seq<'w, 'g, L, I> {
    cx: &'w mut Context<'g, L>,
    elements: I,
    taken: usize,
}

impl<'de, 'g, L: Lender<'de, 'g>, I: Iterator<Item: Element<'g>>> SeqAccess<'de>
    for Seq<'_, 'g, L, I>
{
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(element) = self.elements.next() else {
            return Ok(None);
        };
        self.taken += 1;
        match element.feed(self.cx, seed) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(error.under_index(self.taken - 1)),
        }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.elements.size_hint().1
    }
}

/// The entries of a dict, with keys of any type.
pub(super) fn map<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    entries: impl Iterator<Item = (Value<'g>, Value<'g>)>,
    visitor: V,
) -> Result<V::Value> {
    visit_map(cx, entries, visitor)
}

/// The entries of a dict as the fields of a struct.
#[inline]
pub(super) fn fields<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    entries: impl Iterator<Item = (Value<'g>, Value<'g>)>,
    visitor: V,
) -> Result<V::Value> {
    visit_map(
        cx,
        entries.map(|(key, value)| (FieldName(key), value)),
        visitor,
    )
}

/// Parts under names that do not come from the graph.
pub(super) fn record<'de, 'g, 't, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    fields: impl Iterator<Item = (&'t str, Part<'t, 'g>)>,
    visitor: V,
) -> Result<V::Value>
where
    'g: 't,
{
    visit_map(cx, fields.map(|(name, part)| (Label(name), part)), visitor)
}

#[inline]
pub(super) fn visit_map<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    entries: impl Iterator<Item = (impl Key<'g>, impl Element<'g>)>,
    visitor: V,
) -> Result<V::Value> {
    cx.nested(|cx| {
        visitor.visit_map(Map {
            cx,
            entries,
            current: None,
        })
    })
}

pub(super) trait Key<'g>: Element<'g> + Copy {
    /// Puts this key in front of an error's path.
    fn locate(self, error: Error) -> Error;
}

impl<'g> Key<'g> for Value<'g> {
    #[cold]
    fn locate(self, error: Error) -> Error {
        match (self.as_str(), self.as_usize()) {
            (Some(key), _) => error.under_key(key),
            (_, Some(index)) => error.under_index(index),
            _ => error.under_key(&format!("{self:?}")),
        }
    }
}

/// A key that names a field. One that cannot do so is an unknown field, not an error.
#[derive(Clone, Copy)]
pub(super) struct FieldName<'g>(pub(super) Value<'g>);

impl<'g> Element<'g> for FieldName<'g> {
    #[inline]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        match self.0.as_str() {
            Some(name) => {
                cx.walk.budget.spend(name.len() as u64)?;
                Attribute(name).feed(cx, seed)
            }
            None => self.feed_other(cx, seed),
        }
    }
}

impl<'g> FieldName<'g> {
    #[cold]
    fn feed_other<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        let data = cx.walk.budget.visit(self.0)?;
        let name = match (&data, self.0.kind()) {
            (_, Kind::Int(number)) => {
                return leaf::with_text(number, |name| Label(name).feed(cx, seed));
            }
            (Data::Leaf(Leaf::Bytes(bytes)), _) => std::str::from_utf8(bytes).ok(),
            (Data::Leaf(Leaf::Str(text)), _) => Some(*text),
            (Data::Leaf(Leaf::Packed(scalar)), _) => match scalar.item() {
                Some(Scalar::Text(text))
                    if text
                        .code_points()
                        .all(|point| char::from_u32(point).is_some()) =>
                {
                    return Label(&text.to_string()).feed(cx, seed);
                }
                Some(Scalar::Int(number)) => return Label(&number.to_string()).feed(cx, seed),
                Some(Scalar::UInt(number)) => return Label(&number.to_string()).feed(cx, seed),
                _ => None,
            },
            (Data::Enum(member), _) => member.value().as_str().or(member.name()),
            (Data::Record(instance), _) => {
                super::instance::only_arg(instance).and_then(|arg| arg.as_str())
            }
            _ => None,
        };
        Label(name.unwrap_or("<not a str>")).feed(cx, seed)
    }
}

impl<'g> Key<'g> for FieldName<'g> {
    fn locate(self, error: Error) -> Error {
        self.0.locate(error)
    }
}

/// A name that lies in the graph, so that a map's keys can borrow it.
#[derive(Clone, Copy)]
pub(super) struct Attribute<'g>(pub(super) &'g str);

impl<'g> Element<'g> for Attribute<'g> {
    #[inline]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        match cx.lend_str(self.0) {
            Some(name) => seed.deserialize(serde::de::value::BorrowedStrDeserializer::new(name)),
            None => Label(self.0).feed(cx, seed),
        }
    }
}

impl<'g> Key<'g> for Attribute<'g> {
    fn locate(self, error: Error) -> Error {
        error.under_key(self.0)
    }
}

/// Any other name.
#[derive(Clone, Copy)]
pub(super) struct Label<'t>(pub(super) &'t str);

impl<'g> Element<'g> for Label<'_> {
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        _: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        seed.deserialize(self.0.into_deserializer())
    }
}

impl Key<'_> for Label<'_> {
    fn locate(self, error: Error) -> Error {
        error.under_key(self.0)
    }
}

struct Map<'w, 'g, L, I: Iterator> {
    cx: &'w mut Context<'g, L>,
    entries: I,
    current: Option<I::Item>,
}

impl<'de, 'g, L, I, K, E> MapAccess<'de> for Map<'_, 'g, L, I>
where
    L: Lender<'de, 'g>,
    I: Iterator<Item = (K, E)>,
    K: Key<'g>,
    E: Element<'g>,
{
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current = self.entries.next();
        let Some((key, _)) = self.current else {
            return Ok(None);
        };
        key.feed(self.cx, seed)
            .map(Some)
            .map_err(|error| key.locate(error))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let Some((key, value)) = self.current.take() else {
            return Err(Error::invalid_argument(
                "a value was asked for before its key",
            ));
        };
        value.feed(self.cx, seed).map_err(|error| key.locate(error))
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        self.entries.size_hint().1
    }
}
