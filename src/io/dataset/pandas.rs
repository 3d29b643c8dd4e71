//! One `pandas` description for many files.
//!
//! Files of one table seldom have the same text, since it gives the length of each one's index.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::{DataType, Field, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::column::nested::{children, map_children};
use crate::column::schema_metadata::{PANDAS, widen_nullable};
use crate::io::OpenFile;

/// The column in which pandas stores an index that has no name of its own.
const UNNAMED: &str = "__index_level_0__";

/// An index that a file describes and does not store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Range {
    pub(super) start: i64,
    stop: i64,
    pub(super) step: i64,
}

impl Range {
    /// `None` unless `index` is a range of this many rows, as pandas then passes over it.
    fn of(index: &Value, rows: u64) -> Option<Self> {
        let Self { start, step, .. } = Self::deserialize(index).ok()?;
        let stop = start.checked_add(step.checked_mul(rows.try_into().ok()?)?)?;
        let beyond = stop.checked_sub(index["stop"].as_i64()?)?;
        (0..step.checked_abs()?)
            .contains(&beyond.saturating_mul(step.signum()))
            .then_some(Self { start, stop, step })
    }
}

pub(super) fn metadata_of(schema: &Schema) -> Option<Value> {
    serde_json::from_str(schema.metadata().get(PANDAS)?).ok()
}

/// A file's `RangeIndex`, with the name of the column that takes its values in a dataset of schema
/// `all`, if one does.
pub(super) fn range_column(file: &OpenFile, all: &Schema) -> Option<(String, Range)> {
    let (file, rows) = (&file.schema, file.contents.rows);
    let indexes = indexes_of(file)?;
    if let Some(named) = named_range_in(&indexes, file, rows) {
        return Some(named);
    }
    if file.fields().find(UNNAMED).is_some() || all.fields().find(UNNAMED).is_none() {
        return None;
    }
    let range = Range::of(&indexes[0], rows)?;
    (indexes_of(all)? == json!([UNNAMED])).then(|| (UNNAMED.into(), range))
}

/// Makes a `RangeIndex` of `all` rows that of the `first` of them. pandas passes over a range of
/// another length than its table.
pub(super) fn shorten_range(schema: &mut Schema, all: u64, first: u64) -> Option<()> {
    let mut metadata = metadata_of(schema).filter(|_| first < all)?;
    let index = metadata.get_mut("index_columns")?.get_mut(0)?;
    let Range { start, step, .. } = Range::of(index, all)?;
    *index.get_mut("stop")? = json!(start + step * first as i64);
    schema.metadata.insert(PANDAS, metadata.to_string());
    Some(())
}

/// The index alone, which spares building the description of every column.
fn indexes_of(schema: &Schema) -> Option<Value> {
    #[derive(Deserialize)]
    struct Description {
        index_columns: Value,
    }
    let description = serde_json::from_str::<Description>(schema.metadata().get(PANDAS)?);
    Some(description.ok()?.index_columns)
}

fn named_range_in(indexes: &Value, schema: &Schema, rows: u64) -> Option<(String, Range)> {
    let (name, range) = (indexes[0]["name"].as_str()?, Range::of(&indexes[0], rows)?);
    match schema.fields().find(name) {
        Some(_) => Some((UNNAMED.into(), range)),
        None => Some((name.into(), range)),
    }
}

