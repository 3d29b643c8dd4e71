//! Some of a dataset's columns, without opening its files again.

use std::sync::Arc;

use super::{Dataset, Inner};
use crate::error::Result;
use crate::io::read::drop_stale_metadata;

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
}
