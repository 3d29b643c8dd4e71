"""The options and the reports of `unpack` and `inspect`, on whole datasets."""

import datetime as dt
import enum
import json
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.data.extensions import ArrowPythonObjectArray

import arrow_pickle as ap
import make_unpacked_fixture
from unpacking import (
    MAIN,
    Raw,
    assert_columns,
    assert_every_engine_reads,
    object_table,
    write_objects,
)
from unpacking_cases import GRID, at


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


def cells(path, name):
    """The bytes of an object column."""
    column = pq.ParquetFile(path).read()[name].combine_chunks()
    return getattr(column, "storage", column).to_pylist()


def lost(done):
    return re.findall(r"^  (\S+): (.*) \((\d+)\)$", done.stderr, re.M)


def test_the_last_row_of_the_last_file_counts(cli, tmp_path, out):
    early = [{"id": i, "v": i} for i in range(9000)]
    late = [{"id": 0.5, "v": "x", "new": True}]
    write_objects(tmp_path / "in" / "2.parquet", obj=early)
    write_objects(tmp_path / "in" / "10.parquet", obj=late)
    done = cli("unpack", tmp_path / "in", out, "--mixed", "json")
    assert "obj -> struct<id: float64, v: json, new: bool>" in done.stderr
    assert lost(done) == [
        ("obj.v", "stored as JSON", "9001"),
        ("obj.id", "int became an equal float", "9000"),
        ("obj.new", "missing key became null", "9000"),
    ]
    assert pq.read_table(out)["obj"].to_pylist()[-2:] == [
        {"id": 8999.0, "v": "8999", "new": None},
        {"id": 0.5, "v": '"x"', "new": True},
    ]


def test_the_report_has_each_loss_by_path_and_count(cli, tmp_path, out):
    row = {"tags": [("a", "b")], "at": at(5.5), "f": len, "n": Decimal("NaN"), "F": 1}
    other = {**row, "tags": [["a"]], "at": at(2)}
    done = cli("unpack", write_objects(tmp_path / "in.parquet", obj=[row, other, None]), out)
    assert done.stdout == "" and done.stderr.startswith(f"wrote 3 rows to {out}\n")
    assert [(path, kind.split()[0], count) for path, kind, count in lost(done)] == [
        ("obj.at", "time", "2"),
        ("obj.f", "function", "2"),
        ("obj.F", "field", "2"),
        ("obj.tags[]", "kind", "1"),
    ]


def test_a_key_cannot_steer_the_terminal(cli, tmp_path, out):
    source = write_objects(tmp_path / "in.parquet", obj=[{"\x1b[2J\n": (1,)}])
    assert "\x1b" not in cli("unpack", source, out).stderr + cli("inspect", source).stdout


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "arrows"])
def test_batches_with_other_enum_members_make_one_column(cli, tmp_path, suffix):
    colors = [MAIN.Color.RED, None, MAIN.Color.GREEN]
    columns = {"obj": [{"color": c, "all": [c]} for c in colors], "color": colors}
    for row in range(3):
        part = {name: values[row : row + 1] for name, values in columns.items()}
        write_objects(tmp_path / "in" / f"{row}.parquet", **part)
    out = tmp_path / f"out.{suffix}"
    cli("unpack", tmp_path / "in", out)
    if suffix == "parquet":
        assert_every_engine_reads(out, **columns)
        return
    is_file = suffix == "arrow"
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(out).read_all()
    frame = (pl.read_ipc if is_file else pl.read_ipc_stream)(out)
    for found in (table, frame.to_arrow()):
        assert_columns(found.to_pydict(), table.schema, columns)


def test_nested_enums_are_read_across_row_groups(cli, tmp_path, out):
    rows = [{"color": color, "padding": bytes(10 << 20)} for color in [*MAIN.Color] * 2]
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), out, "--compression", "none")
    assert pq.read_metadata(out).num_row_groups > 1
    colors = pq.read_table(out)["obj"].combine_chunks().field("color")
    assert colors.to_pylist() == ["RED", "GREEN"] * 2


