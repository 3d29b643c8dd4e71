//! Unpacking as an adapter between record batch readers.

use std::fmt;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::unpacker::Remainder;
use super::{Options, Plan, Report, Unpacker};
use crate::error::Result;

/// Applies a [`Plan`] to the batches of another reader, as an [`Unpacker`] does.
///
/// Rows in errors count from the first of the input. After an error there are no more batches.
///
/// ```
/// use arrow_array::{RecordBatch, RecordBatchIterator};
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::unpack::{Options, Summary, UnpackReader};
/// use arrow_schema::Schema;
///
/// let (field, array) = PickledObjectArray::try_from_serialize([Some((1, "a"))])?.to_arrow()?;
/// let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array])?;
///
/// let (mut summary, options) = (Summary::new(), Options::new());
/// summary.update(&batch, &options)?;
/// let input = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
/// for unpacked in UnpackReader::try_new(input, &summary.plan(), &options)? {
///     assert!(unpacked?.column(0).data_type().is_nested());
/// }
/// # Ok::<(), arrow_schema::ArrowError>(())
/// ```
pub struct UnpackReader<R> {
    /// `None` after an error.
    input: Option<R>,
    unpacker: Unpacker,
    rest: Option<Remainder>,
}

impl<R: RecordBatchReader> UnpackReader<R> {
    /// Wraps `input`, and reads nothing yet.
    ///
    /// # Errors
    ///
    /// As for [`Unpacker::try_new`].
    pub fn try_new(input: R, plan: &Plan, options: &Options) -> Result<Self> {
        let unpacker = Unpacker::try_new(&input.schema(), plan, options)?;
        Ok(Self {
            input: Some(input),
            unpacker,
            rest: None,
        })
    }

    /// What each column has become, and what has been lost so far.
    pub fn report(&self) -> &Report {
        self.unpacker.report()
    }

    fn advance(&mut self) -> Option<Result<RecordBatch, ArrowError>> {
        loop {
            if let Some(piece) = self
                .rest
                .as_mut()
                .and_then(|rest| self.unpacker.next_piece(rest))
            {
                return Some(piece.map_err(Into::into));
            }
            match self.input.as_mut()?.next()? {
                Ok(batch) => self.rest = Some(Remainder::new(batch, self.report().rows())),
                error => return Some(error),
            }
        }
    }
}

impl<R: RecordBatchReader> Iterator for UnpackReader<R> {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.advance()?.inspect_err(|_| self.input = None))
    }
}

impl<R: RecordBatchReader> RecordBatchReader for UnpackReader<R> {
    fn schema(&self) -> SchemaRef {
        self.unpacker.schema()
    }
}

impl<R> fmt::Debug for UnpackReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UnpackReader").field(&self.unpacker).finish()
    }
}
