//! `arrow-pickle cat`.

use std::io::{IsTerminal, StdoutLock, stdout};

use crate::io::{Dataset, Input};
use crate::json::{self, ArrayMode};
use crate::print::Printer;
use crate::{Limits, PickledObjectType, Result};
use arrow_schema::Schema;

use super::args::{Errors, RowFormat, Source};
use super::report::{self, BadCells, Outcome, note};

/// The one column of a checkpoint.
const CHECKPOINT: &str = "checkpoint";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    /// How to print rows [default: table, or jsonl with --tagged or --array-mode]
    #[arg(long)]
    format: Option<RowFormat>,
    /// Print only these columns, in this order. One may be nested, as det.label is
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,
    /// Print at most this many rows [default: a screenful on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Print all rows on a terminal too
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Write the reversible form of JSON, which `pack` reads back
    #[arg(long)]
    tagged: bool,
    /// How JSON holds arrays: list, array_list_meta, array_hex_meta, array_b64_meta or zero_dim.
    /// With external, the output is a ZANJ archive
    #[arg(long, value_name = "MODE", conflicts_with = "tagged")]
    array_mode: Option<ArrayMode>,
    #[command(flatten)]
    errors: Errors,
}

type Stdout = Printer<StdoutLock<'static>>;

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    if args.format == Some(RowFormat::Table) && args.shapes_json() {
        return report::refuse("--tagged and --array-mode apply to --format jsonl");
    }
    if args.array_mode == Some(ArrayMode::External) && stdout().is_terminal() {
        return report::refuse("--array-mode external writes a ZANJ archive; add > rows.zanj");
    }
    let mut bad = BadCells::default();
    let (mut printer, printed);
    let mut unseen = None;
    let policy = args.errors.policy(limits);
    match args.input.open(args.columns.as_deref(), policy)? {
        Input::Dataset(dataset) => {
            printer = args.printer(&dataset.schema(), limits)?;
            let screenful = screenful().filter(|_| !args.all && args.limit.is_none());
            unseen = screenful.map(|shown| (shown, dataset.num_rows()));
            let rows = dataset.head(args.limit.or(screenful).unwrap_or(u64::MAX));
            printed = print_rows(&rows, &mut printer, &mut bad);
        }
        Input::Checkpoint(checkpoint) => {
            if (args.columns.as_ref()).is_some_and(|columns| columns != &[CHECKPOINT]) {
                return report::refuse(format_args!("a checkpoint's one column is {CHECKPOINT:?}"));
            }
            checkpoint.verify()?;
            let schema = Schema::new(vec![PickledObjectType::field(CHECKPOINT)]);
            printer = args.printer(&schema, limits)?;
            let locate = |error| checkpoint.locate(error);
            printed = match args.limit {
                Some(0) => Ok(()),
                _ => printer
                    .write_values(&[checkpoint.graph()?.root()])
                    .map_err(locate),
            };
            bad.extend(printer.take_errors().into_iter().map(locate));
        }
    }
    printed.and(printer.flush())?;
    if let Some((shown, all)) = unseen.filter(|(shown, all)| shown < all) {
        note(format_args!(
            "the first {shown} of {all} rows; see more with -n N or --all"
        ));
    }
    if let hidden @ 1.. = printer.hidden_columns() {
        let hidden = report::count(hidden as u64, "more column");
        note(format_args!(
            "{hidden} did not fit; choose with --columns, or use --format jsonl"
        ));
    }
    if let cells @ 1.. = printer.trailing_cells() {
        let cells = report::count(cells, "cell");
        note(format_args!(
            "warning: {cells} had bytes after STOP, which are not shown"
        ));
    }
    printer.finish()?;
    bad.report();
    Ok(report::SUCCESS)
}

/// How many rows fit the terminal, if stdout is one.
fn screenful() -> Option<u64> {
    /// The header, two notes and the prompt.
    const OTHER_LINES: u16 = 5;
    let (lines, _) = console::Term::stdout().size();
    (stdout().is_terminal()).then(|| lines.saturating_sub(OTHER_LINES).max(1).into())
}

fn print_rows(dataset: &Dataset, printer: &mut Stdout, bad: &mut BadCells) -> Result<()> {
    for batch in dataset.batches() {
        let batch = batch?;
        let printed = printer.write(batch.batch());
        printed.map_err(|error| match error.column() {
            Some(_) => batch.locate(error),
            None => error,
        })?;
        bad.extend(printer.take_errors().into_iter().map(|e| batch.locate(e)));
    }
    Ok(())
}

impl Args {
    fn shapes_json(&self) -> bool {
        self.tagged || self.array_mode.is_some()
    }

    fn printer(&self, schema: &Schema, limits: Limits) -> Result<Stdout> {
        let printer = if self.array_mode == Some(ArrayMode::External) {
            Printer::zanj(stdout().lock(), schema)?
        } else if self.format == Some(RowFormat::Jsonl) || self.shapes_json() {
            let options = json::Options::new().with_tagged(self.tagged);
            let options =
                (self.array_mode.into_iter()).fold(options, json::Options::with_array_mode);
            Printer::json_lines(stdout().lock(), schema, options)
        } else {
            Printer::table(stdout().lock(), schema, report::terminal_width())
        };
        Ok(printer.with_policy(self.errors.policy(limits)))
    }
}
