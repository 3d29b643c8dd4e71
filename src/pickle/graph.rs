//! A decoded pickle.

use std::fmt;
use std::sync::OnceLock;

use super::arena::{Arena, Slot, Source, Tag};
use super::decoder::Decoder;
use super::derived::Derived;
use super::value::Value;
use crate::error::Result;
use crate::limits::{Budget, Limits};

/// The objects of one pickle, with their sharing and their cycles.
///
/// Strings and bytes are borrowed from the input. To decode many pickles, reuse a [`Decoder`].
pub struct Graph<'a> {
    pub(super) arena: Held<'a>,
    pub(super) input: &'a [u8],
    pub(super) buffers: &'a [&'a [u8]],
    pub(super) externals: Option<&'a dyn Externals>,
    pub(super) root: Slot,
    /// The offset after STOP.
    pub(super) end: usize,
    /// What has been worked out from the graph's objects.
    pub(super) derived: OnceLock<Box<Derived>>,
    /// What sets the ids of a derived graph apart. It is 0 in any other.
    pub(super) salt: u64,
}

pub(super) enum Held<'a> {
    Owned(Box<Arena>),
    Borrowed(&'a Arena),
}

/// Bytes that persistent ids refer to, such as the storages of a torch checkpoint.
pub(crate) trait Externals: Sync {
    /// The bytes that `id`, the content of a persistent id, stands for.
    fn resolve(&self, id: Value<'_>) -> Option<&[u8]>;

    /// The size of all of them. It counts as input in the expansion budget.
    fn size(&self) -> usize;
}

impl<'a> Graph<'a> {
    /// Decodes the pickle at the start of `bytes`, with the default [`Limits`].
    ///
    /// # Errors
    ///
    /// As for [`Decoder::decode`].
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        Decoder::new().into_graph(bytes)
    }

    /// A graph of values that were built, not decoded.
    pub(super) fn from_arena(arena: Arena, root: Slot) -> Self {
        Self {
            arena: Held::Owned(Box::new(arena)),
            input: &[],
            buffers: &[],
            externals: None,
            root,
            end: 0,
            derived: OnceLock::new(),
            salt: 0,
        }
    }

    /// The graph of `root` in an arena that was filled from `input`, up to `end`.
    pub(super) fn over(arena: &'a Arena, input: &'a [u8], root: Slot, end: usize) -> Self {
        Self {
            arena: Held::Borrowed(arena),
            input,
            buffers: &[],
            externals: None,
            root,
            end,
            derived: OnceLock::new(),
            salt: 0,
        }
    }

