//! Cutting pickles apart by their opcodes, without building a graph.
//!
//! The graph of a list of a million dicts is several times the size of its pickle, and its items
//! would still have to be encoded. So each item becomes a pickle of its own by a copy of its opcodes.
//! What it shares with earlier items is copied too: a short string in place, and anything else in a
//! *prelude* that builds the value, memoizes it and pops it. A list whose opcodes do not allow that
//! is left to the decoder.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::opcode::{self as op, Cursor};
use super::text;
use crate::error::Result;
use crate::limits::{Budget, Limits};

/// A shared string of at most this size is repeated wherever it is used.
const SHORT_TEXT: usize = 64;
/// The preludes that are kept for later items have at most this size.
const KEPT_BYTES: usize = 4 << 20;
/// How the names end of the classes after which joblib writes bytes that are not opcodes.
const WRAPPER: &[u8] = b"ArrayWrapper";

/// What an instruction does to the stack and the memo.
#[derive(Clone, Copy)]
enum Effect {
    /// Pushes a `str` or `bytes`.
    Text,
    Push,
    Get(u64),
    Put(Option<u64>),
    Mark,
    /// Replaces this many values, or without a number those above the mark, by one.
    Make(Option<usize>),
    /// Puts such values into the one below them.
    Fill(Option<usize>),
    Pop,
    PopMark,
    Frame,
    Stop,
    /// Nothing that a pickler writes within a list.
    Other,
}

#[inline(always)]
fn next_effect(cursor: &mut Cursor<'_>) -> Result<Effect> {
    use Effect::*;
    let (skipped, effect) = match cursor.opcode()? {
        op::SHORT_BINUNICODE | op::SHORT_BINBYTES | op::SHORT_BINSTRING => (cursor.u8()?, Text),
        op::BINUNICODE | op::BINBYTES | op::BINSTRING => (cursor.u32()?, Text),
        op::BINUNICODE8 | op::BINBYTES8 => (cursor.u64()?, Text),
        op::MEMOIZE => return Ok(Put(None)),
        op::BINPUT => return Ok(Put(Some(cursor.u8()?))),
        op::LONG_BINPUT => return Ok(Put(Some(cursor.u32()?))),
        op::BINGET => return Ok(Get(cursor.u8()?)),
        op::LONG_BINGET => return Ok(Get(cursor.u32()?)),
        op::NONE | op::NEWTRUE | op::NEWFALSE => return Ok(Push),
        op::EMPTY_LIST | op::EMPTY_DICT | op::EMPTY_SET | op::EMPTY_TUPLE => return Ok(Push),
        op::BININT1 | op::EXT1 => (1, Push),
        op::BININT2 | op::EXT2 => (2, Push),
        op::BININT | op::EXT4 => (4, Push),
        op::BINFLOAT => (8, Push),
        op::LONG1 => (cursor.u8()?, Push),
        op::MARK => return Ok(Mark),
        op::TUPLE1 | op::BINPERSID => return Ok(Make(Some(1))),
        op::TUPLE2 | op::STACK_GLOBAL | op::REDUCE | op::NEWOBJ => return Ok(Make(Some(2))),
        op::TUPLE3 | op::NEWOBJ_EX => return Ok(Make(Some(3))),
        op::TUPLE | op::FROZENSET | op::LIST | op::DICT | op::OBJ => return Ok(Make(None)),
        op::APPEND | op::BUILD => return Ok(Fill(Some(1))),
        op::SETITEM => return Ok(Fill(Some(2))),
        op::APPENDS | op::SETITEMS | op::ADDITEMS => return Ok(Fill(None)),
        opcode => {
            let effect;
            (*cursor, effect) = rare_effect(opcode, *cursor)?;
            return Ok(effect);
        }
    };
    cursor.take(skipped)?;
    Ok(effect)
}

