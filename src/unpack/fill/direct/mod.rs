//! The direct path: from the opcodes of a cell to the columns, with no graph between.
//!
//! It knows the opcodes of atoms, lists, sets and dicts, and no Python type. Any other value it
//! learns as a *form* from a cell that it has failed on: the opcodes that stay the same, the holes
//! between them, and what the general path did with it. A cell that it cannot read to the end leaves
//! no trace and goes the general way, so every error comes from there.

mod containers;
mod effect;
mod forms;
mod holes;
mod insert;
mod keys;
mod learn;
mod pace;
mod read;
mod reader;
mod summary;
mod tensors;
#[cfg(all(test, feature = "parquet"))]
mod tests;

use std::ops::Range;

use self::learn::{Learnt, MOST_LITERAL};
use self::pace::Pace;
use self::read::Reading;
use self::reader::Reader;
use self::summary::{Collector, Tally};
use super::append::Scratch;
use super::column::Column;
use super::counts::Counts;
use crate::PickledObjectArray;
use crate::limits::Limits;
use crate::pickle::{Atom, Scanner};
use crate::unpack::infer::node::Node;
use crate::unpack::path::ValuePath;
use crate::unpack::provenance::Null;
use crate::unpack::report::LossKind;

/// A failure goes back to the start of its stretch of cells. That has at least so many, unless they
/// expand to so many bytes.
const STRETCH_ROWS: usize = 16;
const STRETCH_BYTES: u64 = 1 << 20;
/// Skipped text is checked when there is this much.
const SKIPPED_BYTES: usize = 8 << 10;

pub(super) struct Direct {
    root: Reader,
    learnt: Learnt,
    pace: Pace,
    limits: Limits,
    /// No cell up to this size can be past the limits on depth and on nodes.
    longest: usize,
    /// The tallies at the start of the current stretch.
    saved: Vec<Tally>,
    atoms: Vec<Atom>,
    skipped: Vec<u8>,
    /// For each of the stretch's [`Scratch::kinds`], its row.
    kind_rows: Vec<usize>,
    batch: Batch,
}

/// What has been read of the current batch.
#[derive(Default)]
struct Batch {
    cells: usize,
    nulls: u64,
    has_bad_text: bool,
}

/// Where the cells go.
pub(super) struct Output<'a> {
    pub(super) root: &'a mut Column,
    pub(super) path: &'a ValuePath,
    pub(super) scratch: &'a mut Scratch,
    pub(super) counts: &'a mut Counts,
    pub(super) summarises: bool,
}

/// How far a stretch has come.
struct Stretch {
    end: usize,
    nulls: u64,
    /// About what its cells have expanded to.
    bytes: u64,
    /// Where in the cell at `end` it has failed.
    failure: Option<usize>,
}

impl Direct {
    pub(super) fn new(root: &Column, path: &ValuePath, limits: Limits) -> Self {
        let mut learnt = Learnt::new(limits);
        // Each level takes a byte. Without a path, only literals nest deeper than the columns do.
        let deepest = match path.is_empty() && limits.max_depth() > MOST_LITERAL + 100 {
            true => usize::MAX,
            false => limits.max_depth(),
        };
        Self {
            root: learnt.reader(path.role_at(0), root, 0),
            learnt,
            pace: Pace::default(),
            limits,
            longest: deepest.min(limits.max_nodes() / 8),
            saved: Vec::new(),
            atoms: Vec::new(),
            skipped: Vec::new(),
            kind_rows: Vec::new(),
            batch: Batch::default(),
        }
    }

    /// Comes before each batch.
    pub(super) fn begin(&mut self, root: &Column, path: &ValuePath) {
        if self.pace.is_stale {
            *self = Self::new(root, path, self.limits);
        }
        self.learnt.tallies.fill(Tally::default());
        self.skipped.clear();
        self.batch = Batch::default();
    }

