//! Flat storage for an object graph.
//!
//! The arena holds offsets, never references, so one allocation serves cell after cell, and
//! dropping a graph of any depth frees a few vectors.

use super::definitions::Definitions;
use super::object::Construction;
use crate::limits::Limits;

/// What a [`Slot`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tag {
    // The value is the slot's word.
    None,
    Bool,
    Int,
    Float,
    // The slot is a span of bytes in its `Source`.
    BigInt,
    /// Valid UTF-8. `Graph::str` relies on this.
    Str,
    /// A Python 2 `str` that is valid UTF-8. `Graph::str` relies on this too.
    Py2Text,
    SurrogateStr,
    /// Any other Python 2 `str`.
    Py2Str,
    Bytes,
    ByteArray,
    // The slot is a span of `Arena::items`.
    Tuple,
    FrozenSet,
    PersistentId,
    // The word indexes `Arena::runs`.
    List,
    Set,
    Dict,
    // The word indexes `Arena::globals`.
    Global,
    Extension,
    // The word indexes `Arena::calls`.
    Object,
}

impl Tag {
    /// Validating here, once, keeps a long string that is shared from being scanned at each use.
    pub(super) fn of_py2_str(bytes: &[u8]) -> Self {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(_) => Self::Py2Text,
            Err(_) => Self::Py2Str,
        }
    }
}

/// Where the bytes of a span are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Input,
    Scratch,
    /// All of the out-of-band buffer that the word indexes.
    Buffer,
    /// The input, counted from where the cached definition with this index is in it.
    Definition(u8),
}

/// One value, or a reference to one. Two slots are equal if they are the same Python object.
///
/// Two plain words rather than an enum, so that a slot moves in registers and is stored whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slot {
    /// The tag in bits 0 to 7, the source in bits 8 to 15, then the length of a span.
    head: u64,
    pub(super) word: u64,
}

impl Slot {
    pub(super) const NONE: Self = Self::new(Tag::None, 0);
    pub(super) const EMPTY_TUPLE: Self = Self::new(Tag::Tuple, 0);

    #[inline]
    pub(super) const fn new(tag: Tag, word: u64) -> Self {
        Self {
            head: tag as u64,
            word,
        }
    }

    #[inline]
    pub(super) const fn int(value: i64) -> Self {
        Self::new(Tag::Int, value as u64)
    }

    #[inline]
    pub(super) const fn span(tag: Tag, source: Source, start: usize, len: usize) -> Self {
        let source = match source {
            Source::Input => 0,
            Source::Scratch => 1,
            Source::Buffer => 2,
            Source::Definition(index) => 3 + index as u64,
        };
        Self {
            head: tag as u64 | source << 8 | (len as u64) << 16,
            word: start as u64,
        }
    }

    #[inline]
    pub(super) fn is(self, tag: Tag) -> bool {
        self.head as u8 == tag as u8
    }

    #[inline]
    pub(super) fn tag(self) -> Tag {
        match self.head as u8 {
            0 => Tag::None,
            1 => Tag::Bool,
            2 => Tag::Int,
            3 => Tag::Float,
            4 => Tag::BigInt,
            5 => Tag::Str,
            6 => Tag::Py2Text,
            7 => Tag::SurrogateStr,
            8 => Tag::Py2Str,
            9 => Tag::Bytes,
            10 => Tag::ByteArray,
            11 => Tag::Tuple,
            12 => Tag::FrozenSet,
            13 => Tag::PersistentId,
            14 => Tag::List,
            15 => Tag::Set,
            16 => Tag::Dict,
            17 => Tag::Global,
            18 => Tag::Extension,
            _ => Tag::Object,
        }
    }

    /// Whether this is a span of bytes.
    pub(super) fn is_bytes(self) -> bool {
        (Tag::BigInt as u8..=Tag::ByteArray as u8).contains(&(self.head as u8))
    }

    /// The same span under another tag.
    pub(super) fn retag(self, tag: Tag) -> Self {
        Self {
            head: self.head & !0xff | tag as u64,
            ..self
        }
    }

    #[inline]
    pub(super) fn source(self) -> Source {
        match (self.head >> 8) as u8 {
            0 => Source::Input,
            1 => Source::Scratch,
            2 => Source::Buffer,
            code => Source::Definition(code - 3),
        }
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.word as usize
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        (self.head >> 16) as usize
    }

