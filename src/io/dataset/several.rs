//! Several paths as one dataset.

use std::path::{Path, PathBuf, absolute};

use super::Listing;
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::io::store::{has_data_suffix, is_hidden};

impl Listing {
    /// Lists each of `paths` as [`find`](Self::find) does, and keeps their order. Partitions are
    /// the `key=value` directories below the one that holds them all.
    ///
    /// Among several paths, a marker such as `_SUCCESS` is passed over, as it is in a directory.
    ///
    /// # Errors
    ///
    /// As for [`find`](Self::find), or if there is no path, or they are not in the same storage.
    pub fn find_all(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self> {
        let is_marker = |path: &&Path| {
            #[cfg(feature = "pickle-files")]
            if crate::io::pickled::sniff::has_telling_name(path) {
                return false;
            }
            is_hidden(path) && !has_data_suffix(path) && path.is_file()
        };
        let mut paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
        if !paths.iter().all(is_marker) {
            paths.retain(|path| !is_marker(path));
        }
        // A relative path and an absolute one have no directory in common as they are written.
        let is_mixed = options.storage.is_default() && paths.iter().any(|p| p.is_absolute());
        let find = |path: &&Path| match is_mixed && path.is_relative() && !is_url(path) {
            true => Self::find(absolute(path)?, options),
            false => Self::find(path, options),
        };
        let mut found = paths.iter().map(find).collect::<Result<Vec<_>>>()?;
        if found.len() == 1 {
            return Ok(found.swap_remove(0));
        }
        let mut all = Self::new(common_root(&found)?, Vec::<PathBuf>::new());
        for one in found {
            let below = one.root.strip_prefix(&all.root).unwrap_or(&one.root);
            all.files.extend(one.files.iter().map(|f| below.join(f)));
            all.others.extend(one.others.iter().map(|f| below.join(f)));
            all.other_sizes.extend(one.other_sizes);
            all.passed_over.extend(one.passed_over);
            all.sizes.extend(one.sizes);
            all.directories.extend(one.directories);
            all.declared.columns.extend(one.declared.columns);
            all.declared.tables += one.declared.tables;
        }
        Ok(all)
    }
}

fn is_url(path: &Path) -> bool {
    path.to_string_lossy().contains("://")
}

fn common_root(listings: &[Listing]) -> Result<PathBuf> {
    let holds_all = |root: &&Path| listings.iter().all(|one| one.root.starts_with(root));
    let root = (listings.first()).and_then(|first| first.root.ancestors().find(holds_all));
    // Above a URL's bucket there is no directory.
    let has_urls = listings.iter().any(|one| is_url(&one.root));
    let root = root.filter(|root| is_url(root) == has_urls);
    let apart = || Error::invalid_argument("expected one or more paths, all in the same storage");
    root.map(Path::to_owned).ok_or_else(apart)
}
