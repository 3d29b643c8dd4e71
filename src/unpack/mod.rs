//! Object columns to native columns.
//!
//! A [`Summary`] sees every row and gives a [`Plan`], and an [`Unpacker`] applies the
//! plan. [`unpack`] does both for one array. An [`Extractor`] takes one path out of each cell
//! without inference. `docs/unpack.md` says what each Python type becomes.
//!
//! ```
//! use arrow_array::cast::AsArray;
//! use arrow_pickle::PickledObjectArray;
//! use arrow_pickle::unpack::{Options, unpack};
//!
//! #[derive(serde::Serialize)]
//! struct User {
//!     name: &'static str,
//! }
//! let objects = PickledObjectArray::try_from_serialize([Some(User { name: "Ada" }), None])?;
//! let (field, array) = objects.to_arrow()?;
//!
//! let (_field, users) = unpack(&field, &array, &Options::new())?;
//! assert_eq!(users.as_struct()["name"].as_string::<i32>().value(0), "Ada");
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

pub(crate) mod accessor;
mod block;
mod classes;
mod descriptions;
mod extract;
mod fields;
mod fill;
pub(crate) mod infer;
pub(crate) mod item;
pub(crate) mod kind;
mod lookup;
mod loss;
#[cfg(feature = "parquet")]
pub(crate) mod nested_columns;
mod opaque;
mod options;
mod path;
mod path_check;
mod plain;
pub(crate) mod plan;
pub(crate) mod provenance;
mod ray_tensors;
mod reader;
pub(crate) mod report;
mod tree;
pub(crate) mod types;
pub(crate) mod unpacker;

pub use crate::column::nested::PLAN_KEY;
#[cfg(all(feature = "checkpoint", feature = "parquet"))]
pub use crate::jobs::inspect::inspect_checkpoint;
#[cfg(feature = "parquet")]
pub use crate::jobs::inspect::{Inspection, inspect};
#[cfg(feature = "parquet")]
pub use crate::jobs::{
    infer::summarize_dataset,
    unpack::{read_dataset, read_with_reports, unpack_dataset},
};
pub use accessor::Accessor;
pub use classes::Classes;
pub use extract::Extractor;
pub use fields::{CLASS_KEY, KEY_KEY, KINDS_KEY, VALUES_KEY};
pub use infer::Summary;

pub use loss::LossKind;
pub use options::{Images, Mixed, Options};
pub use path::ValuePath;
pub use path_check::PathCheck;
pub use plan::Plan;
pub use reader::UnpackReader;
pub use report::{Loss, Report};
pub use tree::Branch;
pub use unpacker::{Unpacker, unpack};
