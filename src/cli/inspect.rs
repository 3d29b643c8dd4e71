//! `arrow-pickle inspect`.

use std::io::{Write, stdout};

use super::args::{Errors, Inference, Source, Threads};
use super::report::{self, Outcome};
use crate::Limits;
use crate::io::Input;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    /// Print all that is known, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inference: Inference,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    let input = args.input.open(None, args.errors.policy(limits))?;
    let options = args
        .inference
        .apply(args.threads.unpacking(limits, &args.errors))?;
    let inspection = input.inspect(&options, report::progress(input.num_rows()))?;
    let text = match &input {
        _ if args.json => inspection.to_json(),
        Input::Dataset(dataset) => inspection.with_examples(dataset, &options)?.to_string(),
        _ => inspection.to_string(),
    };
    stdout().write_all(text.as_bytes())?;
    Ok(report::SUCCESS)
}
