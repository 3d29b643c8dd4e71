//! The rows of a dataset, one file after another.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, SchemaRef};

use super::{Dataset, DatasetFile, column_keys, unify};
use crate::column::PickledObjectType;
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::read::{OpenFile, Reader};
use crate::io::store::concurrently;

/// A batch of a [`Dataset`], and where it comes from. A batch never spans files.
#[derive(Clone)]
pub struct DatasetBatch {
    batch: RecordBatch,
    dataset: Dataset,
    file: usize,
    first_row: u64,
}

impl DatasetBatch {
    /// The rows.
    pub fn batch(&self) -> &RecordBatch {
        &self.batch
    }

    /// The rows, without their source.
    pub fn into_inner(self) -> RecordBatch {
        self.batch
    }

    /// The file that holds the rows.
    pub fn file(&self) -> &DatasetFile {
        &self.dataset.files()[self.file]
    }

    /// The position of the first row within the file.
    pub fn first_row(&self) -> u64 {
        self.first_row
    }

    /// Makes an error about a row of this batch name the file, and the row within the file.
    pub fn locate(&self, error: Error) -> Error {
        error.after_rows(self.first_row).in_file(self.file().path())
    }
}

impl std::fmt::Debug for DatasetBatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DatasetBatch")
            .field("file", &self.file().path())
            .field("first_row", &self.first_row)
            .field("batch", &self.batch)
            .finish()
    }
}

/// An iterator over [`DatasetBatch`]es that reads one file at a time, and ends after an error.
#[derive(Debug)]
pub struct DatasetBatches {
    dataset: Dataset,
    files: Range<usize>,
    /// The first of `files` and, in remote storage, a few after it.
    open: VecDeque<FileScan>,
    opened: usize,
}

impl DatasetBatches {
    pub(super) fn new(dataset: Dataset, files: Range<usize>) -> Self {
        Self {
            dataset,
            files,
            open: VecDeque::new(),
            opened: 0,
        }
    }

    /// The remaining rows as a plain [`RecordBatchReader`].
    pub fn into_reader(self) -> DatasetReader {
        DatasetReader(self)
    }

    fn advance(&mut self) -> Result<Option<DatasetBatch>> {
        while !self.files.is_empty() {
            if self.open.is_empty() {
                self.open_more()?;
            }
            let file = &self.dataset.files()[self.files.start];
            if let Some(batch) = self.open[0].next(&self.dataset, file)? {
                return Ok(Some(batch));
            }
            self.open.pop_front();
            self.files.start += 1;
        }
        Ok(None)
    }

    /// Opens more files at once as reading goes on, so that the first rows cost only one.
    fn open_more(&mut self) -> Result<()> {
        let (dataset, files) = (&self.dataset, &self.dataset.files()[self.files.clone()]);
        let most = dataset.0.options.storage.concurrency(files[0].path());
        let count = self.opened.clamp(1, most.min(files.len()));
        let open = |file: &DatasetFile| FileScan::open(dataset, file);
        self.open = concurrently(&files[..count], count, open)?.into();
        self.opened += count;
        Ok(())
    }
}

impl Iterator for DatasetBatches {
    type Item = Result<DatasetBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance().map_err(|error| {
            let file = &self.dataset.files()[self.files.start];
            (self.open, self.files) = (VecDeque::new(), 0..0);
            error.in_file(file.path())
        });
        next.transpose()
    }
}

/// The rows of a [`Dataset`] as a [`RecordBatchReader`].
#[derive(Debug)]
pub struct DatasetReader(DatasetBatches);

impl Iterator for DatasetReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.0.next()?;
        Some(next.map(DatasetBatch::into_inner).map_err(Into::into))
    }
}

impl RecordBatchReader for DatasetReader {
    fn schema(&self) -> SchemaRef {
        self.0.dataset.schema()
    }
}

#[derive(Debug)]
struct FileScan {
    reader: Reader,
    /// For each column of the dataset, its position among those read from this file.
    positions: Vec<Option<usize>>,
    next_row: u64,
    /// What the last batch read had beyond the dataset's most rows.
    rest: Option<RecordBatch>,
}

impl FileScan {
    fn open(dataset: &Dataset, file: &DatasetFile) -> Result<Self> {
        let open = OpenFile::open_sized(file.path(), Some(file.bytes), &dataset.0.options)?;
        let changed = || Error::malformed("the file has changed since the dataset was opened");
        if (open.rows(), open.bytes) != (file.rows, file.bytes) {
            return Err(changed().in_file(file.path()));
        }
        let in_file: HashMap<_, _> = column_keys(&open.schema).into_iter().zip(0..).collect();
        let mut columns = Vec::new();
        let positions = dataset.0.keys.iter().map(|key| {
            columns.push(*in_file.get(key)?);
            Some(columns.len() - 1)
        });
        Ok(Self {
            positions: positions.collect(),
            reader: open.read(columns).map_err(|e| e.in_file(file.path()))?,
            next_row: 0,
            rest: None,
        })
    }

    fn next(&mut self, dataset: &Dataset, file: &DatasetFile) -> Result<Option<DatasetBatch>> {
        if self.rest.is_none() {
            self.rest = self.reader.next_batch()?;
        }
        let Some(mut read) = self.rest.take() else {
            return Ok(None);
        };
        let most = dataset.0.batch_rows;
        if read.num_rows() > most {
            self.rest = Some(read.slice(most, read.num_rows() - most));
            read = read.slice(0, most);
        }
        let (schema, rows, first_row) = (dataset.schema(), read.num_rows(), self.next_row);
        self.next_row += rows as u64;
        let columns = schema.fields().iter().zip(&self.positions);
        let columns = columns.map(|(field, position)| {
            let column = match *position {
                Some(at) => unify::conform(&read.schema_ref().fields()[at], read.column(at), field),
                None if file.partition.has(field.name()) => from_path(file, field, rows),
                None => Ok(new_null_array(field.data_type(), rows)),
            };
            column.map_err(|error| error.after_rows(first_row))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Some(DatasetBatch {
            batch: batch_of(schema, columns, rows)?,
            dataset: dataset.clone(),
            file: file.index,
            first_row,
        }))
    }
}

/// A partition column. Other files may hold it too, and have made it an object column.
fn from_path(file: &DatasetFile, field: &FieldRef, rows: usize) -> Result<ArrayRef> {
    let stored = match PickledObjectType::tags(field) {
        true => Field::new(field.name(), DataType::Utf8, true).into(),
        false => field.clone(),
    };
    let column = file.partition.column(&stored, rows);
    unify::conform(
        &stored,
        &column.map_err(|e| e.in_column(field.name()))?,
        field,
    )
}
