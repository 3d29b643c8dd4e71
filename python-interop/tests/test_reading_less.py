"""Nested columns, limits and filters in the readers, and pyarrow's datasets in `unpack`."""

import datetime
import json
import pickle

import deltalake
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arrow_pickle as ap
import events
from events import expected_rows


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return events.write(tmp_path_factory.mktemp("sound"))


def ids(path, **options):
    return ap.read_table(path, **options)["id"].to_pylist()


PREDICATES = st.one_of(
    st.tuples(st.just(name), st.sampled_from(["=", "!=", "<", "<=", ">", ">="]), values)
    | st.tuples(st.just(name), st.sampled_from(["in", "not in"]), st.lists(values, min_size=1))
    for name, values in [
        ("id", st.integers(-1, 121)),
        ("day", st.integers(0, 3)),
        ("weight", st.sampled_from([0.0, 1.5, 30.0, float("nan")])),
        (("obj", "score"), st.sampled_from([0.0, 5.0, 9.5])),
        (("obj", "label"), st.sampled_from(["cat", "dog", "zebra"])),
    ]
)


@settings(max_examples=150)
@given(
    filters=st.lists(st.lists(PREDICATES, min_size=1, max_size=3), min_size=1, max_size=2),
    limit=st.none() | st.integers(0, 130),
    as_expression=st.booleans(),
    threads=st.sampled_from([1, 3]),
)
def test_filters_give_the_rows_that_pyarrow_gives(sound, filters, limit, as_expression, threads):
    condition = pq.filters_to_expression(filters)
    expected = pa.Table.from_pylist(expected_rows()).filter(condition).slice(0, limit)
    chosen = condition if as_expression else filters
    found = ap.read_table(sound, filters=chosen, limit=limit, threads=threads)
    assert found.column_names == expected.column_names
    assert found.drop(["weight"]).to_pylist() == expected.drop(["weight"]).to_pylist()


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_filters_over_many_batches(tmp_path, suffix):
    count, path = 50_000, tmp_path / f"a.{suffix}"
    numbers = np.arange(count)
    table = pa.table({"id": numbers, "key": numbers % 9973, "obj": ap.from_objects(numbers)})
    if suffix == "parquet":
        pq.write_table(table, path, row_group_size=19_000)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 7000)
    for condition in [pc.field("key") < 3, pc.field("key") != 5, pc.field("id") > 38_500]:
        expected = table.select(["id", "key"]).filter(condition)["id"].to_pylist()
        for threads, limit in [(1, None), (4, None), (4, 9000)]:
            found = ap.read_table(path, filters=condition, limit=limit, threads=threads)
            assert found["obj"].to_pylist() == found["id"].to_pylist() == expected[:limit]


def test_a_filter_may_use_columns_that_are_not_read(sound):
    table = ap.read_table(sound, columns=["obj.label"], filters=[("day", "=", 1), ("id", "<", 42)])
    assert table.to_pydict() == {"obj.label": ["dog", "owl"]}
    table = ap.read_table(sound, filters=[("obj.user.name", "=", "u4"), ("id", "<", 20)])
    assert table.column_names == ["id", "weight", "obj", "day"]
    assert table["id"].to_pylist() == [4, 9, 14, 19]


def test_null_partitions_and_text_partitions(corpus):
    path = corpus / "ray" / "partitioned"
    whole, place = ap.read_table(path), pc.field("place")
    for condition in [
        place.is_null(),
        place != "paris",
        ~place.isin(["007"]),
        place.isin([None, "007"]),
        (place == "paris") | (pc.field("year") > 2023),
        pc.utf8_length(place) == 3,
        pc.scalar(True),
    ]:
        expected = whole.filter(condition).to_pylist()
        assert expected and ap.read_table(path, filters=condition).to_pylist() == expected


def test_cells_of_rows_that_are_ruled_out_are_not_decoded(tmp_path):
    path = events.write(tmp_path, is_bad=lambda n: n not in (41, 43, 75))
    native = [("day", "=", 1), ("id", "in", [41, 43, 75])]
    assert ids(path, filters=native) == [41, 43, 75]
    assert ids(path, filters=pq.filters_to_expression(native)) == [41, 43, 75]
    assert ids(path, filters=[*native, ("obj.score", ">", 5.2)]) == [43, 75]
    assert ids(path, filters=[("id", ">", 40)], limit=1) == [41]
    assert ids(path, filters=[("day", "=", 9)]) == []


