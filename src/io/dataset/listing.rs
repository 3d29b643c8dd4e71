//! Which files a path stands for, and in what order.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_schema::{Schema, SchemaRef};

use super::columns::{self, Columns};
use super::glob::{Glob, has_wildcard};
use super::notes::Notes;
use super::partition::Partition;
use super::stored::{Stored, row_groups};
use super::tables::{Declared, Indexes, check_not_in_delta_table};
use super::{Dataset, DatasetFile, Facts, Inner, categories, mixed};
use crate::error::{Error, ErrorKind, Result};
use crate::io::Format;
use crate::io::fields::column_keys;
use crate::io::read::{OpenFile, ReadOptions};
use crate::io::store::{
    Found, Kind, Storage, UNFINISHED_MARKER, concurrently, directories_above, has_data_suffix,
    is_hidden, normalized, not_found,
};

/// What has been decoded of pickle files is kept for later passes until it has this size. The files
/// after that are decoded again.
const KEPT_BYTES: usize = 256 << 20;

type Accept = fn(&Path) -> Result<bool>;

/// The files of a [`Dataset`], before any is opened. With it, machines can share a dataset out.
///
/// ```
/// use arrow_pickle::io::{Dataset, Listing, ReadOptions};
///
/// let (path, options) = ("tests/data/corpus/ray/type_drift", ReadOptions::new());
/// let whole = Listing::find(path, &options)?;
/// let parts = Vec::from_iter(whole.files().chunks(2).map(|f| Listing::new(whole.root(), f)));
///
/// // Each worker reads the schema of its part, and one machine merges them.
/// let schemas = parts.iter().map(|part| part.read_schema(&options));
/// let schema = whole.merge_schemas(&schemas.collect::<Result<Vec<_>, _>>()?, &options)?;
/// assert_eq!(schema, Dataset::open(path, &options)?.schema());
///
/// for part in &parts {
///     for batch in part.open_as(schema.clone(), &options)?.reader() {
///         assert_eq!(batch?.schema(), schema);
///     }
/// }
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Listing {
    pub(crate) root: PathBuf,
    pub(crate) files: Vec<PathBuf>,
    /// The files that were found beside them, and are neither data nor hidden.
    pub(crate) others: Vec<PathBuf>,
    pub(super) other_sizes: Vec<u64>,
    /// The paths of those of them that are named as pickle files.
    pub(super) passed_over: Vec<PathBuf>,
    /// The size of each file, if they were found by listing.
    pub(super) sizes: Vec<u64>,
    /// The directories whose every data file was taken.
    pub(super) directories: Vec<PathBuf>,
    pub(super) declared: Declared,
    /// The path that errors about the whole dataset give.
    name: PathBuf,
}

impl Listing {
    /// Lists the data files of a file, a directory or a glob, in natural order. A name that exists
    /// is never taken for a glob. Only a file whose suffix does not tell is looked into. Of a Delta
    /// table or a saved Hugging Face dataset, the files are those that its index names.
    ///
    /// Where there are no Parquet or IPC files, the data files are the pickle, joblib and numpy
    /// files and the WebDataset shards.
    ///
    /// # Errors
    ///
    /// If there is no data file, the storage fails, or the path is a table that is not read.
    pub fn find(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        #[cfg_attr(not(feature = "pickle-files"), expect(unused_mut))]
        let mut listing = Self::of_tables(path.as_ref(), options, |_| Ok(false))?;
        #[cfg(feature = "pickle-files")]
        listing.consider_pickle_files(&options.storage)?;
        listing.check_not_empty()
    }

    /// The Parquet and IPC files, and the regular files that `also` accepts.
    #[cfg(feature = "manifest")]
    pub(crate) fn including(path: &Path, options: &ReadOptions, also: Accept) -> Result<Self> {
        Self::of_tables(path, options, also)?.check_not_empty()
    }

