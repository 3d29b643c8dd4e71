//! The machine's own files.
//!
//! A dataset is not listed with `walkdir`. When that follows links, it gives each file twice if one
//! leads above the root, and fails without a name on a hidden link to an unreadable directory.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;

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

    #[cfg(feature = "checkpoint")]
    fn in_place(&self) -> Option<Result<super::Whole>> {
        Some(super::Whole::map(&lock(&self.file)))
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
                kind if !filter(&path, kind) => {}
                Kind::Directory => pending.push((path, above.clone())),
                kind => found.push((path, kind)),
            }
        }
    }
    Ok(found)
}
