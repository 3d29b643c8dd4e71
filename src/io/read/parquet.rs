//! Parquet in batches of bounded size.
//!
//! The Parquet crate reads a fixed number of rows at a time, and nothing in a file says how large
//! given rows are: a page of dictionary indices can stand for gigabytes. So byte strings are first
//! read as views, which cost 16 bytes each and point into the page or the dictionary. Their lengths
//! then say where to cut, and only one batch at a time is copied into the type the schema asks for.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray, RecordBatch, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};

use super::BATCH_ROWS;
use super::footer::Footer;
use super::pages::pages;
use crate::column::nested::{self, retyped};
use crate::error::{Error, Result};
use crate::io::cast::cast_exactly;
use crate::io::guard::{from_parquet, to_parquet};
use crate::io::size;
use crate::io::store::Source;

/// A row group up to this size may be held whole, so any number of its rows can be read at once.
const SMALL_ROW_GROUP: u64 = 48 << 20;

/// Rows read at once from a larger row group, whose bytes may all lie in a few rows.
const CAUTIOUS_ROWS: usize = 32;

/// Small row groups are fetched from remote storage together, up to this much.
const ANNOUNCED_BYTES: u64 = 8 << 20;
const ANNOUNCED_CHUNKS: usize = 1024;

/// Dictionaries match too, and stay dictionaries, so that the rewrite does not expand them.
fn is_byte_string(_: &[&str], field: &Field) -> bool {
    use DataType::*;
    matches!(
        field.data_type(),
        Binary | LargeBinary | BinaryView | Utf8 | LargeUtf8 | Utf8View | Dictionary(..)
    )
}

/// For a chunk of only nulls the crate makes up a dictionary of one empty string. This removes it.
fn without_placeholder(array: &ArrayRef) -> ArrayRef {
    let values = array
        .as_any_dictionary_opt()
        .map(|encoded| encoded.values().to_data());
    match values {
        Some(values) if array.null_count() == array.len() && values.buffers()[1].is_empty() => {
            new_null_array(array.data_type(), array.len())
        }
        _ => array.clone(),
    }
}

/// A cell that is a batch of its own and most of its page, as an array that shares the page.
fn single_cell(array: &ArrayRef) -> Option<ArrayRef> {
    let cells = array.as_binary_view_opt()?;
    let (&[view], 0) = (&cells.views()[..], cells.null_count()) else {
        return None;
    };
    let view = ByteView::from(view);
    let (start, len) = (view.offset as usize, view.length as usize);
    let page = cells.data_buffers().get(view.buffer_index as usize)?;
    if view.length <= MAX_INLINE_VIEW_LEN || len < page.len() / 2 {
        return None;
    }
    let (ends, bytes) = (
        OffsetBuffer::from_lengths([len]),
        page.slice_with_length(start, len),
    );
    Some(Arc::new(LargeBinaryArray::new(ends, bytes, None)))
}

pub(super) struct Scan {
    source: Arc<dyn Source>,
    footer: Arc<Footer>,
    mask: ProjectionMask,
    levels: FieldLevels,
    /// Where each column that was asked for is among those read, which come in file order.
    order: Vec<usize>,
    /// The type that each byte string of the output must have, in schema order.
    string_types: Vec<DataType>,
    batch_bytes: usize,
    pub(super) batch_rows: usize,
    /// For the first row groups, whether each is passed over.
    pub(super) skipped: Vec<bool>,
    next_group: usize,
    /// The first row group of which the source has not been told.
    unannounced: usize,
    /// The row group being read, and how many more rows it should give.
    group: Option<(ParquetRecordBatchReader, usize)>,
    /// Rows that have been read as views and not yet given out.
    rest: Option<RecordBatch>,
    /// Why a page could not be read.
    failure: Arc<OnceLock<Error>>,
}

