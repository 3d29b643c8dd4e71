"""Values that share no Arrow type stay typed, and a plan grows with its data."""

import json
import types

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import app_models as app
import arrow_pickle as ap
from unpacking import object_table, write_objects


def unpacked(values, **options):
    return ap.unpack(object_table(obj=values), **options)["obj"]


def test_text_beside_lists_can_be_queried_and_the_report_points_to_the_rare_row(cli, tmp_path):
    rows = [{"content": f"answer {n}"} for n in range(99)]
    rows.insert(41, {"content": [{"type": "text"}]})
    source, out = write_objects(tmp_path / "in.parquet", obj=rows), tmp_path / "out.parquet"
    done = cli("unpack", source, out, "--report", tmp_path / "report.json")
    query = f"select count(*) from '{out}' where obj.content.str like 'answer%'"
    assert duckdb.sql(query).fetchall() == [(99,)]
    assert f"obj.content: 99 str; 1 list, first in row 41 of {source}" in done.stderr
    rare, _ = json.loads((tmp_path / "report.json").read_text())["mixed"]
    assert (rare["kind"], rare["count"], rare["first_row"]) == ("list", 1, 41)


def test_each_kind_has_its_child_and_one_is_set():
    values = {"str": "a", "int": 1, "float": 0.5, "bool": True, "bytes": b"b", "list": [1]}
    values |= {"dict": {"k": 1}}
    column = unpacked([*values.values(), None])
    assert column.type.names == list(values)
    expected = [dict.fromkeys(values) | {kind: value} for kind, value in values.items()]
    assert column.to_pylist() == [*expected, None]


def test_ints_that_no_float_holds_are_apart_from_floats():
    assert unpacked([2**53 + 1, 0.5]).to_pylist() == [
        {"int": 2**53 + 1, "float": None},
        {"int": None, "float": 0.5},
    ]


def test_dicts_beside_instances_are_one_struct(cli, tmp_path):
    rows = [types.SimpleNamespace(text="a")] * 3 + [{"error": "timeout"}]
    source, out = write_objects(tmp_path / "in.parquet", obj=rows), tmp_path / "out.parquet"
    assert "1 builtins.dict, first in row 3" in cli("unpack", source, out).stderr
    assert pq.read_table(out)["obj"].to_pylist()[2:] == [
        {"__class__": "types.SimpleNamespace", "text": "a", "error": None},
        {"__class__": "builtins.dict", "text": None, "error": "timeout"},
    ]


def test_a_nan_among_no_numbers_is_a_reported_null():
    reports = []
    assert unpacked(["a", float("nan"), "NaN"], on_report=reports.append).to_pylist() == [
        "a",
        None,
        "NaN",
    ]
    assert [(loss.what, loss.values) for loss in reports[0].losses] == [
        ("NaN, NaT or NA became null", 1)
    ]
    assert np.isnan(unpacked([1.5, float("nan")])[1].as_py())


def test_a_lone_surrogate_is_a_kind_of_its_own():
    assert unpacked(["a", "b\ud800"]).to_pylist() == [
        {"str": "a", "str_bytes": None},
        {"str": None, "str_bytes": "b\ud800".encode("utf-8", "surrogatepass")},
    ]


@pytest.mark.parametrize("convert", [lambda image: image, np.array])
def test_one_float_image_leaves_the_others_as_they_are(convert):
    images = [convert(Image.new("RGB", (50, 50)))] * 20
    odd = convert(Image.new("F", (2, 2)))
    odd = odd[..., None] if isinstance(odd, np.ndarray) else odd
    assert unpacked([*images, odd]).nbytes < 1.1 * unpacked(images).nbytes


def test_json_remains_on_request_and_for_cycles():
    assert list(map(json.loads, unpacked([1, "a"], mixed="json").to_pylist())) == [1, "a"]
    cycle = [1]
    cycle.append(cycle)
    assert unpacked([cycle]).type.value_type.extension_name == "arrow.json"


def extended(first, second, edit=lambda target: None):
    plan = json.loads(ap.infer_plan(object_table(obj=first)).to_json())
    edit(plan["columns"][0]["type"])
    plan = ap.infer_plan(object_table(obj=second), extend=ap.Plan.from_json(json.dumps(plan)))
    unpacked(first, plan=plan), unpacked(second, plan=plan)
    return str(plan).strip().removeprefix("obj: ")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"a": None}, {"a": "x"}, "struct<a: utf8>"),
        ({"a": 1}, {"b": 0.5}, "struct<a: int64, b: float64>"),
        ([1], [0.5], "list<float64>"),
        ("a", [1], "kinds<str: utf8, list: list<int64>>"),
        (np.int8(1), np.int16(300), "int16"),
        (np.zeros(2, "f4"), np.zeros(3, "f4"), "list<float32>"),
        ({}, {1: "a"}, "map<int64, utf8>"),
        (app.Slotted(1), {"error": "e"}, "struct<__class__: utf8, k0: int64, error: utf8>"),
        (1.5, None, "float64"),
    ],
)
def test_a_plan_widens_just_as_far_as_new_rows_need(first, second, expected):
    assert extended([first], [second]) == expected


def test_the_command_extends_a_plan_keeps_its_edits_and_says_what_changed(cli, tmp_path):
    plan, out = tmp_path / "plan.json", tmp_path / "out.parquet"
    first = write_objects(tmp_path / "1.parquet", obj=[{"score": 0.5, "refusal": None, "x": 1}])
    cli("unpack", first, out, "--save-plan", plan)
    edited = json.loads(plan.read_text())
    record = edited["columns"][0]["type"]["struct"]
    record["fields"]["score"], record["rename"] = "float32", {"x": "y"}
    plan.write_text(json.dumps(edited))
    second = write_objects(tmp_path / "2.parquet", obj=[{"score": 0.25, "refusal": "no", "x": 2}])
    assert cli("unpack", second, out, "--overwrite", "--plan", plan, check=False).returncode == 2
    flags = ["--overwrite", "--extend-plan", plan, "--save-plan", plan]
    assert "obj.refusal: null -> utf8" in cli("unpack", second, out, *flags).stderr
    fields = {"score": pa.float32(), "refusal": pa.string(), "y": pa.int64()}
    assert pq.read_table(out)["obj"].type == pa.struct(fields)
    assert "needs no change" in cli("unpack", first, out, *flags).stderr
