//! The messages of Arrow IPC files and streams.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{Message, MessageHeader, root_as_footer, root_as_message};
use arrow_schema::{Schema, SchemaRef};

use super::inflation::{check_inflated, most_inflated};
use super::ipc_rows::RowReader;
use super::repair::{Repaired, Repairs, damaged};
use super::{Batches, Body, Contents, KeyPlaces};
use crate::error::{Error, Result};
use crate::io::store::{Source, past_the_end};

/// Where a message lies.
#[derive(Clone)]
pub(super) struct Frame {
    header: Range<u64>,
    body: Range<u64>,
    #[cfg_attr(not(feature = "manifest"), expect(dead_code))]
    pub(super) compressed: bool,
    has_metadata: bool,
}

pub(super) fn open_file(source: &dyn Source) -> Result<Contents> {
    let cut_short = || Error::malformed("the Arrow IPC file is cut short or damaged: no footer");
    let end = source.len().checked_sub(10).ok_or_else(cut_short)?;
    let len = match *source.read(end, 10)?.as_slice() {
        [a, b, c, d, b'A', b'R', b'R', b'O', b'W', b'1'] => u32::from_le_bytes([a, b, c, d]),
        _ => return Err(cut_short()),
    };
    let start = end.checked_sub(len.into()).ok_or_else(cut_short)?;
    let mut footer = read(source, &(start..end))?.to_vec();
    let (mut schema, mut repaired) = Repairs::schema_of_footer(&mut footer)?;
    let footer = root_as_footer(&footer).map_err(damaged)?;
    let mut keys = KeyPlaces::default();
    for pair in footer.custom_metadata().into_iter().flatten() {
        let (key, value) = (
            pair.key().unwrap_or_default(),
            pair.value().unwrap_or_default(),
        );
        if Repairs::is_marker(key) || Repairs::is_marker(value) || schema.metadata.contains_key(key)
        {
            repaired.dropped.push(format!("@{key}"));
        } else {
            schema.metadata.insert(key, value);
            keys.only_in_footer.insert(key.to_owned());
        }
    }
    let batches = footer.recordBatches();
    let batches = batches.ok_or_else(|| Error::malformed("the footer lists no batches"))?;

    let (mut frames, mut rows) = (Vec::new(), 0);
    let blocks = Vec::from_iter(footer.dictionaries().into_iter().flatten().chain(batches));
    for blocks in blocks.chunks(64) {
        let headers = blocks.iter().map(|block| {
            let start = block.offset() as u64;
            start..start.saturating_add(block.metaDataLength() as u64)
        });
        source.prefetch(headers.collect())?;
        for block in blocks {
            let header = header_at(source, block.offset() as u64)?;
            let header =
                header.ok_or_else(|| Error::malformed("the footer points at no message"))?;
            frames.push(frame(source, header, &mut rows)?);
        }
    }
    source.prefetch(Vec::new())?;
    Ok(contents((schema, repaired), keys, frames, rows))
}

pub(super) fn open_stream(source: &dyn Source) -> Result<Contents> {
    let header = header_at(source, 0)?;
    let header = header.ok_or_else(|| Error::malformed("the stream has no schema"))?;
    let schema = Repairs::schema_of_message(&mut read(source, &header)?.to_vec())?;

    let (mut frames, mut rows, mut at) = (Vec::new(), 0, header.end);
    loop {
        // The format lets a stream just stop, but writers of files mark the end, and only the mark
        // tells a whole file from one that lost its last batches.
        if at == source.len() {
            let message = "the Arrow IPC stream is cut short: it has no end marker";
            return Err(Error::malformed(message));
        }
        let Some(header) = header_at(source, at)? else {
            break;
        };
        let frame = frame(source, header, &mut rows)?;
        at = frame.body.end;
        frames.push(frame);
    }
    if source.len() - at > 8 {
        return Err(Error::malformed(
            "there is data after the end of the stream",
        ));
    }
    Ok(contents(schema, KeyPlaces::default(), frames, rows))
}

/// Whether `source` is a stream from before Arrow 0.15, which starts with nothing but the length of
/// its schema.
pub(in crate::io) fn is_legacy_stream(source: &dyn Source) -> Result<bool> {
    const LARGEST_SCHEMA: u32 = 16 << 20;
    let &[a, b, c, d, e, f, g, h] = source.head(8)?.as_slice() else {
        return Ok(false);
    };
    let (len, root) = (
        u32::from_le_bytes([a, b, c, d]),
        u32::from_le_bytes([e, f, g, h]),
    );
    if root >= len || len > LARGEST_SCHEMA || u64::from(len) + 4 > source.len() {
        return Ok(false);
    }
    Ok(Repairs::schema_of_message(&mut source.read(4, len.into())?.to_vec()).is_ok())
}

