//! `arrow-pickle unpack`.

use std::path::{PathBuf, absolute};

use super::args::{Errors, Inference, Output, Source, load};
use super::report::{self, BadCells, Outcome, note};
use crate::Limits;
use crate::checkpoint::TensorReader;
use crate::io::{Input, Staging};
use crate::jobs::tensors::unpack_tensors;
use crate::unpack::report::shortened;
use crate::unpack::{Plan, summarize_dataset, unpack_dataset};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    #[command(flatten)]
    output: Output,
    /// Read and write only these columns, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Apply this plan in one pass, and infer nothing
    #[arg(long, value_name = "F")]
    plan: Option<PathBuf>,
    /// Widen this plan just as far as the input needs, say what changed, and apply it
    #[arg(long, value_name = "F", conflicts_with = "plan")]
    extend_plan: Option<PathBuf>,
    #[command(flatten)]
    inference: Inference,
    /// Write only primitives, lists and structs, as Hugging Face datasets and Spark need
    #[arg(long)]
    plain: bool,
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
    for plan in [&args.plan, &args.extend_plan, &args.save_plan]
        .into_iter()
        .flatten()
    {
        if let Some(path) = &args.report
            && absolute(path)? == absolute(plan)?
        {
            return report::refuse("--report needs another path than the plan's");
        }
    }
    let options = args.output.threads.unpacking(limits, &args.errors);
    if args.plan.is_some() && args.inference.decides_types() {
        return report::refuse("--plan gives every type, and takes no --mixed or --images");
    }
    let options = (args.inference.apply(options)?)
        .with_plain(args.plain)
        .with_keep_pickles(args.keep_pickles)
        .with_strict(args.strict);
    let input = args.input.open(args.columns.as_deref(), limits)?;
    let has_plan = args.plan.is_some() || args.extend_plan.is_some() || args.save_plan.is_some();
    let writing = match &input {
        Input::Dataset(dataset) => args.output.options().with_input_dataset(dataset),
        Input::Checkpoint(_) if has_plan || args.keep_pickles || args.columns.is_some() => {
            return report::refuse(
                "a checkpoint unpacks to a row per tensor, and takes no --plan, --save-plan, --keep-pickles or --columns",
            );
        }
        Input::Checkpoint(_) => args.output.options().with_input(&args.input.path),
    };
    let given = args.plan.as_deref().or(args.extend_plan.as_deref());
    let mut plan = given.map(|path| load(path, Plan::from_json)).transpose()?;
    let out = &args.output.out;
    // The files beside the output are staged first, so that their names are checked before the job.
    let stage = |path: &PathBuf| writing.stage(path, false);
    let plan_file = args.save_plan.as_ref().map(stage).transpose()?;
    let report_file = args.report.as_ref().map(stage).transpose()?;
    let save = |file: Option<Staging>, json: &dyn Fn() -> String| {
        file.map_or(Ok(()), |file| file.commit_with(json().as_bytes()))
    };
    match &input {
        Input::Dataset(input) => {
            if let Some(plan) = plan.as_mut().filter(|_| args.extend_plan.is_some()) {
                let summary =
                    summarize_dataset(input, &options, report::progress(input.num_rows()))?;
                let changes;
                (*plan, changes) = summary.extend_plan(plan);
                note(if changes.is_empty() {
                    "the plan needs no change"
                } else {
                    "changed in the plan:"
                });
                changes
                    .iter()
                    .for_each(|change| note(format_args!("  {}", shortened(change))));
            }
            let progress = report::progress(input.num_rows());
            let (plan, unpacked) =
                unpack_dataset(input, out, plan.as_ref(), &options, &writing, progress)?;
            save(plan_file, &|| plan.to_json())?;
            save(report_file, &|| unpacked.to_json())?;
            report::wrote(unpacked.rows(), out);
            unpacked.to_string().lines().for_each(note);
        }
        Input::Checkpoint(input) => {
            let mut tensors = TensorReader::try_new(input)?.with_on_error(args.errors.on_error());
            let rows = tensors.remaining() as u64;
            let lost = unpack_tensors(
                &mut tensors,
                out,
                &options,
                &writing,
                report::progress(rows),
            )?;
            save(report_file, &|| lost.to_json())?;
            report::wrote(rows, out);
            report::losses(&lost);
            let mut bad = BadCells::default();
            bad.extend(tensors.take_errors());
            bad.report();
        }
    }
    Ok(report::SUCCESS)
}
