//! A pickle, joblib or numpy file or a shard, in any compression or archive. The last byte of the
//! input chooses the file's name and the path of its rows.
#![no_main]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;
use arrow_pickle::audit::Auditor;
use arrow_pickle::io::{Dataset, FileSystem, PickleFile, ReadOptions};
use arrow_pickle::pickle::{Encoder, Kind, Value};
use arrow_pickle::{CellPolicy, ErrorKind, OnError};
use arrow_pickle_fuzz::{LIMITS, decoder};

const NAMES: [&str; 4] = ["d/a.pkl", "d/a", "d/a.tar", "d/a.npz"];
const ROWS: [Option<&str>; 4] = [None, Some(""), Some("data"), Some("[0]")];

/// The directory `d`, with one file.
#[derive(Debug)]
struct OneFile(&'static str, Buffer);

impl FileSystem for OneFile {
    fn size(&self, path: &str) -> io::Result<Option<u64>> {
        Ok((path == self.0).then_some(self.1.len() as u64))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let file = (self.0["d/".len()..].to_owned(), self.1.len() as u64);
        Ok(Vec::from_iter((directory == "d").then_some(file)))
    }

    fn read(&self, _: &str, range: Range<u64>) -> io::Result<Buffer> {
        Ok((self.1).slice_with_length(range.start as usize, (range.end - range.start) as usize))
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, file)) = input.split_last() else {
        return;
    };
    let (name, rows) = (
        NAMES[usize::from(choice & 3)],
        ROWS[usize::from(choice >> 2 & 3)],
    );
    let mut options = ReadOptions::new()
        .with_file_system(Arc::new(OneFile(name, file.into())))
        .with_batch_bytes(1 << 12)
        .with_limits(LIMITS);
    // Parquet and IPC have a target of their own.
    if [&b"PAR"[..], b"ARROW", b"\xff\xff"]
        .iter()
        .any(|magic| file.starts_with(magic))
    {
        return;
    }

    let policy = CellPolicy::new()
        .with_limits(LIMITS)
        .with_on_error(OnError::Null);
    let _ = Auditor::new().with_policy(policy).add_path(name, &options);
    let _ = PickleFile::open(name, &options).and_then(|file| file.decode(|_, _| ()));

    if let Some(path) = rows {
        options = options.with_rows(path.parse().unwrap());
    }
    let path = if choice & 16 == 0 { name } else { "d" };
    let Ok(dataset) = Dataset::open(path, &options) else {
        return;
    };
    let batches = dataset.batches().map(|batch| Ok(batch?.into_inner()));
    let batches: arrow_pickle::Result<Vec<RecordBatch>> = batches.collect();
    let Ok(batches) = batches else {
        return;
    };
    for column in batches.iter().flat_map(RecordBatch::columns) {
        column.to_data().validate_full().unwrap();
    }
    let len: usize = batches.iter().map(RecordBatch::num_rows).sum();
    assert_eq!(len as u64, dataset.num_rows());
    if rows.is_none() {
        check_items(file, &batches);
    }
});

/// The rows of a list, which are mostly made without a graph, are the items of its graph.
fn check_items(file: &[u8], batches: &[RecordBatch]) {
    let (mut whole, mut part) = (decoder(), decoder());
    let Ok(graph) = whole.decode(file) else {
        return;
    };
    let is_joblib = file.windows(12).any(|bytes| bytes == b"ArrayWrapper");
    let (Kind::List(items), [], false) = (graph.root().kind(), graph.trailing_bytes(), is_joblib)
    else {
        return;
    };
    let cells = (batches.iter()).flat_map(|batch| batch.column(0).as_binary::<i64>().iter());
    let cells = Vec::from_iter(cells.flatten());
    assert_eq!(cells.len(), items.len());
    for (cell, item) in cells.into_iter().zip(items).take(64) {
        match part.decode(cell) {
            Ok(row) => assert!(row.root() == item || are_equal_once_encoded(row.root(), item)),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Limit, "{error}"),
        }
    }
}

/// Encoding turns Python 2's strings into Python 3's.
fn are_equal_once_encoded(a: Value<'_>, b: Value<'_>) -> bool {
    let [mut first, mut second] = [Vec::new(), Vec::new()];
    Encoder::new().encode(a, &mut first).unwrap();
    Encoder::new().encode(b, &mut second).unwrap();
    decoder().decode(&first).unwrap().root() == decoder().decode(&second).unwrap().root()
}
