//! Reuses short strings between cells, which saves allocating and hashing each row's keys.

use std::hash::BuildHasher;

use pyo3::prelude::*;
use pyo3::types::PyString;

/// Shorter text is cheaper to make again than to look up.
pub(super) const SHARED_TEXT: usize = 256;
const SLOTS: usize = 1024;
/// The cache is not worth its allocation for fewer strings.
const WARM_UP: usize = 64;
const LONGEST: usize = 31;

/// A direct-mapped cache: a new string replaces the one in its slot.
#[derive(Default)]
pub(super) struct Strings<'py> {
    slots: Vec<Option<Bound<'py, PyString>>>,
    seen: usize,
}

impl<'py> Strings<'py> {
    #[inline]
    pub(super) fn get(&mut self, py: Python<'py>, text: &str) -> Bound<'py, PyString> {
        self.seen += 1;
        if text.len() > LONGEST || self.seen < WARM_UP {
            return PyString::new(py, text);
        }
        self.slots.resize(SLOTS, None);
        let hash = foldhash::fast::FixedState::default().hash_one(text);
        match &mut self.slots[hash as usize % SLOTS] {
            Some(held) if *held == text => held.clone(),
            slot => slot.insert(PyString::new(py, text)).clone(),
        }
    }
}
