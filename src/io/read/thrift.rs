//! Thrift's compact form, in which Parquet has its page headers and its footer.
//!
//! The Parquet crate keeps its own reader private. It shows a page's header only after it has
//! loaded the page, which takes 1,000 MiB where streaming takes 30. It also refuses footers that
//! pyarrow reads: those with a string that is not UTF-8, and parquet-testing's
//! `dict-page-offset-zero.parquet`.

use std::io::{self, Read, Take};
use std::ops::Range;

const MAX_DEPTH: usize = 32;

pub(super) enum Value {
    /// The start of a field, before its value: where its tag lies, and the tag.
    Tag(u64, u8),
    Bool(bool),
    Int(i64),
    /// Where a string lies, from the start of the input.
    Bytes(Range<u64>),
}

/// Reads one struct, and gives its length. `visit` is shown each value with the ids of the fields
/// that lead to it. The items of a list all have the ids of the list.
pub(super) fn walk(input: impl Read, visit: impl FnMut(&[i16], Value)) -> io::Result<u64> {
    let mut walk = Walk {
        input: input.take(u64::MAX),
        ids: Vec::new(),
        visit,
    };
    walk.fields(0)?;
    Ok(walk.position())
}

struct Walk<R, V> {
    input: Take<R>,
    ids: Vec<i16>,
    visit: V,
}

impl<R: Read, V: FnMut(&[i16], Value)> Walk<R, V> {
    fn position(&self) -> u64 {
        u64::MAX - self.input.limit()
    }

    fn signed(&mut self) -> io::Result<i64> {
        let zigzag = varint(&mut self.input)?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip(&mut self, len: u64) -> io::Result<Range<u64>> {
        let start = self.position();
        match io::copy(&mut (&mut self.input).take(len), &mut io::sink())? == len {
            true => Ok(start..self.position()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn fields(&mut self, depth: usize) -> io::Result<()> {
        let mut id = 0i16;
        while let tag @ 1.. = byte(&mut self.input)? {
            let at = self.position() - 1;
            id = match tag >> 4 {
                0 => self.signed()? as i16,
                delta => id.wrapping_add(delta.into()),
            };
            self.ids.push(id);
            (self.visit)(&self.ids, Value::Tag(at, tag));
            match tag & 0xf {
                // A field of type bool has its value in its tag.
                kind @ (1 | 2) => (self.visit)(&self.ids, Value::Bool(kind == 1)),
                kind => self.value(kind, depth + 1)?,
            }
            self.ids.pop();
        }
        Ok(())
    }

    fn value(&mut self, kind: u8, depth: usize) -> io::Result<()> {
        let value = match kind {
            _ if depth > MAX_DEPTH => return Err(io::ErrorKind::InvalidData.into()),
            // A bool in a list, or a byte.
            1..=3 => Value::Int(byte(&mut self.input)?.into()),
            4..=6 => Value::Int(self.signed()?),
            // A double.
            7 => return self.skip(8).map(drop),
            8 => {
                let len = varint(&mut self.input)?;
                Value::Bytes(self.skip(len)?)
            }
            // A list or a set.
            9 | 10 => {
                let header = byte(&mut self.input)?;
                let len = match header >> 4 {
                    15 => varint(&mut self.input)?,
                    len => len.into(),
                };
                return (0..len).try_for_each(|_| self.value(header & 0xf, depth + 1));
            }
            12 => return self.fields(depth),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        (self.visit)(&self.ids, value);
        Ok(())
    }
}

pub(super) fn byte(input: &mut impl Read) -> io::Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map(|()| byte[0])
}

pub(super) fn varint(input: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}
