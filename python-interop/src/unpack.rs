//! Plans, and the kernels over Arrow data that Python holds. A `job` is a `_options.Job`.

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_pickle::pack::{PackReader, Packer};
use arrow_pickle::unpack::{self, Extractor, Loss, LossKind, PathCheck, Report, UnpackReader};
use arrow_pickle::{PickledObjectArray, bindings};
use pyo3::prelude::*;

use crate::arrow::{BatchStream, ColumnStream, export_chunks, export_reader, import_schema};
use crate::error::{Error, Result, exception, raise};
use crate::options;
use crate::pieces::{Pieces, pieces_of};

/// The type that each object column unpacks to. `infer_plan` makes one.
#[pyclass(frozen, eq, module = "arrow_pickle")]
#[derive(PartialEq)]
pub(crate) struct Plan(pub(crate) unpack::Plan);

#[pymethods]
impl Plan {
    /// Reads a plan that `to_json` or `arrow-pickle unpack --save-plan` wrote, edited or not.
    #[staticmethod]
    fn from_json(text: &str) -> Result<Self> {
        Ok(Self(unpack::Plan::from_json(text)?))
    }

    /// The plan as indented JSON.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!(
            "<arrow_pickle.Plan {}>",
            self.0.to_string().trim_end().replace('\n', ", ")
        )
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        let module = py.import("arrow_pickle._jobs")?;
        Ok((module.getattr("plan_from_json")?, (self.to_json(),)))
    }
}

#[pyclass(module = "arrow_pickle._native")]
pub(crate) struct Summary(pub(crate) unpack::Summary);

#[pymethods]
impl Summary {
    #[new]
    fn new() -> Self {
        Self(unpack::Summary::new())
    }

    /// The summary of every row of a table.
    #[staticmethod]
    fn of(table: &Bound<'_, PyAny>, pickled: Vec<String>, job: &Bound<'_, PyAny>) -> Result<Self> {
        let (py, options) = (table.py(), options::job(job)?);
        let mut batches = tagged(table, pickled)?;
        let (mut summary, mut rows) = (unpack::Summary::for_schema(&batches.schema()), 0);
        while let Some(batch) = py.detach(|| batches.next()).transpose()? {
            let updated = py.detach(|| summary.update(&batch, &options));
            updated.map_err(|error| bindings::after_rows(error, rows))?;
            rows += batch.num_rows() as u64;
            py.check_signals()?;
        }
        Ok(Self(summary))
    }

    /// Takes in what `to_bytes` gave for other rows.
    fn merge(&mut self, py: Python<'_>, other: &[u8]) -> Result<()> {
        Ok(py.detach(|| unpack::Summary::from_bytes(other).map(|other| self.0.merge(other)))?)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    fn plan(&self) -> Plan {
        Plan(self.0.plan())
    }
}

#[pyfunction(name = "unpack")]
pub(crate) fn unpack_table<'py>(
    table: &Bound<'py, PyAny>,
    pickled: Vec<String>,
    plan: &Plan,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let rows = UnpackReader::try_new(tagged(table, pickled)?, &plan.0, &options::job(job)?)?;
    finishing(rows, job, |rows, job| give_report(job, rows.report()))
}

#[pyfunction(name = "pack")]
pub(crate) fn pack_table<'py>(
    table: &Bound<'py, PyAny>,
    columns: Vec<String>,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let (limits, on_error) = options::cell_rules(job)?;
    let packer = Packer::new().with_limits(limits).with_on_error(on_error);
    let rows = Pieces::new(BatchStream::import(table)?, |field| {
        columns.contains(field.name())
    });
    let rows = PackReader::try_new(rows, columns)?.with_packer(packer);
    finishing(rows, job, |mut rows, job| {
        give_bad_cells(job, &rows.take_errors())
    })
}

