//! Auditing what a path stands for: datasets, checkpoints and bare pickles.

use std::path::Path;

use indexmap::IndexSet;
use serde_json::Value as Json;

use crate::audit::Auditor;
use crate::audit::containers::{container, not_audited, refuse_tar};
use crate::audit::sniff::starts_like_pickle;
use crate::error::{Error, Result};
#[cfg(feature = "pickle-files")]
use crate::io::pickled::sniff::{Wrapping, has_telling_name};
use crate::io::{Format, Listing, OpenFile, ReadOptions, Source, has_data_suffix};
use crate::io::{HEAD_BYTES, is_old_pickle};
use crate::pickle::Decoder;
use crate::python::torch_storage::after_legacy_magic;
use crate::tensor::npy;

/// How the files start in which macOS keeps the attributes of `name`, as `._name`.
const APPLE_DOUBLE: &[u8] = b"\x00\x05\x16\x07";

/// How the data files and the manifests of a Lance dataset end. Their starts have no signature.
const LANCE_MAGIC: &[u8] = b"LANC";

pub(super) enum Content {
    Table,
    Checkpoint,
    Pickle,
    /// A compressed file, an archive or a `.npy` file, of a kind that is looked into.
    #[cfg(feature = "pickle-files")]
    Container,
    /// It can hold pickles, and the error says in what format.
    Unread(Error),
    NoPickles,
}

impl Auditor {
    /// Audits a file, a directory or a glob: Parquet and Arrow IPC files, torch checkpoints,
    /// pickle, joblib and numpy files and what is in compressed files and archives, hidden ones too.
    /// Files in a format that holds no pickles are listed as
    /// [skipped](crate::audit::Report::skipped), unless they are hidden.
    ///
    /// Every column is audited, whichever `options` chooses.
    ///
    /// # Errors
    ///
    /// If there is nothing to audit, a file or a pickle cannot be parsed or is past a limit, or a
    /// name given as pickled is not that of a binary column. Also, once all other files have been
    /// audited, if one can hold pickles in a format that is not read, such as HDF5.
    pub fn add_path(&mut self, path: impl AsRef<Path>, options: &ReadOptions) -> Result<()> {
        let path = path.as_ref();
        let listing = Listing::find_any(path, options, |_| Ok(false));
        let listing = listing.map_err(|error| self.give_up(error))?;
        let hidden = (listing.hidden_files(path, options)).map_err(|error| self.give_up(error))?;
        let visible = listing.files.iter().chain(&listing.others);
        let files = visible.map(|file| (file, true));

        let (mut decoder, mut binary) =
            (Decoder::new().with_limits(self.limits()), IndexSet::new());
        let (mut has_found_any, mut first_unread) = (false, Ok(()));
        for (relative, is_visible) in files.chain(hidden.iter().map(|file| (file, false))) {
            let file = listing.root.join(relative);
            // The name of a table is enough, which spares a request.
            let is_apple = file.file_name().is_some_and(is_apple_double);
            if has_data_suffix(&file) && !is_apple {
                has_found_any = true;
                self.table_file(&file, options, &mut binary)?;
                continue;
            }
            let found = options.storage.open(&file, None).and_then(|source| {
                Ok((
                    content(&file, &*source, file == path, &mut decoder)?,
                    source,
                ))
            });
            let mut has_pickles = true;
            match found {
                Ok((Content::Table, _)) => self.table_file(&file, options, &mut binary)?,
                Ok((Content::Checkpoint, source)) => self.checkpoint_file(&file, &*source)?,
                Ok((Content::Pickle, source)) => self.pickle_file(&file, &*source)?,
                #[cfg(feature = "pickle-files")]
                Ok((Content::Container, source)) => {
                    let outcome = self.container_file(&file, &*source, &mut decoder)?;
                    has_pickles = outcome.has_pickles;
                    first_unread = first_unread.and(outcome.first_unread);
                }
                Ok((Content::NoPickles, _)) => has_pickles = false,
                // Such a file must not hide the findings in those after it.
                Ok((Content::Unread(error), _)) => {
                    first_unread = first_unread.and(self.add_other_error(error.in_file(&file)));
                }
                Err(error) => {
                    self.start_file(&file);
                    self.add_error(error)?;
                }
            }
            if !has_pickles && is_visible {
                self.skip_file(&file);
            }
            has_found_any |= has_pickles;
            // A numpy file of numbers is clean, and not a wrong path.
            #[cfg(feature = "pickle-files")]
            {
                has_found_any |= is_visible && has_telling_name(&file);
            }
        }
        first_unread?;
        if !has_found_any {
            let nothing = "no Parquet files, Arrow IPC files, checkpoints or pickles";
            return Err(self.give_up(Error::invalid_argument(nothing).in_file(path)));
        }
        self.check_names(&options.pickled, &Vec::from_iter(binary))
    }

