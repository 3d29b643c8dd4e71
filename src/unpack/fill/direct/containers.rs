//! Reads lists, sets and dicts of any length.
//!
//! A pickler writes an empty container, and then either one element and the opcode that adds it, or
//! batches that each start with MARK. What follows an empty one can look like either, so this is a
//! guess. After a wrong guess the opcodes do not add up, and the cell fails.

use super::learn::LONGEST_KEY;
use super::read::Reading;
use super::reader::{Entries, FirstTry, Items, Reader, Role};
use crate::extend::extend_by_start;
use crate::pickle::Entry;
use crate::pickle::opcode as op;
use crate::unpack::fill::column::Column;

/// Only after a batch of this many elements does another follow.
const BATCH: usize = 1000;

impl Reading<'_, '_> {
    /// Reads the container at `at`. `elements` reads one or more, and tells how many.
    #[inline(always)]
    fn batches(
        &mut self,
        at: usize,
        (adds_one, adds_many): (Option<u8>, u8),
        is_single: impl Fn(&mut Self, usize) -> bool,
        mut elements: impl FnMut(&mut Self, usize) -> Option<(usize, usize)>,
    ) -> Option<usize> {
        let mut at = self.scanner.put(at + 1, Entry::default());
        loop {
            at = self.scanner.frame(at);
            let single = adds_one.filter(|_| is_single(self, at));
            let (is_single, closer, mut count) = (single.is_some(), single.unwrap_or(adds_many), 0);
            if !is_single && self.scanner.opcode(at) != op::MARK {
                return Some(at);
            }
            at += usize::from(!is_single);
            loop {
                at = self.scanner.frame(at);
                if self.scanner.opcode(at) == closer {
                    break;
                }
                let (end, more) = elements(self, at)?;
                (at, count) = (end, count + more);
            }
            at += 1;
            if count < BATCH || is_single {
                return (!is_single || count == 1).then_some(at);
            }
        }
    }

    /// Whether a value of `reader` seems to be at `at`, and to be followed by `closer`.
    #[inline(always)]
    fn is_single(&mut self, reader: &Reader, at: usize, closer: u8) -> bool {
        (self.scanner.opcode(at) != op::MARK || !reader.steps.is_empty())
            && self.looks_single(reader, at, closer)
    }

    #[inline(never)]
    fn looks_single(&mut self, reader: &Reader, at: usize, closer: u8) -> bool {
        let after_atom = self.scanner.peek(|scanner| {
            let end = scanner.get(at).map(|(_, end)| end);
            end.or_else(|| Some(scanner.atom(at)?.1))
        });
        if after_atom.is_some_and(|end| self.scanner.opcode(self.scanner.frame(end)) == closer) {
            return true;
        }
        let is_marked = self.scanner.opcode(at) == op::MARK;
        if self.begins(reader, at) {
            return !(is_marked && self.begins(reader, at + 1));
        }
        !is_marked && reader.has_open_start() && {
            let beyond = (self.scanner.takers(at)).find(|(_, taken, pushed)| taken > pushed);
            matches!(beyond, Some((opcode, _, 1)) if opcode == closer)
        }
    }

    /// Whether a container or a form of `reader` begins at `at`.
    fn begins(&mut self, reader: &Reader, at: usize) -> bool {
        let opcode = self.scanner.opcode(at);
        let mut literals = reader.steps.iter().map(|step| &step.literal);
        (reader.items.as_ref()).is_some_and(|items| items.opener == opcode)
            || (reader.entries.is_some() && opcode == op::EMPTY_DICT)
            || literals.any(|literal| {
                !literal.is_empty() && self.scanner.peek(|s| s.literal(literal, at)).is_some()
            })
    }

    #[inline(never)]
    pub(super) fn items(
        &mut self,
        reader: &Reader,
        items: &Items,
        column: &mut Column,
        at: usize,
    ) -> Option<usize> {
        if reader.role != Role::Fill {
            return self.passed_items(items, column, at);
        }
        let (child, item) = (&mut column.children[0], &items.reader);
        let start = child.len();
        let end = self.batches(
            at,
            items.closers(),
            |this, at| this.is_single(item, at, op::APPEND),
            |this, at| match item.first_try {
                FirstTry::Float if this.scanner.opcode(at) == op::BINFLOAT => {
                    this.floats(item, child, at)
                }
                FirstTry::Int if this.scanner.short_int(at).is_some() => {
                    Some(this.ints(item, child, at))
                }
                _ => Some((this.value(item, child, at)?, 1)),
            },
        )?;
        let len = child.len() - start;
        column.takes_items(len).then_some(())?;
        self.tallies[reader.tally].values += 1;
        column.end_list().ok()?;
        Some(end)
    }

    #[inline(never)]
    fn ints(&mut self, reader: &Reader, column: &mut Column, mut at: usize) -> (usize, usize) {
        let (tally, start) = (&mut self.tallies[reader.tally], column.len());
        let mut ints = tally.ints;
        while let Some((int, end)) = self.scanner.short_int(at) {
            ints.note(int.into());
            column.store.push(i64::from(int).to_ne_bytes());
            at = end;
        }
        let count = column.len() - start;
        (tally.ints, tally.values) = (ints, tally.values + count as u64);
        (at, count)
    }

    #[inline(always)]
    fn floats(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        at: usize,
    ) -> Option<(usize, usize)> {
        let (floats, end) = self.scanner.floats(at, BATCH);
        let (count, tally) = (floats.len(), &mut self.tallies[reader.tally]);
        tally.values += count as u64;
        tally.has_number = tally.has_number || floats.clone().any(|float| !float.is_nan());
        column.store.push_all(floats.map(f64::to_ne_bytes));
        (count > 0).then_some((end, count))
    }

