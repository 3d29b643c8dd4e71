//! The DataFusion functions and table, as an embedder uses them.

use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, StringArray};
use arrow_pickle::io::{Dataset, DatasetWriter, ReadOptions, WriteOptions};
use arrow_pickle::sql::{DatasetTable, register, register_with_options};
use arrow_pickle::unpack::{Options, Plan};
use arrow_pickle::{Error, ErrorKind, Limits, OnError, PickledObjectType};
use arrow_schema::{DataType, Field, Schema};
use datafusion::error::{DataFusionError, Result};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::data;

// CPython's pickles, without their frames and memo.
/// `{'n': 7, 'tags': ['a', 'bé'], 'ok': True}`
pub(crate) const DICT: &[u8] =
    b"\x80\x05}(\x8c\x01nK\x07\x8c\x04tags](\x8c\x01a\x8c\x03b\xc3\xa9e\x8c\x02ok\x88u.";
/// `{'n': 0.5}`
pub(crate) const HALF: &[u8] = b"\x80\x05}\x8c\x01nG?\xe0\x00\x00\x00\x00\x00\x00s.";
const NONE: &[u8] = b"\x80\x05N.";
pub(crate) const CUT: &[u8] = b"\x80\x05}(\x8c\x01n";

fn session() -> SessionContext {
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(4));
    register(&context).unwrap();
    context
}

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(future)
}

/// The rows as DataFusion prints them, with cells joined by `|`.
pub(crate) fn try_rows(context: &SessionContext, query: &str) -> Result<Vec<String>> {
    let table = block_on(async { context.sql(query).await?.to_string().await })?;
    let lines = table.lines().filter(|line| line.starts_with('|')).skip(1);
    let cells =
        |line: &str| Vec::from_iter(line[1..line.len() - 1].split('|').map(str::trim)).join("|");
    Ok(lines.map(cells).collect())
}

#[track_caller]
pub(crate) fn rows(context: &SessionContext, query: &str) -> Vec<String> {
    try_rows(context, query).unwrap()
}

#[track_caller]
pub(crate) fn failure(context: &SessionContext, query: &str) -> Error {
    match try_rows(context, query).unwrap_err().find_root() {
        DataFusionError::External(error) => error.downcast_ref::<Error>().unwrap().clone(),
        other => panic!("{other}"),
    }
}

/// The columns `id`, from 0, and `obj` in `layout`.
fn batch(cells: &[Option<&[u8]>], layout: &DataType) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..cells.len() as i64));
    let cells = arrow_cast::cast(&LargeBinaryArray::from(cells.to_vec()), layout).unwrap();
    let fields = vec![
        Field::new("id", DataType::Int64, false),
        PickledObjectType::field("obj").with_data_type(layout.clone()),
    ];
    RecordBatch::try_new(Schema::new(fields).into(), vec![ids, cells]).unwrap()
}

pub(crate) fn with_cells(cells: &[Option<&[u8]>], layout: &DataType) -> SessionContext {
    let context = session();
    context.register_batch("t", batch(cells, layout)).unwrap();
    context
}

pub(crate) fn layouts() -> [DataType; 4] {
    let dictionary = DataType::Dictionary(DataType::Int16.into(), DataType::Binary.into());
    [
        DataType::LargeBinary,
        DataType::Binary,
        DataType::BinaryView,
        dictionary,
    ]
}

pub(crate) fn write(path: &Path, cells: &[Option<&[u8]>]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let batch = batch(cells, &DataType::LargeBinary);
    let mut writer = DatasetWriter::create(path, &batch.schema(), &WriteOptions::new()).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
}

pub(crate) fn open(path: impl AsRef<Path>) -> Dataset {
    Dataset::open(path, &ReadOptions::new()).unwrap()
}

pub(crate) fn with_table(table: DatasetTable) -> SessionContext {
    let context = session();
    context.register_table("t", Arc::new(table)).unwrap();
    context
}

