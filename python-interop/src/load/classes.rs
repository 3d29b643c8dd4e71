//! The names that stand for real Python objects: the caller's classes, and a few of our choice.

use std::fmt::Write;

use arrow_pickle::python::{Instance, Name};
use foldhash::HashMap;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

use super::{Object, values};

/// What makes the instances that a name stands for.
pub(super) struct Class {
    pub(super) maker: Py<PyAny>,
    /// Whether hashing an instance may visit what it holds.
    pub(super) hashes_contents: bool,
    /// Whether it is the caller's, and not the standard library's.
    pub(super) is_callers: bool,
}

type Table = HashMap<String, Class>;

/// `STANDARD_MAKERS` and `STANDARD_GLOBALS` of `arrow_pickle._values`.
static STANDARD: PyOnceLock<[Table; 2]> = PyOnceLock::new();

pub(super) struct Classes {
    callers: Table,
    makers: &'static Table,
    globals: &'static Table,
}

impl Classes {
    pub(super) fn new(callers: &Bound<'_, PyDict>) -> PyResult<Self> {
        let py = callers.py();
        let standard = |name| table(values(py)?.getattr(name)?.cast()?, false);
        let [makers, globals] = STANDARD.get_or_try_init(py, || {
            PyResult::Ok([standard("STANDARD_MAKERS")?, standard("STANDARD_GLOBALS")?])
        })?;
        Ok(Self {
            callers: table(callers, true)?,
            makers,
            globals,
        })
    }

    pub(super) fn callers(&self, name: &str) -> Option<&Class> {
        self.callers.get(name)
    }

    /// The class to rebuild `instance` with, whose class is called `name`.
    pub(super) fn of_instance(&self, name: &str, instance: &Instance<'_>) -> Option<&Class> {
        // numpy would follow a pointer that it found in an attribute `__array_interface__`.
        let is_plain = || (instance.fields()).all(|(n, _)| n == "__args__" || !n.starts_with("__"));
        (self.callers(name)).or_else(|| self.makers.get(name).filter(|_| is_plain()))
    }

    /// The class or constant called `name`.
    pub(super) fn global<'py>(&self, py: Python<'py>, name: &str) -> Option<Object<'py>> {
        let class = self.callers(name).or_else(|| self.globals.get(name))?;
        Some(class.maker.bind(py).clone())
    }
}

/// `module.name`, written over `buffer`.
pub(super) fn dotted<'b>(buffer: &'b mut String, name: &Name<'_>) -> &'b str {
    buffer.clear();
    let _ = write!(buffer, "{name}");
    buffer
}

fn table(classes: &Bound<'_, PyDict>, is_callers: bool) -> PyResult<Table> {
    let hashes_contents = values(classes.py())?.getattr("hashes_contents")?;
    let entry = |(name, maker): (Object<'_>, Object<'_>)| {
        let class = Class {
            hashes_contents: hashes_contents.call1((&maker,))?.extract()?,
            maker: maker.unbind(),
            is_callers,
        };
        Ok((name.extract()?, class))
    };
    classes.iter().map(entry).collect()
}
