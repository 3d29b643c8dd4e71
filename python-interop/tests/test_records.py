"""`from_objects` writes a record as the instance that it stood for, or refuses."""

import argparse
import collections
import dataclasses
import enum
import pickle
import re
import string

import cloudpickle
import pyarrow as pa
import pydantic
import pytest

import arrow_pickle as ap

HERE = f"{__name__}.*"


@dataclasses.dataclass
class Plain:
    x: object


@dataclasses.dataclass(slots=True)
class Slotted:
    x: int


@dataclasses.dataclass(slots=True, frozen=True)
class Frozen:
    x: int


class Outer:
    @dataclasses.dataclass
    class Inner:
        x: int


class Color(enum.Enum):
    RED = 1


Pair = collections.namedtuple("Pair", "a b")


class Tags(list):
    pass


class Scores(dict):
    pass


@dataclasses.dataclass
class Called:
    x: int

    def __reduce__(self):
        return Called, (self.x,)


@dataclasses.dataclass
class Keyed:
    x: int

    def __new__(cls, *, x):
        return super().__new__(cls)

    def __getnewargs_ex__(self):
        return (), {"x": self.x}


class Stateful:
    def __reduce__(self):
        return Stateful, (), {"x": 1}, None, None, setattr


class Model(pydantic.BaseModel):
    x: int


@dataclasses.dataclass
class Trap:
    path: str

    def __reduce__(self):
        return open, (self.path, "x")


def loaded(value):
    return ap.loads(cloudpickle.dumps(value))


def by_cpython(column):
    return [pickle.loads(cell) for cell in column.storage.to_pylist()]


@pytest.mark.parametrize(
    "value",
    [
        Plain([Plain(1), {"k": Plain(None)}]),
        Slotted(1),
        Frozen(1),
        Color.RED,
        Pair(1, Plain(2)),
        Tags([1, 2]),
        Scores(a=1),
        Called(1),
        Keyed(x=1),
        {"class": Plain, "items": [Plain(1)]},
    ],
    ids=repr,
)
def test_an_allowed_record_is_the_instance_again(value):
    (found,) = by_cpython(ap.from_objects([loaded(value)], allow=HERE))
    assert (type(found), found) == (type(value), value)
    with pytest.raises(ap.UnsupportedError, match=rf"row 1: .*allow=\['{__name__}\.") as caught:
        ap.from_objects([0, loaded(value)])
    assert caught.value.row == 1


def test_a_nested_class_keeps_its_module():
    values = [Outer.Inner(1), Outer.Inner]
    column = ap.from_objects(map(loaded, values), allow=f"{__name__}.Outer.Inner")
    assert by_cpython(column) == values


def test_what_the_audit_allows_needs_no_argument():
    values = [argparse.Namespace(a=1), collections.ChainMap({"a": 1}), re.compile("a+", re.I)]
    assert by_cpython(ap.from_objects(map(loaded, values))) == values


def test_sharing_and_cycles_are_kept():
    value = Plain(None)
    value.x = [value, value]
    (found,) = by_cpython(ap.from_objects([loaded(value)], allow=HERE))
    assert found.x[0] is found.x[1] is found


def test_a_class_that_was_embedded_comes_back_by_name(monkeypatch):
    import __main__

    point = collections.namedtuple("Point", "x y", module="__main__")
    shade = enum.Enum("Shade", "DARK", module="__main__")
    records = [loaded(point(1, 2)), loaded(shade.DARK)]
    monkeypatch.setattr(__main__, "Point", point, raising=False)
    monkeypatch.setattr(__main__, "Shade", shade, raising=False)
    found = by_cpython(ap.from_objects(records, allow="__main__.*"))
    assert (found, type(found[0])) == ([point(1, 2), shade.DARK], point)


def test_the_callers_own_objects_need_no_permission():
    value = [string.Template("a"), lambda: 5, loaded(argparse.Namespace(a=1)), "arrow_pickle"]
    (found,) = by_cpython(ap.from_objects([value]))
    assert (found[0].template, found[1](), found[2]) == ("a", 5, argparse.Namespace(a=1))


def test_a_call_is_written_only_if_trusted(tmp_path):
    marker = tmp_path / "marker"
    record = loaded(Trap(str(marker)))
    hidden = ap.Record("argparse.Namespace", {"inside": record})
    for value in (record, {"deep": [hidden]}, ap.Global("os.getcwd")):
        with pytest.raises(ap.UnsupportedError, match="not on the allowlist"):
            ap.from_objects([value], allow=HERE)
    with pytest.raises(ap.InvalidArgumentError, match="trusted"):
        ap.from_objects([record], trusted="no")
    column = ap.from_objects([record], trusted=True)
    assert not marker.exists()
    by_cpython(column)[0].close()
    assert marker.exists()


@pytest.mark.parametrize("value", [Model(x=1), Stateful(), lambda: 1])
def test_what_a_record_does_not_fully_describe_is_refused(value):
    with pytest.raises(ap.UnsupportedError, match="row 0, at a: cannot pickle"):
        ap.from_objects([{"a": loaded(value)}], trusted=True)


def test_a_record_that_was_sent_to_another_process_is_still_the_instance():
    record = pickle.loads(pickle.dumps(loaded(Slotted(1))))
    assert by_cpython(ap.from_objects([record], allow=HERE)) == [Slotted(1)]


def test_cells_that_hold_records_still_load():
    # What pickle makes of a record with the two slots that it had in the first release.
    cell = (
        b"\x80\x02carrow_pickle\nRecord\n)\x81N}(X\n\x00\x00\x00class_nameX\x03\x00\x00\x00m.C"
        b"X\n\x00\x00\x00attributes}X\x01\x00\x00\x00xK\x01su\x86b."
    )
    wanted = ap.Record("m.C", {"x": 1})
    assert ap.to_pylist(pa.array([cell])) == [wanted] == [pickle.loads(cell)]
