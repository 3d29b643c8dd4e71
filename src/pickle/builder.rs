//! Python values made in Rust.

use std::cell::{OnceCell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

use super::arena::{Arena, Slot, Tag};
use super::bigint;
use super::copy;
use super::decoder::Decoder;
use super::graph::Graph;
use super::object::Construction;
use super::value::Value;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::limits::Limits;

/// Builds a [`Graph`] of what serde cannot express: instances, sets, datetimes, arrays, sharing
/// and cycles.
///
/// Each method gives a [`Node`]. A node that is used twice is one Python object in two places.
/// Methods take `&self` so that calls can nest, and a node that is misused is reported by
/// [`finish`](Self::finish).
///
/// ```
/// use arrow_pickle::pickle::{Encoder, GraphBuilder};
///
/// let b = GraphBuilder::new();
/// let children = b.list([]);
/// let parent = b.instance("trees", "Tree", [("children", children)]);
/// let child = b.instance("trees", "Leaf", [("parent", parent), ("tags", b.set([b.int(7)]))]);
/// b.append(children, child);
/// let graph = b.finish(parent)?;
///
/// let mut pickle = Vec::new();
/// Encoder::new().encode(graph.root(), &mut pickle)?;
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct GraphBuilder {
    id: u64,
    arena: RefCell<Arena>,
    first_error: OnceCell<Error>,
}

/// A value in the [`GraphBuilder`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    builder: u64,
    slot: Slot,
}

impl Node {
    pub(crate) fn is_dict(self) -> bool {
        self.slot.is(Tag::Dict)
    }
}

