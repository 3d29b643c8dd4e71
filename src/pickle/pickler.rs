//! The walk that writes a graph.
//!
//! A graph does not record when each container was filled, yet that decides what a constructor or
//! a `__hash__` sees in the middle of a cycle. So the walk takes the order of CPython's pickler,
//! in which the loaded object is built up as it would have been from the original.

use foldhash::HashMap;

use super::arena::{Arena, Slot, Tag};
use super::graph::Graph;
use super::object::{Construction, Object};
use super::opcode as op;
use super::value::{Kind, Value};
use super::writer::{Collection, Writer};
use crate::error::{Error, Result};
use crate::limits::Budget;

/// How many elements wait on Python's stack before they are moved into their container.
const BATCH: usize = 1000;

/// An error's path keeps this many of its first steps.
const MOST_STEPS: usize = 64;

/// The walk's working memory, kept between pickles.
#[derive(Clone, Default)]
pub(super) struct Workspace {
    frames: Vec<Frame>,
    seen: HashMap<Slot, Seen>,
}

#[derive(Clone, Copy)]
enum Seen {
    /// Its parts are being written, so it does not exist yet.
    Open,
    Written {
        memo: u32,
        /// For a tuple, the type of something in it that cannot be hashed.
        holds_unhashable: Option<&'static str>,
    },
}

/// A value that is being written.
#[derive(Clone, Copy)]
struct Frame {
    slot: Slot,
    stage: Stage,
    /// How many of the stage's values have been started.
    started: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// What it is made from: a tuple's elements, or a callable and its arguments.
    Parts,
    /// What is put in it once it exists.
    Fill(Collection),
    /// Pairs of a setter and a state.
    States,
}

pub(super) struct Pickler<'a, 'w> {
    graph: &'a Graph<'a>,
    arena: &'a Arena,
    writer: &'a mut Writer<'w>,
    frames: &'a mut Vec<Frame>,
    seen: &'a mut HashMap<Slot, Seen>,
    /// Pays for the parts that a cycle makes us write again.
    budget: Budget,
}

impl<'a, 'w> Pickler<'a, 'w> {
    pub(super) fn new(
        graph: &'a Graph<'a>,
        writer: &'a mut Writer<'w>,
        Workspace { frames, seen }: &'a mut Workspace,
    ) -> Self {
        frames.clear();
        // Clearing takes time by capacity, which one large value must not cost all later ones.
        if seen.capacity() > 4096.max(16 * seen.len()) {
            *seen = HashMap::default();
        }
        seen.clear();
        Self {
            graph,
            arena: graph.arena(),
            writer,
            frames,
            seen,
            budget: graph.budget(),
        }
    }

    pub(super) fn run(mut self, root: Slot) -> Result<()> {
        self.visit(root)?;
        while let Some(frame) = self.frames.pop() {
            let stepped = match frame.stage {
                Stage::Parts => self.step_parts(frame),
                Stage::Fill(collection) => self.step_fill(frame, collection),
                Stage::States => self.step_states(frame),
            };
            stepped.map_err(|error| self.locate(error))?;
        }
        Ok(())
    }

    /// Writes a value that has no parts or was written before; otherwise starts on it.
    fn visit(&mut self, slot: Slot) -> Result<()> {
        let kind = self.value(slot).kind();
        match kind {
            Kind::None => self.writer.none(),
            Kind::Bool(value) => self.writer.bool(value),
            Kind::Int(value) => self.writer.int(value),
            Kind::Float(value) => self.writer.float(value),
            Kind::Extension(code) => self.writer.extension(code),
            Kind::Tuple(items) if items.is_empty() => self.writer.end_tuple(0),
            _ => match self.seen.get(&slot) {
                Some(&Seen::Written { memo, .. }) => self.writer.get(memo),
                // A cycle has led back here through something mutable, which by now is in the
                // memo. So starting over gets further, and ends.
                Some(Seen::Open) => {
                    self.budget.spend_values(self.part_count(slot))?;
                    self.open(slot)?;
                }
                None => self.first_visit(slot, kind)?,
            },
        }
        Ok(())
    }

