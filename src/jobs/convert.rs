//! A dataset in another container.

use std::path::Path;

use super::driver;
use crate::error::Result;
use crate::io::{Dataset, DatasetWriter, WriteOptions};
use crate::unpack::Report;

/// Copies a dataset to `out`, a file or a directory as for [`DatasetWriter`]. Cells stay byte for
/// byte. `progress` is given the row count of each batch once it is written, and can stop the job
/// with an error. The report names the types and the metadata that the output does not have.
///
/// ```
/// use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions, convert};
///
/// # let directory = tempfile::tempdir()?;
/// # let out = directory.path().join("all.arrow");
/// let input = Dataset::open("tests/data/corpus/ray/many_files", &ReadOptions::new())?;
/// convert(&input, &out, &WriteOptions::new(), |_rows| Ok(()))?;
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If reading fails, or as for [`DatasetWriter::mirror`]. There is no output then.
pub fn convert(
    input: &Dataset,
    out: impl AsRef<Path>,
    options: &WriteOptions,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<Report> {
    let mut writer =
        DatasetWriter::for_job(out.as_ref(), input, &input.schema(), &|_| true, options)?;
    driver::write(
        &mut writer,
        &mut driver::workers(options.threads, || Ok(()))?,
        |(), batch, emit| emit((batch.batch().clone(), ())),
        |rows, ()| progress(rows),
    )?;
    let report = writer.report().clone();
    writer.finish()?;
    Ok(report)
}
