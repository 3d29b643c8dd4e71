//! Fills native arrays from cells, under one type of a plan.

mod arrays;
mod column;
mod containers;
mod direct;
mod losses;
mod scalars;
mod store;
mod walk;

use arrow_array::ArrayRef;

use self::column::{Column, Target};
use self::direct::Direct;
use self::walk::{Place, Scratch, Walk};
use super::options::Options;
use super::path::ValuePath;
use super::report::{LossKind, Report};
use super::scout::{Found, Scout};
use super::types::Type;
use crate::PickledObjectArray;
use crate::error::{Error, ErrorKind, OnError, Result};
use crate::pickle::Decoder;

/// After this many cells, the buffers get the room that the rest will probably need.
const SAMPLE_ROWS: usize = 32;

type Counts = [u64; LossKind::ALL.len()];

/// Turns arrays of cells into native arrays of one type, and counts what that loses.
pub(super) struct Filler {
    root: Column,
    decoder: Decoder,
    /// The shortcut for whole cells, and that for a path.
    direct: Option<Direct>,
    scout: Option<Scout>,
    scratch: Scratch,
    on_error: OnError,
    /// The part of each cell to take.
    path: ValuePath,
    /// Whether a value that does not fit is null, whatever a bad cell does.
    pub(super) misfit_is_null: bool,
    /// The path of each column of the tree, and what it has lost.
    paths: Vec<String>,
    losses: Vec<Counts>,
    first_error: Option<Error>,
}

impl Filler {
    /// `name` starts the paths in a report.
    pub(super) fn try_new(
        name: String,
        target: &Type,
        path: ValuePath,
        options: &Options,
    ) -> Result<Self> {
        let mut paths = Vec::new();
        let root = Column::new(target, &target.to_field("")?, name, &mut paths);
        // JSON and pickles are written from a graph.
        let needs_graph = matches!(root.target, Target::Json | Target::Pickle);
        let mut scratch = Scratch::default();
        scratch.members_as_values = options.members_as_values;
        Ok(Self {
            root,
            decoder: options.decoder(),
            direct: Direct::new(options.limits)
                .filter(|_| !options.is_plain && path == ValuePath::new()),
            scout: Scout::new(&path, options).filter(|_| !needs_graph),
            scratch,
            on_error: options.on_error,
            path,
            misfit_is_null: false,
            losses: vec![Counts::default(); paths.len()],
            paths,
            first_error: None,
        })
    }

    /// A value for each cell, or `None` if the cells before the last expand to over `room` bytes.
    pub(super) fn fill(
        &mut self,
        objects: &PickledObjectArray,
        room: u64,
    ) -> Result<Option<ArrayRef>> {
        self.scratch.only_str = self.misfit_is_null;
        if self.direct.is_none() {
            return self.fill_rows(objects, room);
        }
        // The shortcut leaves it to the finished arrays to check text, so a fault may be its own,
        // or come after one that it has let by. The plain way tells, and takes over.
        let before = (self.losses.clone(), self.first_error.clone());
        self.fill_rows(objects, room).or_else(|_| {
            (self.losses, self.first_error) = before;
            self.direct = None;
            self.fill_rows(objects, room)
        })
    }

    fn fill_rows(&mut self, objects: &PickledObjectArray, room: u64) -> Result<Option<ArrayRef>> {
        self.root.clear();
        let mut used = 0_u64;
        for (row, cell) in objects.iter_bytes().enumerate() {
            if used > room {
                return Ok(None);
            }
            if row == SAMPLE_ROWS && used.saturating_mul((objects.len() / row) as u64) < 1 << 30 {
                let times = objects.len() / row;
                self.root
                    .each(&mut |column| column.store.reserve_times(times + times / 16));
            }
            let spent = match cell.map(|cell| self.cell(cell)) {
                Some(Ok(Some(spent))) => spent,
                Some(Err(error)) => self.tolerate(error, row).and_then(|()| self.null())?,
                None | Some(Ok(None)) => self.null().map_err(|error| error.at_row(row))?,
            };
            used = used.saturating_add(spent);
        }
        self.root.each(&mut |column| {
            if column.is_renamed {
                self.losses[column.id][LossKind::Renamed as usize] +=
                    (column.len() - column.store.null_count()) as u64;
            }
        });
        self.root.finish().map(Some)
    }

