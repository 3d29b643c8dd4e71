//! The rows of a dataset, one file after another.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{DataType, Field, FieldRef};
use arrow_select::filter::filter_record_batch;
use indexmap::IndexSet;

use super::conform::conform;
use super::listing::is_heavy;
use super::{Dataset, DatasetFile, pandas};
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::fields::{check_readable, column_keys};
use crate::io::read::{BATCH_ROWS, OpenFile, Reader};
use crate::io::store::concurrently;
use crate::unpack::nested_columns::NestedColumns;

/// A batch of a [`Dataset`], and where it comes from. A batch never spans files.
#[derive(Clone, Debug)]
pub struct DatasetBatch {
    batch: RecordBatch,
    file: DatasetFile,
    first_row: u64,
    /// Which rows of the file, from the first on, the batch has, unless they are consecutive.
    mask: Option<BooleanBuffer>,
    rows_before: u64,
    /// The nested columns of the dataset, for as long as they have whole cells.
    uncut: Option<Arc<NestedColumns>>,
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
        let mut rows = self.mask.iter().flat_map(BooleanBuffer::set_indices);
        let error = match error.row().and_then(|row| rows.nth(row as usize)) {
            Some(row) => error.at_row(row),
            None => error,
        };
        error.after_rows(self.first_row).in_file(self.file().path())
    }

    /// How many rows the earlier batches of the file had.
    pub(crate) fn rows_before(&self) -> u64 {
        self.rows_before
    }

    /// Decodes the cells that nested columns are parts of. It is the last step of reading.
    pub(super) fn with_cells_cut(mut self) -> Result<Self> {
        if let Some(nested) = self.uncut.take() {
            self.batch = (nested.cut_cells(&self.batch)).map_err(|error| self.locate(error))?;
        }
        Ok(self)
    }

    /// Only the rows that `mask` has.
    fn filtered(mut self, mask: BooleanBuffer) -> Result<Self> {
        let first = mask.set_indices().next().unwrap_or(0);
        self.first_row += first as u64;
        self.mask = Some(mask.slice(first, mask.len() - first));
        self.batch = filter_record_batch(&self.batch, &BooleanArray::new(mask, None))?;
        Ok(self)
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

    /// The position of the next row among those that are read of its file.
    pub(super) fn next_row(&self) -> u64 {
        self.open.front().map_or(0, |scan| scan.given)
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
        let next = self.next_before(u64::MAX)?;
        let next = next.and_then(|(batch, _)| batch.with_cells_cut());
        Some(next.inspect_err(|_| (self.open, self.files) = (VecDeque::new(), 0..0)))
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
    /// How many rows have been given out.
    given: u64,
    /// The rows of the row groups that are passed over.
    gaps: VecDeque<Range<u64>>,
}

impl FileScan {
    fn open(dataset: &Dataset, file: &DatasetFile) -> Result<Self> {
        let mut open = dataset.reopen(file)?;
        open.rows_ahead = dataset.0.batch_rows.clamp(BATCH_ROWS / 8, BATCH_ROWS);
        let mut gaps = VecDeque::new();
        if let (Some(selection), Some(footer)) = (&file.selection, open.footer().cloned()) {
            let mut rows = 0..0;
            for group in footer.metadata.row_groups() {
                rows = rows.end..rows.end + group.num_rows() as u64;
                let is_skipped = selection.count_in(rows.clone()) == 0;
                open.skipped_groups.push(is_skipped);
                gaps.extend(is_skipped.then(|| rows.clone()));
            }
        }
        let readable = (dataset.0.schema.fields().iter()).try_for_each(|f| check_readable(f));
        readable.map_err(|error| error.in_file(file.path()))?;
        let in_file: HashMap<_, _> = column_keys(&open.schema).into_iter().zip(0..).collect();
        // Several nested columns may lie in one of the file's.
        let mut columns = IndexSet::<usize>::new();
        let keys = dataset.stored_keys().into_iter();
        let positions = keys.map(|key| Some(columns.insert_full(*in_file.get(&key)?).0));
        Ok(Self {
            positions: positions.collect(),
            index: pandas::range_column(&open, &dataset.0.schema),
            reader: (open.read(Vec::from_iter(columns))).map_err(|e| e.in_file(file.path()))?,
            next_row: 0,
            given: 0,
            gaps,
        })
    }

    /// The next rows that are selected, up to the one at `end` among those.
    fn next(
        &mut self,
        dataset: &Dataset,
        file: &DatasetFile,
        end: u64,
    ) -> Result<Option<DatasetBatch>> {
        let most = (end - self.given).min(dataset.0.batch_rows as u64);
        let Some(selection) = &file.selection else {
            let batch = self.read(dataset, file, most)?;
            self.given = self.next_row;
            return Ok(batch);
        };
        while self.given < selection.count {
            while let Some(gap) = self.gaps.pop_front_if(|gap| gap.start == self.next_row) {
                self.next_row = gap.end;
            }
            let most = most.min(selection.end - self.next_row);
            let Some(mut batch) = self.read(dataset, file, most)? else {
                break;
            };
            if let Some(mask) = selection.mask_of(batch.first_row..self.next_row) {
                batch = batch.filtered(mask)?;
            }
            if batch.batch.num_rows() > 0 {
                self.given += batch.batch.num_rows() as u64;
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    /// At most the next `most` rows of the file.
    fn read(
        &mut self,
        dataset: &Dataset,
        file: &DatasetFile,
        most: u64,
    ) -> Result<Option<DatasetBatch>> {
        let Some(read) = self.reader.next_batch(most as usize)? else {
            return Ok(None);
        };
        let (schema, rows, first_row) = (dataset.schema(), read.num_rows(), self.next_row);
        self.next_row += rows as u64;
        let columns = schema.fields().iter().zip(&self.positions);
        let columns = columns.map(|(field, position)| {
            let column = match *position {
                Some(at) if let Some(nested) = dataset.0.nested.get(field.name()) => {
                    let found = &read.schema_ref().fields()[at];
                    conform(found, read.column(at), &nested.source).map(|all| nested.descend(all))
                }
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
            mask: None,
            rows_before: self.given,
            uncut: Some(dataset.0.nested.clone()).filter(|nested| !nested.columns.is_empty()),
        }))
    }
}

/// A partition column. Other files may hold it too, and have given it an extension type.
pub(super) fn from_path(file: &DatasetFile, field: &FieldRef, rows: usize) -> Result<ArrayRef> {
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