    /// Appends some cells from `start` on. Gives how many, and about what they have expanded to.
    /// With none, the cell at `start` is for the general path.
    #[inline]
    pub(super) fn fill<'a>(
        &mut self,
        (objects, start): (&'a PickledObjectArray, usize),
        scanner: &mut Scanner<'a>,
        output: &mut Output<'_>,
    ) -> (usize, u64) {
        if self.pace.rests() {
            return (0, 0);
        }
        // The more tallies there are to save, the rarer that is.
        let tallies = self.learnt.tallies.len();
        let rows = start..objects.len().min(start + STRETCH_ROWS + 2 * tallies);
        self.saved.clone_from(&self.learnt.tallies);
        let skipped = self.skipped.len();
        let mut stretch = self.read((objects, rows), scanner, output);
        let failure = stretch.failure;
        while stretch.failure.is_some() {
            // The cells before the failure are read again, which is cheaper than saving after each.
            self.learnt.tallies.clone_from(&self.saved);
            self.skipped.truncate(skipped);
            output.root.truncate(start);
            stretch = self.read((objects, start..stretch.end), scanner, output);
        }
        let cells = stretch.end - start;
        (output.counts).add(output.scratch, self.kind_rows.iter().copied());
        (self.batch.cells, self.batch.nulls) =
            (self.batch.cells + cells, self.batch.nulls + stretch.nulls);
        if self.skipped.len() > SKIPPED_BYTES {
            self.check_skipped();
        }
        self.pace.succeed(cells);
        if let Some(reached) = failure
            && let Some(cell) = objects.cell(stretch.end)
        {
            output.scratch.forget_cell();
            let learn = || self.learnt.learn(&mut self.root, (cell, reached), output);
            self.pace.fail(cell.len(), tallies, learn);
            if cells == 0 {
                self.pace.rests();
            }
        }
        (cells, stretch.bytes)
    }

    #[inline(never)]
    fn read<'a>(
        &mut self,
        (objects, rows): (&'a PickledObjectArray, Range<usize>),
        scanner: &mut Scanner<'a>,
        output: &mut Output<'_>,
    ) -> Stretch {
        output.scratch.forget_cell();
        output.scratch.step = 0;
        self.kind_rows.clear();
        self.atoms.clear();
        let mut reading = Reading {
            scanner: std::mem::take(scanner),
            tallies: &mut self.learnt.tallies,
            templates: &mut self.learnt.templates,
            scratch: output.scratch,
            atoms: &mut self.atoms,
            skipped: &mut self.skipped,
            budget: self.limits.budget(0),
            summarises: output.summarises,
            reached: 0,
        };
        // What a reader does not pay for is less than half of a budget, and the rest at most doubles.
        let limits = (self.limits).with_max_expansion(self.limits.max_expansion() / 4);
        let mut stretch = Stretch {
            end: rows.start,
            nulls: 0,
            bytes: 0,
            failure: None,
        };
        while stretch.end < rows.end && stretch.bytes < STRETCH_BYTES {
            let (row, root, cell) = (stretch.end, &mut *output.root, objects.cell(stretch.end));
            let len = cell.map_or(0, <[u8]>::len);
            (reading.budget, reading.reached) = (limits.budget(len / 8), 0);
            let read = match cell {
                Some(cell) if len < self.longest => reading.cell(&self.root, root, cell),
                Some(_) => None,
                None => {
                    stretch.nulls += 1;
                    if !root.null.loads_as_none() {
                        (reading.scratch.losses).push((root.id, LossKind::MissingValue));
                    }
                    Some(())
                }
            };
            // A cell that lacks the path is null.
            if read.is_none() || (root.len() <= row && reading.null(root).is_none()) {
                stretch.failure = Some(reading.reached);
                break;
            }
            if reading.scratch.kinds.len() > self.kind_rows.len() {
                self.kind_rows.resize(reading.scratch.kinds.len(), row);
            }
            stretch.bytes += reading.budget.spent() + 8 * len as u64;
            stretch.end += 1;
        }
        *scanner = reading.scanner;
        stretch
    }

    fn check_skipped(&mut self) {
        self.batch.has_bad_text |= simdutf8::basic::from_utf8(&self.skipped).is_err();
        self.skipped.clear();
    }

    /// Comes after each batch. Counts its losses, and gives what observing its cells would have given.
    /// `None` if skipped text was not UTF-8. Making the arrays checks the text of the columns.
    pub(super) fn end(&mut self, output: &mut Output<'_>) -> Option<Node> {
        self.check_skipped();
        let mut node = Node::default();
        node.note_nulls(self.batch.nulls, Null::Cell);
        if self.batch.cells > 0 {
            let mut collector = Collector {
                tallies: &mut self.learnt.tallies,
                counts: output.counts,
            };
            node.merge(collector.node(&self.root, output.root));
        }
        (!self.batch.has_bad_text).then_some(node)
    }

    /// Whether any cell of the last batch was read here. If so, the general path has to fill it again.
    pub(super) fn give_up(&mut self) -> bool {
        self.pace.give_up(self.batch.cells);
        self.batch.cells > 0
    }
}

impl<'a> Reading<'_, 'a> {
    #[inline(always)]
    fn cell(&mut self, reader: &Reader, root: &mut Column, cell: &'a [u8]) -> Option<()> {
        let start = self.scanner.start(cell)?;
        let end = self.value(reader, root, start)?;
        self.scanner.stops(end).then_some(())
    }
}
