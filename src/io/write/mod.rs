//! Writing one file.

mod categories;
mod columns;
mod copy;
mod dictionary;
mod layout;
mod parquet;
mod repeats;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{Schema, SchemaRef};

use self::dictionary::Backlog;
use self::parquet::ParquetFile;
use super::guard::guarded;
use super::store::{Sink, Staging, Storage};
use super::{Compression, Dataset, Format};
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
#[derive(Clone, Debug)]
pub struct WriteOptions {
    compression: Option<Compression>,
    pub(super) row_group_bytes: Option<usize>,
    pub(crate) threads: Option<usize>,
    overwrite: bool,
    inputs: Vec<PathBuf>,
    storage: Storage,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl WriteOptions {
    /// Snappy for Parquet and no compression for IPC, row groups of 32 MiB, and no overwriting.
    pub fn new() -> Self {
        Self {
            compression: None,
            row_group_bytes: None,
            threads: None,
            overwrite: false,
            inputs: Vec::new(),
            storage: Storage::default(),
        }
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
    pub fn with_object_store(mut self, store: Arc<dyn object_store::ObjectStore>) -> Self {
        self.storage = Storage::of_object_store(store);
        self
    }

    pub(crate) fn stage(&self, target: &Path, directory: bool) -> Result<Staging> {
        Staging::begin_in(
            &self.storage,
            target,
            directory,
            self.overwrite,
            &self.inputs,
        )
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
    Parquet(Box<ParquetFile<W>>, Box<RowGroupEncoder>),
    IpcFile(Box<FileWriter<W>>, Backlog),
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
        Self::with_layout(sink, format, schema, &layout, options)
    }

    /// Starts a file that is written from batches of `schema`, and declares what `layout` says.
    pub(super) fn with_layout(
        sink: W,
        format: Format,
        schema: &Schema,
        layout: &Layout,
        options: &WriteOptions,
    ) -> Result<Self> {
        let schema = Arc::new(nested::normalize_schema(schema)?);
        let container = guard(|| {
            Ok(match format {
                Format::Parquet => {
                    let groups = RowGroupEncoder::try_new(schema.clone(), layout, options)?;
                    let file = ParquetFile::try_new(sink, &groups.settings)?;
                    Container::Parquet(file.into(), groups.into())
                }
                Format::JsonLines => match options.compression {
                    None | Some(Compression::None) => Container::JsonLines(sink),
                    Some(_) => {
                        return Err(Error::invalid_argument("JSON Lines are not compressed"));
                    }
                },
                Format::IpcFile => {
                    let ipc = options.ipc()?;
                    let ipc = ipc.with_dictionary_handling(DictionaryHandling::Delta);
                    let in_footer = |key: &str| layout.keys.only_in_footer.contains(key);
                    let mut declared = Schema::clone(&schema);
                    declared.metadata.retain(|key, _| !in_footer(key));
                    let mut writer = FileWriter::try_new_with_options(sink, &declared, ipc)?;
                    for (key, value) in schema.metadata().iter().filter(|(key, _)| in_footer(key)) {
                        writer.write_metadata(key, value);
                    }
                    dictionary::check_not_in_runs(&schema)?;
                    Container::IpcFile(writer.into(), Backlog::new(&schema))
                }
                Format::IpcStream => {
                    let writer = StreamWriter::try_new_with_options(sink, &schema, options.ipc()?)?;
                    Container::IpcStream(writer.into())
                }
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
        let file = guard(|| ParquetFile::try_new(sink, &group.settings))?;
        let groups = RowGroupEncoder::new(group.settings.clone());
        Ok(Self {
            schema: group.settings.schema.clone(),
            rows: 0,
            container: Some(Container::Parquet(file.into(), groups.into())),
        })
    }

    /// Appends a row group that another thread has encoded.
    pub(super) fn append(&mut self, group: RowGroup) -> Result<()> {
        match &mut self.container {
            Some(Container::Parquet(file, _)) => guard(|| file.append(vec![group])),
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
                Container::Parquet(file, groups) => file.append(groups.write(&batch)?),
                Container::IpcFile(writer, backlog) => {
                    Ok((backlog.push(batch)?.iter()).try_for_each(|batch| writer.write(batch))?)
                }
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
            Container::Parquet(mut file, groups) => {
                file.append(groups.finish()?)?;
                file.finish()
            }
            Container::IpcFile(mut writer, mut backlog) => {
                (backlog.drain()?.iter()).try_for_each(|batch| writer.write(batch))?;
                Ok(writer.into_inner()?)
            }
            Container::IpcStream(writer) => Ok(writer.into_inner()?),
            Container::JsonLines(sink) => Ok(sink),
        })?;
        sink.flush()?;
        Ok(sink)
    }
}

impl<W: Write + Send> fmt::Debug for Encoder<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder")
            .field("schema", &self.schema)
            .finish_non_exhaustive()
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
pub struct Writer {
    encoder: Encoder<Sink>,
    staging: Staging,
}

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
        let staging = options.stage(path.as_ref(), false)?;
        let encoder = staging
            .create(Path::new(""))
            .and_then(|sink| Encoder::try_new(sink, format, schema, options))
            .map_err(|error| error.in_file(path))?;
        Ok(Self { encoder, staging })
    }

    /// Appends a batch.
    ///
    /// # Errors
    ///
    /// As for [`Encoder::write`].
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let written = self.encoder.write(batch);
        written.map_err(|error| error.in_file(self.staging.name()))
    }

    /// Ends the file and puts it in place.
    ///
    /// # Errors
    ///
    /// If this or an earlier write failed, or the name has since been taken. Nothing is left then.
    pub fn finish(self) -> Result<()> {
        let closed = self.encoder.finish().map(drop);
        closed.map_err(|error| error.in_file(self.staging.name()))?;
        self.staging.commit()
    }
}
