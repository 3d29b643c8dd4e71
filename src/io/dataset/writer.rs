//! The output of a job: one file, or a directory that mirrors the input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema};

use super::mirror::Mirror;
use super::{Dataset, DatasetFile};
use crate::column::nested::normalize_schema;
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::io::store::{Sink, Staging, has_data_suffix, is_hidden, normalized};
use crate::io::write::{RowGroup, note_format_losses};
use crate::io::{Encoder, Format, WriteOptions};
use crate::unpack::Report;

/// Writes an output that is told by its name, and that appears whole or not at all.
///
/// A name with the [suffix of a format](Format::from_suffix) is one file. A name such as `out.csv`
/// is refused, and any other is a directory of Parquet files.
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
pub struct DatasetWriter {
    /// The last file started. `None` before the first, and after an error.
    current: Option<Encoder<Sink>>,
    /// The columns of a batch that this file takes, if the output has an input.
    columns: Vec<usize>,
    staging: Staging,
    format: Format,
    /// The files of a directory. There are none if the output is one file.
    names: Vec<PathBuf>,
    mirror: Option<Arc<Mirror>>,
    /// How many of the input's files have been come to.
    started: usize,
    has_failed: bool,
    report: Report,
}

impl DatasetWriter {
    /// Starts an output for rows that come from no dataset. A directory gets one file.
    ///
    /// # Errors
    ///
    /// As for [`Writer::create`](crate::io::Writer::create). Overwriting never replaces a directory that holds anything but
    /// data files and their markers.
    pub fn create(out: impl AsRef<Path>, schema: &Schema, options: &WriteOptions) -> Result<Self> {
        let format = Format::of_output(&normalized(out.as_ref())?)?;
        Self::create_as(out.as_ref(), format, schema, options)
    }

    /// Starts a file of this `format` whatever its name is, or without one a directory.
    pub(in crate::io) fn create_as(
        out: &Path,
        format: Option<Format>,
        schema: &Schema,
        options: &WriteOptions,
    ) -> Result<Self> {
        let mut writer = Self::begin(out, format, options)?;
        writer
            .names
            .extend(format.is_none().then(|| "part-0.parquet".into()));
        note_format_losses(schema, writer.format, &mut writer.report);
        writer.started = 1;
        let encoder = (writer.create_file())
            .and_then(|sink| Encoder::try_new(sink, writer.format, schema, options))
            .map_err(|error| writer.locate(error))?;
        writer.current = Some(encoder);
        Ok(writer)
    }

