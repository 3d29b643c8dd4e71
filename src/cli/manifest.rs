//! `arrow-pickle manifest`.

use std::path::PathBuf;

use crate::manifest::{ManifestGroup, ManifestOptions};
use crate::tensor::Scalar;
use crate::{ErrorKind, Limits, Result};

use super::args::{Errors, Source};
use super::report::{self, BadCells, Outcome, count, note};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    /// The JSON file of references. After PATH, OUT needs no flag
    #[arg(long, short, value_name = "OUT")]
    output: Option<PathBuf>,
    /// A column or a tensor to take; repeat it for more [default: all that are arrays]
    #[arg(long, value_name = "C")]
    column: Vec<String>,
    /// Take Fortran and permuted arrays transposed, as they are stored
    #[arg(long)]
    stored_order: bool,
    /// The number that null rows read as [default: NaN; integers need one]
    #[arg(long, value_name = "N", value_parser = number, allow_hyphen_values = true)]
    fill_value: Option<Scalar<'static>>,
    #[command(flatten)]
    errors: Errors,
    /// Replace OUT if it exists
    #[arg(long)]
    overwrite: bool,
}

fn number(text: &str) -> Result<Scalar<'static>, &'static str> {
    (text.parse().map(Scalar::Int).ok())
        .or_else(|| text.parse().map(Scalar::UInt).ok())
        .or_else(|| text.parse().map(Scalar::Float).ok())
        .or_else(|| text.to_lowercase().parse().map(Scalar::Bool).ok())
        .ok_or("expected a number, true or false")
}

pub(crate) fn run(mut args: Args, limits: Limits) -> Outcome {
    let out = args.input.take_output(args.output)?;
    if args.input.paths.len() > 1 || args.input.skip_damaged_files {
        return report::refuse(
            "a manifest is of all files of one PATH; give a directory, or a glob in quotes",
        );
    }
    args.input.rows.check_unused()?;
    let mut options = ManifestOptions::new()
        .with_pickled(&args.input.pickled)
        .with_stored_order(args.stored_order)
        .with_policy(args.errors.policy(limits));
    if !args.column.is_empty() {
        options = options.with_columns(&args.column);
    }
    let mut bad = BadCells::default();
    let opened = options.open_reporting(args.input.path(), |error| bad.extend([error]));
    bad.report();
    let mut group = opened.inspect_err(|error| {
        if matches!(
            error.kind(),
            ErrorKind::Mismatch | ErrorKind::InvalidArgument
        ) {
            // Opening the dataset gives the hint about --pickled, if one is due.
            drop(args.input.open(None, args.errors.policy(limits)));
        }
    })?;
    if let Some(value) = args.fill_value {
        group = fill_gaps(&group, value)?;
    }
    group.write_kerchunk(&out, args.overwrite)?;
    let chunks = group.iter().map(|(_, array)| array.chunks().len() as u64);
    note(format_args!(
        "wrote {} of {} to {}",
        count(group.len() as u64, "array"),
        count(chunks.sum(), "chunk"),
        out.display()
    ));
    Ok(report::SUCCESS)
}

/// Gives the fill value only to arrays that need one, since xarray masks whatever equals it.
fn fill_gaps(group: &ManifestGroup, value: Scalar<'_>) -> Result<ManifestGroup> {
    let mut filled = group.clone();
    for (name, array) in group.iter().filter(|(_, a)| a.has_missing_chunks()) {
        let array = array.clone().with_fill_value(value);
        let array = array.map_err(|error| error.context(format_args!("array {name:?}")))?;
        filled.insert(name, array)?;
    }
    Ok(filled)
}
