//! Rows as text: a table of Python-like values, or JSON Lines.
//!
//! A native value prints as the Python value that [`pack`](crate::pack) makes of it, so a timestamp
//! or a tensor has one form whether or not it was pickled.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, RecordBatch, StringArray};
//! use arrow_pickle::print::Printer;
//!
//! let names: ArrayRef = Arc::new(StringArray::from(vec![Some("Ada"), None]));
//! let batch = RecordBatch::try_from_iter([("name", names)])?;
//!
//! let mut out = Vec::new();
//! let mut printer = Printer::table(&mut out, batch.schema_ref(), None);
//! printer.write(&batch)?;
//! printer.flush()?;
//! assert_eq!(out, "name\n─────\n'Ada'\nnull\n".as_bytes());
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod printer;
mod table;

use std::fmt::Display;

use crate::error::Printable;

pub use printer::Printer;

/// Displays `text` with every character that could steer a terminal escaped.
pub(crate) fn printable(text: &str) -> impl Display + '_ {
    Printable(text)
}
