//! What to make virtual arrays of.

use std::path::Path;

use indexmap::IndexSet;

use super::read::local_path;
use super::{ManifestGroup, columns, weights};
use crate::checkpoint::is_checkpoint;
use crate::column::CellPolicy;
use crate::error::{Error, Result};
use crate::io::{Listing, ReadOptions};

/// Applies the policy to the error of one cell or tensor. If that succeeds, the chunk is missing.
pub(super) type OnBadCell<'a> = &'a mut dyn FnMut(Error) -> Result<()>;

/// How to make a [`ManifestGroup`] of a dataset or of checkpoints.
///
/// ```
/// use arrow_pickle::manifest::ManifestOptions;
///
/// let options = ManifestOptions::new().with_columns(["weight"]);
/// let group = options.open("tests/data/manifest/step-*.pt")?;
/// assert_eq!(group.get("weight").unwrap().shape(), [2, 2, 3]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManifestOptions {
    pub(super) columns: Option<IndexSet<String>>,
    pub(super) pickled: Vec<String>,
    pub(super) stored_order: bool,
    pub(super) policy: CellPolicy,
}

impl ManifestOptions {
    /// Every tensor of a checkpoint, and every column whose first value is an array.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes only these columns or tensors. A field of a struct is named with dots.
    pub fn with_columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// As [`ReadOptions::with_pickled`](crate::io::ReadOptions::with_pickled).
    pub fn with_pickled(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.pickled = names.into_iter().map(Into::into).collect();
        self
    }

    /// Takes Fortran and other permuted arrays with their axes in the order in which they are
    /// stored, and does not refuse them. See
    /// [`ManifestArray::transpose_axes`](super::ManifestArray::transpose_axes).
    pub fn with_stored_order(mut self, stored_order: bool) -> Self {
        self.stored_order = stored_order;
        self
    }

    /// Sets the limits on decoding each pickle, and what a cell or tensor that cannot be a chunk
    /// does. As a null it is a missing chunk, and a tensor that no checkpoint can give is left out.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.policy = policy;
        self
    }

    /// As [`ManifestGroup::open`].
    ///
    /// # Errors
    ///
    /// As for [`ManifestGroup::open`], and if a column or tensor that was asked for is absent.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<ManifestGroup> {
        self.open_reporting(path, drop)
    }

    /// As [`open`](Self::open), and gives `report` the error of each cell or tensor that the policy
    /// makes a missing chunk.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn open_reporting(
        &self,
        path: impl AsRef<Path>,
        mut report: impl FnMut(Error),
    ) -> Result<ManifestGroup> {
        let path = path.as_ref();
        let on_bad = &mut |error| self.policy.tolerate(error).map(&mut report);
        if local_path(&path.to_string_lossy()).is_none() {
            let message = "only local files can be indexed; download or mount them";
            return Err(Error::unsupported(message).in_file(path));
        }
        let listing = Listing::including(path, &ReadOptions::new(), claims_to_be_checkpoint)?;
        let files = Vec::from_iter(listing.files.iter().map(|file| listing.root.join(file)));
        let mut checkpoints = true;
        for file in &files {
            checkpoints = checkpoints && file.is_file() && claims_to_be_checkpoint(file)?;
        }
        let group = match checkpoints {
            true => weights::index(&files, !path.is_file(), self, on_bad),
            false => columns::index(path, self, on_bad),
        };
        group.map_err(|error| error.in_file(path))
    }
}

/// The name counts too, so that a broken checkpoint is reported and not left out of a stack.
fn claims_to_be_checkpoint(path: &Path) -> Result<bool> {
    let suffix = path.extension().unwrap_or_default();
    Ok(["pt", "pth", "ckpt"].iter().any(|known| suffix == *known) || is_checkpoint(path)?)
}
