"""`unpack` guesses its plan from the first rows, and gives what inference over all rows gives."""

import datetime as dt
import decimal
import json
import pickle
import types

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unpacking import Raw, object_table, write_objects

ROWS = 20_000

# The usual value, and the one that a late row has.
SURPRISES = {
    "none": ({"a": 1}, {"a": 2}),
    "float": (1, 0.5),
    "text": ([1], ["a"]),
    "new key": ({"a": 1}, {"a": 1, "b": 2}),
    "later key": ({"a": 1, "b": 2}, {"b": 1, "c": None, "a": 2}),
    "order of keys": ({"b": 1, "a": 2}, {"a": 1, "b": 2}),
    "null beside arrays": (np.zeros(2, "f4"), None),
    "wider array": (np.zeros(2, "f4"), np.ones(2, "f8")),
    "list among tuples": ((1, 2.5), [1, 2.5]),
    "other zone": (
        dt.datetime(2020, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=2))),
        dt.datetime(2020, 1, 1, tzinfo=dt.UTC),
    ),
    "more digits": (decimal.Decimal("1.5"), decimal.Decimal("100.125")),
    "always null before": ({"a": None}, {"a": "x"}),
}


def write_with_surprise(folder, usual, late, at, files):
    cells = [Raw(pickle.dumps(usual))] * ROWS
    cells[at] = Raw(pickle.dumps(late))
    table = object_table(obj=cells).append_column("id", pa.array(range(ROWS)))
    folder.mkdir()
    for file in range(files):
        part = table.slice(file * ROWS // files, ROWS // files)
        pq.write_table(part, folder / f"{file}.parquet", row_group_size=3000)
    return folder


@pytest.mark.parametrize(("at", "files", "threads"), [(ROWS - 1, 1, 1), (9001, 4, 2)])
@pytest.mark.parametrize("name", SURPRISES)
def test_a_late_row_gives_the_plan_that_an_early_one_gives(cli, tmp_path, name, at, files, threads):
    found = {}
    for row in 0, at:
        source = write_with_surprise(tmp_path / str(row), *SURPRISES[name], row, files)
        out, plan, report = (tmp_path / f"{row}.{end}" for end in ("parquet", "plan", "report"))
        cli("unpack", source, out, "--save-plan", plan, "--report", report, "--threads", threads)
        table = pq.read_table(out)
        assert table["id"].to_pylist() == list(range(ROWS))
        cells = table["obj"].take([row, 1]).to_pylist()
        found[row] = plan.read_text(), json.loads(report.read_text())["losses"], cells
    assert found[at] == found[0]
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(".")]


def test_a_misfit_of_the_guess_is_no_bad_cell(cli, tmp_path):
    source = write_with_surprise(tmp_path / "in", 1, 0.5, ROWS - 1, 2)
    cli("unpack", source, tmp_path / "out.parquet", "--on-error", "null")
    assert pq.read_table(tmp_path / "out.parquet")["obj"].to_pylist() == [1] * (ROWS - 1) + [0.5]


def test_a_bad_cell_after_a_misfit_is_named_by_its_row(cli, tmp_path):
    cells = [Raw(pickle.dumps(1))] * ROWS
    cells[9000], cells[12_345] = Raw(pickle.dumps("a")), Raw(b"\x80\x05K")
    source = write_objects(tmp_path / "in.parquet", obj=cells)
    done = cli("unpack", source, tmp_path / "out.parquet", check=False)
    assert 'column "obj", row 12345' in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_keys_that_turn_sparse_after_the_first_rows(cli, tmp_path):
    rows = [{f"k{key}": 1 for key in range(40)}] * 1024 + [{"k0": 2}] * ROWS
    source = write_objects(tmp_path / "in.parquet", obj=[Raw(pickle.dumps(row)) for row in rows])
    cli("unpack", source, tmp_path / "out.parquet")
    column = pq.read_table(tmp_path / "out.parquet")["obj"]
    assert pa.types.is_map(column.type)
    assert column.to_pylist(maps_as_pydicts="strict") == rows


@pytest.mark.parametrize("fanouts", [(30, 30, 4), (4, 4, 4, 4, 4)])
def test_sparse_nested_keys_are_maps(cli, tmp_path, fanouts):
    def row(number):
        value = number
        for level, fanout in enumerate(reversed(fanouts)):
            value, number = {f"{'abcde'[level]}{number % fanout}": value}, number // fanout
        return value

    def without_nulls(value):
        if not isinstance(value, dict):
            return value
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}

    rows, out = [row(number) for number in range(4000)], tmp_path / "out.parquet"
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), out)
    assert pq.read_metadata(out).num_columns < 40
    found = pq.read_table(out)["obj"].to_pylist(maps_as_pydicts="strict")
    assert list(map(without_nulls, found)) == rows


def test_sparse_attributes_are_a_map_of_their_class(cli, tmp_path):
    items = [types.SimpleNamespace(**{f"k{i % 900}": float(i)}) for i in range(5000)]
    source = write_objects(tmp_path / "in.parquet", obj=[items])
    plan, out = tmp_path / "plan.json", tmp_path / "out.parquet"
    cli("unpack", source, tmp_path / "first.parquet", "--save-plan", plan)
    assert "nothing was lost" in cli("unpack", source, out, "--plan", plan).stderr
    column = pq.read_table(out)["obj"]
    assert column.type.value_field.metadata[b"arrow_pickle.class"] == b"types.SimpleNamespace"
    assert column.to_pylist(maps_as_pydicts="strict") == [[vars(item) for item in items]]


def test_deep_sparse_keys_that_no_map_holds_stay_a_struct(cli, tmp_path):
    def nested(value):
        for _ in range(17):
            value = {"a": value}
        return value

    full = {f"k{i}": 1 if i % 2 else "x" for i in range(200)}
    source = write_objects(tmp_path / "in.parquet", obj=[nested(full)] + [nested({})] * 15)
    cli("unpack", source, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["obj"][0].as_py() == nested(full)
