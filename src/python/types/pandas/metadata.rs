//! A frame's columns as `to_parquet` names and orders them, and the `pandas` metadata with which
//! `read_parquet` puts them together again.

use arrow_schema::DataType;
use serde_json::{Value as Json, json};

use super::arrow::type_name;
use super::column::{Column, Labels, Table, range_at};
use super::labels::text;
use crate::pickle::Value;
use crate::python::lowered::{Meter, derive};
use crate::python::types::table::unique;
use crate::tensor::DType;

impl<'g> Table<'g> {
    pub(in crate::python) fn len(&self) -> usize {
        self.index.len()
    }

    /// The named columns, and the metadata. `owner` is the value that the table was read from.
    pub(in crate::python) fn into_columns(
        self,
        owner: Value<'g>,
        meter: &mut Meter,
    ) -> Option<(Vec<(String, Column<'g>)>, String)> {
        let (labels, column_indexes) = match &self.labels {
            Labels::Series(name) if name.is_none() => (vec!["value".to_owned()], Vec::new()),
            Labels::Series(name) => (vec![text(*name, meter)?], Vec::new()),
            Labels::Frame(labels) => {
                let (graph, _) = derive(owner.graph(), meter, |out| labels.lower(out))?;
                let levels = labels.levels.iter().map(|(name, level)| {
                    let name = name_json(*name, meter)?;
                    Some(entry(name.clone(), name, level.label_types()))
                });
                let levels = levels.collect::<Option<_>>()?;
                (labels.texts(graph.root(), meter)?, levels)
            }
        };
        let mut index_columns = Vec::new();
        let mut names = Vec::from_iter(labels.iter().map(|label| json!(label)));
        let (mut field_names, mut columns, count) = (labels.clone(), self.columns, labels.len());
        for (position, (name, level)) in self.index.levels.into_iter().enumerate() {
            if let Column::Range { start, step, len } = level {
                let (name, stop) = (
                    name_json(name, meter)?,
                    range_at(start, step, len.saturating_sub(1))
                        + step.signum() * len.min(1) as i64,
                );
                index_columns.push(json!({"kind": "range", "name": name, "start": start, "stop": stop, "step": step}));
                continue;
            }
            let own = name
                .as_str()
                .filter(|name| !labels.iter().any(|label| label == name));
            field_names
                .push(own.map_or_else(|| format!("__index_level_{position}__"), String::from));
            names.push(name_json(name, meter)?);
            columns.push(level);
        }
        let field_names = unique(field_names);
        index_columns.extend(field_names[count..].iter().map(|name| json!(name)));
        let entries = names.into_iter().zip(&field_names).zip(&columns);
        let entries = entries
            .map(|((name, field_name), column)| entry(name, json!(field_name), column.types()));
        let metadata = json!({
            "index_columns": index_columns,
            "column_indexes": column_indexes,
            "columns": Vec::from_iter(entries),
            "creator": {"library": "arrow-pickle", "version": env!("CARGO_PKG_VERSION")},
            "pandas_version": "",
        });
        Some((
            field_names.into_iter().zip(columns).collect(),
            metadata.to_string(),
        ))
    }
}

fn name_json(name: Value<'_>, meter: &mut Meter) -> Option<Json> {
    match name.as_i64() {
        Some(int) => Some(int.into()),
        None if name.is_none() => Some(Json::Null),
        None => text(name, meter).map(Json::from),
    }
}

/// The `pandas_type`, the `numpy_type` and the `metadata` of a column.
type Types = (String, String, Json);

fn entry(name: Json, field_name: Json, (pandas_type, numpy_type, metadata): Types) -> Json {
    json!({"name": name, "field_name": field_name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": metadata})
}

impl Column<'_> {
    fn types(&self) -> Types {
        let both = |name: String| (name.clone(), name, Json::Null);
        let object = |dtype: String| ("object".to_owned(), dtype, Json::Null);
        match self {
            Self::Range { .. } => both("int64".to_owned()),
            Self::Numbers(values) if values.dtype().is_complex() => object("object".to_owned()),
            Self::Numbers(values) | Self::Sparse { values, .. } => both(values.dtype().to_string()),
            Self::Masked { values, .. } => {
                let name = values.dtype().to_string();
                let dtype = match values.dtype() {
                    DType::Bool => "boolean".to_owned(),
                    _ => name
                        .replace("uint", "UInt")
                        .replace("int", "Int")
                        .replace("float", "Float"),
                };
                (name, dtype, Json::Null)
            }
            Self::Objects(_) => object("object".to_owned()),
            Self::Strings {
                missing_is_nan: true,
                ..
            }
            | Self::Strings {
                storage: "pyarrow_numpy",
                ..
            } => object("str".to_owned()),
            Self::Strings { .. } => object("string".to_owned()),
            Self::Times(times) => match times.data_type() {
                DataType::Timestamp(_, Some(zone)) => (
                    "datetimetz".to_owned(),
                    times.dtype_name(),
                    json!({"timezone": *zone}),
                ),
                DataType::Timestamp(..) => ("datetime".to_owned(), times.dtype_name(), Json::Null),
                _ => object(times.dtype_name()),
            },
            Self::Periods { frequency, .. } => object(format!("period[{frequency}]")),
            Self::Intervals { left, closed, .. } => object(match left.types() {
                (_, subtype, ref metadata) if let Some(zone) = metadata["timezone"].as_str() => {
                    format!(
                        "interval[{}, {zone}], {closed}]",
                        subtype.trim_end_matches(']')
                    )
                }
                (_, subtype, _) => format!("interval[{subtype}, {closed}]"),
            }),
            Self::Categorical {
                codes,
                categories,
                is_ordered,
            } => match self.field() {
                Some(field) if matches!(field.data_type(), DataType::Dictionary(..)) => {
                    let metadata =
                        json!({"num_categories": categories.len(), "ordered": is_ordered});
                    (
                        "categorical".to_owned(),
                        codes.dtype().to_string(),
                        metadata,
                    )
                }
                _ => categories.values().types(),
            },
            Self::Level { values, .. } => values.types(),
            // pandas cannot read the name of a type that has children.
            Self::Arrow(column) => object(
                type_name(column.field.data_type())
                    .map_or("object".to_owned(), |name| format!("{name}[pyarrow]")),
            ),
        }
    }

    /// As [`types`](Self::types), for labels. pyarrow casts their text back, which works for only some types.
    fn label_types(&self) -> Types {
        let text = |dtype: &str| {
            (
                "unicode".to_owned(),
                dtype.to_owned(),
                json!({"encoding": "UTF-8"}),
            )
        };
        match self {
            Self::Level { values, .. } => values.label_types(),
            Self::Range { .. } => self.types(),
            Self::Numbers(values) if values.dtype().is_integer() || values.dtype().is_float() => {
                self.types()
            }
            Self::Times(times) if !times.is_duration => self.types(),
            Self::Strings { .. } => text(&self.types().1),
            _ => text("object"),
        }
    }
}
