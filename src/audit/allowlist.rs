//! The names that pass: those of the table of types, each in one form, and the user's.

use foldhash::HashSet;

use crate::pickle::{Global, Value};
use crate::python::types::Form;
pub(super) use crate::python::types::allowed_form as form;

/// The form of `value`, if it is a global on our list.
pub(super) fn form_of(value: Value<'_>) -> Option<Form> {
    form(value.as_global()?)
}

/// The names that the user trusts, in any form.
#[derive(Clone, Debug, Default)]
pub(super) struct Trusted {
    names: HashSet<String>,
    packages: Vec<String>,
}

impl Trusted {
    pub(super) fn add(&mut self, name: String) {
        match name.strip_suffix(".*") {
            Some(package) => self.packages.push(package.to_owned()),
            None => drop(self.names.insert(name)),
        }
    }

    /// Whether a name, given as `module.name`, was trusted in full.
    pub(super) fn names(&self, dotted: &str) -> bool {
        self.names.contains(dotted)
    }

    /// Whether a wildcard covers `global`. It never covers a dotted name, which could walk from
    /// the package to any module that the package imports.
    pub(super) fn covers(&self, global: Global<'_>) -> bool {
        let holds = |package: &String| {
            (global.module().strip_prefix(package.as_str()))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.packages.iter().any(holds) && !global.name().contains('.')
    }
}
