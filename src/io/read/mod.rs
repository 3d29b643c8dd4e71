//! Reading one file.

mod footer;
mod inflation;
mod int96;
mod ipc;
mod ipc_rows;
mod large_pages;
mod pages;
mod parquet;
mod repair;
mod snappy;
mod thrift;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_buffer::Buffer;
use arrow_schema::{ArrowError, Field, Schema, SchemaRef};

use self::int96::Int96Units;
use self::repair::Repaired;
use super::fields::check_readable;
use super::guard::guarded;
#[cfg(feature = "pickle-files")]
use super::pickled::{Rows, sniff};
use super::store::{FileSystem, Source, Storage};
use super::{Format, daft, ragged, size};
use crate::column::nested::{self, batch_of};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::unpack::ValuePath;

pub(super) use footer::{Footer, KeyPlaces};
pub(super) use ipc::is_legacy_stream;
pub(super) use pages::{ChunkBytes, pages};
pub(crate) use repair::PickledMetadata;

/// The most rows in a batch, however small they are.
pub(super) const BATCH_ROWS: usize = 8192;

/// What to read, and in what portions.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) pickled: Vec<String>,
    pub(super) batch_bytes: usize,
    pub(super) skips_damaged_files: bool,
    pub(crate) storage: Storage,
    pub(crate) rows: Option<ValuePath>,
    pub(crate) file_column: Option<String>,
    #[cfg_attr(not(feature = "checkpoint"), allow(dead_code))]
    pub(crate) limits: Limits,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl ReadOptions {
    /// All columns, in batches of at most 8 MiB and 8,192 rows.
    pub fn new() -> Self {
        Self {
            columns: None,
            pickled: Vec::new(),
            batch_bytes: 8 << 20,
            skips_damaged_files: false,
            storage: Storage::default(),
            rows: None,
            file_column: None,
            limits: Limits::new(),
        }
    }

    /// Reads only these top-level columns, in this order.
    pub fn with_columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Treats these binary columns as object columns, for files that have lost the extension name.
    /// A nested field is named by its path, joined with dots.
    pub fn with_pickled(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.pickled = names.into_iter().map(Into::into).collect();
        self
    }

    /// Takes the rows of a pickle file from this part of its value. With the empty path, each file
    /// is one row.
    pub fn with_rows(mut self, path: ValuePath) -> Self {
        self.rows = Some(path);
        self
    }

    /// Gives a dataset a last column of this name, which has the path of each row's file.
    pub fn with_file_column(mut self, name: impl Into<String>) -> Self {
        self.file_column = Some(name.into());
        self
    }

    /// Sets the limits on decompressing and decoding a pickle file. A job has its own for cells.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Sets the most decoded bytes in a batch. A single row that is larger is a batch of its own.
    pub fn with_batch_bytes(mut self, bytes: usize) -> Self {
        self.batch_bytes = bytes.max(1);
        self
    }

    /// Sets whether a dataset leaves out the files that are empty, cut short or damaged where their
    /// schema is. [`Dataset::damaged_files`](super::Dataset::damaged_files) and the report of any
    /// job list them. Damage that shows only in a file's rows is an error in any case.
    pub fn with_skip_damaged_files(mut self, skip: bool) -> Self {
        self.skips_damaged_files = skip;
        self
    }

    /// Looks every path up in `file_system`.
    pub fn with_file_system(mut self, file_system: Arc<dyn FileSystem>) -> Self {
        self.storage = Storage::of_file_system(file_system);
        self
    }

    /// Takes every path for a key of `store`. A `scheme://bucket/` in front of it is ignored.
    ///
    /// Without this, an address such as `s3://` gets a client from the environment. Requests run on a
    /// runtime of this crate's while the caller blocks, so async code should use `spawn_blocking`.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions, convert};
    ///
    /// let store = Arc::new(object_store::memory::InMemory::new());
    /// let local = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
    /// convert(&local, "copy", &WriteOptions::new().with_object_store(store.clone()), |_| Ok(()))?;
    ///
    /// let copy = Dataset::open("copy", &ReadOptions::new().with_object_store(store))?;
    /// assert_eq!(copy.schema(), local.schema());
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    #[cfg(feature = "object-store")]
    pub fn with_object_store(mut self, store: Arc<dyn object_store::ObjectStore>) -> Self {
        self.storage = Storage::of_object_store(store);
        self
    }

    /// Whether the top-level column of this name is to be read.
    pub(super) fn wants(&self, name: &str) -> bool {
        let columns = self.columns.as_ref();
        columns.is_none_or(|columns| columns.iter().any(|column| column == name))
    }

    /// Whether a field is read as an object column.
    fn is_object(&self, path: &[&str], field: &Field) -> bool {
        nested::is_object(path, field)
            || daft::is_python(field)
            || (!self.pickled.is_empty()
                && (nested::is_binary(field.data_type()) || field.data_type().is_null())
                && self.pickled.contains(&path.join(".")))
    }

    /// A field that [is read as an object column](Self::is_object), before it is tagged so. One of
    /// Daft's stays Daft's, unless it is named as pickled.
    fn before_tagging(&self, path: &[&str], field: &Arc<Field>) -> Arc<Field> {
        match daft::is_python(field) && !self.pickled.contains(&path.join(".")) {
            true => daft::remembered(field),
            false => field.clone(),
        }
    }

    /// The positions in `schema` of the columns to read. Each name given as pickled must be among
    /// `objects`, the paths of the object columns.
    pub(super) fn select(&self, schema: &Schema, objects: &HashSet<String>) -> Result<Vec<usize>> {
        if let Some(name) = self.pickled.iter().find(|name| !objects.contains(*name)) {
            let binary = nested::find_fields(schema, &|_, f| nested::is_binary(f.data_type()));
            let binary = Vec::from_iter(binary.iter().map(|(path, _)| path.join(".")));
            return Err(Error::invalid_argument(format_args!(
                "no binary column {name:?} to treat as pickled; the binary columns are {binary:?}"
            )));
        }
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str()));
        let Some(columns) = &self.columns else {
            return Ok((0..names.len()).collect());
        };
        let mut seen = HashSet::new();
        let find = |name: &String| match names.iter().position(|found| found == name) {
            Some(index) if seen.insert(index) => Ok(index),
            Some(_) => Err(format!("column {name:?} is asked for twice")),
            None => Err(format!("no column {name:?}; the columns are {names:?}")),
        };
        let found: Result<_, String> = columns.iter().map(find).collect();
        found.map_err(Error::invalid_argument)
    }
}

