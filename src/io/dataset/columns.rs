//! One schema from those of many files.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema};

use super::notes::Notes;
use super::partition::{self, Partition};
use super::stored::Stored;
use super::tables::Declared;
use super::{Facts, unify};
use crate::column::PickledObjectType;
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::io::fields::{
    ColumnKey, any_field, column_keys, count_leaves, edit_metadata, is_type_key,
};
use crate::io::read::{ReadOptions, object_names};

/// The key under which the schema of a part of a dataset carries its [`Notes`].
const NOTES_KEY: &str = "arrow_pickle.part";

/// The columns of the files seen so far.
#[derive(Default)]
pub(super) struct Columns {
    /// For each column, the fields of consecutive runs of files. Only runs of a like size are
    /// unified at once, as a struct can grow with every file.
    all: Vec<Vec<FieldRef>>,
    positions: HashMap<ColumnKey, usize>,
    /// What every file agrees on.
    metadata: Metadata,
    /// The dotted paths that are object columns in some file.
    objects: HashSet<String>,
    last: Option<Schema>,
    notes: Notes,
    /// `None` before the first file.
    pub(super) stored: Option<Stored>,
    /// The errors of the files that are left out.
    pub(super) damaged: Vec<Error>,
}

impl Columns {
    pub(super) fn add(&mut self, schema: &Schema, notes: Notes) {
        self.notes.merge(notes);
        match &self.last {
            Some(last) if last == schema => return,
            Some(_) => {
                (self.metadata).retain(|k, v| schema.metadata.get(k).is_some_and(|o| o == v))
            }
            None => self.metadata = schema.metadata.clone(),
        }
        let mut absent = vec![true; self.all.len()];
        for (key, field) in column_keys(schema).into_iter().zip(schema.fields()) {
            if let Some(position) = self.add_column(key, field) {
                absent[position] = false;
            }
        }
        for (runs, _) in self.all.iter_mut().zip(absent).filter(|pair| pair.1) {
            runs[0] = unify::nullable(&runs[0]);
        }
        self.objects.extend(object_names(schema));
        self.last = Some(schema.clone());
    }

    /// Gives the position of the column if it was known.
    fn add_column(&mut self, key: ColumnKey, field: &FieldRef) -> Option<usize> {
        if let Some(&position) = self.positions.get(&key) {
            let (runs, mut last) = (&mut self.all[position], field.clone());
            while let Some(run) = runs.pop_if(|run| count_leaves(run) <= 2 * count_leaves(&last)) {
                last = unify::unify(&run, &last);
            }
            runs.push(last);
            return Some(position);
        }
        self.positions.insert(key, self.all.len());
        self.all.push(match self.last {
            Some(_) => vec![unify::nullable(field)],
            None => vec![field.clone()],
        });
        None
    }

    fn fields(&self) -> Vec<FieldRef> {
        self.all.iter().map(|runs| unified(runs)).collect()
    }

    /// All that is known so far, as a schema for [`add_part`](Self::add_part).
    pub(super) fn into_part(self) -> Schema {
        let notes = serde_json::to_string(&self.notes).expect("the notes are plain data");
        Schema::new_with_metadata(self.fields(), self.metadata.with(NOTES_KEY, notes))
    }

    pub(super) fn add_part(&mut self, part: &Schema) -> Result<()> {
        let mut part = part.clone();
        let notes = match part.metadata.remove(NOTES_KEY) {
            Some(notes) => serde_json::from_str(&notes).map_err(Error::invalid_argument)?,
            None => Notes::of_schema(&part, 0),
        };
        self.add(&part, notes);
        Ok(())
    }

