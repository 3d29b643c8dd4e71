//! Reads a large IPC batch a range of rows at a time.
//!
//! pyarrow and Polars write a table of any size as one batch, which arrow-rs can only decode whole.
//! But a range of rows is a range of each buffer, and successive rows lie in successive ranges, so
//! even compressed buffers can be read in step. On pyarrow's Feather file of 2,048 cells of 500 kB,
//! arrow-ipc holds 1,950 MiB with LZ4 and 970 MiB without compression, and this reader under 20.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array, new_empty_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ByteView, MAX_INLINE_VIEW_LEN};
use arrow_ipc::{CompressionType, FieldNode};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::BATCH_ROWS;
use super::inflation::{check_inflated, too_inflated};
use crate::column::nested::{batch_of, children};
use crate::error::{Error, Result};
use crate::io::guard::from_decoder;
use crate::io::store::{Source, buffered};

fn damaged() -> Error {
    Error::malformed("a batch's buffers do not match its declared lengths")
}

/// The rows of one batch that are still to be read.
pub(super) struct RowReader {
    schema: SchemaRef,
    columns: Vec<Node>,
    rows: Range<u64>,
    /// How many rows to try next.
    step: u64,
}

impl RowReader {
    /// The size of a batch's buffers once they are decompressed.
    pub(super) fn decoded_size(
        source: &dyn Source,
        body: &Range<u64>,
        batch: arrow_ipc::RecordBatch,
    ) -> Result<u64> {
        let codec = batch.compression().map(|compression| compression.codec());
        let mut buffers = batch.buffers().into_iter().flatten();
        buffers.try_fold(0u64, |total, buffer| {
            Ok(total.saturating_add(Extent::locate(source, body, buffer, codec)?.len))
        })
    }

    /// `None` if the batch has a layout whose rows do not lie in order.
    pub(super) fn new(
        source: &Arc<dyn Source>,
        body: &Range<u64>,
        batch: arrow_ipc::RecordBatch,
        schema: &Schema,
        columns: &[usize],
        dictionaries: &HashMap<i64, ArrayRef>,
    ) -> Result<Option<Self>> {
        if !schema.fields().iter().all(|field| lies_in_order(field)) {
            return Ok(None);
        }
        let codec = batch.compression().map(|compression| compression.codec());
        let parts = batch.buffers().into_iter().flatten().map(|buffer| {
            let extent = Extent::locate(&**source, body, buffer, codec)?;
            Ok(Part::new(source.clone(), extent))
        });
        let mut layout = Layout {
            parts: parts.collect::<Result<Vec<_>>>()?.into_iter(),
            nodes: Vec::from_iter(batch.nodes().into_iter().flatten().copied()).into_iter(),
            variadic: Vec::from_iter(batch.variadicBufferCounts().into_iter().flatten())
                .into_iter(),
            dictionaries,
        };
        let all = schema.fields().iter().map(|f| layout.node(f).map(Some));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        let rows = batch.length() as u64;
        if all.iter().flatten().any(|column| column.len != rows) {
            return Err(damaged());
        }
        Ok(Some(Self {
            schema: Arc::new(schema.project(columns)?),
            columns: columns.iter().filter_map(|&i| all[i].take()).collect(),
            rows: 0..rows,
            step: BATCH_ROWS as u64,
        }))
    }

    /// The next rows that fit in `budget` bytes, or one row if no cell of it is over `largest_cell`.
    pub(super) fn next(&mut self, budget: usize, largest_cell: u64) -> Result<Option<RecordBatch>> {
        if self.rows.is_empty() {
            return Ok(None);
        }
        let rows = loop {
            self.step = self.step.min(self.rows.end - self.rows.start);
            let rows = self.rows.start..self.rows.start + self.step;
            let mut left = Some(budget as u64);
            for column in &mut self.columns {
                column.spend(&rows, &mut left)?;
            }
            if left.is_some() {
                break rows;
            }
            if self.step == 1 {
                for (column, field) in self.columns.iter_mut().zip(self.schema.fields()) {
                    let mut left = Some(largest_cell);
                    column.spend(&rows, &mut left)?;
                    if left.is_none() {
                        return Err(too_inflated("a cell").at_row(0).in_column(field.name()));
                    }
                }
                break rows;
            }
            self.step /= 2;
        };
        self.rows.start = rows.end;
        self.step = (self.step * 2).min(BATCH_ROWS as u64);
        let columns = self.columns.iter_mut().map(|column| column.read(&rows));
        let columns = columns.map(|data| data.map(make_array));
        let (columns, len) = (columns.collect::<Result<_>>()?, rows.end - rows.start);
        batch_of(self.schema.clone(), columns, len as usize).map(Some)
    }
}