    #[inline]
    pub(super) fn range(self) -> std::ops::Range<usize> {
        self.index()..self.index() + self.len()
    }
}

/// A growable stretch of [`Arena::items`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Run {
    start: usize,
    len: u32,
    capacity: u32,
}

impl Run {
    #[inline]
    pub(super) fn range(self) -> std::ops::Range<usize> {
        self.start..self.start + self.len as usize
    }

    /// Appends `new`. The caller keeps `items` within `Limits::max_nodes`, so lengths fit.
    #[inline]
    pub(super) fn extend(&mut self, items: &mut Vec<Slot>, new: &[Slot]) {
        if self.capacity == 0 {
            *self = Self {
                start: items.len(),
                len: new.len() as u32,
                capacity: new.len() as u32,
            };
            items.extend_from_slice(new);
        } else {
            self.extend_again(items, new);
        }
    }

    /// Grows in place at the end of `items`, or moves there with room to double.
    #[inline(never)]
    fn extend_again(&mut self, items: &mut Vec<Slot>, new: &[Slot]) {
        let needed = self.len as usize + new.len();
        if needed > self.capacity as usize {
            let mut capacity = needed;
            if self.start + self.capacity as usize != items.len() {
                let old = self.range();
                self.start = items.len();
                items.extend_from_within(old);
                capacity = needed.max(2 * self.len as usize);
            }
            items.resize(self.start + capacity, Slot::NONE);
            self.capacity = capacity as u32;
        }
        items[self.range().end..][..new.len()].copy_from_slice(new);
        self.len = needed as u32;
    }
}

/// A call that Python would make, and all that it would then do to the result.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) construction: Construction,
    pub(super) callable: Slot,
    /// A tuple.
    pub(super) args: Slot,
    /// A dict, or `None`.
    pub(super) kwargs: Slot,
    /// Pairs of a setter (`None` for BUILD) and a state.
    pub(super) states: Run,
    /// A list of what is given to `append`, or `None`.
    pub(super) items: Slot,
    /// A dict of what is given to `__setitem__`, or `None`.
    pub(super) entries: Slot,
    /// A set of what is given to `add`, or `None`.
    pub(super) members: Slot,
}

/// The nodes of one graph.
#[derive(Clone, Debug, Default)]
pub(super) struct Arena {
    /// The elements of all containers. A dict alternates keys and values.
    pub(super) items: Vec<Slot>,
    pub(super) runs: Vec<Run>,
    /// Module and name, both `Tag::Str`, or an extension code and `None`.
    pub(super) globals: Vec<[Slot; 2]>,
    pub(super) calls: Vec<Call>,
    /// The callable of each call that became a builtin instead (see `fold`).
    pub(super) folded: Vec<Slot>,
    /// Bytes that are not in the input as they stand, such as unescaped text.
    pub(super) scratch: Vec<u8>,
    pub(super) limits: Limits,
    pub(super) definitions: Definitions,
    /// The front of the arena, which belongs to cached definitions and outlasts a graph.
    pub(super) resident: Extent,
}

/// A length for each vector of an [`Arena`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    pub(super) items: usize,
    pub(super) runs: usize,
    pub(super) globals: usize,
    pub(super) calls: usize,
    scratch: usize,
}

impl Extent {
    /// What counts towards `Limits::max_nodes`.
    #[inline]
    pub(super) fn nodes(&self) -> usize {
        self.items + self.runs + self.calls
    }
}

