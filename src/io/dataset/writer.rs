//! The output of a job: one file, or a directory that mirrors the input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::{Dataset, DatasetFile};
use crate::column::pandas::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::io::store::{Sink, Staging, has_data_suffix, is_hidden};
use crate::io::{Encoder, Format, WriteOptions, Writer};

/// Writes an output that is told by its name, and that appears whole or not at all.
///
/// A name that ends in `.parquet`, `.arrow` or `.arrows` is one file. Any other is a directory of
/// Parquet files.
///
/// ```
/// use arrow_pickle::io::{Dataset, DatasetWriter, ReadOptions, WriteOptions};
///
/// # let directory = tempfile::tempdir()?;
/// # let out = directory.path().join("out");
/// let input = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
/// let mut writer = DatasetWriter::mirror(&out, &input, &input.schema(), &WriteOptions::new())?;
/// for batch in input.batches() {
///     let batch = batch?;
///     writer.write_from(batch.file(), batch.batch())?;
/// }
/// writer.finish()?;
/// assert!(out.join("year=2023/place=007").is_dir());
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct DatasetWriter(Output);

#[derive(Debug)]
enum Output {
    File(Box<Writer>),
    Directory(Box<Directory>),
}

impl DatasetWriter {
    /// Starts an output for rows that come from no dataset. A directory gets one file.
    ///
    /// # Errors
    ///
    /// As for [`Writer::create`]. Overwriting never replaces a directory that holds anything but
    /// data files and their markers.
    pub fn create(out: impl AsRef<Path>, schema: &Schema, options: &WriteOptions) -> Result<Self> {
        let names = || vec![PathBuf::from("part-0.parquet")];
        Self::new(out.as_ref(), schema, options, names, &[])
    }

    /// Starts an output for rows of `schema` that are made from those of `input`.
    ///
    /// A directory gets a file for each file of the input, under the same relative path, and the
    /// input's partition columns stay in the paths. `pandas` metadata is dropped for the columns
    /// that are not those of the input.
    ///
    /// # Errors
    ///
    /// If `out` is the input, contains it or lies inside it, or as for [`create`](Self::create).
    pub fn mirror(
        out: impl AsRef<Path>,
        input: &Dataset,
        schema: &Schema,
        options: &WriteOptions,
    ) -> Result<Self> {
        let options = sparing(input, options);
        let schema = drop_stale_metadata(schema.clone(), &input.schema());
        let names = || output_names(input.files());
        Self::new(
            out.as_ref(),
            &schema,
            &options,
            names,
            input.partition_columns(),
        )
    }

    /// Fails where [`mirror`](Self::mirror) would refuse `out`, for a job to call before long work.
    pub(crate) fn check(out: &Path, input: &Dataset, options: &WriteOptions) -> Result<()> {
        let directory = Format::from_suffix(out).is_none();
        sparing(input, options).stage(out, directory).map(drop)
    }

    fn new(
        out: &Path,
        schema: &Schema,
        options: &WriteOptions,
        names: impl FnOnce() -> Vec<PathBuf>,
        in_paths: &[String],
    ) -> Result<Self> {
        if let Some(format) = Format::from_suffix(out) {
            let writer = Writer::create(out, format, schema, options)?;
            return Ok(Self(Output::File(writer.into())));
        }
        let columns = 0..schema.fields().len();
        let columns =
            Vec::from_iter(columns.filter(|&i| !in_paths.contains(schema.field(i).name())));
        let mut directory = Directory {
            current: None,
            staging: options.stage(out, true)?,
            names: names(),
            started: 0,
            schema: drop_stale_metadata(schema.project(&columns)?, schema),
            width: schema.fields().len(),
            columns,
            options: options.clone(),
        };
        directory.current = Some(directory.start_next()?);
        Ok(Self(Output::Directory(directory.into())))
    }

    /// Appends rows to the file that is being written.
    ///
    /// # Errors
    ///
    /// As for [`Writer::write`].
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.0 {
            Output::File(writer) => writer.write(batch),
            Output::Directory(directory) => directory.write(directory.started - 1, batch),
        }
    }

    /// Appends rows that were made from those of `source`. Files must come in the input's order.
    ///
    /// # Errors
    ///
    /// If a later file has been written already, or as for [`Writer::write`].
    pub fn write_from(&mut self, source: &DatasetFile, batch: &RecordBatch) -> Result<()> {
        match &mut self.0 {
            Output::File(writer) => writer.write(batch),
            Output::Directory(directory) => directory.write(source.index, batch),
        }
    }

    /// Ends the output and puts it in place.
    ///
    /// # Errors
    ///
    /// As for [`Writer::finish`].
    pub fn finish(self) -> Result<()> {
        match self.0 {
            Output::File(writer) => writer.finish(),
            Output::Directory(mut directory) => {
                let last = directory.encoder_for(directory.names.len() - 1)?;
                directory.close(last)?;
                directory.staging.commit()
            }
        }
    }
}

