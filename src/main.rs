//! The `arrow-pickle` command.

/// The system's allocator hands each batch back to the kernel, and the page faults of the next one
/// then take up to half of a job's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    arrow_pickle::cli::main(std::env::args_os()).into()
}