fn lies_in_order(field: &Field) -> bool {
    use DataType::*;
    match field.data_type() {
        Union(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) => false,
        Dictionary(..) => true,
        other => children(other).iter().all(|child| lies_in_order(child)),
    }
}

/// A batch's nodes and buffers, which come in the order of a walk of the schema.
struct Layout<'a> {
    nodes: std::vec::IntoIter<FieldNode>,
    parts: std::vec::IntoIter<Part>,
    variadic: std::vec::IntoIter<i64>,
    dictionaries: &'a HashMap<i64, ArrayRef>,
}

impl Layout<'_> {
    fn part(&mut self) -> Result<Part> {
        self.parts.next().ok_or_else(damaged)
    }

    fn fixed(&mut self, width: Option<usize>) -> Result<Values> {
        let width = width.ok_or_else(damaged)?;
        Ok(Values::Fixed(self.part()?, width as u64))
    }

    fn offsets(&mut self, width: u64) -> Result<Offsets> {
        let part = self.part()?;
        Ok(Offsets { part, width })
    }

    fn node(&mut self, field: &Field) -> Result<Node> {
        use DataType::*;
        let node = self.nodes.next().ok_or_else(damaged)?;
        let data_type = field.data_type().clone();
        let validity = match data_type {
            Null => None,
            _ => Some(self.part()?).filter(|_| node.null_count() > 0),
        };
        let mut dictionary = None;
        let values = match &data_type {
            Null => Values::Children(Vec::new(), 1),
            Boolean => Values::Bits(self.part()?),
            Binary | Utf8 => Values::Bytes(self.offsets(4)?, self.part()?),
            LargeBinary | LargeUtf8 => Values::Bytes(self.offsets(8)?, self.part()?),
            BinaryView | Utf8View => {
                let (views, count) = (self.part()?, self.variadic.next().ok_or_else(damaged)?);
                let data = (0..count).map(|_| self.part()).collect::<Result<_>>()?;
                Values::Views(views, data)
            }
            List(item) | Map(item, _) => Values::List(self.offsets(4)?, self.node(item)?.into()),
            LargeList(item) => Values::List(self.offsets(8)?, self.node(item)?.into()),
            FixedSizeList(item, size) => Values::Children(vec![self.node(item)?], *size as u64),
            Struct(fields) => {
                let fields = fields.iter().map(|field| self.node(field));
                Values::Children(fields.collect::<Result<_>>()?, 1)
            }
            Dictionary(keys, values) => {
                #[expect(deprecated, reason = "nothing else links a field to its dictionary")]
                let known = field.dict_id().and_then(|id| self.dictionaries.get(&id));
                let values = known.cloned().unwrap_or_else(|| new_empty_array(values));
                dictionary = Some(values.to_data());
                self.fixed(keys.primitive_width())?
            }
            FixedSizeBinary(width) => self.fixed(usize::try_from(*width).ok())?,
            other => self.fixed(other.primitive_width())?,
        };
        Ok(Node {
            data_type,
            len: node.length() as u64,
            validity,
            values,
            dictionary,
        })
    }
}

/// One array of the batch.
struct Node {
    data_type: DataType,
    len: u64,
    validity: Option<Part>,
    values: Values,
    dictionary: Option<ArrayData>,
}

enum Values {
    Bits(Part),
    Fixed(Part, u64),
    Bytes(Offsets, Part),
    Views(Part, Vec<Part>),
    List(Offsets, Box<Node>),
    /// Child arrays, and how many of their values belong to each row.
    Children(Vec<Node>, u64),
}

fn scaled(rows: &Range<u64>, width: u64) -> Result<Range<u64>> {
    let end = rows.end.checked_mul(width).ok_or_else(damaged)?;
    Ok(rows.start * width..end)
}