def test_stale_pandas_metadata_is_dropped(cli, tmp_path, out):
    frame = pd.DataFrame({"obj": pd.array([1, 2], "Int64")})
    stale = {**pa.Table.from_pandas(frame).schema.metadata, b"owner": b"me"}
    table = object_table(obj=[{"a": 1}, {"a": 2}]).replace_schema_metadata(stale)
    pq.write_table(table, tmp_path / "in.parquet")
    cli("unpack", tmp_path / "in.parquet", out)
    assert pq.read_schema(out).metadata == {b"owner": b"me"}
    assert pd.read_parquet(out)["obj"].tolist() == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize("index", [pd.RangeIndex(100, 102, name="frame"), pd.Index(["x", "y"])])
def test_pandas_keeps_its_index_and_the_other_dtypes(cli, tmp_path, out, index):
    cells = [pickle.dumps({"a": 1}), pickle.dumps({"a": 2})]
    frame = pd.DataFrame({"obj": cells, "n": pd.array([None, 2**60 + 1], "Int64")}, index)
    frame.to_parquet(tmp_path / "in.parquet")
    cli("unpack", tmp_path / "in.parquet", out, "--pickled=obj", "--keep-pickles")
    found = pd.read_parquet(out, columns=["obj", "n"])
    pd.testing.assert_series_equal(found["n"], frame["n"])
    assert found["obj"].tolist() == [{"a": 1}, {"a": 2}]


def test_flags_without_names_stay_apart(cli, tmp_path, out):
    flag = enum.IntFlag("Mode", {"R": 4, "W": 2}, module="__main__")
    source = write_objects(tmp_path / "in.parquet", obj=[flag(n) for n in (8, 16, 0, 12, 4)])
    cli("unpack", source, out)
    assert pq.read_table(out)["obj"].to_pylist() == ["8", "16", "", flag(12).name, "R"]


def test_a_memoryview_is_bytes(cli, tmp_path, out):
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=[memoryview(b"ab"), b"c"]), out)
    assert pq.read_table(out)["obj"].to_pylist() == [b"ab", b"c"]


NATIVE = {
    "half_hour": pa.array([at(5.5)]),
    "half_hour_inside": pa.array([{"at": [at(5.75)]}]),
    "whole_hour": pa.array([at(2)]),
    "wide_decimal": pa.array([Decimal(10**45 + 1)]),
    "narrow_decimal256": pa.array([Decimal("1.5")], pa.decimal256(5, 1)),
    "duration": pa.array([dt.timedelta(days=1)]),
    "nulls": pa.nulls(1),
    "half": pa.array(np.ones(1, "f2")),
    "map": pa.array([{1: "a"}], pa.map_(pa.int8(), pa.string())),
}
# Polars refuses these in the input as well.
NOT_FOR_POLARS = {"half_hour", "half_hour_inside", "wide_decimal"}


@pytest.mark.parametrize("name", NATIVE)
def test_a_native_column_stays_as_it_is(cli, tmp_path, out, name):
    table = object_table(obj=[1]).append_column("native", NATIVE[name])
    pq.write_table(table, tmp_path / "in.parquet")
    cli("unpack", tmp_path / "in.parquet", out)
    values = NATIVE[name].to_pylist(maps_as_pydicts="strict")
    assert pq.read_table(out)["native"] == pq.read_table(tmp_path / "in.parquet")["native"]
    if name not in NOT_FOR_POLARS:
        assert_every_engine_reads(out, obj=[1], native=values)


