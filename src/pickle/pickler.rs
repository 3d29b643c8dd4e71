//! The walk that writes a graph.
//!
//! A graph does not record when each container was filled, yet that decides what a constructor or
//! a `__hash__` sees in the middle of a cycle. So the walk takes the order of CPython's pickler,
//! in which the loaded object is built up as it would have been from the original.

use foldhash::HashMap;

use super::arena::{Arena, Slot, Tag};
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

/// Writes `value`, with its sharing and its cycles, as a part of the pickle that `writer` is making.
pub(crate) fn write_value(writer: &mut Writer<'_>, value: Value<'_>) -> Result<()> {
    Memo::default().write(writer, value)
}

/// What one pickle has so far of one graph, so that values which are written apart still share their parts.
#[derive(Default)]
pub(crate) struct Memo {
    /// Each value's index in the memo, or `None` while the parts that it is made from are written.
    indices: HashMap<Slot, Option<u32>>,
    /// For each written tuple that cannot be hashed, the type in it that is the cause.
    unhashable_tuples: HashMap<Slot, &'static str>,
}

impl Memo {
    /// As [`write_value`]. Every call must have the same pickle, and a value of the same graph.
    pub(crate) fn write(&mut self, writer: &mut Writer<'_>, value: Value<'_>) -> Result<()> {
        let mut pickler = Pickler {
            root: value,
            arena: value.graph.arena(),
            writer,
            frames: Vec::new(),
            memo: &mut self.indices,
            unhashable_tuples: &mut self.unhashable_tuples,
            budget: value.graph.budget(),
        };
        pickler.visit(value.slot)?;
        while let Some(frame @ (_, stage, _)) = pickler.frames.pop() {
            let stepped = match stage {
                Stage::Parts => pickler.step_parts(frame),
                Stage::Fill(collection) => pickler.step_fill(frame, collection),
                Stage::States => pickler.step_states(frame),
            };
            stepped.map_err(|error| pickler.locate(error))?;
        }
        Ok(())
    }

    /// Whether what has been written stands by itself: it holds neither `owner` nor a persistent id.
    pub(crate) fn is_apart_from(&self, owner: Value<'_>) -> bool {
        !(self.indices.keys()).any(|slot| *slot == owner.slot || slot.is(Tag::PersistentId))
    }
}

/// A value that is being written, its stage, and how many values of that have been started.
type Frame = (Slot, Stage, usize);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// What it is made from: a tuple's elements, or a callable and its arguments.
    Parts,
    /// What is put in it once it exists.
    Fill(Collection),
    /// Pairs of a setter and a state.
    States,
}

struct Pickler<'a, 'w> {
    root: Value<'a>,
    arena: &'a Arena,
    writer: &'a mut Writer<'w>,
    frames: Vec<Frame>,
    memo: &'a mut HashMap<Slot, Option<u32>>,
    unhashable_tuples: &'a mut HashMap<Slot, &'static str>,
    /// Pays for the parts that a cycle makes us write again.
    budget: Budget,
}

