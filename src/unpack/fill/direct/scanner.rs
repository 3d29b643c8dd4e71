//! Reads the opcodes of one cell a value at a time, and keeps a light memo.

use super::definitions::{Definitions, Known};
use crate::pickle::opcode as op;
use crate::python::class::is_cloudpickle;
use crate::unpack::types::{Number, same_bytes};

/// What is known of a memo entry. Containers are `Other`, so nothing can share or change one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// The offset and the length in the cell.
    Text(u16, u16),
    /// The memo indices of the module and of the name.
    Global(u16, u16),
    /// Something that an embedded definition has made.
    Known(u32),
    /// A `timezone`, and its offset in seconds.
    Zone(i32),
    /// A little-endian numpy dtype: of a number, or else of a bool.
    DType(Option<Number>),
    /// A member of an embedded enum: the enum, as for `Known`, and the member's position.
    Member(u32, u16),
    /// The class `SimpleNamespace`.
    Namespace,
    Other,
}

/// The opcodes of a short key, so that one comparison tells whether it comes next.
#[derive(Clone, Copy)]
pub(in crate::unpack::fill) struct Spelling {
    bytes: u128,
    mask: u128,
    key_len: u8,
}

impl Spelling {
    /// One that never comes next.
    pub(in crate::unpack::fill) const NONE: Self = Self {
        bytes: 1,
        mask: 0,
        key_len: 0,
    };

    /// Keys with two underscores in front are left to the parser's closer look.
    pub(in crate::unpack::fill) fn of(key: &str) -> Self {
        let (mut bytes, len) = ([0; 16], key.len() + 3);
        if len > bytes.len() || key.starts_with("__") {
            return Self::NONE;
        }
        let key_len = key.len() as u8;
        bytes[..len].copy_from_slice(
            &[
                &[op::SHORT_BINUNICODE, key_len],
                key.as_bytes(),
                &[op::MEMOIZE],
            ]
            .concat(),
        );
        Self {
            bytes: u128::from_le_bytes(bytes),
            mask: u128::MAX >> (128 - 8 * len),
            key_len,
        }
    }
}

/// A class in a cell.
#[derive(Clone, Copy)]
pub(super) enum Class<'a> {
    Imported(&'a [u8], &'a [u8]),
    /// The id of its `Known`, and that.
    Embedded(u32, &'a Known),
}

const NAMESPACE: Class<'_> = Class::Imported(b"types", b"SimpleNamespace");

pub(super) struct Scanner<'a> {
    cell: &'a [u8],
    /// What has not been read.
    pub(super) rest: &'a [u8],
    pub(super) memo: &'a mut Vec<Entry>,
    definitions: &'a Definitions,
    protocol: u8,
}

impl<'a> Scanner<'a> {
    /// Reads PROTO, and the FRAME that all but the shortest pickles have.
    #[inline(always)]
    pub(super) fn start(
        cell: &'a [u8],
        memo: &'a mut Vec<Entry>,
        definitions: &'a Definitions,
    ) -> Option<Self> {
        let [op::PROTO, protocol @ (4 | 5), ref rest @ ..] = *cell else {
            return None;
        };
        memo.clear();
        let mut this = Self {
            cell,
            rest,
            memo,
            definitions,
            protocol,
        };
        if this.eat([op::FRAME]).is_some()
            && u64::from_le_bytes(this.array()?) > this.rest.len() as u64
        {
            return None;
        }
        Some(this)
    }

    /// Steps over the STOP, if it ends the cell.
    #[inline(always)]
    pub(super) fn stop(&mut self) -> Option<()> {
        self.eat([op::STOP]).filter(|()| self.rest.is_empty())
    }

    #[inline(always)]
    pub(super) fn peek(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    /// Steps over `expected`, if it comes next.
    #[inline(always)]
    pub(super) fn eat<const N: usize>(&mut self, expected: [u8; N]) -> Option<()> {
        self.rest = self
            .rest
            .split_first_chunk()
            .filter(|(next, _)| **next == expected)?
            .1;
        Some(())
    }

    /// Steps over `opcode` and its MEMOIZE.
    #[inline(always)]
    pub(super) fn make(&mut self, opcode: u8) -> Option<()> {
        self.eat([opcode, op::MEMOIZE])
            .map(|()| self.memo.push(Entry::Other))
    }

    /// Steps over the end of a tuple of arguments, and the call that makes `result`.
    #[inline(always)]
    pub(super) fn call(&mut self, tuple: u8, result: Entry) -> Option<()> {
        self.eat([tuple, op::MEMOIZE, op::REDUCE, op::MEMOIZE])
            .map(|()| self.memo.extend([Entry::Other, result]))
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*bytes)
    }

