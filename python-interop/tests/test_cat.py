"""`cat`: the plain form of JSON against one worked out from the real objects, and the table."""

import base64
import collections
import dataclasses
import datetime as dt
import enum
import fractions
import json
import math
import operator
import pathlib
import pickle
import re
import types
import unicodedata
import uuid
import zoneinfo
from decimal import Decimal

import attrs
import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pydantic
import pytest
from muutils.json_serialize import JsonSerializer
from muutils.json_serialize.array import serialize_array
from PIL import Image

import corpus_models as models
from object_files import corpus_cells, loadable, objects, pickles, strict_rows, write


class Opaque(Exception):
    """The value's form depends on how its library pickles it."""


def name_of(thing):
    return f"{thing.__module__}.{thing.__qualname__}"


def b64(data):
    return base64.b64encode(data).decode()


def plain_array(value):
    if value.dtype.names or type(value) is not np.ndarray or value.dtype.kind == "T":
        raise Opaque
    listed = value.dtype.kind in "biufUO"
    form = serialize_array(
        JsonSerializer(), value, "", "array_list_meta" if listed else "array_b64_meta"
    )
    return {**form, "data": plain(form["data"])}


def plain_scalar(value):
    if isinstance(value, np.datetime64) and not value.dtype.name.endswith("[D]"):
        return pd.Timestamp(value).isoformat()
    return plain(value.item())


def plain(value, pointer="", inside=None):
    """The table of docs/json.md."""
    inside = inside or {}
    if id(value) in inside:
        return {"__ref__": inside[id(value)]}

    def child(item, step):
        step = str(step).replace("~", "~0").replace("/", "~1")
        return plain(item, f"{pointer}/{step}", {**inside, id(value): pointer})

    def members(pairs):
        return {name: child(item, name) for name, item in pairs}

    kind = type(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if kind in (bytes, bytearray):
        return b64(value)
    if kind is complex:
        return [plain(value.real), plain(value.imag)]
    if kind in (list, tuple, set, frozenset, collections.deque):
        if kind in (set, frozenset) and any(type(member) is not int for member in value):
            raise Opaque  # Its order is that of the process that pickled it.
        return [child(item, index) for index, item in enumerate(value)]
    if kind in (dict, collections.OrderedDict, collections.defaultdict, collections.Counter):
        if all(type(key) is str for key in value):
            return members(value.items())
        return [[plain(key), plain(item)] for key, item in value.items()]
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        return value.value / 10**9 if kind is pd.Timedelta else value.total_seconds()
    if isinstance(value, Decimal | uuid.UUID | pathlib.PurePath | fractions.Fraction):
        return str(value)
    if isinstance(value, np.generic):
        return plain_scalar(value)
    if isinstance(value, np.ndarray):
        return plain_array(value)
    if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType):
        return {"__global__": name_of(value)}
    head, embedded = {"__class__": name_of(kind)}, kind.__module__ == "__main__"
    if isinstance(value, Image.Image):
        palette = value.getpalette() if value.mode == "P" else None
        size, data = list(value.size), b64(value.tobytes())
        return {**head, "mode": value.mode, "size": size, "data": data, "palette": palette}
    if isinstance(value, enum.Enum):
        if not embedded:
            return {**head, "__args__": [value.value]}
        return {**head, "name": value.name, "value": value.value}
    if isinstance(value, tuple):
        unnamed = [("__args__", tuple(value))]
        return {**head, **members(value._asdict().items() if embedded else unnamed)}
    if kind.__name__ == "Version":
        return {**head, "__state__": value.__getstate__()}
    if kind.__name__ == "FrozenSlotted" and not embedded:
        return {**head, "__state__": [value.a, value.b]}
    if kind.__name__ == "SlotsAndDict":
        return {**head, "fixed": value.fixed, "loose": value.loose}
    if isinstance(value, BaseException):
        return {**head, **members(vars(value).items()), "__args__": plain(value.__reduce__()[1])}
    if isinstance(value, list | dict):
        return {**head, **members(vars(value).items()), "__items__": plain(kind.__base__(value))}
    if dataclasses.is_dataclass(value) or attrs.has(kind):
        names = getattr(kind, "__dataclass_fields__", None) or attrs.fields_dict(kind)
        return {**head, **members((name, getattr(value, name)) for name in names)}
    if isinstance(value, pydantic.BaseModel | types.SimpleNamespace) or kind.__name__ == "Node":
        return {**head, **members(vars(value).items())}
    raise Opaque


