//! Finds the elements of a sample's value that may differ from cell to cell.

use foldhash::HashSet;

use super::learn::Lesson;
use crate::pickle::{Atom, Value, Written};

/// The most holes in one form.
pub(super) const MOST_HOLES: usize = 256;
/// Bytes of this length are taken to differ by cell, even inside an argument that is an object.
const PAYLOAD: usize = 8;

impl Lesson<'_, '_> {
    /// The values inside `written`, if it is the same data whatever they are.
    ///
    /// An element is taken for one of them if an int in its place comes out in the place of that.
    pub(super) fn parts(&mut self, written: Written) -> Option<Vec<Written>> {
        let ids = |value: Value<'_>| {
            let parts = value
                .free_parts()
                .filter(|parts| parts.len() <= MOST_HOLES)?;
            Some(Vec::from_iter(
                parts.iter().map(|part| (part.id(), part.as_i64())),
            ))
        };
        let parts = self.sample.look(written, [], ids)?;
        let known = HashSet::from_iter(parts.iter().map(|(id, _)| *id));
        let search = |this: &mut Self, is_hole: &mut dyn FnMut(&mut Self, Written) -> bool| {
            let (mut holes, mut pending) = (Vec::new(), this.sample.operands(written).to_vec());
            for _ in 0..4 * MOST_HOLES {
                let Some(inner) = pending.pop() else { break };
                let is_equal =
                    this.sample.is_element(inner) && known.contains(&this.sample.id(inner));
                if is_equal && is_hole(this, inner) {
                    holes.push(inner);
                } else if !this.sample.is_object(inner) {
                    pending.extend(this.sample.operands(inner));
                }
            }
            holes.sort_by_key(|&hole| this.sample.span(hole).start);
            (holes.len() == parts.len()).then_some(holes)
        };
        // Mostly no other element equals a part. An int that was there before shows in one probe only.
        let comes_out = |this: &mut Self, holes: &[Written], sign: i64| {
            let ints = numbered(holes).map(|(hole, int)| (hole, sign * int));
            let probed = this.sample.look(written, ints, ids).unwrap_or_default();
            let mut ints = Vec::from_iter(
                probed
                    .iter()
                    .map(|(_, int)| int.and_then(|int| int.checked_mul(sign))),
            );
            ints.sort_unstable();
            ints.into_iter().eq((1..).map(Some).take(holes.len()))
        };
        self.work += parts.len();
        if let Some(holes) = search(self, &mut |_, _| true)
            && comes_out(self, &holes, 1)
            && comes_out(self, &holes, -1)
        {
            return Some(holes);
        }
        search(self, &mut |this, inner| {
            this.work += parts.len() / 8;
            let other = (this.sample.atom(inner).and_then(Atom::as_int)).map_or(0, |int| int ^ 1);
            let probed = this
                .sample
                .look(written, [(inner, other)], ids)
                .unwrap_or_default();
            let mut changed = parts.iter().zip(&probed).filter(|(old, new)| old != new);
            matches!((changed.next(), changed.next()), (Some((_, new)), None)
                if (new.1, probed.len()) == (Some(other), parts.len()))
        })
    }

    /// The numbers and strings that an object is made from, and the long bytes of objects among those.
    pub(super) fn atoms(&self, written: Written) -> Vec<Written> {
        let (mut atoms, mut pending) = (Vec::new(), vec![(written, true)]);
        while let Some((outer, is_own)) = pending.pop() {
            for &inner in self.sample.operands(outer) {
                let Some(atom) = self.sample.atom(inner) else {
                    pending.push((inner, is_own && !self.sample.is_object(inner)));
                    continue;
                };
                let is_payload = atom.bytes().is_some_and(|bytes| bytes.len() >= PAYLOAD);
                if self.sample.is_element(inner) && (is_payload || (is_own && !atom.is_singleton()))
                {
                    atoms.push(inner);
                }
            }
        }
        atoms.sort_by_key(|&atom| self.sample.span(atom).start);
        atoms
    }
}

/// Each hole with the int that stands for it.
pub(super) fn numbered(holes: &[Written]) -> impl Iterator<Item = (Written, i64)> {
    holes.iter().copied().zip(1..)
}