    /// Appends one cell and gives what that cost, unless it lacks the path.
    #[inline]
    fn cell(&mut self, cell: &[u8]) -> Result<Option<u64>> {
        let direct = self
            .direct
            .as_mut()
            .and_then(|direct| direct.fill(&mut self.root, cell, &mut self.scratch));
        let spent = if direct.is_some() {
            direct
        } else if let Some(spent) = self.scouted_cell(cell) {
            spent
        } else {
            self.plain_cell(cell)?
        };
        for &(column, kind) in &self.scratch.losses {
            self.losses[column][kind as usize] += 1;
        }
        Ok(spent)
    }

    /// As [`plain_cell`](Self::plain_cell), or `None` with nothing appended.
    #[inline]
    fn scouted_cell(&mut self, cell: &[u8]) -> Option<Option<u64>> {
        self.scout.as_mut()?.find(cell, |found| {
            self.scratch.losses.clear();
            let Found::Scalar(item) = found else {
                return Some(None);
            };
            // What the plain way has beyond this budget pays for its visit to the value.
            let mut walk = Walk {
                budget: self.decoder.limits().budget(0),
                scratch: &mut self.scratch,
            };
            let (row, outer, id) = (self.root.len(), None, None);
            let appended = walk.item(&mut self.root, item, Place { outer, id });
            appended.inspect_err(|_| self.root.truncate(row)).ok()?;
            Some(Some(walk.budget.spent()))
        })
    }

    #[inline(never)]
    fn plain_cell(&mut self, cell: &[u8]) -> Result<Option<u64>> {
        let graph = self.decoder.decode(cell)?;
        if let Some(direct) = &mut self.direct {
            direct.learn(&graph);
        }
        self.scratch.losses.clear();
        let mut walk = Walk {
            budget: graph.budget(),
            scratch: &mut self.scratch,
        };
        if !graph.trailing_bytes().is_empty() && self.path == ValuePath::new() {
            walk.lose(&self.root, LossKind::TrailingBytes);
        }
        let filled = self
            .path
            .follow(graph.root(), |part| walk.part(&mut self.root, part, None));
        let found = filled
            .transpose()
            .map_err(|error| self.path.locate(error))?;
        Ok(found.map(|()| walk.budget.spent()))
    }

    /// Appends a null row. One of a fixed shape takes room, which the plan alone decides.
    fn null(&mut self) -> Result<u64> {
        self.decoder
            .limits()
            .budget(0)
            .spend(self.root.null_bytes)?;
        self.root.push_nulls(1);
        Ok(self.root.null_bytes)
    }

    #[cold]
    fn tolerate(&mut self, error: Error, row: usize) -> Result<()> {
        self.root.truncate(row);
        if self.misfit_is_null && error.kind() == ErrorKind::Mismatch {
            return Ok(());
        }
        if self.on_error == OnError::Fail {
            return Err(error.at_row(row));
        }
        self.losses[self.root.id][LossKind::BadCell as usize] += 1;
        self.first_error.get_or_insert(error.at_row(row));
        Ok(())
    }

    /// Why the first bad cell since the last call was bad.
    pub(super) fn take_error(&mut self) -> Option<Error> {
        self.first_error.take()
    }

    /// Adds to `report` what has been lost since the last call.
    pub(super) fn take_losses(&mut self, report: &mut Report) {
        for (path, counts) in self.paths.iter().zip(&mut self.losses) {
            let counts = LossKind::ALL.into_iter().zip(std::mem::take(counts));
            for (kind, count) in counts.filter(|(_, count)| *count > 0) {
                *report.losses.entry((kind, path.clone())).or_default() += count;
            }
        }
    }
}
