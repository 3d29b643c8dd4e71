//! The native half of `arrow_pickle.vision`.

use std::path::PathBuf;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pickle::io::{Dataset, WriteOptions};
use arrow_pickle::vision::{self, PassOrder, ProcessorOptions};
use pyo3::prelude::*;

use crate::arrow::{BatchStream, export_batch};
use crate::error::{Result, exception};
use crate::options;

/// The fields of an `arrow_pickle.vision.Processor`.
#[derive(FromPyObject)]
struct Settings<'py> {
    model: PathBuf,
    images: String,
    prompts: String,
    suffixes: Option<String>,
    padding: String,
    padding_side: Option<String>,
    max_length: Option<usize>,
    truncation: bool,
    image_seq_length: Option<usize>,
    bos_token: Option<String>,
    eos_token: Option<String>,
    pad_token: Option<String>,
    horizontal_first: bool,
    on_error: String,
    limits: Bound<'py, PyAny>,
    threads: Option<usize>,
}

impl Settings<'_> {
    fn options(&self) -> Result<ProcessorOptions> {
        let order = match self.horizontal_first {
            true => PassOrder::HorizontalFirst,
            false => PassOrder::default(),
        };
        let policy = options::policy(&self.limits, &self.on_error)?;
        let mut options = ProcessorOptions::new(&self.images, &self.prompts)
            .with_padding(self.padding.parse()?)
            .with_truncation(self.truncation)
            .with_pass_order(order)
            .with_policy(policy);
        if let Some(column) = &self.suffixes {
            options = options.with_suffixes(column);
        }
        if let Some(side) = &self.padding_side {
            options = options.with_padding_side(side.parse()?);
        }
        if let Some(tokens) = self.max_length {
            options = options.with_max_length(tokens);
        }
        if let Some(tokens) = self.image_seq_length {
            options = options.with_image_seq_length(tokens);
        }
        if let Some(token) = &self.bos_token {
            options = options.with_bos_token(token);
        }
        if let Some(token) = &self.eos_token {
            options = options.with_eos_token(token);
        }
        if let Some(token) = &self.pad_token {
            options = options.with_pad_token(token);
        }
        if let Some(threads) = self.threads {
            options = options.with_threads(threads);
        }
        Ok(options)
    }
}

/// How many cells became null, and the exception for the first.
type BadCells<'py> = (usize, Option<Bound<'py, PyAny>>);

#[pyclass(frozen, name = "VisionProcessor")]
pub(crate) struct Processor(vision::Processor);

#[pymethods]
impl Processor {
    #[new]
    fn new(py: Python<'_>, settings: Settings<'_>) -> Result<Self> {
        let (options, model) = (settings.options()?, settings.model);
        Ok(Self(
            py.detach(|| vision::Processor::load(model, &options))?,
        ))
    }

    /// Gives at least one batch.
    fn process<'py>(
        &self,
        py: Python<'py>,
        data: &Bound<'py, PyAny>,
    ) -> Result<(Vec<Bound<'py, PyAny>>, BadCells<'py>)> {
        let stream = BatchStream::import(data)?;
        let schema = stream.schema();
        let made = py.detach(|| -> Result<_> {
            let mut batches = stream.collect::<Result<Vec<_>, _>>()?;
            if batches.is_empty() {
                batches.push(RecordBatch::new_empty(schema));
            }
            Ok(self.0.process(&batches)?)
        })?;
        let first = made.errors.first().map(|error| exception(py, error));
        let batches = made
            .batches
            .into_iter()
            .map(|batch| export_batch(py, batch));
        Ok((
            batches.collect::<Result<_>>()?,
            (made.errors.len(), first.transpose()?),
        ))
    }

    fn process_dataset<'py>(
        &self,
        py: Python<'py>,
        path: PathBuf,
        out: PathBuf,
        pickled: Vec<String>,
        compression: Option<&str>,
        overwrite: bool,
    ) -> Result<BadCells<'py>> {
        let mut writing = WriteOptions::new().with_overwrite(overwrite);
        if let Some(compression) = compression {
            writing = writing.with_compression(compression.parse()?);
        }
        let (mut count, mut first, mut interrupt) = (0, None, None);
        let done = py.detach(|| {
            let input = Dataset::open(path, &options::read_options(None, pickled))?;
            self.0.process_dataset(&input, out, &writing, |_, errors| {
                count += errors.len();
                first = first.take().or(errors.into_iter().next());
                interrupt = Python::attach(|py| py.check_signals()).err();
                match interrupt {
                    Some(_) => Err(std::io::Error::from(std::io::ErrorKind::Interrupted).into()),
                    None => Ok(()),
                }
            })
        });
        interrupt.map_or(Ok(()), Err)?;
        done?;
        Ok((count, first.map(|error| exception(py, &error)).transpose()?))
    }
}