def test_keep_pickles_keeps_the_bytes_under_a_free_name(cli, tmp_path, out):
    table = object_table(obj=[(1, "a"), Raw(None)]).append_column("OBJ_pickle", pa.array([1, 2]))
    pq.write_table(table, tmp_path / "in.parquet")
    cli("unpack", tmp_path / "in.parquet", out, "--keep-pickles")
    assert pq.read_schema(out).names == ["obj", "obj_pickle_", "OBJ_pickle"]
    assert cells(out, "obj_pickle_") == cells(tmp_path / "in.parquet", "obj")
    assert json.loads(cli("inspect", out, "--json").stdout)["columns"][1]["type"] == "pickle"


def test_columns_selects_and_orders(cli, tmp_path, out):
    source = write_objects(tmp_path / "in.parquet", a=[1], bad=[Raw(b"?")], c=["x"])
    cli("unpack", source, out, "--columns", "c,a")
    assert list(pq.read_table(out).to_pydict().items()) == [("c", ["x"]), ("a", [1])]
    done = cli("unpack", source, tmp_path / "other.parquet", "--columns", "d", check=False)
    assert done.returncode == 2 and '"d"' in done.stderr


def test_on_error(cli, tmp_path, out):
    source = write_objects(tmp_path / "in.parquet", obj=[1, Raw(b"\x80\x05K"), 3])
    done = cli("unpack", source, out, check=False)
    assert done.returncode == 2 and list(tmp_path.iterdir()) == [source]
    assert re.search(r"in\.parquet.*obj.*row 1", done.stderr)
    done = cli("unpack", source, out, "--on-error", "null")
    assert pq.read_table(out)["obj"].to_pylist() == [1, None, 3]
    assert lost(done) == [("obj", "bad cell became null", "1")]
    assert re.search(r"first bad cell: .*in\.parquet.*obj.*row 1", done.stderr)


def test_a_saved_plan_is_edited_and_applied_to_other_files(cli, tmp_path, out):
    saved = tmp_path / "plan.json"
    first = write_objects(tmp_path / "first.parquet", obj=[{"n": 1, "note": "x"}])
    cli("unpack", first, tmp_path / "inferred.parquet", "--save-plan", saved)
    cli("unpack", first, tmp_path / "planned.parquet", "--plan", saved)
    assert (tmp_path / "planned.parquet").read_bytes() == (
        tmp_path / "inferred.parquet"
    ).read_bytes()

    plan = json.loads(saved.read_text())
    record = plan["columns"][0]["type"]["struct"]
    assert record == {"fields": {"n": "int64", "note": "utf8"}}
    record.update(fields={"n": "uint8"}, rename={"n": "count"}, drop_other_keys=True)
    saved.write_text(json.dumps(plan, indent=1), encoding="utf-8-sig", newline="\r\n")
    second = write_objects(tmp_path / "second.parquet", obj=[{"n": 2, "new": 0}, {"n": 256}])
    done = cli("unpack", second, out, "--plan", saved, check=False)
    assert done.returncode == 2 and not out.exists()
    assert re.search(r"row 1.*the int 256 does not fit the type uint8", done.stderr)
    cli("unpack", second, out, "--plan", saved, "--on-error", "null")
    assert pq.read_table(out)["obj"].to_pylist() == [{"count": 2}, None]


def test_a_plan_that_is_none_is_named(cli, tmp_path, out):
    source = write_objects(tmp_path / "in.parquet", obj=[1])
    for plan in (source, tmp_path / "absent.json"):
        done = cli("unpack", source, out, "--plan", plan, check=False)
        assert done.returncode == 2 and plan.name in done.stderr


def test_a_saved_plan_replaces_nothing_unasked(cli, tmp_path, out):
    source = write_objects(tmp_path / "in.parquet", obj=[1])
    (tmp_path / "plan.json").write_text("mine")
    before = source.read_bytes()
    for flags in ([tmp_path / "plan.json"], [source, "--overwrite"], [out], [out / "plan.json"]):
        assert cli("unpack", source, out, "--save-plan", *flags, check=False).returncode == 2
    assert (tmp_path / "plan.json").read_text() == "mine"
    assert source.read_bytes() == before and not out.exists()


