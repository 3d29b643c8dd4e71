//! What is known about the values at one path.
//!
//! Nodes form a join-semilattice: [`Node::merge`] is associative and commutative, and observing a
//! value is merging the node of that value alone. That is why neither the order nor the split of
//! the rows can change a plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::record::{Owner, Record};
use super::scalars::{Decimals, Numbers, Times, Zones};
use crate::python::Recipe;
use crate::python::original::Original;
use crate::unpack::kind::Kind;
use crate::unpack::provenance::Null;
use crate::unpack::types::Number;

/// Containers nested deeper than this are JSON. Parquet readers stop at about 50 levels, and the
/// column may itself be nested.
pub(crate) const MOST_LEVELS: usize = 20;
/// Dicts with more distinct keys than this are maps.
pub(crate) const MOST_KEYS: usize = 1000;
/// Longer tuples are lists.
pub(crate) const LONGEST_TUPLE: usize = 64;
/// A struct with more paths under it than this is folded up, to bound the memory of a summary.
pub(crate) const MOST_PATHS: usize = 100_000;
/// Values of more kinds than this are JSON.
const MOST_KINDS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) nulls: u64,
    /// What the nulls were.
    pub(crate) null: Agreed<Null>,
    /// One for each kind of value, in no particular order.
    pub(crate) variants: Vec<Variant>,
}

/// The values of one kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Variant {
    pub(crate) kind: Kind<'static>,
    pub(crate) count: u64,
    pub(crate) shape: Shape,
    pub(crate) original: Agreed<Original<'static>>,
}

/// Something that the values may all have in common.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Agreed<T> {
    #[default]
    Unknown,
    On(T),
    Various,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// The kind says all, or there is no value yet.
    #[default]
    Plain,
    Number(Numbers),
    Complex {
        wide: bool,
    },
    Timestamp(Times, Zones),
    /// Times of day or durations.
    Ticks(Times),
    Decimal(Decimals),
    /// The names that were met, unless those are over [`MOST_KEYS`]. A name has its value if a plan
    /// can record that, and every cell agrees on it.
    Enum(Option<BTreeMap<String, Agreed<serde_json::Value>>>),
    /// Only tuples so far, all of this length.
    Tuple(Vec<Node>),
    List(Box<Node>),
    Record(Box<Record>),
    Map(Box<Entries>),
    Array(Box<Arrays>),
    Lowered(Box<Wrapped>),
    /// No Arrow type holds them.
    Json,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entries {
    pub(crate) key: Node,
    pub(crate) value: Node,
    /// Whether two keys of one dict would be equal in Arrow.
    pub(crate) collide: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrays {
    /// `None` for an axis whose length varies.
    pub(crate) shape: Vec<Option<usize>>,
    pub(crate) elements: Node,
    /// Whether any elements are packed bytes, which have no JSON form of their own.
    pub(crate) packed: bool,
}

/// The objects of a library, and the values that they are lowered to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Wrapped {
    pub(crate) value: Node,
    pub(crate) exact: Agreed<Recipe>,
    pub(crate) loose: Agreed<Recipe>,
}

impl<T> Agreed<T> {
    /// Takes in one more value. `make` gives it if it is the first.
    #[inline(always)]
    pub(crate) fn note(&mut self, agrees: impl FnOnce(&T) -> bool, make: impl FnOnce() -> T) {
        match self {
            Self::On(known) if !agrees(known) => *self = Self::Various,
            Self::Unknown => *self = Self::On(make()),
            _ => {}
        }
    }

    pub(crate) fn merge(&mut self, other: Self)
    where
        T: PartialEq,
    {
        match (&*self, other) {
            (_, Self::Unknown) => {}
            (Self::Unknown, other) => *self = other,
            (Self::On(ours), Self::On(theirs)) if *ours == theirs => {}
            _ => *self = Self::Various,
        }
    }

    pub(crate) fn get(&self) -> Option<&T> {
        match self {
            Self::On(known) => Some(known),
            Self::Unknown | Self::Various => None,
        }
    }
}

impl Variant {
    /// `count` values of a builtin type.
    pub(crate) fn builtin(kind: Kind<'static>, count: u64, shape: Shape) -> Self {
        Self {
            kind,
            count,
            shape,
            original: Agreed::On(Original::Builtin),
        }
    }

    /// `count` of Python's floats, of which all are NaN unless it `has_number`.
    pub(crate) fn floats(count: u64, has_number: bool) -> Self {
        let mut numbers = Numbers::default();
        numbers.note_type(Number::Float64);
        let kind = if has_number { Kind::Float } else { Kind::Nan };
        Self::builtin(kind, count, Shape::Number(numbers))
    }

    /// Takes in `other`, whatever its kind.
    pub(crate) fn merge(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.shape.merge(other.shape);
        self.original.merge(other.original);
    }
}

impl Node {
    /// The values that are not null.
    pub(crate) fn values(&self) -> u64 {
        (self.variants.iter()).fold(0, |sum, variant| sum.saturating_add(variant.count))
    }

    /// The values and the nulls.
    pub(crate) fn len(&self) -> u64 {
        self.values().saturating_add(self.nulls)
    }

    #[inline]
    pub(crate) fn note_nulls(&mut self, count: u64, null: Null) {
        if count > 0 {
            self.nulls = self.nulls.saturating_add(count);
            self.null.note(|known| *known == null, || null);
        }
    }

