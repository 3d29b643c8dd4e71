//! A model's processor, from one dataset to another, on several threads.

use std::path::Path;

use super::driver;
use crate::error::{Error, Result};
use crate::io::{Dataset, DatasetWriter, WriteOptions};
use crate::vision::{Processor, ROWS_AT_ONCE};

/// About how much output one batch makes. The size of the input says nothing of it: a thumbnail
/// makes as much as a photograph.
const BATCH_BYTES: usize = 8 << 20;

impl Processor {
    /// Streams a dataset to `out`, a file or a directory as for [`DatasetWriter`], which appears
    /// whole or not at all. Rows keep their order. [`Padding::Longest`](crate::vision::Padding::Longest)
    /// takes a first pass over the text.
    ///
    /// `progress` is given the count of rows that have just been written, which is 0 in the first
    /// pass, and the errors of their cells that became null. It can stop the job with an error.
    ///
    /// # Errors
    ///
    /// If a file cannot be read, or as for [`process`](Self::process) and
    /// [`DatasetWriter::mirror`].
    pub fn process_dataset(
        &self,
        input: &Dataset,
        out: impl AsRef<Path>,
        writing: &WriteOptions,
        mut progress: impl FnMut(usize, Vec<Error>) -> Result<()>,
    ) -> Result<()> {
        let length = self.padded_length(|| {
            // What can fail without reading does so before the pass.
            self.schema(&input.schema(), None)?;
            DatasetWriter::check(out.as_ref(), input, writing)?;
            self.longest_in(input, || progress(0, Vec::new()))
        })?;
        let schema = self.schema(&input.schema(), length)?;
        let input = input.in_batches_of(BATCH_BYTES / self.row_bytes(length));
        let mut writer =
            DatasetWriter::for_job(out.as_ref(), &input, &schema, &|_| false, writing)?;
        driver::write(
            &mut writer,
            &mut driver::workers(self.threads(), || Ok(()))?,
            |(), batch, emit| {
                let (rows, errors) = self.process_batch(batch.batch(), length)?;
                emit((rows, errors.into_iter().map(|e| batch.locate(e)).collect()))
            },
            progress,
        )?;
        writer.finish()
    }

    /// The most tokens in a row. No image is read.
    fn longest_in(
        &self,
        input: &Dataset,
        mut progress: impl FnMut() -> Result<()>,
    ) -> Result<usize> {
        let (prompts, suffixes) = self.text_columns(&input.schema())?;
        let mut columns = Vec::from_iter([prompts].into_iter().chain(suffixes));
        columns.dedup();
        let mut longest = 0;
        driver::read(
            &input.project(&columns)?.in_batches_of(ROWS_AT_ONCE),
            &mut driver::workers(self.threads(), || Ok(()))?,
            |(), batch, emit| emit(self.longest(batch.batch())?),
            |_, tokens| {
                longest = longest.max(tokens);
                progress()
            },
        )?;
        Ok(longest)
    }
}
