//! The one value of a pickle file.

use std::fmt;
use std::path::{Path, PathBuf};

use super::content::Content;
use super::values::{Decoded, decode_at, decode_npz};
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::io::store::Whole;
use crate::limits::Limits;
use crate::pickle::Value;

/// A pickle, joblib, `.npy` or `.npz` file, compressed or not, as the value that Python would load.
/// For its rows, open it as a [`Dataset`](crate::io::Dataset).
///
/// ```
/// use arrow_pickle::io::{PickleFile, ReadOptions};
///
/// let file = PickleFile::open("tests/data/pickle_files/joblib_1/zlib.joblib", &ReadOptions::new())?;
/// let name = file.decode(|value, _| value.as_dict()?.get("name")?.as_str().map(str::to_owned))?;
/// assert_eq!(name.as_deref(), Some("model"));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub struct PickleFile {
    path: PathBuf,
    content: Content,
    limits: Limits,
}

impl PickleFile {
    /// Opens and decompresses a file. `options` give its storage and the limits.
    ///
    /// A large file is mapped into memory, and must not be changed while this lives.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is of another kind, is damaged or is past a limit.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let (path, limits) = (path.as_ref(), options.limits);
        let bytes = Whole::of(&*options.storage.open(path, None)?);
        let content = bytes.and_then(|bytes| Content::of(path, bytes, None, &limits));
        Ok(Self {
            content: content.map_err(|error| error.in_file(path))?,
            path: path.to_owned(),
            limits,
        })
    }

    /// Decodes the first value and gives it to `consume`, with whether anything follows it.
    ///
    /// # Errors
    ///
    /// If the value is malformed or past a limit, or the file is a WebDataset shard.
    pub fn decode<T>(&self, consume: impl FnOnce(Value<'_>, bool) -> T) -> Result<T> {
        let consume = |value: Decoded<'_>| Ok(consume(value.root, value.next.is_some()));
        let consumed = match &self.content {
            Content::Values(content) => decode_at(content, 0, self.limits, consume),
            Content::Npz(members) => decode_npz(members, self.limits, consume),
            Content::Shard(_) => Err(Error::unsupported(
                "a tar archive of several files is not one value; read it as a table",
            )),
        };
        consumed.map_err(|error| self.locate(error))
    }

    /// Adds the file's name to `error`.
    pub fn locate(&self, error: Error) -> Error {
        error.in_file(&self.path)
    }
}

impl fmt::Debug for PickleFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PickleFile").field(&self.path).finish()
    }
}
