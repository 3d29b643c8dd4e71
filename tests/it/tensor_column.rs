//! Ray's tensor columns and Arrow's canonical ones.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::{Array, ArrayRef, FixedSizeListArray, LargeListArray, RecordBatch, StructArray};
use arrow_pickle::io::{ReadOptions, Reader};
use arrow_pickle::{ErrorKind, TensorArray};
use arrow_schema::Field;

use crate::support::data;
use crate::tensor_text::{list_text, ndarray_text};

pub(crate) fn batches(case: &str) -> Vec<RecordBatch> {
    let paths = std::fs::read_dir(data("corpus/ray").join(case)).unwrap();
    let paths = paths.map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.extension().is_some_and(|suffix| suffix == "parquet"));
    let batches = files.flat_map(|path| Reader::open(path, &ReadOptions::new()).unwrap());
    batches.map(Result::unwrap).collect()
}

fn texts(tensors: &TensorArray) -> Vec<String> {
    let texts = tensors
        .iter()
        .map(|row| row.unwrap().map(|tensor| ndarray_text(&tensor)));
    texts
        .map(|text| text.unwrap_or("None".to_owned()))
        .collect()
}

fn canonical(tensors: &TensorArray) -> TensorArray {
    let (field, array) = tensors.to_canonical().unwrap();
    assert_eq!(field.data_type(), array.data_type());
    assert!(field.extension_type_name().unwrap().starts_with("arrow."));
    array.to_data().validate_full().unwrap();
    TensorArray::try_new(&field, &array).unwrap()
}

fn tagged(
    array: impl Array + 'static,
    name: &str,
    metadata: &str,
) -> arrow_pickle::Result<TensorArray> {
    let field = Field::new("t", array.data_type().clone(), true).with_metadata(HashMap::from([
        ("ARROW:extension:name".to_owned(), name.to_owned()),
        ("ARROW:extension:metadata".to_owned(), metadata.to_owned()),
    ]));
    TensorArray::try_new(&field, &(Arc::new(array) as ArrayRef))
}

fn lists(rows: &[Option<&[i64]>]) -> LargeListArray {
    let rows = rows
        .iter()
        .map(|row| row.map(|row| row.iter().copied().map(Some)));
    LargeListArray::from_iter_primitive::<Int64Type, _, _>(rows)
}

#[test]
fn every_slice_of_the_corpus_is_as_ray_had_it_before_and_after_conversion() {
    for case in [
        "tensors_v1",
        "tensors_v2",
        "tensors_native",
        "ray2_40_tensors",
        "ray2_51_tensors",
        "tensor_drift",
        "tensor_nulls",
    ] {
        let expected =
            std::fs::read_to_string(data("corpus/ray").join(case).join("expected.txt")).unwrap();
        let cell = |id: i64, column: &str| {
            let line = expected
                .lines()
                .find(|line| line.starts_with(&format!("id={id}\t")))
                .unwrap();
            line.split('\t')
                .find_map(|cell| cell.strip_prefix(column)?.strip_prefix('='))
                .unwrap()
        };
        let mut checked = 0;
        for batch in batches(case) {
            let ids = batch["id"].as_primitive::<Int64Type>().values();
            let schema = batch.schema();
            for field in schema
                .fields()
                .iter()
                .filter(|field| TensorArray::supports(field))
            {
                checked += ids.len();
                for (start, end) in
                    (0..=ids.len()).flat_map(|end| (0..=end).map(move |start| (start, end)))
                {
                    let array = batch[field.name()].slice(start, end - start);
                    let tensors = TensorArray::try_new(field, &array).unwrap();
                    let rows =
                        Vec::from_iter(ids[start..end].iter().map(|&id| cell(id, field.name())));
                    assert_eq!(texts(&tensors), rows, "{case}");
                    assert_eq!(texts(&canonical(&tensors)), rows, "{case}, converted");
                }
            }
        }
        assert_eq!(checked, expected.matches('\t').count(), "{case}");
    }
}