/// The value at `path` in each cell, as the only field of `schema`.
#[pyfunction]
pub(crate) fn extract<'py>(
    column: &Bound<'py, PyAny>,
    path: &str,
    schema: &Bound<'py, PyAny>,
    missing_ok: bool,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let (py, field) = (column.py(), import_schema(schema)?.field(0).clone());
    let options = options::job(job)?;
    let mut extractor = Extractor::try_new(path.parse()?, field, &options)?;
    let mut check = PathCheck::new(path.parse()?, &options);
    let mut input = ColumnStream::import(column)?;
    let (mut chunks, mut rows) = (Vec::new(), 0);
    while let Some(chunk) = py.detach(|| input.next()).transpose()? {
        for cells in pieces_of(chunk)? {
            let cells = PickledObjectArray::try_from_storage(cells.column(0))?;
            let values = py.detach(|| extractor.extract(&cells));
            chunks.push(values.map_err(|error| bindings::after_rows(error, rows))?);
            if !missing_ok {
                py.detach(|| check.update(&cells));
            }
            rows += cells.len() as u64;
            py.check_signals()?;
        }
    }
    if let Err(error) = check.finish() {
        let message = format!("{error} (pass missing_ok=True if all rows may lack it)");
        return Err(raise(error.kind(), message));
    }
    give_report(job.as_unbound(), extractor.report())?;
    export_chunks(py, &extractor.field(), chunks)
}

/// A pyarrow reader of `rows` that calls `finish` once they have all been read.
pub(crate) fn finishing<'py, R: RecordBatchReader + Send + 'static>(
    rows: R,
    job: &Bound<'py, PyAny>,
    finish: fn(R, &Py<PyAny>) -> Result<()>,
) -> Result<Bound<'py, PyAny>> {
    let (py, schema, job) = (job.py(), rows.schema(), job.clone().unbind());
    let mut rows = Some(rows);
    let batches = std::iter::from_fn(move || match rows.as_mut()?.next() {
        Some(batch) => Some(batch.inspect_err(|_| rows = None).map_err(Error::from)),
        None => finish(rows.take()?, &job).err().map(Err),
    });
    export_reader(py, &schema, batches)
}

pub(crate) fn give_report(job: &Py<PyAny>, report: &Report) -> Result<()> {
    let bad = report
        .losses()
        .filter(|loss| loss.kind() == LossKind::BadCell);
    let bad: u64 = bad.map(|loss| loss.count()).sum();
    let parts = |loss: Loss<'_>| {
        (
            loss.path().to_owned(),
            loss.kind().to_string(),
            loss.count(),
        )
    };
    // Bad cells have a warning of their own.
    let is_warned_of = |kind: LossKind| kind.is_value_loss() && kind != LossKind::BadCell;
    let value_losses = report.losses().filter(|loss| is_warned_of(loss.kind()));
    let value_losses = Vec::from_iter(value_losses.map(parts));
    let losses = report.losses().map(parts);
    Python::attach(|py| {
        let first = report.first_error().map(|e| exception(py, e)).transpose()?;
        let args = (report.rows(), Vec::from_iter(losses), report.to_string());
        job.call_method1(py, "give_report", args)?;
        job.call_method1(py, "give_bad_cells", (bad, first))?;
        job.call_method1(py, "give_value_losses", (value_losses,))?;
        Ok(())
    })
}

pub(crate) fn give_bad_cells(job: &Py<PyAny>, errors: &[arrow_pickle::Error]) -> Result<()> {
    Python::attach(|py| {
        let first = errors.first().map(|e| exception(py, e)).transpose()?;
        job.call_method1(py, "give_bad_cells", (errors.len(), first))?;
        Ok(())
    })
}

/// The batches of `table`, with the columns that are `pickled` tagged so, in short pieces.
fn tagged(
    table: &Bound<'_, PyAny>,
    pickled: Vec<String>,
) -> Result<impl RecordBatchReader + Send + use<>> {
    let batches = BatchStream::import(table)?;
    let schema = bindings::tag(&RecordBatch::new_empty(batches.schema()), &pickled)?.schema();
    let batches = batches.map(move |batch| Ok(bindings::tag(&batch?, &pickled)?));
    let batches = RecordBatchIterator::new(batches, schema);
    Ok(Pieces::new(batches, bindings::holds_objects))
}
