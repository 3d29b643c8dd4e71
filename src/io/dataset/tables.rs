//! Directories that have an index of their own, which says which of their files are the table.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use arrow_schema::FieldRef;
use serde::Deserialize;

use super::Listing;
use crate::error::{Error, Result};
use crate::io::store::{Found, Kind, Storage};

pub(super) const DELTA_LOG: &str = "_delta_log";
pub(super) const BY_GLOB: &str = "a glob such as DIR/**/*.parquet reads its files as they are, \
    with the rows that it has deleted or replaced";

/// What the indexes of tables say, apart from the names of their files.
#[derive(Clone, Debug, Default)]
pub(super) struct Declared {
    /// A Delta table's columns, which its partitions and its older files do not tell.
    pub(super) columns: Vec<FieldRef>,
    /// How many tables, or splits of a saved dataset, there are.
    pub(super) tables: usize,
}

/// The indexes that a walk of a directory has passed, each with the directory that it belongs to.
#[derive(Default)]
pub(super) struct Indexes(RefCell<BTreeSet<(PathBuf, Table)>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Table {
    Delta,
    Hudi,
    Iceberg,
    /// Perhaps what `save_to_disk` of Hugging Face datasets wrote.
    Saved,
}

impl Indexes {
    /// Records `path` if it is the index of a table. It is shown hidden names too.
    pub(super) fn see(&self, path: &Path, kind: Kind) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let parent = path.parent().unwrap_or(path);
        let is_iceberg = name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
        let found = match (&*name, kind) {
            (DELTA_LOG, Kind::Directory) => (parent, Table::Delta),
            (".hoodie", Kind::Directory) => (parent, Table::Hudi),
            ("state.json", Kind::File(_)) => (parent, Table::Saved),
            _ if is_iceberg && parent.ends_with("metadata") => {
                (parent.parent().unwrap_or(parent), Table::Iceberg)
            }
            _ => return,
        };
        self.0.borrow_mut().insert((found.0.to_owned(), found.1));
    }

    /// Leaves in `listing` only the files that the indexes name.
    pub(super) fn follow(self, listing: &mut Listing, storage: &Storage) -> Result<()> {
        let mut indexes = self.0.into_inner();
        // A Delta table may also carry the metadata of the others, for their readers.
        let deltas = Vec::from_iter(indexes.iter().filter(|i| i.1 == Table::Delta).cloned());
        indexes.retain(|(at, table)| {
            *table == Table::Delta || !deltas.iter().any(|(delta, _)| delta == at)
        });
        for (directory, table) in indexes {
            let root = listing.root.join(&directory);
            let refuse = |name: &str| {
                let message = format_args!("this is {name} table, which is not read; {BY_GLOB}");
                Err(Error::unsupported(message))
            };
            let files = match table {
                Table::Delta => read_log(&root, storage).map(|(files, columns)| {
                    listing.declared.columns.extend(columns.iter().cloned());
                    Some(files)
                }),
                Table::Hudi => refuse("a Hudi"),
                Table::Iceberg => refuse("an Iceberg"),
                Table::Saved => saved_files(&root, storage),
            };
            let root = root.components().as_path();
            if let Some(files) = files.map_err(|error| error.in_file(root))? {
                listing.declared.tables += 1;
                listing.keep_only(&directory, &files)?;
            }
        }
        Ok(())
    }
}

/// Refuses a partition of a Delta table, whose directory also holds the files that were removed.
pub(super) fn check_not_in_delta_table(path: &Path, storage: &Storage) -> Result<()> {
    let is_partition = |up: &&Path| {
        up.file_name()
            .is_some_and(|n| n.to_string_lossy().contains('='))
    };
    let Some(root) = path
        .ancestors()
        .take_while(is_partition)
        .last()
        .and_then(Path::parent)
    else {
        return Ok(());
    };
    // Access may be granted to the partition alone.
    if let Ok(Found::Directory(_)) = storage.find(&root.join(DELTA_LOG), &|_, _| false) {
        let message = format_args!(
            "this is a partition of the Delta table {root:?}; read the whole table, or {BY_GLOB}"
        );
        return Err(Error::unsupported(message).in_file(path));
    }
    Ok(())
}

#[cfg(feature = "delta")]
use super::delta::read_log;

#[cfg(not(feature = "delta"))]
fn read_log(_: &Path, _: &Storage) -> Result<(Vec<PathBuf>, arrow_schema::Fields)> {
    Err(Error::unsupported(format_args!(
        "this is a Delta table (it has a {DELTA_LOG}), and this build does not read those; build \
         it with `--features delta`, or {BY_GLOB}"
    )))
}

/// The files that a saved dataset's `state.json` names. `None` if that is some other file.
fn saved_files(root: &Path, storage: &Storage) -> Result<Option<Vec<PathBuf>>> {
    #[derive(Deserialize)]
    struct State {
        #[serde(rename = "_data_files")]
        data_files: Vec<DataFile>,
    }
    #[derive(Deserialize)]
    struct DataFile {
        filename: PathBuf,
    }
    let path = root.join("state.json");
    let bytes = storage.read_whole(&path)?;
    match serde_json::from_slice::<State>(&bytes) {
        Ok(state) => Ok(Some(Vec::from_iter(
            state.data_files.into_iter().map(|file| file.filename),
        ))),
        Err(error) if String::from_utf8_lossy(&bytes).contains("\"_data_files\"") => {
            let message = format_args!("the index of this saved dataset is damaged: {error}");
            Err(Error::malformed(message).in_file(path))
        }
        Err(_) => Ok(None),
    }
}
