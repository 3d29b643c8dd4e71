//! The integration tests, in one binary so that they link once.

#[cfg(feature = "parquet")]
mod io;
#[cfg(feature = "parquet")]
mod io_dataset;
mod support;
