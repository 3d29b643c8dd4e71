//! The library's errors as the exceptions of `arrow_pickle._errors`.

use std::error::Error as _;
use std::io;

use arrow_pickle::ErrorKind;
use arrow_schema::ArrowError;
use pyo3::prelude::*;

/// What a function that Python calls returns. `?` takes the library's errors, Arrow's and PyO3's.
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// An error on its way to Python. It can be made without the GIL.
#[derive(Debug)]
pub(crate) enum Error {
    Library(arrow_pickle::Error),
    Python(PyErr),
}

impl From<arrow_pickle::Error> for Error {
    fn from(error: arrow_pickle::Error) -> Self {
        Self::Library(error)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Library(error.into())
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Python(error) => error,
            Error::Library(error) => {
                Python::attach(|py| exception(py, &error).map_or_else(|e| e, Self::from_value))
            }
        }
    }
}

/// An error of `kind` that has no position.
pub(crate) fn raise(kind: ErrorKind, message: impl std::fmt::Display) -> Error {
    arrow_pickle::Error::new(kind, message).into()
}

/// The exception object for `error`, with its position as attributes.
pub(crate) fn exception<'py>(
    py: Python<'py>,
    error: &arrow_pickle::Error,
) -> PyResult<Bound<'py, PyAny>> {
    let cause = error.source().and_then(|e| e.downcast_ref::<io::Error>());
    let is_missing = cause.is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    let name = match error.kind() {
        _ if is_missing => "NotFoundError",
        ErrorKind::Malformed => "MalformedError",
        ErrorKind::Limit => "LimitError",
        ErrorKind::Mismatch => "MismatchError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::InvalidArgument => "InvalidArgumentError",
        ErrorKind::Io => "StorageError",
        _ => "Error",
    };
    let class = py.import("arrow_pickle._errors")?.getattr(name)?;
    let exception = class.call1((error.to_string(),))?;
    exception.setattr("file", error.file().map(|path| path.as_os_str()))?;
    exception.setattr("column", error.column())?;
    exception.setattr("row", error.row())?;
    exception.setattr("path", error.path())?;
    exception.setattr("offset", error.offset())?;
    Ok(exception)
}
