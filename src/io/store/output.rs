//! An unfinished output, local or in a store, and the rules for what it may replace.

use std::fmt;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use super::local_output::LocalOutput;
#[cfg(feature = "object-store")]
use super::object::ObjectOutput;
use super::{Kind, has_data_suffix, is_hidden, lock, normalized};
use crate::error::{Error, ErrorKind, Result};
use crate::io::WriteOptions;

static UNFINISHED: Mutex<Vec<Weak<dyn Output>>> = Mutex::new(Vec::new());

/// Where a new file's bytes go. It must be flushed before the commit.
pub(crate) type Sink = Box<dyn Write + Send>;

/// Marks a directory in a store as incomplete. It is named like a data file but is not one, so
/// that other programs fail to read the directory too.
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
    let mut unfinished = lock(&UNFINISHED);
    for output in unfinished.drain(..).filter_map(|output| output.upgrade()) {
        output.discard();
    }
}

/// One file, or a directory of files, that nobody sees before the commit.
pub(crate) struct Staging {
    /// The target as the user named it.
    name: PathBuf,
    output: Arc<dyn Output>,
}

/// Where a [`Staging`] keeps its files: in a hidden directory, or in the uploads of a store.
pub(super) trait Output: Send + Sync {
    /// Makes room for the files.
    fn begin(&self) -> Result<()> {
        Ok(())
    }

    /// The local path at which the output is being built, if there is one.
    fn local_path(&self) -> Option<PathBuf> {
        None
    }

    fn create(self: Arc<Self>, relative: &Path) -> Result<Sink>;

    fn commit(&self) -> Result<()>;

    /// Removes whatever has not been committed.
    fn discard(&self);
}

impl WriteOptions {
    /// Checks that `target` may be written without touching the inputs, and makes room for it.
    pub(crate) fn stage(&self, target: &Path, directory: bool) -> Result<Staging> {
        let name = normalized(target)?.into_owned();
        let locate = |error: Error| error.in_file(&name);
        let target = Target {
            path: name.clone(),
            directory,
            overwrite: self.overwrite,
        };
        let inputs = &self.inputs;
        let output: Arc<dyn Output> = match self.storage.remote(&name).map_err(locate)? {
            None => Arc::new(LocalOutput::new(target, inputs).map_err(locate)?),
            #[cfg(feature = "object-store")]
            Some(super::Remote::Objects(store)) => {
                Arc::new(ObjectOutput::new(store, target, inputs).map_err(locate)?)
            }
            Some(_) => return Err(locate(Error::unsupported("this storage can only be read"))),
        };
        let mut unfinished = lock(&UNFINISHED);
        unfinished.retain(|output| output.strong_count() > 0);
        unfinished.push(Arc::downgrade(&output));
        // The hidden directory is made only now, so that Ctrl-C cannot miss it.
        output.begin().map_err(locate)?;
        Ok(Staging { name, output })
    }
}

impl Staging {
    pub(crate) fn name(&self) -> &Path {
        &self.name
    }

    /// Creates a file of a directory output. For a file output, `relative` is empty.
    pub(crate) fn create(&self, relative: &Path) -> Result<Sink> {
        if !(relative.components()).all(|part| matches!(part, Component::Normal(_))) {
            let message = format_args!("{relative:?} would lie outside the output");
            return Err(Error::invalid_argument(message));
        }
        self.output.clone().create(relative)
    }

    /// Where a local output is built, for a writer that opens paths itself.
    #[cfg(all(feature = "cli", feature = "datafusion"))]
    pub(crate) fn local_path(&self) -> Option<PathBuf> {
        self.output.local_path()
    }

    /// Puts the output in place.
    pub(crate) fn commit(self) -> Result<()> {
        self.output.commit().map_err(|e| e.in_file(&self.name))
    }

    /// Puts a file output in place, with this content.
    #[cfg(feature = "cli")]
    pub(crate) fn commit_with(self, content: &[u8]) -> Result<()> {
        let written = self.create(Path::new("")).and_then(|mut sink| {
            sink.write_all(content)?;
            Ok(sink.flush()?)
        });
        written.map_err(|error| error.in_file(&self.name))?;
        self.commit()
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.output.discard();
    }
}

impl fmt::Debug for Staging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Staging").field(&self.name).finish()
    }
}

/// Where an output goes, and what it may replace there.
pub(super) struct Target {
    pub(super) path: PathBuf,
    pub(super) directory: bool,
    pub(super) overwrite: bool,
}

impl Target {
    /// Checks that the output may replace what has its name.
    pub(super) fn check_replaces(&self, existing: Kind) -> Result<()> {
        let what = match (existing, self.directory) {
            (Kind::File(_), false) | (Kind::Directory, true) if self.overwrite => return Ok(()),
            (Kind::File(_), false) | (Kind::Directory, true) => return Err(exists()),
            (_, true) => "a directory",
            (_, false) => "a regular file",
        };
        Err(Error::invalid_argument(format_args!(
            "the output would be {what}, and something else has this name"
        )))
    }

    /// Checks that the output does not overlap `input`, whose path is `resolved` as the target's is.
    pub(super) fn check_apart(&self, input: &Path, resolved: &Path) -> Result<()> {
        let relation = match (
            self.path.starts_with(resolved),
            resolved.starts_with(&self.path),
        ) {
            (true, true) => "is",
            (true, false) => "is inside",
            (false, true) => "contains",
            (false, false) => return Ok(()),
        };
        let message = format_args!("the output {relation} the input {input:?}; write elsewhere");
        Err(Error::invalid_argument(message))
    }
}

/// Checks that a directory of these files is an older output, so that a mistyped name deletes
/// nothing else.
pub(super) fn check_only_output(files: &[(PathBuf, Kind)]) -> Result<()> {
    const MARKERS: [&str; 4] = ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store"];
    for (file, _) in files {
        let is_checksum = is_hidden(file) && file.extension().is_some_and(|suffix| suffix == "crc");
        if !(has_data_suffix(file) || is_checksum || MARKERS.iter().any(|m| file.ends_with(m))) {
            return Err(Error::invalid_argument(format_args!(
                "will not replace a directory that holds {file:?}, which is not a data file"
            )));
        }
    }
    Ok(())
}

pub(super) fn exists() -> Error {
    Error::invalid_argument("already exists; overwrite (--overwrite) replaces it")
}

pub(super) fn discarded() -> Error {
    Error::new(ErrorKind::Io, "the output was discarded")
}
