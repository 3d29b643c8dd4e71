//! Fills native arrays from cells, under one type of a plan.

mod append;
mod arrays;
mod column;
mod containers;
mod counts;
mod direct;
mod kinds;
mod losses;
mod records;
mod scalars;
mod store;
mod tally;

use arrow_array::ArrayRef;

use self::append::{Appender, Scratch};
use self::column::{Column, Names};
use self::counts::Counts;
use self::direct::{Direct, Output};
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
use crate::pickle::{Scanner, Value};
use crate::python::walk::Walk;
use crate::{Cell, CellReader, PickledObjectArray, PickledObjectScalar};

/// After this many cells, the buffers get the room that the rest will probably need.
const SAMPLE_ROWS: usize = 32;

/// Turns arrays of cells into native arrays of one type, and counts what that loses.
pub(super) struct Filler {
    root: Column,
    reader: CellReader,
    direct: Option<Direct>,
    scratch: Scratch,
    /// Whether the columns' tallies can stand in for observing the cells.
    has_tallies: bool,
    /// The part of each cell to take.
    path: ValuePath,
    counts: Counts,
}

/// What the general path finds out about a batch for inference.
#[derive(Default)]
struct Seen {
    summary: ColumnSummary,
    is_wanted: bool,
    is_tallied: bool,
    /// A cell that fails halfway leaves a part of itself in the tallies.
    is_spoiled: bool,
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
        // A pickle that is written anew shows which of its values are shared, and JSON its cycles.
        // Only a graph knows those.
        let needs_graph =
            target.has(&|part| *part == Type::Pickle) || (*target == Type::Json && path.is_empty());
        let is_direct = !options.has_no_shortcuts && !needs_graph;
        Ok(Self {
            direct: is_direct.then(|| Direct::new(&root, &path, options.policy.limits())),
            root,
            reader: options.cell_reader(),
            scratch,
            has_tallies: tally::is_complete(target) && !options.has_no_shortcuts,
            path,
            counts: Counts::new(names),
        })
    }

    /// Sets whether a value that does not fit is null, whatever a bad cell does.
    pub(super) fn set_misfit_is_null(&mut self, is_null: bool) {
        self.scratch.misfit_is_null = is_null;
        let limits = self.scratch.options.policy.limits();
        self.direct = (self.direct.as_ref()).map(|_| Direct::new(&self.root, &self.path, limits));
    }

    /// A value for each cell, or `None` if those take over `room` bytes.
    ///
    /// A `summary` takes in the cells on the way, which saves decoding them for inference.
    pub(super) fn fill(
        &mut self,
        objects: &PickledObjectArray,
        room: u64,
        mut summary: Option<&mut ColumnSummary>,
    ) -> Result<Option<ArrayRef>> {
        let mut direct = self.direct.take();
        let mut filled = self.fill_by(direct.as_mut(), objects, room, summary.as_deref_mut());
        // The direct path checks its text last, so only the general one knows which fault is the first.
        if filled.is_err() && direct.as_mut().is_some_and(Direct::give_up) {
            self.take_losses(&mut Report::default());
            self.take_error();
            filled = self.fill_by(None, objects, room, summary);
        }
        self.direct = direct;
        filled
    }

    fn fill_by(
        &mut self,
        mut direct: Option<&mut Direct>,
        objects: &PickledObjectArray,
        room: u64,
        summary: Option<&mut ColumnSummary>,
    ) -> Result<Option<ArrayRef>> {
        self.root.clear();
        if let Some(direct) = &mut direct {
            direct.begin(&self.root, &self.path);
        }
        let options = self.scratch.options.clone();
        let mut seen = Seen {
            is_wanted: summary.is_some(),
            is_tallied: summary.is_some() && self.has_tallies,
            ..Seen::default()
        };
        let (mut row, mut unmeasured, mut has_reserved) = (0, 0_u64, false);
        let mut scanner = Scanner::default();
        while row < objects.len() {
            let output = &mut self.output(seen.is_wanted);
            let taken = (direct.as_mut()).map(|d| d.fill((objects, row), &mut scanner, output));
            let (cells, spent) = match taken {
                Some(taken @ (1.., _)) => taken,
                _ => (
                    1,
                    self.cell((objects.value(row), row), &mut seen, &options)?,
                ),
            };
            (row, unmeasured) = (row + cells, unmeasured.saturating_add(spent));
            if unmeasured > room / 8 || row == objects.len() {
                if self.root.size() > room {
                    return Ok(None);
                }
                unmeasured = 0;
            }
            if row >= SAMPLE_ROWS && !std::mem::replace(&mut has_reserved, true) {
                self.root.reserve_times(objects.len() as f64 / row as f64);
            }
        }
        if seen.is_tallied && !seen.is_spoiled {
            seen.summary.add(self.root.take_node());
        }
        if let Some(direct) = direct {
            let node = direct.end(&mut self.output(seen.is_wanted));
            (seen.summary).add(node.ok_or_else(|| Error::malformed("a string is not UTF-8"))?);
        }
        self.root.each(&mut |column| {
            if column.is_renamed {
                let values = column.len() - column.store.null_count();
                (self.counts).lose(column.id, LossKind::Renamed, values as u64);
            }
        });
        let array = self.root.finish()?;
        match summary {
            Some(summary) if seen.is_tallied && seen.is_spoiled => {
                summary.update(objects, &options, |_| {})?
            }
            Some(summary) => {
                summary.begin(&options);
                summary.merge(seen.summary);
            }
            None => {}
        }
        Ok(Some(array))
    }

    #[inline]
    fn output(&mut self, summarises: bool) -> Output<'_> {
        Output {
            root: &mut self.root,
            path: &self.path,
            scratch: &mut self.scratch,
            counts: &mut self.counts,
            summarises,
        }
    }

    /// Appends a cell by way of its graph, and gives what that cost.
    #[inline]
    fn cell(
        &mut self,
        (cell, row): (PickledObjectScalar<'_>, usize),
        seen: &mut Seen,
        options: &Options,
    ) -> Result<u64> {
        let mut is_seen = false;
        let filled = self.reader.read(cell, |value| {
            is_seen = seen.is_tallied
                || !seen.is_wanted
                || (seen
                    .summary
                    .observe(Budget::of(value), Part::Value(value), options))
                .is_ok();
            self.scratch.step = seen.is_tallied.into();
            let path = (&self.path, &*options.classes);
            let appended = append(&mut self.root, value, path, &mut self.scratch);
            seen.is_spoiled |= appended.is_err();
            match appended {
                Err(error)
                    if self.scratch.misfit_is_null && error.kind() == ErrorKind::Mismatch =>
                {
                    Ok(None)
                }
                appended => appended,
            }
        })?;
        if !is_seen {
            seen.summary.note_null();
        }
        match filled {
            Cell::Value(Some(spent)) => {
                self.counts.add(&self.scratch, std::iter::repeat(row));
                return Ok(spent);
            }
            Cell::Null if !self.root.null.loads_as_none() => {
                self.counts.lose(self.root.id, LossKind::MissingValue, 1);
            }
            Cell::Null | Cell::Value(None) => {}
            Cell::Bad(error) => {
                self.counts.lose(self.root.id, LossKind::BadCell, 1);
                self.counts.first_error.get_or_insert(error);
            }
        }
        self.null(row)
    }

    /// Makes `row` null in place of whatever it has got, and gives the room that this takes.
    fn null(&mut self, row: usize) -> Result<u64> {
        let mut budget = self.scratch.options.policy.limits().budget(0);
        (budget.spend(self.root.null_bytes)).map_err(|error| error.at_row(row))?;
        self.root.truncate(row);
        self.root.push_null();
        Ok(self.root.null_bytes)
    }

    /// Why the first bad cell since the last call was bad.
    pub(super) fn take_error(&mut self) -> Option<Error> {
        self.counts.first_error.take()
    }

    /// Adds to `report` what has been lost since the last call.
    pub(super) fn take_losses(&mut self, report: &mut Report) {
        self.counts.take(report);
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
    scratch.forget_cell();
    let walk = Walk::new(Budget::of(cell));
    let mut appender = Appender { walk, scratch };
    if !cell.graph().trailing_bytes().is_empty() && path.is_empty() {
        appender.lose(root, LossKind::TrailingBytes);
    }
    let appended = path.follow_named(cell, Some(classes), |part| appender.part(root, part));
    let found = appended.transpose().map_err(|error| path.locate(error))?;
    Ok(found.map(|()| appender.walk.budget.spent()))
}
