//! Virtual arrays by name.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::{ManifestArray, ManifestOptions};
use crate::error::{Error, Result};

/// Named [`ManifestArray`]s: a Zarr group, which xarray opens as a dataset.
///
/// ```
/// use arrow_pickle::manifest::ManifestGroup;
///
/// let mut json = Vec::new();
/// ManifestGroup::open("tests/data/manifest/step-1.pt")?.to_kerchunk(&mut json)?;
/// let group = ManifestGroup::from_kerchunk(json)?;
/// assert_eq!(group.get("bias").unwrap().read()?.to_vec::<f32>()?, [1.0, -1.0]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManifestGroup {
    arrays: IndexMap<String, ManifestArray>,
    /// The attributes of imported groups, by path. That of the root is empty.
    pub(super) attributes: BTreeMap<String, Map<String, Value>>,
}

impl ManifestGroup {
    /// A group without arrays.
    pub fn new() -> Self {
        Self::default()
    }

    /// Finds the arrays in a file, a directory or a glob, with the default [`ManifestOptions`].
    ///
    /// | `path` | Gives |
    /// |---|---|
    /// | Uncompressed IPC files or streams | For each column of arrays, an array with a chunk for each row. Null and `None` are missing chunks |
    /// | A checkpoint | For each tensor, an array of one chunk |
    /// | A directory or glob of checkpoints | For each tensor, an array with a chunk for each file |
    ///
    /// Files are mapped into memory, and must not be changed until this returns. References hold
    /// their absolute paths. A `/` in a name becomes `%2F`, since Zarr would take it for a group.
    ///
    /// # Errors
    ///
    /// If a file is Parquet, compressed or damaged; if an array is not one range of bytes in C
    /// order; or if those of a column differ in shape or dtype. The message says what to do.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        ManifestOptions::new().open(path)
    }

    /// Adds an array, and gives back the one that had its name. A `/` puts it in a subgroup.
    ///
    /// # Errors
    ///
    /// If Zarr cannot use the name: it has a backslash, or a part that is empty, `.`, `..` or the
    /// name of one of Zarr's own files.
    pub fn insert(
        &mut self,
        name: impl Into<String>,
        array: ManifestArray,
    ) -> Result<Option<ManifestArray>> {
        let name = name.into();
        if name.contains('\\') || name.split('/').any(is_reserved) {
            let message = format_args!("Zarr cannot have an array named {name:?}");
            return Err(Error::invalid_argument(message));
        }
        Ok(self.arrays.insert(name, array))
    }

    /// As [`insert`](Self::insert), for a name that must be new.
    pub(super) fn add(&mut self, name: String, array: ManifestArray) -> Result<()> {
        if self.arrays.contains_key(&name) {
            let message = format_args!("two arrays would be named {name:?}");
            return Err(Error::unsupported(message));
        }
        self.insert(name, array).map(drop)
    }

    /// The array of this name.
    pub fn get(&self, name: &str) -> Option<&ManifestArray> {
        self.arrays.get(name)
    }

    /// The names and the arrays, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &ManifestArray)> {
        (self.arrays.iter()).map(|(name, array)| (name.as_str(), array))
    }

    /// The number of arrays.
    pub fn len(&self) -> usize {
        self.arrays.len()
    }

    /// Whether there are no arrays.
    pub fn is_empty(&self) -> bool {
        self.arrays.is_empty()
    }
}

fn is_reserved(part: &str) -> bool {
    const FILES: [&str; 5] = [".zarray", ".zattrs", ".zgroup", ".zmetadata", "zarr.json"];
    matches!(part, "" | "." | "..") || FILES.contains(&part)
}

/// The name of a column or a tensor, escaped where Zarr would give it another meaning.
pub(super) fn array_name(name: &str) -> String {
    match name {
        "" => "_".to_owned(),
        _ if is_reserved(name) => name.replace('.', "%2E"),
        _ => name.replace('/', "%2F").replace('\\', "%5C"),
    }
}
