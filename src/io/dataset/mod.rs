//! Many files read as one table.

mod categories;
mod columns;
mod conform;
#[cfg(feature = "delta")]
mod delta;
mod encode;
mod glob;
mod hidden;
mod listing;
mod mirror;
mod mixed;
mod narrow;
mod notes;
mod pandas;
mod partition;
#[cfg(feature = "pickle-files")]
mod pickle_files;
mod pieces;
mod reader;
mod several;
mod stored;
mod tables;
mod tensors;
mod unify;
#[cfg(feature = "cli")]
mod untagged;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_schema::{Schema, SchemaRef};

use self::narrow::Selection;
use self::notes::Notes;
use self::partition::Partition;
use self::stored::{GroupSize, Stored};
use super::Format;
use super::fields::ColumnKey;
use super::read::{ReadOptions, Seen};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::unpack::nested_columns::NestedColumns;
use crate::unpack::{LossKind, Report};

pub use listing::Listing;
pub(crate) use pieces::{Piece, PieceBatch};
pub use reader::{DatasetBatch, DatasetBatches};
pub use writer::DatasetWriter;

/// A file, a directory or a glob of Parquet and Arrow IPC files, or of pickle files, as one table.
///
/// Opening reads each file's schema and closes it again. Clones are cheap and can go to other
/// threads.
///
/// ```
/// use arrow_pickle::io::{Dataset, ReadOptions};
///
/// let options = ReadOptions::new().with_columns(["year", "obj"]);
/// let dataset = Dataset::open("tests/data/corpus/ray/partitioned", &options)?;
/// assert_eq!((dataset.files().len(), dataset.num_rows()), (6, 6));
/// for batch in dataset.batches() {
///     let batch = batch?;
///     println!("{:?} from row {}", batch.file().relative_path(), batch.first_row());
/// }
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dataset(Arc<Inner>);

#[derive(Clone, Debug)]
struct Inner {
    options: ReadOptions,
    files: Vec<DatasetFile>,
    schema: SchemaRef,
    /// The name of each column of the schema, as [`column_keys`] gives it.
    keys: Vec<ColumnKey>,
    facts: Arc<Facts>,
    /// The directories whose every data file was taken, and the files that were then left out.
    directories: Vec<PathBuf>,
    passed_over: Arc<[PathBuf]>,
    nested: Arc<NestedColumns>,
    /// The most rows in a batch.
    batch_rows: usize,
}

/// What opening the files found, beside the schema of the columns that are read.
#[derive(Clone, Debug)]
struct Facts {
    /// Every column, selected or not.
    schema: Schema,
    /// The columns that only paths hold.
    partition_columns: Vec<String>,
    /// Those of them whose type their paths do not tell.
    typed_partitions: Vec<String>,
    notes: Notes,
    stored: Stored,
    /// The native fields that have another type than their files gave them, by their dotted paths.
    settled: Vec<(LossKind, String)>,
    /// Why each file that was left out could not be opened.
    damaged: Vec<Error>,
}

/// One file of a [`Dataset`].
#[derive(Clone, Debug)]
pub struct DatasetFile {
    index: usize,
    path: PathBuf,
    relative: PathBuf,
    partition: Partition,
    format: Format,
    seen: Seen,
    row_groups: Arc<[GroupSize]>,
    selection: Option<Selection>,
}

impl DatasetFile {
    /// The position in [`Dataset::files`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The path that opens the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path from the dataset's directory, or from the part of a glob before its first wildcard.
    pub fn relative_path(&self) -> &Path {
        &self.relative
    }

    /// The unescaped value of a `key=value` directory above the file; `None` if null or absent.
    pub fn partition_value(&self, key: &str) -> Option<&str> {
        self.partition.value(key)
    }

    /// The format that the file's content has.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The number of rows that are read.
    pub fn num_rows(&self) -> u64 {
        (self.selection.as_ref()).map_or(self.seen.rows, |selection| selection.count)
    }

    /// The size as stored.
    pub fn num_bytes(&self) -> u64 {
        self.seen.bytes
    }
}