#[inline(never)]
fn rare_effect(opcode: u8, mut cursor: Cursor<'_>) -> Result<(Cursor<'_>, Effect)> {
    use Effect::*;
    let effect = match opcode {
        op::GET => return text::parse(cursor.line()?).map(|index| (cursor, Get(index))),
        op::PUT => return text::parse(cursor.line()?).map(|index| (cursor, Put(Some(index)))),
        op::STRING | op::UNICODE => Text,
        op::INT | op::LONG | op::LONG4 | op::FLOAT | op::BYTEARRAY8 => Push,
        op::GLOBAL | op::PERSID => Push,
        op::INST => Make(None),
        op::POP => Pop,
        op::POP_MARK => PopMark,
        op::FRAME => Frame,
        op::STOP => Stop,
        _ => Other,
    };
    cursor.position -= 1;
    cursor.skip_instruction()?;
    Ok((cursor, effect))
}

/// Whether an instruction that pushes a name or a text may spell one of joblib's wrappers.
#[inline(always)]
fn names_wrapper(instruction: &[u8]) -> bool {
    instruction.len() > WRAPPER.len()
        && (instruction.strip_suffix(b"\n").unwrap_or(instruction)).ends_with(WRAPPER)
}

/// The length of the pickle at the start of `bytes`. `None` if it may have joblib's arrays, so that
/// only a decoder can tell.
pub(crate) fn pickle_len(bytes: &[u8]) -> Result<Option<usize>> {
    let mut cursor = Cursor::new(bytes);
    loop {
        let start = cursor.position;
        match next_effect(&mut cursor).map_err(|error| error.at_offset(start))? {
            Effect::Stop => return Ok(Some(cursor.position)),
            Effect::Text | Effect::Push if names_wrapper(&bytes[start..cursor.position]) => {
                return Ok(None);
            }
            _ => {}
        }
    }
}

/// The opcodes that build one value. There are several for each item, so offsets have 40 bits.
#[derive(Clone, Copy)]
struct Span {
    low: [u32; 2],
    high: [u8; 2],
    is_short_text: bool,
}

impl Span {
    const MOST_BYTES: u64 = 1 << 40;

    #[inline(always)]
    fn new(start: usize, end: usize, is_short_text: bool) -> Self {
        let ends = [start as u64, end as u64];
        Self {
            low: ends.map(|at| at as u32),
            high: ends.map(|at| (at >> 32) as u8),
            is_short_text,
        }
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        let at = |end: usize| (u64::from(self.high[end]) << 32 | u64::from(self.low[end])) as usize;
        at(0)..at(1)
    }
}

/// A value on the stack: where its opcodes start, and what else is known of it.
#[derive(Clone, Copy)]
struct Entry {
    start: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Plain,
    /// With the length of its instruction.
    ShortText(u8),
    /// It has this index in the memo, where the end of its span is still to be set.
    Memoized(u32),
    /// It comes from the memo, or is a text that is in it. A change to it would reach other items.
    Shared,
}

/// Where the items of a pickled list are, and what each entry of its memo is built by.
pub(crate) struct ListIndex {
    /// The PROTO instruction, if there is one.
    header: Vec<u8>,
    items: Vec<Span>,
    memo: Vec<Span>,
    end: usize,
}

