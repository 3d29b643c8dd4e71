//! A model's processor, over batches.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema, SchemaRef};

use crate::column::BadCells;
use crate::column::nested::batch_of;
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, OnError, Result};

use super::options::{Padding, ProcessorOptions};
use super::pixels::{self, Pixels};
use super::text::{self, Rows, Texts};
use super::tokenizer::Tokenizer;

/// Turns images and prompts into PaliGemma's inputs. See the [module](super) for an example.
#[derive(Debug)]
pub struct Processor {
    pub(super) options: ProcessorOptions,
    pub(super) pixels: Pixels,
    pub(super) tokenizer: Tokenizer,
}

/// What [`Processor::process`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct Processed {
    /// A batch for each batch of the input. If those have one schema, so have these.
    pub batches: Vec<RecordBatch>,
    /// The error of each cell that [`OnError::Null`] has made null.
    pub errors: Vec<Error>,
}

impl Processor {
    /// Reads the settings and the tokenizer in a model's folder.
    ///
    /// # Errors
    ///
    /// If a file is missing or malformed, a setting is not supported, neither the folder nor
    /// `options` gives `image_seq_length` or a token that is needed, or the options conflict.
    pub fn load(folder: impl AsRef<Path>, options: &ProcessorOptions) -> Result<Self> {
        let folder = folder.as_ref();
        let settings = pixels::read_settings(folder)?;
        let image_tokens = match options.image_seq_length {
            Some(tokens) => tokens,
            None => settings.get("image_seq_length")?.ok_or_else(|| {
                let message = "missing; give it with image_seq_length (--image-seq-length)";
                settings.locate("image_seq_length", Error::invalid_argument(message))
            })?,
        };
        options.check(image_tokens)?;
        Ok(Self {
            pixels: Pixels::try_new(&settings, options.pass_order)?,
            tokenizer: Tokenizer::load(folder, image_tokens, options)?,
            options: options.clone(),
        })
    }

    /// Processes the batches of one table on the calling thread.
    ///
    /// # Errors
    ///
    /// If a column is missing or of the wrong type, one that passes through has the name of an
    /// output, or a cell is bad under [`OnError::Fail`]. Rows are counted across the batches.
    pub fn process(&self, batches: &[RecordBatch]) -> Result<Processed> {
        let length = self.padded_length(|| {
            (batches.iter()).try_fold(0, |most, batch| Ok(self.longest(batch)?.max(most)))
        })?;
        let mut processed = Processed {
            batches: Vec::new(),
            errors: Vec::new(),
        };
        let mut earlier_rows = 0;
        for batch in batches {
            let locate = |error: Error| error.after_rows(earlier_rows);
            let (batch, errors) = self.process_batch(batch, length).map_err(locate)?;
            processed.errors.extend(errors.into_iter().map(locate));
            earlier_rows += batch.num_rows() as u64;
            processed.batches.push(batch);
        }
        Ok(processed)
    }

    /// The length of every row of tokens, if they are padded.
    pub(crate) fn padded_length(
        &self,
        longest: impl FnOnce() -> Result<usize>,
    ) -> Result<Option<usize>> {
        Ok(match self.options.padding {
            // Without any row, the lists must still have a length that Parquet can store.
            Padding::Longest => Some(longest()?.max(1)),
            Padding::MaxLength => self.options.max_length,
            Padding::None => None,
        })
    }

    /// The most tokens in a row. Bad cells are left for the pass that makes the output.
    pub(crate) fn longest(&self, batch: &RecordBatch) -> Result<usize> {
        let (lenient, mut most) = (self.options.policy.with_on_error(OnError::Null), 0);
        for start in (0..batch.num_rows()).step_by(ROWS_AT_ONCE) {
            let rows = batch.slice(start, ROWS_AT_ONCE.min(batch.num_rows() - start));
            most = most.max(self.encode(&rows, &mut BadCells::new(lenient))?.longest());
        }
        Ok(most)
    }

    /// The positions of the prompts and of the suffixes.
    pub(crate) fn text_columns(&self, schema: &Schema) -> Result<(usize, Option<usize>)> {
        let find = |name: &str| {
            let index = find_column(schema, name)?;
            text::check_column(schema.field(index)).map(|()| index)
        };
        let suffixes = self.options.suffixes.as_deref().map(find);
        Ok((find(&self.options.prompts)?, suffixes.transpose()?))
    }

    fn encode(&self, batch: &RecordBatch, bad: &mut BadCells) -> Result<Rows> {
        let schema = batch.schema_ref();
        let texts = |i| Texts::try_new(schema.field(i), batch.column(i), bad.policy.limits());
        let (prompts, suffixes) = self.text_columns(schema)?;
        let texts = (texts(prompts)?, suffixes.map(texts).transpose()?);
        Rows::encode(&self.tokenizer, &self.options, texts, batch.num_rows(), bad)
    }

    fn passes_through(&self, field: &FieldRef) -> bool {
        let (name, options) = (field.name(), &self.options);
        *name != options.images
            && *name != options.prompts
            && Some(name) != options.suffixes.as_ref()
    }

    /// The schema of the output, for rows of tokens that are padded to `length` or not at all.
    pub(crate) fn schema(&self, input: &Schema, length: Option<usize>) -> Result<SchemaRef> {
        let pixels = self
            .pixels
            .field(input.field(find_column(input, &self.options.images)?))?;
        self.text_columns(input)?;
        let kept = input
            .fields()
            .iter()
            .filter(|field| self.passes_through(field));
        let mut fields = Vec::from_iter(kept.cloned());
        for output in std::iter::once(pixels).chain(text::fields(&self.options, length)) {
            if fields.iter().any(|field| field.name() == output.name()) {
                let error = Error::invalid_argument(
                    "an output has this name; rename the column or leave it out",
                );
                return Err(error.in_column(output.name()));
            }
            fields.push(output.into());
        }
        let schema = Schema::new_with_metadata(fields, input.metadata().clone());
        Ok(Arc::new(drop_stale_metadata(schema, input)))
    }

    /// The output for one batch, and the errors of the cells that became null.
    pub(crate) fn process_batch(
        &self,
        batch: &RecordBatch,
        length: Option<usize>,
    ) -> Result<(RecordBatch, Vec<Error>)> {
        let (input, options) = (batch.schema_ref(), &self.options);
        let schema = self.schema(input, length)?;
        let mut bad = BadCells::new(options.policy);
        let kept = input.fields().iter().zip(batch.columns());
        let kept = kept.filter(|(field, _)| self.passes_through(field));
        let mut columns = Vec::from_iter(kept.map(|(_, column)| column.clone()));
        let rows = self.encode(batch, &mut bad)?;
        let images = find_column(input, &options.images)?;
        let (field, images) = (input.field(images), batch.column(images));
        columns.push(self.pixels.convert(field, images, &mut bad)?);
        columns.extend(rows.to_arrays(&self.tokenizer, options, length)?);
        bad.errors.sort_by_key(Error::row);
        Ok((batch_of(schema, columns, batch.num_rows())?, bad.errors))
    }
}

/// The rows whose tokens are held at once while they are only counted.
pub(crate) const ROWS_AT_ONCE: usize = 256;

fn find_column(schema: &Schema, name: &str) -> Result<usize> {
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
    let mut found = (0..names.len()).filter(|&index| names[index] == name);
    let message = match (found.next(), found.next()) {
        (Some(index), None) => return Ok(index),
        (Some(_), Some(_)) => format!("more than one column is named {name:?}"),
        (None, _) => format!("no column {name:?}; the columns are {names:?}"),
    };
    Err(Error::invalid_argument(message))
}
