//! Turns the failures of arrow-rs into this crate's errors.

use parquet::errors::ParquetError;

use crate::error::{Error, ErrorKind};
pub(crate) use crate::guard::guarded;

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
