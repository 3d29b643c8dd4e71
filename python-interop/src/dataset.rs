//! Datasets: finding their files, and the jobs that read them.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pickle::ErrorKind;
use arrow_pickle::checkpoint::TensorReader;
use arrow_pickle::io::{self, Encoder, Format, Input, Listing, ReadOptions, Reader, WriteOptions};
use arrow_pickle::unpack::{self, Report, Unpacker};
use arrow_schema::{Schema, SchemaRef};
use pyo3::prelude::*;

use crate::arrow::{ColumnStream, export_batch, export_reader, export_schema};
use crate::error::{Error, Result, raise};
use crate::file_system::PythonFileSystem;
use crate::options;
use crate::reporter::{Losses, reporting};
use crate::unpack::{Plan, Summary};

/// The files of a dataset, none of them open, and how to read them.
#[pyclass(frozen, module = "arrow_pickle._native")]
pub(crate) struct Files {
    listing: Listing,
    options: ReadOptions,
}

#[pymethods]
impl Files {
    /// Takes `files`, which are relative to `root`. `reading` is a `_files.Reading`.
    #[new]
    fn new(root: PathBuf, files: Vec<PathBuf>, reading: &Bound<'_, PyAny>) -> Result<Self> {
        let (listing, options) = (Listing::new(root, files), read_options(reading)?);
        Ok(Self { listing, options })
    }

    /// Lists each of `paths`. Partitions are the directories below the one that holds them all.
    #[staticmethod]
    fn find(paths: Vec<PathBuf>, reading: &Bound<'_, PyAny>) -> Result<Self> {
        let options = read_options(reading)?;
        let listing = (reading.py()).detach(|| Listing::find_all(&paths, &options))?;
        Ok(Self { listing, options })
    }

    fn root(&self) -> &std::ffi::OsStr {
        self.listing.root().as_os_str()
    }

    fn names(&self) -> Vec<&std::ffi::OsStr> {
        Vec::from_iter(self.listing.files().iter().map(|file| file.as_os_str()))
    }

    fn passed_over(&self) -> Vec<&std::ffi::OsStr> {
        Vec::from_iter(
            self.listing
                .passed_over()
                .iter()
                .map(|file| file.as_os_str()),
        )
    }

    /// The schema that holds these files, serialised for `merge_schemas`.
    fn read_schema(&self, py: Python<'_>) -> Result<Vec<u8>> {
        py.detach(|| schema_to_bytes(&*self.listing.read_schema(&self.options)?))
    }

    /// The dataset's schema, serialised for `open`, from those of its parts.
    fn merge_schemas(&self, py: Python<'_>, parts: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        py.detach(|| {
            let parts = parts.into_iter().map(schema_from_bytes);
            let parts = parts.collect::<Result<Vec<_>>>()?;
            schema_to_bytes(&*self.listing.merge_schemas(&parts, &self.options)?)
        })
    }

    /// Opens the files on their own, or as part of a dataset that has `schema`.
    fn open(&self, py: Python<'_>, schema: Option<Vec<u8>>) -> Result<Dataset> {
        let dataset = match schema.map(schema_from_bytes).transpose()? {
            Some(schema) => py.detach(|| self.listing.open_as(schema, &self.options)),
            None => py.detach(|| self.listing.open(&self.options)),
        };
        Ok(Dataset(dataset?))
    }
}

#[pyclass(frozen, module = "arrow_pickle._native")]
pub(crate) struct Dataset(io::Dataset);

#[pymethods]
impl Dataset {
    fn num_rows(&self) -> u64 {
        self.0.num_rows()
    }

    fn num_bytes(&self) -> u64 {
        self.0.num_bytes()
    }

    fn passed_over(&self) -> Vec<&std::ffi::OsStr> {
        Vec::from_iter(self.0.passed_over().iter().map(|file| file.as_os_str()))
    }

    fn damaged_files(&self) -> Vec<&std::ffi::OsStr> {
        let files = self.0.damaged_files().iter().filter_map(|e| e.file());
        files.map(|file| file.as_os_str()).collect()
    }

