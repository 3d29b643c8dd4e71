//! The grid of an array's chunks, at 12 bytes each.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_CHUNKS;
use crate::tensor::{Dims, Offsets, c_strides, element_count};

/// Where the bytes of one chunk are. They are its elements in C order, uncompressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chunk<'a> {
    /// A range of a file.
    Reference {
        /// A path or a URL. Only local files can be read here.
        path: &'a str,
        /// The first byte.
        offset: u64,
        /// The number of bytes.
        length: u64,
    },
    /// Bytes that the array itself holds.
    Inline(&'a [u8]),
    /// No bytes: every element is the fill value.
    Missing,
}

/// What entries point into.
#[derive(Debug)]
pub(super) enum Source {
    /// A file, and its size when it was indexed, if it was indexed here.
    File(Box<str>, Option<u64>),
    Inline(Box<[u8]>),
}

/// One chunk. Its length is not stored, because all chunks of an array have the same.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub(super) struct Entry {
    pub(super) offset: u64,
    source: u32,
}

impl Entry {
    pub(super) const MISSING: Self = Self {
        offset: 0,
        source: u32::MAX,
    };

    pub(super) fn is_missing(self) -> bool {
        self.source == u32::MAX
    }

    /// The entry for another offset in the same file.
    pub(super) fn at(self, offset: u64) -> Self {
        Self { offset, ..self }
    }
}

/// The chunks in a grid of this shape, if they are not too many.
pub(super) fn chunk_count(shape: &[usize]) -> Result<usize> {
    let count = element_count(shape, 1)?;
    if count <= MAX_CHUNKS {
        return Ok(count);
    }
    let message = format_args!("{count} chunks; a virtual array may have {MAX_CHUNKS}");
    Err(Error::new(ErrorKind::Limit, message))
}

/// Entries in C order, and their sources.
#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) entries: Vec<Entry>,
    sources: Vec<Arc<Source>>,
    /// The start of each file that a [`Chunk`] has named, so that its path is kept once.
    files: HashMap<Box<str>, Entry>,
}

impl Table {
    fn add(&mut self, source: Arc<Source>) -> Entry {
        self.sources.push(source);
        Entry {
            offset: 0,
            source: (self.sources.len() - 1) as u32,
        }
    }

    /// The entry for the start of a file that has just been indexed.
    pub(super) fn add_file(&mut self, path: &str, size: u64) -> Entry {
        self.add(Arc::new(Source::File(path.into(), Some(size))))
    }

    /// The entry for `chunk`, which must have `chunk_bytes` bytes.
    pub(super) fn entry(&mut self, chunk: Chunk<'_>, chunk_bytes: usize) -> Result<Entry> {
        let check_length = |length: u64| match length == chunk_bytes as u64 {
            true => Ok(()),
            false => Err(Error::malformed(format_args!(
                "the chunk has {length} bytes, and its shape and dtype need {chunk_bytes}"
            ))),
        };
        match chunk {
            Chunk::Missing => Ok(Entry::MISSING),
            Chunk::Inline(bytes) => {
                check_length(bytes.len() as u64)?;
                Ok(self.add(Arc::new(Source::Inline(bytes.into()))))
            }
            Chunk::Reference {
                path,
                offset,
                length,
            } => {
                check_length(length)?;
                if path.is_empty() {
                    return Err(Error::malformed("the chunk's path is empty"));
                }
                if offset.saturating_add(length) > i64::MAX as u64 {
                    let message = format_args!("no file has a chunk at offset {offset}");
                    return Err(Error::malformed(message));
                }
                if let Some(file) = self.files.get(path) {
                    return Ok(file.at(offset));
                }
                let file = self.add(Arc::new(Source::File(path.into(), None)));
                self.files.insert(path.into(), file);
                Ok(file.at(offset))
            }
        }
    }
}

/// A strided view of a shared [`Table`], so that adding and stretching axes copies nothing.
#[derive(Clone, Debug)]
pub(super) struct Grid {
    table: Arc<Table>,
    shape: Dims,
    strides: Dims,
}

