//! Reads a pickle in the order in which it was written, for a caller that knows what to expect.
//!
//! A [`Scanner`] has no stack and makes no graph. The caller says what comes next, and gets the
//! offset after it, or `None` if something else is there. If all the bytes from PROTO to STOP are
//! read as one value, the machine would have made that value of them.

use super::arena::{Slot, Source, Tag};
use super::opcode::{self as op, Cursor};
use super::operands::{long, string_tag};

/// What a [`Scanner`] knows of a memo entry. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry(u64);

impl Entry {
    const IS_STRING: u64 = 1 << 32;

    /// An entry for the [constant](super::Constants) with this number, or for 0 none. Text and
    /// bytes have the offset of their opcode.
    #[inline(always)]
    pub(super) fn new(constant: u32, string: Option<usize>) -> Self {
        Self(u64::from(constant) << 33 | string.map_or(0, |at| Self::IS_STRING | at as u64))
    }

    /// The same entry, in opcodes that lie `by` bytes further on.
    #[inline(always)]
    pub(super) fn moved(self, by: usize) -> Self {
        Self(self.0 + by as u64)
    }

    #[inline(always)]
    pub(super) fn constant(self) -> u32 {
        (self.0 >> 33) as u32
    }

    #[inline(always)]
    pub(super) fn string(self) -> Option<usize> {
        (self.0 & Self::IS_STRING != 0).then_some(self.0 as u32 as usize)
    }
}

/// A value that one opcode writes. Its text has not been checked for UTF-8.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Atom(Slot);

impl Atom {
    #[inline(always)]
    pub(crate) fn int(value: i64) -> Self {
        Self(Slot::int(value))
    }

    #[inline(always)]
    pub(crate) fn as_int(self) -> Option<i64> {
        self.0.is(Tag::Int).then_some(self.0.word as i64)
    }

    /// Whether it is `None` or a bool.
    pub(crate) fn is_singleton(self) -> bool {
        self.0.is(Tag::None) || self.0.is(Tag::Bool)
    }

    /// Where the bytes of a `str` are.
    #[inline(always)]
    pub(crate) fn text(self) -> Option<std::ops::Range<usize>> {
        self.0.is(Tag::Str).then(|| self.0.range())
    }

    /// Where the content of `bytes` or of a `bytearray` is.
    #[inline(always)]
    pub(crate) fn bytes(self) -> Option<std::ops::Range<usize>> {
        (self.0.is(Tag::Bytes) || self.0.is(Tag::ByteArray)).then(|| self.0.range())
    }

    /// The first `len` bytes of a string.
    pub(crate) fn cut(self, len: usize) -> Self {
        let len = len.min(self.0.len());
        Self(Slot::span(self.0.tag(), Source::Input, self.0.index(), len))
    }

    /// The slot of this atom in a graph over `input`, unless its text is malformed.
    #[inline(always)]
    pub(super) fn checked(self, input: &[u8]) -> Option<Slot> {
        match self.text() {
            Some(text) => Some(self.0.retag(string_tag(&input[text]).ok()?)),
            None => Some(self.0),
        }
    }

    /// The atom at `at` that is written out in full, and the offset after its opcode.
    #[inline(always)]
    pub(super) fn read(input: &[u8], at: usize) -> Option<(Self, usize)> {
        let string = |tag, start: usize, len: usize| {
            let end = start.checked_add(len).filter(|&end| end <= input.len())?;
            Some((Slot::span(tag, Source::Input, start, len), end))
        };
        let (slot, end) = match *input.get(at..)? {
            [op::SHORT_BINUNICODE, len, ..] => string(Tag::Str, at + 2, len.into())?,
            [op::BINUNICODE, ..] => string(Tag::Str, at + 5, u32_at(input, at + 1)?)?,
            [op::SHORT_BINBYTES, len, ..] => string(Tag::Bytes, at + 2, len.into())?,
            [op::BINBYTES, ..] => string(Tag::Bytes, at + 5, u32_at(input, at + 1)?)?,
            [op::BYTEARRAY8, a, b, c, d, 0, 0, 0, 0, ..] => {
                let len = u32::from_le_bytes([a, b, c, d]) as usize;
                string(Tag::ByteArray, at + 9, len)?
            }
            [op::NONE, ..] => (Slot::NONE, at + 1),
            [flag @ (op::NEWTRUE | op::NEWFALSE), ..] => {
                (Slot::new(Tag::Bool, (flag == op::NEWTRUE).into()), at + 1)
            }
            [op::BINFLOAT, ref rest @ ..] => {
                let bits = u64::from_be_bytes(*rest.first_chunk()?);
                (Slot::new(Tag::Float, bits), at + 9)
            }
            [op::LONG1, len @ 9..=u8::MAX, ..] => {
                let position = at + 2;
                let slot = long(&mut Cursor { input, position }, len.into()).ok()?;
                (slot, position + usize::from(len))
            }
            _ => int_at(input, at).map(|(value, end)| (Slot::int(value), end))?,
        };
        Some((Self(slot), end))
    }