impl Arena {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.folded.clear();
        self.items.truncate(self.resident.items);
        self.runs.truncate(self.resident.runs);
        self.globals.truncate(self.resident.globals);
        self.calls.truncate(self.resident.calls);
        self.scratch.truncate(self.resident.scratch);
    }

    #[inline]
    pub(super) fn extent(&self) -> Extent {
        Extent {
            items: self.items.len(),
            runs: self.runs.len(),
            globals: self.globals.len(),
            calls: self.calls.len(),
            scratch: self.scratch.len(),
        }
    }

    /// The bytes of a span that is not an out-of-band buffer.
    #[inline(always)]
    pub(super) fn span<'a>(&'a self, input: &'a [u8], slot: Slot) -> &'a [u8] {
        match slot.source() {
            Source::Input => &input[slot.range()],
            _ => self.span_elsewhere(input, slot),
        }
    }

    fn span_elsewhere<'a>(&'a self, input: &'a [u8], slot: Slot) -> &'a [u8] {
        match slot.source() {
            Source::Definition(index) => &input[self.definitions.offset(index)..][slot.range()],
            _ => &self.scratch[slot.range()],
        }
    }

    /// A tuple, frozenset or persistent id.
    #[inline]
    pub(super) fn immutable(&mut self, tag: Tag, items: &[Slot]) -> Slot {
        let start = if items.is_empty() {
            0
        } else {
            self.items.len()
        };
        self.items.extend_from_slice(items);
        Slot::span(tag, Source::Input, start, items.len())
    }

    /// An empty list, set or dict.
    #[inline]
    pub(super) fn mutable(&mut self, tag: Tag) -> Slot {
        self.runs.push(Run::default());
        Slot::new(tag, self.runs.len() as u64 - 1)
    }

    /// Adds to a list, set or dict.
    #[inline]
    pub(super) fn extend(&mut self, container: Slot, new: &[Slot]) {
        self.runs[container.index()].extend(&mut self.items, new);
    }

    /// The list, dict or set in which `object` collects what would be put into it.
    pub(super) fn contents(&mut self, object: Slot, tag: Tag) -> Slot {
        let call = &mut self.calls[object.index()];
        let contents = match tag {
            Tag::List => &mut call.items,
            Tag::Dict => &mut call.entries,
            _ => &mut call.members,
        };
        if *contents == Slot::NONE {
            *contents = Slot::new(tag, self.runs.len() as u64);
            self.runs.push(Run::default());
        }
        *contents
    }

    #[inline]
    pub(super) fn global(&mut self, tag: Tag, parts: [Slot; 2]) -> Slot {
        self.globals.push(parts);
        Slot::new(tag, self.globals.len() as u64 - 1)
    }

    #[inline]
    pub(super) fn call(
        &mut self,
        construction: Construction,
        callable: Slot,
        args: Slot,
        kwargs: Slot,
    ) -> Slot {
        self.calls.push(Call {
            construction,
            callable,
            args,
            kwargs,
            states: Run::default(),
            items: Slot::NONE,
            entries: Slot::NONE,
            members: Slot::NONE,
        });
        Slot::new(Tag::Object, self.calls.len() as u64 - 1)
    }

    /// A span over a copy of `bytes`. For text, use [`Self::str`].
    pub(super) fn bytes(&mut self, tag: Tag, bytes: &[u8]) -> Slot {
        assert!(!matches!(tag, Tag::Str | Tag::Py2Text));
        self.copy(tag, bytes)
    }

    /// A span over a copy of `text`.
    pub(super) fn str(&mut self, text: &str) -> Slot {
        self.copy(Tag::Str, text.as_bytes())
    }

    /// A span over a copy of a Python 2 `str`.
    pub(super) fn py2_str(&mut self, bytes: &[u8]) -> Slot {
        self.copy(Tag::of_py2_str(bytes), bytes)
    }

    fn copy(&mut self, tag: Tag, bytes: &[u8]) -> Slot {
        let slot = Slot::span(tag, Source::Scratch, self.scratch.len(), bytes.len());
        self.scratch.extend_from_slice(bytes);
        if bytes.is_empty() {
            // A bytearray's identity is its offset, so two empty ones must not share it.
            self.scratch.push(0);
        }
        slot
    }

    /// The elements of a container; nothing for any other value.
    #[inline]
    pub(super) fn elements(&self, slot: Slot) -> &[Slot] {
        match slot.tag() {
            Tag::Tuple | Tag::FrozenSet | Tag::PersistentId => &self.items[slot.range()],
            Tag::List | Tag::Set | Tag::Dict => self.run(self.runs[slot.index()]),
            _ => &[],
        }
    }

    #[inline]
    pub(super) fn run(&self, run: Run) -> &[Slot] {
        &self.items[run.range()]
    }

    /// All that `slot` refers to, in groups.
    pub(super) fn children(&self, slot: Slot) -> [&[Slot]; 7] {
        if !slot.is(Tag::Object) {
            return [self.elements(slot), &[], &[], &[], &[], &[], &[]];
        }
        let call = &self.calls[slot.index()];
        [
            std::slice::from_ref(&call.callable),
            std::slice::from_ref(&call.args),
            std::slice::from_ref(&call.kwargs),
            self.run(call.states),
            self.elements(call.items),
            self.elements(call.entries),
            self.elements(call.members),
        ]
    }
}
