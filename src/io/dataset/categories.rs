//! Whether the files of a dataset agree on the categories of an ordered dictionary.
//!
//! Readers join dictionaries by appending what is new, so `low, high` and `low, mid, high` would
//! give `low < high < mid`. A column stays ordered only if every file has the same categories.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::Format;
use crate::io::fields::{any_field, each_field, is_dictionary, is_unreadable, visit_columns};
use crate::io::read::{OpenFile, ReadOptions};

/// What files have said of one dictionary column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Order {
    some_ordered: bool,
    some_unordered: bool,
    /// A hash of each list of categories. Two are enough to show that they differ.
    lists: BTreeSet<u64>,
    /// One of those lists, if it was read in this process.
    #[serde(skip)]
    pub(super) categories: Option<ArrayRef>,
}

impl Order {
    pub(super) fn new(is_ordered: bool) -> Self {
        Self {
            some_ordered: is_ordered,
            some_unordered: !is_ordered,
            ..Self::default()
        }
    }

    /// Whether some file says that the column is ordered.
    pub(super) fn is_claimed(&self) -> bool {
        self.some_ordered
    }

    pub(super) fn holds(&self) -> bool {
        self.some_ordered && !self.some_unordered && self.lists.len() <= 1
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.some_ordered |= other.some_ordered;
        self.some_unordered |= other.some_unordered;
        if self.lists.len() <= 1 {
            self.lists.extend(other.lists);
        }
        self.categories = self.categories.take().or(other.categories);
    }

    /// Takes in the dictionary of a file's next batch, which may extend the one before.
    fn meet(&mut self, values: &ArrayRef) -> Result<()> {
        let Some(known) = &self.categories else {
            self.categories = Some(values.clone()).filter(|values| !values.is_empty());
            return Ok(());
        };
        let shared = known.len().min(values.len());
        let (old, new) = (known.slice(0, shared), values.slice(0, shared));
        if !old.to_data().ptr_eq(&new.to_data()) && *old != *new {
            if self.lists.is_empty() {
                self.lists.extend([hash(known)?, hash(values)?]);
            }
        } else if values.len() > known.len() {
            self.categories = Some(values.clone());
        }
        Ok(())
    }
}

/// Reads the categories of the ordered dictionaries that `options` asks for into `orders`.
pub(super) fn read_orders(
    file: OpenFile,
    options: &ReadOptions,
    orders: &mut BTreeMap<String, Order>,
) -> Result<()> {
    let is_ordered = |field: &Field| field.dict_is_ordered() == Some(true);
    let (fields, mut columns, mut paths) = (file.schema.fields(), Vec::new(), Vec::new());
    each_field(&file.schema, |place, field| {
        let column = &fields[place.column];
        if is_ordered(field) && options.wants(column.name()) && !any_field(column, &is_unreadable) {
            columns.push(place.column);
            paths.push(place.path.to_owned());
        }
    });
    columns.dedup();
    if columns.is_empty() {
        return Ok(());
    }
    // An IPC file cannot replace a dictionary, so its first batch has them all.
    let batches = match file.format {
        Format::IpcFile => 1,
        _ => usize::MAX,
    };
    for batch in file.read(columns)?.take(batches) {
        let mut paths = paths.iter();
        visit_columns(&batch?, &is_dictionary, |_, field, array| {
            if is_ordered(field)
                && let Some(order) = paths.next().and_then(|path| orders.get_mut(path))
            {
                order.meet(array.as_any_dictionary().values())?;
            }
            Ok(())
        })?;
    }
    for order in orders.values_mut() {
        (order.lists).extend(order.categories.as_ref().map(hash).transpose()?);
    }
    Ok(())
}

fn hash(values: &ArrayRef) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    if let Some(width) = values.data_type().primitive_width() {
        let data = values.to_data();
        data.buffers()[0][data.offset() * width..][..data.len() * width].hash(&mut hasher);
    } else {
        let texts = ArrayFormatter::try_new(values, &FormatOptions::new())?;
        (0..values.len()).for_each(|index| texts.value(index).to_string().hash(&mut hasher));
    }
    Ok(hasher.finish())
}
