//! Cuts huge Parquet pages of byte strings into small ones.
//!
//! pyarrow checks a page's size only every 1,024 values, so cells of 500 kB make pages and
//! dictionaries of 500 MB. Here such a page is decompressed as a stream and handed on as small
//! plain pages. A dictionary is read in any order, so it goes to a temporary file.
//!
//! The Parquet crate reads only whole pages, and keeps its decoders of headers and levels private.
//! On 2,048 such cells as pyarrow 27 writes them, it holds 1,000 MiB, and this reader 30 MiB.

use std::io::{self, BufReader, Read, Result};
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use super::inflation::check_inflated;
use super::snappy::SnappyReader;
use super::thrift::{self, Value, byte, varint};
use crate::error::Error;
use crate::io::store::{self, Source, buffered};

/// The numbers that Parquet's Thrift definition gives to page types and encodings.
const DATA_PAGE: i64 = 0;
const DICTIONARY_PAGE: i64 = 2;
const DATA_PAGE_V2: i64 = 3;
const PLAIN: i64 = 0;
const PLAIN_DICTIONARY: i64 = 2;
const RLE: i64 = 3;
const RLE_DICTIONARY: i64 = 8;

fn damaged() -> io::Error {
    io::Error::other(Error::malformed("a Parquet page is damaged"))
}

pub(super) struct LargePages {
    source: Arc<dyn Source>,
    codec: Compression,
    /// The highest repetition level and the highest definition level.
    max_levels: [u32; 2],
    headers: std::vec::IntoIter<Header>,
    /// The plain values, and where each starts, with the end of the last.
    dictionary: Option<(Arc<dyn Source>, Vec<u64>)>,
    current: Option<OpenPage>,
    values_left: u64,
    page_bytes: usize,
}

struct OpenPage {
    bytes: Box<dyn Read + Send>,
    levels: [Option<Runs>; 2],
    indices: Option<Runs>,
    values_left: u64,
}

impl LargePages {
    /// `None` if the Parquet crate can read the chunk in little memory, or only it can read it.
    pub(super) fn new(
        source: &Arc<dyn Source>,
        chunk: &ColumnChunkMetaData,
        batch_bytes: usize,
    ) -> Result<Option<Self>> {
        use Compression::{SNAPPY, UNCOMPRESSED, ZSTD};
        let batches = |count: u64| (batch_bytes as u64).saturating_mul(count);
        // By default this leaves Ray's blocks of 128 MiB to the Parquet crate, which is faster.
        if chunk.uncompressed_size() as u64 <= batches(18)
            || chunk.column_type() != Type::BYTE_ARRAY
            || !matches!(chunk.compression(), UNCOMPRESSED | SNAPPY | ZSTD(_))
        {
            return Ok(None);
        }
        let column = chunk.column_descr();
        let max_levels = [column.max_rep_level(), column.max_def_level()].map(|max| max as u32);
        let (mut at, len) = chunk.byte_range();
        let (end, mut headers) = (at.saturating_add(len), Vec::new());
        while at < end {
            let Some(header) = Header::read(source, at..end, max_levels)? else {
                return Ok(None);
            };
            at = header.body.end;
            headers.push(header);
        }
        if headers.iter().all(|header| header.size <= batches(4)) {
            return Ok(None);
        }
        let data = headers.iter().filter(|header| !header.is_dictionary);
        let values_left = data.map(|header| header.values).sum();
        if values_left != chunk.num_values() as u64 {
            return Err(damaged());
        }
        Ok(Some(Self {
            source: source.clone(),
            codec: chunk.compression(),
            max_levels,
            headers: headers.into_iter(),
            dictionary: None,
            current: None,
            values_left,
            page_bytes: (batch_bytes / 8).max(1),
        }))
    }

    fn decompressed(&self, header: &Header) -> Result<Box<dyn Read + Send>> {
        let stored = buffered(&self.source, header.body.clone(), 64 << 10);
        Ok(match self.codec {
            _ if !header.is_compressed => Box::new(stored),
            Compression::SNAPPY => Box::new(SnappyReader::new(stored)?.take(header.size)),
            Compression::ZSTD(_) => {
                Box::new(BufReader::new(zstd::Decoder::with_buffer(stored)?).take(header.size))
            }
            _ => Box::new(stored),
        })
    }

    fn load_dictionary(&mut self, header: &Header) -> Result<()> {
        self.check("a dictionary", header.values * 8)?;
        let (values, range) = match self.codec {
            Compression::UNCOMPRESSED if !self.source.is_remote() => {
                (self.source.clone(), header.body.clone())
            }
            _ => (
                store::spill(&mut self.decompressed(header)?)?,
                0..header.size,
            ),
        };
        let (mut at, mut starts) = (range.start, vec![range.start]);
        for _ in 0..header.values {
            at += 4 + u64::from(word(&mut buffered(&values, at..range.end, 0))?);
            if at > range.end {
                return Err(damaged());
            }
            starts.push(at);
        }
        self.dictionary = Some((values, starts));
        Ok(())
    }

