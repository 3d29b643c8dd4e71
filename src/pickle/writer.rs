//! Protocol 5 opcodes, appended to a buffer.

use super::bigint;
use super::opcode as op;
use super::value::Kind;
use crate::error::{Error, Result};

/// A collection that is made empty and then filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collection {
    List,
    Dict,
    Set,
}

impl Collection {
    /// The opcode that moves all values above the last MARK into the collection.
    #[inline]
    pub(super) fn fill_opcode(self) -> u8 {
        match self {
            Self::List => op::APPENDS,
            Self::Dict => op::SETITEMS,
            Self::Set => op::ADDITEMS,
        }
    }
}

/// Writes values in the order in which Python's stack machine builds them: the parts, then the
/// whole. It checks nothing: its caller balances the stack and keeps keys hashable.
///
/// No frames are written. They are optional, and only help a reader that is not given the whole
/// pickle at once.
#[derive(Debug)]
pub(crate) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    memo_len: u32,
    /// Whether a Python 2 `str` of text that is not ASCII stays one. Here it reads as text, which it
    /// would not as `bytes`.
    pub(crate) keeps_python2_text: bool,
}

impl<'a> Writer<'a> {
    /// Appends a whole pickle of the one value that `write` writes, or nothing if it fails.
    #[inline]
    pub(crate) fn pickle(
        out: &mut Vec<u8>,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(&[op::PROTO, 5]);
        let written = write(&mut Writer::fragment(out));
        match written {
            Ok(()) => out.push(op::STOP),
            Err(_) => out.truncate(start),
        }
        written
    }

    /// Writes opcodes with no PROTO or STOP, such as a key to give to [`Self::raw`] for each cell.
    #[inline]
    pub(crate) fn fragment(out: &'a mut Vec<u8>) -> Self {
        Self {
            out,
            memo_len: 0,
            keeps_python2_text: false,
        }
    }

    /// The buffer, for another writer to go on with.
    #[inline]
    pub(crate) fn buffer(&mut self) -> &mut Vec<u8> {
        self.out
    }

    /// How many bytes the buffer has.
    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.out.len()
    }

    /// Makes what `write` writes, a list, a dict or a set, the contents of the object before it.
    pub(crate) fn contents(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.position();
        write(self)?;
        match self.out.get(start..start + 2) {
            Some([op::EMPTY_LIST | op::EMPTY_DICT | op::EMPTY_SET, op::MARK]) => {
                self.out.remove(start);
                Ok(())
            }
            _ => Err(Error::mismatch(
                "the items of an instance are no list, dict or set",
            )),
        }
    }

    /// Takes back the tuple around the last value, if that was all that it holds.
    pub(crate) fn unwrap_tuple(&mut self) -> bool {
        self.out.pop_if(|last| *last == op::TUPLE1).is_some()
    }

    /// An opcode that has no argument.
    #[inline]
    pub(crate) fn op(&mut self, opcode: u8) {
        self.out.push(opcode);
    }

    /// Opcodes that were written earlier, and that do not use the memo.
    #[inline]
    pub(crate) fn raw(&mut self, opcodes: &[u8]) {
        self.out.extend_from_slice(opcodes);
    }

    #[inline]
    fn op_with<const N: usize>(&mut self, opcode: u8, argument: [u8; N]) {
        self.op(opcode);
        self.raw(&argument);
    }
}

