//! Writing one file.

mod categories;
mod columns;
mod copy;
mod dictionary;
mod layout;
mod number_lists;
mod parquet;
mod repeats;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::{Schema, SchemaRef};

use self::dictionary::IpcFile;
use self::parquet::{ParquetFile, Settings};
use super::guard::guarded;
use super::store::Storage;
use super::{Compression, Dataset, DatasetWriter, Format};
use crate::column::nested::{self, batch_of};
use crate::error::{Error, ErrorKind, Result};
use crate::json;
use crate::print::Printer;

pub(crate) use self::parquet::RowGroup;
pub(super) use self::parquet::RowGroupEncoder;
pub(super) use copy::CopiedFile;
#[cfg(all(feature = "cli", feature = "datafusion"))]
pub(crate) use dictionary::with_categories;
pub(super) use layout::{Layout, note_format_losses};

/// How to write an output.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub(crate) compression: Option<Compression>,
    pub(super) row_group_bytes: Option<usize>,
    pub(crate) threads: Option<usize>,
    pub(super) overwrite: bool,
    pub(super) inputs: Vec<PathBuf>,
    pub(super) storage: Storage,
}

impl WriteOptions {
    /// Snappy for Parquet and no compression for IPC, row groups of 32 MiB, and no overwriting.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the compression. Without it, a Parquet column chunk that is copied keeps its own.
    pub fn with_compression(mut self, compression: Compression) -> Self {
        self.compression = Some(compression);
        self
    }

    /// Sets the most bytes, before encoding, in a Parquet row group. A larger row is a row group of
    /// its own. With this, no job copies column chunks from its input.
    pub fn with_row_group_bytes(mut self, bytes: usize) -> Self {
        self.row_group_bytes = Some(bytes.max(1));
        self
    }

    /// Sets how many threads [`convert`](super::convert) works on. With 1 none is started. The
    /// default is the number of cores. Other jobs have this setting among their own options.
    pub fn with_threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads.max(1));
        self
    }

    /// Sets whether an older output is replaced. It stays as it is until the new one is whole.
    pub fn with_overwrite(mut self, overwrite: bool) -> Self {
        self.overwrite = overwrite;
        self
    }

    /// Names a file or directory that the job reads. An output that is this path, contains it or
    /// lies inside it is refused, even with overwriting. Call it once for each input.
    pub fn with_input(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(path.into());
        self
    }

    /// Names all the files and directories of `dataset` as [inputs](Self::with_input).
    pub(crate) fn with_input_dataset(self, dataset: &Dataset) -> Self {
        dataset.paths().fold(self, Self::with_input)
    }

    /// Takes the output's path for a key of `store`, as
    /// [`ReadOptions::with_object_store`](super::ReadOptions::with_object_store) does.
    #[cfg(feature = "object-store")]
    pub fn with_object_store(
        mut self,
        store: std::sync::Arc<dyn object_store::ObjectStore>,
    ) -> Self {
        self.storage = Storage::of_object_store(store);
        self
    }

    fn ipc(&self) -> Result<IpcWriteOptions> {
        let codec = match self.compression {
            None | Some(Compression::None) => None,
            Some(Compression::Lz4) => Some(CompressionType::LZ4_FRAME),
            Some(Compression::Zstd) => Some(CompressionType::ZSTD),
            Some(other) => {
                let message = format!("Arrow IPC has no {other:?}; choose none, lz4 or zstd");
                return Err(Error::invalid_argument(message));
            }
        };
        Ok(IpcWriteOptions::default().try_with_compression(codec)?)
    }
}

enum Container<W: Write + Send> {
    Parquet(Box<ParquetFile<W>>),
    IpcFile(Box<IpcFile<W>>),
    IpcStream(Box<StreamWriter<W>>),
    JsonLines(W),
}

/// Encodes batches into any [`Write`]. For a path use [`Writer`], which finishes atomically.
///
/// ```
/// use arrow_pickle::io::{Encoder, Format, ReadOptions, Reader, WriteOptions};
///
/// let reader = Reader::open("tests/data/corpus/ray/ipc_file/data.arrow", &ReadOptions::new())?;
/// let options = WriteOptions::new();
/// let mut encoder = Encoder::try_new(Vec::new(), Format::Parquet, &reader.schema(), &options)?;
/// for batch in reader {
///     encoder.write(&batch?)?;
/// }
/// assert!(encoder.finish()?.starts_with(b"PAR1"));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub struct Encoder<W: Write + Send> {
    schema: SchemaRef,
    rows: u64,
    /// `None` after an error, so that a file that lacks rows cannot be finished.
    container: Option<Container<W>>,
}

fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    guarded(ErrorKind::Unsupported, "cannot write this data", work)
}

fn failed_earlier() -> Error {
    Error::invalid_argument("an earlier write failed, so the output is incomplete")
}

impl<W: Write + Send> Encoder<W> {
    /// Starts a file. Its object columns will be `LargeBinary`, whatever they are in `schema`.
    ///
    /// # Errors
    ///
    /// If the format cannot hold the schema or lacks the compression, or `sink` fails.
    pub fn try_new(
        sink: W,
        format: Format,
        schema: &Schema,
        options: &WriteOptions,
    ) -> Result<Self> {
        let layout = Layout::new(nested::normalize_schema(schema)?);
        Self::with_layout(sink, format, &layout, options)
    }

