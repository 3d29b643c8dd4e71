//! Packing over a whole dataset, on several threads.

use std::path::Path;

use arrow_schema::FieldRef;

use super::{Packer, packed_schema};
use crate::error::{Error, Result};
use crate::io::{Dataset, DatasetWriter, WriteOptions, pipeline};
use crate::unpack::Report;

/// Packs `columns` of `input` into `out`, with a thread for each of `packers`. The report names
/// what the output does not have of the other columns.
///
/// `progress` is given the count of rows that have just been written, and the errors of their
/// cells that became null.
pub(crate) fn pack_dataset(
    input: &Dataset,
    out: &Path,
    columns: &[String],
    packers: &mut [Packer],
    writing: &WriteOptions,
    mut progress: impl FnMut(usize, Vec<Error>),
) -> Result<Report> {
    let schema = packed_schema(&input.schema(), columns)?;
    let is_untouched = |field: &FieldRef| !columns.contains(field.name());
    let (mut writer, read) = DatasetWriter::copying(out, input, &schema, &is_untouched, writing)?;
    pipeline::run(
        &read,
        packers,
        |packer, batch, emit| {
            let rows = packer.pack_batch(batch.batch(), columns)?;
            let errors = packer.take_errors().into_iter();
            emit((rows, errors.map(|error| batch.locate(error)).collect()))
        },
        |file, (rows, errors)| {
            writer.write_from(file, &rows)?;
            progress(rows.num_rows(), errors);
            Ok(())
        },
    )?;
    let report = writer.report().clone();
    writer.finish()?;
    Ok(report)
}