    /// Every column: those of the files, then those of their indexes and of their paths.
    pub(super) fn finish<'a>(
        &mut self,
        partitions: impl Iterator<Item = &'a Partition> + Clone,
        declared: &Declared,
    ) -> Facts {
        let in_files = Schema::new(self.fields());
        let mut notes = std::mem::take(&mut self.notes);
        notes.has_several_tables = declared.tables > 1;
        let mut in_paths = partition::fields(partitions);
        let typed_partitions = self.add_declared(declared, &mut in_paths);
        for name in notes.index_columns() {
            let field = Field::new(name, DataType::Int64, true);
            self.add_column((name.to_owned(), 0), &Arc::new(field));
        }
        let stored = Schema::new_with_metadata(self.fields(), self.metadata.clone());
        let stored = notes.apply(drop_stale_metadata(stored, &in_files));
        let (mut fields, mut partition_columns) = (stored.fields().to_vec(), Vec::new());
        for field in in_paths {
            // Some writers keep the column in the files as well, where it has its real type.
            if !self.positions.contains_key(&(field.name().clone(), 0)) {
                partition_columns.push(field.name().clone());
                fields.push(Arc::new(field));
            }
        }
        let schema = Schema::new_with_metadata(fields, stored.metadata().clone());
        Facts {
            schema: drop_stale_metadata(schema, &stored),
            partition_columns,
            typed_partitions,
            notes,
            stored: self.stored.take().unwrap_or_default(),
            settled: Vec::new(),
            damaged: std::mem::take(&mut self.damaged),
        }
    }

    /// Takes in what a table's index says of its columns: the types of those `in_paths`, metadata,
    /// and columns that no file has yet. Gives the partition columns whose type that changes.
    fn add_declared(&mut self, declared: &Declared, in_paths: &mut [Field]) -> Vec<String> {
        let mut typed = Vec::new();
        for field in &declared.columns {
            let key = (field.name().clone(), 0);
            if let Some(&position) = self.positions.get(&key) {
                let known = Field::clone(&unified(&self.all[position]));
                let pairs = field.metadata().iter().filter(|(key, _)| !is_type_key(key));
                self.all[position] = vec![edit_metadata(known, |all| all.extend(pairs)).into()];
            } else if let Some(partition) = in_paths.iter_mut().find(|p| p.name() == field.name()) {
                typed.extend((partition.data_type() != field.data_type()).then_some(key.0));
                *partition = Field::clone(field).with_nullable(true);
            } else {
                self.add_column(key, field);
            }
        }
        typed
    }

    /// The columns of `all` that `options` chooses.
    pub(super) fn select(&self, all: &Schema, options: &ReadOptions) -> Result<Schema> {
        let chosen = all.project(&options.select(all, &self.objects)?)?;
        Ok(drop_stale_metadata(chosen, all))
    }
}

/// `schema`, and the column for the paths of the files if `options` ask for one.
pub(super) fn with_file_column(schema: Schema, options: &ReadOptions) -> Result<Schema> {
    let Some(name) = &options.file_column else {
        return Ok(schema);
    };
    if schema.fields().find(name).is_some() {
        return Err(Error::invalid_argument(format_args!(
            "there is a column {name:?} already; choose another name for the column of files"
        )));
    }
    let paths = Arc::new(Field::new(name, DataType::Utf8, true));
    let fields = Vec::from_iter(schema.fields().iter().cloned().chain([paths]));
    let wider = Schema::new_with_metadata(fields, schema.metadata().clone());
    Ok(drop_stale_metadata(wider, &schema))
}

fn unified(runs: &[FieldRef]) -> FieldRef {
    (runs[1..].iter()).fold(runs[0].clone(), |all, run| unify::unify(&all, run))
}

/// Checks that each column of `found` that `schema` has can be read as that. Native values that
/// only some other type holds are checked as they are read.
pub(super) fn check_holds(schema: &Schema, found: &Schema) -> Result<()> {
    let in_file: HashMap<_, _> = column_keys(found).into_iter().zip(found.fields()).collect();
    for (key, field) in column_keys(schema).into_iter().zip(schema.fields()) {
        if let Some(found) = in_file.get(&key)
            && any_field(found, &|field| PickledObjectType::tags(field))
            && unify::packs_more(field, found)
        {
            let (found, given) = (found.data_type(), field.data_type());
            let message = format_args!("the file has {found}, which {given} does not hold");
            return Err(Error::mismatch(message).in_column(field.name()));
        }
    }
    Ok(())
}
