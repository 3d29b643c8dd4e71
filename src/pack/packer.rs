//! The kernel, over a column, a batch or a stream of batches.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Field, FieldRef, Schema, SchemaRef};

use super::encode::{Context, Values};
use crate::column::nested::{batch_of, object_column, object_field, with_metadata_of};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::column::{CellPolicy, PickledObjectBuilder, PickledObjectType};
use crate::error::{Error, Result};

/// Turns a native column into an object column, with the default options of a [`Packer`].
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{ArrayRef, StringArray};
/// use arrow_pickle::{PickledObjectArray, pack::pack};
/// use arrow_schema::{DataType, Field};
///
/// let names: ArrayRef = Arc::new(StringArray::from(vec!["Ada"]));
/// let (field, array) = pack(&Field::new("name", DataType::Utf8, true), &names)?;
/// let objects = PickledObjectArray::try_new(&field, &array)?;
/// assert_eq!(objects.deserialize::<&str>()?, [Some("Ada")]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// As for [`Packer::pack`].
pub fn pack(field: &Field, array: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
    Packer::new().pack(field, array)
}

/// Turns native columns into object columns, reusing its memory from one to the next.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{Date32Array, RecordBatch};
/// use arrow_pickle::{CellPolicy, OnError, pack::Packer};
///
/// // The second day is after the year 9999, where Python's dates end.
/// let days = Arc::new(Date32Array::from(vec![0, 3_000_000]));
/// let batch = RecordBatch::try_from_iter([("day", days as _)])?;
/// let mut packer = Packer::new().with_policy(CellPolicy::new().with_on_error(OnError::Null));
/// assert_eq!(packer.pack_batch(&batch, &["day"])?["day"].null_count(), 1);
/// assert_eq!(packer.take_errors()[0].row(), Some(1));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct Packer(Context);

impl Default for Packer {
    fn default() -> Self {
        Self::new()
    }
}

impl Packer {
    /// A packer with the default limits, that fails on a bad cell.
    pub fn new() -> Self {
        Self(Context::new(CellPolicy::new(), false))
    }

    /// Sets the limits on one row and on the pickles and the JSON inside it, and what a value that
    /// cannot be packed does.
    pub fn with_policy(self, policy: CellPolicy) -> Self {
        Self(Context::new(policy, false))
    }

    /// The error of each cell that the policy has made null since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.0.bad.errors)
    }

    /// Packs one column. Nulls stay null, and the cells of an object column stay byte for byte.
    ///
    /// # Errors
    ///
    /// If Python has no type for a value (a date after the year 9999, a time of day with
    /// nanoseconds), a time zone is unknown, a tensor, a JSON text or a nested pickle is malformed,
    /// or a row is past the limits.
    pub fn pack(&mut self, field: &Field, array: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
        let known = self.0.bad.errors.len();
        let packed = self.pack_unnamed(field, array);
        (self.0.bad).locate_since(known, packed, |error| error.in_column(field.name()))
    }

    /// As [`pack`](Self::pack), for a caller that names the column in errors.
    pub(crate) fn pack_unnamed(
        &mut self,
        field: &Field,
        array: &ArrayRef,
    ) -> Result<(FieldRef, ArrayRef)> {
        if PickledObjectType::tags(field) {
            return object_column(field, array);
        }
        let (cx, rows) = (&mut self.0, Rows::try_new(field, array)?);
        let mut cells = PickledObjectBuilder::with_capacity(array.len(), 0);
        for row in 0..array.len() {
            if rows.is_null(row) {
                cells.append_null();
                continue;
            }
            let known = cx.bad.errors.len();
            let written = cells.append_with(|w| rows.write(row, w, cx));
            let written = cx.bad.check(written);
            let written = (cx.bad).locate_since(known, written, |error| error.at_row(row))?;
            if written.is_none() {
                cells.append_null();
            }
        }
        Ok((packed_field(field)?, cells.finish().storage().clone()))
    }

    /// Packs the top-level columns that have these names, and passes the others through.
    ///
    /// # Errors
    ///
    /// If the batch lacks one of the columns, or as for [`pack`](Self::pack).
    pub fn pack_batch(
        &mut self,
        batch: &RecordBatch,
        columns: &[impl AsRef<str>],
    ) -> Result<RecordBatch> {
        let schema = packed_schema(batch.schema_ref(), columns)?;
        let arrays = batch.schema_ref().fields().iter().zip(batch.columns());
        let arrays = arrays.map(|(field, array)| match is_named(field, columns) {
            true => Ok(self.pack(field, array)?.1),
            false => Ok(array.clone()),
        });
        batch_of(schema, arrays.collect::<Result<_>>()?, batch.num_rows())
    }
}

