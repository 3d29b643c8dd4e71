//! The row groups that a worker makes of one piece of a job's input.

use std::mem::take;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_data::ArrayData;

use super::mirror::Mirror;
use super::{DatasetBatch, PieceBatch};
use crate::error::{Error, Result};
use crate::io::fields::{is_dictionary, visit_columns};
use crate::io::write::{RowGroup, RowGroupEncoder};

/// A worker hands over its row groups at the end of its piece, or once they have this size.
const HELD_BYTES: usize = 16 << 20;

/// Row groups, each with the index of a file of the input that it has rows of, and the row count
/// and the note of each batch that has been taken in.
type Encoded<T> = (Vec<(usize, RowGroup)>, Vec<(usize, T)>);

impl Mirror {
    /// Encodes the rows that `work` makes of `batches`, which have all the columns that are not
    /// copied, and gives the outcome to `emit` in parts.
    pub(crate) fn encode<T>(
        &self,
        batches: impl Iterator<Item = Result<PieceBatch>>,
        mut work: impl FnMut(
            &DatasetBatch,
            &mut dyn FnMut((RecordBatch, T)) -> Result<()>,
        ) -> Result<()>,
        mut emit: impl FnMut(Encoded<T>) -> Result<()>,
    ) -> Result<()> {
        let (mut groups, mut notes, mut held) = (Vec::new(), Vec::new(), 0usize);
        let mut batches = batches.peekable();
        // Each turn makes the row groups of one output file.
        while let Some(first) = batches.next().transpose()? {
            let (index, path) = (first.rows.file().index, first.rows.file().path.clone());
            let locate = |error: Error| error.in_file(&path);
            let (layout, columns) = self.plan(first.rows.file(), Some(&first.file))?;
            let mut encoder = RowGroupEncoder::try_new(&layout, &self.options).map_err(locate)?;
            if let Some(previous) = &first.previous
                && dictionaries(previous)? == dictionaries(first.rows.batch())?
            {
                encoder.continue_dictionaries();
            }
            let (mut next, mut copied_from) = (Some(first), None);
            while let Some(PieceBatch {
                rows: source, file, ..
            }) = next
            {
                if copied_from.replace(source.file().index) != Some(source.file().index) {
                    encoder.input = self.copied_file(&source, &file);
                }
                let mut written = 0;
                let done = work(&source, &mut |(rows, note)| {
                    let ended = encoder.write(&rows.project(&columns)?);
                    for group in ended.map_err(|error| error.after_rows(written))? {
                        held = held.saturating_add(group.bytes);
                        groups.push((index, group));
                    }
                    written += rows.num_rows() as u64;
                    notes.push((rows.num_rows(), note));
                    if held >= HELD_BYTES {
                        held = 0;
                        emit((take(&mut groups), take(&mut notes)))?;
                    }
                    Ok(())
                });
                done.map_err(|error| source.locate(error))?;
                // The batch may be large, so it goes before the next is read.
                drop(source);
                let ends_file =
                    |batch: &PieceBatch| self.is_directory && batch.rows.file().index != index;
                next = batches
                    .next_if(|batch| !batch.as_ref().is_ok_and(ends_file))
                    .transpose()?;
            }
            for group in encoder.finish().map_err(locate)? {
                held = held.saturating_add(group.bytes);
                groups.push((index, group));
            }
        }
        emit((groups, notes))
    }
}

/// The values of each dictionary in `batch`.
fn dictionaries(batch: &RecordBatch) -> Result<Vec<ArrayData>> {
    let mut found = Vec::new();
    visit_columns(batch, &is_dictionary, |_, _, array| {
        found.push(array.as_any_dictionary().values().to_data());
        Ok(())
    })?;
    Ok(found)
}
