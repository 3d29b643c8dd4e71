"""dateutil's zones, subclasses of datetime and Decimal, dill's pickles and `ModelOutput`."""

import collections
import dataclasses
import datetime
import decimal
import pickle

import cloudpickle
import dill
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import arrow_pickle as ap
from library_objects import assert_same, fixture
from make_library_fixtures import clocks
from object_files import pickles, strict_rows
from unpacking import Raw, write_objects


def unpacked(*cells):
    return ap.unpack(pickles(cells), on_report=lambda report: None)


@pytest.fixture
def as_json(cli, tmp_path):
    def convert(cell):
        path = write_objects(tmp_path / "in.parquet", obj=[Raw(cell)])
        return strict_rows(cli("cat", path, "--format", "jsonl").stdout)[0]["obj"]

    return convert


@pytest.mark.parametrize("version", ["pandas1", "pandas2", "installed"])
def test_a_time_has_the_offset_that_dateutil_gave_it(as_json, version):
    if version == "installed":
        cell, texts = pickle.dumps(clocks()), [moment.isoformat() for moment in clocks()]
    else:
        cell, texts = bytes.fromhex(fixture(version)["clocks"]), fixture(version)["clock_texts"]
    assert as_json(cell) == texts
    assert [moment.isoformat() for moment in ap.loads(cell)] == texts


def test_a_column_keeps_the_name_of_dateutils_zone():
    assert unpacked(pickle.dumps(clocks()[0])).type == pa.timestamp("us", "Europe/Paris")


class Stamp(datetime.datetime):
    pass


class Money(decimal.Decimal):
    pass


def test_subclasses_are_the_values_of_their_bases():
    class Moment(datetime.datetime):
        pass

    class Later(Moment):
        pass

    class Price(decimal.Decimal):
        pass

    parts = (2020, 1, 2, 3, 4, 5, 6, datetime.UTC)
    for value in (Moment(*parts), Later(*parts[:3]), Stamp(*parts), Price("1.50")):
        cell = cloudpickle.dumps(value)
        assert unpacked(cell).to_pylist() == [value]
        assert isinstance(ap.loads(cell), ap.Record)
        assert_same(ap.loads(cell, classes=[type(value)]), value)
    # Nothing tells that an imported class which takes a text is a decimal.
    assert isinstance(unpacked(pickle.dumps(Money("1.50")))[0].as_py(), dict | str)


@pytest.mark.parametrize("protocol", [2, 4])
def test_dills_pickles_read_as_cloudpickles_do(as_json, protocol):
    class Base:
        def __init__(self):
            self.x = 1

    class Derived(Base):
        pass

    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        y: int

    pair = collections.namedtuple("Pair", "a b")
    values = [Derived(), Frozen(2), pair(1, 2), np.arange(4.0).reshape(2, 2).T]
    values += [np.array(["a", None]), {1}, frozenset([2]), bytearray(b"a"), 1j, int, slice(1)]
    assert as_json(dill.dumps(values, protocol)) == as_json(cloudpickle.dumps(values))
    assert repr(ap.loads(dill.dumps(values[3:], protocol))) == repr(values[3:])
    frame = pd.DataFrame({"a": [1, 2], "s": ["x", "y"]})
    assert_same(ap.loads(dill.dumps(frame, protocol)), frame)


def test_a_model_output_has_its_tensors_once(as_json):
    cell = bytes.fromhex(fixture("pandas2")["model_output"])
    assert unpacked(cell).to_pylist() == [{"loss": None, "logits": [0.5, 1.5], "hidden": [1, 2]}]
    assert list(as_json(cell)) == ["__class__", "loss", "logits", "hidden"]
    # A record has all that writing it back needs.
    assert {"__args__", "__items__"} < ap.loads(cell).attributes.keys()
