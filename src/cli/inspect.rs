//! `arrow-pickle inspect`.

use std::io::{Write, stdout};

use super::args::{Errors, Input, Threads};
use super::report::{self, Outcome};
use crate::Limits;
use crate::checkpoint::CheckpointOptions;
use crate::unpack::{Options, inspect, inspect_checkpoint};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// Print all that is known, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    let inspection = if args.input.is_checkpoint()? {
        let checkpoint = CheckpointOptions::new()
            .with_limits(limits)
            .open(&args.input.path)?;
        inspect_checkpoint(&checkpoint)?
    } else {
        let dataset = args.input.open()?;
        let options = Options::new()
            .with_limits(limits)
            .with_on_error(args.errors.on_error());
        let options = args
            .threads
            .count()
            .into_iter()
            .fold(options, Options::with_threads);
        let bar = report::progress(dataset.num_rows());
        inspect(&dataset, &options, |rows| {
            bar.inc(rows as u64);
            Ok(())
        })?
    };
    let text = if args.json {
        inspection.to_json()
    } else {
        inspection.to_string()
    };
    stdout().write_all(text.as_bytes())?;
    Ok(report::SUCCESS)
}
