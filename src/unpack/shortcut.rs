//! What the shortcuts that read opcodes have in common: which cells they try, and how often.

use crate::limits::Limits;

/// Offsets take 16 bits, and a longer pickle has FRAME opcodes anywhere.
const LONGEST_CELL: usize = u16::MAX as usize;
/// No type of a plan nests this deep.
const DEEPEST_TYPE: usize = 1024;
/// After failures in a row, at most this many cells go the plain way untried.
const LONGEST_REST: u32 = 64;

/// Lets a shortcut try short cells, and seldom while it keeps failing.
pub(super) struct Tries {
    /// The failures since the last success, and how many cells are yet to pass untried.
    failures: u32,
    rest: u32,
}

impl Tries {
    /// `None` if a cell that is short enough for a shortcut could be past the limits on its graph.
    pub(super) fn new(limits: &Limits) -> Option<Self> {
        let is_roomy = limits.max_depth() >= DEEPEST_TYPE + 2 * LONGEST_CELL
            && limits.max_nodes() >= 8 * LONGEST_CELL;
        is_roomy.then_some(Self {
            failures: 0,
            rest: 0,
        })
    }

    /// Whether `cell` is to be tried.
    #[inline(always)]
    pub(super) fn admits(&mut self, cell: &[u8]) -> bool {
        let admits = self.rest == 0 && cell.len() <= LONGEST_CELL;
        self.rest = self.rest.saturating_sub(1);
        admits
    }

    /// Notes how a try has ended.
    #[inline(always)]
    pub(super) fn note(&mut self, has_succeeded: bool) {
        if has_succeeded {
            self.failures = 0;
            return;
        }
        self.failures = self.failures.saturating_add(1);
        let beyond_patience = self.failures.saturating_sub(4);
        self.rest = beyond_patience.saturating_mul(4).min(LONGEST_REST);
    }

    /// Ends a rest, as there is reason to expect a success.
    pub(super) fn wake(&mut self) {
        (self.failures, self.rest) = (self.failures.min(4), 0);
    }
}
