//! Native columns and JSON Lines to object columns.
//!
//! A cell loads as the value that pyarrow's `as_py` gives for the native one, except that a map is
//! a `dict`, a tensor is an `ndarray` and `arrow.json` is parsed. `docs/pack.md` has the table.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Int64Array};
//! use arrow_pickle::PickledObjectArray;
//! use arrow_pickle::pack::pack;
//! use arrow_schema::{DataType, Field};
//!
//! let array: ArrayRef = Arc::new(Int64Array::from(vec![Some(7), None]));
//! let (field, array) = pack(&Field::new("n", DataType::Int64, true), &array)?;
//!
//! let objects = PickledObjectArray::try_new(&field, &array)?;
//! assert_eq!(objects.value(0).as_bytes(), Some(&b"\x80\x05K\x07."[..]));
//! assert!(objects.is_null(1));
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod encode;
mod json_reader;
mod json_rows;
mod lines;
mod map;
mod packer;
mod restore;
mod shape;
mod temporal;

pub(crate) use encode::{Context, Values};
pub use json_reader::{JsonOptions, JsonReader};
pub(crate) use packer::Rows;
pub use packer::{PackReader, Packer, pack, packed_schema};
pub use restore::Restorer;
