//! Handles to the values of a graph.

use super::arena::{Slot, Tag};
use super::bigint::BigInt;
use super::collections::{Entries, Items};
use super::graph::Graph;
use super::object::{Global, Object};
use super::text::Text;
use crate::error::{Error, Result};

/// One Python object in a [`Graph`].
///
/// [`kind`](Self::kind) and the `as_` methods tell what the pickle literally holds;
/// [`view`](Self::view) tells what it means, such as a datetime or an instance.
///
/// Two values are equal if they have the same structure in the same order, with floats compared
/// bit by bit. Unlike in Python, `1` is not `1.0`, NaN is itself, and cycles can be compared.
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(super) graph: &'g Graph<'g>,
    pub(super) slot: Slot,
}

/// What a [`Value`] literally is. It is the same whichever protocol wrote the pickle.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind<'g> {
    /// `None`.
    None,
    /// `bool`.
    Bool(bool),
    /// `int`, if it fits.
    Int(i64),
    /// Any other `int`.
    BigInt(BigInt<'g>),
    /// `float`.
    Float(f64),
    /// `str`, if it is valid Unicode.
    Str(&'g str),
    /// Any other `str`.
    SurrogateStr(Text<'g>),
    /// Python 2's `str`, which may be text in any encoding, or binary.
    Py2Str(&'g [u8]),
    /// `bytes`, or a read-only out-of-band buffer.
    Bytes(&'g [u8]),
    /// `bytearray`, or a writable out-of-band buffer.
    ByteArray(&'g [u8]),
    /// `tuple`.
    Tuple(Items<'g>),
    /// `list`.
    List(Items<'g>),
    /// `set`, in the order written.
    Set(Items<'g>),
    /// `frozenset`, in the order written.
    FrozenSet(Items<'g>),
    /// `dict`, in order.
    Dict(Entries<'g>),
    /// A class, function or constant that Python would import.
    Global(Global<'g>),
    /// A global known only by its code in `copyreg`'s extension registry.
    Extension(u32),
    /// What Python would hand to `persistent_load`.
    PersistentId(Value<'g>),
    /// The result of a call that was recorded and not made.
    Object(Object<'g>),
}

/// The identity of a [`Value`] within its graph, like Python's `id()`.
///
/// Values that the pickle shares have one `Id`. So do equal numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub(super) Slot);

impl<'g> Value<'g> {
    #[inline]
    pub(super) fn new(graph: &'g Graph<'g>, slot: Slot) -> Self {
        Self { graph, slot }
    }

    /// What this value literally is.
    #[inline(always)]
    pub fn kind(&self) -> Kind<'g> {
        let Self { graph, slot } = *self;
        match slot.tag() {
            Tag::None => Kind::None,
            Tag::Bool => Kind::Bool(slot.word != 0),
            Tag::Int => Kind::Int(slot.word as i64),
            Tag::Float => Kind::Float(f64::from_bits(slot.word)),
            Tag::BigInt => Kind::BigInt(BigInt(graph.bytes(slot))),
            Tag::Str => Kind::Str(graph.str(slot).unwrap_or_default()),
            Tag::SurrogateStr => Kind::SurrogateStr(Text(graph.bytes(slot))),
            Tag::Py2Text | Tag::Py2Str => Kind::Py2Str(graph.bytes(slot)),
            Tag::Bytes => Kind::Bytes(graph.bytes(slot)),
            Tag::ByteArray => Kind::ByteArray(graph.bytes(slot)),
            Tag::Tuple => Kind::Tuple(self.items()),
            Tag::List => Kind::List(self.items()),
            Tag::Set => Kind::Set(self.items()),
            Tag::FrozenSet => Kind::FrozenSet(self.items()),
            Tag::Dict => Kind::Dict(self.items().pairs()),
            Tag::Global => Kind::Global(self.global()),
            Tag::Extension => Kind::Extension(graph.arena().globals[slot.index()][0].word as u32),
            Tag::PersistentId => {
                Kind::PersistentId(Self::new(graph, graph.arena().items[slot.index()]))
            }
            Tag::Object => Kind::Object(self.object()),
        }
    }

    /// This value's identity, to detect sharing and cycles.
    #[inline]
    pub fn id(&self) -> Id {
        let mut slot = self.slot;
        if !(slot.is(Tag::None) || slot.is(Tag::Bool) || slot.is(Tag::Int) || slot.is(Tag::Float)) {
            slot.word ^= self.graph.salt;
        }
        Id(slot)
    }

    /// Whether this is `None`.
    #[inline]
    pub fn is_none(&self) -> bool {
        self.slot.is(Tag::None)
    }

    /// The value of a `bool`.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        self.slot.is(Tag::Bool).then_some(self.slot.word != 0)
    }

    /// The value of an `int` that fits. A `bool` is not an `int` here.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        self.slot.is(Tag::Int).then_some(self.slot.word as i64)
    }

    /// The value of a `float`.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        self.slot
            .is(Tag::Float)
            .then_some(f64::from_bits(self.slot.word))
    }

    /// The text of a `str` without lone surrogates, or of a Python 2 `str` that is UTF-8.
    #[inline(always)]
    pub fn as_str(&self) -> Option<&'g str> {
        self.graph.str(self.slot)
    }

    /// The content of `bytes`, a `bytearray` or a Python 2 `str`.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'g [u8]> {
        matches!(
            self.slot.tag(),
            Tag::Bytes | Tag::ByteArray | Tag::Py2Text | Tag::Py2Str
        )
        .then(|| self.graph.bytes(self.slot))
    }

    /// The items of a `list` or a `tuple`.
    #[inline]
    pub fn as_sequence(&self) -> Option<Items<'g>> {
        (self.slot.is(Tag::List) || self.slot.is(Tag::Tuple)).then(|| self.items())
    }

    /// The entries of a `dict`.
    #[inline]
    pub fn as_dict(&self) -> Option<Entries<'g>> {
        self.slot.is(Tag::Dict).then(|| self.items().pairs())
    }

    /// The name that Python would import.
    #[inline(always)]
    pub fn as_global(&self) -> Option<Global<'g>> {
        self.slot.is(Tag::Global).then(|| self.global())
    }

    /// The recorded call.
    #[inline]
    pub fn as_object(&self) -> Option<Object<'g>> {
        self.slot.is(Tag::Object).then(|| self.object())
    }

    /// The decimal digits of an `int` of any size, with `-` if it is negative.
    ///
    /// # Errors
    ///
    /// If this is not an `int`, or is longer than [`Limits::max_int_digits`](crate::Limits).
    pub fn to_decimal(&self) -> Result<String> {
        match self.kind() {
            Kind::Int(small) => Ok(small.to_string()),
            Kind::BigInt(big) => big.to_decimal(self.graph.limits(), &mut self.graph.budget()),
            _ => Err(Error::mismatch(format_args!(
                "expected int, found {}",
                self.slot.tag().type_name()
            ))),
        }
    }

    /// The items of a `tuple`.
    #[inline]
    pub(crate) fn as_tuple(&self) -> Option<Items<'g>> {
        self.slot.is(Tag::Tuple).then(|| self.items())
    }

    /// The value of an `int` that is a valid size or index.
    #[inline]
    pub(crate) fn as_usize(&self) -> Option<usize> {
        self.as_i64()?.try_into().ok()
    }

    /// The length of [`as_str`](Self::as_str), or 0.
    #[inline]
    pub(crate) fn text_len(&self) -> usize {
        let is_text = self.slot.is(Tag::Str) || self.slot.is(Tag::Py2Text);
        if is_text { self.slot.len() } else { 0 }
    }

    /// Whether this is the string `text`. It takes no longer than `text` is long.
    #[inline]
    pub(crate) fn is_str(&self, text: &str) -> bool {
        (self.slot.is(Tag::Str) || self.slot.is(Tag::Py2Text))
            && self.slot.len() == text.len()
            && super::same_bytes(self.graph.bytes(self.slot), text.as_bytes())
    }

    /// The bytes that a persistent id stands for, in a graph that has
    /// [`Externals`](super::Externals).
    pub(crate) fn external(&self) -> Option<&'g [u8]> {
        match self.kind() {
            Kind::PersistentId(id) => self.graph.externals?.resolve(id),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn graph(&self) -> &'g Graph<'g> {
        self.graph
    }

    /// The `None` of the same graph.
    #[inline]
    pub(crate) fn none(&self) -> Self {
        self.sibling(Slot::NONE)
    }

    /// Another value of the same graph.
    #[inline]
    pub(super) fn sibling(&self, slot: Slot) -> Self {
        Self::new(self.graph, slot)
    }

    #[inline(always)]
    fn items(&self) -> Items<'g> {
        Items::new(self.graph, self.graph.arena().elements(self.slot))
    }

    #[inline(always)]
    fn global(&self) -> Global<'g> {
        let [module, name] = self.graph.arena().globals[self.slot.index()];
        let text = |slot| self.graph.str(slot).unwrap_or_default();
        Global {
            module: text(module),
            name: text(name),
        }
    }

    #[inline]
    fn object(&self) -> Object<'g> {
        Object::new(
            self.graph,
            &self.graph.arena().calls[self.slot.index()],
            self.slot.index(),
        )
    }
}

impl Tag {
    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Bool => "bool",
            Self::Int | Self::BigInt => "int",
            Self::Float => "float",
            Self::Str | Self::SurrogateStr | Self::Py2Text | Self::Py2Str => "str",
            Self::Bytes => "bytes",
            Self::ByteArray => "bytearray",
            Self::Tuple => "tuple",
            Self::List => "list",
            Self::Set => "set",
            Self::FrozenSet => "frozenset",
            Self::Dict => "dict",
            Self::Global | Self::Extension => "global",
            Self::PersistentId => "persistent id",
            Self::Object => "object",
        }
    }
}