/// The rows of a top-level column, each with a budget of its own.
pub(crate) struct Rows<'a> {
    values: Values<'a>,
    nulls: Option<arrow_buffer::NullBuffer>,
    size: usize,
}

impl<'a> Rows<'a> {
    pub(crate) fn try_new(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        Ok(Self {
            values: Values::try_new(field, array)?,
            nulls: array.logical_nulls(),
            size: array.get_buffer_memory_size(),
        })
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub(crate) fn write(
        &self,
        row: usize,
        writer: &mut crate::pickle::Writer<'_>,
        cx: &mut Context,
    ) -> Result<()> {
        cx.budget = cx.bad.policy.limits().budget(self.size);
        self.values.write(row, writer, cx)
    }
}

fn is_named(field: &Field, columns: &[impl AsRef<str>]) -> bool {
    columns.iter().any(|name| name.as_ref() == field.name())
}

/// The field that packing gives. It is nullable, since a bad cell may become null.
fn packed_field(field: &Field) -> Result<FieldRef> {
    if PickledObjectType::tags(field) {
        return object_field(field);
    }
    let packed = PickledObjectType::field(field.name());
    Ok(Arc::new(with_metadata_of(field, packed)))
}

/// The schema of what [`Packer::pack_batch`] gives.
///
/// `pandas` metadata is dropped if a column changes, because pandas would trust it over the data.
///
/// # Errors
///
/// If `schema` lacks one of the columns.
pub fn packed_schema(schema: &Schema, columns: &[impl AsRef<str>]) -> Result<SchemaRef> {
    let mut names = columns.iter().map(AsRef::as_ref);
    if let Some(name) = names.find(|name| schema.fields().find(name).is_none()) {
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
        let message = format_args!("no column {name:?}; the columns are {names:?}");
        return Err(Error::invalid_argument(message));
    }
    let fields = schema
        .fields()
        .iter()
        .map(|field| match is_named(field, columns) {
            true => packed_field(field).map_err(|error| error.in_column(field.name())),
            false => Ok(field.clone()),
        });
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let packed = Schema::new_with_metadata(fields, schema.metadata().clone());
    Ok(Arc::new(drop_stale_metadata(packed, schema)))
}

/// A [`RecordBatchReader`] that packs some columns of another.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{Int64Array, RecordBatch, RecordBatchIterator};
/// use arrow_pickle::{object_columns, pack::PackReader};
///
/// let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![7])) as _)])?;
/// let input = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
/// for packed in PackReader::try_new(input, ["n"])? {
///     assert_eq!(object_columns(packed?.schema_ref()), [["n"]]);
/// }
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct PackReader<R> {
    input: R,
    columns: Vec<String>,
    schema: SchemaRef,
    packer: Packer,
    rows: u64,
}

impl<R: RecordBatchReader> PackReader<R> {
    /// Packs the top-level columns of `input` that have these names.
    ///
    /// # Errors
    ///
    /// If `input` lacks one of the columns.
    pub fn try_new(input: R, columns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let columns = Vec::from_iter(columns.into_iter().map(Into::into));
        Ok(Self {
            schema: packed_schema(&input.schema(), &columns)?,
            input,
            columns,
            packer: Packer::new(),
            rows: 0,
        })
    }

    /// Packs with the options of `packer`.
    pub fn with_packer(mut self, packer: Packer) -> Self {
        self.packer = packer;
        self
    }

    /// As [`Packer::take_errors`]. Rows count from the start of the input.
    pub fn take_errors(&mut self) -> Vec<Error> {
        self.packer.take_errors()
    }
}

impl<R: RecordBatchReader> Iterator for PackReader<R> {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.input.next()?.and_then(|batch| {
            let (earlier, known) = (self.rows, self.packer.0.bad.errors.len());
            self.rows += batch.num_rows() as u64;
            let packed = self.packer.pack_batch(&batch, &self.columns);
            let bad = &mut self.packer.0.bad;
            Ok(bad.locate_since(known, packed, |error| error.after_rows(earlier))?)
        }))
    }
}

impl<R: RecordBatchReader> RecordBatchReader for PackReader<R> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
