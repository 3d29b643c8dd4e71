//! The files of a model folder.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// A file's bytes without a byte order mark, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match std::fs::read(path) {
        Ok(mut bytes) => {
            if bytes.starts_with("\u{feff}".as_bytes()) {
                bytes.drain(..'\u{feff}'.len_utf8());
            }
            Ok(Some(bytes))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::from(error).in_file(path)),
    }
}

/// The error for a file that every model needs.
pub(super) fn missing(folder: &Path, name: &str) -> Error {
    let message = match folder.is_dir() {
        true => format!("the model folder has no {name}"),
        false => "no such folder; the model must be downloaded first".to_owned(),
    };
    Error::from(std::io::Error::new(ErrorKind::NotFound, message)).in_file(folder)
}

/// A JSON object of settings, whose errors name the file and the key.
#[derive(Debug, Default)]
pub(super) struct Settings {
    path: PathBuf,
    values: Map<String, Value>,
}

impl Settings {
    /// `None` if there is no such file.
    pub(super) fn read(folder: &Path, name: &str) -> Result<Option<Self>> {
        let path = folder.join(name);
        let Some(bytes) = read(&path)? else {
            return Ok(None);
        };
        match serde_json::from_slice(&bytes) {
            Ok(values) => Ok(Some(Self { path, values })),
            Err(error) => Err(Error::malformed(error).in_file(path)),
        }
    }

    /// The settings under a key.
    pub(super) fn section(&self, key: &str) -> Result<Option<Self>> {
        let path = self.path.clone();
        Ok(self.get(key)?.map(|values| Self { path, values }))
    }

    /// `None` if the key is absent or null.
    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = self.values.get(key).unwrap_or(&Value::Null);
        serde::Deserialize::deserialize(value).map_err(|e| self.locate(key, Error::malformed(e)))
    }

    pub(super) fn locate(&self, key: &str, error: Error) -> Error {
        error.under_key(key).in_file(&self.path)
    }
}
