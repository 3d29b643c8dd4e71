"""CPython loads what Rust encodes, and gets an equal object."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import io
import json
import pickle
import pickletools
import struct
import types
import uuid
import warnings
import zoneinfo

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytz
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from describe import describe

PROTOCOLS = range(6)


def through(program, pickles):
    """What Python loads once the program has rewritten the pickles."""
    stream = io.BytesIO(program(input=b"".join(pickles), text=False).stdout)
    values = [pickle.load(stream) for _ in pickles]
    assert stream.read() == b""
    return values


def outline(value, seen):
    """A form that is equal only for the same types, bits, order, sharing and cycles."""
    if isinstance(value, float):
        return struct.pack("d", value)
    if isinstance(value, list | dict | set | bytearray | types.SimpleNamespace | tuple):
        if id(value) in seen:
            return "seen", seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, types.SimpleNamespace):
        return type(value), outline(vars(value), seen)
    if isinstance(value, dict):
        return type(value), [(outline(k, seen), outline(v, seen)) for k, v in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [outline(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(outline(member, {})) for member in value)
    return type(value), repr(value)


atoms = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(2**2100), 2**2100)
    | st.floats()
    | st.text(st.characters() | st.sampled_from("\ud800\udfff\\\n\r\0\x1a"))
    | st.binary(max_size=300)
    | st.complex_numbers()
    | st.datetimes()
    | st.decimals(allow_nan=False)
    | st.uuids()
)
hashables = st.recursive(atoms, lambda c: st.lists(c).map(tuple) | st.frozensets(c), max_leaves=4)
leaves = hashables | st.sets(hashables, max_size=3) | st.binary().map(bytearray)
mutables = st.sampled_from([list, dict, collections.OrderedDict, types.SimpleNamespace])


@st.composite
def graphs(draw):
    """Containers that hold leaves and each other, in any pattern."""
    containers = [make() for make in draw(st.lists(mutables, min_size=1, max_size=5))]
    values = containers + draw(st.lists(leaves, max_size=5))

    def pick(choices):
        return choices[draw(st.integers(0, len(choices) - 1))]

    for size in draw(st.lists(st.integers(1, 5), max_size=3)):
        values.append(tuple(pick(values) for _ in range(size)))
    for step in range(draw(st.integers(0, 12))):
        container, value = pick(containers), pick(values)
        if isinstance(container, list):
            container.append(value)
        elif isinstance(container, dict):
            container[draw(hashables)] = value
        else:
            setattr(container, f"a{step}", value)
    return tuple(reversed(values))


@settings(max_examples=200)
@given(value=graphs())
def test_any_value_at_any_protocol(example, value):
    pickles = [pickle.dumps(value, protocol) for protocol in PROTOCOLS]
    for original, loaded in zip(pickles, through(example("reencode"), pickles), strict=True):
        assert outline(loaded, {}) == outline(pickle.loads(original), {})


def test_containers_of_more_than_one_batch(example):
    values = [
        make(range(size))
        for size in (999, 1000, 1001, 2000)
        for make in (list, tuple, set, dict.fromkeys, collections.deque)
    ]
    assert through(example("reencode"), [pickle.dumps(value) for value in values]) == values


class Holder:
    """Its constructor is given a list that holds the instance."""

    def __init__(self, items):
        self.items = items

    def __reduce__(self):
        return Holder, (self.items,)


class Keywords:
    def __new__(cls, *, size):
        instance = super().__new__(cls)
        instance.made_with = size
        return instance

    def __getnewargs_ex__(self):
        return (), {"size": 3}

    def __getstate__(self):
        return None


def test_constructor_arguments(example):
    holder = Holder([])
    holder.items.append(holder)
    pickles = [pickle.dumps((holder, Keywords(size=1)), protocol) for protocol in range(2, 6)]
    for loaded, keywords in through(example("reencode"), pickles):
        assert len(loaded.items) == 1 and loaded.items[0] is loaded
        assert keywords.made_with == 3


def test_embedded_classes_and_functions_still_work(example):
    class Level(enum.Enum):
        HIGH = 2

    @dataclasses.dataclass
    class Job:
        size: int

        def cost(self):
            return factorial(self.size) * Level.HIGH.value

    def factorial(n):
        return n * factorial(n - 1) if n else 1

    cell = cloudpickle.dumps(Job(4))
    # Otherwise cloudpickle would hand back the classes above, whatever the cell says of them.
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    [job] = through(example("reencode"), [cell])
    assert type(job) is not Job
    assert (job.cost(), dataclasses.asdict(job)) == (48, {"size": 4})


def test_classic_instances_extension_codes_and_persistent_ids(example, corpus):
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert (module, name) == ("__main__", "Classic")
            return Classic

        def persistent_load(self, key):
            return f"loaded {key}"

    class Classic:
        def __init__(self, *args):
            self.args = args

    def reencoded(name):
        for case in json.loads((corpus.parent / "pickles.json").read_text()):
            if case["name"] == name:
                yield example("reencode")(input=bytes.fromhex(case["hex"]), text=False).stdout

    assert [Unpickler(io.BytesIO(p)).load().args for p in reencoded("classic")] == [(1, 2)] * 3
    assert [Unpickler(io.BytesIO(p)).load() for p in reencoded("persistent")] == [
        ["loaded key"]
    ] * 9
    operations = pickletools.genops(next(reencoded("extensions")))
    assert [arg for op, arg, _ in operations if op.name.startswith("EXT")] == [7, 700, 70000]


def cells_of(array):
    array = getattr(array, "storage", array)
    if pa.types.is_large_binary(array.type):
        return array.drop_null().to_pylist()
    if pa.types.is_struct(array.type):
        return [cell for child in array.flatten() for cell in cells_of(child)]
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        return cells_of(array.flatten())
    return []


@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")
def test_every_corpus_cell(example, corpus):
    cells = {}
    for path in sorted(corpus.glob("ray/**/*.parquet")):
        if "tensor" not in path.parent.name:
            for column in pq.ParquetFile(path).read().columns:
                found = [cell for chunk in column.chunks for cell in cells_of(chunk)]
                cells.update(dict.fromkeys(found, path))
    # Some need torch, or the Python or the pandas that wrote them, to load at all. Another
    # Python's bytecode may load and then crash this one.
    expected = {}
    for cell, path in cells.items():
        if b"torch" in cell or (path.parent.name.startswith("ray2_") and b"CodeType" in cell):
            continue
        try:
            expected[cell] = describe(pickle.loads(cell))
        except Exception:
            assert path.parent.name.startswith("ray2_"), path
    assert len(expected) > 650
    for cell, loaded in zip(expected, through(example("reencode"), expected), strict=True):
        assert describe(loaded) == expected[cell], cells[cell]


def check_objects(reading, builtins, library, tree):
    assert reading == {
        "sensor": "t1",
        "serial": 2**128 - 1,
        "cells": {(0, 1): 20.5},
        "status": {"Failed": {"code": -3}},
        "note": None,
    }
    expected = {
        1: {"a", b"b"},
        None: frozenset({-(2**100)}),
        0.5: (True, bytearray(b"c")),
        "from serde": [1, 2],
    }
    assert outline(builtins, {}) == outline(expected, {})
    assert repr(library) == repr(
        [
            dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
            decimal.Decimal("-12.3400"),
            uuid.UUID("f2345678-9abc-4def-8123-456789abcdef"),
            fractions.Fraction(1, 3),
            np.array([[1, 2], [3, 4]], np.float32),
        ]
    )
    assert type(tree) is types.SimpleNamespace and tree.children[0].parent is tree


def test_objects_built_in_rust(example, tmp_path):
    example("write_objects")(tmp_path / "objects.parquet")
    column = pq.read_table(tmp_path / "objects.parquet")["obj"].chunk(0)
    check_objects(*map(pickle.loads, cells_of(column)))


def test_ray_reads_objects_built_in_rust(example, local_ray, tmp_path):
    example("write_objects")(tmp_path / "objects.parquet")
    rows = local_ray.data.read_parquet(str(tmp_path), override_num_blocks=1).take_all()
    check_objects(*(row["obj"] for row in rows))


def simplified(example, values):
    """The values, read by Rust's views and written by its builder."""
    with warnings.catch_warnings(action="error"):
        return through(example("simplify"), [pickle.dumps(value, 5) for value in values])


