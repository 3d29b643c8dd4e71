//! The verdicts on one pickle.

use std::fmt::Write;

use foldhash::{HashMap, HashSet};

use super::allowlist::{self, Trusted, form_of};
use super::definitions::{Definitions, defined_by, is_definition};
use super::forms::{Form, built_states, form_of_result};
use super::outline::legacy_pickles;
use super::reach::Reachable;
use super::report::{Tally, Verdict};
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Global, Graph, Id, Kind, Object, Value};
use crate::python::class::{Name, as_getattr};
use crate::python::torch_storage::StorageId;

/// What is done with one callable.
#[derive(Clone, Copy, Default)]
struct Use {
    calls: u64,
    out_of_form: bool,
}

type Uses = HashMap<Id, Use>;

pub(super) struct Judge<'a> {
    pub(super) trusted: &'a Trusted,
    pub(super) tally: &'a mut Tally,
    pub(super) budget: &'a mut Budget,
    /// Receives the pickles that this one would have torch load.
    pub(super) nested: &'a mut Vec<Vec<u8>>,
}

impl Judge<'_> {
    /// Notes every import and call of `graph`, whether its result holds them or not.
    pub(super) fn judge(&mut self, graph: &Graph<'_>) -> Result<()> {
        let definitions = Definitions::of(graph);
        let mut uses = Uses::default();
        for callable in graph.folded_callables() {
            uses.entry(callable.id()).or_default().calls += 1;
        }
        for call in graph.calls() {
            self.call(call, &definitions, &mut uses)?;
        }
        for call in graph.calls() {
            if let Some(kind) = defined_by(call)
                && definitions.stands_alone(call.value(), kind)
            {
                let name = self.spell(Name::of(call.value()))?;
                let calls = uses.get(&call.value().id()).map_or(0, |used| used.calls);
                self.tally
                    .note(kind, name.as_deref().unwrap_or("(unnamed)"), calls);
            }
        }
        self.imports(graph, &definitions, &uses)?;
        // Last, so that a storage that does not parse hides none of the names above.
        graph.calls().try_for_each(|call| self.open_storage(call))
    }

    fn imports(&mut self, graph: &Graph<'_>, definitions: &Definitions, uses: &Uses) -> Result<()> {
        let mut held = None;
        let mut name = String::new();
        for import in graph.imports() {
            let used = uses.get(&import.id()).copied().unwrap_or_default();
            name.clear();
            let verdict = match import.kind() {
                Kind::Global(global) => {
                    self.budget.spend(Name::from(global).len() as u64)?;
                    name.extend([global.module(), ".", global.name()]);
                    let mut is_held = || {
                        let held = held.get_or_insert_with(|| held_values(graph, definitions));
                        held.contains(import)
                    };
                    match allowlist::form(global) {
                        _ if definitions.owns(import) => Verdict::InDefinition,
                        _ if self.trusted.names(&name) => Verdict::Allowed,
                        Some(form) if used.out_of_form || (!form.may_be_held() && is_held()) => {
                            Verdict::Misused
                        }
                        Some(_) => Verdict::Allowed,
                        None if self.trusted.covers(global) => Verdict::Allowed,
                        None => Verdict::NotAllowed,
                    }
                }
                Kind::Extension(code) => {
                    _ = write!(name, "extension code {code}");
                    Verdict::ExtensionCode
                }
                _ => continue,
            };
            self.tally.note(verdict, &name, used.calls);
        }
        Ok(())
    }

    fn call(&mut self, call: Object<'_>, definitions: &Definitions, uses: &mut Uses) -> Result<()> {
        let callable = call.callable();
        uses.entry(callable.id()).or_default().calls += 1;
        if defined_by(call).is_some() || definitions.owns(call.value()) {
            return Ok(());
        }
        if !matches!(callable.kind(), Kind::Global(_) | Kind::Extension(_)) {
            return self.computed_call(call);
        }
        let Some(form) = form_of(callable) else {
            return Ok(());
        };
        self.budget.spend_values(call.args().len())?;
        if let Some(first) = call.args().get(0).filter(|_| form.calls_first_argument()) {
            uses.entry(first.id()).or_default().calls += 1;
        }
        if !form.admits(call, self.budget)? {
            uses.entry(callable.id()).or_default().out_of_form = true;
        }
        Ok(())
    }

    /// A call of something other than an imported name.
    fn computed_call(&mut self, call: Object<'_>) -> Result<()> {
        let callable = call.callable();
        let passes = match form_of_result(callable) {
            Some(form) => form.admits(call, self.budget)?,
            None => is_definition(callable),
        };
        if passes {
            return Ok(());
        }
        let function = function_of_partial(callable);
        let attribute = as_getattr(callable).and_then(|_| Name::of(callable));
        let name = self.spell(attribute.or(function.map(Name::from)))?;
        // A form says nothing of the arguments that a partial adds.
        let is_covered =
            |function| allowlist::form(function).is_none() && self.trusted.covers(function);
        let verdict = match &name {
            _ if function.is_some_and(is_covered) => Verdict::Allowed,
            Some(name) if self.trusted.names(name) => Verdict::Allowed,
            _ => Verdict::ComputedCall,
        };
        self.tally
            .note(verdict, name.as_deref().unwrap_or("(a computed value)"), 1);
        Ok(())
    }

    /// The text of `name`. Many calls can share one long name, so each copy counts against the budget.
    fn spell(&mut self, name: Option<Name<'_>>) -> Result<Option<String>> {
        self.budget
            .spend(name.as_ref().map_or(0, Name::len) as u64)?;
        Ok(name.map(|name| name.to_string()))
    }

    fn open_storage(&mut self, call: Object<'_>) -> Result<()> {
        let loads = |global: Global<'_>| Name::from(global).is("torch.storage._load_from_bytes");
        if call.callable().as_global().is_some_and(loads)
            && let Some(file) = call.args().get(0).and_then(|file| file.as_bytes())
        {
            let pickles = legacy_pickles(file).map_err(|error| error.context("a torch storage"))?;
            for pickle in pickles.into_iter().rev() {
                self.budget.spend(Budget::PER_VALUE + pickle.len() as u64)?;
                self.nested.push(pickle);
            }
        }
        Ok(())
    }
}

