//! Directories and globs, read as one table and written back.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::{Int64Builder, MapBuilder, MapFieldNames, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::*;
use arrow_pickle::io::{
    Dataset, DatasetWriter, Format, ReadOptions, Reader, WriteOptions, Writer, convert,
};
use arrow_pickle::{ErrorKind, Result};
use arrow_schema::{DataType, Field};
use tempfile::tempdir;

use crate::io::{corpus_file, whole};
use crate::support::data;

fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    Dataset::open(path, &ReadOptions::new())
}

fn write(path: impl AsRef<Path>, batch: &RecordBatch) {
    let format = Format::from_suffix(&path).unwrap_or(Format::Parquet);
    let mut writer = Writer::create(path, format, &batch.schema(), &WriteOptions::new()).unwrap();
    writer.write(batch).unwrap();
    writer.finish().unwrap();
}

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn ints<const N: usize>(values: [i64; N]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

/// A directory with a file of one row for each name. The row's `id` is the name's position.
fn directory_of(names: &[&str]) -> tempfile::TempDir {
    let directory = tempdir().unwrap();
    for (id, name) in names.iter().enumerate() {
        write(
            directory.path().join(name),
            &table([("id", ints([id as i64]))]),
        );
    }
    directory
}

fn names(dataset: &Dataset) -> Vec<&str> {
    let files = dataset.files().iter();
    files
        .map(|file| file.relative_path().to_str().unwrap())
        .collect()
}

fn shown(array: &ArrayRef) -> Vec<String> {
    let options = arrow_cast::display::FormatOptions::new().with_null("null");
    let formatter = arrow_cast::display::ArrayFormatter::try_new(array, &options).unwrap();
    (0..array.len())
        .map(|row| formatter.value(row).to_string())
        .collect()
}

#[test]
fn files_come_in_natural_order() {
    let dataset = open(data("corpus/ray/many_files")).unwrap();
    let ids = whole(dataset.reader())["id"]
        .as_primitive::<Int64Type>()
        .clone();
    assert_eq!(dataset.files().len(), 12);
    assert_eq!(
        ids,
        Int64Array::from_iter_values(0..dataset.num_rows() as i64)
    );
}

#[test]
fn partitions_become_columns() {
    let options = ReadOptions::new().with_columns(["place", "id", "year"]);
    let batch = whole(
        Dataset::open(data("corpus/ray/partitioned"), &options)
            .unwrap()
            .reader(),
    );
    assert_eq!(shown(&batch["id"]), ["3", "2", "1", "0", "5", "4"]);
    let places = ["007", "null", "a b/c=é", "paris", "a b/c=é", "paris"];
    assert_eq!(shown(&batch["place"]), places);
    assert_eq!(&batch["year"], &ints([2023, 2023, 2023, 2023, 2024, 2024]));
}

#[test]
fn partitions_are_ints_only_if_all_are_canonical() {
    let directory = directory_of(&[
        "_a=-1/b=1/c=1/d=%FF/id=9/x.parquet",
        "_a=2/b=007/c=+1/x.parquet",
        "x.parquet",
    ]);
    let dataset = open(&directory).unwrap();
    assert_eq!(dataset.partition_columns(), ["_a", "b", "c", "d"]);
    let batch = whole(dataset.reader());
    assert_eq!(batch["_a"].data_type(), &DataType::Int64);
    assert_eq!(shown(&batch["b"]), ["1", "007", "null"]);
    assert_eq!(shown(&batch["c"]), ["1", "+1", "null"]);
    assert_eq!(shown(&batch["d"]), ["%FF", "null", "null"]);
    assert_eq!(shown(&batch["id"]), ["0", "1", "2"]);
}

#[test]
fn strays_are_ignored_and_broken_data_files_are_named() {
    let directory = directory_of(&[
        "a.parquet",
        "b.arrows",
        "part-0",
        ".c.parquet",
        "_temporary/d.parquet",
        "a.parquet.bak",
    ]);
    for stray in ["_SUCCESS", "README", "expected.txt", "a.parquet.crc"] {
        fs::write(directory.path().join(stray), "text").unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(".", directory.path().join("loop")).unwrap();
    assert_eq!(
        names(&open(&directory).unwrap()),
        ["a.parquet", "b.arrows", "part-0"]
    );
    for (name, content) in [
        ("e.parquet", ""),
        ("e.arrow", "text"),
        ("part-1", "PAR1 and"),
    ] {
        let path = directory.path().join(name);
        fs::write(&path, content).unwrap();
        assert_eq!(open(&directory).unwrap_err().file(), Some(&*path));
        fs::remove_file(path).unwrap();
    }
    assert!(open(tempdir().unwrap()).is_err());
    assert_eq!(
        open(directory.path().join("absent")).unwrap_err().kind(),
        ErrorKind::Io
    );
}

#[cfg(unix)]
#[test]
fn a_link_to_a_directory_above_the_dataset_repeats_no_file() {
    let directory = directory_of(&["in/a.parquet"]);
    std::os::unix::fs::symlink("..", directory.path().join("in/up")).unwrap();
    assert_eq!(
        names(&open(directory.path().join("in")).unwrap()),
        ["a.parquet"]
    );
}

#[test]
fn globs_match_files_and_directories() {
    let all = [
        "[x]/d.parquet",
        "a.parquet",
        "k=1/b.parquet",
        "k=2/deep/c.arrow",
    ];
    let directory = directory_of(&all);
    let matched = |glob| open(directory.path().join(glob)).unwrap();
    assert_eq!(names(&matched("*.parquet")), ["a.parquet"]);
    assert_eq!(names(&matched("**/*.parquet")), all[..3]);
    assert_eq!(names(&matched("k=*")), all[2..]);
    assert_eq!(names(&matched("k=?/*/c.*")), all[3..]);
    assert_eq!(names(&matched("[x]/*")), ["d.parquet"]);
    assert_eq!(matched("k=*").partition_columns(), ["k"]);
    assert!(open(directory.path().join("*.csv")).is_err());
}

#[test]
fn batches_know_their_file_and_row() {
    let path = corpus_file("row_groups");
    let dataset = Dataset::open(&path, &ReadOptions::new().with_batch_bytes(1)).unwrap();
    assert_eq!(dataset.num_bytes(), fs::metadata(&path).unwrap().len());
    let batches = std::thread::scope(|s| s.spawn(|| Vec::from_iter(dataset.batches())).join());
    let batches = batches.unwrap();
    assert_eq!(batches.len() as u64, dataset.num_rows());
    for (row, batch) in batches.into_iter().enumerate() {
        let batch = batch.unwrap();
        assert_eq!(
            (batch.file().path(), batch.first_row()),
            (&*path, row as u64)
        );
    }
}

#[test]
fn layouts_order_and_absence_are_unified() {
    let map = |key: &str, value| {
        let names = MapFieldNames {
            entry: format!("{key}_value"),
            key: key.into(),
            value: format!("{key}_v"),
        };
        let mut map = MapBuilder::new(Some(names), StringBuilder::new(), Int64Builder::new());
        map.keys().append_value(key);
        map.values().append_value(value);
        map.append(true).unwrap();
        Arc::new(map.finish()) as ArrayRef
    };
    let record = |batch| Arc::new(StructArray::from(batch)) as ArrayRef;
    let list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), None])]);
    let element = Arc::new(Field::new("element", DataType::Int64, false));
    let offsets = arrow_buffer::OffsetBuffer::from_lengths([1]);
    let large = LargeListArray::new(element, offsets, ints([2]), None);
    let directory = tempdir().unwrap();
    let files = [
        table([
            ("text", Arc::new(StringArray::from(vec!["a"]))),
            ("list", Arc::new(list)),
            ("late", Arc::new(NullArray::new(1))),
            ("s", record(table([("x", ints([1])), ("y", ints([2]))]))),
            ("map", map("k", 1)),
        ]),
        table([
            ("map", map("keys", 2)),
            ("s", record(table([("z", ints([3])), ("x", ints([4]))]))),
            ("late", ints([5])),
            ("list", Arc::new(large)),
            ("text", Arc::new(StringViewArray::from(vec!["b"]))),
        ]),
        table([
            (
                "text",
                Arc::new(DictionaryArray::<Int8Type>::from_iter(["c"])),
            ),
            ("new", ints([6])),
        ]),
    ];
    for (index, batch) in files.iter().enumerate() {
        write(directory.path().join(format!("{index}.arrow")), batch);
    }
    let batch = whole(open(&directory).unwrap().reader());
    let expected = [
        ["a", "b", "c"],
        ["[1, null]", "[2]", "null"],
        ["null", "5", "null"],
        ["{x: 1, y: 2, z: null}", "{x: 4, y: null, z: 3}", "null"],
        ["{k: 1}", "{keys: 2}", "null"],
        ["null", "null", "6"],
    ];
    assert_eq!(Vec::from_iter(batch.columns().iter().map(shown)), expected);
}

