//! The pickle virtual machine, with every effect recorded and none carried out.

use std::borrow::Cow;

use foldhash::HashMap;

use super::arena::{Arena, Call, Slot, Source, Tag};
use super::object::Construction;
use super::opcode::{self as op, Cursor};
use super::operands::{long, py2_str, span, string_tag, text_line, unicode};
use super::{bigint, compat, text};
use crate::error::{Error, Result};
use crate::limits::Budget;

/// The machine's working memory, kept between pickles.
#[derive(Clone, Default)]
pub(super) struct Stacks {
    pub(super) values: Vec<Slot>,
    /// For each open MARK, the floor that was in force before it.
    pub(super) marks: Vec<usize>,
    /// The memo's entries from index 0 up to the first gap.
    pub(super) memo: Vec<Slot>,
    /// The rest of the memo. An index is only a name, so a huge one must not cost memory.
    pub(super) sparse_memo: HashMap<u64, Slot>,
}

pub(super) struct Machine<'a> {
    pub(super) input: &'a [u8],
    pub(super) arena: &'a mut Arena,
    /// Pays for what old protocols make us copy.
    pub(super) budget: Budget,
    pub(super) stacks: &'a mut Stacks,
    /// The height of the stack at the last MARK. Nothing below it can be popped.
    pub(super) floor: usize,
    pub(super) protocol: u8,
    buffers_given: usize,
    buffers_taken: usize,
}

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn new(
        input: &'a [u8],
        buffers: &[&[u8]],
        arena: &'a mut Arena,
        stacks: &'a mut Stacks,
    ) -> Self {
        arena.clear();
        stacks.values.clear();
        stacks.marks.clear();
        stacks.memo.clear();
        stacks.sparse_memo.clear();
        Self {
            input,
            budget: arena.limits.budget(input.len()),
            arena,
            stacks,
            floor: 0,
            protocol: 0,
            buffers_given: buffers.len(),
            buffers_taken: 0,
        }
    }

    /// Runs to STOP. Gives the result and the offset after STOP. With `CACHED` it skips known
    /// definitions, and its errors are not those of the pickle.
    #[inline]
    pub(super) fn run<const CACHED: bool>(mut self) -> Result<(Slot, usize)> {
        let mut cursor = Cursor::new(self.input);
        loop {
            // An opcode adds a few nodes at most, so counting now and then is enough.
            let pause = cursor.position.saturating_add(1 << 16);
            while cursor.position < pause {
                if CACHED && self.arena.definitions.may_start(self.stacks.memo.len()) {
                    cursor.position = self.skip_definition(cursor.position);
                }
                let start = cursor.position;
                match self.step(&mut cursor) {
                    Ok(None) => {}
                    Ok(Some(root)) => {
                        return self.count_nodes(start).map(|()| (root, cursor.position));
                    }
                    Err(error) => return Err(self.locate(error, start)),
                }
            }
            self.count_nodes(cursor.position)?;
        }
    }

    #[inline]
    pub(super) fn count_nodes(&self, offset: usize) -> Result<()> {
        let arena = &*self.arena;
        let nodes = arena.extent().nodes() - arena.resident.nodes() + self.stacks.values.len();
        arena
            .limits
            .check_nodes(nodes)
            .map_err(|error| error.at_offset(offset))
    }

    #[cold]
    pub(super) fn locate(&self, error: Error, offset: usize) -> Error {
        match self.input.get(offset).and_then(|&opcode| op::name(opcode)) {
            Some(name) => error.context(name).at_offset(offset),
            None => error.at_offset(offset),
        }
    }

    /// Runs one opcode, for a caller that is in no hurry.
    #[inline(never)]
    pub(super) fn step_once(&mut self, cursor: &mut Cursor<'a>) -> Result<Option<Slot>> {
        self.step(cursor)
    }

    /// Runs one of the opcodes that Python 3 writes every day. Gives the result at STOP.
    #[inline(always)]
    fn step(&mut self, cursor: &mut Cursor<'a>) -> Result<Option<Slot>> {
        match cursor.opcode()? {
            op::SHORT_BINUNICODE => {
                let len = cursor.u8()?;
                let slot = unicode(cursor, len)?;
                self.push_memoized(cursor, slot)?;
            }
            op::BINGET => self.get(cursor.u8()?)?,
            op::LONG_BINGET => self.get(cursor.u32()?)?,
            op::MEMOIZE => self.memoize(self.top()?)?,
            op::BINPUT => self.put(cursor.u8()?, self.top()?)?,
            op::NONE => self.push(Slot::NONE),
            op::NEWTRUE => self.push(Slot::new(Tag::Bool, 1)),
            op::NEWFALSE => self.push(Slot::new(Tag::Bool, 0)),
            op::BININT1 => self.push(Slot::new(Tag::Int, cursor.u8()?)),
            op::BININT2 => self.push(Slot::new(Tag::Int, cursor.u16()?)),
            op::BININT => self.push(Slot::int(i32::from_le_bytes(cursor.array()?).into())),
            op::LONG1 => {
                let len = cursor.u8()?;
                self.push(long(cursor, len)?);
            }
            op::BINFLOAT => {
                self.push(Slot::new(Tag::Float, u64::from_be_bytes(cursor.array()?)));
                self.more_floats(cursor);
            }
            op::BINUNICODE => {
                let len = cursor.u32()?;
                let slot = unicode(cursor, len)?;
                self.push_memoized(cursor, slot)?;
            }
            op::SHORT_BINBYTES => {
                let len = cursor.u8()?;
                let slot = span(cursor, Tag::Bytes, len)?;
                self.push_memoized(cursor, slot)?;
            }
            op::MARK => {
                self.stacks.marks.push(self.floor);
                self.floor = self.stacks.values.len();
                self.arena.limits.check_depth(self.stacks.marks.len())?;
            }
            op::EMPTY_LIST => self.empty(cursor, Tag::List)?,
            op::EMPTY_DICT => self.empty(cursor, Tag::Dict)?,
            op::EMPTY_SET => self.empty(cursor, Tag::Set)?,
            op::EMPTY_TUPLE => self.push(Slot::EMPTY_TUPLE),
            op::TUPLE1 => self.tuple::<1>(cursor)?,
            op::TUPLE2 => self.tuple::<2>(cursor)?,
            op::TUPLE3 => self.tuple::<3>(cursor)?,
            op::TUPLE => {
                let slot = self.marked(Tag::Tuple)?;
                self.push_memoized(cursor, slot)?;
            }
            op::APPEND => self.fill(Tag::List, self.start_of_last(1)?)?,
            op::SETITEM => self.fill(Tag::Dict, self.start_of_last(2)?)?,
            op::APPENDS => self.fill_marked(Tag::List)?,
            op::SETITEMS => self.fill_marked(Tag::Dict)?,
            op::ADDITEMS => self.fill_marked(Tag::Set)?,
            op::STACK_GLOBAL => {
                let [module, name] = self.pop()?;
                let slot = self.global(module, name)?;
                self.push_memoized(cursor, slot)?;
            }
            op::REDUCE => {
                let [callable, args] = self.pop()?;
                let slot = self.call(Construction::Call, callable, args, Slot::NONE)?;
                self.push_memoized(cursor, slot)?;
            }
            op::NEWOBJ => {
                let [class, args] = self.pop()?;
                let slot = self.call(Construction::New, class, args, Slot::NONE)?;
                self.push_memoized(cursor, slot)?;
            }
            op::BUILD => {
                let [state] = self.pop()?;
                self.set_state(self.top()?, Slot::NONE, state)?;
            }
            op::PROTO => match cursor.u8()? {
                protocol @ ..=5 => self.protocol = protocol as u8,
                protocol => return Err(unknown_protocol(protocol)),
            },
            op::FRAME => {
                // Frames only tell a reader how much to buffer.
                let len = cursor.u64()?;
                cursor.peek(len)?;
            }
            op::STOP => return self.top().map(Some),
            // The cursor goes by value so that it can stay in registers here.
            opcode => *cursor = self.rare_step(opcode, *cursor)?,
        }
        Ok(None)
    }

    /// Runs an opcode for large values, old protocols or unusual features.
    #[inline(never)]
    fn rare_step(&mut self, opcode: u8, mut cursor: Cursor<'a>) -> Result<Cursor<'a>> {
        match opcode {
            op::POP => self.discard()?,
            op::POP_MARK => {
                let start = self.pop_mark()?;
                self.stacks.values.truncate(start);
            }
            op::PUT => self.put(text::parse(cursor.line()?)?, self.top()?)?,
            op::LONG_BINPUT => self.put(cursor.u32()?, self.top()?)?,
            op::GET => self.get(text::parse(cursor.line()?)?)?,
            _ => {
                let slot = self.rare_value(opcode, &mut cursor)?;
                self.push(slot);
            }
        }
        Ok(cursor)
    }

    fn rare_value(&mut self, opcode: u8, cursor: &mut Cursor<'a>) -> Result<Slot> {
        Ok(match opcode {
            op::BINBYTES => cursor.u32().and_then(|len| span(cursor, Tag::Bytes, len))?,
            op::BINBYTES8 => cursor.u64().and_then(|len| span(cursor, Tag::Bytes, len))?,
            op::BYTEARRAY8 => cursor
                .u64()
                .and_then(|len| span(cursor, Tag::ByteArray, len))?,
            op::BINUNICODE8 => cursor.u64().and_then(|len| unicode(cursor, len))?,
            op::SHORT_BINSTRING => cursor.u8().and_then(|len| py2_str(cursor, len))?,
            op::BINSTRING => cursor.u32().and_then(|len| py2_str(cursor, len))?,
            op::LONG4 => cursor.u32().and_then(|len| long(cursor, len))?,
            op::INT => match cursor.line()? {
                b"00" => Slot::new(Tag::Bool, 0),
                b"01" => Slot::new(Tag::Bool, 1),
                line => self.decimal(line)?,
            },
            op::LONG => {
                let line = cursor.line()?;
                self.decimal(line.strip_suffix(b"L").unwrap_or(line))?
            }
            op::FLOAT => Slot::new(Tag::Float, text::parse::<f64>(cursor.line()?)?.to_bits()),
            op::STRING => self.arena.py2_str(&text::unescape_string(cursor.line()?)?),
            op::UNICODE => {
                let start = cursor.position;
                match text::unescape_unicode(cursor.line()?)? {
                    Cow::Borrowed(text) => {
                        Slot::span(string_tag(text)?, Source::Input, start, text.len())
                    }
                    Cow::Owned(text) => match std::str::from_utf8(&text) {
                        Ok(text) => self.arena.str(text),
                        Err(_) => self.arena.bytes(Tag::SurrogateStr, &text),
                    },
                }
            }
            op::DUP => self.top()?,
            op::FROZENSET => self.marked(Tag::FrozenSet)?,
            op::LIST | op::DICT => {
                let tag = if opcode == op::LIST {
                    Tag::List
                } else {
                    Tag::Dict
                };
                let start = self.pop_mark()?;
                let container = self.arena.mutable(tag);
                self.move_into(container, tag, start)?;
                container
            }
            op::GLOBAL => self.global(text_line(cursor)?, text_line(cursor)?)?,
            op::EXT1 => self.extension(cursor.u8()?)?,
            op::EXT2 => self.extension(cursor.u16()?)?,
            op::EXT4 => self.extension(cursor.u32()?)?,
            op::NEWOBJ_EX => {
                let [class, args, kwargs] = self.pop()?;
                if !kwargs.is(Tag::Dict) {
                    return Err(Error::malformed("the keyword arguments are not a dict"));
                }
                self.call(Construction::New, class, args, kwargs)?
            }
            op::INST => {
                let class = self.global(text_line(cursor)?, text_line(cursor)?)?;
                let args = self.marked(Tag::Tuple)?;
                self.call(Construction::Classic, class, args, Slot::NONE)?
            }
            op::OBJ => {
                let start = self.pop_mark()?;
                let (&class, args) = self.stacks.values[start..]
                    .split_first()
                    .ok_or_else(underflow)?;
                let args = self.arena.immutable(Tag::Tuple, args);
                self.stacks.values.truncate(start);
                self.call(Construction::Classic, class, args, Slot::NONE)?
            }
            op::PERSID => self
                .arena
                .immutable(Tag::PersistentId, &[text_line(cursor)?]),
            op::BINPERSID => {
                let id = self.pop::<1>()?;
                self.arena.immutable(Tag::PersistentId, &id)
            }
            op::NEXT_BUFFER => {
                if self.buffers_taken == self.buffers_given {
                    return Err(Error::invalid_argument(format_args!(
                        "the pickle needs more out-of-band buffers than the {} given",
                        self.buffers_given
                    )));
                }
                self.buffers_taken += 1;
                Slot::span(Tag::ByteArray, Source::Buffer, self.buffers_taken - 1, 0)
            }
            op::READONLY_BUFFER => match self.pop()? {
                [buffer] if buffer.is(Tag::ByteArray) || buffer.is(Tag::Bytes) => {
                    buffer.retag(Tag::Bytes)
                }
                _ => return Err(Error::malformed("the top of the stack is not a buffer")),
            },
            _ => return Err(op::unknown(opcode)),
        })
    }
}

