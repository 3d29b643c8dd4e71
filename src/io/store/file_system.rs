//! Storage that the caller supplies.

use std::fmt::Debug;
use std::io;
use std::ops::Range;

use arrow_buffer::Buffer;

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
