//! Listing the files that a dataset passes over.

use std::path::{Path, PathBuf};

use super::Listing;
use super::glob::{Glob, has_wildcard};
use crate::error::Result;
use crate::io::ReadOptions;
use crate::io::store::{Found, Kind, normalized};

impl Listing {
    /// The files that `path` covers and that this listing of it leaves out, because a name on the
    /// way starts with `.` or `_`. They are relative to the root. Git's history is left out.
    pub(crate) fn hidden_files(&self, path: &Path, options: &ReadOptions) -> Result<Vec<PathBuf>> {
        let is_git = |path: &Path, kind| kind == Kind::Directory && path.ends_with(".git/objects");
        let (path, storage) = (&*normalized(path)?, &options.storage);
        let found = match storage.find(path, &|path, kind| !is_git(path, kind))? {
            Found::Nothing if has_wildcard(path) => {
                let glob = Glob::new(path.strip_prefix(&self.root).unwrap_or(path))?;
                storage.find(&self.root, &|path, kind| {
                    let may_continue = kind == Kind::Directory && glob.may_continue(path);
                    !is_git(path, kind) && (glob.covers(path) || may_continue)
                })?
            }
            found => found,
        };
        let Found::Directory(found) = found else {
            return Ok(Vec::new());
        };
        let listed = foldhash::HashSet::from_iter(self.files.iter().chain(&self.others));
        let files = found.into_iter().map(|(file, _)| file);
        let mut hidden = Vec::from_iter(files.filter(|file| !listed.contains(file)));
        hidden.sort();
        Ok(hidden)
    }
}
