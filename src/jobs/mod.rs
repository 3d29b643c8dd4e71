//! Jobs: the kernels, run over whole inputs on several threads.

mod audit;
#[cfg(feature = "parquet")]
pub(crate) mod convert;
#[cfg(feature = "parquet")]
pub(crate) mod driver;
#[cfg(feature = "parquet")]
pub(crate) mod infer;
#[cfg(feature = "parquet")]
pub(crate) mod input;
#[cfg(feature = "parquet")]
mod inputs;
#[cfg(feature = "parquet")]
pub(crate) mod inspect;
#[cfg(feature = "cli")]
pub(crate) mod pack;
#[cfg(feature = "vision")]
mod preprocess;
#[cfg(feature = "cli")]
pub(crate) mod tensors;
#[cfg(feature = "parquet")]
pub(crate) mod unpack;
