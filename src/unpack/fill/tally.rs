//! The summary of a batch, as a by-product of filling it.
//!
//! Most values are just what their column expects, and all such values tell inference the same. So
//! a column only counts those, and hands any other to the [`Observer`](crate::unpack::infer::observe::Observer).
//! Together they give the node that observing every cell would give.

use super::column::Column;
use super::packed::PackedTally;
use crate::python::blueprint::Blueprint;
use crate::python::original::Original;
use crate::unpack::infer::node::{MOST_LEVELS, Node, Shape, Variant};
use crate::unpack::infer::record::{Member, Owner, Record};
use crate::unpack::infer::scalars::Numbers;
use crate::unpack::kind::Kind;
use crate::unpack::provenance::{Null, Provenance};
use crate::unpack::types::{Number, Type};

/// The values that a column takes with nothing to recognise and nothing to lose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Usual {
    Int,
    Float,
    Bool,
    Str,
    List,
    Dict,
    /// Instances that are made just as the plan says.
    Instance,
    /// Scalars or vectors whose bytes the column stores as they are.
    Packed,
    /// Tuples, which have nothing to recognise or to lose, but which only the observer can tally.
    Tuple,
    Nothing,
}

impl Usual {
    pub(super) fn of(target: &Type, python: &Provenance, depth: usize) -> Self {
        match target {
            _ if depth >= MOST_LEVELS => Self::Nothing,
            Type::List(_) | Type::Tuple(_) if python.original == Some(Original::Tuple) => {
                Self::Tuple
            }
            _ if python.original.is_some() => Self::Nothing,
            Type::Int64 => Self::Int,
            Type::Float64 => Self::Float,
            Type::Bool => Self::Bool,
            Type::Utf8 => Self::Str,
            Type::List(_) => Self::List,
            Type::Struct(_) if !python.classes.is_empty() => Self::Instance,
            Type::Struct(record) if record.class.is_none() => Self::Dict,
            _ => Self::Nothing,
        }
    }
}

/// Whether the tallies of columns of `target` add up to a summary. They do if every value must find
/// a place, since a cycle is then an error, and no part goes unseen.
pub(super) fn is_complete(target: &Type) -> bool {
    !target.has(&|part| match part {
        Type::Struct(record) => record.drop_other_keys,
        _ => matches!(part, Type::Json | Type::Pickle),
    })
}

#[derive(Default)]
pub(super) struct Tally {
    /// The [`Usual`] values. Instances are counted by class instead.
    pub(super) values: u64,
    pub(super) nones: u64,
    /// Whether any float is not a NaN.
    pub(super) has_number: bool,
    /// As in a [`Member`], with a bit for each of the parent's classes.
    pub(super) position: usize,
    pub(super) owners: u64,
    pub(super) packed: PackedTally,
    /// All other values.
    pub(super) rest: Node,
}

impl Column {
    /// What has been tallied here and below. The store must still have the values.
    pub(super) fn take_node(&mut self) -> Node {
        let tally = std::mem::take(&mut self.tally);
        let mut node = tally.rest;
        node.note_nulls(tally.nones, Null::None);
        let count = tally.values + self.classes.iter().map(|class| class.tally).sum::<u64>();
        let mut numbers = Numbers::default();
        let (kind, shape) = match self.usual {
            _ if count == 0 => return node,
            Usual::Int => {
                for bytes in self.store.bytes.as_chunks().0 {
                    numbers.note_int(i64::from_ne_bytes(*bytes).into(), None);
                }
                (Kind::Int, Shape::Number(numbers))
            }
            Usual::Float => {
                numbers.note_type(Number::Float64);
                let kind = if tally.has_number {
                    Kind::Float
                } else {
                    Kind::Nan
                };
                (kind, Shape::Number(numbers))
            }
            Usual::Bool => (Kind::Bool, Shape::Plain),
            Usual::Str => (Kind::Str, Shape::Plain),
            Usual::List => (Kind::List, Shape::List(self.children[0].take_node().into())),
            Usual::Dict => (Kind::Dict, self.take_record(Owner::Dict)),
            Usual::Instance => (
                Kind::Object,
                self.take_record(Owner::Classes(Default::default())),
            ),
            Usual::Packed => {
                node.add(self.packed_variant(tally.packed, count));
                return node;
            }
            Usual::Tuple | Usual::Nothing => return node,
        };
        node.add(Variant::builtin(kind, count, shape));
        node
    }

    fn take_record(&mut self, owner: Owner) -> Shape {
        let mut record = Record::new(owner);
        let bits = Vec::from_iter(self.classes.iter().map(|class| {
            let blueprint = Blueprint {
                fields: None,
                ..class.blueprint.clone()
            };
            match class.tally {
                0 => 0,
                _ => record.add_class(class.name.clone(), Some(blueprint)),
            }
        }));
        let Type::Struct(keys) = &self.target else {
            unreachable!("only a struct has records");
        };
        for (key, child) in keys.fields.keys().zip(&mut self.children) {
            let (position, planned) = (child.tally.position, child.tally.owners);
            let own = (0..u64::BITS)
                .zip(&bits)
                .filter(|(at, _)| planned >> at & 1 == 1);
            let member = Member {
                position,
                owners: own.fold(0, |all, (_, bit)| all | bit),
                node: child.take_node(),
            };
            if member.node.len() > 0 {
                record.fields.insert(key.clone(), member);
            }
        }
        let mut shape = Shape::Record(record.into());
        shape.fold_if_wide();
        shape
    }
}
