//! The parts of a value that are not themselves values of the graph, such as an array's rows.

use std::fmt::Display;

use serde::de::{DeserializeSeed, Deserializer, Visitor};

use super::array::{self, Subarray};
use super::context::{Context, Lender};
use super::hint::{Hint, deserialize_by_hint};
use super::{compound, enums, leaf, value};
use crate::error::Result;
use crate::pickle::Value;
use crate::python::Leaf;
use crate::tensor::Tensor;

/// What a sequence or a map can hold.
pub(super) trait Element<'g> {
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value>;
}

impl<'g> Element<'g> for Value<'g> {
    #[inline]
    fn feed<'de, S: DeserializeSeed<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        seed.deserialize(cx.value(self))
    }
}

/// Whatever makes a part has paid for it, unless it holds values.
#[derive(Clone, Copy)]
pub(super) enum Part<'t, 'g> {
    None,
    Int(i128),
    Float(f64),
    Leaf(&'t Leaf<'g>),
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
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        seed: S,
    ) -> Result<S::Value> {
        let part = match self {
            Self::Subarray(subarray) => subarray.resolve(),
            part => part,
        };
        match part {
            Self::Value(value) => value.feed(cx, seed),
            part => seed.deserialize(PartDeserializer { cx, part }),
        }
    }
}

struct PartDeserializer<'w, 't, 'g, L> {
    cx: &'w mut Context<'g, L>,
    part: Part<'t, 'g>,
}

impl<'de, 'g, L: Lender<'de, 'g>> Deserializer<'de> for PartDeserializer<'_, '_, 'g, L> {
    deserialize_by_hint!();
}

impl<'g, L> PartDeserializer<'_, '_, 'g, L> {
    fn is_missing(&mut self) -> Result<bool> {
        Ok(match self.part {
            Part::None => true,
            Part::Leaf(leaf) => value::is_missing(leaf),
            Part::Subarray(subarray) => subarray.is_nat(),
            Part::Tensor(tensor) => tensor.get(&[]).is_some_and(array::is_nat),
            _ => false,
        })
    }

    fn read<'de, V: Visitor<'de>>(self, hint: Hint, visitor: V) -> Result<V::Value>
    where
        L: Lender<'de, 'g>,
    {
        self.part.read(self.cx, hint, visitor)
    }
}

impl<'g> Part<'_, 'g> {
    pub(super) fn read<'de, V: Visitor<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        hint: Hint,
        visitor: V,
    ) -> Result<V::Value> {
        let is_enum = matches!(hint, Hint::Enum(_));
        match self {
            Self::None => visitor.visit_unit(),
            Self::Int(value) => leaf::int(value, hint, visitor),
            Self::Float(value) => leaf::float(value, hint, visitor),
            Self::Leaf(leaf) => value::read_leaf(cx, leaf, hint, visitor),
            Self::Text(text) if is_enum => enums::by_text(text, visitor),
            Self::Text(text) => leaf::text(text, visitor),
            Self::Counts(counts) => compound::seq(
                cx,
                counts.iter().map(|&count| Part::Int(count as i128)),
                visitor,
            ),
            Self::Value(value) => cx.value(value).read(hint, visitor),
            Self::Pair(key, value) => compound::seq(cx, [key, value].into_iter(), visitor),
            Self::Tensor(tensor) => array::tensor(cx, tensor, hint, visitor),
            Self::Subarray(subarray) => subarray.read(cx, hint, visitor),
        }
    }
}
