//! One type for numpy arrays and torch tensors: a dtype, a shape and strides over bytes.
//!
//! ```
//! use arrow_pickle::tensor::{Scalar, Tensor};
//!
//! let matrix = Tensor::from_slice(&[2, 3], &[1_i16, 2, 3, 4, 5, 6])?;
//! let transposed = matrix.permute(&[1, 0])?;
//! assert_eq!(transposed.get(&[2, 0]), Some(Scalar::Int(3)));
//! assert_eq!(transposed.to_vec::<f32>()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
//! # Ok::<(), arrow_pickle::Error>(())
//! ```

mod dtype;
mod element;
mod layout;
mod names;
#[cfg_attr(not(feature = "pickle-files"), allow(dead_code))]
pub(crate) mod npy;
mod pack;
mod scalar;
mod time;
mod view;

pub use dtype::{ByteOrder, DType, RecordField, RecordType, TimeStep, TimeUnit};
pub use element::Element;
pub(crate) use layout::{
    Dims, Offsets, c_strides, element_count, is_permutation, nested_cost, view_end,
};
pub use scalar::{Record, Scalar, Utf32};
pub(crate) use time::NANOS_PER_DAY;
pub use view::Tensor;
