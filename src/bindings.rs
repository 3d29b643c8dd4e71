//! The internals that the Python package needs to walk a graph and report errors as the library
//! does. It is built from the same commit, and this is no part of the API.

use std::fmt::Display;

use arrow_array::RecordBatch;
use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::audit::Auditor;
use crate::column::{nested, size, tensor_type};
use crate::pickle::{Graph, Value};
use crate::tensor::{ByteOrder, DType};
use crate::{Error, ErrorKind, Result};

/// An error without a position.
pub fn error(kind: ErrorKind, message: impl Display) -> Error {
    Error::new(kind, message)
}

/// Puts what was being done in front of the cause.
pub fn context(error: Error, doing: &str) -> Error {
    error.context(doing)
}

/// Sets the row, and the column if it has a name.
pub fn locate(error: Error, column: &str, row: usize) -> Error {
    match column {
        "" => error.at_row(row),
        name => error.at_row(row).in_column(name),
    }
}

/// The `numpy.dtype` that `value` is.
pub fn numpy_dtype(value: Value<'_>) -> Option<(DType, ByteOrder)> {
    crate::python::types::numpy::dtype::dtype(value)
}

/// The field with each object column in it, at any depth, replaced.
pub fn map_object_fields(field: &FieldRef, map: impl Fn(&Field) -> Field) -> Result<FieldRef> {
    nested::rewrite_field(field, &nested::is_object, &mut |_, field| {
        Ok(map(field).into())
    })
}

/// Whether the field is an object column, or has one inside.
pub fn holds_objects(field: &FieldRef) -> bool {
    !nested::object_columns(&Schema::new([field.clone()])).is_empty()
}

/// Turns a row within a batch into a row within what the batch is part of.
pub fn after_rows(error: Error, earlier_rows: u64) -> Error {
    error.after_rows(earlier_rows)
}

/// How many of the first rows of `batch`, which has some, fit in `bytes`. It is at least one.
pub fn rows_within(batch: &RecordBatch, bytes: usize) -> usize {
    size::split_off(&mut batch.clone(), bytes).num_rows()
}

/// Whether an extension is one of Ray's tensor types.
pub fn is_ray_tensor(extension: &str) -> bool {
    let mut field = Field::new("", DataType::Null, true);
    (field.metadata_mut()).insert(EXTENSION_TYPE_NAME_KEY, extension);
    tensor_type::is_ray_tensor(&field)
}

/// The parameters of one of Ray's tensor types as JSON, if they are JSON or a pickle of plain data.
pub fn ray_tensor_json(parameters: &[u8]) -> Option<String> {
    if serde_json::from_slice::<serde_json::Value>(parameters).is_ok() {
        return String::from_utf8(parameters.to_vec()).ok();
    }
    let mut auditor = Auditor::new();
    auditor.add_pickle(parameters).ok()?;
    if !auditor.finish().is_clean() {
        return None;
    }
    crate::json::to_string(Graph::decode(parameters).ok()?.root()).ok()
}

/// The batch with the binary columns that `pickled` names, nested ones with dots, tagged as objects.
pub fn tag(batch: &RecordBatch, pickled: &[String]) -> Result<RecordBatch> {
    let is_named = |path: &[&str], _: &Field| pickled.contains(&path.join("."));
    let found = nested::find_fields(batch.schema_ref(), &is_named);
    let is_found = |name: &&String| found.iter().any(|(path, _)| path.join(".") == **name);
    if let Some(name) = pickled.iter().find(|name| !is_found(name)) {
        let message = format_args!("no column {name:?} to treat as pickled");
        return Err(Error::invalid_argument(message));
    }
    nested::rewrite_batch(batch, &is_named, &mut |_, field, array| {
        nested::object_column(field, array)
    })
}
