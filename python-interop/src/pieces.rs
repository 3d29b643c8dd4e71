//! Cuts data that Python holds into pieces of little work, between which Ctrl-C is answered.

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, Field};

/// The most bytes in a piece's columns that are worked on, unless it is a single row.
const PIECE_BYTES: usize = 2 << 20;

/// The batches of `input`, sliced without a copy. Columns that are not worked on only pass through,
/// whatever their size.
pub(crate) fn pieces<R: RecordBatchReader, F: Fn(&Field) -> bool>(
    mut input: R,
    is_worked_on: F,
) -> impl RecordBatchReader + use<R, F> {
    let schema = input.schema();
    let columns = (0..schema.fields().len()).filter(|&at| is_worked_on(schema.field(at)));
    let (columns, mut rest) = (Vec::from_iter(columns), None::<RecordBatch>);
    let mut next = move || -> Result<_, ArrowError> {
        let Some(batch) = rest.take().map(Ok).or_else(|| input.next()).transpose()? else {
            return Ok(None);
        };
        let rows = arrow_pickle::rows_within(&batch.project(&columns)?, PIECE_BYTES);
        rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        Ok(Some(batch.slice(0, rows)))
    };
    RecordBatchIterator::new(std::iter::from_fn(move || next().transpose()), schema)
}
