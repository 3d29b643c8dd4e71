//! The opcodes of pickle protocols 0 to 5, and a cursor over their arguments.

use crate::error::{Error, Result};

/// How an opcode's argument is laid out.
#[derive(Clone, Copy)]
enum Argument {
    /// This many bytes.
    Fixed(u8),
    /// A little-endian length of this many bytes, then the payload.
    Counted(u8),
    /// This many lines.
    Lines(u8),
}

macro_rules! opcodes {
    ($($name:ident = $code:literal, $layout:ident($size:literal);)*) => {
        $(pub(crate) const $name: u8 = $code;)*

        fn describe(opcode: u8) -> Option<(&'static str, Argument)> {
            match opcode {
                $($name => Some((stringify!($name), Argument::$layout($size))),)*
                _ => None,
            }
        }
    };
}

opcodes! {
    INT = b'I', Lines(1);
    BININT = b'J', Fixed(4);
    BININT1 = b'K', Fixed(1);
    BININT2 = b'M', Fixed(2);
    LONG = b'L', Lines(1);
    LONG1 = 0x8a, Counted(1);
    LONG4 = 0x8b, Counted(4);
    STRING = b'S', Lines(1);
    BINSTRING = b'T', Counted(4);
    SHORT_BINSTRING = b'U', Counted(1);
    BINBYTES = b'B', Counted(4);
    SHORT_BINBYTES = b'C', Counted(1);
    BINBYTES8 = 0x8e, Counted(8);
    BYTEARRAY8 = 0x96, Counted(8);
    NEXT_BUFFER = 0x97, Fixed(0);
    READONLY_BUFFER = 0x98, Fixed(0);
    NONE = b'N', Fixed(0);
    NEWTRUE = 0x88, Fixed(0);
    NEWFALSE = 0x89, Fixed(0);
    UNICODE = b'V', Lines(1);
    SHORT_BINUNICODE = 0x8c, Counted(1);
    BINUNICODE = b'X', Counted(4);
    BINUNICODE8 = 0x8d, Counted(8);
    FLOAT = b'F', Lines(1);
    BINFLOAT = b'G', Fixed(8);
    EMPTY_LIST = b']', Fixed(0);
    APPEND = b'a', Fixed(0);
    APPENDS = b'e', Fixed(0);
    LIST = b'l', Fixed(0);
    EMPTY_TUPLE = b')', Fixed(0);
    TUPLE = b't', Fixed(0);
    TUPLE1 = 0x85, Fixed(0);
    TUPLE2 = 0x86, Fixed(0);
    TUPLE3 = 0x87, Fixed(0);
    EMPTY_DICT = b'}', Fixed(0);
    DICT = b'd', Fixed(0);
    SETITEM = b's', Fixed(0);
    SETITEMS = b'u', Fixed(0);
    EMPTY_SET = 0x8f, Fixed(0);
    ADDITEMS = 0x90, Fixed(0);
    FROZENSET = 0x91, Fixed(0);
    POP = b'0', Fixed(0);
    DUP = b'2', Fixed(0);
    MARK = b'(', Fixed(0);
    POP_MARK = b'1', Fixed(0);
    GET = b'g', Lines(1);
    BINGET = b'h', Fixed(1);
    LONG_BINGET = b'j', Fixed(4);
    PUT = b'p', Lines(1);
    BINPUT = b'q', Fixed(1);
    LONG_BINPUT = b'r', Fixed(4);
    MEMOIZE = 0x94, Fixed(0);
    EXT1 = 0x82, Fixed(1);
    EXT2 = 0x83, Fixed(2);
    EXT4 = 0x84, Fixed(4);
    GLOBAL = b'c', Lines(2);
    STACK_GLOBAL = 0x93, Fixed(0);
    REDUCE = b'R', Fixed(0);
    BUILD = b'b', Fixed(0);
    INST = b'i', Lines(2);
    OBJ = b'o', Fixed(0);
    NEWOBJ = 0x81, Fixed(0);
    NEWOBJ_EX = 0x92, Fixed(0);
    PROTO = 0x80, Fixed(1);
    STOP = b'.', Fixed(0);
    FRAME = 0x95, Fixed(8);
    PERSID = b'P', Lines(1);
    BINPERSID = b'Q', Fixed(0);
}

