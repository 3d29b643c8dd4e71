//! Parquet pages for rows that are each a list of floats, or of very many numbers.
//!
//! The Parquet crate makes two levels and an index for each element, of a whole row at once. That is
//! half of the time that unpacking embeddings takes, and 1.4 GB for an array of 50 MB. Without nulls
//! a row's levels are two runs and its values are Arrow's own bytes, so the pages are made here.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Schema};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// Shorter rows of ints are left to the Parquet crate, whose encodings are smaller and have
/// statistics. A list's floats get neither, so only its levels are smaller, and only for a few.
const MANY_INTS: usize = 1 << 21;
const MANY_FLOATS: usize = 16;
const PAGE_BYTES: usize = 1 << 20;

/// The rows of one leaf.
pub(super) struct NumberLists {
    element: DataType,
    width: usize,
    /// For each batch, the bytes of its elements and the length of each row.
    batches: Vec<(Buffer, Vec<usize>)>,
}

/// The values of one page, and the runs of their repetition levels.
#[derive(Default)]
struct PageRows<'a> {
    values: Vec<&'a [u8]>,
    levels: Vec<u8>,
    count: usize,
    /// How many rows start in it.
    rows: usize,
}

/// A batch of one column without [null structs](has_null_structs), as a batch for each field of its structs, at any depth. Each keeps the
/// structs around its field, so that its leaves have the same levels.
pub(super) fn branches(batch: &RecordBatch) -> Vec<RecordBatch> {
    let field = batch.schema_ref().field(0);
    let Some(parent) = batch.column(0).as_struct_opt() else {
        return vec![batch.clone()];
    };
    let of_one = |field, array| {
        RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array])
            .expect("the array is of its field")
    };
    let around = |branch: RecordBatch| {
        let (fields, arrays) = (branch.schema().fields().clone(), branch.columns().to_vec());
        let array = StructArray::new(fields, arrays, None);
        let field = field.clone().with_data_type(array.data_type().clone());
        of_one(field, Arc::new(array))
    };
    let children = parent.fields().iter().zip(parent.columns());
    children
        .flat_map(|(child, array)| branches(&of_one((**child).clone(), array.clone())))
        .map(around)
        .collect()
}

pub(super) fn has_null_structs(array: &ArrayRef) -> bool {
    let has_nulls = |parent: &StructArray| {
        parent.null_count() > 0 || parent.columns().iter().any(has_null_structs)
    };
    array.as_struct_opt().is_some_and(has_nulls)
}

/// Whether `array` has lists inside structs alone that are long enough for [`NumberLists`].
pub(super) fn has_number_lists(array: &ArrayRef) -> bool {
    match array.as_struct_opt() {
        Some(parent) => parent.columns().iter().any(has_number_lists),
        None => elements(array).is_some_and(|all| is_long(all.data_type(), all.len(), array.len())),
    }
}

fn is_long(element: &DataType, elements: usize, rows: usize) -> bool {
    let least = if element.is_floating() {
        MANY_FLOATS
    } else {
        MANY_INTS
    };
    (element.is_floating() || element.is_integer()) && elements / rows.max(1) >= least
}

/// The elements of all the rows of a list.
fn elements(lists: &ArrayRef) -> Option<ArrayRef> {
    let Some(lists) = lists.as_list_opt::<i32>() else {
        return Some(lists.as_fixed_size_list_opt()?.values().clone());
    };
    let (start, end) = (lists.offsets()[0], lists.offsets()[lists.len()]);
    Some(lists.values().slice(start as usize, (end - start) as usize))
}

impl NumberLists {
    /// The rows of a [branch](branches), if they are lists of numbers without a null, and long on average.
    pub(super) fn of(batches: &[&RecordBatch], compression: Compression) -> Option<Self> {
        use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
        let (mut all, mut element, mut width) = (Vec::new(), DataType::Null, 0);
        for batch in batches {
            let mut array = batch.column(0);
            while let Some(parent) = array.as_struct_opt() {
                array = parent.column(0);
            }
            let data = elements(array)?.to_data();
            let lengths = match array.as_list_opt::<i32>() {
                Some(lists) => lists.offsets().lengths().collect(),
                None => vec![data.len() / array.len().max(1); array.len()],
            };
            (element, width) = (
                data.data_type().clone(),
                data.data_type().primitive_width()?,
            );
            if array.null_count() + data.null_count() > 0 || lengths.contains(&0) {
                return None;
            }
            let bytes =
                data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
            all.push((bytes, lengths));
        }
        let this = Self {
            element,
            width,
            batches: all,
        };
        let fits = cfg!(target_endian = "little")
            && matches!(compression, SNAPPY | UNCOMPRESSED | ZSTD(_))
            && is_long(&this.element, this.size().checked_div(width)?, this.rows());
        fits.then_some(this)
    }

    fn size(&self) -> usize {
        self.batches.iter().map(|(bytes, _)| bytes.len()).sum()
    }

    fn rows(&self) -> usize {
        self.batches.iter().map(|(_, lengths)| lengths.len()).sum()
    }

