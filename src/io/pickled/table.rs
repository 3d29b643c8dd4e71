//! The rows of one value.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};

use super::array::ArrayColumn;
use super::cells::Cells;
use super::frame::FrameRows;
use super::values::{Decoded, write_cell};
use crate::PickledObjectType;
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::store::Whole;
use crate::limits::Budget;
use crate::pickle::{Collection, Value};
use crate::python::{Data, Elements, ObjectElements};
use crate::tensor::DType;
use crate::unpack::ValuePath;
use crate::unpack::item::Part;

/// The column of a file that is not a table.
pub(super) const OBJECTS: &str = "obj";

pub(super) struct Table {
    pub(super) schema: SchemaRef,
    pub(super) rows: usize,
    columns: Columns,
}

enum Columns {
    Cells(ArrayRef),
    /// One cell, which is the file's own pickle.
    Pickle(Whole),
    Array(Box<ArrayColumn>),
    Frame(FrameRows),
}

pub(super) fn object_schema() -> SchemaRef {
    Arc::new(Schema::new([Arc::new(PickledObjectType::field(OBJECTS))]))
}

impl Table {
    fn new(schema: SchemaRef, rows: usize, columns: Columns) -> Self {
        Self {
            schema,
            rows,
            columns,
        }
    }

    pub(super) fn of_cells(cells: ArrayRef) -> Self {
        Self::new(object_schema(), cells.len(), Columns::Cells(cells))
    }

    /// The rows of a value, or of its part at `path`. The empty path makes it one row.
    pub(super) fn of(
        value: &Decoded<'_>,
        path: Option<&ValuePath>,
        budget: &mut Budget,
    ) -> Result<Self> {
        let whole = ValuePath::new();
        let (to_part, is_one_row) = (path.unwrap_or(&whole), path == Some(&whole));
        let part = follow(to_part, value.root)?;
        let mut rows = || {
            if !is_one_row
                && let Some(graph) = value.graph
                && let Some(frame) =
                    FrameRows::new(graph, |root| follow(to_part, root).ok(), budget)?
            {
                return Ok(Self::new(
                    frame.schema.clone(),
                    frame.rows,
                    Columns::Frame(frame),
                ));
            }
            if !is_one_row
                && let Some(table) = Self::of_parts(part, path.is_some(), value.stores, budget)?
            {
                return Ok(table);
            }
            match value.pickle.clone().filter(|_| to_part.is_empty()) {
                Some(pickle) => Ok(Self::new(object_schema(), 1, Columns::Pickle(pickle))),
                None => Self::of_values([part], budget),
            }
        };
        rows().map_err(|error| to_part.locate(error))
    }

