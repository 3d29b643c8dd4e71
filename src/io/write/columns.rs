//! The batches of one row group, encoded into Parquet column chunks.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::categories::Seed;
use super::number_lists::{NumberLists, branches, has_null_structs, has_number_lists};
use super::repeats::{leaves_of, may_repeat};
use crate::column::PickledObjectType;
use crate::column::nested::children;
use crate::error::Result;
use crate::io::fields::visit_columns;
use crate::io::guard::from_parquet;
use crate::io::read::ChunkBytes;
use crate::io::size;
use crate::io::store::Source;

/// How much is encoded at a time. The levels and indices of a list take 16 bytes for each element.
const STEP_BYTES: usize = 512 << 10;
/// Numbers with more distinct values than fit here are mostly ids and measurements, for which a
/// dictionary takes much time and saves little.
const NUMBER_DICTIONARY_BYTES: usize = 64 << 10;

/// Encodes one column after another, because the writer of a leaf takes 90 kB with a dictionary.
pub(super) struct ColumnEncoder {
    pub(super) schema: SchemaRef,
    pub(super) root: TypePtr,
    pub(super) plain: WriterPropertiesBuilder,
    /// For the leaves that start with a [`Seed`]. It gives each chunk an offset index.
    pub(super) seeded: WriterPropertiesBuilder,
}

pub(super) enum EncodedChunk {
    Pages(ArrowColumnChunk),
    /// Bytes that lie where their description says.
    Stored(Arc<dyn Source>, ColumnCloseResult),
}

impl ColumnEncoder {
    /// A chunk for each leaf. The first batch gives the dictionaries their categories.
    pub(super) fn encode(
        &self,
        batches: &[RecordBatch],
        has_new_dictionaries: bool,
    ) -> Result<Vec<EncodedChunk>> {
        let mut chunks = Vec::new();
        for (index, field) in self.schema.fields().iter().enumerate() {
            let column = batches.iter().map(|batch| batch.project(&[index]));
            let column = column.collect::<Result<Vec<_>, _>>()?;
            let seeds = Seed::of_leaves(field, column[0].column(0), has_new_dictionaries);
            let mut writers = self.start(index, &column, &seeds)?;
            let arrays = || column.iter().map(|batch| batch.column(0));
            let mut made = Vec::new();
            if arrays().any(has_number_lists) && !arrays().any(has_null_structs) {
                made = self.write_apart(&mut writers, &column, chunks.len())?;
            } else {
                (column.into_iter()).try_for_each(|batch| write(&mut writers, batch))?;
            }
            let mut made = made.into_iter();
            for (writer, seed) in writers.into_iter().zip(seeds) {
                let chunk = writer.close().map_err(from_parquet)?;
                let made = made.next().flatten();
                chunks.push(match seed {
                    None => made.unwrap_or(EncodedChunk::Pages(chunk)),
                    Some(seed) => {
                        let (bytes, close) = seed.cut_from(chunk).map_err(from_parquet)?;
                        EncodedChunk::of_bytes(bytes, close)
                    }
                });
            }
        }
        Ok(chunks)
    }

    /// Writes `column` a branch at a time. It gives the chunk of each leaf of [`NumberLists`], whose
    /// writer stays empty. `first` is the position of the column's first leaf in the file.
    fn write_apart(
        &self,
        writers: &mut [ArrowColumnWriter],
        column: &[RecordBatch],
        first: usize,
    ) -> Result<Vec<Option<EncodedChunk>>> {
        let (leaves, properties) = (
            SchemaDescriptor::new(self.root.clone()),
            self.plain.clone().build(),
        );
        let (column, mut chunks) = (Vec::from_iter(column.iter().map(branches)), Vec::new());
        for index in 0..column[0].len() {
            let branch = Vec::from_iter(column.iter().map(|branches| &branches[index]));
            let (start, leaf) = (chunks.len(), leaves.column(first + chunks.len()));
            let compression = properties.compression(leaf.path());
            if let Some(rows) = NumberLists::of(&branch, compression) {
                let (bytes, close) = rows.encode(leaf, &properties).map_err(from_parquet)?;
                chunks.push(Some(EncodedChunk::of_bytes(bytes, close)));
                continue;
            }
            chunks.resize_with(start + opaque(branch[0].schema().fields()).len(), || None);
            for batch in branch {
                write(&mut writers[start..chunks.len()], batch.clone())?;
            }
        }
        Ok(chunks)
    }

