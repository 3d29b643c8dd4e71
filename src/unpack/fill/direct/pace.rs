//! When the direct path tries, learns and rests, so that cells which it cannot read cost little more.

/// The most cells between two points that a failure can go back to.
const LONGEST_STRETCH: usize = 32;
/// A failure weighs as much as this many successes, and past [`PATIENCE`] the direct path rests.
const FAILURE: u32 = 3;
const PATIENCE: u32 = 24;
const RESTS: (usize, usize) = (16, 1 << 13);
/// How many cells are learnt from, and how many failures may pass between two of them.
const MOST_LESSONS: u32 = 256;
const LONGEST_WAIT: u32 = 1024;
/// After this many successes, learning everything anew has been paid for.
const PAID_OFF: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Pace {
    /// The cells that have been read since the last failure, and in all.
    streak: usize,
    successes: usize,
    strain: u32,
    /// How many cells are left to the general path, and how many were the last time.
    rest: usize,
    last_rest: usize,
    lessons: u32,
    /// How many failures pass before the next lesson, and how many did before the last.
    wait: u32,
    last_wait: u32,
    /// Whether cells that once were read well no longer are.
    pub(super) is_stale: bool,
}

impl Pace {
    /// How many cells to try next. With none, one is left to the general path.
    #[inline]
    pub(super) fn stretch(&mut self) -> usize {
        if self.rest > 0 {
            self.rest -= 1;
            return 0;
        }
        (1 + self.streak / 4).min(LONGEST_STRETCH)
    }

    pub(super) fn succeed(&mut self, cells: usize) {
        self.streak = self.streak.saturating_add(cells);
        self.successes = self.successes.saturating_add(cells);
        self.strain = self.strain.saturating_sub(cells as u32);
        if self.strain == 0 {
            self.last_rest = 0;
        }
    }

    /// Leaves the next cell to the general path. `learn` tells whether it has learnt from it.
    pub(super) fn fail(&mut self, learn: impl FnOnce() -> bool) {
        (self.streak, self.rest) = (0, 1);
        if self.wait > 0 || self.lessons == MOST_LESSONS {
            self.wait = self.wait.saturating_sub(1);
        } else if learn() {
            self.lessons += 1;
            return;
        } else {
            self.wait = (2 * self.last_wait).clamp(1, LONGEST_WAIT);
            self.last_wait = self.wait;
        }
        self.strain += FAILURE;
        if self.strain > PATIENCE {
            self.strain = PATIENCE;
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
