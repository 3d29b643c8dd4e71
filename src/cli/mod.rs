//! The `arrow-pickle` command: arguments, progress and exit codes over the library.
//!
//! It is in the library only so that the binary and the Python package share it, and is no part of
//! the API.

#[cfg(not(all(feature = "datafusion", feature = "vision")))]
mod absent;
mod args;
mod audit;
mod cat;
mod convert;
mod inspect;
mod manifest;
mod pack;
#[cfg(feature = "vision")]
mod preprocess;
mod report;
#[cfg(feature = "datafusion")]
mod sql;
mod unpack;

use std::ffi::OsString;
use std::io::Write;

use crate::io;
use clap::builder::StyledStr;
use clap::{CommandFactory, Parser, Subcommand};

use self::args::LimitArgs;
use self::report::{FAILURE, Outcome, SUCCESS, note};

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
    /// Print rows as a table or as JSON Lines
    Cat(cat::Args),
    /// Tell what is in a dataset or a checkpoint
    Inspect(inspect::Args),
    /// Turn object columns into native columns, or a checkpoint into a row per tensor
    #[command(override_usage = usage("unpack"))]
    Unpack(unpack::Args),
    /// Change the container and leave the cells untouched
    #[command(override_usage = usage("convert"))]
    Convert(convert::Args),
    /// Turn native columns, or JSON Lines, into object columns
    #[command(override_usage = usage("pack"))]
    Pack(pack::Args),
    /// Query datasets with SQL
    #[cfg(feature = "datafusion")]
    Sql(sql::Args),
    /// Query datasets with SQL (needs the feature `datafusion`)
    #[cfg(not(feature = "datafusion"))]
    Sql(absent::Args),
    /// Write Kerchunk references to the bytes of arrays, for zarr and xarray
    #[command(override_usage = "arrow-pickle manifest [OPTIONS] <PATH> <OUT>")]
    Manifest(manifest::Args),
    /// Turn image and prompt columns into PaliGemma's inputs
    #[cfg(feature = "vision")]
    #[command(override_usage = usage("preprocess"))]
    Preprocess(preprocess::Args),
    /// Turn image and prompt columns into PaliGemma's inputs (needs the feature `vision`)
    #[cfg(not(feature = "vision"))]
    Preprocess(absent::Args),
    /// List what Python would import and call on loading, and judge it by an allowlist
    Audit(audit::Args),
    /// Print the script with which a shell completes commands and flags
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// The two ways to call a command that writes.
fn usage(command: &str) -> StyledStr {
    let start = format!("arrow-pickle {command} [OPTIONS]");
    format!("{start} <PATH> <OUT>\n       {start} <PATH>... --output <OUT>").into()
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    // Made whole first, as the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "arrow-pickle", &mut script);
    // For bash it spells the hyphen of the command's name in two ways, and no flag would complete.
    let script = String::from_utf8_lossy(&script).replace("arrow__subcmd__pickle", "arrow__pickle");
    std::io::stdout().write_all(script.as_bytes())?;
    Ok(SUCCESS)
}

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

fn run(cli: Cli) -> Outcome {
    let limits = cli.limits.to_limits();
    match cli.command {
        Command::Audit(args) => audit::run(args, limits),
        Command::Cat(args) => cat::run(args, limits),
        Command::Completions { shell } => completions(shell),
        Command::Inspect(args) => inspect::run(args, limits),
        Command::Unpack(args) => unpack::run(args, limits),
        Command::Convert(args) => convert::run(args, limits),
        Command::Manifest(args) => manifest::run(args, limits),
        Command::Pack(args) => pack::run(args, limits),
        #[cfg(feature = "datafusion")]
        Command::Sql(args) => sql::run(args, limits),
        #[cfg(not(feature = "datafusion"))]
        Command::Sql(args) => absent::run(args, "sql", "datafusion"),
        #[cfg(feature = "vision")]
        Command::Preprocess(args) => preprocess::run(args, limits),
        #[cfg(not(feature = "vision"))]
        Command::Preprocess(args) => absent::run(args, "preprocess", "vision"),
    }
}

/// Runs the command with `args`, the first of which is its name, and gives its exit code.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => {
            // The message quotes arguments, which a shell may have made from any file's name.
            usage.to_string().lines().for_each(note);
            return FAILURE;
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
            return SUCCESS;
        }
        note(format_args!("error: {error}"));
        FAILURE
    })
}
