//! Parquet columns that go from the input to the output without becoming Arrow arrays.
//!
//! Where a row group of the output is one of the input, its chunks are copied as they are. Where it
//! is part of one, or several small ones, their values and levels are written again under the same
//! Parquet type. Either way, every reader sees the column as it saw it before.

use std::io::{BufReader, Write};
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow_buffer::Buffer;
use bytes::Bytes;
use parquet::basic::{ColumnOrder, Compression as Codec, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_typed_column_writer_mut};
use parquet::data_type::DataType;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedRowGroupWriter;

use crate::error::{Error, ErrorKind, Result};
use crate::io::guard::{from_parquet, to_parquet};
use crate::io::read::{Footer, guard, pages};
use crate::io::store::{Cursor, Source, lock, past_the_end, spill};

/// A row group under this size is joined to its neighbours when files are merged.
const SMALL_GROUP: u64 = 1 << 20;
/// A chunk up to this size is held in memory between its check and its copy.
const HELD_CHUNK: u64 = 16 << 20;
/// How many bytes of values are read at a time.
const STEP_BYTES: usize = 8 << 20;

/// The columns to copy from one file, and how far its rows have been written.
pub(in crate::io) struct CopiedFile {
    path: PathBuf,
    source: Arc<dyn Source>,
    footer: Arc<Footer>,
    /// The leaves to copy, in the order of the output.
    leaves: Vec<usize>,
    joins_small_groups: bool,
    next_group: usize,
    /// The row group being written, and how many of its rows are left.
    current: Option<(Arc<Group>, usize)>,
}

/// The chunks to copy from one row group.
pub(super) struct Group {
    path: PathBuf,
    rows: usize,
    chunks: Vec<Chunk>,
    /// The memory that a small group holds until it is written. `None` if the group stands alone.
    pub(super) held_bytes: Option<usize>,
}

struct Chunk {
    source: Arc<dyn Source>,
    metadata: ColumnChunkMetaData,
    /// The order by which the input says that its statistics were made.
    order: ColumnOrder,
    /// Open from the first to the last row group of the output that has a part of the chunk.
    reader: Mutex<Option<(ColumnReader, usize)>>,
}

/// The next rows of a group.
pub(super) struct Segment {
    group: Arc<Group>,
    rows: usize,
}

impl CopiedFile {
    pub(in crate::io) fn new(
        path: PathBuf,
        source: Arc<dyn Source>,
        footer: Arc<Footer>,
        leaves: Vec<usize>,
        joins_small_groups: bool,
    ) -> Self {
        Self {
            path,
            source,
            footer,
            leaves,
            joins_small_groups,
            next_group: 0,
            current: None,
        }
    }

    /// The row group that has the next row, and how many of its rows are left.
    pub(super) fn current(&mut self) -> Result<(Arc<Group>, usize)> {
        loop {
            if let Some((group, left @ 1..)) = &self.current {
                return Ok((group.clone(), *left));
            }
            let group = guard(|| self.open_group()).map_err(|error| error.in_file(&self.path))?;
            let rows = group.rows;
            self.current = Some((Arc::new(group), rows));
        }
    }

    /// Adds the next `rows` rows of the [`current`](Self::current) group to `segments`.
    pub(super) fn take(&mut self, rows: usize, segments: &mut Vec<Segment>) {
        let (group, left) = self.current.as_mut().expect("a group is open");
        *left -= rows;
        match segments.last_mut() {
            Some(last) if Arc::ptr_eq(&last.group, group) => last.rows += rows,
            _ => segments.push(Segment {
                group: group.clone(),
                rows,
            }),
        }
    }

    fn open_group(&mut self) -> Result<Group> {
        let metadata = &self.footer.metadata;
        let group = metadata.row_groups().get(self.next_group);
        let group = group.ok_or_else(|| Error::mismatch("the output has more rows than this"))?;
        self.next_group += 1;
        let sizes = group.columns().iter();
        let sizes = sizes.map(|chunk| chunk.uncompressed_size().max(chunk.compressed_size()));
        let bytes = sizes.fold(0u64, |sum, size| sum.saturating_add(size as u64));
        let is_joined = self.joins_small_groups && bytes < SMALL_GROUP && group.num_rows() > 0;
        let chunks = self.leaves.iter().map(|&leaf| {
            let chunk = group.column(leaf);
            Ok(Chunk {
                // Thousands of files may be joined, and they cannot all stay open.
                source: match is_joined {
                    true => Held::read(&self.source, chunk)?,
                    false => self.source.clone(),
                },
                metadata: chunk.clone(),
                order: metadata.file_metadata().column_order(leaf),
                reader: Mutex::new(None),
            })
        });
        Ok(Group {
            path: self.path.clone(),
            rows: group.num_rows() as usize,
            chunks: chunks.collect::<Result<_>>()?,
            held_bytes: is_joined.then(|| bytes as usize + self.leaves.len() * size_of::<Chunk>()),
        })
    }
}

