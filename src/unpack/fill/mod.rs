//! Fills native arrays from cells, under one type of a plan.

mod append;
mod arrays;
mod column;
mod containers;
mod kinds;
mod losses;
mod packed;
mod records;
mod scalars;
mod store;
mod tally;

use arrow_array::ArrayRef;

use self::append::{Appender, Scratch};
use self::column::{Column, Names};
pub(super) use self::scalars::unscaled;
use super::classes::Classes;
use super::infer::ColumnSummary;
use super::item::Part;
use super::options::Options;
use super::path::ValuePath;
use super::provenance::Provenance;
use super::report::{LossKind, Report};
use super::types::Type;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::walk::Walk;
use crate::{Cell, CellReader, PickledObjectArray};

/// After this many cells, the buffers get the room that the rest will probably need.
const SAMPLE_ROWS: usize = 32;

/// How often a column has had each kind of loss, at the index of that kind.
#[derive(Clone, Default)]
struct Counts([Option<(LossKind, u64)>; LossKind::COUNT]);

impl Counts {
    #[inline]
    fn add(&mut self, kind: LossKind, count: u64) {
        self.0[kind as usize].get_or_insert((kind, 0)).1 += count;
    }
}

/// Turns arrays of cells into native arrays of one type, and counts what that loses.
pub(super) struct Filler {
    root: Column,
    reader: CellReader,
    scratch: Scratch,
    /// Whether the columns' tallies can stand in for observing the cells.
    has_tallies: bool,
    /// The part of each cell to take.
    path: ValuePath,
    /// Whether a value that does not fit is null, whatever a bad cell does.
    pub(super) misfit_is_null: bool,
    names: Names,
    /// What each column of the tree has lost.
    losses: Vec<Counts>,
    /// For each kind among mixed values, how many have come and the row of the first.
    kinds: Vec<(u64, usize)>,
    first_error: Option<Error>,
}

impl Filler {
    /// `name` starts the paths in a report. A plan of types alone has no `python`.
    pub(super) fn try_new(
        name: String,
        (target, python): (&Type, Option<&Provenance>),
        path: ValuePath,
        options: &Options,
    ) -> Result<Self> {
        let (mut names, mut scratch) = (Names::default(), Scratch::default());
        let planned = (target, python.unwrap_or(Provenance::NOTHING));
        let root = Column::new(planned, &target.to_field("")?, (name, 0), &mut names);
        (scratch.options, scratch.has_provenance) = (options.clone(), python.is_some());
        Ok(Self {
            root,
            reader: options.cell_reader(),
            scratch,
            has_tallies: tally::is_complete(target) && !options.has_no_shortcuts,
            path,
            misfit_is_null: false,
            losses: vec![Counts::default(); names.paths.len()],
            kinds: vec![(0, 0); names.kinds.len()],
            names,
            first_error: None,
        })
    }

