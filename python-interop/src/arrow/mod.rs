//! Arrow data in and out through the PyCapsule interface, without a copy.
//!
//! `pyo3-arrow` converts a producer's schema and arrays before its caller can see them. With its
//! import in place of this one, 78 tests of `test_other_columns.py` fail, on metadata that is not
//! UTF-8 and on extension types in a dictionary, and a Null column from Polars is refused.

mod export;
mod import;
mod metadata;

use std::sync::Arc;

use arrow_array::{RecordBatchReader, new_empty_array};
use arrow_pickle::{PickledObjectArray, PickledObjectType};
use arrow_schema::extension::{EXTENSION_TYPE_NAME_KEY, ExtensionType};
use pyo3::prelude::*;

use crate::error::Result;

pub(crate) use export::{export_batch, export_chunks, export_reader, export_schema};
pub(crate) use import::{BatchStream, ColumnStream, import_schema};

const SCHEMA: &std::ffi::CStr = c"arrow_schema";
const ARRAY: &std::ffi::CStr = c"arrow_array";
const STREAM: &std::ffi::CStr = c"arrow_array_stream";

/// Any library's column as its name and a `pyarrow.ChunkedArray`. Bare binary may be `is_pickled`.
#[pyfunction]
pub(crate) fn column<'py>(
    data: &Bound<'py, PyAny>,
    is_pickled: bool,
) -> Result<(String, Bound<'py, PyAny>)> {
    let input = ColumnStream::import(data)?;
    let mut field = input.field().as_ref().clone();
    if is_pickled
        && PickledObjectArray::try_from_storage(&new_empty_array(field.data_type())).is_ok()
    {
        let metadata = field.metadata_mut();
        metadata.insert(EXTENSION_TYPE_NAME_KEY, PickledObjectType::NAME);
    }
    let chunks = data.py().detach(|| input.collect::<Result<_, _>>())?;
    Ok((
        field.name().clone(),
        export_chunks(data.py(), &Arc::new(field), chunks)?,
    ))
}

/// Any library's table as a `pyarrow.RecordBatchReader`.
#[pyfunction]
pub(crate) fn collect<'py>(table: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    let batches = BatchStream::import(table)?;
    export_reader(table.py(), &batches.schema(), batches)
}
