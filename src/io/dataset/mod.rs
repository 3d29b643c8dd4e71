//! Many files read as one table.

mod listing;
mod partition;
mod reader;
mod tensors;
mod unify;
mod untagged;
mod writer;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{FieldRef, Metadata, Schema, SchemaRef};

use self::partition::Partition;
use super::Format;
use super::read::{OpenFile, ReadOptions, drop_stale_metadata, object_names};
use crate::error::Result;

pub(crate) use listing::Listing;
pub use reader::{DatasetBatch, DatasetBatches, DatasetReader};
pub use writer::{DatasetWriter, convert};

/// A file, a directory or a glob of Parquet and Arrow IPC files, as one table.
///
/// Opening reads each file's schema and closes it again. Clones are cheap and can go to other
/// threads, each to [`read_file`](Self::read_file) on its own.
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

#[derive(Debug)]
struct Inner {
    options: ReadOptions,
    files: Vec<DatasetFile>,
    schema: SchemaRef,
    /// The name of each column of the schema, as [`column_keys`] gives it.
    keys: Vec<ColumnKey>,
    /// The columns that only paths hold, selected or not.
    partition_columns: Vec<String>,
    directories: Vec<PathBuf>,
}

/// One file of a [`Dataset`].
#[derive(Clone, Debug)]
pub struct DatasetFile {
    index: usize,
    path: PathBuf,
    relative: PathBuf,
    partition: Partition,
    format: Format,
    rows: u64,
    bytes: u64,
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

    /// The number of rows.
    pub fn num_rows(&self) -> u64 {
        self.rows
    }

    /// The size as stored.
    pub fn num_bytes(&self) -> u64 {
        self.bytes
    }
}

impl Dataset {
    /// Finds the files and the schema that holds them all.
    ///
    /// Where files disagree about a column, it gets a wider native type if one holds every value
    /// exactly. If none does, the field at fault is [packed](crate::pack) into an object column.
    ///
    /// # Errors
    ///
    /// If there is no data file, one is unreadable, empty or cut short, or no file has a column
    /// that `options` names.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let listing = Listing::of(path.as_ref())?;
        let mut columns = Columns::default();
        let mut files = Vec::with_capacity(listing.files.len());
        for (index, relative) in listing.files.into_iter().enumerate() {
            let path = listing.root.join(&relative);
            let file = OpenFile::open(&path, options)?;
            columns.add(&file.schema);
            files.push(DatasetFile {
                index,
                partition: Partition::of(&relative),
                relative,
                path,
                format: file.format,
                rows: file.rows(),
                bytes: file.bytes,
            });
        }
        let mut partition_columns = Vec::new();
        for field in partition::fields(files.iter().map(|file| &file.partition)) {
            let key = (field.name().clone(), 0);
            // Some writers keep the column in the files as well, where it has its real type.
            if !columns.positions.contains_key(&key) {
                partition_columns.push(field.name().clone());
                columns.all.push((key, Arc::new(field)));
            }
        }
        let (schema, keys) = columns.select(options).map_err(|e| e.in_file(path))?;
        Ok(Self(Arc::new(Inner {
            options: options.clone(),
            files,
            schema: Arc::new(schema),
            keys,
            partition_columns,
            directories: listing.directories,
        })))
    }

    /// The schema of every batch. Unless columns were chosen, they come in the order in which they
    /// first appear, and then the partition columns.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// The files, in natural order: `x-2` comes before `x-10`.
    pub fn files(&self) -> &[DatasetFile] {
        &self.0.files
    }

    /// The names of the columns whose values come from `key=value` directories.
    pub fn partition_columns(&self) -> &[String] {
        &self.0.partition_columns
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

    /// Every row, as a plain [`RecordBatchReader`](arrow_array::RecordBatchReader).
    pub fn reader(&self) -> DatasetReader {
        self.batches().into_reader()
    }

    /// Every row, in batches that know where they come from.
    pub fn batches(&self) -> DatasetBatches {
        DatasetBatches::new(self.clone(), 0..self.files().len())
    }

    /// The rows of the file at `index` in [`files`](Self::files), in the dataset's schema.
    ///
    /// # Panics
    ///
    /// If there is no such file.
    pub fn read_file(&self, index: usize) -> DatasetBatches {
        assert!(index < self.files().len(), "no file {index} in the dataset");
        DatasetBatches::new(self.clone(), index..index + 1)
    }
}

/// A column's name, and how many columns before it in the same file have that name.
type ColumnKey = (String, usize);

fn column_keys(schema: &Schema) -> Vec<ColumnKey> {
    let mut seen = HashMap::new();
    let keys = schema.fields().iter().map(|field| {
        let earlier = seen.entry(field.name()).and_modify(|n| *n += 1);
        (field.name().clone(), *earlier.or_insert(0))
    });
    keys.collect()
}

/// The columns of the files seen so far.
#[derive(Default)]
struct Columns {
    all: Vec<(ColumnKey, FieldRef)>,
    positions: HashMap<ColumnKey, usize>,
    /// What every file agrees on.
    metadata: Metadata,
    /// The dotted paths that are object columns in some file.
    objects: HashSet<String>,
    last: Option<Schema>,
}

impl Columns {
    fn add(&mut self, schema: &Schema) {
        match &self.last {
            Some(last) if last == schema => return,
            Some(_) => {
                (self.metadata).retain(|k, v| schema.metadata.get(k).is_some_and(|o| o == v))
            }
            None => self.metadata = schema.metadata.clone(),
        }
        let mut absent = vec![true; self.all.len()];
        for (key, field) in column_keys(schema).into_iter().zip(schema.fields()) {
            let Some(&position) = self.positions.get(&key) else {
                self.positions.insert(key.clone(), self.all.len());
                self.all.push(match self.last {
                    Some(_) => (key, unify::nullable(field)),
                    None => (key, field.clone()),
                });
                continue;
            };
            absent[position] = false;
            let known = &mut self.all[position].1;
            *known = unify::unify(known, field);
        }
        for ((_, field), _) in self.all.iter_mut().zip(absent).filter(|pair| pair.1) {
            *field = unify::nullable(field);
        }
        self.objects.extend(object_names(schema));
        self.last = Some(schema.clone());
    }

    fn select(self, options: &ReadOptions) -> Result<(Schema, Vec<ColumnKey>)> {
        let (keys, fields): (Vec<_>, Vec<_>) = self.all.into_iter().unzip();
        let all = Schema::new_with_metadata(fields, self.metadata);
        options.check_pickled(&self.objects, &all)?;
        let chosen = options.select(&Vec::from_iter(keys.iter().map(|key| key.0.as_str())))?;
        let schema = drop_stale_metadata(all.project(&chosen)?, self.last.as_ref().unwrap_or(&all));
        Ok((schema, chosen.iter().map(|&i| keys[i].clone()).collect()))
    }
}
