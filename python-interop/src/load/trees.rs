//! A shortcut for the commonest cells: small trees of lists, dicts and scalars that share nothing.
//!
//! They need no memo, and a dict starts as a copy of one that has its keys and its size already.

use arrow_pickle::Budget;
use arrow_pickle::pickle::{Entries, Id, Kind, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyString};

use super::Object;
use super::strings::{SHARED_TEXT, Strings};

/// This bounds the depth too.
const MOST_CONTAINERS: usize = 32;
const MOST_TEMPLATES: usize = 16;
const MOST_TEMPLATE_KEYS: usize = 64;

#[derive(Default)]
pub(super) struct Trees<'py> {
    containers: Vec<Id>,
    templates: Vec<Template<'py>>,
    items: Vec<Object<'py>>,
}

struct Template<'py> {
    keys: Vec<(Box<str>, Bound<'py, PyString>)>,
    dict: Bound<'py, PyDict>,
}

impl<'py> Trees<'py> {
    /// Whether `root` is such a tree, and within its budget however the plain way counts.
    #[inline]
    pub(super) fn takes(&mut self, root: Value<'_>) -> bool {
        self.containers.clear();
        self.items.clear();
        self.weight(root)
            .is_some_and(|weight| Budget::of(root).spend(weight).is_ok())
    }

    #[inline(always)]
    fn weight(&mut self, value: Value<'_>) -> Option<u64> {
        match value.kind() {
            Kind::None | Kind::Bool(_) | Kind::Int(_) | Kind::Float(_) => Some(Budget::PER_VALUE),
            Kind::Str(text) if text.len() < SHARED_TEXT => {
                Some(Budget::PER_VALUE + text.len() as u64)
            }
            _ => self.container_weight(value),
        }
    }

    fn container_weight(&mut self, value: Value<'_>) -> Option<u64> {
        if self.containers.len() == MOST_CONTAINERS || self.containers.contains(&value.id()) {
            return None;
        }
        self.containers.push(value.id());
        let own = 2 * Budget::PER_VALUE;
        match value.kind() {
            Kind::List(items) => items
                .iter()
                .try_fold(own, |sum, item| Some(sum + self.weight(item)?)),
            Kind::Dict(entries) => entries.iter().try_fold(own, |sum, (key, item)| {
                Some(sum + key.as_str().and_then(|_| self.weight(key))? + self.weight(item)?)
            }),
            _ => None,
        }
    }

    /// Builds a value of a tree that [`takes`](Self::takes) has accepted.
    #[inline(always)]
    pub(super) fn build(
        &mut self,
        py: Python<'py>,
        value: Value<'_>,
        strings: &mut Strings<'py>,
    ) -> PyResult<Object<'py>> {
        Ok(match value.kind() {
            Kind::None => py.None().into_bound(py),
            Kind::Bool(flag) => PyBool::new(py, flag).to_owned().into_any(),
            Kind::Int(int) => int.into_bound_py_any(py)?,
            Kind::Float(float) => PyFloat::new(py, float).into_any(),
            Kind::Str(text) => strings.get(py, text).into_any(),
            _ => self.container(py, value, strings)?,
        })
    }

    fn container(
        &mut self,
        py: Python<'py>,
        value: Value<'_>,
        strings: &mut Strings<'py>,
    ) -> PyResult<Object<'py>> {
        let Some(entries) = value.as_dict() else {
            let first = self.items.len();
            for item in value.as_sequence().into_iter().flatten() {
                let item = self.build(py, item, strings)?;
                self.items.push(item);
            }
            return Ok(PyList::new(py, self.items.drain(first..))?.into_any());
        };
        let template = self.template(py, entries)?;
        let dict = template.map_or_else(
            || Ok(PyDict::new(py)),
            |index| self.templates[index].dict.copy(),
        )?;
        for (position, (key, item)) in entries.iter().enumerate() {
            let item = self.build(py, item, strings)?;
            match template {
                Some(index) => dict.set_item(&self.templates[index].keys[position].1, item)?,
                None => dict.set_item(self.build(py, key, strings)?, item)?,
            }
        }
        Ok(dict.into_any())
    }

    /// The index of the template that has the keys of `entries`, if there is one or room for it.
    #[inline]
    fn template(&mut self, py: Python<'py>, entries: Entries<'_>) -> PyResult<Option<usize>> {
        let keys = || {
            entries
                .iter()
                .map(|(key, _)| key.as_str().unwrap_or_default())
        };
        let known = self.templates.iter().position(|template| {
            template.keys.len() == entries.len()
                && template.keys.iter().map(|(key, _)| &**key).eq(keys())
        });
        if known.is_some()
            || self.templates.len() == MOST_TEMPLATES
            || entries.len() > MOST_TEMPLATE_KEYS
        {
            return Ok(known);
        }
        let (keys, dict) = (
            Vec::from_iter(keys().map(|key| (key.into(), PyString::new(py, key)))),
            PyDict::new(py),
        );
        keys.iter()
            .try_for_each(|(_, key)| dict.set_item(key, py.None()))?;
        self.templates.push(Template { keys, dict });
        Ok(Some(self.templates.len() - 1))
    }
}