    /// A list or a set that is skipped, but for any item that the path leads through.
    #[inline(never)]
    fn passed_items(&mut self, items: &Items, column: &mut Column, at: usize) -> Option<usize> {
        let position = std::cell::Cell::new(0);
        self.batches(
            at,
            items.closers(),
            |this, at| this.is_single(items.reader_at(position.get()), at, op::APPEND),
            |this, at| {
                let reader = items.reader_at(position.replace(position.get() + 1));
                Some((this.value(reader, column, at)?, 1))
            },
        )
    }

    #[inline(always)]
    pub(super) fn entries(
        &mut self,
        reader: &Reader,
        entries: &Entries,
        column: &mut Column,
        at: usize,
    ) -> Option<usize> {
        match &entries.others {
            None => self.fields(reader, entries, column, at),
            Some(others) => self.passed_entries((entries, others), column, at),
        }
    }

    /// Whether one entry seems to be at `at`, and SETITEM after it.
    #[inline(always)]
    fn is_single_entry(&mut self, entries: &Entries, at: usize) -> bool {
        if self.scanner.opcode(at) == op::MARK {
            return false;
        }
        let Some((key, end)) = self.scanner.peek(|scanner| scanner.atom(at)) else {
            return false;
        };
        let text = key.text().filter(|text| text.len() <= LONGEST_KEY);
        let known = text.and_then(|key| {
            entries
                .keys
                .find(&self.scanner.input[key.start..], key.len(), 0)
        });
        // The value may refer to the memo, which then needs the key. So a known key is trusted.
        known.is_some()
            || (entries.others.as_ref())
                .is_some_and(|others| self.is_single(others, end, op::SETITEM))
    }

    /// A dict as a row of a struct.
    #[inline(never)]
    fn fields(
        &mut self,
        reader: &Reader,
        entries: &Entries,
        column: &mut Column,
        at: usize,
    ) -> Option<usize> {
        let (row, children) = (column.len(), &mut column.children[..]);
        let (mut position, mut next, mut is_reordered, mut seen) = (0, 0, false, 0_u64);
        let end = self.batches(
            at,
            (Some(op::SETITEM), op::SETITEMS),
            |this, at| this.is_single_entry(entries, at),
            |this, at| {
                let ((rest, len), at) = this.scanner.text(at)?;
                this.budget.spend(len as u64).ok()?;
                let (index, field) = entries.keys.find(rest, len, next)?;
                let child = Some(&mut children[index]).filter(|child| child.len() == row)?;
                let tally = &mut this.tallies[field.tally];
                (tally.keys, tally.position) = (tally.keys + 1, tally.position.max(position));
                is_reordered |= index < next;
                seen |= 1_u64.unbounded_shl(index as u32);
                (position, next) = (position + 1, index + 1);
                Some((this.value(field, child, at)?, 1))
            },
        )?;
        if position < children.len() {
            self.missing(children, row, (seen, entries.fixed))?;
        }
        let tally = &mut self.tallies[reader.tally];
        tally.values += 1;
        tally.reordered += u64::from(is_reordered);
        column.store.len += 1;
        Some(end)
    }

    /// Appends a null to each child without a value for `row`. Those of one layout go together, so
    /// that the processor need not guess which is next.
    #[inline(never)]
    fn missing(
        &mut self,
        children: &mut [Column],
        row: usize,
        (seen, fixed): (u64, u64),
    ) -> Option<()> {
        let (first, rest) = children.split_at_mut(children.len().min(u64::BITS as usize));
        let missing = !seen & u64::MAX.unbounded_shr(u64::BITS - first.len() as u32);
        for mut bits in [missing & fixed, missing & !fixed] {
            while bits != 0 {
                self.null(&mut first[bits.trailing_zeros() as usize])?;
                bits &= bits - 1;
            }
        }
        let mut rest = rest.iter_mut().filter(|child| child.len() == row);
        rest.try_for_each(|child| self.null(child))
    }

    /// A dict that is skipped, but for any value that the path leads through.
    #[inline(never)]
    fn passed_entries(
        &mut self,
        (entries, others): (&Entries, &Reader),
        column: &mut Column,
        at: usize,
    ) -> Option<usize> {
        let (mut next, mut is_followed) = (0, false);
        self.batches(
            at,
            (Some(op::SETITEM), op::SETITEMS),
            |this, at| this.is_single_entry(entries, at),
            |this, at| {
                let (reader, at) = match this.scanner.text(at) {
                    Some(((rest, len), end)) => match entries.keys.find(rest, len, next) {
                        Some((index, reader)) => {
                            next = index + 1;
                            (reader, end)
                        }
                        None => {
                            this.budget.spend(len as u64).ok()?;
                            extend_by_start(this.skipped, rest, len);
                            this.skipped.push(0);
                            (others, end)
                        }
                    },
                    None => (others, this.skip_atom(at)?),
                };
                // Of a key that comes twice, only the later would count.
                if reader.role != Role::Skip && std::mem::replace(&mut is_followed, true) {
                    return None;
                }
                Some((this.value(reader, column, at)?, 1))
            },
        )
    }
}

impl Items {
    /// The opcodes that add one item, which a set lacks, and a batch of them.
    #[inline(always)]
    fn closers(&self) -> (Option<u8>, u8) {
        match self.opener {
            op::EMPTY_LIST => (Some(op::APPEND), op::APPENDS),
            _ => (None, op::ADDITEMS),
        }
    }
}
