//! The row groups that a worker makes of one piece of a job's input.

use std::mem::take;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_data::ArrayData;

use super::mirror::Mirror;
use super::pieces::PieceBatch;
use crate::column::nested::rewrite_batch;
use crate::error::Result;
use crate::io::fields::is_dictionary;
use crate::io::write::{RowGroup, RowGroupEncoder};

/// Row groups, each with the index of a file of the input that it has rows of.
type RowGroups = Vec<(usize, RowGroup)>;

pub(crate) struct PieceEncoder<'a> {
    mirror: &'a Mirror,
    /// The input file of the last batch.
    file: usize,
    /// The encoder of the output file, and the columns of a batch that it takes.
    output: Option<(RowGroupEncoder, Vec<usize>)>,
    /// How many rows have been written of the last batch.
    rows: u64,
    finished: RowGroups,
    finished_bytes: usize,
}

impl Mirror {
    pub(crate) fn encoder(&self) -> PieceEncoder<'_> {
        PieceEncoder {
            mirror: self,
            file: 0,
            output: None,
            rows: 0,
            finished: Vec::new(),
            finished_bytes: 0,
        }
    }
}

impl PieceEncoder<'_> {
    /// Says that the next rows are made from those of `batch`.
    pub(crate) fn start_batch(&mut self, batch: &PieceBatch) -> Result<()> {
        let (mirror, file) = (self.mirror, batch.rows.file());
        self.rows = 0;
        if self.output.is_some() && self.file == file.index {
            return Ok(());
        }
        if mirror.is_directory {
            self.end_file()?;
        }
        self.file = file.index;
        let (encoder, _) = match &mut self.output {
            Some(output) => output,
            None => {
                let plan = mirror.plan(file, Some(&batch.file))?;
                let encoder = RowGroupEncoder::try_new(plan.schema, &plan.layout, &mirror.options);
                let mut encoder = encoder.map_err(|error| error.in_file(file.path()))?;
                if let Some(previous) = &batch.previous
                    && dictionaries(previous)? == dictionaries(batch.rows.batch())?
                {
                    encoder.continue_dictionaries();
                }
                self.output.insert((encoder, plan.columns))
            }
        };
        if let Some(copied) = mirror.copied_file(&batch.rows, &batch.file) {
            encoder.copy_from(copied);
        }
        Ok(())
    }

    /// Takes rows that have all the columns which are not copied.
    pub(crate) fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let (encoder, columns) = self.output.as_mut().expect("a batch has been started");
        let groups = encoder.write(&rows.project(columns)?);
        self.add(groups.map_err(|error| error.after_rows(self.rows))?);
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    /// The size of the row groups that have ended and have not been taken.
    pub(crate) fn finished_bytes(&self) -> usize {
        self.finished_bytes
    }

    pub(crate) fn take_finished(&mut self) -> RowGroups {
        self.finished_bytes = 0;
        take(&mut self.finished)
    }

    /// Ends the last row group, and gives those that have not been taken.
    pub(crate) fn finish(mut self) -> Result<RowGroups> {
        self.end_file()?;
        Ok(self.finished)
    }

    fn end_file(&mut self) -> Result<()> {
        if let Some((encoder, _)) = self.output.take() {
            let path = self.mirror.read.files()[self.file].path();
            self.add(encoder.finish().map_err(|error| error.in_file(path))?);
        }
        Ok(())
    }

    fn add(&mut self, groups: Vec<RowGroup>) {
        for group in groups {
            self.finished_bytes = self.finished_bytes.saturating_add(group.bytes());
            self.finished.push((self.file, group));
        }
    }
}

/// The values of each dictionary in `batch`.
fn dictionaries(batch: &RecordBatch) -> Result<Vec<ArrayData>> {
    let mut found = Vec::new();
    rewrite_batch(batch, &is_dictionary, &mut |_, field, array| {
        found.push(array.as_any_dictionary().values().to_data());
        Ok((field.clone(), array.clone()))
    })?;
    Ok(found)
}
