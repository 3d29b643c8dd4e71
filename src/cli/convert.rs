//! `arrow-pickle convert`.

use crate::io::convert;

use super::args::{Input, Output, Threads};
use super::report::{self, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    threads: Threads,
}

pub(crate) fn run(
    Args {
        input,
        output,
        threads,
    }: Args,
) -> Outcome {
    let dataset = input.open()?;
    let bar = report::progress(dataset.num_rows());
    let report = convert(
        &dataset,
        &output.out,
        &threads.writing(output.options()),
        |rows| {
            bar.inc(rows as u64);
            Ok(())
        },
    )?;
    drop(bar);
    report::wrote(dataset.num_rows(), &output.out);
    report::losses(&report);
    Ok(report::SUCCESS)
}
