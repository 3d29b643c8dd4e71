//! Turns the panics of other crates on damaged input into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::error::{Error, ErrorKind, Result};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Stops the panic hook from printing the panics that this module turns into errors.
///
/// The Arrow and Parquet crates panic on some damaged files. Readers catch that and return an
/// error, but Rust prints the panic first. The hook belongs to the whole process, so wrapping it is
/// left to the application. Other panics still reach the hook that was set before.
#[cfg(feature = "parquet")]
pub fn silence_caught_panics() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                hook(info);
            }
        }));
    });
}

/// Runs `work`, and reports a panic as `what` failing. After an error the caller must not use
/// again whatever `work` was changing.
pub(crate) fn guarded<T>(
    kind: ErrorKind,
    what: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    GUARDED.set(outer);
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("no reason given");
        Err(Error::new(kind, format_args!("{what}: {text}")))
    })
}
