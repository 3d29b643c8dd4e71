//! The parts of a value that are not themselves values of the graph, such as an array's rows.

use std::fmt::Display;

use serde::de::{DeserializeSeed, Deserializer, Visitor};

use super::array::{self, Subarray};
use super::hint::{Hint, deserialize_by_hint};
use super::walk::{Lender, Walk};
use super::{compound, enums, leaf, value};
use crate::error::Result;
use crate::pickle::Value;
use crate::tensor::Tensor;

/// What a sequence or a map can hold.
pub(super) trait Element<'g> {
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        walk: &mut Walk<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value>;
}

impl<'g> Element<'g> for Value<'g> {
    #[inline]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        walk: &mut Walk<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        seed.deserialize(walk.value(self))
    }
}

/// Whatever makes a part has paid for it, unless it holds values.
#[derive(Clone, Copy)]
pub(super) enum Part<'t, 'g> {
    None,
    Int(i128),
    Float(f64),
    Str(&'g str),
    Bytes(&'g [u8]),
    Text(&'t dyn Display),
    Counts(&'t [usize]),
    Value(Value<'g>),
    Pair(Value<'g>, Value<'g>),
    Tensor(&'t Tensor<'t>),
    Subarray(Subarray<'t, 'g>),
}

impl<'g> Element<'g> for Part<'_, 'g> {
    #[inline]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        walk: &mut Walk<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        let part = match self {
            Self::Subarray(subarray) => subarray.resolve(),
            part => part,
        };
        match part {
            Self::Value(value) => value.feed(walk, seed),
            part => seed.deserialize(PartDeserializer { walk, part }),
        }
    }
}

struct PartDeserializer<'w, 't, 'g, L> {
    walk: &'w mut Walk<'g, L>,
    part: Part<'t, 'g>,
}

impl<'de, 'g, L: Lender<'de, 'g>> Deserializer<'de> for PartDeserializer<'_, '_, 'g, L> {
    deserialize_by_hint!();
}

impl<'g, L> PartDeserializer<'_, '_, 'g, L> {
    fn is_missing(&mut self) -> Result<bool> {
        Ok(match self.part {
            Part::None => true,
            Part::Subarray(subarray) => subarray.is_nat(),
            Part::Tensor(tensor) => tensor.get(&[]).is_some_and(array::is_nat),
            _ => false,
        })
    }

    fn read<'de, V: Visitor<'de>>(self, hint: Hint, visitor: V) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        self.part.read(self.walk, hint, visitor)
    }
}

impl<'g> Part<'_, 'g> {
    pub(super) fn read<'de, V: Visitor<'de>>(
        self,
        walk: &mut Walk<'g, impl Lender<'de, 'g>>,
        hint: Hint,
        visitor: V,
    ) -> Result<V::Value> {
        let is_enum = matches!(hint, Hint::Enum(_));
        match self {
            Self::None => visitor.visit_unit(),
            Self::Int(value) => leaf::int(value, hint, visitor),
            Self::Float(value) => leaf::float(value, hint, visitor),
            Self::Str(text) if is_enum => enums::by_text(text, visitor),
            Self::Str(text) => walk.visit_str(text, visitor),
            Self::Bytes(bytes) => value::bytes(walk, bytes, hint, visitor),
            Self::Text(text) if is_enum => enums::by_text(text, visitor),
            Self::Text(text) => leaf::text(text, visitor),
            Self::Counts(counts) => compound::seq(
                walk,
                counts.iter().map(|&count| Part::Int(count as i128)),
                visitor,
            ),
            Self::Value(value) => walk.value(value).read(hint, visitor),
            Self::Pair(key, value) => compound::seq(walk, [key, value].into_iter(), visitor),
            Self::Tensor(tensor) => array::tensor(walk, tensor, hint, visitor),
            Self::Subarray(subarray) => subarray.read(walk, hint, visitor),
        }
    }
}
