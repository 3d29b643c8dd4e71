//! Auditing what a path stands for: datasets, checkpoints and bare pickles.

use std::path::Path;

use arrow_buffer::Buffer;
use indexmap::IndexSet;

use super::auditor::{Auditor, Loader};
use super::columns::{binary_columns, has_binary, has_pickled_metadata};
use super::outline::refuse_tar;
use super::report::Place;
use crate::error::{Error, Result};
use crate::io::{Format, Listing, OpenFile, ReadOptions, has_data_suffix};
use crate::pickle::opcode::PROTO;
use crate::python::torch_storage::after_legacy_magic;

/// A file of such a name is audited whatever it starts with, so that a broken one is reported.
const PICKLE_SUFFIXES: [&str; 8] = [
    "pkl", "pickle", "pck", "dill", "joblib", "pt", "pth", "ckpt",
];

enum Content {
    Table,
    Checkpoint,
    OtherArchive,
    Pickle,
    Unknown,
}

impl Auditor {
    /// Audits a file, a directory or a glob: Parquet and Arrow IPC files, torch checkpoints and
    /// bare pickles. Other files of a directory are listed as [skipped](super::Report::skipped).
    ///
    /// Every column is audited, whichever `options` chooses. Checkpoints must be local files.
    ///
    /// # Errors
    ///
    /// If there is nothing to audit, a file or a pickle cannot be parsed or is past a limit, or a
    /// name given as pickled is not that of a binary column.
    pub fn add_path(&mut self, path: impl AsRef<Path>, options: &ReadOptions) -> Result<()> {
        let path = path.as_ref();
        self.tally.place = Place::default();
        let listing =
            Listing::find_any(path, options, |_| Ok(false)).map_err(|error| self.record(error))?;
        let (files_before, mut binary) = (self.tally.report.files, IndexSet::new());
        let data = listing.files.iter().map(|file| (file, true));
        for (relative, is_data) in data.chain(listing.others.iter().map(|file| (file, false))) {
            let file = listing.root.join(relative);
            let suffix = file.extension().unwrap_or_default();
            let named_pickle = PICKLE_SUFFIXES
                .iter()
                .any(|s| suffix.eq_ignore_ascii_case(s));
            // A file can be made to pass for two formats, and its name says who will load it.
            if has_data_suffix(&file) {
                self.table_file(&file, options, &mut binary)?;
                continue;
            }
            let head = match read(&file, options, 64) {
                Ok(head) => head,
                Err(error) => {
                    self.tally.start_file(&file);
                    self.settle(Err(error))?;
                    continue;
                }
            };
            match content(&file, &head) {
                Content::Checkpoint => self.checkpoint_file(&file)?,
                Content::OtherArchive if named_pickle || file == path => {
                    self.checkpoint_file(&file)?;
                }
                Content::Pickle => self.pickle_file(&file, options)?,
                _ if named_pickle => self.pickle_file(&file, options)?,
                // Protocols 0 and 1 have no signature.
                Content::Unknown if file == path => self.pickle_file(&file, options)?,
                _ if is_data => self.table_file(&file, options, &mut binary)?,
                _ => self.tally.report.skipped.push(file),
            }
        }
        self.tally.place = Place::default();
        if self.tally.report.files == files_before {
            let nothing = "no Parquet files, Arrow IPC files, checkpoints or pickles";
            return Err(self.record(Error::invalid_argument(nothing).in_file(path)));
        }
        self.check_pickled(&options.pickled, &Vec::from_iter(binary))
    }

    /// Each file is read in its own schema, so that only pickles that it really holds are counted.
    fn table_file(
        &mut self,
        path: &Path,
        options: &ReadOptions,
        binary: &mut IndexSet<String>,
    ) -> Result<()> {
        self.tally.start_file(path);
        let file = match OpenFile::open_with_any_metadata(path, options) {
            Ok(file) => file,
            Err(error) => return self.settle(Err(error)),
        };
        for metadata in file.pickled_metadata() {
            if has_pickled_metadata(&metadata.extension) || starts_like_pickle(&metadata.bytes) {
                self.metadata(metadata.column.clone(), &metadata.bytes)?;
            }
        }
        self.schema(&file.schema)?;
        binary.extend(binary_columns(&file.schema));
        let fields = file.schema.fields();
        let columns = Vec::from_iter((0..fields.len()).filter(|&i| has_binary(&fields[i])));
        (self.tally.place.column, self.tally.place.row) = (None, None);
        if columns.is_empty() {
            return Ok(());
        }
        match file.read(columns) {
            Ok(reader) => self.batches(reader),
            Err(error) => self.settle(Err(error)),
        }
    }

    fn pickle_file(&mut self, path: &Path, options: &ReadOptions) -> Result<()> {
        self.tally.start_file(path);
        match read(path, options, u64::MAX).and_then(|bytes| refuse_tar(&bytes).map(|()| bytes)) {
            Ok(bytes) => self.pickle(&bytes, Loader::Pickle),
            Err(error) => self.settle(Err(error)),
        }
    }

    #[cfg(feature = "checkpoint")]
    fn checkpoint_file(&mut self, path: &Path) -> Result<()> {
        self.add_checkpoint(path)
    }

    #[cfg(not(feature = "checkpoint"))]
    fn checkpoint_file(&mut self, path: &Path) -> Result<()> {
        self.tally.start_file(path);
        let message = "auditing a torch checkpoint needs the feature `checkpoint`";
        self.settle(Err(Error::unsupported(message)))
    }
}

fn starts_like_pickle(bytes: &[u8]) -> bool {
    matches!(bytes, [PROTO, 2..=5, ..])
}

/// At most the first `most` bytes of a file.
fn read(path: &Path, options: &ReadOptions, most: u64) -> Result<Buffer> {
    let source = options.storage.open(path, None)?;
    source.read(0, source.len().min(most))
}

/// What the first bytes of a file announce.
fn content(path: &Path, head: &[u8]) -> Content {
    match head {
        [b'P', b'K', ..] if is_torch_archive(path) => Content::Checkpoint,
        [b'P', b'K', 3, 4, ..] => Content::OtherArchive,
        _ if after_legacy_magic(head).is_some() => Content::Checkpoint,
        _ if starts_like_pickle(head) => Content::Pickle,
        _ if Format::of_head(head).is_some() => Content::Table,
        _ => Content::Unknown,
    }
}

#[cfg(feature = "checkpoint")]
fn is_torch_archive(path: &Path) -> bool {
    crate::checkpoint::is_checkpoint(path).unwrap_or(true)
}

#[cfg(not(feature = "checkpoint"))]
fn is_torch_archive(_: &Path) -> bool {
    true
}