    fn of_tables(path: &Path, options: &ReadOptions, also: Accept) -> Result<Self> {
        let (path, indexes) = (&*normalized(path)?, Indexes::default());
        let mut listing = Self::walk(path, options, also, &indexes)?;
        if listing.directories == [path] {
            check_not_in_delta_table(path, &options.storage)?;
        }
        indexes.follow(&mut listing, &options.storage)?;
        Ok(listing)
    }

    fn check_not_empty(self) -> Result<Self> {
        let path = &self.name;
        match self.files.is_empty() {
            true if self.declared.tables > 0 => {
                Err(Error::invalid_argument("the table has no rows, and so no files").in_file(path))
            }
            true => Err(Error::invalid_argument(
                "no Parquet or Arrow IPC files, and no pickle files",
            )
            .in_file(path)),
            false => Ok(self),
        }
    }

    /// As [`find`](Self::find), but pickle files are among the others, there need be no data file, and no index of a
    /// table is followed.
    pub(crate) fn find_any(path: &Path, options: &ReadOptions, also: Accept) -> Result<Self> {
        Self::walk(&normalized(path)?, options, also, &Indexes::default())
    }

    fn walk(path: &Path, options: &ReadOptions, also: Accept, indexes: &Indexes) -> Result<Self> {
        let storage = &options.storage;
        if path.as_os_str().is_empty() {
            return Err(Error::invalid_argument("the path is empty"));
        }
        let enter = |path: &Path, kind| {
            indexes.see(path, kind);
            is_visible(path, kind)
        };
        let listing = match storage.find(path, &enter)? {
            Found::Directory(found) => Self {
                directories: vec![path.to_owned()],
                ..Self::of_data_files(storage, path, found, also)?
            },
            Found::Single(kind) => Self {
                sizes: vec![kind.size()],
                ..Self::new(path.parent().unwrap_or(path), path.file_name())
            },
            Found::Nothing if has_wildcard(path) => {
                Self::glob(storage, path, also).map_err(|error| error.in_file(path))?
            }
            Found::Nothing => return Err(not_found().in_file(path)),
        };
        let name = path.to_owned();
        Ok(Self { name, ..listing })
    }

    /// Of the files under `directory`, keeps just these, in their order.
    pub(super) fn keep_only(&mut self, directory: &Path, files: &[PathBuf]) -> Result<()> {
        let all = std::mem::take(&mut self.files).into_iter();
        let mut all = Vec::from_iter(all.zip(std::mem::take(&mut self.sizes)));
        let is_inside = |(file, _): &(PathBuf, u64)| file.starts_with(directory);
        let start = all.iter().position(is_inside).unwrap_or(all.len());
        let sizes = HashMap::<_, _>::from_iter(all.extract_if(.., |found| is_inside(found)));
        let named = files.iter().map(|file| directory.join(file));
        let named = named.map(|file| match sizes.get(&file) {
            Some(&size) => Ok((file, size)),
            None => Err(
                Error::malformed("the table's index names this file, which is missing")
                    .in_file(self.root.join(file)),
            ),
        });
        all.splice(start..start, named.collect::<Result<Vec<_>>>()?);
        (self.files, self.sizes) = all.into_iter().unzip();
        Ok(())
    }

