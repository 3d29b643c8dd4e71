//! Schema metadata that describes columns, once those columns have changed.
//!
//! pandas, Spark, GeoParquet readers and Hugging Face trust their metadata over the columns, so a
//! stale entry casts a column wrongly or fails. The other entries are worth keeping: nothing else
//! says what the index is, which ints are nullable or which bytes are geometries.

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, Field, Schema};
use serde_json::{Value, json};

use super::nested::children;

pub(crate) const PANDAS: &str = "pandas";
pub(crate) const GEO: &str = "geo";
pub(crate) const HUGGING_FACE: &str = "huggingface";

/// Brings a description up to date. `None` if nothing of it still holds.
type Update = fn(&mut Value, &Changes<'_>) -> Option<()>;

const DESCRIPTIONS: [(&str, Update); 5] = [
    (PANDAS, update_pandas),
    (GEO, update_geo),
    ("org.apache.spark.sql.parquet.row.metadata", update_spark),
    (HUGGING_FACE, update_hugging_face),
    ("parquet.avro.schema", |_, _| None),
];

/// Whether [`drop_stale_metadata`] keeps the value of this key up to date.
#[cfg(feature = "parquet")]
pub(crate) fn describes_columns(key: &str) -> bool {
    DESCRIPTIONS.iter().any(|(known, _)| *known == key)
}

/// Drops what the metadata says of columns that are no longer as they were in `original`.
pub(crate) fn drop_stale_metadata(mut schema: Schema, original: &Schema) -> Schema {
    let fields = schema.fields().clone();
    let before = HashMap::<_, _>::from_iter(original.fields().iter().map(|f| (f.name(), f)));
    let mut changes = Changes::default();
    for field in &fields {
        changes.columns.insert(field.name(), field);
        match before.get(field.name()) {
            Some(old) if is_same_type(old, field) => drop(changes.same.insert(field.name())),
            Some(_) => {}
            None => changes.added.push(field),
        }
    }
    if changes.same.len() == before.len() && changes.added.is_empty() {
        return schema;
    }
    for (key, update) in DESCRIPTIONS {
        // Text that is not JSON is not that tool's description, and stays as any other value does.
        // A description that is no longer the original's is up to date already.
        let text =
            (schema.metadata.get(key)).filter(|&text| original.metadata.get(key) == Some(text));
        let Some(old) = text.and_then(|text| serde_json::from_str::<Value>(text).ok()) else {
            continue;
        };
        let mut new = old.clone();
        match update(&mut new, &changes) {
            Some(()) if new == old => {}
            Some(()) => drop(schema.metadata.insert(key, new.to_string())),
            None => drop(schema.metadata.remove(key)),
        }
    }
    schema
}

#[derive(Default)]
struct Changes<'a> {
    /// Every column that there is now.
    columns: HashMap<&'a str, &'a Field>,
    /// The columns that have the name and the type that they had.
    same: HashSet<&'a str>,
    /// The columns with a new name.
    added: Vec<&'a Field>,
}

impl Changes<'_> {
    fn is_same(&self, name: &Value) -> bool {
        name.as_str().is_some_and(|name| self.same.contains(name))
    }

    fn column(&self, name: &Value) -> Option<&Field> {
        self.columns.get(name.as_str()?).copied()
    }
}

/// Whether two fields hold the same values, whatever else their metadata and their lists' items say.
fn is_same_type(a: &Field, b: &Field) -> bool {
    let (inside_a, inside_b) = (children(a.data_type()), children(b.data_type()));
    let same_storage = match inside_a.is_empty() {
        true => a.data_type() == b.data_type(),
        false => {
            size_of_list(a) == size_of_list(b)
                && std::mem::discriminant(a.data_type()) == std::mem::discriminant(b.data_type())
                && inside_a.len() == inside_b.len()
                && (inside_a.iter().zip(inside_b)).all(|(a, b)| is_same_type(a, b))
        }
    };
    same_storage && a.extension_type_name() == b.extension_type_name()
}

fn size_of_list(field: &Field) -> Option<i32> {
    match field.data_type() {
        DataType::FixedSizeList(_, size) => Some(*size),
        _ => None,
    }
}

fn update_pandas(metadata: &mut Value, changes: &Changes<'_>) -> Option<()> {
    // An index is the name of a column, or an object that gives a range.
    let indexes = metadata.get_mut("index_columns")?.as_array_mut()?;
    indexes.retain(|index| index.is_object() || changes.column(index).is_some());
    let indexes = indexes.clone();
    let entries = metadata.get_mut("columns")?.as_array_mut()?;
    entries.retain_mut(|entry| {
        let name = &entry["field_name"];
        let (is_same, is_index) = (changes.is_same(name), indexes.contains(name));
        if !is_same && (changes.column(name)).is_some_and(|field| widen_nullable(entry, field)) {
            return true;
        }
        if is_index && !is_same && entry.is_object() {
            // It stays the index, and pandas goes by its Arrow type.
            entry["pandas_type"] = "object".into();
            entry["numpy_type"] = "object".into();
            entry["metadata"] = Value::Null;
        }
        is_same || is_index
    });
    let counts_rows =
        |index: &Value| index["name"].is_null() && index["start"] == 0 && index["step"] == 1;
    let has_entries = !entries.is_empty();
    let has_attributes = metadata["attributes"].as_object();
    let has_attributes = has_attributes.is_some_and(|attributes| !attributes.is_empty());
    if !has_entries && !has_attributes && indexes.iter().all(counts_rows) {
        return None;
    }
    // This is the type of the columns' names, which a new name need not have.
    let levels = metadata["column_indexes"].as_array();
    let names_are_text = levels.is_none_or(|levels| {
        levels.len() <= 1 && levels.iter().all(|level| level["pandas_type"] == "unicode")
    });
    if !changes.added.is_empty() && !names_are_text {
        metadata["column_indexes"] = json!([]);
    }
    Some(())
}

