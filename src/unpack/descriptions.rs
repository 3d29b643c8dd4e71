//! The schema metadata by which other tools know an unpacked column for geometries or images.

use arrow_schema::{DataType, Field, Schema};
use serde_json::{Value, json};

use super::fields::CLASS_KEY;
use super::plan::Plan;
use super::types::Type;
use crate::column::schema_metadata::{GEO, HUGGING_FACE};
use crate::python::types::{pillow, shapely};

/// Adds what GeoParquet readers and Hugging Face datasets need to the descriptions that `schema` has.
pub(super) fn describe_columns(mut schema: Schema, plan: &Plan) -> Schema {
    for field in &schema.fields().clone() {
        let name = field.name();
        let mut planned = plan
            .columns()
            .iter()
            .filter(|column| column.column.first() == Some(name));
        if has_class(field, shapely::CLASS)
            && *field.data_type() == DataType::Binary
            && planned.next().is_some()
        {
            let column = json!({"encoding": "WKB", "geometry_types": [], "crs": null});
            let new = json!({"version": "1.1.0", "primary_column": name});
            add(&mut schema, GEO, new, &["columns", name], column);
        } else if planned.any(|column| column.target.has(&|part| *part == Type::Png))
            && let Some(feature) = feature(field)
        {
            add(
                &mut schema,
                HUGGING_FACE,
                json!({}),
                &["info", "features", name],
                feature,
            );
        }
    }
    schema
}

/// Puts `entry` at `path` in the JSON under `key`, or in `new` if there is none. Text of any other
/// shape is not that tool's description, and stays.
fn add(schema: &mut Schema, key: &str, new: Value, path: &[&str], entry: Value) {
    let old = schema
        .metadata
        .get(key)
        .map(|text| serde_json::from_str(text));
    let Ok(mut description) = old.unwrap_or(Ok(new)) else {
        return;
    };
    let place = path.iter().try_fold(&mut description, |at, step| {
        Some(at.as_object_mut()?.entry(*step).or_insert(json!({})))
    });
    if let Some(place) = place {
        *place = entry;
        schema.metadata.insert(key, description.to_string());
    }
}

fn has_class(field: &Field, class: &str) -> bool {
    field
        .metadata()
        .get(CLASS_KEY)
        .is_some_and(|found| found == class)
}

/// The feature of `field`. datasets takes one only if it gives the column's very type, and matches
/// the fields of a struct by name.
fn feature(field: &Field) -> Option<Value> {
    use DataType::*;
    let dtype = match field.data_type() {
        Struct(fields) if has_class(field, pillow::CLASS) && fields.find("bytes").is_some() => {
            return Some(json!({"_type": "Image"}));
        }
        Struct(fields) => {
            let features = fields
                .iter()
                .map(|child| Some((child.name().clone(), feature(child)?)));
            return features
                .collect::<Option<serde_json::Map<_, _>>>()
                .map(Value::Object);
        }
        List(item) => return Some(json!({"_type": "List", "feature": feature(item)?})),
        FixedSizeList(item, length) => {
            return Some(json!({"_type": "List", "feature": feature(item)?, "length": length}));
        }
        Boolean => "bool".to_owned(),
        Utf8 => "string".to_owned(),
        Decimal128(precision, scale) => format!("decimal128({precision}, {scale})"),
        Timestamp(unit, None) => format!("timestamp[{}]", symbol(unit)),
        Timestamp(unit, Some(zone)) => format!("timestamp[{}, tz={zone}]", symbol(unit)),
        Duration(unit) => format!("duration[{}]", symbol(unit)),
        Time64(unit) => format!("time64[{}]", symbol(unit)),
        other if other.is_numeric() || matches!(other, Null | Binary | Date32) => {
            other.to_string().to_lowercase()
        }
        _ => return None,
    };
    Some(json!({"_type": "Value", "dtype": dtype}))
}

fn symbol(unit: &arrow_schema::TimeUnit) -> &'static str {
    ["s", "ms", "us", "ns"][*unit as usize]
}
