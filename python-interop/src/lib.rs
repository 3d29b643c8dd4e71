//! `arrow_pickle._native`: the library, translated for Python.
//!
//! The package in `python/arrow_pickle` holds the defaults, the docstrings and all that is public.

mod accessor;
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
mod _native {
    use pyo3::prelude::*;

    #[cfg(feature = "vision")]
    #[pymodule_export]
    use super::vision::Processor;
    #[pymodule_export]
    use super::{
        accessor::access,
        arrow::{collect, column},
        audit::audit,
        dataset::{Dataset, Files, inspect, open_input, unpacked_schema},
        load::Loader,
        main,
        manifest::{
            Array, from_kerchunk, manifest_open, read_kerchunk, to_kerchunk, write_kerchunk,
        },
        unpack::{Plan, Summary, extract, pack_table, restore_table, unpack_table},
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        arrow_pickle::io::silence_caught_panics();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
