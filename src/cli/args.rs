//! Arguments that several commands take.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::io::{Compression, Dataset, Input, ReadOptions, WriteOptions};
use crate::jobs::driver::default_threads;
use crate::unpack::{Classes, Images, Mixed, Options, ValuePath};
use crate::{CellPolicy, Error, Limits, OnError, Result};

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
pub(crate) struct Source {
    /// A file, a directory, a glob or an address. Several are one dataset
    #[arg(value_name = "PATH", required = true)]
    pub(crate) paths: Vec<PathBuf>,
    /// Leave out files that are empty or cut short, and list them
    #[arg(long)]
    pub(crate) skip_damaged_files: bool,
    /// Treat an untagged binary column as pickled; name a nested one with dots
    #[arg(long, value_name = "COL", value_delimiter = ',')]
    pub(crate) pickled: Vec<String>,
    #[command(flatten)]
    pub(crate) rows: RowArgs,
}

/// Where the rows of a file are, and whether they tell their file.
#[derive(Debug, clap::Args)]
pub(crate) struct RowArgs {
    /// Take the rows of a pickle from this path in its value, such as data; with '' each file is one row
    #[arg(long, value_name = "PATH")]
    rows: Option<ValuePath>,
    /// Add a column with the path of each row's file
    #[arg(long, value_name = "NAME")]
    file_column: Option<String>,
}

impl RowArgs {
    /// Fails if any is given, for a command that makes no rows.
    pub(crate) fn check_unused(&self) -> Result<()> {
        match (&self.rows, &self.file_column) {
            (None, None) => Ok(()),
            _ => Err(Error::invalid_argument(
                "this command takes no --rows or --file-column",
            )),
        }
    }

    pub(crate) fn apply(&self, mut options: ReadOptions) -> ReadOptions {
        (options.rows, options.file_column) = (self.rows.clone(), self.file_column.clone());
        options
    }
}

impl Source {
    pub(crate) fn options(&self) -> ReadOptions {
        let options = ReadOptions::new().with_skip_damaged_files(self.skip_damaged_files);
        self.rows.apply(options.with_pickled(&self.pickled))
    }

    /// The first path.
    pub(crate) fn path(&self) -> &Path {
        &self.paths[0]
    }

    /// The output: what `--output` has `named`, or else the second of just two paths.
    pub(crate) fn take_output(&mut self, named: Option<PathBuf>) -> Result<PathBuf> {
        match (named, self.paths.len()) {
            (Some(out), _) => Ok(out),
            (None, 2) => Ok(self.paths.remove(1)),
            (None, 1) => Err(Error::invalid_argument(
                "no output is named; give PATH OUT, or --output OUT",
            )),
            (None, paths) => Err(Error::invalid_argument(format_args!(
                "{paths} paths are given; to read them all, name the output with --output OUT"
            ))),
        }
    }

    /// Opens the input with all its columns, for a job that reads only datasets.
    pub(crate) fn dataset(&self, limits: Limits) -> Result<Dataset> {
        self.open(None, CellPolicy::new().with_limits(limits))?
            .into_dataset()
    }

    /// Opens the input, and says so if a column seems to want `--pickled`.
    pub(crate) fn open(&self, columns: Option<&[String]>, policy: CellPolicy) -> Result<Input> {
        let options = match columns {
            Some(columns) => self.options().with_columns(columns),
            None => self.options(),
        };
        let input = Input::open_all(&self.paths, &options, policy)?;
        if let Input::Dataset(dataset) = &input {
            for error in dataset.damaged_files() {
                note(format_args!("warning: left out {error}"));
            }
            hint_untagged(dataset, "");
        }
        Ok(input)
    }
}

/// Names the pickle files that add no rows, and the columns that seem to want `--pickled`. `whose`
/// follows the name of each column.
pub(crate) fn hint_untagged(dataset: &Dataset, whose: &str) {
    if let [first, rest @ ..] = dataset.passed_over() {
        let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
        note(format_args!(
            "note: {first:?}{} not read, as there are Parquet or Arrow files; name pickle files \
             by their own path or a glob",
            more.map_or(" is".to_owned(), |more| more + " are")
        ));
    }
    for name in dataset.untagged_pickles() {
        note(format_args!(
            "hint: column {name:?}{whose} looks pickled but is not tagged so; pass --pickled {name}"
        ));
    }
}