    #[inline(always)]
    pub(super) fn slot(self) -> Slot {
        self.0
    }
}

#[inline(always)]
fn u32_at(input: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*input.get(at..)?.first_chunk()?) as usize)
}

#[inline(always)]
fn int_at(input: &[u8], at: usize) -> Option<(i64, usize)> {
    Some(match *input.get(at..)? {
        [op::BININT1, a, ..] => (a.into(), at + 2),
        [op::BININT2, a, b, ..] => (u16::from_le_bytes([a, b]).into(), at + 3),
        [op::BININT, a, b, c, d, ..] => (i32::from_le_bytes([a, b, c, d]).into(), at + 5),
        [op::LONG1, len @ 1..=8, ref rest @ ..] => {
            let bytes = rest.get(..len.into())?;
            let bits = match rest.first_chunk() {
                Some(&word) => i64::from_le_bytes(word),
                None => (bytes.iter()).rfold(0, |bits, &byte| bits << 8 | i64::from(byte)),
            };
            let unused = 64 - 8 * len;
            (bits << unused >> unused, at + 2 + bytes.len())
        }
        _ => return None,
    })
}

/// One pickle of protocol 2 or later, and the memo of as much of it as has been read.
#[derive(Default)]
pub(crate) struct Scanner<'a> {
    pub(crate) input: &'a [u8],
    pub(super) protocol: u8,
    pub(super) memo: Vec<Entry>,
}

impl<'a> Scanner<'a> {
    /// Turns to `input`, and gives the offset of its value.
    #[inline(always)]
    pub(crate) fn start(&mut self, input: &'a [u8]) -> Option<usize> {
        let [op::PROTO, protocol @ 2..=5, ..] = *input else {
            return None;
        };
        (self.input, self.protocol) = (input, protocol);
        self.memo.clear();
        // An entry has 32 bits for the sum of two offsets.
        (input.len() < 1 << 31).then(|| self.frame(2))
    }

    /// Whether the pickle ends at `at`, and the input with it.
    #[inline(always)]
    pub(crate) fn stops(&self, at: usize) -> bool {
        self.input.get(self.frame(at)..) == Some(&[op::STOP])
    }

    /// The opcode at `at`, or 0, which is none, past the end.
    #[inline(always)]
    pub(crate) fn opcode(&self, at: usize) -> u8 {
        self.input.get(at).copied().unwrap_or(0)
    }

    /// Steps over a FRAME, if a sound one is at `at`.
    #[inline(always)]
    pub(crate) fn frame(&self, at: usize) -> usize {
        match self.input.get(at..) {
            Some([op::FRAME, rest @ ..])
                if let Some((&len, rest)) = rest.split_first_chunk()
                    && u64::from_le_bytes(len) <= rest.len() as u64 =>
            {
                at + 9
            }
            _ => at,
        }
    }

    /// Steps over an opcode that makes `entry` the memo's next, if one is at `at`.
    #[inline(always)]
    pub(crate) fn put(&mut self, at: usize, entry: Entry) -> usize {
        let next = self.memo.len();
        let len = match self.input.get(at..) {
            Some([op::MEMOIZE, ..]) => 1,
            Some(&[op::BINPUT, index, ..]) if usize::from(index) == next => 2,
            Some([op::LONG_BINPUT, ..]) if u32_at(self.input, at + 1) == Some(next) => 5,
            Some([op::FRAME, ..]) => return self.put_after_frame(at, entry),
            _ => return at,
        };
        self.memo.push(entry);
        at + len
    }

    /// A pickler writes a long string between two frames.
    #[cold]
    fn put_after_frame(&mut self, at: usize, entry: Entry) -> usize {
        let start = self.frame(at);
        let end = (self.opcode(start) != op::FRAME).then(|| self.put(start, entry));
        end.filter(|&end| end > start).unwrap_or(at)
    }

    /// The index of the memo entry that is fetched at `at`.
    #[inline(always)]
    pub(crate) fn get(&self, at: usize) -> Option<(usize, usize)> {
        let (index, end) = match *self.input.get(at..)? {
            [op::BINGET, index, ..] => (index.into(), at + 2),
            [op::LONG_BINGET, ..] => (u32_at(self.input, at + 1)?, at + 5),
            _ => return None,
        };
        (index < self.memo.len()).then_some((index, end))
    }

    #[inline(always)]
    pub(crate) fn int(&self, at: usize) -> Option<(i64, usize)> {
        int_at(self.input, at)
    }

    /// An int of up to 32 bits that is not at the very end. It takes no branch on the width, which
    /// in a list of token ids changes at random.
    #[inline(always)]
    pub(crate) fn short_int(&self, at: usize) -> Option<(i32, usize)> {
        const WIDTHS: [u8; 256] = {
            let mut widths = [0; 256];
            widths[op::BININT1 as usize] = 1;
            widths[op::BININT2 as usize] = 2;
            widths[op::BININT as usize] = 4;
            widths
        };
        let &[opcode, bytes @ ..] = self.input.get(at..)?.first_chunk::<5>()?;
        let width = Some(WIDTHS[usize::from(opcode)]).filter(|&width| width > 0)?;
        let bits = u32::from_le_bytes(bytes) & u32::MAX >> (32 - 8 * width);
        Some((bits.cast_signed(), at + 1 + usize::from(width)))
    }

