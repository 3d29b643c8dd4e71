//! Local outputs that appear whole or not at all.
//!
//! An output is built inside a hidden directory beside its target, and renamed into place.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{self, Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::local::{kind, list};
use super::output::{Output, Target, check_only_output, discarded, exists};
use super::{Kind, Sink, lock, split_url};
use crate::error::{Error, Result};

pub(super) struct LocalOutput {
    target: Target,
    /// `None` once the output is discarded. Whoever creates or renames anything in the directory
    /// holds the lock, so that an output is never removed while it is half committed.
    hidden: Mutex<Option<TempDir>>,
}

impl LocalOutput {
    /// Checks that the target may be written.
    pub(super) fn new(mut target: Target, inputs: &[PathBuf]) -> Result<Self> {
        target.path = resolve(&target.path)?;
        check_apart(&target, inputs)?;
        check_replaceable(&target)?;
        let hidden = Mutex::new(None);
        Ok(Self { target, hidden })
    }
}

impl Output for LocalOutput {
    /// Makes the hidden directory.
    fn begin(&self) -> Result<()> {
        let parent = self.target.path.parent();
        let parent = parent.ok_or_else(|| Error::invalid_argument("cannot replace the root"))?;
        fs::create_dir_all(parent)?;
        let mut builder = tempfile::Builder::new();
        // The output gets the permissions of what it replaces only once it is whole.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        *lock(&self.hidden) = Some(builder.prefix(".arrow-pickle-").tempdir_in(parent)?);
        Ok(())
    }

    fn local_path(&self) -> Option<PathBuf> {
        Some(lock(&self.hidden).as_ref()?.path().join("new"))
    }

    fn create(self: Arc<Self>, relative: &Path) -> Result<Sink> {
        let mut path = self.local_path().ok_or_else(discarded)?;
        path.extend(relative);
        let hidden = lock(&self.hidden);
        let hidden = hidden.as_ref().ok_or_else(discarded)?;
        fs::create_dir_all(path.parent().unwrap_or(hidden.path()))?;
        let file = File::create_new(path)?;
        Ok(Box::new(BufWriter::with_capacity(256 << 10, file)))
    }

    fn commit(&self) -> Result<()> {
        let (new, target) = (self.local_path().ok_or_else(discarded)?, &self.target.path);
        let replacing = kind(target).is_some();
        if replacing {
            // Otherwise a power cut could lose both the older output and this one.
            sync(&new)?;
            #[cfg(unix)]
            super::permissions::inherit(&new, target)?;
        }
        let mut hidden = lock(&self.hidden);
        let hidden = hidden.as_mut().ok_or_else(discarded)?;
        check_replaceable(&self.target)?;
        if !self.target.directory && !self.target.overwrite {
            // Unlike a rename, a link fails if another process has just taken the name.
            match fs::hard_link(&new, target) {
                Ok(()) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(exists()),
                Err(_) => {}
            }
        }
        if !self.target.directory || !replacing {
            return Ok(fs::rename(&new, target)?);
        }
        let old = hidden.path().join("old");
        fs::rename(target, &old)?;
        fs::rename(&new, target).map_err(|error| {
            if fs::rename(&old, target).is_ok() {
                return error.into();
            }
            hidden.disable_cleanup(true);
            Error::from(error).context(format_args!("the older output is now at {old:?}"))
        })
    }

    /// Removes the hidden directory, with whatever is still in it.
    fn discard(&self) {
        *lock(&self.hidden) = None;
    }
}

/// Writes a file, or each file of a directory, through to the disk.
fn sync(root: &Path) -> io::Result<()> {
    for entry in WalkDir::new(root) {
        let entry = entry?;
        if entry.file_type().is_file() {
            File::options().write(true).open(entry.path())?.sync_all()?;
        }
    }
    Ok(())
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

fn check_apart(target: &Target, inputs: &[PathBuf]) -> Result<()> {
    let exists = kind(&target.path).is_some();
    for input in inputs.iter().filter(|input| split_url(input).is_none()) {
        // A new name can overlap an input only by lying in its directory.
        if !exists && kind(input) != Some(Kind::Directory) {
            continue;
        }
        target.check_apart(input, &resolve(input)?)?;
        // An input may also be reached through a link that lies in the target.
        for up in input.ancestors() {
            if let (Some(parent), Some(name)) = (up.parent(), up.file_name())
                && let Ok(parent) = resolve(&Path::new(".").join(parent))
                && parent.starts_with(&target.path)
            {
                target.check_apart(input, &parent.join(name))?;
            }
        }
    }
    Ok(())
}

fn check_replaceable(target: &Target) -> Result<()> {
    match kind(&target.path) {
        None => Ok(()),
        Some(Kind::Directory) if target.directory => {
            if fs::read_dir(&target.path)?.next().is_some() {
                target.check_replaces(Kind::Directory)?;
            }
            check_only_output(&list(&target.path, &|_, _| true)?)
        }
        Some(kind) => target.check_replaces(kind),
    }
}
