//! What the readers count, and the summary and the losses that come of it.

use super::keys::Key;
use super::reader::{Elements, Entries, FirstTry, Form, Reader, Recording, Role};
use crate::pickle::opcode as op;
use crate::python::original::Original;
use crate::unpack::fill::column::Column;
use crate::unpack::fill::counts::Counts;
use crate::unpack::fill::tally::Ints;
use crate::unpack::infer::node::{Agreed, Node, Shape, Variant};
use crate::unpack::infer::record::{Member, Owner, Record};
use crate::unpack::kind::Kind;
use crate::unpack::provenance::Null;
use crate::unpack::report::LossKind;

/// What one reader or one form has met in a batch.
#[derive(Clone, Default)]
pub(super) struct Tally {
    /// The atoms of the column's own type, the containers, or the uses of a form.
    pub(super) values: u64,
    pub(super) nones: u64,
    pub(super) ints: Ints,
    /// Whether any float is not a NaN.
    pub(super) has_number: bool,
    /// For a field of a struct, how many dicts had its key, and the latest place of that.
    pub(super) keys: u64,
    pub(super) position: usize,
    /// The dicts whose keys came in another order than the fields.
    pub(super) reordered: u64,
    /// The length of the vectors, and the sum of their lengths.
    length: Agreed<usize>,
    elements: u64,
    /// The values that the general path has appended.
    pub(super) rest: Node,
}

impl Tally {
    #[inline(always)]
    pub(super) fn note_int(&mut self, int: i64) {
        self.values += 1;
        self.ints.note(int);
    }

    #[inline(always)]
    pub(super) fn note_length(&mut self, len: usize) {
        self.values += 1;
        self.length.note(|known| *known == len, || len);
        self.elements += len as u64;
    }
}

/// Empties the tallies into the node that observing their values would give, and into `counts`.
pub(super) struct Collector<'a> {
    pub(super) tallies: &'a mut [Tally],
    pub(super) counts: &'a mut Counts,
}

impl Collector<'_> {
    pub(super) fn node(&mut self, reader: &Reader, column: &mut Column) -> Node {
        if let Role::Follow(_) = reader.role {
            let keyed = reader
                .entries
                .iter()
                .flat_map(|entries| entries.keys.all.iter().map(|key| &key.reader));
            let holes = reader.holes.iter().flat_map(|hole| &hole.value);
            let item = reader.items.iter().flat_map(|items| &items.followed);
            let all = keyed
                .chain(holes.map(|hole| &hole.1))
                .chain(item.map(|item| &item.1));
            return Node::merged(all.map(|reader| self.node(reader, column)));
        }
        let mut tally = std::mem::take(&mut self.tallies[reader.tally]);
        let mut node = std::mem::take(&mut tally.rest);
        node.note_nulls(tally.nones, Null::None);
        if tally.values > 0 {
            node.add(self.usual(reader, column, &tally));
        }
        for form in &reader.forms {
            match form {
                Form::Replay(recording) => node.merge(self.replayed(reader, recording, column)),
                Form::Copy(recording, elements, _) => node.merge(self.copied(recording, *elements)),
                Form::Skip | Form::General(_) => {}
            }
        }
        node
    }

    fn usual(&mut self, reader: &Reader, column: &mut Column, tally: &Tally) -> Variant {
        let builtin = |kind, shape| Variant::builtin(kind, tally.values, shape);
        if let Some(items) = &reader.items {
            let shape = Shape::List(self.node(&items.reader, &mut column.children[0]).into());
            let mut variant = builtin(Kind::List, shape);
            if items.opener == op::EMPTY_SET {
                variant.original = Agreed::On(Original::Set);
            }
            return variant;
        }
        if let Some(entries) = &reader.entries {
            return builtin(Kind::Dict, self.record(entries, column, tally));
        }
        match reader.first_try {
            FirstTry::Int => builtin(Kind::Int, tally.ints.shape(None)),
            FirstTry::Float => Variant::floats(tally.values, tally.has_number),
            FirstTry::Bool => builtin(Kind::Bool, Shape::Plain),
            _ => builtin(Kind::Str, Shape::Plain),
        }
    }

    fn record(&mut self, entries: &Entries, column: &mut Column, dicts: &Tally) -> Shape {
        (self.counts).lose(column.id, LossKind::KeyOrder, dicts.reordered);
        let mut record = Record::new(Owner::Dict);
        for (Key { text, reader, .. }, child) in entries.keys.all.iter().zip(&mut column.children) {
            let Tally { keys, position, .. } = self.tallies[reader.tally];
            (self.counts).lose(child.id, LossKind::MissingKey, dicts.values - keys);
            if keys > 0 {
                let (node, owners) = (self.node(reader, child), 0);
                let member = Member {
                    position,
                    owners,
                    node,
                };
                (record.fields).insert(text.clone(), member);
            }
        }
        let mut shape = Shape::Record(record.into());
        shape.fold_if_wide();
        shape
    }

    /// A hole that several forms share goes to the first of them, which comes to the same.
    fn replayed(&mut self, reader: &Reader, recording: &Recording, column: &mut Column) -> Node {
        let uses = std::mem::take(&mut self.tallies[recording.tally]).values;
        if uses == 0 {
            return Node::default();
        }
        let mut node = times(&recording.node, uses);
        for (hole, way) in &recording.holes {
            let (descent, reader) = (reader.holes[*hole].value.as_ref()).expect("it is a value");
            let inner = (way.iter()).fold(&mut node, |node, &index| {
                node.variants[0].shape.nodes_mut().swap_remove(index)
            });
            inner.merge(self.node(reader, column.below(descent)));
        }
        node
    }

    fn copied(&mut self, recording: &Recording, elements: Elements) -> Node {
        let tally = std::mem::take(&mut self.tallies[recording.tally]);
        if tally.values == 0 {
            return Node::default();
        }
        let mut node = times(&recording.node, tally.values);
        let variant = &mut node.variants[0];
        match (elements, &mut variant.shape) {
            (Elements::Scalar(number), shape) if variant.kind == Kind::Int => {
                *shape = tally.ints.shape(number);
            }
            (Elements::Scalar(_), _) if variant.kind == Kind::Nan => variant.kind = Kind::Float,
            (Elements::Vector { .. }, Shape::Array(arrays)) => {
                arrays.shape = vec![tally.length.get().copied()];
                arrays.elements.variants[0].count = tally.elements;
            }
            _ => {}
        }
        node
    }
}

/// The node of so many times the same values.
fn times(node: &Node, times: u64) -> Node {
    let mut node = node.clone();
    let mut pending = vec![&mut node];
    while let Some(node) = pending.pop() {
        node.nulls = node.nulls.saturating_mul(times);
        for variant in &mut node.variants {
            variant.count = variant.count.saturating_mul(times);
            pending.extend(variant.shape.nodes_mut());
        }
    }
    node
}
