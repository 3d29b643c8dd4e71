//! Datasets in a caller's file system, and datasets that are shared out.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_pickle::ErrorKind;
use arrow_pickle::io::{
    Compression, Dataset, Encoder, FileSystem, Format, Listing, ReadOptions, WriteOptions,
};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

const CORPUS: &str = "tests/data/corpus/ray";

/// Files in memory, and the length of each read. Reads fail once there have been `lasts`.
#[derive(Debug, Default)]
struct Memory {
    files: BTreeMap<String, Buffer>,
    reads: Mutex<Vec<u64>>,
    lasts: Option<usize>,
}

impl FileSystem for Memory {
    fn size(&self, path: &str) -> io::Result<Option<u64>> {
        Ok(self.files.get(path).map(|file| file.len() as u64))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let below = self.files.iter().filter_map(|(path, file)| {
            let relative = path.strip_prefix(directory)?.strip_prefix('/')?;
            Some((relative.to_owned(), file.len() as u64))
        });
        Ok(below.collect())
    }

    fn read(&self, path: &str, range: Range<u64>) -> io::Result<Buffer> {
        let mut reads = self.reads.lock().unwrap();
        if Some(reads.len()) == self.lasts {
            return Err(io::Error::other("the line went dead"));
        }
        reads.push(range.end - range.start);
        let bytes = &self.files[path][range.start as usize..range.end as usize];
        Ok(bytes.to_vec().into())
    }
}

fn memory<const N: usize>(files: [(&str, Vec<u8>); N]) -> Memory {
    Memory {
        files: files.map(|(name, file)| (name.into(), file.into())).into(),
        ..Memory::default()
    }
}

fn through(memory: &Arc<Memory>) -> ReadOptions {
    ReadOptions::new().with_file_system(memory.clone())
}

/// The files under `directory`, by their paths.
pub(crate) fn files_under(directory: &Path) -> Vec<(String, Vec<u8>)> {
    let paths = directory.read_dir().unwrap().map(|e| e.unwrap().path());
    let files = paths.flat_map(|path| match std::fs::read(&path) {
        Ok(bytes) => vec![(path.to_str().unwrap().replace('\\', "/"), bytes)],
        Err(_) => files_under(&path),
    });
    files.collect()
}

pub(crate) fn rows(dataset: &Dataset) -> RecordBatch {
    let batches: Result<Vec<_>, _> = dataset.reader().collect();
    concat_batches(&dataset.schema(), &batches.unwrap()).unwrap()
}

fn cases() -> impl Iterator<Item = String> {
    let names = Path::new(CORPUS).read_dir().unwrap();
    let names = names.map(|entry| entry.unwrap().file_name());
    let cases = names.map(|name| format!("{CORPUS}/{}", name.display()));
    cases.filter(|case| Path::new(case).is_dir())
}

/// An id and a cell of `width` bytes in each row.
pub(crate) fn wide(count: usize, width: usize) -> RecordBatch {
    let cells = (0..count).map(|row| (row as u32).to_le_bytes().repeat(width / 4));
    let cells: ArrayRef = Arc::new(BinaryArray::from_iter_values(cells));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..count as i64));
    RecordBatch::try_from_iter([("id", ids), ("cell", cells)]).unwrap()
}

fn parquet(batch: &RecordBatch, group_rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_write_batch_size(16)
        .set_data_page_size_limit(16 << 10)
        .set_max_row_group_row_count(Some(group_rows));
    let writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()));
    let mut writer = writer.unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn ipc(batch: &RecordBatch, format: Format, batch_rows: usize) -> Vec<u8> {
    let options = WriteOptions::new().with_compression(Compression::None);
    let mut encoder = Encoder::try_new(Vec::new(), format, &batch.schema(), &options).unwrap();
    for start in (0..batch.num_rows()).step_by(batch_rows) {
        encoder.write(&batch.slice(start, batch_rows)).unwrap();
    }
    encoder.finish().unwrap()
}

#[test]
fn the_corpus_reads_as_it_does_from_disk() {
    let files = files_under(Path::new(CORPUS)).into_iter();
    let memory = Arc::new(Memory {
        files: files.map(|(name, file)| (name, file.into())).collect(),
        ..Memory::default()
    });
    for path in cases().chain([format!("{CORPUS}/partitioned/year=*/place=0*")]) {
        let read = |options| {
            let dataset = Dataset::open(&path, &options).map_err(|error| error.to_string());
            dataset.map(|dataset| rows(&dataset))
        };
        assert_eq!(read(through(&memory)), read(ReadOptions::new()), "{path}");
    }
}

