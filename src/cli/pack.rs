//! `arrow-pickle pack`.

use crate::Limits;
use crate::io::DatasetWriter;
use crate::pack::{Packer, packed_schema};

use super::args::{Errors, Input, Output};
use super::report::{self, BadCells, Outcome};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
    /// The columns that become object columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    columns: Vec<String>,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    let mut bad = BadCells::default();
    let dataset = args.input.open()?;
    let schema = packed_schema(&dataset.schema(), &args.columns)?;
    let (out, options) = (&args.output.out, args.output.options());
    let mut writer = DatasetWriter::mirror(out, &dataset, &schema, &options)?;
    let packer = Packer::new().with_limits(limits);
    let mut packer = packer.with_on_error(args.errors.on_error());
    let bar = report::progress(dataset.num_rows());
    for batch in dataset.batches() {
        let batch = batch?;
        let packed = packer.pack_batch(batch.batch(), &args.columns);
        let packed = packed.map_err(|error| batch.locate(error))?;
        bad.extend(packer.take_errors().into_iter().map(|e| batch.locate(e)));
        writer.write_from(batch.file(), &packed)?;
        bar.inc(packed.num_rows() as u64);
    }
    writer.finish()?;
    drop(bar);
    report::wrote(dataset.num_rows(), out);
    bad.report();
    Ok(report::SUCCESS)
}
