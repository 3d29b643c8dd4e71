//! Parquet dictionaries that list a categorical's categories in their order, used or not.
//!
//! pyarrow takes the categories from the dictionary page. The Parquet crate lists values as it meets
//! them, and cannot be given a dictionary. So a chunk is started with a *seed*, whole pages of rows
//! that name each category in turn, and those pages are cut out of it again.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, ListArray, StructArray, UInt32Array, make_array,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::{PageType, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::properties::WriterPropertiesBuilder;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::{SchemaDescriptor, Type};

use crate::column::nested::children;

/// The rows in each page of a chunk that has a seed.
const PAGE_ROWS: usize = 4096;
/// An unordered dictionary over this size is listed whole once, and not in every row group.
const UNORDERED_BYTES: usize = 1 << 20;

/// Whether Parquet readers give a dictionary of these values back as a dictionary.
fn stays_encoded(values: &DataType) -> bool {
    use DataType::*;
    values.is_string() || matches!(values, Binary | LargeBinary | BinaryView)
}

/// Makes pages end by their rows alone, so that the seed ends with one.
pub(super) fn properties(builder: WriterPropertiesBuilder) -> WriterPropertiesBuilder {
    builder
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_write_batch_size(PAGE_ROWS / 4)
        .set_data_page_size_limit(i32::MAX as usize)
        .set_dictionary_page_size_limit(i32::MAX as usize)
}

/// Rows that name each category of one leaf, nested as that leaf is.
pub(super) struct Seed {
    field: Field,
    rows: ArrayRef,
}

impl Seed {
    /// For each leaf of a column, its seed if it needs one. `is_new` unless the row group before
    /// had the same dictionaries.
    pub(super) fn of_leaves(field: &Field, array: &ArrayRef, is_new: bool) -> Vec<Option<Self>> {
        let inside = children(field.data_type());
        if inside.is_empty() {
            return vec![Self::of_leaf(field, array, is_new)];
        }
        let (data, mut seeds) = (array.to_data(), Vec::new());
        for (index, child) in inside.into_iter().enumerate() {
            if let DataType::Dictionary(..) | DataType::RunEndEncoded(..) = field.data_type() {
                let empty = arrow_array::new_empty_array(child.data_type());
                seeds.extend(Self::of_leaves(child, &empty, is_new));
                continue;
            }
            let leaves =
                Self::of_leaves(child, &make_array(data.child_data()[index].clone()), is_new);
            seeds.extend(leaves.into_iter().map(|seed| Some(seed?.inside(field))));
        }
        seeds
    }

    fn of_leaf(field: &Field, array: &ArrayRef, is_new: bool) -> Option<Self> {
        let values = array.as_any_dictionary_opt()?.values();
        let is_small = || values.to_data().get_slice_memory_size().ok() <= Some(UNORDERED_BYTES);
        if !stays_encoded(values.data_type())
            || values.null_count() == values.len()
            || !(is_new || field.dict_is_ordered() == Some(true) || is_small())
        {
            return None;
        }
        let valid = (0..values.len() as u32).filter(|&key| values.is_valid(key as usize));
        let keys = valid.cycle().take(values.len().next_multiple_of(PAGE_ROWS));
        let keys = UInt32Array::from(Vec::from_iter(keys));
        Some(Self::new(
            field,
            Arc::new(DictionaryArray::new(keys, values.clone())),
        ))
    }

    fn new(like: &Field, rows: ArrayRef) -> Self {
        let field = Field::new(like.name(), rows.data_type().clone(), like.is_nullable());
        Self { field, rows }
    }

