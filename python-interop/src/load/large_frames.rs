//! Large DataFrames, which are built by way of Arrow.

use arrow_pickle::Budget;
use arrow_pickle::pickle::Value;
use arrow_pickle::python::FrameParts;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Object;
use super::walk::{Walker, check_recursion};
use crate::arrow::export_batch;
use crate::error::Result;

impl<'py> Walker<'_, 'py> {
    /// As [`load`](Self::load), for the value of a whole file.
    pub(super) fn load_file(&mut self, root: Value<'_>) -> Result<Object<'py>> {
        let (py, mut budget) = (self.py, Budget::of(root));
        let Some(parts) = FrameParts::of(root).filter(|_| py.import("pandas").is_ok()) else {
            return self.load(root);
        };
        let mut load = |value| -> Result<Object<'py>> {
            let built = self.walk(value, &mut budget)?;
            // pandas hashes the labels of a MultiIndex.
            check_recursion(built.height, "a value in a frame")?;
            Ok(built.object)
        };
        let objects = PyDict::new(py);
        for (position, values) in parts.objects {
            let values = values.into_iter().map(&mut load);
            objects.set_item(position, values.collect::<Result<Vec<_>>>()?)?;
        }
        let name = Vec::from_iter(parts.series_name.map(&mut load).transpose()?);
        let args = (
            export_batch(py, parts.batch)?,
            objects,
            name,
            parts.frequency,
        );
        Ok(py
            .import("arrow_pickle._frames")?
            .call_method1("assemble", args)?)
    }
}
