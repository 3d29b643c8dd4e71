//! Parquet in batches of bounded size.
//!
//! The Parquet crate reads a fixed number of rows at a time, and nothing in a file says how large
//! given rows are: a page of dictionary indices can stand for gigabytes. So byte strings are first
//! read as views, which cost 16 bytes each and point into the page or the dictionary. Their lengths
//! then say where to cut, and only one batch at a time is copied into the type the schema asks for.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{
    ARROW_SCHEMA_META_KEY, FieldLevels, ProjectionMask, encode_arrow_schema,
    parquet_to_arrow_field_levels, parquet_to_arrow_schema,
};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::SchemaDescPtr;

use super::large_pages::LargePages;
use super::repair::{PickledMetadata, Repairs, check_extension_keys};
use super::{BATCH_ROWS, Batches, Contents, intervals};
use crate::column::nested::{self, retyped};
use crate::error::{Error, Result};
use crate::io::guard::{from_parquet, to_parquet};
use crate::io::size;
use crate::io::store::{Cursor, Source, Watched};

/// A row group up to this size may be held whole, so any number of its rows can be read at once.
const SMALL_ROW_GROUP: u64 = 48 << 20;

/// Rows read at once from a larger row group, whose bytes may all lie in a few rows.
const CAUTIOUS_ROWS: usize = 32;

/// Small row groups are fetched from remote storage together, up to this much.
const ANNOUNCED_BYTES: u64 = 8 << 20;
const ANNOUNCED_CHUNKS: usize = 1024;

pub(super) fn open(source: Arc<dyn Source>) -> Result<Contents> {
    let metadata = read_footer(&*source)?;
    let (schema, pickled_metadata) = arrow_schema(&metadata)?;
    let rows = count_rows(&metadata)?;
    let schema = Arc::new(schema);
    Ok(Contents {
        schema: schema.clone(),
        rows,
        pickled_metadata,
        raw_buffers: false,
        start: Box::new(move |columns, batch_bytes| {
            let source = Arc::new(Watched::new(source));
            let mut scan = Scan::new(source.clone(), metadata, &schema, &columns, batch_bytes)?;
            let next = move || scan.next().map_err(|error| source.cause_of(error));
            Ok(Box::new(next) as Batches)
        }),
    })
}

fn read_footer(source: &dyn Source) -> Result<ParquetMetaData> {
    let cut_short = || Error::malformed("the Parquet file is cut short or damaged: no footer");
    let end = source.len().checked_sub(8).ok_or_else(cut_short)?;
    let len = match *source.read(end, 8)?.as_slice() {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::unsupported("the file is encrypted")),
        _ => return Err(cut_short()),
    };
    let footer = source.read(end.checked_sub(len).ok_or_else(cut_short)?, len)?;
    ParquetMetaDataReader::decode_metadata(&footer).map_err(from_parquet)
}

fn arrow_schema(metadata: &ParquetMetaData) -> Result<(Schema, Vec<PickledMetadata>)> {
    let file = metadata.file_metadata();
    let mut pairs = file.key_value_metadata().cloned().unwrap_or_default();
    let mut pickles = Vec::new();
    // Of several, pyarrow reads the first and the `parquet` crate the last.
    let mut seen = false;
    pairs.retain(|kv| kv.key != ARROW_SCHEMA_META_KEY || !std::mem::replace(&mut seen, true));
    let encoded = pairs.iter_mut().find(|kv| kv.key == ARROW_SCHEMA_META_KEY);
    if let Some(encoded) = encoded.and_then(|pair| pair.value.as_mut()) {
        let mut bytes = BASE64_STANDARD.decode(&encoded).map_err(|error| {
            Error::malformed(format_args!("the Arrow metadata is damaged: {error}"))
        })?;
        let message = match bytes.as_mut_slice() {
            [0xff, 0xff, 0xff, 0xff, _, _, _, _, message @ ..] | message => message,
        };
        let repairs = Repairs::make(message, |bytes| arrow_ipc::root_as_message(bytes).err())?;
        let message = arrow_ipc::root_as_message(message).ok();
        let stored = message.and_then(|message| message.header_as_schema());
        stored.map(check_extension_keys).transpose()?;
        if !repairs.is_empty() {
            let schema;
            (schema, pickles) = repairs.schema(stored)?;
            *encoded = encode_arrow_schema(&schema);
        }
    }
    let schema = parquet_to_arrow_schema(&*descriptor(metadata)?, Some(&pairs));
    Ok((schema.map_err(from_parquet)?, pickles))
}

