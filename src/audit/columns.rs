//! Auditing Arrow data: the cells of object columns, and the pickles in a schema.

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{Field, FieldRef, Schema};

use super::auditor::{Auditor, Loader};
use super::report::{Place, Verdict};
use super::sniff::{looks_pickled, starts_like_pickle};
use crate::column::nested::{
    children, find_fields, holds_match, is_binary, object_column, rewrite_column,
};
use crate::column::{PickledObjectArray, PickledObjectType};
use crate::error::{Error, Result};

/// Chooses the fields whose cells are pickles, or might be.
pub(super) fn holds_bytes(_: &[&str], field: &Field) -> bool {
    PickledObjectType::tags(field) || is_binary(field.data_type())
}

impl Auditor {
    /// Audits the object columns of a batch, at any nesting, and the metadata of its schema.
    ///
    /// ```
    /// use arrow_array::RecordBatch;
    /// use arrow_pickle::{PickledObjectArray, audit::Auditor};
    /// use arrow_schema::Schema;
    ///
    /// let cells = [None, Some(b"cos\ngetcwd\n)R.")];
    /// let (field, array) = PickledObjectArray::try_from_pickles(cells)?.to_arrow()?;
    /// let mut auditor = Auditor::new();
    /// auditor.add_batch(&RecordBatch::try_new(Schema::new([field]).into(), vec![array])?)?;
    /// assert_eq!(auditor.finish().entries()[0].row(), Some(1));
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`add_batches`](Self::add_batches).
    pub fn add_batch(&mut self, batch: &RecordBatch) -> Result<()> {
        self.add_batches(RecordBatchIterator::new(
            [Ok(batch.clone())],
            batch.schema(),
        ))
    }

    /// Audits a stream of batches as one table, whose rows are numbered throughout.
    ///
    /// # Errors
    ///
    /// If a batch cannot be read, a pickle cannot be parsed or is past a limit, or a name given as
    /// pickled is not that of a binary column.
    pub fn add_batches(&mut self, reader: impl RecordBatchReader) -> Result<()> {
        self.check_names(&[], &binary_columns(&reader.schema()))?;
        self.schema(&reader.schema())?;
        self.add_rows(reader)
    }

    /// Checks that each name given as pickled, and each of `more`, is among the dotted paths of `binary`.
    pub(crate) fn check_names(&mut self, more: &[String], binary: &[String]) -> Result<()> {
        self.tally.place = Place::default();
        let mut names = self.pickled.iter().chain(more);
        let Some(name) = names.find(|name| !binary.contains(name)) else {
            return Ok(());
        };
        Err(self.record(Error::invalid_argument(format!(
            "no binary column {name:?} to treat as pickled; the binary columns are {binary:?}"
        ))))
    }

    /// Audits extension metadata that is text. A pickle of protocol 0 is.
    pub(super) fn schema(&mut self, schema: &Schema) -> Result<()> {
        let top = schema.fields().iter().rev();
        let mut pending = Vec::from_iter(top.map(|field| (field.name().clone(), field)));
        while let Some((path, field)) = pending.pop() {
            let inner = children(field.data_type()).into_iter().rev();
            pending.extend(inner.map(|child| (format!("{path}.{}", child.name()), child)));
            if let Some(metadata) = field.extension_type_metadata()
                && serde_json::from_str::<serde::de::IgnoredAny>(metadata).is_err()
            {
                let extension = field.extension_type_name().unwrap_or_default();
                self.add_metadata(&path, extension, metadata.as_bytes())?;
            }
        }
        Ok(())
    }

    /// Audits the metadata of the extension type `name`, if Python may unpickle it, as it does
    /// that of Ray's tensor types and of pyarrow's old `PyExtensionType`.
    pub(crate) fn add_metadata(&mut self, column: &str, name: &str, bytes: &[u8]) -> Result<()> {
        if name == "arrow.py_extension_type"
            || (name.starts_with("ray.data.arrow_") && name.contains("tensor"))
            || starts_like_pickle(bytes)
            || looks_pickled(bytes, &mut self.decoder)
        {
            (self.tally.place.column, self.tally.place.row) = (Some(column.to_owned()), None);
            self.pickle(bytes, Loader::Pickle)?;
        }
        Ok(())
    }

    pub(crate) fn add_rows(&mut self, reader: impl RecordBatchReader) -> Result<()> {
        let mut first_row = 0;
        for batch in reader {
            (self.tally.place.column, self.tally.place.row) = (None, None);
            match batch {
                Ok(batch) => {
                    self.batch(&batch, first_row)?;
                    first_row += batch.num_rows() as u64;
                }
                Err(error) => return self.add_error(error.into()),
            }
        }
        Ok(())
    }

    fn batch(&mut self, batch: &RecordBatch, first_row: u64) -> Result<()> {
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if holds_bytes(&[], field) {
                self.cells(field.name(), field, array, |row| first_row + row as u64)?;
            } else if has_binary(field) {
                // Row by row, because a walk does not tell which row a nested value belongs to.
                for row in 0..array.len() {
                    self.nested(field, &array.slice(row, 1), first_row + row as u64)?;
                }
            }
        }
        Ok(())
    }

    fn nested(&mut self, field: &FieldRef, one_row: &ArrayRef, row: u64) -> Result<()> {
        let mut leaves = Vec::new();
        let walked = rewrite_column(field, one_row, &holds_bytes, &mut |path, field, array| {
            leaves.push((path.join("."), field.clone(), array.clone()));
            Ok((field.clone(), array.clone()))
        });
        for (path, field, array) in leaves {
            self.cells(&path, &field, &array, |_| row)?;
        }
        (self.tally.place.column, self.tally.place.row) = (None, Some(row));
        walked.map(drop).or_else(|error| self.add_error(error))
    }

    fn cells(
        &mut self,
        column: &str,
        field: &Field,
        array: &ArrayRef,
        row_of: impl Fn(usize) -> u64,
    ) -> Result<()> {
        (self.tally.place.column, self.tally.place.row) = (Some(column.to_owned()), None);
        let cells = PickledObjectArray::try_from_storage(array)
            .or_else(|_| PickledObjectArray::try_from_storage(&object_column(field, array)?.1));
        let cells = match cells {
            Ok(cells) => cells,
            Err(error) => return self.add_error(error),
        };
        let tagged = PickledObjectType::tags(field) || self.pickled.iter().any(|c| c == column);
        for (index, cell) in cells.iter_bytes().enumerate() {
            self.tally.place.row = Some(row_of(index));
            match cell {
                Some(cell) if tagged => self.pickle(cell, Loader::Pickle)?,
                Some(cell) if looks_pickled(cell, &mut self.decoder) => {
                    self.tally.note(Verdict::UntaggedColumn, column, 0);
                    break;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a column has pickles or other bytes, at any nesting.
pub(super) fn has_binary(field: &FieldRef) -> bool {
    holds_match(field, &holds_bytes)
}

/// The dotted path of each field that has pickles or other bytes.
pub(super) fn binary_columns(schema: &Schema) -> Vec<String> {
    let found = find_fields(schema, &holds_bytes).into_iter();
    found.map(|(path, _)| path.join(".")).collect()
}