impl Grid {
    /// A grid whose chunks are all missing. It takes no memory for them.
    pub(super) fn missing(shape: Dims) -> Self {
        let mut table = Table::default();
        table.entries.push(Entry::MISSING);
        Self {
            table: Arc::new(table),
            strides: Dims::from_elem(0, shape.len()),
            shape,
        }
    }

    /// Takes the chunks of `table`, which has an entry for each place.
    pub(super) fn fill(&mut self, mut table: Table) {
        debug_assert_eq!(table.entries.len(), self.len());
        table.entries.shrink_to_fit();
        table.files = HashMap::default();
        (self.table, self.strides) = (Arc::new(table), c_strides(&self.shape, 1));
    }

    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The entries in C order.
    pub(super) fn entries(&self) -> impl ExactSizeIterator<Item = Entry> {
        Offsets::new(&self.shape, &self.strides, 0).map(|at| self.table.entries[at])
    }

    pub(super) fn get(&self, index: &[usize]) -> Option<Entry> {
        let inside = index.len() == self.shape.len()
            && index.iter().zip(&self.shape).all(|(at, len)| at < len);
        let steps = index.iter().zip(&self.strides).map(|(at, step)| at * step);
        inside.then(|| self.table.entries[steps.sum::<usize>()])
    }

    /// `None` for a missing chunk.
    pub(super) fn source(&self, entry: Entry) -> Option<&Source> {
        self.table.sources.get(entry.source as usize).map(|s| &**s)
    }

    pub(super) fn has_missing(&self) -> bool {
        self.len() > 0 && self.table.entries.iter().any(|entry| entry.is_missing())
    }

    /// The paths of the files that entries may point into.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        (self.table.sources.iter()).filter_map(|source| match &**source {
            Source::File(path, _) => Some(&**path),
            Source::Inline(_) => None,
        })
    }

    /// Adds an axis of length 1.
    pub(super) fn insert_axis(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 0);
    }

    /// Repeats the entries along each axis of length 1 to reach `shape`, which has the same rank.
    pub(super) fn stretch(&mut self, shape: Dims) -> Result<()> {
        chunk_count(&shape)?;
        for (stride, &len) in self.strides.iter_mut().zip(&self.shape) {
            if len == 1 {
                *stride = 0;
            }
        }
        self.shape = shape;
        Ok(())
    }

    fn dense(&self) -> Cow<'_, [Entry]> {
        // Axes are never reordered, so a grid that repeats nothing is its table.
        match self.len() == self.table.entries.len() {
            true => Cow::Borrowed(&self.table.entries),
            false => self.entries().collect(),
        }
    }

    /// Joins grids that differ only along `axis` into one of `shape`.
    pub(super) fn join(grids: &[&Self], axis: usize, shape: Dims) -> Result<Self> {
        let mut table = Table {
            entries: vec![Entry::MISSING; chunk_count(&shape)?],
            ..Table::default()
        };
        let row_len: usize = shape[axis..].iter().product();
        let (mut known, mut renumbered, mut start) = (HashMap::default(), Vec::new(), 0);
        for grid in grids.iter().filter(|grid| grid.len() > 0) {
            renumbered.clear();
            renumbered.extend(grid.table.sources.iter().map(|source| {
                let add = || table.add(source.clone()).source;
                *known.entry(Arc::as_ptr(source)).or_insert_with(add)
            }));
            let run: usize = grid.shape[axis..].iter().product();
            let rows = table.entries.chunks_exact_mut(row_len);
            for (row, entries) in rows.zip(grid.dense().chunks_exact(run)) {
                for (slot, &entry) in row[start..].iter_mut().zip(entries) {
                    if let Some(&source) = renumbered.get(entry.source as usize) {
                        *slot = Entry { source, ..entry };
                    }
                }
            }
            start += run;
        }
        let mut joined = Self::missing(shape);
        joined.fill(table);
        Ok(joined)
    }
}

/// Steps `index` to the next in C order. After the last it is back at the first.
pub(super) fn advance(index: &mut [usize], shape: &[usize]) {
    for (at, &len) in index.iter_mut().zip(shape).rev() {
        *at += 1;
        if *at < len {
            return;
        }
        *at = 0;
    }
}
