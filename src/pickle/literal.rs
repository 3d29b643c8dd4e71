//! Opcodes that pickle after pickle has, such as the name of a class and the keys of its state.
//!
//! Only their memo indices differ, so those are compared by what they refer to.

use foldhash::HashMap;

use super::arena::Tag;
use super::opcode::Cursor;
use super::operands::{HEAD, head, same_bytes};
use super::scanner::{Entry, Scanner};
use crate::extend::extend_by;

/// The descriptions of constants take at most this much memory.
const MOST_DESCRIBED: usize = 4 << 20;

/// Numbers for values that are the same wherever they are written. They start at 1.
#[derive(Default)]
pub(crate) struct Constants {
    numbers: HashMap<Vec<u8>, u32>,
    bytes: usize,
}

impl Constants {
    /// The number of the value that `description` stands for, unless there is no room for it.
    pub(super) fn number(&mut self, description: Vec<u8>) -> Option<u32> {
        if let Some(&number) = self.numbers.get(&description) {
            return Some(number);
        }
        let bytes = self.bytes + size_of_val(&description) + description.len();
        let number = (bytes <= MOST_DESCRIBED).then_some(self.numbers.len() as u32 + 1)?;
        self.bytes = bytes;
        self.numbers.insert(description, number);
        Some(number)
    }
}

/// Some whole opcodes, without FRAMEs.
#[derive(Debug)]
pub(crate) struct Literal {
    pub(super) protocol: u8,
    /// All the opcodes with the memo indices that the sample had, as most pickles have them too.
    pub(super) verbatim: Run,
    /// The memo's length that those indices rest on, and the constants that they fetch.
    pub(super) memo_len: Option<usize>,
    pub(super) fetched: Vec<(usize, u32)>,
    /// The opcodes without an index, in runs that each end before one with an index.
    pub(super) pieces: Vec<(Run, Indexed)>,
}

/// Opcodes that are compared as bytes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Run {
    pub(super) bytes: Vec<u8>,
    /// The [`head`] of those.
    head: u128,
    /// What they add to the memo, padded to whole groups. Offsets count from the first byte.
    entries: Vec<[Entry; 4]>,
    count: usize,
}

impl Run {
    pub(super) fn push_opcode(&mut self, opcode: &[u8]) {
        self.bytes.extend_from_slice(opcode);
        self.head = head(&self.bytes, self.bytes.len());
    }

    pub(super) fn push_entry(&mut self, entry: Entry) {
        self.entries.resize(self.count / 4 + 1, Default::default());
        self.entries.as_flattened_mut()[self.count] = entry;
        self.count += 1;
    }

    #[inline(always)]
    fn starts(&self, input: &[u8]) -> bool {
        let len = self.bytes.len();
        len <= input.len()
            && head(input, len) == self.head
            && (len <= HEAD || same_bytes(&input[HEAD..len], &self.bytes[HEAD..]))
    }

