//! The schema metadata in which Hugging Face datasets has the feature of each column.

use arrow_schema::Schema;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) const KEY: &str = "huggingface";

pub(crate) type Features = IndexMap<String, Feature>;

/// JSON whose keys keep their order. datasets ignores a feature whose fields are in another order
/// than its column's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Feature {
    Object(Features),
    Array(Vec<Feature>),
    Other(serde_json::Value),
}

/// Edits the features of `schema`. Text of another shape is not the description of datasets, and stays.
pub(crate) fn edit_features(schema: &mut Schema, edit: impl FnOnce(&mut Features)) {
    let text = schema.metadata.get(KEY).map_or("{}", String::as_str);
    let Ok(mut description) = serde_json::from_str::<Features>(text) else {
        return;
    };
    let features = ["info", "features"]
        .into_iter()
        .try_fold(&mut description, |at, key| {
            match (at.entry(key.to_owned())).or_insert(Feature::Object(Features::new())) {
                Feature::Object(inside) => Some(inside),
                _ => None,
            }
        });
    let Some(features) = features else { return };
    let before = features.clone();
    edit(features);
    if *features != before {
        let text = serde_json::to_string(&description).expect("the keys are text");
        schema.metadata.insert(KEY, text);
    }
}