/// The file's columns, as they are to be read.
fn descriptor(metadata: &ParquetMetaData) -> Result<SchemaDescPtr> {
    let file = metadata.file_metadata();
    let mut pairs = file.key_value_metadata().into_iter().flatten();
    match pairs.any(|pair| pair.key == ARROW_SCHEMA_META_KEY) {
        true => Ok(file.schema_descr_ptr()),
        false => intervals::as_bytes(file.schema_descr_ptr()).map_err(from_parquet),
    }
}

fn count_rows(metadata: &ParquetMetaData) -> Result<u64> {
    let total = metadata.row_groups().iter().try_fold(0i64, |total, group| {
        let rows = group.num_rows();
        let backed = group.columns().iter().all(|c| c.num_values() >= rows);
        total.checked_add(rows).filter(|_| rows >= 0 && backed)
    });
    match total {
        Some(total) if total == metadata.file_metadata().num_rows() => Ok(total as u64),
        _ => Err(Error::malformed("the row counts in the footer disagree")),
    }
}

/// Dictionaries are chosen too, and then left as they are, so that a rewrite does not expand them.
fn is_byte_string(_: &[&str], field: &Field) -> bool {
    use DataType::*;
    matches!(
        field.data_type(),
        Binary | LargeBinary | BinaryView | Utf8 | LargeUtf8 | Utf8View | Dictionary(..)
    )
}

struct Scan {
    source: Arc<dyn Source>,
    metadata: Arc<ParquetMetaData>,
    mask: ProjectionMask,
    levels: FieldLevels,
    /// Where each column that was asked for is among those read, which come in file order.
    order: Vec<usize>,
    /// The type that each byte string of the output must have, in schema order.
    string_types: Vec<DataType>,
    batch_bytes: usize,
    next_group: usize,
    /// The first row group of which the source has not been told.
    unannounced: usize,
    /// The row group being read, and how many more rows it should give.
    group: Option<(ParquetRecordBatchReader, usize)>,
    /// Rows that have been read as views and not yet given out.
    rest: Option<RecordBatch>,
}

