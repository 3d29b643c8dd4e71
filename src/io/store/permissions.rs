//! The permissions of an output that replaces another: nobody gains access by the replacement.

use std::fs::{self, Metadata, Permissions};
use std::io::Result;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use walkdir::WalkDir;

/// Gives `new` the owner, the group and the mode of `old`. In a directory, what has no namesake in
/// `old` gets no permission that one of the older files, or directories, lacked.
pub(super) fn inherit(new: &Path, old: &Path) -> Result<()> {
    let root = fs::metadata(old)?;
    let (mut file_mode, mut directory_mode) = (0o7777, 0o7777);
    let older = WalkDir::new(old)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    for older in older.flatten().flat_map(|entry| entry.metadata()) {
        match older.is_dir() {
            true => directory_mode &= older.mode(),
            false => file_mode &= older.mode(),
        }
    }
    // A directory comes after what is in it, since its mode may then forbid changes.
    for entry in WalkDir::new(new).min_depth(1).contents_first(true) {
        let entry = entry?;
        let (path, made) = (entry.path(), entry.metadata()?);
        match fs::metadata(old.join(path.strip_prefix(new).unwrap_or(path))) {
            Ok(older) if older.is_dir() == made.is_dir() => set(path, &older, older.mode())?,
            _ if made.is_dir() => set(path, &root, made.mode() & directory_mode)?,
            _ => set(path, &root, made.mode() & file_mode)?,
        }
    }
    set(new, &root, root.mode())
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
    fs::set_permissions(path, Permissions::from_mode(mode))
}
