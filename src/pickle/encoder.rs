//! Graphs and Rust values to pickles.

use serde::Serialize;

use super::pickler::write_value;
use super::value::Value;
use super::writer::Writer;
use crate::error::Result;
use crate::limits::Limits;

/// Writes pickles of protocol 5.
///
/// ```
/// use arrow_pickle::pickle::{Encoder, Graph};
///
/// let mut encoder = Encoder::new();
/// let mut first = Vec::new();
/// encoder.serialize(&("x", [1.5, 2.5].as_slice()), &mut first)?;
///
/// let graph = Graph::decode(&first)?;
/// let mut second = Vec::new();
/// encoder.encode(graph.root(), &mut second)?;
/// assert_eq!(Graph::decode(&second)?.root(), graph.root());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    limits: Limits,
}

impl Encoder {
    /// An encoder with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on [`serialize`](Self::serialize). A graph carries its own.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Appends to `out` a pickle of `value`, with its sharing and its cycles.
    ///
    /// Out-of-band buffers are written in band. A Python 2 `str` becomes a `str` if it is ASCII,
    /// and `bytes` if not.
    ///
    /// # Errors
    ///
    /// If CPython could not load the result, as when a dict has a list for a key, or if the value
    /// is past its graph's limits. The error has the [path](crate::Error::path) to the part at
    /// fault, and `out` is left as it was.
    pub fn encode(&mut self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        Writer::pickle(out, |writer| write_value(writer, value))
    }

    /// Appends to `out` a pickle of a Rust value, as serde-pickle writes it.
    ///
    /// | Rust | Python |
    /// |---|---|
    /// | `None`, `()`, a unit struct | `None` |
    /// | integers of any width, floats, `bool` | `int`, `float`, `bool` |
    /// | `char`, strings | `str` |
    /// | bytes, as with `serde_bytes` | `bytes` |
    /// | sequences, `Vec<u8>` and sets among them | `list` |
    /// | tuples, tuple structs, arrays | `tuple` |
    /// | maps, structs | `dict` |
    /// | a unit variant | its name |
    /// | any other variant | `{name: value}`, `{name: [values]}` or `{name: {fields}}` |
    ///
    /// # Errors
    ///
    /// If a map's key would not be hashable, if the value nests deeper than
    /// [`Limits::max_serde_depth`], or if its `Serialize` fails. The error has the
    /// [path](crate::Error::path) to the part at fault, and `out` is left as it was.
    pub fn serialize<T: Serialize + ?Sized>(&mut self, value: &T, out: &mut Vec<u8>) -> Result<()> {
        Writer::pickle(out, |writer| super::ser::write(writer, value, &self.limits))
    }
}
