//! Arrays, batches and streams as pyarrow objects, which `arrow_pickle._arrow` makes.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow_array::ffi::FFI_ArrowArray;
use arrow_array::{ArrayRef, RecordBatch, StructArray, new_empty_array};
use arrow_pickle::ErrorKind;
use arrow_schema::{Field, FieldRef, Schema};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::metadata::export_field;
use super::{ARRAY, SCHEMA};
use crate::error::{Error, Result, raise};

/// A `pyarrow.Array`.
fn export_array(py: Python<'_>, field: FieldRef, array: ArrayRef) -> Result<Bound<'_, PyAny>> {
    Ok(helper(py, "array")?.call1((Exported { field, array },))?)
}

/// A `pyarrow.ChunkedArray`.
pub(crate) fn export_chunks<'py>(
    py: Python<'py>,
    field: &FieldRef,
    mut chunks: Vec<ArrayRef>,
) -> Result<Bound<'py, PyAny>> {
    if chunks.is_empty() {
        chunks.push(new_empty_array(field.data_type()));
    }
    let chunks = (chunks.into_iter()).map(|chunk| export_array(py, Arc::clone(field), chunk));
    Ok(helper(py, "chunked_array")?.call1((chunks.collect::<Result<Vec<_>>>()?,))?)
}

/// A `pyarrow.RecordBatch`.
pub(crate) fn export_batch(py: Python<'_>, batch: RecordBatch) -> Result<Bound<'_, PyAny>> {
    let field = Arc::new(row_field(batch.schema_ref()));
    let array = Arc::new(StructArray::from(batch));
    Ok(helper(py, "batch")?.call1((Exported { field, array },))?)
}

/// A `pyarrow.Schema`.
pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> Result<Bound<'py, PyAny>> {
    let empty = RecordBatch::new_empty(Arc::new(schema.clone()));
    Ok(export_batch(py, empty)?.getattr("schema")?)
}

/// A `pyarrow.RecordBatchReader` that pulls each of `batches` without the GIL.
///
/// It wraps a Python iterator, as a C stream would reduce our exceptions to text.
pub(crate) fn export_reader<'py, E: Into<Error>>(
    py: Python<'py>,
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, E>> + Send + 'static,
) -> Result<Bound<'py, PyAny>> {
    let batches = batches.map(|batch| batch.map_err(Into::into));
    let batches = Batches {
        batches: Mutex::new(Box::new(batches)),
        process: OnceLock::new(),
    };
    Ok(helper(py, "reader")?.call1((export_schema(py, schema)?, batches))?)
}

fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("arrow_pickle._arrow")?.getattr(name)
}

fn row_field(schema: &Schema) -> Field {
    Field::new_struct("", schema.fields().clone(), false).with_metadata(schema.metadata().clone())
}

/// The field with a mark in place of each object column's extension name.
///
/// pyarrow would give the name to whichever class is registered. Ray's loads unsafely, and makes
/// an invalid array of any storage but `LargeBinary`.
fn marked(field: &FieldRef) -> Result<FieldRef> {
    Ok(arrow_pickle::map_object_fields(field, |field| {
        let mut field = field.clone();
        let metadata = field.metadata_mut();
        metadata.retain(|key, _| !key.starts_with("ARROW:extension:"));
        metadata.insert("arrow_pickle:object", "");
        field
    })?)
}

#[pyclass(frozen)]
struct Exported {
    field: FieldRef,
    array: ArrayRef,
}

#[pymethods]
impl Exported {
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let schema = export_field(marked(&self.field)?.as_ref())?;
        Ok(PyCapsule::new_with_value(py, schema, SCHEMA)?)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        #[expect(unused_variables)] requested_schema: Option<Bound<'py, PyAny>>,
    ) -> Result<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let array = FFI_ArrowArray::new(&self.array.to_data());
        Ok((
            self.__arrow_c_schema__(py)?,
            PyCapsule::new_with_value(py, array, ARRAY)?,
        ))
    }
}

#[pyclass(frozen)]
struct Batches {
    batches: Mutex<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>,
    /// The process that read first. The child of a fork has its locks, but none of its threads.
    process: OnceLock<u32>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    // Taking `this` by value keeps the object alive. pyarrow drops its own reference as soon as one
    // thread reaches the end, even while another is waiting here.
    fn __next__(this: Bound<'_, Self>) -> Result<Option<Bound<'_, PyAny>>> {
        let (py, Self { batches, process }) = (this.py(), this.get());
        py.check_signals()?;
        if *process.get_or_init(std::process::id) != std::process::id() {
            let message = "the reader was started before a fork; make a new one in this process";
            return Err(raise(ErrorKind::InvalidArgument, message));
        }
        let next = py.detach(|| {
            batches
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next()
        });
        next.map(|batch| export_batch(py, batch?)).transpose()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        let batches = self
            .batches
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        if (self.process.get()).is_some_and(|&id| id != std::process::id()) {
            // Dropping them could wait for a lock that a thread of the parent held.
            std::mem::forget(std::mem::replace(batches, Box::new(std::iter::empty())));
        }
    }
}
