//! Parquet, with row groups capped by bytes.
//!
//! Any thread can encode row groups with a [`RowGroupEncoder`], and a [`ParquetFile`] appends
//! them. If some columns are copied, row groups also end where those of the input do.

use std::io::Write;
use std::mem;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::columns::{ColumnEncoder, EncodedChunk, with_leaf_properties};
use super::copy::{self, CopiedFile, CutChunks, Segment};
use super::dictionary::Dictionaries;
use super::layout::{Layout, needs_portable_type, portable_type};
use super::{WriteOptions, categories, guard};
use crate::column::nested::{self, batch_of, retyped};
use crate::error::{Error, Result};
use crate::io::cast::cast_exactly;
use crate::io::guard::from_parquet;
use crate::io::{Compression, size};

const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

/// All that is settled about a file before its first row.
pub(super) struct Settings {
    /// The schema of the batches.
    pub(super) schema: SchemaRef,
    pub(super) leaves: SchemaDescriptor,
    pub(super) properties: Arc<WriterProperties>,
    /// The compression that copied chunks must have, if one was asked for.
    pub(super) codec: Option<Codec>,
    columns: ColumnEncoder,
    /// For each leaf, whether it is copied.
    is_copied: Vec<bool>,
    row_group_bytes: usize,
}

/// Cuts batches into row groups, and encodes those.
pub(in crate::io) struct RowGroupEncoder {
    settings: Arc<Settings>,
    /// The input that has the copied columns of the next rows.
    pub(in crate::io) input: Option<CopiedFile>,
    open: OpenGroup,
    /// Of the open row group, and perhaps of some before it.
    dictionaries: Dictionaries,
    finished: Vec<RowGroup>,
}

/// A row group that is ready to be appended to its file.
pub(crate) struct RowGroup {
    pub(super) settings: Arc<Settings>,
    /// A chunk for each leaf, but for the copied ones that only the file can write.
    chunks: Vec<Option<EncodedChunk>>,
    /// Where those are.
    segments: Vec<Segment>,
    /// The size before encoding.
    pub(crate) bytes: usize,
}

/// The row group that is being filled.
#[derive(Default)]
struct OpenGroup {
    rows: usize,
    bytes: usize,
    /// Whether its first batch has the dictionaries that the row group before it had.
    has_known_dictionaries: bool,
    batches: Vec<RecordBatch>,
    /// Where its copied columns are.
    segments: Vec<Segment>,
}

impl Settings {
    pub(super) fn try_new(layout: &Layout, options: &WriteOptions) -> Result<Self> {
        let encoded = Arc::new(layout.encoded_schema()?);
        let [encoded_root, root] = layout
            .parquet_schemas(&encoded)
            .map_err(Error::unsupported)?;
        let leaves = SchemaDescriptor::new(root);
        let codec = options.compression.map(codec);
        let base = WriterProperties::builder().set_compression(codec.unwrap_or(Codec::SNAPPY));
        let mut shared = base.clone().set_sorting_columns(layout.sorting.clone());
        if !layout.has_page_index {
            shared = shared.set_statistics_enabled(EnabledStatistics::Chunk);
            shared = shared.set_offset_index_disabled(true);
        }
        let columns = ColumnEncoder {
            schema: encoded.clone(),
            root: encoded_root,
            plain: shared.clone(),
            seeded: categories::properties(base),
        };
        let properties = with_leaf_properties(shared, layout.schema.fields(), &leaves);
        let properties = properties.set_key_value_metadata(layout.footer_keys(&encoded));
        let is_copied = |leaf| layout.copied[leaves.get_column_root_idx(leaf)].is_some();
        Ok(Self {
            schema: layout.batch_schema.clone(),
            columns,
            properties: Arc::new(properties.build()),
            is_copied: (0..leaves.num_columns()).map(is_copied).collect(),
            leaves,
            codec,
            row_group_bytes: options.row_group_bytes.unwrap_or(ROW_GROUP_BYTES),
        })
    }
}

impl RowGroupEncoder {
    /// An encoder for a file that declares what `layout` says.
    pub(in crate::io) fn try_new(layout: &Layout, options: &WriteOptions) -> Result<Self> {
        guard(|| Ok(Self::new(Settings::try_new(layout, options)?.into())))
    }

    fn new(settings: Arc<Settings>) -> Self {
        Self {
            dictionaries: Dictionaries::new(&settings.columns.schema),
            settings,
            input: None,
            open: OpenGroup::default(),
            finished: Vec::new(),
        }
    }

    /// Says that an earlier row group of the file has the dictionaries of the first batch.
    pub(in crate::io) fn continue_dictionaries(&mut self) {
        self.open.has_known_dictionaries = true;
    }

    /// Takes a batch, whatever its columns are called, and gives the row groups that have ended.
    pub(in crate::io) fn write(&mut self, batch: &RecordBatch) -> Result<Vec<RowGroup>> {
        guard(|| self.add(batch))?;
        Ok(mem::take(&mut self.finished))
    }

