//! Every bound on untrusted input, and the budget that enforces them during a walk.

use crate::error::{Error, ErrorKind, Result};

/// The most axes that an array may have, as in numpy.
pub(crate) const MAX_RANK: usize = 64;
/// How deeply the records of a structured dtype may nest. Each level takes a stack frame.
pub(crate) const MAX_RECORD_DEPTH: usize = 32;
/// The most fields in a structured dtype, at all depths.
pub(crate) const MAX_RECORD_FIELDS: usize = 1 << 16;
/// The most bytes in the names of a structured dtype's fields, at all depths.
pub(crate) const MAX_RECORD_NAME_BYTES: usize = 1 << 22;
/// The most bytes of pickles before the data of a torch storage in a cell. torch writes 250.
pub(crate) const MAX_STORAGE_HEADER: usize = 1024;
/// The longest key of a checkpoint's storage, which is a file name.
#[cfg(feature = "checkpoint")]
pub(crate) const MAX_STORAGE_KEY: usize = 255;
/// The most columns in JSON Lines. Each takes room in every row.
pub(crate) const MAX_JSON_COLUMNS: usize = 1 << 14;
/// The most chunks in a virtual array. Each takes 12 bytes.
#[cfg(feature = "manifest")]
pub(crate) const MAX_CHUNKS: usize = 1 << 28;
/// The most chunks that a Kerchunk file may leave out, since these cost it nothing to declare.
#[cfg(feature = "manifest")]
pub(crate) const MAX_UNLISTED_CHUNKS: usize = 1 << 24;
/// The widest fill value in a Kerchunk file, where an empty string stands for text of any width.
#[cfg(feature = "manifest")]
pub(crate) const MAX_FILL_BYTES: usize = 1 << 16;
/// The most characters of one key in the path of an error.
pub(crate) const MAX_ERROR_KEY_CHARS: usize = 200;
/// The most characters that a value displays as, unless the format gives a precision.
pub(crate) const MAX_DISPLAY_CHARS: usize = 10_000;

/// The most pixels in the height or the width that a model takes.
#[cfg(feature = "vision")]
pub(crate) const MAX_MODEL_SIDE: usize = 8192;
/// The most tokens in a row of a model's input.
#[cfg(feature = "vision")]
pub(crate) const MAX_TOKENS: usize = 1 << 20;

/// Bounds on what one pickle may cost. Input past a bound gives an [`ErrorKind::Limit`] error.
///
/// ```
/// use arrow_pickle::Limits;
///
/// let tight = Limits::new().with_max_depth(64).with_max_expansion(1 << 20);
/// assert_eq!(tight.max_depth(), 64);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    max_depth: usize,
    max_nodes: usize,
    max_expansion: u64,
    max_int_digits: usize,
    max_serde_depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}

impl Limits {
    /// The default limits.
    pub const fn new() -> Self {
        Self {
            max_depth: 200_000,
            max_nodes: 1_000_000_000,
            max_expansion: 128 << 20,
            max_int_digits: 100_000,
            max_serde_depth: 128,
        }
    }

    /// Sets how deeply values may nest. The default is 200,000: at its default settings CPython
    /// stops pickling at about 1,000 levels (3.11) to 10,000 (3.13).
    pub const fn with_max_depth(mut self, levels: usize) -> Self {
        self.max_depth = levels;
        self
    }

    /// Sets how many values one pickle may hold, counting each container and each of its
    /// elements. The default is 1,000,000,000, which is also the most that can be set.
    pub const fn with_max_nodes(mut self, nodes: usize) -> Self {
        let most = Self::new().max_nodes;
        self.max_nodes = if nodes < most { nodes } else { most };
        self
    }

    /// Sets how far a value may expand when it is written out without its sharing, as in JSON,
    /// serde and Arrow: to 64 times the size of its pickle plus this many bytes, where a value
    /// counts 16 bytes and its payload. The default is 128 MiB.
    pub const fn with_max_expansion(mut self, bytes: u64) -> Self {
        self.max_expansion = bytes;
        self
    }

    /// Sets the longest integer that is converted to or from decimal text, which takes more than
    /// linear time. The default is 100,000 digits; CPython's own limit is 4,300.
    pub const fn with_max_int_digits(mut self, digits: usize) -> Self {
        self.max_int_digits = digits;
        self
    }

    /// Sets how deeply serde may recurse, into or out of a Rust type. Unlike everything else here,
    /// serde uses the call stack for each level. The default is 128.
    pub const fn with_max_serde_depth(mut self, levels: usize) -> Self {
        self.max_serde_depth = levels;
        self
    }

    /// See [`with_max_depth`](Self::with_max_depth).
    pub const fn max_depth(&self) -> usize {
        self.max_depth
    }

