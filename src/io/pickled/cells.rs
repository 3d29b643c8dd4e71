//! A column of byte strings in the making.

use std::sync::Arc;

use arrow_array::{ArrayRef, LargeBinaryArray};
use arrow_buffer::{Buffer, NullBufferBuilder, OffsetBuffer};

use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::Writer;

pub(super) struct Cells {
    /// The bytes of the rows so far, and then of the one that is being written.
    pub(super) bytes: Vec<u8>,
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
}

impl Cells {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            offsets: vec![0],
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// A column of one row that shares its bytes.
    pub(super) fn single(bytes: Buffer) -> ArrayRef {
        let offsets = OffsetBuffer::from_lengths([bytes.len()]);
        Arc::new(LargeBinaryArray::new(offsets, bytes, None))
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub(super) fn end_row(&mut self) {
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append_non_null();
    }

    pub(super) fn push(&mut self, cell: Option<&[u8]>) {
        self.bytes.extend_from_slice(cell.unwrap_or_default());
        self.offsets.push(self.bytes.len() as i64);
        self.nulls.append(cell.is_some());
    }

    /// Appends a pickle of the value that `write` writes, and pays for it.
    #[inline]
    pub(super) fn push_pickle(
        &mut self,
        budget: &mut Budget,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let start = self.bytes.len();
        Writer::pickle(&mut self.bytes, write)?;
        budget.spend((self.bytes.len() - start) as u64)?;
        self.end_row();
        Ok(())
    }

    pub(super) fn finish(mut self) -> ArrayRef {
        let (offsets, nulls) = (OffsetBuffer::new(self.offsets.into()), self.nulls.finish());
        Arc::new(LargeBinaryArray::new(offsets, self.bytes.into(), nulls))
    }
}