    /// Takes these files, in this order. Their paths are relative to `root`, and the `key=value`
    /// directories in those paths are their partitions.
    pub fn new(
        root: impl Into<PathBuf>,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Self {
        let root = root.into();
        Self {
            name: root.clone(),
            root,
            files: files.into_iter().map(Into::into).collect(),
            others: Vec::new(),
            other_sizes: Vec::new(),
            passed_over: Vec::new(),
            sizes: Vec::new(),
            directories: Vec::new(),
            declared: Declared::default(),
        }
    }

    /// The directory itself, a file's directory, or the part of a glob before its first wildcard.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The paths of the files, relative to the [`root`](Self::root).
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The paths of the files that are named as pickle files, and that add no rows because there are
    /// Parquet or IPC files beside them.
    pub fn passed_over(&self) -> &[PathBuf] {
        &self.passed_over
    }

    /// The path and the size of the file, if the listing was made of that file's own path.
    #[cfg(feature = "checkpoint")]
    pub(crate) fn named_file(&self) -> Option<(&Path, u64)> {
        match (&self.files[..], &self.sizes[..]) {
            ([file], &[size]) if self.root.join(file) == self.name => Some((&self.name, size)),
            _ => None,
        }
    }

    /// Opens the files as a dataset of their own, as [`Dataset::open`] does.
    ///
    /// # Errors
    ///
    /// As for [`Dataset::open`].
    pub fn open(&self, options: &ReadOptions) -> Result<Dataset> {
        let (files, mut columns) = self.open_each(options, |_| Ok(()))?;
        let mut facts = columns.finish(files.iter().map(|file| &file.partition), &self.declared);
        facts.schema = columns::with_file_column(facts.schema, options)?;
        let schema = columns.select(&facts.schema, options);
        let schema = schema.map_err(|error| error.in_file(&self.name))?;
        let dataset = self.dataset(files, schema.into(), facts, options);
        match mixed::has_mixed(&dataset.schema()) {
            true => mixed::settle(dataset),
            false => Ok(dataset),
        }
    }

    /// The schema that holds all that the files store, for [`merge_schemas`](Self::merge_schemas).
    /// It has no partition columns, and the options' choice of columns is not yet applied.
    ///
    /// # Errors
    ///
    /// If a file is unreadable, empty or cut short.
    pub fn read_schema(&self, options: &ReadOptions) -> Result<SchemaRef> {
        let (_, columns) = self.open_each(options, |_| Ok(()))?;
        Ok(columns.into_part().into())
    }

    /// The schema that [`open`](Self::open) would give, from what [`read_schema`](Self::read_schema)
    /// gave for parts of this listing. The order of `parts` decides only the order of columns and
    /// of struct fields, the names of list items, and whether pandas' row labels run on.
    ///
    /// No file is opened, unless only its values can decide the type of a native column.
    ///
    /// # Errors
    ///
    /// If no part has a column that `options` names.
    pub fn merge_schemas(&self, parts: &[SchemaRef], options: &ReadOptions) -> Result<SchemaRef> {
        let mut columns = Columns::default();
        parts.iter().try_for_each(|part| columns.add_part(part))?;
        // Neighbours mostly share a directory, and there may be millions.
        let directories = self.files.chunk_by(|a, b| a.parent() == b.parent());
        let partitions = Vec::from_iter(directories.map(|files| Partition::of(&files[0])));
        let all = columns.finish(partitions.iter(), &self.declared).schema;
        let schema = columns.select(&columns::with_file_column(all, options)?, options);
        let schema = schema.map_err(|error| error.in_file(&self.name))?;
        match mixed::has_mixed(&schema) {
            true => Ok(self.open(options)?.schema()),
            false => Ok(schema.into()),
        }
    }

    /// Opens the files as part of a larger dataset that has `schema`. That chooses the columns,
    /// whatever `options` says; one that a file lacks comes from its path, or is null.
    ///
    /// # Errors
    ///
    /// If a file is unreadable, empty or cut short, or has pickles where `schema` has none. A
    /// native value that `schema` cannot hold is an error when it is read.
    pub fn open_as(&self, schema: SchemaRef, options: &ReadOptions) -> Result<Dataset> {
        let check = |found: &Schema| columns::check_holds(&schema, found);
        let (files, mut columns) = self.open_each(options, check)?;
        let mut facts = columns.finish(files.iter().map(|file| &file.partition), &self.declared);
        // The files may agree with each other on a type that the larger dataset does not have.
        (facts.stored.columns.values_mut()).for_each(|column| column.copyable = None);
        Ok(self.dataset(files, schema, facts, options))
    }

    fn dataset(
        &self,
        files: Vec<DatasetFile>,
        schema: SchemaRef,
        facts: Facts,
        options: &ReadOptions,
    ) -> Dataset {
        let damaged = facts.damaged.iter().filter_map(Error::file);
        let directories = (self.directories.iter().cloned()).chain(damaged.map(Path::to_owned));
        let directories = directories.collect();
        Dataset(Arc::new(Inner {
            options: options.clone(),
            files,
            keys: column_keys(&schema),
            schema,
            facts: facts.into(),
            directories,
            passed_over: self.passed_over.as_slice().into(),
            nested: Arc::default(),
            batch_rows: usize::MAX,
        }))
    }

    /// Opens each file for its schema, which `check` is shown in the order of the files.
    fn open_each(
        &self,
        options: &ReadOptions,
        check: impl Fn(&Schema) -> Result<()>,
    ) -> Result<(Vec<DatasetFile>, Columns)> {
        let kept = AtomicUsize::new(0);
        let open = |&index: &usize| {
            let relative = &self.files[index];
            let path = self.root.join(relative);
            let open = OpenFile::open(&path, self.sizes.get(index).copied(), options)?;
            let file = DatasetFile {
                index,
                partition: Partition::of(relative),
                relative: relative.clone(),
                path,
                format: open.format,
                seen: open.seen_and_kept(|bytes| kept.fetch_add(bytes, Relaxed) < KEPT_BYTES),
                row_groups: row_groups(&open),
                selection: None,
            };
            let (schema, stored) = (open.schema.clone(), Stored::of_file(&open));
            let mut notes = Notes::of_schema(&schema, file.num_rows());
            notes.unread.extend(open.contents.repaired.dropped.clone());
            let read = categories::read_orders(open, options, &mut notes.orders);
            read.map_err(|error| error.in_file(&file.path))?;
            Ok((file, schema, notes, stored))
        };
        let is_skipped =
            |e: &Error| options.skips_damaged_files && e.kind() == ErrorKind::Malformed;
        let open = |index: &usize| match open(index) {
            Err(error) if !is_skipped(&error) => Err(error),
            opened => Ok(opened),
        };
        let first = self.files.first().map(|file| self.root.join(file));
        let mut sized = self.files.iter().zip(&self.sizes);
        let threads = match sized.any(|(file, &size)| is_heavy(file, size)) {
            true => 1,
            false => first.map_or(1, |path| options.storage.concurrency(&path)),
        };
        let mut files = Vec::with_capacity(self.files.len());
        let mut columns = Columns::default();
        for indices in Vec::from_iter(0..self.files.len()).chunks(16 * threads) {
            for opened in concurrently(indices, threads, open)? {
                let opened = opened.map_err(|error| columns.damaged.push(error));
                let Ok((mut file, schema, notes, stored)) = opened else {
                    continue;
                };
                file.index = files.len();
                check(&schema).map_err(|error| error.in_file(&file.path))?;
                columns.add(&schema, notes);
                match &mut columns.stored {
                    Some(all) => all.merge(stored),
                    None => columns.stored = Some(stored),
                }
                files.push(file);
            }
        }
        match columns.damaged.first() {
            Some(error) if files.is_empty() => Err(error.clone()),
            _ => Ok((files, columns)),
        }
    }

    fn glob(storage: &Storage, path: &Path, also: Accept) -> Result<Self> {
        let mut root = Path::new("");
        for up in path.ancestors().skip(1) {
            if !has_wildcard(up) || !matches!(storage.find(up, &|_, _| false)?, Found::Nothing) {
                root = up;
                break;
            }
        }
        let glob = Glob::new(path.strip_prefix(root).unwrap_or(path))?;
        let enter = |path: &Path, kind| {
            is_visible(path, kind)
                && (glob.covers(path) || (may_be_directory(kind) && glob.may_continue(path)))
        };
        let found = match storage.find(root, &enter)? {
            Found::Directory(found) => found,
            _ => Vec::new(),
        };
        let listing = Self::of_data_files(storage, root, found, also)?;
        let above = listing
            .files
            .iter()
            .flat_map(|file| directories_above(file));
        let above = above.filter(|up| glob.matches(up));
        let mut directories = Vec::from_iter(above.map(|up| root.join(up)));
        directories.sort();
        directories.dedup();
        Ok(Self {
            directories,
            ..listing
        })
    }

    fn of_data_files(
        storage: &Storage,
        root: &Path,
        found: Vec<(PathBuf, Kind)>,
        also: Accept,
    ) -> Result<Self> {
        if let Some((marker, _)) = (found.iter()).find(|(f, _)| f.ends_with(UNFINISHED_MARKER)) {
            let message = "the job that writes this directory has not finished";
            return Err(Error::malformed(message).in_file(root.join(marker)));
        }
        let (mut files, others): (Vec<_>, Vec<_>) = (found.into_iter())
            .partition(|(file, kind)| has_data_suffix(file) && *kind != Kind::DanglingLink);
        let is_data = concurrently(&others, storage.concurrency(root), |(file, kind)| {
            starts_like_data(storage, &root.join(file), *kind, also)
        })?;
        let (data, others): (Vec<_>, Vec<_>) =
            (others.into_iter().zip(is_data)).partition(|&(_, is_data)| is_data);
        files.extend(data.into_iter().map(|(file, _)| file));
        let mut others = Vec::from_iter(others.into_iter().map(|(file, _)| file));
        others.sort_by(|a, b| natural_order(&a.0, &b.0));
        files.sort_by(|a, b| natural_order(&a.0, &b.0));
        Ok(Self {
            other_sizes: others.iter().map(|(_, kind)| kind.size()).collect(),
            others: others.into_iter().map(|(file, _)| file).collect(),
            sizes: files.iter().map(|(_, kind)| kind.size()).collect(),
            ..Self::new(root, files.into_iter().map(|(file, _)| file))
        })
    }
}

fn may_be_directory(kind: Kind) -> bool {
    matches!(kind, Kind::Directory | Kind::DanglingLink)
}

fn is_visible(path: &Path, kind: Kind) -> bool {
    // A partition column may be called `_id`.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !is_hidden(path) || (may_be_directory(kind) && name.starts_with('_') && name.contains('='))
}

/// A file whose name says that it is data counts whatever it holds, so that a broken one is
/// reported. Others count if they start like data, unless their name marks a leftover copy.
fn starts_like_data(storage: &Storage, path: &Path, kind: Kind, also: Accept) -> Result<bool> {
    if is_leftover(path) {
        return Ok(false);
    }
    if kind == Kind::DanglingLink {
        let message = "this link leads nowhere, so some of the data may be missing";
        return Err(Error::malformed(message).in_file(path));
    }
    if matches!(kind, Kind::File(_)) && also(path)? {
        return Ok(true);
    }
    if kind.size() == 0 {
        return Ok(false);
    }
    let format = Format::sniff(&*storage.open(path, Some(kind.size()))?);
    Ok(format.map_err(|error| error.in_file(path))?.is_some())
}

pub(super) fn is_leftover(path: &Path) -> bool {
    const LEFTOVERS: [&str; 7] = ["bak", "crc", "old", "orig", "part", "swp", "tmp"];
    let suffix = path.extension().unwrap_or_default().to_string_lossy();
    suffix.ends_with('~') || LEFTOVERS.contains(&&*suffix.to_lowercase())
}

/// Whether a file is too much to have open beside others, because opening it reads all of it.
#[cfg_attr(not(feature = "pickle-files"), expect(unused_variables))]
pub(super) fn is_heavy(file: &Path, size: u64) -> bool {
    #[cfg(feature = "pickle-files")]
    if size > 4 << 20 && crate::io::pickled::sniff::has_telling_name(file) {
        return true;
    }
    false
}

/// Compares name by name, and runs of digits as numbers: `x-2` comes before `x-10`.
pub(super) fn natural_order(a: &Path, b: &Path) -> Ordering {
    let mut names = (a.iter().zip(b))
        .map(|(a, b)| alphanumeric_sort::compare_str(a.to_string_lossy(), b.to_string_lossy()));
    let first_difference = names.find(|order| order.is_ne());
    first_difference.unwrap_or_else(|| a.cmp(b))
}
