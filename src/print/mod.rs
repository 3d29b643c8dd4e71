//! Rows as text: a table of Python-like values, or JSON Lines.

use std::fmt::Display;

use crate::error::Printable;

/// Displays `text` with every character that could steer a terminal escaped.
///
/// ```
/// assert_eq!(arrow_pickle::print::printable("a\u{1b}[2J").to_string(), r"a\u{1b}[2J");
/// ```
pub fn printable(text: &str) -> impl Display + '_ {
    Printable(text)
}
