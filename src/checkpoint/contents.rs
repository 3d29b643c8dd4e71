//! The bytes of a file that is read in place.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::error::Result;

/// A mapped file or the caller's buffer. Clones share it.
#[derive(Clone)]
pub(crate) enum Contents {
    Mapped(Arc<Mmap>),
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl Contents {
    pub(crate) fn map(path: &Path) -> Result<Self> {
        if path.to_string_lossy().contains("://") && !path.exists() {
            return Err(crate::Error::unsupported(
                "this takes only a local file, and Input::open also a checkpoint in a store",
            ));
        }
        Self::of_file(&File::open(path)?)
    }

    #[allow(unsafe_code)]
    pub(crate) fn of_file(file: &File) -> Result<Self> {
        if !file.metadata()?.is_file() {
            return Err(crate::Error::invalid_argument(
                "a checkpoint must be a regular file",
            ));
        }
        // SAFETY: the mapping is read-only. That no one changes the file while it is open cannot
        // be enforced, and is a documented condition of `Checkpoint::open`, of
        // `ManifestGroup::open` and of reading pickle files. A checkpoint lives long, so its pickle, whose text is validated
        // once and then trusted, is copied out.
        Ok(Self::Mapped(Arc::new(unsafe { Mmap::map(file) }?)))
    }

    /// Stops the pages that were read from counting as this process's memory.
    pub(crate) fn release(&self) {
        self.release_range(0..usize::MAX);
    }

    /// As [`release`](Self::release), for as much of `range` as lies in the file.
    #[allow(unsafe_code)]
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub(crate) fn release_range(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Self::Mapped(map) = self
            && let Some(len @ 1..) = range.end.min(map.len()).checked_sub(range.start)
        {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: the mapping is a shared, read-only one of a file, so a dropped page comes
            // back with the same bytes when it is next read. The range lies within the mapping.
            _ = unsafe { map.unchecked_advise_range(advice, range.start, len) };
        }
    }
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Memory(bytes) => (**bytes).as_ref(),
        }
    }
}
