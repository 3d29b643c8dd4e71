//! What appending one value does to the columns, recorded from the general path to be done again.

use super::reader::Descent;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::walk::Walk;
use crate::unpack::fill::append::{Appender, Scratch};
use crate::unpack::fill::column::Column;
use crate::unpack::fill::store::Addition;
use crate::unpack::item::Part;
use crate::unpack::report::LossKind;
use crate::unpack::types::Type;

#[derive(Default)]
pub(super) struct Effect {
    additions: Vec<(Descent, Addition)>,
    losses: Vec<(usize, LossKind)>,
    kinds: Vec<usize>,
    /// In bytes of budget.
    pub(super) cost: u64,
}

/// The column of each hole, by its number.
type Holes = Vec<Option<Descent>>;

impl Effect {
    /// Appends `value` and takes it back. Its `holes` are the ints from 1 on, and each gets the way
    /// to its column. The bytes that go to the column `copied` are left out, for the caller to give.
    pub(super) fn record(
        (column, scratch): (&mut Column, &mut Scratch),
        value: Value<'_>,
        holes: usize,
        copied: Option<usize>,
    ) -> Option<(Self, Vec<Descent>)> {
        let mut lengths = Vec::new();
        column.each(&mut |column| lengths.push(column.len()));
        (scratch.step, scratch.holes) = (0, (holes > 0).then(Vec::new));
        let walk = Walk::new(Budget::of(value));
        let mut appender = Appender { walk, scratch };
        let appended = appender.part(column, Part::Value(value));
        let mut effect = Self {
            cost: appender.walk.budget.spent(),
            losses: std::mem::take(&mut scratch.losses),
            kinds: std::mem::take(&mut scratch.kinds),
            additions: Vec::new(),
        };
        let met = scratch.holes.take().unwrap_or_default();
        let mut search = Search {
            lengths: &lengths,
            first: column.id,
            copied,
            met: &met,
            holes: vec![None; holes],
        };
        let found =
            (appended.ok()).and_then(|()| search.below(column, Descent::new(), &mut effect));
        column.truncate(lengths[0]);
        found.filter(|()| met.len() == holes)?;
        Some((effect, search.holes.into_iter().collect::<Option<_>>()?))
    }

    /// How many values it takes from its caller, if it takes any.
    pub(super) fn copied(&self) -> Option<usize> {
        self.additions
            .iter()
            .find_map(|(_, addition)| match addition {
                Addition::Copied(count) => Some(*count),
                _ => None,
            })
    }

    #[inline(always)]
    pub(super) fn add_to(&self, column: &mut Column, copied: &[u8]) -> Option<()> {
        for (descent, addition) in &self.additions {
            column.below(descent).store.add(addition, copied)?;
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn count(&self, scratch: &mut Scratch) {
        if !(self.losses.is_empty() && self.kinds.is_empty()) {
            scratch.losses.extend_from_slice(&self.losses);
            scratch.kinds.extend_from_slice(&self.kinds);
        }
    }
}

/// Finds what has been added to a tree of columns.
struct Search<'a> {
    /// The lengths before, from the column with the id `first` on.
    lengths: &'a [usize],
    first: usize,
    copied: Option<usize>,
    /// The column and the number of each hole that was appended.
    met: &'a [(usize, i64)],
    holes: Holes,
}

impl Search<'_> {
    fn below(&mut self, column: &Column, descent: Descent, effect: &mut Effect) -> Option<()> {
        let start = self.lengths[column.id - self.first];
        let own = Vec::from_iter(self.met.iter().filter(|(id, _)| *id == column.id));
        if !own.is_empty() {
            // A column gets its holes in the order written, and nothing between them.
            if column.len() != start + own.len() || !own.is_sorted() {
                return None;
            }
            for (_, number) in own {
                let index = usize::try_from(*number).ok()?.checked_sub(1)?;
                *self.holes.get_mut(index)? = Some(descent.clone());
            }
            return Some(());
        }
        if column.len() == start {
            return Some(());
        }
        // The keys of names that the plan does not list hold for one batch only.
        if matches!(column.target, Type::Enum { .. }) && column.members.has_unlisted() {
            return None;
        }
        let is_copied = self.copied == Some(column.id);
        let addition = column.store.addition_since(start, is_copied)?;
        effect.additions.push((descent.clone(), addition));
        (column.children.iter().zip(0..)).try_for_each(|(child, index)| {
            let mut descent = descent.clone();
            descent.push(index);
            self.below(child, descent, effect)
        })
    }
}

impl Column {
    #[inline(always)]
    pub(super) fn below(&mut self, descent: &[usize]) -> &mut Self {
        match *descent {
            [] => self,
            [index] => &mut self.children[index],
            _ => self.far_below(descent),
        }
    }

    #[inline(never)]
    fn far_below(&mut self, descent: &[usize]) -> &mut Self {
        (descent.iter()).fold(self, |column, &index| &mut column.children[index])
    }
}
