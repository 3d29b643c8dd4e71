//! The one place that tells what kind of input a path is.

use std::path::Path;

#[cfg(feature = "checkpoint")]
use crate::checkpoint::{Checkpoint, CheckpointOptions, is_checkpoint};
use crate::error::Result;
use crate::io::{Dataset, ReadOptions};
use crate::limits::Limits;
use crate::unpack::{self, Inspection, Options};

/// Whatever a path holds that a job can read.
///
/// ```
/// use arrow_pickle::Limits;
/// use arrow_pickle::io::{Input, ReadOptions};
/// use arrow_pickle::unpack::Options;
///
/// let input = Input::open("tests/data/corpus/ray/partitioned", &ReadOptions::new(), Limits::new())?;
/// assert!(matches!(input, Input::Dataset(_)));
/// let text = input.inspect(&Options::new(), |_rows| Ok(()))?.to_string();
/// assert!(text.starts_with("6 files, 6 rows"));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// Parquet and Arrow IPC files.
    Dataset(Dataset),
    /// One local file that `torch.save` wrote.
    #[cfg(feature = "checkpoint")]
    Checkpoint(Checkpoint),
}

impl Input {
    /// Opens a file, a directory or a glob. A file is told by its content, and not by its name.
    ///
    /// `options` say how a dataset is read, and `limits` bound the pickle of a checkpoint.
    ///
    /// # Errors
    ///
    /// As for [`Dataset::open`], or for opening a checkpoint.
    #[cfg_attr(not(feature = "checkpoint"), expect(unused_variables))]
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions, limits: Limits) -> Result<Self> {
        let path = path.as_ref();
        #[cfg(feature = "checkpoint")]
        if holds_checkpoint(path, options)? {
            let checkpoint = CheckpointOptions::new().with_limits(limits).open(path)?;
            return Ok(Self::Checkpoint(checkpoint));
        }
        Dataset::open(path, options).map(Self::Dataset)
    }

    /// The dataset, for a job that reads nothing else.
    ///
    /// # Errors
    ///
    /// If the input is of another kind. The message says how to make a table of it.
    pub fn into_dataset(self) -> Result<Dataset> {
        match self {
            Self::Dataset(dataset) => Ok(dataset),
            #[cfg(feature = "checkpoint")]
            Self::Checkpoint(checkpoint) => Err(checkpoint.locate(crate::Error::unsupported(
                "a checkpoint is not a table; `unpack` makes one with a row for each tensor",
            ))),
        }
    }

    /// The number of rows of a dataset. A checkpoint is one row.
    pub fn num_rows(&self) -> u64 {
        match self {
            Self::Dataset(dataset) => dataset.num_rows(),
            #[cfg(feature = "checkpoint")]
            Self::Checkpoint(_) => 1,
        }
    }

    /// Tells what the input holds. `progress` is given the row count of each batch of a dataset.
    ///
    /// # Errors
    ///
    /// As for [`unpack::inspect`], or if the tensors of a checkpoint cannot be listed.
    pub fn inspect(
        &self,
        options: &Options,
        progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<Inspection> {
        match self {
            Self::Dataset(dataset) => unpack::inspect(dataset, options, progress),
            #[cfg(feature = "checkpoint")]
            Self::Checkpoint(checkpoint) => unpack::inspect_checkpoint(checkpoint),
        }
    }
}

/// Whether `path` is a local file with the content of a checkpoint.
#[cfg(feature = "checkpoint")]
pub(super) fn holds_checkpoint(path: &Path, options: &ReadOptions) -> Result<bool> {
    // With a file system of the caller's, a local file of the same name is another file.
    let is_local = path.is_file()
        && options
            .storage
            .open(path, None)
            .is_ok_and(|f| !f.is_remote());
    Ok(is_local && is_checkpoint(path)?)
}