    fn open(&self, header: &Header) -> Result<OpenPage> {
        let mut bytes = self.decompressed(header)?;
        let mut levels = [None, None];
        for (kind, max) in self
            .max_levels
            .into_iter()
            .enumerate()
            .filter(|level| level.1 > 0)
        {
            let mut encoded = Vec::new();
            if let Some(ranges) = &header.levels {
                buffered(&self.source, ranges[kind].clone(), 0).read_to_end(&mut encoded)?;
            } else {
                let len = word(&mut bytes)?;
                self.append(&mut bytes, len.into(), &mut encoded)?;
            }
            levels[kind] = Some(Runs::new(encoded, max.ilog2() + 1));
        }
        let mut indices = None;
        if !header.is_plain {
            self.check("a page", header.size)?;
            let mut encoded = Vec::new();
            bytes.read_to_end(&mut encoded)?;
            let width = if encoded.is_empty() {
                0
            } else {
                encoded.remove(0)
            };
            indices = Some(Runs::new(encoded, width.into()));
        }
        Ok(OpenPage {
            bytes,
            levels,
            indices,
            values_left: header.values,
        })
    }

    /// The header of the next page, once that page has passed its checksum.
    fn next_header(&mut self) -> Result<Header> {
        let header = self.headers.next().ok_or_else(damaged)?;
        if let Some((range, expected)) = header.checksum.clone() {
            let mut checksum = crc32fast::Hasher::new();
            for at in range.clone().step_by(1 << 20) {
                let bytes = self.source.read(at, (range.end - at).min(1 << 20));
                checksum.update(&bytes.map_err(io::Error::other)?);
            }
            if checksum.finalize() != expected {
                return Err(io::Error::other("Page CRC checksum mismatch"));
            }
        }
        Ok(header)
    }

    pub(super) fn next_page(&mut self) -> Result<Option<Page>> {
        if self.values_left == 0 {
            return Ok(None);
        }
        let mut page = loop {
            match self.current.take() {
                Some(page) if page.values_left > 0 => break page,
                _ => match self.next_header()? {
                    header if header.is_dictionary => self.load_dictionary(&header)?,
                    header => self.current = Some(self.open(&header)?),
                },
            }
        };
        let (mut levels, mut values) = ([Vec::new(), Vec::new()], Vec::new());
        let mut count = 0;
        while page.values_left > 0 && values.len() + count < self.page_bytes {
            let mut level = 0;
            for (runs, out) in page.levels.iter_mut().zip(&mut levels) {
                if let Some(runs) = runs {
                    level = runs.next()?;
                    // Each level is a run of one.
                    out.push(1 << 1);
                    out.extend(&level.to_le_bytes()[..runs.width.div_ceil(8) as usize]);
                }
            }
            if level == self.max_levels[1] {
                self.copy_value(&mut page, &mut values)?;
            }
            page.values_left -= 1;
            self.values_left -= 1;
            count += 1;
        }
        self.current = Some(page);
        let mut buf = Vec::new();
        for levels in levels.iter().filter(|levels| !levels.is_empty()) {
            buf.extend((levels.len() as u32).to_le_bytes());
            buf.extend(levels);
        }
        values.splice(..0, buf);
        Ok(Some(Page::DataPage {
            buf: values.into(),
            num_values: count as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }))
    }

    /// Appends the page's next value, with its length in front.
    fn copy_value(&self, page: &mut OpenPage, out: &mut Vec<u8>) -> Result<()> {
        let Some(indices) = &mut page.indices else {
            let len = word(&mut page.bytes)?;
            out.extend(len.to_le_bytes());
            return self.append(&mut page.bytes, len.into(), out);
        };
        let (values, starts) = self.dictionary.as_ref().ok_or_else(damaged)?;
        let Some(&[start, end, ..]) = starts.get(indices.next()? as usize..) else {
            return Err(damaged());
        };
        self.append(&mut buffered(values, start..end, 0), end - start, out)
    }

    /// Appends exactly `len` bytes of `input`.
    fn append(&self, input: &mut impl Read, len: u64, out: &mut Vec<u8>) -> Result<()> {
        self.check("a cell", len)?;
        // Growing step by step would copy a large cell several times. The spare room is for levels.
        out.try_reserve(len as usize + 1024)?;
        let (mut input, end) = (input.take(len), out.len() + len as usize);
        // Short reads, because a `Cursor` holds a copy of each.
        while (&mut input).take(1 << 20).read_to_end(out)? > 0 {}
        match out.len() == end {
            true => Ok(()),
            false => Err(damaged()),
        }
    }

