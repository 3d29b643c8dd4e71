//! `arrow-pickle convert`.

use crate::io::convert;

use super::args::{Input, Output};
use super::report::{self, Outcome};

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
        bar.inc(rows as u64);
        Ok(())
    })?;
    drop(bar);
    report::wrote(dataset.num_rows(), &output.out);
    Ok(report::SUCCESS)
}