/// Gives an entry of a nullable dtype such as `Int32` that of `field`, if that is a number too.
/// Without one, pandas would read ints beside a null as floats, and round them.
pub(crate) fn widen_nullable(entry: &mut Value, field: &Field) -> bool {
    let (old, data_type) = (entry["numpy_type"].as_str(), field.data_type());
    let is_nullable = |dtype: &str| {
        let kind = dtype.trim_end_matches(|c: char| c.is_ascii_digit());
        ["Int", "UInt", "Float"].contains(&kind)
            || (dtype.contains("int") && dtype.ends_with("[pyarrow]"))
    };
    let is_number =
        data_type.is_integer() || matches!(data_type, DataType::Float32 | DataType::Float64);
    if !is_number || !old.is_some_and(is_nullable) {
        return false;
    }
    // Arrow and pandas spell these types alike.
    entry["numpy_type"] = data_type.to_string().into();
    entry["pandas_type"] = data_type.to_string().to_lowercase().into();
    true
}

fn update_geo(metadata: &mut Value, changes: &Changes<'_>) -> Option<()> {
    let Some(columns) = metadata.get_mut("columns").and_then(Value::as_object_mut) else {
        return Some(());
    };
    columns.retain(|name, _| changes.same.contains(name.as_str()));
    for column in columns.values_mut() {
        let covering = &column["covering"]["bbox"]["xmin"][0];
        if !covering.is_null() && !changes.is_same(covering) {
            column.as_object_mut()?.remove("covering");
        }
    }
    let first = columns.keys().next()?.clone();
    if !changes.is_same(&metadata["primary_column"]) {
        metadata["primary_column"] = first.into();
    }
    Some(())
}

fn update_hugging_face(metadata: &mut Value, changes: &Changes<'_>) -> Option<()> {
    let features = metadata.pointer_mut("/info/features");
    if let Some(features) = features.and_then(Value::as_object_mut) {
        features.retain(|name, _| changes.same.contains(name.as_str()));
    }
    Some(())
}

/// Spark reads only the columns that its description lists, so new ones have to be described.
fn update_spark(metadata: &mut Value, changes: &Changes<'_>) -> Option<()> {
    let Some(entries) = metadata.get_mut("fields").and_then(Value::as_array_mut) else {
        return Some(());
    };
    entries.retain(|entry| changes.column(&entry["name"]).is_some());
    for entry in entries.iter_mut() {
        if !changes.is_same(&entry["name"]) {
            entry["type"] = spark_type(changes.column(&entry["name"])?.data_type())?;
            entry["nullable"] = true.into();
        }
    }
    for field in &changes.added {
        if !entries.iter().any(|entry| entry["name"] == **field.name()) {
            entries.push(spark_field(field)?);
        }
    }
    Some(())
}

fn spark_field(field: &Field) -> Option<Value> {
    let data_type = spark_type(field.data_type())?;
    Some(json!({"name": field.name(), "type": data_type, "nullable": true, "metadata": {}}))
}

/// The type that Spark infers from the Parquet form of `data_type`, if it has one.
fn spark_type(data_type: &DataType) -> Option<Value> {
    use DataType::*;
    Some(match data_type {
        Boolean => "boolean".into(),
        Int8 => "byte".into(),
        Int16 | UInt8 => "short".into(),
        Int32 | UInt16 => "integer".into(),
        Int64 | UInt32 | Duration(_) => "long".into(),
        UInt64 => "decimal(20,0)".into(),
        Float32 => "float".into(),
        Float64 => "double".into(),
        Decimal128(precision, scale) => format!("decimal({precision},{scale})").into(),
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary".into(),
        Date32 => "date".into(),
        Timestamp(_, Some(_)) => "timestamp".into(),
        Timestamp(_, None) => "timestamp_ntz".into(),
        Dictionary(_, values) => spark_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let item = spark_type(item.data_type())?;
            json!({"type": "array", "elementType": item, "containsNull": true})
        }
        Struct(fields) => {
            let fields = Option::<Vec<_>>::from_iter(fields.iter().map(|f| spark_field(f)))?;
            json!({"type": "struct", "fields": fields})
        }
        Map(entries, _) => {
            let [key, value] = children(entries.data_type()).try_into().ok()?;
            let (key, value) = (spark_type(key.data_type())?, spark_type(value.data_type())?);
            json!({"type": "map", "keyType": key, "valueType": value, "valueContainsNull": true})
        }
        _ => return None,
    })
}