#[test]
fn thousands_of_pages_and_batches_cost_few_requests() {
    let batch = wide(40_000, 1000);
    for (file, most) in [
        (parquet(&batch, 40_000), 12),
        (parquet(&batch, 100), 14),
        (ipc(&batch, Format::IpcFile, 100), 36),
        (ipc(&batch, Format::IpcFile, 40_000), 24),
        (ipc(&batch, Format::IpcStream, 100), 28),
    ] {
        let memory = Arc::new(memory([("data", file)]));
        assert!(rows(&Dataset::open("data", &through(&memory)).unwrap()) == batch);
        let reads = memory.reads.lock().unwrap();
        assert!(reads.len() <= most, "{reads:?}");
    }
}

#[test]
fn columns_that_are_not_read_are_not_fetched() {
    let batch = wide(20_000, 1000);
    let memory = Arc::new(memory([("data", parquet(&batch, 5000))]));
    let dataset = Dataset::open("data", &through(&memory).with_columns(["id"])).unwrap();
    assert_eq!(rows(&dataset), batch.project(&[0]).unwrap());
    assert!(memory.reads.lock().unwrap().iter().sum::<u64>() < 1 << 20);
}

#[test]
fn a_failed_read_is_an_io_error_that_names_the_file() {
    let file = parquet(&wide(20_000, 1000), 20_000);
    for lasts in (0..7).map(Some) {
        let memory = memory([("d/a.parquet", file.clone())]);
        let options = through(&Arc::new(Memory { lasts, ..memory }));
        let read = |dataset: Dataset| dataset.batches().try_for_each(|batch| batch.map(drop));
        let error = Dataset::open("d", &options).and_then(read).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io, "{error}");
        assert_eq!(error.file(), Some(Path::new("d/a.parquet")));
        assert!(error.to_string().contains("the line went dead"), "{error}");
    }
}

#[test]
fn listing_passes_over_strays_and_opens_no_data_file() {
    let memory = Arc::new(memory([
        ("d", vec![]),
        ("d/_SUCCESS", vec![]),
        ("d/_temporary/a.parquet", vec![1]),
        ("d/sub.parquet", vec![]),
        ("d/sub.parquet/x-10.parquet", vec![1]),
        ("d/sub.parquet/x-2.parquet", vec![1]),
    ]));
    let listing = Listing::find("d", &through(&memory)).unwrap();
    let expected = ["sub.parquet/x-2.parquet", "sub.parquet/x-10.parquet"];
    assert_eq!(listing.files(), expected.map(Path::new));
    assert!(memory.reads.lock().unwrap().is_empty());
}

#[test]
fn parts_of_a_dataset_give_what_the_whole_gives() {
    let options = ReadOptions::new();
    for case in cases() {
        let Ok(dataset) = Dataset::open(&case, &options) else {
            continue;
        };
        let whole = Listing::find(&case, &options).unwrap();
        for size in [1, 2, 5] {
            let parts = whole.files().chunks(size);
            let parts = Vec::from_iter(parts.map(|files| Listing::new(whole.root(), files)));
            let schemas = Vec::from_iter(parts.iter().map(|p| p.read_schema(&options).unwrap()));
            let schema = whole.merge_schemas(&schemas, &options).unwrap();
            assert_eq!(schema, dataset.schema(), "{case}");
            let read = |part: &Listing| rows(&part.open_as(schema.clone(), &options).unwrap());
            let batches = Vec::from_iter(parts.iter().map(read));
            assert_eq!(concat_batches(&schema, &batches).unwrap(), rows(&dataset));
        }
    }
}

#[test]
fn a_schema_that_would_lose_values_is_refused() {
    let options = ReadOptions::new();
    let listing = Listing::find(format!("{CORPUS}/type_drift"), &options).unwrap();
    let schema = Schema::new(vec![Field::new("obj", DataType::Int64, true)]);
    let error = listing.open_as(schema.into(), &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_eq!(error.column(), Some("obj"));
}

#[test]
fn an_unknown_scheme_is_not_taken_for_a_directory() {
    let error = Dataset::open("hdfs://bucket/data", &ReadOptions::new()).unwrap_err();
    assert!(error.to_string().contains("hdfs:// is not supported"));
    let input = Dataset::open(format!("{CORPUS}/type_drift"), &ReadOptions::new()).unwrap();
    let written = arrow_pickle::io::convert(
        &input,
        "hdfs://bucket/out",
        &WriteOptions::new(),
        |_| Ok(()),
    );
    assert_eq!(written.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[cfg(not(feature = "object-store"))]
#[test]
fn a_build_without_s3_says_how_to_get_it() {
    let error = Dataset::open("s3://bucket/data", &ReadOptions::new()).unwrap_err();
    assert!(error.to_string().contains("--features object-store"));
}
