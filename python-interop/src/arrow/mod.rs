//! Arrow data in and out through the PyCapsule interface, without a copy.

mod export;
mod import;

pub(crate) use export::{export_array, export_batch, export_reader, export_schema};
pub(crate) use import::{BatchStream, ColumnStream, import_schema};

const SCHEMA: &std::ffi::CStr = c"arrow_schema";
const ARRAY: &std::ffi::CStr = c"arrow_array";
const STREAM: &std::ffi::CStr = c"arrow_array_stream";
