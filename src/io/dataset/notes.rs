//! What files say beside the types of their columns, and what one table of them can keep of it.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::{DataType, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::categories::Order;
use super::pandas::PandasNotes;
use super::unify::mixed_if_keys_are_data;
use crate::column::schema_metadata::{GEO, PANDAS};
use crate::io::fields::{each_field, fields_by_path, is_type_key, map_fields};
use crate::unpack::{LossKind, Report};

/// The notes on two runs of files merge into those on both, so machines can share the files out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Notes {
    files: u64,
    /// Each key of metadata that some file has, by the path of its field. The schema's is empty.
    keys: BTreeSet<(String, String)>,
    /// The keys that the readers leave out, each as `column@key`.
    pub(super) unread: BTreeSet<String>,
    /// By the path of each dictionary.
    pub(super) orders: BTreeMap<String, Order>,
    /// By the path of each struct, the most fields that it has in one file.
    widest: BTreeMap<String, usize>,
    /// Whether the files belong to several tables or splits, which only their paths tell apart.
    pub(super) has_several_tables: bool,
    pandas: PandasNotes,
    /// GeoParquet's description of all the files, if they have one.
    geo: Option<Value>,
}

impl Notes {
    /// The notes on one file, without what only its rows tell.
    pub(super) fn of_schema(schema: &Schema, rows: u64) -> Self {
        let geo = schema.metadata().get(GEO);
        let mut notes = Self {
            files: 1,
            pandas: PandasNotes::of_schema(schema, rows),
            geo: geo.and_then(|text| serde_json::from_str(text).ok()),
            ..Self::default()
        };
        let keys = schema.metadata().keys();
        (notes.keys).extend(keys.map(|key| (String::new(), key.clone())));
        each_field(schema, |place, field| {
            let keys = field.metadata().keys().filter(|key| !is_type_key(key));
            (notes.keys).extend(keys.map(|key| (place.path.to_owned(), key.clone())));
            if let DataType::Struct(fields) = field.data_type() {
                notes.widest.insert(place.path.to_owned(), fields.len());
            }
            if let Some(is_ordered) = field.dict_is_ordered() {
                (notes.orders).insert(place.path.to_owned(), Order::new(is_ordered));
            }
        });
        notes
    }

    /// Adds the notes on the files that follow.
    pub(super) fn merge(&mut self, later: Self) {
        if self.files == 0 {
            *self = later;
            return;
        }
        self.files += later.files;
        self.keys.extend(later.keys);
        self.unread.extend(later.unread);
        for (path, order) in later.orders {
            self.orders.entry(path).or_default().merge(order);
        }
        for (path, fields) in later.widest {
            let widest = self.widest.entry(path).or_default();
            *widest = fields.max(*widest);
        }
        self.pandas.merge(later.pandas);
        self.geo = (self.geo.take().zip(later.geo)).and_then(|(a, b)| merge_geo(a, b));
    }

    /// The columns that take the values of a `RangeIndex`, which several files cannot share.
    pub(super) fn index_columns(&self) -> impl Iterator<Item = &str> {
        self.pandas.range_columns().filter(|_| self.files > 1)
    }

    /// `schema`, which has what the files agree on, with what can be merged besides.
    pub(super) fn apply(&self, schema: Schema) -> Schema {
        let mut schema = map_fields(&schema, |place, field| {
            let is_ordered = self.orders.get(place.path).is_some_and(Order::holds);
            match field.data_type() {
                DataType::Dictionary(..) => field.with_dict_is_ordered(is_ordered),
                DataType::Struct(_) if let Some(&widest) = self.widest.get(place.path) => {
                    mixed_if_keys_are_data(field, widest)
                }
                _ => field,
            }
        });
        if !schema.metadata.contains_key(PANDAS) || self.index_columns().next().is_some() {
            let merged = self.pandas.describe(&schema);
            schema.metadata.extend(merged.map(|text| (PANDAS, text)));
        }
        if let Some(geo) = &self.geo
            && !schema.metadata.contains_key(GEO)
        {
            schema.metadata.insert(GEO, geo.to_string());
        }
        schema
    }

    /// What some file has and the table of all files has not. `all` has every column of that table,
    /// and `schema` those that are read.
    pub(super) fn note_unmerged(&self, all: &Schema, schema: &Schema, report: &mut Report) {
        let fields = fields_by_path(schema);
        for (path, key) in &self.keys {
            let is_lost = match fields.get(path) {
                Some(field) => !field.metadata().contains_key(key),
                None if key == PANDAS => false,
                None => path.is_empty() && !all.metadata().contains_key(key),
            };
            let name = format!("{path}@{key}");
            report.note(LossKind::Metadata, &name, u64::from(is_lost));
        }
        if self.has_several_tables {
            report.note(LossKind::Metadata, "@(the table or split of each row)", 1);
        }
        if self.files > 1 && self.pandas.loses_index() {
            report.note(LossKind::Metadata, "@pandas.index_columns", 1);
        }
        for (path, order) in &self.orders {
            let field = fields.get(path).filter(|_| order.is_claimed());
            let is_lost = field.is_some_and(|field| field.dict_is_ordered() != Some(true));
            let name = format!("{path}@ordered");
            report.note(LossKind::Metadata, &name, u64::from(is_lost));
        }
    }
}

/// GeoParquet files of one table differ in their extents and in the geometries that they happen to
/// hold. Both may be left unsaid.
fn merge_geo(mut a: Value, mut b: Value) -> Option<Value> {
    for (name, ours) in a.get_mut("columns")?.as_object_mut()? {
        let ours = ours.as_object_mut()?;
        let theirs = b.get_mut("columns")?.get_mut(name)?.as_object_mut()?;
        if ours.get("bbox") != theirs.get("bbox") {
            ours.remove("bbox");
            theirs.remove("bbox");
        }
        if ours.get("geometry_types") != theirs.get("geometry_types") {
            ours.insert("geometry_types".into(), Value::Array(Vec::new()));
            theirs.insert("geometry_types".into(), Value::Array(Vec::new()));
        }
    }
    (a == b).then_some(a)
}