    /// The value that was pickled.
    #[inline]
    pub fn root(&self) -> Value<'_> {
        Value::new(self, self.root)
    }

    /// The input after the pickle's STOP opcode, which `pickle.loads` ignores too.
    pub fn trailing_bytes(&self) -> &'a [u8] {
        &self.input[self.end..]
    }

    /// The size of the input, with any bytes after STOP.
    pub fn input_len(&self) -> usize {
        self.input.len()
    }

    /// About how much memory the graph takes, beside its input.
    #[cfg(feature = "pickle-files")]
    pub(crate) fn footprint(&self) -> usize {
        let arena = self.arena();
        size_of_val(&arena.items[..])
            + size_of_val(&arena.runs[..])
            + size_of_val(&arena.calls[..])
            + arena.scratch.len()
    }

    /// Lets [`Value::external`] resolve persistent ids.
    #[cfg(feature = "checkpoint")]
    pub(crate) fn with_externals(mut self, externals: &'a dyn Externals) -> Self {
        self.externals = Some(externals);
        self
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.arena().limits
    }

    /// The budget for one walk over this graph.
    #[inline]
    pub(crate) fn budget(&self) -> Budget {
        if self.salt != 0 {
            return self.derived().budget.clone();
        }
        let arena = self.arena();
        let own = match self.input.len() {
            0 => arena.scratch.len() + arena.items.len(),
            len => len,
        };
        let buffers: usize = self.buffers.iter().map(|buffer| buffer.len()).sum();
        arena
            .limits
            .budget(own + buffers + self.externals.map_or(0, Externals::size))
    }

    /// Every global and extension code that a load would look up, in order, reachable or not.
    pub(crate) fn imports(&self) -> impl Iterator<Item = Value<'_>> {
        self.arena()
            .globals
            .iter()
            .enumerate()
            .map(|(index, [module, _])| {
                let tag = if module.is(Tag::Int) {
                    Tag::Extension
                } else {
                    Tag::Global
                };
                Value::new(self, Slot::new(tag, index as u64))
            })
    }

    /// Every call that a load would make, in order, reachable or not, except those that only
    /// spell a builtin in an old protocol (see `fold`). Their callables are among the imports.
    pub(crate) fn calls(&self) -> impl Iterator<Item = super::Object<'_>> {
        self.arena()
            .calls
            .iter()
            .enumerate()
            .map(|(index, call)| super::Object::new(self, call, index))
    }

    /// The callable of each call that [`calls`](Self::calls) leaves out.
    pub(crate) fn folded_callables(&self) -> impl Iterator<Item = Value<'_>> {
        (self.arena().folded.iter()).map(|&slot| Value::new(self, slot))
    }

    /// Every persistent id that anything holds, reachable or not, once for each place that holds it.
    pub(crate) fn persistent_ids(&self) -> impl Iterator<Item = Value<'_>> {
        let arena = self.arena();
        let callables = arena.calls.iter().map(|call| &call.callable);
        (arena.items.iter().chain(callables).chain([&self.root]))
            .filter(|slot| slot.is(Tag::PersistentId))
            .map(|&slot| Value::new(self, slot))
    }

    #[inline]
    pub(super) fn arena(&self) -> &Arena {
        match &self.arena {
            Held::Owned(arena) => arena,
            Held::Borrowed(arena) => arena,
        }
    }

    /// The bytes of a span.
    #[inline(always)]
    pub(super) fn bytes(&self, slot: Slot) -> &[u8] {
        match slot.source() {
            Source::Input => &self.input[slot.range()],
            _ => self.bytes_elsewhere(slot),
        }
    }

    fn bytes_elsewhere(&self, slot: Slot) -> &[u8] {
        match slot.source() {
            Source::Buffer => self.buffers[slot.index()],
            _ => self.arena().span(self.input, slot),
        }
    }

    /// The text of a `Tag::Str` or a `Tag::Py2Text`.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(super) fn str(&self, slot: Slot) -> Option<&str> {
        // SAFETY: a span gets either tag only once its bytes are known to be UTF-8, a slot is
        // only ever read through the graph that made it, and those bytes cannot change while
        // the graph borrows them. A cached definition's spans are reached only in a graph whose
        // input was found to have the same bytes at their offset. Every key and class name comes
        // through here, so validating again would cost as much as decoding did.
        (slot.is(Tag::Str) || slot.is(Tag::Py2Text))
            .then(|| unsafe { std::str::from_utf8_unchecked(self.bytes(slot)) })
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Graph").field(&self.root()).finish()
    }
}

/// `part` with the lifetime of `input`, if it lies in `input`.
#[inline]
pub(crate) fn bytes_within<'a>(input: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    if part.is_empty() {
        return Some(&[]);
    }
    let start = part.as_ptr().addr().checked_sub(input.as_ptr().addr())?;
    input.get(start..)?.get(..part.len())
}

/// `part` with the lifetime of `input`, if it lies in `input`.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn str_within<'a>(input: &'a [u8], part: &str) -> Option<&'a str> {
    let same = bytes_within(input, part.as_bytes())?;
    // SAFETY: `same` is empty, or has the address and length of `part`, which is a `str`.
    Some(unsafe { std::str::from_utf8_unchecked(same) })
}
