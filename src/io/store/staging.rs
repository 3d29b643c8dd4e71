//! Outputs that appear whole or not at all.
//!
//! An output is built inside a hidden directory beside its target, and renamed into place.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{self, Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::local::{kind, list};
use super::{Kind, has_data_suffix, is_hidden, split_url};
use crate::error::{Error, ErrorKind, Result};

/// Where a new file's bytes go. It must be flushed before the commit.
pub(crate) type Sink = Box<dyn Write + Send>;

/// The hidden directories of unfinished outputs. Whoever creates or renames anything in one holds
/// the lock, so that removal never meets an output that is half committed.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of every unfinished output of this process.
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
    let mut unfinished = unfinished();
    for directory in unfinished.drain(..) {
        let _ = fs::remove_dir_all(directory);
    }
}

/// An output in the making: one file, or a directory of files.
#[derive(Debug)]
pub(crate) struct Staging {
    /// The target as the user named it.
    name: PathBuf,
    target: PathBuf,
    hidden: PathBuf,
    directory: bool,
    overwrite: bool,
}

impl Staging {
    /// Checks that `target` may be written without touching `inputs`, and makes room beside it.
    pub(crate) fn begin(
        target: &Path,
        directory: bool,
        overwrite: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let begin = || -> Result<Self> {
            if let Some(url) = split_url(target) {
                return Err(url.unsupported());
            }
            let real = resolve(target)?;
            check_apart(&real, inputs)?;
            check_replaceable(&real, directory, overwrite)?;
            let parent = real.parent();
            let parent =
                parent.ok_or_else(|| Error::invalid_argument("cannot replace the root"))?;
            fs::create_dir_all(parent)?;
            let mut unfinished = unfinished();
            let mut builder = tempfile::Builder::new();
            let hidden = builder.prefix(".arrow-pickle-").tempdir_in(parent)?.keep();
            unfinished.push(hidden.clone());
            Ok(Self {
                name: target.to_owned(),
                target: real,
                hidden,
                directory,
                overwrite,
            })
        };
        begin().map_err(|error| error.in_file(target))
    }

    pub(crate) fn name(&self) -> &Path {
        &self.name
    }

    fn new_output(&self) -> PathBuf {
        self.hidden.join("new")
    }

    /// Creates a file of a directory output. For a file output, `relative` is empty.
    pub(crate) fn create(&self, relative: &Path) -> Result<Sink> {
        let mut path = self.new_output();
        for part in relative.components() {
            let Component::Normal(part) = part else {
                let message = format_args!("{relative:?} would lie outside the output");
                return Err(Error::invalid_argument(message));
            };
            path.push(part);
        }
        let _lock = self.lock()?;
        fs::create_dir_all(path.parent().unwrap_or(&self.hidden))?;
        let file = File::create_new(path)?;
        Ok(Box::new(BufWriter::with_capacity(256 << 10, file)))
    }

    /// Puts the output in place.
    pub(crate) fn commit(self) -> Result<()> {
        self.rename().map_err(|error| error.in_file(&self.name))
    }

    fn rename(&self) -> Result<()> {
        let new = self.new_output();
        let replacing = kind(&self.target).is_some();
        if replacing {
            // Otherwise a power cut could lose both the older output and this one.
            self.sync()?;
        }
        let mut unfinished = self.lock()?;
        check_replaceable(&self.target, self.directory, self.overwrite)?;
        if !self.directory && !self.overwrite {
            // Unlike a rename, a link fails if another process has just taken the name.
            match fs::hard_link(&new, &self.target) {
                Ok(()) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(exists()),
                Err(_) => {}
            }
        }
        if !self.directory || !replacing {
            return Ok(fs::rename(&new, &self.target)?);
        }
        let old = self.hidden.join("old");
        fs::rename(&self.target, &old)?;
        fs::rename(&new, &self.target).map_err(|error| {
            if fs::rename(&old, &self.target).is_ok() {
                return error.into();
            }
            unfinished.retain(|path| *path != self.hidden);
            Error::from(error).context(format_args!("the older output is now at {old:?}"))
        })
    }

