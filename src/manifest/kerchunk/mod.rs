//! Kerchunk references: a Zarr 2 store in one JSON file, whose chunks are ranges of other files.

mod export;
mod import;
mod metadata;
mod refs;

const ARRAY: &str = ".zarray";
const ATTRIBUTES: &str = ".zattrs";
const GROUP: &str = ".zgroup";
const BASE64: &str = "base64:";
