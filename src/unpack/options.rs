//! The options of inference, unpacking and extraction.

use crate::error::OnError;
use crate::limits::Limits;
use crate::pickle::Decoder;

/// How to treat cells while inferring and unpacking.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) limits: Limits,
    pub(crate) on_error: OnError,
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

    /// Sets the limits on each cell.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets what a cell does that is malformed, is past a limit or does not fit the plan.
    pub fn with_on_error(mut self, on_error: OnError) -> Self {
        self.on_error = on_error;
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

    /// Sets whether cells may take shortcuts, as they do by default. Results and errors are the same
    /// either way; `docs/performance.md` describes them.
    pub fn with_shortcuts(mut self, shortcuts: bool) -> Self {
        self.is_plain = !shortcuts;
        self
    }

    pub(super) fn decoder(&self) -> Decoder {
        Decoder::new()
            .with_limits(self.limits)
            .with_shortcuts(!self.is_plain)
    }
}
