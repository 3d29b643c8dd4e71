//! Applying a plan to arrays and batches.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_pickle::pickle::GraphBuilder;
use arrow_pickle::unpack::{LossKind, Options, Plan, Report, UnpackReader, Unpacker, unpack};
use arrow_pickle::{Error, ErrorKind, OnError, PickledObjectArray, PickledObjectType, Result};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use serde_json::{Value as Json, json};

/// A cell for each value, in a column named `obj`.
pub(crate) fn objects(values: Json) -> PickledObjectArray {
    let values = values.as_array().unwrap().iter().map(Some);
    let objects = PickledObjectArray::try_from_serialize(values).unwrap();
    objects.with_name("obj")
}

pub(crate) fn batch_of(objects: &PickledObjectArray) -> RecordBatch {
    let (field, array) = objects.clone().with_name("obj").to_arrow().unwrap();
    RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array]).unwrap()
}

pub(crate) fn plan_at(column: &[&str], target: Json) -> Result<Plan> {
    let plan = json!({"arrow_pickle_plan": 1, "columns": [{"column": column, "type": target}]});
    Plan::from_json(&plan.to_string())
}

pub(crate) fn shown(array: &dyn Array) -> Vec<String> {
    array.to_data().validate_full().unwrap();
    let options = FormatOptions::new().with_null("null");
    let formatter = ArrayFormatter::try_new(array, &options).unwrap();
    Vec::from_iter((0..array.len()).map(|row| formatter.value(row).to_string()))
}

pub(crate) fn lenient() -> Options {
    Options::new().with_policy(arrow_pickle::CellPolicy::new().with_on_error(OnError::Null))
}

pub(crate) fn losses(report: &Report) -> Vec<(&str, LossKind, u64)> {
    let losses = report.losses();
    Vec::from_iter(losses.map(|loss| (loss.path(), loss.kind(), loss.count())))
}

pub(crate) fn apply(
    batch: &RecordBatch,
    plan: &Plan,
    options: &Options,
) -> Result<(Vec<RecordBatch>, Report)> {
    let mut unpacker = Unpacker::try_new(batch.schema_ref(), plan, options)?;
    let batches = unpacker.unpack(batch).collect::<Result<_>>()?;
    Ok((batches, unpacker.report().clone()))
}

#[test]
fn a_cell_that_fails_halfway_leaves_no_trace() {
    let target = json!({"struct": {"fields": {
        "a": {"list": {"list": "utf8"}},
        "b": {"map": {"key": "utf8", "value": "json"}},
        "c": {"fixed_size_list": {"item": "float64", "size": 2}},
        "d": {"tuple": ["bool", "int8"]},
    }}});
    let plan = plan_at(&["obj"], target).unwrap();
    let good = json!({"a": [["x", null], null], "b": {"k": [1]}, "c": [1, 0.5], "d": [true, 1]});
    let (alone, report) = apply(&batch_of(&objects(json!([good]))), &plan, &lenient()).unwrap();
    let text = &*shown(alone[0].column(0))[0];
    assert_eq!(
        text,
        "{a: [[x, null], null], b: {k: [1]}, c: [1.0, 0.5], d: {0: true, 1: 1}}"
    );
    for (key, value, path) in [
        ("a", json!([["y", null], ["z", 1]]), "a[1][1]"),
        ("b", json!([]), "b"),
        ("c", json!([null, "x"]), "c[1]"),
        ("c", json!([1, 2, 3]), "c"),
        ("d", json!([false, 128]), "d[1]"),
        ("e", json!(null), ""),
    ] {
        let mut bad = good.clone();
        bad[key] = value;
        let batch = batch_of(&objects(json!([good, bad, bad, good, bad])));
        let (batches, lost) = apply(&batch, &plan, &lenient()).unwrap();
        assert_eq!(
            shown(batches[0].column(0)),
            [text, "null", "null", text, "null"]
        );
        let twice = losses(&report).into_iter().map(|(p, k, n)| (p, k, 2 * n));
        let expected = [("obj", LossKind::BadCell, 3)].into_iter().chain(twice);
        assert_eq!(losses(&lost), Vec::from_iter(expected));

        let error = apply(&batch, &plan, &Options::new()).unwrap_err();
        assert_eq!(error.to_string(), lost.first_error().unwrap().to_string());
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_eq!((error.column(), error.row()), (Some("obj"), Some(1)));
        let found = error.path().unwrap_or_default();
        assert_eq!(found.trim_start_matches('.'), path);
    }
}

