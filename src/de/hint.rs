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
    /// Whether the type has a place for the name of the class.
    pub(super) fn wants_class(self) -> bool {
        match self {
            Self::Struct(_, fields) => fields.contains(&crate::python::CLASS),
            _ => self == Self::Any,
        }
    }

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