    /// The variant that takes values of `kind`, which is added if need be.
    #[inline(always)]
    pub(crate) fn variant(&mut self, kind: Kind<'_>) -> &mut Variant {
        let takes = |variant: &Variant| variant.kind == kind || variant.kind == Kind::Any;
        match self.variants.iter().position(takes) {
            Some(index) => &mut self.variants[index],
            None => self.add_variant(kind.into_owned()),
        }
    }

    #[cold]
    fn add_variant(&mut self, kind: Kind<'static>) -> &mut Variant {
        let mut new = Variant {
            kind,
            count: 0,
            shape: Shape::Plain,
            original: Agreed::Unknown,
        };
        if new.kind == Kind::Any || self.variants.len() == MOST_KINDS {
            (new.kind, new.count, new.shape) = (Kind::Any, self.values(), Shape::Json);
            self.variants.clear();
        }
        self.variants.push(new);
        self.variants.last_mut().expect("one was just added")
    }

    pub(crate) fn add(&mut self, variant: Variant) {
        self.variant(variant.kind.clone()).merge(variant);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.nulls = self.nulls.saturating_add(other.nulls);
        self.null.merge(other.null);
        (other.variants.into_iter()).for_each(|variant| self.add(variant));
    }

    pub(crate) fn merged(nodes: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        nodes.into_iter().for_each(|node| all.merge(node));
        all
    }

    /// Folds up whatever has more than [`MOST_PATHS`] paths under it. Gives the paths left.
    pub(crate) fn trim(&mut self) -> usize {
        1 + (self.variants.iter_mut())
            .map(|variant| variant.shape.trim())
            .sum::<usize>()
    }
}

impl Shape {
    /// The nodes directly under this shape.
    pub(crate) fn nodes_mut(&mut self) -> Vec<&mut Node> {
        match self {
            Self::Tuple(items) => items.iter_mut().collect(),
            Self::Record(record) => record
                .fields
                .values_mut()
                .map(|field| &mut field.node)
                .collect(),
            Self::List(item) => vec![item],
            Self::Map(entries) => vec![&mut entries.key, &mut entries.value],
            Self::Array(arrays) => vec![&mut arrays.elements],
            Self::Lowered(wrapped) => vec![&mut wrapped.value],
            _ => Vec::new(),
        }
    }

    fn trim(&mut self) -> usize {
        let paths = self.nodes_mut().into_iter().map(Node::trim).sum();
        if paths <= MOST_PATHS || !matches!(self, Self::Tuple(_) | Self::Record(_)) {
            return paths;
        }
        self.fold();
        self.trim()
    }

    /// Takes in the shape of other values of the same kind.
    pub(crate) fn merge(&mut self, mut other: Self) {
        use Shape::*;
        match (&mut *self, &mut other) {
            (Tuple(a), Tuple(b)) if a.len() != b.len() => {
                self.fold();
                other.fold();
            }
            (Tuple(_), List(_)) | (Record(_), Map(_)) => self.fold(),
            (List(_), Tuple(_)) | (Map(_), Record(_)) => other.fold(),
            _ => {}
        }
        match (&mut *self, other) {
            (_, Plain) => {}
            (Plain, other) => *self = other,
            (Number(a), Number(b)) => a.merge(b),
            (Complex { wide }, Complex { wide: other }) => *wide |= other,
            (Timestamp(a, a_zones), Timestamp(b, b_zones)) => {
                a.merge(b);
                a_zones.merge(b_zones);
            }
            (Ticks(a), Ticks(b)) => a.merge(b),
            (Decimal(a), Decimal(b)) => a.merge(b),
            (Enum(names), Enum(others)) => {
                *names = names.take().zip(others).and_then(|(mut names, others)| {
                    for (name, value) in others {
                        names.entry(name).or_default().merge(value);
                    }
                    (names.len() <= MOST_KEYS).then_some(names)
                });
            }
            (Tuple(a), Tuple(b)) => a.iter_mut().zip(b).for_each(|(a, b)| a.merge(b)),
            (List(a), List(b)) => a.merge(*b),
            (Map(a), Map(b)) => {
                a.key.merge(b.key);
                a.value.merge(b.value);
                a.collide |= b.collide;
            }
            (Record(a), Record(b)) => {
                a.merge(*b);
                self.fold_if_wide();
            }
            (Array(a), Array(b)) if a.shape.len() == b.shape.len() => {
                a.note_shape(b.shape.iter().copied());
                a.elements.merge(b.elements);
                a.packed |= b.packed;
            }
            (Lowered(a), Lowered(b)) => {
                a.value.merge(b.value);
                a.exact.merge(b.exact);
                a.loose.merge(b.loose);
            }
            _ => *self = Json,
        }
    }

    /// Forgets where in a tuple, or under which key, each value was.
    pub(crate) fn fold(&mut self) {
        *self = match std::mem::take(self) {
            Self::Tuple(items) => Self::List(Box::new(Node::merged(items))),
            Self::Record(record) if matches!(record.owner, Owner::Dict | Owner::Counter) => {
                Self::Map(Box::new(record.into_entries()))
            }
            Self::Record(_) => Self::Json,
            other => other,
        }
    }

    #[inline]
    pub(crate) fn fold_if_wide(&mut self) {
        if matches!(self, Self::Record(record) if record.fields.len() > MOST_KEYS) {
            self.fold();
        }
    }
}

impl Arrays {
    #[inline]
    pub(crate) fn note_shape(&mut self, shape: impl Iterator<Item = Option<usize>>) {
        for (known, len) in self.shape.iter_mut().zip(shape) {
            *known = known.filter(|_| *known == len);
        }
    }
}
