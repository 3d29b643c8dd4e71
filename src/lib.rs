//! Read, write and unpack Ray Data's pickled-object columns, without Python and without executing
//! anything.
//!
//! | To | Start at |
//! |---|---|
//! | read the cells of an Arrow array, or fill Rust types from them | [`PickledObjectArray`] |
//! | write cells that Ray loads | [`PickledObjectBuilder`], [`pack`] |
//! | turn object columns into native ones | [`unpack`] |
//! | look at one pickle | [`pickle`], and [`python`] for what it means |
//! | learn what `pickle.loads` would call | [`audit`] |
//! | read and write Parquet, IPC and whole datasets | `io`, with the default feature `parquet` |
//!
//! ```
//! use arrow_pickle::PickledObjectArray;
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Token<'a> {
//!     text: &'a str,
//! }
//!
//! let objects = PickledObjectArray::try_from_serialize([Some(Token { text: "hi" }), None])?;
//! let (field, array) = objects.with_name("token").to_arrow()?;
//! assert_eq!(field.extension_type_name(), Some("ray.data.arrow_pickled_object"));
//!
//! let objects = PickledObjectArray::try_new(&field, &array)?;
//! assert_eq!(objects.deserialize::<Token>()?, [Some(Token { text: "hi" }), None]);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

pub mod audit;
#[cfg(feature = "checkpoint")]
pub mod checkpoint;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod column;
mod de;
mod error;
mod extend;
mod guard;
#[cfg(feature = "parquet")]
pub mod io;
mod jobs;
pub mod json;
mod limits;
#[cfg(feature = "manifest")]
pub mod manifest;
pub mod pack;
pub mod pickle;
pub mod print;
pub mod python;
#[cfg(feature = "datafusion")]
pub mod sql;
pub mod tensor;
pub mod unpack;
#[cfg(feature = "vision")]
pub mod vision;

pub use column::PickledObjectType;
pub use column::TensorArray;
pub use column::size::rows_within;
pub use column::{Cell, CellPolicy, CellReader};
pub use column::{PickledObjectArray, PickledObjectBuilder, PickledObjectScalar};
pub use column::{holds_objects, map_object_fields, object_columns, tag_objects};
pub use error::{Error, ErrorKind, OnError, Result};
pub use limits::{Budget, Limits};

/// Runs the Rust examples of the manual.
#[cfg(all(doctest, feature = "parquet"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/audit.md")]
    struct Audit;
    #[cfg(feature = "checkpoint")]
    #[doc = include_str!("../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../docs/datasets.md")]
    struct Datasets;
    #[cfg(feature = "pickle-files")]
    #[doc = include_str!("../docs/pickle-files.md")]
    struct PickleFiles;
    #[cfg(feature = "datafusion")]
    #[doc = include_str!("../docs/sql.md")]
    struct Sql;
    #[doc = include_str!("../docs/unpack.md")]
    struct Unpack;
    #[doc = include_str!("../docs/values.md")]
    struct Values;
}
