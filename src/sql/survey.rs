//! One pass over the values at a path of some columns. It finds their type, and their quirks: the
//! ways in which they compare otherwise once they are unpacked, which that type does not tell.

use arrow_array::RecordBatch;
use arrow_schema::Field;
use foldhash::HashMap;

use crate::column::nested::{is_object, rewrite_batch};
use crate::error::Result;
use crate::io::Dataset;
use crate::jobs::infer::scan_objects;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::{Data, Elements, Leaf, SequenceKind};
use crate::unpack::infer::ColumnSummary;
use crate::unpack::infer::node::{MOST_KEYS, MOST_LEVELS};
use crate::unpack::item::Part;
use crate::unpack::{Options, ValuePath};
use crate::{Cell, PickledObjectArray};

/// The values at `path` in the object columns of `datasets`, each of which has one column.
#[derive(Debug)]
pub(super) struct Values {
    pub(super) datasets: Vec<Dataset>,
    /// Only the object columns under these fields of structs count.
    pub(super) fields: Vec<String>,
    pub(super) path: ValuePath,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) summary: ColumnSummary,
    /// Has a child for each object column.
    pub(super) root: Place,
    /// Whether any cell could be decoded.
    pub(super) has_cells: bool,
    /// Whether any has the path.
    pub(super) has_path: bool,
}

impl Values {
    /// Reads the values for all their quirks.
    pub(super) fn place(&self, options: &Options) -> Result<Place> {
        Ok(self.survey(MOST_LEVELS + 1, options)?.root)
    }

    /// Reads the values, and looks for quirks as many as `levels` below them. Bad cells have no
    /// say, so they fail only a job that goes on to read them.
    pub(super) fn survey(&self, levels: usize, options: &Options) -> Result<Survey> {
        let chosen = |at: &[&str], field: &Field| {
            is_object(at, field) && at[1..].iter().take(self.fields.len()).eq(&self.fields)
        };
        let update = |seen: &mut Survey, batch: &RecordBatch| {
            let mut reader = options.tolerant_reader();
            let visited = rewrite_batch(batch, &chosen, &mut |at, field, array| {
                let column = seen.root.child(Step::Key(at[1..].join(".")));
                for cell in PickledObjectArray::try_from_storage(array)?.iter() {
                    let observed = reader.read(cell, |root| {
                        seen.has_cells = true;
                        let observed = self.path.follow(root, |part| {
                            seen.has_path = true;
                            if let Part::Value(value) = part {
                                column.note(value, levels, &mut Budget::of(root))?;
                            }
                            seen.summary.observe(Budget::of(root), part, options)
                        });
                        observed.transpose()
                    })?;
                    if !matches!(observed, Cell::Value(Some(()))) {
                        seen.summary.note_null();
                    }
                }
                Ok((field.clone(), array.clone()))
            });
            visited.map(drop)
        };
        let mut all = Survey::default();
        for dataset in &self.datasets {
            for seen in scan_objects(dataset, options, update, |_| Ok(()))? {
                all.summary.merge(seen.summary);
                all.root.merge(seen.root);
                all.has_cells |= seen.has_cells;
                all.has_path |= seen.has_path;
            }
        }
        Ok(all)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Quirk {
    /// A set of two or more members, which unpacks to a list in no particular order.
    Sets,
    /// A value such as a path, which unpacks to text and does not sort as that.
    Paths,
    /// A tuple and a list in the same place, which both unpack to lists.
    TuplesAndLists,
    /// A key that is `None` in one value and missing from another, which both unpack to nulls.
    MissingKeys,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    /// A position in a tuple.
    Index(usize),
    /// The items of any other container.
    Items,
}

/// What has been met at one place of the values.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    values: u64,
    /// How many of the values were dicts or instances.
    records: u64,
    has_none: bool,
    has_set: bool,
    has_path: bool,
    has_tuple: bool,
    has_list: bool,
    children: HashMap<Step, Place>,
}

impl Place {
    /// Whether the values here or below have `quirk`.
    pub(super) fn has(&self, quirk: Quirk) -> bool {
        let is_here = match quirk {
            Quirk::Sets => self.has_set,
            Quirk::Paths => self.has_path,
            Quirk::TuplesAndLists => self.has_tuple && self.has_list,
            Quirk::MissingKeys => self.children.iter().any(|(step, child)| {
                matches!(step, Step::Key(_)) && child.has_none && child.values < self.records
            }),
        };
        is_here || self.children.values().any(|child| child.has(quirk))
    }

    fn child(&mut self, step: Step) -> &mut Self {
        let is_full = self.children.len() > MOST_KEYS && !self.children.contains_key(&step);
        let step = if is_full { Step::Items } else { step };
        self.children.entry(step).or_default()
    }

    fn note(&mut self, value: Value<'_>, levels: usize, budget: &mut Budget) -> Result<()> {
        let data = budget.visit(value)?;
        if let Data::Lowered(lowered) = &data {
            return self.note(lowered.value, levels, budget);
        }
        self.values += 1;
        let mut below =
            |place: &mut Self, step, item| place.child(step).note(item, levels - 1, budget);
        match &data {
            Data::Leaf(Leaf::None | Leaf::Missing(_)) => self.has_none = true,
            Data::Leaf(Leaf::Formatted(_)) => self.has_path = true,
            _ if levels == 0 => {}
            Data::List(sequence) => {
                let (kind, items) = (sequence.kind(), sequence.items());
                let is_set = matches!(kind, SequenceKind::Set | SequenceKind::FrozenSet);
                let is_tuple = kind == SequenceKind::Tuple;
                self.has_set |= is_set && items.len() > 1;
                self.has_tuple |= is_tuple;
                self.has_list |= !is_tuple;
                for (index, item) in items.iter().enumerate() {
                    let position = is_tuple.then_some(Step::Index(index));
                    below(self, position.unwrap_or(Step::Items), item)?;
                }
            }
            Data::Map(mapping) => {
                self.records += 1;
                for (key, item) in mapping.entries() {
                    let key = key.as_str().map(|key| Step::Key(key.into()));
                    below(self, key.unwrap_or(Step::Items), item)?;
                }
            }
            Data::Record(instance) => {
                self.records += 1;
                for (key, field) in instance.fields() {
                    below(self, Step::Key(key.into()), field)?;
                }
            }
            Data::Tensor(array) if let Elements::Objects(objects) = array.elements() => {
                for item in objects.values() {
                    below(self, Step::Items, item)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) {
        self.values += other.values;
        self.records += other.records;
        self.has_none |= other.has_none;
        self.has_set |= other.has_set;
        self.has_path |= other.has_path;
        self.has_tuple |= other.has_tuple;
        self.has_list |= other.has_list;
        for (step, child) in other.children {
            self.child(step).merge(child);
        }
    }
}
