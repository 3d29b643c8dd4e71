//! Storage where each request is slow, and where directories are only the prefixes of names.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::Arc;

use arrow_buffer::Buffer;

#[cfg(feature = "object-store")]
use super::object;
use super::{FileSystem, Filter, Found, Kind, directories_above, has_data_suffix};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum Remote {
    FileSystem(Arc<dyn FileSystem>),
    #[cfg(feature = "object-store")]
    Objects(Arc<dyn object_store::ObjectStore>),
    /// One file on a web server, whatever the path.
    #[cfg(feature = "object-store")]
    Web(Arc<dyn object_store::ObjectStore>),
}

/// The answer to a read.
pub(super) struct Fetched {
    pub(super) bytes: Buffer,
    /// The size of the whole file, if the storage reports it.
    pub(super) size: Option<u64>,
    pub(super) version: Option<u64>,
}

impl Remote {
    /// `None` if no file has this name.
    pub(super) fn size(&self, path: &Path) -> Result<Option<u64>> {
        match self {
            Self::FileSystem(files) => Ok(files.size(&path_text(path)?)?),
            #[cfg(feature = "object-store")]
            Self::Objects(store) => object::size(&**store, path),
            #[cfg(feature = "object-store")]
            Self::Web(_) if path_text(path)?.ends_with('/') => Err(object::web::cannot_list()),
            #[cfg(feature = "object-store")]
            Self::Web(file) => object::web::size(&**file),
        }
    }

    /// The relative path and the size of each file under `directory`.
    fn list(&self, directory: &Path) -> Result<Vec<(PathBuf, u64)>> {
        let files = match self {
            Self::FileSystem(files) => files.list(&path_text(directory)?)?,
            #[cfg(feature = "object-store")]
            Self::Objects(store) => object::list(&**store, directory)?,
            #[cfg(feature = "object-store")]
            Self::Web(_) if path_text(directory)?.contains('*') => {
                return Err(object::web::cannot_list());
            }
            #[cfg(feature = "object-store")]
            Self::Web(_) => return Err(super::not_found()),
        };
        Ok(files
            .into_iter()
            .map(|(f, size)| (f.into(), size))
            .collect())
    }

    pub(super) fn read(&self, path: &Path, range: Range<u64>) -> Result<Fetched> {
        match self {
            Self::FileSystem(files) => Ok(Fetched {
                bytes: files.read(&path_text(path)?, range)?,
                size: None,
                version: None,
            }),
            #[cfg(feature = "object-store")]
            Self::Objects(store) => object::read(&**store, path, range),
            #[cfg(feature = "object-store")]
            Self::Web(file) => object::read(&**file, Path::new(""), range),
        }
    }

    pub(super) fn find(&self, path: &Path, filter: Filter) -> Result<Found> {
        let size = self.size(path)?;
        // Some tools write an empty object to mark a directory.
        let files = match size {
            Some(1..) => Vec::new(),
            _ => self.list(path)?,
        };
        if files.is_empty() {
            return Ok(size.map_or(Found::Nothing, |size| Found::Single(Kind::File(size))));
        }
        let above = files.iter().flat_map(|(file, _)| directories_above(file));
        let above = HashSet::<_>::from_iter(above).into_iter();
        let entered = HashMap::<_, _>::from_iter(above.map(|up| (up, filter(up, Kind::Directory))));
        let mut found = Vec::new();
        for (file, size) in &files {
            let is_taken = (*size > 0 || !entered.contains_key(file.as_path()))
                && directories_above(file).all(|up| entered[up])
                && filter(file, Kind::File(*size));
            // A listing shows the marker `old.parquet/` of an empty directory without its slash.
            let may_be_marker = *size == 0 && has_data_suffix(file);
            if is_taken && (!may_be_marker || self.size(&path.join(file))?.is_some()) {
                found.push((file.clone(), Kind::File(*size)));
            }
        }
        Ok(Found::Directory(found))
    }
}

pub(super) fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().map(|text| text.replace(MAIN_SEPARATOR, "/"));
    text.ok_or_else(|| Error::invalid_argument("the path is not UTF-8"))
}
