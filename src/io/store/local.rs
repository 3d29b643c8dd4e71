//! The machine's own files.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;
use walkdir::{DirEntry, WalkDir};

use super::{Filter, Kind, Source, changed, hash_of, lock};
use crate::error::{Error, Result};

struct LocalFile {
    file: Mutex<File>,
    len: u64,
    version: u64,
}

impl LocalFile {
    fn open(file: File) -> io::Result<Arc<dyn Source>> {
        let metadata = file.metadata()?;
        Ok(Arc::new(Self {
            file: Mutex::new(file),
            len: metadata.len(),
            version: version_of(&metadata),
        }))
    }
}

/// The time of creation, where the system keeps it, tells a replaced file from the original.
fn version_of(metadata: &fs::Metadata) -> u64 {
    let times = (metadata.modified().ok(), metadata.created().ok());
    hash_of((metadata.len(), times))
}

impl Source for LocalFile {
    fn len(&self) -> u64 {
        self.len
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(io::Error::from)?;
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        let read = (&mut *file).take(len as u64).read_to_end(&mut bytes)?;
        // The version is checked after the read, so that no byte of a later version is returned.
        match read == len && version_of(&file.metadata()?) == self.version {
            true => Ok(Buffer::from_vec(bytes)),
            false => Err(changed()),
        }
    }

    fn version(&self) -> Option<u64> {
        Some(self.version)
    }
}

pub(super) fn open(path: &Path) -> Result<Arc<dyn Source>> {
    // The kind is checked before opening, because opening a pipe waits for its writer.
    let found = match fs::metadata(path)? {
        metadata if metadata.is_file() => return Ok(LocalFile::open(File::open(path)?)?),
        metadata if metadata.is_dir() => "a directory",
        _ => "a pipe or a device",
    };
    let message = format_args!("expected a regular file, found {found}");
    Err(Error::invalid_argument(message))
}

/// Copies `bytes` to a temporary file that has no name, to be read in any order.
pub(crate) fn spill(bytes: &mut dyn Read) -> io::Result<Arc<dyn Source>> {
    let failed = |error| io::Error::other(Error::from(error).context("creating a temporary file"));
    let mut file = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile().map_err(failed)?);
    io::copy(bytes, &mut file)?;
    LocalFile::open(file.into_inner()?)
}

/// `None` if nothing has this name.
pub(super) fn kind(path: &Path) -> Option<Kind> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Some(Kind::Directory),
        Ok(metadata) if metadata.is_file() => Some(Kind::File(metadata.len())),
        Ok(_) => Some(Kind::Other),
        Err(_) => fs::symlink_metadata(path).ok().map(|_| Kind::DanglingLink),
    }
}

/// Everything but directories under `root` that `filter` takes, as paths relative to `root` and in
/// no particular order. Links are followed, but not back into a directory that is being listed.
pub(super) fn list(root: &Path, filter: Filter) -> Result<Vec<(PathBuf, Kind)>> {
    let start = Path::new(".").join(root);
    let (mut found, mut ancestors) = (Vec::new(), vec![fs::canonicalize(&start)?]);
    let mut entries = WalkDir::new(&start)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    while let Some(entry) = entries.next() {
        let path = (entry.as_ref()).map_or_else(|e| e.path().unwrap_or(&start), DirEntry::path);
        let relative = path.strip_prefix(&start).unwrap_or(path).to_owned();
        let kind = kind(path).unwrap_or(Kind::Other);
        match (filter(&relative, kind), kind, entry) {
            (is_taken, Kind::Directory, Ok(entry)) => {
                // walkdir sees no loop in a link to a directory above the root, and would list
                // the root's files twice.
                ancestors.truncate(entry.depth());
                match fs::canonicalize(entry.path()) {
                    _ if !is_taken => entries.skip_current_dir(),
                    Ok(real) if ancestors.contains(&real) => entries.skip_current_dir(),
                    real => ancestors.push(real?),
                }
            }
            (is_taken, Kind::Directory, Err(error)) => {
                if let Some(error) = error.into_io_error()
                    && (is_taken || relative.as_os_str().is_empty())
                {
                    return Err(Error::from(error).in_file(root.join(relative)));
                }
            }
            (true, ..) => found.push((relative, kind)),
            (false, ..) => {}
        }
    }
    Ok(found)
}