    /// Starts a file that declares what `layout` says.
    pub(super) fn with_layout(
        sink: W,
        format: Format,
        layout: &Layout,
        options: &WriteOptions,
    ) -> Result<Self> {
        let schema = layout.batch_schema.clone();
        let container = guard(|| {
            Ok(match format {
                Format::Parquet => {
                    let settings = Settings::try_new(layout, options)?;
                    Container::Parquet(ParquetFile::try_new(sink, settings.into())?.into())
                }
                Format::JsonLines => match options.compression {
                    None | Some(Compression::None) => Container::JsonLines(sink),
                    Some(_) => {
                        return Err(Error::invalid_argument("JSON Lines are not compressed"));
                    }
                },
                Format::IpcFile => {
                    Container::IpcFile(IpcFile::try_new(sink, layout, options.ipc()?)?.into())
                }
                Format::IpcStream => {
                    let schema = super::daft::restore(&schema);
                    let writer = StreamWriter::try_new_with_options(sink, &schema, options.ipc()?)?;
                    Container::IpcStream(writer.into())
                }
                Format::PickleFile => return Err(Error::unsupported("pickle files are only read")),
            })
        })?;
        Ok(Self {
            schema,
            rows: 0,
            container: Some(container),
        })
    }

    /// Starts the Parquet file that `group` was encoded for.
    pub(super) fn for_row_group(sink: W, group: &RowGroup) -> Result<Self> {
        let file = guard(|| ParquetFile::try_new(sink, group.settings.clone()))?;
        Ok(Self {
            schema: group.settings.schema.clone(),
            rows: 0,
            container: Some(Container::Parquet(file.into())),
        })
    }

    /// Appends a row group that another thread has encoded.
    pub(super) fn append(&mut self, group: RowGroup) -> Result<()> {
        match &mut self.container {
            Some(Container::Parquet(file)) => guard(|| file.append(vec![group])),
            _ => Err(failed_earlier()),
        }
    }

    /// Appends a batch.
    ///
    /// # Errors
    ///
    /// If the batch does not fit the schema, or the sink fails. Every later call then fails too.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut container = self.container.take().ok_or_else(failed_earlier)?;
        guard(|| {
            let batch = self.conform(batch)?;
            match &mut container {
                _ if batch.num_rows() == 0 => Ok(()),
                Container::Parquet(file) => file.write(&batch),
                Container::IpcFile(file) => file.write(batch),
                Container::IpcStream(writer) => Ok(writer.write(&batch)?),
                Container::JsonLines(sink) => {
                    let mut printer = Printer::json_lines(sink, &self.schema, json::Options::new());
                    printer.write(&batch).and_then(|()| printer.finish())
                }
            }
        })
        .map_err(|error| error.after_rows(self.rows))?;
        self.rows += batch.num_rows() as u64;
        self.container = Some(container);
        Ok(())
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = nested::normalize_batch(batch)?;
        let names =
            |schema: &Schema| Vec::from_iter(schema.fields.iter().map(|f| f.name().clone()));
        let (found, expected) = (names(batch.schema_ref()), names(&self.schema));
        if found != expected {
            let message = format!("the batch has columns {found:?}, and the output {expected:?}");
            return Err(Error::mismatch(message));
        }
        let columns = batch.columns().to_vec();
        batch_of(self.schema.clone(), columns, batch.num_rows()).map_err(Error::mismatch)
    }

    /// Ends the file, flushes the sink and returns it.
    ///
    /// # Errors
    ///
    /// If the sink fails, or an earlier write did.
    pub fn finish(self) -> Result<W> {
        let container = self.container.ok_or_else(failed_earlier)?;
        let mut sink = guard(|| match container {
            Container::Parquet(file) => file.finish(),
            Container::IpcFile(file) => file.finish(),
            Container::IpcStream(writer) => Ok(writer.into_inner()?),
            Container::JsonLines(sink) => Ok(sink),
        })?;
        sink.flush()?;
        Ok(sink)
    }
}

impl<W: Write + Send> fmt::Debug for Encoder<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Encoder").field(&self.schema).finish()
    }
}

/// Writes one file, which appears only when [`finish`](Self::finish) succeeds.
///
/// Until then the bytes lie in a hidden directory beside the target, removed on drop.
///
/// ```
/// use arrow_pickle::io::{Format, ReadOptions, Reader, WriteOptions, Writer};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("out.parquet");
/// let reader = Reader::open("tests/data/corpus/ray/ipc_file/data.arrow", &ReadOptions::new())?;
/// let mut writer = Writer::create(&path, Format::Parquet, &reader.schema(), &WriteOptions::new())?;
/// for batch in reader {
///     writer.write(&batch?)?;
/// }
/// assert!(!path.exists());
/// writer.finish()?;
/// assert!(path.exists());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer(DatasetWriter);

impl Writer {
    /// Starts a file. Its object columns will be `LargeBinary`, whatever they are in `schema`.
    ///
    /// # Errors
    ///
    /// If `path` exists and may not be replaced, meets an input or cannot be created, or as for
    /// [`Encoder::try_new`].
    pub fn create(
        path: impl AsRef<Path>,
        format: Format,
        schema: &Schema,
        options: &WriteOptions,
    ) -> Result<Self> {
        DatasetWriter::create_as(path.as_ref(), Some(format), schema, options).map(Self)
    }

    /// Appends a batch.
    ///
    /// # Errors
    ///
    /// As for [`Encoder::write`].
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.write(batch)
    }

    /// Ends the file and puts it in place.
    ///
    /// # Errors
    ///
    /// If this or an earlier write failed, or the name has since been taken. Nothing is left then.
    pub fn finish(self) -> Result<()> {
        self.0.finish()
    }
}
