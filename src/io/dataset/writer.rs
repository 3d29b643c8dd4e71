//! The output of a job: one file, or a directory that mirrors the input.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema, SchemaRef};

use super::mirror::Mirror;
use super::{Dataset, DatasetFile};
use crate::column::nested::{batch_of, normalize_schema};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::{Error, Result};
use crate::io::store::{Sink, Staging, has_data_suffix, is_hidden, normalized};
use crate::io::write::note_format_losses;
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
    current: Option<OpenOutput>,
    staging: Staging,
    format: Format,
    /// The files of a directory. There are none if the output is one file.
    names: Vec<PathBuf>,
    mirror: Option<Mirror>,
    /// How many of the input's files have been come to.
    started: usize,
    has_failed: bool,
    options: WriteOptions,
    report: Report,
}

#[derive(Debug)]
struct OpenOutput {
    encoder: Encoder<Sink>,
    /// The columns of a batch that the file takes, and their schema there.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl DatasetWriter {
    /// Starts an output for rows that come from no dataset. A directory gets one file.
    ///
    /// # Errors
    ///
    /// As for [`Writer::create`](crate::io::Writer::create). Overwriting never replaces a directory that holds anything but
    /// data files and their markers.
    pub fn create(out: impl AsRef<Path>, schema: &Schema, options: &WriteOptions) -> Result<Self> {
        let mut writer = Self::begin(out.as_ref(), options, || vec!["part-0.parquet".into()])?;
        note_format_losses(schema, writer.format, &mut writer.report);
        writer.started = 1;
        let encoder = (writer.create_file())
            .and_then(|sink| Encoder::try_new(sink, writer.format, schema, options))
            .map_err(|error| writer.locate(error))?;
        writer.current = Some(OpenOutput {
            encoder,
            columns: (0..schema.fields().len()).collect(),
            schema: schema.clone().into(),
        });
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
        let mut writer = Self::of_input(out.as_ref(), input, schema, &|_| false, options)?;
        writer.step(|writer| writer.come_to(0))?;
        Ok(writer)
    }

    /// As [`mirror`](Self::mirror), for a job that leaves some columns as they are. Those that can
    /// be copied from Parquet to Parquet are, and the job reads the dataset that this gives, which
    /// has the others. It must write a row for each row of that, with the columns not copied.
    pub(crate) fn copying(
        out: &Path,
        input: &Dataset,
        schema: &Schema,
        is_untouched: &dyn Fn(&FieldRef) -> bool,
        options: &WriteOptions,
    ) -> Result<(Self, Dataset)> {
        let may_copy = |field: &FieldRef| options.row_group_bytes.is_none() && is_untouched(field);
        let mut writer = Self::of_input(out, input, schema, &may_copy, options)?;
        let mirror = writer.mirror.as_mut().expect("there is an input");
        mirror.share_open_files();
        let read = mirror.read.clone();
        Ok((writer, read))
    }

    /// Fails where [`mirror`](Self::mirror) would refuse `out`, for a job to call before long work.
    pub(crate) fn check(out: &Path, input: &Dataset, options: &WriteOptions) -> Result<()> {
        Self::begin(out, &sparing(input, options), Vec::new).map(drop)
    }

    fn of_input(
        out: &Path,
        input: &Dataset,
        schema: &Schema,
        may_copy: &dyn Fn(&FieldRef) -> bool,
        options: &WriteOptions,
    ) -> Result<Self> {
        let mut writer = Self::begin(out, &sparing(input, options), || {
            output_names(input.files())
        })?;
        let schema = drop_stale_metadata(normalize_schema(schema)?, &input.schema());
        let file_format = Some(writer.format).filter(|_| writer.names.is_empty());
        let mirror = Mirror::try_new(input, schema, file_format, may_copy)?;
        writer.report = mirror.losses(writer.format);
        writer.mirror = Some(mirror);
        Ok(writer)
    }

