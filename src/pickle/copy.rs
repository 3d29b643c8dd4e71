//! Copying a value from one graph into another's arena.

use foldhash::HashMap;

use super::arena::{Arena, Call, Run, Slot, Tag};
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
        copier.fill(original, copy)?;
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

    fn fill(&mut self, original: Slot, copy: Slot) -> Result<()> {
        let from = self.from.arena();
        match original.tag() {
            Tag::Tuple | Tag::FrozenSet | Tag::PersistentId => {
                let elements = self.shells(from.elements(original))?;
                self.to.items[copy.range()].copy_from_slice(&elements);
            }
            Tag::List | Tag::Set | Tag::Dict => {
                self.to.runs[copy.index()] = self.run(from.runs[original.index()])?;
            }
            Tag::Object => {
                let call = from.calls[original.index()];
                self.to.calls[copy.index()] = Call {
                    construction: call.construction,
                    callable: self.shell(call.callable),
                    args: self.shell(call.args),
                    kwargs: self.shell(call.kwargs),
                    states: self.run(call.states)?,
                    items: self.shell(call.items),
                    entries: self.shell(call.entries),
                    members: self.shell(call.members),
                };
            }
            _ => {}
        }
        Ok(())
    }

    fn run(&mut self, original: Run) -> Result<Run> {
        let elements = self.shells(self.from.arena().run(original))?;
        let mut run = Run::default();
        run.extend(&mut self.to.items, &elements);
        Ok(run)
    }

    fn shells(&mut self, slots: &[Slot]) -> Result<Vec<Slot>> {
        let shells = Vec::from_iter(slots.iter().map(|&slot| self.shell(slot)));
        self.to.limits.check_nodes(self.to.items.len())?;
        Ok(shells)
    }
}