def test_a_directory_mirrors_the_files_and_partitions(cli, corpus, tmp_path):
    source, out = corpus / "ray" / "partitioned", tmp_path / "out"
    cli("unpack", source, out)
    files = sorted(path.relative_to(source) for path in source.rglob("*.parquet"))
    assert sorted(path.relative_to(out) for path in out.rglob("*") if path.is_file()) == files
    rows = pl.read_parquet(out, hive_partitioning=True).sort("id")
    assert rows["obj"].to_list() == [{"index": i, "text": f"word{i}"} for i in range(6)]
    assert rows["year"].to_list() == [2023] * 4 + [2024] * 2


def test_files_that_disagree_get_one_schema(cli, corpus, tmp_path):
    cli("unpack", corpus / "ray" / "type_drift", tmp_path / "out")
    schemas = [pq.read_schema(path) for path in (tmp_path / "out").iterdir()]
    assert [schema.field("obj").type.names for schema in schemas] == [["str", "int", "dict"]] * 6


def test_no_rows(cli, tmp_path, out):
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=[]), out)
    assert_every_engine_reads(out, obj=[])


def test_objects_inside_maps_and_lists(cli, tmp_path, out):
    objects = ArrowPythonObjectArray.from_objects
    by_name = pa.MapArray.from_arrays([0, 1, 1], ["a"], objects([1j]))
    pairs = pa.FixedSizeListArray.from_arrays(objects([{1}, None, None, None]), 2)
    pq.write_table(pa.table({"by_name": by_name, "pairs": pairs}), tmp_path / "in.parquet")
    cli("unpack", tmp_path / "in.parquet", out)
    assert_every_engine_reads(out, by_name=[{"a": 1j}, {}], pairs=[[{1}, None], [None, None]])


def test_unpack_then_pack_gives_the_objects_back(cli, tmp_path, out):
    rows = [
        {"id": i, "by": {i: [b"x"]}, "at": at(2), "price": Decimal("1.50"), "grid": GRID + i}
        for i in range(2)
    ]
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), out)
    cli("pack", out, tmp_path / "back.parquet", "--columns", "obj")
    back = [pickle.loads(cell) for cell in cells(tmp_path / "back.parquet", "obj")]
    np.testing.assert_equal(back, rows)
    assert back[1]["grid"].dtype == GRID.dtype and back[1]["at"].utcoffset() == at(2).utcoffset()


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_ragged_tensors_are_canonical_except_to_other_readers_of_parquet(cli, tmp_path, suffix):
    rows = [{"grid": GRID}, {"grid": GRID.T}]
    out = tmp_path / f"out{suffix}"
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), out)
    schema = pq.read_schema(out) if suffix == ".parquet" else pa.ipc.open_file(out).schema
    name = getattr(schema.field("obj").type.field("grid").type, "extension_name", None)
    assert name == (None if suffix == ".parquet" else "arrow.variable_shape_tensor")
    cli("pack", out, tmp_path / "back.parquet", "--columns", "obj")
    back = [pickle.loads(cell) for cell in cells(tmp_path / "back.parquet", "obj")]
    np.testing.assert_equal(back, rows)