impl Dataset {
    /// Finds the files and the schema that holds them all.
    ///
    /// Where files disagree about a column, it gets a wider native type if one holds every value
    /// exactly. If none does, the field at fault is [packed](crate::pack) into an object column if
    /// some file has it pickled, and otherwise gets the type that unpacking gives its values.
    ///
    /// # Errors
    ///
    /// If there is no data file, one is unreadable, empty or cut short, or no file has a column
    /// that `options` names.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        Listing::find(path, options)?.open(options)
    }

    /// What the batches lack of what the files have: metadata on which the files disagree or that
    /// is not text, and types that differ from file to file.
    pub fn report(&self) -> Report {
        self.losses(true)
    }

    /// An output that has a file for each file of the input loses nothing by their being `merged`.
    fn losses(&self, merged: bool) -> Report {
        let (facts, schema) = (&self.0.facts, &self.0.schema);
        let is_read = |name: &str| {
            let mut rests = (schema.fields().iter()).filter_map(|f| name.strip_prefix(f.name()));
            name.starts_with('@')
                || rests.any(|rest| rest.is_empty() || rest.starts_with(['@', '.']))
        };
        let mut report = Report::default();
        for file in facts.damaged.iter().filter_map(Error::file) {
            report.note(LossKind::DamagedFile, &file.to_string_lossy(), 1);
        }
        for (kind, path) in &facts.settled {
            report.note(*kind, path, is_read(path).into());
        }
        for key in &facts.notes.unread {
            report.note(LossKind::Metadata, key, is_read(key).into());
        }
        if merged {
            facts
                .notes
                .note_unmerged(&facts.schema, schema, &mut report);
        }
        report
    }

    /// The schema of every batch. Unless columns were chosen, they come in the order in which they
    /// first appear, and then the partition columns.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// Whether the footers show that nothing in the column at this position is null.
    pub(crate) fn has_no_nulls(&self, column: usize) -> bool {
        let stored = self.0.facts.stored.columns.get(&self.0.keys[column]);
        stored.is_some_and(|stored| stored.is_full)
    }

    /// For each column and each dictionary in it, the categories if all files order them alike.
    #[cfg(all(feature = "cli", feature = "datafusion"))]
    pub(crate) fn ordered_categories(&self) -> Vec<Vec<Option<arrow_array::ArrayRef>>> {
        let mut categories = vec![Vec::new(); self.0.keys.len()];
        super::fields::each_field(&self.0.schema, |place, field| {
            if let Some(is_ordered) = field.dict_is_ordered() {
                let order = self.0.facts.notes.orders.get(place.path);
                let order = order.filter(|_| is_ordered);
                categories[place.column].push(order.and_then(|order| order.categories.clone()));
            }
        });
        categories
    }

    /// The files, in natural order: `x-2` comes before `x-10`.
    pub fn files(&self) -> &[DatasetFile] {
        &self.0.files
    }

    /// As [`Listing::passed_over`].
    pub fn passed_over(&self) -> &[PathBuf] {
        &self.0.passed_over
    }

    /// The error of each file that [`ReadOptions::with_skip_damaged_files`] has left out.
    pub fn damaged_files(&self) -> &[Error] {
        &self.0.facts.damaged
    }

    /// The paths of the files, and of the directories whose every data file is among them.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.files().iter().map(|file| &file.path);
        self.0.directories.iter().chain(files)
    }

    /// The names of the columns whose values come from `key=value` directories.
    pub fn partition_columns(&self) -> &[String] {
        &self.0.facts.partition_columns
    }

    /// The number of rows in all files.
    pub fn num_rows(&self) -> u64 {
        let rows = self.files().iter().map(DatasetFile::num_rows);
        rows.fold(0, u64::saturating_add)
    }

    /// The size of all files as stored.
    pub fn num_bytes(&self) -> u64 {
        self.files().iter().map(DatasetFile::num_bytes).sum()
    }

    /// Every row, as a plain [`RecordBatchReader`].
    pub fn reader(&self) -> impl RecordBatchReader + Send + use<> {
        let batches = self.batches().map(|batch| Ok(batch?.into_inner()));
        RecordBatchIterator::new(batches, self.schema())
    }

    /// Every row, in batches that know where they come from.
    pub fn batches(&self) -> DatasetBatches {
        DatasetBatches::new(self.clone(), 0..self.files().len())
    }

    /// The same files, with only the columns at these positions of the schema.
    pub(crate) fn project(&self, columns: &[usize]) -> Result<Self> {
        let schema = drop_stale_metadata(self.0.schema.project(columns)?, &self.0.schema);
        let keys = columns.iter().map(|&column| self.0.keys[column].clone());
        Ok(self.edited(|inner| (inner.schema, inner.keys) = (schema.into(), keys.collect())))
    }

    /// The same columns, from only these of the files.
    pub(crate) fn select_files(&self, files: &[&DatasetFile]) -> Self {
        let files = files.iter().zip(0..);
        let files = files.map(|(&file, index)| DatasetFile {
            index,
            ..file.clone()
        });
        self.edited(|inner| inner.files = files.collect())
    }

    /// The same rows in batches of at most `rows`.
    pub(crate) fn in_batches_of(&self, rows: usize) -> Self {
        self.edited(|inner| inner.batch_rows = rows.max(1))
    }

    /// Another way to read the files, without opening them again.
    fn edited(&self, edit: impl FnOnce(&mut Inner)) -> Self {
        let mut inner = Inner::clone(&self.0);
        edit(&mut inner);
        Self(Arc::new(inner))
    }
}