#[test]
fn other_disagreements_give_json() {
    let directory = directory_of(&["0.parquet"]);
    let path = directory.path().join("1.parquet");
    write(
        &path,
        &table([
            ("id", Arc::new(StringArray::from(vec!["a"]))),
            ("n", ints([1])),
        ]),
    );
    let schema = open(&directory).unwrap().schema();
    assert_eq!(schema.field(0).extension_type_name(), Some("arrow.json"));
    let dataset = Dataset::open(&directory, &ReadOptions::new().with_columns(["n"])).unwrap();
    assert_eq!(shown(&whole(dataset.reader())["n"]), ["null", "1"]);
}

#[test]
fn pandas_metadata_lasts_only_while_it_is_true() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("in.parquet");
    let mut batch = table([
        ("a", ints([1])),
        ("b", Arc::new(BinaryArray::from(vec![&b"N."[..]]))),
    ]);
    batch
        .schema_metadata_mut()
        .extend([("pandas", "{}"), ("mine", "kept")]);
    write(&path, &batch);
    let all = ReadOptions::new;
    for (options, count) in [
        (all(), 2),
        (all().with_columns(["b"]), 1),
        (all().with_pickled(["b"]), 1),
    ] {
        let dataset = Dataset::open(&path, &options).unwrap();
        for schema in [
            dataset.schema(),
            Reader::open(&path, &options).unwrap().schema(),
        ] {
            assert_eq!(
                (schema.metadata().len(), &*schema.metadata()["mine"]),
                (count, "kept")
            );
        }
    }
}

