//! The `arrow-pickle` command.

fn main() -> std::process::ExitCode {
    arrow_pickle::cli::main(std::env::args_os()).into()
}
