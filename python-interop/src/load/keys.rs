//! Fills dicts and sets, and keeps keys that were chosen to collide from taking quadratic time.
//!
//! Only the hashes of text and bytes are salted. For other keys, this follows the slots that
//! CPython's table will probe, and charges the budget for a search that is too long to be chance.

use arrow_pickle::Budget;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PySet, PyString};

use super::Object;
use super::walk::{Built, Walker, check_recursion};
use crate::error::{Error, Result};

/// No table of this many keys is slow, however they collide.
const FEW_KEYS: usize = 32;
/// Keys that differ only in their top bits take 13 rounds to part, of up to 10 slots in a set.
const FREE_PROBES: u64 = 160;

impl<'py> Walker<'_, 'py> {
    /// Adds `parts` to a set, or to a dict as keys and values in turn, if that is safe and quick.
    pub(super) fn fill_table(
        &self,
        table: &Object<'py>,
        parts: &[Built<'py>],
        budget: &mut Budget,
    ) -> Result<()> {
        let (py, dict) = (self.py, table.cast::<PyDict>().ok());
        let entries = parts.chunks(if dict.is_some() { 2 } else { 1 });
        let is_salted = |key: &Object<'py>| {
            key.is_exact_instance_of::<PyString>() || key.is_exact_instance_of::<PyBytes>()
        };
        let may_be_slow =
            entries.len() > FEW_KEYS && !entries.clone().all(|entry| is_salted(&entry[0].object));
        let mut probes = may_be_slow.then(|| Probes {
            is_set: dict.is_none(),
            taken: vec![false; 8],
            hashes: Vec::new(),
        });
        let global_class = self.values.getattr(intern!(py, "Global"))?;
        for entry in entries {
            check_recursion(entry[0].height, "levels of nesting in a key")?;
            let mut insert = |key: &Object<'py>| {
                let put = || match dict {
                    Some(dict) => dict.set_item(key, &entry[1].object),
                    None => table.cast::<PySet>()?.add(key),
                };
                let Some(probes) = &mut probes else {
                    return Ok(put()?);
                };
                let hash = key.hash()?.cast_unsigned();
                let slot = probes.search(hash, entry[0].weight, budget)?;
                put()?;
                if table.len()? == probes.hashes.len() {
                    return Ok(());
                }
                probes.taken[slot] = true;
                probes.hashes.push(hash);
                probes.grow(budget)
            };
            // A key that cannot be hashed gets a stand-in. So does a `Global` that the table has
            // already: two lambdas, say, differ in Python and have one name.
            let key = &entry[0].object;
            if !(key.is_exact_instance(&global_class) && table.contains(key)?) {
                match insert(key) {
                    Ok(()) => continue,
                    Err(Error::Python(error)) if error.is_instance_of::<PyTypeError>(py) => {}
                    Err(error) => return Err(error),
                }
            }
            insert(&self.values.call_method1("as_key", (key,))?)?;
        }
        Ok(())
    }
}

/// Which slots of a table are taken.
struct Probes {
    is_set: bool,
    taken: Vec<bool>,
    hashes: Vec<usize>,
}

impl Probes {
    /// The first free slot for `hash`.
    fn search(&self, hash: usize, weight: u64, budget: &mut Budget) -> Result<usize> {
        let mask = self.taken.len() - 1;
        let (mut slot, mut perturb, mut probes) = (hash & mask, hash, 0_u64);
        loop {
            let run = if self.is_set && slot + 9 <= mask {
                10
            } else {
                1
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
        let wanted = match self.is_set {
            false if len >= slots * 2 / 3 => len * 3,
            true if len * 5 >= (slots - 1) * 3 => len * if len > 50_000 { 2 } else { 4 } + 1,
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