def test_inspect_counts_classes_as_python_names_them(cli, tmp_path):
    values = [MAIN.Token(1, "a"), MAIN.Token(2, "b"), MAIN.Color.RED, None, (1,), {1}, GRID]
    values += [np.float32(1), at(0), Decimal(1), bytearray(), 1j, dt.date.min, frozenset()]
    source = write_objects(tmp_path / "in" / "day=1" / "a.parquet", obj=[*values, Raw(None)])
    classes = {}
    for value, cell in zip(values, cells(source, "obj"), strict=False):
        name = f"{type(value).__module__}.{type(value).__name__}"
        tally = classes.setdefault(name, {"class": name, "cells": 0, "bytes": 0})
        tally.update(cells=tally["cells"] + 1, bytes=tally["bytes"] + len(cell))
    assert json.loads(cli("inspect", tmp_path / "in", "--json", "--mixed", "json").stdout) == {
        "arrow_pickle_inspect": 1,
        "files": 1,
        "rows": len(values) + 1,
        "bytes": source.stat().st_size,
        "columns": [
            {"name": "obj", "type": "pickle", "partition": False},
            {"name": "day", "type": "int64", "partition": True},
        ],
        "object_columns": [
            {
                "column": ["obj"],
                "cells": len(values),
                "bytes": sum(tally["bytes"] for tally in classes.values()),
                "nulls": 1,
                "bad_cells": 0,
                "classes": sorted(classes.values(), key=lambda t: (-t["cells"], t["class"])),
                "unpacks_to": "json",
            }
        ],
    }
    text = cli("inspect", tmp_path / "in", "--mixed", "json").stdout
    assert text.startswith("1 file, 15 rows, 2 columns") and len(text.splitlines()) <= 24
    assert re.search(r"2 .* __main__\.Token\n", text) and "and 5 more" in text


def test_inspect_shows_the_start_of_a_long_value(cli, tmp_path):
    row = {"array": np.arange(9999), "list": [*range(9999)], "map": {n: n for n in range(9999)}}
    lines = cli("inspect", write_objects(tmp_path / "in.parquet", obj=[row])).stdout.splitlines()
    for line, value in zip(lines[-3:], [row["list"], row["list"], row["map"]], strict=True):
        assert repr(value)[:30] in line


def test_inspect_lists_the_tensors_of_a_checkpoint(cli, corpus):
    found = json.loads(cli("inspect", corpus / "torch" / "state_dict.pt", "--json").stdout)
    assert found["object_columns"][0]["classes"][0]["class"] == "collections.OrderedDict"
    first = {"name": "0.weight", "dtype": "float32", "shape": [2, 3], "unreadable": None}
    assert (len(found["tensors"]), found["tensors"][0]) == (9, first)


@pytest.mark.parametrize("command", ["convert", "unpack"])
def test_a_file_that_the_first_release_unpacked(cli, out, command):
    cli(command, make_unpacked_fixture.FIXTURE, out)
    assert pq.read_table(out).equals(pq.read_table(make_unpacked_fixture.FIXTURE), True)
    lines = cli("cat", out, "--format", "jsonl").stdout.splitlines()
    found = [json.loads(line)["obj"] for line in lines]
    found = [(row["x"], row["X_1"], row["t"]["data"]) for row in found]
    assert found == [(v.x, v.X, v.t.tolist()) for v in make_unpacked_fixture.OBJECTS]


def test_a_checkpoint_reports_its_values_that_are_not_tensors(cli, corpus, tmp_path, out):
    cli("unpack", corpus / "torch" / "state_dict.pt", tmp_path / "weights.parquet", "--strict")
    optimizer = corpus / "torch" / "optimizer.pt"
    assert cli("unpack", optimizer, out, "--strict", check=False).returncode == 2
    assert not out.exists()
    done = cli("unpack", optimizer, out, "--report", tmp_path / "report.json")
    assert "values that are not tensors" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["rows"] == len(pq.read_table(out)) and report["losses"][0]["is_value_loss"]


def test_python_warns_of_a_checkpoints_values_that_are_not_tensors(corpus):
    reports = []
    with pytest.warns(ap.LossWarning, match="values that are not tensors"):
        table = ap.read_table(corpus / "torch" / "optimizer.pt", on_report=reports.append)
    assert reports[0].rows == len(table) and len(reports[0].losses) == 1


def test_cat_tells_of_bytes_after_stop(cli, tmp_path):
    source = write_objects(tmp_path / "in.parquet", obj=[Raw(b"K\x01.K\x02.")])
    assert "1 cell had bytes after STOP" in cli("cat", source).stderr