impl Group {
    pub(super) fn rows(&self) -> usize {
        self.rows
    }
}

/// Writes the next column of `out`, which is the copied leaf number `index` of these `segments`.
/// A chunk that does not have the `codec` asked for is written again.
pub(super) fn write_column<W: Write + Send>(
    out: &mut SerializedRowGroupWriter<'_, W>,
    segments: &[Segment],
    index: usize,
    codec: Option<Codec>,
    with_page_index: bool,
) -> Result<()> {
    if let [Segment { group, rows }] = segments
        && let chunk = &group.chunks[index]
        && (*rows == group.rows && group.held_bytes.is_none())
        && codec.is_none_or(|c| discriminant(&c) == discriminant(&chunk.metadata.compression()))
    {
        let checked = guard(|| chunk.check(group, with_page_index));
        let (source, close) = checked.map_err(|error| error.in_file(&group.path))?;
        return (out.append_column(&Stored(source), close)).map_err(from_parquet);
    }
    let column = out.next_column().map_err(from_parquet)?;
    let mut column = column.expect("the schema has this leaf");
    for Segment { group, rows } in segments {
        group.chunks[index].write_again(group, *rows, column.untyped())?;
    }
    column.close().map_err(from_parquet)
}

impl Chunk {
    /// Decodes every value, so that damage is not passed on. Gives the bytes and their description.
    fn check(
        &self,
        group: &Group,
        with_page_index: bool,
    ) -> Result<(Arc<dyn Source>, ColumnCloseResult)> {
        let chunk = &self.metadata;
        let source = match chunk.byte_range().1 <= HELD_CHUNK || self.source.is_remote() {
            true => Held::read(&self.source, chunk)?,
            false => self.source.clone(),
        };
        let mut reader = self.open(&source, group)?;
        self.read_rows(&mut reader, group, group.rows, None)?;
        Ok((source, self.describe(group.rows, with_page_index)?))
    }

