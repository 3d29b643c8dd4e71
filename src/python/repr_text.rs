//! Numbers, strings and bytes as Python's `repr` writes them.

use std::fmt::{self, Display, Write};

use crate::error::steers_terminal;

/// Displays a float as Python does: `1.0`, `1e-05`, `1e+16`, `nan`.
#[derive(Clone, Copy)]
pub(crate) struct FloatText(pub(crate) f64);

impl FloatText {
    /// Whether Python writes `value` as digits without an exponent, just as ryu does.
    #[inline]
    pub(crate) fn is_positional(value: f64) -> bool {
        (1e-4..1e16).contains(&value.abs()) || value == 0.0
    }
}

impl Display for FloatText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = ryu::Buffer::new();
        let text = match self.0 {
            value if value.is_nan() => return f.write_str("nan"),
            value if value.is_infinite() || Self::is_positional(value) => {
                return f.write_str(buffer.format(value));
            }
            value => buffer.format_finite(value),
        };
        match (text.split_once('e'), text.split_once("0.0000")) {
            (Some((digits, exponent)), _) => match exponent.strip_prefix('-') {
                Some(exponent) => write!(f, "{digits}e-{exponent:0>2}"),
                None => write!(f, "{digits}e+{exponent}"),
            },
            // ryu turns to exponents one power of ten later than Python does.
            (None, Some((sign, digits))) => match digits.split_at(1) {
                (first, "") => write!(f, "{sign}{first}e-05"),
                (first, rest) => write!(f, "{sign}{first}.{rest}e-05"),
            },
            (None, None) => f.write_str(text),
        }
    }
}

/// Displays a complex number as Python does: `(1+2.5j)`, `3j`.
pub(super) struct ComplexText(pub(super) f64, pub(super) f64);

impl Display for ComplexText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [real, imaginary] = [self.0, self.1].map(|part| FloatText(part).to_string());
        let [real, imaginary] = [&real, &imaginary].map(|part| part.trim_end_matches(".0"));
        match (real, imaginary.starts_with('-')) {
            ("0", _) => write!(f, "{imaginary}j"),
            (_, true) => write!(f, "({real}{imaginary}j)"),
            (_, false) => write!(f, "({real}+{imaginary}j)"),
        }
    }
}

/// Writes a `str` literal, or with `ascii` the inside and quotes of a `bytes` literal.
pub(super) fn literal(
    out: &mut impl Write,
    points: impl Iterator<Item = u32> + Clone,
    ascii: bool,
) -> fmt::Result {
    let holds = |quote: char| points.clone().any(|point| point == u32::from(quote));
    let quote = if holds('\'') && !holds('"') {
        '"'
    } else {
        '\''
    };
    out.write_char(quote)?;
    for point in points {
        match char::from_u32(point) {
            Some('\n') => out.write_str(r"\n")?,
            Some('\r') => out.write_str(r"\r")?,
            Some('\t') => out.write_str(r"\t")?,
            Some(c) if c == quote || c == '\\' => write!(out, "\\{c}")?,
            Some(c @ ' '..='~') => out.write_char(c)?,
            Some(c) if !ascii && is_printable(c) => out.write_char(c)?,
            _ if point <= 0xff => write!(out, "\\x{point:02x}")?,
            _ if point <= 0xffff => write!(out, "\\u{point:04x}")?,
            _ => write!(out, "\\U{point:08x}")?,
        }
    }
    out.write_char(quote)
}

/// Python's `str.isprintable`, which Rust shares but shows only through `escape_debug`. That
/// also escapes a combining mark at the start of a string, so `c` comes second.
fn is_printable(c: char) -> bool {
    let mut pair = [b' '; 5];
    let len = 1 + c.encode_utf8(&mut pair[1..]).len();
    let unescaped = |pair: &str| pair.escape_debug().nth(1) == Some(c);
    !steers_terminal(c) && str::from_utf8(&pair[..len]).is_ok_and(unescaped)
}
