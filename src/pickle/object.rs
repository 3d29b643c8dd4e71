//! Names that Python would import and calls that it would make, as inert data.

use std::fmt;

use super::arena::{Call, Run, Slot, Source, Tag};
use super::collections::{Entries, Items};
use super::graph::Graph;
use super::value::Value;

/// A class, function or constant, by name. Python 2's names are given as Python 3 has them.
///
/// It displays as `module.name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Global<'g> {
    pub(crate) module: &'g str,
    pub(crate) name: &'g str,
}

impl<'g> Global<'g> {
    /// The module, such as `collections`.
    #[inline]
    pub fn module(&self) -> &'g str {
        self.module
    }

    /// The qualified name within the module, such as `OrderedDict` or `Outer.Inner`.
    #[inline]
    pub fn name(&self) -> &'g str {
        self.name
    }

    /// Module and name, for matching.
    #[inline]
    pub(crate) fn parts(&self) -> (&'g str, &'g str) {
        (self.module, self.name)
    }
}

impl fmt::Display for Global<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.module, self.name)
    }
}

/// How Python would create an [`Object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Construction {
    /// `callable(*args)`: the opcode REDUCE.
    Call,
    /// `callable.__new__(callable, *args, **kwargs)`: NEWOBJ and NEWOBJ_EX.
    New,
    /// An instance of one of Python 2's classic classes: INST and OBJ.
    Classic,
}

/// A call that Python would make on loading, and what it would then do to the result.
#[derive(Clone, Copy)]
pub struct Object<'g> {
    graph: &'g Graph<'g>,
    call: &'g Call,
    index: usize,
}

impl<'g> Object<'g> {
    #[inline]
    pub(super) fn new(graph: &'g Graph<'g>, call: &'g Call, index: usize) -> Self {
        Self { graph, call, index }
    }

    /// This object as a value.
    #[inline]
    pub fn value(&self) -> Value<'g> {
        Value::new(self.graph, Slot::new(Tag::Object, self.index as u64))
    }

    /// How the callable would be called.
    #[inline]
    pub fn construction(&self) -> Construction {
        self.call.construction
    }

    /// What would be called: usually a [`Global`], or the object that builds an embedded class.
    #[inline]
    pub fn callable(&self) -> Value<'g> {
        Value::new(self.graph, self.call.callable)
    }

    /// The positional arguments.
    #[inline]
    pub fn args(&self) -> Items<'g> {
        Items::new(
            self.graph,
            &self.graph.arena().items[self.call.args.range()],
        )
    }

    /// The keyword arguments.
    #[inline]
    pub fn kwargs(&self) -> Option<Entries<'g>> {
        Value::new(self.graph, self.call.kwargs).as_dict()
    }

    /// The state that would be set on the result: its attributes, or whatever its class's
    /// `__getstate__` returned. If state is set more than once, this is the last of the
    /// [`states`](Self::states).
    #[inline]
    pub fn state(&self) -> Option<Value<'g>> {
        self.run(self.call.states).iter().next_back()
    }

    /// What would be appended to the result, as for a `deque`.
    #[inline]
    pub fn items(&self) -> Items<'g> {
        self.elements(self.call.items)
    }

    /// What would be assigned to keys of the result, as for an `OrderedDict`.
    #[inline]
    pub fn entries(&self) -> Entries<'g> {
        self.elements(self.call.entries).pairs()
    }

    /// Each state in order, after the function that sets it, which is `None` for BUILD.
    #[inline]
    pub fn states(&self) -> Entries<'g> {
        self.run(self.call.states).pairs()
    }

    /// What would be given to the result's `add`. CPython does not write this.
    #[inline]
    pub(crate) fn members(&self) -> Items<'g> {
        self.elements(self.call.members)
    }

    /// Whether anything would be appended, assigned or added to the result.
    #[inline]
    pub(crate) fn is_filled(&self) -> bool {
        self.contents().iter().any(|contents| !contents.is_none())
    }

    /// [`items`](Self::items) as a list, [`entries`](Self::entries) as a dict and
    /// [`members`](Self::members) as a set. Each is `None` if nothing would be put in that way.
    #[inline]
    pub(crate) fn contents(&self) -> [Value<'g>; 3] {
        [self.call.items, self.call.entries, self.call.members]
            .map(|slot| Value::new(self.graph, slot))
    }

    /// The arguments from the one at `first` onwards, as a tuple.
    #[inline]
    pub(crate) fn args_from(&self, first: usize) -> Value<'g> {
        let args = self.call.args;
        let rest = match args.len().saturating_sub(first) {
            0 => Slot::EMPTY_TUPLE,
            len => Slot::span(Tag::Tuple, args.source(), args.index() + first, len),
        };
        Value::new(self.graph, rest)
    }

    /// The [`states`](Self::states) as one tuple, in which setters and states alternate.
    pub(crate) fn states_as_tuple(&self) -> Value<'g> {
        self.run_as_tuple(self.call.states)
    }

    /// The [`entries`](Self::entries) as one tuple, in which keys and values alternate.
    pub(crate) fn entries_as_tuple(&self) -> Value<'g> {
        let entries = self.call.entries;
        self.run_as_tuple(match entries.tag() {
            Tag::Dict => self.graph.arena().runs[entries.index()],
            _ => Run::default(),
        })
    }

    fn run_as_tuple(&self, run: Run) -> Value<'g> {
        let range = run.range();
        let tuple = Slot::span(Tag::Tuple, Source::Input, range.start, range.len());
        Value::new(self.graph, tuple)
    }

    /// The keyword arguments as a dict, or `None`.
    #[inline]
    pub(crate) fn kwargs_value(&self) -> Value<'g> {
        Value::new(self.graph, self.call.kwargs)
    }

    /// The global and its arguments, if this is `global(*args)` and nothing more.
    #[inline(always)]
    pub(crate) fn as_plain_call(&self) -> Option<(Global<'g>, Items<'g>)> {
        let global = self.callable().as_global()?;
        self.is_plain_call().then(|| (global, self.args()))
    }

    /// Whether this is `callable(*args)` and nothing more.
    #[inline(always)]
    pub(crate) fn is_plain_call(&self) -> bool {
        self.construction() == Construction::Call
            && self.call.states.range().is_empty()
            && !self.is_filled()
    }

    #[inline]
    fn elements(&self, container: Slot) -> Items<'g> {
        Items::new(self.graph, self.graph.arena().elements(container))
    }

    #[inline]
    fn run(&self, run: Run) -> Items<'g> {
        Items::new(self.graph, self.graph.arena().run(run))
    }
}

impl fmt::Debug for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}