    /// Each file is read in its own schema, so that only pickles that it really holds are counted.
    fn table_file(
        &mut self,
        path: &Path,
        options: &ReadOptions,
        binary: &mut IndexSet<String>,
    ) -> Result<()> {
        self.start_file(path);
        let file = match OpenFile::open_with_any_metadata(path, options) {
            Ok(file) => file,
            Err(error) => return self.add_error(error),
        };
        for metadata in file.pickled_metadata() {
            self.add_metadata(&metadata.column, &metadata.extension, &metadata.bytes)?;
        }
        let columns = self.add_schema(&file.schema, binary)?;
        // The footer of a Parquet summary file tells of the rows of other files.
        if columns.is_empty() || (path.ends_with("_metadata") && is_only_footer(&*file.source)) {
            return Ok(());
        }
        match file.read(columns) {
            Ok(reader) => self.add_rows(reader),
            Err(error) => self.add_error(error),
        }
    }

    fn pickle_file(&mut self, path: &Path, source: &dyn Source) -> Result<()> {
        self.start_file(path);
        match source.head(u64::MAX) {
            Ok(bytes) => self.add_whole_pickle_file(&bytes),
            Err(error) => self.add_error(error),
        }
    }

    /// Audits the pickles that are all of the current file or member.
    pub(super) fn add_whole_pickle_file(&mut self, bytes: &[u8]) -> Result<()> {
        match refuse_tar(bytes) {
            Ok(()) => self.add_pickle_file(bytes),
            Err(error) => self.add_error(error),
        }
    }

    #[cfg(feature = "checkpoint")]
    fn checkpoint_file(&mut self, path: &Path, source: &dyn Source) -> Result<()> {
        self.start_file(path);
        match (source.in_place()).unwrap_or_else(|| crate::io::Whole::of(source)) {
            Ok(bytes) => self.add_checkpoint_contents(bytes.into_contents()),
            Err(error) => self.add_error(error),
        }
    }

    #[cfg(not(feature = "checkpoint"))]
    fn checkpoint_file(&mut self, path: &Path, _: &dyn Source) -> Result<()> {
        self.start_file(path);
        let message = "auditing a torch checkpoint needs the feature `checkpoint`";
        self.add_error(Error::unsupported(message))
    }
}

fn is_apple_double(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
}

