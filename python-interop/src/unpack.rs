//! Plans, and the kernels over Arrow data that Python holds. A `job` is a `_options.Job`.

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_pickle::PickledObjectArray;
use arrow_pickle::pack::{PackReader, Packer, Restorer};
use arrow_pickle::unpack::{self, Extractor, PathCheck, UnpackReader};
use pyo3::prelude::*;

use crate::arrow::{BatchStream, ColumnStream, export_chunks, import_schema};
use crate::error::{Result, raise};
use crate::options;
use crate::pieces::pieces;
use crate::reporter::{Losses, reporting, tell};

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

    fn _repr_html_<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let trees = self.0.trees();
        let lines = trees.iter().flat_map(|tree| tree.lines());
        let lines = lines.map(|(start, branch)| (start + branch.name(), branch.label()));
        let display = py.import("arrow_pickle._display")?;
        display.call_method1("plan_html", (Vec::from_iter(lines),))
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
            updated.map_err(|error| error.after_rows(rows))?;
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

    /// `plan`, widened for these rows, and a line for each change.
    fn extend_plan(&self, plan: &Plan) -> (Plan, Vec<String>) {
        let (plan, changes) = self.0.extend_plan(&plan.0);
        (Plan(plan), changes)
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
    reporting(&rows.schema(), rows, job, |rows| {
        Losses::Report(rows.report())
    })
}

#[pyfunction(name = "pack")]
pub(crate) fn pack_table<'py>(
    table: &Bound<'py, PyAny>,
    columns: Vec<String>,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let packer = Packer::new().with_policy(options::policy(job)?);
    let packed = columns.clone();
    let rows = pieces(BatchStream::import(table)?, move |f| {
        packed.contains(f.name())
    });
    let rows = PackReader::try_new(rows, columns)?.with_packer(packer);
    reporting(&rows.schema(), rows, job, |rows| {
        Losses::BadCells(rows.take_errors())
    })
}

#[pyfunction(name = "restore")]
pub(crate) fn restore_table<'py>(
    table: &Bound<'py, PyAny>,
    columns: Option<Vec<String>>,
    plan: Option<&Plan>,
    allow: Vec<String>,
    trusted: bool,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let restorer = Restorer::new().with_policy(options::policy(job)?);
    let restorer = restorer.with_allowed(allow).with_trusted(trusted);
    let restorer = columns.into_iter().fold(restorer, Restorer::with_columns);
    let restorer = plan
        .map(|plan| plan.0.clone())
        .into_iter()
        .fold(restorer, Restorer::with_plan);
    let batches = pieces(BatchStream::import(table)?, |_| true);
    let schema = restorer.schema(&batches.schema())?;
    let rows = Restoring {
        batches,
        restorer,
        rows: 0,
        errors: Vec::new(),
    };
    reporting(&schema, rows, job, |rows| {
        Losses::BadCells(std::mem::take(&mut rows.errors))
    })
}

/// Restored batches, whose errors count rows from the first of the input.
struct Restoring<R> {
    batches: R,
    restorer: Restorer,
    rows: u64,
    errors: Vec<arrow_pickle::Error>,
}

impl<R: RecordBatchReader> Iterator for Restoring<R> {
    type Item = arrow_pickle::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.batches.next()?.map_err(Into::into).and_then(|batch| {
            let earlier = self.rows;
            self.rows += batch.num_rows() as u64;
            let restored = self.restorer.restore(&batch);
            let errors = self.restorer.take_errors().into_iter();
            self.errors
                .extend(errors.map(|error| error.after_rows(earlier)));
            restored.map_err(|error| error.after_rows(earlier))
        }))
    }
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
        let batch = RecordBatch::try_from_iter([("", chunk)])?;
        let whole = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        for piece in pieces(whole, |_| true) {
            let cells = PickledObjectArray::try_from_storage(piece?.column(0))?;
            let values = py.detach(|| extractor.extract(&cells));
            chunks.push(values.map_err(|error| error.after_rows(rows))?);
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
    let losses = Losses::Report(extractor.report());
    tell(&job.call_method0("reporter")?, losses, true)?;
    export_chunks(py, &extractor.field(), chunks)
}

/// The batches of `table`, with the columns that are `pickled` tagged so, in short pieces.
fn tagged(
    table: &Bound<'_, PyAny>,
    pickled: Vec<String>,
) -> Result<impl RecordBatchReader + Send + use<>> {
    let batches = BatchStream::import(table)?;
    let schema =
        arrow_pickle::tag_objects(&RecordBatch::new_empty(batches.schema()), &pickled)?.schema();
    let batches = batches.map(move |batch| Ok(arrow_pickle::tag_objects(&batch?, &pickled)?));
    let batches = RecordBatchIterator::new(batches, schema);
    Ok(pieces(batches, arrow_pickle::holds_objects))
}
