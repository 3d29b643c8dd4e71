//! Daft's columns of Python objects.
//!
//! They are read as object columns that have Daft's metadata under a key of our own, and such a
//! column is written with Daft's tag again.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{Field, FieldRef, Schema};

use super::fields::{edit_metadata, map_fields};
use crate::column::PickledObjectType;
use crate::column::nested::{DAFT_KEY, is_binary};

/// The name of all of Daft's own types. Their metadata tells them apart.
const NAME: &str = "daft.super_extension";

pub(super) fn is_python(field: &Field) -> bool {
    let metadata =
        || serde_json::from_str::<serde_json::Value>(field.extension_type_metadata()?).ok();
    field.extension_type_name() == Some(NAME)
        && is_binary(field.data_type())
        && metadata().is_some_and(|metadata| metadata["datatype"] == "Python")
}

/// `field`, with a copy of Daft's metadata that outlasts a change of its extension type.
pub(super) fn remembered(field: &Field) -> FieldRef {
    let metadata = field.extension_type_metadata().unwrap_or_default();
    Arc::new(edit_metadata(field.clone(), |all| {
        drop(all.insert(DAFT_KEY, metadata))
    }))
}

/// The schema to store in a file.
pub(super) fn restore(schema: &Schema) -> Schema {
    map_fields(schema, |_, field| {
        let is_object = PickledObjectType::tags(&field);
        edit_metadata(field, |all| {
            if let Some(metadata) = all.remove(DAFT_KEY).filter(|_| is_object) {
                all.insert(EXTENSION_TYPE_NAME_KEY, NAME);
                all.insert(EXTENSION_TYPE_METADATA_KEY, metadata);
            }
        })
    })
}
