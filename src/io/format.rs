//! The containers and their compressions.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use super::read::is_legacy_stream;
use super::store::Source;
use crate::audit::headless::{Guess, guess};
use crate::error::{Error, Result};
use crate::pickle::Decoder;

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
    /// JSON Lines in the [plain form](crate::json), written as `.jsonl`. Datasets do not read it.
    JsonLines,
    /// A pickle, joblib or numpy file or a WebDataset shard, compressed or not. It is only read.
    PickleFile,
}

impl Format {
    /// The format that an output of this name gets, by its suffix in any case: `.parquet`, `.pq`
    /// or `.parq`; `.arrow`, `.feather` or `.ipc`; `.arrows`; `.jsonl` or `.ndjson`.
    pub fn from_suffix(path: impl AsRef<Path>) -> Option<Self> {
        let suffix = path.as_ref().extension()?.to_str()?;
        match suffix.to_ascii_lowercase().as_str() {
            "parquet" | "pq" | "parq" => Some(Self::Parquet),
            "arrow" | "feather" | "ipc" => Some(Self::IpcFile),
            "arrows" => Some(Self::IpcStream),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            _ => None,
        }
    }

    /// The format of an output file, or `None` if the name is that of a directory.
    pub(crate) fn of_output(out: &Path) -> Result<Option<Self>> {
        const OTHER_FILES: &str = "7z avro bin bz2 csv db dta duckdb ftr geojson gpkg gz h5 hdf5 \
            htm html joblib json log lz4 mat md msgpack nc npy npz orc pdf pickle pkl png pt pth \
            rds safetensors sav snappy sql sqlite tar tfrecord tgz toml tsv txt xls xlsx xml xz \
            yaml yml zanj zip zst";
        let name = out.as_os_str();
        if name.to_string_lossy().ends_with(std::path::is_separator) {
            return Ok(None);
        }
        let suffix = out.extension().unwrap_or_default();
        let is_other = |known: &str| suffix.eq_ignore_ascii_case(known);
        let message = if name == "-" {
            "cannot write to stdout, where `cat --format jsonl` prints rows; name a file"
        } else if OTHER_FILES.split(' ').any(is_other) {
            "cannot write this format; name a .parquet, .arrow, .arrows or .jsonl file, or end the \
             name with / for a directory of Parquet files"
        } else {
            return Ok(Self::from_suffix(out));
        };
        Err(Error::invalid_argument(message).in_file(out))
    }

    /// The format that the first bytes of `source` announce.
    pub(crate) fn sniff(source: &dyn Source) -> Result<Option<Self>> {
        match Self::of_head(&source.head(8)?) {
            None if is_legacy_stream(source)? => Ok(Some(Self::IpcStream)),
            format => Ok(format),
        }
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
            Self::JsonLines => "JSON Lines",
            Self::PickleFile => "pickle file",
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

/// How much of a file is read to learn whether it has pickles.
pub(crate) const HEAD_BYTES: u64 = 16 << 10;

/// Whether a file is a pickle of protocol 0 or 1. It is read only as far as its opcodes are sound.
pub(crate) fn is_old_pickle(source: &dyn Source, decoder: &mut Decoder) -> Result<bool> {
    let mut most = HEAD_BYTES;
    loop {
        match guess(&source.head(most)?, source.len(), decoder) {
            Guess::ReadMore => most = most.saturating_mul(4),
            guess => return Ok(guess == Guess::Pickle),
        }
    }
}
