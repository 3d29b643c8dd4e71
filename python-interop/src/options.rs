//! Arguments that several functions take.

use arrow_pickle::unpack::{Classes, Images, Mixed, Options};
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

/// The policy for cells of a `_options.Job`, or of any object with its `limits` and `on_error`.
pub(crate) fn policy(job: &Bound<'_, PyAny>) -> Result<CellPolicy> {
    let policy = CellPolicy::new().with_limits(limits(&job.getattr("limits")?)?);
    Ok(policy.with_on_error(on_error(job.getattr("on_error")?.extract()?)?))
}

/// A `_options.Job`.
pub(crate) fn job(job: &Bound<'_, PyAny>) -> Result<Options> {
    let options = Options::new()
        .with_policy(policy(job)?)
        .with_keep_pickles(job.getattr("keep_pickles")?.is_truthy()?)
        .with_plain(job.getattr("plain")?.is_truthy()?)
        .with_mixed(choice(
            job,
            "mixed",
            [("kinds", Mixed::Kinds), ("json", Mixed::Json)],
        )?)
        .with_images(choice(
            job,
            "images",
            [("pixels", Images::Pixels), ("png", Images::Png)],
        )?);
    let options = match job.getattr("classes")?.extract::<Option<&str>>()? {
        Some(classes) => options.with_classes(Classes::from_json(classes)?),
        None => options,
    };
    let threads: Option<usize> = job.getattr("threads")?.extract()?;
    Ok(threads.into_iter().fold(options, Options::with_threads))
}

/// The one of two `choices` that the attribute `name` of a job names.
fn choice<T: Copy>(job: &Bound<'_, PyAny>, name: &str, choices: [(&str, T); 2]) -> Result<T> {
    let given: String = job.getattr(name)?.extract()?;
    let chosen = choices
        .iter()
        .find(|choice| choice.0 == given)
        .map(|choice| choice.1);
    chosen.ok_or_else(|| {
        let [(first, _), (second, _)] = choices;
        raise(
            ErrorKind::InvalidArgument,
            format!("{name} is {given:?}; expected {first:?} or {second:?}"),
        )
    })
}
