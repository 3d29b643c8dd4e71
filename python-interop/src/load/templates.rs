//! A dict starts as a copy of one that has its keys already, which saves growing its table.

use std::rc::Rc;

use arrow_pickle::Budget;
use arrow_pickle::pickle::Entries;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use super::strings::SHARED_TEXT;

const MOST_TEMPLATES: usize = 16;
const MOST_KEYS: usize = 64;

/// The keys of a small dict, which are all short text.
pub(super) struct Template<'py> {
    texts: Vec<String>,
    pub(super) keys: Vec<Bound<'py, PyString>>,
    /// Has `None` under each key.
    pub(super) dict: Bound<'py, PyDict>,
    /// What the keys cost in the budget.
    pub(super) weight: u64,
}

/// The template for the keys of `entries`, if it is among the `known` or can be added to them.
pub(super) fn find<'py>(
    py: Python<'py>,
    known: &mut Vec<Rc<Template<'py>>>,
    entries: Entries<'_>,
) -> PyResult<Option<Rc<Template<'py>>>> {
    let texts = || entries.iter().map(|(key, _)| key.as_str());
    for template in known.iter().filter(|t| t.texts.len() == entries.len()) {
        if texts().eq(template.texts.iter().map(|text| Some(&**text))) {
            return Ok(Some(template.clone()));
        }
    }
    let has_room = known.len() < MOST_TEMPLATES && entries.len() <= MOST_KEYS;
    if !has_room || !texts().all(|text| text.is_some_and(|text| text.len() < SHARED_TEXT)) {
        return Ok(None);
    }
    let mut template = Template {
        texts: Vec::from_iter(texts().flatten().map(String::from)),
        keys: Vec::from_iter(texts().flatten().map(|text| PyString::new(py, text))),
        dict: PyDict::new(py),
        weight: 0,
    };
    for (key, text) in template.keys.iter().zip(&template.texts) {
        template.dict.set_item(key, py.None())?;
        template.weight += Budget::PER_VALUE + text.len() as u64;
    }
    known.push(Rc::new(template));
    Ok(known.last().cloned())
}