/// The stack and the memo.
impl Machine<'_> {
    #[inline(always)]
    fn push(&mut self, slot: Slot) {
        self.stacks.values.push(slot);
    }

    /// Pushes, and runs the MEMOIZE that nearly always follows without another dispatch.
    #[inline(always)]
    fn push_memoized(&mut self, cursor: &mut Cursor<'_>, slot: Slot) -> Result<()> {
        self.push(slot);
        if cursor.eat(op::MEMOIZE) {
            self.memoize(slot)
        } else {
            Ok(())
        }
    }

    /// Runs the BINFLOATs that come next without a dispatch for each, up to a batch of a list.
    #[inline(always)]
    fn more_floats(&mut self, cursor: &mut Cursor<'_>) {
        let opcodes = cursor.input[cursor.position..].as_chunks::<9>().0;
        let is_float = |opcode: &&[u8; 9]| opcode[0] == op::BINFLOAT;
        let run = opcodes.iter().take(1000).take_while(is_float).count();
        if run > 0 {
            let float =
                |&[_, bytes @ ..]: &[u8; 9]| Slot::new(Tag::Float, u64::from_be_bytes(bytes));
            self.stacks.values.extend(opcodes[..run].iter().map(float));
            cursor.position += 9 * run;
        }
    }

    #[inline(always)]
    fn start_of_last(&self, count: usize) -> Result<usize> {
        let start = self.stacks.values.len().checked_sub(count);
        start
            .filter(|&start| start >= self.floor)
            .ok_or_else(underflow)
    }

    #[inline(always)]
    pub(super) fn top(&self) -> Result<Slot> {
        Ok(self.stacks.values[self.start_of_last(1)?])
    }

    #[inline(always)]
    fn pop<const N: usize>(&mut self) -> Result<[Slot; N]> {
        let start = self.start_of_last(N)?;
        let popped = std::array::from_fn(|index| self.stacks.values[start + index]);
        self.stacks.values.truncate(start);
        Ok(popped)
    }

    /// Closes the last MARK. Gives the index of the first value above it.
    #[inline(always)]
    fn pop_mark(&mut self) -> Result<usize> {
        let outer = self
            .stacks
            .marks
            .pop()
            .ok_or_else(|| Error::malformed("there is no MARK"))?;
        Ok(std::mem::replace(&mut self.floor, outer))
    }

    /// POP. A pickler that sets state through a function writes `setter(object, state)` and pops
    /// the result; cloudpickle gives embedded classes and functions their contents this way.
    fn discard(&mut self) -> Result<()> {
        if self.stacks.values.len() == self.floor && !self.stacks.marks.is_empty() {
            return self.pop_mark().map(drop);
        }
        let [popped] = self.pop()?;
        if popped.is(Tag::Object)
            && let Call {
                construction: Construction::Call,
                callable,
                args,
                ..
            } = self.arena.calls[popped.index()]
            && let [target, state] = *self.arena.elements(args)
            && target.is(Tag::Object)
            && self.stacks.values[self.floor..].last() == Some(&target)
        {
            self.set_state(target, callable, state)?;
            self.arena.definitions.met_unknown = true;
        }
        Ok(())
    }

    #[inline(always)]
    fn memoize(&mut self, slot: Slot) -> Result<()> {
        let Stacks {
            memo, sparse_memo, ..
        } = &mut *self.stacks;
        if sparse_memo.is_empty() {
            memo.push(slot);
            return Ok(());
        }
        let index = memo.len() + sparse_memo.len();
        self.put_anywhere(index as u64, slot)
    }

    #[inline(always)]
    fn put(&mut self, index: u64, slot: Slot) -> Result<()> {
        if index == self.stacks.memo.len() as u64 && self.stacks.sparse_memo.is_empty() {
            self.stacks.memo.push(slot);
            return Ok(());
        }
        self.put_anywhere(index, slot)
    }

    #[cold]
    fn put_anywhere(&mut self, index: u64, slot: Slot) -> Result<()> {
        let position = usize::try_from(index).unwrap_or(usize::MAX);
        let allowed = self.arena.limits.check_nodes(position);
        allowed.map_err(|error| error.context(format_args!("memo index {index}")))?;
        match self.stacks.memo.get_mut(position) {
            Some(entry) => *entry = slot,
            None => drop(self.stacks.sparse_memo.insert(index, slot)),
        }
        Ok(())
    }

    #[inline(always)]
    fn get(&mut self, index: u64) -> Result<()> {
        let slot = match usize::try_from(index)
            .ok()
            .and_then(|index| self.stacks.memo.get(index))
        {
            Some(&slot) => slot,
            None => self.get_sparse(index)?,
        };
        self.push(slot);
        Ok(())
    }

    #[cold]
    fn get_sparse(&self, index: u64) -> Result<Slot> {
        let slot = self.stacks.sparse_memo.get(&index).copied();
        slot.ok_or_else(|| Error::malformed(format_args!("the memo has no entry {index}")))
    }
}

