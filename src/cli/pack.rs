//! `arrow-pickle pack`.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatchReader;

use crate::jobs::pack::{open_json, pack_dataset, pack_json, restore_dataset};
use crate::pack::{JsonOptions, Packer, Restorer};
use crate::unpack::Plan;
use crate::{Limits, PickledObjectType};

use super::args::{Errors, Output, Source, load};
use super::report::{self, BadCells, Outcome, note};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    #[command(flatten)]
    output: Output,
    /// The columns that become object columns. In JSON, so does any that no native type holds
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Give unpacked columns back as the objects that they were, by the plan that unpack stored
    #[arg(long)]
    restore: bool,
    /// Restore by this plan, for a file that has lost its metadata
    #[arg(long, value_name = "F")]
    plan: Option<PathBuf>,
    /// Let a plan or tagged JSON name `module.name`, or with `package.*` the names of a package
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow: Vec<String>,
    /// Let a plan or tagged JSON name anything; Python runs what it names on loading the output
    #[arg(long)]
    trusted: bool,
    /// Refuse JSON in the tagged form, whatever it names
    #[arg(long)]
    no_tagged: bool,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(mut args: Args, limits: Limits) -> Outcome {
    args.output.settle(&mut args.input)?;
    if args.restore || args.plan.is_some() {
        return restore(&args, limits);
    }
    let path = args.input.path();
    let options = JsonOptions::new()
        .with_columns(&args.columns)
        .with_policy(args.errors.policy(limits))
        .with_allowed(&args.allow)
        .with_trusted(args.trusted)
        .with_tagged(!args.no_tagged);
    let name = if path == Path::new("-") {
        Path::new("stdin")
    } else {
        path
    };
    let Some(mut reader) = open_json(path, &options).map_err(|error| error.in_file(name))? else {
        return pack_native(&args, limits);
    };
    args.input.rows.check_unused()?;
    if args.input.paths.len() > 1 {
        return report::refuse(
            "JSON Lines are read from one file; join them, as `cat` does, and pass -",
        );
    }
    let (mut bad, schema, rows) = (BadCells::default(), reader.schema(), reader.num_rows());
    let (out, writing) = (&args.output.out, args.output.options().with_input(path));
    pack_json(&mut reader, name, out, &writing, bad.progress(rows))?;
    report::wrote(rows, out);
    let packed = schema
        .fields()
        .iter()
        .filter(|f| PickledObjectType::tags(f));
    match Vec::from_iter(packed.map(|field| field.name())) {
        names if names.is_empty() => note("hint: no column was packed; name some with --columns"),
        names if names.iter().all(|name| args.columns.contains(name)) => {}
        names => note(format_args!("the object columns are {names:?}")),
    }
    bad.report();
    Ok(report::SUCCESS)
}

fn pack_native(args: &Args, limits: Limits) -> Outcome {
    let mut bad = BadCells::default();
    let dataset = args.input.dataset(limits)?;
    if args.columns.is_empty() {
        return report::refuse("name the columns to pack with --columns, or pass --restore");
    }
    let packer = || Packer::new().with_policy(args.errors.policy(limits));
    let (out, options) = (&args.output.out, args.output.options());
    let progress = bad.progress(dataset.num_rows());
    let lost = pack_dataset(&dataset, out, &args.columns, packer, &options, progress)?;
    report::wrote(dataset.num_rows(), out);
    report::losses(&lost);
    bad.report();
    Ok(report::SUCCESS)
}

fn restore(args: &Args, limits: Limits) -> Outcome {
    let plan = (args.plan.as_deref().map(|path| load(path, Plan::from_json))).transpose()?;
    let restorer = || {
        let restorer = Restorer::new()
            .with_policy(args.errors.policy(limits))
            .with_allowed(&args.allow)
            .with_trusted(args.trusted);
        let restorer = plan.iter().cloned().fold(restorer, Restorer::with_plan);
        match &args.columns[..] {
            [] => restorer,
            columns => restorer.with_columns(columns),
        }
    };
    let (mut bad, dataset) = (BadCells::default(), args.input.dataset(limits)?);
    let (out, options) = (&args.output.out, args.output.options());
    let lost = restore_dataset(
        &dataset,
        out,
        restorer,
        &options,
        bad.progress(dataset.num_rows()),
    )?;
    report::wrote(dataset.num_rows(), out);
    report::losses(&lost);
    bad.report();
    Ok(report::SUCCESS)
}
