//! Arguments that several functions take.

use arrow_pickle::io::ReadOptions;
use arrow_pickle::unpack::Options;
use arrow_pickle::{CellPolicy, ErrorKind, Limits, OnError};
use pyo3::prelude::*;

use crate::error::{Result, raise};

/// An `arrow_pickle.Limits`, or `None` for the defaults.
pub(crate) fn limits(limits: &Bound<'_, PyAny>) -> PyResult<Limits> {
    if limits.is_none() {
        return Ok(Limits::new());
    }
    Ok(Limits::new()
        .with_max_depth(limits.getattr("max_depth")?.extract()?)
        .with_max_nodes(limits.getattr("max_nodes")?.extract()?)
        .with_max_expansion(limits.getattr("max_expansion")?.extract()?)
        .with_max_int_digits(limits.getattr("max_int_digits")?.extract()?))
}

/// `"fail"` or `"null"`.
pub(crate) fn on_error(name: &str) -> Result<OnError> {
    match name {
        "fail" => Ok(OnError::Fail),
        "null" => Ok(OnError::Null),
        _ => Err(raise(
            ErrorKind::InvalidArgument,
            format!(r#"on_error is {name:?}; expected "fail" or "null""#),
        )),
    }
}

/// The `columns` to read, or all, and the untagged ones that are `pickled`.
pub(crate) fn read_options(columns: Option<Vec<String>>, pickled: Vec<String>) -> ReadOptions {
    let options = ReadOptions::new().with_pickled(pickled);
    columns.into_iter().fold(options, ReadOptions::with_columns)
}

/// The policy for cells that the arguments `limits` and `on_error` give.
pub(crate) fn policy(limits: &Bound<'_, PyAny>, on_error: &str) -> Result<CellPolicy> {
    let policy = CellPolicy::new().with_limits(self::limits(limits)?);
    Ok(policy.with_on_error(self::on_error(on_error)?))
}

/// The policy for cells of a `_options.Job`.
pub(crate) fn job_policy(job: &Bound<'_, PyAny>) -> Result<CellPolicy> {
    policy(&job.getattr("limits")?, job.getattr("on_error")?.extract()?)
}

/// A `_options.Job`.
pub(crate) fn job(job: &Bound<'_, PyAny>) -> Result<Options> {
    let options = Options::new()
        .with_policy(job_policy(job)?)
        .with_keep_pickles(job.getattr("keep_pickles")?.is_truthy()?);
    let threads: Option<usize> = job.getattr("threads")?.extract()?;
    Ok(threads.into_iter().fold(options, Options::with_threads))
}
