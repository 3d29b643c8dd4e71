//! The integration tests, in one binary so that they link once.

mod adapters;
mod decoder;
mod encoder;
#[cfg(feature = "parquet")]
mod io;
#[cfg(feature = "parquet")]
mod io_dataset;
mod support;
mod write_values;