impl Node {
    /// Takes the size of `rows` from `left`, and stops reading once that runs out.
    fn spend(&mut self, rows: &Range<u64>, left: &mut Option<u64>) -> Result<()> {
        let mut pay = |bytes: u64| {
            *left = left.and_then(|left| left.checked_sub(bytes));
            left.is_some()
        };
        let count = rows.end - rows.start;
        let width = match &self.values {
            Values::Bits(_) | Values::Children(..) => 1,
            Values::Fixed(_, width) => *width,
            Values::Bytes(offsets, _) | Values::List(offsets, _) => offsets.width,
            Values::Views(..) => 16,
        };
        if !pay(count.saturating_mul(width)) {
            return Ok(());
        }
        match &mut self.values {
            Values::Bits(_) | Values::Fixed(..) => {}
            Values::Bytes(offsets, _) => {
                let span = offsets.read(rows)?.1;
                pay(span.end - span.start);
            }
            Values::Views(views, _) => {
                let views = read_views(views, rows)?;
                pay(views.iter().map(|&view| u64::from(view as u32)).sum());
            }
            Values::List(offsets, items) => items.spend(&offsets.read(rows)?.1, left)?,
            Values::Children(children, width) => {
                for child in children {
                    child.spend(&scaled(rows, *width)?, left)?;
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, rows: &Range<u64>) -> Result<ArrayData> {
        if rows.end > self.len {
            return Err(damaged());
        }
        let validity = self.validity.as_mut().map(|part| read_bits(part, rows));
        let nulls = validity.transpose()?.map(NullBuffer::new);
        let mut children = Vec::from_iter(self.dictionary.clone());
        let buffers = match &mut self.values {
            Values::Bits(bits) => vec![read_bits(bits, rows)?.sliced()],
            Values::Fixed(values, width) => vec![values.read(scaled(rows, *width)?)?],
            Values::Bytes(offsets, bytes) => {
                let (offsets, span) = offsets.read(rows)?;
                vec![offsets, bytes.read(span)?]
            }
            Values::Views(views, data) => gather(read_views(views, rows)?, data, nulls.as_ref())?,
            Values::List(offsets, items) => {
                let (offsets, span) = offsets.read(rows)?;
                children.push(items.read(&span)?);
                vec![offsets]
            }
            Values::Children(nodes, width) => {
                for node in nodes {
                    children.push(node.read(&scaled(rows, *width)?)?);
                }
                Vec::new()
            }
        };
        let builder = ArrayData::builder(self.data_type.clone())
            .len((rows.end - rows.start) as usize)
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children);
        Ok(builder.align_buffers(true).build()?)
    }
}

fn read_bits(part: &mut Part, rows: &Range<u64>) -> Result<BooleanBuffer> {
    let bytes = part.read(rows.start / 8..rows.end.div_ceil(8))?;
    let (offset, len) = (rows.start % 8, rows.end - rows.start);
    Ok(BooleanBuffer::new(bytes, offset as usize, len as usize))
}

fn read_views(part: &mut Part, rows: &Range<u64>) -> Result<Vec<u128>> {
    let bytes = part.read(scaled(rows, 16)?)?;
    let views = bytes.as_chunks().0.iter();
    Ok(views.copied().map(u128::from_le_bytes).collect())
}

/// Copies the bytes that `views` point at into one buffer, and points them at that.
fn gather(
    mut views: Vec<u128>,
    data: &mut [Part],
    nulls: Option<&NullBuffer>,
) -> Result<Vec<Buffer>> {
    let mut bytes = Vec::new();
    for (row, raw) in views.iter_mut().enumerate() {
        let view = ByteView::from(*raw);
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            *raw = 0;
        } else if view.length > MAX_INLINE_VIEW_LEN {
            let part = data.get_mut(view.buffer_index as usize);
            let (start, len) = (u64::from(view.offset), u64::from(view.length));
            let offset = u32::try_from(bytes.len()).map_err(|_| damaged())?;
            bytes.extend_from_slice(&part.ok_or_else(damaged)?.read(start..start + len)?);
            *raw = view.with_buffer_index(0).with_offset(offset).as_u128();
        }
    }
    Ok(vec![Buffer::from_vec(views), Buffer::from_vec(bytes)])
}

struct Offsets {
    part: Part,
    width: u64,
}

impl Offsets {
    /// The offsets of `rows`, made to start at 0, and the range of values that they cover.
    fn read(&mut self, rows: &Range<u64>) -> Result<(Buffer, Range<u64>)> {
        let ends = rows.start..rows.end.saturating_add(1);
        let offsets: Vec<i64> = if rows.is_empty() && self.part.extent.len == 0 {
            vec![0]
        } else if self.width == 4 {
            let bytes = self.part.read(scaled(&ends, 4)?)?;
            let words = bytes.as_chunks().0.iter();
            words.map(|&word| i32::from_le_bytes(word).into()).collect()
        } else {
            let bytes = self.part.read(scaled(&ends, 8)?)?;
            let words = bytes.as_chunks().0.iter();
            words.copied().map(i64::from_le_bytes).collect()
        };
        let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
        if first < 0 || !offsets.is_sorted() {
            return Err(damaged());
        }
        let rebased = offsets.into_iter().map(|offset| offset - first);
        let buffer = match self.width {
            4 => rebased.map(|offset| offset as i32).collect(),
            _ => rebased.collect(),
        };
        Ok((buffer, first as u64..last as u64))
    }
}

/// Where a buffer is stored, and its size when decompressed.
struct Extent {
    stored: Range<u64>,
    codec: Option<CompressionType>,
    len: u64,
}

impl Extent {
    fn locate(
        source: &dyn Source,
        body: &Range<u64>,
        buffer: &arrow_ipc::Buffer,
        codec: Option<CompressionType>,
    ) -> Result<Self> {
        let (start, len) = (buffer.offset() as u64, buffer.length() as u64);
        let start = body.start.saturating_add(start);
        let end = start.saturating_add(len);
        if end > body.end {
            return Err(damaged());
        }
        let (start, codec, len) = match (codec, len) {
            (None, _) | (_, 0) => (start, None, len),
            (_, 1..8) => return Err(damaged()),
            _ => match i64::from_le_bytes(source.read(start, 8)?.as_chunks().0[0]) {
                -1 => (start + 8, None, len - 8),
                decoded => (start + 8, codec, decoded as u64),
            },
        };
        let stored = start..end;
        Ok(Self { stored, codec, len })
    }
}

/// One buffer of the batch.
struct Part {
    source: Arc<dyn Source>,
    extent: Extent,
    decoder: Option<Box<dyn Read + Send>>,
    /// The last bytes that the decoder gave, which the next read may want again.
    window: Vec<u8>,
    window_start: u64,
    /// Set once a read has gone backwards, so that the buffer is decompressed at most twice.
    keep_all: bool,
}

impl Part {
    fn new(source: Arc<dyn Source>, extent: Extent) -> Self {
        Self {
            source,
            extent,
            decoder: None,
            window: Vec::new(),
            window_start: 0,
            keep_all: false,
        }
    }

