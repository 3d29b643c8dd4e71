//! The bytes of one file, wherever it is stored.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;

use crate::error::{Error, Result};

/// Stored bytes that can be read in any order.
pub(crate) trait Source: Send + Sync {
    fn len(&self) -> u64;

    /// Reads a range that lies within [`len`](Self::len).
    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer>;

    /// A number that changes when the file does, if the storage reports one. A remote file has
    /// it after its first read.
    fn version(&self) -> Option<u64> {
        None
    }

    /// Whether each read may cost a request.
    fn is_remote(&self) -> bool {
        false
    }

    /// All bytes without a copy, if the storage can give them so.
    #[cfg(feature = "checkpoint")]
    fn in_place(&self) -> Option<Result<super::Whole>> {
        None
    }

    /// Announces the ranges that will be read next, in turns and each from start to end. A range
    /// that lies outside the file is ignored.
    fn prefetch(&self, _ranges: Vec<Range<u64>>) -> Result<()> {
        Ok(())
    }

    /// Reads a range that comes from the file's own metadata, and fails if it lies outside the file.
    fn read(&self, offset: u64, len: u64) -> Result<Buffer> {
        let inside = offset.checked_add(len).is_some_and(|end| end <= self.len());
        match usize::try_from(len) {
            Ok(len) if inside => self.fetch(offset, len),
            _ => Err(past_the_end(offset, len, self.len())),
        }
    }

    /// The first `len` bytes, or all if there are fewer.
    fn head(&self, len: u64) -> Result<Buffer> {
        self.read(0, self.len().min(len))
    }

    /// The last `len` bytes, or all if there are fewer.
    fn tail(&self, len: u64) -> Result<Buffer> {
        self.read(self.len().saturating_sub(len), self.len().min(len))
    }
}

pub(in crate::io) fn past_the_end(offset: u64, len: u64, size: u64) -> Error {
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
pub(in crate::io) struct Cursor {
    pub(in crate::io) source: Arc<dyn Source>,
    range: Range<u64>,
}

/// Reads `range` of `source`, at least `capacity` bytes at a time.
pub(in crate::io) fn buffered(
    source: &Arc<dyn Source>,
    range: Range<u64>,
    capacity: usize,
) -> BufReader<Cursor> {
    let source = source.clone();
    BufReader::with_capacity(capacity, Cursor { source, range })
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

/// A [`Source`] as a file with a position.
#[cfg(feature = "checkpoint")]
pub(crate) struct SourceReader<'a>(&'a dyn Source, u64);

#[cfg(feature = "checkpoint")]
impl<'a> SourceReader<'a> {
    pub(crate) fn new(source: &'a dyn Source) -> Self {
        Self(source, 0)
    }
}

#[cfg(feature = "checkpoint")]
impl Read for SourceReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let start = self.1.min(self.0.len());
        let len = (self.0.len() - start).min(out.len() as u64);
        let bytes = self.0.read(start, len).map_err(io::Error::other)?;
        out[..bytes.len()].copy_from_slice(&bytes);
        self.1 += len;
        Ok(bytes.len())
    }
}

#[cfg(feature = "checkpoint")]
impl io::Seek for SourceReader<'_> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let position = match to {
            io::SeekFrom::Start(position) => Some(position),
            io::SeekFrom::End(step) => self.0.len().checked_add_signed(step),
            io::SeekFrom::Current(step) => self.1.checked_add_signed(step),
        };
        self.1 = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.1)
    }
}