def test_row_groups_and_partitions_that_are_ruled_out_are_not_read(tmp_path):
    path = events.write(tmp_path)
    events.wreck_chunk(path / "day=0" / "part.parquet", 0, 0)
    for group in (0, 2):
        events.wreck_chunk(path / "day=1" / "part.parquet", group, 2)
    assert ids(path, filters=[("day", "=", 1), ("id", "in", [51, 78])]) == [51, 78]
    with pytest.raises(ap.MalformedError):
        ids(path, filters=[("day", "=", 1), ("id", "in", [51, 61])])


def test_an_error_has_the_row_within_the_file(tmp_path):
    path = events.write(tmp_path, is_bad=lambda n: n == 67)
    for columns in (None, ["obj.label"]):
        with pytest.raises(ap.MalformedError) as caught:
            ap.read_table(path, columns=columns, filters=[("id", "in", [2, 62, 65, 67, 69])])
        assert (caught.value.row, caught.value.column) == (27, "obj")
        assert "day=1" in caught.value.file


def test_a_limit_reads_no_further(tmp_path):
    path, reports = events.write(tmp_path, is_bad=lambda n: n >= 45), []
    table = ap.read_batches(path, limit=45, on_report=reports.append).read_all()
    assert table["obj"].to_pylist() == [row["obj"] for row in expected_rows()[:45]]
    assert [report.rows for report in reports] == [45]
    assert ids(path, limit=47, unpack=False) == list(range(47))


def test_a_result_without_rows_has_types(sound):
    schema = ap.read_table(sound).schema
    assert ap.read_table(sound, limit=0).schema == schema
    assert ap.read_table(sound, filters=[("id", "<", 0)]).schema == schema


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": -1}, "limit is -1"),
        ({"limit": 1.5}, "limit is 1.5"),
        ({"filters": []}, "not an expression or a list"),
        ({"filters": "id > 1"}, "not an expression or a list"),
        ({"filters": [("id", "~", 1)]}, "not a valid operator"),
        ({"filters": [("idd", "=", 1)]}, "idd"),
        ({"filters": [("id", "=", "one")]}, "does not fit"),
        ({"filters": pc.field("id") + 1}, "does not fit"),
        ({"filters": pc.field(0) > 1}, "by name"),
        ({"filters": pc.field("obj", "scroe") > 1}, "scroe"),
        ({"columns": ["obj.lable"]}, "did you mean label"),
        ({"columns": ["id.x"]}, "neither a struct nor an object column"),
        ({"columns": ["other.x"]}, 'no column "other.x"'),
        ({"columns": ["obj.label", "obj.label"]}, "twice"),
    ],
)
def test_wrong_arguments(sound, options, message):
    with pytest.raises(ap.InvalidArgumentError, match=message):
        ap.read_table(sound, **options)


NESTED = ["obj.user.tags[-1]", "id", "obj.label", "obj.user"]


def nested_rows():
    return [
        {
            "obj.user.tags[-1]": (user["tags"] or [None])[-1] if user else None,
            "id": row["id"],
            "obj.label": row["obj"]["label"],
            "obj.user": user,
        }
        for row in expected_rows()
        for user in [row["obj"]["user"]]
    ]


def test_nested_columns(sound, cli, tmp_path):
    assert ap.read_table(sound, columns=NESTED).to_pylist() == nested_rows()
    cli("unpack", sound, tmp_path / "out.parquet", "--columns", ",".join(NESTED))
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == nested_rows()
    lines = cli("cat", sound, "--columns", "obj.label,id", "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"obj.label": row["obj.label"], "id": row["id"]} for row in nested_rows()
    ]
    users = ap.read_table(sound, columns=["obj.user"], unpack=False)["obj.user"]
    assert ap.to_pylist(users, trusted=True) == [events.event(n).user for n in range(len(users))]


def test_a_plan_of_the_whole_column_serves_its_parts(sound, cli, tmp_path):
    plan = ap.Plan.from_json(ap.infer_plan(sound).to_json().replace("float64", "float32"))
    table = ap.read_table(sound, columns=[*NESTED, "obj.score"], plan=plan)
    assert table["obj.score"].type == pa.float32()
    assert table.select(NESTED).to_pylist() == nested_rows()
    (tmp_path / "plan.json").write_text(plan.to_json())
    out = tmp_path / "out.parquet"
    cli("unpack", sound, out, "--columns", "obj.score", "--plan", tmp_path / "plan.json")
    assert pq.read_table(out)["obj.score"] == table["obj.score"]


def test_other_parts_are_neither_inferred_nor_filled(tmp_path):
    bomb = []
    for _ in range(40):
        bomb = [bomb, bomb]
    when = datetime.datetime(2024, 5, 6)
    values = [{"a": {"when": when}, "bomb": bomb, "v": np.array([1, 2], "f4")}, {"bomb": 1}]
    path = events.write_objects(tmp_path / "a.parquet", obj=values)
    table = ap.read_table(path, columns=["obj.a.when", "obj.v[1]"])
    assert table.to_pydict() == {"obj.a.when": [when, None], "obj.v[1]": [2.0, None]}