/// Values without parts.
impl Writer<'_> {
    /// Any value that holds no other. A Python 2 `str` becomes a `str` if it is ASCII.
    #[inline]
    pub(crate) fn scalar(&mut self, kind: Kind<'_>) -> Result<()> {
        match kind {
            Kind::None => self.none(),
            Kind::Bool(value) => self.bool(value),
            Kind::Int(value) => self.int(value),
            Kind::BigInt(value) => self.big_int(value.as_le_bytes())?,
            Kind::Float(value) => self.float(value),
            Kind::Str(text) => self.str(text),
            Kind::SurrogateStr(text) => self.text(text.as_bytes()),
            Kind::Py2Str(ascii) if ascii.is_ascii() => self.text(ascii),
            Kind::Py2Str(text)
                if self.keeps_python2_text
                    && let (Ok(len), Ok(_)) = (i32::try_from(text.len()), str::from_utf8(text)) =>
            {
                self.op_with(op::BINSTRING, len.to_le_bytes());
                self.raw(text);
            }
            Kind::Py2Str(bytes) | Kind::Bytes(bytes) => self.bytes(bytes),
            Kind::ByteArray(bytes) => {
                self.op_with(op::BYTEARRAY8, (bytes.len() as u64).to_le_bytes());
                self.raw(bytes);
            }
            Kind::Extension(code @ ..=0xff) => self.op_with(op::EXT1, [code as u8]),
            Kind::Extension(code @ ..=0xffff) => {
                self.op_with(op::EXT2, (code as u16).to_le_bytes())
            }
            Kind::Extension(code) => self.op_with(op::EXT4, code.to_le_bytes()),
            _ => unreachable!("the caller writes containers, globals and objects"),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn none(&mut self) {
        self.op(op::NONE);
    }

    #[inline]
    pub(crate) fn bool(&mut self, value: bool) {
        self.op(if value { op::NEWTRUE } else { op::NEWFALSE });
    }

    #[inline]
    pub(crate) fn int(&mut self, value: i64) {
        if let Ok(small) = u8::try_from(value) {
            self.raw(&[op::BININT1, small]);
        } else if let Ok(small) = u16::try_from(value) {
            self.op_with(op::BININT2, small.to_le_bytes());
        } else if let Ok(small) = i32::try_from(value) {
            self.op_with(op::BININT, small.to_le_bytes());
        } else {
            self.long1(bigint::trim(&value.to_le_bytes()));
        }
    }

    #[inline]
    pub(crate) fn i128(&mut self, value: i128) {
        match i64::try_from(value) {
            Ok(small) => self.int(small),
            Err(_) => self.long1(bigint::trim(&value.to_le_bytes())),
        }
    }

    #[inline]
    pub(crate) fn u128(&mut self, value: u128) {
        match i128::try_from(value) {
            Ok(signed) => self.i128(signed),
            Err(_) => {
                self.raw(&[op::LONG1, 17]);
                self.raw(&value.to_le_bytes());
                self.raw(&[0]);
            }
        }
    }

    /// An `int` of any size, from two's complement bytes with the least significant first.
    pub(crate) fn big_int(&mut self, le_bytes: &[u8]) -> Result<()> {
        let le_bytes = bigint::trim(le_bytes);
        match i32::try_from(le_bytes.len()) {
            Ok(..=255) => self.long1(le_bytes),
            Ok(len) => {
                self.op_with(op::LONG4, len.to_le_bytes());
                self.raw(le_bytes);
            }
            Err(_) => return Err(Error::unsupported("a pickled int is at most 2 GiB long")),
        }
        Ok(())
    }

    #[inline]
    fn long1(&mut self, le_bytes: &[u8]) {
        self.raw(&[op::LONG1, le_bytes.len() as u8]);
        self.raw(le_bytes);
    }

    #[inline]
    pub(crate) fn float(&mut self, value: f64) {
        self.op_with(op::BINFLOAT, value.to_be_bytes());
    }

    #[inline]
    pub(crate) fn str(&mut self, text: &str) {
        self.text(text.as_bytes());
    }

    /// A `str` from UTF-8 that may hold surrogates.
    #[inline]
    pub(crate) fn text(&mut self, utf8: &[u8]) {
        let opcodes = [op::SHORT_BINUNICODE, op::BINUNICODE, op::BINUNICODE8];
        self.counted(opcodes, utf8);
    }

    #[inline]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.counted([op::SHORT_BINBYTES, op::BINBYTES, op::BINBYTES8], bytes);
    }

    #[inline]
    fn counted(&mut self, [short, medium, long]: [u8; 3], payload: &[u8]) {
        if let Ok(len) = u8::try_from(payload.len()) {
            self.raw(&[short, len]);
        } else if let Ok(len) = u32::try_from(payload.len()) {
            self.op_with(medium, len.to_le_bytes());
        } else {
            self.op_with(long, (payload.len() as u64).to_le_bytes());
        }
        self.raw(payload);
    }

    /// A class or function, by name.
    #[inline]
    pub(crate) fn global(&mut self, module: &str, name: &str) {
        self.str(module);
        self.str(name);
        self.op(op::STACK_GLOBAL);
    }
}

/// Containers and calls. The parts are written between a `begin_` and its `end_`.
impl Writer<'_> {
    #[inline]
    pub(super) fn empty(&mut self, collection: Collection) {
        self.op(match collection {
            Collection::List => op::EMPTY_LIST,
            Collection::Dict => op::EMPTY_DICT,
            Collection::Set => op::EMPTY_SET,
        });
    }

    /// Starts a list, a set, or a dict, whose keys and values alternate.
    #[inline]
    pub(crate) fn begin(&mut self, collection: Collection) {
        self.empty(collection);
        self.op(op::MARK);
    }

    #[inline]
    pub(crate) fn end(&mut self, collection: Collection) {
        self.op(collection.fill_opcode());
    }

    #[inline]
    pub(crate) fn begin_tuple(&mut self, len: usize) {
        if len > 3 {
            self.op(op::MARK);
        }
    }

    #[inline]
    pub(crate) fn end_tuple(&mut self, len: usize) {
        self.op(match len {
            0 => op::EMPTY_TUPLE,
            1 => op::TUPLE1,
            2 => op::TUPLE2,
            3 => op::TUPLE3,
            _ => op::TUPLE,
        });
    }

    /// Starts `module.name(..)` with `args` arguments.
    #[inline]
    pub(crate) fn begin_call(&mut self, module: &str, name: &str, args: usize) {
        self.global(module, name);
        self.begin_tuple(args);
    }

    #[inline]
    pub(crate) fn end_call(&mut self, args: usize) {
        self.end_tuple(args);
        self.op(op::REDUCE);
    }

    /// Remembers the last value. Gives the index for [`Self::get`].
    #[inline]
    pub(crate) fn memoize(&mut self) -> u32 {
        self.op(op::MEMOIZE);
        self.memo_len += 1;
        self.memo_len - 1
    }

    /// The very object that was remembered under `index`.
    #[inline]
    pub(crate) fn get(&mut self, index: u32) {
        match u8::try_from(index) {
            Ok(index) => self.raw(&[op::BINGET, index]),
            Err(_) => self.op_with(op::LONG_BINGET, index.to_le_bytes()),
        }
    }
}
