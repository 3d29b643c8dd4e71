//! Read, write and unpack Ray Data's pickled-object columns without Python.

pub mod audit;
#[doc(hidden)]
pub mod bindings;
#[cfg(feature = "checkpoint")]
pub mod checkpoint;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod column;
mod de;
mod error;
#[cfg(feature = "parquet")]
pub mod io;
pub mod json;
mod limits;
#[cfg(feature = "manifest")]
pub mod manifest;
pub mod pack;
pub mod pickle;
pub mod print;
pub mod python;
pub mod tensor;
pub mod unpack;
#[cfg(feature = "vision")]
pub mod vision;

pub use column::PickledObjectType;
pub use column::TensorArray;
pub use column::object_columns;
pub use column::{PickledObjectArray, PickledObjectBuilder, PickledObjectScalar};
pub use error::{Error, ErrorKind, OnError, Result};
pub use limits::Limits;
