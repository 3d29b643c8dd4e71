//! What goes to stderr: notes, hints and progress.

use std::error::Error as _;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(crate) use crate::jobs::inspect::count;
use crate::print::printable;
use crate::unpack::{LossKind, Report};
use crate::{Error, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// How a command ends: its exit code, or an error.
pub(crate) type Outcome = Result<u8>;

/// The exit code of a command that did its job.
pub(crate) const SUCCESS: u8 = 0;

/// The exit code of an error.
pub(crate) const FAILURE: u8 = 2;

/// Ends a command whose arguments do not go together.
pub(crate) fn refuse(why: impl Display) -> Outcome {
    note(format_args!("error: {why}"));
    Ok(FAILURE)
}

/// Prints one line, with whatever could steer a terminal escaped.
pub(crate) fn note(line: impl Display) {
    // Stderr has no buffer, so a line that is made first takes one write.
    let line = format!("{}\n", printable(&line.to_string()));
    // There is nowhere left to report that stderr is closed.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whether the command is to tell only of errors and of values that are lost.
static IS_QUIET: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Relaxed);
}

/// Prints a job's report, or of a quiet job only the losses of values.
pub(crate) fn whole(report: &Report) {
    if !IS_QUIET.load(Relaxed) {
        return report.to_string().lines().for_each(note);
    }
    // A file that is left out has had its warning.
    let is_told = |kind: LossKind| kind.is_value_loss() && kind != LossKind::DamagedFile;
    for loss in report.losses().filter(|loss| is_told(loss.kind())) {
        note(format_args!("warning: {loss}"));
    }
}

/// Says what extending a plan has changed.
pub(crate) fn plan_changes(changes: &[String]) {
    if IS_QUIET.load(Relaxed) {
        return;
    }
    note(if changes.is_empty() {
        "the plan needs no change"
    } else {
        "changed in the plan:"
    });
    for change in changes {
        note(format_args!(
            "  {}",
            crate::unpack::report::shortened(change)
        ));
    }
}

/// Says that an output is in place.
pub(crate) fn wrote(rows: u64, out: &Path) {
    if IS_QUIET.load(Relaxed) {
        return;
    }
    let rows = count(rows, "row");
    note(format_args!("wrote {rows} to {}", out.display()));
}

/// Prints the report of a job that converts no objects, unless it has nothing to say.
pub(crate) fn losses(report: &Report) {
    if report.losses().len() > 0 {
        whole(report);
    }
}

/// A bar that is drawn only on a terminal, and that clears itself when it is dropped. Each call
/// moves it on by some rows.
pub(crate) fn progress(rows: u64) -> impl FnMut(usize) -> Result<()> {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    let bar = ProgressBar::new(rows)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    if IS_QUIET.load(Relaxed) {
        bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    move |rows| {
        // A job that starts again counts its rows again.
        if rows > 0 && bar.length() == Some(bar.position()) {
            bar.reset();
        }
        bar.inc(rows as u64);
        Ok(())
    }
}

/// Whether the reader of stdout has gone, as `head` does once it has its lines.
pub(crate) fn is_closed_pipe(error: &Error) -> bool {
    let cause = error.source().and_then(|e| e.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// The columns of the terminal, if stdout is one.
pub(crate) fn terminal_width() -> Option<usize> {
    let (_, columns) = console::Term::stdout().size_checked()?;
    Some(columns.into())
}

/// The cells that `--on-error null` made null: how many, and the errors of the first few.
#[derive(Debug, Default)]
pub(crate) struct BadCells {
    count: u64,
    first: Vec<Error>,
}

impl BadCells {
    const SHOWN: usize = 5;

    pub(crate) fn extend(&mut self, errors: impl IntoIterator<Item = Error>) {
        for error in errors {
            self.count += 1;
            if self.first.len() < Self::SHOWN {
                self.first.push(error);
            }
        }
    }

    /// As [`progress`], for a job that also gives the errors of its cells.
    pub(crate) fn progress(&mut self, rows: u64) -> impl FnMut(usize, Vec<Error>) -> Result<()> {
        let mut progress = progress(rows);
        move |rows, errors| {
            self.extend(errors);
            progress(rows)
        }
    }

    pub(crate) fn report(&self) {
        if self.count > 0 {
            note(format_args!(
                "warning: {} became null",
                count(self.count, "bad cell")
            ));
        }
        for error in &self.first {
            note(format_args!("  {error}"));
        }
        if let more @ 1.. = self.count - self.first.len() as u64 {
            note(format_args!("  and {more} more"));
        }
    }
}
