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
#[cfg(feature = "cli")]
mod side_file;
mod store;
mod write;

use crate::column::size;

pub use crate::jobs::convert::convert;
pub use crate::jobs::input::Input;
pub use dataset::{
    Dataset, DatasetBatch, DatasetBatches, DatasetFile, DatasetReader, DatasetWriter, Listing,
};
pub(crate) use dataset::{Piece, PieceBatch};
pub use format::{Compression, Format};
pub use guard::silence_caught_panics;
pub(crate) use read::OpenFile;
pub use read::{ReadOptions, Reader};
#[cfg(feature = "cli")]
pub(crate) use side_file::SideFile;
#[cfg(feature = "manifest")]
pub(crate) use store::Staging;
pub(crate) use store::has_data_suffix;
pub use store::{FileSystem, discard_unfinished_outputs};
#[cfg(all(feature = "cli", feature = "datafusion"))]
pub(crate) use write::with_categories;
pub use write::{Encoder, WriteOptions, Writer};