/// The dotted paths of the object columns of `schema`.
pub(super) fn object_names(schema: &Schema) -> impl Iterator<Item = String> + use<> {
    let paths = nested::object_columns(schema).into_iter();
    paths.map(|path| path.join("."))
}

/// Gives batches of any size, with the columns that it was asked for, in that order.
pub(super) type Batches = Box<dyn FnMut() -> Result<Option<RecordBatch>> + Send>;

/// What a format's footer or headers say.
pub(super) struct Contents {
    /// The columns in the layouts that the file gives them.
    schema: SchemaRef,
    pub(super) rows: u64,
    pub(super) repaired: Repaired,
    pub(super) keys: KeyPlaces,
    body: Body,
}

#[cfg(feature = "pickle-files")]
impl Contents {
    fn of_pickled(rows: Arc<Rows>) -> Self {
        let mut repaired = Repaired::default();
        repaired.dropped.extend(rows.left_out());
        Self {
            schema: rows.schema.clone(),
            rows: rows.len as u64,
            repaired,
            keys: KeyPlaces::default(),
            body: Body::Pickled(rows),
        }
    }
}

/// Where the rows are.
enum Body {
    Parquet(Arc<Footer>, Int96Units),
    Ipc(Vec<ipc::Frame>),
    #[cfg(feature = "pickle-files")]
    Pickled(Arc<Rows>),
}

/// What was found when a file was first opened, by which a later change of it is detected.
#[derive(Clone, Debug)]
pub(super) struct Seen {
    pub(super) rows: u64,
    pub(super) bytes: u64,
    version: Option<u64>,
    int96: Int96Units,
    /// What was decoded of a pickle file, if it is kept for later passes.
    #[cfg(feature = "pickle-files")]
    kept: Option<Arc<Rows>>,
}

impl Seen {
    fn is_like(&self, other: &Self) -> bool {
        (self.rows, self.bytes, self.version, &self.int96)
            == (other.rows, other.bytes, other.version, &other.int96)
    }
}