    fn schema<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        export_schema(py, &self.0.schema())
    }

    fn partitions<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        export_batch(py, py.detach(|| self.0.partitions())?)
    }

    fn with_nested(&self, names: Vec<String>, job: &Bound<'_, PyAny>) -> Result<Self> {
        let (py, job) = (job.py(), options::job(job)?);
        Ok(Self(py.detach(|| self.0.with_nested(&names, &job))?))
    }

    /// `plan` with the nested columns, and if it `keeps_others` with all that it lacks as pickles.
    fn plan_for(&self, plan: &Plan, keeps_others: bool) -> Plan {
        let plan = self.0.plan_for_nested(&plan.0);
        Plan(match keeps_others {
            true => plan.keeping_others(&self.0.schema()),
            false => plan,
        })
    }

    fn select(&self, names: Vec<String>) -> Result<Self> {
        Ok(Self(self.0.select(&names)?))
    }

    fn head(&self, rows: u64) -> Self {
        Self(self.0.head(rows))
    }

    /// `keep` is one array of booleans.
    fn filter(&self, keep: &Bound<'_, PyAny>) -> Result<Self> {
        let keep = ColumnStream::import(keep)?.next().transpose()?;
        let keep = keep.as_ref().and_then(|keep| keep.as_boolean_opt());
        let keep = keep.ok_or_else(|| raise(ErrorKind::Mismatch, "expected booleans"))?;
        Ok(Self(self.0.filter(keep)))
    }

    fn filter_files(&self, keep: Vec<bool>) -> Self {
        Self((self.0).filter_files(|file| keep.get(file.index()) == Some(&true)))
    }

    /// The rows as they are stored.
    fn read<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        export_reader(py, &self.0.schema(), self.0.reader())
    }

    fn summarize(&self, job: &Bound<'_, PyAny>) -> Result<Summary> {
        let options = options::job(job)?;
        let summary = interruptibly(job.py(), |progress| {
            unpack::summarize_dataset(&self.0, &options, progress)
        });
        Ok(Summary(summary?))
    }

    /// The rows unpacked, by threads that start at the first read and stay a few batches ahead.
    fn unpack<'py>(&self, plan: &Plan, job: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let options = options::job(job)?;
        let schema = Unpacker::try_new(&self.0.schema(), &plan.0, &options)?.schema();
        let (dataset, plan) = (self.0.clone(), plan.0.clone());
        let (sender, receiver) = mpsc::sync_channel(1);
        let report = dataset.report();
        let work = move || {
            let send = |_: &_, batch, report: &Report| {
                let closed = |_| arrow_pickle::Error::new(ErrorKind::Io, "the reader was closed");
                sender.send((batch, report.clone())).map_err(closed)
            };
            unpack::read_with_reports(&dataset, &plan, &options, send)
        };
        let rows = Unpacking {
            work: Some(Box::new(work)),
            worker: None,
            receiver,
            report,
        };
        reporting(&schema, rows, job, |rows| Losses::Report(&rows.report))
    }
}

/// The batches that another thread unpacks.
struct Unpacking {
    work: Option<Box<dyn FnOnce() -> arrow_pickle::Result<Report> + Send>>,
    worker: Option<std::thread::JoinHandle<arrow_pickle::Result<Report>>>,
    receiver: mpsc::Receiver<(RecordBatch, Report)>,
    /// Of the batches that have been given.
    report: Report,
}

impl Iterator for Unpacking {
    type Item = arrow_pickle::Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(work) = self.work.take() {
            self.worker = Some(std::thread::spawn(work));
        }
        if let Ok((batch, report)) = self.receiver.recv() {
            self.report.merge(report);
            return Some(Ok(batch));
        }
        let done = self.worker.take()?.join();
        let done = done.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        done.map(|report| self.report = report).err().map(Err)
    }
}

/// The schema that unpacking gives a dataset whose serialised schema is `schema`.
#[pyfunction]
pub(crate) fn unpacked_schema<'py>(
    schema: Vec<u8>,
    plan: &Plan,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let unpacker = Unpacker::try_new(&*schema_from_bytes(schema)?, &plan.0, &options::job(job)?)?;
    export_schema(job.py(), &unpacker.schema())
}

