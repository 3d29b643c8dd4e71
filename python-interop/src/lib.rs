//! `arrow_pickle._native`: the library, translated for Python.
//!
//! The package in `python/arrow_pickle` holds the defaults, the docstrings and all that is public.

mod arrow;
mod audit;
mod error;
mod manifest;
mod options;
#[cfg(feature = "vision")]
mod vision;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

/// Runs the `arrow-pickle` command and gives its exit code.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| {
        let code = arrow_pickle::cli::main(args);
        // Python's exit does not flush Rust's buffer.
        let _ = std::io::stdout().flush();
        code
    })
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    arrow_pickle::io::silence_caught_panics();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(audit::audit, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    manifest::register(module)?;
    #[cfg(feature = "vision")]
    module.add_class::<vision::Processor>()?;
    Ok(())
}
