//! Rows that a query makes from datasets, with what the query engine loses put back: the metadata of
//! the schema, and the order of categories.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema, SchemaRef};
use serde_json::Value;

use super::ORDER_KEY;
use crate::column::nested::{batch_of, rewrite_column};
use crate::column::schema_metadata::{PANDAS, drop_stale_metadata};
use crate::error::Result;
use crate::io::fields::{edit_metadata, is_dictionary, map_fields};
use crate::io::{Dataset, with_categories};
use crate::unpack::{LossKind, Report};

/// The datasets that a query reads.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    datasets: Vec<Dataset>,
    /// Each column that has an ordered dictionary, with the categories of each of its dictionaries.
    ordered: Vec<(FieldRef, Vec<Option<ArrayRef>>)>,
}

/// The form in which the result of one query is written.
pub(crate) struct Derived {
    pub(crate) schema: SchemaRef,
    /// What the result does not have of the columns that it takes from the datasets.
    pub(crate) report: Report,
    categories: Vec<Vec<Option<ArrayRef>>>,
}

impl Sources {
    /// Adds a dataset, and marks those of its `fields` that have to be found again in a result.
    pub(crate) fn add(&mut self, dataset: &Dataset, fields: &mut [FieldRef]) {
        let (schema, categories) = (dataset.schema(), dataset.ordered_categories());
        for ((field, original), categories) in
            fields.iter_mut().zip(schema.fields()).zip(categories)
        {
            if categories.iter().any(Option::is_some) {
                let number = self.ordered.len().to_string();
                let mark = |metadata: &mut Metadata| drop(metadata.insert(ORDER_KEY, number));
                *field = edit_metadata(Field::clone(field), mark).into();
                self.ordered.push((original.clone(), categories));
            }
        }
        self.datasets.push(dataset.clone());
    }

    /// How to write a result that has these `fields`.
    pub(crate) fn derive(&self, fields: &[FieldRef]) -> Result<Derived> {
        let categories = Vec::from_iter(fields.iter().map(|field| {
            let number = field.metadata().get(ORDER_KEY).and_then(|n| n.parse().ok());
            let source = number.and_then(|number: usize| self.ordered.get(number));
            let source = source.filter(|(source, _)| source.data_type() == field.data_type());
            source.map_or(Vec::new(), |(_, categories)| categories.clone())
        }));
        let mut remaining = Vec::from_iter(categories.iter().map(|column| column.iter()));
        let mut schema = map_fields(&Schema::new(fields), |place, field| {
            let field = edit_metadata(field, |metadata| drop(metadata.remove(ORDER_KEY)));
            match field.data_type() {
                DataType::Dictionary(..) => {
                    let is_known = remaining[place.column].next().is_some_and(Option::is_some);
                    field.with_dict_is_ordered(is_known)
                }
                _ => field,
            }
        });
        let report = self.add_metadata(&mut schema)?;
        Ok(Derived {
            schema: Arc::new(schema),
            report,
            categories,
        })
    }

    /// Gives `schema` the metadata of the datasets of which it has a column, where they agree.
    fn add_metadata(&self, schema: &mut Schema) -> Result<Report> {
        let (mut report, mut disputed) = (Report::default(), Vec::new());
        for dataset in &self.datasets {
            let source = dataset.schema();
            let columns = schema.fields().iter();
            let columns = columns.filter_map(|field| source.index_of(field.name()).ok());
            let columns = Vec::from_iter(columns);
            if columns.is_empty() {
                continue;
            }
            report.merge(dataset.project(&columns)?.report());
            let described = Schema::new(schema.fields().clone());
            let described = described.with_metadata(source.metadata().clone());
            let mut metadata = drop_stale_metadata(described, &source).metadata;
            drop_ranges(&mut metadata, &mut report);
            for (key, value) in metadata {
                let known = schema.metadata.insert(key.clone(), value.clone());
                disputed.extend(known.filter(|known| *known != value).map(|_| key));
            }
        }
        for key in disputed {
            schema.metadata.remove(&key);
            report.note(LossKind::Metadata, &format!("@{key}"), 1);
        }
        Ok(report)
    }
}

/// A query does not keep the order of rows, on which a pandas `RangeIndex` depends.
fn drop_ranges(metadata: &mut Metadata, report: &mut Report) {
    let text = metadata.get(PANDAS);
    let Some(mut pandas) = text.and_then(|text| serde_json::from_str::<Value>(text).ok()) else {
        return;
    };
    let Some(indexes) = pandas
        .get_mut("index_columns")
        .and_then(Value::as_array_mut)
    else {
        return;
    };
    for range in indexes.extract_if(.., |index| index.is_object()) {
        let has_labels = !range["name"].is_null() || range["start"] != 0 || range["step"] != 1;
        report.note(
            LossKind::Metadata,
            "@pandas.index_columns",
            has_labels.into(),
        );
    }
    metadata.insert(PANDAS, pandas.to_string());
}

impl Derived {
    /// A batch of the result, in the [`schema`](Self::schema).
    pub(crate) fn batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns = columns
            .zip(&self.categories)
            .map(|((field, array), categories)| {
                let mut categories = categories.iter();
                let restored =
                    rewrite_column(field, array, &is_dictionary, &mut |_, field, array| {
                        Ok(match categories.next() {
                            Some(Some(categories)) => {
                                (field.clone(), with_categories(array, categories)?)
                            }
                            _ => (field.clone(), array.clone()),
                        })
                    });
                Ok(restored?.1)
            });
        let columns = columns.collect::<Result<_>>()?;
        batch_of(self.schema.clone(), columns, batch.num_rows())
    }
}
