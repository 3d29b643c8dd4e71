//! Python objects from graphs, with nothing imported or called that a pickle names.

mod arrays;
mod classes;
mod frames;
mod keys;
mod large_frames;
mod leaves;
mod left_out;
mod libraries;
mod strings;
mod templates;
mod walk;

use std::path::PathBuf;

use arrow_pickle::checkpoint::Checkpoint;
use arrow_pickle::io::{PickleFile, ReadOptions};
use arrow_pickle::pickle::Decoder;
use arrow_pickle::{ErrorKind, Limits, OnError, PickledObjectArray};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList};

use self::classes::Classes;
use self::walk::Walker;
use crate::arrow::ColumnStream;
use crate::dataset::read_options;
use crate::error::{Error, Result, exception};
use crate::options;

type Object<'py> = Bound<'py, PyAny>;

/// A pickle this long is decoded without the GIL.
const LONG_PICKLE: usize = 1 << 20;
/// Other threads, and Ctrl-C, get a turn after this many bytes of cells.
const TURN: usize = 4 << 20;

/// The settings of a load.
#[pyclass(frozen, module = "arrow_pickle._native")]
pub(crate) struct Loader {
    classes: Classes,
    limits: Limits,
    /// `pickle.loads`, if the caller trusts the data.
    unpickle: Option<Py<PyAny>>,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        classes: &Bound<'_, PyDict>,
        limits: &Bound<'_, PyAny>,
        unpickle: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        Ok(Self {
            classes: Classes::new(classes)?,
            limits: options::limits(limits)?,
            unpickle,
        })
    }

    fn loads<'py>(&self, py: Python<'py>, pickle: &[u8]) -> Result<Object<'py>> {
        let mut walker = Walker::new(py, &self.classes)?;
        let loaded = self.cell(py, &mut walker, &mut self.decoder(), pickle);
        loaded.map_err(|error| place(py, error, |error| error).into())
    }

    /// The objects, how many bad cells became `None`, and the first of their errors.
    fn column<'py>(
        &self,
        data: &Object<'py>,
        name: &str,
        on_error: &str,
    ) -> Result<(Bound<'py, PyList>, usize, Option<PyErr>)> {
        let (py, on_error) = (data.py(), options::on_error(on_error)?);
        let mut chunks = ColumnStream::import(data)?;
        let (mut walker, mut decoder) = (Walker::new(py, &self.classes)?, self.decoder());
        let (objects, mut bad, mut first_bad) = (PyList::empty(py), 0, None);
        let mut since_turn = 0;
        while let Some(chunk) = py.detach(|| chunks.next()) {
            for cell in PickledObjectArray::try_from_storage(&chunk?)?.iter_bytes() {
                let loaded = cell.map(|cell| self.cell(py, &mut walker, &mut decoder, cell));
                match loaded.transpose() {
                    Ok(object) => objects.append(object)?,
                    Err(error) => {
                        let fatal = on_error == OnError::Fail || !blames_data(py, &error);
                        let locate = |error: arrow_pickle::Error| match name {
                            "" => error.at_row(objects.len()),
                            name => error.at_row(objects.len()).in_column(name),
                        };
                        if fatal {
                            return Err(place(py, error, locate).into());
                        }
                        first_bad.get_or_insert_with(|| place(py, error, locate));
                        bad += 1;
                        objects.append(py.None())?;
                    }
                }
                since_turn += cell.map_or(0, <[u8]>::len) + 16;
                if since_turn >= TURN {
                    since_turn = 0;
                    py.detach(|| ());
                    py.check_signals()?;
                }
            }
        }
        Ok((objects, bad, first_bad))
    }

    /// The first value of a file of any kind. `reading` is a `_files.Reading`.
    fn file<'py>(&self, path: PathBuf, reading: &Object<'py>) -> Result<Object<'py>> {
        let (py, options) = (reading.py(), self.options(reading)?);
        if py.detach(|| Checkpoint::is_at(&path, &options))? {
            return self.checkpoint(path, reading);
        }
        let loaded = py.detach(|| {
            let file = PickleFile::open(&path, &options)?;
            file.decode(|value, has_more| {
                Python::attach(|py| {
                    if has_more {
                        values(py)?.call_method0("warn_of_trailing_bytes")?;
                    }
                    let loaded = Walker::new(py, &self.classes)?.load_file(value);
                    let loaded = loaded.map_err(|error| place(py, error, |e| file.locate(e)));
                    loaded.map(Bound::unbind)
                })
            })
        });
        Ok(loaded??.into_bound(py))
    }

    /// The object that `torch.save` was given.
    fn checkpoint<'py>(&self, path: PathBuf, reading: &Object<'py>) -> Result<Object<'py>> {
        let (py, checkpoint) = (reading.py(), self.open(path, reading)?);
        // In the graph, a tensor whose storage is damaged would pass for an unknown object.
        let graph = py.detach(|| checkpoint.verify().and_then(|()| checkpoint.graph()))?;
        let loaded = Walker::new(py, &self.classes)?.load(graph.root());
        loaded.map_err(|error| place(py, error, |error| checkpoint.locate(error)).into())
    }

    /// The tensors of a checkpoint by name.
    fn tensors<'py>(&self, path: PathBuf, reading: &Object<'py>) -> Result<Bound<'py, PyDict>> {
        let (py, checkpoint) = (reading.py(), self.open(path, reading)?);
        let graph = py.detach(|| checkpoint.graph())?;
        let mut budget = arrow_pickle::Budget::of(graph.root());
        let mut walker = Walker::new(py, &self.classes)?;
        let tensors = PyDict::new(py);
        for named in py.detach(|| checkpoint.tensors())? {
            py.check_signals()?;
            let tensor = py.detach(|| named.tensor())?;
            let array = walker.tensor(&tensor, &mut budget).map_err(|error| {
                let doing = format!("tensor {:?}", named.name());
                place(py, error, |e| checkpoint.locate(e.context(&doing)))
            });
            tensors.set_item(named.name(), array?)?;
        }
        Ok(tensors)
    }
}

