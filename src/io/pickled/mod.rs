//! Pickle, joblib and numpy files and WebDataset shards, compressed or not.
//!
//! ```text
//! file ─▶ content ─▶ values ─▶ table ─▶ rows, as one file of a dataset
//!            └─▶ shard, or the items of a list by their opcodes ─┘
//! ```

pub(crate) mod archive;
mod array;
mod cells;
pub(crate) mod compression;
pub(crate) mod content;
mod file;
mod frame;
mod rows;
mod shard;
pub(crate) mod sniff;
mod table;
mod values;

pub use file::PickleFile;
pub(super) use rows::Rows;
