//! Unpacking over whole datasets, on all cores.

use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::FieldRef;

use super::driver::{self, Emit};
use super::infer::{SAMPLE_ROWS, guess_plan, summarize_after};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Dataset, DatasetBatch, DatasetFile, DatasetWriter, WriteOptions};
use crate::unpack::unpacker::Remainder;
use crate::unpack::{Options, Plan, Report, Summary, Unpacker};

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
        |file, (rows, (later, _))| {
            consume(file, rows, &later)?;
            report.merge(later);
            Ok(())
        },
    )?;
    report.merge(dataset.report());
    report.check_strict(options)?;
    Ok(report)
}

/// Emits the rows of `batch` unpacked, in one or more parts, each with its report and its summary.
fn unpack_batch(
    unpacker: &mut Unpacker,
    batch: &DatasetBatch,
    emit: Emit<'_, (RecordBatch, (Report, Summary))>,
) -> Result<()> {
    let mut rest = Remainder::new(batch.batch().clone(), 0);
    while let Some(rows) = unpacker.next_piece(&mut rest) {
        let mut report = unpacker.take_report();
        report.map_error(|error| batch.locate(error));
        emit((rows?, (report, unpacker.take_summary())))?;
    }
    Ok(())
}

/// Unpacks a dataset to `out`, a file or a directory as for [`DatasetWriter`], which appears whole
/// or not at all. Gives the plan and the report.
///
/// Without a `plan`, one is guessed from the first rows and checked on the way. If other rows need
/// a wider one, the job starts again with that, so the plan is always that of [`summarize_dataset`](crate::unpack::summarize_dataset).
///
/// `progress` is given each batch's row count, again if the job starts again, and can stop the job with an error.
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
/// As for [`Summary::update`], [`read_dataset`] and [`DatasetWriter::mirror`].
pub fn unpack_dataset(
    input: &Dataset,
    out: impl AsRef<Path>,
    plan: Option<&Plan>,
    options: &Options,
    writing: &WriteOptions,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<(Plan, Report)> {
    let job = Job {
        input,
        out: out.as_ref(),
        options,
        writing,
    };
    let (plan, staged) = match plan {
        Some(plan) => (plan.clone(), None),
        None => job.infer(&mut progress)?,
    };
    let (writer, mut report) = match staged {
        Some(staged) => staged,
        None => job.stage(&plan, false, |rows, _| progress(rows))?,
    };
    report.merge(writer.report().clone());
    report.check_strict(options)?;
    writer.finish()?;
    Ok((plan, report))
}

struct Job<'a> {
    input: &'a Dataset,
    out: &'a Path,
    options: &'a Options,
    writing: &'a WriteOptions,
}

/// A whole output that is not yet in its place, and the report of its rows.
type Staged = (DatasetWriter, Report);

impl Job<'_> {
    /// The plan of all rows, with the output if the guess of that plan was right.
    fn infer(
        &self,
        mut progress: impl FnMut(usize) -> Result<()>,
    ) -> Result<(Plan, Option<Staged>)> {
        DatasetWriter::check(self.out, self.input, self.writing)?;
        let guess = guess_plan(self.input, self.options)?;
        // Plans are compared as text, since the order of a struct's fields counts too.
        let (guessed, mut summary) = (guess.to_json(), Summary::for_schema(&self.input.schema()));
        let (mut seen, mut next_check, mut is_stopped) = (0, 2 * SAMPLE_ROWS as u64, false);
        let staged = self.stage(&guess, true, |rows, later| {
            summary.merge(later);
            seen += rows as u64;
            progress(rows).inspect_err(|_| is_stopped = true)?;
            // Choosing types takes time, so the checks get rarer.
            if seen >= next_check && seen < self.input.num_rows() {
                next_check = seen * 2;
                if summary.plan().to_json() != guessed {
                    return Err(Error::mismatch("the rows need another plan"));
                }
            }
            Ok(())
        });
        match staged {
            Ok(staged) => {
                let plan = summary.plan();
                let staged = (plan.to_json() == guessed).then_some(staged);
                return Ok((plan, staged));
            }
            Err(error) if is_stopped || error.kind() == ErrorKind::Io => return Err(error),
            // Any other error may be the guess's fault. If it is not, it comes again.
            Err(_) => {}
        }
        summary.merge(summarize_after(self.input, seen, self.options, progress)?);
        Ok((summary.plan(), None))
    }

    /// Unpacks all rows by `plan`. `progress` gets their counts in order, each with a summary of
    /// those rows if the job `summarises`.
    fn stage(
        &self,
        plan: &Plan,
        summarises: bool,
        mut progress: impl FnMut(usize, Summary) -> Result<()>,
    ) -> Result<Staged> {
        let schema = Unpacker::try_new(&self.input.schema(), plan, self.options)?.schema();
        let is_untouched = |field: &FieldRef| !self.options.changes(plan, field);
        let mut writer =
            DatasetWriter::for_job(self.out, self.input, &schema, &is_untouched, self.writing)?;
        let read = writer.mirrored().read.schema();
        let new = || Ok(Unpacker::try_new(&read, plan, self.options)?.with_summary(summarises));
        let mut unpackers = driver::workers(self.options.threads, new)?;
        let mut report = unpackers[0].take_report();
        driver::write(
            &mut writer,
            &mut unpackers,
            unpack_batch,
            |rows, (later, summary)| {
                report.merge(later);
                progress(rows, summary)
            },
        )?;
        Ok((writer, report))
    }
}
