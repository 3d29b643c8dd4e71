//! In an embedder's session, no query sees an object as its bytes, and none leaves half an output.

use std::fs;
use std::sync::Arc;

use arrow_array::Array;
use arrow_pickle::sql::DatasetTable;
use arrow_pickle::unpack::Options;
use arrow_pickle::{ErrorKind, object_columns};
use arrow_schema::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::prelude::{SessionContext, col, lit};

use crate::sql::{
    CUT, DICT, HALF, block_on, failure, layouts, open, rows, try_rows, with_cells, with_table,
    write,
};

// CPython's pickles of 'cat' in protocols 2 and 5, without frames and memo.
const OLD_CAT: &[u8] = b"\x80\x02X\x03\x00\x00\x00cat.";
const CAT: &[u8] = b"\x80\x05\x8c\x03cat.";

fn cats(layout: &DataType) -> SessionContext {
    with_cells(&[Some(OLD_CAT), Some(CAT), None], layout)
}

#[test]
fn comparing_objects_is_refused_in_every_layout() {
    let queries = [
        "select id from t where obj = 'cat'",
        "select count(distinct obj) from t",
        "select id from t order by obj",
        "select a.id from t a join t b using (obj)",
        "select obj from t union select obj from t",
        "select max(case when id > 0 then obj end) from t",
        "select array_distinct(array_agg(obj)) from t",
        "select count(distinct pickle_get_json(obj)) from t",
    ];
    for layout in layouts() {
        let context = cats(&layout);
        for query in queries {
            let error = failure(&context, query);
            assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{query}");
            assert!(error.to_string().contains("pickle_get_str"), "{error}");
        }
        let query = "select count(distinct pickle_get_str(obj)), count(distinct obj::bytea) from t";
        assert_eq!(rows(&context, query), ["1|2"]);
    }
}

#[test]
fn data_frames_views_and_prepared_statements_are_checked_too() {
    let context = cats(&DataType::LargeBinary);
    let table = block_on(context.table("t")).unwrap();
    let frames = [
        table.clone().distinct(),
        table.clone().sort_by(vec![col("obj")]),
        table.filter(col("obj").eq(lit("cat"))),
    ];
    for frame in frames {
        let error = block_on(frame.unwrap().collect()).unwrap_err();
        assert!(error.to_string().contains("pickle_get_str"), "{error}");
    }
    let chosen = "select case when id < 9 then obj end as o from t";
    rows(&context, &format!("create view v as {chosen}"));
    rows(&context, &format!("create table m as {chosen}"));
    rows(
        &context,
        "create view w as select * from t where obj = 'cat'",
    );
    for query in [
        "select distinct o from v",
        "select distinct o from m",
        "select id from w",
    ] {
        assert_eq!(failure(&context, query).kind(), ErrorKind::InvalidArgument);
    }
    let prepared = try_rows(
        &context,
        "prepare p(text) as select id from t where obj = $1",
    );
    assert!(prepared.is_err() || try_rows(&context, "execute p('cat')").is_err());
}

