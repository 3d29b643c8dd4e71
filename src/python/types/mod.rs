//! The table of Python types: a file for each library, with an [`Entry`] for each of its names.
//!
//! "Add a Python type" in `docs/architecture.md` is the guide to this folder.

mod array;
mod builtins;
mod cloudpickle;
pub(super) mod collections;
pub(super) mod datetime;
mod dateutil;
pub(super) mod decimal;
mod dill;
mod form;
pub(crate) mod fractions;
#[allow(dead_code)]
pub(crate) mod frame;
mod ipaddress;
pub(crate) mod joblib;
pub(crate) mod numpy;
mod others;
pub(super) mod pandas;
pub(super) mod pathlib;
pub(crate) mod pillow;
mod polars;
mod pyarrow;
mod re;
mod scipy;
pub(crate) mod shapely;
mod subclasses;
mod table;
pub(crate) mod torch;
pub(super) mod uuid;

use std::sync::LazyLock;

use foldhash::HashMap;

pub(crate) use self::form::Form;
use super::class::{EmbeddedClass, is_cloudpickle};
use super::reduction::Reduction;
use super::{Data, Instance};
use crate::pickle::{Construction, Global, Object};

const LIBRARIES: &[&[Entry]] = &[
    array::ENTRIES,
    builtins::ENTRIES,
    cloudpickle::ENTRIES,
    collections::ENTRIES,
    datetime::ENTRIES,
    decimal::ENTRIES,
    dill::ENTRIES,
    fractions::ENTRIES,
    ipaddress::ENTRIES,
    joblib::ENTRIES,
    numpy::ENTRIES,
    others::ENTRIES,
    pandas::ENTRIES,
    pathlib::ENTRIES,
    pillow::ENTRIES,
    polars::ENTRIES,
    pyarrow::ENTRIES,
    re::ENTRIES,
    scipy::ENTRIES,
    shapely::ENTRIES,
    torch::ENTRIES,
    uuid::ENTRIES,
];

/// Says what data a call makes. It gives `None` for a call of any shape that it does not expect,
/// and the object is then a generic record, which hides nothing.
type Recogniser = for<'g> fn(&Reduction<'g>) -> Option<Data<'g>>;

/// What is known about some classes or functions. One name may be in several entries.
#[derive(Clone, Copy)]
struct Entry {
    modules: &'static str,
    names: &'static str,
    form: Option<Form>,
    recogniser: Option<Recogniser>,
}

impl Entry {
    /// Each of `names` in each of `modules`. Both are lists with spaces between.
    ///
    /// For a recogniser alone, the name `*` is any name, and its modules may start or end with `*`.
    const fn new(modules: &'static str, names: &'static str) -> Self {
        Self {
            modules,
            names,
            form: None,
            recogniser: None,
        }
    }

    /// Puts the names on the audit's allowlist, for use in this form only.
    const fn allowed_as(mut self, form: Form) -> Self {
        self.form = Some(form);
        self
    }

    /// Sets what says which data a call of the names makes.
    const fn read_by(mut self, recogniser: Recogniser) -> Self {
        self.recogniser = Some(recogniser);
        self
    }

    fn globals(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let names = self.names.split(' ');
        (self.modules.split(' ')).flat_map(move |module| names.clone().map(move |n| (module, n)))
    }
}

/// The entries by module and name. Those are matched apart: from protocol 4 a dotted name is a walk
/// through attributes, so the same text split elsewhere can be another object.
#[derive(Default)]
struct Table<'a> {
    forms: HashMap<(&'a str, &'a str), Form>,
    recognisers: HashMap<(&'a str, &'a str), Recogniser>,
    /// The recognisers of any name, by the start and the end of their module.
    wildcards: Vec<(&'a str, &'a str, Recogniser)>,
    /// The [`module_bit`] of each module in `recognisers`. It spares most other names the hashing.
    modules: u128,
}

