//! A graph whose containers exist before their contents, so that any cycle can be closed.

use super::arena::{Arena, Call, Run, Slot, Tag};
use super::encoder::Encoder;
use super::graph::Graph;
use super::object::Construction;
use super::value::Id;
use super::writer::Writer;
use crate::error::Result;
use crate::limits::Limits;

/// A value that holds others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    Tuple,
    FrozenSet,
    PersistentId,
    List,
    Set,
    /// Its keys and values alternate.
    Dict,
}

/// What an object is made from, and what is then done to it.
pub(crate) struct CallParts<'a> {
    pub(crate) callable: Id,
    /// A tuple.
    pub(crate) args: Option<Id>,
    /// A dict.
    pub(crate) kwargs: Option<Id>,
    /// A list, a dict and a set.
    pub(crate) contents: [Option<Id>; 3],
    /// Setters, which are `None` for BUILD, alternating with states.
    pub(crate) states: &'a [Id],
}

/// Unlike a [`GraphBuilder`](super::GraphBuilder), a draft can describe what Python cannot make,
/// such as a tuple that holds itself. So it is never handed out as a graph, only encoded, and the
/// encoder refuses such things.
#[derive(Debug, Default)]
pub(crate) struct Draft {
    arena: Arena,
}

impl Draft {
    pub(crate) const NONE: Id = Id(Slot::NONE);

    pub(crate) fn new(limits: Limits) -> Self {
        let mut draft = Self::default();
        draft.arena.limits = limits;
        draft
    }

    pub(crate) fn bool(value: bool) -> Id {
        Id(Slot::new(Tag::Bool, value.into()))
    }

    pub(crate) fn int(value: i64) -> Id {
        Id(Slot::int(value))
    }

    pub(crate) fn float(value: f64) -> Id {
        Id(Slot::new(Tag::Float, value.to_bits()))
    }

    pub(crate) fn big_int(&mut self, le_bytes: &[u8]) -> Id {
        Id(self.arena.bytes(Tag::BigInt, le_bytes))
    }

    /// A `str` from UTF-8 that may hold surrogates.
    pub(crate) fn text(&mut self, utf8: &[u8]) -> Id {
        Id(match str::from_utf8(utf8) {
            Ok(text) => self.arena.str(text),
            Err(_) => self.arena.bytes(Tag::SurrogateStr, utf8),
        })
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> Id {
        Id(self.arena.bytes(Tag::Bytes, bytes))
    }

    pub(crate) fn bytearray(&mut self, bytes: &[u8]) -> Id {
        Id(self.arena.bytes(Tag::ByteArray, bytes))
    }

    pub(crate) fn global(&mut self, module: &str, name: &str) -> Id {
        let parts = [self.arena.str(module), self.arena.str(name)];
        Id(self.arena.global(Tag::Global, parts))
    }

    pub(crate) fn extension(&mut self, code: u32) -> Id {
        let parts = [Slot::int(code.into()), Slot::NONE];
        Id(self.arena.global(Tag::Extension, parts))
    }

    /// A container that is to be [filled](Self::fill) with `len` elements.
    pub(crate) fn container(&mut self, container: Container, len: usize) -> Id {
        let mut blank = |tag| self.arena.immutable(tag, &vec![Slot::NONE; len]);
        Id(match container {
            Container::Tuple => blank(Tag::Tuple),
            Container::FrozenSet => blank(Tag::FrozenSet),
            Container::PersistentId => blank(Tag::PersistentId),
            Container::List => self.arena.mutable(Tag::List),
            Container::Set => self.arena.mutable(Tag::Set),
            Container::Dict => self.arena.mutable(Tag::Dict),
        })
    }

    pub(crate) fn fill(&mut self, Id(container): Id, elements: &[Id]) {
        match container.tag() {
            Tag::List | Tag::Set | Tag::Dict => self.arena.extend(container, &slots(elements)),
            _ => self.arena.items[container.range()].copy_from_slice(&slots(elements)),
        }
    }

    /// An object that is to be [defined](Self::define).
    pub(crate) fn object(&mut self, construction: Construction) -> Id {
        Id((self.arena).call(construction, Slot::NONE, Slot::EMPTY_TUPLE, Slot::NONE))
    }

    pub(crate) fn define(&mut self, Id(object): Id, parts: CallParts<'_>) {
        let or_none = |part: Option<Id>| part.unwrap_or(Self::NONE).0;
        let [items, entries, members] = parts.contents.map(or_none);
        let mut states = Run::default();
        states.extend(&mut self.arena.items, &slots(parts.states));
        let call = &mut self.arena.calls[object.index()];
        *call = Call {
            construction: call.construction,
            callable: parts.callable.0,
            args: parts.args.map_or(Slot::EMPTY_TUPLE, |args| args.0),
            kwargs: or_none(parts.kwargs),
            states,
            items,
            entries,
            members,
        };
    }

    pub(crate) fn is_dict(Id(value): Id) -> bool {
        value.is(Tag::Dict)
    }

    pub(crate) fn encode(self, Id(root): Id, writer: &mut Writer<'_>) -> Result<()> {
        Encoder::new().splice(Graph::from_arena(self.arena, root).root(), writer)
    }
}

fn slots(ids: &[Id]) -> Vec<Slot> {
    ids.iter().map(|id| id.0).collect()
}
