//! Inference and unpacking over whole datasets, on all cores.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{Field, FieldRef, Schema};

use super::driver::{self, Emit};
use crate::column::nested::find_fields;
use crate::column::nested::holds_objects;
use crate::column::tensor_type::{RAY_VARIABLE, is_ray_tensor};
use crate::error::Result;
use crate::io::{Dataset, DatasetBatch, DatasetFile, DatasetWriter, WriteOptions};
use crate::unpack::unpacker::Remainder;
use crate::unpack::{Options, Plan, Report, Summary, Unpacker};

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
    let mut all = Summary::for_schema(&dataset.schema());
    let schema = dataset.schema();
    let is_needed = |&index: &usize| {
        let field = &schema.fields()[index];
        // The footers can show that tensors of one shape are all there, and then none is read.
        let may_be_irregular = |_: &[&str], tensors: &Field| {
            is_ray_tensor(tensors)
                && (tensors.extension_type_name() == Some(RAY_VARIABLE)
                    || !dataset.has_no_nulls(index))
        };
        let column = Schema::new(vec![field.clone()]);
        holds_objects(field) || !find_fields(&column, &may_be_irregular).is_empty()
    };
    let columns = Vec::from_iter((0..schema.fields().len()).filter(is_needed));
    let update = |part: &mut Summary, batch: &RecordBatch| part.update(batch, options);
    let parts = scan(dataset, &columns, options, update, progress)?;
    parts.into_iter().for_each(|part| all.merge(part));
    Ok(all)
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
    scan(dataset, &columns, options, update, progress)
}

fn scan<T: Default + Send>(
    dataset: &Dataset,
    columns: &[usize],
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
            update(part, batch.batch()).and_then(|()| emit(batch.batch().num_rows()))
        },
        |_, rows| progress(rows),
    )?;
    Ok(parts)
}

/// Applies `plan` to a dataset, and gives each batch to `consume` with the file that it came from,
/// in row order and on the calling thread. [`Unpacker::schema`] is the schema of the batches.
///
/// # Errors
///
/// If a file cannot be read, `consume` fails, or as for [`Unpacker`].
pub fn read_dataset(
    dataset: &Dataset,
    plan: &Plan,
    options: &Options,
    mut consume: impl FnMut(&DatasetFile, RecordBatch) -> Result<()>,
) -> Result<Report> {
    read_with_reports(dataset, plan, options, |file, rows, _| consume(file, rows))
}

/// As [`read_dataset`], and each batch comes with the report of its own rows.
///
/// # Errors
///
/// As for [`read_dataset`].
pub fn read_with_reports(
    dataset: &Dataset,
    plan: &Plan,
    options: &Options,
    mut consume: impl FnMut(&DatasetFile, RecordBatch, &Report) -> Result<()>,
) -> Result<Report> {
    let new = || Unpacker::try_new(&dataset.schema(), plan, options);
    let mut unpackers = driver::workers(options.threads, new)?;
    let mut report = unpackers[0].take_report();
    driver::read(
        dataset,
        &mut unpackers,
        unpack_batch,
        |file, (rows, later)| {
            consume(file, rows, &later)?;
            report.merge(later);
            Ok(())
        },
    )?;
    report.merge(dataset.report());
    report.check_strict(options)?;
    Ok(report)
}

/// Emits the rows of `batch` unpacked, in one or more parts, each with its report.
fn unpack_batch(
    unpacker: &mut Unpacker,
    batch: &DatasetBatch,
    emit: Emit<'_, (RecordBatch, Report)>,
) -> Result<()> {
    let mut rest = Remainder::new(batch.batch().clone(), 0);
    while let Some(rows) = unpacker.next_piece(&mut rest) {
        let mut report = unpacker.take_report();
        report.map_error(|error| batch.locate(error));
        emit((rows?, report))?;
    }
    Ok(())
}

/// Unpacks a dataset to `out`, a file or a directory as for [`DatasetWriter`], which appears whole
/// or not at all. Without a `plan`, a first pass infers one. Gives the plan and the report.
///
/// `progress` is given each batch's row count, in both passes, and can stop the job with an error.
///
/// ```
/// use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions};
/// use arrow_pickle::unpack::{Options, unpack_dataset};
///
/// # let directory = tempfile::tempdir()?;
/// # let out = directory.path().join("clean.parquet");
/// let input = Dataset::open("tests/data/corpus/ray/type_drift", &ReadOptions::new())?;
/// let (options, writing) = (Options::new(), WriteOptions::new());
/// let (_plan, report) = unpack_dataset(&input, &out, None, &options, &writing, |_rows| Ok(()))?;
/// assert_eq!(report.rows(), input.num_rows());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// As for [`summarize_dataset`], [`read_dataset`] and [`DatasetWriter::mirror`].
pub fn unpack_dataset(
    input: &Dataset,
    out: impl AsRef<Path>,
    plan: Option<&Plan>,
    options: &Options,
    writing: &WriteOptions,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<(Plan, Report)> {
    let plan = match plan {
        Some(plan) => plan.clone(),
        None => {
            DatasetWriter::check(out.as_ref(), input, writing)?;
            summarize_dataset(input, options, &mut progress)?.plan()
        }
    };
    let schema = Unpacker::try_new(&input.schema(), &plan, options)?.schema();
    let is_untouched = |field: &FieldRef| !plan.changes(field);
    let mut writer = DatasetWriter::for_job(out.as_ref(), input, &schema, &is_untouched, writing)?;
    let read = writer.mirrored().read.schema();
    let mut unpackers =
        driver::workers(options.threads, || Unpacker::try_new(&read, &plan, options))?;
    let mut report = unpackers[0].take_report();
    driver::write(&mut writer, &mut unpackers, unpack_batch, |rows, later| {
        report.merge(later);
        progress(rows)
    })?;
    report.merge(writer.report().clone());
    report.check_strict(options)?;
    writer.finish()?;
    Ok((plan, report))
}
