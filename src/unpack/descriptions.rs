//! The schema metadata by which other tools know an unpacked column for geometries or images.

use arrow_schema::{DataType, Field, Schema};
use serde_json::{Value, json};

use super::fields::CLASS_KEY;
use super::plan::Plan;
use super::types::Type;
use crate::column::hugging_face::{Feature, Features, edit_features};
use crate::column::schema_metadata::GEO;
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
            add_geometry(&mut schema, name);
        } else if planned.any(|column| column.target.has(&|part| *part == Type::Png))
            && let Some(feature) = feature(field)
        {
            edit_features(&mut schema, |features| {
                features.insert(name.clone(), feature);
            });
        }
    }
    schema
}

/// Text of another shape than GeoParquet's is not its description, and stays.
fn add_geometry(schema: &mut Schema, name: &str) {
    let new = json!({"version": "1.1.0", "primary_column": name, "columns": {}});
    let old = (schema.metadata.get(GEO)).map(|text| serde_json::from_str(text));
    if let Ok(mut description) = old.unwrap_or(Ok(new))
        && let Some(Value::Object(columns)) = description.get_mut("columns")
    {
        let column = json!({"encoding": "WKB", "geometry_types": [], "crs": null});
        columns.insert(name.to_owned(), column);
        schema.metadata.insert(GEO, description.to_string());
    }
}

fn has_class(field: &Field, class: &str) -> bool {
    field
        .metadata()
        .get(CLASS_KEY)
        .is_some_and(|found| found == class)
}

/// The feature of `field`. datasets takes one only if it gives the column's very type.
fn feature(field: &Field) -> Option<Feature> {
    use DataType::*;
    let list = |item, length: i32| {
        let length = ("length", Feature::Other(length.into()));
        Some(of_type("List", [("feature", feature(item)?), length]))
    };
    let dtype = match field.data_type() {
        Struct(fields) if has_class(field, pillow::CLASS) && fields.find("bytes").is_some() => {
            return Some(of_type("Image", []));
        }
        Struct(fields) => {
            let features = fields
                .iter()
                .map(|child| Some((child.name().clone(), feature(child)?)));
            return features.collect::<Option<_>>().map(Feature::Object);
        }
        List(item) => return list(item, -1),
        FixedSizeList(item, length) => return list(item, *length),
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
    Some(of_type("Value", [("dtype", Feature::Other(dtype.into()))]))
}

fn of_type<const N: usize>(name: &str, settings: [(&str, Feature); N]) -> Feature {
    let mut entries = Features::from_iter(settings.map(|(key, value)| (key.to_owned(), value)));
    entries.insert("_type".to_owned(), Feature::Other(name.into()));
    Feature::Object(entries)
}

fn symbol(unit: &arrow_schema::TimeUnit) -> &'static str {
    ["s", "ms", "us", "ns"][*unit as usize]
}
