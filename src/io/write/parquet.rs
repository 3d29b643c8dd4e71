//! Parquet, with row groups capped by bytes and encoded on several threads.
//!
//! Whole row groups go to the threads, and not columns: one object column is often nearly all of
//! a file. A thread starts on its row group while that is still being filled.

use std::collections::VecDeque;
use std::io::Write;
use std::mem;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use arrow_array::RecordBatch;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression as Codec, Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::dictionary::Dictionaries;
use super::{WriteOptions, guard};
use crate::column::PickledObjectType;
use crate::column::nested::{self, children, retyped};
use crate::error::{Error, Result};
use crate::io::guard::from_parquet;
use crate::io::{Compression, size};

const ROW_GROUP_ROWS: usize = 1 << 20;
/// How much is encoded at a time. The levels and indices of a list take 16 bytes for each element.
const PIECE_BYTES: usize = 512 << 10;
/// Numbers with more distinct values than fit here are mostly ids and measurements, for which a
/// dictionary takes much time and saves little.
const NUMBER_DICTIONARY_BYTES: usize = 64 << 10;

pub(super) struct ParquetEncoder<W: Write + Send> {
    file: SerializedFileWriter<W>,
    factory: ArrowRowGroupWriterFactory,
    row_group_bytes: usize,
    threads: usize,
    /// The rows of the open row group that no thread has been given, and the way to its thread.
    pending: Vec<RecordBatch>,
    feed: Option<mpsc::Sender<RecordBatch>>,
    /// The size of the open row group.
    pending_rows: usize,
    pending_bytes: usize,
    /// Of the open row group, and perhaps of some before it.
    dictionaries: Dictionaries,
    /// The row groups being encoded, oldest first.
    encoding: VecDeque<JoinHandle<Result<Vec<ArrowColumnChunk>>>>,
}

