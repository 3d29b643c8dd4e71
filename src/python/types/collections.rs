//! Sequences and mappings: the builtin ones and those of `collections`.

use super::{Entry, Form};
use crate::pickle::{Construction, Entries, Items, Value};
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("collections", "OrderedDict defaultdict deque Counter ChainMap UserDict UserList UserString")
        .allowed_as(Form::Instance).read_by(collection),
];

/// A list, tuple, set or deque.
#[derive(Clone, Copy, Debug)]
pub struct Sequence<'g> {
    kind: SequenceKind,
    items: Items<'g>,
}

/// The Python type of a [`Sequence`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SequenceKind {
    /// `list`.
    List,
    /// `tuple`.
    Tuple,
    /// `set`.
    Set,
    /// `frozenset`.
    FrozenSet,
    /// `collections.deque`, with its `maxlen`.
    Deque(Option<usize>),
    /// `collections.UserList`.
    UserList,
}

impl<'g> Sequence<'g> {
    #[inline]
    pub(crate) fn new(kind: SequenceKind, items: Items<'g>) -> Self {
        Self { kind, items }
    }

    /// The Python type.
    #[inline]
    pub fn kind(&self) -> SequenceKind {
        self.kind
    }

    /// The elements. Those of a set are in the order written.
    #[inline]
    pub fn items(&self) -> Items<'g> {
        self.items
    }
}

/// A dict, or one of its kin in the standard library.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'g> {
    kind: MappingKind,
    entries: Entries<'g>,
    /// A `defaultdict`'s factory, or an `OrderedDict`'s attributes.
    extra: Option<Value<'g>>,
}

/// The Python type of a [`Mapping`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MappingKind {
    /// `dict`.
    Dict,
    /// `collections.OrderedDict`.
    OrderedDict,
    /// `collections.defaultdict`.
    DefaultDict,
    /// `collections.Counter`.
    Counter,
    /// `collections.UserDict`.
    UserDict,
    /// `types.MappingProxyType`.
    MappingProxy,
}

impl<'g> Mapping<'g> {
    #[inline]
    pub(crate) fn new(kind: MappingKind, entries: Entries<'g>) -> Self {
        Self {
            kind,
            entries,
            extra: None,
        }
    }

    /// The Python type.
    #[inline]
    pub fn kind(&self) -> MappingKind {
        self.kind
    }

    /// The keys and values in order.
    #[inline]
    pub fn entries(&self) -> Entries<'g> {
        self.entries
    }

    /// The `default_factory` of a `defaultdict` that has one.
    pub fn default_factory(&self) -> Option<Value<'g>> {
        self.extra.filter(|_| self.kind == MappingKind::DefaultDict)
    }

    /// The attributes of an `OrderedDict` that has any, such as a torch state dict's `_metadata`.
    pub fn attributes(&self) -> Option<Entries<'g>> {
        self.extra
            .filter(|_| self.kind == MappingKind::OrderedDict)?
            .as_dict()
    }
}

fn collection<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (object, name) = (call.object, call.name());
    let args = call.args.as_tuple()?;
    let map = |kind, entries, extra| {
        Data::Map(Mapping {
            kind,
            entries,
            extra,
        })
    };
    let (state, items, entries) = (object.state(), object.items(), object.entries());
    let only_data = || {
        state?
            .as_dict()
            .filter(|state| state.len() == 1 && !object.is_filled())?
            .get("data")
    };
    // Only `__init__` takes in the arguments, and only a call of the class runs it.
    let called =
        object.construction() == Construction::Call && call.callable.id() == object.callable().id();
    // A `UserString` passes its text to `__new__` as well, and its state replaces that.
    let ignores_args = name == "UserString" && args.len() == 1 && call.kwargs.is_none();
    if !object.members().is_empty() || !(called || call.is_bare() || ignores_args) {
        return None;
    }
    Some(match name {
        "OrderedDict" if args.is_empty() && items.is_empty() => {
            let attributes = state.filter(|state| !state.is_none());
            if attributes.is_some_and(|attributes| attributes.as_dict().is_none()) {
                return None;
            }
            map(MappingKind::OrderedDict, entries, attributes)
        }
        "defaultdict" if args.len() <= 1 && items.is_empty() && state.is_none() => map(
            MappingKind::DefaultDict,
            entries,
            args.get(0).filter(|factory| !factory.is_none()),
        ),
        "Counter" if state.is_none() && !object.is_filled() => {
            let [counts] = args.exactly()?;
            map(MappingKind::Counter, counts.as_dict()?, None)
        }
        "deque" if args.len() <= 2 && entries.is_empty() && state.is_none() => deque(args, items)?,
        "UserDict" => map(MappingKind::UserDict, only_data()?.as_dict()?, None),
        "UserList" => {
            let items = only_data().filter(|data| data.as_tuple().is_none())?;
            Data::List(Sequence::new(SequenceKind::UserList, items.as_sequence()?))
        }
        "UserString" => Leaf::Str(only_data()?.as_str()?).into(),
        _ => return None,
    })
}

/// Python 3 appends a deque's items; Python 2 passes them as the first argument.
fn deque<'g>(args: Items<'g>, appended: Items<'g>) -> Option<Data<'g>> {
    let items = match args.get(0).map(|given| given.as_sequence()) {
        None => appended,
        Some(Some(given)) if given.is_empty() => appended,
        Some(given) => given.filter(|_| appended.is_empty())?,
    };
    let maxlen = match args.get(1).filter(|maxlen| !maxlen.is_none()) {
        Some(maxlen) => Some(maxlen.as_usize().filter(|&maxlen| maxlen >= items.len())?),
        None => None,
    };
    Some(Data::List(Sequence::new(
        SequenceKind::Deque(maxlen),
        items,
    )))
}
