//! JSON's tokens: strings, numbers and encoded bytes.

use std::fmt::{self, Display, Write as _};
use std::io::Write as _;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::{Result, steers_terminal};
use crate::limits::{Budget, Limits};
use crate::pickle::{BigInt, Text};
use crate::python::FloatText;

const HEX: &[u8; 16] = b"0123456789abcdef";

/// The bytes that may start a character which is written as an escape.
static SUSPECT: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = matches!(
            byte as u8,
            ..0x20 | b'"' | b'\\' | 0x7f | 0xc2 | 0xd8 | 0xe2
        );
        byte += 1;
    }
    table
};

/// Where one value is written, and what pays for it.
pub(super) struct Sink<'a> {
    pub(super) out: &'a mut Vec<u8>,
    pub(super) budget: &'a mut Budget,
    /// Room for the packed bytes of an array.
    pub(super) scratch: &'a mut Vec<u8>,
    /// Whether text with a lone surrogate is `{"__str__":["a",55296,"b"]}`, and has no escape.
    pub(super) splits_at_surrogates: bool,
}

impl Sink<'_> {
    #[inline]
    pub(super) fn byte(&mut self, byte: u8) {
        self.out.push(byte);
    }

    /// Text that is JSON already.
    #[inline]
    pub(super) fn raw(&mut self, json: &str) {
        self.out.extend_from_slice(json.as_bytes());
    }

    /// The comma before the element at `index`.
    #[inline]
    pub(super) fn separate(&mut self, index: usize) {
        if index > 0 {
            self.byte(b',');
        }
    }

    #[inline]
    pub(super) fn bool(&mut self, value: bool) {
        self.raw(if value { "true" } else { "false" });
    }

    #[inline]
    pub(super) fn int(&mut self, value: impl itoa::Integer) {
        self.raw(itoa::Buffer::new().format(value));
    }

    pub(super) fn big_int(&mut self, value: BigInt<'_>, limits: &Limits) -> Result<()> {
        match value.to_i128() {
            Some(small) => self.int(small),
            None => {
                let digits = value.to_decimal(limits, self.budget)?;
                self.raw(&digits);
            }
        }
        Ok(())
    }

    /// A number as Python writes it, or the quoted word for one that is not finite.
    #[inline]
    pub(super) fn float(&mut self, value: f64) {
        match value {
            _ if FloatText::is_positional(value) => {
                self.raw(ryu::Buffer::new().format_finite(value));
            }
            f64::INFINITY => self.raw(r#""Infinity""#),
            f64::NEG_INFINITY => self.raw(r#""-Infinity""#),
            _ if value.is_nan() => self.raw(r#""NaN""#),
            _ => self.number(FloatText(value)),
        }
    }

    pub(super) fn complex(&mut self, real: f64, imaginary: f64) {
        self.byte(b'[');
        self.float(real);
        self.byte(b',');
        self.float(imaginary);
        self.byte(b']');
    }

    /// What displays as a JSON number.
    pub(super) fn number(&mut self, number: impl Display) {
        write!(self.out, "{number}").expect("writing to memory cannot fail");
    }

    #[inline]
    pub(super) fn str(&mut self, text: &str) {
        self.byte(b'"');
        self.escaped(text);
        self.byte(b'"');
    }

    /// A string of what `text` displays.
    pub(super) fn quoted(&mut self, text: impl Display) {
        self.byte(b'"');
        write!(self, "{text}").expect("writing to memory cannot fail");
        self.byte(b'"');
    }

    pub(super) fn surrogate_str(&mut self, text: Text<'_>) {
        self.code_points(text.code_points());
    }

    /// A string of code points up to U+10FFFF.
    pub(super) fn code_points(&mut self, points: impl Iterator<Item = u32>) {
        let start = self.out.len();
        let mut is_split = false;
        self.byte(b'"');
        for point in points {
            match char::from_u32(point) {
                Some(c) => self.escaped(c.encode_utf8(&mut [0; 4])),
                None if self.splits_at_surrogates => {
                    self.byte(b'"');
                    self.byte(b',');
                    self.int(point);
                    self.raw(",\"");
                    is_split = true;
                }
                None => self.unicode_escape(point as u16),
            }
        }
        self.byte(b'"');
        if is_split {
            self.out.splice(start..start, *br#"{"__str__":["#);
            self.raw("]}");
        }
    }

    pub(super) fn base64(&mut self, bytes: &[u8]) {
        self.byte(b'"');
        let start = self.out.len();
        self.out.resize(start + bytes.len().div_ceil(3) * 4, 0);
        STANDARD
            .encode_slice(bytes, &mut self.out[start..])
            .expect("there is room for the padded text");
        self.byte(b'"');
    }

    pub(super) fn hex(&mut self, bytes: &[u8]) {
        self.byte(b'"');
        self.out.extend(bytes.iter().flat_map(|&byte| hex(byte)));
        self.byte(b'"');
    }

    /// The inside of a string.
    #[inline]
    fn escaped(&mut self, mut text: &str) {
        while let Some(at) = text.bytes().position(|byte| SUSPECT[usize::from(byte)]) {
            self.raw(&text[..at]);
            let mut rest = text[at..].chars();
            if let Some(c) = rest.next() {
                self.suspect(c);
            }
            text = rest.as_str();
        }
        self.raw(text);
    }

    fn suspect(&mut self, c: char) {
        // The character was paid for as it stands, and its escape is up to five bytes longer.
        self.budget.spend_afterwards(5);
        match c {
            '"' => self.raw("\\\""),
            '\\' => self.raw(r"\\"),
            '\n' => self.raw(r"\n"),
            '\r' => self.raw(r"\r"),
            '\t' => self.raw(r"\t"),
            '\u{8}' => self.raw(r"\b"),
            '\u{c}' => self.raw(r"\f"),
            _ if steers_terminal(c) => self.unicode_escape(c as u16),
            _ => self.raw(c.encode_utf8(&mut [0; 4])),
        }
    }

    fn unicode_escape(&mut self, unit: u16) {
        self.raw(r"\u");
        self.out.extend(unit.to_be_bytes().map(hex).as_flattened());
    }
}

fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)])
}

/// Writes the inside of a string.
impl fmt::Write for Sink<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.escaped(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_that_steers_a_terminal_is_suspect_and_fits_one_escape() {
        for c in ('\0'..=char::MAX).filter(|&c| steers_terminal(c)) {
            let first = c.encode_utf8(&mut [0; 4]).as_bytes()[0];
            assert!(SUSPECT[usize::from(first)] && c.len_utf16() == 1, "{c:?}");
        }
    }
}