/// What decides the types of unpacked columns.
#[derive(Debug, clap::Args)]
pub(crate) struct Inference {
    /// The names for imported classes, as `python -m arrow_pickle classes MODULE` writes them
    #[arg(long, value_name = "F")]
    classes: Option<PathBuf>,
    /// What values that share no type become [default: kinds]
    #[arg(long, value_name = "HOW")]
    mixed: Option<MixedArg>,
    /// What images become [default: pixels]
    #[arg(long, value_name = "HOW")]
    images: Option<ImagesArg>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum MixedArg {
    /// A struct with a child for each kind of value, of which one is set
    Kinds,
    /// JSON text
    Json,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ImagesArg {
    /// The mode, the palette and a tensor of pixels
    Pixels,
    /// A PNG file, which Hugging Face datasets shows as an image
    Png,
}

impl Inference {
    pub(crate) fn decides_types(&self) -> bool {
        self.mixed.is_some() || self.images.is_some()
    }

    pub(crate) fn apply(&self, mut options: Options) -> Result<Options> {
        if let Some(path) = &self.classes {
            options = options.with_classes(load(path, Classes::from_json)?);
        }
        if let Some(MixedArg::Json) = self.mixed {
            options = options.with_mixed(Mixed::Json);
        }
        if let Some(ImagesArg::Png) = self.images {
            options = options.with_images(Images::Png);
        }
        Ok(options)
    }
}

/// What `parse` makes of a file of JSON, such as a plan.
pub(crate) fn load<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T> {
    /// Far more than any plan takes, and an end for a device or a data file given by mistake.
    const MOST_BYTES: u64 = 256 << 20;
    let load = || {
        let mut bytes = Vec::new();
        let mut decoded =
            encoding_rs_io::DecodeReaderBytes::new(File::open(path)?.take(MOST_BYTES));
        decoded.read_to_end(&mut bytes)?;
        parse(str::from_utf8(&bytes).map_err(|_| Error::malformed("it is not UTF-8 text"))?)
    };
    load().map_err(|error| error.in_file(path))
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
    pub(crate) fn policy(&self, limits: Limits) -> CellPolicy {
        CellPolicy::new()
            .with_limits(limits)
            .with_on_error(self.on_error())
    }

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
    /// A .parquet, .arrow, .arrows or .jsonl file, or a directory of Parquet files. After just one
    /// PATH, OUT needs no flag
    #[arg(long = "output", short = 'o', value_name = "OUT")]
    pub(crate) named: Option<PathBuf>,
    #[arg(skip)]
    pub(crate) out: PathBuf,
    /// none, snappy, gzip, brotli, lz4 or zstd [default: snappy for Parquet, where a copied column keeps its own; none for IPC]
    #[arg(long, value_name = "C")]
    compression: Option<Compression>,
    /// Replace OUT if it exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    pub(crate) threads: Threads,
}

impl Output {
    /// Tells the output from the paths of the input. It comes before any use of either.
    pub(crate) fn settle(&mut self, input: &mut Source) -> Result<()> {
        self.out = input.take_output(self.named.clone())?;
        Ok(())
    }

    pub(crate) fn options(&self) -> WriteOptions {
        self.threads.writing(self.compression, self.overwrite)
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
    pub(crate) fn count(&self) -> usize {
        self.threads.map_or_else(default_threads, usize::from)
    }

    /// The options of a job that infers or unpacks.
    pub(crate) fn unpacking(&self, limits: Limits, errors: &Errors) -> Options {
        let options = Options::new().with_policy(errors.policy(limits));
        options.with_threads(self.count())
    }

    pub(crate) fn writing(
        &self,
        compression: Option<Compression>,
        overwrite: bool,
    ) -> WriteOptions {
        let mut options = WriteOptions::new().with_overwrite(overwrite);
        options.compression = compression;
        options.with_threads(self.count())
    }
}
