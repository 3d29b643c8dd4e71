//! Less of a dataset that is open: some of its columns, parts of them, or some of its rows.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, new_empty_array, new_null_array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{FieldRef, Schema};
use arrow_select::concat::concat;

use super::reader::from_path;
use super::stored::GroupSize;
use super::{Dataset, DatasetFile, pandas};
use crate::PickledObjectArray;
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::ReadOptions;
use crate::io::fields::ColumnKey;
use crate::unpack::nested_columns::NestedColumn;
use crate::unpack::{Options, PathCheck, Plan};

/// The rows of a file that are read, if those are not all.
#[derive(Clone, Debug)]
pub(super) struct Selection {
    /// No row from here on is among them.
    pub(super) end: u64,
    /// A bit for each row before `end`, unless all of those are selected.
    mask: Option<BooleanBuffer>,
    pub(super) count: u64,
    /// The row groups as the file has them.
    stored_groups: Arc<[GroupSize]>,
}

impl Selection {
    /// The bits of `rows`, which end no later than the selection. `None` if all are set.
    pub(super) fn mask_of(&self, rows: Range<u64>) -> Option<BooleanBuffer> {
        let mask = self.mask.as_ref()?;
        Some(mask.slice(rows.start as usize, (rows.end - rows.start) as usize))
    }

    /// How many of `rows` are selected.
    pub(super) fn count_in(&self, rows: Range<u64>) -> u64 {
        let rows = rows.start.min(self.end)..rows.end.min(self.end);
        let all = rows.end - rows.start;
        (self.mask_of(rows)).map_or(all, |mask| mask.count_set_bits() as u64)
    }
}

impl DatasetFile {
    /// `None` if the rows that are read are the first of the file.
    pub(super) fn mask(&self) -> Option<&BooleanBuffer> {
        self.selection.as_ref()?.mask.as_ref()
    }

    /// The file with the rows before `end` that `mask` has. Its row groups then count only those.
    fn with_rows(&self, end: u64, mask: Option<BooleanBuffer>) -> Self {
        let groups = (self.selection.as_ref()).map_or(&self.row_groups, |s| &s.stored_groups);
        let mut selection = Selection {
            end,
            mask,
            count: 0,
            stored_groups: groups.clone(),
        };
        selection.count = selection.count_in(0..end);
        let mut start = 0;
        let row_groups = groups.iter().filter_map(|group| {
            let rows = selection.count_in(start..start + group.rows);
            let bytes = group.bytes * rows as f64 / group.rows as f64;
            start += group.rows;
            (rows > 0).then_some(GroupSize { rows, bytes })
        });
        Self {
            row_groups: row_groups.collect(),
            selection: Some(selection),
            ..self.clone()
        }
    }

    /// The file with the first `rows` of those that it has now.
    fn head(&self, rows: u64) -> Self {
        match self.mask() {
            _ if rows >= self.num_rows() => self.clone(),
            Some(mask) => {
                let end = mask.set_indices().nth(rows as usize).unwrap_or(mask.len());
                self.with_rows(end as u64, Some(mask.slice(0, end)))
            }
            None => self.with_rows(rows, None),
        }
    }

    /// The file with those of its present rows that `keep` has. It may end before they do.
    fn filter(&self, keep: &BooleanBuffer) -> Self {
        if keep.count_set_bits() == keep.len() {
            return self.head(keep.len() as u64);
        }
        let Some(before) = self.mask() else {
            return self.with_rows(keep.len() as u64, Some(keep.clone()));
        };
        let mut mask = BooleanBufferBuilder::new(before.len());
        mask.append_n(before.len(), false);
        for (row, is_kept) in before.set_indices().zip(keep) {
            mask.set_bit(row, is_kept);
        }
        self.with_rows(before.len() as u64, Some(mask.finish()))
    }
}

impl Dataset {
    /// The first `rows` rows. Nothing after them is read.
    pub fn head(&self, mut rows: u64) -> Self {
        let mut schema = Schema::clone(&self.0.schema);
        pandas::shorten_range(&mut schema, self.num_rows(), rows);
        let first = self.narrowed(|file| {
            let file = file.head(rows);
            rows -= file.num_rows();
            file
        });
        first.edited(|inner| inner.schema = schema.into())
    }

    /// The rows for which `keep` is true. It may be shorter than the dataset, and then leaves out
    /// the rest. Files and Parquet row groups that have none of the rows are not read.
    ///
    /// ```
    /// use arrow_array::BooleanArray;
    /// use arrow_pickle::io::{Dataset, ReadOptions};
    ///
    /// let all = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
    /// let some = all.filter(&BooleanArray::from(vec![false, true, true]));
    /// assert_eq!((some.files().len(), some.num_rows()), (2, 2));
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    pub fn filter(&self, keep: &BooleanArray) -> Self {
        let mut rest = match keep.nulls() {
            Some(nulls) => keep.values() & nulls.inner(),
            None => keep.values().clone(),
        };
        self.narrowed(|file| {
            let rows = file.num_rows().min(rest.len() as u64) as usize;
            let own = rest.slice(0, rows);
            rest = rest.slice(rows, rest.len() - rows);
            file.filter(&own)
        })
    }

    /// The rows of the files for which `keep` is true.
    pub fn filter_files(&self, mut keep: impl FnMut(&DatasetFile) -> bool) -> Self {
        self.narrowed(|file| file.head(if keep(file) { u64::MAX } else { 0 }))
    }

