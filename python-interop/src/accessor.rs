//! The `pickle_*` functions of SQL, for the engines that run in Python's process.

use arrow_array::{ArrayRef, StringArray};
use arrow_pickle::unpack::{Accessor, Report};
use arrow_pickle::{ErrorKind, PickledObjectArray};
use pyo3::prelude::*;

use crate::arrow::{ColumnStream, export_chunks};
use crate::error::{Result, raise};
use crate::options;
use crate::reporter::{Losses, tell};

/// What the accessor `name` gives for each cell. `paths` is one path, or an array with one a row.
#[pyfunction]
pub(crate) fn access<'py>(
    name: &str,
    column: &Bound<'py, PyAny>,
    paths: &Bound<'py, PyAny>,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let accessor = match name {
        "int" => Accessor::Int,
        "float" => Accessor::Float,
        "str" => Accessor::Str,
        "bool" => Accessor::Bool,
        "json" => Accessor::Json,
        "class" => Accessor::Class,
        "repr" => Accessor::Repr,
        _ => return Err(raise(ErrorKind::InvalidArgument, "no such accessor")),
    };
    let paths: ArrayRef = match paths.extract::<&str>() {
        Ok(path) => std::sync::Arc::new(StringArray::from(vec![path])),
        Err(_) => (ColumnStream::import(paths)?.next().transpose()?)
            .ok_or_else(|| raise(ErrorKind::InvalidArgument, "expected an array of paths"))?,
    };
    let (py, options, mut report) = (job.py(), options::job(job)?, Report::default());
    let cells = ColumnStream::import(column)?;
    let answer = |cells: Result<ArrayRef, _>| {
        let cells = PickledObjectArray::try_from_storage(&cells?)?;
        Ok(accessor.apply(&cells, &paths, &options, &mut report)?)
    };
    let chunks = py.detach(|| cells.map(answer).collect::<Result<_>>())?;
    if report.losses().any(|loss| loss.kind().is_value_loss()) {
        let reporter = job.call_method0("reporter")?;
        tell(&reporter, Losses::Report(&report), true)?;
    }
    export_chunks(py, &accessor.field("").into(), chunks)
}