impl Scan {
    fn new(
        source: Arc<dyn Source>,
        metadata: ParquetMetaData,
        schema: &Schema,
        columns: &[usize],
        batch_bytes: usize,
    ) -> Result<Self> {
        let views = nested::rewrite_schema(schema, &is_byte_string, &mut |_, field| {
            Ok(match field.data_type() {
                DataType::Dictionary(..) => field.clone(),
                text if text.is_string() => retyped(field, DataType::Utf8View),
                _ => retyped(field, DataType::BinaryView),
            })
        })?;
        let descriptor = &*descriptor(&metadata)?;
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
            metadata: Arc::new(metadata),
            batch_bytes,
            next_group: 0,
            unannounced: 0,
            group: None,
            rest: None,
        })
    }

    fn next(&mut self) -> Result<Option<RecordBatch>> {
        while self.rest.is_none() {
            if self.group.is_none() {
                if self.next_group == self.metadata.num_row_groups() {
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
            let array = arrow_cast::cast(array, data_type)?;
            Ok((retyped(field, data_type.clone()), array))
        })?;
        Ok(Some(batch))
    }

    /// Tells the source of the column chunks of the next row group, or of several small ones.
    fn announce(&mut self) -> Result<()> {
        let (mut ranges, mut bytes) = (Vec::new(), 0u64);
        for group in &self.metadata.row_groups()[self.next_group..] {
            let known = ranges.len();
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if self.mask.leaf_included(leaf) {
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
        let group = self.metadata.row_group(index);
        let rows = group.num_rows() as usize;
        if rows == 0 {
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
            true => BATCH_ROWS,
            false => CAUTIOUS_ROWS,
        };
        let fit = self.batch_bytes as u64 / (bytes / rows as u64).max(1);
        let step = fit.clamp(1, most.min(rows) as u64) as usize;
        let group = RowGroup {
            source: &self.source,
            metadata: &self.metadata,
            batch_bytes: self.batch_bytes,
            group,
        };
        let reader =
            ParquetRecordBatchReader::try_new_with_row_groups(&self.levels, &group, step, None);
        self.group = Some((reader.map_err(from_parquet)?, rows));
        Ok(())
    }

    /// Reads from the current row group until there is about a batch.
    fn gather(&mut self) -> Result<Option<RecordBatch>> {
        let (mut pieces, mut rows, mut bytes) = (Vec::new(), 0, 0usize);
        while let Some((reader, left)) = &mut self.group {
            let Some(piece) = reader.next().transpose()? else {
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
            let full = rows + piece.num_rows() > BATCH_ROWS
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
    source: &'a Arc<dyn Source>,
    metadata: &'a ParquetMetaData,
    batch_bytes: usize,
    group: &'a RowGroupMetaData,
}

impl RowGroups for RowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let chunk = self.group.column(leaf);
        let large = LargePages::new(self.source, chunk, self.batch_bytes);
        if let Some(pages) = large.map_err(to_parquet)? {
            return Ok(Box::new(OneChunk(Some(Box::new(pages)))));
        }
        let bytes = ChunkBytes {
            source: self.source.clone(),
            largest_page: (chunk.uncompressed_size().max(0) as u64).max(SMALL_ROW_GROUP),
        };
        let pages = SerializedPageReader::new(Arc::new(bytes), chunk, self.num_rows(), None)?;
        let values_left = chunk.num_values();
        let pages = Box::new(CheckedPages { pages, values_left });
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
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

/// Checks the counts that pages declare, by which the Parquet crate allocates.
struct CheckedPages {
    pages: SerializedPageReader<ChunkBytes>,
    values_left: i64,
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else {
            return Ok(None);
        };
        let count = page.num_values();
        let plausible = if page.is_dictionary_page() {
            count as usize <= page.buffer().len().saturating_mul(8)
        } else {
            self.values_left -= i64::from(count);
            self.values_left >= 0
        };
        match plausible {
            true => Ok(Some(page)),
            false => Err(ParquetError::General(format!(
                "a page declares {count} values, more than there can be"
            ))),
        }
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for CheckedPages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// The file, as the page reader of one column chunk sees it.
struct ChunkBytes {
    source: Arc<dyn Source>,
    largest_page: u64,
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.source.len()
    }
}

impl ChunkReader for ChunkBytes {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> ParquetResult<PageHeader> {
        let (source, range) = (self.source.clone(), start..self.source.len());
        Ok(PageHeader {
            bytes: BufReader::with_capacity(1024, Cursor { source, range }),
            largest_page: Some(self.largest_page),
        })
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        let bytes = self.source.read(start, len as u64).map_err(to_parquet)?;
        Ok(bytes.into())
    }
}

/// The bytes from a page's header on. The Parquet crate allocates the size that a header declares
/// without showing it to anyone, so the size is checked here, on the first read.
struct PageHeader {
    bytes: BufReader<Cursor>,
    largest_page: Option<u64>,
}

impl Read for PageHeader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // In Thrift's compact form: field 1, the page type; field 2, the size as a zigzag varint.
        if let Some(largest) = self.largest_page.take()
            && let [0x15, _, 0x15, varint @ ..] = self.bytes.fill_buf()?
        {
            let len = 1 + varint.iter().take(4).take_while(|&&b| b >= 0x80).count();
            let digits = varint.iter().take(len).rev();
            let size = digits.fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f)) >> 1;
            if size > largest {
                let message = format!("a page declares {size} bytes, more than its column has");
                return Err(io::Error::other(Error::malformed(message)));
            }
        }
        self.bytes.read(out)
    }
}