    /// Leaves out the files that `narrow` empties, but for one if there would be no file.
    fn narrowed(&self, narrow: impl FnMut(&DatasetFile) -> DatasetFile) -> Self {
        let files = self.files().iter().map(narrow);
        let (mut files, mut empty): (Vec<_>, Vec<_>) = files.partition(|f| f.num_rows() > 0);
        if files.is_empty() && !empty.is_empty() {
            files.push(empty.remove(0));
        }
        let is_cut = files.iter().any(|file| file.selection.is_some());
        (files.iter_mut().zip(0..)).for_each(|(file, index)| file.index = index);
        self.edited(|inner| {
            inner.files = files;
            // No output may replace a file of the input, whether it is read or not.
            (inner.directories).extend(empty.into_iter().map(|file| file.path));
            if is_cut {
                let stored = &mut Arc::make_mut(&mut inner.facts).stored;
                (stored.columns.values_mut()).for_each(|column| column.copyable = None);
            }
        })
    }

    /// A row for each file, with its values of the partition columns that are read.
    ///
    /// # Errors
    ///
    /// If the name of a directory is no value of its column's type.
    pub fn partitions(&self) -> Result<RecordBatch> {
        let fields = self.0.schema.fields().iter();
        let fields = fields.filter(|field| self.partition_columns().contains(field.name()));
        let fields = Vec::from_iter(fields.cloned());
        let column = |field: &FieldRef| {
            let mut values = vec![new_empty_array(field.data_type())];
            for file in self.files() {
                values.push(match file.partition.has(field.name()) {
                    true => from_path(file, field, 1).map_err(|e| e.in_file(file.path()))?,
                    false => new_null_array(field.data_type(), 1),
                });
            }
            Ok(concat(&Vec::from_iter(values.iter().map(Arc::as_ref)))?)
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        batch_of(Schema::new(fields).into(), columns, self.files().len())
    }

    /// Only these columns, in this order.
    ///
    /// # Errors
    ///
    /// If a name is no column, or comes twice.
    pub fn select(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let options = ReadOptions::new().with_columns(names.iter().map(AsRef::as_ref));
        self.project(&options.select(&self.0.schema, &HashSet::new())?)
    }

    /// Adds a column for each of `names` that is a [path](crate::unpack::ValuePath) into another,
    /// such as `det.label`. A part of an object column is an object column, which is null where a
    /// cell lacks the part. `options` should be those of the job that reads the dataset.
    ///
    /// ```
    /// use arrow_pickle::io::{Dataset, ReadOptions};
    /// use arrow_pickle::unpack::{Options, summarize_dataset};
    ///
    /// let (path, names) = ("tests/data/corpus/ray/map_main", ["obj.box.x"]);
    /// let all = Dataset::open(path, &ReadOptions::new())?;
    /// let some = all.with_nested(&names, &Options::new())?.select(&names)?;
    /// let plan = summarize_dataset(&some, &Options::new(), |_rows| Ok(()))?.plan();
    /// assert_eq!(plan.to_string(), "obj.box.x: int64\n");
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a struct lacks a field of a path, or no cell has it. Cells are read until one does.
    pub fn with_nested(&self, names: &[impl AsRef<str>], options: &Options) -> Result<Self> {
        let mut added = Vec::<NestedColumn>::new();
        for name in names.iter().map(AsRef::as_ref) {
            if !added.iter().any(|column| column.field.name() == name) {
                added.extend(NestedColumn::find(&self.0.schema, name)?);
            }
        }
        if added.is_empty() {
            return Ok(self.clone());
        }
        for column in &added {
            self.check_path(column, options)?;
        }
        Ok(self.edited(|inner| {
            let new = || added.iter().map(|column| column.field.clone());
            let fields = inner.schema.fields().iter().cloned().chain(new());
            let (fields, metadata) = (Vec::from_iter(fields), inner.schema.metadata().clone());
            inner.schema = Schema::new_with_metadata(fields, metadata).into();
            (inner.keys).extend(new().map(|field| (field.name().clone(), 0)));
            let nested = Arc::make_mut(&mut inner.nested);
            nested.options = options.clone();
            nested.columns.extend(added.iter().cloned());
        }))
    }

    /// `plan` for this dataset: each nested column that it lacks gets the type that it has within
    /// its whole column.
    pub fn plan_for_nested(&self, plan: &Plan) -> Plan {
        self.0.nested.extend(plan)
    }

    fn check_path(&self, column: &NestedColumn, options: &Options) -> Result<()> {
        if column.path.is_empty() {
            return Ok(());
        }
        let mut check = PathCheck::new(column.path.clone(), options);
        let mut batches = self.select(&[column.source.name()])?.batches();
        while !check.is_found()
            && let Some(batch) = batches.next().transpose()?
        {
            let cells = column.descend(batch.batch().column(0).clone());
            check.update(&PickledObjectArray::try_from_storage(&cells)?);
        }
        let locate = |error: Error| error.in_column(column.source.name());
        check.finish().map_err(locate)
    }

    /// For each column, the key of the one in the files that has its values.
    pub(super) fn stored_keys(&self) -> Vec<ColumnKey> {
        let stored = |key: &ColumnKey| match self.0.nested.get(&key.0) {
            Some(column) => (column.source.name().clone(), 0),
            None => key.clone(),
        };
        self.0.keys.iter().map(stored).collect()
    }
}