impl Scan {
    pub(super) fn new(
        source: Arc<dyn Source>,
        footer: Arc<Footer>,
        schema: &Schema,
        columns: &[usize],
        batch_bytes: usize,
    ) -> Result<Self> {
        let views = nested::rewrite_schema(schema, &is_byte_string, &mut |_, field| {
            Ok(match field.data_type() {
                // The crate refuses a dictionary that uses the last value of narrow keys.
                DataType::Dictionary(_, values) => retyped(
                    field,
                    DataType::Dictionary(DataType::Int32.into(), values.clone()),
                ),
                text if text.is_string() => retyped(field, DataType::Utf8View),
                _ => retyped(field, DataType::BinaryView),
            })
        })?;
        let descriptor = &*footer.descriptor;
        let mask = ProjectionMask::roots(descriptor, columns.iter().copied());
        let levels = parquet_to_arrow_field_levels(descriptor, mask.clone(), Some(views.fields()));
        let mut sorted = columns.to_vec();
        sorted.sort_unstable();
        let order = columns.iter().map(|c| sorted.partition_point(|s| s < c));
        let strings = nested::find_fields(&schema.project(columns)?, &is_byte_string);
        Ok(Self {
            source,
            mask,
            levels: levels.map_err(from_parquet)?,
            order: order.collect(),
            string_types: Vec::from_iter(strings.iter().map(|(_, f)| f.data_type().clone())),
            footer,
            batch_bytes,
            batch_rows: BATCH_ROWS,
            skipped: Vec::new(),
            next_group: 0,
            unannounced: 0,
            group: None,
            rest: None,
            failure: Arc::default(),
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.rest.is_none() {
            if self.group.is_none() {
                if self.next_group == self.footer.metadata.num_row_groups() {
                    return Ok(None);
                }
                self.start_group()?;
            }
            self.rest = self.gather()?;
        }
        let Some(mut rest) = self.rest.take() else {
            return Ok(None);
        };
        let views = size::split_off(&mut rest, self.batch_bytes);
        self.rest = (rest.num_rows() > 0).then_some(rest);
        let mut types = self.string_types.iter();
        let batch = nested::rewrite_batch(&views, &is_byte_string, &mut |_, field, array| {
            let data_type = types.next().unwrap_or(field.data_type());
            let array = single_cell(array).unwrap_or_else(|| without_placeholder(array));
            let array = cast_exactly(&array, data_type)?;
            Ok((retyped(field, data_type.clone()), array))
        })?;
        Ok(Some(batch))
    }

    /// Tells the source of the column chunks of the next row group, or of several small ones.
    fn announce(&mut self) -> Result<()> {
        let (mut ranges, mut bytes) = (Vec::new(), 0u64);
        for group in &self.footer.metadata.row_groups()[self.next_group..] {
            let known = ranges.len();
            let is_read = self.skipped.get(self.unannounced) != Some(&true);
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if is_read && self.mask.leaf_included(leaf) {
                    let (start, len) = chunk.byte_range();
                    ranges.push(start..start.saturating_add(len));
                    bytes = bytes.saturating_add(len);
                }
            }
            let full = bytes > ANNOUNCED_BYTES || ranges.len() > ANNOUNCED_CHUNKS;
            if full && self.unannounced > self.next_group {
                ranges.truncate(known);
                break;
            }
            self.unannounced += 1;
        }
        self.source.prefetch(ranges)
    }

    fn start_group(&mut self) -> Result<()> {
        if self.source.is_remote() && self.next_group == self.unannounced {
            self.announce()?;
        }
        let index = self.next_group;
        self.next_group += 1;
        let group = self.footer.metadata.row_group(index);
        let rows = group.num_rows() as usize;
        if rows == 0 || self.skipped.get(index) == Some(&true) {
            return Ok(());
        }
        let chunks = group.columns().iter().enumerate();
        let chunks = chunks.filter(|(leaf, _)| self.mask.leaf_included(*leaf));
        let (mut bytes, mut shares_prefixes) = (0u64, false);
        for (_, chunk) in chunks {
            bytes = bytes.saturating_add(size_as_views(chunk));
            shares_prefixes |= chunk.encodings().any(|e| e == Encoding::DELTA_BYTE_ARRAY);
        }
        let most = match bytes <= SMALL_ROW_GROUP && !shares_prefixes {
            true => self.batch_rows,
            false => CAUTIOUS_ROWS,
        };
        let fit = self.batch_bytes as u64 / (bytes / rows as u64).max(1);
        let step = fit.clamp(1, most.min(rows) as u64) as usize;
        let group = RowGroup { scan: self, group };
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&self.levels, &group, step, None);
        self.group = Some((reader.map_err(from_parquet)?, rows));
        Ok(())
    }

    /// Reads from the current row group until there is about a batch.
    fn gather(&mut self) -> Result<Option<RecordBatch>> {
        let (mut pieces, mut rows, mut bytes) = (Vec::new(), 0, 0usize);
        while let Some((reader, left)) = &mut self.group {
            let cause = |error| (self.failure.get().cloned()).unwrap_or_else(|| Error::from(error));
            let Some(piece) = reader.next().transpose().map_err(cause)? else {
                if *left > 0 {
                    return Err(Error::malformed("a row group has fewer rows than declared"));
                }
                self.group = None;
                break;
            };
            let too_many = || Error::malformed("a row group has more rows than declared");
            *left = left.checked_sub(piece.num_rows()).ok_or_else(too_many)?;
            let piece_bytes = size::batch_bytes(&piece, 0..piece.num_rows());
            rows += piece.num_rows();
            bytes = bytes.saturating_add(piece_bytes);
            let full = rows + piece.num_rows() > self.batch_rows
                || bytes.saturating_add(piece_bytes) > self.batch_bytes;
            pieces.push(piece);
            if full {
                break;
            }
        }
        let batch = match pieces.as_slice() {
            [] => return Ok(None),
            [piece] => piece.clone(),
            [first, ..] => concat_batches(first.schema_ref(), &pieces)?,
        };
        Ok(Some(batch.project(&self.order)?))
    }
}

/// About the most memory that a column chunk takes when byte strings are views into its pages.
fn size_as_views(chunk: &ColumnChunkMetaData) -> u64 {
    let width = match chunk.column_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        Type::INT96 | Type::BYTE_ARRAY => 16,
        Type::FIXED_LEN_BYTE_ARRAY => chunk.column_descr().type_length().max(0) as u64,
    };
    let values = (chunk.num_values() as u64).saturating_mul(width);
    values.max(chunk.uncompressed_size() as u64)
}

struct RowGroup<'a> {
    scan: &'a Scan,
    group: &'a RowGroupMetaData,
}

impl RowGroups for RowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let (scan, chunk) = (self.scan, self.group.column(leaf));
        let pages = pages(&scan.source, chunk, self.num_rows(), scan.batch_bytes);
        let mut pages = pages.map_err(to_parquet)?;
        pages.failure = scan.failure.clone();
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.scan.footer.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}
