//! All access to storage: [`Storage`] to list and to read ranges, and [`Staging`] to create and
//! commit. The rest of `io` handles paths only as names.

mod concurrent;
mod file_system;
mod local;
mod local_output;
#[cfg(feature = "object-store")]
mod object;
mod output;
#[cfg(unix)]
mod permissions;
mod read_ahead;
mod remote;
mod source;
mod url;
#[cfg(feature = "checkpoint")]
#[cfg_attr(not(feature = "pickle-files"), allow(dead_code))]
mod whole;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_buffer::Buffer;

use self::read_ahead::RemoteFile;
use self::remote::Remote;
use self::url::split_url;
use super::Format;
use crate::error::{Error, ErrorKind, Result};

pub(super) use concurrent::concurrently;
pub use file_system::FileSystem;
pub(super) use local::spill;
pub use output::discard_unfinished_outputs;
pub(crate) use output::{Sink, Staging, UNFINISHED_MARKER};
pub(crate) use source::Source;
pub(super) use source::{Cursor, buffered, past_the_end};
pub(super) use url::normalized;
#[cfg(feature = "pickle-files")]
pub(crate) use whole::{Spool, WholeSource};
#[cfg(feature = "checkpoint")]
pub(crate) use {source::SourceReader, whole::Whole};

/// How many requests one job has under way in remote storage.
const REQUESTS: usize = 16;

/// What a path leads to, through any links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// With its size.
    File(u64),
    Directory,
    /// A link to nothing.
    DanglingLink,
    /// A pipe or a device.
    Other,
}

impl Kind {
    pub(super) fn size(self) -> u64 {
        match self {
            Self::File(size) => size,
            Self::Directory | Self::DanglingLink | Self::Other => 0,
        }
    }
}

/// What was found at a path.
pub(super) enum Found {
    Nothing,
    /// Anything but a directory.
    Single(Kind),
    /// Everything but directories under it, as relative paths, in no particular order.
    Directory(Vec<(PathBuf, Kind)>),
}

/// Decides, by its relative path, whether a listing takes a file or enters a directory.
type Filter<'a> = &'a dyn Fn(&Path, Kind) -> bool;

/// The storage that the caller gave. Without one, a path is an address or a local path.
#[derive(Clone, Debug, Default)]
pub(crate) struct Storage(Option<Remote>);

impl Storage {
    pub(super) fn of_file_system(file_system: Arc<dyn FileSystem>) -> Self {
        Self(Some(Remote::FileSystem(file_system)))
    }

    #[cfg(feature = "object-store")]
    pub(super) fn of_object_store(store: Arc<dyn object_store::ObjectStore>) -> Self {
        Self(Some(Remote::Objects(store)))
    }

    /// Whether the caller gave none.
    pub(super) fn is_default(&self) -> bool {
        self.0.is_none()
    }

    /// `None` if `path` is local.
    fn remote(&self, path: &Path) -> Result<Option<Remote>> {
        match (&self.0, split_url(path)) {
            (Some(_), _) | (None, None) => Ok(self.0.clone()),
            #[cfg(feature = "object-store")]
            (None, Some(url)) if let Some(service) = url.service() => {
                let client = object::client(service, url)?;
                Ok(Some(match service {
                    url::Service::Web => Remote::Web(client),
                    _ => Remote::Objects(client),
                }))
            }
            (None, Some(url)) => Err(url.unsupported()),
        }
    }

    /// How many files like `path` are worth opening at once.
    pub(super) fn concurrency(&self, path: &Path) -> usize {
        match self.0.is_some() || split_url(path).is_some() {
            true => REQUESTS,
            false => 1,
        }
    }

    /// Opens a file. Knowing its `size` saves a request.
    pub(crate) fn open(&self, path: &Path, size: Option<u64>) -> Result<Arc<dyn Source>> {
        let open = || -> Result<Arc<dyn Source>> {
            let path = &*normalized(path)?;
            let Some(remote) = self.remote(path)? else {
                return local::open(path);
            };
            let size = match size {
                Some(size) => size,
                None => remote.size(path)?.ok_or_else(not_found)?,
            };
            Ok(Arc::new(RemoteFile::new(remote, path, size)))
        };
        open().map_err(|error| error.in_file(path))
    }

    pub(crate) fn read_whole(&self, path: &Path) -> Result<Buffer> {
        let source = self.open(path, None)?;
        (source.read(0, source.len())).map_err(|error| error.in_file(path))
    }

    /// A store in memory that has these files of the directory `root`.
    #[cfg(feature = "delta")]
    pub(super) fn load(
        &self,
        root: &Path,
        files: &[PathBuf],
    ) -> Result<Arc<dyn object_store::ObjectStore>> {
        let store = Arc::new(object_store::memory::InMemory::new());
        concurrently(files, self.concurrency(root), |file| {
            let bytes = self.read_whole(&root.join(file))?;
            object::put(&*store, &object::key(file)?, bytes.into(), true)
        })?;
        Ok(store)
    }

    /// Looks `path` up. If it is a directory, lists the files under it that `filter` takes.
    pub(super) fn find(&self, path: &Path, filter: Filter) -> Result<Found> {
        let found = self.remote(path).and_then(|remote| match remote {
            Some(remote) => remote.find(path, filter),
            None => match local::kind(&Path::new(".").join(path)) {
                Some(Kind::Directory) => local::list(path, filter).map(Found::Directory),
                kind => Ok(kind.map_or(Found::Nothing, Found::Single)),
            },
        });
        found.map_err(|error| error.in_file(path))
    }
}

/// The directories that a relative path passes through, innermost first.
pub(super) fn directories_above(file: &Path) -> impl Iterator<Item = &Path> {
    let above = file.ancestors().skip(1);
    above.filter(|up| !up.as_os_str().is_empty())
}

pub(super) fn not_found() -> Error {
    std::io::Error::new(std::io::ErrorKind::NotFound, "no such file or directory").into()
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn changed() -> Error {
    let cause = std::io::Error::other("the file changed while it was being read");
    Error::from_source(ErrorKind::Malformed, cause)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether dataset readers, here and in pyarrow and Spark, pass over a file of this name.
pub(super) fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

/// Whether a file of this name claims to hold record batches.
pub(crate) fn has_data_suffix(path: &Path) -> bool {
    Format::from_suffix(path).is_some_and(|format| format != Format::JsonLines)
}
