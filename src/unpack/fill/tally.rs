//! The summary of a batch, as a by-product of filling it.
//!
//! Most values are just what their column expects, and all such values tell inference the same. So
//! a column only counts those, and hands any other to the [`Observer`](crate::unpack::infer::observe::Observer).
//! Together they give the node that observing every cell would give.

use super::column::Column;
use crate::python::blueprint::Blueprint;
use crate::unpack::infer::node::{MOST_LEVELS, Node, Shape, Variant};
use crate::unpack::infer::record::{Member, Owner, Record};
use crate::unpack::infer::scalars::Numbers;
use crate::unpack::kind::Kind;
use crate::unpack::provenance::{Null, Provenance};
use crate::unpack::types::{Number, Type, exact_float};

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
    Nothing,
}

impl Usual {
    pub(super) fn of(target: &Type, python: &Provenance, depth: usize) -> Self {
        match target {
            _ if depth >= MOST_LEVELS => Self::Nothing,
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

/// As much of some ints as inference needs: their range stretched to hold 0, and one that is not
/// exactly a float.
#[derive(Clone, Copy, Default)]
pub(super) struct Ints {
    least: i64,
    greatest: i64,
    inexact: i64,
}

impl Ints {
    #[inline(always)]
    pub(super) fn note(&mut self, int: i64) {
        (self.least, self.greatest) = (self.least.min(int), self.greatest.max(int));
        if int.unsigned_abs() >> f64::MANTISSA_DIGITS != 0 && exact_float(int.into()).is_none() {
            self.inexact = int;
        }
    }

    /// Their shape, if they have the type `number` or else are Python's own.
    pub(super) fn shape(self, number: Option<Number>) -> Shape {
        let mut numbers = Numbers::default();
        for int in [self.least, self.greatest, self.inexact] {
            numbers.note_int(int.into(), number);
        }
        Shape::Number(numbers)
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// The [`Usual`] values. Instances are counted by class instead.
    pub(super) values: u64,
    pub(super) nones: u64,
    pub(super) ints: Ints,
    /// Whether any float is not a NaN.
    pub(super) has_number: bool,
    /// As in a [`Member`], with a bit for each of the parent's classes.
    pub(super) position: usize,
    pub(super) owners: u64,
    /// All other values.
    pub(super) rest: Node,
}

impl Column {
    /// What has been tallied here and below.
    pub(super) fn take_node(&mut self) -> Node {
        let tally = std::mem::take(&mut self.tally);
        let mut node = tally.rest;
        node.note_nulls(tally.nones, Null::None);
        let count = tally.values + self.classes.iter().map(|class| class.tally).sum::<u64>();
        let (kind, shape) = match self.usual {
            _ if count == 0 => return node,
            Usual::Int => (Kind::Int, tally.ints.shape(None)),
            Usual::Float => {
                node.add(Variant::floats(count, tally.has_number));
                return node;
            }
            Usual::Bool => (Kind::Bool, Shape::Plain),
            Usual::Str => (Kind::Str, Shape::Plain),
            Usual::List => (Kind::List, Shape::List(self.children[0].take_node().into())),
            Usual::Dict => (Kind::Dict, self.take_record(Owner::Dict)),
            Usual::Instance => (
                Kind::Object,
                self.take_record(Owner::Classes(Default::default())),
            ),
            Usual::Nothing => return node,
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