    /// A page has whole rows, or a part of one that is larger than a page.
    fn pages(&self) -> Vec<PageRows<'_>> {
        let (mut pages, mut page) = (Vec::new(), PageRows::default());
        let most = PAGE_BYTES / self.width;
        for (bytes, lengths) in &self.batches {
            let (mut start, mut end) = (0, 0);
            for &len in lengths {
                for done in (0..len).step_by(most) {
                    let (count, firsts) = (most.min(len - done), usize::from(done == 0));
                    if page.count + count > most {
                        page.values.push(&bytes[start..end]);
                        pages.push(std::mem::take(&mut page));
                        start = end;
                    }
                    run(&mut page.levels, 0, firsts);
                    run(&mut page.levels, 1, count - firsts);
                    (page.count, page.rows) = (page.count + count, page.rows + firsts);
                    end += count * self.width;
                }
            }
            page.values.push(&bytes[start..end]);
        }
        pages.push(page);
        pages
    }

    /// Parquet widens narrow ints to 32 bits. With every value in a dictionary, their bytes are its indices.
    fn dictionary(&self) -> Option<Vec<u8>> {
        let unused =
            32 - 8 * (self.element.is_integer() && self.width < 4).then_some(self.width)?;
        let value = |index: i32| match self.element.is_signed_integer() {
            true => index << unused >> unused,
            false => index,
        };
        Some(
            (0..1 << (32 - unused))
                .flat_map(|index| value(index).to_le_bytes())
                .collect(),
        )
    }

    /// The bytes of the chunk, and their description.
    pub(super) fn encode(
        &self,
        leaf: ColumnDescPtr,
        properties: &WriterProperties,
    ) -> Result<(Vec<u8>, ColumnCloseResult)> {
        let (size, compression) = (self.size(), properties.compression(leaf.path()));
        let mut sink = TrackedWrite::new(Vec::with_capacity(size + size / 16));
        let mut pages = SerializedPageWriter::new(&mut sink);
        let mut uncompressed = 0;
        let mut write = |bytes: &[u8], page: &dyn Fn(bytes::Bytes) -> Page| {
            let page = page(compress(bytes, compression)?.into());
            let written = pages.write_page(CompressedPage::new(page, bytes.len()))?;
            uncompressed += written.uncompressed_size as i64;
            Ok::<_, ParquetError>((written.offset as i64, written.bytes_written as i64))
        };
        let (mut encoding, mut dictionary_len) = (Encoding::PLAIN, None);
        if let Some(values) = self.dictionary() {
            dictionary_len = Some(
                write(&values, &|buf| Page::DictionaryPage {
                    buf,
                    num_values: (values.len() / 4) as u32,
                    encoding: Encoding::PLAIN,
                    is_sorted: false,
                })?
                .1,
            );
            encoding = Encoding::RLE_DICTIONARY;
        }
        let (mut bytes, mut definitions) = (Vec::new(), Vec::new());
        // An offset index can list only pages that start a row.
        let mut lengths = self.batches.iter().flat_map(|(_, lengths)| lengths);
        let is_indexed = !properties.offset_index_disabled()
            && lengths.all(|len| len * self.width <= PAGE_BYTES);
        let mut index = OffsetIndexBuilder::new();
        for page in self.pages() {
            bytes.clear();
            definitions.clear();
            run(&mut definitions, leaf.max_def_level() as u8, page.count);
            for levels in [&page.levels, &definitions] {
                bytes.extend((levels.len() as u32).to_le_bytes());
                bytes.extend_from_slice(levels);
            }
            let mut padded = page.count;
            if dictionary_len.is_some() {
                // One bit-packed run, which is of whole groups of eight.
                bytes.push(8 * self.width as u8);
                varint(&mut bytes, page.count.div_ceil(8) << 1 | 1);
                padded = page.count.next_multiple_of(8);
            }
            let end = bytes.len() + padded * self.width;
            page.values
                .iter()
                .for_each(|values| bytes.extend_from_slice(values));
            bytes.resize(end, 0);
            let (offset, len) = write(&bytes, &|buf| Page::DataPage {
                buf,
                num_values: page.count as u32,
                encoding,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            })?;
            index.append_row_count(page.rows as i64);
            index.append_offset_and_size(offset, len as i32);
        }
        let bytes = sink.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(leaf)
            .set_compression(compression)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding])
            .set_num_values((size / self.width) as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed)
            .set_dictionary_page_offset(dictionary_len.map(|_| 0))
            .set_data_page_offset(dictionary_len.unwrap_or(0));
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: is_indexed.then(|| index.build()),
        };
        Ok((bytes, close))
    }
}

/// Appends `count` times the same level, in Parquet's run-length encoding.
#[inline]
fn run(out: &mut Vec<u8>, level: u8, count: usize) {
    if count > 0 {
        varint(out, count << 1);
        out.push(level);
    }
}

fn varint(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn compress(bytes: &[u8], compression: Compression) -> Result<Vec<u8>> {
    Ok(match compression {
        Compression::SNAPPY => (snap::raw::Encoder::new().compress_vec(bytes))
            .map_err(|error| ParquetError::External(error.into()))?,
        Compression::ZSTD(level) => zstd::bulk::compress(bytes, level.compression_level())?,
        _ => bytes.to_vec(),
    })
}
