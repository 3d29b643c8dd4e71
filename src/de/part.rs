//! The one `Deserializer`, over a value of the graph or a part of one, such as an array's row.

use std::fmt::Display;

use serde::de::{Deserializer, Visitor};

use super::array::{Subarray, is_nat};
use super::context::{Context, Request};
use super::hint::{Hint, Names};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::{Data, Leaf};
use crate::tensor::Scalar;

/// What a Rust type is filled from. A [`Value`] is one by itself, since it is smaller than a [`Part`].
pub(super) trait Source<'g>: Copy {
    fn answer<'de, V: Visitor<'de>>(self, request: Request<'_, 'de, 'g, V>) -> Result<V::Value>;

    /// Whether it fills an `Option` with `None`.
    fn is_missing(self, budget: &mut Budget) -> Result<bool>;
}

impl<'g> Source<'g> for Value<'g> {
    #[inline(always)]
    fn answer<'de, V: Visitor<'de>>(self, request: Request<'_, 'de, 'g, V>) -> Result<V::Value> {
        request.value(self)
    }

    #[inline]
    fn is_missing(self, budget: &mut Budget) -> Result<bool> {
        let may_be_marker = self.as_object().is_some() || self.as_global().is_some();
        let missing = self.is_none() || (may_be_marker && is_marker(self));
        // Any other value is paid for when it is read.
        budget.spend_values(missing.into())?;
        Ok(missing)
    }
}

fn is_marker(value: Value<'_>) -> bool {
    matches!(&value.lowered().data(), Data::Leaf(leaf) if is_missing(leaf))
}

fn is_missing(leaf: &Leaf<'_>) -> bool {
    match leaf {
        Leaf::Packed(tensor) => tensor.get(&[]).is_some_and(is_nat),
        _ => matches!(leaf, Leaf::None | Leaf::Missing(_)),
    }
}

/// Whatever makes a part has paid for it, unless it holds values.
#[derive(Clone, Copy)]
pub(super) enum Part<'t, 'g> {
    None,
    Scalar(Scalar<'t>),
    Leaf(&'t Leaf<'g>),
    Text(&'t dyn Display),
    Counts(&'t [usize]),
    Value(Value<'g>),
    Pair(Value<'g>, Value<'g>),
    Subarray(Subarray<'t, 'g>),
}

impl Part<'_, '_> {
    pub(super) fn count(count: usize) -> Self {
        Self::Scalar(Scalar::UInt(count as u64))
    }
}

impl<'g> Source<'g> for Part<'_, 'g> {
    fn answer<'de, V: Visitor<'de>>(self, request: Request<'_, 'de, 'g, V>) -> Result<V::Value> {
        match self {
            Self::None => request.visitor.visit_unit(),
            Self::Scalar(scalar) => request.scalar(scalar),
            Self::Leaf(leaf) => request.leaf(leaf),
            Self::Text(text) => request.text_or_variant(text),
            Self::Counts(counts) => request.seq(counts.iter().copied().map(Part::count)),
            Self::Value(value) => request.value(value),
            Self::Pair(key, value) => request.seq([key, value].into_iter()),
            Self::Subarray(subarray) => request.subarray(subarray),
        }
    }

    fn is_missing(self, budget: &mut Budget) -> Result<bool> {
        Ok(match self {
            Self::Scalar(scalar) => is_nat(scalar),
            Self::Leaf(leaf) => is_missing(leaf),
            Self::Value(value) => value.is_missing(budget)?,
            _ => matches!(self, Self::None),
        })
    }
}

pub(super) struct Reader<'w, 'de, 'g, S>(pub(super) &'w mut Context<'de, 'g>, pub(super) S);

macro_rules! answer_by_hint {
    ($($method:ident($($arg:ident: $type:ty),*) => $hint:expr,)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value> {
            self.1.answer(self.0.request($hint, visitor))
        }
    )+};
}

impl<'de, 'g, S: Source<'g>> Deserializer<'de> for Reader<'_, 'de, 'g, S> {
    type Error = Error;

    answer_by_hint! {
        deserialize_any() => Hint::Any,
        deserialize_unit() => Hint::Unit,
        deserialize_unit_struct(_name: &'static str) => Hint::Unit,
        deserialize_bool() => Hint::Bool,
        deserialize_i8() => Hint::Int,
        deserialize_i16() => Hint::Int,
        deserialize_i32() => Hint::Int,
        deserialize_i64() => Hint::Int,
        deserialize_i128() => Hint::Int,
        deserialize_u8() => Hint::Int,
        deserialize_u16() => Hint::Int,
        deserialize_u32() => Hint::Int,
        deserialize_u64() => Hint::Int,
        deserialize_u128() => Hint::Int,
        deserialize_f32() => Hint::F32,
        deserialize_f64() => Hint::F64,
        deserialize_char() => Hint::Str,
        deserialize_str() => Hint::Str,
        deserialize_string() => Hint::Str,
        deserialize_identifier() => Hint::Str,
        deserialize_bytes() => Hint::Bytes,
        deserialize_byte_buf() => Hint::Bytes,
        deserialize_seq() => Hint::Seq(None),
        deserialize_tuple(len: usize) => Hint::Seq(Some(len)),
        deserialize_tuple_struct(_name: &'static str, len: usize) => Hint::Seq(Some(len)),
        deserialize_map() => Hint::Map,
        deserialize_struct(name: &'static str, fields: Names) => Hint::Struct(name, fields),
        deserialize_enum(_name: &'static str, variants: Names) => Hint::Enum(variants),
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.1.is_missing(&mut self.0.walk.budget)? {
            true => visitor.visit_none(),
            false => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.0.walk.budget.spend_values(1)?;
        visitor.visit_unit()
    }
}