/// A file of which only the schema has been read.
pub(crate) struct OpenFile {
    /// `None` for a file in memory.
    path: Option<PathBuf>,
    options: ReadOptions,
    pub(super) contents: Contents,
    pub(super) format: Format,
    pub(crate) source: Arc<dyn Source>,
    /// Every column, as it would be read.
    pub(crate) schema: Schema,
    /// For the row groups of a Parquet file, whether each is passed over. Those past its end are read.
    pub(super) skipped_groups: Vec<bool>,
    /// The most rows of Parquet that are decoded at once.
    pub(super) rows_ahead: usize,
}

impl OpenFile {
    /// Knowing the `size` saves a request to remote storage.
    pub(super) fn open(path: &Path, size: Option<u64>, options: &ReadOptions) -> Result<Self> {
        Self::at(path, size, options, None)?.check_metadata()
    }

    /// Opens a file again, and fails if it is no longer the one that was `seen`.
    pub(super) fn reopen(path: &Path, seen: &Seen, options: &ReadOptions) -> Result<Self> {
        #[cfg(feature = "pickle-files")]
        if let Some(rows) = &seen.kept {
            let source = options.storage.open(path, Some(seen.bytes))?;
            if source.is_remote() || source.version() == seen.version {
                let contents = Contents::of_pickled(rows.clone());
                let file = Self::with_contents(source, Format::PickleFile, contents, options)?;
                let path = Some(path.to_owned());
                return Ok(Self { path, ..file });
            }
        }
        let file = Self::at(path, Some(seen.bytes), options, Some(&seen.int96))?;
        if !file.seen().is_like(seen) {
            let error = Error::malformed("the file has changed since the dataset was opened");
            return Err(error.in_file(path));
        }
        Ok(file)
    }

    /// As [`open`](Self::open), but a tensor column whose pickled metadata makes no sense is read
    /// as its storage.
    pub(crate) fn open_with_any_metadata(path: &Path, options: &ReadOptions) -> Result<Self> {
        // The callers read object columns alone, so the unit of an INT96 does not matter.
        Self::at(path, None, options, Some(&Int96Units::default()))
    }

    fn at(
        path: &Path,
        size: Option<u64>,
        options: &ReadOptions,
        int96: Option<&Int96Units>,
    ) -> Result<Self> {
        let file = Self::new(path, options.storage.open(path, size)?, options, int96);
        let mut file = file.map_err(|error| error.in_file(path))?;
        file.path = Some(path.to_owned());
        Ok(file)
    }

    /// `name` is empty for a file in memory.
    #[cfg_attr(not(feature = "pickle-files"), expect(unused_variables))]
    fn new(
        name: &Path,
        source: Arc<dyn Source>,
        options: &ReadOptions,
        int96: Option<&Int96Units>,
    ) -> Result<Self> {
        let format = Format::sniff(&*source)?;
        #[cfg(feature = "pickle-files")]
        if format.is_none() && !super::has_data_suffix(name) && sniff::is_input(name, &*source)? {
            let contents =
                Contents::of_pickled(guard(|| Rows::open(name, &*source, options))?.into());
            return Self::with_contents(source, Format::PickleFile, contents, options);
        }
        let format = format.ok_or_else(|| unknown_format(&*source))?;
        if options.rows.is_some() {
            return Err(has_own_rows("a table"));
        }
        let contents = guard(|| match format {
            Format::Parquet => footer::open(&source, options, int96),
            Format::IpcFile => ipc::open_file(&*source),
            Format::IpcStream => ipc::open_stream(&*source),
            Format::JsonLines | Format::PickleFile => Err(unknown_format(&*source)),
        })?;
        Self::with_contents(source, format, contents, options)
    }

    fn with_contents(
        source: Arc<dyn Source>,
        format: Format,
        contents: Contents,
        options: &ReadOptions,
    ) -> Result<Self> {
        let objects = |path: &[&str], field: &Field| options.is_object(path, field);
        let tag = &mut |path: &[&str], field: &Arc<Field>| {
            nested::object_field(&options.before_tagging(path, field))
        };
        let schema = nested::rewrite_schema(&contents.schema, &objects, tag)?;
        let schema = ragged::restore_schema(&schema)?;
        Ok(Self {
            path: None,
            skipped_groups: Vec::new(),
            rows_ahead: BATCH_ROWS,
            options: options.clone(),
            schema: drop_stale_metadata(schema, &contents.schema),
            contents,
            format,
            source,
        })
    }

    fn check_metadata(self) -> Result<Self> {
        match (self.pickled_metadata().iter()).find_map(|pickle| pickle.fault.clone()) {
            Some(fault) => Err(self.locate(fault)),
            None => Ok(self),
        }
    }

