//! Finds the values of a plan that are still only the internals of their class.

use super::plan::ColumnPlan;
use super::provenance::{ITEM, KEY, Provenance, VALUE};
use super::types::{StructType, Type};
use crate::error::key_step;

/// What the table of types does not know of these packages is no data that a user put there.
const LIBRARIES: [&str; 5] = ["numpy", "pandas", "polars", "pyarrow", "scipy"];

impl ColumnPlan {
    /// The path and the class of each such value. What lies inside one is not listed.
    pub(crate) fn opaque(&self) -> Vec<(String, String)> {
        let mut found = Vec::new();
        find(
            &self.target,
            &self.python,
            self.column.join("."),
            &mut found,
        );
        found
    }
}

fn find(target: &Type, python: &Provenance, path: String, found: &mut Vec<(String, String)>) {
    let mut inside = |part: &Type, key: &str, step: &str| {
        find(part, python.part(key), format!("{path}{step}"), found);
    };
    match target {
        Type::Struct(record) if is_opaque(record) => {
            let classes = record.class.iter().chain(python.classes.keys()).cloned();
            let classes = Vec::from_iter(indexmap::IndexSet::<String>::from_iter(classes));
            found.push((path, classes.join(", ")));
        }
        Type::Object { class, value } if python.recipe.is_none() && **value == Type::Binary => {
            found.push((path, class.clone()));
        }
        Type::Object { value, .. } => inside(value, VALUE, ""),
        Type::Struct(record) => record
            .fields
            .iter()
            .for_each(|(k, v)| inside(v, k, &key_step(k))),
        Type::Kinds(kinds) => kinds.iter().for_each(|(k, v)| inside(v, k, &key_step(k))),
        Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => {
            inside(item, ITEM, "[]")
        }
        Type::Map { key, value, .. } | Type::Pairs { key, value } => {
            inside(key, KEY, "[key]");
            inside(value, VALUE, "[]");
        }
        Type::Tuple(items) => {
            for (index, item) in items.iter().enumerate() {
                inside(item, &index.to_string(), &format!("[{index}]"));
            }
        }
        _ => {}
    }
}

/// Whether `record` has a state that only its `__setstate__` can read, or the bytes of a protobuf message.
fn is_opaque(record: &StructType) -> bool {
    let package = (record.class.as_deref()).and_then(|class| class.split('.').next());
    let is_message = package.is_some()
        && record.fields.len() == 1
        && record.fields.get("serialized") == Some(&Type::Binary);
    is_message
        || package.is_some_and(|package| LIBRARIES.contains(&package))
        || ["__state__", "__states__", "__callable__"]
            .iter()
            .any(|key| record.fields.contains_key(*key))
}
