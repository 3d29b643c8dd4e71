//! All access to storage: [`Storage`] to list and to read ranges, and [`Staging`] to create and
//! commit. The rest of `io` handles paths only as names.

mod concurrent;
mod file_system;
mod local;
#[cfg(feature = "object-store")]
mod object;
mod output;
#[cfg(unix)]
mod permissions;
mod read_ahead;
mod staging;
mod url;
mod watched;

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_buffer::Buffer;

use self::read_ahead::ReadAhead;
use self::url::split_url;
use crate::error::{Error, Result};

pub(super) use concurrent::concurrently;
pub use file_system::FileSystem;
pub(super) use local::spill;
pub use output::discard_unfinished_outputs;
pub(crate) use output::{Sink, Staging, UNFINISHED_MARKER};
pub(super) use url::normalized;
pub(super) use watched::Watched;

/// How many requests one job has under way in remote storage.
const REQUESTS: usize = 16;

/// Stored bytes that can be read in any order.
pub(crate) trait Source: Send + Sync {
    fn len(&self) -> u64;

    /// Reads a range that lies within [`len`](Self::len).
    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer>;

    /// A number that is another once the file has changed, if the storage tells. A remote file
    /// has it after its first read.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Tells the source why reading its bytes has failed, before a reader turns that into text.
    fn note_failure(&self, _error: &Error) {}

    /// Whether each read may cost a request.
    fn is_remote(&self) -> bool {
        false
    }

    /// Announces the ranges that will be read next, side by side and each from start to end. They
    /// may lie anywhere.
    fn prefetch(&self, _ranges: Vec<Range<u64>>) -> Result<()> {
        Ok(())
    }

    /// Reads a range that the file itself declared, and so may lie anywhere.
    fn read(&self, offset: u64, len: u64) -> Result<Buffer> {
        let inside = offset.checked_add(len).is_some_and(|end| end <= self.len());
        match usize::try_from(len) {
            Ok(len) if inside => self.fetch(offset, len),
            _ => Err(past_the_end(offset, len, self.len())),
        }
    }
}

pub(super) fn past_the_end(offset: u64, len: u64, size: u64) -> Error {
    Error::malformed(format_args!(
        "cut short or damaged: {len} bytes are declared at offset {offset}, and the file has {size}"
    ))
}

impl Source for Buffer {
    fn len(&self) -> u64 {
        Buffer::len(self) as u64
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        Ok(self.slice_with_length(offset as usize, len))
    }
}

/// Reads a range of a [`Source`] from start to end.
pub(super) struct Cursor {
    pub(super) source: Arc<dyn Source>,
    pub(super) range: Range<u64>,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let left = self.range.end.saturating_sub(self.range.start);
        let len = left.min(out.len() as u64);
        let bytes = self.source.read(self.range.start, len);
        let bytes = bytes.map_err(io::Error::other)?;
        out[..bytes.len()].copy_from_slice(&bytes);
        self.range.start += len;
        Ok(bytes.len())
    }
}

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

/// What has a given name.
pub(super) enum Found {
    Nothing,
    /// Anything but a directory.
    Single(Kind),
    /// Everything but directories under it, as relative paths, in no particular order.
    Directory(Vec<(PathBuf, Kind)>),
}

/// Storage where each request is slow, and where directories are only the prefixes of names.
trait Remote: Debug + Send + Sync {
    /// `None` if no file has this name.
    fn size(&self, path: &Path) -> Result<Option<u64>>;

    /// The relative path and the size of each file under `directory`.
    fn list(&self, directory: &Path) -> Result<Vec<(PathBuf, u64)>>;

    /// A source that makes a request for each read.
    fn open(&self, path: &Path, size: u64) -> Result<Box<dyn Source>>;

    #[cfg(feature = "object-store")]
    fn as_objects(&self) -> Option<&object::Objects> {
        None
    }
}

/// Where paths lead: to the storage that the caller gave, or else by their form.
#[derive(Clone, Debug, Default)]
pub(crate) struct Storage(Option<Arc<dyn Remote>>);

impl Storage {
    pub(super) fn of_file_system(file_system: Arc<dyn FileSystem>) -> Self {
        Self(Some(Arc::new(file_system)))
    }

    #[cfg(feature = "object-store")]
    pub(super) fn of_object_store(store: Arc<dyn object_store::ObjectStore>) -> Self {
        Self(Some(Arc::new(object::Objects(store))))
    }

    fn remote(&self, path: &Path) -> Result<Option<Arc<dyn Remote>>> {
        match (&self.0, split_url(path)) {
            (Some(remote), _) => Ok(Some(remote.clone())),
            (None, None) => Ok(None),
            #[cfg(feature = "object-store")]
            (None, Some(url)) if url.is_s3() => Ok(Some(Arc::new(object::Objects::s3(url)?))),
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
            Ok(Arc::new(ReadAhead::new(remote.open(path, size)?)))
        };
        open().map_err(|error| error.in_file(path))
    }

    pub(super) fn read_whole(&self, path: &Path) -> Result<Buffer> {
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
        let read = |file: &PathBuf| self.read_whole(&root.join(file));
        let contents = concurrently(files, self.concurrency(root), read)?;
        object::in_memory(files.iter().zip(contents))
    }

    /// What `enter` refuses by its relative path is left out, with all that is in it.
    pub(super) fn find(&self, path: &Path, enter: &dyn Fn(&Path, Kind) -> bool) -> Result<Found> {
        let found = match self.remote(path).map_err(|error| error.in_file(path))? {
            Some(remote) => find_remote(&*remote, path, enter),
            None => match local::kind(&Path::new(".").join(path)) {
                Some(Kind::Directory) => local::list(path, enter).map(Found::Directory),
                kind => Ok(kind.map_or(Found::Nothing, Found::Single)),
            },
        };
        found.map_err(|error| error.in_file(path))
    }
}

fn find_remote(
    remote: &dyn Remote,
    path: &Path,
    enter: &dyn Fn(&Path, Kind) -> bool,
) -> Result<Found> {
    let size = remote.size(path)?;
    // Some tools stand an empty object in for a directory.
    let mut files = match size {
        Some(1..) => Vec::new(),
        _ => remote.list(path)?,
    };
    if files.is_empty() {
        return Ok(size.map_or(Found::Nothing, |size| Found::Single(Kind::File(size))));
    }
    let above = files.iter().flat_map(|(file, _)| directories_above(file));
    let above = HashSet::<_>::from_iter(above);
    let entered = above
        .into_iter()
        .map(|up| (up.to_owned(), enter(up, Kind::Directory)));
    let entered = HashMap::<_, _>::from_iter(entered);
    files.retain(|(file, size)| {
        (*size > 0 || !entered.contains_key(file))
            && directories_above(file).all(|up| entered[up])
            && enter(file, Kind::File(*size))
    });
    let mut found = Vec::with_capacity(files.len());
    for (file, size) in files {
        // A listing shows the marker `old.parquet/` of an empty directory without its slash.
        if size > 0 || !has_data_suffix(&file) || remote.size(&path.join(&file))?.is_some() {
            found.push((file, Kind::File(size)));
        }
    }
    Ok(Found::Directory(found))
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
    Error::malformed("the file changed while it was being read")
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
    const SUFFIXES: [&str; 7] = ["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc"];
    let suffix = path.extension().unwrap_or_default();
    SUFFIXES.iter().any(|s| suffix.eq_ignore_ascii_case(s))
}
