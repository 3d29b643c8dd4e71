"""Imported enums, named tuples and frozen dataclasses, with and without the user's names."""

import json
import os
import pathlib
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import app_models as app
import arrow_pickle as ap
from same_objects import assert_same, loads
from unpacking import object_table, write_objects

ROW = {
    "color": app.Color.GREEN,
    "role": app.Role.BOT,
    "access": app.Access.READ | app.Access.WRITE,
    "planet": app.Planet.MARS,
    "box": app.Box(1, 2.5),
    "single": app.Single("s"),
    "frozen": app.Frozen("a", [1]),
}
CLASSES = [type(value) for value in ROW.values()]
NAMED = {
    "color": "GREEN",
    "role": "BOT",
    "access": ROW["access"].name,
    "planet": "MARS",
    "box": ROW["box"]._asdict(),
    "single": {"k0": "s"},
    "frozen": {"k0": "a", "k1": [1]},
}


def test_without_names_values_have_nothing_around_them():
    column = ap.unpack(object_table(obj=[ROW]))["obj"]
    found = column[0].as_py()
    assert (found["color"], found["role"], found["access"], found["single"]) == (2, "bot", 3, "s")
    assert (found["box"], found["frozen"]) == ({"0": 1, "1": 2.5}, {"0": "a", "1": [1]})
    assert column.type.field("color").metadata == {b"arrow_pickle.class": b"app_models.Color"}


def test_members_of_several_enums_have_their_class():
    found = ap.unpack(object_table(obj=[app.Color.RED, app.Access.WRITE]))["obj"].to_pylist()
    assert found == [
        {"__class__": "app_models.Color", "0": 1},
        {"__class__": "app_models.Access", "0": 2},
    ]


def test_members_can_be_the_keys_of_a_map():
    assert ap.unpack(object_table(obj=[{app.Color.RED: "a"}]))["obj"].to_pylist() == [[(1, "a")]]


@pytest.mark.parametrize(
    ("path", "expected"),
    [("color.value", 2), ("box[0]", 1), ("box[-1]", 2.5), ("frozen[1][0]", 1), ("single[0]", "s")],
)
def test_paths_reach_them_as_python_would(path, expected):
    assert ap.extract(ap.from_objects([ROW]), path).to_pylist() == [expected]


def test_sql_reaches_them(cli, tmp_path):
    source = write_objects(tmp_path / "in.parquet", obj=[ROW])
    query = "select obj.color.value as v, obj.role as r, pickle_get_int(obj, 'box', 0) as x from t"
    done = cli("sql", query, "--table", f"t={source}", "--format", "jsonl")
    assert json.loads(done.stdout) == {"v": 2, "r": "bot", "x": 1}


def test_with_names_they_unpack_as_embedded_ones_do(tmp_path):
    source = write_objects(tmp_path / "in.parquet", obj=[ROW])
    table = ap.read_table(source, classes=CLASSES)
    assert table["obj"].to_pylist() == [NAMED]
    color = table["obj"].type.field("color")
    assert color.type == pa.dictionary(pa.int32(), pa.string())
    assert json.loads(color.metadata[b"arrow_pickle.values"]) == {"GREEN": 2}
    assert_same(loads(ap.pack(table, restore=True, allow="app_models.*")["obj"]), [ROW])


def test_a_plan_keeps_the_names_and_classes_give_those_of_new_members():
    plan = ap.infer_plan(object_table(obj=[ROW]), classes=CLASSES)
    assert ap.unpack(object_table(obj=[ROW]), plan=plan)["obj"].to_pylist() == [NAMED]
    later = object_table(obj=[{**ROW, "color": app.Color.CRIMSON}])
    assert ap.unpack(later, plan=plan, classes=CLASSES)["obj"][0]["color"].as_py() == "RED"
    with pytest.raises(ap.MismatchError, match="app_models.Color"):
        ap.unpack(later, plan=plan)


def test_the_command_takes_the_file_that_python_writes(cli, tmp_path):
    path = os.pathsep.join([str(pathlib.Path(app.__file__).parent), os.environ["PYTHONPATH"]])
    command = [sys.executable, "-m", "arrow_pickle", "classes", "app_models"]
    names = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path})
    (tmp_path / "classes.json").write_bytes(names)
    source, out = write_objects(tmp_path / "in.parquet", obj=[ROW]), tmp_path / "out.parquet"
    cli("unpack", source, out, "--classes", tmp_path / "classes.json", "--strict")
    assert pq.read_table(out)["obj"].to_pylist() == [NAMED]


@pytest.mark.parametrize("edit", ["fields", "rename"])
def test_an_edit_of_the_plan_gives_names(edit):
    table = object_table(obj=[app.Box(1, 2.5)])
    plan = json.loads(ap.infer_plan(table).to_json())
    edits = {"fields": {"x": "int64", "y": "float64"}, "rename": {"0": "x", "1": "y"}}
    plan["columns"][0]["type"]["struct"][edit] = edits[edit]
    reports = []
    named = ap.unpack(table, plan=ap.Plan.from_json(json.dumps(plan)), on_report=reports.append)
    assert (named["obj"].to_pylist(), reports[0].losses) == ([{"x": 1, "y": 2.5}], ())
    assert_same(loads(ap.pack(named, restore=True, trusted=True)["obj"]), [app.Box(1, 2.5)])


def test_ray_takes_names(local_ray, tmp_path):
    import arrow_pickle.ray

    source = write_objects(tmp_path / "in.parquet", obj=[ROW])
    [batch] = arrow_pickle.ray.read_parquet(source, classes=CLASSES).iter_batches(
        batch_format="pyarrow"
    )
    assert batch["obj"].to_pylist() == [NAMED]


def test_internals_are_named_as_opaque(cli, tmp_path):
    row = {"own": app.Stateful("a"), "message": app.Message(), "fine": app.Plain(1)}
    source = write_objects(tmp_path / "in.parquet", obj=[row])
    expected = [
        {"path": "obj.own", "class": "app_models.Stateful"},
        {"path": "obj.message", "class": "app_models.Message"},
    ]
    done = cli("unpack", source, tmp_path / "out.parquet", "--report", tmp_path / "report.json")
    assert "opaque" in done.stderr and "obj.own: app_models.Stateful" in done.stderr
    assert json.loads((tmp_path / "report.json").read_text())["opaque"] == expected
    inspected = json.loads(cli("inspect", source, "--json").stdout)
    assert inspected["object_columns"][0]["opaque"] == expected
    assert "opaque" in cli("inspect", source).stdout
