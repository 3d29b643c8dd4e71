//! Parquet, with row groups capped by bytes and encoded on several threads.
//!
//! Whole row groups go to the threads, and not columns: one object column is often nearly all of
//! a file. A thread starts on its row group while that is still being filled. If some columns are
//! copied, row groups also end where those of the input do.

use std::collections::VecDeque;
use std::io::Write;
use std::mem;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field};
use parquet::basic::{Compression as Codec, Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::WriteOptions;
use super::columns::{ColumnEncoder, EncodedChunk};
use super::copy::{self, CopiedFile, Segment};
use super::dictionary::Dictionaries;
use super::layout::{Layout, needs_portable_type, portable_type};
use crate::column::PickledObjectType;
use crate::column::nested::{self, children, retyped};
use crate::error::{Error, Result};
use crate::io::cast::cast_exactly;
use crate::io::guard::from_parquet;
use crate::io::{Compression, size};

const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;
/// Numbers with more distinct values than fit here are mostly ids and measurements, for which a
/// dictionary takes much time and saves little.
const NUMBER_DICTIONARY_BYTES: usize = 64 << 10;

pub(super) struct ParquetEncoder<W: Write + Send> {
    file: SerializedFileWriter<W>,
    columns: Arc<ColumnEncoder>,
    /// For each leaf, whether it is copied.
    is_copied: Vec<bool>,
    /// The compression that copied chunks must have, if one was asked for.
    codec: Option<Codec>,
    /// The input that has the copied columns of the next rows.
    input: Option<CopiedFile>,
    row_group_bytes: usize,
    threads: usize,
    open: OpenGroup,
    /// Of the open row group, and perhaps of some before it.
    dictionaries: Dictionaries,
    /// The row groups that have ended and are being encoded, oldest first.
    encoding: VecDeque<(Encoding, Vec<Segment>)>,
}

type Encoding = JoinHandle<Result<Vec<EncodedChunk>>>;

/// The row group that is being filled.
#[derive(Default)]
struct OpenGroup {
    rows: usize,
    bytes: usize,
    /// Whether its first batch has the dictionaries that the row group before it had.
    has_known_dictionaries: bool,
    /// The rows that no thread has been given.
    batches: Vec<RecordBatch>,
    thread: Option<(mpsc::Sender<RecordBatch>, Encoding)>,
    /// Where its copied columns are.
    segments: Vec<Segment>,
}

impl<W: Write + Send> ParquetEncoder<W> {
    pub(super) fn try_new(sink: W, layout: &Layout, options: &WriteOptions) -> Result<Self> {
        let encoded = Arc::new(layout.encoded_schema()?);
        let [encoded_root, root] = layout
            .parquet_schemas(&encoded)
            .map_err(Error::unsupported)?;
        let leaves = SchemaDescriptor::new(root.clone());
        let codec = options.compression.map(codec);
        let base = WriterProperties::builder().set_compression(codec.unwrap_or(Codec::SNAPPY));
        let properties = properties(base.clone(), layout, &leaves);
        let columns = ColumnEncoder::try_new(
            encoded.clone(),
            encoded_root,
            properties.clone().build(),
            base,
        );
        let properties = properties.set_key_value_metadata(layout.footer_keys(&encoded));
        let is_copied = |leaf| layout.copied[leaves.get_column_root_idx(leaf)].is_some();
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        Ok(Self {
            columns: Arc::new(columns.map_err(from_parquet)?),
            file: SerializedFileWriter::new(sink, root, Arc::new(properties.build()))
                .map_err(from_parquet)?,
            is_copied: (0..leaves.num_columns()).map(is_copied).collect(),
            codec,
            input: None,
            row_group_bytes: options.row_group_bytes.unwrap_or(ROW_GROUP_BYTES),
            threads: options.threads.unwrap_or_else(cores),
            open: OpenGroup::default(),
            dictionaries: Dictionaries::new(&encoded),
            encoding: VecDeque::new(),
        })
    }

    /// Takes the copied columns of the next rows from `input`.
    pub(super) fn copy_from(&mut self, input: CopiedFile) {
        self.input = Some(input);
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let mut batch =
            nested::rewrite_batch(&batch, &needs_portable_type, &mut |_, field, array| {
                let field = retyped(field, portable_type(field.data_type()));
                let array = cast_exactly(array, field.data_type())?;
                Ok((field, array))
            })?;
        if self.is_copied.is_empty() {
            return Err(Error::unsupported(
                "Parquet cannot hold rows without columns",
            ));
        }
        if !self.dictionaries.fit_one_row_group(&batch)? {
            self.end_row_group()?;
            self.open.has_known_dictionaries = false;
            self.dictionaries.clear();
            self.dictionaries.fit_one_row_group(&batch)?;
        }
        while batch.num_rows() > 0 {
            let (most_rows, ends_there) = self.rows_to_boundary()?;
            let room = self.row_group_bytes.saturating_sub(self.open.bytes);
            let offered = batch.num_rows().min(most_rows);
            let piece = size::split_off(&mut batch.slice(0, offered), room);
            let (mut rows, bytes) = (0, size::batch_bytes(&piece, 0..piece.num_rows()));
            if bytes <= room || self.open.rows == 0 {
                rows = piece.num_rows();
                batch = batch.slice(rows, batch.num_rows() - rows);
                self.open.batches.push(piece);
                self.open.rows += rows;
                self.open.bytes += bytes;
                if let Some(input) = &mut self.input {
                    input.take(rows, &mut self.open.segments);
                }
            }
            let is_full = rows < offered || (rows == most_rows && ends_there);
            // A file of one batch is not worth a thread.
            let is_first_batch = self.open.batches.len() == 1 && self.open.thread.is_none();
            if rows < offered || !is_first_batch || !self.file.flushed_row_groups().is_empty() {
                self.hand_over()?;
            }
            if is_full {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    /// How many rows may be added to the open row group at once, and whether it ends after them.
    fn rows_to_boundary(&mut self) -> Result<(usize, bool)> {
        let Some(input) = &mut self.input else {
            return Ok((ROW_GROUP_ROWS - self.open.rows, true));
        };
        let (group, left) = input.current()?;
        if left == group.rows() {
            let is_full = self.open.bytes >= self.row_group_bytes;
            if group.held_bytes.is_none() || is_full || self.open.rows >= ROW_GROUP_ROWS {
                self.end_row_group()?;
            }
            // Counted only where the group still fits, so that it is never cut for their sake.
            let held = self.open.bytes + group.held_bytes.unwrap_or(0);
            self.open.bytes = held.min(self.row_group_bytes);
        }
        Ok((left, group.held_bytes.is_none()))
    }

    pub(super) fn finish(mut self) -> Result<W> {
        self.end_row_group()?;
        self.wait_until(0)?;
        self.file.into_inner().map_err(from_parquet)
    }

    /// Gives the rows of the open row group to its thread, if there are to be threads.
    fn hand_over(&mut self) -> Result<()> {
        if !self.columns.has_columns() {
            self.open.batches.clear();
        } else if self.open.thread.is_none() && self.threads > 1 {
            self.wait_until(self.threads - 1)?;
            let (columns, (feed, batches)) = (self.columns.clone(), mpsc::channel());
            let is_new = !self.open.has_known_dictionaries;
            let thread = thread::Builder::new().spawn(move || columns.encode(batches, is_new))?;
            self.open.thread = Some((feed, thread));
        }
        if let Some((feed, _)) = &self.open.thread {
            // A thread that has failed takes no more, and gives its error when it is joined.
            for batch in self.open.batches.drain(..) {
                let _ = feed.send(batch);
            }
        }
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<()> {
        let group = mem::take(&mut self.open);
        self.open.has_known_dictionaries = group.has_known_dictionaries || group.rows > 0;
        if let Some((_, thread)) = group.thread {
            self.encoding.push_back((thread, group.segments));
        } else if group.rows > 0 {
            let chunks = self
                .columns
                .encode(group.batches, !group.has_known_dictionaries)?;
            self.wait_until(0)?;
            self.append(chunks, &group.segments)?;
        }
        Ok(())
    }

    /// Writes finished row groups until at most `running` are left.
    fn wait_until(&mut self, running: usize) -> Result<()> {
        while self.encoding.len() > running
            && let Some((oldest, segments)) = self.encoding.pop_front()
        {
            let chunks = oldest.join().expect("the job catches its panics")?;
            self.append(chunks, &segments)?;
        }
        Ok(())
    }

    fn append(&mut self, chunks: Vec<EncodedChunk>, segments: &[Segment]) -> Result<()> {
        let has_page_index = !self.file.properties().offset_index_disabled();
        let mut group = self.file.next_row_group().map_err(from_parquet)?;
        let (mut chunks, mut copied) = (chunks.into_iter(), 0);
        for &is_copied in &self.is_copied {
            if is_copied {
                copy::write_column(&mut group, segments, copied, self.codec, has_page_index)?;
                copied += 1;
            } else if let Some(chunk) = chunks.next() {
                chunk.append_to(&mut group).map_err(from_parquet)?;
            }
        }
        group.close().map(drop).map_err(from_parquet)
    }
}

fn codec(compression: Compression) -> Codec {
    match compression {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Snappy => Codec::SNAPPY,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Brotli => Codec::BROTLI(Default::default()),
        Compression::Lz4 => Codec::LZ4_RAW,
        Compression::Zstd => Codec::ZSTD(Default::default()),
    }
}

fn properties(
    mut builder: WriterPropertiesBuilder,
    layout: &Layout,
    leaves: &SchemaDescriptor,
) -> WriterPropertiesBuilder {
    builder = builder.set_sorting_columns(layout.sorting.clone());
    if !layout.has_page_index {
        builder = builder.set_statistics_enabled(EnabledStatistics::Chunk);
        builder = builder.set_offset_index_disabled(true);
    }
    let mut opaque = Vec::new();
    for field in layout.schema.fields() {
        mark_opaque(field, false, &mut opaque);
    }
    for (leaf, opaque) in leaves.columns().iter().zip(opaque) {
        if opaque {
            builder = builder
                .set_column_dictionary_enabled(leaf.path().clone(), false)
                .set_column_statistics_enabled(leaf.path().clone(), EnabledStatistics::None);
        } else if leaf.physical_type() != Type::BYTE_ARRAY {
            builder = builder.set_column_dictionary_page_size_limit(
                leaf.path().clone(),
                NUMBER_DICTIONARY_BYTES,
            );
        }
    }
    builder
}

/// Notes for each Parquet leaf of `field` whether it holds pickles or a list's floats. Those seldom
/// repeat and nobody filters by them, so a dictionary and statistics would only cost time.
fn mark_opaque(field: &Field, in_list: bool, leaves: &mut Vec<bool>) {
    let data_type = field.data_type();
    let children = children(data_type);
    if children.is_empty() {
        leaves.push(PickledObjectType::tags(field) || (in_list && data_type.is_floating()));
    }
    let is_list = !matches!(data_type, DataType::Struct(_) | DataType::RunEndEncoded(..));
    for child in children {
        mark_opaque(child, is_list, leaves);
    }
}