#[test]
fn a_malformed_cell_does_not_change_the_type() {
    let cells = [Some(&b"K\x01."[..]), Some(b"K"), None, Some(b"N.")];
    let array: ArrayRef = Arc::new(LargeBinaryArray::from(cells.to_vec()));
    let field = PickledObjectType::field("obj");
    let error = unpack(&field, &array, &Options::new()).unwrap_err();
    assert_eq!((error.kind(), error.row()), (ErrorKind::Malformed, Some(1)));
    let (_, ints) = unpack(&field, &array, &lenient()).unwrap();
    assert_eq!(*ints, Int64Array::from(vec![Some(1), None, None, None]));
}

#[test]
fn every_binary_layout_unpacks_whole_sliced_and_empty() {
    let values = [Some("a"), None, Some("longer than a view holds"), Some("a")];
    let objects = PickledObjectArray::try_from_serialize(values).unwrap();
    let dictionary = |values| DataType::Dictionary(Box::new(DataType::Int8), Box::new(values));
    for layout in [
        DataType::Binary,
        DataType::LargeBinary,
        DataType::BinaryView,
        dictionary(DataType::Binary),
        dictionary(DataType::LargeBinary),
    ] {
        let array = arrow_cast::cast(objects.storage(), &layout).unwrap();
        let field = PickledObjectType::field("obj").with_data_type(layout);
        for range in [0..4, 1..3] {
            let part = array.slice(range.start, range.len());
            let (_, text) = unpack(&field, &part, &Options::new()).unwrap();
            assert_eq!(*text, StringArray::from(values[range].to_vec()), "{field}");
        }
        for len in [0, 1] {
            let (_, nulls) = unpack(&field, &array.slice(1, len), &Options::new()).unwrap();
            assert_eq!(*nulls, NullArray::new(len), "{field}");
        }
    }
}

/// A column `s` of structs with a list `all`. The third row is null, and hides its cell.
fn nested(cells: Json) -> RecordBatch {
    let lists = ListArray::new(
        PickledObjectType::field("item").into(),
        OffsetBuffer::from_lengths([3, 0, 1, 2]),
        objects(cells).storage().clone(),
        None,
    );
    let structs = StructArray::new(
        vec![Field::new("all", lists.data_type().clone(), true)].into(),
        vec![Arc::new(lists)],
        Some(NullBuffer::from(vec![true, true, false, true])),
    );
    RecordBatch::try_from_iter([("s", Arc::new(structs) as ArrayRef)]).unwrap()
}

#[test]
fn nested_object_columns_unpack_in_place() {
    let batch = nested(json!([1, 2, 3, "hidden", null, 6]));
    let (field, array) = unpack(batch.schema().field(0), &batch["s"], &Options::new()).unwrap();
    assert_eq!(
        shown(&array),
        ["{all: [1, 2, 3]}", "{all: []}", "null", "{all: [null, 6]}"]
    );
    assert_eq!(field.data_type(), array.data_type());
    let lists = array.as_struct()["all"].as_list::<i32>();
    assert_eq!(lists.value_type(), DataType::Int64);
}

#[test]
fn errors_name_the_row_of_the_stream_and_not_the_cell() {
    let good = nested(json!([1, 2, 3, 4, 5, 6]));
    let bad = nested(json!([1, 2, 3, "hidden", 5, "six"]));
    let plan = plan_at(&["s", "all", "item"], json!("int64")).unwrap();
    let reader = |options: &Options| {
        let batches = [good.clone(), bad.slice(1, 3), bad.clone()].map(Ok);
        let input = RecordBatchIterator::new(batches, good.schema());
        UnpackReader::try_new(input, &plan, options).unwrap()
    };
    let place = |error: &Error| (error.column().map(str::to_owned), error.row());
    let expected = (Some("s.all.item".to_owned()), Some(6));

    let mut strict = reader(&Options::new());
    strict.next().unwrap().unwrap();
    let Some(Err(ArrowError::ExternalError(error))) = strict.next() else {
        panic!("the second batch has a bad cell");
    };
    assert_eq!(place(error.downcast_ref().unwrap()), expected);
    assert!(strict.next().is_none());

    let mut tolerant = reader(&lenient());
    assert_eq!(tolerant.by_ref().map(Result::unwrap).count(), 3);
    let report = tolerant.report();
    assert_eq!(place(report.first_error().unwrap()), expected);
    assert_eq!(losses(report), [("s.all.item", LossKind::BadCell, 2)]);
    assert_eq!(report.rows(), 11);
}

