//! Storage that the caller supplies.

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::sync::Arc;

use arrow_buffer::Buffer;

use super::{Remote, Source};
use crate::error::{Error, Result};

/// Files to read from somewhere else, for
/// [`ReadOptions::with_file_system`](crate::io::ReadOptions::with_file_system).
///
/// A path is the one that the reader was given, or that one with more names joined to it by `/`.
/// Calls are taken to be slow: reads are few and large, and several threads call at once while the
/// reader's own thread waits for them.
///
/// ```
/// use std::{collections::HashMap, io, ops::Range, sync::Arc};
///
/// use arrow_buffer::Buffer;
/// use arrow_pickle::io::{Dataset, FileSystem, ReadOptions};
///
/// #[derive(Debug)]
/// struct Memory(HashMap<&'static str, Buffer>);
///
/// impl FileSystem for Memory {
///     fn size(&self, path: &str) -> io::Result<Option<u64>> {
///         Ok(self.0.get(path).map(|file| file.len() as u64))
///     }
///
///     fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
///         let below = self.0.iter().filter_map(|(path, file)| {
///             let relative = path.strip_prefix(directory)?.strip_prefix('/')?;
///             Some((relative.to_owned(), file.len() as u64))
///         });
///         Ok(below.collect())
///     }
///
///     fn read(&self, path: &str, range: Range<u64>) -> io::Result<Buffer> {
///         let file = self.0.get(path).ok_or(io::ErrorKind::NotFound)?;
///         Ok(file.slice_with_length(range.start as usize, (range.end - range.start) as usize))
///     }
/// }
///
/// let file = std::fs::read("tests/data/corpus/ray/ipc_file/data.arrow")?;
/// let memory = Memory(HashMap::from([("runs/day=1/a.arrow", file.into())]));
/// let dataset = Dataset::open("runs", &ReadOptions::new().with_file_system(Arc::new(memory)))?;
/// assert_eq!(dataset.partition_columns(), ["day"]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub trait FileSystem: Debug + Send + Sync {
    /// The size of the file at `path`, or `None` if that is a directory or nothing.
    ///
    /// # Errors
    ///
    /// If the storage fails.
    fn size(&self, path: &str) -> io::Result<Option<u64>>;

    /// Every file under `directory`, at any depth and in any order: its path relative to
    /// `directory`, and its size. There are none if that is not a directory.
    ///
    /// # Errors
    ///
    /// If the storage fails.
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>>;

    /// The bytes of a range, which is not empty and lies within the size that was reported.
    ///
    /// # Errors
    ///
    /// If the storage fails.
    fn read(&self, path: &str, range: Range<u64>) -> io::Result<Buffer>;
}

pub(super) fn path_text(path: &Path) -> Result<String> {
    let text = path.to_str().map(|text| text.replace(MAIN_SEPARATOR, "/"));
    text.ok_or_else(|| Error::invalid_argument("the path is not UTF-8"))
}

impl Remote for Arc<dyn FileSystem> {
    fn size(&self, path: &Path) -> Result<Option<u64>> {
        Ok(FileSystem::size(&**self, &path_text(path)?)?)
    }

    fn list(&self, directory: &Path) -> Result<Vec<(PathBuf, u64)>> {
        let files = FileSystem::list(&**self, &path_text(directory)?)?.into_iter();
        Ok(files.map(|(file, size)| (file.into(), size)).collect())
    }

    fn open(&self, path: &Path, size: u64) -> Result<Box<dyn Source>> {
        Ok(Box::new(File {
            file_system: self.clone(),
            path: path_text(path)?,
            size,
        }))
    }
}

struct File {
    file_system: Arc<dyn FileSystem>,
    path: String,
    size: u64,
}

impl Source for File {
    fn len(&self) -> u64 {
        self.size
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        let range = offset..offset + len as u64;
        Ok(self.file_system.read(&self.path, range)?)
    }
}