offsets = st.integers(-86_399, 86_399).map(lambda seconds: dt.timedelta(seconds=seconds))
zones = (
    st.none()
    | st.builds(dt.timezone, offsets)
    | st.builds(dt.timezone, offsets, st.text())
    | st.sampled_from(["Europe/Paris", "America/St_Johns", "UTC"]).map(zoneinfo.ZoneInfo)
)
moments = st.datetimes(timezones=zones) | st.times(timezones=zones) | st.dates() | st.timedeltas()


@settings(max_examples=40)
@given(values=st.lists(moments, min_size=10, max_size=20))
def test_datetimes_written_by_rust(example, values):
    assert repr(simplified(example, values)) == repr(values)


def test_datetimes_from_pytz_and_pandas_keep_their_instant(example):
    paris, twice = pytz.timezone("Europe/Paris"), dt.datetime(2024, 10, 27, 2, 30)
    values = [
        paris.localize(twice, is_dst=True),
        paris.localize(twice, is_dst=False),
        twice.replace(tzinfo=paris),
        pd.Timestamp("2024-07-01 12:00", tz="Asia/Tokyo"),
    ]
    for value, loaded in zip(values, simplified(example, values), strict=True):
        assert type(loaded) is dt.datetime and not isinstance(loaded.tzinfo, pytz.BaseTzInfo)
        assert loaded.isoformat() == value.isoformat()


