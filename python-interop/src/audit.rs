//! `arrow_pickle.audit`.

use std::path::PathBuf;

use arrow_pickle::audit::Auditor;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::arrow::BatchStream;
use crate::error::Result;
use crate::options;

/// Audits a path, a pickle or a table. Gives the report as JSON and as text.
#[pyfunction]
pub(crate) fn audit(
    source: &Bound<'_, PyAny>,
    allow: Vec<String>,
    pickled: Vec<String>,
    job: &Bound<'_, PyAny>,
) -> Result<(String, String)> {
    let py = source.py();
    let mut auditor = Auditor::new()
        .with_allowed(allow)
        .with_pickled(pickled)
        .with_policy(options::policy(job)?);
    if let Ok(pickle) = source.cast::<PyBytes>() {
        let pickle = pickle.as_bytes();
        py.detach(|| auditor.add_pickle(pickle))?;
    } else if source.is_instance_of::<PyString>() {
        let path: PathBuf = source.extract()?;
        py.detach(|| auditor.add_path(path, &Default::default()))?;
    } else {
        let batches = BatchStream::import(source)?;
        py.detach(|| auditor.add_batches(batches))?;
    }
    let report = auditor.finish();
    Ok((report.to_json(), report.to_string()))
}
