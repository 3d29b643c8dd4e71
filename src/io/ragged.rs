//! Ragged tensors in Parquet that Ray can read.
//!
//! Ray pickles the schema of what it reads, and pyarrow cannot pickle
//! `arrow.variable_shape_tensor`. So that name goes under a key of our own, other readers see the
//! struct of `data` and `shape` that stores the type, and ours puts the name back.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::extension::{EXTENSION_TYPE_NAME_KEY, ExtensionType, VariableShapeTensor};
use arrow_schema::{Field, FieldRef, Schema};

use crate::column::nested::{rewrite_batch, rewrite_schema};
use crate::error::Result;

const HIDDEN_NAME_KEY: &str = "arrow_pickle.extension";

/// Moves the type's name from one key of a field's metadata to another.
#[derive(Clone, Copy)]
pub(crate) struct Retag {
    from: &'static str,
    to: &'static str,
}

pub(crate) const HIDE: Retag = Retag {
    from: EXTENSION_TYPE_NAME_KEY,
    to: HIDDEN_NAME_KEY,
};
pub(super) const RESTORE: Retag = Retag {
    from: HIDDEN_NAME_KEY,
    to: EXTENSION_TYPE_NAME_KEY,
};

impl Retag {
    pub(crate) fn schema(self, schema: &Schema) -> Result<Schema> {
        rewrite_schema(schema, &|_, field| self.applies(field), &mut |_, field| {
            Ok(self.field(field))
        })
    }

    pub(crate) fn batch(self, batch: &RecordBatch) -> Result<RecordBatch> {
        rewrite_batch(
            batch,
            &|_, field| self.applies(field),
            &mut |_, field, array| Ok((self.field(field), array.clone())),
        )
    }

    fn applies(self, field: &Field) -> bool {
        let metadata = field.metadata();
        metadata
            .get(self.from)
            .is_some_and(|name| name == VariableShapeTensor::NAME)
            && metadata.get(self.to).is_none()
    }

    fn field(self, field: &Field) -> FieldRef {
        let mut metadata = field.metadata().clone();
        metadata.remove(self.from);
        metadata.insert(self.to, VariableShapeTensor::NAME);
        Arc::new(field.clone().with_metadata(metadata))
    }
}