    fn begin(out: &Path, options: &WriteOptions, names: impl Fn() -> Vec<PathBuf>) -> Result<Self> {
        let out = &*normalized(out)?;
        let format = Format::of_output(out)?;
        Ok(Self {
            current: None,
            staging: options.stage(out, format.is_none())?,
            format: format.unwrap_or(Format::Parquet),
            names: if format.is_none() {
                names()
            } else {
                Vec::new()
            },
            mirror: None,
            started: 0,
            has_failed: false,
            options: options.clone(),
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
        self.step(|writer| writer.append(batch))
    }

    /// Appends rows that were made from those of `source`. Files must come in the input's order.
    ///
    /// # Errors
    ///
    /// If a later file has been written already, or as for [`Encoder::write`].
    pub fn write_from(&mut self, source: &DatasetFile, batch: &RecordBatch) -> Result<()> {
        self.step(|writer| {
            writer.come_to(source.index)?;
            writer.append(batch)
        })
    }

    /// Ends the output and puts it in place.
    ///
    /// # Errors
    ///
    /// As for [`Writer::finish`](crate::io::Writer::finish).
    pub fn finish(mut self) -> Result<()> {
        self.step(|writer| {
            if writer.current.is_none() || !writer.names.is_empty() {
                writer.come_to(writer.names.len().max(1) - 1)?;
            }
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

    /// Goes on to the rows of the input's file at `index`. In a directory, that ends the files
    /// before it, with or without rows.
    fn come_to(&mut self, index: usize) -> Result<()> {
        let is_directory = !self.names.is_empty();
        let copies = self.mirror.as_ref().is_some_and(Mirror::copies);
        if self.current.is_some() && !is_directory && !copies {
            return Ok(());
        }
        if index + 1 < self.started || (is_directory && index >= self.names.len()) {
            let message = "rows must come in the order of the input's files";
            return Err(Error::invalid_argument(message).in_file(self.staging.name()));
        }
        while self.started <= index {
            if is_directory {
                self.close()?;
            }
            self.started += 1;
            self.start_input()?;
        }
        Ok(())
    }

    fn start_input(&mut self) -> Result<()> {
        let mirror = self
            .mirror
            .as_ref()
            .expect("only a mirror has several files");
        let file = mirror.read.files().get(self.started - 1);
        let file = file.ok_or_else(|| Error::invalid_argument("the input has no such file"))?;
        let opened = mirror.needs_files().then(|| mirror.read.opened(file));
        let opened = opened.transpose()?;
        let output = match self.current.take() {
            Some(output) => output,
            None => {
                let (plan, sink) = (mirror.plan(file, opened.as_ref())?, self.create_file()?);
                let (schema, layout) = (plan.batch_schema, plan.layout);
                OpenOutput {
                    encoder: Encoder::with_layout(
                        sink,
                        self.format,
                        &schema,
                        &layout,
                        &self.options,
                    )?,
                    columns: plan.columns,
                    schema: schema.into(),
                }
            }
        };
        let output = self.current.insert(output);
        if let Some(copied) = opened.and_then(|opened| mirror.copied_file(file, &opened)) {
            output.encoder.copy_from(copied);
        }
        Ok(())
    }

    fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        let output = self.current.as_mut().expect("a file has been started");
        let width = (self.mirror.as_ref()).map_or(output.columns.len(), Mirror::width);
        if batch.num_columns() != width {
            let found = batch.num_columns();
            let message = format_args!("the batch has {found} columns, and the output {width}");
            return Err(Error::mismatch(message));
        }
        let mut batch = batch.project(&output.columns)?;
        if self.mirror.as_ref().is_some_and(Mirror::copies) {
            // The job has not seen the copied columns, and may have reused one of their names.
            batch = batch_of(
                output.schema.clone(),
                batch.columns().to_vec(),
                batch.num_rows(),
            )?;
        }
        output.encoder.write(&batch)
    }

    fn close(&mut self) -> Result<()> {
        (self.current.take()).map_or(Ok(()), |output| output.encoder.finish().map(drop))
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

/// `options`, which now refuse an output that would harm `input`.
pub(crate) fn sparing(input: &Dataset, options: &WriteOptions) -> WriteOptions {
    let files = input.files().iter().map(|file| &file.path);
    let inputs = input.0.directories.iter().chain(files);
    inputs.fold(options.clone(), WriteOptions::with_input)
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
/// with an error. The report names the types and the metadata that the output does not have.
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
) -> Result<Report> {
    let (out, schema) = (out.as_ref(), input.schema());
    let (mut writer, read) = DatasetWriter::copying(out, input, &schema, &|_| true, options)?;
    for batch in read.batches() {
        let batch = batch?;
        writer.write_from(batch.file(), batch.batch())?;
        progress(batch.batch().num_rows())?;
    }
    let report = writer.report().clone();
    writer.finish()?;
    Ok(report)
}