/// What a file is, by its name and its first bytes. `is_named` if the user gave its path.
pub(super) fn content(
    path: &Path,
    source: &dyn Source,
    is_named: bool,
    decoder: &mut Decoder,
) -> Result<Content> {
    if path.file_name().is_some_and(is_apple_double) && source.head(4)?.starts_with(APPLE_DOUBLE) {
        return Ok(Content::NoPickles);
    }
    // A file can be made to pass for two formats, and its name says who will load it.
    if has_data_suffix(path) {
        return Ok(Content::Table);
    }
    if is_zarr_metadata(path)
        && let Some(format) = zarr_container(&source.head(u64::MAX)?)
    {
        return Ok(Content::Unread(not_audited(format)));
    }
    // A Lance file ends with a version of two small numbers, and its signature.
    if matches!(&source.tail(8)?[..], [_, 0, _, 0, magic @ ..] if magic == LANCE_MAGIC) {
        return Ok(Content::Unread(not_audited("a Lance file")));
    }
    let head = source.head(HEAD_BYTES)?;
    let is_named_pickle = has_pickle_suffix(path);
    if (head.starts_with(b"PK") && is_torch_archive(source)) || after_legacy_magic(&head).is_some()
    {
        return Ok(Content::Checkpoint);
    }
    if starts_like_pickle(&head) {
        return Ok(Content::Pickle);
    }
    // The name of an archive's first member can be a pickle too.
    #[cfg(feature = "pickle-files")]
    let is_looked_into = (Wrapping::of(path, &head).is_some() || head.starts_with(npy::MAGIC))
        && !is_old_pickle(source, decoder)?;
    let unread = |error| {
        #[cfg(feature = "pickle-files")]
        if is_looked_into {
            return Content::Container;
        }
        Content::Unread(error)
    };
    #[cfg(feature = "checkpoint")]
    if head.starts_with(b"PK\x03\x04") {
        return Ok(match super::archive::check_no_pickles(source, decoder) {
            Err(error) => unread(error),
            Ok(()) if is_named_pickle => Content::Checkpoint,
            Ok(()) => Content::NoPickles,
        });
    }
    if let Some(format) = container(&head, source.len()) {
        return Ok(unread(not_audited(format)));
    }
    #[cfg(feature = "pickle-files")]
    if is_looked_into
        && matches!(
            Wrapping::of(path, &head),
            Some(Wrapping::Tar | Wrapping::Zip)
        )
    {
        return Ok(Content::Container);
    }
    if Format::of_head(&head).is_some() && !is_named_pickle {
        return Ok(Content::Table);
    }
    // Brotli has no signature, and neither have tar archives of the oldest kind.
    if path.extension().is_some_and(|suffix| suffix == "br") {
        return Ok(Content::Unread(not_audited("brotli-compressed data")));
    }
    if is_named_pickle
        || (is_named && !head.starts_with(npy::MAGIC))
        || is_old_pickle(source, decoder)?
    {
        return Ok(Content::Pickle);
    }
    Ok(refuse_tar(&head).map_or_else(Content::Unread, |()| Content::NoPickles))
}

/// Whether a file of this name says how the chunks of Zarr arrays are encoded.
pub(super) fn is_zarr_metadata(path: &Path) -> bool {
    [".zarray", ".zmetadata", "zarr.json"]
        .iter()
        .any(|name| path.ends_with(name))
}

/// The format of the arrays that Zarr's metadata describes, unless it rules out pickles.
pub(super) fn zarr_container(metadata: &[u8]) -> Option<&'static str> {
    fn names_pickle(json: &Json) -> bool {
        let is_pickle = |key| matches!(json[key].as_str(), Some("pickle" | "numcodecs.pickle"));
        match json {
            Json::Object(members) => {
                is_pickle("id") || is_pickle("name") || members.values().any(names_pickle)
            }
            Json::Array(items) => items.iter().any(names_pickle),
            _ => false,
        }
    }
    match serde_json::from_slice(metadata) {
        Ok(json) => names_pickle(&json).then_some("a Zarr array with the pickle codec"),
        Err(_) => Some("a Zarr array whose metadata is not plain JSON"),
    }
}

/// A file of such a name is audited whatever it starts with, so that a broken one is reported.
pub(super) fn has_pickle_suffix(path: &Path) -> bool {
    const SUFFIXES: [&str; 8] = [
        "pkl", "pickle", "pck", "dill", "joblib", "pt", "pth", "ckpt",
    ];
    let suffix = path.extension().unwrap_or_default();
    SUFFIXES.iter().any(|s| suffix.eq_ignore_ascii_case(s))
}

/// Whether a Parquet file has nothing between its signature and its footer.
fn is_only_footer(source: &dyn Source) -> bool {
    match source.tail(8).as_deref() {
        Ok(&[a, b, c, d, b'P', b'A', b'R', b'1']) => {
            u64::from(u32::from_le_bytes([a, b, c, d])) + 12 == source.len()
        }
        _ => false,
    }
}

/// An archive that cannot be looked into counts, so that auditing it reports why.
#[cfg(feature = "checkpoint")]
fn is_torch_archive(source: &dyn Source) -> bool {
    crate::checkpoint::starts_checkpoint(crate::io::SourceReader::new(source)).unwrap_or(true)
}

#[cfg(not(feature = "checkpoint"))]
fn is_torch_archive(_: &dyn Source) -> bool {
    true
}
