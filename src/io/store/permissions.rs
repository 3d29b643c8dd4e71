//! An output is open to no one to whom the output that it replaces was closed.

use std::cell::RefCell;
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::local::list;
use crate::error::Result;

/// Gives `new` the owner, the group and the mode of `old`. In a directory, what has no namesake in
/// `old` gets no permission that one of the older files, or directories, lacked.
pub(super) fn inherit(new: &Path, old: &Path) -> Result<()> {
    let root = fs::metadata(old)?;
    if root.is_dir() {
        let (mut file_mode, mut directory_mode) = (0o7777, 0o7777);
        for path in entries(old)? {
            match fs::metadata(old.join(path)) {
                Ok(older) if older.is_dir() => directory_mode &= older.mode(),
                Ok(older) => file_mode &= older.mode(),
                Err(_) => {}
            }
        }
        // A directory comes after what is in it, since its mode may then forbid changes.
        for path in entries(new)?.into_iter().rev() {
            let (older, path) = (fs::metadata(old.join(&path)), new.join(path));
            let made = fs::metadata(&path)?;
            match older {
                Ok(older) if older.is_dir() == made.is_dir() => set(&path, &older, older.mode())?,
                _ if made.is_dir() => set(&path, &root, made.mode() & directory_mode)?,
                _ => set(&path, &root, made.mode() & file_mode)?,
            }
        }
    }
    set(new, &root, root.mode())
}

/// Every file and directory under `root`, each directory before what is in it.
fn entries(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = RefCell::new(Vec::new());
    list(root, &|path, _| {
        entries.borrow_mut().push(path.to_owned());
        true
    })?;
    Ok(entries.into_inner())
}

fn set(path: &Path, owner: &Metadata, mut mode: u32) -> Result<()> {
    let made = fs::metadata(path)?;
    // Only root may give a file away, and only a member may give it to a group.
    let _ = chown(path, Some(owner.uid()), None);
    if made.gid() != owner.gid() && chown(path, None, Some(owner.gid())).is_err() {
        // Another group gets only what everyone had.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    if made.mode() == mode {
        return Ok(());
    }
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}
