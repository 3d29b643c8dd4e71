//! Packing over whole inputs.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use arrow_array::RecordBatchReader;
use arrow_schema::FieldRef;

use super::driver;
use crate::column::nested::holds_match;
use crate::error::{Error, Result};
use crate::io::pickled::sniff::has_telling_name;
use crate::io::{Dataset, DatasetWriter, ReadOptions, SourceReader, WriteOptions, has_data_suffix};
use crate::pack::{JsonOptions, JsonReader, Packer, Restorer, packed_schema};
use crate::unpack::{Loss, PLAN_KEY, Report};

/// Packs `columns` of `input` into `out`, with a `packer` for each thread. The report names
/// what the output does not have of the other columns.
///
/// `progress` is given the count of rows that have just been written, and the errors of their
/// cells that became null.
pub(crate) fn pack_dataset(
    input: &Dataset,
    out: &Path,
    columns: &[String],
    packer: impl Fn() -> Packer,
    writing: &WriteOptions,
    progress: impl FnMut(usize, Vec<Error>) -> Result<()>,
) -> Result<Report> {
    let schema = packed_schema(&input.schema(), columns)?;
    let is_untouched = |field: &FieldRef| !columns.contains(field.name());
    let mut writer = DatasetWriter::for_job(out, input, &schema, &is_untouched, writing)?;
    driver::write(
        &mut writer,
        &mut driver::workers(writing.threads, || Ok(packer()))?,
        |packer, batch, emit| {
            let rows = packer.pack_batch(batch.batch(), columns)?;
            let errors = packer.take_errors().into_iter();
            emit((rows, errors.map(|error| batch.locate(error)).collect()))
        },
        progress,
    )?;
    let report = writer.report().clone();
    writer.finish()?;
    Ok(report)
}

/// Restores the unpacked columns of `input` into `out`, as [`pack_dataset`] packs.
pub(crate) fn restore_dataset(
    input: &Dataset,
    out: &Path,
    restorer: impl Fn() -> Restorer,
    writing: &WriteOptions,
    progress: impl FnMut(usize, Vec<Error>) -> Result<()>,
) -> Result<Report> {
    let has_several_plans = |loss: &Loss<'_>| loss.path().ends_with(PLAN_KEY);
    if let Some(loss) = input.report().losses().find(has_several_plans)
        && restorer().follows_stored_plans()
    {
        let column = loss
            .path()
            .rsplit_once('@')
            .map_or("", |(column, _)| column);
        let message =
            "the files were unpacked by different plans; restore them apart, or pass --plan";
        return Err(Error::invalid_argument(message).in_column(column));
    }
    let mut restorers = driver::workers(writing.threads, || Ok(restorer()))?;
    let first = &restorers[0];
    let schema = first.schema(&input.schema())?;
    let is_untouched =
        |field: &FieldRef| !holds_match(field, &|path, field| first.is_chosen(path, field));
    let mut writer = DatasetWriter::for_job(out, input, &schema, &is_untouched, writing)?;
    driver::write(
        &mut writer,
        &mut restorers,
        |restorer, batch, emit| {
            let rows = restorer.restore(batch.batch())?;
            let errors = restorer.take_errors().into_iter();
            emit((rows, errors.map(|error| batch.locate(error)).collect()))
        },
        progress,
    )?;
    let report = writer.report().clone();
    writer.finish()?;
    Ok(report)
}

/// Opens `path` if it is JSON: a file of that in any storage, a pipe, or stdin if it is `-`.
pub(crate) fn open_json(path: &Path, options: &JsonOptions) -> Result<Option<JsonReader>> {
    // The schema takes a pass of its own, so a pipe is read by way of a temporary file.
    let spooled = |pipe: &mut dyn Read| {
        let mut file = tempfile::tempfile()?;
        io::copy(pipe, &mut file)?;
        JsonReader::try_new(file, options)
    };
    if path == Path::new("-") {
        spooled(&mut io::stdin()).map(Some)
    } else if path
        .metadata()
        .is_ok_and(|found| !found.is_file() && !found.is_dir())
    {
        spooled(&mut File::open(path)?).map(Some)
    } else if has_data_suffix(path) && !path.exists() {
        Ok(None)
    } else {
        // What cannot be opened as one file may be a dataset.
        match ReadOptions::new().storage.open(path, None) {
            Ok(file) if !is_json(path, &file.head(4096)?) => Ok(None),
            Ok(file) if file.is_remote() => spooled(&mut SourceReader::new(&*file)).map(Some),
            Ok(_) => JsonReader::try_new(File::open(path)?, options).map(Some),
            Err(_) => Ok(None),
        }
    }
}

/// Writes the rows of `reader` to `out`. Errors name its input as `name`, and `progress` is as for
/// [`pack_dataset`].
pub(crate) fn pack_json(
    reader: &mut JsonReader,
    name: &Path,
    out: &Path,
    writing: &WriteOptions,
    mut progress: impl FnMut(usize, Vec<Error>) -> Result<()>,
) -> Result<()> {
    let mut writer = DatasetWriter::create(out, &reader.schema(), writing)?;
    while let Some(batch) = reader.next() {
        let batch = batch.map_err(|error| Error::from(error).in_file(name))?;
        writer.write(&batch)?;
        let errors = reader.take_errors().into_iter();
        progress(batch.num_rows(), errors.map(|e| e.in_file(name)).collect())?;
    }
    writer.finish()
}

/// Whether a file starts like JSON or a ZANJ archive, or is named so and does not start like data.
fn is_json(path: &Path, head: &[u8]) -> bool {
    const SUFFIXES: [&str; 5] = ["json", "jsonl", "ndjson", "zanj", "gz"];
    if has_telling_name(path)
        || [&b"PAR1"[..], b"ARROW", b"\xff\xff"]
            .iter()
            .any(|magic| head.starts_with(magic))
    {
        return false;
    }
    let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || !matches!(byte, 1..0x80);
    let suffix = path.extension().unwrap_or_default();
    let first = head.iter().find(|byte| !is_padding(byte));
    matches!(first, Some(b'{' | b'[')) || SUFFIXES.iter().any(|s| suffix.eq_ignore_ascii_case(s))
}
