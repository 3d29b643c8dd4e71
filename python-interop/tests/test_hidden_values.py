"""No value hides another, and keys are found as Python finds them."""

import argparse
import collections
import datetime as dt
import enum
import json
import pathlib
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

import arrow_pickle as ap
from ray import cloudpickle
from unpacking import Raw, object_table, pairs, write_objects


class Stats:
    def __init__(self, sums, counts):
        self.sums, self.counts = sums, counts

    def __getstate__(self):
        return self.sums, self.counts

    def __setstate__(self, state):
        self.sums, self.counts = state


class Both:
    __slots__ = ("slot", "__dict__")


class Doc(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    id: str = pydantic.Field(alias="_id")


class MultiDict:
    def __init__(self, pairs=()):
        self.pairs = list(pairs)

    def __setitem__(self, key, value):
        self.pairs.append((key, value))

    def __reduce__(self):
        return MultiDict, (), None, None, iter(self.pairs)


def both(slot, **attributes):
    made = Both()
    made.slot = slot
    vars(made).update(attributes)
    return made


def embedded_stats():
    class Local:
        def __getstate__(self):
            return {"cat": 1}, {"dog": 2}

        def __setstate__(self, state):
            pass

    return Local()


def named_tuple_with_dict():
    class Point(collections.namedtuple("Point", "x")):
        pass

    point = Point(1)
    vars(point)["x"] = 2
    return point


NAMESPACE = b"\x80\x04\x8c\x08argparse\x8c\x09Namespace\x93)\x81"
TWO_BUILDS = NAMESPACE + b"}\x8c\x01aK\x01sb}(\x8c\x01bK\x02\x8c\x01aK\x03ub."
NAME_TWICE = NAMESPACE + b"}(\x8c\x01aK\x01\x8c\x01bK\x02\x8c\x01aK\x03ub."
KEY_TWICE = b"\x80\x04}(\x8c\x01aK\x01\x8c\x01bK\x02\x8c\x01aK\x03u."
STATS = Stats({"cat": 90, "dog": 70}, {"cat": 3, "dog": 2})
DOC = Doc(**{"_id": "65f0", "id": "legacy-7", "more": "x"})

# An object, and its fields with each tuple as a list.
FIELDS = {
    "two_dicts": (STATS, {"__state__": list(STATS.__getstate__())}),
    "embedded_two_dicts": (embedded_stats(), {"__state__": [{"cat": 1}, {"dog": 2}]}),
    "keys_that_are_no_slots": (Stats({"a": 1}, {"b c": 2}), {"__state__": [{"a": 1}, {"b c": 2}]}),
    "slots_and_dict": (both(1, other=2), {"slot": 1, "other": 2}),
    "extra": (DOC, {"id": DOC.id, "more": DOC.more, "__pydantic_extra__": DOC.model_extra}),
    "named_tuple": (named_tuple_with_dict(), {"x": 1, "__state__": {"x": 2}}),
    "two_builds": (Raw(TWO_BUILDS), vars(pickle.loads(TWO_BUILDS))),
    "name_twice": (Raw(NAME_TWICE), vars(pickle.loads(NAME_TWICE))),
    "multidict": (
        MultiDict([("a", "x"), ("a", "y")]),
        {"__items__": {"a": "y"}, "__assignments__": ["a", "x", "a", "y"]},
    ),
}


def once(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def as_lists(value):
    if isinstance(value, dict):
        return {key: as_lists(item) for key, item in value.items()}
    return [as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def cells(*values):
    return object_table(obj=values)["obj"]


@pytest.mark.parametrize("name", FIELDS)
def test_every_consumer_shows_every_field(cli, tmp_path, name):
    value, fields = FIELDS[name]
    path = write_objects(tmp_path / "in.parquet", obj=[value])

    shown = json.loads(cli("cat", path, "--format", "jsonl").stdout, object_pairs_hook=once)["obj"]
    assert shown == {"__class__": shown["__class__"], **fields}
    json.loads(cli("cat", path, "--tagged").stdout, object_pairs_hook=once)

    [record] = ap.to_pylist(cells(value))
    assert as_lists(record.attributes) == fields

    cli("unpack", path, tmp_path / "out.parquet")
    [row] = pq.read_table(tmp_path / "out.parquet")["obj"].to_pylist()
    assert row.keys() == fields.keys()
    for key, expected in fields.items():
        is_tuple = isinstance(expected, list) and isinstance(row[key], dict)
        assert (list(row[key].values()) if is_tuple else row[key]) == expected
        if isinstance(expected, str | int):
            assert ap.extract(cells(value), key, pa.scalar(expected).type).to_pylist() == [expected]


def test_classes_get_every_state_and_assignment():
    assert ap.loads(TWO_BUILDS, classes=[argparse.Namespace]) == pickle.loads(TWO_BUILDS)
    assert ap.loads(pickle.dumps(DOC), classes=[Doc]) == DOC
    assert vars(ap.loads(pickle.dumps(STATS), classes=[Stats])) == vars(STATS)
    pairs = [("a", 1), ("b", 2), ("a", 3)]
    assert ap.loads(pickle.dumps(MultiDict(pairs)), classes=[MultiDict]).pairs == pairs


def test_a_known_type_with_two_states_hides_neither():
    cell = pickle.dumps(uuid.UUID(int=5), 2)[:-1] + b"}X\x04\x00\x00\x00noteK\x01sb."
    assert ap.loads(cell).attributes == {"int": 5, "note": 1}


def test_json_never_has_a_key_twice(cli, tmp_path):
    halves = {"\ud83d\ude00": 1, "\U0001f600": 2}
    path = write_objects(tmp_path / "in.parquet", obj=[Raw(KEY_TWICE), halves])
    lines = cli("cat", path, "--format", "jsonl").stdout.splitlines()
    twice, pairs = (json.loads(line, object_pairs_hook=once)["obj"] for line in lines)
    assert list(twice.items()) == list(pickle.loads(KEY_TWICE).items())
    assert [value for _, value in pairs] == [1, 2]


def test_columns_of_one_name_are_told_apart_in_json(cli, tmp_path):
    table = pa.table([[1], [2], [3]], names=["a", "a", "a_1"])
    with pa.ipc.new_file(tmp_path / "in.arrow", table.schema) as writer:
        writer.write(table)
    line = cli("cat", tmp_path / "in.arrow", "--format", "jsonl").stdout
    assert json.loads(line, object_pairs_hook=once) == {"a": 1, "a_2": 2, "a_1": 3}


def test_bytes_after_stop_are_reported(cli, tmp_path):
    cell = pickle.dumps({"a": 1}) + pickle.dumps({"a": 2})
    path = write_objects(tmp_path / "in.parquet", obj=[Raw(cell), {"a": 3}])
    [column] = json.loads(cli("inspect", path, "--json").stdout)["object_columns"]
    assert column["trailing_cells"] == 1
    assert "1 cell with bytes after STOP" in cli("inspect", path).stdout
    with pytest.warns(UserWarning, match="after its STOP"):
        assert ap.loads(cell) == pickle.loads(cell)


def keys_of_a_script():
    class Name(enum.StrEnum):
        CAT = "cat"

    class Number(enum.IntEnum):
        SEVEN = 7

    class Plain(enum.Enum):
        CAT, SEVEN = "cat", 7

    class Text(str):
        pass

    return [Name.CAT, Number.SEVEN, Plain.CAT, Plain.SEVEN, Text("cat")]


KEYS = [
    *("cat", np.str_("cat"), np.str_("cats"), collections.UserString("cat"), b"cat", "7"),
    *(7, 7.0, 7.5, np.int8(7), np.uint64(7), np.float32(7), 7 + 0j, 7 + 1j, True, np.True_),
    *(Decimal("7.00"), Decimal("0.7E+1"), Decimal("7.01"), Decimal("-0"), Fraction(7), -0.0),
    *(Fraction(7, 2), float(2**63), 2.0**53, float("nan"), (7,), pathlib.PurePosixPath("cat")),
    *keys_of_a_script(),
]


@pytest.mark.parametrize("key", ["cat", 7, 1, 0, 2**53 + 1, 2**63 - 1])
def test_a_path_finds_the_keys_that_python_finds(key):
    dicts = [{"other": -1, each: index} for index, each in enumerate(KEYS)]
    dicts.append({key: -2})
    found = ap.extract(cells(*dicts), f"[{json.dumps(key)}]", pa.int64())
    assert found.to_pylist() == [each.get(key) for each in dicts]


NEW_YORK = zoneinfo.ZoneInfo("America/New_York")
SKIPPED = dt.datetime(2023, 3, 12, 2, 30, tzinfo=NEW_YORK)
TWINS = {
    "path": ("a", pathlib.PurePosixPath("a")),
    "lambdas": (lambda: 1, lambda: 2),
    "instant": (SKIPPED, SKIPPED.replace(hour=3)),
    "nans": (np.float32("nan"), np.float32("nan")),
    "decimal_nans": (Decimal("NaN"), Decimal("NaN")),
    "surrogates": ("a\ud800", "a\ud801"),
}


@pytest.mark.parametrize("name", TWINS)
def test_keys_that_differ_in_python_keep_their_values(cli, tmp_path, name):
    twins = dict(zip(TWINS[name], [1, 2], strict=True))
    assert list(ap.loads(cloudpickle.dumps(twins)).values()) == list(twins.values()) == [1, 2]
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=[twins]), tmp_path / "out.parquet")
    [row] = pq.read_table(tmp_path / "out.parquet")["obj"].to_pylist()
    assert [value for _, value in pairs(row)] == [1, 2]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "n/a"], ids=repr)
def test_missing_strings_stay_missing(cli, tmp_path, missing):
    kind = np.dtypes.StringDType(na_object=missing, coerce=False)
    array = np.array(["None", "NaN", missing], kind)
    loaded, loaded_kind = ap.loads(pickle.dumps((array, kind)))
    assert repr(loaded) == repr(array) and loaded_kind == kind

    expected = ["None", "NaN", missing if isinstance(missing, str) else None]
    path = write_objects(tmp_path / "in.parquet", obj=[array])
    assert json.loads(cli("cat", path, "--format", "jsonl").stdout)["obj"]["data"] == expected
    cli("unpack", path, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["obj"].to_pylist() == [expected]
    assert ap.extract(cells(array), "[2]", pa.string()).to_pylist() == expected[2:]