    fn check(&self, what: &str, bytes: u64) -> Result<()> {
        check_inflated(what, bytes, &*self.source).map_err(io::Error::other)
    }
}

fn word(input: &mut impl Read) -> Result<u32> {
    let mut word = [0; 4];
    input.read_exact(&mut word)?;
    Ok(u32::from_le_bytes(word))
}

/// Parquet's mix of repeated and bit-packed runs, in which levels and dictionary indices come.
struct Runs {
    bytes: io::Cursor<Vec<u8>>,
    width: u32,
    left: u64,
    repeated: Option<u32>,
    /// Bits of a packed run that have been read and not used, and how many they are.
    bits: (u64, u32),
}

impl Runs {
    fn new(bytes: Vec<u8>, width: u32) -> Self {
        Self {
            bytes: io::Cursor::new(bytes),
            width: width.min(32),
            left: 0,
            repeated: None,
            bits: (0, 0),
        }
    }

    fn next(&mut self) -> Result<u32> {
        while self.left == 0 {
            let header = varint(&mut self.bytes)?;
            (self.left, self.repeated) = if header & 1 == 1 {
                ((header >> 1).saturating_mul(8), None)
            } else {
                let (mut value, len) = ([0; 4], self.width.div_ceil(8) as usize);
                self.bytes.read_exact(&mut value[..len])?;
                (header >> 1, Some(u32::from_le_bytes(value)))
            };
        }
        self.left -= 1;
        if let Some(value) = self.repeated {
            return Ok(value);
        }
        let (mut bits, mut count) = self.bits;
        while count < self.width {
            bits |= u64::from(byte(&mut self.bytes)?) << count;
            count += 8;
        }
        self.bits = (bits >> self.width, count - self.width);
        Ok((bits & ((1 << self.width) - 1)) as u32)
    }
}

/// What a page's header says.
struct Header {
    is_dictionary: bool,
    is_plain: bool,
    is_compressed: bool,
    values: u64,
    /// Where the repetition and definition levels are, if they lie before the body (version 2).
    levels: Option<[Range<u64>; 2]>,
    /// The stored bytes of the page, and the CRC-32 that they should have.
    checksum: Option<(Range<u64>, u32)>,
    body: Range<u64>,
    /// The size of the body once decompressed.
    size: u64,
}

impl Header {
    /// `None` for a kind of page or an encoding that only the Parquet crate reads.
    fn read(
        source: &Arc<dyn Source>,
        range: Range<u64>,
        max_levels: [u32; 2],
    ) -> Result<Option<Self>> {
        // The integers of the header, and of the struct inside it, by field id. A `false` is
        // stored as 1, because the one flag, `is_compressed`, is true if it is absent.
        let (mut fields, mut checksum) = ([[0; 8]; 2], None);
        let input = buffered(source, range.clone(), 1024);
        let len = thrift::walk(input, |ids, value| {
            let number = match value {
                Value::Int(number) => number,
                Value::Bool(flag) => i64::from(!flag),
                Value::Tag(..) | Value::Bytes(_) => return,
            };
            match *ids {
                [4] => checksum = Some(number as u32),
                [id @ 0..8] => fields[0][id as usize] = number,
                [_, id @ 0..8] => fields[1][id as usize] = number,
                _ => {}
            }
        })?;
        let [[_, kind, size, stored, ..], page] = fields;
        let count = |n: i64| u32::try_from(n).map(u64::from).map_err(|_| damaged());
        let start = range.start + len;
        let (mut body, mut size) = (start..start + count(stored)?, count(size)?);
        let (mut levels, mut is_compressed) = (None, true);
        let encoding = match (kind, page) {
            (DICTIONARY_PAGE, [_, _, encoding, ..]) => encoding,
            (DATA_PAGE, [_, _, encoding, definition, repetition, ..])
                if (repetition == RLE || max_levels[0] == 0)
                    && (definition == RLE || max_levels[1] == 0) =>
            {
                encoding
            }
            (DATA_PAGE_V2, [.., encoding, definition, repetition, uncompressed]) => {
                let middle = start + count(repetition)?;
                body.start = middle + count(definition)?;
                size = size.checked_sub(body.start - start).ok_or_else(damaged)?;
                levels = Some([start..middle, middle..body.start]);
                is_compressed = uncompressed == 0 && size > 0;
                encoding
            }
            _ => return Ok(None),
        };
        if body.start > body.end || body.end > range.end {
            return Err(damaged());
        }
        let header = Self {
            is_dictionary: kind == DICTIONARY_PAGE,
            is_plain: encoding == PLAIN,
            is_compressed,
            values: count(page[1])?,
            levels,
            checksum: checksum.map(|checksum| (start..body.end, checksum)),
            body,
            size,
        };
        Ok(matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY).then_some(header))
    }
}
