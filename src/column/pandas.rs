//! The `pandas` metadata of a schema whose columns have changed.
//!
//! pandas trusts that metadata over the columns, so a stale entry casts one wrongly or fails. The
//! other entries are worth keeping: nothing else says what the index is, or which ints are nullable.

use std::collections::{HashMap, HashSet};

use arrow_schema::Schema;
use serde_json::{Map, Value};

const KEY: &str = "pandas";

/// Drops what the `pandas` metadata says of columns that are no longer as they were in `original`.
pub(crate) fn drop_stale_metadata(mut schema: Schema, original: &Schema) -> Schema {
    if schema.fields() == original.fields() {
        return schema;
    }
    if let Some(text) = schema.metadata.remove(KEY) {
        let fields = original.fields().iter();
        let before: HashMap<_, _> = fields.map(|field| (field.name(), field)).collect();
        let same = (schema.fields().iter()).filter(|field| before.get(field.name()) == Some(field));
        let kept = describing(&text, &same.map(|field| field.name().as_str()).collect());
        schema.metadata.extend(kept.map(|text| (KEY, text)));
    }
    schema
}

/// The metadata for these columns alone. `None` if that says nothing, or is not in pandas' form.
fn describing(text: &str, columns: &HashSet<&str>) -> Option<String> {
    let is_kept = |name: &Value| name.as_str().is_some_and(|name| columns.contains(name));
    let mut metadata: Map<String, Value> = serde_json::from_str(text).ok()?;
    let entries = metadata.get_mut("columns")?.as_array_mut()?;
    entries.retain(|entry| is_kept(&entry["field_name"]));
    let has_entries = !entries.is_empty();
    // An index is the name of a column, or an object that gives a range.
    let indexes = metadata.get_mut("index_columns")?.as_array_mut()?;
    indexes.retain(|index| index.is_object() || is_kept(index));
    let counts_rows =
        |index: &Value| index["name"].is_null() && index["start"] == 0 && index["step"] == 1;
    if !has_entries && indexes.iter().all(counts_rows) {
        return None;
    }
    // This is the type of the columns' names, which a new name need not have.
    metadata.insert("column_indexes".into(), Value::Array(Vec::new()));
    serde_json::to_string(&metadata).ok()
}
