"""A job in Python says when it misses a path or loses a value."""

import json
import types
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import arrow_pickle.ray

USERS = [None, {"user": types.SimpleNamespace(name="Ada", tags=["x"])}, {"user": {"age": None}}]


@pytest.mark.parametrize("kind", [None, pa.string()])
@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("usr.name", "did you mean user?"),
        ("user.nmae", "did you mean user.name"),
        ("user.AGE", "did you mean user.age"),
        ("user.zzz", "cells have user.age, user.name, user.tags"),
        ("user.tags[1]", "cells have user.tags"),
    ],
)
def test_a_path_that_no_row_has_is_an_error(path, hint, kind):
    column = ap.from_objects(USERS)
    with pytest.raises(ap.InvalidArgumentError, match="missing_ok=True") as caught:
        ap.extract(column, path, kind)
    assert str(caught.value).startswith(f"no cell has {path}; {hint}")
    assert ap.extract(column, path, kind, missing_ok=True).to_pylist() == [None] * 3


def test_a_path_need_only_be_in_one_row_of_one_chunk():
    column = ap.from_objects(USERS)
    chunks = pa.chunked_array([column[:2], column[2:], column[:1]])
    assert ap.extract(chunks, "user.age").to_pylist() == [None] * 4
    assert ap.extract(column[:0], "user").to_pylist() == []
    assert ap.extract(column.take([None, None] + [0])[:2], "user").to_pylist() == [None] * 2


def narrow_plan(table):
    plan = json.loads(ap.infer_plan(table).to_json())
    plan["columns"][0]["type"] = "float32"
    return ap.Plan.from_json(json.dumps(plan))


def read_by_a_task(table, path, plan):
    source = ap._files.Source.of(path, None, (), None)
    files = source.find()
    (part,) = ap.ray._split(files, source.reading, 1)
    return list(part.read(files.read_schema(), plan, ap._options.Job()))


JOBS = {
    "read_table": lambda table, path, plan: ap.read_table(path, plan=plan),
    "read_batches": lambda table, path, plan: list(ap.read_batches(path, plan=plan)),
    "unpack": lambda table, path, plan: ap.unpack(table, plan=plan),
    "with on_report": lambda table, path, plan: ap.unpack(table, plan=plan, on_report=repr),
    "reader": lambda table, path, plan: ap.unpack(table.to_reader(), plan=plan).read_all(),
    "extract": lambda table, path, plan: ap.extract(table["obj"], "", pa.float32()),
    "unpack_batch": lambda table, path, plan: ap.ray.unpack_batch(table, plan),
    "Ray's read task": read_by_a_task,
}


@pytest.mark.parametrize("name", JOBS)
def test_a_lost_value_is_one_warning(name, tmp_path):
    table = pa.table({"obj": ap.from_objects([0.5, 0.1, 0.2])})
    pq.write_table(table, tmp_path / "a.parquet")
    with pytest.warns(ap.LossWarning, match=r"rounded \(2\)") as caught:
        JOBS[name](table, tmp_path / "a.parquet", narrow_plan(table))
    assert [[loss.values for loss in warning.message.losses] for warning in caught] == [[2]]


def test_the_warning_can_be_made_an_error_and_is_not_given_for_types():
    table = pa.table({"obj": ap.from_objects([0.1])})
    with warnings.catch_warnings(action="error"):
        assert ap.unpack(ap.from_objects([(1, 2), {3}])).to_pylist() == [[1, 2], [3]]
        with pytest.raises(ap.LossWarning):
            ap.unpack(table, plan=narrow_plan(table))


STREAMS = {
    "read_batches": lambda table, path, **options: ap.read_batches(path, **options),
    "unpack": lambda table, path, **options: ap.unpack(table.to_reader(), **options),
}


def stream_of(name, folder, parts, **options):
    tables = [pa.table({"obj": ap.from_objects(part)}) for part in parts]
    for number, table in enumerate(tables):
        pq.write_table(table, folder / f"{number}.parquet")
    plan = narrow_plan(pa.table({"obj": ap.from_objects([0.5])}))
    return STREAMS[name](pa.concat_tables(tables), folder, plan=plan, **options)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_warns_before_it_hands_out_a_loss_and_gives_the_total(name, tmp_path):
    reader = stream_of(name, tmp_path, [[0.5], [0.1], [0.2, 0.3]])
    with warnings.catch_warnings(record=True, action="always") as caught:
        counts = [len(caught) for _ in reader]
    assert counts == [0, 1, 1]
    assert [warning.message.losses[0].values for warning in caught] == [1, 3]


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_warns_before_it_hands_out_a_bad_cell(name, tmp_path):
    reader = stream_of(name, tmp_path, [[0.5, "a"], [0.5]], on_error="null")
    with pytest.warns(ap.BadCellWarning, match="1 bad cell.*row 1"):
        assert reader.read_next_batch()["obj"].to_pylist() == [0.5, None]


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_no_rows_after_a_warning_that_was_an_error(name, tmp_path):
    reader = stream_of(name, tmp_path, [[0.1], [0.5]])
    with warnings.catch_warnings(action="error"), pytest.raises(ap.LossWarning):
        reader.read_next_batch()
    assert list(reader) == []
