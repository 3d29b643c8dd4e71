//! Lays out cells of text in aligned columns, a page at a time.
//!
//! `comfy-table` cannot let a cell overflow its column, which output to a pipe needs. One cell of
//! 10,000 characters among 256 short rows gives 2.6 MB of padding, or is wrapped over 170 lines.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::pickle::Value;
use crate::python::write_repr;

const GAP: usize = 2;
/// A column is left out sooner than squeezed below this.
const NARROWEST: usize = 10;
/// With no bound on the width, a longer cell overflows and does not widen its column.
const WIDEST_PADDING: usize = 60;
/// The rows that are measured before any of them is printed.
const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 1 << 20;

/// The rows that wait to be printed, and the widths that the columns have had.
#[derive(Debug)]
pub(super) struct Table {
    names: Vec<String>,
    max_width: Option<usize>,
    /// The cells of the page end to end, row by row.
    text: String,
    ends: Vec<usize>,
    /// The widest cell of each column so far.
    needed: Vec<usize>,
    /// The widths under the last header, if there has been one.
    shown: Option<Vec<usize>>,
}

impl Table {
    pub(super) fn new(names: Vec<String>, max_width: Option<usize>) -> Self {
        Self {
            needed: names.iter().map(|name| name.width().max(1)).collect(),
            names,
            max_width,
            text: String::new(),
            ends: Vec::new(),
            shown: None,
        }
    }

    /// Adds the cell of a value, or of an Arrow null.
    pub(super) fn push(&mut self, value: Option<Value<'_>>) {
        // Combining marks take no room, so a line holds more characters than it has columns.
        let max_chars = (self.max_width).map_or(10_000, |width| width.saturating_mul(2).max(2));
        match value {
            Some(value) => write_repr(&mut self.text, value, max_chars),
            None => self.text.push_str("null"),
        }
        self.ends.push(self.text.len());
    }

    /// Forgets the cells of a row that was not completed.
    pub(super) fn drop_partial_row(&mut self) {
        let partial = self.ends.len() % self.names.len().max(1);
        self.ends.truncate(self.ends.len() - partial);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub(super) fn is_full(&self) -> bool {
        self.ends.len() >= PAGE_ROWS * self.names.len() || self.text.len() >= PAGE_BYTES
    }

    /// How many columns did not fit.
    pub(super) fn hidden_columns(&self) -> usize {
        self.shown
            .as_ref()
            .map_or(0, |shown| self.names.len() - shown.len())
    }

    /// Appends the page's lines to `out`, and starts a new page.
    pub(super) fn flush(&mut self, out: &mut Vec<u8>) {
        if self.names.is_empty() {
            return;
        }
        let starts = std::iter::once(&0).chain(&self.ends);
        let cells = Vec::from_iter(starts.zip(&self.ends).map(|(&a, &b)| &self.text[a..b]));
        for row in cells.chunks(self.names.len()) {
            for (needed, cell) in self.needed.iter_mut().zip(row) {
                *needed = cell.width().max(*needed);
            }
        }
        let widths = match self.max_width {
            Some(max_width) => fit(&self.needed, max_width),
            None => self.needed.iter().map(|&n| n.min(WIDEST_PADDING)).collect(),
        };
        // On a screen, columns that have moved get their header again. A pipe gets just one.
        let moved = |old: &Vec<usize>| old[..old.len() - 1] != widths[..widths.len() - 1];
        if (self.shown.as_ref()).is_none_or(|old| self.max_width.is_some() && moved(old)) {
            self.line(out, &widths, &self.names);
            let rules = Vec::from_iter(widths.iter().map(|&n| "─".repeat(n)));
            self.line(out, &widths, &rules);
        }
        for row in cells.chunks(self.names.len()) {
            self.line(out, &widths, row);
        }
        self.shown = Some(widths);
        self.text.clear();
        self.ends.clear();
    }

    fn line(&self, out: &mut Vec<u8>, widths: &[usize], cells: &[impl AsRef<str>]) {
        let mut padding = 0;
        for (cell, &width) in cells.iter().zip(widths) {
            out.resize(out.len() + padding, b' ');
            let cell = cell.as_ref();
            let mut used = cell.width();
            if used > width && self.max_width.is_some() {
                let start = prefix(cell, width - 1);
                out.extend_from_slice(start.as_bytes());
                out.extend_from_slice("…".as_bytes());
                used = start.width() + 1;
            } else {
                out.extend_from_slice(cell.as_bytes());
            }
            padding = width.saturating_sub(used) + GAP;
        }
        out.push(b'\n');
    }
}

/// The longest start of `text` that takes at most `width` columns.
fn prefix(text: &str, width: usize) -> &str {
    let mut used = 0;
    let past = text.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(0);
        used > width
    });
    let mut start = &text[..past.map_or(text.len(), |(at, _)| at)];
    // A sequence can be wider than its characters, as an emoji with a variation selector is.
    while start.width() > width {
        start = &start[..start.floor_char_boundary(start.len() - 1)];
    }
    start
}

/// The widths of as many columns as fit, and of one at least. The widest give way first.
fn fit(needed: &[usize], max_width: usize) -> Vec<usize> {
    let mut used = 0;
    let fitting = needed.iter().take_while(|&&width| {
        used += width.min(NARROWEST) + GAP;
        used - GAP <= max_width
    });
    let mut widths = needed[..fitting.count().max(1)].to_vec();
    let mut room = max_width.max(1) - GAP * (widths.len() - 1);
    let mut narrow_first = Vec::from_iter(widths.iter_mut());
    narrow_first.sort_by_key(|width| **width);
    for (left, width) in (1..=narrow_first.len()).rev().zip(narrow_first) {
        *width = (room / left).min(*width);
        room -= *width;
    }
    widths
}