    /// See [`with_max_nodes`](Self::with_max_nodes).
    pub const fn max_nodes(&self) -> usize {
        self.max_nodes
    }

    /// See [`with_max_expansion`](Self::with_max_expansion).
    pub const fn max_expansion(&self) -> u64 {
        self.max_expansion
    }

    /// See [`with_max_int_digits`](Self::with_max_int_digits).
    pub const fn max_int_digits(&self) -> usize {
        self.max_int_digits
    }

    /// See [`with_max_serde_depth`](Self::with_max_serde_depth).
    pub const fn max_serde_depth(&self) -> usize {
        self.max_serde_depth
    }

    #[inline]
    pub(crate) fn check_depth(&self, depth: usize) -> Result<()> {
        check(depth, self.max_depth, "levels of nesting", "depth")
    }

    #[inline]
    pub(crate) fn check_nodes(&self, nodes: usize) -> Result<()> {
        check(nodes, self.max_nodes, "values in one pickle", "nodes")
    }

    #[inline]
    pub(crate) fn check_int_digits(&self, digits: usize) -> Result<()> {
        check(
            digits,
            self.max_int_digits,
            "digits in an integer",
            "int_digits",
        )
    }

    #[inline]
    pub(crate) fn check_serde_depth(&self, depth: usize) -> Result<()> {
        if depth <= self.max_serde_depth {
            return Ok(());
        }
        let message = format_args!(
            "more than {} levels of nesting in serde, or a cycle; \
             Limits::with_max_serde_depth raises the limit",
            self.max_serde_depth
        );
        Err(Error::new(ErrorKind::Limit, message))
    }

    /// The budget for one walk over a value that was read from `input_len` bytes.
    #[inline]
    pub(crate) fn budget(&self, input_len: usize) -> Budget {
        let total = (input_len as u64)
            .saturating_mul(64)
            .saturating_add(self.max_expansion);
        Budget { left: total, total }
    }
}

/// The most values that are not UTF-8 in the metadata of one Arrow schema. Finding each costs a
/// pass over the schema.
#[cfg(feature = "parquet")]
pub(crate) const MAX_BINARY_METADATA: usize = 4096;

#[inline]
fn check(found: usize, limit: usize, what: &str, option: &str) -> Result<()> {
    match found <= limit {
        true => Ok(()),
        false => Err(exceeded(limit as u64, what, option)),
    }
}

#[cold]
fn exceeded(limit: u64, what: &str, option: &str) -> Error {
    let flag = option.replace('_', "-");
    let message =
        format_args!("more than {limit} {what}; max_{option} (--max-{flag}) raises the limit");
    Error::new(ErrorKind::Limit, message)
}

/// What is left of [`Limits::max_expansion`] in one walk over a value.
///
/// A small pickle can share a value a billion times. A program that walks the values of untrusted
/// pickles is safe from that if it pays for each before it produces anything.
///
/// ```
/// use arrow_pickle::Budget;
/// use arrow_pickle::pickle::Graph;
/// use arrow_pickle::python::View;
///
/// let graph = Graph::decode(b"\x80\x05](K\x01]K\x02ae.")?;
/// let (mut budget, mut pending, mut sum) = (Budget::of(graph.root()), vec![graph.root()], 0);
/// while let Some(value) = pending.pop() {
///     match budget.view(value)? {
///         View::Int(int) => sum += int,
///         View::Sequence(sequence) => pending.extend(sequence.items()),
///         _ => {}
///     }
/// }
/// assert_eq!(sum, 3);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget {
    left: u64,
    total: u64,
}

impl Budget {
    /// What one value costs beside its payload.
    pub const PER_VALUE: u64 = 16;

    /// Pays for `bytes` of output.
    ///
    /// # Errors
    ///
    /// If that is more than is left.
    #[inline]
    pub fn spend(&mut self, bytes: u64) -> Result<()> {
        match self.left.checked_sub(bytes) {
            Some(left) => {
                self.left = left;
                Ok(())
            }
            None => Err(exceeded(
                self.total,
                "bytes once shared and repeated parts are written out",
                "expansion",
            )),
        }
    }

    /// Pays for output that is already written. If that was too much, the next payment fails.
    #[inline]
    pub(crate) fn spend_afterwards(&mut self, bytes: u64) {
        self.left = self.left.saturating_sub(bytes);
    }

    /// What has been paid so far.
    #[inline]
    pub fn spent(&self) -> u64 {
        self.total - self.left
    }

    /// Pays for `count` values.
    #[inline]
    pub(crate) fn spend_values(&mut self, count: usize) -> Result<()> {
        self.spend((count as u64).saturating_mul(Self::PER_VALUE))
    }
}