#[test]
fn a_directory_mirrors_the_input() {
    let input = open(data("corpus/ray/partitioned")).unwrap();
    let directory = tempdir().unwrap();
    for name in ["out", "out.parquet", "out.arrow", "out.arrows"] {
        let (out, mut rows) = (directory.path().join(name), 0);
        convert(&input, &out, &WriteOptions::new(), |more| {
            rows += more;
            Ok(())
        })
        .unwrap();
        assert_eq!(rows, 6);
        assert_eq!(whole(open(&out).unwrap().reader()), whole(input.reader()));
    }
    let output = open(directory.path().join("out")).unwrap();
    assert_eq!(names(&output), names(&input));
    assert_eq!(
        open(output.files()[0].path())
            .unwrap()
            .schema()
            .fields()
            .len(),
        2
    );
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 4);
}

#[test]
fn mirrored_names_are_distinct_and_files_without_rows_are_kept() {
    let (input, out) = (
        directory_of(&["a.arrow", "a.parquet", "b"]),
        tempdir().unwrap(),
    );
    let input = open(&input).unwrap();
    let options = WriteOptions::new();
    let mut writer = DatasetWriter::mirror(&out, &input, &input.schema(), &options).unwrap();
    writer
        .write_from(&input.files()[1], &table([("id", ints([7]))]))
        .unwrap();
    writer.finish().unwrap();
    let output = open(&out).unwrap();
    assert_eq!(names(&output), ["a.1.parquet", "a.parquet", "b.parquet"]);
    assert_eq!(&whole(output.reader())["id"], &ints([7]));
}

#[test]
fn the_input_is_never_harmed() {
    let directory = directory_of(&["in/a.parquet", "in/k=1/b.parquet"]);
    let path = |name| directory.path().join(name);
    let overwrite = WriteOptions::new().with_overwrite(true);
    let mut cases = vec![
        ("in", "in"),
        ("in", "."),
        ("in", "in/new.parquet"),
        ("in", "absent/../in/k=1"),
        ("in/a.parquet", "in/a.parquet"),
        ("in/a.parquet", "in"),
        ("in/*.parquet", "in/a.parquet"),
        ("in/k=*", "in/k=1/new"),
    ];
    #[cfg(unix)]
    {
        fs::create_dir(path("links")).unwrap();
        std::os::unix::fs::symlink("../in", path("links/in")).unwrap();
        cases.extend([
            ("in", "links/in"),
            ("links/in", "in"),
            ("links/in", "links"),
        ]);
    }
    for (input, out) in cases {
        let error = convert(&open(path(input)).unwrap(), path(out), &overwrite, |_| {
            Ok(())
        })
        .unwrap_err();
        assert!(
            error.to_string().contains("the input"),
            "{input} {out}: {error}"
        );
    }
    assert_eq!(
        names(&open(path("in")).unwrap()),
        ["a.parquet", "k=1/b.parquet"]
    );
}

#[test]
fn an_older_directory_is_replaced_only_by_a_whole_one() {
    let (input, parent) = (
        directory_of(&["a.parquet", "b.parquet"]),
        directory_of(&["out/old.parquet"]),
    );
    let (dataset, out) = (open(&input).unwrap(), parent.path().join("out"));
    let overwrite = WriteOptions::new().with_overwrite(true);
    assert!(convert(&dataset, &out, &WriteOptions::new(), |_| Ok(())).is_err());

    fs::write(out.join("thesis.tex"), "text").unwrap();
    let error = convert(&dataset, &out, &overwrite, |_| Ok(())).unwrap_err();
    assert!(error.to_string().contains("thesis.tex"));
    fs::remove_file(out.join("thesis.tex")).unwrap();

    let broken = input.path().join("b.parquet");
    fs::write(&broken, "PAR1").unwrap();
    let error = convert(&dataset, &out, &overwrite, |_| Ok(())).unwrap_err();
    assert_eq!(error.file(), Some(&*broken));
    assert_eq!(names(&open(&out).unwrap()), ["old.parquet"]);

    fs::remove_file(broken).unwrap();
    convert(&open(&input).unwrap(), &out, &overwrite, |_| Ok(())).unwrap();
    assert_eq!(names(&open(&out).unwrap()), ["a.parquet"]);
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 1);
}