    fn locate(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.in_file(path),
            None => error,
        }
    }

    pub(super) fn seen(&self) -> Seen {
        Seen {
            rows: self.contents.rows,
            bytes: self.source.len(),
            version: self.source.version(),
            int96: match &self.contents.body {
                Body::Parquet(_, units) => units.clone(),
                _ => Int96Units::default(),
            },
            #[cfg(feature = "pickle-files")]
            kept: None,
        }
    }

    /// As [`seen`](Self::seen), with what has been decoded of a pickle file if `has_room` for its size.
    #[cfg_attr(not(feature = "pickle-files"), expect(unused_variables))]
    pub(super) fn seen_and_kept(&self, has_room: impl FnOnce(usize) -> bool) -> Seen {
        #[cfg(feature = "pickle-files")]
        if let Body::Pickled(rows) = &self.contents.body {
            let kept = has_room(rows.footprint()).then(|| rows.clone());
            return Seen {
                kept,
                ..self.seen()
            };
        }
        self.seen()
    }

    /// About how many bytes the rows of a file without row groups have.
    pub(super) fn decoded_bytes(&self) -> u64 {
        match &self.contents.body {
            #[cfg(feature = "pickle-files")]
            Body::Pickled(rows) => rows.bytes as u64,
            _ => self.source.len(),
        }
    }

    /// `None` unless the file is Parquet.
    pub(super) fn footer(&self) -> Option<&Arc<Footer>> {
        match &self.contents.body {
            Body::Parquet(footer, _) => Some(footer),
            _ => None,
        }
    }

    /// The extension metadata that the file holds as pickles.
    pub(crate) fn pickled_metadata(&self) -> &[PickledMetadata] {
        &self.contents.repaired.pickles
    }

    /// Reads the columns that the options name.
    fn read_selected(self) -> Result<Reader> {
        let objects = object_names(&self.schema).collect();
        let columns = self.options.select(&self.schema, &objects)?;
        self.read(columns)
    }

    /// Reads the columns at these positions, none of them twice.
    pub(crate) fn read(self, columns: Vec<usize>) -> Result<Reader> {
        let schema = drop_stale_metadata(self.schema.project(&columns)?, &self.schema);
        schema.fields().iter().try_for_each(|f| check_readable(f))?;
        Ok(Reader {
            batches: Some(self.start(columns, self.options.batch_bytes)?),
            file: Arc::new(self),
            schema: Arc::new(schema),
            rest: None,
        })
    }

    /// Starts reading some columns in their stored layouts, about `bytes` at a time.
    fn start(&self, columns: Vec<usize>, bytes: usize) -> Result<Batches> {
        let (source, schema) = (self.source.clone(), &self.contents.schema);
        guard(|| match &self.contents.body {
            Body::Parquet(footer, units) => {
                units.check(footer, &columns)?;
                let mut scan = parquet::Scan::new(source, footer.clone(), schema, &columns, bytes)?;
                scan.skipped.clone_from(&self.skipped_groups);
                scan.batch_rows = self.rows_ahead;
                Ok(Box::new(move || scan.next()) as Batches)
            }
            Body::Ipc(frames) => Ok(ipc::scan(source, frames.clone(), schema, columns, bytes)),
            #[cfg(feature = "pickle-files")]
            Body::Pickled(rows) => rows.clone().scan(columns, bytes),
        })
    }
}

/// The error for a path to the rows of `what`.
pub(crate) fn has_own_rows(what: &str) -> Error {
    Error::invalid_argument(format_args!(
        "{what} has rows of its own; rows (--rows) chooses those of a pickle or a numpy file"
    ))
}

fn unknown_format(source: &dyn Source) -> Error {
    const UNKNOWN: &str = "not a Parquet file, an Arrow IPC file or an Arrow IPC stream";
    match source.head(4).as_deref() {
        Ok([]) => Error::malformed("the file is empty"),
        Ok(b"FEA1") => Error::unsupported(
            "this is Feather 1, which is not an Arrow format; pyarrow.feather can rewrite it as \
             Feather 2",
        ),
        Ok([0x80, 2..=5, ..]) if cfg!(feature = "pickle-files") => Error::malformed(format_args!(
            "{UNKNOWN}, as its name says, but a pickle; give it another suffix"
        )),
        Ok([0x80, 2..=5, ..]) => Error::unsupported(format_args!(
            "{UNKNOWN}; reading a pickle needs the feature `pickle-files`"
        )),
        _ if cfg!(feature = "pickle-files") => {
            Error::malformed(format_args!("{UNKNOWN}, nor a pickle or a numpy file"))
        }
        _ => Error::malformed(UNKNOWN),
    }
}

