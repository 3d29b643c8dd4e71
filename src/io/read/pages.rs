//! The pages of one Parquet column chunk, checked before anything is allocated for them.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::inflation::check_inflated;
use super::large_pages::LargePages;
use super::thrift::varint;
use crate::error::{Error, ErrorKind, Result};
use crate::io::guard::{from_decoder, from_parquet, to_parquet};
use crate::io::store::{Cursor, Source, buffered};

/// A page may have this size whatever the footer says of its chunk.
const HARMLESS_PAGE: u64 = 48 << 20;

/// Reads a chunk of `rows` rows. Checksums are verified, and errors name the column.
pub(in crate::io) fn pages(
    source: &Arc<dyn Source>,
    chunk: &ColumnChunkMetaData,
    rows: usize,
    batch_bytes: usize,
) -> Result<Box<CheckedPages>> {
    let column = chunk.column_path().string();
    let large = LargePages::new(source, chunk, batch_bytes).map_err(from_decoder);
    let pages = match large.map_err(|error| locate(error, &column))? {
        Some(pages) => Pages::Streamed(Box::new(pages)),
        None => {
            let largest_page = (chunk.uncompressed_size().max(0) as u64).max(HARMLESS_PAGE);
            let bytes = ChunkBytes {
                source: source.clone(),
                largest_page: Some(largest_page),
            };
            let pages = SerializedPageReader::new(Arc::new(bytes), chunk, rows, None);
            let pages = pages.map_err(|error| locate(from_parquet(error), &column))?;
            Pages::Whole(Box::new(pages))
        }
    };
    Ok(Box::new(CheckedPages {
        pages,
        values_left: chunk.num_values(),
        column,
        failure: Arc::default(),
    }))
}

/// Names the column, unless the storage failed or the file changed, which has nothing to do with it.
fn locate(error: Error, column: &str) -> Error {
    let cause = std::error::Error::source(&error);
    match error.kind() == ErrorKind::Io || cause.is_some_and(|cause| cause.is::<io::Error>()) {
        true => error,
        false => error.in_column(column),
    }
}

/// Checks the counts that pages declare, by which the Parquet crate allocates.
pub(in crate::io) struct CheckedPages {
    pages: Pages,
    values_left: i64,
    column: String,
    /// Gets the first error, because the crate's Arrow reader passes on only its text.
    pub(super) failure: Arc<OnceLock<Error>>,
}

enum Pages {
    Whole(Box<SerializedPageReader<ChunkBytes>>),
    Streamed(Box<LargePages>),
}

impl CheckedPages {
    fn next_page(&mut self) -> Result<Option<Page>> {
        let page = match &mut self.pages {
            Pages::Whole(pages) => pages.get_next_page().map_err(from_parquet)?,
            Pages::Streamed(pages) => pages.next_page().map_err(from_decoder)?,
        };
        let Some(page) = page else {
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
            false => Err(Error::malformed(format_args!(
                "a page declares {count} values, more than there can be"
            ))),
        }
    }

    fn fail(&self, error: Error) -> ParquetError {
        let first = self.failure.get_or_init(|| locate(error, &self.column));
        to_parquet(first.clone())
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.next_page().map_err(|error| self.fail(error))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        let next = match &mut self.pages {
            Pages::Whole(pages) => pages.peek_next_page(),
            Pages::Streamed(_) => Ok((self.values_left > 0).then_some(PageMetadata {
                num_rows: None,
                num_levels: None,
                is_dict: false,
            })),
        };
        next.map_err(|error| self.fail(from_parquet(error)))
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// A [`Source`], as the Parquet crate wants it.
pub(in crate::io) struct ChunkBytes {
    source: Arc<dyn Source>,
    /// The most bytes that a page's header may declare. `None` for bytes that are only copied.
    largest_page: Option<u64>,
}

impl ChunkBytes {
    /// For bytes that are copied, and not read as pages.
    pub(in crate::io) fn unchecked(source: &Arc<dyn Source>) -> Self {
        Self {
            source: source.clone(),
            largest_page: None,
        }
    }
}

impl Length for ChunkBytes {
    fn len(&self) -> u64 {
        self.source.len()
    }
}

impl ChunkReader for ChunkBytes {
    type T = PageHeader;

    fn get_read(&self, start: u64) -> ParquetResult<PageHeader> {
        let capacity = if self.largest_page.is_some() {
            1024
        } else {
            256 << 10
        };
        let capacity = self.len().saturating_sub(start).min(capacity) as usize;
        Ok(PageHeader {
            bytes: buffered(&self.source, start..self.len(), capacity),
            largest_page: self.largest_page,
        })
    }

    fn get_bytes(&self, start: u64, len: usize) -> ParquetResult<Bytes> {
        let bytes = self.source.read(start, len as u64).map_err(to_parquet)?;
        Ok(bytes.into())
    }
}

/// The bytes from a page's header on. The Parquet crate allocates the size that a header declares
/// without showing it to anyone, so the size is checked here, on the first read.
pub(in crate::io) struct PageHeader {
    bytes: BufReader<Cursor>,
    largest_page: Option<u64>,
}

impl Read for PageHeader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // In Thrift's compact form: field 1, the page type; field 2, the size as a zigzag varint.
        if let Some(largest) = self.largest_page.take()
            && let [0x15, _, 0x15, zigzag @ ..] = self.bytes.fill_buf()?
        {
            let size = varint(&mut &*zigzag).unwrap_or(u64::MAX) >> 1;
            if size > largest {
                let message = format!("a page declares {size} bytes, more than its column has");
                return Err(io::Error::other(Error::malformed(message)));
            }
            let file = &*self.bytes.get_ref().source;
            check_inflated("a page", size, file).map_err(io::Error::other)?;
        }
        self.bytes.read(out)
    }
}
