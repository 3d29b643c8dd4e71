//! Opening a checkpoint.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::archive::{self, Member, root_of};
use super::contents::Contents;
use super::named::NamedTensor;
use super::rules::{self, broken};
use super::{legacy, listing};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::{Externals, Graph, Value};
use crate::python::torch_storage::{StorageId, after_legacy_magic};

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Whether the file is meant as a torch checkpoint, judging by its first bytes and, for a ZIP
/// archive that torch did not write itself, by its members' names. It may still fail to open.
///
/// ```
/// use arrow_pickle::checkpoint::is_checkpoint;
///
/// assert!(is_checkpoint("tests/data/manifest/step-1.pt")?);
/// assert!(!is_checkpoint("tests/data/manifest/rows.arrow")?);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If the file cannot be read.
pub fn is_checkpoint(path: impl AsRef<Path>) -> Result<bool> {
    let found = File::open(&path)
        .map_err(Error::from)
        .and_then(starts_checkpoint);
    found.map_err(|error| error.in_file(path))
}

/// As [`is_checkpoint`], for a file that is open at its start.
pub(crate) fn starts_checkpoint(mut file: impl Read + Seek) -> Result<bool> {
    let mut head = Vec::new();
    file.by_ref().take(512).read_to_end(&mut head)?;
    if !head.starts_with(ZIP_MAGIC) {
        return Ok(after_legacy_magic(&head).is_some());
    }
    let first_name = head.get(26..).and_then(|header| {
        let ([low, high, _, _], rest) = header.split_first_chunk()?;
        rest.get(..u16::from_le_bytes([*low, *high]).into())
    });
    let lists_pickle =
        |zip: zip::ZipArchive<_>| zip.file_names_raw().any(|name| root_of(name).is_some());
    Ok(first_name.and_then(root_of).is_some()
        || zip::ZipArchive::new(std::io::BufReader::new(file)).is_ok_and(lists_pickle))
}

/// How to open a [`Checkpoint`].
///
/// ```
/// use arrow_pickle::checkpoint::CheckpointOptions;
///
/// let legacy = "tests/data/corpus/torch/legacy.pt";
/// assert!(CheckpointOptions::new().open(legacy).is_ok());
/// assert!(CheckpointOptions::new().with_strict(true).open(legacy).is_err());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckpointOptions {
    pub(super) strict: bool,
    pub(super) limits: Limits,
}

impl CheckpointOptions {
    /// The default profile and the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the strict profile: an uncompressed ZIP archive of float16, float32 and int64
    /// tensors, whose pickle uses a short list of opcodes. It turns away many ordinary files.
    pub fn with_strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Sets the limits on the pickle, on inflating members and on repeated elements.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// As [`Checkpoint::open`].
    ///
    /// # Errors
    ///
    /// As for [`Checkpoint::open`].
    pub fn open(self, path: impl AsRef<Path>) -> Result<Checkpoint> {
        let path = path.as_ref();
        let checkpoint = Contents::map(path).and_then(|contents| self.load(contents, Some(path)));
        checkpoint.map_err(|error| error.in_file(path))
    }

    /// Reads a checkpoint that is already in memory, without copying its tensors.
    ///
    /// # Errors
    ///
    /// As for [`Checkpoint::open`].
    pub fn open_bytes(self, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Checkpoint> {
        self.load(Contents::Memory(Arc::new(bytes)), None)
    }

    pub(crate) fn load(self, contents: Contents, path: Option<&Path>) -> Result<Checkpoint> {
        let (pickle, storages) = match after_legacy_magic(contents.as_ref()) {
            Some(_) if self.strict => {
                let how = "the strict profile does not take the legacy layout";
                return Err(broken(1, how));
            }
            Some(_) => legacy::load(&contents, self.limits)?,
            None if contents.as_ref().starts_with(b"PK") => {
                archive::load(&contents, self.strict, self.limits)?
            }
            None => {
                return Err(Error::malformed(
                    "not a torch checkpoint: neither a ZIP archive nor the legacy layout",
                ));
            }
        };
        let lengths = storages.values().map(Storage::len);
        Ok(Checkpoint(Arc::new(Inner {
            path: path.map(Path::to_owned),
            options: self,
            storage_len: lengths.fold(0, usize::saturating_add),
            contents,
            pickle,
            storages,
        })))
    }
}

/// A file written by `torch.save`, in the ZIP or the legacy layout. Clones share it.
///
/// Opening checks the pickle and the size of every storage. A storage's bytes are not read until a
/// tensor asks for them, and must then pass their CRC.
///
/// ```
/// use arrow_pickle::checkpoint::Checkpoint;
///
/// let checkpoint = Checkpoint::open("tests/data/corpus/torch/state_dict.pt")?;
/// checkpoint.verify()?;
/// assert_eq!(checkpoint.tensors()?.len(), 9);
/// let saved = checkpoint.graph()?.root().to_string();
/// assert!(saved.starts_with("OrderedDict("));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone)]
pub struct Checkpoint(pub(super) Arc<Inner>);

pub(super) struct Inner {
    path: Option<PathBuf>,
    pub(super) options: CheckpointOptions,
    pub(super) contents: Contents,
    pickle: Vec<u8>,
    pub(super) storages: Storages,
    /// The bytes in all storages.
    pub(super) storage_len: usize,
}

/// By key.
pub(super) type Storages = IndexMap<String, Storage, foldhash::fast::RandomState>;

pub(super) enum Storage {
    Member(Box<Member>),
    Range(Contents, Range<usize>),
}

impl Storage {
    fn len(&self) -> usize {
        match self {
            Self::Member(member) => member.len,
            Self::Range(_, range) => range.len(),
        }
    }