/// Containers, names and calls.
impl Machine<'_> {
    #[inline(always)]
    fn empty(&mut self, cursor: &mut Cursor<'_>, tag: Tag) -> Result<()> {
        let slot = self.arena.mutable(tag);
        self.push_memoized(cursor, slot)
    }

    #[inline(always)]
    fn tuple<const N: usize>(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let items = self.pop::<N>()?;
        let slot = self.arena.immutable(Tag::Tuple, &items);
        self.push_memoized(cursor, slot)
    }

    /// A tuple or frozenset of the values above the last MARK.
    #[inline]
    fn marked(&mut self, tag: Tag) -> Result<Slot> {
        let start = self.pop_mark()?;
        let slot = self.arena.immutable(tag, &self.stacks.values[start..]);
        self.stacks.values.truncate(start);
        Ok(slot)
    }

    #[inline(always)]
    fn fill_marked(&mut self, tag: Tag) -> Result<()> {
        let start = self.pop_mark()?;
        self.fill(tag, start)
    }

    /// Moves the values from `start` up into the value below them.
    #[inline(always)]
    fn fill(&mut self, tag: Tag, start: usize) -> Result<()> {
        if start <= self.floor {
            return Err(underflow());
        }
        self.move_into(self.stacks.values[start - 1], tag, start)
    }

    /// Moves the values from `start` up into a container of type `tag`, or an object like one.
    #[inline(always)]
    fn move_into(&mut self, target: Slot, tag: Tag, start: usize) -> Result<()> {
        let new = &self.stacks.values[start..];
        if tag == Tag::Dict && !new.len().is_multiple_of(2) {
            return Err(Error::malformed("a key has no value"));
        }
        let container = match target {
            _ if target.is(tag) && target.index() >= self.arena.resident.runs => target,
            _ if self.is_own_object(target) => self.arena.contents(target, tag),
            _ => return Err(wrong_target(target)),
        };
        self.arena.extend(container, new);
        self.stacks.values.truncate(start);
        Ok(())
    }

    /// Whether `target` is an object that may be changed, as one of a cached definition may not.
    #[inline(always)]
    fn is_own_object(&self, target: Slot) -> bool {
        target.is(Tag::Object) && target.index() >= self.arena.resident.calls
    }

    #[inline(always)]
    fn set_state(&mut self, target: Slot, setter: Slot, state: Slot) -> Result<()> {
        if !self.is_own_object(target) {
            return Err(wrong_target(target));
        }
        let Arena { calls, items, .. } = &mut *self.arena;
        calls[target.index()].states.extend(items, &[setter, state]);
        Ok(())
    }

    #[inline(always)]
    fn global(&mut self, module: Slot, name: Slot) -> Result<Slot> {
        if !(module.is(Tag::Str) && name.is(Tag::Str)) {
            return Err(Error::malformed("the module and the name must be strings"));
        }
        let parts = if self.protocol < 3 {
            self.python3_name(module, name)
        } else {
            [module, name]
        };
        Ok(self.arena.global(Tag::Global, parts))
    }

    #[inline(never)]
    fn python3_name(&mut self, module: Slot, name: Slot) -> [Slot; 2] {
        match compat::renamed(self.short_str(module), self.short_str(name)) {
            Some((module, renamed)) => [
                self.arena.str(module),
                renamed.map_or(name, |name| self.arena.str(name)),
            ],
            None => [module, name],
        }
    }

    fn extension(&mut self, code: u64) -> Result<Slot> {
        if code == 0 || code > i32::MAX as u64 {
            return Err(Error::malformed("an extension code must be positive"));
        }
        Ok(self
            .arena
            .global(Tag::Extension, [Slot::new(Tag::Int, code), Slot::NONE]))
    }

    #[inline(always)]
    fn call(
        &mut self,
        construction: Construction,
        callable: Slot,
        args: Slot,
        kwargs: Slot,
    ) -> Result<Slot> {
        if !args.is(Tag::Tuple) {
            return Err(Error::malformed("the arguments are not a tuple"));
        }
        if self.protocol < 5
            && construction == Construction::Call
            && let Some(builtin) = self.fold(callable, args)?
        {
            return Ok(builtin);
        }
        Ok(self.arena.call(construction, callable, args, kwargs))
    }

    fn decimal(&mut self, line: &[u8]) -> Result<Slot> {
        if let Ok(small) = text::parse(line) {
            return Ok(Slot::int(small));
        }
        let bytes = bigint::parse_decimal(line.trim_ascii(), &self.arena.limits)?;
        Ok(self.arena.bytes(Tag::BigInt, &bytes))
    }
}

#[cold]
fn underflow() -> Error {
    Error::malformed("there are too few values on the stack")
}

#[cold]
fn wrong_target(target: Slot) -> Error {
    Error::malformed(format_args!(
        "it cannot be applied to a value of type {}",
        target.tag().type_name()
    ))
}

#[cold]
fn unknown_protocol(protocol: u64) -> Error {
    Error::malformed(format_args!("protocol {protocol} is not one of 0 to 5"))
}
