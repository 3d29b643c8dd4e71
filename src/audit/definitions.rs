//! Classes and functions that cloudpickle or dill has put into a pickle.
//!
//! A definition is always a finding. So taking a name for a part of one changes only the section of
//! the report that lists it, and never makes a report clean.

use super::reach::Reachable;
use super::report::Verdict;
use crate::pickle::{Graph, Object, Value};
use crate::python::class::is_cloudpickle;

/// What `call` defines, if anything.
pub(super) fn defined_by(call: Object<'_>) -> Option<Verdict> {
    let is_pickler = |module| is_cloudpickle(module) || module == "dill._dill";
    let type_name = match call.callable().as_global().map(|global| global.parts()) {
        Some(("types", name)) => name,
        Some((module, name)) if is_pickler(module) => name,
        Some(_) => return None,
        None => {
            let lookup = call.callable().as_object()?;
            let (module, name) = lookup.callable().as_global()?.parts();
            if !is_pickler(module) || !matches!(name, "_builtin_type" | "_load_type") {
                return None;
            }
            lookup.args().get(0)?.as_str()?
        }
    };
    match type_name {
        "_make_skeleton_class" | "_make_skeleton_enum" | "_create_type" => {
            Some(Verdict::EmbeddedClass)
        }
        "_make_function" | "_make_skel_func" | "_create_function" | "FunctionType"
        | "LambdaType" => Some(Verdict::EmbeddedFunction),
        "_create_code" | "CodeType" => Some(Verdict::EmbeddedCode),
        _ => None,
    }
}

pub(super) fn is_definition(value: Value<'_>) -> bool {
    value.as_object().and_then(defined_by).is_some()
}

/// The kinds of definition. Each can enclose those after it.
const KINDS: [Verdict; 3] = [
    Verdict::EmbeddedClass,
    Verdict::EmbeddedFunction,
    Verdict::EmbeddedCode,
];

/// Which values of a graph are reachable from its definitions, and which from its data.
#[derive(Default)]
pub(super) struct Definitions {
    /// What the definitions of each of [`KINDS`] use.
    inside: [Reachable; 3],
    /// What the data itself uses.
    outside: Reachable,
}

impl Definitions {
    pub(super) fn of(graph: &Graph<'_>) -> Self {
        let mut this = Self::default();
        if graph.calls().all(|call| defined_by(call).is_none()) {
            return this;
        }
        for (reach, kind) in this.inside.iter_mut().zip(KINDS) {
            let parts = graph
                .calls()
                .filter(|&call| defined_by(call).or_else(|| completed_by(call)) == Some(kind));
            reach.extend(parts.map(|call| call.value()), |_| true);
        }
        let calls = graph.calls().map(|call| call.value());
        let mut starts = Vec::from_iter(calls.filter(|&call| !this.reaches(call)));
        starts.push(graph.root());
        (this.outside).extend(starts, |call| defined_by(call).is_none());
        this
    }

    /// Whether a name or a call is used by definitions and not by the data.
    pub(super) fn owns(&self, value: Value<'_>) -> bool {
        self.reaches(value) && !self.outside.contains(value)
    }

    /// Whether a definition is reported under its own name: a method or its code is not.
    pub(super) fn stands_alone(&self, definition: Value<'_>, kind: Verdict) -> bool {
        let mut outer = self.inside.iter().zip(KINDS).take_while(|at| at.1 != kind);
        !outer.any(|(reach, _)| reach.contains(definition)) || self.outside.contains(definition)
    }

    fn reaches(&self, value: Value<'_>) -> bool {
        self.inside.iter().any(|reach| reach.contains(value))
    }
}

/// What kind of definition `call` fills in, if it is cloudpickle's `_class_setstate` or the like.
fn completed_by(call: Object<'_>) -> Option<Verdict> {
    let (module, name) = call.callable().as_global()?.parts();
    let sets_state = matches!(name, "_class_setstate" | "_function_setstate");
    let target = call.args().get(0)?.as_object()?;
    defined_by(target).filter(|_| sets_state && is_cloudpickle(module))
}