impl GraphBuilder {
    /// A builder with the default limits.
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            arena: RefCell::default(),
            first_error: OnceCell::new(),
        }
    }

    /// Sets the limits on the graph, and on all that is done with it afterwards.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.arena.get_mut().limits = limits;
        self
    }

    /// The graph whose value is `root`.
    ///
    /// # Errors
    ///
    /// If any method was given a node of another builder or of the wrong type, or if the graph is
    /// past a limit.
    pub fn finish(self, root: Node) -> Result<Graph<'static>> {
        let root = self.slot(root);
        if let Some(error) = self.first_error.into_inner() {
            return Err(error);
        }
        let arena = self.arena.into_inner();
        super::depth::check(&arena, root)?;
        Ok(Graph::from_arena(arena, root))
    }

    /// `None`.
    pub fn none(&self) -> Node {
        self.node(Slot::NONE)
    }

    /// A `bool`.
    pub fn bool(&self, value: bool) -> Node {
        self.node(Slot::new(Tag::Bool, value.into()))
    }

    /// An `int`.
    pub fn int(&self, value: impl Into<i128>) -> Node {
        self.big_int(&value.into().to_le_bytes())
    }

    /// An `int` of any size, from two's complement bytes with the least significant first.
    pub fn big_int(&self, le_bytes: &[u8]) -> Node {
        let le_bytes = bigint::trim(le_bytes);
        match bigint::sign_extend(le_bytes) {
            Some(small) => self.node(Slot::int(i64::from_le_bytes(small))),
            None => self.make(|arena| arena.bytes(Tag::BigInt, le_bytes)),
        }
    }

    /// A `float`.
    pub fn float(&self, value: f64) -> Node {
        self.node(Slot::new(Tag::Float, value.to_bits()))
    }

    /// A `str`.
    pub fn str(&self, text: &str) -> Node {
        self.make(|arena| arena.str(text))
    }

    /// A `bytes`.
    pub fn bytes(&self, bytes: &[u8]) -> Node {
        self.make(|arena| arena.bytes(Tag::Bytes, bytes))
    }

    /// A `bytearray`.
    pub fn bytearray(&self, bytes: &[u8]) -> Node {
        self.make(|arena| arena.bytes(Tag::ByteArray, bytes))
    }

    /// A `tuple`.
    pub fn tuple(&self, items: impl IntoIterator<Item = Node>) -> Node {
        self.immutable(Tag::Tuple, items)
    }

    /// A `frozenset`.
    pub fn frozenset(&self, members: impl IntoIterator<Item = Node>) -> Node {
        self.immutable(Tag::FrozenSet, members)
    }

    /// A `list`.
    pub fn list(&self, items: impl IntoIterator<Item = Node>) -> Node {
        self.mutable(Tag::List, items)
    }

    /// A `set`.
    pub fn set(&self, members: impl IntoIterator<Item = Node>) -> Node {
        self.mutable(Tag::Set, members)
    }

    /// A `dict`.
    pub fn dict(&self, entries: impl IntoIterator<Item = (Node, Node)>) -> Node {
        self.mutable(Tag::Dict, entries.into_iter().flat_map(<[Node; 2]>::from))
    }

    /// A class or function that Python imports on loading.
    pub fn global(&self, module: &str, name: &str) -> Node {
        self.make(|arena| {
            let parts = [arena.str(module), arena.str(name)];
            arena.global(Tag::Global, parts)
        })
    }

    /// The result of `callable(*args)`, which Python calls on loading.
    pub fn call(&self, callable: Node, args: impl IntoIterator<Item = Node>) -> Node {
        self.object(Construction::Call, callable, self.tuple(args))
    }

    /// An instance of a class that Python imports on loading. As for any pickled instance, its
    /// attributes are set and `__init__` does not run.
    ///
    /// A class with `__slots__` or its own `__setstate__` wants another state: give no attributes
    /// here, and use [`set_state`](Self::set_state).
    pub fn instance<'n>(
        &self,
        module: &str,
        name: &str,
        attributes: impl IntoIterator<Item = (&'n str, Node)>,
    ) -> Node {
        let class = self.global(module, name);
        let instance = self.object(Construction::New, class, self.tuple([]));
        let mut attributes = attributes.into_iter().peekable();
        if attributes.peek().is_some() {
            let state = self.dict(attributes.map(|(name, value)| (self.str(name), value)));
            self.set_state(instance, state);
        }
        instance
    }

    /// Adds `item` to a list, a set, or an object with an `append`, such as a `deque`.
    pub fn append(&self, container: Node, item: Node) {
        self.put(container, &[Tag::List, Tag::Set], [item], "append to");
    }

    /// Runs `container[key] = value` on a dict, or an object such as an `OrderedDict`.
    pub fn insert(&self, container: Node, key: Node, value: Node) {
        self.put(container, &[Tag::Dict], [key, value], "insert into");
    }

    /// Gives an instance or a call's result its state: a dict of attributes, or whatever its
    /// `__setstate__` takes.
    pub fn set_state(&self, object: Node, state: Node) {
        let (object, new) = (self.slot(object), self.slots([self.none(), state]));
        let arena = &mut *self.arena.borrow_mut();
        match object.tag() {
            Tag::Object => (arena.calls[object.index()].states).extend(&mut arena.items, &new),
            _ => self.refuse("set the state of", object),
        }
    }

    /// A copy of a value of another graph, with its sharing and its cycles.
    pub fn copy(&self, value: Value<'_>) -> Node {
        let copied = copy::copy(value, &mut self.arena.borrow_mut());
        self.or_defer(copied.map(|slot| self.node(slot)))
    }

    /// A Rust value, as [`Encoder::serialize`](super::Encoder::serialize) writes it.
    ///
    /// # Errors
    ///
    /// As for `Encoder::serialize`. The builder stays usable.
    pub fn serialize<T: Serialize + ?Sized>(&self, value: &T) -> Result<Node> {
        let limits = self.arena.borrow().limits;
        self.written(|writer| super::ser::write(writer, value, &limits))
    }

    /// A `str` from UTF-8 that may hold surrogates.
    pub(crate) fn text(&self, utf8: &[u8]) -> Node {
        match simdutf8::basic::from_utf8(utf8) {
            Ok(text) => self.str(text),
            Err(_) => self.make(|arena| arena.bytes(Tag::SurrogateStr, utf8)),
        }
    }

    pub(crate) fn extension(&self, code: u32) -> Node {
        self.make(|arena| arena.global(Tag::Extension, [Slot::int(code.into()), Slot::NONE]))
    }

    pub(crate) fn persistent_id(&self, id: Node) -> Node {
        self.immutable(Tag::PersistentId, [id])
    }

    /// Gives a container its children after it was made, as [`copy::fill`] describes.
    ///
    /// This can make what Python cannot, such as a tuple that holds itself. The pickler refuses
    /// that, so the graph of a stranger's cycles must be encoded and not handed out.
    pub(crate) fn fill(&self, container: Node, children: impl IntoIterator<Item = Node>) {
        let (container, children) = (self.slot(container), self.slots(children));
        if self.first_error.get().is_none() {
            copy::fill(&mut self.arena.borrow_mut(), container, &children);
        }
    }

    /// The value that `write` writes.
    pub(crate) fn written(
        &self,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<Node> {
        let mut pickle = Vec::new();
        Writer::pickle(&mut pickle, write)?;
        let decoder = Decoder::new().with_limits(self.arena.borrow().limits);
        Ok(self.copy(decoder.into_graph(&pickle)?.root()))
    }

    /// The node, or a stand-in if there is an error, which `finish` then reports.
    pub(crate) fn or_defer(&self, node: Result<Node>) -> Node {
        node.unwrap_or_else(|error| self.node(self.fail(error)))
    }

    fn immutable(&self, tag: Tag, elements: impl IntoIterator<Item = Node>) -> Node {
        let elements = self.slots(elements);
        self.make(|arena| arena.immutable(tag, &elements))
    }

    fn mutable(&self, tag: Tag, elements: impl IntoIterator<Item = Node>) -> Node {
        let container = self.make(|arena| arena.mutable(tag));
        self.fill(container, elements);
        container
    }

    /// Adds to a container that has one of `tags`, or to an object's contents under the first.
    fn put<const N: usize>(&self, container: Node, tags: &[Tag], new: [Node; N], action: &str) {
        let slot = self.slot(container);
        match slot.tag() {
            Tag::Object => self.fill(self.make(|arena| arena.contents(slot, tags[0])), new),
            tag if tags.contains(&tag) => self.fill(container, new),
            _ => self.refuse(action, slot),
        }
    }

    pub(crate) fn object(&self, construction: Construction, callable: Node, args: Node) -> Node {
        let (callable, args) = (self.slot(callable), self.slot(args));
        self.make(|arena| arena.call(construction, callable, args, Slot::NONE))
    }

    fn make(&self, make: impl FnOnce(&mut Arena) -> Slot) -> Node {
        self.node(make(&mut self.arena.borrow_mut()))
    }

    fn node(&self, slot: Slot) -> Node {
        Node {
            builder: self.id,
            slot,
        }
    }

    /// The only way from a node to its slot. Another builder's slot would point at arbitrary
    /// bytes of this arena, which `Graph::str` would then take for UTF-8.
    fn slot(&self, node: Node) -> Slot {
        match node.builder == self.id {
            true => node.slot,
            false => self.fail(Error::invalid_argument(
                "a node was made by another GraphBuilder",
            )),
        }
    }

    /// Runs the iterator to its end before the arena is borrowed, since it may use the builder.
    fn slots(&self, nodes: impl IntoIterator<Item = Node>) -> Vec<Slot> {
        let mut slots = Vec::from_iter(nodes.into_iter().map(|node| self.slot(node)));
        let arena = self.arena.borrow();
        if let Err(error) = arena.limits.check_nodes(arena.items.len() + slots.len()) {
            self.fail(error);
            slots.clear();
        }
        slots
    }

    fn refuse(&self, action: &str, target: Slot) {
        self.fail(Error::invalid_argument(format_args!(
            "cannot {action} a value of type {}",
            target.tag().type_name()
        )));
    }

    /// Keeps the error for `finish`, and gives a stand-in to go on with.
    fn fail(&self, error: Error) -> Slot {
        self.first_error.get_or_init(|| error);
        Slot::NONE
    }
}

impl Default for GraphBuilder {
    fn default() -> Self {
        Self::new()
    }
}
