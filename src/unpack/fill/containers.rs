//! Appends sequences, and dicts as maps.

use super::append::{Appender, misfit};
use super::column::Column;
use super::store::Layout;
use super::tally::Usual;
use crate::error::{Error, Result};
use crate::pickle::{Id, Value};
use crate::python::walk::Step;
use crate::python::{Mapping, Sequence};
use crate::unpack::item::Item;
use crate::unpack::report::LossKind;

impl<'g> Appender<'_, 'g> {
    #[inline]
    pub(super) fn list(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let items = sequence.items();
        if !column.takes_items(items.len()) {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        let child = &mut column.children[0];
        let run = match child.usual {
            _ if self.scratch.holes.is_some() => 0,
            Usual::Float => {
                let mut floats = items.iter().map_while(|item| item.as_f64());
                if self.scratch.step > 0 && !child.tally.has_number {
                    child.tally.has_number = floats.any(|float| !float.is_nan());
                }
                (child.store).push_run(items, |item| item.as_f64().map(f64::to_ne_bytes))
            }
            Usual::Int => {
                if self.scratch.step > 0 {
                    let ints = items.iter().map_while(|item| item.as_i64());
                    ints.for_each(|int| child.tally.ints.note(int));
                }
                (child.store).push_run(items, |item| item.as_i64().map(i64::to_ne_bytes))
            }
            _ => 0,
        };
        child.tally.values += run as u64 * self.scratch.step;
        self.walk.budget.spend_values(run)?;
        for (index, item) in items.iter().enumerate().skip(run) {
            self.child(child, item, id, || Step::Index(index))?;
        }
        column.end_list()
    }

    pub(super) fn tuple(
        &mut self,
        column: &mut Column,
        sequence: Sequence<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let items = sequence.items();
        if items.len() != column.children.len() {
            return Err(misfit(column, &Item::Sequence(sequence)));
        }
        for (index, (child, item)) in column.children.iter_mut().zip(items).enumerate() {
            self.child(child, item, id, || Step::Index(index))?;
        }
        column.store.len += 1;
        Ok(())
    }

    pub(super) fn map(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let entries = mapping.entries();
        let (column_id, known) = (column.id, self.scratch.losses.len());
        let [keys, values] = &mut column.children[..] else {
            unreachable!("a map has keys and values");
        };
        let start = keys.len();
        for (index, (key, _)) in entries.iter().enumerate() {
            self.key(keys, key, id, index)?;
        }
        // JSON has a dict as an object if all its keys are text, and as pairs otherwise.
        let is_object = entries.iter().all(|(key, _)| key.as_str().is_some());
        let step = |index, key| match is_object {
            true => Step::key(key),
            false => Step::Pair(index, 1),
        };
        match distinct(keys, start, &mut self.scratch.order) {
            None => {
                for (index, (key, value)) in entries.iter().enumerate() {
                    self.child(values, value, id, || step(index, key))?;
                }
            }
            Some(kept) => {
                keys.truncate(start);
                self.scratch.losses.truncate(known);
                self.scratch
                    .losses
                    .extend((kept.len()..entries.len()).map(|_| (column_id, LossKind::DroppedKey)));
                let all = Vec::from_iter(entries);
                for (first, last) in kept {
                    self.key(keys, all[first].0, id, first)?;
                    self.child(values, all[last].1, id, || step(last, all[last].0))?;
                }
            }
        }
        column.end_list()
    }

    pub(super) fn pairs(
        &mut self,
        column: &mut Column,
        mapping: Mapping<'g>,
        id: Option<Id>,
    ) -> Result<()> {
        let pair = &mut column.children[0];
        for (index, (key, value)) in mapping.entries().iter().enumerate() {
            for (side, part) in [key, value].into_iter().enumerate() {
                self.child(&mut pair.children[side], part, id, || {
                    Step::Pair(index, side)
                })?;
            }
            pair.store.len += 1;
        }
        column.end_list()
    }

    #[inline]
    fn key(
        &mut self,
        keys: &mut Column,
        key: Value<'g>,
        id: Option<Id>,
        index: usize,
    ) -> Result<()> {
        self.child(keys, key, id, || Step::Index(index))?;
        match keys.store.ends_with_null() {
            true => Err(Error::mismatch("the key of a map cannot be None").under_index(index)),
            false => Ok(()),
        }
    }
}

/// Looks for keys from `start` on that are equal in Arrow, which SQL engines refuse. If there are
/// any, gives the first and the last place of each key, in the order of the first, as Python would.
fn distinct(keys: &Column, start: usize, order: &mut Vec<usize>) -> Option<Vec<(usize, usize)>> {
    let key = |index: usize| keys.store.value(start + index);
    order.clear();
    order.extend(0..keys.len() - start);
    order.sort_unstable_by(|&a, &b| key(a).cmp(key(b)).then(a.cmp(&b)));
    if order.windows(2).all(|pair| key(pair[0]) != key(pair[1])) {
        return None;
    }
    let equal = order.chunk_by(|&a, &b| key(a) == key(b));
    let mut kept = Vec::from_iter(equal.map(|places| (places[0], places[places.len() - 1])));
    kept.sort_unstable();
    Some(kept)
}

impl Column {
    /// Whether a list of this column can have `len` items.
    #[inline(always)]
    pub(super) fn takes_items(&self, len: usize) -> bool {
        self.store.layout == Layout::List || self.store.layout == Layout::Repeat(len)
    }

    /// Ends a list or a map of what has been appended to the children.
    #[inline(always)]
    pub(super) fn end_list(&mut self) -> Result<()> {
        match self.store.layout {
            Layout::List => return self.store.end_value(self.children[0].len()),
            _ => self.store.len += 1,
        }
        Ok(())
    }
}