#[test]
fn functions_take_every_layout() {
    let cases = [
        (
            "obj",
            [
                "{'n': 7, 'tags': ['a', 'bé'], 'ok': True}",
                "{'n': 0.5}",
                "None",
                "",
            ],
        ),
        ("pickle_get_int(obj, 'n')", ["7", "", "", ""]),
        ("pickle_get_int(obj, 'ok')", ["", "", "", ""]),
        ("pickle_get_float(obj, 'n')", ["7.0", "0.5", "", ""]),
        ("pickle_get_str(obj, 'tags', -1)", ["bé", "", "", ""]),
        ("pickle_get_str(obj, 'n')", ["", "", "", ""]),
        ("pickle_get_bool(obj, 'ok')", ["true", "", "", ""]),
        (
            "pickle_get_json(obj, 'tags')",
            [r#"["a","bé"]"#, "", "", ""],
        ),
        ("pickle_get(obj, 'tags')", ["['a', 'bé']", "", "", ""]),
        (
            "pickle_get_str(pickle_get(obj, 'tags'), 0)",
            ["a", "", "", ""],
        ),
        (
            "pickle_contains(obj, 'tags', 1)",
            ["true", "false", "false", ""],
        ),
        ("pickle_length(obj)", ["3", "1", "", ""]),
        ("pickle_length(obj, 'tags', 1)", ["2", "", "", ""]),
        (
            "pickle_class(obj, 'n')",
            ["builtins.int", "builtins.float", "", ""],
        ),
        ("pickle_repr(obj, 'tags', 0)", ["'a'", "", "", ""]),
        ("pickle_get_int(obj, null)", ["", "", "", ""]),
    ];
    for layout in layouts() {
        let context = with_cells(&[Some(DICT), Some(HALF), Some(NONE), None], &layout);
        for (call, expected) in cases {
            let found = rows(&context, &format!("select {call} from t order by id"));
            assert_eq!(found, expected, "{call} over {layout}");
        }
    }
}

#[test]
fn steps_may_differ_by_row() {
    let keys: ArrayRef = Arc::new(StringArray::from(vec![
        Some("n"),
        None,
        Some("ok"),
        Some("n"),
    ]));
    for layout in layouts() {
        let context = with_cells(&[Some(DICT), Some(DICT), Some(DICT), Some(HALF)], &layout);
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..4));
        let steps = RecordBatch::try_from_iter([("id", ids), ("k", keys.clone())]).unwrap();
        context.register_batch("s", steps).unwrap();
        let query =
            "select pickle_get(obj, k), pickle_get_str(obj, 'tags', arrow_cast(id, 'UInt8')),
            pickle_get_int(to_pickle([5, 6]), id) from t join s using (id) order by id";
        assert_eq!(rows(&context, query), ["7|a|5", "|bé|6", "True||", "0.5||"]);
    }
}

#[test]
fn constants_and_native_values_are_arguments() {
    let query = "select pickle_get_int(x'80054b072e'), to_pickle('a'), to_pickle(x'00'), to_pickle(null),
        to_pickle(named_struct('a', [1, 2])), pickle_get_int(named_struct('a', 3), 'a'), pickle_class(null)";
    assert_eq!(
        rows(&session(), query),
        [r"7|'a'|b'\x00'||{'a': [1, 2]}|3|"]
    );
}

#[test]
fn a_step_of_another_type_is_refused_in_planning() {
    let error = try_rows(&session(), "select pickle_get(to_pickle(1), 1.5)").unwrap_err();
    assert!(
        error.to_string().contains("a string or an integer"),
        "{error}"
    );
}

#[test]
fn a_corrupt_cell_is_an_error_unless_it_is_to_be_null() {
    let names = [
        "get", "get_int", "get_json", "contains", "length", "class", "repr",
    ];
    for (name, steps) in names
        .into_iter()
        .flat_map(|n| ["", ", 'n'", ", id"].map(|s| (n, s)))
    {
        let query = format!("select pickle_{name}(obj{steps}) is null from t");
        let context = with_cells(&[Some(CUT)], &DataType::LargeBinary);
        let error = failure(&context, &query);
        let found = (error.kind(), error.column(), error.row());
        assert_eq!(found, (ErrorKind::Malformed, Some("obj"), None), "{query}");
        register_with_options(
            &context,
            &Options::new()
                .with_policy(arrow_pickle::CellPolicy::new().with_on_error(OnError::Null)),
        )
        .unwrap();
        assert_eq!(rows(&context, &query), ["true"], "{query}");
    }
}

#[test]
fn functions_keep_to_the_limits() {
    let context = with_cells(&[Some(DICT)], &DataType::LargeBinary);
    let options = Options::new()
        .with_policy(arrow_pickle::CellPolicy::new().with_limits(Limits::new().with_max_nodes(3)));
    register_with_options(&context, &options).unwrap();
    for name in ["pickle_get_int", "pickle_length"] {
        let error = failure(&context, &format!("select {name}(obj, 'n') from t"));
        assert_eq!(error.kind(), ErrorKind::Limit);
    }
}

#[test]
fn copy_writes_tagged_large_binary_from_every_layout() {
    let directory = tempfile::tempdir().unwrap();
    for (index, layout) in layouts().iter().enumerate() {
        let context = with_cells(&[Some(DICT), Some(NONE), Some(HALF)], layout);
        let out = directory.path().join(format!("{index}.parquet"));
        let query =
            "select b.obj as o from t a join t b using (id) where a.id != 1 order by id desc";
        rows(&context, &format!("copy ({query}) to '{}'", out.display()));

        let file = std::fs::File::open(out).unwrap();
        let mut reader = ParquetRecordBatchReaderBuilder::try_new(file)
            .unwrap()
            .build()
            .unwrap();
        let written = reader.next().unwrap().unwrap();
        assert_eq!(written.schema().field(0), &PickledObjectType::field("o"));
        let cells = Vec::from_iter(written.column(0).as_binary::<i64>());
        assert_eq!(cells, [Some(HALF), Some(DICT)]);
    }
}