    /// Starts an output for rows of `schema` that are made from those of `input`.
    ///
    /// A directory gets a file for each file of the input, under the same relative path, and the
    /// input's partition columns stay in the paths. Each file keeps its own metadata. What the
    /// metadata of pandas, Spark or GeoParquet says of a column that has changed is dropped.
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
        let mut writer = Self::for_job(out.as_ref(), input, schema, &|_| false, options)?;
        writer.step(|writer| writer.come_to(0, None))?;
        Ok(writer)
    }

    /// As [`mirror`](Self::mirror), for the job driver. Of the columns that the job leaves
    /// untouched, those that can be copied from Parquet to Parquet are, and the job never sees them.
    pub(crate) fn for_job(
        out: &Path,
        input: &Dataset,
        schema: &Schema,
        is_untouched: &dyn Fn(&FieldRef) -> bool,
        options: &WriteOptions,
    ) -> Result<Self> {
        let format = Format::of_output(&normalized(out)?)?;
        let mut writer = Self::begin(out, format, &options.clone().with_input_dataset(input))?;
        if format.is_none() {
            writer.names = output_names(input.files());
        }
        let schema = drop_stale_metadata(normalize_schema(schema)?, &input.schema());
        let mirror = Mirror::try_new(input, schema, format, is_untouched, options)?;
        writer.report = mirror.losses();
        writer.mirror = Some(mirror.into());
        Ok(writer)
    }

    /// Fails where [`mirror`](Self::mirror) would refuse `out`, for a job to call before long work.
    pub(crate) fn check(out: &Path, input: &Dataset, options: &WriteOptions) -> Result<()> {
        let is_directory = Format::of_output(&normalized(out)?)?.is_none();
        let options = options.clone().with_input_dataset(input);
        options.stage(out, is_directory).map(drop)
    }

    /// How the output is made from its input.
    pub(crate) fn mirrored(&self) -> Arc<Mirror> {
        self.mirror.clone().expect("the output has an input")
    }

    fn begin(out: &Path, format: Option<Format>, options: &WriteOptions) -> Result<Self> {
        Ok(Self {
            current: None,
            columns: Vec::new(),
            staging: options.stage(out, format.is_none())?,
            format: format.unwrap_or(Format::Parquet),
            names: Vec::new(),
            mirror: None,
            started: 0,
            has_failed: false,
            report: Report::default(),
        })
    }

    /// What the output will not have of the types and the metadata of its columns.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Appends rows to the file that is being written.
    ///
    /// # Errors
    ///
    /// As for [`Encoder::write`].
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.step(|writer| writer.encode(batch))
    }

    /// Appends rows that were made from those of `source`. Files must come in the input's order.
    ///
    /// # Errors
    ///
    /// If a later file has been written already, or as for [`Encoder::write`].
    pub fn write_from(&mut self, source: &DatasetFile, batch: &RecordBatch) -> Result<()> {
        self.step(|writer| {
            writer.come_to(source.index, None)?;
            writer.encode(batch)
        })
    }

    /// Appends a row group that a worker has made from rows of the input's file at `index`.
    pub(crate) fn append(&mut self, index: usize, group: RowGroup) -> Result<()> {
        self.step(|writer| {
            writer.come_to(index, Some(&group))?;
            writer.encoder().append(group)
        })
    }

    /// Ends the output and puts it in place.
    ///
    /// # Errors
    ///
    /// As for [`Writer::finish`](crate::io::Writer::finish).
    pub fn finish(mut self) -> Result<()> {
        self.step(|writer| {
            writer.come_to(writer.names.len().max(1) - 1, None)?;
            writer.close()
        })?;
        self.staging.commit()
    }

    /// After one step has failed they all do, so that an output that lacks rows is never finished.
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let done = match self.has_failed {
            true => Err(Error::invalid_argument("an earlier write failed")),
            false => step(self),
        };
        self.has_failed = done.is_err();
        done.map_err(|error| self.locate(error))
    }

    /// Opens the file that takes the rows of the input's file at `index`, which may begin with
    /// `group`. In a directory, that ends the files before it, with or without rows.
    fn come_to(&mut self, index: usize, group: Option<&RowGroup>) -> Result<()> {
        let index = if self.names.is_empty() { 0 } else { index };
        if index + 1 < self.started || index >= self.names.len().max(1) {
            let message = "rows must come in the order of the input's files";
            return Err(Error::invalid_argument(message).in_file(self.staging.name()));
        }
        while self.started <= index {
            self.close()?;
            self.started += 1;
            self.current = Some(match group {
                Some(group) if self.started > index => {
                    Encoder::for_row_group(self.create_file()?, group)?
                }
                _ => self.start_file()?,
            });
        }
        Ok(())
    }

    fn start_file(&mut self) -> Result<Encoder<Sink>> {
        let mirror = self.mirrored();
        let file = mirror.read.files().get(self.started - 1);
        let file = file.ok_or_else(|| Error::invalid_argument("the input has no such file"))?;
        let layout;
        (layout, self.columns) = mirror.plan(file, None)?;
        Encoder::with_layout(self.create_file()?, self.format, &layout, &mirror.options)
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        let Some(width) = self.mirror.as_deref().map(Mirror::width) else {
            return self.encoder().write(batch);
        };
        if batch.num_columns() != width {
            let found = batch.num_columns();
            let message = format_args!("the batch has {found} columns, and the output {width}");
            return Err(Error::mismatch(message));
        }
        let batch = batch.project(&self.columns)?;
        self.encoder().write(&batch)
    }

    fn encoder(&mut self) -> &mut Encoder<Sink> {
        self.current.as_mut().expect("a file is open")
    }

    fn close(&mut self) -> Result<()> {
        (self.current.take()).map_or(Ok(()), |encoder| encoder.finish().map(drop))
    }

    /// The path of the last file started, within a directory.
    fn name(&self) -> Option<&PathBuf> {
        self.names.get(self.started.checked_sub(1)?)
    }

    fn create_file(&self) -> Result<Sink> {
        self.staging
            .create(self.name().map_or(Path::new(""), PathBuf::as_path))
    }

    fn locate(&self, error: Error) -> Error {
        match self.name() {
            Some(name) => error.in_file(self.staging.name().join(name)),
            None => error.in_file(self.staging.name()),
        }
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
