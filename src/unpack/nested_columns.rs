//! Columns that are asked for by a path into another, such as `det.label`.
//!
//! A path goes down native structs, and then into the cells of an object column. What it finds
//! there becomes a small cell of its own, so that no job has to know about paths. A cell is decoded
//! once for all the paths into it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema};

use super::item::Part;
use super::plan::ColumnPlan;
use super::provenance::{ITEM, Null, Provenance, VALUE};
use super::types::Type;
use super::{Extractor, Options, Plan, ValuePath};
use crate::column::nested::batch_of;
use crate::error::{Error, ErrorKind, Result};
use crate::pickle::Value;
use crate::{
    Cell, CellReader, OnError, PickledObjectArray, PickledObjectBuilder, PickledObjectType,
};

/// One column that lies inside another.
#[derive(Clone, Debug)]
pub(crate) struct NestedColumn {
    /// It has the name by which it was asked for.
    pub(crate) field: FieldRef,
    /// The top-level column that holds it.
    pub(crate) source: FieldRef,
    /// The position of each struct field on the way down.
    children: Vec<usize>,
    /// The names of the source and of those fields.
    names: Vec<String>,
    /// The rest of the way, inside the cells.
    pub(crate) path: ValuePath,
}

impl NestedColumn {
    /// `None` if `name` is a column of `schema`, or no path that starts with one.
    pub(crate) fn find(schema: &Schema, name: &str) -> Result<Option<Self>> {
        let path = name.parse::<ValuePath>().ok();
        let Some(path) = path.filter(|_| schema.fields().find(name).is_none()) else {
            return Ok(None);
        };
        let first = path.keys().next().flatten();
        let Some((_, source)) = first.and_then(|first| schema.fields().find(first)) else {
            return Ok(None);
        };
        let (mut field, mut children) = (source, Vec::new());
        for key in path.keys().skip(1) {
            if PickledObjectType::tags(field) {
                break;
            }
            let parent = path.first(1 + children.len());
            let DataType::Struct(fields) = field.data_type() else {
                return Err(Error::invalid_argument(format_args!(
                    "no column {name:?}: {parent} is neither a struct nor an object column"
                )));
            };
            let Some((position, child)) = key.and_then(|key| fields.find(key)) else {
                let names = Vec::from_iter(fields.iter().map(|field| field.name()));
                return Err(Error::invalid_argument(format_args!(
                    "no column {name:?}; the fields of {parent} are {names:?}"
                )));
            };
            children.push(position);
            field = child;
        }
        Ok(Some(Self {
            field: Arc::new(field.as_ref().clone().with_name(name).with_nullable(true)),
            source: source.clone(),
            path: path.after(1 + children.len()),
            names: Vec::from_iter(
                path.keys()
                    .take(1 + children.len())
                    .flatten()
                    .map(String::from),
            ),
            children,
        }))
    }

    /// The native part of the way. It gives whole cells, which [`NestedColumns::cut_cells`] takes.
    pub(crate) fn descend(&self, source: ArrayRef) -> ArrayRef {
        // Flattening gives each field the nulls of its struct too.
        let child = |array: ArrayRef, &at: &usize| array.as_struct().flatten().1.swap_remove(at);
        self.children.iter().fold(source, child)
    }

    fn has_cells_of(&self, other: &Self) -> bool {
        self.source.name() == other.source.name() && self.children == other.children
    }
}

/// The nested columns of a dataset.
#[derive(Clone, Debug, Default)]
pub(crate) struct NestedColumns {
    pub(crate) columns: Vec<NestedColumn>,
    pub(crate) options: Options,
}

impl NestedColumns {
    pub(crate) fn get(&self, name: &str) -> Option<&NestedColumn> {
        self.columns.iter().find(|c| c.field.name() == name)
    }

    /// `plan` with a type for each nested column that it lacks, if it has one for the whole.
    pub(crate) fn extend(&self, plan: &Plan) -> Plan {
        let mut added = Vec::new();
        for column in &self.columns {
            for whole in plan.paths() {
                let Some(below) = whole.strip_prefix(&column.names[..]) else {
                    continue;
                };
                let path = [std::slice::from_ref(column.field.name()), below].concat();
                let part = plan
                    .column(whole)
                    .and_then(|whole| type_at(whole, &column.path));
                if let (None, Some((target, python))) = (plan.target(&path), part) {
                    let mut python = python.clone();
                    // A row that lacks the path has a null cell.
                    python.null = Null::default();
                    added.push(ColumnPlan {
                        column: path,
                        target: target.clone(),
                        python,
                    });
                }
            }
        }
        plan.clone().with_columns(added)
    }

