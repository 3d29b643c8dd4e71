//! `arrow-pickle convert`.

use crate::Limits;
use crate::io::convert;

use super::args::{Output, Source};
use super::report::{self, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(mut args: Args, limits: Limits) -> Outcome {
    args.output.settle(&mut args.input)?;
    let (dataset, out) = (args.input.dataset(limits)?, &args.output.out);
    let (options, rows) = (args.output.options(), dataset.num_rows());
    let report = convert(&dataset, out, &options, report::progress(rows))?;
    report::wrote(rows, out);
    report::losses(&report);
    Ok(report::SUCCESS)
}