    /// The same rows with the levels that `parent` adds. Those of a map are those of a list.
    fn inside(self, parent: &Field) -> Self {
        let (child, rows) = (Arc::new(self.field), self.rows);
        let rows: ArrayRef = match parent.data_type() {
            DataType::Struct(_) => Arc::new(StructArray::from(vec![(child, rows)])),
            _ => {
                let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(1, rows.len()));
                Arc::new(ListArray::new(child, offsets, rows, None))
            }
        };
        Self::new(parent, rows)
    }

    pub(super) fn write(&self, column: &mut ArrowColumnWriter) -> Result<()> {
        column.write(&compute_leaves(&self.field, &self.rows)?[0])
    }

    /// The bytes of `chunk` without the seed's pages, and their description.
    pub(super) fn cut_from(&self, chunk: ArrowColumnChunk) -> Result<(Vec<u8>, ColumnCloseResult)> {
        let (close, rows) = (chunk.close().clone(), self.rows.len() as i64);
        let pages = close.offset_index.as_ref();
        let pages = pages.map_or(&[][..], |index| index.page_locations());
        let cut = pages.iter().position(|page| page.first_row_index == rows);
        let cut =
            cut.ok_or_else(|| ParquetError::General("a dictionary's order is lost".into()))?;
        let size = |first: usize| -> usize {
            let sizes = pages[first..].iter().map(|page| page.compressed_page_size);
            sizes.map(|size| size as usize).sum()
        };
        let mut bytes = bytes_of(chunk)?;
        let dictionary_len = bytes.len() - size(0);
        bytes.drain(dictionary_len..bytes.len() - size(cut));

        let (mut offsets, mut at) = (OffsetIndexBuilder::new(), dictionary_len as i64);
        for (index, page) in pages.iter().enumerate().skip(cut) {
            let next = pages.get(index + 1).map(|next| next.first_row_index);
            offsets
                .append_row_count(next.unwrap_or(close.rows_written as i64) - page.first_row_index);
            offsets.append_offset_and_size(at, page.compressed_page_size);
            at += i64::from(page.compressed_page_size);
        }
        let seeded = &close.metadata;
        let mut encodings = seeded.page_encoding_stats().cloned().unwrap_or_default();
        for counts in &mut encodings {
            if counts.page_type != PageType::DICTIONARY_PAGE {
                counts.count -= cut as i32;
            }
        }
        let mut metadata = (seeded.clone().into_builder())
            .set_num_values(seeded.num_values() - rows)
            .set_total_compressed_size(bytes.len() as i64)
            .set_dictionary_page_offset(Some(0))
            .set_data_page_offset(dictionary_len as i64)
            .set_page_encoding_stats(encodings)
            .set_unencoded_byte_array_data_bytes(None)
            .set_repetition_level_histogram(None)
            .set_definition_level_histogram(None);
        // The bounds take in the unused categories, so they are bounds and no more.
        if let Some(Statistics::ByteArray(bounds)) = seeded.statistics().cloned() {
            let bounds = bounds.with_min_is_exact(false).with_max_is_exact(false);
            metadata = metadata.set_statistics(Statistics::ByteArray(bounds));
        }
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: close.rows_written - rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(offsets.build()),
        };
        Ok((bytes, close))
    }
}

/// A chunk gives up its bytes only to a row group, so it is made the one column of such a group.
fn bytes_of(mut chunk: ArrowColumnChunk) -> Result<Vec<u8>> {
    let leaf = Type::primitive_type_builder("leaf", Physical::BYTE_ARRAY).build()?;
    let root = Type::group_type_builder("root").with_fields(vec![leaf.into()]);
    let schema = Arc::new(SchemaDescriptor::new(root.build()?.into()));
    let close = chunk.close_mut();
    close.offset_index = None;
    close.metadata = ColumnChunkMetaData::builder(schema.column(0))
        .set_total_compressed_size(close.metadata.compressed_size())
        .build()?;
    let mut bytes = TrackedWrite::new(Vec::new());
    let mut group = SerializedRowGroupWriter::new(schema, Arc::default(), &mut bytes, 0, None);
    chunk.append_to_row_group(&mut group)?;
    drop(group);
    bytes.into_inner()
}
