//! The rows of a DataFrame, a Series or an Arrow table.
//!
//! The graph stays, and each batch is made from it, so numeric blocks are never copied whole.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::cells::Cells;
use super::values::{OwnedGraph, write_cell};
use crate::PickledObjectType;
use crate::error::{Error, Result};
use crate::io::read::BATCH_ROWS;
use crate::limits::Budget;
use crate::pickle::{Kind, Value};
use crate::python::types::frame::{self, Frame, FrameColumn, frame_of};
use crate::python::{Data, Leaf};

self_cell::self_cell!(
    struct OwnedFrame {
        owner: Arc<OwnedGraph>,
        #[not_covariant]
        dependent: Frame,
    }
);

pub(super) struct FrameRows {
    frame: OwnedFrame,
    pub(super) schema: SchemaRef,
    pub(super) rows: usize,
    /// About how many bytes the rows have in batches.
    pub(super) bytes: usize,
    /// The columns of codes, which are made once, since each batch would need all their values.
    whole: Vec<Option<ArrayRef>>,
}

impl FrameRows {
    /// `None` unless the value that `find` gives for the root of `graph` is a frame.
    pub(super) fn new(
        graph: &Arc<OwnedGraph>,
        find: impl for<'g> FnOnce(Value<'g>) -> Option<Value<'g>>,
        budget: &mut Budget,
    ) -> Result<Option<Self>> {
        let Ok(frame) = OwnedFrame::try_new(graph.clone(), |graph| {
            let value = find(graph.borrow_dependent().root());
            value
                .and_then(|value| frame_of(value, Some(graph.borrow_owner().buffer())))
                .ok_or(())
        }) else {
            return Ok(None);
        };
        let (mut fields, mut whole) = (Vec::new(), Vec::new());
        let (rows, metadata, text_bytes) = frame.with_dependent(|_, frame| {
            let (rows, columns, mut text_bytes) = (frame.len(), frame.columns(), 0);
            // Rows without columns, and those of a sparse column, cost the file nothing.
            budget.spend((rows as u64).saturating_mul(columns.len().max(1) as u64 * 8))?;
            for column in columns {
                let field = column.field();
                let is_made_once = field.is_some() && column.is_coded();
                whole.push(
                    match is_made_once.then(|| column.cells(0..rows)).transpose()? {
                        Some(frame::Cells::Arrow(array)) => Some(array),
                        _ => None,
                    },
                );
                let text = match field {
                    None => text_len(column, rows)?,
                    Some(_) => None,
                };
                budget
                    .spend(text.unwrap_or(0))
                    .map_err(|error| error.in_column(column.name()))?;
                text_bytes += text.unwrap_or(0) as usize;
                fields.push(field.unwrap_or_else(|| match text.map(i32::try_from) {
                    Some(Ok(_)) => Field::new(column.name(), DataType::Utf8, true),
                    Some(Err(_)) => Field::new(column.name(), DataType::LargeUtf8, true),
                    None => PickledObjectType::field(column.name()),
                }));
            }
            Ok::<_, Error>((rows, frame.metadata(), text_bytes))
        })?;
        let stored = graph.borrow_owner().len() - graph.borrow_dependent().trailing_bytes().len();
        Ok(Some(Self {
            frame,
            schema: Arc::new(Schema::new_with_metadata(fields, metadata)),
            rows,
            bytes: stored.max(text_bytes),
            whole,
        }))
    }

    pub(super) fn footprint(&self) -> usize {
        let graph = self.frame.borrow_owner();
        let whole = self
            .whole
            .iter()
            .flatten()
            .map(|array| array.get_buffer_memory_size());
        graph.borrow_owner().footprint()
            + graph.borrow_dependent().footprint()
            + whole.sum::<usize>()
    }

    /// Some rows of the columns at these positions.
    pub(super) fn slice(
        &self,
        columns: &[usize],
        rows: Range<usize>,
        budget: &mut Budget,
    ) -> Result<Vec<ArrayRef>> {
        self.frame.with_dependent(|graph, frame| {
            (graph.borrow_owner()).note_read(rows.len() * (self.bytes / self.rows.max(1) + 1));
            let all = frame.columns();
            let array = |&index: &usize| {
                if let Some(whole) = &self.whole[index] {
                    return graph
                        .borrow_owner()
                        .detached(whole.slice(rows.start, rows.len()));
                }
                let values = match all[index].cells(rows.clone())? {
                    frame::Cells::Arrow(array) => return graph.borrow_owner().detached(array),
                    frame::Cells::Objects(values) => values,
                };
                let texts = values.iter().map(Value::as_str);
                Ok(match self.schema.field(index).data_type() {
                    DataType::Utf8 => Arc::new(StringArray::from_iter(texts)) as ArrayRef,
                    DataType::LargeUtf8 => Arc::new(LargeStringArray::from_iter(texts)),
                    _ => cells(&values, budget).map_err(|error| {
                        error
                            .after_rows(rows.start as u64)
                            .in_column(all[index].name())
                    })?,
                })
            };
            columns.iter().map(array).collect()
        })
    }
}

/// The bytes of all texts in a column of objects, if it has some and all else in it is missing.
fn text_len(column: FrameColumn<'_, '_>, rows: usize) -> Result<Option<u64>> {
    let mut len = None;
    for start in (0..rows).step_by(BATCH_ROWS) {
        let frame::Cells::Objects(values) = column.cells(start..rows.min(start + BATCH_ROWS))?
        else {
            return Ok(None);
        };
        for value in values {
            match value.as_str() {
                Some(text) => *len.get_or_insert(0) += text.len() as u64,
                None if is_missing(value) => {}
                None => return Ok(None),
            }
        }
    }
    Ok(len)
}

/// Whether pandas takes a value among objects for a missing one.
fn is_missing(value: Value<'_>) -> bool {
    let may_be_marker =
        |name: &str| name.starts_with("pandas._libs.missing") || name.ends_with("nattype");
    let is_marker = || matches!(value.data(), Data::Leaf(Leaf::Missing(_)));
    match value.kind() {
        Kind::None => true,
        Kind::Float(float) => float.is_nan(),
        Kind::Global(_) => is_marker(),
        // Recognising any other object can take long.
        Kind::Object(object) => match object.callable().as_global() {
            Some(function) if may_be_marker(function.module()) => is_marker(),
            Some(function) if function.name() == "scalar" => match value.data() {
                Data::Leaf(Leaf::Packed(scalar)) => {
                    matches!(scalar.item(), Some(crate::tensor::Scalar::Float(float)) if float.is_nan())
                }
                _ => false,
            },
            _ => false,
        },
        _ => false,
    }
}

fn cells(values: &[Value<'_>], budget: &mut Budget) -> Result<ArrayRef> {
    let mut cells = Cells::with_capacity(0);
    for (row, &value) in values.iter().enumerate() {
        match is_missing(value) {
            true => cells.push(None),
            false => (cells.push_pickle(budget, |writer| write_cell(writer, value)))
                .map_err(|e| e.at_row(row))?,
        }
    }
    Ok(cells.finish())
}