    /// `batch` with the parts that its nested columns ask for in place of their whole cells.
    pub(crate) fn cut_cells(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let fields = batch.schema_ref().fields().iter().enumerate();
        let found = fields.filter_map(|(at, field)| Some((at, self.get(field.name())?)));
        let mut left = Vec::from_iter(found.filter(|(_, column)| !column.path.is_empty()));
        let mut arrays = batch.columns().to_vec();
        while let Some(&(first, column)) = left.first() {
            let alike = left.extract_if(.., |(_, other)| other.has_cells_of(column));
            let (places, paths): (Vec<_>, Vec<_>) = alike.map(|(at, c)| (at, &c.path)).unzip();
            let cells = PickledObjectArray::try_from_storage(&arrays[first])?;
            let parts = self.cut(&cells.with_name(column.source.name()), &paths)?;
            for (at, mut part) in places.into_iter().zip(parts) {
                arrays[at] = part.finish().storage().clone();
            }
        }
        batch_of(batch.schema(), arrays, batch.num_rows())
    }

    /// The cells at each of `paths`. A cell that lacks a path gives null there.
    fn cut(
        &self,
        cells: &PickledObjectArray,
        paths: &[&ValuePath],
    ) -> Result<Vec<PickledObjectBuilder>> {
        let mut parts = Vec::from_iter(paths.iter().map(|_| PickledObjectBuilder::new()));
        let mut reader = CellReader::new(self.options.policy);
        for (row, cell) in cells.iter().enumerate() {
            let append =
                |value: Value<'_>| {
                    for (path, part) in paths.iter().zip(&mut parts) {
                        let found =
                            path.follow_named(value, Some(&self.options.classes), |found| {
                                match found {
                                    Part::Value(value) => Some(value),
                                    _ => None,
                                }
                            });
                        match found {
                            None => part.append_null(),
                            Some(Some(value)) => {
                                part.append_value(value).map_err(|e| path.locate(e))?
                            }
                            Some(None) => self.rebuild(&cells.slice(row, 1), path, part)?,
                        }
                    }
                    Ok(())
                };
            let read = reader.read(cell, append).map_err(|e| e.at_row(row))?;
            for part in parts.iter_mut().filter(|part| part.len() == row) {
                // A bad cell stays bad, for the job to count and to name. Unless it is damaged it
                // is emptied, as under other limits it would pass for its own part.
                match (&read, cell.as_bytes()) {
                    (Cell::Bad(error), Some(whole)) if error.kind() == ErrorKind::Malformed => {
                        part.append_unchecked(whole)?;
                    }
                    (Cell::Bad(_), _) => part.append_unchecked(b"")?,
                    _ => part.append_null(),
                }
            }
        }
        Ok(parts)
    }

    /// Appends a part that is no value of the pickle, such as an element of an array.
    fn rebuild(
        &self,
        cell: &PickledObjectArray,
        path: &ValuePath,
        out: &mut PickledObjectBuilder,
    ) -> Result<()> {
        let options = self
            .options
            .clone()
            .with_policy(self.options.policy.with_on_error(OnError::Fail));
        let mut extractor =
            Extractor::try_new(path.clone(), PickledObjectType::field(""), &options)?;
        let part = PickledObjectArray::try_from_storage(&extractor.extract(cell)?)?;
        match part.value(0).as_bytes() {
            Some(pickle) => out.append_unchecked(pickle)?,
            None => out.append_null(),
        }
        Ok(())
    }
}

/// The type that the part at `path` has within `whole`.
fn type_at<'a>(whole: &'a ColumnPlan, path: &ValuePath) -> Option<(&'a Type, &'a Provenance)> {
    path.keys().try_fold(
        (&whole.target, &whole.python),
        |(outer, python), key| match (outer, key) {
            (Type::Struct(record), Some(key)) => Some((record.fields.get(key)?, python.part(key))),
            (Type::Map { value, .. } | Type::Pairs { value, .. }, _)
            | (Type::Object { value, .. }, Some(VALUE)) => Some((&**value, python.part(VALUE))),
            (Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. }, None) => {
                Some((&**item, python.part(ITEM)))
            }
            (Type::Tuple(items), None) if items.iter().all(|item| *item == items[0]) => {
                Some((items.first()?, python.part("0")))
            }
            (Type::Json | Type::Pickle, _) => Some((outer, Provenance::NOTHING)),
            _ => None,
        },
    )
}
