//! Local outputs that appear whole or not at all.
//!
//! An output is built inside a hidden directory beside its target, and renamed into place.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{self, Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::local::{kind, list};
use super::output::{check_only_output, exists, meets_input, name_taken};
use super::{Kind, Sink, split_url};
use crate::error::{Error, ErrorKind, Result};

/// The hidden directories of unfinished outputs. Whoever creates or renames anything in one holds
/// the lock, so that removal never meets an output that is half committed.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn discard_all() {
    let mut unfinished = unfinished();
    for directory in unfinished.drain(..) {
        let _ = fs::remove_dir_all(directory);
    }
}

#[derive(Debug)]
pub(super) struct LocalStaging {
    target: PathBuf,
    hidden: PathBuf,
    directory: bool,
    overwrite: bool,
}

impl LocalStaging {
    pub(super) fn begin(
        target: &Path,
        directory: bool,
        overwrite: bool,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let real = resolve(target)?;
        check_apart(&real, inputs)?;
        check_replaceable(&real, directory, overwrite)?;
        let parent = real.parent();
        let parent = parent.ok_or_else(|| Error::invalid_argument("cannot replace the root"))?;
        fs::create_dir_all(parent)?;
        let mut unfinished = unfinished();
        let mut builder = tempfile::Builder::new();
        // The output gets the permissions of what it replaces only once it is whole.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let hidden = builder.prefix(".arrow-pickle-").tempdir_in(parent)?.keep();
        unfinished.push(hidden.clone());
        Ok(Self {
            target: real,
            hidden,
            directory,
            overwrite,
        })
    }

    pub(super) fn new_output(&self) -> PathBuf {
        self.hidden.join("new")
    }

    pub(super) fn create(&self, relative: &Path) -> Result<Sink> {
        let mut path = self.new_output();
        path.extend(relative);
        let _lock = self.lock()?;
        fs::create_dir_all(path.parent().unwrap_or(&self.hidden))?;
        let file = File::create_new(path)?;
        Ok(Box::new(BufWriter::with_capacity(256 << 10, file)))
    }

    pub(super) fn commit(&self) -> Result<()> {
        let new = self.new_output();
        let replacing = kind(&self.target).is_some();
        if replacing {
            // Otherwise a power cut could lose both the older output and this one.
            self.sync()?;
            #[cfg(unix)]
            super::permissions::inherit(&new, &self.target)?;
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

impl Drop for LocalStaging {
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
    for input in inputs.iter().filter(|input| split_url(input).is_none()) {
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
        return Err(meets_input(relation, input));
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
            check_only_output(list(target, &|_, _| true)?.iter().map(|(file, _)| file))
        }
        (Some(_), _) => Err(name_taken(directory)),
    }
}
