//! The bytes of a checkpoint file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::error::Result;

/// A mapped file or the caller's buffer. Clones share it.
#[derive(Clone)]
pub(super) enum Contents {
    Mapped(Arc<Mmap>),
    Memory(Arc<dyn AsRef<[u8]> + Send + Sync>),
}

impl Contents {
    #[allow(unsafe_code)]
    pub(super) fn map(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return Err(crate::Error::invalid_argument(
                "a checkpoint must be a regular file",
            ));
        }
        // SAFETY: the mapping is read-only. That no one changes the file while it is open cannot
        // be enforced, and is a documented condition of `Checkpoint::open`. The pickle, whose
        // text is validated once and then trusted, is copied out and does not depend on it.
        Ok(Self::Mapped(Arc::new(unsafe { Mmap::map(&file) }?)))
    }

    /// Stops the pages that were read from counting as this process's memory.
    #[allow(unsafe_code)]
    pub(super) fn release(&self) {
        #[cfg(unix)]
        if let Self::Mapped(map) = self {
            // SAFETY: the mapping is a shared, read-only one of a file, so a dropped page comes
            // back with the same bytes when it is next read. Failing to drop it is harmless.
            _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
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