/// Adds to the description in `own` what the description `all` says of the columns that it lacks. pandas
/// reads a whole directory by the description in its first file.
pub(super) fn describe_others(own: &mut Schema, all: &Value) -> Option<()> {
    let mut metadata = metadata_of(own).or_else(|| {
        let mut shared = all.as_object()?.clone();
        shared.extend(["columns", "index_columns"].map(|key| (key.to_owned(), json!([]))));
        Some(shared.into())
    })?;
    let entries = metadata.get_mut("columns")?.as_array_mut()?;
    let known = BTreeSet::from_iter(entries.iter().map(|entry| entry["field_name"].to_string()));
    let others = all["columns"].as_array()?.iter();
    let others = others.filter(|entry| !known.contains(&entry["field_name"].to_string()));
    let others = Vec::from_iter(others.cloned());
    if !others.is_empty() {
        entries.extend(others);
        own.metadata.insert(PANDAS, metadata.to_string());
    }
    Some(())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PandasNotes {
    /// What the descriptions agree on, beside their columns and index. `None` if no file has one.
    shared: Option<Map<String, Value>>,
    /// For each column, and each type that a file gives it, its entry. Null where entries conflict.
    entries: BTreeMap<String, BTreeMap<String, Value>>,
    /// Each different list of the columns that are an index. A named range counts as a column.
    indexes: BTreeSet<Vec<String>>,
    named_ranges: BTreeSet<String>,
    /// Whether some file has an unnamed range, and so no list among `indexes`.
    has_unnamed_range: bool,
    /// The unnamed ranges, if each starts where the one before it stops.
    range: Option<Range>,
    has_gaps: bool,
    /// Whether an unnamed range does more than count its file's rows.
    has_labels: bool,
}

impl PandasNotes {
    pub(super) fn of_schema(schema: &Schema, rows: u64) -> Self {
        let text = schema.metadata().get(PANDAS);
        let shared = text.and_then(|text| serde_json::from_str::<Map<_, _>>(text).ok());
        let mut notes = Self::default();
        let Some(mut shared) = shared else {
            notes.has_gaps = rows > 0;
            notes.indexes.extend((rows > 0).then(Vec::new));
            return notes;
        };
        let entries = shared.remove("columns").unwrap_or_default();
        let fields = BTreeMap::from_iter(schema.fields().iter().map(|f| (f.name().as_str(), f)));
        for entry in entries.as_array().into_iter().flatten() {
            if let Some(field) = entry["field_name"].as_str().and_then(|n| fields.get(n)) {
                notes.add_entry(field, entry.clone());
            }
        }
        let indexes = shared.remove("index_columns").unwrap_or_default();
        let stored = indexes.as_array().into_iter().flatten();
        let mut columns = Vec::from_iter(stored.filter_map(|i| Some(i.as_str()?.to_owned())));
        if let Some((name, _)) = named_range_in(&indexes, schema, rows) {
            let entry = json!({
                "name": indexes[0]["name"], "field_name": name,
                "pandas_type": "int64", "numpy_type": "int64", "metadata": null,
            });
            notes.add_entry(&Field::new(&name, DataType::Int64, true), entry);
            notes.has_gaps = true;
            notes.named_ranges.insert(name.clone());
            columns.push(name);
        } else if rows > 0 {
            notes.range = Range::of(&indexes[0], rows);
            notes.has_gaps = notes.range.is_none();
            notes.has_labels = notes.range.is_some_and(|r| (r.start, r.step) != (0, 1));
        }
        notes.has_unnamed_range = notes.range.is_some();
        (notes.indexes).extend((rows > 0 && !notes.has_unnamed_range).then_some(columns));
        notes.shared = Some(shared);
        notes
    }

    fn add_entry(&mut self, field: &Field, entry: Value) {
        let by_type = self.entries.entry(field.name().clone()).or_default();
        by_type.insert(type_name(field), entry);
    }

    pub(super) fn merge(&mut self, later: Self) {
        match (&mut self.shared, later.shared) {
            (Some(ours), Some(theirs)) => ours.retain(|key, value| {
                // Readers expect these, and any file's will do.
                ["creator", "pandas_version"].contains(&key.as_str())
                    || theirs.get(key) == Some(value)
            }),
            (ours, theirs) => *ours = ours.take().or(theirs),
        }
        for (name, by_type) in later.entries {
            let known = self.entries.entry(name).or_default();
            for (data_type, entry) in by_type {
                let merged = match known.remove(&data_type) {
                    Some(earlier) => merge_entries(earlier, entry),
                    None => entry,
                };
                known.insert(data_type, merged);
            }
        }
        self.indexes.extend(later.indexes);
        self.named_ranges.extend(later.named_ranges);
        self.has_unnamed_range |= later.has_unnamed_range;
        self.has_labels |= later.has_labels;
        self.has_gaps |= later.has_gaps;
        match (&mut self.range, later.range) {
            (Some(ours), Some(theirs)) => {
                self.has_gaps |= (ours.stop, ours.step) != (theirs.start, theirs.step);
                ours.stop = theirs.stop;
            }
            (ours, theirs) => *ours = ours.or(theirs),
        }
    }

    /// The columns that take the values of a range.
    pub(super) fn range_columns(&self) -> impl Iterator<Item = &str> {
        let unnamed = (self.has_unnamed_range && self.stores_unnamed()).then_some(UNNAMED);
        self.named_ranges.iter().map(String::as_str).chain(unnamed)
    }

    /// Whether the files that store an index all store one without a name, as after a filter.
    fn stores_unnamed(&self) -> bool {
        self.indexes.len() == 1 && self.indexes.iter().all(|columns| columns == &[UNNAMED])
    }

    /// The columns that are the index in every file, if the files agree.
    fn index(&self) -> Option<&[String]> {
        match Vec::from_iter(&self.indexes)[..] {
            [] => Some(&[]),
            [columns] if columns.is_empty() || !self.has_unnamed_range || self.stores_unnamed() => {
                Some(columns)
            }
            _ => None,
        }
    }

    /// Whether the labels of rows are gone, or an index has become a plain column.
    pub(super) fn loses_index(&self) -> bool {
        self.index().is_none() || (self.has_labels && self.has_gaps && !self.stores_unnamed())
    }

    /// The description of a table of these files that has `schema`.
    pub(super) fn describe(&self, schema: &Schema) -> Option<String> {
        let mut metadata = self.shared.clone()?;
        let entries = schema.fields().iter().filter_map(|field| {
            let by_type = self.entries.get(field.name())?;
            let exact = by_type
                .get(&type_name(field))
                .filter(|entry| entry.is_object());
            let mut widened = by_type.values().cloned();
            let widened =
                widened.find_map(|mut entry| widen_nullable(&mut entry, field).then_some(entry));
            let entry = [exact.cloned(), widened]
                .into_iter()
                .flatten()
                .reduce(merge_entries)?;
            // An index that has become a plain column is known by the name of that column.
            (!entry["name"].is_null() || self.index().is_some()).then_some(entry)
        });
        let mut entries = Vec::from_iter(entries);
        let mut indexes =
            Vec::from_iter(self.index().into_iter().flatten().map(|name| json!(name)));
        for name in &indexes {
            if !entries.iter().any(|entry| entry["field_name"] == *name) {
                entries.push(json!({
                    "name": name, "field_name": name,
                    "pandas_type": "object", "numpy_type": "object", "metadata": null,
                }));
            }
        }
        if let Some(Range { start, stop, step }) = self.range.filter(|_| !self.has_gaps) {
            indexes.push(json!({
                "kind": "range", "name": null, "start": start, "stop": stop, "step": step,
            }));
        }
        metadata.insert("columns".into(), entries.into());
        metadata.insert("index_columns".into(), indexes.into());
        metadata.entry("column_indexes").or_insert(json!([]));
        serde_json::to_string(&metadata).ok()
    }
}

/// The entry for a column of one Arrow type that two files describe.
fn merge_entries(a: Value, b: Value) -> Value {
    // An extension dtype such as `Int64` holds all that numpy's `int64` does, and nulls besides.
    let is_numpy = |entry: &Value| {
        entry["numpy_type"] == entry["pandas_type"] || entry["numpy_type"] == "object"
    };
    if a["pandas_type"] != b["pandas_type"] {
        Value::Null
    } else if a["numpy_type"] == b["numpy_type"] || is_numpy(&b) {
        a
    } else if is_numpy(&a) {
        b
    } else {
        // Of `Int64` and `int64[pyarrow]` either will do, but not by the order of the files.
        std::cmp::min_by_key(a, b, Value::to_string)
    }
}

/// A field's type as text, without what else is said of the fields inside it.
fn type_name(field: &Field) -> String {
    let mut blank = |_: &_| Ok(Field::new("", DataType::Null, true).into());
    let outer = map_children(field.data_type(), &mut blank).expect("the closure cannot fail");
    let inside = Vec::from_iter(children(field.data_type()).iter().map(|f| type_name(f)));
    format!("{:?} {outer} {inside:?}", field.extension_type_name())
}
