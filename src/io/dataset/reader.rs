//! The rows of a dataset, one file after another.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, FieldRef};

use super::conform::conform;
use super::listing::is_heavy;
use super::{Dataset, DatasetFile, pandas};
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::fields::{check_readable, column_keys};
use crate::io::read::{OpenFile, Reader};
use crate::io::store::concurrently;

/// A batch of a [`Dataset`], and where it comes from. A batch never spans files.
#[derive(Clone, Debug)]
pub struct DatasetBatch {
    batch: RecordBatch,
    file: DatasetFile,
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
        &self.file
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

    /// The position of the next row within its file.
    pub(super) fn next_row(&self) -> u64 {
        self.open.front().map_or(0, |scan| scan.next_row)
    }

    /// The next batch, cut so that it ends no later than at row `end` of its file, and that file.
    pub(super) fn next_before(
        &mut self,
        end: u64,
    ) -> Option<Result<(DatasetBatch, Arc<OpenFile>)>> {
        let next = self.advance(end).map_err(|error| {
            let file = &self.dataset.files()[self.files.start];
            (self.open, self.files) = (VecDeque::new(), 0..0);
            error.in_file(file.path())
        });
        next.transpose()
    }

    fn advance(&mut self, end: u64) -> Result<Option<(DatasetBatch, Arc<OpenFile>)>> {
        while !self.files.is_empty() {
            if self.open.is_empty() {
                self.open_more()?;
            }
            let file = &self.dataset.files()[self.files.start];
            if let Some(batch) = self.open[0].next(&self.dataset, file, end)? {
                return Ok(Some((batch, self.open[0].reader.file.clone())));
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
        let light = files
            .iter()
            .take(most)
            .take_while(|file| !is_heavy(file.path(), file.num_bytes()));
        let count = self.opened.clamp(1, light.count().max(1));
        let open = |file: &DatasetFile| FileScan::open(dataset, file);
        self.open = concurrently(&files[..count], count, open)?.into();
        self.opened += count;
        Ok(())
    }
}

impl Iterator for DatasetBatches {
    type Item = Result<DatasetBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_before(u64::MAX)?.map(|(batch, _)| batch))
    }
}

impl Dataset {
    /// Opens a file again, without reading its rows.
    pub(super) fn reopen(&self, file: &DatasetFile) -> Result<OpenFile> {
        OpenFile::reopen(&file.path, &file.seen, &self.0.options)
    }
}

#[derive(Debug)]
struct FileScan {
    reader: Reader,
    /// The column that takes the values of the file's `RangeIndex`.
    index: Option<(String, pandas::Range)>,
    /// For each column of the dataset, its position among those read from this file.
    positions: Vec<Option<usize>>,
    next_row: u64,
}

impl FileScan {
    fn open(dataset: &Dataset, file: &DatasetFile) -> Result<Self> {
        let open = dataset.reopen(file)?;
        let readable = (dataset.0.schema.fields().iter()).try_for_each(|f| check_readable(f));
        readable.map_err(|error| error.in_file(file.path()))?;
        let in_file: HashMap<_, _> = column_keys(&open.schema).into_iter().zip(0..).collect();
        let mut columns = Vec::new();
        let positions = dataset.0.keys.iter().map(|key| {
            columns.push(*in_file.get(key)?);
            Some(columns.len() - 1)
        });
        Ok(Self {
            positions: positions.collect(),
            index: pandas::range_column(&open, &dataset.0.schema),
            reader: open.read(columns).map_err(|e| e.in_file(file.path()))?,
            next_row: 0,
        })
    }

    fn next(
        &mut self,
        dataset: &Dataset,
        file: &DatasetFile,
        end: u64,
    ) -> Result<Option<DatasetBatch>> {
        let most = (end - self.next_row).min(dataset.0.batch_rows as u64) as usize;
        let Some(read) = self.reader.next_batch(most)? else {
            return Ok(None);
        };
        let (schema, rows, first_row) = (dataset.schema(), read.num_rows(), self.next_row);
        self.next_row += rows as u64;
        let columns = schema.fields().iter().zip(&self.positions);
        let columns = columns.map(|(field, position)| {
            let column = match *position {
                Some(at) => conform(&read.schema_ref().fields()[at], read.column(at), field),
                None if dataset.0.options.file_column.as_ref() == Some(field.name()) => {
                    let path = file.path().to_string_lossy();
                    Ok(Arc::new(StringArray::new_repeated(path, rows)) as ArrayRef)
                }
                None if file.partition.has(field.name()) => from_path(file, field, rows),
                None if let Some((name, range)) = &self.index
                    && name == field.name() =>
                {
                    from_index(range, first_row..first_row + rows as u64, field)
                }
                None => Ok(new_null_array(field.data_type(), rows)),
            };
            column.map_err(|error| error.after_rows(first_row))
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Some(DatasetBatch {
            batch: batch_of(schema, columns, rows)?,
            file: file.clone(),
            first_row,
        }))
    }
}

/// A partition column. Other files may hold it too, and have given it an extension type.
fn from_path(file: &DatasetFile, field: &FieldRef, rows: usize) -> Result<ArrayRef> {
    let stored = match field.extension_type_name() {
        Some(_) => Field::new(field.name(), DataType::Utf8, true).into(),
        None => field.clone(),
    };
    let column = file.partition.column(&stored, rows);
    conform(
        &stored,
        &column.map_err(|e| e.in_column(field.name()))?,
        field,
    )
}

fn from_index(range: &pandas::Range, rows: Range<u64>, field: &FieldRef) -> Result<ArrayRef> {
    let labels =
        Int64Array::from_iter_values(rows.map(|row| range.start + row as i64 * range.step));
    let stored = Arc::new(Field::new(field.name(), DataType::Int64, true));
    conform(&stored, &(Arc::new(labels) as ArrayRef), field)
}
