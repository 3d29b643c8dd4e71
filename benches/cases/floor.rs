//! What `unpack` would cost if turning cells into columns were free.

use std::ffi::c_long;
use std::fs::File;
use std::hint::black_box;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

#[allow(unsafe_code)]
// SAFETY: this is the signature that C gives `clock`, which has no preconditions.
unsafe extern "C" {
    /// The CPU time of this process, which POSIX counts in microseconds.
    safe fn clock() -> c_long;
}

fn read(path: &str) -> ParquetRecordBatchReader {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap());
    builder.unwrap().build().unwrap()
}

fn timed(job: impl FnOnce()) -> f64 {
    let start = clock();
    job();
    (clock() - start) as f64 / 1e6
}

/// The CPU time that the parquet crate takes to read `input` once, and to write the rows of
/// `unpacked` to `out`. Those rows are read beforehand. They are written with Snappy, once with
/// dictionaries and once without, and the faster counts.
pub(crate) fn cpu_seconds(input: &str, unpacked: &str, out: &str) -> f64 {
    let ready = Vec::from_iter(read(unpacked).map(Result::unwrap));
    let reading = timed(|| read(input).for_each(|batch| drop(black_box(batch.unwrap()))));
    let writing = |dictionaries| {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(dictionaries);
        let (out, schema) = (File::create(out).unwrap(), ready[0].schema());
        timed(|| {
            let mut writer = ArrowWriter::try_new(out, schema, Some(properties.build())).unwrap();
            ready.iter().for_each(|batch| writer.write(batch).unwrap());
            writer.close().unwrap();
        })
    };
    reading + writing(true).min(writing(false))
}
