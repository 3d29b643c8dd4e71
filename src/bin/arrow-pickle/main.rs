//! The `arrow-pickle` command: arguments, progress and exit codes over the library.

mod args;
mod convert;
mod report;

use std::process::ExitCode;

use arrow_pickle::io;
use clap::{Parser, Subcommand};

use crate::args::LimitArgs;
use crate::report::{Outcome, note};

/// Read, write and unpack Ray Data's pickled-object columns, without Python.
///
/// Nothing in a pickle is ever imported or called. Data goes to stdout; progress and reports go to
/// stderr. Exit codes: 0 success, 1 an audit has findings, 2 error.
#[derive(Debug, Parser)]
#[command(name = "arrow-pickle", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Change the container and leave the cells untouched
    Convert(convert::Args),
}

const FAILURE: u8 = 2;
/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

fn run(cli: Cli) -> Outcome {
    let _limits = cli.limits.to_limits();
    match cli.command {
        Command::Convert(args) => convert::run(args),
    }
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => {
            // The message quotes arguments, which a shell may have made from any file's name.
            usage.to_string().lines().for_each(note);
            return FAILURE.into();
        }
    };
    io::silence_caught_panics();
    // Without the handler a signal still leaves no output, only a hidden temporary file.
    let _ = ctrlc::set_handler(|| {
        io::discard_unfinished_outputs();
        std::process::exit(INTERRUPTED);
    });
    run(cli).unwrap_or_else(|error| {
        if report::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        note(format_args!("error: {error}"));
        FAILURE.into()
    })
}
