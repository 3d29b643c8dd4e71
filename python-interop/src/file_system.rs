//! A Python file system as the library's.

use std::io;
use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_pickle::io::FileSystem;
use pyo3::exceptions::PyFileNotFoundError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// An `arrow_pickle._files.FileSystem`. It is called from threads that do not hold the GIL.
#[derive(Debug)]
pub(crate) struct PythonFileSystem(pub(crate) Py<PyAny>);

impl PythonFileSystem {
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let result = Python::try_attach(|py| {
            call(self.0.bind(py)).map_err(|error| {
                let kind = match error.is_instance_of::<PyFileNotFoundError>(py) {
                    true => io::ErrorKind::NotFound,
                    false => io::ErrorKind::Other,
                };
                io::Error::new(kind, error.to_string())
            })
        });
        result.unwrap_or_else(|| Err(io::Error::other("Python is shutting down")))
    }
}

impl FileSystem for PythonFileSystem {
    fn size(&self, path: &str) -> io::Result<Option<u64>> {
        self.call(|files| files.call_method1("size", (path,))?.extract())
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        self.call(|files| files.call_method1("list", (directory,))?.extract())
    }

    fn read(&self, path: &str, range: Range<u64>) -> io::Result<Buffer> {
        self.call(|files| {
            let bytes = files.call_method1("read", (path, range.start, range.end - range.start))?;
            Ok(Buffer::from(bytes.cast::<PyBytes>()?.as_bytes()))
        })
    }
}
