//! Tells a `_options.Job` what it has lost: as warnings, and at the end as a report.

use arrow_pickle::unpack::{Loss, LossKind, Report};
use pyo3::prelude::*;

use crate::error::{Result, exception};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    /// A batch is about to be handed out.
    Partway,
    Done,
}

/// A stream may be abandoned, so it warns before the first batch that has each kind of loss at
/// each path. Any job warns at its end, unless the last warning already gave the totals.
pub(crate) struct Reporter {
    job: Py<PyAny>,
    is_stream: bool,
    warned_of_losses: Tally,
    warned_of_bad_cells: Tally,
    bad_cells: u64,
    first_bad_cell: Option<arrow_pickle::Error>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    kinds: usize,
    values: u64,
}

impl Reporter {
    pub(crate) fn new(job: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            job: job.clone().unbind(),
            is_stream: job.getattr("is_stream")?.extract()?,
            warned_of_losses: Tally::default(),
            warned_of_bad_cells: Tally::default(),
            bad_cells: 0,
            first_bad_cell: None,
        })
    }

    /// Takes the report of all rows so far.
    pub(crate) fn report(&mut self, report: &Report, progress: Progress) -> Result<()> {
        if progress == Progress::Done {
            let losses = Vec::from_iter(report.losses().map(parts));
            let args = (report.rows(), losses, report.to_string());
            Python::attach(|py| self.job.call_method1(py, "give_report", args).map(drop))?;
        }
        // Bad cells have a warning of their own.
        let lost = report.losses().filter(|loss| loss.kind().is_value_loss());
        let (bad, lost): (Vec<_>, Vec<_>) = lost.partition(|loss| loss.kind() == LossKind::BadCell);
        self.bad_cells = bad.iter().map(Loss::count).sum();
        self.first_bad_cell = report.first_error().cloned();
        self.warn_of_bad_cells(progress)?;

        let tally = Tally {
            kinds: lost.len(),
            values: lost.iter().map(Loss::count).sum(),
        };
        if self.is_due(self.warned_of_losses, tally, progress) {
            self.warned_of_losses = tally;
            let args = (Vec::from_iter(lost.into_iter().map(parts)),);
            Python::attach(|py| {
                self.job
                    .call_method1(py, "give_value_losses", args)
                    .map(drop)
            })?;
        }
        Ok(())
    }

    /// Takes the errors of the cells that have become null since the last call.
    pub(crate) fn add_bad_cells(
        &mut self,
        errors: Vec<arrow_pickle::Error>,
        progress: Progress,
    ) -> Result<()> {
        self.bad_cells += errors.len() as u64;
        self.first_bad_cell = self.first_bad_cell.take().or(errors.into_iter().next());
        self.warn_of_bad_cells(progress)
    }

    fn warn_of_bad_cells(&mut self, progress: Progress) -> Result<()> {
        let tally = Tally {
            kinds: usize::from(self.bad_cells > 0),
            values: self.bad_cells,
        };
        if !self.is_due(self.warned_of_bad_cells, tally, progress) {
            return Ok(());
        }
        self.warned_of_bad_cells = tally;
        Python::attach(|py| {
            let first = self.first_bad_cell.as_ref().map(|e| exception(py, e));
            let args = (self.bad_cells, first.transpose()?);
            self.job.call_method1(py, "give_bad_cells", args)?;
            Ok(())
        })
    }

    fn is_due(&self, warned_of: Tally, now: Tally, progress: Progress) -> bool {
        match progress {
            Progress::Partway => self.is_stream && now.kinds > warned_of.kinds,
            Progress::Done => now.values > warned_of.values,
        }
    }
}

fn parts(loss: Loss<'_>) -> (String, String, u64) {
    (
        loss.path().to_owned(),
        loss.kind().to_string(),
        loss.count(),
    )
}