impl<'a> Pickler<'a, '_> {
    /// Writes a value that has no parts or was written before; otherwise starts on it.
    fn visit(&mut self, slot: Slot) -> Result<()> {
        match self.value(slot).kind() {
            kind @ (Kind::None
            | Kind::Bool(_)
            | Kind::Int(_)
            | Kind::Float(_)
            | Kind::Extension(_)) => {
                self.writer.scalar(kind)?;
            }
            Kind::Tuple(items) if items.is_empty() => self.writer.end_tuple(0),
            kind => match self.memo.get(&slot) {
                Some(&Some(index)) => self.writer.get(index),
                // A cycle has led back here through something mutable, which by now is in the
                // memo. So starting over gets further, and ends.
                Some(None) => {
                    self.budget.spend_values(self.parts(slot).count())?;
                    self.open(slot)?;
                }
                None => self.first_visit(slot, kind)?,
            },
        }
        Ok(())
    }

    fn first_visit(&mut self, slot: Slot, kind: Kind<'_>) -> Result<()> {
        match kind {
            Kind::Global(_) => {
                for name in self.arena.globals[slot.index()] {
                    self.visit(name)?;
                }
                self.writer.op(op::STACK_GLOBAL);
            }
            Kind::List(_) => self.start_collection(slot, Collection::List)?,
            Kind::Dict(_) => self.start_collection(slot, Collection::Dict)?,
            Kind::Set(_) => self.start_collection(slot, Collection::Set)?,
            Kind::Tuple(_) | Kind::FrozenSet(_) | Kind::PersistentId(_) => return self.open(slot),
            Kind::Object(object) => return check_call(object).and_then(|()| self.open(slot)),
            scalar => self.writer.scalar(scalar)?,
        }
        self.memo.insert(slot, Some(self.writer.memoize()));
        Ok(())
    }

    fn start_collection(&mut self, slot: Slot, collection: Collection) -> Result<()> {
        self.writer.empty(collection);
        self.enter(slot, Stage::Fill(collection))
    }

    /// Starts on the parts of a value that cannot exist before them.
    fn open(&mut self, slot: Slot) -> Result<()> {
        self.memo.insert(slot, None);
        if self.is_marked(slot) {
            self.writer.op(op::MARK);
        }
        self.enter(slot, Stage::Parts)
    }

    fn enter(&mut self, slot: Slot, stage: Stage) -> Result<()> {
        self.arena.limits.check_depth(self.frames.len() + 1)?;
        self.frames.push((slot, stage, 0));
        Ok(())
    }

    fn descend(&mut self, (slot, stage, started): Frame, child: Slot) -> Result<()> {
        self.frames.push((slot, stage, started + 1));
        self.visit(child)
    }

    fn step_parts(&mut self, frame @ (slot, _, started): Frame) -> Result<()> {
        if let Some(&part) = self.parts(slot).nth(started) {
            return self.descend(frame, part);
        }
        if let Some(&Some(memo)) = self.memo.get(&slot) {
            // It was made further along a cycle, so these parts are spare.
            match self.is_marked(slot) {
                true => self.writer.op(op::POP_MARK),
                false => (0..started).for_each(|_| self.writer.op(op::POP)),
            }
            self.writer.get(memo);
            return Ok(());
        }
        match self.value(slot).kind() {
            Kind::Object(object) => {
                self.writer.op(match object.construction() {
                    Construction::Call => op::REDUCE,
                    Construction::New if object.kwargs().is_some() => op::NEWOBJ_EX,
                    Construction::New => op::NEWOBJ,
                    Construction::Classic => op::OBJ,
                });
                self.frames.push((slot, Stage::Fill(Collection::List), 0));
            }
            Kind::FrozenSet(members) => {
                for member in members {
                    self.check_hashable(member.slot, "a set member")?;
                }
                self.writer.op(op::FROZENSET);
            }
            Kind::Tuple(items) => {
                if let Some(type_name) = items.iter().find_map(|item| self.unhashable(item.slot)) {
                    self.unhashable_tuples.insert(slot, type_name);
                }
                self.writer.end_tuple(items.len());
            }
            _ => self.writer.op(op::BINPERSID),
        }
        self.memo.insert(slot, Some(self.writer.memoize()));
        Ok(())
    }

    fn step_fill(
        &mut self,
        frame @ (slot, _, started): Frame,
        collection: Collection,
    ) -> Result<()> {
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
            self.frames.push((slot, next, 0));
        }
        Ok(())
    }

    /// Each state is given to BUILD, or written as `setter(object, state)` with the result popped.
    fn step_states(&mut self, frame @ (slot, _, started): Frame) -> Result<()> {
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
            Some(setter) if setter.is(Tag::None) => {
                self.frames.push((slot, Stage::States, started + 1))
            }
            Some(&setter) => {
                check_callable(setter)?;
                self.descend(frame, setter)?;
            }
        }
        Ok(())
    }

    fn value(&self, slot: Slot) -> Value<'a> {
        self.root.sibling(slot)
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

    /// The elements of an immutable container, or what an object is made from.
    fn parts(&self, slot: Slot) -> impl Iterator<Item = &'a Slot> + use<'a> {
        let [first, mut args, mut kwargs, ..] = self.arena.children(slot);
        if let Some(object) = self.value(slot).as_object() {
            if object.construction() == Construction::Classic {
                args = self.arena.elements(args[0]);
            }
            if object.kwargs().is_none() {
                kwargs = &[];
            }
        }
        first.iter().chain(args).chain(kwargs)
    }

    /// What a collection holds, or what is put into an object in the way of one.
    fn contents(&self, slot: Slot, collection: Collection) -> &'a [Slot] {
        let [elements, .., items, entries, members] = self.arena.children(slot);
        match collection {
            _ if !slot.is(Tag::Object) => elements,
            Collection::List => items,
            Collection::Dict => entries,
            Collection::Set => members,
        }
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
            Kind::Tuple(_) => self.unhashable_tuples.get(&slot).copied(),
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
        outermost
            .rev()
            .fold(error, |error, &(slot, stage, started)| {
                let index = started.saturating_sub(1);
                let is_object = slot.is(Tag::Object);
                match stage {
                    Stage::Parts if is_object && index == 0 => error.under_key("__class__"),
                    Stage::Parts if is_object => error.under_key("__args__"),
                    Stage::Fill(Collection::Dict) if index % 2 == 0 => error,
                    Stage::Fill(Collection::Dict) => {
                        let key = self.contents(slot, Collection::Dict)[index - 1];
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
