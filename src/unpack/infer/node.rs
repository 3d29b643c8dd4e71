//! What is known about the values at one path.
//!
//! Nodes form a join-semilattice: [`Node::merge`] is associative and commutative, and observing a
//! value is merging the node of that value alone. That is why neither the order nor the split of
//! the rows can change a plan.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::scalars::{Decimals, Numbers, Times, Zones};
use crate::unpack::types::{Keyed, MemberValue};

/// Containers nested deeper than this are JSON. Parquet readers stop at about 50 levels, and the
/// column may itself be nested.
pub(crate) const MOST_LEVELS: usize = 20;
/// Dicts with more distinct keys than this are maps.
pub(crate) const MOST_KEYS: usize = 1000;
/// Longer tuples are lists.
pub(crate) const LONGEST_TUPLE: usize = 64;
/// A struct with more paths under it than this is folded up, to bound the memory of a summary.
pub(crate) const MOST_PATHS: usize = 100_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Node {
    /// Values that are not null.
    pub(crate) values: u64,
    pub(crate) nulls: u64,
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// No value yet.
    #[default]
    Empty,
    Bool,
    Number(Numbers),
    Complex {
        wide: bool,
    },
    Text {
        unicode: bool,
    },
    Bytes,
    Global,
    Timestamp(Times, Zones),
    Date,
    Time(Times),
    Duration(Times),
    Decimal(Decimals),
    Uuid,
    /// The class and the names that were met, unless those are over [`MOST_KEYS`]. A name has its
    /// value if a plan can record that, and every cell agrees on it.
    Enum(
        String,
        Option<BTreeMap<String, Option<MemberValue<String>>>>,
    ),
    /// Only tuples so far, all of this length.
    Tuple(Vec<Node>),
    List(Box<Node>),
    Record(Box<Record>),
    /// Keys and values.
    Map(Box<[Node; 2]>),
    Array(Box<Arrays>),
    /// No one Arrow type holds them all.
    Mixed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) owner: Owner,
    pub(crate) fields: Keyed<Member>,
}

/// What kind of value has the fields of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Owner {
    Dict,
    /// Dicts, some of them `Counter`s.
    Counter,
    Class(String),
    Classes,
    /// Elements of structured arrays.
    Structured,
    /// Rich records of this class.
    Rich(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Member {
    /// The latest place at which the key came. Sorting by it restores the order of keys, also
    /// where some are optional, without regard to which row came first.
    pub(crate) position: usize,
    pub(crate) node: Node,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrays {
    /// `None` for an axis whose length varies.
    pub(crate) shape: Vec<Option<usize>>,
    pub(crate) elements: Node,
    /// The dtypes of arrays without elements, which count only if there are no others: numpy
    /// makes `np.array([])` a float array whatever its neighbours hold.
    pub(crate) absent_elements: Node,
    /// Whether any elements are packed bytes, which have no JSON form of their own.
    pub(crate) packed: bool,
}

impl Node {
    pub(crate) fn merge(&mut self, other: Self) {
        self.values = self.values.saturating_add(other.values);
        self.nulls = self.nulls.saturating_add(other.nulls);
        self.shape.merge(other.shape);
    }

    pub(crate) fn merged(nodes: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        nodes.into_iter().for_each(|node| all.merge(node));
        all
    }

    /// Folds up whatever has more than [`MOST_PATHS`] paths under it. Gives the paths left.
    pub(crate) fn trim(&mut self) -> usize {
        let paths: usize = match &mut self.shape {
            Shape::Tuple(items) => items.iter_mut().map(Self::trim).sum(),
            Shape::Record(record) => record
                .fields
                .values_mut()
                .map(|member| member.node.trim())
                .sum(),
            Shape::List(item) => return 1 + item.trim(),
            Shape::Map(entry) => return 1 + entry.iter_mut().map(Self::trim).sum::<usize>(),
            Shape::Array(arrays) => return 1 + arrays.elements.trim(),
            _ => 0,
        };
        if paths <= MOST_PATHS {
            return 1 + paths;
        }
        self.shape.fold();
        self.trim()
    }
}

impl Shape {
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
            (_, Empty) => {}
            (Empty, other) => *self = other,
            (Bool, Bool) | (Bytes, Bytes) | (Global, Global) | (Date, Date) | (Uuid, Uuid) => {}
            (Number(a), Number(b)) => a.merge(b),
            (Complex { wide }, Complex { wide: other }) => *wide |= other,
            (Text { unicode }, Text { unicode: other }) => *unicode &= other,
            (Timestamp(a, a_zones), Timestamp(b, b_zones))
                if a_zones.is_aware() == b_zones.is_aware() =>
            {
                a.merge(b);
                a_zones.merge(b_zones);
            }
            (Time(a), Time(b)) | (Duration(a), Duration(b)) => a.merge(b),
            (Decimal(a), Decimal(b)) => a.merge(b),
            (Enum(a, names), Enum(b, others)) if *a == b => {
                *names = names.take().zip(others).and_then(|(mut names, others)| {
                    for (name, value) in others {
                        let known = names.entry(name).or_insert_with(|| value.clone());
                        if *known != value {
                            *known = None;
                        }
                    }
                    (names.len() <= MOST_KEYS).then_some(names)
                });
            }
            (Tuple(a), Tuple(b)) => a.iter_mut().zip(b).for_each(|(a, b)| a.merge(b)),
            (List(a), List(b)) => a.merge(*b),
            (Map(a), Map(b)) => a.iter_mut().zip(*b).for_each(|(a, b)| a.merge(b)),
            (Record(a), Record(b)) if let Some(owner) = a.owner.join(&b.owner) => {
                a.owner = owner;
                for (key, member) in b.fields {
                    let ours = a.fields.entry(key).or_default();
                    ours.position = ours.position.max(member.position);
                    ours.node.merge(member.node);
                }
                self.fold_if_wide();
            }
            (Array(a), Array(b)) if a.shape.len() == b.shape.len() => {
                a.note_shape(b.shape.iter().copied());
                a.elements.merge(b.elements);
                a.absent_elements.merge(b.absent_elements);
                a.packed |= b.packed;
            }
            _ => *self = Mixed,
        }
    }

    /// Forgets where in a tuple, or under which key, each value was.
    pub(crate) fn fold(&mut self) {
        *self = match std::mem::take(self) {
            Self::Tuple(items) => Self::List(Box::new(Node::merged(items))),
            Self::Record(record) if record.owner.is_dict() => {
                Self::Map(Box::new(record.into_entry()))
            }
            Self::Record(_) => Self::Mixed,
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

impl Record {
    /// The keys and the values, as those of a map.
    pub(crate) fn into_entry(self) -> [Node; 2] {
        let shape = if self.fields.is_empty() {
            Shape::Empty
        } else {
            Shape::Text { unicode: true }
        };
        let value = Node::merged(self.fields.into_values().map(|member| member.node));
        [
            Node {
                values: value.values.saturating_add(value.nulls),
                nulls: 0,
                shape,
            },
            value,
        ]
    }
}

impl Owner {
    #[inline]
    pub(crate) fn is_dict(&self) -> bool {
        matches!(self, Self::Dict | Self::Counter)
    }

    pub(crate) fn join(&self, other: &Self) -> Option<Self> {
        use Owner::*;
        match (self, other) {
            _ if self == other => Some(self.clone()),
            (Dict | Counter, Dict | Counter) => Some(Counter),
            (Class(_) | Classes, Class(_) | Classes) => Some(Classes),
            _ => None,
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