/// What `paths` hold. Several are always one dataset.
fn input(paths: Vec<PathBuf>, reading: &Bound<'_, PyAny>, job: &unpack::Options) -> Result<Input> {
    let (py, options) = (reading.py(), read_options(reading)?);
    Ok(py.detach(|| Input::open_all(&paths, &options, job))?)
}

/// The `Dataset` at `paths`, or a reader with a row for each tensor of a checkpoint.
#[pyfunction]
pub(crate) fn open_input<'py>(
    paths: Vec<PathBuf>,
    reading: &Bound<'py, PyAny>,
    job: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>> {
    let (py, policy) = (job.py(), options::policy(job)?);
    let checkpoint = match input(paths, reading, &options::job(job)?)? {
        Input::Dataset(dataset) => return Ok(Bound::new(py, Dataset(dataset))?.into_any()),
        Input::Checkpoint(checkpoint) => checkpoint,
        _ => return Err(raise(ErrorKind::InvalidArgument, "expected a checkpoint")),
    };
    let tensors = py.detach(|| TensorReader::try_new(&checkpoint))?;
    let tensors = tensors.with_on_error(policy.on_error());
    let schema = RecordBatchReader::schema(&tensors);
    reporting(&schema, tensors, job, |rows| Losses::Report(rows.report()))
}

/// The inspection of `paths` as JSON.
#[pyfunction]
pub(crate) fn inspect(
    paths: Vec<PathBuf>,
    reading: &Bound<'_, PyAny>,
    job: &Bound<'_, PyAny>,
) -> Result<String> {
    let input = input(paths, reading, &options::job(job)?)?;
    let options = options::job(job)?;
    Ok(interruptibly(job.py(), |progress| input.inspect(&options, progress))?.to_json())
}

/// Runs a job without the GIL, and lets Ctrl-C stop it between batches.
pub(crate) fn interruptibly<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&mut dyn FnMut(usize) -> arrow_pickle::Result<()>) -> arrow_pickle::Result<T>
    + Send,
) -> Result<T> {
    let mut signal = None;
    let result = py.detach(|| {
        job(&mut |_| {
            signal = Python::attach(|py| py.check_signals()).err();
            let interrupted = |_| Err(arrow_pickle::Error::new(ErrorKind::Io, "interrupted"));
            signal.as_ref().map_or(Ok(()), interrupted)
        })
    });
    result.map_err(|error| signal.map_or(error.into(), Error::from))
}

pub(crate) fn read_options(reading: &Bound<'_, PyAny>) -> Result<ReadOptions> {
    let mut options = ReadOptions::new().with_limits(options::limits(&reading.getattr("limits")?)?);
    options = options.with_skip_damaged_files(reading.getattr("skip_damaged_files")?.is_truthy()?);
    if let Some(path) = reading.getattr("rows")?.extract::<Option<String>>()? {
        options = options.with_rows(path.parse()?);
    }
    if let Some(name) = reading
        .getattr("file_column")?
        .extract::<Option<String>>()?
    {
        options = options.with_file_column(name);
    }
    options = options.with_pickled(reading.getattr("pickled")?.extract::<Vec<String>>()?);
    if let Some(columns) = reading
        .getattr("columns")?
        .extract::<Option<Vec<String>>>()?
    {
        options = options.with_columns(columns);
    }
    if let Some(files) = reading
        .getattr("filesystem")?
        .extract()
        .map_err(PyErr::from)?
    {
        options = options.with_file_system(Arc::new(PythonFileSystem(files)));
    }
    Ok(options)
}

/// Schemas travel as empty IPC streams, because pyarrow would rewrite their extension metadata.
fn schema_to_bytes(schema: &Schema) -> Result<Vec<u8>> {
    Ok(Encoder::try_new(Vec::new(), Format::IpcStream, schema, &WriteOptions::new())?.finish()?)
}

fn schema_from_bytes(bytes: Vec<u8>) -> Result<SchemaRef> {
    Ok(Reader::from_bytes(bytes, &ReadOptions::new())?.schema())
}
