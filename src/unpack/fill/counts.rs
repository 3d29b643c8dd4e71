//! What the columns of a tree have lost, and which kinds their mixed values had.

use super::append::Scratch;
use super::column::Names;
use crate::error::Error;
use crate::unpack::report::{LossKind, Report};

pub(super) struct Counts {
    names: Names,
    /// How often each column has had each kind of loss, at the index of that kind.
    losses: Vec<[Option<(LossKind, u64)>; LossKind::COUNT]>,
    /// For each kind among mixed values, how many have come and the row of the first.
    kinds: Vec<(u64, usize)>,
    /// Why the first bad cell was bad.
    pub(super) first_error: Option<Error>,
}

impl Counts {
    pub(super) fn new(names: Names) -> Self {
        Self {
            losses: vec![[None; LossKind::COUNT]; names.paths.len()],
            kinds: vec![(0, 0); names.kinds.len()],
            names,
            first_error: None,
        }
    }

    #[inline]
    pub(super) fn lose(&mut self, column: usize, kind: LossKind, count: u64) {
        if count > 0 {
            self.losses[column][kind as usize]
                .get_or_insert((kind, 0))
                .1 += count;
        }
    }

    /// Takes in what `scratch` has noted, with a row for each of its kinds.
    #[inline]
    pub(super) fn add(&mut self, scratch: &Scratch, rows: impl Iterator<Item = usize>) {
        for &(column, kind) in &scratch.losses {
            self.lose(column, kind, 1);
        }
        for (&kind, row) in scratch.kinds.iter().zip(rows) {
            let (count, first_row) = &mut self.kinds[kind];
            *first_row = if *count == 0 { row } else { *first_row };
            *count += 1;
        }
    }

    /// Moves the losses and the kinds to `report`.
    pub(super) fn take(&mut self, report: &mut Report) {
        for ((column, name), seen) in self.names.kinds.iter().zip(&mut self.kinds) {
            let (count, first_row) = std::mem::take(seen);
            report.note_kind(&self.names.paths[*column], name, count, first_row);
        }
        for (path, counts) in self.names.paths.iter().zip(&mut self.losses) {
            let counts = counts.iter_mut().filter_map(Option::take);
            counts.for_each(|(kind, count)| report.note(kind, path, count));
        }
    }
}
