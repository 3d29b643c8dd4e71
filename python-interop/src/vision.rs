//! The native half of `arrow_pickle.vision`.

use std::path::PathBuf;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions};
use arrow_pickle::vision::{self, PassOrder, ProcessorOptions};
use pyo3::prelude::*;

use crate::arrow::{BatchStream, export_batch};
use crate::dataset::interruptibly;
use crate::error::{Result, exception};
use crate::options;

/// The options in the fields of an `arrow_pickle.vision.Processor`.
fn processor_options(settings: &Bound<'_, PyAny>) -> Result<ProcessorOptions> {
    let text = |name| settings.getattr(name)?.extract::<Option<String>>();
    let number = |name| settings.getattr(name)?.extract::<Option<usize>>();
    let flag = |name| settings.getattr(name)?.extract::<bool>();
    let required = |name| settings.getattr(name)?.extract::<String>();
    let mut options = ProcessorOptions::new(required("images")?, required("prompts")?)
        .with_padding(required("padding")?.parse()?)
        .with_truncation(flag("truncation")?)
        .with_policy(options::policy(settings)?);
    if flag("horizontal_first")? {
        options = options.with_pass_order(PassOrder::HorizontalFirst);
    }
    if let Some(column) = text("suffixes")? {
        options = options.with_suffixes(column);
    }
    if let Some(side) = text("padding_side")? {
        options = options.with_padding_side(side.parse()?);
    }
    if let Some(tokens) = number("max_length")? {
        options = options.with_max_length(tokens);
    }
    if let Some(tokens) = number("image_seq_length")? {
        options = options.with_image_seq_length(tokens);
    }
    if let Some(token) = text("bos_token")? {
        options = options.with_bos_token(token);
    }
    if let Some(token) = text("eos_token")? {
        options = options.with_eos_token(token);
    }
    if let Some(token) = text("pad_token")? {
        options = options.with_pad_token(token);
    }
    if let Some(threads) = number("threads")? {
        options = options.with_threads(threads);
    }
    Ok(options)
}

/// How many cells became null, and the exception for the first.
type BadCells<'py> = (usize, Option<Bound<'py, PyAny>>);

#[pyclass(frozen, name = "VisionProcessor")]
pub(crate) struct Processor(vision::Processor);

#[pymethods]
impl Processor {
    #[new]
    fn new(py: Python<'_>, model: PathBuf, settings: &Bound<'_, PyAny>) -> Result<Self> {
        let options = processor_options(settings)?;
        let processor = py.detach(|| vision::Processor::load(model, &options));
        Ok(Self(processor?))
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
        let bad_cells = (made.errors.len(), first.transpose()?);
        let batches = made.batches.into_iter().map(|rows| export_batch(py, rows));
        Ok((batches.collect::<Result<_>>()?, bad_cells))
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
        let (mut count, mut first) = (0, None);
        interruptibly(py, |progress| {
            let input = Dataset::open(path, &ReadOptions::new().with_pickled(pickled))?;
            self.0
                .process_dataset(&input, out, &writing, |rows, errors| {
                    count += errors.len();
                    first = first.take().or(errors.into_iter().next());
                    progress(rows)
                })
        })?;
        Ok((count, first.map(|error| exception(py, &error)).transpose()?))
    }
}
