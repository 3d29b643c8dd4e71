//! Parquet and Arrow IPC files, and datasets made of them.
//!
//! [`Dataset`] reads a file, a directory or a glob as one table, and [`DatasetWriter`] writes one
//! back. [`Reader`] and [`Writer`] handle a single file. Cells pass through byte for byte, and
//! object columns always come out, and are written, as `LargeBinary`.

mod annotation;
mod cast;
mod dataset;
pub(crate) mod fields;
mod format;
pub(crate) mod guard;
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
pub(crate) use read::OpenFile;
pub use read::{ReadOptions, Reader};
#[cfg(any(feature = "cli", feature = "datafusion"))]
pub(crate) use store::Staging;
pub use store::{FileSystem, discard_unfinished_outputs};
pub(crate) use store::{Source, has_data_suffix};
#[cfg(all(feature = "cli", feature = "datafusion"))]
pub(crate) use write::with_categories;
pub use write::{Encoder, WriteOptions, Writer};
