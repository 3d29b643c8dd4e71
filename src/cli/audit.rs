//! `arrow-pickle audit`.

use std::io::{Write, stdout};

use crate::audit::Auditor;
use crate::{Error, Limits};

use super::args::{Errors, Source};
use super::report::{self, FAILURE, Outcome, SUCCESS, note};

/// The exit code of an audit that has findings.
const FINDINGS: u8 = 1;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    input: Source,
    /// Trust `module.name` in any form, or with `package.*` the names of a package
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    errors: Errors,
}

pub(crate) fn run(args: Args, limits: Limits) -> Outcome {
    args.input.rows.check_unused()?;
    if args.input.skip_damaged_files {
        return report::refuse("an audit leaves out no file; it lists the damaged ones as errors");
    }
    let mut auditor = Auditor::new()
        .with_allowed(args.allow)
        .with_policy(args.errors.policy(limits));
    // The report has the error, and what was found before it.
    for path in &args.input.paths {
        _ = auditor.add_path(path, &args.input.options());
    }
    let report = auditor.finish();
    let printed = match args.json {
        true => writeln!(stdout(), "{}", report.to_json()),
        false if report.num_pickles() == 0 && report.error_count() > 0 => Ok(()),
        false => writeln!(stdout(), "{report}"),
    };
    // A reader that stops early must not turn findings into success.
    if let Err(error) = printed.map_err(Error::from)
        && !report::is_closed_pipe(&error)
    {
        return Err(error);
    }
    for error in report.errors() {
        note(format_args!("error: {error}"));
    }
    if let more @ 1.. = report.error_count() - report.errors().len() as u64 {
        note(format_args!("and {}", report::count(more, "more error")));
    }
    Ok(match report.error_count() {
        0 if report.is_clean() => SUCCESS,
        0 => FINDINGS,
        _ => FAILURE,
    })
}
