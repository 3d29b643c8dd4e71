//! Ragged tensors in Parquet that Ray can read.
//!
//! Ray pickles the schema of what it reads, and pyarrow cannot pickle
//! `arrow.variable_shape_tensor`. So that name goes under a key of our own, other readers see the
//! struct of `data` and `shape` that stores the type, and ours puts the name back.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::extension::{EXTENSION_TYPE_NAME_KEY, ExtensionType, VariableShapeTensor};
use arrow_schema::{Field, Schema};

use super::fields::{edit_metadata, map_fields};
use crate::column::nested::{rewrite_batch, rewrite_schema};
use crate::error::Result;

const HIDDEN_NAME_KEY: &str = "arrow_pickle.extension";

/// The schema to store in a Parquet file.
pub(super) fn hide(schema: &Schema) -> Schema {
    map_fields(schema, |_, field| {
        match field.extension_type_name() == Some(VariableShapeTensor::NAME) {
            true => move_name(field, EXTENSION_TYPE_NAME_KEY, HIDDEN_NAME_KEY),
            false => field,
        }
    })
}

pub(super) fn restore_schema(schema: &Schema) -> Result<Schema> {
    rewrite_schema(schema, &is_hidden, &mut |_, field| Ok(restored(field)))
}

pub(super) fn restore_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    rewrite_batch(batch, &is_hidden, &mut |_, field, array| {
        Ok((restored(field), array.clone()))
    })
}

fn is_hidden(_: &[&str], field: &Field) -> bool {
    let name = field.metadata().get(HIDDEN_NAME_KEY);
    name.is_some_and(|name| name == VariableShapeTensor::NAME)
        && field.extension_type_name().is_none()
}

fn restored(field: &Field) -> Arc<Field> {
    move_name(field.clone(), HIDDEN_NAME_KEY, EXTENSION_TYPE_NAME_KEY).into()
}

fn move_name(field: Field, from: &str, to: &str) -> Field {
    edit_metadata(field, |metadata| {
        metadata.remove(from);
        metadata.insert(to, VariableShapeTensor::NAME);
    })
}
