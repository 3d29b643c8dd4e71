//! What a `Record` must know beside its attributes, to be written back as the same instance.

use arrow_pickle::pickle::{Construction, Entries, Object, Value};
use arrow_pickle::python::{Instance, View};
use pyo3::intern;
use pyo3::prelude::*;

/// Sets `record._pickled_as`, unless `value` is the usual instance: one that `__new__` makes from
/// a class at the top of its module, and whose `attributes` many attributes are its state.
#[inline]
pub(crate) fn note_how_pickled(
    record: &Bound<'_, PyAny>,
    value: Value<'_>,
    attributes: usize,
) -> PyResult<()> {
    if value.as_object().is_some_and(|o| is_usual(o, attributes)) {
        return Ok(());
    }
    let (py, view) = (record.py(), value.view());
    let how = match (&view, value.as_object()) {
        (View::Enum(member), _) => (member.class().module(), "call", "enum"),
        (View::Instance(instance), Some(object)) => {
            let construction = match object.construction() {
                Construction::Call => "call",
                _ => "new",
            };
            let module = instance.class().module();
            (module, construction, layout(instance, object))
        }
        _ => ("", "new", "other"),
    };
    record.setattr(intern!(py, "_pickled_as"), how)
}

#[inline]
fn is_usual(object: Object<'_>, attributes: usize) -> bool {
    let Some(state) = object.state().and_then(|state| state.as_dict()) else {
        return false;
    };
    let is_nested = (object.callable().as_global()).is_some_and(|name| name.name().contains('.'));
    // The state of a pydantic model has its attributes one level down.
    let is_flat = (state.iter().next()).is_some_and(|(key, _)| key.as_str() != Some("__dict__"));
    let is_new = object.construction() == Construction::New;
    is_new && state.len() == attributes && is_flat && !is_nested && is_built_once(object)
}

/// Whether the object has at most one state, and no function of its own sets that.
#[inline]
fn is_built_once(object: Object<'_>) -> bool {
    let states = object.states();
    states.len() <= 1 && states.iter().all(|(setter, _)| setter.is_none())
}

/// Where the attributes go. It is `other` if they and the class do not say all that the pickle did.
fn layout(instance: &Instance<'_>, object: Object<'_>) -> &'static str {
    let is_helper = (object.callable().as_global()).is_some_and(|name| name.module() == "copyreg");
    if is_helper || object.construction() == Construction::Classic || !is_built_once(object) {
        return "other";
    }
    let are_the_attributes = |state: Entries<'_>| {
        let names = instance.attributes().map(|(name, _)| Some(name));
        !state.is_empty() && names.eq(state.iter().map(|(key, _)| key.as_str()))
    };
    let Some(state) = object.state() else {
        return match instance.as_named_tuple() {
            Some(_) => "tuple",
            None => "dict",
        };
    };
    if instance.as_named_tuple().is_some() {
        return "other";
    }
    if instance.state().is_some() || state.as_dict().is_some_and(are_the_attributes) {
        return "dict";
    }
    match Vec::from_iter(state.as_sequence().into_iter().flatten())[..] {
        [dict, slots] if dict.is_none() && slots.as_dict().is_some_and(are_the_attributes) => {
            "slots"
        }
        _ => "other",
    }
}
