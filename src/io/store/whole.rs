//! All the bytes of a file at once, for formats that can only be read in place.
//!
//! A small file is in memory. A large one is mapped, if need be from a temporary copy, and its pages
//! are given back as reading goes on.

use std::fs::File;
use std::io::{self, Write};
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;

use super::Source;
use crate::checkpoint::Contents;
use crate::error::{Error, Result};

/// A smaller local file is read, which is quicker than mapping it.
const LEAST_MAPPED: u64 = 4 << 20;
/// More bytes than this go to a temporary file.
const MOST_IN_MEMORY: usize = 16 << 20;
/// Mapped pages are given back each time that this much has been read.
const MOST_RESIDENT: usize = 16 << 20;

/// Some or all bytes of a file. Clones and slices share them.
#[derive(Clone)]
pub(crate) struct Whole {
    bytes: Buffer,
    map: Option<Arc<Map>>,
}

struct Map {
    contents: Contents,
    /// The bytes read since pages were last given back.
    read: AtomicUsize,
}

impl Whole {
    /// The file must not change while the result lives.
    pub(crate) fn of(source: &dyn Source) -> Result<Self> {
        if source.len() < LEAST_MAPPED {
            return source.head(u64::MAX).map(Self::from);
        }
        if let Some(whole) = source.in_place() {
            return whole;
        }
        let mut spool = Spool::default();
        for offset in (0..source.len()).step_by(MOST_IN_MEMORY / 2) {
            let len = (source.len() - offset).min(MOST_IN_MEMORY as u64 / 2);
            spool.push(&source.read(offset, len)?)?;
        }
        spool.finish()
    }

    pub(super) fn map(file: &File) -> Result<Self> {
        let contents = Contents::of_file(file)?;
        Ok(Self {
            bytes: bytes::Bytes::from_owner(contents.clone()).into(),
            map: Some(Arc::new(Map {
                contents,
                read: AtomicUsize::new(0),
            })),
        })
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Self {
        Self {
            bytes: self.bytes.slice_with_length(range.start, range.len()),
            map: self.map.clone(),
        }
    }

    /// The slice that has the address of `part`, if that lies within these bytes.
    pub(crate) fn share(&self, part: &[u8]) -> Option<Self> {
        let start = (part.as_ptr().addr()).checked_sub(self.as_ptr().addr())?;
        (start + part.len() <= self.bytes.len()).then(|| self.slice(start..start + part.len()))
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.bytes
    }

    /// The bytes as a checkpoint takes them.
    pub(crate) fn into_contents(self) -> Contents {
        match &self.map {
            Some(map) if map.contents.as_ref().len() == self.bytes.len() => map.contents.clone(),
            _ => Contents::Memory(Arc::new(self)),
        }
    }

    /// `array`, or a copy of its rows if it has bytes of a mapping. A batch can outlive its file.
    pub(crate) fn detached(&self, array: ArrayRef) -> Result<ArrayRef> {
        fn any_buffer(data: &ArrayData, test: &dyn Fn(&Buffer) -> bool) -> bool {
            let mut own = data
                .buffers()
                .iter()
                .chain(data.nulls().map(|nulls| nulls.buffer()));
            own.any(test)
                || data
                    .child_data()
                    .iter()
                    .any(|child| any_buffer(child, test))
        }
        /// `copy` has shared with its original only the values of dictionaries and the bytes of views.
        fn own(copy: ArrayData, is_mapped: &dyn Fn(&Buffer) -> bool) -> Result<ArrayData> {
            if !any_buffer(&copy, is_mapped) {
                return Ok(copy);
            }
            let fresh = |buffer: &Buffer| Buffer::from(buffer.as_slice());
            let buffers = copy.buffers().iter().map(fresh).collect();
            let children = copy.child_data().iter().map(|c| own(c.clone(), is_mapped));
            let children = children.collect::<Result<_>>()?;
            let nulls = copy.nulls().map(|nulls| nulls.iter().collect());
            let data = copy.into_builder().buffers(buffers).child_data(children);
            Ok(data.nulls(nulls).build()?)
        }
        let Some(map) = &self.map else {
            return Ok(array);
        };
        let (mapped, data) = (map.contents.as_ref().as_ptr_range(), array.to_data());
        let is_mapped = |buffer: &Buffer| mapped.contains(&buffer.as_ptr());
        if !any_buffer(&data, &is_mapped) {
            return Ok(array);
        }
        let mut copy = MutableArrayData::new(vec![&data], false, data.len());
        copy.try_extend(0, 0, data.len())?;
        own(copy.freeze(), &is_mapped).map(make_array)
    }

    /// Says that about this many more bytes have been read, and are not needed again soon.
    pub(crate) fn note_read(&self, bytes: usize) {
        if let Some(map) = &self.map
            && map.read.fetch_add(bytes, Relaxed).saturating_add(bytes) >= MOST_RESIDENT
        {
            map.read.store(0, Relaxed);
            map.contents.release();
        }
    }

    /// What keeping the bytes counts as, in memory. A mapping takes none, but may hold on to a
    /// temporary file.
    pub(crate) fn footprint(&self) -> usize {
        match self.map {
            Some(_) => self.bytes.len() / 16,
            None => self.bytes.len(),
        }
    }
}

impl<T: Into<Buffer>> From<T> for Whole {
    fn from(bytes: T) -> Self {
        Self {
            bytes: bytes.into(),
            map: None,
        }
    }
}

impl Deref for Whole {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// These bytes as a file of their own.
pub(crate) struct WholeSource(pub(crate) Whole);

impl Source for WholeSource {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        self.0.bytes.fetch(offset, len)
    }

    fn in_place(&self) -> Option<Result<Whole>> {
        Some(Ok(self.0.clone()))
    }
}

/// Collects bytes in memory, or once they are many in a temporary file that has no name.
#[derive(Default)]
pub(crate) struct Spool {
    pending: Vec<u8>,
    file: Option<File>,
}

impl Spool {
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.file.is_none() && self.pending.len() + bytes.len() <= MOST_IN_MEMORY {
            self.pending.extend_from_slice(bytes);
            return Ok(());
        }
        let mut write = || -> io::Result<()> {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?),
            };
            file.write_all(&std::mem::take(&mut self.pending))?;
            file.write_all(bytes)
        };
        write().map_err(|error| Error::from(error).context("writing a temporary file"))
    }

    pub(crate) fn finish(self) -> Result<Whole> {
        match &self.file {
            Some(file) => Whole::map(file),
            None => Ok(Buffer::from_vec(self.pending).into()),
        }
    }
}
