//! Looking in datasets for values that compare otherwise once they are unpacked.

use arrow_array::RecordBatch;
use foldhash::HashMap;

use crate::PickledObjectArray;
use crate::column::nested::{is_object, rewrite_batch};
use crate::error::Result;
use crate::io::Dataset;
use crate::jobs::infer::scan_objects;
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::{Data, Elements, Leaf, SequenceKind};
use crate::unpack::infer::node::{MOST_KEYS, MOST_LEVELS};
use crate::unpack::item::Part;
use crate::unpack::{Options, ValuePath};

/// What the Arrow type of some values does not tell.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quirks {
    /// A set of two or more members, which unpacks to a list in no particular order.
    pub(crate) sets: bool,
    /// A value such as a path, which unpacks to text and does not sort as that.
    pub(crate) paths: bool,
    /// A tuple and a list in the same place, which both unpack to lists.
    pub(crate) tuples_and_lists: bool,
    /// A key that is `None` in one value and missing from another, which both unpack to nulls.
    pub(crate) missing_keys: bool,
}

/// The quirks of the values at `path` and below. Each dataset has one column. Bad cells have no say.
pub(crate) fn find_quirks(
    datasets: &[Dataset],
    path: &ValuePath,
    options: &Options,
) -> Result<Quirks> {
    let update = |root: &mut Place, batch: &RecordBatch| {
        let mut reader = options.tolerant_reader();
        let visited = rewrite_batch(batch, &is_object, &mut |at, field, array| {
            let objects = PickledObjectArray::try_from_storage(array)?;
            let column = root.child(Step::Key(at[1..].join(".")));
            for cell in objects.iter() {
                reader.read(cell, |root| {
                    Ok(path.follow(root, |part| match part {
                        Part::Value(value) => column.note(value, 0, &mut Budget::of(root)),
                        Part::Item(_) => None,
                    }))
                })?;
            }
            Ok((field.clone(), array.clone()))
        });
        visited.map(drop)
    };
    let (mut root, mut quirks) = (Place::default(), Quirks::default());
    for dataset in datasets {
        for part in scan_objects(dataset, options, update, |_| Ok(()))? {
            root.merge(part);
        }
    }
    root.add_to(&mut quirks);
    Ok(quirks)
}

#[derive(PartialEq, Eq, Hash)]
enum Step {
    Key(String),
    /// A position in a tuple.
    Index(usize),
    /// The items of any other container.
    Items,
}

/// What has been met at one place of the values.
#[derive(Default)]
struct Place {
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
    fn child(&mut self, step: Step) -> &mut Self {
        let is_full = self.children.len() > MOST_KEYS && !self.children.contains_key(&step);
        let step = if is_full { Step::Items } else { step };
        self.children.entry(step).or_default()
    }

    /// Gives `None` once the cell is past its budget.
    fn note(&mut self, value: Value<'_>, level: usize, budget: &mut Budget) -> Option<()> {
        let data = budget.visit(value).ok()?;
        self.values += 1;
        let mut below = |place: &mut Self, step, value| match level < MOST_LEVELS {
            true => place.child(step).note(value, level + 1, budget),
            false => Some(()),
        };
        match &data {
            Data::Leaf(Leaf::None | Leaf::Missing(_)) => self.has_none = true,
            Data::Leaf(Leaf::Formatted(_)) => self.has_path = true,
            Data::List(sequence) => {
                let (kind, items) = (sequence.kind(), sequence.items());
                let is_set = matches!(kind, SequenceKind::Set | SequenceKind::FrozenSet);
                let is_tuple = kind == SequenceKind::Tuple;
                self.has_set |= is_set && items.len() > 1;
                self.has_tuple |= is_tuple;
                self.has_list |= !is_tuple;
                for (index, item) in items.iter().enumerate() {
                    let step = if is_tuple {
                        Step::Index(index)
                    } else {
                        Step::Items
                    };
                    below(self, step, item)?;
                }
            }
            Data::Map(mapping) => {
                self.records += 1;
                for (key, item) in mapping.entries() {
                    let step = key
                        .as_str()
                        .map_or(Step::Items, |key| Step::Key(key.into()));
                    below(self, step, item)?;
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
        Some(())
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

    fn add_to(&self, quirks: &mut Quirks) {
        quirks.sets |= self.has_set;
        quirks.paths |= self.has_path;
        quirks.tuples_and_lists |= self.has_tuple && self.has_list;
        for (step, child) in &self.children {
            let is_key = matches!(step, Step::Key(_));
            quirks.missing_keys |= is_key && child.has_none && child.values < self.records;
            child.add_to(quirks);
        }
    }
}
