//! When the direct path tries, learns and rests, so that cells which it cannot read cost little more.

/// A failure weighs at least as much as this many successes. After so many more, the direct path rests.
const FAILURE: usize = 5;
const PATIENCE: usize = 8;
/// The least and the most cells of one rest.
const RESTS: (usize, usize) = (16, 1 << 13);
/// The work of learning that is granted at the start, which takes some milliseconds. After that, a
/// unit is earned with so many bytes that go the general way.
const FIRST_CREDIT: usize = 1 << 17;
const BYTES_PER_CREDIT: usize = 256;
/// The most failures that pass after a lesson which has taught nothing.
const LONGEST_WAIT: u32 = 1024;
/// After this many successes, learning everything anew has been paid for.
const PAID_OFF: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Pace {
    successes: usize,
    strain: usize,
    /// How many cells are left to the general path, and how many were the last time.
    rest: usize,
    last_rest: usize,
    /// The work of all lessons, less what has been earned.
    debt: usize,
    /// How many failures pass before the next lesson, and how many did before the last.
    wait: u32,
    last_wait: u32,
    /// Whether cells that once were read well no longer are.
    pub(super) is_stale: bool,
}

impl Pace {
    /// Whether the next cell is left to the general path.
    #[inline]
    pub(super) fn rests(&mut self) -> bool {
        let rests = self.rest > 0;
        self.rest -= usize::from(rests);
        rests
    }

    pub(super) fn succeed(&mut self, cells: usize) {
        self.successes = self.successes.saturating_add(cells);
        self.strain = self.strain.saturating_sub(cells);
        if self.strain == 0 {
            self.last_rest = 0;
        }
    }

    /// Leaves the next cell, which has `len` bytes, to the general path. So many `tallies` had to be set
    /// back. `learn` tells whether it has learnt from the cell, and the work that it took.
    pub(super) fn fail(
        &mut self,
        len: usize,
        tallies: usize,
        learn: impl FnOnce() -> (bool, usize),
    ) {
        let earned = len
            .saturating_mul(self.last_rest.max(1))
            .div_ceil(BYTES_PER_CREDIT);
        (self.rest, self.debt) = (1, self.debt.saturating_sub(earned));
        if self.wait > 0 || self.debt > FIRST_CREDIT {
            self.wait = self.wait.saturating_sub(1);
        } else {
            let (has_learnt, work) = learn();
            self.debt = self.debt.saturating_add(work);
            if has_learnt {
                return;
            }
            self.wait = (2 * self.last_wait).clamp(1, LONGEST_WAIT);
            self.last_wait = self.wait;
        }
        let weight = FAILURE + tallies / 16;
        self.strain += weight;
        if self.strain > PATIENCE * weight {
            self.strain = PATIENCE * weight;
            self.rest = (2 * self.last_rest).clamp(RESTS.0, RESTS.1);
            self.last_rest = self.rest;
            self.is_stale = self.successes >= PAID_OFF && self.rest > 8 * RESTS.0;
        }
    }

    /// Rests for much longer than the `cells` that were read in vain.
    pub(super) fn give_up(&mut self, cells: usize) {
        self.rest = cells.saturating_mul(16);
    }
}
