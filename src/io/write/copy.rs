//! Parquet columns that go from the input to the output without becoming Arrow arrays.
//!
//! Where a row group of the output is one of the input, its chunks are copied as they are. Where it
//! is part of one, or several small ones, their values and levels are written again under the same
//! Parquet type. Either way, every reader sees the column as it saw it before.

use std::collections::HashMap;
use std::io::Write;
use std::mem::discriminant;
use std::path::Path;
use std::sync::Arc;

use arrow_buffer::Buffer;
use parquet::basic::{ColumnOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
};
use parquet::data_type::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};

use super::columns::EncodedChunk;
use super::parquet::Settings;
use crate::error::{Error, ErrorKind, Result};
use crate::io::guard::from_parquet;
use crate::io::read::{ChunkBytes, Footer, guard, pages};
use crate::io::store::{Source, buffered, past_the_end, spill};

/// A row group under this size is joined to its neighbours when files are merged.
const SMALL_GROUP: usize = 1 << 20;
/// The copied chunks of a row group up to this size wait in memory for their turn in the file.
const HELD_GROUP: usize = 40 << 20;
/// How many bytes of values are read at a time.
const STEP_BYTES: usize = 8 << 20;

/// The columns to copy from one file, and how far its rows have been written.
pub(in crate::io) struct CopiedFile {
    pub(in crate::io) path: Arc<Path>,
    pub(in crate::io) source: Arc<dyn Source>,
    pub(in crate::io) footer: Arc<Footer>,
    /// The leaves to copy, in the order of the output.
    pub(in crate::io) leaves: Vec<usize>,
    pub(in crate::io) joins_small_groups: bool,
    /// How many more rows come before the first that is written.
    pub(in crate::io) to_skip: u64,
    pub(in crate::io) next_group: usize,
    /// The row group being written, and how many of its rows are left.
    pub(in crate::io) current: Option<(Arc<Group>, usize)>,
}

/// The chunks to copy from one row group.
pub(in crate::io) struct Group {
    pub(super) rows: usize,
    chunks: Vec<Chunk>,
    /// The memory that a small group holds until it is written. `None` if the group stands alone.
    pub(super) held_bytes: Option<usize>,
}

struct Chunk {
    path: Arc<Path>,
    source: Arc<dyn Source>,
    metadata: ColumnChunkMetaData,
    rows: usize,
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
        let bytes = (group.columns().iter().map(size)).fold(0, usize::saturating_add);
        let is_joined = self.joins_small_groups && bytes < SMALL_GROUP;
        let chunks = self.leaves.iter().map(|&leaf| {
            let chunk = group.column(leaf);
            Ok(Chunk {
                // Thousands of files may be joined, and they cannot all stay open.
                source: match is_joined {
                    true => Held::read(&self.source, chunk)?,
                    false => self.source.clone(),
                },
                path: self.path.clone(),
                metadata: chunk.clone(),
                rows: group.num_rows() as usize,
                order: metadata.file_metadata().column_order(leaf),
            })
        });
        Ok(Group {
            rows: group.num_rows() as usize,
            chunks: chunks.collect::<Result<_>>()?,
            held_bytes: is_joined.then(|| bytes + self.leaves.len() * size_of::<Chunk>()),
        })
    }
}

/// The size of a chunk before compression.
fn size(chunk: &ColumnChunkMetaData) -> usize {
    chunk.uncompressed_size().max(chunk.compressed_size()) as usize
}

/// The size of the copied chunks that `segments` have rows of, before compression.
pub(super) fn bytes_of(segments: &[Segment]) -> usize {
    let chunks = segments.iter().flat_map(|segment| &segment.group.chunks);
    (chunks.map(|chunk| size(&chunk.metadata))).fold(0, usize::saturating_add)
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
    if let Some(chunk) = intact(segments, index, settings) {
        if !is_small && chunk.source.is_remote() {
            return Ok(None);
        }
        return chunk.check(is_small, settings).map(Some);
    }
    let is_cut = |segment: &Segment| segment.rows < segment.group.rows;
    if !is_small || segments.iter().any(is_cut) {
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
fn intact<'a>(segments: &'a [Segment], index: usize, settings: &Settings) -> Option<&'a Chunk> {
    let [Segment { group, rows, .. }] = segments else {
        return None;
    };
    let chunk = &group.chunks[index];
    let stored = discriminant(&chunk.metadata.compression());
    let has_codec = settings
        .codec
        .is_none_or(|codec| discriminant(&codec) == stored);
    (has_codec && *rows == group.rows && group.held_bytes.is_none()).then_some(chunk)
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
        if let Some(chunk) = intact(segments, index, settings) {
            let checked = chunk.check(true, settings)?;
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
            let chunk = &segment.group.chunks[index];
            let mut reader = match self.0.remove(&index) {
                Some(reader) => reader,
                None => chunk.open(&chunk.source)?,
            };
            chunk.read_rows(&mut reader, segment.rows, Some(out))?;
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
    fn check(&self, held: bool, settings: &Settings) -> Result<EncodedChunk> {
        let checked = guard(|| {
            let source = match held {
                true => Held::read(&self.source, &self.metadata)?,
                false => self.source.clone(),
            };
            let mut reader = self.open(&source)?;
            self.read_rows(&mut reader, self.rows, None)?;
            let close = self.describe(!settings.properties.offset_index_disabled())?;
            Ok(EncodedChunk::Stored(source, close))
        });
        checked.map_err(|error| error.in_file(&self.path))
    }

    fn describe(&self, with_page_index: bool) -> Result<ColumnCloseResult> {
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
        let bloom_filter =
            Sbbf::read_from_column_chunk(chunk, &ChunkBytes::unchecked(&self.source));
        Ok(ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: self.rows as u64,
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

    fn open(&self, source: &Arc<dyn Source>) -> Result<ColumnReader> {
        let pages = guard(|| pages(source, &self.metadata, self.rows, STEP_BYTES));
        let pages = pages.map_err(|error| error.in_file(&self.path))?;
        Ok(get_column_reader(self.metadata.column_descr_ptr(), pages))
    }

    /// Decodes the next `rows` rows, and writes them to `out` if there is one.
    fn read_rows(
        &self,
        reader: &mut ColumnReader,
        rows: usize,
        out: Option<&mut ColumnWriter<'_>>,
    ) -> Result<()> {
        use ColumnReader::*;
        match reader {
            BoolColumnReader(typed) => self.read_typed(typed, rows, out),
            Int32ColumnReader(typed) => self.read_typed(typed, rows, out),
            Int64ColumnReader(typed) => self.read_typed(typed, rows, out),
            Int96ColumnReader(typed) => self.read_typed(typed, rows, out),
            FloatColumnReader(typed) => self.read_typed(typed, rows, out),
            DoubleColumnReader(typed) => self.read_typed(typed, rows, out),
            ByteArrayColumnReader(typed) => self.read_typed(typed, rows, out),
            FixedLenByteArrayColumnReader(typed) => self.read_typed(typed, rows, out),
        }
    }

    fn read_typed<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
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
            ..=STEP_BYTES => self.rows,
            bytes => (STEP_BYTES / bytes.div_ceil(self.rows)).clamp(1, most_rows),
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
                .in_file(&self.path)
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
            false => spill(&mut buffered(
                source,
                start..start.saturating_add(len),
                STEP_BYTES,
            ))?,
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
