//! The kinds of values that share no Arrow type. Each gets a child of its own where they meet.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::item::Item;
use crate::python::Name;
use crate::tensor::DType;

/// The children of a struct of kinds are in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind<'a> {
    Str,
    /// Text with a lone surrogate.
    StrBytes,
    Int,
    Float,
    /// It is a float beside other numbers, and a null beside anything else.
    Nan,
    Bool,
    Bytes,
    List,
    Dict,
    Object,
    /// An element of a structured array.
    Record,
    Datetime,
    DatetimeTz,
    Date,
    Time,
    Timedelta,
    Decimal,
    Uuid,
    Complex,
    /// A class or a function.
    Global,
    /// With its rank.
    Array(usize, Elements),
    /// With its module and its name.
    Enum(Cow<'a, str>, Cow<'a, str>),
    /// With the dtype of its elements, if it has any.
    Rich(Cow<'a, str>, Option<String>),
    /// With its module and its name.
    Lowered(Cow<'a, str>, Cow<'a, str>),
    /// What no Arrow type holds.
    Json,
    /// Every kind at once, where only JSON will do: at the end of a cycle, or too deep.
    Any,
}

/// What an array holds. Arrays that differ in it would make each other wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Elements {
    Int,
    Float,
    Bool,
    Complex,
    Other,
    /// `np.array([])` is of floats whatever its neighbours hold, so it goes with any of them.
    Nothing,
}

impl Elements {
    const NAMES: [&str; 6] = ["int", "float", "bool", "complex", "other", "empty"];

    #[inline]
    pub(crate) fn of(dtype: &DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            _ if dtype.is_integer() => Self::Int,
            _ if dtype.is_float() => Self::Float,
            _ if dtype.is_complex() => Self::Complex,
            _ => Self::Other,
        }
    }
}

impl<'a> Kind<'a> {
    #[inline]
    pub(crate) fn named(kind: fn(Cow<'a, str>, Cow<'a, str>) -> Self, name: &'a Name<'_>) -> Self {
        kind(name.module().into(), name.name().into())
    }

    #[inline(always)]
    pub(crate) fn of(item: &Item<'a, '_>) -> Self {
        match *item {
            Item::Bool(_) => Self::Bool,
            Item::Int(..) => Self::Int,
            Item::Float(value, _) if value.is_nan() => Self::Nan,
            Item::Float(..) => Self::Float,
            Item::Complex(..) => Self::Complex,
            Item::Text(text) if text.is_unicode() => Self::Str,
            Item::Text(_) => Self::StrBytes,
            Item::Bytes(_) => Self::Bytes,
            Item::Global(_) => Self::Global,
            Item::Timestamp(_, None) => Self::Datetime,
            Item::Timestamp(..) => Self::DatetimeTz,
            Item::Date(_) => Self::Date,
            Item::Time(_) => Self::Time,
            Item::Duration(_) => Self::Timedelta,
            Item::Decimal(_) => Self::Decimal,
            Item::Uuid(_) => Self::Uuid,
            Item::Enum(member) => Self::named(Self::Enum, member.class()),
            Item::Lowered(class) => Self::named(Self::Lowered, class),
            Item::Sequence(_) => Self::List,
            Item::Mapping(_) => Self::Dict,
            Item::Instance(_) => Self::Object,
            Item::Record(_) => Self::Record,
            Item::Array(block) => {
                let elements = match block.packed_dtype() {
                    _ if block.len() == 0 => Elements::Nothing,
                    dtype => dtype.map_or(Elements::Other, Elements::of),
                };
                Self::Array(block.shape().len(), elements)
            }
            Item::Rich(record) => {
                let elements = record.element_type().map(|dtype| dtype.to_string());
                Self::Rich(record.class().into(), elements)
            }
            Item::Null | Item::Other(_) => Self::Json,
        }
    }

