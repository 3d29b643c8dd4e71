//! A small file that a job writes beside its output, such as a plan.

use std::io::Write;
use std::path::Path;

use super::WriteOptions;
use super::store::Staging;
use crate::error::{Error, Result};

/// A file whose name is checked before the job starts, and which appears whole or not at all.
pub(crate) struct SideFile(Staging);

impl SideFile {
    pub(crate) fn begin(path: &Path, options: &WriteOptions) -> Result<Self> {
        options.stage(path, false).map(Self)
    }

    pub(crate) fn commit(self, content: &[u8]) -> Result<()> {
        let write = || -> Result<()> {
            let mut sink = self.0.create(Path::new(""))?;
            Ok(sink.write_all(content).and_then(|()| sink.flush())?)
        };
        write().map_err(|error: Error| error.in_file(self.0.name()))?;
        self.0.commit()
    }
}
