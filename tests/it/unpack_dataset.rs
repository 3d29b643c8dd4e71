//! Whole datasets on several threads.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{LargeBinaryArray, RecordBatch};
use arrow_pickle::io::{Dataset, Format, ReadOptions, WriteOptions, Writer};
use arrow_pickle::unpack::{
    LossKind, Options, Plan, inspect, read_dataset, summarize_dataset, unpack_dataset,
};
use arrow_pickle::{Error, PickledObjectType};
use arrow_schema::Schema;
use serde_json::{Value as Json, json};
use tempfile::{TempDir, tempdir};

use crate::unpack::{lenient, losses, plan_at};

const THREADS: [usize; 3] = [1, 2, 5];
const FILES: usize = 60;

/// Files are empty, tiny or of many batches.
fn rows_in(file: usize) -> usize {
    [3, 0, 150, 1, 0, 0, 40][file % 7]
}

fn total() -> usize {
    (0..FILES).map(rows_in).sum()
}

/// Each cell is its row's number in the dataset, but for the `bad` rows of files.
fn dataset(bad: &[(usize, usize)]) -> (TempDir, Dataset) {
    let (directory, mut numbers) = (tempdir().unwrap(), 0_i32..);
    let schema = Arc::new(Schema::new(vec![PickledObjectType::field("obj")]));
    for file in 0..FILES {
        let cells = (0..rows_in(file)).zip(&mut numbers).map(|(row, number)| {
            let end = if bad.contains(&(file, row)) {
                b""
            } else {
                &b"."[..]
            };
            [b"J", &number.to_le_bytes()[..], end].concat()
        });
        let cells = Arc::new(LargeBinaryArray::from_iter_values(Vec::from_iter(cells)));
        let path = directory.path().join(format!("{file}.parquet"));
        let mut writer =
            Writer::create(path, Format::Parquet, &schema, &WriteOptions::new()).unwrap();
        writer
            .write(&RecordBatch::try_new(schema.clone(), vec![cells]).unwrap())
            .unwrap();
        writer.finish().unwrap();
    }
    let dataset = Dataset::open(&directory, &ReadOptions::new().with_batch_bytes(64)).unwrap();
    (directory, dataset)
}

fn ints() -> Plan {
    plan_at(&["obj"], json!("int64")).unwrap()
}

fn place(error: &Error) -> (&Path, u64) {
    let name = error.file().unwrap().file_name().unwrap();
    (name.as_ref(), error.row().unwrap())
}

#[test]
fn rows_come_in_order_with_their_file() {
    let (_directory, dataset) = dataset(&[]);
    for threads in THREADS {
        let options = Options::new().with_threads(threads);
        let summary = summarize_dataset(&dataset, &options, |_| Ok(())).unwrap();
        assert_eq!(summary.plan().to_string(), "obj: int64\n");

        let (mut numbers, mut files, mut batches) = (Vec::<i64>::new(), Vec::new(), 0);
        let report = read_dataset(&dataset, &ints(), &options, |file, batch| {
            numbers.extend(batch["obj"].as_primitive::<Int64Type>().values());
            files.resize(numbers.len(), file.index());
            batches += 1;
            Ok(())
        });
        assert!(batches > FILES, "{batches}");
        assert_eq!(numbers, Vec::from_iter(0..total() as i64));
        let expected = (0..FILES).flat_map(|file| vec![file; rows_in(file)]);
        assert_eq!(files, Vec::from_iter(expected));
        assert_eq!(report.unwrap().rows(), total() as u64);
    }
}

#[test]
fn the_error_is_the_first_in_row_order() {
    let (_directory, dataset) = dataset(&[(9, 140), (9, 149), (10, 0), (13, 0)]);
    let first = (Path::new("9.parquet"), 140);
    for threads in THREADS.repeat(3) {
        let strict = Options::new().with_threads(threads);
        let error = summarize_dataset(&dataset, &strict, |_| Ok(())).unwrap_err();
        assert_eq!(place(&error), first);
        let error = read_dataset(&dataset, &ints(), &strict, |_, _| Ok(())).unwrap_err();
        assert_eq!(place(&error), first);

        let tolerant = lenient().with_threads(threads);
        let report = read_dataset(&dataset, &ints(), &tolerant, |_, _| Ok(())).unwrap();
        assert_eq!(place(report.first_error().unwrap()), first);
        assert_eq!(losses(&report), [("obj", LossKind::BadCell, 4)]);
    }
}

#[test]
fn a_file_that_breaks_after_it_was_listed_is_named() {
    let (directory, dataset) = dataset(&[]);
    let broken = directory.path().join("16.parquet");
    std::fs::write(&broken, "PAR1").unwrap();
    for threads in THREADS {
        let options = Options::new().with_threads(threads);
        let error = read_dataset(&dataset, &ints(), &options, |_, _| Ok(())).unwrap_err();
        assert_eq!(error.file(), Some(&*broken));
    }
}

#[test]
fn progress_stops_the_job_early_or_late_and_leaves_no_output() {
    let ((_directory, dataset), out) = (dataset(&[]), tempdir().unwrap());
    for (threads, stop) in THREADS.into_iter().flat_map(|n| [(n, 10), (n, total())]) {
        let (options, mut read) = (Options::new().with_threads(threads), 0);
        let progress = |rows| {
            read += rows;
            match read < stop {
                true => Ok(()),
                false => Err(std::io::Error::other("enough").into()),
            }
        };
        let target = out.path().join("out");
        let done = unpack_dataset(
            &dataset,
            target,
            None,
            &options,
            &WriteOptions::new(),
            progress,
        );
        let error = done.unwrap_err();
        assert_eq!(
            (error.to_string().contains("enough"), error.file()),
            (true, None)
        );
        assert_eq!(out.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn inspection_counts_every_cell_on_any_number_of_threads() {
    let (_directory, dataset) = dataset(&[(2, 7)]);
    for threads in THREADS {
        let inspection = inspect(&dataset, &lenient().with_threads(threads), |_| Ok(())).unwrap();
        let found: Json = serde_json::from_str(&inspection.to_json()).unwrap();
        let good = total() - 1;
        let expected = json!([{
            "column": ["obj"], "cells": total(), "bytes": 6 * good + 5, "nulls": 0, "bad_cells": 1,
            "classes": [{"class": "builtins.int", "cells": good, "bytes": 6 * good}],
            "unpacks_to": "int64",
        }]);
        assert_eq!(found["object_columns"], expected);
        assert_eq!(inspection.plan().to_string(), "obj: int64\n");
    }
}
