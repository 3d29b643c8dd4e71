//! Turns the failures of arrow-rs, panics included, into this crate's errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parquet::errors::ParquetError;

use crate::error::{Error, ErrorKind, Result};

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// Stops the panic hook from printing the panics that this module turns into errors.
///
/// The Arrow and Parquet crates panic on some damaged files. Readers catch that and return an
/// error, but Rust prints the panic first. The hook belongs to the whole process, so wrapping it is
/// left to the application. Other panics still reach the hook that was set before.
pub fn silence_caught_panics() {
    static ONCE: Once = Once::new();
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

/// Not a `From`, which would put the Parquet crate in the public API.
pub(super) fn from_parquet(error: ParquetError) -> Error {
    match error {
        ParquetError::External(source) => match source.downcast::<Error>() {
            Ok(ours) => *ours,
            Err(source) => match source.downcast::<std::io::Error>() {
                Ok(io) => Error::from(*io),
                Err(source) => Error::from_source(ErrorKind::Malformed, source),
            },
        },
        ParquetError::NYI(_) => Error::from_source(ErrorKind::Unsupported, error),
        _ => Error::from_source(ErrorKind::Malformed, error),
    }
}

pub(super) fn to_parquet(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// The error of a decoder that reads from a file. Decoders report bad input as I/O errors too, but
/// a failure of the storage is either this crate's error or has the system's code.
pub(super) fn from_decoder(error: std::io::Error) -> Error {
    match error.downcast() {
        Ok(ours) => ours,
        Err(error) if error.raw_os_error().is_some() => error.into(),
        Err(error) => Error::malformed(format_args!("the file is damaged: {error}")),
    }
}
