//! Parquet columns that go from the input to the output without becoming Arrow arrays.
//!
//! Where a row group of the output is one of the input, its chunks are copied as they are. Where it
//! is part of one, or several small ones, their values and levels are written again under the same
//! Parquet type. Either way, every reader sees the column as it saw it before.

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::mem::discriminant;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_buffer::Buffer;
use bytes::Bytes;
use parquet::basic::{ColumnOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
};
use parquet::data_type::DataType;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};

use super::columns::EncodedChunk;
use super::parquet::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::io::guard::{from_parquet, to_parquet};
use crate::io::read::{Footer, guard, pages};
use crate::io::store::{Cursor, Source, past_the_end, spill};

/// A row group under this size is joined to its neighbours when files are merged.
const SMALL_GROUP: u64 = 1 << 20;
/// The copied chunks of a row group up to this size wait in memory for their turn in the file.
const HELD_GROUP: usize = 40 << 20;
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
    /// How many more rows come before the first that is written.
    to_skip: u64,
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
}

/// The next rows of a group.
pub(super) struct Segment {
    group: Arc<Group>,
    rows: usize,
    /// Whether they are its last.
    is_last: bool,
}

/// The readers of the chunks that are cut, each from the first to the last row group of the output
/// that has a part of it, by the number of the copied leaf.
#[derive(Default)]
pub(super) struct CutChunks(HashMap<usize, ColumnReader>);

impl CopiedFile {
    pub(in crate::io) fn new(
        path: PathBuf,
        source: Arc<dyn Source>,
        footer: Arc<Footer>,
        leaves: Vec<usize>,
        joins_small_groups: bool,
        first_row: u64,
    ) -> Self {
        Self {
            path,
            source,
            footer,
            leaves,
            joins_small_groups,
            next_group: 0,
            to_skip: first_row,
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
            let rows = group.rows - std::mem::take(&mut self.to_skip) as usize;
            self.current = Some((Arc::new(group), rows));
        }
    }

    /// Adds the next `rows` rows of the [`current`](Self::current) group to `segments`.
    pub(super) fn take(&mut self, rows: usize, segments: &mut Vec<Segment>) {
        let (group, left) = self.current.as_mut().expect("a group is open");
        *left -= rows;
        let earlier = segments.pop_if(|last| Arc::ptr_eq(&last.group, group));
        segments.push(Segment {
            group: group.clone(),
            rows: rows + earlier.map_or(0, |earlier| earlier.rows),
            is_last: *left == 0,
        });
    }

    fn open_group(&mut self) -> Result<Group> {
        let metadata = &self.footer.metadata;
        let group = loop {
            let group = metadata.row_groups().get(self.next_group);
            let group =
                group.ok_or_else(|| Error::mismatch("the output has more rows than this"))?;
            self.next_group += 1;
            match self.to_skip.checked_sub(group.num_rows() as u64) {
                Some(left) => self.to_skip = left,
                None => break group,
            }
        };
        let sizes = group.columns().iter();
        let sizes = sizes.map(|chunk| chunk.uncompressed_size().max(chunk.compressed_size()));
        let bytes = sizes.fold(0u64, |sum, size| sum.saturating_add(size as u64));
        let is_joined = self.joins_small_groups && bytes < SMALL_GROUP;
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

/// The size of the copied chunks that `segments` have rows of, before compression.
pub(super) fn bytes_of(segments: &[Segment]) -> usize {
    let chunks = segments.iter().flat_map(|segment| &segment.group.chunks);
    let sizes = chunks.map(|c| {
        c.metadata
            .uncompressed_size()
            .max(c.metadata.compressed_size())
    });
    sizes.fold(0, |sum, size| sum.saturating_add(size as usize))
}

/// The chunk of the output's `leaf`, which is the copied leaf number `index` of `segments`, whose
/// [size](bytes_of) is `bytes`.
///
/// `None` leaves it to [`CutChunks::write`]. That is for a part of a chunk, which can only be read
/// after the part before it, and for what is too large to wait in memory.
pub(super) fn prepare(
    segments: &[Segment],
    index: usize,
    bytes: usize,
    leaf: usize,
    settings: &Settings,
) -> Result<Option<EncodedChunk>> {
    let is_small = bytes <= HELD_GROUP;
    if let Some((group, chunk)) = intact(segments, index, settings) {
        if !is_small && chunk.source.is_remote() {
            return Ok(None);
        }
        return chunk.check(group, is_small, settings).map(Some);
    }
    if !is_small
        || segments
            .iter()
            .any(|segment| segment.rows < segment.group.rows)
    {
        return Ok(None);
    }
    let mut bytes = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut bytes));
    let mut out = get_column_writer(
        settings.leaves.column(leaf),
        settings.properties.clone(),
        pages,
    );
    CutChunks::default().write_again(segments, index, &mut out)?;
    let close = out.close().map_err(from_parquet)?;
    let bytes = bytes.into_inner().map_err(from_parquet)?;
    Ok(Some(EncodedChunk::of_bytes(bytes, close)))
}