    #[inline(always)]
    fn add_entries(&self, memo: &mut Vec<Entry>, placed: impl Fn(Entry) -> Entry) {
        for (group, done) in self.entries.iter().zip((0..).step_by(4)) {
            let [a, b, c, d] = *group;
            extend_by(
                memo,
                [placed(a), placed(b), placed(c), placed(d)],
                self.count - done,
            );
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) enum Indexed {
    #[default]
    Nothing,
    Put(Entry),
    /// Fetches an entry of the literal itself, counted from its first.
    GetOwn(usize),
    /// Fetches a constant. If that is a string, so is any other with its type and content.
    Get(u32, Option<(Tag, Box<[u8]>)>),
}

impl Literal {
    /// How many bytes it has, where an opcode with a memo index counts one.
    pub(crate) fn len(&self) -> usize {
        let len =
            |(run, then): &(Run, Indexed)| run.bytes.len() + usize::from(*then != Indexed::Nothing);
        self.pieces.iter().map(len).sum()
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.verbatim.bytes.is_empty()
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        (self.protocol, &self.pieces) == (other.protocol, &other.pieces)
    }
}

impl Scanner<'_> {
    /// Steps over `literal`. If other opcodes are at `at`, the memo stays as it is.
    #[inline(always)]
    pub(crate) fn literal(&mut self, literal: &Literal, at: usize) -> Option<usize> {
        if literal.is_empty() {
            return Some(at);
        }
        let (rest, memo) = (self.input.get(at..)?, &mut self.memo);
        if literal.protocol == self.protocol
            && literal.verbatim.starts(rest)
            && literal.memo_len.is_none_or(|len| len == memo.len())
            && (literal.fetched.iter())
                .all(|&(index, constant)| memo.get(index).is_some_and(|e| e.constant() == constant))
        {
            literal.verbatim.add_entries(memo, |entry| entry.moved(at));
            return Some(at + literal.verbatim.bytes.len());
        }
        let (first, then) = &literal.pieces[0];
        (*then != Indexed::Nothing && first.starts(rest)).then_some(())?;
        self.piece_by_piece::<false>(literal, at)
    }

    /// As [`literal`](Self::literal), with any memo indices and, if `FRAMED`, FRAMEs between any opcodes.
    #[inline(never)]
    pub(crate) fn piece_by_piece<const FRAMED: bool>(
        &mut self,
        literal: &Literal,
        at: usize,
    ) -> Option<usize> {
        let known = self.memo.len();
        let end = self.pieces::<FRAMED>(literal, at);
        if end.is_none() {
            self.memo.truncate(known);
        }
        end
    }

    #[inline(always)]
    fn pieces<const FRAMED: bool>(&mut self, literal: &Literal, mut at: usize) -> Option<usize> {
        if literal.protocol != self.protocol {
            return None;
        }
        let first = self.memo.len();
        for (run, then) in &literal.pieces {
            let start = at;
            at = match FRAMED {
                true => self.between_frames(&run.bytes, at)?,
                false => run
                    .starts(self.input.get(at..)?)
                    .then_some(at + run.bytes.len())?,
            };
            // After a FRAME, the offsets of strings no longer hold.
            let is_whole = !FRAMED || at - start == run.bytes.len();
            let placed = |entry: Entry| match is_whole {
                true => entry.moved(start),
                false => Entry::new(entry.constant(), None),
            };
            run.add_entries(&mut self.memo, placed);
            if FRAMED {
                at = self.frame(at);
            }
            at = match then {
                Indexed::Nothing => at,
                Indexed::Get(constant, string) => {
                    let (index, end) = self.get(at)?;
                    let is_same = self.memo[index].constant() == *constant
                        || string.as_ref().is_some_and(|s| self.has_string(index, s));
                    is_same.then_some(end)?
                }
                Indexed::GetOwn(own) => self.get(at).filter(|&(index, _)| index == first + own)?.1,
                Indexed::Put(entry) => {
                    Some(self.put(at, placed(*entry))).filter(|&end| end > at)?
                }
            };
        }
        Some(at)
    }

    #[inline(never)]
    fn has_string(&self, index: usize, (tag, content): &(Tag, Box<[u8]>)) -> bool {
        self.string(index).is_some_and(|atom| {
            atom.slot().is(*tag) && same_bytes(&self.input[atom.slot().range()], content)
        })
    }

    fn between_frames(&self, opcodes: &[u8], mut at: usize) -> Option<usize> {
        let mut cursor = Cursor::new(opcodes);
        while cursor.position < opcodes.len() {
            let start = cursor.position;
            cursor.skip_instruction().ok()?;
            at = self.frame(at);
            let opcode = &opcodes[start..cursor.position];
            at = (self.input.get(at..)?.starts_with(opcode)).then_some(at + opcode.len())?;
        }
        Some(at)
    }
}
