//! Files written by `torch.save`, read without torch and without the model's code.
//!
//! ```
//! use arrow_pickle::checkpoint::Checkpoint;
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus/torch/whole_module.pt");
//! let tensors = Checkpoint::open(path)?.tensors()?;
//! assert_eq!(tensors[1].name(), "0.bias");
//! assert_eq!(tensors[1].tensor()?.to_vec::<f32>()?, [1.0, 1.25]);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod archive;
mod contents;
mod file;
mod legacy;
mod listing;
mod named;
mod reader;
mod rules;

pub(crate) use archive::Archive;
#[cfg(feature = "pickle-files")]
pub(crate) use archive::root_of;
pub(crate) use contents::Contents;
#[cfg(feature = "parquet")]
pub(crate) use file::starts_checkpoint;
pub use file::{Checkpoint, CheckpointOptions, is_checkpoint};
pub use named::NamedTensor;
pub use reader::TensorReader;
