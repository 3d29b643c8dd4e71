//! Parquet pages for rows that are each a list of very many numbers.
//!
//! The Parquet crate encodes a row at once, and takes 28 bytes for each element: 1.4 GB for an array
//! of 50 MB. Without nulls the levels are two runs and the values are Arrow's own bytes, so the pages
//! are made here, a part of a row at a time.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Schema};
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

/// Shorter rows are left to the Parquet crate, whose encodings are smaller and have statistics.
const LONG_ROW: usize = 1 << 23;
const PAGE_VALUES: usize = 1 << 20;

/// The rows of one leaf.
pub(super) struct LongRows {
    element: DataType,
    width: usize,
    rows: Vec<Buffer>,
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

/// Whether `array` has a long row in a list that lies inside structs alone.
pub(super) fn has_long_row(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().any(has_long_row),
        DataType::List(_) => array
            .as_list::<i32>()
            .offsets()
            .lengths()
            .any(|len| len >= LONG_ROW),
        DataType::FixedSizeList(_, len) => *len as usize >= LONG_ROW,
        _ => false,
    }
}

impl LongRows {
    /// The rows of a [branch](branches), if they are lists of numbers without a null, and long on average.
    pub(super) fn of(batches: &[&RecordBatch], compression: Compression) -> Option<Self> {
        use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
        let mut lists = Vec::new();
        for batch in batches {
            let mut array = batch.column(0);
            while let Some(parent) = array.as_struct_opt() {
                array = parent.column(0);
            }
            match array.data_type() {
                DataType::List(_) => lists.extend(array.as_list::<i32>().iter()),
                DataType::FixedSizeList(..) => lists.extend(array.as_fixed_size_list().iter()),
                _ => return None,
            }
        }
        let lists = Option::<Vec<_>>::from_iter(lists)?;
        let element = lists.first()?.data_type().clone();
        let width = element.primitive_width()?;
        let fits = cfg!(target_endian = "little")
            && matches!(compression, SNAPPY | UNCOMPRESSED | ZSTD(_))
            && (element.is_integer() || element.is_floating())
            && lists
                .iter()
                .all(|list| list.null_count() == 0 && !list.is_empty())
            && lists.iter().map(|list| list.len()).sum::<usize>() / lists.len() >= LONG_ROW / 4;
        let bytes = |list: &ArrayRef| {
            let data = list.to_data();
            data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width)
        };
        fits.then(|| Self {
            element,
            width,
            rows: lists.iter().map(bytes).collect(),
        })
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
        compression: Compression,
    ) -> Result<(Vec<u8>, ColumnCloseResult)> {
        let size = self.rows.iter().map(Buffer::len).sum::<usize>();
        let mut sink = TrackedWrite::new(Vec::with_capacity(size + size / 64));
        let mut pages = SerializedPageWriter::new(&mut sink);
        let mut uncompressed = 0;
        let mut write = |bytes: &[u8], page: &dyn Fn(bytes::Bytes) -> Page| {
            let page = page(compress(bytes, compression)?.into());
            let written = pages.write_page(CompressedPage::new(page, bytes.len()))?;
            uncompressed += written.uncompressed_size as i64;
            Ok::<_, ParquetError>(written.bytes_written as i64)
        };
        let (mut encoding, mut dictionary_len) = (Encoding::PLAIN, None);
        if let Some(values) = self.dictionary() {
            dictionary_len = Some(write(&values, &|buf| Page::DictionaryPage {
                buf,
                num_values: (values.len() / 4) as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            })?);
            encoding = Encoding::RLE_DICTIONARY;
        }
        let mut bytes = Vec::new();
        for row in &self.rows {
            for (index, values) in row.chunks(PAGE_VALUES * self.width).enumerate() {
                let (count, firsts) = (values.len() / self.width, usize::from(index == 0));
                bytes.clear();
                levels(&mut bytes, &[(0, firsts), (1, count - firsts)]);
                levels(&mut bytes, &[(leaf.max_def_level() as u8, count)]);
                let mut end = values.len();
                if dictionary_len.is_some() {
                    // One bit-packed run, which is of whole groups of eight.
                    bytes.push(8 * self.width as u8);
                    varint(&mut bytes, count.div_ceil(8) << 1 | 1);
                    end = count.next_multiple_of(8) * self.width;
                }
                end += bytes.len();
                bytes.extend_from_slice(values);
                bytes.resize(end, 0);
                write(&bytes, &|buf| Page::DataPage {
                    buf,
                    num_values: count as u32,
                    encoding,
                    def_level_encoding: Encoding::RLE,
                    rep_level_encoding: Encoding::RLE,
                    statistics: None,
                })?;
            }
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
            rows_written: self.rows.len() as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            // It could list only pages that start a row.
            offset_index: None,
        };
        Ok((bytes, close))
    }
}

/// Appends runs of a level and a count, after their length in bytes.
fn levels(out: &mut Vec<u8>, runs: &[(u8, usize)]) {
    let mut bytes = Vec::new();
    for &(level, count) in runs.iter().filter(|(_, count)| *count > 0) {
        varint(&mut bytes, count << 1);
        bytes.push(level);
    }
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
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