impl ListIndex {
    /// `None` unless the pickle at the start of `bytes` is a list, written as picklers write one.
    /// `on_progress` is told now and then how many more bytes have been read.
    pub(crate) fn of(
        bytes: &[u8],
        limits: &Limits,
        mut on_progress: impl FnMut(usize),
    ) -> Option<Self> {
        let header = match bytes {
            [op::PROTO, ..=5, ..] => &bytes[..2],
            _ => &[],
        };
        let mut cursor = Cursor::new(bytes);
        cursor.position = header.len();
        if cursor.eat(op::FRAME) {
            cursor.u64().ok()?;
        }
        let is_list = cursor.eat(op::EMPTY_LIST) || (cursor.eat(op::MARK) && cursor.eat(op::LIST));
        if !is_list || bytes.len() as u64 >= Span::MOST_BYTES {
            return None;
        }
        let (mut items, mut memo) = (Vec::new(), Vec::<Span>::new());
        let plain = |start| Entry {
            start,
            state: State::Plain,
        };
        // Each mark has the floor before it, and its own offset.
        let (mut stack, mut marks, mut floor) = (vec![plain(0)], Vec::new(), 0);
        let mut told = 0;
        loop {
            let start = cursor.position;
            let effect = next_effect(&mut cursor).ok()?;
            let instruction = &bytes[start..cursor.position];
            let count = match effect {
                Effect::Text | Effect::Push if names_wrapper(instruction) => return None,
                Effect::Text if instruction.len() <= SHORT_TEXT => {
                    let state = State::ShortText(instruction.len() as u8);
                    stack.push(Entry { start, state });
                    continue;
                }
                Effect::Text | Effect::Push => {
                    stack.push(plain(start));
                    continue;
                }
                Effect::Get(index) => {
                    // The span of the list itself, and of an index that is not used, starts at 0.
                    let span = memo.get(usize::try_from(index).ok()?)?;
                    let state = (span.range().start > 0).then_some(State::Shared)?;
                    stack.push(Entry { start, state });
                    continue;
                }
                Effect::Put(index) => {
                    // Python 2's cPickle counts from 1.
                    if index == Some(1) && memo.is_empty() && stack.len() == 1 {
                        memo.push(Span::new(0, 0, false));
                    }
                    let top = stack[floor..].last_mut()?;
                    let (len, state) = match top.state {
                        _ if index.is_some_and(|index| index != memo.len() as u64) => return None,
                        State::Plain => (0, State::Memoized(memo.len().try_into().ok()?)),
                        State::ShortText(len) => (usize::from(len), State::Shared),
                        State::Memoized(_) | State::Shared => return None,
                    };
                    memo.push(Span::new(top.start, top.start + len, len > 0));
                    top.state = state;
                    continue;
                }
                Effect::Mark => {
                    marks.push((std::mem::replace(&mut floor, stack.len()), start));
                    continue;
                }
                Effect::Frame => continue,
                Effect::Stop if stack.len() == 1 && marks.is_empty() => break,
                Effect::Stop | Effect::Other => return None,
                Effect::Make(count) | Effect::Fill(count) => count,
                Effect::Pop => Some(1),
                Effect::PopMark => None,
            };

            let (first, made_from) = match count {
                Some(count) => {
                    let first = stack.len().checked_sub(count)?;
                    (first, (first >= floor.max(1)).then(|| stack[first].start)?)
                }
                None => {
                    let (outer, mark) = marks.pop()?;
                    (std::mem::replace(&mut floor, outer), mark)
                }
            };
            let mut end = start;
            for entry in stack[first..].iter().rev() {
                if let State::Memoized(index) = entry.state {
                    memo[index as usize] = Span::new(entry.start, end, false);
                }
                end = entry.start;
            }
            match effect {
                Effect::Fill(_) if first <= floor => return None,
                Effect::Fill(_) if first == 1 => {
                    matches!(instruction, [op::APPEND | op::APPENDS]).then_some(())?;
                    let ends = stack.iter().skip(2).map(|next| next.start).chain([start]);
                    let spans = stack[1..].iter().zip(ends);
                    items.extend(spans.map(|(item, end)| Span::new(item.start, end, false)));
                    limits.check_nodes(items.len() + memo.len()).ok()?;
                    on_progress(start - std::mem::replace(&mut told, start));
                }
                // What is popped can be a call that has given a state to the value below it.
                Effect::Fill(_) | Effect::Pop if stack[first - 1].state == State::Shared => {
                    return None;
                }
                _ => {}
            }
            stack.truncate(first);
            if matches!(effect, Effect::Make(_)) {
                stack.push(plain(made_from));
            }
        }
        Some(Self {
            header: header.to_vec(),
            items,
            memo,
            end: cursor.position,
        })
    }

    /// The number of items.
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    /// The offset after STOP.
    pub(crate) fn end(&self) -> usize {
        self.end
    }