    /// A writer for each leaf of the column at `index`, whose rows are `column`.
    fn start(
        &self,
        index: usize,
        column: &[RecordBatch],
        seeds: &[Option<Seed>],
    ) -> Result<Vec<ArrowColumnWriter>> {
        let fields = &self.schema.fields()[index..=index];
        let root = Type::group_type_builder(self.root.name());
        let root = root.with_fields(vec![self.root.get_fields()[index].clone()]);
        let root = Arc::new(root.build().map_err(from_parquet)?);
        let leaves = SchemaDescriptor::new(root.clone());
        let mut plain = with_leaf_properties(self.plain.clone(), fields, &leaves);
        let values = Vec::from_iter(column.iter().map(|batch| leaves_of(batch.column(0))));
        for (position, (leaf, is_opaque)) in leaves.columns().iter().zip(opaque(fields)).enumerate()
        {
            let values = Option::<Vec<_>>::from_iter(values.iter().map(|v| v[position].as_ref()));
            if !is_opaque
                && let Some(values) = values
                && !may_repeat(&values)?
            {
                plain = plain.set_column_dictionary_enabled(leaf.path().clone(), false);
            }
        }
        let writers = |properties: WriterPropertiesBuilder| {
            // A factory takes its settings from a file. The row group matters only to encryption.
            let file =
                SerializedFileWriter::new(io::sink(), root.clone(), properties.build().into())?;
            ArrowRowGroupWriterFactory::try_new(&file, Schema::new(fields).into())?
                .create_column_writers(0)
        };
        let mut all = writers(plain).map_err(from_parquet)?;
        if seeds.iter().any(Option::is_some) {
            let seeded = writers(self.seeded.clone()).map_err(from_parquet)?;
            for ((mut seeded, seed), writer) in seeded.into_iter().zip(seeds).zip(&mut all) {
                if let Some(seed) = seed {
                    seed.write(&mut seeded).map_err(from_parquet)?;
                    *writer = seeded;
                }
            }
        }
        Ok(all)
    }
}

/// Writes a batch of one column to the `writers` of its leaves.
fn write(writers: &mut [ArrowColumnWriter], mut batch: RecordBatch) -> Result<()> {
    while batch.num_rows() > 0 {
        let step = size::split_off(&mut batch, STEP_BYTES);
        // Narrow integers are widened a whole array at a time, so lists give up the rest.
        let is_narrow =
            |_: &[&str], field: &Field| matches!(field.data_type().primitive_width(), Some(1 | 2));
        let step = visit_columns(&step, &is_narrow, |_, _, _| Ok(()))?;
        let leaves = compute_leaves(step.schema_ref().field(0), step.column(0));
        for (leaf, writer) in leaves.map_err(from_parquet)?.iter().zip(&mut *writers) {
            writer.write(leaf).map_err(from_parquet)?;
        }
    }
    Ok(())
}

/// Adds what the types of `fields` decide for their `leaves`.
pub(super) fn with_leaf_properties(
    mut builder: WriterPropertiesBuilder,
    fields: &[FieldRef],
    leaves: &SchemaDescriptor,
) -> WriterPropertiesBuilder {
    for (leaf, is_opaque) in leaves.columns().iter().zip(opaque(fields)) {
        let path = || leaf.path().clone();
        if is_opaque {
            builder = builder
                .set_column_dictionary_enabled(path(), false)
                .set_column_statistics_enabled(path(), EnabledStatistics::None);
        } else if leaf.physical_type() != Physical::BYTE_ARRAY {
            builder =
                builder.set_column_dictionary_page_size_limit(path(), NUMBER_DICTIONARY_BYTES);
        } else if leaf.max_rep_level() > 0 {
            // Engines skip no rows by the text in a list, and its range takes two comparisons a value.
            builder = builder.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }
    }
    builder
}

/// For each Parquet leaf of `fields`, whether it holds pickles or a list's floats. Those seldom
/// repeat and nobody filters by them, so a dictionary and statistics would only cost time.
fn opaque(fields: &[FieldRef]) -> Vec<bool> {
    fn visit(field: &Field, in_list: bool, leaves: &mut Vec<bool>) {
        let data_type = field.data_type();
        let children = children(data_type);
        if children.is_empty() {
            leaves.push(PickledObjectType::tags(field) || (in_list && data_type.is_floating()));
        }
        let is_list = !matches!(data_type, DataType::Struct(_) | DataType::RunEndEncoded(..));
        for child in children {
            visit(child, is_list, leaves);
        }
    }
    let mut leaves = Vec::new();
    for field in fields {
        visit(field, false, &mut leaves);
    }
    leaves
}

impl EncodedChunk {
    pub(super) fn of_bytes(bytes: Vec<u8>, close: ColumnCloseResult) -> Self {
        Self::Stored(Arc::new(Buffer::from_vec(bytes)), close)
    }

    pub(super) fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> ParquetResult<()> {
        match self {
            Self::Pages(chunk) => chunk.append_to_row_group(group),
            Self::Stored(bytes, close) => {
                group.append_column(&ChunkBytes::unchecked(&bytes), close)
            }
        }
    }
}
