//! `arrow_pickle._native`: the library, translated for Python.
//!
//! The package in `python/arrow_pickle` holds the defaults, the docstrings and all that is public.

mod arrow;
mod audit;
mod dataset;
mod error;
mod file_system;
mod load;
mod manifest;
mod options;
mod pieces;
mod record;
mod reporter;
mod unpack;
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
    module.add_function(wrap_pyfunction!(dataset::unpacked_schema, module)?)?;
    module.add_function(wrap_pyfunction!(unpack::extract, module)?)?;
    module.add_function(wrap_pyfunction!(unpack::pack_table, module)?)?;
    module.add_function(wrap_pyfunction!(unpack::unpack_table, module)?)?;
    module.add_class::<dataset::Dataset>()?;
    module.add_class::<dataset::Files>()?;
    module.add_class::<dataset::Input>()?;
    module.add_class::<unpack::Plan>()?;
    module.add_class::<unpack::Summary>()?;
    module.add_function(wrap_pyfunction!(arrow::collect, module)?)?;
    module.add_function(wrap_pyfunction!(arrow::column, module)?)?;
    module.add_class::<load::Loader>()?;
    Ok(())
}
