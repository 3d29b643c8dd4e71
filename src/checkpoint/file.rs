//! Opening a checkpoint.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::archive::{Archive, Member, root_of};
use super::contents::Contents;
use super::named::NamedTensor;
use super::rules::{self, StorageSpec, broken};
use super::{legacy, listing};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::{Decoder, Externals, Graph, Value};
use crate::python::torch_storage::{StorageId, after_legacy_magic, skip_legacy_header};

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
    let sniff = |path: &Path| -> Result<bool> {
        let (mut file, mut head) = (File::open(path)?, Vec::new());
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
    };
    sniff(path.as_ref()).map_err(|error| error.in_file(path))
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
    strict: bool,
    limits: Limits,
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

    fn load(self, contents: Contents, path: Option<&Path>) -> Result<Checkpoint> {
        let file = contents.as_ref();
        let (pickle, specs, storages) = if after_legacy_magic(file).is_some() {
            self.load_legacy(&contents)?
        } else if file.starts_with(b"PK") {
            self.load_zip(&contents)?
        } else {
            return Err(Error::malformed(
                "not a torch checkpoint: neither a ZIP archive nor the legacy layout",
            ));
        };
        Ok(Checkpoint(Arc::new(Inner {
            path: path.map(Path::to_owned),
            options: self,
            storage_len: specs
                .iter()
                .fold(0, |sum, spec| spec.len.saturating_add(sum)),
            by_key: specs
                .into_iter()
                .enumerate()
                .map(|(index, spec)| (spec.key, index))
                .collect(),
            contents,
            pickle,
            storages,
        })))
    }

    fn load_zip(self, contents: &Contents) -> Result<(Vec<u8>, Vec<StorageSpec>, Storages)> {
        let mut archive = Archive::try_new(contents, self.strict, &self.limits)?;
        archive.check_byte_order()?;
        let pickle = archive.pickle()?;
        rules::scan(&pickle, self.strict)?;
        let specs = self.check_pickle(&pickle, false)?;
        let members = specs.iter().map(|spec| archive.storage(spec));
        let members = members.collect::<Result<_>>()?;
        Ok((pickle, specs, Storages::Zip(Box::new(archive), members)))
    }

    fn load_legacy(self, contents: &Contents) -> Result<(Vec<u8>, Vec<StorageSpec>, Storages)> {
        if self.strict {
            return Err(broken(
                1,
                "the strict profile does not take the legacy layout",
            ));
        }
        let (file, mut decoder) = (contents.as_ref(), self.decoder());
        let [.., object, keys] = legacy::pickles(file)?;
        let header = file[..object.start].to_vec();
        skip_legacy_header(&header, &mut decoder)?;
        let pickle = file[object].to_vec();
        let specs = self.check_pickle(&pickle, true)?;
        let ranges = legacy::storages(contents, keys, &specs, &mut decoder)?;
        Ok((pickle, specs, Storages::Legacy(ranges)))
    }

    fn check_pickle(self, pickle: &[u8], legacy: bool) -> Result<Vec<StorageSpec>> {
        let graph = self
            .decoder()
            .into_graph(pickle)
            .map_err(|error| error.context("the checkpoint's pickle"))?;
        let specs = rules::storages(&graph, self.strict, legacy)?;
        rules::check_calls(&graph, self.strict)?;
        Ok(specs)
    }

    fn decoder(self) -> Decoder {
        Decoder::new().with_limits(self.limits)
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
pub struct Checkpoint(Arc<Inner>);

struct Inner {
    path: Option<PathBuf>,
    options: CheckpointOptions,
    contents: Contents,
    pickle: Vec<u8>,
    by_key: HashMap<String, usize>,
    storages: Storages,
    storage_len: usize,
}

enum Storages {
    Zip(Box<Archive>, Vec<Member>),
    Legacy(Vec<Range<usize>>),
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
        let graph = self.0.options.decoder().into_graph(&self.0.pickle);
        Ok(graph
            .map_err(|error| self.locate(error))?
            .with_externals(&*self.0))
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
        let budget = self.limits().budget(self.0.pickle.len());
        listing::list(self, self.graph()?.root(), budget)
            .map_err(|error| self.locate(error.context("listing tensors")))
    }

    /// Reads every storage and checks its CRC. The legacy layout has none.
    ///
    /// # Errors
    ///
    /// For the first storage that is damaged.
    pub fn verify(&self) -> Result<()> {
        (0..self.0.by_key.len()).try_for_each(|index| {
            self.0.storage(index).map_err(|error| self.locate(error))?;
            self.release();
            Ok(())
        })
    }

    /// The size of the file.
    #[cfg(feature = "parquet")]
    pub(crate) fn file_len(&self) -> u64 {
        self.file_bytes().len() as u64
    }

    pub(super) fn limits(&self) -> Limits {
        self.0.options.limits
    }

    pub(super) fn is_strict(&self) -> bool {
        self.0.options.strict
    }

    /// The bytes in all storages.
    pub(super) fn storage_len(&self) -> usize {
        self.0.storage_len
    }

    pub(super) fn storage_index(&self, key: &str) -> Option<usize> {
        self.0.by_key.get(key).copied()
    }

    pub(super) fn storage(&self, index: usize) -> Result<&[u8]> {
        self.0.storage(index)
    }

    /// Where a storage is in the file; `None` if it is deflated.
    #[cfg(feature = "manifest")]
    pub(super) fn storage_range(&self, index: usize) -> Result<Option<Range<usize>>> {
        match &self.0.storages {
            Storages::Zip(archive, members) => archive.range(&members[index]),
            Storages::Legacy(ranges) => Ok(Some(ranges[index].clone())),
        }
    }

    #[cfg(feature = "manifest")]
    pub(super) fn file_bytes(&self) -> &[u8] {
        self.0.contents.as_ref()
    }

    pub(super) fn release(&self) {
        self.0.contents.release();
    }

    /// Adds the file's name to `error`.
    pub fn locate(&self, error: Error) -> Error {
        match &self.0.path {
            Some(path) => error.in_file(path),
            None => error,
        }
    }
}

impl Inner {
    fn storage(&self, index: usize) -> Result<&[u8]> {
        match &self.storages {
            Storages::Zip(archive, members) => archive.bytes(&members[index]),
            Storages::Legacy(ranges) => Ok(&self.contents.as_ref()[ranges[index].clone()]),
        }
    }
}

impl Externals for Inner {
    fn resolve(&self, id: Value<'_>) -> Option<&[u8]> {
        self.storage(*self.by_key.get(StorageId::parse(id).ok()?.key)?)
            .ok()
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
