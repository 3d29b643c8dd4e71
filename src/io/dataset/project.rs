//! Other ways to read a dataset, without opening its files again.

use std::sync::Arc;

use super::{Dataset, Inner};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::Result;

impl Dataset {
    /// The same files, with only the columns at these positions of the schema.
    pub(crate) fn project(&self, columns: &[usize]) -> Result<Self> {
        let schema = drop_stale_metadata(self.0.schema.project(columns)?, &self.0.schema);
        Ok(Self(Arc::new(Inner {
            schema: Arc::new(schema),
            keys: columns
                .iter()
                .map(|&column| self.0.keys[column].clone())
                .collect(),
            ..Inner::clone(&self.0)
        })))
    }

    /// The same columns, from only these of the files.
    pub(crate) fn select_files(&self, files: &[&super::DatasetFile]) -> Self {
        let row_groups = files
            .iter()
            .map(|file| self.0.row_groups[file.index].clone());
        let files = files.iter().zip(0..);
        let files = files.map(|(&file, index)| super::DatasetFile {
            index,
            ..file.clone()
        });
        Self(Arc::new(Inner {
            files: files.collect(),
            row_groups: row_groups.collect(),
            ..Inner::clone(&self.0)
        }))
    }

    /// The same rows in batches of at most `rows`.
    pub(crate) fn in_batches_of(&self, rows: usize) -> Self {
        Self(Arc::new(Inner {
            batch_rows: rows.max(1),
            ..Inner::clone(&self.0)
        }))
    }
}