static TABLE: LazyLock<Table<'static>> = LazyLock::new(|| {
    let mut table = Table::default();
    for entry in LIBRARIES.iter().copied().flatten() {
        for global in entry.globals() {
            table.forms.extend(entry.form.map(|form| (global, form)));
            match (entry.recogniser, global.0.split_once('*')) {
                (Some(read), Some((start, end))) => table.wildcards.push((start, end, read)),
                (Some(read), None) => {
                    table.modules |= module_bit(global.0);
                    table.recognisers.insert(global, read);
                }
                (None, _) => {}
            }
        }
    }
    table
});

/// The form in which `global` passes the audit, if it is on the allowlist.
pub(crate) fn allowed_form(global: Global<'_>) -> Option<Form> {
    let table: &Table<'_> = &TABLE;
    table.forms.get(&global.parts()).copied()
}

#[inline]
fn module_bit(module: &str) -> u128 {
    let first = module.bytes().next().unwrap_or(0);
    1 << ((usize::from(first) + 37 * module.len()) % 128)
}

#[inline(always)]
fn recogniser(global: Global<'_>) -> Option<Recogniser> {
    let (table, module): (&Table<'_>, _) = (&TABLE, global.module());
    if table.modules & module_bit(module) != 0
        && let Some(read) = table.recognisers.get(&global.parts())
    {
        return Some(*read);
    }
    // Comparing byte by byte ends at the first, where a call of `memcmp` would cost more.
    let matches = |(start, end, _): &&(&str, &str, _)| {
        module.len() >= start.len() + end.len()
            && start.bytes().zip(module.bytes()).all(|(a, b)| a == b)
            && (end.bytes().rev().zip(module.bytes().rev())).all(|(a, b)| a == b)
    };
    Some(table.wildcards.iter().find(matches)?.2)
}

/// What data `object` is.
#[inline(always)]
pub(super) fn recognise(object: Object<'_>) -> Data<'_> {
    if object.construction() == Construction::New
        && let Some(class) = object.callable().as_global()
        && recogniser(class).is_none()
        && let Some(instance) = Instance::usual(object, class)
    {
        return Data::Record(instance);
    }
    recognise_any(object)
}

/// Whether `object` is a generic record whatever its attributes and its arguments are.
pub(super) fn is_always_record(object: Object<'_>) -> bool {
    let call = Reduction::of(object);
    let is_unclaimed = match call.callable.as_global() {
        Some(class) => recogniser(class).is_none(),
        None => EmbeddedClass::of(call.callable).is_some_and(|class| class.members.is_none()),
    };
    // The arguments of a plain call can tell a subclass of a known type.
    is_unclaimed && call.plain_args().is_none()
}

#[inline(never)]
fn recognise_any(object: Object<'_>) -> Data<'_> {
    let call = Reduction::of(object);
    let Some(callable) = call.callable.as_global() else {
        let class = EmbeddedClass::of(call.callable);
        return cloudpickle::made_by_embedded(class, &call)
            .or_else(|| subclasses::recognise(&call, class))
            .unwrap_or_else(|| Data::Record(Instance::new(&call, class)));
    };
    // A recogniser sees one state. Only a definition may have several, of which the last counts.
    let data = match recogniser(callable) {
        Some(read) if object.states().len() <= 1 || is_cloudpickle(callable.module()) => {
            read(&call)
        }
        Some(_) => None,
        None => subclasses::recognise(&call, None),
    };
    data.unwrap_or_else(|| Data::Record(Instance::new(&call, None)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_manual_lists_exactly_the_allowed_names() {
        let (_, section) = (include_str!("../../../docs/audit.md").split_once("### Names"))
            .expect("the manual has the section");
        let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
        let mut documented = BTreeSet::new();
        for row in section.lines().filter(|line| line.starts_with("| `")) {
            let cells = Vec::from_iter(row.split('|'));
            for module in quoted(cells[1]) {
                let names = quoted(cells[2]).flat_map(str::split_whitespace);
                documented.extend(
                    module.split(' ').flat_map(|module| {
                        Vec::from_iter(names.clone().map(|name| (module, name)))
                    }),
                );
            }
        }
        let allowed = BTreeSet::from_iter(TABLE.forms.keys().copied());
        let unmatched = Vec::from_iter(documented.symmetric_difference(&allowed));
        assert_eq!(unmatched, [] as [&(&str, &str); 0]);
    }
}
