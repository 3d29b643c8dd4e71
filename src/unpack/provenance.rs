//! What a plan records beside a type, so that the objects can be made again: all that only Python
//! tells apart, where it is the same in every row. Its serde form is a file format.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::infer::Zones;
use super::types::{Type, Unit};
use crate::python::blueprint::{Blueprint, Unnamed};
use crate::python::original::{
    ArrayLibrary, Class, ElementType, Original, PandasUnit, Zone, ZoneLibrary,
};
use crate::python::{Recipe, TimeZone};
use crate::tensor::{DType, TimeStep, TimeUnit};

/// The class of the dicts in a struct that has instances too.
pub(crate) const DICT: &str = "builtins.dict";
/// The keys of [`Provenance::parts`] that are no keys of a struct.
pub(crate) const ITEM: &str = "item";
pub(crate) const KEY: &str = "key";
pub(crate) const VALUE: &str = "value";
pub(crate) const DATA: &str = "data";

/// What the values at one path were in Python. It lies beside the type and not in it, so that an
/// edit of the type need not touch it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Provenance {
    /// Their Python type, unless the Arrow type [implies](Type::implied) it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) original: Option<Original<'static>>,
    #[serde(skip_serializing_if = "Null::is_none")]
    pub(crate) null: Null,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) classes: BTreeMap<String, Blueprint>,
    /// Whether the field `__class__` is a key of dicts like any other, and names no class to make.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_dict: bool,
    /// How a library's object is made from the value that it unpacks to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) recipe: Option<Recipe>,
    /// By the key of a struct, a position, the name of a kind, or [`ITEM`] and the like.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) parts: BTreeMap<String, Provenance>,
}

/// What a null stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Null {
    #[default]
    None,
    /// A cell that is an Arrow null, and no pickle.
    Cell,
    /// A key or an attribute that is not there.
    Missing,
    Nan,
    /// `pandas.NA`.
    Na,
    /// `pandas.NaT`.
    Nat,
}

impl Null {
    /// Whether Python sees `None` for it.
    #[inline]
    pub(crate) fn loads_as_none(self) -> bool {
        matches!(self, Self::None | Self::Cell)
    }

    fn is_none(&self) -> bool {
        *self == Self::None
    }
}

impl Provenance {
    pub(crate) const NOTHING: &'static Self = &Self {
        original: None,
        null: Null::None,
        classes: BTreeMap::new(),
        is_dict: false,
        recipe: None,
        parts: BTreeMap::new(),
    };

    pub(crate) fn is_empty(&self) -> bool {
        self == Self::NOTHING
    }

    pub(crate) fn part(&self, key: &str) -> &Self {
        self.parts.get(key).unwrap_or(Self::NOTHING)
    }

    pub(crate) fn set_part(&mut self, key: impl Into<String>, part: Self) {
        if !part.is_empty() {
            self.parts.insert(key.into(), part);
        }
    }

    /// The Python type of values of `target`.
    pub(crate) fn original_of(&self, target: &Type) -> Original<'static> {
        self.original.clone().unwrap_or_else(|| target.implied())
    }

    /// This provenance for `target`, in which a person may have put names in place of `0`, `1` and so on.
    pub(crate) fn fitted_to(&self, target: &Type) -> Cow<'_, Self> {
        let mut renamed = Cow::Borrowed(self);
        let Type::Struct(record) = target else {
            return renamed;
        };
        let Some((class, blueprint)) =
            (record.class.as_ref()).and_then(|c| self.classes.get_key_value(c))
        else {
            return renamed;
        };
        for place in [Unnamed::Args, Unnamed::State] {
            let (old, new) = (
                blueprint.names(place),
                Vec::from_iter(record.fields.keys().cloned()),
            );
            let is_gone = |name: &String| name.parse::<usize>().is_ok() && !new.contains(name);
            if old.len() == new.len() && old.iter().any(is_gone) {
                let renamed = renamed.to_mut();
                let moved = old
                    .iter()
                    .zip(&new)
                    .map(|(old, new)| (new.clone(), self.part(old).clone()));
                renamed.parts = moved.collect();
                renamed
                    .classes
                    .entry(class.clone())
                    .or_default()
                    .name(place, new);
            }
        }
        renamed
    }
}

impl Type {
    /// The Python type that this type stands for where a plan records no other.
    pub(crate) fn implied(&self) -> Original<'static> {
        let array = |elements: &Self, rank| Original::Array {
            dtype: ElementType(elements.dtype()),
            rank,
            library: ArrayLibrary::Numpy,
        };
        let pandas = |unit: &Unit| (*unit == Unit::Ns).then_some(PandasUnit::Ns);
        match self {
            Self::Decimal { .. } => Original::Decimal,
            Self::Uuid => Original::Uuid,
            Self::Enum { class, .. } => Original::Call(Class::from_dotted(class)),
            Self::Duration(unit) => {
                pandas(unit).map_or(Original::Builtin, Original::PandasTimedelta)
            }
            Self::Timestamp { unit, zone } => {
                let fixed = |seconds| TimeZone::Fixed {
                    seconds,
                    label: None,
                };
                let zone = match Zones::of_column(zone.as_deref()) {
                    Zones::Fixed(seconds) => Some(Zone::new(fixed(seconds), ZoneLibrary::Standard)),
                    Zones::Named(key) => Some(Zone {
                        key: Some(key.into()),
                        ..Zone::default()
                    }),
                    Zones::Naive | Zones::Various => None,
                };
                let pandas = pandas(unit);
                Original::Datetime { zone, pandas }
            }
            Self::Tensor(tensor) => array(&tensor.element, tensor.shape.len()),
            Self::Array(item) | Self::FixedSizeList { item, .. } => {
                let (mut elements, mut rank) = (&**item, 1);
                while let (Self::Array(_), Self::List(item))
                | (Self::FixedSizeList { .. }, Self::FixedSizeList { item, .. }) =
                    (self, elements)
                {
                    (elements, rank) = (item, rank + 1);
                }
                array(elements, rank)
            }
            _ => Original::Builtin,
        }
    }

    /// The dtype of an array of such elements.
    pub(crate) fn dtype(&self) -> DType {
        let step = |unit: &Unit| {
            use TimeUnit::*;
            TimeStep::from([Second, Millisecond, Microsecond, Nanosecond][*unit as usize])
        };
        match self {
            Self::Bool => DType::Bool,
            Self::Complex64 => DType::Complex64,
            Self::Complex128 => DType::Complex128,
            Self::Utf8 => DType::Unicode(0),
            Self::Date => DType::DateTime64(TimeUnit::Day.into()),
            Self::Timestamp { unit, zone: None } => DType::DateTime64(step(unit)),
            Self::Duration(unit) => DType::TimeDelta64(step(unit)),
            _ => (self.as_number()).map_or(DType::Object, |number| number.dtype().clone()),
        }
    }
}