    /// `None` if the value is one row. A set or a deque has rows only if it `is_asked_for`.
    fn of_parts(
        value: Value<'_>,
        is_asked_for: bool,
        stores: &[Whole],
        budget: &mut Budget,
    ) -> Result<Option<Self>> {
        let table = match value.data() {
            Data::List(list) if is_asked_for || value.as_sequence().is_some() => {
                Self::of_values(list.items(), budget)?
            }
            Data::Tensor(array) if array.mask().is_none() => match array.elements() {
                Elements::Tensor(tensor) if !tensor.shape().is_empty() => {
                    let column = ArrayColumn::new(OBJECTS, tensor, stores, budget)?;
                    let schema = Schema::new([Arc::new(column.field.clone())]);
                    Self::new(
                        schema.into(),
                        tensor.shape()[0],
                        Columns::Array(column.into()),
                    )
                }
                Elements::Objects(objects) if objects.shape().len() == 1 => {
                    Self::of_objects(objects, budget)?
                }
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        Ok(Some(table))
    }

    fn of_values<'g>(
        values: impl IntoIterator<Item = Value<'g>>,
        budget: &mut Budget,
    ) -> Result<Self> {
        let mut cells = Cells::with_capacity(0);
        for (row, value) in values.into_iter().enumerate() {
            let written = cells.push_pickle(budget, |writer| write_cell(writer, value));
            written.map_err(|error| error.at_row(row))?;
        }
        Ok(Self::of_cells(cells.finish()))
    }

    /// A record is pickled as a tuple, and its row has the names of the fields as well.
    fn of_objects(objects: &ObjectElements<'_>, budget: &mut Budget) -> Result<Self> {
        let values = (0..objects.values().len()).filter_map(|index| objects.get(index));
        let DType::Record(record) = objects.dtype() else {
            return Self::of_values(values, budget);
        };
        let mut cells = Cells::with_capacity(0);
        for (row, value) in values.enumerate() {
            let fields = value
                .as_tuple()
                .filter(|tuple| tuple.len() == record.fields().len());
            let fields = fields.ok_or_else(|| {
                Error::malformed("a record is not a tuple of its fields").at_row(row)
            })?;
            // Fields can share one large value, so each pays before the next is written.
            let mut within = budget.clone();
            let written = cells.push_pickle(budget, |writer| {
                writer.begin(Collection::Dict);
                for (field, value) in record.fields().iter().zip(fields) {
                    let before = writer.buffer().len();
                    writer.str(field.name());
                    write_cell(writer, value)?;
                    within.spend((writer.buffer().len() - before) as u64)?;
                }
                writer.end(Collection::Dict);
                Ok(())
            });
            written.map_err(|error| error.at_row(row))?;
        }
        Ok(Self::of_cells(cells.finish()))
    }

    /// The memory that the table keeps.
    pub(super) fn footprint(&self) -> usize {
        match &self.columns {
            Columns::Cells(cells) => cells.get_buffer_memory_size(),
            Columns::Pickle(pickle) => pickle.footprint(),
            Columns::Array(array) => array.footprint(),
            Columns::Frame(frame) => frame.footprint(),
        }
    }

    /// About how many bytes all rows have in batches.
    pub(super) fn bytes(&self) -> usize {
        match &self.columns {
            Columns::Cells(cells) => cells.to_data().get_slice_memory_size().unwrap_or(0),
            Columns::Pickle(pickle) => pickle.len(),
            Columns::Array(array) => array.row_bytes().saturating_mul(self.rows),
            Columns::Frame(frame) => frame.bytes,
        }
    }

    /// Some rows of the columns at these positions, of which `schema` is the schema.
    pub(super) fn slice(
        &self,
        schema: &SchemaRef,
        columns: &[usize],
        rows: Range<usize>,
        budget: &mut Budget,
    ) -> Result<RecordBatch> {
        let arrays = match &self.columns {
            _ if columns.is_empty() => Vec::new(),
            Columns::Cells(cells) => vec![cells.slice(rows.start, rows.len())],
            Columns::Pickle(pickle) => {
                vec![pickle.detached(Cells::single(pickle.buffer().clone()))?]
            }
            Columns::Array(array) => vec![array.slice(rows.clone())?],
            Columns::Frame(frame) => frame.slice(columns, rows.clone(), budget)?,
        };
        batch_of(schema.clone(), arrays, rows.len())
    }
}

/// The part of `root` at `path`. The error for a wrong step tells what is there to choose from.
fn follow<'g>(path: &ValuePath, root: Value<'g>) -> Result<Value<'g>> {
    if path.is_empty() {
        return Ok(root);
    }
    // `numpy.save` puts a dict into an array without axes.
    let root = match root.data() {
        Data::Tensor(ref array)
            if let (Elements::Objects(objects), []) = (array.elements(), array.shape()) =>
        {
            objects.get(0).unwrap_or(root)
        }
        _ => root,
    };
    let value_at = |path: &ValuePath| {
        path.follow(root, |part| match part {
            Part::Value(value) => Some(value),
            Part::Item(_) => None,
        })
    };
    let cause = match value_at(path) {
        Some(Some(value)) => return Ok(value),
        Some(None) => "it leads inside an array or a scalar".to_owned(),
        None => {
            let mut starts = (1..path.keys().count())
                .rev()
                .map(|steps| path.first(steps));
            let reached = starts.find_map(|start| Some((value_at(&start)??, start.to_string())));
            let (value, place) = reached.unwrap_or((root, "the value".to_owned()));
            let keys = match value.data() {
                Data::Map(map) => Vec::from_iter(
                    map.entries()
                        .iter()
                        .take(20)
                        .map(|(key, _)| format!("{key:.40}")),
                ),
                Data::Record(record) => Vec::from_iter(
                    record
                        .fields()
                        .take(20)
                        .map(|(name, _)| format!("{name:.40}")),
                ),
                _ => Vec::new(),
            };
            match keys.is_empty() {
                true => format!("{place} is a {:.200}", value.class_name()),
                false => format!("{place} has {}", keys.join(", ")),
            }
        }
    };
    Err(Error::invalid_argument(format_args!(
        "there are no rows at {path}: {cause}"
    )))
}
