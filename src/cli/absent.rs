//! What stands in for a command whose Cargo feature this build lacks.

use std::ffi::OsString;

use super::report::{self, Outcome};

/// Takes any arguments, `--help` too, so that every use of the command gets the explanation.
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    ignored: Vec<OsString>,
}

pub(crate) fn run(_: Args, command: &str, feature: &str) -> Outcome {
    report::refuse(format_args!(
        "this build has no {command} command; in the source folder, \
         run: cargo install --locked --path . --features {feature}"
    ))
}
