//! Cuts data that Python holds into pieces of little work, between which Ctrl-C is answered.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, FieldRef, SchemaRef};

/// The most bytes in a piece's columns that are worked on, unless it is a single row.
const PIECE_BYTES: usize = 2 << 20;

/// The batches of a reader, sliced without a copy.
pub(crate) struct Pieces<R> {
    input: R,
    /// The columns that are worked on. The others only pass through, whatever their size.
    columns: Vec<usize>,
    rest: Option<RecordBatch>,
}

impl<R: RecordBatchReader> Pieces<R> {
    pub(crate) fn new(input: R, is_worked_on: impl Fn(&FieldRef) -> bool) -> Self {
        let schema = input.schema();
        let columns = (0..schema.fields().len()).filter(|&at| is_worked_on(&schema.fields()[at]));
        Self {
            columns: columns.collect(),
            input,
            rest: None,
        }
    }

    fn cut(&mut self, batch: RecordBatch) -> Result<RecordBatch, ArrowError> {
        if batch.num_rows() == 0 {
            return Ok(batch);
        }
        let rows = arrow_pickle::rows_within(&batch.project(&self.columns)?, PIECE_BYTES);
        if rows == batch.num_rows() {
            return Ok(batch);
        }
        self.rest = Some(batch.slice(rows, batch.num_rows() - rows));
        Ok(batch.slice(0, rows))
    }
}

impl<R: RecordBatchReader> Iterator for Pieces<R> {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.rest.take().map(Ok).or_else(|| self.input.next())?;
        Some(batch.and_then(|batch| self.cut(batch)))
    }
}

impl<R: RecordBatchReader> RecordBatchReader for Pieces<R> {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }
}

/// The pieces of one array, each as the only column of a batch.
pub(crate) fn pieces_of(array: ArrayRef) -> Result<Vec<RecordBatch>, ArrowError> {
    let batch = RecordBatch::try_from_iter([("", array)])?;
    let input = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    Pieces::new(input, |_| true).collect()
}
