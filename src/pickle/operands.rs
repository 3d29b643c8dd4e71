//! The values that opcodes carry as their arguments: bytes, text and long integers.

use super::arena::{Slot, Source, Tag};
use super::bigint;
use super::opcode::Cursor;
use super::text::Text;
use crate::error::{Error, Result};

/// The next `len` bytes of the input.
#[inline(always)]
pub(super) fn span(cursor: &mut Cursor<'_>, tag: Tag, len: u64) -> Result<Slot> {
    let start = cursor.position;
    Ok(Slot::span(
        tag,
        Source::Input,
        start,
        cursor.take(len)?.len(),
    ))
}

#[inline(always)]
pub(super) fn unicode(cursor: &mut Cursor<'_>, len: u64) -> Result<Slot> {
    let start = cursor.position;
    let text = cursor.take(len)?;
    // Most strings are short and ASCII: one load, which may run past the end, settles that.
    let short_ascii = text.len() < 16
        && cursor.input[start..].first_chunk().is_some_and(|&window| {
            let high_bits = u128::from_le_bytes(window) & u128::from_le_bytes([0x80; 16]);
            high_bits.trailing_zeros() as usize / 8 >= text.len()
        });
    let tag = if short_ascii {
        Tag::Str
    } else {
        string_tag(text)?
    };
    Ok(Slot::span(tag, Source::Input, start, text.len()))
}

#[inline(never)]
pub(super) fn string_tag(text: &[u8]) -> Result<Tag> {
    if is_utf8(text) {
        Ok(Tag::Str)
    } else if Text::new(text).is_some() {
        Ok(Tag::SurrogateStr)
    } else {
        Err(Error::malformed("the string is not UTF-8"))
    }
}

#[inline(always)]
fn is_utf8(text: &[u8]) -> bool {
    // simdutf8 checks less than one block byte by byte, which takes longer than padding it does.
    let mut block = [0; 64];
    match block.get_mut(..text.len()) {
        _ if text.is_ascii() => return true,
        Some(start) => start.copy_from_slice(text),
        None => return simdutf8::basic::from_utf8(text).is_ok(),
    }
    simdutf8::basic::from_utf8(&block).is_ok()
}

pub(super) fn py2_str(cursor: &mut Cursor<'_>, len: u64) -> Result<Slot> {
    span(cursor, Tag::of_py2_str(cursor.peek(len)?), len)
}

pub(super) fn text_line(cursor: &mut Cursor<'_>) -> Result<Slot> {
    let start = cursor.position;
    let line = cursor.line()?;
    Ok(Slot::span(
        string_tag(line)?,
        Source::Input,
        start,
        line.len(),
    ))
}

#[inline(always)]
pub(super) fn long(cursor: &mut Cursor<'_>, len: u64) -> Result<Slot> {
    let start = cursor.position;
    let bytes = bigint::trim(cursor.take(len)?);
    if bytes.len() > 8 {
        return Ok(Slot::span(Tag::BigInt, Source::Input, start, bytes.len()));
    }
    let sign = bytes.last().map_or(0, |&top| i64::from(top as i8) >> 7);
    Ok(Slot::int(
        bytes
            .iter()
            .rev()
            .fold(sign, |sum, &byte| sum << 8 | i64::from(byte)),
    ))
}

/// The first `len` of `bytes`, or the first [`HEAD`], as a number. It takes no branch on `len`.
#[inline(always)]
pub(crate) fn head(bytes: &[u8], len: usize) -> u128 {
    const MASKS: [u128; HEAD + 1] = {
        let (mut masks, mut len) = ([0; HEAD + 1], 1);
        while len <= HEAD {
            masks[len] = u128::MAX >> (8 * (HEAD - len));
            len += 1;
        }
        masks
    };
    let window = match bytes.first_chunk() {
        Some(&window) => u128::from_le_bytes(window),
        None => short_window(bytes),
    };
    window & MASKS[len.min(HEAD)]
}

pub(crate) const HEAD: usize = size_of::<u128>();

#[inline(never)]
fn short_window(bytes: &[u8]) -> u128 {
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((&first, &last)) => {
            let last = u128::from(u64::from_le_bytes(last)) << (8 * (bytes.len() - 8));
            u128::from(u64::from_le_bytes(first)) | last
        }
        None => (bytes.iter())
            .rfold(0, |word, &byte| word << 8 | u64::from(byte))
            .into(),
    }
}

/// `a == b`, without a call for the short names that keys mostly are.
#[inline(always)]
pub(crate) fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> [Option<&[u8; N]>; 2] {
        [bytes.first_chunk(), bytes.last_chunk()]
    }
    a.len() == b.len()
        && match a.len() {
            // `memcmp` of no bytes takes 50 ns at an address that is not mapped, as an empty `Vec`'s is.
            0..2 => a.first() == b.first(),
            2..4 => ends::<2>(a) == ends(b),
            4..8 => ends::<4>(a) == ends(b),
            8..=16 => ends::<8>(a) == ends(b),
            17..=32 => ends::<16>(a) == ends(b),
            _ => a == b,
        }
}
