//! Parquet and Arrow IPC files, and datasets made of them.
//!
//! [`Dataset`] reads a file, a directory or a glob as one table, and [`DatasetWriter`] writes one
//! back. [`Reader`] and [`Writer`] handle a single file. Cells pass through byte for byte, and
//! object columns always come out, and are written, as `LargeBinary`.

mod dataset;
mod format;
mod guard;
mod read;
mod size;
mod store;
mod write;

pub use dataset::{
    Dataset, DatasetBatch, DatasetBatches, DatasetFile, DatasetReader, DatasetWriter, Listing,
    convert,
};
pub use format::{Compression, Format};
pub use guard::silence_caught_panics;
pub use read::{ReadOptions, Reader};
pub use store::{FileSystem, discard_unfinished_outputs};
pub use write::{Encoder, WriteOptions, Writer};
