//! The batches of one row group, encoded into Parquet column chunks.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_schema::{Field, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::TypePtr;

use super::categories::{self, Seed};
use super::copy::Stored;
use crate::column::nested;
use crate::error::Result;
use crate::io::guard::from_parquet;
use crate::io::size;

/// How much is encoded at a time. The levels and indices of a list take 16 bytes for each element.
const PIECE_BYTES: usize = 512 << 10;

pub(super) struct ColumnEncoder {
    schema: SchemaRef,
    plain: ArrowRowGroupWriterFactory,
    /// For the leaves that start with a [`Seed`].
    seeded: ArrowRowGroupWriterFactory,
}

pub(super) enum EncodedChunk {
    Pages(ArrowColumnChunk),
    /// Bytes that lie where their description says.
    Stored(Stored, ColumnCloseResult),
}

impl ColumnEncoder {
    /// `for_seeds` are properties that give each chunk an offset index.
    pub(super) fn try_new(
        schema: SchemaRef,
        root: TypePtr,
        properties: WriterProperties,
        for_seeds: WriterPropertiesBuilder,
    ) -> ParquetResult<Self> {
        // A factory takes its settings from a file, which may have more columns than these.
        let factory = |properties| {
            let file = SerializedFileWriter::new(io::sink(), root.clone(), Arc::new(properties))?;
            ArrowRowGroupWriterFactory::try_new(&file, schema.clone())
        };
        Ok(Self {
            plain: factory(properties)?,
            seeded: factory(categories::properties(for_seeds).build())?,
            schema,
        })
    }

    pub(super) fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// A chunk for each leaf. The first batch gives the dictionaries their categories.
    pub(super) fn encode(
        &self,
        batches: impl IntoIterator<Item = RecordBatch>,
        has_new_dictionaries: bool,
    ) -> Result<Vec<EncodedChunk>> {
        let mut batches = batches.into_iter().peekable();
        let arrays = batches.peek().map_or(&[][..], RecordBatch::columns);
        let columns = self.schema.fields().iter().zip(arrays);
        let seeds = Vec::from_iter(
            columns.flat_map(|(f, array)| Seed::of_leaves(f, array, has_new_dictionaries)),
        );
        let mut writers = self.start(&seeds).map_err(from_parquet)?;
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
                self.write(&mut writers, &piece).map_err(from_parquet)?;
            }
        }
        let chunks = writers.into_iter().zip(&seeds).map(|(writer, seed)| {
            Ok(match (writer.close()?, seed) {
                (chunk, None) => EncodedChunk::Pages(chunk),
                (chunk, Some(seed)) => {
                    let (bytes, close) = seed.cut_from(chunk)?;
                    EncodedChunk::of_bytes(bytes, close)
                }
            })
        });
        chunks.collect::<ParquetResult<_>>().map_err(from_parquet)
    }

    fn start(&self, seeds: &[Option<Seed>]) -> ParquetResult<Vec<ArrowColumnWriter>> {
        // The number of the row group matters only to encryption.
        let mut writers = self.plain.create_column_writers(0)?;
        if seeds.iter().any(Option::is_some) {
            let seeded = self.seeded.create_column_writers(0)?.into_iter();
            for ((mut seeded, seed), writer) in seeded.zip(seeds).zip(&mut writers) {
                if let Some(seed) = seed {
                    seed.write(&mut seeded)?;
                    *writer = seeded;
                }
            }
        }
        Ok(writers)
    }

    fn write(&self, writers: &mut [ArrowColumnWriter], batch: &RecordBatch) -> ParquetResult<()> {
        let mut writers = writers.iter_mut();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            for (leaf, writer) in compute_leaves(field, array)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        Ok(())
    }
}

impl EncodedChunk {
    pub(super) fn of_bytes(bytes: Vec<u8>, close: ColumnCloseResult) -> Self {
        Self::Stored(Stored(Arc::new(Buffer::from_vec(bytes))), close)
    }

    pub(super) fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> ParquetResult<()> {
        match self {
            Self::Pages(chunk) => chunk.append_to_row_group(group),
            Self::Stored(bytes, close) => group.append_column(&bytes, close),
        }
    }
}
