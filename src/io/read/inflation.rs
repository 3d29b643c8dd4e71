//! The limit on what a small file may decompress to in one piece.

use crate::error::{Error, ErrorKind, Result};
use crate::io::store::Source;

/// A cell, a page or a dictionary may have this size in any file.
const ALWAYS_ALLOWED: u64 = 1 << 30;
/// It may be larger if the file is in proportion, so that the limit refuses no real data.
const MOST_RATIO: u64 = 64;

/// The most decompressed bytes that are held as one piece of `file`.
pub(super) fn most_inflated(file: &dyn Source) -> u64 {
    ALWAYS_ALLOWED.max(file.len().saturating_mul(MOST_RATIO))
}

/// Refuses `what`, of `bytes` once decompressed, if it is past the limit.
pub(super) fn check_inflated(what: &str, bytes: u64, file: &dyn Source) -> Result<()> {
    match bytes <= most_inflated(file) {
        true => Ok(()),
        false => Err(too_inflated(what)),
    }
}

pub(super) fn too_inflated(what: &str) -> Error {
    let message = format_args!(
        "{what} decompresses to more than 1 GiB and more than {MOST_RATIO} times the size of the \
         file; to read it, write the file without compression"
    );
    Error::new(ErrorKind::Limit, message)
}
