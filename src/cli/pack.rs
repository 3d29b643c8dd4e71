//! `arrow-pickle pack`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use arrow_array::RecordBatchReader;

use crate::io::DatasetWriter;
use crate::io::pipeline::default_threads;
use crate::pack::{JsonOptions, JsonReader, Packer, is_json, pack_dataset};
use crate::{Error, Limits, PickledObjectType, Result};

use super::args::{Errors, Input, Output, Threads};
use super::report::{self, BadCells, Outcome, note};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
    /// The columns that become object columns. In JSON, so does any that no native type holds
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,
    /// Let tagged JSON name `module.name`, or with `package.*` the names of a package
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow: Vec<String>,
    /// Let tagged JSON name anything; Python runs what it names on loading the output
    #[arg(long)]
    trusted: bool,
    /// Refuse JSON in the tagged form, whatever it names
    #[arg(long)]
    no_tagged: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    let path = &args.input.path;
    let options = JsonOptions::new()
        .with_columns(&args.columns)
        .with_limits(limits)
        .with_on_error(args.errors.on_error())
        .with_allowed(&args.allow)
        .with_trusted(args.trusted)
        .with_tagged(!args.no_tagged);
    let is_pipe = path
        .metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir());
    let (name, reader) = if path == Path::new("-") {
        (Path::new("stdin"), spooled(io::stdin(), &options))
    } else if is_pipe {
        let pipe = File::open(path).map_err(Error::from);
        (&**path, pipe.and_then(|pipe| spooled(pipe, &options)))
    } else if is_json(path) {
        (&**path, JsonReader::open([path], &options))
    } else {
        return pack_native(&args, limits);
    };
    pack_json(&args, reader.map_err(|error| error.in_file(name))?, name)
}

/// Reads a pipe by way of a temporary file, since the schema takes a pass of its own.
fn spooled(mut pipe: impl Read, options: &JsonOptions) -> Result<JsonReader> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    JsonReader::try_new(file, options)
}

fn pack_json(args: &Args, mut reader: JsonReader, name: &Path) -> Outcome {
    let (mut bad, schema) = (BadCells::default(), reader.schema());
    let options = args
        .threads
        .writing(args.output.options())
        .with_input(&args.input.path);
    let mut writer = DatasetWriter::create(&args.output.out, &schema, &options)?;
    let bar = report::progress(reader.num_rows());
    while let Some(batch) = reader.next() {
        let batch = batch.map_err(|error| Error::from(error).in_file(name))?;
        bad.extend(reader.take_errors().into_iter().map(|e| e.in_file(name)));
        writer.write(&batch)?;
        bar.inc(batch.num_rows() as u64);
    }
    writer.finish()?;
    drop(bar);
    report::wrote(reader.num_rows(), &args.output.out);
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
    let dataset = args.input.open()?;
    if args.columns.is_empty() {
        return report::refuse("name the columns to pack with --columns");
    }
    let packer = |_| {
        Packer::new()
            .with_limits(limits)
            .with_on_error(args.errors.on_error())
    };
    let threads = args.threads.count().unwrap_or_else(default_threads);
    let mut packers = Vec::from_iter((0..threads).map(packer));
    let (out, options) = (
        &args.output.out,
        args.threads.writing(args.output.options()),
    );
    let bar = report::progress(dataset.num_rows());
    let progress = |rows, errors| {
        bad.extend(errors);
        bar.inc(rows as u64);
    };
    let lost = pack_dataset(
        &dataset,
        out,
        &args.columns,
        &mut packers,
        &options,
        progress,
    )?;
    drop(bar);
    report::wrote(dataset.num_rows(), out);
    report::losses(&lost);
    bad.report();
    Ok(report::SUCCESS)
}