def printed(cli, tmp_path, column):
    source = write(tmp_path / "in.arrow", v=column)
    return [row["v"] for row in strict_rows(cli("cat", source, "--format=jsonl").stdout)]


def same(found, expected):
    """Equal with order, and with `1` apart from `true`."""
    whole = re.compile(r"(?<=\d)\.0\b")
    return whole.sub("", json.dumps(found)) == whole.sub("", json.dumps(expected))


def cycles():
    root = {"a/b~": [], "n": 1}
    root["a/b~"] += [root, root["a/b~"]]
    tree = models.Node("top")
    models.Node("leaf", tree)
    return [root, tree]


def embedded():
    color = enum.Enum("Color", {"RED": 1}, module="__main__")
    point = collections.namedtuple("Point", "x y", module="__main__")
    return [color.RED, point(1, "two")]


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
TABLE = {
    "atoms": [None, True, "", 'é"\\\n😀', "a\ud800"],
    "int": [0, -(2**63), 2**64, -(10**400)],
    "float": [0.1, -0.0, 1e22, 5e-324, math.nan, math.inf, -math.inf],
    "bytes": [b"", b"\0\xff", bytearray(b"abcd")],
    "sequences": [[], (1, [2]), {1, 2}, frozenset([3]), collections.deque("ab")],
    "dict": [{}, {"z": 1, "a": 2}, collections.OrderedDict(b=1), collections.Counter("aab")],
    "other dict": [{1: "a", "1": "b", b"1": "c", (2, 3): None}],
    "instances": [
        models.Token(1, "a"),
        models.Slotted(1, "x"),
        models.Sensor("t", [0.5]),
        models.User(name="Ada", address=models.Address(city="Turin")),
        types.SimpleNamespace(a=1),
    ],
    "unnamed parts": [models.Point(1, 2), models.Version(3, 11), models.Tags("ab"), KeyError("k")],
    "enum": [models.Color.GREEN, *embedded()],
    "times": [
        dt.datetime(2024, 2, 29, 1, 2, 3, 400),
        *(dt.datetime(2024, 10, 27, 2, 30, fold=fold, tzinfo=PARIS) for fold in (0, 1)),
        dt.date.min,
        dt.time(23, 59, tzinfo=dt.UTC),
        pd.Timestamp("2024-02-29T01:02:03.123456789+05:30"),
        pd.NaT,
    ],
    "timedelta": [dt.timedelta(-1, 1, 5), dt.timedelta(0), pd.Timedelta(1, "ns")],
    "texts": [
        Decimal("-1.50"),
        uuid.UUID(int=7),
        pathlib.PurePosixPath("/a/b"),
        fractions.Fraction(-2, 3),
    ],
    "complex": [1 - 2j, complex(math.nan, math.inf)],
    "numpy scalar": [np.float32(0.1), np.uint64(2**64 - 1), np.bool_(True), np.str_("é")],
    "ndarray": [
        np.array([[0.1, np.nan], [np.inf, 4]], "f4", order="F"),
        np.array([1, 2], ">i2"),
        np.zeros((0, 3)),
        np.array(7, "u1"),
        np.array([1j]),
        np.array([{"a": 1}, None]),
    ],
    "image": [Image.new("RGB", (2, 1), (1, 2, 3)), Image.new("L", (1, 2), 9).quantize(2)],
    "global": [math.sqrt, int, models.Token, lambda: 1],
    "cycle": cycles(),
}


@pytest.mark.parametrize("row", TABLE)
def test_each_row_of_the_type_table(cli, tmp_path, row):
    found = printed(cli, tmp_path, pickles([cloudpickle.dumps(value) for value in TABLE[row]]))
    for ours, value in zip(found, TABLE[row], strict=True):
        assert same(ours, plain(value)), (ours, plain(value))


def test_floats_and_ints_stay_apart(cli, tmp_path):
    values = [[1, 1.0, -0.0, 1e16, 10**16, 1e-7]]
    assert repr(printed(cli, tmp_path, objects(values))) == repr(values)


