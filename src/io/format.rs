//! The containers and their compressions.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use super::store::Source;
use crate::error::{Error, Result};

/// A container of record batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Apache Parquet, written as `.parquet`.
    Parquet,
    /// The Arrow IPC file format (Feather 2), written as `.arrow`.
    IpcFile,
    /// The Arrow IPC streaming format, written as `.arrows`.
    IpcStream,
}

impl Format {
    /// The format that an output of this name gets: `.parquet`, `.arrow` or `.arrows`, in any case.
    pub fn from_suffix(path: impl AsRef<Path>) -> Option<Self> {
        let suffix = path.as_ref().extension()?.to_str()?;
        match suffix.to_ascii_lowercase().as_str() {
            "parquet" => Some(Self::Parquet),
            "arrow" => Some(Self::IpcFile),
            "arrows" => Some(Self::IpcStream),
            _ => None,
        }
    }

    /// The format that the first bytes of `source` announce.
    pub(crate) fn sniff(source: &dyn Source) -> Result<Option<Self>> {
        let head = source.read(0, source.len().min(8))?;
        Ok(Self::of_head(&head))
    }

    /// The format that a file with these first bytes announces.
    pub(crate) fn of_head(head: &[u8]) -> Option<Self> {
        match head {
            [b'P', b'A', b'R', b'1' | b'E', ..] => Some(Self::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', ..] => Some(Self::IpcFile),
            [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::IpcStream),
            _ => None,
        }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Parquet => "Parquet",
            Self::IpcFile => "Arrow IPC file",
            Self::IpcStream => "Arrow IPC stream",
        })
    }
}

/// How an output is compressed. Parquet takes all of these; IPC takes none, LZ4 and Zstandard.
///
/// It parses from the names that pyarrow uses: `none`, `snappy`, `gzip`, `brotli`, `lz4`, `zstd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// No compression, the default for IPC.
    None,
    /// Snappy, the default for Parquet.
    Snappy,
    /// Gzip.
    Gzip,
    /// Brotli.
    Brotli,
    /// LZ4: `LZ4_RAW` in Parquet, frames in IPC.
    Lz4,
    /// Zstandard.
    Zstd,
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Ok(Self::None),
            "snappy" => Ok(Self::Snappy),
            "gzip" => Ok(Self::Gzip),
            "brotli" => Ok(Self::Brotli),
            "lz4" => Ok(Self::Lz4),
            "zstd" => Ok(Self::Zstd),
            _ => Err(Error::invalid_argument(format_args!(
                "no compression {name:?}; choose none, snappy, gzip, brotli, lz4 or zstd"
            ))),
        }
    }
}
