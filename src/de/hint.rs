//! What a Rust type asks for, as one value in place of thirty methods.

use std::any::type_name;

use serde::de::Visitor;

pub(super) type Names = &'static [&'static str];

/// What the Rust type asks for. One Python value can answer in several forms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hint {
    /// The JSON form.
    Any,
    Unit,
    Bool,
    Int,
    F32,
    F64,
    Str,
    Bytes,
    /// A sequence, with its length if that is fixed.
    Seq(Option<usize>),
    Map,
    /// A struct's name and fields.
    Struct(&'static str, Names),
    /// An enum's variants.
    Enum(Names),
}

impl Hint {
    /// Whether the type is a single value with no parts.
    pub(super) fn is_primitive(self) -> bool {
        matches!(
            self,
            Self::Bool | Self::Int | Self::F32 | Self::F64 | Self::Str | Self::Bytes
        )
    }
}

/// Whether `V` makes a `serde_json::Value`. That asks for anything, but refuses bytes and keys
/// that are not strings, and turns NaN into null, so it is given their JSON forms.
pub(super) fn wants_json<'de, V: Visitor<'de>>() -> bool {
    type_name::<V::Value>() == type_name::<serde_json::Value>()
}

/// Whether `V` makes a `jiff::ZonedDateTime`. That asks for a string as other datetimes do, but needs the
/// zone in brackets, which chrono's types refuse.
pub(super) fn wants_zone<'de, V: Visitor<'de>>() -> bool {
    type_name::<V::Value>() == type_name::<jiff::ZonedDateTime>()
}

/// The methods of `Deserializer`, for a type that has `read(hint, visitor)` and `is_missing()`.
macro_rules! deserialize_by_hint {
    () => {
        type Error = crate::error::Error;

        deserialize_by_hint! {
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
            deserialize_struct(name: &'static str, fields: super::hint::Names) => Hint::Struct(name, fields),
            deserialize_enum(_name: &'static str, variants: super::hint::Names) => Hint::Enum(variants),
        }

        #[inline]
        fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value> {
            match self.is_missing()? {
                true => visitor.visit_none(),
                false => visitor.visit_some(self),
            }
        }

        #[inline]
        fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: &'static str, visitor: V) -> Result<V::Value> {
            visitor.visit_newtype_struct(self)
        }

        #[inline]
        fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            self.cx.walk.budget.spend_values(1)?;
            visitor.visit_unit()
        }
    };
    ($($method:ident($($arg:ident: $type:ty),*) => $hint:expr,)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($arg: $type,)* visitor: V) -> Result<V::Value> {
            self.read($hint, visitor)
        }
    )+};
}
pub(super) use deserialize_by_hint;
