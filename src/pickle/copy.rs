//! Copying a value from one graph into another's arena.

use foldhash::HashMap;

use super::arena::{Arena, Slot, Tag};
use super::graph::Graph;
use super::value::Value;
use crate::error::Result;

/// Copies all that `value` reaches, each object once.
pub(super) fn copy(value: Value<'_>, to: &mut Arena) -> Result<Slot> {
    let mut copier = Copier {
        from: value.graph,
        to,
        copies: HashMap::default(),
        unfilled: Vec::new(),
    };
    let root = copier.shell(value.slot);
    while let Some((original, copy)) = copier.unfilled.pop() {
        let mut children = children(value.graph.arena(), original);
        for child in &mut children {
            *child = copier.shell(*child);
        }
        (copier.to.limits).check_nodes(copier.to.items.len() + children.len())?;
        fill(copier.to, copy, &children);
    }
    Ok(root)
}

struct Copier<'a> {
    from: &'a Graph<'a>,
    to: &'a mut Arena,
    copies: HashMap<Slot, Slot>,
    unfilled: Vec<(Slot, Slot)>,
}

impl Copier<'_> {
    /// The copy of `slot`. A container's exists before its contents do, which is what lets a
    /// cycle close.
    fn shell(&mut self, slot: Slot) -> Slot {
        if let Some(&copy) = self.copies.get(&slot) {
            return copy;
        }
        let (from, tag) = (self.from.arena(), slot.tag());
        let copy = match tag {
            Tag::None | Tag::Bool | Tag::Int | Tag::Float => return slot,
            Tag::Str => self.to.str(self.from.str(slot).unwrap_or_default()),
            Tag::Py2Text | Tag::Py2Str => self.to.py2_str(self.from.bytes(slot)),
            Tag::BigInt | Tag::SurrogateStr | Tag::Bytes | Tag::ByteArray => {
                self.to.bytes(tag, self.from.bytes(slot))
            }
            Tag::Global | Tag::Extension => {
                let parts = from.globals[slot.index()].map(|part| self.shell(part));
                self.to.global(tag, parts)
            }
            Tag::Tuple | Tag::FrozenSet | Tag::PersistentId => {
                self.to.immutable(tag, &vec![Slot::NONE; slot.len()])
            }
            Tag::List | Tag::Set | Tag::Dict => self.to.mutable(tag),
            Tag::Object => {
                let construction = from.calls[slot.index()].construction;
                (self.to).call(construction, Slot::NONE, Slot::EMPTY_TUPLE, Slot::NONE)
            }
        };
        self.copies.insert(slot, copy);
        self.unfilled.push((slot, copy));
        copy
    }
}

/// What `slot` holds, in the order that [`fill`] takes.
fn children(arena: &Arena, slot: Slot) -> Vec<Slot> {
    if !slot.is(Tag::Object) {
        return arena.elements(slot).to_vec();
    }
    let call = &arena.calls[slot.index()];
    let made_from = [call.callable, call.args, call.kwargs];
    let contents = [call.items, call.entries, call.members];
    [&made_from, &contents, arena.run(call.states)].concat()
}

/// Adds to a list, a set or a dict, or replaces all elements of an immutable container.
///
/// An object takes its callable, the tuple of its arguments, the dict of its keyword arguments, the
/// list, dict and set of its contents, and then setters and states in turn. `None` stands for a
/// part that it lacks, and for the setter of BUILD.
pub(super) fn fill(arena: &mut Arena, container: Slot, children: &[Slot]) {
    match container.tag() {
        Tag::List | Tag::Set | Tag::Dict => arena.extend(container, children),
        Tag::Tuple | Tag::FrozenSet | Tag::PersistentId => {
            arena.items[container.range()].copy_from_slice(children);
        }
        Tag::Object => {
            let call = &mut arena.calls[container.index()];
            [call.callable, call.args, call.kwargs] = [0, 1, 2].map(|at| children[at]);
            [call.items, call.entries, call.members] = [3, 4, 5].map(|at| children[at]);
            call.states.extend(&mut arena.items, &children[6..]);
        }
        _ => {}
    }
}