    fn first_visit(&mut self, slot: Slot, kind: Kind<'_>) -> Result<()> {
        match kind {
            Kind::BigInt(value) => self.writer.big_int(value.as_le_bytes())?,
            Kind::Str(text) => self.writer.str(text),
            Kind::SurrogateStr(text) => self.writer.text(text.as_bytes()),
            Kind::Py2Str(ascii) if ascii.is_ascii() => self.writer.text(ascii),
            Kind::Py2Str(bytes) | Kind::Bytes(bytes) => self.writer.bytes(bytes),
            Kind::ByteArray(bytes) => self.writer.bytearray(bytes),
            Kind::Global(_) => {
                for name in self.arena.globals[slot.index()] {
                    self.visit(name)?;
                }
                self.writer.op(op::STACK_GLOBAL);
            }
            Kind::List(_) => self.start_collection(slot, Collection::List)?,
            Kind::Dict(_) => self.start_collection(slot, Collection::Dict)?,
            Kind::Set(_) => self.start_collection(slot, Collection::Set)?,
            _ => {
                if let Kind::Object(object) = kind {
                    check_call(object)?;
                }
                self.seen.insert(slot, Seen::Open);
                return self.open(slot);
            }
        }
        self.remember(slot, None);
        Ok(())
    }

    fn start_collection(&mut self, slot: Slot, collection: Collection) -> Result<()> {
        self.writer.empty(collection);
        self.enter(slot, Stage::Fill(collection))
    }

    fn open(&mut self, slot: Slot) -> Result<()> {
        if self.is_marked(slot) {
            self.writer.op(op::MARK);
        }
        self.enter(slot, Stage::Parts)
    }

    fn enter(&mut self, slot: Slot, stage: Stage) -> Result<()> {
        self.arena.limits.check_depth(self.frames.len() + 1)?;
        self.go_on(slot, stage, 0);
        Ok(())
    }

    fn go_on(&mut self, slot: Slot, stage: Stage, started: usize) {
        self.frames.push(Frame {
            slot,
            stage,
            started,
        });
    }

    fn descend(&mut self, frame: Frame, child: Slot) -> Result<()> {
        self.go_on(frame.slot, frame.stage, frame.started + 1);
        self.visit(child)
    }

    fn remember(&mut self, slot: Slot, holds_unhashable: Option<&'static str>) {
        let written = Seen::Written {
            memo: self.writer.memoize(),
            holds_unhashable,
        };
        self.seen.insert(slot, written);
    }

    fn step_parts(&mut self, frame: Frame) -> Result<()> {
        let slot = frame.slot;
        if frame.started < self.part_count(slot) {
            return self.descend(frame, self.part(slot, frame.started));
        }
        if let Some(&Seen::Written { memo, .. }) = self.seen.get(&slot) {
            // It was made further along a cycle, so these parts are spare.
            match self.is_marked(slot) {
                true => self.writer.op(op::POP_MARK),
                false => (0..frame.started).for_each(|_| self.writer.op(op::POP)),
            }
            self.writer.get(memo);
            return Ok(());
        }
        let mut holds_unhashable = None;
        match self.value(slot).kind() {
            Kind::Object(object) => {
                self.writer.op(match object.construction() {
                    Construction::Call => op::REDUCE,
                    Construction::New if object.kwargs().is_some() => op::NEWOBJ_EX,
                    Construction::New => op::NEWOBJ,
                    Construction::Classic => op::OBJ,
                });
                self.go_on(slot, Stage::Fill(Collection::List), 0);
            }
            Kind::FrozenSet(members) => {
                for member in members {
                    self.check_hashable(member.slot, "a set member")?;
                }
                self.writer.op(op::FROZENSET);
            }
            Kind::Tuple(items) => {
                holds_unhashable = items.iter().find_map(|item| self.unhashable(item.slot));
                self.writer.end_tuple(items.len());
            }
            _ => self.writer.op(op::BINPERSID),
        }
        self.remember(slot, holds_unhashable);
        Ok(())
    }

