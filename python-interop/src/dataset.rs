//! Datasets: finding their files, and the jobs that read them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use arrow_array::RecordBatch;
use arrow_pickle::ErrorKind;
use arrow_pickle::checkpoint::TensorReader;
use arrow_pickle::io::{self, Encoder, Format, Listing, ReadOptions, Reader, WriteOptions};
use arrow_pickle::unpack::{self, Report, Unpacker};
use arrow_schema::{Schema, SchemaRef};
use pyo3::prelude::*;

use crate::arrow::{export_reader, export_schema};
use crate::error::{Error, Result, raise};
use crate::file_system::PythonFileSystem;
use crate::options;
use crate::reporter::{self, Reporter};
use crate::unpack::{Plan, Summary, reporting};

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
    fn new(root: PathBuf, files: Vec<PathBuf>, reading: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (listing, options) = (Listing::new(root, files), read_options(reading)?);
        Ok(Self { listing, options })
    }

    /// Lists each of `paths`. Partitions are the directories below the one that holds them all.
    #[staticmethod]
    fn find(paths: Vec<PathBuf>, reading: &Bound<'_, PyAny>) -> Result<Self> {
        let options = read_options(reading)?;
        let found = reading.py().detach(|| {
            let found = paths.iter().map(|path| Listing::find(path, &options));
            found.collect::<Result<Vec<_>, _>>()
        })?;
        let listing = joined(found)?;
        Ok(Self { listing, options })
    }

    fn root(&self) -> &std::ffi::OsStr {
        self.listing.root().as_os_str()
    }

    fn names(&self) -> Vec<&std::ffi::OsStr> {
        Vec::from_iter(self.listing.files().iter().map(|file| file.as_os_str()))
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
        py.detach(|| {
            Ok(Dataset(
                match schema.map(schema_from_bytes).transpose()? {
                    Some(schema) => self.listing.open_as(schema, &self.options)?,
                    None => self.listing.open(&self.options)?,
                },
            ))
        })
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
        let (mut reporter, mut so_far) = (Reporter::new(job)?, dataset.report());
        let (sender, receiver) = mpsc::sync_channel(1);
        let mut work = Some(move || {
            let send = |_: &_, batch, report: &Report| {
                let closed = |_| arrow_pickle::Error::new(ErrorKind::Io, "the reader was closed");
                sender.send((batch, report.clone())).map_err(closed)
            };
            unpack::read_with_reports(&dataset, &plan, &options, send)
        });
        let (mut worker, mut open) = (None, Some(receiver));
        let batches = std::iter::from_fn(move || -> Option<Result<RecordBatch>> {
            if let Some(work) = work.take() {
                worker = Some(std::thread::spawn(work));
            }
            // The end, or a warning that is raised as an error, leaves the reader closed.
            let receiver = open.take()?;
            if let Ok((batch, report)) = receiver.recv() {
                so_far.merge(report);
                let told = reporter.report(&so_far, reporter::Progress::Partway);
                open = told.is_ok().then_some(receiver);
                return Some(told.map(|()| batch));
            }
            let report: arrow_pickle::Result<Report> =
                (worker.take()?.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let given = report
                .map_err(Error::from)
                .and_then(|report| reporter.report(&report, reporter::Progress::Done));
            given.err().map(Err)
        });
        export_reader(job.py(), &schema, batches)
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

/// A dataset, a checkpoint, or whatever else some paths hold.
#[pyclass(frozen, module = "arrow_pickle._native")]
pub(crate) struct Input(io::Input);

#[pymethods]
impl Input {
    /// Several paths are always one dataset.
    #[new]
    fn new(
        paths: Vec<PathBuf>,
        reading: &Bound<'_, PyAny>,
        job: &Bound<'_, PyAny>,
    ) -> Result<Self> {
        let [path] = &paths[..] else {
            let dataset = Files::find(paths, reading)?.open(job.py(), None)?;
            return Ok(Self(io::Input::Dataset(dataset.0)));
        };
        let (options, limits) = (read_options(reading)?, options::job_policy(job)?.limits());
        Ok(Self(
            job.py()
                .detach(|| io::Input::open(path, &options, limits))?,
        ))
    }

    fn dataset(&self) -> Option<Dataset> {
        self.0.clone().into_dataset().ok().map(Dataset)
    }

    /// A row for each tensor of a checkpoint.
    fn tensors<'py>(&self, job: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let io::Input::Checkpoint(checkpoint) = &self.0 else {
            return Err(raise(ErrorKind::InvalidArgument, "expected a checkpoint"));
        };
        let tensors = job.py().detach(|| TensorReader::try_new(checkpoint))?;
        let tensors = tensors.with_on_error(options::job_policy(job)?.on_error());
        reporting(tensors, job, |tensors, reporter, progress| {
            reporter.add_bad_cells(tensors.take_errors(), progress)
        })
    }

    /// The inspection as JSON.
    fn inspect(&self, job: &Bound<'_, PyAny>) -> Result<String> {
        let options = options::job(job)?;
        let inspect = |progress: Progress<'_>| self.0.inspect(&options, progress);
        Ok(interruptibly(job.py(), inspect)?.to_json())
    }
}

type Progress<'a> = &'a mut dyn FnMut(usize) -> arrow_pickle::Result<()>;

/// Runs a job without the GIL, and lets Ctrl-C stop it between batches.
fn interruptibly<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(Progress<'_>) -> arrow_pickle::Result<T> + Send,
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

fn read_options(reading: &Bound<'_, PyAny>) -> PyResult<ReadOptions> {
    let options = options::read_options(
        reading.getattr("columns")?.extract()?,
        reading.getattr("pickled")?.extract()?,
    );
    Ok(match reading.getattr("filesystem")?.extract()? {
        Some(files) => options.with_file_system(Arc::new(PythonFileSystem(files))),
        None => options,
    })
}

fn joined(mut listings: Vec<Listing>) -> Result<Listing> {
    let holds_all = |root: &&Path| listings.iter().all(|one| one.root().starts_with(root));
    let first = listings.first().map(Listing::root);
    // Above a URL's bucket there is no directory.
    let is_url = |path: &Path| path.to_string_lossy().contains("://");
    let has_urls = listings.iter().any(|one| is_url(one.root()));
    let root = first.and_then(|first| first.ancestors().find(holds_all));
    let Some(root) = root.filter(|root| is_url(root) == has_urls) else {
        let message = "expected one or more paths, all in the same storage";
        return Err(raise(ErrorKind::InvalidArgument, message));
    };
    if listings.len() == 1 {
        return Ok(listings.swap_remove(0));
    }
    let files = listings.iter().flat_map(|one| {
        let below = one.root().strip_prefix(root).unwrap_or(one.root());
        one.files().iter().map(|file| below.join(file))
    });
    Ok(Listing::new(root, files))
}

/// Schemas travel as empty IPC streams, because pyarrow would rewrite their extension metadata.
fn schema_to_bytes(schema: &Schema) -> Result<Vec<u8>> {
    Ok(Encoder::try_new(Vec::new(), Format::IpcStream, schema, &WriteOptions::new())?.finish()?)
}

fn schema_from_bytes(bytes: Vec<u8>) -> Result<SchemaRef> {
    Ok(Reader::from_bytes(bytes, &ReadOptions::new())?.schema())
}