#[test]
fn padded_strings_become_text() {
    let batch = &batches("tensors_v2")[0];
    let tensors = TensorArray::try_new(
        batch.schema().field_with_name("words").unwrap(),
        &batch["words"],
    );
    let (field, array) = tensors.unwrap().to_canonical().unwrap();
    assert_eq!(field.extension_type_metadata(), Some(r#"{"shape":[2]}"#));
    assert_eq!(
        array
            .as_fixed_size_list()
            .values()
            .as_string::<i32>()
            .value(0),
        "ab"
    );
}

#[test]
fn a_permutation_gives_the_logical_axes() {
    // As pyarrow's FixedShapeTensorArray.from_numpy_ndarray stores a transposed array.
    let stored =
        FixedSizeListArray::from_iter_primitive::<Int8Type, _, _>([Some((0..6).map(Some))], 6);
    let tensors = tagged(
        stored,
        "arrow.fixed_shape_tensor",
        r#"{"shape":[1,2,3],"permutation":[2,0,1]}"#,
    )
    .unwrap();
    assert_eq!(
        list_text(&tensors.value(0).unwrap()),
        "[[[0, 3]], [[1, 4]], [[2, 5]]]"
    );
}

#[test]
fn null_rows_and_empty_shapes_convert() {
    let (data, shape) = (
        lists(&[Some(&[9]), Some(&[1, 2]), Some(&[])]),
        lists(&[None, Some(&[2, 1]), Some(&[0, 5])]),
    );
    let rows = StructArray::try_from(vec![
        ("data", Arc::new(data) as ArrayRef),
        ("shape", Arc::new(shape)),
    ]);
    let (fields, columns, _) = rows.unwrap().into_parts();
    let rows = StructArray::new(fields, columns, Some(vec![false, true, true].into()));
    let ragged = tagged(rows, "ray.data.arrow_variable_shaped_tensor", "2").unwrap();
    let expected = [
        "None",
        "ndarray(<i8, shape=(2, 1), [[1], [2]])",
        "ndarray(<i8, shape=(0, 5), [])",
    ];
    assert_eq!(texts(&canonical(&ragged)), expected);

    let empty = tagged(
        lists(&[Some(&[]), None]),
        "ray.data.arrow_tensor_v2",
        "[2, 0]",
    )
    .unwrap();
    assert_eq!(
        texts(&canonical(&empty)),
        ["ndarray(<i8, shape=(2, 0), [[], []])", "None"]
    );
}

#[test]
fn a_row_that_disagrees_with_its_shape_is_named() {
    let tensors = tagged(
        lists(&[Some(&[1, 2]), Some(&[3])]),
        "ray.data.arrow_tensor_v2",
        "[2]",
    )
    .unwrap();
    for error in [
        tensors.value(1).unwrap_err(),
        tensors.to_canonical().unwrap_err(),
    ] {
        assert_eq!(
            error.to_string(),
            "row 1: shape [2] needs 2 elements, found 1"
        );
    }
}

#[test]
fn bad_types_are_refused() {
    for (name, metadata) in [
        ("ray.data.arrow_tensor_v2", "[-1]"),
        ("ray.data.arrow_tensor_v2", "[4294967296, 4294967296]"),
        ("ray.data.arrow_variable_shaped_tensor", "1"),
        ("arrow.fixed_shape_tensor", "{}"),
        (
            "arrow.fixed_shape_tensor",
            r#"{"shape":[1,1],"permutation":[1,1]}"#,
        ),
        ("arrow.uuid", ""),
    ] {
        assert!(
            tagged(lists(&[]), name, metadata).is_err(),
            "{name} {metadata}"
        );
    }
    let huge_nulls = tagged(lists(&[None]), "ray.data.arrow_tensor_v2", "[2000000000]").unwrap();
    assert_eq!(
        huge_nulls.to_canonical().unwrap_err().kind(),
        ErrorKind::Limit
    );
}
