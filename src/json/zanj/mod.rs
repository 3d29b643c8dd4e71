//! ZANJ archives: a ZIP of a JSON tree, and of its large arrays as `.npy` members.

mod npy;
mod read;
mod write;

pub(crate) use read::parse_archive;
pub(crate) use write::Archive;
pub use write::write_zanj;

use crate::error::{Error, ErrorKind};

const TREE: &str = "__zanj__.json";
const META: &str = "__zanj_meta__.json";

fn zip_error(error: zip::result::ZipError) -> Error {
    match error {
        zip::result::ZipError::Io(error) => error.into(),
        _ => Error::from_source(ErrorKind::Malformed, error),
    }
}
