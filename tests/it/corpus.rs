//! Each line of each `expected.txt` of the Ray corpus.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef};
use arrow_pickle::io::{Dataset, ReadOptions};
use arrow_pickle::{PickledObjectArray, TensorArray};
use arrow_schema::{DataType, Field};

use crate::corpus_text::describe;
use crate::support::data;
use crate::tensor_text::ndarray_text;

/// The description of one cell, or `None` for an Arrow null.
fn cell(field: &Field, array: &ArrayRef, row: usize) -> Option<String> {
    if array.is_null(row) {
        return None;
    }
    if let Ok(objects) = PickledObjectArray::try_new(field, array) {
        return Some(describe(objects.value(row).decode().unwrap()?.root()));
    }
    if TensorArray::supports(field) {
        let tensors = TensorArray::try_new(field, array).unwrap();
        return Some(ndarray_text(&tensors.value(row).unwrap()));
    }
    Some(match field.data_type() {
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Utf8 => format!("'{}'", array.as_string::<i32>().value(row)),
        DataType::List(item) => {
            let items = array.as_list::<i32>().value(row);
            let items = (0..items.len()).map(|row| cell(item, &items, row).unwrap());
            format!("[{}]", Vec::from_iter(items).join(", "))
        }
        DataType::Struct(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            let entries = children.map(|(field, child)| {
                format!("'{}': {}", field.name(), cell(field, child, row).unwrap())
            });
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        other => panic!("no description for {other}"),
    })
}

type Row = BTreeMap<String, Option<String>>;

fn rows(folder: &Path) -> Vec<Row> {
    let untagged = folder.ends_with("via_duckdb").then_some("obj");
    let dataset = Dataset::open(folder, &ReadOptions::new().with_pickled(untagged)).unwrap();
    let mut rows = Vec::new();
    for batch in dataset.reader() {
        let batch = batch.unwrap();
        let schema = batch.schema();
        rows.extend((0..batch.num_rows()).map(|row| {
            let columns = schema.fields().iter().zip(batch.columns());
            Row::from_iter(
                columns.map(|(field, array)| (field.name().clone(), cell(field, array, row))),
            )
        }));
    }
    rows.sort_by_key(|row| Some(row.get("id")?.as_ref()?.parse::<u32>().unwrap()));
    rows
}

/// What is expected of a cell. Outside an object column, Ray stores `None` as a null.
fn as_stored(case: &str, column: &str, expected: Option<&str>) -> Option<String> {
    match (case, column, expected?) {
        ("tensor_nulls" | "type_drift", _, "None") | ("partitioned", "place", "None") => None,
        // Python names a combination of flags since 3.11, and the view does so for every version.
        (_, _, text) => Some(text.replace("Access(None=3)", "Access(READ|WRITE=3)")),
    }
}

#[test]
fn every_row_is_the_object_that_ray_was_given() {
    let (mut lines, mut faults) = (0, String::new());
    for entry in fs::read_dir(data("corpus/ray")).unwrap() {
        let folder = entry.unwrap().path();
        let case = folder.file_name().unwrap().to_str().unwrap();
        if case == "native_not_pickled" {
            continue;
        }
        let expected = fs::read_to_string(folder.join("expected.txt")).unwrap();
        let rows = rows(&folder);
        assert_eq!(rows.len(), expected.lines().count(), "{case}");
        for (row, line) in rows.into_iter().zip(expected.lines()) {
            let mut cells =
                BTreeMap::from_iter(line.split('\t').map(|cell| cell.split_once('=').unwrap()));
            for (column, found) in row {
                let expected = as_stored(case, &column, cells.remove(&*column));
                if found != expected {
                    faults += &format!("{case}, {column}: {found:?}, not {expected:?}\n");
                }
            }
            assert!(cells.is_empty(), "{case} lacks {cells:?}");
            lines += 1;
        }
    }
    assert!(faults.is_empty(), "{faults}");
    assert_eq!(lines, 993);
}