    #[inline(always)]
    pub(crate) fn float(&self, at: usize) -> Option<(f64, usize)> {
        match *self.input.get(at..)?.first_chunk::<9>()? {
            [op::BINFLOAT, bytes @ ..] => Some((f64::from_be_bytes(bytes), at + 9)),
            _ => None,
        }
    }

    /// The floats that come next, one after another, and at most `most` of them.
    #[inline(always)]
    pub(crate) fn floats(
        &self,
        at: usize,
        most: usize,
    ) -> (impl ExactSizeIterator<Item = f64> + Clone + use<'a>, usize) {
        let opcodes = self.input.get(at..).unwrap_or_default().as_chunks::<9>().0;
        let len = (opcodes
            .iter()
            .take(most)
            .take_while(|op| op[0] == op::BINFLOAT))
        .count();
        let float = |&[_, bytes @ ..]: &[u8; 9]| f64::from_be_bytes(bytes);
        (opcodes[..len].iter().map(float), at + 9 * len)
    }

    /// The input from the start of a `str` on, and the length of that. It may not be UTF-8.
    #[inline(always)]
    pub(crate) fn text(&mut self, at: usize) -> Option<((&'a [u8], usize), usize)> {
        let input = self.input;
        let written = |at: usize| {
            let (start, len) = match *input.get(at..)? {
                [op::SHORT_BINUNICODE, len, ..] => (at + 2, len.into()),
                [op::BINUNICODE, ..] => (at + 5, u32_at(input, at + 1)?),
                _ => return None,
            };
            let rest = input.get(start..).filter(|rest| len <= rest.len())?;
            Some(((rest, len), start + len))
        };
        if let Some((text, end)) = written(at) {
            return Some((text, self.put(end, Entry::new(0, Some(at)))));
        }
        let (index, end) = self.get(at)?;
        Some((written(self.memo[index].string()?)?.0, end))
    }

    #[inline(always)]
    pub(crate) fn atom(&mut self, at: usize) -> Option<(Atom, usize)> {
        match Atom::read(self.input, at) {
            Some((atom, end)) if atom.0.is_bytes() => {
                Some((atom, self.put(end, Entry::new(0, Some(at)))))
            }
            Some(number) => Some(number),
            None => {
                let (index, end) = self.get(at)?;
                Some((self.string(index)?, end))
            }
        }
    }

    /// The text or the bytes that a memo entry is.
    #[inline]
    pub(super) fn string(&self, index: usize) -> Option<Atom> {
        Some(Atom::read(self.input, self.memo[index].string()?)?.0)
    }

    /// What `look` finds further on. The memo stays as it is.
    #[inline(always)]
    pub(crate) fn peek<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let known = self.memo.len();
        let found = look(self);
        self.memo.truncate(known);
        found
    }

    /// The next few opcodes that take values from the stack, outside of any MARK that is opened on
    /// the way. Each comes with how many it takes, and how many have been pushed from `at` on.
    pub(crate) fn takers(&self, at: usize) -> impl Iterator<Item = (u8, usize, usize)> + 'a {
        let (input, position) = (self.input, at);
        let (mut cursor, mut marks, mut height) = (Cursor { input, position }, 0_usize, 0_usize);
        let opcodes = std::iter::from_fn(move || cursor.skip_instruction().ok()).take(256);
        let effects = opcodes.map(move |opcode| {
            let (taken, given) = match opcode {
                op::MARK => {
                    marks += 1;
                    (0, 0)
                }
                op::TUPLE | op::FROZENSET | op::APPENDS | op::SETITEMS | op::ADDITEMS
                    if marks > 0 =>
                {
                    marks -= 1;
                    let is_new = marks == 0 && matches!(opcode, op::TUPLE | op::FROZENSET);
                    (0, usize::from(is_new))
                }
                _ if marks > 0 => (0, 0),
                op::MEMOIZE | op::BINPUT | op::LONG_BINPUT | op::FRAME => (0, 0),
                op::TUPLE1 => (1, 1),
                op::TUPLE2 | op::STACK_GLOBAL | op::REDUCE | op::NEWOBJ | op::BUILD => (2, 1),
                op::APPEND => (2, 1),
                op::TUPLE3 | op::NEWOBJ_EX | op::SETITEM => (3, 1),
                op::POP => (1, 0),
                op::TUPLE | op::APPENDS | op::SETITEMS | op::ADDITEMS | op::STOP => (usize::MAX, 0),
                _ => (0, 1),
            };
            let before = height;
            height = height.saturating_sub(taken) + given;
            (opcode, taken, before)
        });
        (effects.take_while(|&(.., height)| height < 12)).filter(|&(_, taken, _)| taken > 0)
    }
}