def has_titles(dtype):
    fields = (dtype.base.fields or {}).values()
    return any(len(field) == 3 or has_titles(field[0]) for field in fields)


def check_arrays(example, arrays):
    for array, loaded in zip(arrays, simplified(example, arrays), strict=True):
        dtype = array.dtype if array.dtype.names else array.dtype.newbyteorder("<")
        assert (type(loaded), loaded.dtype, loaded.shape) == (np.ndarray, dtype, array.shape)
        assert repr(loaded.tolist()) == repr(array.tolist())
        assert loaded.flags.writeable and loaded.flags.c_contiguous
        assert loaded.dtype.metadata is None


@settings(max_examples=60)
@given(
    array=st_numpy.arrays(
        st_numpy.nested_dtypes(max_leaves=4)
        | st_numpy.array_dtypes(allow_subarrays=True)
        | st_numpy.unicode_string_dtypes()
        | st_numpy.byte_string_dtypes(),
        st_numpy.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_any_array_written_by_rust(example, array):
    assume(not has_titles(array.dtype))  # A `DType` keeps only the names of fields.
    check_arrays(example, [array, array.T])


def test_every_dtype_written_by_rust(example):
    codes = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 >i4 >c8 U3 >U3 S3 M8[15m] >m8[ns] m8"
    grid = np.arange(600).reshape(20, 30)
    padded = np.dtype([("n", ">i2"), ("xy", "<f4", (2,)), ("s", "S3")], align=True)
    arrays = [grid.astype(code) for code in codes.split()]
    check_arrays(example, [*arrays, grid[::2, ::3], np.ones(2, padded), np.zeros(2, "V3")])


def test_a_plain_ray_init_fails_the_test():
    import ray

    # Checked first: the real function must never be called like this.
    assert ray.init.__name__ == "refuse_ray_init"
    with pytest.raises(pytest.fail.Exception, match="local_ray"):
        ray.init()