    pub(super) fn bytes(&self) -> Result<&[u8]> {
        match self {
            Self::Member(member) => member.bytes(),
            Self::Range(file, range) => Ok(&file.as_ref()[range.clone()]),
        }
    }
}

impl Checkpoint {
    /// Maps the file into memory, with the default [`CheckpointOptions`].
    ///
    /// The file must not be changed or cut short while the checkpoint or any of its tensors lives.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is past a limit, or is damaged or breaks a rule of the format.
    /// The last two are always [`ErrorKind::Malformed`](crate::ErrorKind::Malformed).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        CheckpointOptions::new().open(path)
    }

    /// Decodes the saved object. Views of its tensors borrow from the file.
    ///
    /// A tensor whose storage is damaged views as a generic object. Call [`verify`](Self::verify)
    /// first to get an error for it.
    ///
    /// # Errors
    ///
    /// If the pickle does not decode, which opening has ruled out.
    pub fn graph(&self) -> Result<Graph<'_>> {
        let graph = rules::decode(&self.0.pickle, self.0.options.limits);
        Ok(graph.map_err(|e| self.locate(e))?.with_externals(&*self.0))
    }

    /// Lists every tensor without reading any.
    ///
    /// A name is the keys, indices and attributes on the way to the tensor, joined by dots. The
    /// tensors of a module have the names and the order that its `state_dict()` gives them.
    ///
    /// # Errors
    ///
    /// If shared containers repeat their tensors past [`Limits::max_expansion`].
    pub fn tensors(&self) -> Result<Vec<NamedTensor>> {
        Ok(self.list()?.0)
    }

    /// The tensors, and how many other values lie beside them.
    pub(super) fn list(&self) -> Result<(Vec<NamedTensor>, u64)> {
        // Names come from the pickle alone, so the storages add nothing to their budget.
        let budget = self.0.options.limits.budget(self.0.pickle.len());
        listing::list(self, self.graph()?.root(), budget)
            .map_err(|error| self.locate(error.context("listing tensors")))
    }

    /// Reads every storage and checks its CRC. The legacy layout has none.
    ///
    /// # Errors
    ///
    /// For the first storage that is damaged.
    pub fn verify(&self) -> Result<()> {
        for storage in self.0.storages.values() {
            storage.bytes().map_err(|error| self.locate(error))?;
            self.0.contents.release();
        }
        Ok(())
    }

    /// The size of the file.
    #[cfg(feature = "parquet")]
    pub(crate) fn file_len(&self) -> u64 {
        self.0.contents.as_ref().len() as u64
    }

    /// Adds the file's name to `error`.
    pub fn locate(&self, error: Error) -> Error {
        match &self.0.path {
            Some(path) => error.in_file(path),
            None => error,
        }
    }
}

impl Externals for Inner {
    fn resolve(&self, id: Value<'_>) -> Option<&[u8]> {
        let key = StorageId::parse(id).ok()?.key;
        self.storages.get(key)?.bytes().ok()
    }

    fn size(&self) -> usize {
        self.storage_len
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("path", &self.0.path)
            .finish_non_exhaustive()
    }
}