#[cfg(feature = "manifest")]
impl OpenFile {
    /// Opens a file that is mapped into memory. `None` if it is Parquet or compressed.
    pub(crate) fn in_place(bytes: Buffer, options: &ReadOptions) -> Result<Option<Self>> {
        let file = Self::new(Path::new(""), Arc::new(bytes), options, None)?;
        let is_raw = |frames: &[ipc::Frame]| !frames.iter().any(|frame| frame.compressed);
        Ok(matches!(&file.contents.body, Body::Ipc(frames) if is_raw(frames)).then_some(file))
    }

    /// Whole batches of these columns in their stored layouts, as slices of the file.
    pub(crate) fn stored_batches(
        self,
        columns: Vec<usize>,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let mut batches = self.start(columns, usize::MAX)?;
        Ok(std::iter::from_fn(move || guard(&mut batches).transpose()))
    }
}

pub(super) fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    guarded(ErrorKind::Malformed, "the file is damaged", work)
}

/// Streams the batches of a Parquet file, an Arrow IPC file or an Arrow IPC stream.
///
/// The format is told by content. After an error there are no more batches.
///
/// ```
/// use arrow_pickle::io::{ReadOptions, Reader};
///
/// let options = ReadOptions::new().with_columns(["obj", "id"]);
/// for batch in Reader::open("tests/data/corpus/ray/ipc_file/data.arrow", &options)? {
///     assert_eq!(batch?.schema().field(0).name(), "obj");
/// }
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub struct Reader {
    pub(super) file: Arc<OpenFile>,
    schema: SchemaRef,
    /// `None` after the end or an error.
    batches: Option<Batches>,
    /// What is left of a batch that was too large.
    rest: Option<RecordBatch>,
}

impl Reader {
    /// Opens a file and reads its schema.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is in none of the formats, is cut short or damaged, or lacks a
    /// column that `options` names.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        let file = OpenFile::open(path, None, options)?;
        file.read_selected().map_err(|error| error.in_file(path))
    }

    /// Reads a file that is already in memory, such as a `Vec<u8>`.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn from_bytes(bytes: impl Into<Buffer>, options: &ReadOptions) -> Result<Self> {
        OpenFile::new(Path::new(""), Arc::new(bytes.into()), options, None)?
            .check_metadata()?
            .read_selected()
    }

    /// The format that was found.
    pub fn format(&self) -> Format {
        self.file.format
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The number of rows in the whole file.
    pub fn num_rows(&self) -> u64 {
        self.file.contents.rows
    }

    /// The next batch, with at most `most_rows` rows.
    pub(super) fn next_batch(&mut self, most_rows: usize) -> Result<Option<RecordBatch>> {
        let next = guard(|| self.advance(most_rows));
        if !matches!(next, Ok(Some(_))) {
            (self.batches, self.rest) = (None, None);
        }
        next.map_err(|error| self.file.locate(error))
    }

    fn advance(&mut self, most_rows: usize) -> Result<Option<RecordBatch>> {
        let Some(batches) = &mut self.batches else {
            return Ok(None);
        };
        let whole = loop {
            match self.rest.take() {
                Some(batch) if batch.num_rows() > 0 => break batch,
                _ => self.rest = batches()?,
            }
            if self.rest.is_none() {
                return Ok(None);
            }
        };
        let mut window = whole.slice(0, whole.num_rows().min(BATCH_ROWS).min(most_rows));
        let batch = size::split_off(&mut window, self.file.options.batch_bytes);
        let (rows, left) = (batch.num_rows(), whole.num_rows() - batch.num_rows());
        self.rest = (left > 0).then(|| whole.slice(rows, left));

        let objects = |path: &[&str], field: &Field| self.file.options.is_object(path, field);
        let batch = nested::rewrite_batch(&batch, &objects, &mut |path, field, array| {
            nested::object_column(&self.file.options.before_tagging(path, field), array)
        })?;
        let batch = ragged::restore_batch(&batch)?;
        batch_of(self.schema.clone(), batch.columns().to_vec(), rows).map(Some)
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch(usize::MAX).map_err(Into::into).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.file.path).finish()
    }
}
