//! Tells an `_options.Reporter` what a job has lost, so that it can warn and give the report.

use arrow_array::RecordBatch;
use arrow_pickle::unpack::{Loss, LossKind, Report};
use arrow_schema::Schema;
use pyo3::prelude::*;

use crate::arrow::export_reader;
use crate::error::{Error, Result, exception};

/// What a job has lost, when it is about to hand out a batch or is done.
pub(crate) enum Losses<'a> {
    /// The report of all rows so far.
    Report(&'a Report),
    /// The errors of the cells that have become null since the last time.
    BadCells(Vec<arrow_pickle::Error>),
}

pub(crate) fn tell(reporter: &Bound<'_, PyAny>, losses: Losses<'_>, is_done: bool) -> Result<()> {
    let exception = |error| exception(reporter.py(), error);
    let report = match &losses {
        Losses::Report(report) => report,
        Losses::BadCells(errors) => {
            let first = errors.first().map(exception).transpose()?;
            reporter.call_method1("add_bad_cells", (errors.len(), first, is_done))?;
            return Ok(());
        }
    };
    let parts = |loss: Loss<'_>| {
        (
            loss.path().to_owned(),
            loss.kind().to_string(),
            loss.count(),
        )
    };
    if is_done {
        let all = Vec::from_iter(report.losses().map(parts));
        reporter.call_method1("give_report", (report.rows(), all, report.to_string()))?;
    }
    // Bad cells have a warning of their own.
    let lost = report.losses().filter(|loss| loss.kind().is_value_loss());
    let (bad, lost): (Vec<_>, Vec<_>) = lost.partition(|loss| loss.kind() == LossKind::BadCell);
    let bad: u64 = bad.iter().map(Loss::count).sum();
    let first = report.first_error().map(exception).transpose()?;
    let lost = Vec::from_iter(lost.into_iter().map(parts));
    reporter.call_method1("set_totals", (bad, first, lost, is_done))?;
    Ok(())
}

/// A pyarrow reader of `rows` that tells of their `losses` before each batch, and at the end.
pub(crate) fn reporting<'py, R, E: Into<Error>>(
    schema: &Schema,
    rows: R,
    job: &Bound<'py, PyAny>,
    losses: fn(&mut R) -> Losses<'_>,
) -> Result<Bound<'py, PyAny>>
where
    R: Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
{
    let (reporter, mut open) = (job.call_method0("reporter")?.unbind(), Some(rows));
    let mut next = move || -> Result<_> {
        // The end, or any error, leaves the reader closed.
        let Some(mut rows) = open.take() else {
            return Ok(None);
        };
        let batch = rows.next().transpose().map_err(E::into)?;
        Python::attach(|py| tell(reporter.bind(py), losses(&mut rows), batch.is_none()))?;
        open = batch.is_some().then_some(rows);
        Ok(batch)
    };
    export_reader(
        job.py(),
        schema,
        std::iter::from_fn(move || next().transpose()),
    )
}