    fn step_fill(&mut self, frame: Frame, collection: Collection) -> Result<()> {
        let Frame { slot, started, .. } = frame;
        let contents = self.contents(slot, collection);
        let (batch, role) = match collection {
            Collection::List => (BATCH, None),
            Collection::Dict => (2 * BATCH, (started % 2 == 1).then_some("a dict key")),
            Collection::Set => (BATCH, (started > 0).then_some("a set member")),
        };
        if let Some(role) = role
            && hashes_its_keys(self.value(slot))
        {
            self.check_hashable(contents[started - 1], role)?;
        }
        let between_batches = started.is_multiple_of(batch);
        if started > 0 && (between_batches || started == contents.len()) {
            self.writer.op(collection.fill_opcode());
        }
        if let Some(&child) = contents.get(started) {
            if between_batches {
                self.writer.op(op::MARK);
            }
            return self.descend(frame, child);
        }
        if slot.is(Tag::Object) {
            let next = match collection {
                Collection::List => Stage::Fill(Collection::Dict),
                Collection::Dict => Stage::Fill(Collection::Set),
                Collection::Set => Stage::States,
            };
            self.go_on(slot, next, 0);
        }
        Ok(())
    }

    /// Each state is given to BUILD, or written as `setter(object, state)` with the result popped.
    fn step_states(&mut self, frame: Frame) -> Result<()> {
        let Frame { slot, started, .. } = frame;
        let states = self.arena.run(self.arena.calls[slot.index()].states);
        if started % 2 == 1 {
            if !states[started - 1].is(Tag::None) {
                self.visit(slot)?;
            }
            return self.descend(frame, states[started]);
        }
        match started.checked_sub(2).map(|index| states[index].tag()) {
            None => {}
            Some(Tag::None) => self.writer.op(op::BUILD),
            Some(_) => self.writer.raw(&[op::TUPLE2, op::REDUCE, op::POP]),
        }
        match states.get(started) {
            None => {}
            Some(setter) if setter.is(Tag::None) => self.go_on(slot, Stage::States, started + 1),
            Some(&setter) => {
                check_callable(setter)?;
                self.descend(frame, setter)?;
            }
        }
        Ok(())
    }
}

/// What each kind of value is written from.
impl<'a> Pickler<'a, '_> {
    fn value(&self, slot: Slot) -> Value<'a> {
        Value::new(self.graph, slot)
    }

    /// Whether the parts follow a MARK.
    fn is_marked(&self, slot: Slot) -> bool {
        match self.value(slot).kind() {
            Kind::Tuple(items) => items.len() > 3,
            Kind::FrozenSet(_) => true,
            Kind::Object(object) => object.construction() == Construction::Classic,
            _ => false,
        }
    }

    fn part_count(&self, slot: Slot) -> usize {
        match self.value(slot).as_object() {
            None => slot.len(),
            Some(object) if object.construction() == Construction::Classic => {
                1 + object.args().len()
            }
            Some(object) => 2 + usize::from(object.kwargs().is_some()),
        }
    }

    fn part(&self, slot: Slot, index: usize) -> Slot {
        if !slot.is(Tag::Object) {
            return self.arena.elements(slot)[index];
        }
        let call = &self.arena.calls[slot.index()];
        match index {
            0 => call.callable,
            _ if call.construction == Construction::Classic => {
                self.arena.elements(call.args)[index - 1]
            }
            1 => call.args,
            _ => call.kwargs,
        }
    }

    fn contents(&self, slot: Slot, collection: Collection) -> &'a [Slot] {
        if !slot.is(Tag::Object) {
            return self.arena.elements(slot);
        }
        let call = &self.arena.calls[slot.index()];
        self.arena.elements(match collection {
            Collection::List => call.items,
            Collection::Dict => call.entries,
            Collection::Set => call.members,
        })
    }
}