    /// An opcode and its argument.
    #[inline(always)]
    fn argument<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest = self.rest.get(1..)?;
        self.array()
    }

    #[inline(always)]
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..len)
    }

    #[inline(always)]
    pub(super) fn int(&mut self) -> Option<i64> {
        Some(match self.peek()? {
            op::BININT1 => u8::from_le_bytes(self.argument()?).into(),
            op::BININT2 => u16::from_le_bytes(self.argument()?).into(),
            op::BININT => i32::from_le_bytes(self.argument()?).into(),
            _ => {
                let digits = self
                    .long()
                    .filter(|digits| (1..=8).contains(&digits.len()))?;
                // The bytes before the digits fill the low end of the word, and are shifted out.
                let word = *self.cell[..self.cell.len() - self.rest.len()].last_chunk()?;
                i64::from_le_bytes(word) >> (64 - 8 * digits.len())
            }
        })
    }

    /// The little-endian bytes of a LONG1.
    #[inline(always)]
    pub(super) fn long(&mut self) -> Option<&'a [u8]> {
        self.eat([op::LONG1])?;
        let [len] = self.array()?;
        self.take(len.into())
    }

    #[inline(always)]
    pub(super) fn float(&mut self) -> Option<f64> {
        self.eat([op::BINFLOAT])?;
        self.array().map(f64::from_be_bytes)
    }

    /// `bytes` or a `bytearray`.
    #[inline(always)]
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = match self.peek()? {
            op::SHORT_BINBYTES => u8::from_le_bytes(self.argument()?).into(),
            op::BINBYTES => u32::from_le_bytes(self.argument()?) as usize,
            op::BYTEARRAY8 => u64::from_le_bytes(self.argument()?).try_into().ok()?,
            _ => return None,
        };
        let bytes = self.take(len)?;
        self.eat([op::MEMOIZE])
            .map(|()| self.memo.push(Entry::Other))?;
        Some(bytes)
    }

    /// A `str` that the cell spells out here. It is not known to be UTF-8.
    #[inline(always)]
    pub(super) fn new_text(&mut self) -> Option<&'a [u8]> {
        let (len, rest) = match *self.rest {
            [op::SHORT_BINUNICODE, len, ref rest @ ..] => (len.into(), rest),
            [op::BINUNICODE, a, b, c, d, ref rest @ ..] => {
                (u32::from_le_bytes([a, b, c, d]) as usize, rest)
            }
            _ => return None,
        };
        let (text, [op::MEMOIZE, after @ ..]) = rest.split_at_checked(len)? else {
            return None;
        };
        self.memo.push(Entry::Text(
            (self.cell.len() - rest.len()) as u16,
            len as u16,
        ));
        self.rest = after;
        Some(text)
    }

    /// Steps over a key, if it comes next and is spelt out.
    #[inline(always)]
    pub(super) fn eat_key(&mut self, key: &Spelling) -> bool {
        let found = self
            .rest
            .first_chunk()
            .is_some_and(|&next| u128::from_le_bytes(next) & key.mask == key.bytes);
        if found {
            let start = self.cell.len() - self.rest.len() + 2;
            self.rest = &self.rest[(usize::from(key.key_len) + 3).min(16)..];
            self.memo
                .push(Entry::Text(start as u16, key.key_len.into()));
        }
        found
    }

    pub(super) fn known(&self, id: u32) -> &'a Known {
        self.definitions.get(id)
    }

    /// The memo index of a BINGET.
    #[inline(always)]
    fn get(&mut self) -> Option<usize> {
        match self.peek()? {
            op::BINGET => Some(u8::from_le_bytes(self.argument()?).into()),
            op::LONG_BINGET => Some(u32::from_le_bytes(self.argument()?) as usize),
            _ => None,
        }
    }

    /// What `wanted` makes of the entry that a BINGET refers to. Only then is it stepped over.
    #[inline(always)]
    pub(super) fn shared<T>(&mut self, wanted: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let start = self.rest;
        let found = self.get().and_then(|index| wanted(*self.memo.get(index)?));
        if found.is_none() {
            self.rest = start;
        }
        found
    }

    /// A `str` that an earlier part of the cell has spelt out.
    #[inline(always)]
    pub(super) fn shared_text(&mut self) -> Option<&'a [u8]> {
        let index = self.get()?;
        self.text_at(index)
    }

    #[inline(always)]
    pub(super) fn text(&mut self) -> Option<&'a [u8]> {
        self.new_text().or_else(|| self.shared_text())
    }

    #[inline(always)]
    pub(super) fn expect_text(&mut self, expected: &str) -> Option<()> {
        (self.text()? == expected.as_bytes()).then_some(())
    }

    #[inline(always)]
    pub(super) fn text_at(&self, index: usize) -> Option<&'a [u8]> {
        match *self.memo.get(index)? {
            Entry::Text(start, len) => self
                .cell
                .get(start.into()..usize::from(start) + usize::from(len)),
            Entry::Known(id) if let Known::Text(text) = self.definitions.get(id) => Some(text),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn global_at(&self, index: usize) -> Option<(&'a [u8], &'a [u8])> {
        match *self.memo.get(index)? {
            Entry::Global(module, name) => {
                self.text_at(module.into()).zip(self.text_at(name.into()))
            }
            Entry::Known(id) if let Known::Global(module, name) = self.definitions.get(id) => {
                Some((module, name))
            }
            _ => None,
        }
    }

    /// A `str` and its memo index, or only the index of anything else that is shared.
    #[inline(always)]
    fn indexed(&mut self) -> Option<(usize, Option<&'a [u8]>)> {
        if let Some(text) = self.new_text() {
            return Some((self.memo.len() - 1, Some(text)));
        }
        let index = self.get()?;
        Some((index, self.text_at(index)))
    }

    /// A global, or a class that an earlier part of the cell has defined.
    #[inline(always)]
    fn named(&mut self) -> Option<Class<'a>> {
        let (first, module) = self.indexed()?;
        let Some(module) = module else {
            return match (self.global_at(first), *self.memo.get(first)?) {
                (Some((module, name)), _) => Some(Class::Imported(module, name)),
                (_, Entry::Known(id)) => Some(Class::Embedded(id, self.definitions.get(id))),
                (_, Entry::Namespace) => Some(NAMESPACE),
                _ => None,
            };
        };
        let (second, name) = self.indexed()?;
        self.eat([op::STACK_GLOBAL, op::MEMOIZE])?;
        self.memo.push(Entry::Global(first as u16, second as u16));
        Some(Class::Imported(module, name?))
    }

    #[inline(always)]
    pub(super) fn global(&mut self) -> Option<(&'a [u8], &'a [u8])> {
        match self.named()? {
            Class::Imported(module, name) => Some((module, name)),
            Class::Embedded(..) => None,
        }
    }

    #[inline(always)]
    pub(super) fn expect_global(&mut self, module: &str, name: &str) -> Option<()> {
        let found = self.global()?;
        (found.0 == module.as_bytes() && found.1 == name.as_bytes()).then_some(())
    }

    #[inline(always)]
    pub(super) fn class(&mut self) -> Option<Class<'a>> {
        let definitions = self.definitions;
        match definitions.find(self, self.protocol) {
            Some(definition) => {
                self.rest = &self.rest[definition.bytes.len()..];
                self.memo.extend_from_slice(&definition.memo);
                Some(Class::Embedded(
                    definition.root,
                    definitions.get(definition.root),
                ))
            }
            None => match self.named()? {
                // cloudpickle names the classes of the module `types` by way of a call.
                Class::Imported(module, b"_builtin_type")
                    if str::from_utf8(module).is_ok_and(is_cloudpickle) =>
                {
                    self.expect_text("SimpleNamespace")?;
                    self.call(op::TUPLE1, Entry::Namespace).map(|()| NAMESPACE)
                }
                class => Some(class),
            },
        }
    }
}

/// Whether `module.name` is `dotted`.
#[inline(always)]
pub(super) fn is_named(module: &[u8], name: &[u8], dotted: &str) -> bool {
    matches!(dotted.as_bytes().split_at_checked(module.len()), Some((first, [b'.', last @ ..])) if same_bytes(first, module) && same_bytes(last, name))
}
