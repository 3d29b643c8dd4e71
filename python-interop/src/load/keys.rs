//! Keeps keys that were chosen to collide from making a dict or a set take quadratic time.
//!
//! Only the hashes of text and bytes are salted. For other keys, this follows the slots that
//! CPython's table will probe, and charges the budget for a search that is too long to be chance.

use arrow_pickle::Budget;
use arrow_pickle::pickle::{Kind, Value};

use crate::error::Result;

/// No table of this many keys is slow, however they collide.
const FEW_KEYS: usize = 32;
/// Keys that differ only in their top bits take 13 rounds to part, of up to 10 slots in a set.
const FREE_PROBES: u64 = 160;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Table {
    Dict,
    Set,
}

/// Which slots of a table are taken.
pub(super) struct Probes {
    table: Table,
    taken: Vec<bool>,
    hashes: Vec<usize>,
}

impl Probes {
    /// `None` if `keys` cannot be slow.
    #[inline]
    pub(super) fn for_keys<'g>(
        table: Table,
        mut keys: impl ExactSizeIterator<Item = Value<'g>>,
    ) -> Option<Box<Self>> {
        let is_salted = |key: Value<'_>| matches!(key.kind(), Kind::Str(_) | Kind::Bytes(_));
        (keys.len() > FEW_KEYS && !keys.all(is_salted)).then(|| {
            Box::new(Self {
                table,
                taken: vec![false; 8],
                hashes: Vec::new(),
            })
        })
    }

    /// Pays for inserting a key of `weight`. `insert` does it, and gives the table's length.
    pub(super) fn insert(
        &mut self,
        (hash, weight): (isize, u64),
        budget: &mut Budget,
        insert: impl FnOnce() -> Result<usize>,
    ) -> Result<()> {
        let hash = hash.cast_unsigned();
        let slot = self.search(hash, weight, budget)?;
        if insert()? > self.hashes.len() {
            self.taken[slot] = true;
            self.hashes.push(hash);
            self.grow(budget)?;
        }
        Ok(())
    }

    /// The first free slot for `hash`.
    fn search(&self, hash: usize, weight: u64, budget: &mut Budget) -> Result<usize> {
        let mask = self.taken.len() - 1;
        let (mut slot, mut perturb, mut probes) = (hash & mask, hash, 0_u64);
        loop {
            let run = match self.table {
                Table::Set if slot + 9 <= mask => 10,
                _ => 1,
            };
            if let Some(free) = self.taken[slot..slot + run].iter().position(|taken| !taken) {
                let cost = probes.saturating_sub(FREE_PROBES).saturating_mul(weight);
                let paid = budget.spend(cost);
                paid.map_err(|error| error.context("the hashes of keys collide"))?;
                return Ok(slot + free);
            }
            probes += run as u64;
            perturb >>= 5;
            slot = slot.wrapping_mul(5).wrapping_add(perturb).wrapping_add(1) & mask;
        }
    }

    fn grow(&mut self, budget: &mut Budget) -> Result<()> {
        let (len, slots) = (self.hashes.len(), self.taken.len());
        let wanted = match self.table {
            Table::Dict if len >= slots * 2 / 3 => len * 3,
            Table::Set if len * 5 >= (slots - 1) * 3 => len * if len > 50_000 { 2 } else { 4 } + 1,
            _ => return Ok(()),
        };
        self.taken = vec![false; wanted.next_power_of_two()];
        for index in 0..len {
            let slot = self.search(self.hashes[index], Budget::PER_VALUE, budget)?;
            self.taken[slot] = true;
        }
        Ok(())
    }
}
