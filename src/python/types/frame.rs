//! A whole frame of pandas, pyarrow or Polars as Arrow columns, without the Python values that lowering would make.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::Field;

use super::pandas::{Column, Reader};
use super::polars;
use super::pyarrow::Table;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::lowered::Meter;
use crate::python::reduction::Reduction;

/// Named columns of one length.
pub(crate) struct Frame<'g> {
    class: &'static str,
    len: usize,
    columns: Vec<(String, Column<'g>)>,
    metadata: HashMap<String, String>,
    input: Option<Buffer>,
}

/// One column of a [`Frame`].
#[derive(Clone, Copy)]
pub(crate) struct FrameColumn<'a, 'g> {
    name: &'a str,
    column: &'a Column<'g>,
    input: Option<&'a Buffer>,
}

/// Some rows of a column.
pub(crate) enum Cells<'g> {
    Arrow(ArrayRef),
    /// As pandas has them, with its markers for missing values.
    Objects(Vec<Value<'g>>),
}

/// The frame, if `value` is a DataFrame, a Series, an Arrow table or a batch, all of whose parts are known.
///
/// `input` owns the bytes that the graph was decoded from. Arrays borrow from it where those are dense and aligned.
pub(crate) fn frame_of<'g>(value: Value<'g>, input: Option<&Buffer>) -> Option<Frame<'g>> {
    let call = Reduction::of(value.as_object()?);
    let meter = &mut Meter::new(Budget::of(value));
    let class = match call.callable.as_global()?.parts() {
        ("pandas" | "pandas.core.frame", "DataFrame") => "pandas.DataFrame",
        ("pandas" | "pandas.core.series", "Series") => "pandas.Series",
        ("polars" | "polars.dataframe.frame", "DataFrame") => "polars.DataFrame",
        ("polars" | "polars.series.series", "Series") => "polars.Series",
        _ => Table::class_of(value)?,
    };
    let frame = |len, columns, metadata| Frame {
        class,
        len,
        columns,
        metadata,
        input: input.cloned(),
    };
    if class.starts_with("pandas") {
        let table = Reader::new(meter, input).table(value)?;
        let (len, (columns, metadata)) = (table.len(), table.into_columns(value, meter)?);
        return Some(frame(
            len,
            columns,
            [("pandas".to_owned(), metadata)].into(),
        ));
    }
    let table = match class.starts_with("polars") {
        true => polars::read(&call, input, meter)?,
        false => Table::read(value, input, meter)?,
    };
    let (len, mut names) = (table.len(), table.names());
    if class == "polars.Series" && names == [""] {
        names[0] = "value".to_owned();
    }
    let metadata = table
        .metadata
        .iter()
        .map(|(key, text)| (key.clone(), text.clone()))
        .collect();
    Some(frame(
        len,
        names
            .into_iter()
            .zip(table.columns.into_iter().map(Column::Arrow))
            .collect(),
        metadata,
    ))
}

impl<'g> Frame<'g> {
    /// The public name of the class.
    pub(crate) fn class(&self) -> &'static str {
        self.class
    }

    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The data and then the levels of the index, as `to_parquet` has them. Their names differ.
    pub(crate) fn columns(&self) -> Vec<FrameColumn<'_, 'g>> {
        let input = self.input.as_ref();
        (self.columns.iter())
            .map(|(name, column)| FrameColumn {
                name,
                column,
                input,
            })
            .collect()
    }

    /// The keys for the schema.
    pub(crate) fn metadata(&self) -> HashMap<String, String> {
        self.metadata.clone()
    }
}

impl<'g> FrameColumn<'_, 'g> {
    pub(crate) fn name(&self) -> &str {
        self.name
    }

    /// Whether the rows are codes, so that any few of them cost as much as all the values that those stand for.
    pub(crate) fn is_coded(&self) -> bool {
        matches!(
            self.column,
            Column::Categorical { .. } | Column::Level { .. }
        )
    }

    /// `None` for a column of Python objects.
    pub(crate) fn field(&self) -> Option<Field> {
        Some(self.column.field()?.with_name(self.name))
    }

    /// The values in `rows`, which must be rows of the frame.
    pub(crate) fn cells(&self, rows: Range<usize>) -> Result<Cells<'g>> {
        (self.column.cells(rows, self.input)).map_err(|error| error.in_column(self.name))
    }
}
