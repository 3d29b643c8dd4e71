//! The one place that tells what kind of input a path is.

use std::path::Path;

#[cfg(feature = "checkpoint")]
use crate::checkpoint::{Checkpoint, CheckpointOptions, starts_checkpoint};
use crate::error::Result;
use crate::io::{Dataset, Listing, ReadOptions};
#[cfg(feature = "checkpoint")]
use crate::io::{Source, SourceReader, Whole, has_data_suffix, has_own_rows};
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
    /// Parquet and Arrow IPC files, or pickle files.
    Dataset(Dataset),
    /// One file that `torch.save` wrote.
    #[cfg(feature = "checkpoint")]
    Checkpoint(Checkpoint),
}

impl Input {
    /// Opens a file, a directory or a glob. A file is told by its content, and not by its name.
    ///
    /// `options` say how a dataset is read, and `limits` bound the pickle of a checkpoint or of a
    /// pickle file.
    ///
    /// # Errors
    ///
    /// As for [`Dataset::open`], or for opening a checkpoint.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions, limits: Limits) -> Result<Self> {
        let options = &options.clone().with_limits(limits);
        let listing = Listing::find(path, options)?;
        #[cfg(feature = "checkpoint")]
        if let Some((path, size)) = listing.named_file()
            && let Some(checkpoint) =
                checkpoint_at(path, size, options).map_err(|e| e.in_file(path))?
        {
            return Ok(Self::Checkpoint(checkpoint));
        }
        listing.open(options).map(Self::Dataset)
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

#[cfg(feature = "checkpoint")]
impl Checkpoint {
    /// As [`is_checkpoint`](crate::checkpoint::is_checkpoint), for a file in the storage of `options`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub fn is_at(path: impl AsRef<Path>, options: &ReadOptions) -> Result<bool> {
        let source = options.storage.open(path.as_ref(), None)?;
        starts_checkpoint(SourceReader::new(&*source)).map_err(|error| error.in_file(path))
    }

    /// Opens a checkpoint in any storage, within the limits of `options`. One that is not a local
    /// file is fetched whole, into a temporary file if it is large.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open), or if the storage fails.
    pub fn fetch(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        let source = options.storage.open(path, None)?;
        load(path, &*source, options).map_err(|error| error.in_file(path))
    }
}

/// The file at `path`, if it has the content of a checkpoint.
#[cfg(feature = "checkpoint")]
fn checkpoint_at(path: &Path, size: u64, options: &ReadOptions) -> Result<Option<Checkpoint>> {
    let source = options.storage.open(path, Some(size))?;
    // A look into a remote file costs a request.
    if (source.is_remote() && has_data_suffix(path))
        || !starts_checkpoint(SourceReader::new(&*source))?
    {
        return Ok(None);
    }
    if options.rows.is_some() {
        return Err(has_own_rows("a checkpoint"));
    }
    if options.file_column.is_some() {
        return Err(crate::Error::invalid_argument(
            "a checkpoint takes no column of files",
        ));
    }
    load(path, &*source, options).map(Some)
}

#[cfg(feature = "checkpoint")]
fn load(path: &Path, source: &dyn Source, options: &ReadOptions) -> Result<Checkpoint> {
    let bytes = source.in_place().unwrap_or_else(|| Whole::of(source))?;
    (CheckpointOptions::new().with_limits(options.limits)).load(bytes.into_contents(), Some(path))
}