    /// Ends the last row group, and gives it if it has rows.
    pub(in crate::io) fn finish(&mut self) -> Result<Vec<RowGroup>> {
        guard(|| self.end_row_group())?;
        Ok(mem::take(&mut self.finished))
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let (schema, columns) = (self.settings.schema.clone(), batch.columns().to_vec());
        let batch = batch_of(schema, columns, batch.num_rows())?;
        let mut batch =
            nested::rewrite_batch(&batch, &needs_portable_type, &mut |_, field, array| {
                let field = retyped(field, portable_type(field.data_type()));
                let array = cast_exactly(array, field.data_type())?;
                Ok((field, array))
            })?;
        if self.settings.is_copied.is_empty() {
            return Err(Error::unsupported(
                "Parquet cannot hold rows without columns",
            ));
        }
        if !self.dictionaries.fit_one_row_group(&batch)? {
            self.end_row_group()?;
            self.open.has_known_dictionaries = false;
            self.dictionaries = Dictionaries::new(&self.settings.columns.schema);
            self.dictionaries.fit_one_row_group(&batch)?;
        }
        while batch.num_rows() > 0 {
            let (most_rows, ends_there) = self.rows_to_boundary()?;
            let room = self
                .settings
                .row_group_bytes
                .saturating_sub(self.open.bytes);
            let offered = batch.num_rows().min(most_rows);
            let piece = size::split_off(&mut batch.slice(0, offered), room);
            let (mut rows, bytes) = (0, size::batch_bytes(&piece, 0..piece.num_rows()));
            if bytes <= room || self.open.rows == 0 {
                rows = piece.num_rows();
                batch = batch.slice(rows, batch.num_rows() - rows);
                self.open.batches.push(piece);
                self.open.rows += rows;
                self.open.bytes += bytes;
                if let Some(input) = &mut self.input {
                    input.take(rows, &mut self.open.segments);
                }
            }
            if rows < offered || (rows == most_rows && ends_there) {
                self.end_row_group()?;
            }
        }
        Ok(())
    }

    /// How many rows may be added to the open row group at once, and whether it ends after them.
    fn rows_to_boundary(&mut self) -> Result<(usize, bool)> {
        let Some(input) = &mut self.input else {
            return Ok((ROW_GROUP_ROWS - self.open.rows, true));
        };
        let (group, left) = input.current()?;
        if left == group.rows {
            let is_full = self.open.bytes >= self.settings.row_group_bytes;
            if group.held_bytes.is_none() || is_full || self.open.rows >= ROW_GROUP_ROWS {
                self.end_row_group()?;
            }
            // Counted only where the group still fits, so that it is never cut for their sake.
            let held = self.open.bytes + group.held_bytes.unwrap_or(0);
            self.open.bytes = held.min(self.settings.row_group_bytes);
        }
        Ok((left, group.held_bytes.is_none()))
    }

    fn end_row_group(&mut self) -> Result<()> {
        let (mut group, settings) = (mem::take(&mut self.open), &self.settings);
        self.open.has_known_dictionaries = group.has_known_dictionaries || group.rows > 0;
        if group.rows == 0 {
            return Ok(());
        }
        let is_new = !group.has_known_dictionaries;
        let mut encoded = settings.columns.encode(&group.batches, is_new)?.into_iter();
        let (mut chunks, mut copied) = (Vec::new(), 0);
        let copied_bytes = copy::bytes_of(&group.segments);
        for (leaf, &is_copied) in settings.is_copied.iter().enumerate() {
            chunks.push(match is_copied {
                true => copy::prepare(&group.segments, copied, copied_bytes, leaf, settings)?,
                false => encoded.next(),
            });
            copied += usize::from(is_copied);
        }
        if chunks.iter().all(Option::is_some) {
            group.segments.clear();
        }
        self.finished.push(RowGroup {
            settings: settings.clone(),
            chunks,
            segments: group.segments,
            bytes: group.bytes.saturating_add(copied_bytes),
        });
        Ok(())
    }
}

/// A file that takes batches, or finished row groups, in their order.
pub(super) struct ParquetFile<W: Write + Send> {
    file: SerializedFileWriter<W>,
    groups: RowGroupEncoder,
    cut: CutChunks,
}

impl<W: Write + Send> ParquetFile<W> {
    pub(super) fn try_new(sink: W, settings: Arc<Settings>) -> Result<Self> {
        let root = settings.leaves.root_schema_ptr();
        let file = SerializedFileWriter::new(sink, root, settings.properties.clone());
        Ok(Self {
            file: file.map_err(from_parquet)?,
            groups: RowGroupEncoder::new(settings),
            cut: CutChunks::default(),
        })
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let groups = self.groups.write(batch)?;
        self.append(groups)
    }

    pub(super) fn append(&mut self, groups: Vec<RowGroup>) -> Result<()> {
        for group in groups {
            let mut out = self.file.next_row_group().map_err(from_parquet)?;
            let (settings, mut copied) = (&group.settings, 0);
            for (chunk, &is_copied) in group.chunks.into_iter().zip(&settings.is_copied) {
                match chunk {
                    Some(chunk) => chunk.append_to(&mut out).map_err(from_parquet)?,
                    None => self
                        .cut
                        .write(&mut out, &group.segments, copied, settings)?,
                }
                copied += usize::from(is_copied);
            }
            out.close().map_err(from_parquet)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<W> {
        let groups = self.groups.finish()?;
        self.append(groups)?;
        self.file.into_inner().map_err(from_parquet)
    }
}

fn codec(compression: Compression) -> Codec {
    match compression {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Snappy => Codec::SNAPPY,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Brotli => Codec::BROTLI(Default::default()),
        Compression::Lz4 => Codec::LZ4_RAW,
        Compression::Zstd => Codec::ZSTD(Default::default()),
    }
}