#[test]
fn cells_that_expand_are_cut_into_batches_and_counted_once() {
    // Each cell has 16 kB, and repeats them to 4 MB.
    let graphs = Vec::from_iter((0..40).map(|row| {
        let builder = GraphBuilder::new();
        let bytes = builder.bytes(&[row; 1 << 14]);
        let root = match row {
            33 => builder.int(0),
            _ => builder.tuple([bytes; 256]),
        };
        builder.finish(root).unwrap()
    }));
    let objects = PickledObjectArray::try_from_values(graphs.iter().map(|g| Some(g.root())));
    let plan = plan_at(&["obj"], json!({"list": "binary"})).unwrap();
    let (batches, report) = apply(&batch_of(&objects.unwrap()), &plan, &lenient()).unwrap();

    assert!(batches.iter().all(|batch| batch.num_rows() <= 17));
    let lists = batches
        .iter()
        .flat_map(|b| b["obj"].as_list::<i32>().iter());
    let last_bytes = lists.map(|list| Some(list?.as_binary::<i32>().value(255)[0]));
    assert!(last_bytes.eq((0..40).map(|row| (row != 33).then_some(row))));
    assert_eq!(report.first_error().unwrap().row(), Some(33));
    assert_eq!(
        losses(&report),
        [
            ("obj", LossKind::BadCell, 1),
            ("obj", LossKind::Container, 39)
        ]
    );
}

#[test]
fn shared_lists_that_expand_without_bound_are_refused() {
    let builder = GraphBuilder::new();
    let bomb = (0..6).fold(builder.int(1), |item, _| builder.list([item; 100]));
    let graph = builder.finish(bomb).unwrap();
    let batch = batch_of(&PickledObjectArray::try_from_values([Some(graph.root())]).unwrap());
    let limits = arrow_pickle::Limits::new().with_max_expansion(1 << 16);
    let options = Options::new().with_policy(arrow_pickle::CellPolicy::new().with_limits(limits));
    let error = unpack(batch.schema().field(0), &batch["obj"], &options).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    let lists = (0..6).fold(json!("int64"), |item, _| json!({"list": item}));
    for target in [lists, json!("json")] {
        let error = apply(&batch, &plan_at(&["obj"], target).unwrap(), &options).unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::Limit, Some(0)));
    }
}

#[test]
fn an_edited_plan_narrows_renames_and_drops_and_says_so() {
    let target = json!({"struct": {
        "fields": {"a": "float32", "b": "pickle", "c": "utf8"},
        "rename": {"a": "score"},
        "drop_other_keys": true,
    }});
    let batch = batch_of(&objects(json!([{"a": 0.1, "b": [1], "z": 0}, {"a": 0.5}])));
    let plan = plan_at(&["obj"], target).unwrap();
    let (batches, report) = apply(&batch, &plan, &Options::new()).unwrap();
    let rows = batches[0]["obj"].as_struct();
    assert_eq!(*rows["score"], Float32Array::from(vec![0.1, 0.5]));
    let kept = PickledObjectArray::try_new(&rows.fields()[1], &rows["b"]).unwrap();
    assert_eq!(
        kept.value(0).decode().unwrap().unwrap().root().to_string(),
        "[1]"
    );
    assert_eq!(
        losses(&report),
        [
            ("obj", LossKind::DroppedKey, 1),
            ("obj.a", LossKind::Rounded, 1),
            ("obj.a", LossKind::Renamed, 2),
            ("obj.b", LossKind::MissingKey, 1),
            ("obj.c", LossKind::MissingKey, 2),
        ]
    );
}

#[test]
fn a_plan_applies_to_a_column_that_ray_stored_natively() {
    let ints: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None]));
    let batch = RecordBatch::try_from_iter([("obj", ints)]).unwrap();
    let plan = plan_at(&["obj"], json!("json")).unwrap();
    let (batches, _) = apply(&batch, &plan, &Options::new()).unwrap();
    assert_eq!(*batches[0]["obj"], StringArray::from(vec![Some("1"), None]));
}

#[test]
fn a_plan_must_have_every_object_column_and_a_batch_the_schema() {
    let batch = batch_of(&objects(json!([1])));
    let plan = plan_at(&["other"], json!("int64")).unwrap();
    let error = apply(&batch, &plan, &Options::new()).unwrap_err();
    assert_eq!(error.column(), Some("obj"));

    let plan = plan_at(&["obj"], json!("int64")).unwrap();
    let mut unpacker = Unpacker::try_new(&batch.schema(), &plan, &Options::new()).unwrap();
    let other = nested(json!([1, 2, 3, 4, 5, 6]));
    let error = unpacker.unpack(&other).next().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
}
