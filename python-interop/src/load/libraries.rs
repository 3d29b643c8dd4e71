//! The objects of libraries, such as DataFrames, which are built from their data.

use arrow_pickle::pickle::Value;
use arrow_pickle::python::{Instance, Rebuild};
use arrow_pickle::{Budget, ErrorKind};
use pyo3::intern;
use pyo3::types::{PyAnyMethods, PyBytes};

use super::Object;
use super::classes::dotted;
use super::walk::{Walker, check_recursion};
use crate::error::Result;

impl<'py> Walker<'_, 'py> {
    /// The real object for `value`, unless the caller has a class for it or its library cannot make it.
    ///
    /// This recurses once for each object that is inside another, which the library holds to a few.
    pub(super) fn library_object(
        &mut self,
        value: Value<'_>,
        instance: &Instance<'_>,
        budget: &mut Budget,
    ) -> Result<Option<Object<'py>>> {
        let name = dotted(&mut self.name, instance.class());
        if self.classes.of_instance(name, instance).is_some() {
            return Ok(None);
        }
        let rebuild = match Rebuild::of(value, budget) {
            Ok(Some(rebuild)) => rebuild,
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error.into()),
            Ok(None) | Err(_) => return Ok(None),
        };
        if self
            .classes
            .callers(dotted(&mut self.name, &rebuild.class))
            .is_some()
        {
            return Ok(None);
        }
        let mut parts = Vec::with_capacity(rebuild.parts.len());
        for part in rebuild.parts {
            let built = self.walk(part, budget)?;
            // pandas hashes the labels of a MultiIndex.
            if check_recursion(built.height, "").is_err() {
                return Ok(None);
            }
            parts.push(built.object);
        }
        let args = (PyBytes::new(self.py, &rebuild.pickle), parts);
        let made = self
            .values
            .call_method1(intern!(self.py, "rebuild"), args)?;
        Ok(Some(made).filter(|made| !made.is_none()))
    }
}