    fn read(&mut self, range: Range<u64>) -> Result<Buffer> {
        let len = range.end - range.start;
        if range.end > self.extent.len {
            return Err(damaged());
        }
        let Some(codec) = self.extent.codec.filter(|_| len > 0) else {
            let start = if len > 0 { range.start } else { 0 };
            return self.source.read(self.extent.stored.start + start, len);
        };
        if range.start < self.window_start {
            (self.decoder, self.window_start, self.keep_all) = (None, 0, true);
            self.window.clear();
        }
        let mut decoded = self.window_start + self.window.len() as u64;
        if decoded < range.end {
            let mut decoder = match self.decoder.take() {
                Some(decoder) => decoder,
                None => self.start(codec)?,
            };
            if !self.keep_all {
                let gap = range.start.saturating_sub(decoded);
                let passed = range.start.min(decoded) - self.window_start;
                self.window.drain(..passed as usize);
                self.window_start = range.start;
                let skipped = io::copy(&mut decoder.by_ref().take(gap), &mut io::sink());
                decoded += skipped.map_err(from_decoder)?;
            }
            check_inflated("a buffer", range.end - self.window_start, &*self.source)?;
            let missing = range.end - decoded;
            (self.window.try_reserve(missing as usize)).map_err(io::Error::from)?;
            let read = decoder.by_ref().take(missing).read_to_end(&mut self.window);
            if read.map_err(from_decoder)? as u64 != missing {
                return Err(damaged());
            }
            // A view column has many buffers, and each decoder holds megabytes.
            self.decoder = (range.end < self.extent.len).then_some(decoder);
        }
        let bytes = &self.window[(range.start - self.window_start) as usize..][..len as usize];
        let bytes = Buffer::from_slice_ref(bytes);
        if range.end == self.extent.len && !self.keep_all && len > 16 * BATCH_ROWS as u64 {
            (self.window, self.window_start) = (Vec::new(), range.end);
        }
        Ok(bytes)
    }

    fn start(&self, codec: CompressionType) -> Result<Box<dyn Read + Send>> {
        let stored = buffered(&self.source, self.extent.stored.clone(), 64 << 10);
        match codec {
            CompressionType::LZ4_FRAME => Ok(Box::new(lz4_flex::frame::FrameDecoder::new(stored))),
            CompressionType::ZSTD => Ok(Box::new(zstd::Decoder::with_buffer(stored)?)),
            _ => Err(Error::unsupported("the batch has an unknown compression")),
        }
    }
}
