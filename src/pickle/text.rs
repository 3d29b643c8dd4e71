//! Python strings, and the text arguments of protocol 0.

use std::borrow::Cow;
use std::fmt;

use crate::error::{Error, Result};

/// A Python `str` that Rust's `str` cannot hold, because it has a lone surrogate.
///
/// Python makes these from file names that are not UTF-8, among other things.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Text<'g>(pub(super) &'g [u8]);

impl<'g> Text<'g> {
    /// The text as `str.encode("utf-8", "surrogatepass")` gives it.
    pub fn as_bytes(&self) -> &'g [u8] {
        self.0
    }

    /// The code points, surrogates among them.
    pub fn code_points(&self) -> impl Iterator<Item = u32> + 'g {
        self.pieces().flat_map(|(text, surrogate)| {
            text.chars().map(u32::from).chain(surrogate.map(u32::from))
        })
    }

    /// The text with U+FFFD for each surrogate.
    pub fn to_string_lossy(&self) -> String {
        let lossy = |point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.code_points().map(lossy).collect()
    }

    /// Stretches of valid text, each with the surrogate that follows it.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = (&'g str, Option<u16>)> + 'g {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let text = rest.utf8_chunks().next()?.valid();
            let surrogate = leading_surrogate(&rest[text.len()..]);
            rest = if surrogate.is_some() {
                &rest[text.len() + 3..]
            } else {
                &[]
            };
            Some((text, surrogate))
        })
    }

    /// `bytes` as text, if they are UTF-8 apart from surrogates.
    pub(crate) fn new(bytes: &'g [u8]) -> Option<Self> {
        let len = |(text, surrogate): (&str, Option<u16>)| text.len() + surrogate.map_or(0, |_| 3);
        (Self(bytes).pieces().map(len).sum::<usize>() == bytes.len()).then_some(Self(bytes))
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for (text, surrogate) in self.pieces() {
            write!(f, "{}", text.escape_debug())?;
            if let Some(surrogate) = surrogate {
                write!(f, "\\u{{{surrogate:x}}}")?;
            }
        }
        f.write_str("\"")
    }
}

fn leading_surrogate(bytes: &[u8]) -> Option<u16> {
    match *bytes {
        [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, ..] => {
            Some(0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f))
        }
        _ => None,
    }
}

/// Appends a code point of at most U+10FFFF as UTF-8, even if it is a surrogate.
pub(crate) fn push_code_point(out: &mut Vec<u8>, point: u32) {
    match char::from_u32(point) {
        Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        None => out.extend([
            0xed,
            0x80 | (point >> 6 & 0x3f) as u8,
            0x80 | (point & 0x3f) as u8,
        ]),
    }
}

/// The value of the first `count` bytes as hex digits.
pub(crate) fn hex(digits: &[u8], count: usize) -> Option<u32> {
    let digit = |sum: u32, &byte: &u8| Some(sum << 4 | char::from(byte).to_digit(16)?);
    digits.get(..count)?.iter().try_fold(0, digit)
}

/// The argument of UNICODE: Latin-1 with `\u` and `\U` escapes.
pub(super) fn unescape_unicode(mut line: &[u8]) -> Result<Cow<'_, [u8]>> {
    if line.is_ascii() && !line.contains(&b'\\') {
        return Ok(Cow::Borrowed(line));
    }
    let mut out = Vec::with_capacity(line.len());
    loop {
        line = match line {
            [] => return Ok(Cow::Owned(out)),
            [b'\\', letter @ (b'u' | b'U'), rest @ ..] => {
                let count = if *letter == b'u' { 4 } else { 8 };
                let point = hex(rest, count).filter(|&point| point <= char::MAX.into());
                push_code_point(
                    &mut out,
                    point.ok_or_else(|| Error::malformed("a bad \\u escape"))?,
                );
                &rest[count..]
            }
            [b'\\', b'\\', rest @ ..] => {
                out.extend_from_slice(br"\\");
                rest
            }
            [byte, rest @ ..] => {
                push_code_point(&mut out, (*byte).into());
                rest
            }
        };
    }
}

/// The argument of STRING: a Python 2 string literal.
pub(super) fn unescape_string(line: &[u8]) -> Result<Vec<u8>> {
    let ([b'\'', quoted @ .., b'\''] | [b'"', quoted @ .., b'"']) = line else {
        return Err(Error::malformed("the string is not quoted"));
    };
    let mut line = quoted;
    let mut out = Vec::with_capacity(line.len());
    loop {
        let (byte, len) = match line {
            [] => return Ok(out),
            [b'\\'] => return Err(Error::malformed("the string ends in a backslash")),
            [b'\\', b'x', rest @ ..] => (
                hex(rest, 2).ok_or_else(|| Error::malformed("a bad \\x escape"))? as u8,
                4,
            ),
            [b'\\', b'0'..=b'7', ..] => {
                let digits = line[1..]
                    .iter()
                    .take(3)
                    .take_while(|byte| matches!(byte, b'0'..=b'7'));
                digits.fold((0, 1), |(sum, len), digit| {
                    (sum << 3 | (digit - b'0'), len + 1)
                })
            }
            [b'\\', letter, ..] => {
                match br#"abfnrtv\'""#.iter().position(|known| known == letter) {
                    Some(index) => (b"\x07\x08\x0c\n\r\t\x0b\\'\""[index], 2),
                    None => (b'\\', 1),
                }
            }
            [byte, ..] => (*byte, 1),
        };
        out.push(byte);
        line = &line[len..];
    }
}

/// The argument of FLOAT, GET or PUT, or a short one of INT or LONG.
pub(super) fn parse<T: std::str::FromStr>(line: &[u8]) -> Result<T> {
    let parsed = std::str::from_utf8(line.trim_ascii())
        .ok()
        .and_then(|text| text.parse().ok());
    parsed.ok_or_else(|| not_a_number(line))
}

#[cold]
pub(super) fn not_a_number(line: &[u8]) -> Error {
    let start = &line[..line.len().min(40)];
    Error::malformed(format_args!(
        "\"{}\" is not a valid number",
        start.escape_ascii()
    ))
}