    /// A value for each cell, or `None` if the cells before the last expand to over `room` bytes.
    ///
    /// A `summary` takes in the cells on the way, which saves decoding them for inference.
    pub(super) fn fill(
        &mut self,
        objects: &PickledObjectArray,
        room: u64,
        summary: Option<&mut ColumnSummary>,
    ) -> Result<Option<ArrayRef>> {
        self.scratch.only_str = self.misfit_is_null;
        self.root.clear();
        let options = self.scratch.options.clone();
        let mut seen = ColumnSummary::default();
        let is_tallied = summary.is_some() && self.has_tallies;
        // A cell that fails halfway leaves a part of itself in the tallies.
        let (mut used, mut is_spoiled) = (0_u64, false);
        for (row, cell) in objects.iter().enumerate() {
            if used > room {
                return Ok(None);
            }
            if row == SAMPLE_ROWS && used.saturating_mul((objects.len() / row) as u64) < 1 << 30 {
                let times = objects.len() / row;
                self.root
                    .each(&mut |column| column.store.reserve_times(times + times / 16));
            }
            let mut is_seen = false;
            let filled = self.reader.read(cell, |value| {
                is_seen = is_tallied
                    || summary.is_none()
                    || seen
                        .observe(Budget::of(value), Part::Value(value), &options)
                        .is_ok();
                self.scratch.step = is_tallied.into();
                let path = (&self.path, &*options.classes);
                let appended = append(&mut self.root, value, path, &mut self.scratch);
                is_spoiled |= appended.is_err();
                match appended {
                    Err(error) if self.misfit_is_null && error.kind() == ErrorKind::Mismatch => {
                        Ok(None)
                    }
                    appended => appended,
                }
            })?;
            if !is_seen {
                seen.note_null();
            }
            let spent = match filled {
                Cell::Value(Some(spent)) => {
                    for &(column, kind) in &self.scratch.losses {
                        self.losses[column].add(kind, 1);
                    }
                    for &kind in &self.scratch.kinds {
                        let (count, first_row) = &mut self.kinds[kind];
                        *first_row = if *count == 0 { row } else { *first_row };
                        *count += 1;
                    }
                    spent
                }
                Cell::Null if !self.root.null.loads_as_none() => {
                    self.losses[self.root.id].add(LossKind::MissingValue, 1);
                    self.null(row)?
                }
                Cell::Null | Cell::Value(None) => self.null(row)?,
                Cell::Bad(error) => {
                    self.losses[self.root.id].add(LossKind::BadCell, 1);
                    self.first_error.get_or_insert(error);
                    self.null(row)?
                }
            };
            used = used.saturating_add(spent);
        }
        match summary {
            Some(summary) if is_tallied && is_spoiled => {
                summary.update(objects, &options, |_| {})?
            }
            Some(summary) => {
                if is_tallied {
                    seen.add(self.root.take_node());
                }
                summary.begin(&options);
                summary.merge(seen);
            }
            None => {}
        }
        self.root.each(&mut |column| {
            if column.is_renamed {
                let values = column.len() - column.store.null_count();
                self.losses[column.id].add(LossKind::Renamed, values as u64);
            }
        });
        self.root.finish().map(Some)
    }

    /// Makes `row` null in place of whatever it has got, and gives the room that this takes.
    fn null(&mut self, row: usize) -> Result<u64> {
        let mut budget = self.scratch.options.policy.limits().budget(0);
        (budget.spend(self.root.null_bytes)).map_err(|error| error.at_row(row))?;
        self.root.truncate(row);
        self.root.push_nulls(1);
        Ok(self.root.null_bytes)
    }

    /// Why the first bad cell since the last call was bad.
    pub(super) fn take_error(&mut self) -> Option<Error> {
        self.first_error.take()
    }

    /// Adds to `report` what has been lost since the last call.
    pub(super) fn take_losses(&mut self, report: &mut Report) {
        for ((column, name), seen) in self.names.kinds.iter().zip(&mut self.kinds) {
            let (count, first_row) = std::mem::take(seen);
            report.note_kind(&self.names.paths[*column], name, count, first_row);
        }
        for (path, counts) in self.names.paths.iter().zip(&mut self.losses) {
            let counts = std::mem::take(counts).0.into_iter().flatten();
            counts.for_each(|(kind, count)| report.note(kind, path, count));
        }
    }
}

/// Appends the part of `cell` at `path` and gives what that cost, unless the cell lacks the path.
#[inline]
fn append(
    root: &mut Column,
    cell: Value<'_>,
    (path, classes): (&ValuePath, &Classes),
    scratch: &mut Scratch,
) -> Result<Option<u64>> {
    scratch.losses.clear();
    scratch.kinds.clear();
    let walk = Walk::new(Budget::of(cell));
    let mut appender = Appender { walk, scratch };
    if !cell.graph().trailing_bytes().is_empty() && path.is_empty() {
        appender.lose(root, LossKind::TrailingBytes);
    }
    let appended = path.follow_named(cell, Some(classes), |part| appender.part(root, part));
    let found = appended.transpose().map_err(|error| path.locate(error))?;
    Ok(found.map(|()| appender.walk.budget.spent()))
}