    /// The memory that the index takes.
    pub(crate) fn footprint(&self) -> usize {
        (self.items.capacity() + self.memo.capacity()) * size_of::<Span>()
    }

    /// Appends the instructions of `range` without frames, with short shared texts in place, and
    /// with every memo entry numbered by its turn. Notes the other reads of the memo in `gets`, whose
    /// operands are left blank. Gives the number of memo entries that it makes.
    #[inline(always)]
    fn copy(
        &self,
        bytes: &[u8],
        range: Range<usize>,
        out: &mut Vec<u8>,
        gets: &mut Vec<Get>,
    ) -> Result<u32> {
        let mut cursor = Cursor::new(&bytes[..range.end]);
        cursor.position = range.start;
        let (mut copied, mut puts) = (range.start, 0);
        while cursor.position < range.end {
            let start = cursor.position;
            let effect = next_effect(&mut cursor)?;
            puts += u32::from(matches!(effect, Effect::Put(_)));
            if !matches!(
                effect,
                Effect::Get(_) | Effect::Put(Some(_)) | Effect::Frame
            ) {
                continue;
            }
            append(out, bytes, copied..start);
            copied = cursor.position;
            match effect {
                Effect::Get(index) => match self.memo.get(index as usize) {
                    Some(span) if span.is_short_text => append(out, bytes, span.range()),
                    _ => {
                        out.extend_from_slice(&[op::LONG_BINGET, 0, 0, 0, 0]);
                        let (end, index) = (out.len(), index as u32);
                        gets.push(Get { end, index });
                    }
                },
                Effect::Put(_) => out.push(op::MEMOIZE),
                _ => {}
            }
        }
        append(out, bytes, copied..range.end);
        Ok(puts)
    }

    /// The opcodes that leave the entries `needed` in the memo, and nothing on the stack.
    fn prelude(&self, bytes: &[u8], needed: &[u32], budget: &mut Budget) -> Result<Prelude> {
        let (mut pending, mut seen) = (needed.to_vec(), HashSet::default());
        let (mut spans, mut opcodes, mut gets) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(index) = pending.pop() {
            if !seen.insert(index) {
                continue;
            }
            let range = self.memo[index as usize].range();
            budget.spend(Budget::PER_VALUE + range.len() as u64)?;
            opcodes.clear();
            self.copy(bytes, range.clone(), &mut opcodes, &mut gets)?;
            let lies_outside = |index: &u32| {
                let other = self.memo[*index as usize].range();
                other.start < range.start || other.end > range.end
            };
            pending.extend(gets.drain(..).map(|get| get.index).filter(lies_outside));
            spans.push((range, index));
        }
        // Two spans lie apart, or one holds the other and then builds both.
        spans.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        spans.dedup_by(|inner, outer| inner.0.start < outer.0.end);

        opcodes.clear();
        let (mut firsts, mut memo_len) = (Vec::new(), 0);
        for (range, index) in spans {
            let earlier = self.memo[..index as usize].iter().rev();
            let parts = earlier.take_while(|part| part.range().start >= range.start);
            firsts.push((index - parts.count() as u32, memo_len));
            memo_len += self.copy(bytes, range, &mut opcodes, &mut gets)?;
            opcodes.push(op::POP);
        }
        let mut prelude = Prelude {
            opcodes: Vec::new(),
            firsts,
            memo_len,
        };
        for get in gets {
            get.set(&mut opcodes, prelude.renumber(get.index));
        }
        prelude.opcodes = opcodes;
        Ok(prelude)
    }
}

/// Most pieces are a few bytes, and a copy of a fixed length needs no call.
#[inline(always)]
fn append(out: &mut Vec<u8>, bytes: &[u8], range: Range<usize>) {
    match bytes[range.start..].first_chunk::<32>() {
        Some(chunk) if range.len() <= chunk.len() => {
            let len = out.len() + range.len();
            out.extend_from_slice(chunk);
            out.truncate(len);
        }
        _ => out.extend_from_slice(&bytes[range]),
    }
}

