//! What the values of a graph mean in Python.

mod ndarray;
mod numpy;
mod numpy_dtype;
pub(crate) mod torch;
pub(crate) mod torch_storage;

pub use ndarray::{ArrayOrigin, Elements, NdArray, ObjectElements};