#[test]
fn an_unpacked_table_has_fields_and_partitions() {
    let dataset = open(data("corpus/ray/partitioned"));
    let options = Options::new().with_keep_pickles(true);
    let context = with_table(DatasetTable::try_unpacked(dataset, &options).unwrap());
    let query = "select year, max(obj.text), sum(obj.index) from t group by 1 order by 1";
    assert_eq!(rows(&context, query), ["2023|word3|6", "2024|word5|9"]);
    let query = "select obj_pickle, obj.index from t where place is null";
    assert_eq!(rows(&context, query), ["Token(index=2, text='word2')|2"]);
    assert_eq!(rows(&context, "select count(*) from t"), ["6"]);
}

#[test]
fn files_are_scanned_in_parallel() {
    let context = with_table(DatasetTable::new(open(data("corpus/ray/many_files"))));
    let plan = block_on(async { context.table("t").await?.create_physical_plan().await });
    assert_eq!(plan.unwrap().output_partitioning().partition_count(), 4);
    let ids = rows(&context, "select id from t order by id");
    assert_eq!(ids, Vec::from_iter((0..ids.len()).map(|id| id.to_string())));
    assert_eq!(
        ids.len() as u64,
        open(data("corpus/ray/many_files")).num_rows()
    );
}

#[test]
fn a_scan_reads_only_what_the_query_needs() {
    let directory = tempfile::tempdir().unwrap();
    let file = |day: u8| directory.path().join(format!("day={day}/0.parquet"));
    write(&file(1), &[Some(HALF), Some(HALF)]);
    write(&file(2), &[Some(HALF), Some(CUT)]);
    write(&file(3), &[Some(HALF)]);
    let plan = r#"{"arrow_pickle_plan": 1,
        "columns": [{"column": ["obj"], "type": {"struct": {"fields": {"n": "float64"}}}}]}"#;
    let (plan, dataset) = (Plan::from_json(plan).unwrap(), open(directory.path()));
    let context = with_table(DatasetTable::try_with_plan(dataset, &plan, &Options::new()).unwrap());
    std::fs::remove_file(file(3)).unwrap();

    assert_eq!(rows(&context, "select sum(id) from t where day < 3"), ["2"]);
    assert_eq!(
        rows(&context, "select sum(obj.n) from t where day % 3 = 1"),
        ["1.0"]
    );
    assert_eq!(rows(&context, "select obj.n from t limit 3"), ["0.5"; 3]);
    assert_eq!(
        rows(&context, "select obj.n from t limit 1 offset 2"),
        ["0.5"]
    );
    assert_eq!(
        rows(&context, "select obj.n from t where day = 2 limit 1"),
        ["0.5"]
    );
    assert_eq!(
        rows(&context, "select count(obj) from t where day = 9"),
        ["0"]
    );

    let error = failure(&context, "select obj.n from t where day = 2");
    assert_eq!((error.file(), error.row()), (Some(&*file(2)), Some(1)));
    let error = failure(&context, "select id from t where day = 3 or id = 9");
    assert_eq!(
        (error.kind(), error.file()),
        (ErrorKind::Io, Some(&*file(3)))
    );
}

#[test]
fn results_reuse_the_calls_of_a_filter() {
    let cells = [Some(DICT), Some(HALF), Some(NONE), None, Some(DICT)];
    let context = with_cells(&cells, &DataType::LargeBinary);
    let n = "pickle_get_float(obj, 'n')";
    let cases: [(_, &[&str]); 5] = [
        (format!("select sum({n}) from t where {n} > 0"), &["14.5"]),
        (
            format!("select {n}, count(*) from t where {n} > 0 group by 1 order by 1"),
            &["0.5|1", "7.0|2"],
        ),
        (
            format!("select {n} + id, obj from t where {n} < 1 or id = 2 order by id"),
            &["1.5|{'n': 0.5}", "|None"],
        ),
        (
            format!("select {n} * (select max(id) from t) from t where {n} < 1"),
            &["2.0"],
        ),
        (
            "select pickle_get(obj, 'tags') from t where pickle_get(obj, 'tags') is not null"
                .into(),
            &["['a', 'bé']"; 2],
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(rows(&context, &query), expected, "{query}");
        let plan = block_on(async { context.sql(&query).await?.create_physical_plan().await });
        let text = displayable(&*plan.unwrap()).indent(false).to_string();
        assert_eq!(text.matches("(obj@").count(), 1, "{text}");
    }
}

#[test]
fn a_call_that_a_filter_may_skip_is_not_made_sooner() {
    let context = with_cells(&[Some(HALF), Some(CUT)], &DataType::LargeBinary);
    let n = "pickle_get_float(obj, 'n')";
    let query = format!("select {n} from t where case when id = 0 then {n} > 0 else false end");
    assert_eq!(rows(&context, &query), ["0.5"]);
    let query = format!("select count({n}) from t where id > 5 and {n} > 0");
    assert_eq!(rows(&context, &query), ["0"]);
}