/// A LONG_BINGET that ends at `end` of a copy, of the entry that has `index` in the list's memo.
struct Get {
    end: usize,
    index: u32,
}

impl Get {
    fn set(&self, opcodes: &mut [u8], index: u32) {
        opcodes[self.end - 4..self.end].copy_from_slice(&index.to_le_bytes());
    }
}

#[derive(Default)]
struct Prelude {
    opcodes: Vec<u8>,
    /// For each value that it builds, the index of its first memo entry in the list and here.
    firsts: Vec<(u32, u32)>,
    memo_len: u32,
}

impl Prelude {
    fn renumber(&self, index: u32) -> u32 {
        let after = self.firsts.partition_point(|&(first, _)| first <= index);
        let (theirs, ours) = self.firsts[after - 1];
        index - theirs + ours
    }
}

/// Writes the items of a list, one after another, as pickles of their own.
pub(crate) struct ItemWriter {
    next: usize,
    /// The index of the first memo entry that the next item can make.
    memo_start: usize,
    /// Pays for all items together, since each repeats what they share.
    budget: Budget,
    preludes: HashMap<Vec<u32>, Prelude>,
    kept_bytes: usize,
    gets: Vec<Get>,
    needed: Vec<u32>,
}

impl ItemWriter {
    pub(crate) fn new(budget: Budget) -> Self {
        Self {
            next: 0,
            memo_start: 0,
            budget,
            preludes: HashMap::default(),
            kept_bytes: 0,
            gets: Vec::new(),
            needed: Vec::new(),
        }
    }

    /// Appends the pickle of the next item of `list`, which is the index of `bytes`.
    #[inline]
    pub(crate) fn write(
        &mut self,
        list: &ListIndex,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (range, cell_start) = (list.items[self.next].range(), out.len());
        let is_earlier = |span: &Span| span.range().start < range.start;
        while list.memo.get(self.memo_start).is_some_and(is_earlier) {
            self.memo_start += 1;
        }
        if let [opcode, protocol] = list.header[..] {
            out.extend_from_slice(&[opcode, protocol]);
        }
        self.gets.clear();
        let puts = list.copy(bytes, range, out, &mut self.gets)?;
        out.push(op::STOP);
        if !self.gets.is_empty() {
            self.link(list, bytes, out, cell_start + list.header.len())?;
        }
        self.memo_start += puts as usize;
        self.next += 1;
        self.budget.spend((out.len() - cell_start) as u64)
    }

    /// Fills in the item's reads of the memo, and puts the prelude that they need at `body_start`.
    fn link(
        &mut self,
        list: &ListIndex,
        bytes: &[u8],
        out: &mut Vec<u8>,
        body_start: usize,
    ) -> Result<()> {
        let own = self.memo_start as u32;
        self.needed.clear();
        (self.needed).extend(self.gets.iter().map(|get| get.index).filter(|&i| i < own));
        self.needed.sort_unstable();
        self.needed.dedup();
        if !self.preludes.contains_key(&self.needed) {
            if self.kept_bytes > KEPT_BYTES {
                self.preludes.clear();
                self.kept_bytes = 0;
            }
            let prelude = list.prelude(bytes, &self.needed, &mut self.budget)?;
            self.kept_bytes += prelude.opcodes.len() + 128;
            self.preludes.insert(self.needed.clone(), prelude);
        }
        let prelude = &self.preludes[&self.needed];
        for get in &self.gets {
            let index = match get.index.checked_sub(own) {
                Some(within) => prelude.memo_len + within,
                None => prelude.renumber(get.index),
            };
            get.set(out, index);
        }
        let (body, len) = (body_start..out.len(), prelude.opcodes.len());
        out.resize(body.end + len, 0);
        out.copy_within(body, body_start + len);
        out[body_start..][..len].copy_from_slice(&prelude.opcodes);
        Ok(())
    }
}
