//! Inference over whole datasets, and the scan of their object columns that it rests on.

use arrow_array::RecordBatch;
use arrow_schema::Field;

use super::driver;
use crate::column::nested::{holds_match, holds_objects};
use crate::column::size;
use crate::column::tensor_type::{RAY_VARIABLE, is_ray_tensor};
use crate::error::Result;
use crate::io::Dataset;
use crate::unpack::{Options, Plan, Summary};

/// A plan is guessed from this many rows, or from fewer that have this many bytes.
pub(super) const SAMPLE_ROWS: usize = 1024;
const SAMPLE_BYTES: usize = 1 << 20;

/// Summarises every row of a dataset. Only columns that hold objects or Ray's tensors are read.
///
/// `progress` is given each batch's row count, and can stop the job with an error.
///
/// # Errors
///
/// If a file cannot be read, or as for [`Summary::update`].
pub fn summarize_dataset(
    dataset: &Dataset,
    options: &Options,
    progress: impl FnMut(usize) -> Result<()>,
) -> Result<Summary> {
    summarize_after(dataset, 0, options, progress)
}

/// As [`summarize_dataset`], without the first `seen` rows.
pub(super) fn summarize_after(
    dataset: &Dataset,
    mut seen: u64,
    options: &Options,
    progress: impl FnMut(usize) -> Result<()>,
) -> Result<Summary> {
    let mut files = &Vec::from_iter(dataset.files())[..];
    while let [first, rest @ ..] = files
        && !rest.is_empty()
        && first.num_rows() <= seen
    {
        (seen, files) = (seen - first.num_rows(), rest);
    }
    let (rest, columns) = (dataset.select_files(files), inferred_columns(dataset));
    let update = |part: &mut Summary, batch: &RecordBatch| part.update(batch, options);
    let mut all = Summary::for_schema(&dataset.schema());
    for part in scan(&rest, &columns, seen, options, update, progress)? {
        all.merge(part);
    }
    Ok(all)
}

/// The plan of the first rows, which is mostly that of all.
pub(super) fn guess_plan(dataset: &Dataset, options: &Options) -> Result<Plan> {
    let (mut summary, columns) = (
        Summary::for_schema(&dataset.schema()),
        inferred_columns(dataset),
    );
    if columns.is_empty() {
        return Ok(summary.plan());
    }
    let (mut rows, mut bytes) = (0, 0);
    let first = dataset.project(&columns)?.in_batches_of(SAMPLE_ROWS);
    for batch in first.batches() {
        let batch = batch?;
        let sample = batch.batch();
        (summary.update(sample, options)).map_err(|error| batch.locate(error))?;
        rows += sample.num_rows();
        bytes += size::batch_bytes(sample, 0..sample.num_rows());
        if rows >= SAMPLE_ROWS || bytes >= SAMPLE_BYTES {
            break;
        }
    }
    Ok(summary.plan())
}

/// The indices of the columns whose values the plan depends on.
fn inferred_columns(dataset: &Dataset) -> Vec<usize> {
    let schema = dataset.schema();
    let is_needed = |&index: &usize| {
        // The footers can show that tensors of one shape are all there, and then none is read.
        let may_be_irregular = |_: &[&str], tensors: &Field| {
            is_ray_tensor(tensors)
                && (tensors.extension_type_name() == Some(RAY_VARIABLE)
                    || !dataset.has_no_nulls(index))
        };
        holds_objects(schema.field(index)) || holds_match(schema.field(index), &may_be_irregular)
    };
    (0..schema.fields().len()).filter(is_needed).collect()
}

/// Shows each batch of the columns that hold objects to one of several `T`, and gives those.
pub(crate) fn scan_objects<T: Default + Send>(
    dataset: &Dataset,
    options: &Options,
    update: impl Fn(&mut T, &RecordBatch) -> Result<()> + Sync,
    progress: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<T>> {
    let schema = dataset.schema();
    let columns = Vec::from_iter(
        (0..schema.fields().len()).filter(|&index| holds_objects(&schema.fields()[index])),
    );
    scan(dataset, &columns, 0, options, update, progress)
}

/// Leaves out the first `seen` rows of the first file.
fn scan<T: Default + Send>(
    dataset: &Dataset,
    columns: &[usize],
    seen: u64,
    options: &Options,
    update: impl Fn(&mut T, &RecordBatch) -> Result<()> + Sync,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<Vec<T>> {
    if columns.is_empty() {
        let mut rows = dataset.files().iter().map(|file| file.num_rows() as usize);
        return rows.try_for_each(progress).map(|()| Vec::new());
    }
    let mut parts = driver::workers(options.threads, || Ok(T::default()))?;
    driver::read(
        &dataset.project(columns)?,
        &mut parts,
        |part, batch, emit| {
            let (rows, seen) = (
                batch.batch(),
                if batch.file().index() == 0 { seen } else { 0 },
            );
            let skipped = (seen.saturating_sub(batch.rows_before())).min(rows.num_rows() as u64);
            let rows = rows.slice(skipped as usize, rows.num_rows() - skipped as usize);
            update(part, &rows).map_err(|error| error.after_rows(skipped))?;
            emit(rows.num_rows())
        },
        |_, rows| progress(rows),
    )?;
    Ok(parts)
}