/// The chunk that can be copied as it is, if `segments` are one whole row group of the input and it
/// has the compression that was asked for.
fn intact<'a>(
    segments: &'a [Segment],
    index: usize,
    settings: &Settings,
) -> Option<(&'a Group, &'a Chunk)> {
    let [Segment { group, rows, .. }] = segments else {
        return None;
    };
    let chunk = &group.chunks[index];
    let stored = discriminant(&chunk.metadata.compression());
    let has_codec = settings
        .codec
        .is_none_or(|codec| discriminant(&codec) == stored);
    (has_codec && *rows == group.rows && group.held_bytes.is_none()).then_some((group, chunk))
}

impl CutChunks {
    /// Writes the next column of `out`, which is the copied leaf number `index` of `segments`.
    pub(super) fn write<W: Write + Send>(
        &mut self,
        out: &mut SerializedRowGroupWriter<'_, W>,
        segments: &[Segment],
        index: usize,
        settings: &Settings,
    ) -> Result<()> {
        if let Some((group, chunk)) = intact(segments, index, settings) {
            let checked = chunk.check(group, true, settings)?;
            return checked.append_to(out).map_err(from_parquet);
        }
        let column = out.next_column().map_err(from_parquet)?;
        let mut column = column.expect("the schema has this leaf");
        self.write_again(segments, index, column.untyped())?;
        column.close().map_err(from_parquet)
    }

    fn write_again(
        &mut self,
        segments: &[Segment],
        index: usize,
        out: &mut ColumnWriter<'_>,
    ) -> Result<()> {
        for segment in segments {
            let (group, chunk) = (&segment.group, &segment.group.chunks[index]);
            let mut reader = match self.0.remove(&index) {
                Some(reader) => reader,
                None => chunk.open(&chunk.source, group)?,
            };
            chunk.read_rows(&mut reader, group, segment.rows, Some(out))?;
            if !segment.is_last {
                self.0.insert(index, reader);
            }
        }
        Ok(())
    }
}

impl Chunk {
    /// Decodes every value, so that damage is not passed on. Unless the bytes are `held`, they are
    /// read again when they are appended.
    fn check(&self, group: &Group, held: bool, settings: &Settings) -> Result<EncodedChunk> {
        let checked = guard(|| {
            let source = match held {
                true => Held::read(&self.source, &self.metadata)?,
                false => self.source.clone(),
            };
            let mut reader = self.open(&source, group)?;
            self.read_rows(&mut reader, group, group.rows, None)?;
            let close = self.describe(group.rows, !settings.properties.offset_index_disabled())?;
            Ok(EncodedChunk::Stored(Stored(source), close))
        });
        checked.map_err(|error| error.in_file(&group.path))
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
        let bytes = match len <= HELD_GROUP as u64 {
            true => Arc::new(source.read(start, len)?),
            false => {
                let (source, range) = (source.clone(), start..start.saturating_add(len));
                spill(&mut BufReader::with_capacity(
                    STEP_BYTES,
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
pub(super) struct Stored(pub(super) Arc<dyn Source>);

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