    fn sync(&self) -> Result<()> {
        let sync = |path: PathBuf| Ok(File::options().write(true).open(path)?.sync_all()?);
        let new = self.new_output();
        match self.directory {
            true => list(&new, &|_, _| true)?
                .into_iter()
                .try_for_each(|(file, _)| sync(new.join(file))),
            false => sync(new),
        }
    }

    fn lock(&self) -> Result<MutexGuard<'static, Vec<PathBuf>>> {
        let unfinished = unfinished();
        match unfinished.contains(&self.hidden) {
            true => Ok(unfinished),
            false => Err(Error::new(ErrorKind::Io, "the output was discarded")),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Ok(mut unfinished) = self.lock() {
            let _ = fs::remove_dir_all(&self.hidden);
            unfinished.retain(|path| *path != self.hidden);
        }
    }
}

/// `path` without links or dots. It need not exist.
fn resolve(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = fs::canonicalize(&real).unwrap_or(real);
    }
    Ok(real)
}

fn check_apart(target: &Path, inputs: &[PathBuf]) -> Result<()> {
    let exists = kind(target).is_some();
    for input in inputs {
        // A new name can only meet an input by lying in its directory.
        if !exists && kind(input) != Some(Kind::Directory) {
            continue;
        }
        let real = resolve(input)?;
        // An input may also be reached through a link that lies in the target.
        let passes_through = || {
            let mut above = input.ancestors().filter(|up| up.file_name().is_some());
            above.any(|up| {
                let parent = Path::new(".").join(up.parent().unwrap_or(up));
                resolve(&parent).is_ok_and(|parent| parent.starts_with(target))
            })
        };
        let relation = if real == target {
            "is"
        } else if target.starts_with(&real) {
            "is inside"
        } else if real.starts_with(target) || passes_through() {
            "contains"
        } else {
            continue;
        };
        let message = format_args!("the output {relation} the input {input:?}; write elsewhere");
        return Err(Error::invalid_argument(message));
    }
    Ok(())
}

fn check_replaceable(target: &Path, directory: bool, overwrite: bool) -> Result<()> {
    match (kind(target), directory) {
        (None, _) => Ok(()),
        (Some(Kind::File(_)), false) if overwrite => Ok(()),
        (Some(Kind::File(_)), false) => Err(exists()),
        (Some(Kind::Directory), true) if fs::read_dir(target)?.next().is_none() => Ok(()),
        (Some(Kind::Directory), true) if !overwrite => Err(exists()),
        (Some(Kind::Directory), true) => {
            // A slip of the keyboard must not delete a directory that is not an older output.
            let files = list(target, &|_, _| true)?;
            match files.iter().find(|(file, _)| !is_part_of_output(file)) {
                None => Ok(()),
                Some((file, _)) => Err(Error::invalid_argument(format_args!(
                    "will not replace a directory that holds {file:?}, which is not a data file"
                ))),
            }
        }
        (Some(_), true) => Err(Error::invalid_argument(
            "the output would be a directory, and something else has this name",
        )),
        (Some(_), false) => Err(Error::invalid_argument(
            "the output would be a regular file, and something else has this name",
        )),
    }
}

fn is_part_of_output(file: &Path) -> bool {
    const MARKERS: [&str; 4] = ["_SUCCESS", "_metadata", "_common_metadata", ".DS_Store"];
    has_data_suffix(file)
        || MARKERS.iter().any(|marker| file.ends_with(marker))
        || (is_hidden(file) && file.extension().is_some_and(|suffix| suffix == "crc"))
}

fn exists() -> Error {
    Error::invalid_argument("already exists; overwrite (--overwrite) replaces it")
}
