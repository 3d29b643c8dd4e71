//! A checkpoint as a table with a row for each tensor.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, LargeBinaryArray, ListArray, RecordBatch, RecordBatchReader, StringArray,
};
use arrow_buffer::{Buffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::{Checkpoint, NamedTensor};
use crate::column::BadCells;
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::unpack::{LossKind, Report};

const DEFAULT_BATCH_BYTES: usize = 32 << 20;

/// Reads the [tensors](Checkpoint::tensors) of a checkpoint as rows.
///
/// | Column | Type | Holds |
/// |---|---|---|
/// | `name` | `Utf8` | [`NamedTensor::name`] |
/// | `dtype` | `Utf8` | such as `float32` or `bfloat16` |
/// | `shape` | `List<Int64>` | the length of each axis |
/// | `data` | `LargeBinary` | the elements in C order, little-endian |
///
/// ```
/// use arrow_pickle::checkpoint::{Checkpoint, TensorReader};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/corpus/torch/state_dict.pt");
/// let mut rows = 0;
/// for batch in TensorReader::try_new(&Checkpoint::open(path)?)? {
///     rows += batch?.num_rows();
/// }
/// assert_eq!(rows, 9);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct TensorReader {
    checkpoint: Checkpoint,
    tensors: std::vec::IntoIter<NamedTensor>,
    schema: SchemaRef,
    /// All rows share one budget, since any number of them can repeat one storage.
    budget: Budget,
    batch_bytes: usize,
    bad: BadCells,
    report: Report,
}

impl TensorReader {
    /// Lists the tensors of `checkpoint`. None is read until its batch is.
    ///
    /// # Errors
    ///
    /// As for [`Checkpoint::tensors`].
    pub fn try_new(checkpoint: &Checkpoint) -> Result<Self> {
        let schema = Schema::new(vec![
            Field::new("name", DataType::Utf8, false),
            Field::new("dtype", DataType::Utf8, true),
            Field::new_list("shape", Field::new_list_field(DataType::Int64, true), true),
            Field::new("data", DataType::LargeBinary, true),
        ]);
        let ((tensors, others), mut report) = (checkpoint.list()?, Report::default());
        report.note(LossKind::DroppedKey, "values that are not tensors", others);
        Ok(Self {
            report,
            checkpoint: checkpoint.clone(),
            tensors: tensors.into_iter(),
            schema: Arc::new(schema),
            budget: checkpoint.0.options.limits.budget(checkpoint.0.storage_len),
            batch_bytes: DEFAULT_BATCH_BYTES,
            bad: BadCells::default(),
        })
    }

    /// Sets the most bytes in a batch. A larger tensor has a batch to itself. The default is 32 MiB.
    pub fn with_batch_bytes(mut self, bytes: usize) -> Self {
        self.batch_bytes = bytes;
        self
    }

    /// Sets what a tensor that cannot be read does: as a null, its row has no data.
    pub fn with_on_error(mut self, on_error: crate::OnError) -> Self {
        self.bad.policy = self.bad.policy.with_on_error(on_error);
        self
    }

    /// Why each row with null data has none, for the rows read since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.bad.errors)
    }

    /// What the rows read so far lack of the checkpoint: its other values, and unreadable tensors.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The number of tensors that have not been read yet.
    pub fn remaining(&self) -> usize {
        self.tensors.len()
    }

    /// How many of the remaining tensors make the next batch.
    fn next_rows(&self) -> usize {
        let (mut bytes, mut text) = (0_usize, 0_usize);
        let fitting = self.tensors.as_slice().iter().take_while(|tensor| {
            let shape = tensor.shape().unwrap_or_default();
            let data = tensor
                .dtype()
                .map_or(0, |dtype| dtype.width() * shape.iter().product::<usize>());
            let labels = tensor.name().len() + 8 * shape.len() + 32;
            text += labels;
            bytes = bytes.saturating_add(data).saturating_add(labels);
            bytes <= self.batch_bytes && text <= i32::MAX as usize
        });
        fitting.count().max(1)
    }

    fn read_batch(&mut self) -> Result<RecordBatch> {
        let rows = self.next_rows();
        let tensors = Vec::from_iter(self.tensors.by_ref().take(rows));
        let (mut data, mut offsets) = (Vec::new(), vec![0_i64]);
        let mut nulls = NullBufferBuilder::new(rows);
        for named in &tensors {
            if named.name().len() > i32::MAX as usize {
                return Err(Error::unsupported("a tensor's name is longer than 2 GiB"));
            }
            let packed = named.tensor().and_then(|tensor| {
                let packed = tensor.append_packed(&mut data, &mut self.budget);
                packed.map_err(|error| named.locate(error))
            });
            nulls.append(packed.is_ok());
            if let Err(error) = packed {
                let error = self.bad.policy.tolerate(error)?;
                self.report.note_bad_cell("data", error.clone());
                self.bad.errors.push(error);
            }
            offsets.push(data.len() as i64);
        }
        self.report.rows += rows as u64;
        self.checkpoint.0.contents.release();
        let dtypes = tensors.iter().map(|t| t.dtype().map(ToString::to_string));
        let shapes = (tensors.iter()).map(|t| Some(t.shape()?.iter().map(|&len| Some(len as i64))));
        let offsets = OffsetBuffer::new(offsets.into());
        let columns: [ArrayRef; 4] = [
            Arc::new(StringArray::from_iter_values(
                tensors.iter().map(NamedTensor::name),
            )),
            Arc::new(StringArray::from_iter(dtypes)),
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(shapes)),
            Arc::new(LargeBinaryArray::try_new(
                offsets,
                Buffer::from_vec(data),
                nulls.finish(),
            )?),
        ];
        Ok(RecordBatch::try_new(self.schema.clone(), columns.into())?)
    }
}

impl Iterator for TensorReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.tensors.as_slice().first()?;
        let batch = self.read_batch();
        if batch.is_err() {
            // The batch's earlier rows are lost, so going on would leave a silent gap.
            self.tensors = Vec::new().into_iter();
        }
        Some(batch.map_err(Into::into))
    }
}

impl RecordBatchReader for TensorReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
