//! One file on a web server. It is the root of its store.

use object_store::path::Path as Key;
use object_store::{Error as StoreError, GetOptions, ObjectStore};

use super::request::{failure, run};
use crate::error::{Error, Result};

/// Asks for the first byte, as a signed address allows no HEAD.
pub(in crate::io::store) fn size(file: &dyn ObjectStore) -> Result<Option<u64>> {
    let first_byte = GetOptions::new().with_range(Some(0..1));
    match run(async { Ok(file.get_opts(&Key::default(), first_byte).await) })? {
        Ok(answer) => Ok(Some(answer.meta.size)),
        Err(StoreError::NotFound { .. }) => Ok(None),
        Err(StoreError::NotSupported { .. }) => Err(Error::unsupported(
            "the server gives no ranges of this address; if it is a file, download it first",
        )),
        Err(error) => Err(failure(error)),
    }
}

pub(in crate::io::store) fn cannot_list() -> Error {
    Error::unsupported("a web server cannot be listed; give the address of each file")
}
