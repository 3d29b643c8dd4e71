//! One schema from those of many files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{FieldRef, Metadata, Schema};

use super::partition::{self, Partition};
use super::unify;
use crate::column::pandas::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::io::read::{ReadOptions, object_names};

/// A column's name, and how many columns before it in the same file have that name.
pub(super) type ColumnKey = (String, usize);

pub(super) fn column_keys(schema: &Schema) -> Vec<ColumnKey> {
    let mut seen = HashMap::new();
    let keys = schema.fields().iter().map(|field| {
        let earlier = seen.entry(field.name()).and_modify(|n| *n += 1);
        (field.name().clone(), *earlier.or_insert(0))
    });
    keys.collect()
}

/// The columns of the files seen so far.
#[derive(Default)]
pub(super) struct Columns {
    all: Vec<(ColumnKey, FieldRef)>,
    positions: HashMap<ColumnKey, usize>,
    /// What every file agrees on.
    metadata: Metadata,
    /// The dotted paths that are object columns in some file.
    objects: HashSet<String>,
    last: Option<Schema>,
}

impl Columns {
    pub(super) fn add(&mut self, schema: &Schema) {
        match &self.last {
            Some(last) if last == schema => return,
            Some(_) => {
                (self.metadata).retain(|k, v| schema.metadata.get(k).is_some_and(|o| o == v))
            }
            None => self.metadata = schema.metadata.clone(),
        }
        let mut absent = vec![true; self.all.len()];
        for (key, field) in column_keys(schema).into_iter().zip(schema.fields()) {
            let Some(&position) = self.positions.get(&key) else {
                self.positions.insert(key.clone(), self.all.len());
                self.all.push(match self.last {
                    Some(_) => (key, unify::nullable(field)),
                    None => (key, field.clone()),
                });
                continue;
            };
            absent[position] = false;
            let known = &mut self.all[position].1;
            *known = unify::unify(known, field);
        }
        for ((_, field), _) in self.all.iter_mut().zip(absent).filter(|pair| pair.1) {
            *field = unify::nullable(field);
        }
        self.objects.extend(object_names(schema));
        self.last = Some(schema.clone());
    }

    /// Adds the columns that only paths hold, and gives their names.
    pub(super) fn add_partitions<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a Partition> + Clone,
    ) -> Vec<String> {
        let mut names = Vec::new();
        for field in partition::fields(partitions) {
            let key = (field.name().clone(), 0);
            // Some writers keep the column in the files as well, where it has its real type.
            if !self.positions.contains_key(&key) {
                names.push(field.name().clone());
                self.all.push((key, Arc::new(field)));
            }
        }
        names
    }

    pub(super) fn into_schema(self) -> Schema {
        let fields = Vec::from_iter(self.all.into_iter().map(|(_, field)| field));
        let all = Schema::new_with_metadata(fields, self.metadata);
        match &self.last {
            Some(last) => drop_stale_metadata(all, last),
            None => all,
        }
    }

    /// The schema of the columns that `options` chooses.
    pub(super) fn select(mut self, options: &ReadOptions) -> Result<Schema> {
        let objects = std::mem::take(&mut self.objects);
        let all = self.into_schema();
        options.check_pickled(&objects, &all)?;
        let names = Vec::from_iter(all.fields().iter().map(|field| field.name().as_str()));
        let chosen = all.project(&options.select(&names)?)?;
        Ok(drop_stale_metadata(chosen, &all))
    }
}

/// Checks that each column of `found` that `schema` has can be read as that, losing nothing.
pub(super) fn check_holds(schema: &Schema, found: &Schema) -> Result<()> {
    let in_file: HashMap<_, _> = column_keys(found).into_iter().zip(found.fields()).collect();
    for (key, field) in column_keys(schema).into_iter().zip(schema.fields()) {
        if let Some(found) = in_file.get(&key)
            && !unify::holds(field, found)
        {
            let (found, given) = (found.data_type(), field.data_type());
            let message = format_args!("the file has {found}, which {given} does not hold");
            return Err(Error::mismatch(message).in_column(field.name()));
        }
    }
    Ok(())
}
