//! All access to storage: [`list`], [`open`] for ranged reads, and [`Staging`] to create and commit.
//! The rest of `io` handles paths only as names.

mod staging;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_buffer::Buffer;

use crate::error::{Error, Result};

pub use staging::discard_unfinished_outputs;
pub(super) use staging::{Sink, Staging};

/// Stored bytes that can be read in any order.
pub(crate) trait Source: Send + Sync {
    fn len(&self) -> u64;

    /// Reads a range that lies within [`len`](Self::len).
    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer>;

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

struct LocalFile {
    file: Mutex<File>,
    len: u64,
}

impl Source for LocalFile {
    fn len(&self) -> u64 {
        self.len
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(io::Error::from)?;
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        match (&mut *file).take(len as u64).read_to_end(&mut bytes)? == len {
            true => Ok(Buffer::from_vec(bytes)),
            false => Err(Error::malformed("the file shrank while it was being read")),
        }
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

pub(super) fn open(path: &Path) -> Result<Arc<dyn Source>> {
    let open = || -> Result<Arc<dyn Source>> {
        // Asked before opening, because opening a pipe waits for its writer.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            let found = match metadata.is_dir() {
                true => "a directory",
                false => "a pipe or a device",
            };
            let message = format_args!("expected a regular file, found {found}");
            return Err(Error::invalid_argument(message));
        }
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        let file = Mutex::new(file);
        Ok(Arc::new(LocalFile { file, len }))
    };
    open().map_err(|error| error.in_file(path))
}

/// Copies `bytes` to a temporary file that has no name, to be read in any order.
pub(super) fn spill(bytes: &mut dyn Read) -> Result<Arc<dyn Source>> {
    let file = tempfile::tempfile();
    let file = file.map_err(|error| Error::from(error).context("creating a temporary file"))?;
    let mut file = io::BufWriter::with_capacity(1 << 20, file);
    let len = io::copy(bytes, &mut file)?;
    let file = Mutex::new(file.into_inner().map_err(io::Error::from)?);
    Ok(Arc::new(LocalFile { file, len }))
}

/// What a path leads to, through any links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    File,
    Directory,
    /// A pipe, a device, or a link to nothing.
    Other,
}

/// `None` if nothing has this name.
pub(super) fn kind(path: &Path) -> Option<Kind> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Some(Kind::Directory),
        Ok(metadata) if metadata.is_file() => Some(Kind::File),
        _ => fs::symlink_metadata(path).ok().map(|_| Kind::Other),
    }
}

/// Everything but directories under `root`, as paths relative to it, in no particular order.
/// What `enter` refuses by its relative path is left out, with all that is in it.
pub(super) fn list(
    root: &Path,
    enter: &dyn Fn(&Path, Kind) -> bool,
) -> Result<Vec<(PathBuf, Kind)>> {
    let mut found = Vec::new();
    // Each directory comes with the real paths of those above it, so that a link cannot loop.
    let mut pending = vec![(PathBuf::new(), Vec::new())];
    while let Some((relative, mut above)) = pending.pop() {
        let directory = Path::new(".").join(root).join(&relative);
        let failed = |error: io::Error| Error::from(error).in_file(root.join(&relative));
        let real = fs::canonicalize(&directory).map_err(failed)?;
        if above.contains(&real) {
            continue;
        }
        above.push(real);
        for entry in fs::read_dir(&directory).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let path = relative.join(entry.file_name());
            match kind(&entry.path()).unwrap_or(Kind::Other) {
                kind if !enter(&path, kind) => {}
                Kind::Directory => pending.push((path, above.clone())),
                kind => found.push((path, kind)),
            }
        }
    }
    Ok(found)
}

/// Whether dataset readers, here and in pyarrow and Spark, pass over a file of this name.
pub(super) fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    matches!(name.as_encoded_bytes().first(), Some(b'.' | b'_'))
}

/// Whether a file of this name claims to hold record batches.
pub(super) fn has_data_suffix(path: &Path) -> bool {
    const SUFFIXES: [&str; 7] = ["parquet", "parq", "pq", "arrow", "arrows", "feather", "ipc"];
    let suffix = path.extension().unwrap_or_default();
    SUFFIXES.iter().any(|s| suffix.eq_ignore_ascii_case(s))
}
