//! Virtual arrays: the arrays in IPC files and checkpoints as byte ranges, for zarr and xarray.
//!
//! [`ManifestGroup::open`] finds where the bytes lie. The [`ManifestArray`]s that it gives can be
//! combined without reading any data, and written as Kerchunk references.
//!
//! ```
//! use arrow_pickle::manifest::{ManifestGroup, stack};
//!
//! let weights = ManifestGroup::open("tests/data/manifest/step-1.pt")?;
//! let later = ManifestGroup::open("tests/data/manifest/step-2.pt")?;
//! let history = stack([&weights, &later].map(|step| step.get("bias").unwrap()), 0)?;
//! assert_eq!(history.shape(), [2, 2]);
//! assert_eq!(history.read()?.to_vec::<f32>()?, [1.0, -1.0, 2.0, -2.0]);
//!
//! let mut group = ManifestGroup::new();
//! group.insert("bias", history)?;
//! # let directory = tempfile::tempdir()?;
//! # let out = directory.path().join("bias.json");
//! group.write_kerchunk(out, false)?;
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod array;
mod columns;
mod combine;
mod element;
mod grid;
mod group;
mod kerchunk;
mod options;
mod placement;
mod read;
mod weights;

pub use array::ManifestArray;
pub use combine::{concatenate, result_type, stack};
pub use grid::Chunk;
pub use group::ManifestGroup;
pub use options::ManifestOptions;
