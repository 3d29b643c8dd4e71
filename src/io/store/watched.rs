//! Keeping the cause of a failure from a reader that would lose it.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;

use super::{Source, lock};
use crate::error::{Error, Result};

/// Keeps the error of a source whose reader turns errors into text, as the Parquet crate does.
pub(crate) struct Watched {
    source: Arc<dyn Source>,
    failure: Mutex<Option<Error>>,
}

impl Watched {
    pub(crate) fn new(source: Arc<dyn Source>) -> Self {
        let failure = Mutex::new(None);
        Self { source, failure }
    }

    /// The failure of the source if there was one, or else the reader's own `error`.
    pub(crate) fn cause_of(&self, error: Error) -> Error {
        lock(&self.failure).take().unwrap_or(error)
    }
}

impl Source for Watched {
    fn len(&self) -> u64 {
        self.source.len()
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        self.source.fetch(offset, len).map_err(|error| {
            let copy = Error::new(error.kind(), &error);
            *lock(&self.failure) = Some(error);
            copy
        })
    }

    fn note_failure(&self, error: &Error) {
        let mut failure = lock(&self.failure);
        // A failure of the storage is the cause of whatever follows it.
        failure.get_or_insert_with(|| error.clone());
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn prefetch(&self, ranges: Vec<Range<u64>>) -> Result<()> {
        self.source.prefetch(ranges)
    }
}
