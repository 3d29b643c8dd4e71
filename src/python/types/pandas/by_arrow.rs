//! A large frame in parts that Python puts together a column at a time, and not a row at a time.

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Schema};

use super::Reader;
use super::column::{Column, Labels};
use crate::limits::Budget;
use crate::pickle::{Value, Writer};
use crate::python::lowered::{Meter, derive};
use crate::python::types::frame::Cells;

/// A frame with fewer values is quick enough by way of its rows.
const LEAST_VALUES: usize = 50_000;

/// What `to_pandas` makes a DataFrame of, and what has to be put into that afterwards.
#[derive(Debug)]
pub struct FrameParts<'g> {
    /// A copy of the columns, with pandas' metadata. Those of objects are null.
    pub batch: RecordBatch,
    /// The position in the batch and the values of each column of objects.
    pub objects: Vec<(usize, Vec<Value<'g>>)>,
    /// The name, if the frame stands for a Series.
    pub series_name: Option<Value<'g>>,
    /// The `freq` of the index, as a [`Rebuild`](crate::python::Rebuild)'s pickle without parts.
    pub frequency: Option<Vec<u8>>,
}

impl<'g> FrameParts<'g> {
    /// `None` unless `value` is a large DataFrame or Series whose dtypes and labels Arrow keeps.
    pub fn of(value: Value<'g>) -> Option<Self> {
        let ("pandas" | "pandas.core.frame" | "pandas.core.series", "DataFrame" | "Series") =
            crate::python::reduction::Reduction::of(value.as_object()?)
                .callable
                .as_global()?
                .parts()
        else {
            return None;
        };
        let meter = &mut Meter::new(Budget::of(value));
        let table = Reader::new(meter, None).table(value)?;
        let (levels, rows) = (&table.index.levels, table.len());
        let series_name = match &table.labels {
            Labels::Series(name) => Some(*name),
            Labels::Frame(labels) => {
                let is_plain = !labels.is_multi && is_text_or_none(labels.levels[0].0);
                (is_plain && labels.values().are_plain_labels()).then_some(None)?
            }
        };
        let is_kept = table.columns.iter().all(Column::survives_arrow)
            && (levels.len() > 1) == table.index.is_multi
            && (levels.iter())
                .all(|(name, level)| is_text_or_none(*name) && level.survives_arrow());
        if !is_kept || rows.saturating_mul(table.columns.len()) < LEAST_VALUES {
            return None;
        }
        let frequency = match table.index.values() {
            Column::Times(times) if let Some(offset) = times.frequency => {
                Some(offset_pickle(offset, meter)?)
            }
            _ => None,
        };
        let (columns, metadata) = table.into_columns(value, meter)?;
        // Columns can share their values.
        (Budget::of(value).spend((rows as u64).saturating_mul(8 * columns.len() as u64))).ok()?;
        let (mut fields, mut arrays, mut objects) = (Vec::new(), Vec::new(), Vec::new());
        for (position, (name, column)) in columns.into_iter().enumerate() {
            let field = column
                .field()
                .unwrap_or(Field::new("", DataType::Null, true));
            fields.push(field.with_name(name));
            arrays.push(match column.cells(0..rows, None).ok()? {
                Cells::Arrow(array) => array,
                Cells::Objects(values) => {
                    objects.push((position, values));
                    Arc::new(NullArray::new(rows)) as ArrayRef
                }
            });
        }
        let mut schema = Schema::new(fields);
        schema.metadata.insert("pandas", metadata);
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Some(Self {
            batch: RecordBatch::try_new_with_options(schema.into(), arrays, &options).ok()?,
            objects,
            series_name,
            frequency,
        })
    }
}

fn offset_pickle(offset: Value<'_>, meter: &mut Meter) -> Option<Vec<u8>> {
    let (_, recipe) = derive(offset.graph(), meter, |out| {
        out.w.none();
        super::recipes::offset(offset, out)
    })?;
    let (mut pickle, budget) = (Vec::new(), &mut Budget::of(offset));
    // The recipe of an offset has no holes to fill.
    let write =
        |w: &mut Writer<'_>| recipe.write_with(w, offset.none(), budget, &mut |_, _| Ok(()));
    Writer::pickle(&mut pickle, write).ok().map(|()| pickle)
}

fn is_text_or_none(name: Value<'_>) -> bool {
    name.is_none() || name.as_str().is_some()
}

impl Column<'_> {
    fn survives_arrow(&self) -> bool {
        match self {
            Self::Numbers(numbers) => !numbers.dtype().is_complex(),
            Self::Range { .. } | Self::Masked { .. } | Self::Objects(_) | Self::Times(_) => true,
            Self::Strings { values, .. } => match &**values {
                // Arrow has no text with a lone surrogate.
                Self::Objects(objects) => (0..objects.len).all(|row| {
                    !matches!(
                        objects.get(row).kind(),
                        crate::pickle::Kind::SurrogateStr(_)
                    )
                }),
                _ => true,
            },
            Self::Categorical { categories, .. } => categories.values().are_plain_labels(),
            Self::Level { codes, values } => {
                values.survives_arrow()
                    && !matches!(**values, Self::Categorical { .. })
                    && (0..codes.len()).all(|row| super::column::code_at(codes, row).is_some())
            }
            Self::Arrow(column) => super::arrow::type_name(column.field.data_type()).is_some(),
            Self::Periods { .. } | Self::Intervals { .. } | Self::Sparse { .. } => false,
        }
    }

    /// Whether these are integers or texts.
    fn are_plain_labels(&self) -> bool {
        match self {
            Self::Range { .. } => true,
            Self::Numbers(numbers) => numbers.dtype().is_integer(),
            Self::Objects(objects) => {
                (0..objects.len).all(|row| objects.get(row).as_str().is_some())
            }
            Self::Strings { values, .. } => {
                matches!(**values, Self::Arrow(_)) || values.are_plain_labels()
            }
            _ => false,
        }
    }
}
