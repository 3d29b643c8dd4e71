//! A checkpoint as a table with a row for each tensor.

use std::path::Path;

use arrow_array::RecordBatchReader;

use crate::checkpoint::TensorReader;
use crate::error::Result;
use crate::io::{DatasetWriter, WriteOptions};
use crate::unpack::{Options, Report};

/// Writes the rows of `tensors` to `out`, and reports what that lacks of the checkpoint.
pub(crate) fn unpack_tensors(
    tensors: &mut TensorReader,
    out: &Path,
    options: &Options,
    writing: &WriteOptions,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<Report> {
    let mut writer = DatasetWriter::create(out, &tensors.schema(), writing)?;
    for batch in &mut *tensors {
        let batch = batch?;
        writer.write(&batch)?;
        progress(batch.num_rows())?;
    }
    let mut report = tensors.report().clone();
    report.merge(writer.report().clone());
    report.check_strict(options)?;
    writer.finish()?;
    Ok(report)
}