#[test]
fn lambdas_and_materialized_ctes_of_other_dialects_are_checked() {
    let context = cats(&DataType::LargeBinary);
    rows(&context, "set datafusion.sql_parser.dialect = 'duckdb'");
    let moved = "array_transform([obj], x -> x)";
    assert_eq!(
        rows(&context, &format!("select {moved}[1] from t where id = 0")),
        ["'cat'"]
    );
    let query = format!("select array_filter({moved}, y -> y = 'cat') from t");
    assert_eq!(failure(&context, &query).kind(), ErrorKind::InvalidArgument);

    rows(&context, "set datafusion.sql_parser.dialect = 'postgresql'");
    let with = "with m as materialized (select id, lag(obj) over (order by id) o from t)";
    assert_eq!(
        rows(&context, &format!("{with} select o from m where id = 1")),
        ["'cat'"]
    );
    let query = format!("{with} select max(o) from m");
    assert_eq!(failure(&context, &query).kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_plan_that_is_analyzed_twice_gives_the_same() {
    // DataFusion fails on the metadata of a dictionary that it unites with a null.
    for layout in &layouts()[..3] {
        let context = cats(layout);
        let queries: [(_, &[&str]); 3] = [
            (
                "select id from t where obj::bytea = x'80058c036361742e'",
                &["1"],
            ),
            (
                "select array_agg(case when id < 2 then obj else to_pickle(0) end order by id)[3] o from t",
                &["0"],
            ),
            (
                "select count(o) n from (select obj o from t union all select null)",
                &["2"],
            ),
        ];
        for (index, (query, expected)) in queries.into_iter().enumerate() {
            rows(&context, &format!("create table m{index} as {query}"));
            assert_eq!(rows(&context, &format!("select * from m{index}")), expected);
        }
    }
}

#[test]
fn what_only_moves_objects_keeps_their_tag() {
    let results = [
        "case when id = 0 then obj else to_pickle(1) end",
        "coalesce(lead(obj) over (order by id), obj)",
        "lag(obj) over (order by id)",
        "array_agg(obj)",
        "[obj][1]",
        "named_struct('a', [obj])",
    ];
    for layout in layouts() {
        let context = cats(&layout);
        for result in results {
            let query = format!("select {result} from t");
            let batches = block_on(async { context.sql(&query).await?.collect().await });
            let schema = batches.unwrap()[0].schema();
            assert_eq!(object_columns(&schema).len(), 1, "{result} over {layout}");
        }
        let query = "select case when id < 2 then obj else to_pickle(1) end from t order by id";
        assert_eq!(rows(&context, query), ["'cat'", "'cat'", "1"]);
    }
}

#[test]
fn an_embedders_own_function_is_given_objects() {
    let context = cats(&DataType::LargeBinary);
    let nulls = |args: &[ColumnarValue]| {
        let count = args[0].to_array(1)?.null_count() as u64;
        Ok(ScalarValue::from(count).into())
    };
    let (inputs, output) = (vec![DataType::LargeBinary], DataType::UInt64);
    let function = create_udf(
        "nulls",
        inputs,
        output,
        Volatility::Immutable,
        Arc::new(nulls),
    );
    context.register_udf(function);
    assert_eq!(rows(&context, "select max(nulls(obj)) from t"), ["1"]);
}

#[test]
fn mixed_values_of_an_unpacked_table_are_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("t.parquet");
    write(
        &path,
        &[Some(b"\x80\x05K\x09."), Some(b"\x80\x05K\x64."), Some(CAT)],
    );
    let context = with_table(DatasetTable::try_unpacked(open(path), &Options::new()).unwrap());
    let error = failure(&context, "select max(obj) from t");
    assert!(error.to_string().contains("pickle_get_int"), "{error}");
    assert_eq!(
        rows(&context, "select max(pickle_get_int(obj)) from t"),
        ["100"]
    );
}

#[test]
fn a_copy_that_fails_midway_writes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let (input, out) = (directory.path().join("in"), directory.path().join("out"));
    for (day, cell) in [DICT, HALF, CUT].into_iter().enumerate() {
        write(
            &input.join(format!("day={day}/0.parquet")),
            &[Some(cell); 5],
        );
    }
    let context = with_table(DatasetTable::new(open(input)));
    rows(&context, "set datafusion.execution.target_partitions = 1");
    rows(&context, "set datafusion.execution.batch_size = 2");
    rows(
        &context,
        "set datafusion.execution.soft_max_rows_per_output_file = 2",
    );
    rows(
        &context,
        "set datafusion.execution.minimum_parallel_output_files = 1",
    );
    fs::create_dir(&out).unwrap();
    let query = "select pickle_get_float(obj, 'n') n, day from t";
    let formats = ["parquet", "csv", "json", "arrow"];
    // With the small buffer, files go up in parts as large ones do.
    for (buffer, format) in [1 << 20, 8]
        .into_iter()
        .flat_map(|b| formats.map(|f| (b, f)))
    {
        let setting = "datafusion.execution.objectstore_writer_buffer_size";
        rows(&context, &format!("set {setting} = {buffer}"));
        let file = out.join(format!("old.{format}"));
        fs::write(&file, "old").unwrap();
        for target in [&file, &out.join("")] {
            let copy = format!(
                "copy ({query}) to '{}' stored as {format}",
                target.display()
            );
            assert_eq!(
                failure(&context, &copy).kind(),
                ErrorKind::Malformed,
                "{copy}"
            );
        }
        assert_eq!(fs::read(&file).unwrap(), b"old");
        let left = Vec::from_iter(fs::read_dir(&out).unwrap());
        assert_eq!(left.len(), 1, "{left:?}");

        let copy = format!("copy ({query} where day < 2) to '{}'", file.display());
        assert_eq!(rows(&context, &copy), ["10"]);
        assert_ne!(fs::read(&file).unwrap(), b"old");
        fs::remove_file(file).unwrap();
    }
}