fn read(source: &dyn Source, range: &Range<u64>) -> Result<Buffer> {
    source.read(range.start, range.end - range.start)
}

fn parse(bytes: &[u8]) -> Result<Message<'_>> {
    root_as_message(bytes).map_err(damaged)
}

/// Where the header of the message at `offset` lies, or `None` for the end marker.
fn header_at(source: &dyn Source, offset: u64) -> Result<Option<Range<u64>>> {
    let word = |at: u64| -> Result<u64> {
        let bytes = source.read(at, 4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]).into())
    };
    // Before Arrow 0.15 the length had no marker in front of it.
    let (start, len) = match word(offset)? {
        0xffff_ffff => (offset + 8, word(offset + 4)?),
        len => (offset + 4, len),
    };
    Ok((len > 0).then_some(start..start + len))
}

/// Finds the body that follows `header`, and adds its rows to `rows`.
fn frame(source: &dyn Source, header: Range<u64>, rows: &mut u64) -> Result<Frame> {
    let bytes = read(source, &header)?;
    let message = parse(&bytes)?;
    let len = message.bodyLength() as u64;
    if len > source.len() - header.end {
        return Err(past_the_end(header.end, len, source.len()));
    }
    if let Some(batch) = message.header_as_record_batch() {
        let total = u64::try_from(batch.length()).ok();
        let total = total.and_then(|more| rows.checked_add(more));
        *rows = total.ok_or_else(|| Error::malformed("a batch has an impossible row count"))?;
    } else if message.header_type() != MessageHeader::DictionaryBatch {
        return Err(Error::malformed("expected a batch or a dictionary"));
    }
    let body = header.end..header.end + len;
    let dictionary = || message.header_as_dictionary_batch()?.data();
    let batch = message.header_as_record_batch().or_else(dictionary);
    Ok(Frame {
        header,
        body,
        has_metadata: message
            .custom_metadata()
            .is_some_and(|pairs| !pairs.is_empty()),
        compressed: batch.is_some_and(|batch| batch.compression().is_some()),
    })
}

fn contents(
    (schema, mut repaired): (Schema, Repaired),
    keys: KeyPlaces,
    frames: Vec<Frame>,
    rows: u64,
) -> Contents {
    if frames.iter().any(|frame| frame.has_metadata) {
        repaired
            .dropped
            .push("@(the keys of single batches)".into());
    }
    Contents {
        schema: Arc::new(schema),
        rows,
        repaired,
        keys,
        body: Body::Ipc(frames),
    }
}

pub(super) fn scan(
    source: Arc<dyn Source>,
    frames: Vec<Frame>,
    schema: &SchemaRef,
    columns: Vec<usize>,
    batch_bytes: usize,
) -> Batches {
    let mut scan = Scan {
        source,
        schema: schema.clone(),
        columns,
        batch_bytes,
        frames: frames.into_iter(),
        dictionaries: HashMap::new(),
        large: None,
    };
    let mut rows = 0;
    Box::new(move || {
        let batch = scan.next().map_err(|error| error.after_rows(rows))?;
        rows += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
        Ok(batch)
    })
}

struct Scan {
    source: Arc<dyn Source>,
    schema: SchemaRef,
    columns: Vec<usize>,
    batch_bytes: usize,
    frames: std::vec::IntoIter<Frame>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// The batch being read, if it is too large to read at once.
    large: Option<RowReader>,
}

impl Scan {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(large) = &mut self.large {
                match large.next(self.batch_bytes, most_inflated(&*self.source))? {
                    Some(batch) => return Ok(Some(batch)),
                    None => self.large = None,
                }
            }
            let Some(frame) = self.frames.next() else {
                return Ok(None);
            };
            let header = read(&*self.source, &frame.header)?;
            let message = parse(&header)?;
            let version = message.version();
            let (source, schema) = (&self.source, &self.schema);
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                if let Some(values) = dictionary.data() {
                    let size = RowReader::decoded_size(&**source, &frame.body, values)?;
                    check_inflated("a dictionary", size, &**source)?;
                }
                let body = read(&**source, &frame.body)?;
                read_dictionary(&body, dictionary, schema, &mut self.dictionaries, &version)?;
            } else if let Some(batch) = message.header_as_record_batch() {
                let (columns, known) = (&self.columns, &self.dictionaries);
                let size = RowReader::decoded_size(&**source, &frame.body, batch)?;
                if size > self.batch_bytes.saturating_mul(4) as u64 {
                    self.large =
                        RowReader::new(source, &frame.body, batch, schema, columns, known)?;
                }
                if self.large.is_none() {
                    check_inflated("a batch", size, &**source)?;
                    let (body, schema) = (read(&**source, &frame.body)?, schema.clone());
                    let batch =
                        read_record_batch(&body, batch, schema, known, Some(columns), &version)?;
                    return Ok(Some(batch));
                }
            }
        }
    }
}
