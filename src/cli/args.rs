//! Arguments that several commands take.

use std::path::PathBuf;

use crate::checkpoint::is_checkpoint;
use crate::io::{Compression, Dataset, ReadOptions, WriteOptions};
use crate::{Limits, OnError, Result};

use super::report::note;

/// Bounds on what one cell may cost.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitArgs {
    /// The most levels of nesting in a value
    #[arg(long, global = true, value_name = "N", default_value_t = Limits::new().max_depth())]
    max_depth: usize,
    /// The most values in one pickle
    #[arg(long, global = true, value_name = "N", default_value_t = Limits::new().max_nodes())]
    max_nodes: usize,
    /// The most bytes that a value may expand to, beyond 64 times its pickle
    #[arg(long, global = true, value_name = "BYTES", default_value_t = Limits::new().max_expansion())]
    max_expansion: u64,
    /// The most digits in an integer that is read or written as text
    #[arg(long, global = true, value_name = "N", default_value_t = Limits::new().max_int_digits())]
    max_int_digits: usize,
}

impl LimitArgs {
    pub(crate) fn to_limits(&self) -> Limits {
        Limits::new()
            .with_max_depth(self.max_depth)
            .with_max_nodes(self.max_nodes)
            .with_max_expansion(self.max_expansion)
            .with_max_int_digits(self.max_int_digits)
    }
}

/// What to read.
#[derive(Debug, clap::Args)]
pub(crate) struct Input {
    /// A file, a directory or a glob
    pub(crate) path: PathBuf,
    /// Treat an untagged binary column as pickled; name a nested one with dots
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub(crate) pickled: Vec<String>,
}

impl Input {
    pub(crate) fn options(&self) -> ReadOptions {
        ReadOptions::new().with_pickled(&self.pickled)
    }

    pub(crate) fn is_checkpoint(&self) -> Result<bool> {
        Ok(self.path.is_file() && is_checkpoint(&self.path)?)
    }

    /// Opens the dataset with all its columns.
    pub(crate) fn open(&self) -> Result<Dataset> {
        self.open_columns(None)
    }

    /// Opens the dataset, and says so if a column seems to want `--pickled`.
    pub(crate) fn open_columns(&self, columns: Option<&[String]>) -> Result<Dataset> {
        let options = (columns.into_iter()).fold(self.options(), ReadOptions::with_columns);
        let dataset = Dataset::open(&self.path, &options)?;
        for name in dataset.untagged_pickles() {
            note(format_args!(
                "hint: column {name:?} looks pickled but is not tagged so; pass --pickled {name}"
            ));
        }
        Ok(dataset)
    }
}

/// How rows are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum RowFormat {
    /// Aligned columns of values as Python shows them
    Table,
    /// A JSON object for each row
    Jsonl,
}

/// What a bad cell does.
#[derive(Debug, clap::Args)]
pub(crate) struct Errors {
    /// What a bad cell does
    #[arg(long, value_name = "WHAT", default_value = "fail")]
    on_error: Policy,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Policy {
    /// Stop with an error
    Fail,
    /// Become null, and be counted in a report
    Null,
}

impl Errors {
    pub(crate) fn on_error(&self) -> OnError {
        match self.on_error {
            Policy::Fail => OnError::Fail,
            Policy::Null => OnError::Null,
        }
    }
}

/// Where and how to write.
#[derive(Debug, clap::Args)]
pub(crate) struct Output {
    /// A .parquet, .arrow, .arrows or .jsonl file, or a directory of Parquet files
    pub(crate) out: PathBuf,
    /// none, snappy, gzip, brotli, lz4 or zstd [default: snappy for Parquet, where a copied column keeps its own; none for IPC]
    #[arg(long, value_name = "C")]
    compression: Option<Compression>,
    /// Replace OUT if it exists
    #[arg(long)]
    pub(crate) overwrite: bool,
}

impl Output {
    pub(crate) fn options(&self) -> WriteOptions {
        let options = WriteOptions::new().with_overwrite(self.overwrite);
        match self.compression {
            Some(compression) => options.with_compression(compression),
            None => options,
        }
    }
}

/// How many cores to use.
#[derive(Debug, clap::Args)]
pub(crate) struct Threads {
    /// How many threads work at once [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    pub(crate) fn count(&self) -> Option<usize> {
        self.threads.map(usize::from)
    }

    pub(crate) fn writing(&self, options: WriteOptions) -> WriteOptions {
        (self.count().into_iter()).fold(options, WriteOptions::with_threads)
    }
}
