"""The report names all that the output does not tell, and nothing else."""

import collections
import datetime as dt
import enum
import importlib.resources
import json
import os
import pickle
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest
import pytz
from PIL import Image

import arrow_pickle as ap
from unpacking import TAG, Raw, has_fixed_size_list, joined, object_table, write_objects
from unpacking_cases import cycle

NEW_YORK = zoneinfo.ZoneInfo("America/New_York")
TWICE = dt.datetime(2023, 11, 5, 1, 30)
GRID = np.arange(6).reshape(2, 3)
Status = enum.IntEnum("Status", {"OK": 200, "GONE": 410}, module="__main__")
Code = enum.Enum("Code", {"A": "alpha"}, module="__main__")
Access = enum.Flag("Access", ["READ", "WRITE"], module="__main__")
Size = enum.Enum("Size", {"SMALL": (1, 2)}, module="__main__")
LaterCode = enum.Enum("Code", {"A": "aleph"}, module="__main__")


class Model(pydantic.BaseModel):
    size: int = 0


class Both:
    __slots__ = ("slot", "__dict__")

    def __init__(self):
        self.slot, self.other = 1, 2


def picture(**info):
    made = Image.new("L", (2, 2))
    made.info.update(info)
    return made


# Two rows, and how many of their values lose what.
CASES = {
    "builtins": ([{"a": 1, "b": [b"x"], "c": 0.5}, None], {}),
    "numbers": ([{"z": 1j, "q": Fraction(1, 3), "d": Decimal("1.50")}] * 2, {}),
    "enums": ([Status.OK, Status.GONE], {}),
    "flags": ([Access.READ | Access.WRITE, Access(0)], {}),
    "enum_of_tuples": ([Size.SMALL, None], {}),
    "enum_that_changed": ([Code.A, LaterCode.A], {"enum_value": 2}),
    "trailing": ([Raw(pickle.dumps(1) + b"\0"), 2], {"trailing_bytes": 1}),
    "scale": ([Decimal("1.5"), Decimal("2.250")], {"scale": 1}),
    "exponent": ([Decimal("1E+2"), Decimal("-0")], {"scale": 2}),
    "large_int": ([-1, 2**70], {}),
    "fold": ([TWICE.replace(fold=1), TWICE], {"fold": 1}),
    "fold_of_time": ([dt.time(1, fold=1), dt.time(1)], {"fold": 1}),
    "fold_in_zone": ([TWICE.replace(tzinfo=NEW_YORK, fold=fold) for fold in (0, 1)], {}),
    "idle_fold": ([TWICE.replace(day=1, tzinfo=NEW_YORK, fold=1), None], {"fold": 1}),
    "gap": ([dt.datetime(2023, 3, 12, 2, 30, tzinfo=NEW_YORK), None], {"wall_clock": 1}),
    "pytz": ([pytz.timezone("US/Eastern").localize(TWICE), None], {}),
    "pytz_pinned": ([TWICE.replace(tzinfo=pytz.timezone("US/Eastern")), None], {"wall_clock": 1}),
    "zone_name": (
        [
            TWICE.replace(tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")),
            TWICE.replace(tzinfo=dt.UTC),
        ],
        {"time_zone": 1},
    ),
    "pandas_times": ([pd.Timestamp(TWICE), TWICE], {"python_type": 1}),
    "not_a_time": ([pd.NaT, np.datetime64("NaT", "s")], {"missing_value": 2}),
    "bytearray": ([bytearray(b"a"), b"a"], {"python_type": 1}),
    "user_string": ([collections.UserString("a"), "a"], {"python_type": 1}),
    "numpy_scalars": ([np.float64(1), np.array(2.0)], {"python_type": 2}),
    "vectors": ([np.ones(2, "f4"), np.ones(3, "f4")], {}),
    "vector_and_null": ([np.ones(2, "f4"), None], {}),
    "tensors": ([GRID, GRID], {}),
    "ragged": ([GRID, GRID[:0]], {}),
    "times": ([GRID.astype("M8[us]")] * 2, {}),
    "seconds": ([GRID.astype("M8[s]")] * 2, {}),
    "dtypes": ([np.ones(2, "i1"), np.ones(2, "i2")], {"dtype": 1}),
    "masked": ([np.ma.array(GRID, mask=GRID > 3), GRID], {"masked": 2, "python_type": 1}),
    "masked_scalar": ([np.ma.array(1, mask=True), 2], {"masked": 1}),
    "empty": ([np.empty((0, 3), object), None], {"shape": 1}),
    "key_order": ([{"a": 1, "b": 2}, {"b": 1, "a": 2}], {"key_order": 1}),
    "factory": ([collections.defaultdict(int, a=1), {"a": 1}], {"settings": 1, "container": 1}),
    "safe_uuid": ([uuid.UUID(int=1, is_safe=uuid.SafeUUID.safe), None], {"settings": 1}),
    "unset_field": ([Model(), Model(size=0)], {"settings": 1}),
    "slots_and_dict": ([Both(), None], {}),
    "image": ([picture(), picture(dpi=(72, 72))], {"extras": 1}),
    "image_beside_int": ([picture(dpi=(72, 72)), 1], {"extras": 1}),
    "surrogates": (["a\ud800", "é\udc00"], {}),
    "cycle": ([cycle(), None], {"json": 1}),
}


@pytest.fixture(scope="module")
def unpacked(cli, tmp_path_factory):
    """The table of all cases, and its report."""
    folder = tmp_path_factory.mktemp("losses")
    path = write_objects(folder / "in.parquet", **{name: rows for name, (rows, _) in CASES.items()})
    cli("unpack", path, folder / "out.parquet", "--report", folder / "report.json")
    return pq.read_table(folder / "out.parquet"), json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize("name", CASES)
def test_losses(unpacked, name):
    found = collections.Counter()
    for loss in unpacked[1]["losses"]:
        if loss["path"].partition(".")[0].partition("[")[0] == name:
            found[loss["kind"]] += loss["count"]
    assert found == CASES[name][1]


@pytest.mark.parametrize("name", ["enums", "flags"])
def test_an_enum_is_rebuilt_from_the_metadata(unpacked, name):
    members, table = CASES[name][0], unpacked[0]
    values = json.loads(table.schema.field(name).metadata[b"arrow_pickle.values"])
    assert [values[label] for label in table[name].to_pylist()] == [m.value for m in members]


def test_lone_surrogates_are_kept(unpacked):
    table = unpacked[0]
    texts = [text.decode("utf-8", "surrogatepass") for text in table["surrogates"].to_pylist()]
    assert texts == CASES["surrogates"][0]
    assert table.schema.field("surrogates").metadata[b"arrow_pickle.class"] == b"builtins.str"
    [in_json, _] = ap.unpack(object_table(obj=["a\ud800b\udc00", 1]), mixed="json")["obj"]
    in_json = json.loads(in_json.as_py())
    assert joined(in_json) == "a\ud800b\udc00"


def test_a_plan_of_the_first_release_gives_its_columns(cli, tmp_path):
    vector = {"fixed_size_list": {"item": "float64", "size": 2}}
    types = {"text": "utf8", "status": {"enum": {"class": "__main__.Status"}}, "vector": vector}
    columns = [{"column": [name], "type": kind} for name, kind in types.items()]
    plan, out, report = (tmp_path / name for name in ("plan.json", "out.arrow", "report.json"))
    plan.write_text(json.dumps({"arrow_pickle_plan": 1, "columns": columns}))
    rows = {"text": ["a\ud800", None], "status": [Status.OK, None], "vector": [np.ones(2), None]}
    path = write_objects(tmp_path / "in.parquet", **rows)
    cli("unpack", path, out, "--plan", plan, "--report", report)
    table = pa.ipc.open_file(out).read_all()
    assert table.to_pylist()[0] == {"text": "a\ufffd", "status": "OK", "vector": [1, 1]}
    assert table["vector"].type == pa.list_(pa.float64(), 2)
    kinds = [loss["kind"] for loss in json.loads(report.read_text())["losses"]]
    assert kinds == ["surrogate", "enum_value"]


def test_strict_leaves_nothing_after_a_loss(cli, tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    outputs = [folder / "out", "--report", folder / "r.json", "--save-plan", folder / "p.json"]
    lossy = write_objects(tmp_path / "lossy.parquet", obj=[[1], (2,)])
    done = cli("unpack", lossy, *outputs, "--strict", check=False)
    assert done.returncode == 2 and "obj: kind of container lost" in done.stderr
    assert not list(folder.iterdir())
    cli("unpack", write_objects(tmp_path / "whole.parquet", obj=[[1], [2]]), *outputs, "--strict")
    assert json.loads((folder / "r.json").read_text())["losses"] == []


def test_the_report_replaces_no_other_file(cli, tmp_path):
    path = write_objects(tmp_path / "in.parquet", obj=[1])
    before, out, plan = path.read_bytes(), tmp_path / "out", tmp_path / "plan.json"
    for flags in ([out / "r.json"], [path, "--overwrite"], [plan, "--save-plan", plan]):
        assert cli("unpack", path, out, "--report", *flags, check=False).returncode == 2
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


def test_a_named_zone_has_the_rules_of_the_machine(cli, tmp_path):
    # This machine's Paris is in Tokyo, and it has no other zone.
    tokyo = importlib.resources.files("tzdata.zoneinfo") / "Asia" / "Tokyo"
    paris = tmp_path / "zones" / "Europe" / "Paris"
    paris.parent.mkdir(parents=True)
    paris.write_bytes(tokyo.read_bytes())
    with paris.open("rb") as rules:
        expected = [TWICE.replace(tzinfo=zoneinfo.ZoneInfo.from_file(rules))]
    moments = [TWICE.replace(tzinfo=zone) for zone in (zoneinfo.ZoneInfo("Europe/Paris"), NEW_YORK)]
    path = write_objects(tmp_path / "in.parquet", obj=moments)
    done = cli("cat", path, "--format", "jsonl", env={**os.environ, "TZDIR": tmp_path / "zones"})
    found = [json.loads(line)["obj"] for line in done.stdout.splitlines()]
    assert found == [moment.isoformat() for moment in expected + moments[1:]]


def write_with_null(folder, how, rows):
    """A dataset in which a null is at or above the values `rows`. Gives the flags that it needs."""
    path = folder / "0.parquet"
    if how == "struct":
        cells = object_table(obj=[*rows, rows[0]])["obj"].combine_chunks()
        fields = [pa.field("obj", cells.type, metadata=TAG)]
        mask = pa.array([False] * len(rows) + [True])
        folder.mkdir()
        around = pa.StructArray.from_arrays([cells], fields=fields, mask=mask)
        pq.write_table(pa.table({"around": around}), path)
    elif how == "file":
        write_objects(path, obj=rows)
        pq.write_table(pa.table({"id": [1]}), folder / "1.parquet")
    elif how == "key":
        write_objects(path, obj=[*({"a": row} for row in rows), {}])
    elif how == "tuple":
        write_objects(path, obj=[*((row, "a") for row in rows), None])
    else:
        last = {"none": None, "cell": Raw(None), "bad": Raw(b"\x80")}[how]
        write_objects(path, obj=[*rows, last])
    return ["--on-error", "null"] if how == "bad" else []


@pytest.mark.parametrize("how", ["none", "cell", "bad", "key", "tuple", "struct", "file"])
def test_no_fixed_size_list_is_at_or_under_a_null(cli, tmp_path, how):
    """pyarrow 21 to 25 cannot read one from Parquet."""
    ragged = [GRID, GRID[:0]]
    rows = [{"v": np.ones(2), "t": GRID, "r": each, "i": picture(), "l": [GRID]} for each in ragged]
    flags = write_with_null(tmp_path / "in", how, rows)
    cli("unpack", tmp_path / "in", tmp_path / "out.parquet", *flags)
    column = pq.read_table(tmp_path / "out.parquet").column(0).combine_chunks()
    if how in ("key", "tuple", "struct"):
        column = column.flatten()[0]
    assert [field.name for field in column.type if has_fixed_size_list(field.type)] == ["l"]
    for row, found in zip(rows, column.to_pylist(), strict=False):
        assert (found["v"], found["t"]) == (row["v"].tolist(), GRID.tolist())
        assert found["r"] == {"data": row["r"].ravel().tolist(), "shape": list(row["r"].shape)}
        assert found["i"]["pixels"] == {"data": [0] * 4, "shape": [2, 2, 1]}