/// The values that the result holds or that a call is given, so that anything might call them
/// later. An argument that the form of a call checks by name is not among them.
fn held_values(graph: &Graph<'_>, definitions: &Definitions) -> Reachable {
    let mut held = Reachable::default();
    let calls = graph
        .calls()
        .filter(|&call| defined_by(call).is_none() && !definitions.owns(call.value()));
    let given = calls.flat_map(|call| {
        let named = form_of(call.callable()).map_or(0, Form::named_arguments);
        [call.args_from(named), call.kwargs_value()]
            .into_iter()
            .chain(built_states(call))
            .chain(call.contents())
    });
    held.extend(given.chain([graph.root()]), |_| false);
    held
}

/// How many of the persistent ids of `graph` are ordinary torch storages.
pub(super) fn storage_ids(graph: &Graph<'_>) -> usize {
    let storages = graph
        .persistent_ids()
        .filter(|&id| StorageId::of(id).is_some());
    HashSet::from_iter(storages.map(|id| id.id())).len()
}

/// The imported function of a `functools.partial`, if that has no other at any time.
fn function_of_partial(value: Value<'_>) -> Option<Global<'_>> {
    let partial = value.as_object()?;
    let function = partial.args().get(0)?.as_global()?;
    let keeps_it = |(setter, state): (Value<'_>, Value<'_>)| {
        let given = state.as_tuple().and_then(|state| state.get(0)?.as_global());
        setter.is_none() && given.is_some_and(|given| given.parts() == function.parts())
    };
    let is_partial = partial.callable().as_global()?.parts() == ("functools", "partial");
    // Python writes one state, and each more would be read again at every call.
    let states = partial.states();
    (is_partial && states.len() <= 1 && states.iter().all(keeps_it)).then_some(function)
}