impl Loader {
    fn decoder(&self) -> Decoder {
        Decoder::new().with_limits(self.limits)
    }

    fn options(&self, reading: &Object<'_>) -> Result<ReadOptions> {
        Ok(read_options(reading)?.with_limits(self.limits))
    }

    fn open(&self, path: PathBuf, reading: &Object<'_>) -> Result<Checkpoint> {
        let options = self.options(reading)?;
        Ok((reading.py()).detach(|| Checkpoint::fetch(path, &options))?)
    }

    fn cell<'py>(
        &self,
        py: Python<'py>,
        walker: &mut Walker<'_, 'py>,
        decoder: &mut Decoder,
        pickle: &[u8],
    ) -> Result<Object<'py>> {
        if let Some(unpickle) = &self.unpickle {
            return Ok(unpickle.bind(py).call1((PyBytes::new(py, pickle),))?);
        }
        let graph = match pickle.len() {
            LONG_PICKLE.. => py.detach(|| decoder.decode(pickle)),
            _ => decoder.decode(pickle),
        };
        let graph = graph?;
        if !graph.trailing_bytes().is_empty() {
            values(py)?.call_method0("warn_of_trailing_bytes")?;
        }
        walker.load(graph.root())
    }
}

/// `arrow_pickle._values`, which has the constructors that are simpler in Python.
fn values(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: pyo3::sync::PyOnceLock<Py<PyModule>> = pyo3::sync::PyOnceLock::new();
    let import = || py.import("arrow_pickle._values").map(Bound::unbind);
    Ok(MODULE.get_or_try_init(py, import)?.bind(py))
}

fn blames_data(py: Python<'_>, error: &Error) -> bool {
    match error {
        Error::Library(_) => true,
        Error::Python(error) => {
            error.is_instance_of::<PyException>(py) && !error.is_instance_of::<PyMemoryError>(py)
        }
    }
}

/// One of our exceptions with the position that `locate` adds. What Python raised is its cause.
#[cold]
fn place(
    py: Python<'_>,
    error: Error,
    locate: impl FnOnce(arrow_pickle::Error) -> arrow_pickle::Error,
) -> PyErr {
    let blames_data = blames_data(py, &error);
    let (error, cause) = match error {
        Error::Library(error) => (error, None),
        Error::Python(error) if !blames_data => return error,
        Error::Python(cause) => {
            let message = format!("cannot build the object: {:.300}", cause.to_string());
            let error = arrow_pickle::Error::new(ErrorKind::Mismatch, message);
            (error, Some(cause))
        }
    };
    let placed = exception(py, &locate(error)).map_or_else(|error| error, PyErr::from_value);
    placed.set_cause(py, cause);
    placed
}
