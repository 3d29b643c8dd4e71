//! Audits of files. The auditor itself only sees their bytes and their batches.

#[cfg(all(feature = "checkpoint", feature = "parquet"))]
mod archive;
#[cfg(feature = "checkpoint")]
mod checkpoint;
#[cfg(feature = "pickle-files")]
mod container;
#[cfg(feature = "parquet")]
mod path;
