//! The options of inference, unpacking and extraction.

use crate::{CellPolicy, CellReader};

/// How to treat cells while inferring and unpacking.
///
/// ```
/// use arrow_pickle::unpack::Options;
/// use arrow_pickle::{CellPolicy, OnError};
///
/// let tolerant = CellPolicy::new().with_on_error(OnError::Null);
/// let options = Options::new().with_policy(tolerant).with_keep_pickles(true);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) policy: CellPolicy,
    pub(crate) keep_pickles: bool,
    pub(crate) strict: bool,
    pub(crate) threads: Option<usize>,
    pub(crate) is_plain: bool,
    /// Whether a member of an enum that derives from `str`, `int` or `float` is its value.
    pub(crate) members_as_values: bool,
}

impl Options {
    /// The default limits; a bad cell is an error; no pickle is kept.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on each cell, and what a cell does that is malformed, is past them or does
    /// not fit the plan.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.policy = policy;
        self
    }

    /// Sets whether each column that holds objects is followed by its original, named
    /// `<name>_pickle`.
    pub fn with_keep_pickles(mut self, keep: bool) -> Self {
        self.keep_pickles = keep;
        self
    }

    /// Sets whether any loss is an error, which leaves no output. Whoever drives an
    /// [`Unpacker`](super::Unpacker) calls [`Report::check_strict`](super::Report::check_strict).
    pub fn with_strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Sets how many threads work on a dataset. The default is the number of cores. The kernels
    /// over arrays and batches never start a thread.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// See [`Decoder::with_shortcuts`](crate::pickle::Decoder::with_shortcuts).
    pub fn with_shortcuts(mut self, shortcuts: bool) -> Self {
        self.is_plain = !shortcuts;
        self
    }

    pub(crate) fn cell_reader(&self) -> CellReader {
        CellReader::new(self.policy).with_shortcuts(!self.is_plain)
    }

    /// A reader for a job in which bad cells have no say.
    pub(crate) fn tolerant_reader(&self) -> CellReader {
        let policy = self.policy.with_on_error(crate::OnError::Null);
        CellReader::new(policy).with_shortcuts(!self.is_plain)
    }
}