def test_an_unknown_class_hides_nothing(cli, tmp_path):
    [found] = printed(cli, tmp_path, pickles([pickle.dumps(operator.itemgetter("b", [1]), 2)]))
    assert found == {"__class__": "operator.itemgetter", "__args__": ["b", [1]]}


@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")
def test_the_corpus(cli, corpus, tmp_path):
    cells = corpus_cells(corpus)
    found, compared = dict(zip(cells, printed(cli, tmp_path, pickles(list(cells))), strict=True)), 0
    for cell, value in loadable(cells).items():
        # On Python 3.9 this class had no slots, and its pickle loads wrongly into today's.
        if cells[cell] == "ray2_40_classes_module" and b"FrozenSlotted" in cell:
            continue
        try:
            expected = plain(value)
        except Opaque:
            continue
        compared += 1
        assert same(found[cell], expected), (cells[cell], found[cell], expected)
    assert compared > 600


def test_a_checkpoint_is_one_row(cli, corpus):
    path = corpus / "torch" / "state_dict.pt"
    [row] = strict_rows(cli("cat", path, "--format=jsonl").stdout)
    lines = path.with_suffix(".expected.txt").read_text().splitlines()
    pattern = r"top\['(.*)'\]=Tensor\(torch\.(\w+), .*offset=\d+, (.*)\)"
    expected = [re.fullmatch(pattern, line).groups() for line in lines]
    tensors = row["checkpoint"].items()
    assert [(k, t["dtype"].removeprefix("torch."), str(t["data"])) for k, t in tensors] == expected
    header, _, cell = cli("cat", path).stdout.splitlines()
    assert header == "checkpoint" and "'0.weight'" in cell
    assert cli("cat", path, "--limit=0", "--format=jsonl").stdout == ""


def test_the_table_shows_values_as_python_does(cli, tmp_path):
    values = [{"a": (1,), 2: [b"\0", "it's"]}, {1.5}, None, 10**30]
    column = pickles([*map(pickle.dumps, values), None])
    lines = cli("cat", write(tmp_path / "in.arrow", id=range(5), v=column)).stdout.splitlines()
    assert lines[0] == "id  v" and set(lines[1]) == {"─", " "}
    assert lines[2:] == [f"{i}   {text}" for i, text in enumerate([*map(repr, values), "null"])]


STEERING = "\x1b[2J\x07\r\n\x7f\x9b\x85\u061c\u200f\u2028\u202e\u2066"


@pytest.mark.parametrize("flag", ["--format=table", "--format=jsonl", "--tagged"])
def test_nothing_steers_the_terminal(cli, tmp_path, flag):
    kind = type(STEERING, (), {"__module__": "__main__"})
    instance = kind()
    setattr(instance, STEERING, 1)
    values = [
        STEERING,
        STEERING + "\ud800",
        STEERING.encode(),
        {STEERING: 1},
        kind,
        instance,
        enum.Enum(STEERING, {STEERING: STEERING}, module="__main__")(STEERING),
        pathlib.PurePosixPath(STEERING),
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(0), STEERING)),
        np.array([STEERING]),
        np.zeros(1, [(STEERING, "u1")]),
    ]
    cells = [*map(cloudpickle.dumps, values), b"damaged"]
    columns = {STEERING: pickles(cells), "native": pa.array([{STEERING: STEERING}] * len(cells))}
    done = cli(
        "cat", write(tmp_path / "\x1b.arrow", **columns), flag, "--on-error=null", text=False
    )
    text = (done.stdout + done.stderr).decode()
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")} == {"\n"}
    assert done.stdout.count(b"\n") == len(cells) + 2 * flag.endswith("table")
    if flag.endswith("jsonl"):
        assert strict_rows(done.stdout.decode())[0][STEERING] == STEERING


@pytest.mark.parametrize("flag", ["--format=jsonl", "--array-mode=external"])
def test_shared_leaves_are_refused_whole(cli, tmp_path, flag):
    value = []
    for _ in range(40):
        value = [value, value]
    done = cli(
        "cat",
        write(tmp_path / "in.arrow", v=objects([value])),
        flag,
        "--max-expansion=9999",
        check=False,
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert 'column "v", row 0' in done.stderr and "--max-expansion" in done.stderr
