//! `arrow-pickle sql`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;

use super::args::{Errors, RowFormat, Threads, hint_untagged};
use super::report::{self, Outcome, note};
use crate::column::nested::{find_fields, is_binary};
use crate::io::{Compression, DatasetWriter, Input, ReadOptions, WriteOptions};
use crate::print::{Printer, printable};
use crate::sql::{Rows, Session, Table};
use crate::{Error, Limits, Result, json};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// One statement. Reach into an object column with obj.user.name, or pickle_get_str(obj, 'user', 'name')
    query: String,
    /// A file, a directory or a glob to query under a name; may be repeated
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = name_and_path)]
    tables: Vec<(String, PathBuf)>,
    /// How to print rows [default: table]
    #[arg(long, conflicts_with = "output")]
    format: Option<RowFormat>,
    /// Write the rows to a .parquet, .arrow, .arrows or .jsonl file, or a directory
    #[arg(long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// none, snappy, gzip, brotli, lz4 or zstd [default: snappy for Parquet, none for IPC]
    #[arg(long, value_name = "C", requires = "output")]
    compression: Option<Compression>,
    /// Replace OUT, or the target of a COPY TO, if it exists
    #[arg(long)]
    overwrite: bool,
    /// Unpack these object columns whole, in each table that has them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    unpack: Vec<String>,
    /// Treat an untagged binary column as pickled; name a nested one with dots
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pickled: Vec<String>,
    #[command(flatten)]
    rows: super::args::RowArgs,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    errors: Errors,
}

fn name_and_path(text: &str) -> Result<(String, PathBuf), &'static str> {
    match text.split_once('=') {
        Some((name, path)) if !name.is_empty() && !name.contains('/') && !path.is_empty() => {
            Ok((name.to_owned(), path.into()))
        }
        _ => Err("expected a name and a path, such as t=ray_output"),
    }
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    let tables = args.open_tables(limits)?;
    let session = Session::try_new(&tables, &args.threads.unpacking(limits, &args.errors))?;
    let mut writing = args.threads.writing(args.compression, args.overwrite);
    for table in &tables {
        writing = writing.with_input_dataset(&table.dataset);
    }
    let rows = session.query(&args.query, &writing)?;
    let mut bad = (0, None);
    match &args.output {
        Some(out) => write(rows, out, &writing)?,
        None if rows.is_plan() && args.format != Some(RowFormat::Jsonl) => print_plan(rows)?,
        None => {
            let printed = args.print(rows, limits, &mut bad);
            printed.map_err(|error| session.locate(error.without_row()))?;
        }
    }
    let printed = bad.1.map(|first| (bad.0, session.locate(first)));
    if let Some((count, first)) = (session.bad_cells().into_iter().chain(printed))
        .reduce(|(count, first), (more, _)| (count + more, first))
    {
        let times = report::count(count, "time");
        note(format_args!("warning: a bad cell gave null {times}"));
        note(format_args!("  {first}"));
    }
    Ok(report::SUCCESS)
}

impl Args {
    fn open_tables(&self, limits: Limits) -> Result<Vec<Table>> {
        let (mut tables, mut binary) = (Vec::new(), Vec::new());
        for (name, path) in &self.tables {
            let open =
                |options| Input::open(path, &self.rows.apply(options), limits)?.into_dataset();
            let mut dataset = open(ReadOptions::new())?;
            let found = find_fields(&dataset.schema(), &|_, f| is_binary(f.data_type()));
            let found = Vec::from_iter(found.into_iter().map(|(path, _)| path.join(".")));
            let pickled = Vec::from_iter(self.pickled.iter().filter(|name| found.contains(name)));
            if !pickled.is_empty() {
                dataset = open(ReadOptions::new().with_pickled(pickled))?;
            }
            hint_untagged(&dataset, &format!(" of {name}"));
            binary.extend(found);
            let schema = dataset.schema();
            let unpack = (0..schema.fields().len())
                .filter(|&index| self.unpack.contains(schema.field(index).name()));
            tables.push(Table {
                name: name.clone(),
                unpack: unpack.collect(),
                dataset,
            });
        }
        let is_column = |name: &str| {
            let has = |table: &Table| table.dataset.schema().fields().find(name).is_some();
            tables.iter().any(has)
        };
        if let Some(name) = self.unpack.iter().find(|name| !is_column(name)) {
            let message = format_args!("no table has a column {name:?} to unpack");
            return Err(Error::invalid_argument(message));
        }
        if let Some(name) = self.pickled.iter().find(|name| !binary.contains(name)) {
            let message = format_args!("no table has a binary column {name:?} to treat as pickled");
            return Err(Error::invalid_argument(message));
        }
        Ok(tables)
    }

    /// `bad` gets the number of cells that were printed as null, and the error of the first.
    fn print(
        &self,
        mut rows: Rows<'_>,
        limits: Limits,
        bad: &mut (u64, Option<Error>),
    ) -> Result<()> {
        // A query that fails before its first row prints no header.
        let first = rows.next().transpose()?;
        let (out, schema) = (stdout().lock(), rows.schema());
        let printer = match self.format {
            Some(RowFormat::Jsonl) => Printer::json_lines(out, &schema, json::Options::new()),
            _ => Printer::table(out, &schema, report::terminal_width()),
        };
        let mut printer = printer.with_policy(self.errors.policy(limits));
        let printed = first.map(Ok).into_iter().chain(rows).try_for_each(|batch| {
            printer.write(&batch?)?;
            for error in printer.take_errors() {
                bad.0 += 1;
                bad.1.get_or_insert(error.without_row());
            }
            Ok(())
        });
        printed.and(printer.flush())?;
        if let hidden @ 1.. = printer.hidden_columns() {
            let hidden = report::count(hidden as u64, "more column");
            note(format_args!(
                "{hidden} did not fit; select fewer, or use --format jsonl"
            ));
        }
        printer.finish()
    }
}

fn write(rows: Rows<'_>, out: &Path, options: &WriteOptions) -> Result<()> {
    let (mut writer, mut count) = (DatasetWriter::create(out, &rows.schema(), options)?, 0);
    let mut lost = rows.report().clone();
    lost.merge(writer.report().clone());
    for batch in rows {
        let batch = batch?;
        writer.write(&batch)?;
        count += batch.num_rows() as u64;
    }
    writer.finish()?;
    report::wrote(count, out);
    report::losses(&lost);
    Ok(())
}

/// Prints the texts of an `EXPLAIN` line by line.
fn print_plan(rows: Rows<'_>) -> Result<()> {
    let mut out = stdout().lock();
    for batch in rows {
        let batch = batch?;
        let columns = Vec::from_iter(
            batch
                .columns()
                .iter()
                .flat_map(|c| c.as_string_opt::<i32>()),
        );
        let texts = (0..batch.num_rows()).flat_map(|row| columns.iter().map(move |c| c.value(row)));
        for line in texts.flat_map(str::lines) {
            writeln!(out, "{}", printable(line))?;
        }
    }
    Ok(())
}