/// `options`, which now refuse an output that would harm `input`.
pub(crate) fn sparing(input: &Dataset, options: &WriteOptions) -> WriteOptions {
    let files = input.files().iter().map(|file| &file.path);
    let inputs = input.0.directories.iter().chain(files);
    inputs.fold(options.clone(), WriteOptions::with_input)
}

#[derive(Debug)]
struct Directory {
    /// The last file started. `None` after an error, so that the output cannot be finished.
    current: Option<Encoder<Sink>>,
    staging: Staging,
    names: Vec<PathBuf>,
    started: usize,
    /// The schema of the files, which have `columns` out of a batch's `width`.
    schema: Schema,
    columns: Vec<usize>,
    width: usize,
    options: WriteOptions,
}

impl Directory {
    fn write(&mut self, file: usize, batch: &RecordBatch) -> Result<()> {
        let mut encoder = self.encoder_for(file)?;
        let (found, width) = (batch.num_columns(), self.width);
        if found != width {
            let message = format_args!("the batch has {found} columns, and the output {width}");
            return Err(self.locate(Error::mismatch(message)));
        }
        let written = encoder.write(&batch.project(&self.columns)?);
        written.map_err(|error| self.locate(error))?;
        self.current = Some(encoder);
        Ok(())
    }

    /// Takes the encoder of `file`, after ending the files before it, with or without rows.
    fn encoder_for(&mut self, file: usize) -> Result<Encoder<Sink>> {
        let refuse = |why| Error::invalid_argument(why).in_file(self.staging.name());
        let mut encoder = (self.current.take()).ok_or_else(|| refuse("an earlier write failed"))?;
        if !(self.started - 1..self.names.len()).contains(&file) {
            return Err(refuse("rows must come in the order of the input's files"));
        }
        while self.started <= file {
            self.close(encoder)?;
            encoder = self.start_next()?;
        }
        Ok(encoder)
    }

    fn start_next(&mut self) -> Result<Encoder<Sink>> {
        self.started += 1;
        self.staging
            .create(&self.names[self.started - 1])
            .and_then(|sink| Encoder::try_new(sink, Format::Parquet, &self.schema, &self.options))
            .map_err(|error| self.locate(error))
    }

    fn close(&self, encoder: Encoder<Sink>) -> Result<()> {
        let closed = encoder.finish().map(drop);
        closed.map_err(|error| self.locate(error))
    }

    fn locate(&self, error: Error) -> Error {
        error.in_file(self.staging.name().join(&self.names[self.started - 1]))
    }
}

/// A distinct `.parquet` name for each file, that dataset readers will not pass over.
fn output_names(files: &[DatasetFile]) -> Vec<PathBuf> {
    let mut taken = HashSet::new();
    let name = |file: &DatasetFile| {
        let mut name = file.relative.clone();
        if is_hidden(&name) {
            name.set_file_name("part-0");
        }
        match has_data_suffix(&name) {
            true => name.set_extension("parquet"),
            false => name.add_extension("parquet"),
        };
        while !taken.insert(name.clone()) {
            name.set_extension(format!("{}.parquet", file.index));
        }
        name
    };
    files.iter().map(name).collect()
}

/// Copies a dataset to `out`, a file or a directory as for [`DatasetWriter`]. Cells stay byte for
/// byte. `progress` is given the row count of each batch once it is written, and can stop the job
/// with an error.
///
/// ```
/// use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions, convert};
///
/// # let directory = tempfile::tempdir()?;
/// # let out = directory.path().join("all.arrow");
/// let input = Dataset::open("tests/data/corpus/ray/many_files", &ReadOptions::new())?;
/// convert(&input, &out, &WriteOptions::new(), |_rows| Ok(()))?;
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If reading fails, or as for [`DatasetWriter::mirror`]. There is no output then.
pub fn convert(
    input: &Dataset,
    out: impl AsRef<Path>,
    options: &WriteOptions,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let mut writer = DatasetWriter::mirror(out, input, &input.schema(), options)?;
    for batch in input.batches() {
        let batch = batch?;
        writer.write_from(batch.file(), batch.batch())?;
        progress(batch.batch().num_rows())?;
    }
    writer.finish()
}