/// Refusing what CPython could not load.
impl Pickler<'_, '_> {
    /// The type that keeps a value from being hashed. The value must have been written.
    fn unhashable(&self, slot: Slot) -> Option<&'static str> {
        match self.value(slot).kind() {
            Kind::List(_) | Kind::Dict(_) | Kind::Set(_) | Kind::ByteArray(_) => {
                Some(slot.tag().type_name())
            }
            Kind::Tuple(_) => match self.seen.get(&slot)? {
                Seen::Written {
                    holds_unhashable, ..
                } => *holds_unhashable,
                Seen::Open => None,
            },
            Kind::Object(object) => match object.callable().as_global()?.parts() {
                ("collections", "OrderedDict" | "defaultdict" | "Counter") => Some("dict"),
                ("collections", "deque") => Some("deque"),
                ("numpy", "ndarray")
                | ("numpy.core.numeric" | "numpy._core.numeric", "_frombuffer")
                | ("numpy.core.multiarray" | "numpy._core.multiarray", "_reconstruct") => {
                    Some("numpy array")
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn check_hashable(&self, slot: Slot, role: &str) -> Result<()> {
        match self.unhashable(slot) {
            None => Ok(()),
            Some(type_name) => Err(unhashable(role, type_name, slot.is(Tag::Tuple))),
        }
    }

    #[cold]
    fn locate(&self, error: Error) -> Error {
        let outermost = self.frames.iter().take(MOST_STEPS);
        outermost.rev().fold(error, |error, frame| {
            let index = frame.started.saturating_sub(1);
            let is_object = frame.slot.is(Tag::Object);
            match frame.stage {
                Stage::Parts if is_object && index == 0 => error.under_key("__class__"),
                Stage::Parts if is_object => error.under_key("__args__"),
                Stage::Fill(Collection::Dict) if index % 2 == 0 => error,
                Stage::Fill(Collection::Dict) => {
                    let key = self.contents(frame.slot, Collection::Dict)[index - 1];
                    under_dict_key(error, self.value(key))
                }
                Stage::Parts | Stage::Fill(_) => error.under_index(index),
                // A state is nearly always the attributes, which read best as the object's own.
                Stage::States => error,
            }
        })
    }
}

/// Whether a container is known to hash what it is given. Any other class may take any key.
fn hashes_its_keys(container: Value<'_>) -> bool {
    container.as_object().is_none_or(|object| {
        let class = object.callable().as_global();
        class.is_some_and(|class| class.module() == "collections")
    })
}

fn check_call(object: Object<'_>) -> Result<()> {
    check_callable(object.callable().slot)?;
    let mut names = object.kwargs().into_iter().flatten();
    match names.find(|(name, _)| name.slot.tag().type_name() != "str") {
        None => Ok(()),
        Some(_) => Err(Error::unsupported(
            "the name of a keyword argument must be a str",
        )),
    }
}

fn check_callable(slot: Slot) -> Result<()> {
    match slot.tag() {
        Tag::Global | Tag::Extension | Tag::PersistentId | Tag::Object => Ok(()),
        tag => Err(Error::unsupported(format_args!(
            "Python cannot call a value of type {}",
            tag.type_name()
        ))),
    }
}

#[cold]
pub(super) fn unhashable(role: &str, type_name: &str, in_tuple: bool) -> Error {
    let holder = if in_tuple { "a tuple that holds " } else { "" };
    Error::unsupported(format_args!(
        "{role} cannot be {holder}a {type_name}, which Python cannot hash"
    ))
}

/// Puts a dict key of any type in front of the error's path.
#[cold]
pub(super) fn under_dict_key(error: Error, key: Value<'_>) -> Error {
    match (key.as_str(), key.as_usize()) {
        (Some(name), _) => error.under_key(name),
        (_, Some(index)) => error.under_index(index),
        _ => error.under_key(&format!("{key:?}")),
    }
}