impl<W: Write + Send> ParquetEncoder<W> {
    pub(super) fn try_new(sink: W, schema: &SchemaRef, options: &WriteOptions) -> Result<Self> {
        let schema = nested::rewrite_schema(schema, &needs_portable_type, &mut |_, field| {
            Ok(retyped(field, portable_type(field.data_type())))
        })?;
        // The Parquet crate lists a dictionary's values as it meets them, so their order is gone.
        let is_ordered = |_: &[&str], field: &Field| field.dict_is_ordered() == Some(true);
        let schema = nested::rewrite_schema(&schema, &is_ordered, &mut |_, field| {
            Ok(Arc::new(Field::clone(field).with_dict_is_ordered(false)))
        })?;
        let schema = &Arc::new(schema);
        let properties = properties(schema, options).map_err(Error::unsupported)?;
        let (file, factory) = ArrowWriter::try_new(sink, schema.clone(), Some(properties))
            .and_then(ArrowWriter::into_serialized_writer)
            .map_err(from_parquet)?;
        let cores = || thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        Ok(Self {
            file,
            factory,
            row_group_bytes: options.row_group_bytes,
            threads: options.threads.unwrap_or_else(cores),
            pending: Vec::new(),
            feed: None,
            pending_rows: 0,
            pending_bytes: 0,
            dictionaries: Dictionaries::default(),
            encoding: VecDeque::new(),
        })
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let exact = CastOptions {
            safe: false,
            ..Default::default()
        };
        let mut batch =
            nested::rewrite_batch(&batch, &needs_portable_type, &mut |_, field, array| {
                let field = retyped(field, portable_type(field.data_type()));
                let array = cast_with_options(array, field.data_type(), &exact);
                Ok((field, array.map_err(Error::unsupported)?))
            })?;
        if batch.num_columns() == 0 {
            return Err(Error::unsupported(
                "Parquet cannot hold rows without columns",
            ));
        }
        // Readers refuse a row group with more distinct values than the column's keys can count.
        if !self.dictionaries.narrow_keys_suffice(&batch)? {
            self.end_row_group()?;
            self.dictionaries = Dictionaries::default();
            self.dictionaries.narrow_keys_suffice(&batch)?;
        }
        while batch.num_rows() > 0 {
            let room = self.row_group_bytes.saturating_sub(self.pending_bytes);
            let rows = batch.num_rows().min(ROW_GROUP_ROWS - self.pending_rows);
            let piece = size::split_off(&mut batch.slice(0, rows), room);
            let rows = piece.num_rows();
            let bytes = size::batch_bytes(&piece, 0..rows);
            if bytes <= room || self.pending_rows == 0 {
                batch = batch.slice(rows, batch.num_rows() - rows);
                self.pending.push(piece);
                self.pending_rows += rows;
                self.pending_bytes += bytes;
            }
            if batch.num_rows() > 0 || self.pending_rows == ROW_GROUP_ROWS {
                self.hand_over()?;
                self.end_row_group()?;
            } else if self.feed.is_some() || self.pending.len() > 1 {
                // A file of one batch is not worth a thread.
                self.hand_over()?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<W> {
        self.end_row_group()?;
        self.wait_until(0)?;
        self.file.into_inner().map_err(from_parquet)
    }

    /// Gives the pending rows to the thread of the open row group, if there are to be threads.
    fn hand_over(&mut self) -> Result<()> {
        if self.feed.is_none() && self.threads > 1 {
            self.wait_until(self.threads - 1)?;
            let (columns, (feed, batches)) = (self.column_writers()?, mpsc::channel());
            self.encoding
                .push_back(thread::Builder::new().spawn(move || encode(columns, batches))?);
            self.feed = Some(feed);
        }
        if let Some(feed) = &self.feed {
            // A thread that has failed takes no more, and gives its error when it is joined.
            self.pending
                .drain(..)
                .for_each(|batch| drop(feed.send(batch)));
        }
        Ok(())
    }

    fn end_row_group(&mut self) -> Result<()> {
        (self.feed, self.pending_rows, self.pending_bytes) = (None, 0, 0);
        if self.pending.is_empty() {
            return Ok(());
        }
        let chunks = encode(self.column_writers()?, mem::take(&mut self.pending))?;
        self.wait_until(0)?;
        self.append(chunks).map_err(from_parquet)
    }

    fn column_writers(&self) -> Result<Vec<ArrowColumnWriter>> {
        let index = self.file.flushed_row_groups().len() + self.encoding.len();
        self.factory
            .create_column_writers(index)
            .map_err(from_parquet)
    }

    /// Writes finished row groups until at most `running` are left.
    fn wait_until(&mut self, running: usize) -> Result<()> {
        while self.encoding.len() > running
            && let Some(oldest) = self.encoding.pop_front()
        {
            let chunks = oldest.join().expect("the job catches its panics")?;
            self.append(chunks).map_err(from_parquet)?;
        }
        Ok(())
    }

    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> ParquetResult<()> {
        let mut group = self.file.next_row_group()?;
        for chunk in chunks {
            chunk.append_to_row_group(&mut group)?;
        }
        group.close().map(drop)
    }
}

/// Parquet has no seconds and no 64-bit dates. The Parquet crate would write them as bare integers,
/// which is all that other readers would see, so they are converted as pyarrow converts them.
fn portable_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        other => other.clone(),
    }
}

fn needs_portable_type(_: &[&str], field: &Field) -> bool {
    field.data_type().is_temporal() && portable_type(field.data_type()) != *field.data_type()
}

fn encode(
    mut columns: Vec<ArrowColumnWriter>,
    batches: impl IntoIterator<Item = RecordBatch>,
) -> Result<Vec<ArrowColumnChunk>> {
    guard(|| {
        for mut batch in batches {
            while batch.num_rows() > 0 {
                let piece = size::split_off(&mut batch, PIECE_BYTES);
                // Narrow integers are widened a whole array at a time, so lists give up the rest.
                let is_narrow = |_: &[&str], field: &Field| {
                    matches!(field.data_type().primitive_width(), Some(1 | 2))
                };
                let piece = nested::rewrite_batch(&piece, &is_narrow, &mut |_, field, array| {
                    Ok((field.clone(), array.clone()))
                })?;
                write_leaves(&mut columns, &piece).map_err(from_parquet)?;
            }
        }
        let chunks = columns.into_iter().map(ArrowColumnWriter::close);
        chunks.collect::<ParquetResult<_>>().map_err(from_parquet)
    })
}

fn write_leaves(columns: &mut [ArrowColumnWriter], batch: &RecordBatch) -> ParquetResult<()> {
    let mut writers = columns.iter_mut();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
            writer.write(leaf)?;
        }
    }
    Ok(())
}

fn properties(schema: &SchemaRef, options: &WriteOptions) -> ParquetResult<WriterProperties> {
    let codec = match options.compression.unwrap_or(Compression::Snappy) {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Snappy => Codec::SNAPPY,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Brotli => Codec::BROTLI(Default::default()),
        Compression::Lz4 => Codec::LZ4_RAW,
        Compression::Zstd => Codec::ZSTD(Default::default()),
    };
    let mut builder = WriterProperties::builder().set_compression(codec);
    let mut opaque = Vec::new();
    for field in schema.fields() {
        mark_opaque(field, false, &mut opaque);
    }
    let leaves = ArrowSchemaConverter::new().convert(schema)?;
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
    Ok(builder.build())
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
