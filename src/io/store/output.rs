//! An output in the making, wherever it goes, and the rules for what it may replace.

use std::io::Write;
use std::path::{Component, Path, PathBuf};

#[cfg(feature = "object-store")]
use super::object::{self, ObjectStaging};
use super::staging::{self, LocalStaging};
use super::{Storage, has_data_suffix, is_hidden, normalized};
use crate::error::{Error, Result};

/// Where a new file's bytes go. It must be flushed before the commit.
pub(crate) type Sink = Box<dyn Write + Send>;

/// Stands in a store's directory while that is incomplete. It has a data file's name and is none,
/// so that other readers fail on it too.
pub(crate) const UNFINISHED_MARKER: &str = "ARROW-PICKLE-UNFINISHED.parquet";

/// Removes the temporary files, and aborts the uploads, of every unfinished output of this process.
///
/// Dropping a writer removes its own. This is for a Ctrl-C handler that is about to exit without
/// running destructors; call it from a thread, as the `ctrlc` crate does, and not from a raw signal
/// handler. The writers concerned can no longer finish.
///
/// ```
/// use arrow_pickle::io::{Format, WriteOptions, Writer, discard_unfinished_outputs};
///
/// let directory = tempfile::tempdir()?;
/// let (path, schema) = (directory.path().join("out.arrow"), arrow_schema::Schema::empty());
/// let writer = Writer::create(path, Format::IpcFile, &schema, &WriteOptions::new())?;
/// discard_unfinished_outputs();
/// assert_eq!(directory.path().read_dir()?.count(), 0);
/// assert!(writer.finish().is_err());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub fn discard_unfinished_outputs() {
    staging::discard_all();
    #[cfg(feature = "object-store")]
    object::discard_all();
}

/// One file, or a directory of files, that nobody sees before the commit.
#[derive(Debug)]
pub(crate) struct Staging {
    /// The target as the user named it.
    name: PathBuf,
    place: Place,
}

#[derive(Debug)]
enum Place {
    Local(LocalStaging),
    #[cfg(feature = "object-store")]
    Objects(ObjectStaging),
}

impl Staging {
    /// As [`begin_in`](Self::begin_in), where the form of `target` says where it goes.
    #[cfg(feature = "manifest")]
    pub(crate) fn begin(
        target: &Path,
        directory: bool,
        overwrite: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        Self::begin_in(&Storage::default(), target, directory, overwrite, inputs)
    }

    /// Checks that `target` may be written without touching `inputs`, and makes room for it.
    pub(crate) fn begin_in(
        storage: &Storage,
        target: &Path,
        directory: bool,
        overwrite: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let target = &*normalized(target)?;
        let place = storage.remote(target).and_then(|remote| {
            let Some(_remote) = remote else {
                return LocalStaging::begin(target, directory, overwrite, inputs).map(Place::Local);
            };
            #[cfg(feature = "object-store")]
            if let Some(objects) = _remote.as_objects().cloned() {
                let staging = ObjectStaging::begin(objects, target, directory, overwrite, inputs);
                return staging.map(Place::Objects);
            }
            Err(Error::unsupported("this storage can only be read"))
        });
        Ok(Self {
            place: place.map_err(|error| error.in_file(target))?,
            name: target.to_owned(),
        })
    }

    pub(crate) fn name(&self) -> &Path {
        &self.name
    }

    /// Creates a file of a directory output. For a file output, `relative` is empty.
    pub(crate) fn create(&self, relative: &Path) -> Result<Sink> {
        if !(relative.components()).all(|part| matches!(part, Component::Normal(_))) {
            let message = format_args!("{relative:?} would lie outside the output");
            return Err(Error::invalid_argument(message));
        }
        match &self.place {
            Place::Local(staging) => staging.create(relative),
            #[cfg(feature = "object-store")]
            Place::Objects(staging) => staging.create(relative),
        }
    }

    /// Where a local output is built, for a writer that opens paths itself.
    #[cfg(all(feature = "cli", feature = "datafusion"))]
    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        match &self.place {
            Place::Local(staging) => Some(staging.new_output()),
            #[cfg(feature = "object-store")]
            Place::Objects(_) => None,
        }
    }

    /// Puts the output in place.
    pub(crate) fn commit(self) -> Result<()> {
        let committed = match &self.place {
            Place::Local(staging) => staging.commit(),
            #[cfg(feature = "object-store")]
            Place::Objects(staging) => staging.commit(),
        };
        committed.map_err(|error| error.in_file(&self.name))
    }
}

/// A slip of the keyboard must not delete a directory that is not an older output.
pub(super) fn check_only_output<'a>(mut files: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    match files.find(|file| !is_part_of_output(file)) {
        None => Ok(()),
        Some(file) => Err(Error::invalid_argument(format_args!(
            "will not replace a directory that holds {file:?}, which is not a data file"
        ))),
    }
}

fn is_part_of_output(file: &Path) -> bool {
    const MARKERS: [&str; 4] = ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store"];
    has_data_suffix(file)
        || MARKERS.iter().any(|marker| file.ends_with(marker))
        || (is_hidden(file) && file.extension().is_some_and(|suffix| suffix == "crc"))
}

pub(super) fn exists() -> Error {
    Error::invalid_argument("already exists; overwrite (--overwrite) replaces it")
}

pub(super) fn name_taken(directory: bool) -> Error {
    let what = if directory {
        "a directory"
    } else {
        "a regular file"
    };
    Error::invalid_argument(format_args!(
        "the output would be {what}, and something else has this name"
    ))
}

pub(super) fn meets_input(relation: &str, input: &Path) -> Error {
    let message = format_args!("the output {relation} the input {input:?}; write elsewhere");
    Error::invalid_argument(message)
}