def test_nested_columns_of_native_structs(tmp_path):
    inner = [pa.array([1, 2, 3]), ap.from_objects([{"k": "a"}, {"k": "b"}, {"k": "c"}])]
    meta = pa.StructArray.from_arrays(inner, ["n", "obj"], mask=pa.array([False, True, False]))
    pq.write_table(pa.table({"meta": meta, "meta.n": [7, 8, 9]}), tmp_path / "a.parquet")
    columns = ["meta.obj.k", "meta.n", 'meta["n"]']
    assert ap.read_table(tmp_path, columns=columns).to_pydict() == {
        "meta.obj.k": ["a", None, "c"],
        "meta.n": [7, 8, 9],
        'meta["n"]': [1, None, 3],
    }
    with pytest.raises(ap.InvalidArgumentError, match=r'the fields of meta are \["n", "obj"\]'):
        ap.read_table(tmp_path, columns=["meta.m"])


def test_a_bad_cell_of_a_nested_column_is_counted(tmp_path):
    deep = pickle.dumps({"a": 1, "b": [[[[[[[[1]]]]]]]], "c": list(range(99))})
    column = events.cells([pickle.dumps({"a": 1}), events.BAD, None, deep])
    pq.write_table(pa.table({"obj": column}), tmp_path / "a.parquet")
    with pytest.warns(ap.BadCellWarning, match="2 bad cells.*row 1"):
        limits = ap.Limits(max_nodes=20)
        table = ap.read_table(tmp_path, columns=["obj.a"], on_error="null", limits=limits)
    assert table["obj.a"].to_pylist() == [1, None, None, None]


def test_unpack_takes_a_dataset_and_a_scanner(sound):
    dataset, expected = ds.dataset(sound), [row["obj"] for row in expected_rows()]
    assert ap.unpack(dataset)["obj"].to_pylist() == expected
    assert ap.infer_plan(dataset) == ap.infer_plan(sound)
    scanner = dataset.scanner(columns=["obj"], filter=pc.field("id") < 5)
    assert ap.unpack(scanner).to_pydict() == {"obj": expected[:5]}


def test_unpack_takes_a_delta_table(tmp_path):
    pickles = [pickle.dumps(events.event(n)) for n in range(4)]
    deltalake.write_deltalake(tmp_path, pa.table({"id": [0, 1, 2, 3], "obj": pickles}))
    deltalake.DeltaTable(tmp_path).delete("id = 1")
    table = ap.unpack(deltalake.DeltaTable(tmp_path).to_pyarrow_dataset(), pickled=["obj"])
    assert table["obj"].to_pylist() == [expected_rows()[n]["obj"] for n in (0, 2, 3)]


def test_pickle_files_are_narrowed_too(tmp_path):
    for part in range(3):
        values = [events.event(n) for n in range(part * 10, part * 10 + 10)]
        (tmp_path / f"{part}.pkl").write_bytes(pickle.dumps(values))
    filters = [("file", "!=", str(tmp_path / "0.pkl")), ("obj.label", "=", "cat")]
    options = {"columns": ["obj.score"], "filters": filters, "limit": 4, "file_column": "file"}
    scores = [events.event(n).score for n in (12, 15, 18, 21)]
    assert ap.read_table(tmp_path, **options).to_pydict() == {"obj.score": scores}


def numbered(path, objects):
    pq.write_table(pa.table({"id": range(len(objects)), "obj": ap.from_objects(objects)}), path)
    return path


def test_a_filter_on_a_path_unpacks_nothing_else(tmp_path):
    plan = ap.infer_plan(numbered(tmp_path / "old.parquet", [{"a": 1, "b": 1.5}]))
    path = numbered(tmp_path / "new.parquet", [{"a": 1, "b": 1.5}, {"a": 2, "b": "x"}])
    table = ap.read_table(path, columns=["obj.a"], plan=plan, filters=[("obj.a", "=", 2)])
    assert table.to_pydict() == {"obj.a": [2]}


@pytest.mark.parametrize("on_objects", [("obj.k", "in", ["x"]), (("obj", "k"), "=", "x")])
def test_a_filter_holds_where_the_rows_that_are_left_lack_its_field(tmp_path, on_objects):
    path = numbered(tmp_path / "in.parquet", [{"a": 1}, {"a": 2, "k": "x"}])
    assert ids(path, filters=[("id", "=", 0), on_objects]) == []
    assert ids(path, filters=[("id", "=", 1), on_objects]) == [1]