/// The opcode's name in `pickletools`.
pub(crate) fn name(opcode: u8) -> Option<&'static str> {
    describe(opcode).map(|(name, _)| name)
}

#[cold]
pub(super) fn unknown(opcode: u8) -> Error {
    Error::malformed(format_args!("0x{opcode:02x} is not a pickle opcode"))
}

#[cold]
fn cut_short(needed: u64, left: usize) -> Error {
    Error::malformed(format_args!(
        "the pickle is cut short: {needed} more bytes are needed and {left} are left"
    ))
}

/// A position in a pickle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    pub(super) input: &'a [u8],
    pub(super) position: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(input: &'a [u8]) -> Self {
        Self { input, position: 0 }
    }

    /// The offset of the next byte.
    pub(crate) fn position(&self) -> usize {
        self.position
    }

    /// Reads an opcode and steps over its argument, without evaluating anything.
    pub(crate) fn skip_instruction(&mut self) -> Result<u8> {
        let start = self.position;
        self.skip().map_err(|error| error.at_offset(start))
    }

    /// Steps over bytes that are not opcodes.
    pub(crate) fn skip_bytes(&mut self, len: usize) -> Result<()> {
        self.take(len as u64).map(drop)
    }

    fn skip(&mut self) -> Result<u8> {
        let opcode = self.opcode()?;
        match describe(opcode).ok_or_else(|| unknown(opcode))?.1 {
            Argument::Fixed(size) => drop(self.take(size.into())?),
            Argument::Counted(size) => {
                let digits = self.take(size.into())?.iter().rev();
                self.take(digits.fold(0, |len, &byte| len << 8 | u64::from(byte)))?;
            }
            Argument::Lines(count) => (0..count).try_for_each(|_| self.line().map(drop))?,
        }
        Ok(opcode)
    }

    #[inline(always)]
    pub(super) fn opcode(&mut self) -> Result<u8> {
        let Some(&opcode) = self.input.get(self.position) else {
            return Err(Error::malformed(
                "the pickle is cut short: it ends without STOP",
            ));
        };
        self.position += 1;
        Ok(opcode)
    }

    /// Steps over the next byte if it is `opcode`.
    #[inline(always)]
    pub(super) fn eat(&mut self, opcode: u8) -> bool {
        let found = self.input.get(self.position) == Some(&opcode);
        if found {
            self.position += 1;
        }
        found
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let rest = &self.input[self.position..];
        let bytes = *rest
            .first_chunk()
            .ok_or_else(|| cut_short(N as u64, rest.len()))?;
        self.position += N;
        Ok(bytes)
    }

    #[inline(always)]
    pub(super) fn u8(&mut self) -> Result<u64> {
        self.array().map(|[byte]| byte.into())
    }

    #[inline(always)]
    pub(super) fn u16(&mut self) -> Result<u64> {
        self.array().map(|bytes| u16::from_le_bytes(bytes).into())
    }

    #[inline(always)]
    pub(super) fn u32(&mut self) -> Result<u64> {
        self.array().map(|bytes| u32::from_le_bytes(bytes).into())
    }

    #[inline(always)]
    pub(super) fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The next `len` bytes, without stepping over them.
    #[inline(always)]
    pub(super) fn peek(&self, len: u64) -> Result<&'a [u8]> {
        let rest = &self.input[self.position..];
        let bytes = usize::try_from(len).ok().and_then(|len| rest.get(..len));
        bytes.ok_or_else(|| cut_short(len, rest.len()))
    }

    #[inline(always)]
    pub(super) fn take(&mut self, len: u64) -> Result<&'a [u8]> {
        let bytes = self.peek(len)?;
        self.position += bytes.len();
        Ok(bytes)
    }

    /// The bytes up to the next newline, which is stepped over.
    pub(super) fn line(&mut self) -> Result<&'a [u8]> {
        let rest = &self.input[self.position..];
        let Some(len) = rest.iter().position(|&byte| byte == b'\n') else {
            return Err(Error::malformed(
                "the pickle is cut short: a line has no end",
            ));
        };
        self.position += len + 1;
        Ok(&rest[..len])
    }
}