    /// The name of its child, if no other kind of the struct has that name.
    pub(crate) fn short_name(&self) -> Cow<'static, str> {
        let last = |name: &str| name.rsplit('.').next().unwrap_or(name).to_lowercase();
        Cow::Borrowed(match self {
            Self::Str => "str",
            Self::StrBytes => "str_bytes",
            Self::Int => "int",
            Self::Float | Self::Nan => "float",
            Self::Bool => "bool",
            Self::Bytes => "bytes",
            Self::List => "list",
            Self::Dict => "dict",
            Self::Object => "object",
            Self::Record => "record",
            Self::Datetime => "datetime",
            Self::DatetimeTz => "datetime_tz",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timedelta => "timedelta",
            Self::Decimal => "decimal",
            Self::Uuid => "uuid",
            Self::Complex => "complex",
            Self::Global => "global",
            Self::Array(..) => "array",
            Self::Enum(..) => "enum",
            Self::Rich(name, _) | Self::Lowered(_, name) => return last(name).into(),
            Self::Json | Self::Any => "json",
        })
    }

    /// The name of its child otherwise.
    pub(crate) fn full_name(&self) -> Cow<'static, str> {
        let name = match self {
            Self::Array(rank, elements) => array_name(*rank, Elements::NAMES[*elements as usize]),
            Self::Rich(_, Some(elements)) => format!("{}_{elements}", self.short_name()),
            Self::Rich(class, None) => class.to_string(),
            Self::Enum(module, name) | Self::Lowered(module, name) => format!("{module}_{name}"),
            _ => return self.short_name(),
        };
        name.replace(|c: char| !c.is_alphanumeric(), "_").into()
    }

    /// Where `find` finds the child for a value of this kind, given each name that it can have.
    #[inline]
    pub(crate) fn child(&self, find: impl Fn(&str) -> Option<usize>) -> Option<usize> {
        let otherwise = || match self {
            Self::Str => find("str_bytes"),
            Self::StrBytes => find("str"),
            Self::Int => find("float"),
            Self::Object => find("dict"),
            Self::Array(rank, Elements::Nothing) => {
                (Elements::NAMES.iter()).find_map(|elements| find(&array_name(*rank, elements)))
            }
            _ => None,
        };
        // A library's class may be named as a builtin kind is, which then has the short name.
        (find(&self.full_name()).or_else(otherwise)).or_else(|| find(&self.short_name()))
    }

    pub(crate) fn into_owned(self) -> Kind<'static> {
        let owned = |text: Cow<'_, str>| Cow::Owned(text.into_owned());
        match self {
            Self::Str => Kind::Str,
            Self::StrBytes => Kind::StrBytes,
            Self::Int => Kind::Int,
            Self::Float => Kind::Float,
            Self::Nan => Kind::Nan,
            Self::Bool => Kind::Bool,
            Self::Bytes => Kind::Bytes,
            Self::List => Kind::List,
            Self::Dict => Kind::Dict,
            Self::Object => Kind::Object,
            Self::Record => Kind::Record,
            Self::Datetime => Kind::Datetime,
            Self::DatetimeTz => Kind::DatetimeTz,
            Self::Date => Kind::Date,
            Self::Time => Kind::Time,
            Self::Timedelta => Kind::Timedelta,
            Self::Decimal => Kind::Decimal,
            Self::Uuid => Kind::Uuid,
            Self::Complex => Kind::Complex,
            Self::Global => Kind::Global,
            Self::Array(rank, elements) => Kind::Array(rank, elements),
            Self::Enum(module, name) => Kind::Enum(owned(module), owned(name)),
            Self::Rich(class, elements) => Kind::Rich(owned(class), elements),
            Self::Lowered(module, name) => Kind::Lowered(owned(module), owned(name)),
            Self::Json => Kind::Json,
            Self::Any => Kind::Any,
        }
    }
}

fn array_name(rank: usize, elements: &str) -> String {
    format!("array_{rank}d_{elements}")
}
