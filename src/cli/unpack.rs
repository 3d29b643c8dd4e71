//! `arrow-pickle unpack`.

use std::path::{PathBuf, absolute};

use arrow_array::RecordBatchReader;

use super::args::{Errors, Input, Output, Threads};
use super::report::{self, BadCells, Outcome, note};
use crate::Limits;
use crate::checkpoint::{CheckpointOptions, TensorReader};
use crate::io::{DatasetWriter, SideFile, sparing};
use crate::unpack::{Options, Plan, unpack_dataset};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
    /// Read and write only these columns, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Apply this plan in one pass, and infer nothing
    #[arg(long, value_name = "F")]
    plan: Option<PathBuf>,
    /// Write the plan here, as JSON that can be edited
    #[arg(long, value_name = "F")]
    save_plan: Option<PathBuf>,
    /// Write what each column became and all that was lost here, as JSON
    #[arg(long, value_name = "F")]
    report: Option<PathBuf>,
    /// Fail, and leave no output, if anything would be lost
    #[arg(long)]
    strict: bool,
    /// Keep each object column too, as NAME_pickle
    #[arg(long)]
    keep_pickles: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    for (flag, path) in [("--save-plan", &args.save_plan), ("--report", &args.report)] {
        if let Some(path) = path
            && absolute(path)?.starts_with(absolute(&args.output.out)?)
        {
            return report::refuse(format_args!("{flag} needs a path outside OUT"));
        }
    }
    for plan in [&args.plan, &args.save_plan].into_iter().flatten() {
        if let Some(path) = &args.report
            && absolute(path)? == absolute(plan)?
        {
            return report::refuse("--report needs another path than the plan's");
        }
    }
    if args.input.is_checkpoint()? {
        return checkpoint(args, limits);
    }
    let plan = args
        .plan
        .as_ref()
        .map(|path| Plan::load(path))
        .transpose()?;
    let dataset = args.input.open_columns(args.columns.as_deref())?;
    let options = Options::new()
        .with_limits(limits)
        .with_on_error(args.errors.on_error())
        .with_keep_pickles(args.keep_pickles)
        .with_strict(args.strict);
    let (options, writing) = match args.threads.count() {
        Some(threads) => (
            options.with_threads(threads),
            args.output.options().with_threads(threads),
        ),
        None => (options, args.output.options()),
    };
    let begin = |path: &PathBuf| SideFile::begin(path, &sparing(&dataset, &writing));
    let plan_file = args.save_plan.as_ref().map(begin).transpose()?;
    let report_file = args.report.as_ref().map(begin).transpose()?;
    let passes = if plan.is_some() { 1 } else { 2 };
    let bar = report::progress(dataset.num_rows());
    let mut read = 0;
    let (plan, unpacked) = unpack_dataset(
        &dataset,
        &args.output.out,
        plan.as_ref(),
        &options,
        &writing,
        |rows| {
            read += rows as u64;
            bar.set_position(read / passes);
            Ok(())
        },
    )?;
    drop(bar);
    if let Some(file) = plan_file {
        file.commit(plan.to_json().as_bytes())?;
    }
    if let Some(file) = report_file {
        file.commit(unpacked.to_json().as_bytes())?;
    }
    report::wrote(unpacked.rows(), &args.output.out);
    unpacked.to_string().lines().for_each(note);
    Ok(report::SUCCESS)
}

fn checkpoint(args: Args, limits: Limits) -> Outcome {
    if args.plan.is_some()
        || args.save_plan.is_some()
        || args.keep_pickles
        || args.columns.is_some()
    {
        return report::refuse(
            "a checkpoint unpacks to a row per tensor, and takes no --plan, --save-plan, --keep-pickles or --columns",
        );
    }
    let checkpoint = CheckpointOptions::new()
        .with_limits(limits)
        .open(&args.input.path)?;
    let mut tensors = TensorReader::try_new(&checkpoint)?.with_on_error(args.errors.on_error());
    let writing = args.threads.writing(args.output.options());
    let writing = writing.with_input(&args.input.path);
    let report_file = args
        .report
        .as_ref()
        .map(|path| SideFile::begin(path, &writing));
    let report_file = report_file.transpose()?;
    let mut writer = DatasetWriter::create(&args.output.out, &tensors.schema(), &writing)?;
    let rows = tensors.remaining() as u64;
    let bar = report::progress(rows);
    for batch in &mut tensors {
        let batch = batch?;
        writer.write(&batch)?;
        bar.inc(batch.num_rows() as u64);
    }
    let mut lost = tensors.report().clone();
    lost.merge(writer.report().clone());
    lost.check_strict(&Options::new().with_strict(args.strict))?;
    writer.finish()?;
    drop(bar);
    if let Some(file) = report_file {
        file.commit(lost.to_json().as_bytes())?;
    }
    report::wrote(rows, &args.output.out);
    report::losses(&lost);
    let mut bad = BadCells::default();
    bad.extend(tensors.take_errors());
    bad.report();
    Ok(report::SUCCESS)
}
