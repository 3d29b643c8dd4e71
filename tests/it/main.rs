//! The integration tests, in one binary so that they link once.

mod adapters;
mod audit;
#[cfg(all(feature = "checkpoint", feature = "parquet"))]
mod audit_files;
#[cfg(feature = "checkpoint")]
mod checkpoint;
#[cfg(feature = "parquet")]
mod corpus;
#[cfg(any(feature = "checkpoint", feature = "parquet"))]
mod corpus_arrays;
#[cfg(any(feature = "checkpoint", feature = "parquet"))]
mod corpus_text;
mod decoder;
mod deserialize;
#[cfg(feature = "parquet")]
mod deserialize_written;
mod encoder;
#[cfg(feature = "parquet")]
mod hostile;
#[cfg(feature = "parquet")]
mod io;
#[cfg(feature = "parquet")]
mod io_dataset;
#[cfg(feature = "parquet")]
mod io_file_system;
#[cfg(feature = "object-store")]
mod io_object_store;
mod json;
#[cfg(feature = "manifest")]
mod manifest;
#[cfg(feature = "manifest")]
mod manifest_kerchunk;
mod pack_trust;
#[cfg(feature = "parquet")]
mod shortcuts;
#[cfg(feature = "datafusion")]
mod sql;
#[cfg(feature = "datafusion")]
mod sql_by_value;
mod states;
mod support;
mod tensor;
#[cfg(feature = "parquet")]
mod tensor_column;
mod tensor_text;
mod unpack;
#[cfg(feature = "parquet")]
mod unpack_dataset;
mod unpack_extract;
#[cfg(feature = "parquet")]
mod unpack_infer;
mod unpack_plan;
mod unpack_report;
#[cfg(feature = "parquet")]
mod values;
#[cfg(feature = "vision")]
mod vision;
mod write_values;