    fn describe(&self, rows: usize, with_page_index: bool) -> Result<ColumnCloseResult> {
        let chunk = &self.metadata;
        let index = |range: Option<std::ops::Range<u64>>| {
            let range = range.filter(|_| with_page_index);
            range.map(|r| self.source.read(r.start, r.end - r.start))
        };
        // The indexes only speed readers up, so one that is damaged is left out.
        let offsets = index(chunk.offset_index_range()).and_then(Result::ok);
        let bounds = index(chunk.column_index_range()).and_then(Result::ok);
        let column = chunk.column_descr();
        let (logical, converted) = (column.logical_type_ref(), column.converted_type());
        let order = ColumnOrder::column_order_for_type(logical, converted, column.physical_type());
        let bounds = bounds.filter(|_| self.order == order);
        let metadata = match self.order == order || self.has_bounds_in_any_order() {
            true => Ok(chunk.clone()),
            false => chunk.clone().into_builder().clear_statistics().build(),
        };
        let bloom_filter = Sbbf::read_from_column_chunk(chunk, &Stored(self.source.clone()));
        Ok(ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: rows as u64,
            metadata: metadata.map_err(from_parquet)?,
            bloom_filter: bloom_filter.ok().flatten(),
            column_index: bounds.and_then(|b| decode_column_index(&b, chunk.column_type()).ok()),
            offset_index: offsets.and_then(|bytes| decode_offset_index(&bytes).ok()),
        })
    }

    /// The output declares the total order for floats. Bounds made by the older order hold in it
    /// too, unless one is a NaN or a zero of the wrong sign.
    fn has_bounds_in_any_order(&self) -> bool {
        let (min, max) = match self.metadata.statistics() {
            Some(Statistics::Float(s)) => {
                let bounds = [s.min_opt(), s.max_opt()].map(|b| b.copied().map(f64::from));
                (bounds[0], bounds[1])
            }
            Some(Statistics::Double(s)) => (s.min_opt().copied(), s.max_opt().copied()),
            _ => return false,
        };
        let holds = |bound: f64, wrong: f64| !bound.is_nan() && bound.to_bits() != wrong.to_bits();
        matches!(self.order, ColumnOrder::TYPE_DEFINED_ORDER(_))
            && min.is_none_or(|min| holds(min, 0.0))
            && max.is_none_or(|max| holds(max, -0.0))
    }

    fn open(&self, source: &Arc<dyn Source>, group: &Group) -> Result<ColumnReader> {
        let pages = guard(|| pages(source, &self.metadata, group.rows, STEP_BYTES));
        let pages = pages.map_err(|error| error.in_file(&group.path))?;
        Ok(get_column_reader(self.metadata.column_descr_ptr(), pages))
    }

    /// Writes the next `rows` rows of the chunk to `out`.
    fn write_again(&self, group: &Group, rows: usize, out: &mut ColumnWriter<'_>) -> Result<()> {
        let mut open = lock(&self.reader);
        let (mut reader, left) = match open.take() {
            Some(open) => open,
            None => (self.open(&self.source, group)?, group.rows),
        };
        self.read_rows(&mut reader, group, rows, Some(out))?;
        *open = (left > rows).then(|| (reader, left - rows));
        Ok(())
    }

    /// Decodes the next `rows` rows, and writes them to `out` if there is one.
    fn read_rows(
        &self,
        reader: &mut ColumnReader,
        group: &Group,
        rows: usize,
        out: Option<&mut ColumnWriter<'_>>,
    ) -> Result<()> {
        use ColumnReader::*;
        match reader {
            BoolColumnReader(typed) => self.read_typed(typed, group, rows, out),
            Int32ColumnReader(typed) => self.read_typed(typed, group, rows, out),
            Int64ColumnReader(typed) => self.read_typed(typed, group, rows, out),
            Int96ColumnReader(typed) => self.read_typed(typed, group, rows, out),
            FloatColumnReader(typed) => self.read_typed(typed, group, rows, out),
            DoubleColumnReader(typed) => self.read_typed(typed, group, rows, out),
            ByteArrayColumnReader(typed) => self.read_typed(typed, group, rows, out),
            FixedLenByteArrayColumnReader(typed) => self.read_typed(typed, group, rows, out),
        }
    }

    fn read_typed<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        group: &Group,
        mut rows: usize,
        out: Option<&mut ColumnWriter<'_>>,
    ) -> Result<()> {
        let column = self.metadata.column_descr();
        let mut out = out.map(get_typed_column_writer_mut::<T>);
        let values_size = (self.metadata.num_values() as usize).saturating_mul(size_of::<T::T>());
        // In a large chunk of strings or lists, the bytes may all lie in a few rows.
        let is_even = column.physical_type() != Physical::BYTE_ARRAY && column.max_rep_level() == 0;
        let most_rows = if is_even { 8192 } else { 32 };
        let step = match values_size.max(self.metadata.uncompressed_size() as usize) {
            ..=STEP_BYTES => group.rows,
            bytes => (STEP_BYTES / bytes.div_ceil(group.rows)).clamp(1, most_rows),
        };
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        while rows > 0 {
            let read = guard(|| {
                let (levels, more_levels) = (Some(&mut definitions), Some(&mut repetitions));
                match reader.read_records(step.min(rows), levels, more_levels, &mut values) {
                    Ok((0, ..)) => {
                        Err(Error::malformed("a row group has fewer rows than declared"))
                    }
                    read => Ok(read.map_err(from_parquet)?.0),
                }
            });
            rows -= read.map_err(|error| {
                match error.column() {
                    None if error.kind() != ErrorKind::Io => {
                        error.in_column(&column.path().string())
                    }
                    _ => error,
                }
                .in_file(&group.path)
            })?;
            let levels = (column.max_def_level() > 0).then_some(&definitions[..]);
            let more_levels = (column.max_rep_level() > 0).then_some(&repetitions[..]);
            if let Some(out) = &mut out {
                (out.write_batch(&values, levels, more_levels)).map_err(from_parquet)?;
            }
            definitions.clear();
            repetitions.clear();
            values.clear();
        }
        Ok(())
    }
}

/// A copy of one chunk of a file, at the offsets that it has in the file.
struct Held {
    start: u64,
    bytes: Arc<dyn Source>,
}

impl Held {
    fn read(source: &Arc<dyn Source>, chunk: &ColumnChunkMetaData) -> Result<Arc<dyn Source>> {
        let (start, len) = chunk.byte_range();
        let bytes = match len <= HELD_CHUNK {
            true => Arc::new(source.read(start, len)?),
            false => {
                let (source, range) = (source.clone(), start..start.saturating_add(len));
                spill(&mut BufReader::with_capacity(
                    HELD_CHUNK as usize,
                    Cursor { source, range },
                ))?
            }
        };
        Ok(Arc::new(Self { start, bytes }))
    }
}

impl Source for Held {
    fn len(&self) -> u64 {
        self.start + self.bytes.len()
    }

    fn fetch(&self, offset: u64, len: usize) -> Result<Buffer> {
        match offset.checked_sub(self.start) {
            Some(at) => self.bytes.fetch(at, len),
            None => Err(past_the_end(offset, len as u64, self.len())),
        }
    }
}

/// A [`Source`], as the Parquet crate wants it.
struct Stored(Arc<dyn Source>);

impl Length for Stored {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let (source, range) = (self.0.clone(), start..self.0.len());
        let capacity = range.end.saturating_sub(start).min(256 << 10) as usize;
        Ok(BufReader::with_capacity(capacity, Cursor { source, range }))
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        Ok(self.0.read(start, len as u64).map_err(to_parquet)?.into())
    }
}
