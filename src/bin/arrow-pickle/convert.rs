//! `arrow-pickle convert`.

use std::process::ExitCode;

use arrow_pickle::io::convert;

use crate::args::{Input, Output};
use crate::report::{self, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(Args { input, output }: Args) -> Outcome {
    let dataset = input.open()?;
    let bar = report::progress(dataset.num_rows());
    convert(&dataset, &output.out, &output.options(), |rows| {
        bar.inc(rows as u64)
    })?;
    drop(bar);
    report::wrote(dataset.num_rows(), &output.out);
    Ok(ExitCode::SUCCESS)
}
