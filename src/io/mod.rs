//! Parquet and Arrow IPC files, and datasets made of them.
//!
//! [`Dataset`] reads a file, a directory or a glob as one table, and [`DatasetWriter`] writes one
//! back. [`Reader`] and [`Writer`] handle a single file. Cells pass through byte for byte, and
//! object columns always come out, and are written, as `LargeBinary`. With the feature
//! `pickle-files`, pickle, joblib and numpy files and WebDataset shards are read as such files are.

mod annotation;
mod cast;
mod daft;
mod dataset;
pub(crate) mod fields;
mod format;
pub(crate) mod guard;
#[cfg(feature = "pickle-files")]
pub(crate) mod pickled;
mod ragged;
mod read;
mod store;
mod write;

use crate::column::size;

pub use crate::guard::silence_caught_panics;
pub use crate::jobs::convert::convert;
pub use crate::jobs::input::Input;
pub use dataset::{Dataset, DatasetBatch, DatasetBatches, DatasetFile, DatasetWriter, Listing};
pub(crate) use dataset::{Piece, PieceBatch};
pub use format::{Compression, Format};
pub(crate) use format::{HEAD_BYTES, is_old_pickle};
#[cfg(feature = "pickle-files")]
pub use pickled::PickleFile;
pub(crate) use read::OpenFile;
#[cfg(feature = "checkpoint")]
pub(crate) use read::has_own_rows;
pub use read::{ReadOptions, Reader};
#[cfg(any(feature = "cli", feature = "datafusion"))]
pub(crate) use store::Staging;
#[cfg(feature = "pickle-files")]
pub(crate) use store::WholeSource;
pub use store::{FileSystem, discard_unfinished_outputs};
pub(crate) use store::{Source, has_data_suffix};
#[cfg(feature = "checkpoint")]
pub(crate) use store::{SourceReader, Whole};
#[cfg(all(feature = "cli", feature = "datafusion"))]
pub(crate) use write::with_categories;
pub use write::{Encoder, WriteOptions, Writer};
