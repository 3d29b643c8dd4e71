"""A column for each row of the type table and for each trap: its objects and its Arrow type."""

import collections
import datetime as dt
import math
import pathlib
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
from PIL import Image

import corpus_models as MODULE
from unpacking import MAIN, has_fixed_size_list

INT, FLOAT, TEXT, JSON = pa.int64(), pa.float64(), pa.string(), pa.json_()
ENUM = pa.dictionary(pa.int32(), TEXT)
GRID = np.arange(6).reshape(2, 3)
NOON = dt.datetime(2024, 2, 29, 12, 0, 0, 123456)
PARIS = zoneinfo.ZoneInfo("Europe/Paris")


def struct(**fields):
    return pa.struct(fields)


def pairs(key, value):
    return pa.list_(struct(key=key, value=value))


def positions(*kinds):
    return pa.struct({str(index): kind for index, kind in enumerate(kinds)})


def ragged(element, rank):
    """The storage of `arrow.variable_shape_tensor`, which pyarrow has no constructor for."""
    return struct(data=pa.list_(element), shape=pa.list_(pa.int32(), rank))


def as_lists(element):
    return struct(data=pa.list_(element), shape=pa.list_(pa.int32()))


def grid(element):
    return pa.list_(pa.list_(element, 3), 2)


def image(pixels):
    return struct(mode=TEXT, palette=pa.list_(pa.uint8()), pixels=pixels)


def at(hours):
    return NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=hours)))


def nested(levels, wrap, leaf):
    for _ in range(levels):
        leaf = wrap(leaf)
    return leaf


def picture(mode, size=(3, 2)):
    length = len(Image.new(mode, size).tobytes())
    made = Image.frombytes(mode, size, bytes(range(length)))
    if mode == "P":
        made.putpalette(range(18))
    return made


def cycle():
    own = {"name": "own"}
    own["self"] = own
    return own


def tree():
    top = MAIN.Node("top")
    MAIN.Node("leaf", top)
    return top


# fmt: off
TYPE_TABLE = {
    "none": ([None, pd.NA, pd.NaT], pa.null()),
    "bool": ([True, False], pa.bool_()),
    "str": (["", "café 🦀", "a\0b"], TEXT),
    "surrogate": (["a\ud800b", "é"], struct(str=TEXT, str_bytes=pa.binary())),
    "surrogate_beside_json": (["a\ud800b", 10**38], struct(str_bytes=pa.binary(), int=JSON)),
    "int": ([-(2**63), 2**63 - 1], INT),
    "uint": ([0, 2**64 - 1], pa.uint64()),
    "int_decimal": ([-1, 2**63, 10**38 - 1], pa.decimal128(38, 0)),
    "int_json": ([1, 10**38], JSON),
    "float": ([-0.0, math.inf, math.nan, 5e-324], FLOAT),
    "bytes": ([b"\0\xff", bytearray(b"ab"), b""], pa.binary()),
    "sequences": ([[1], (2, 3), {4, 5}, frozenset({6}), collections.deque([7])], pa.list_(INT)),
    "tuple_alike": ([(1, 2), (3, 4)], pa.list_(INT)),
    "tuple_mixed": ([(1, "a", 0.5), (2, None, 1.5)], positions(INT, TEXT, FLOAT)),
    "tuple_int_float": ([(1, 0.5)], positions(INT, FLOAT)),
    "tuple_of_lists": ([([1], [0.5])], positions(pa.list_(INT), pa.list_(FLOAT))),
    "tuple_of_dicts": ([({"a": 1}, {"b": 2})], positions(struct(a=INT), struct(b=INT))),
    "tuple_of_arrays": (
        [(np.ones(2, "f4"), np.ones(2, "u1"))],
        positions(pa.list_(pa.float32(), 2), pa.list_(pa.uint8(), 2)),
    ),
    "dict": ([{"z": 1, "a": "x"}, {"a": "y"}], struct(z=INT, a=TEXT)),
    "dict_kin": ([collections.OrderedDict(a=1), collections.defaultdict(int, a=2)], struct(a=INT)),
    "counter": ([collections.Counter("aab")], pa.map_(TEXT, INT)),
    "dates_as_keys": ([{"2024-01-01": 1}, {"2024-01-02": 2}], pa.map_(TEXT, INT)),
    "int_keys": ([{1: "a", 2: None}, {}], pa.map_(INT, TEXT)),
    "float_keys": ([{0.5: 1}], pa.map_(FLOAT, INT)),
    "bool_keys": ([{True: 1}], pa.map_(pa.bool_(), INT)),
    "bytes_keys": ([{b"\xff": 1}], pa.map_(pa.binary(), INT)),
    "date_keys": ([{NOON.date(): 1}], pa.map_(pa.date32(), INT)),
    "uuid_keys": ([{uuid.UUID(int=7): 1}], pa.map_(pa.uuid(), INT)),
    "enum_keys": ([{MAIN.Color.RED: 1}, {MAIN.Color.GREEN: 2}], pa.map_(ENUM, INT)),
    "tuple_keys": ([{(0, 1): 2}], pairs(pa.list_(INT), INT)),
    "none_key": ([{None: 1, 2: 3}], pairs(INT, INT)),
    "mixed_keys": ([{1: 1, "1": 2}], pairs(struct(str=TEXT, int=INT), INT)),
    "dataclass": ([MODULE.Token(1, "a")], struct(index=INT, text=TEXT)),
    "slots": ([MAIN.Slotted(1, "a")], struct(a=INT, b=TEXT)),
    "attrs": ([MAIN.Sensor("t", [0.5])], struct(name=TEXT, readings=pa.list_(FLOAT))),
    "pydantic": ([MAIN.Address(city="Turin")], struct(city=TEXT, postcode=TEXT)),
    "named_tuple": ([MAIN.Point(1, "b")], struct(x=INT, y=TEXT)),
    "classes": (
        [MAIN.Token(1, "a"), SimpleNamespace(index=2)], struct(__class__=TEXT, index=INT, text=TEXT)
    ),
    "no_attributes": ([SimpleNamespace()], struct(__class__=TEXT)),
    "args": ([ValueError("bad", 3)], struct(__args__=positions(TEXT, INT))),
    "state": ([MAIN.Version(3, 11)], struct(__state__=TEXT)),
    "items": ([MAIN.Tags("ab")], struct(__items__=pa.list_(TEXT))),
    "enum": ([MAIN.Color.GREEN, MAIN.Color.RED], ENUM),
    "flags": ([MAIN.Access.READ | MAIN.Access.WRITE, MAIN.Access.READ], ENUM),
    "enums_inside": (
        [{"all": [MAIN.Color.RED]}, {"all": [MAIN.Color.GREEN]}], struct(all=pa.list_(ENUM))
    ),
    "enum_by_name": ([MODULE.Color.RED], INT),
    "naive": ([NOON, dt.datetime.min, dt.datetime.max], pa.timestamp("us")),
    "utc": ([at(0)], pa.timestamp("us", "UTC")),
    "zone": ([NOON.replace(tzinfo=PARIS)], pa.timestamp("us", "Europe/Paris")),
    "offset": ([at(-8)], pa.timestamp("us", "-08:00")),
    "half_hour": ([at(5.5)], pa.timestamp("us", "UTC")),
    "zones": ([at(1), NOON.replace(tzinfo=PARIS)], pa.timestamp("us", "UTC")),
    "naive_and_aware": (
        [NOON, at(1)], struct(datetime=pa.timestamp("us"), datetime_tz=pa.timestamp("us", "+01:00"))
    ),
    "timestamp": ([pd.Timestamp("2024-02-29 01:02:03.123456789"), NOON], pa.timestamp("ns")),
    "date": ([dt.date.min, dt.date.max], pa.date32()),
    "time": ([dt.time.max, dt.time.min], pa.time64("us")),
    "aware_time": ([at(1).timetz()], JSON),
    "timedelta": ([dt.timedelta(days=-1, microseconds=6)], pa.duration("us")),
    "long_timedelta": ([dt.timedelta.max], JSON),
    "decimal": ([Decimal("-12.340"), Decimal("1E+3")], pa.decimal128(7, 3)),
    "decimal_text": ([Decimal("1E+50"), Decimal("NaN")], TEXT),
    "uuid_lists": ([[uuid.UUID(int=1)], (uuid.UUID(int=2),)], pa.list_(TEXT)),
    "uuid_arrays": ([np.array([uuid.UUID(int=1)], object)], pa.list_(TEXT, 1)),
    "uuid": ([uuid.UUID(int=2**127 + 5)], pa.uuid()),
    "path": ([pathlib.PurePosixPath("/a/b"), pathlib.PureWindowsPath("C:/x")], TEXT),
    "fraction": ([Fraction(-2, 3)], struct(numerator=INT, denominator=INT)),
    "complex": ([1 - 2j], struct(re=FLOAT, im=FLOAT)),
    **{
        f"np_{name}": ([np.dtype(name).type(1)], pa.type_for_alias(name))
        for name in "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
        + ["float16", "float32", "float64"]
    },
    "np_widths": ([np.int8(-1), np.uint8(255)], pa.int16()),
    "np_complex64": ([np.complex64(1j)], struct(re=pa.float32(), im=pa.float32())),
    "np_day": ([np.datetime64("2024-02-29")], pa.date32()),
    "np_second": ([np.datetime64("2024-02-29T01:02:03")], pa.timestamp("ms")),
    "np_minutes": ([np.timedelta64(90, "m")], pa.duration("ms")),
    "zero_dim": ([np.array(7, "i4")], pa.int32()),
    "vector": ([np.ones(3, "f4"), np.zeros(3, "f4")], pa.list_(pa.float32(), 3)),
    "half_vector": ([np.ones(3, "f2")], pa.list_(pa.float16(), 3)),
    "vectors": ([np.arange(2), np.array([]), np.arange(3)], pa.list_(INT)),
    "tensor": (
        [GRID, np.asfortranarray(GRID), GRID.astype(">i8")], pa.fixed_shape_tensor(INT, [2, 3])
    ),
    "bool_tensor": ([GRID > 2], grid(pa.bool_())),
    "text_tensor": ([GRID.astype("U2")], grid(TEXT)),
    "time_tensor": ([GRID.astype("M8[us]")], grid(pa.timestamp("us"))),
    "complex_tensor": ([GRID * 1j], grid(struct(re=FLOAT, im=FLOAT))),
    "masked": ([np.ma.array(GRID, mask=GRID == 4)], grid(INT)),
    "objects": ([np.array([[{"a": 1}, None]])], pa.list_(pa.list_(struct(a=INT), 2), 1)),
    "records": (
        [np.array([(1, b"a")], [("n", "i2"), ("s", "S1")])],
        pa.list_(struct(n=pa.int16(), s=pa.binary()), 1),
    ),
    "image": ([picture("RGB")], image(pa.fixed_shape_tensor(pa.uint8(), [2, 3, 3]))),
    "images": (
        [picture("P"), picture("RGBA", (1, 4)), picture("1")], image(ragged(pa.uint8(), 3))
    ),
    "code": ([math.sqrt, MAIN.Token, lambda: 0], TEXT),
}

TRAPS = {
    "ints_beside_floats": ([1, 0.5, 2**53], FLOAT),
    "inexact_int": ([0.5, 2**53 + 1], struct(int=INT, float=FLOAT)),
    "bool_beside_int": ([True, 1], struct(int=INT, bool=pa.bool_())),
    "smallest_subtree": (
        [{"id": 1, "v": [{"x": 1}]}, {"id": 2, "v": [{"x": "a"}]}],
        struct(id=INT, v=pa.list_(struct(x=struct(str=TEXT, int=INT)))),
    ),
    "empty_dicts": ([{}, {}], pa.map_(TEXT, pa.null())),
    "empty_dict_inside": ([{"a": {}, "b": [{}]}], struct(
        a=pa.map_(TEXT, pa.null()), b=pa.list_(pa.map_(TEXT, pa.null()))
    )),
    "sometimes_empty": ([{}, {"a": 1}], struct(a=INT)),
    "empty_lists": ([[], ()], pa.list_(pa.null())),
    "null_fields": ([{"a": None, "b": [None]}], struct(a=pa.null(), b=pa.list_(pa.null()))),
    "case_as_map": ([{"x": 1, "X": 2}], pa.map_(TEXT, INT)),
    "case_renamed": ([{"x": 1, "X": "a", "x_1": True}], struct(x=INT, X_2=TEXT, x_1=pa.bool_())),
    "odd_keys": (
        [{"a.b": 1, "a b": "x", "'\"": 2, "é\n": 3}],
        pa.struct({"a.b": INT, "a b": TEXT, "'\"": INT, "é\n": INT}),
    ),
    "empty_key": ([{"": 1, "a": "x"}], struct(_1=INT, a=TEXT)),
    "only_empty_key": ([{"": None}], pa.map_(TEXT, pa.null())),
    "nul_in_key": ([{"a\0b": 1, "a\0c": "x"}], struct(a_b_1=INT, a_c_1=TEXT)),
    "thousands_of_keys": ([{f"k{i}": i for i in range(3000)}], pa.map_(TEXT, INT)),
    "deep_lists": ([nested(150, lambda v: [v], 1)], nested(20, pa.list_, JSON)),
    "deep_dicts": (
        [nested(150, lambda v: {"a": v}, 1)], nested(20, lambda v: struct(a=v), JSON)
    ),
    "deep_maps": (
        [nested(150, lambda v: {1: v}, 1)], nested(10, lambda v: pa.map_(INT, v), JSON)
    ),
    "cycle": ([cycle()], struct(name=TEXT, self=JSON)),
    "tree": ([tree()], struct(name=TEXT, parent=pa.null(), children=pa.list_(
        struct(name=TEXT, parent=JSON, children=pa.list_(pa.null()))
    ))),
    "ragged": ([GRID, GRID.T, GRID[:0]], ragged(INT, 2)),
    "ragged_bools": ([GRID > 2, GRID.T > 2], ragged(pa.bool_(), 2)),
    "one_bit_image": ([picture("1")], image(pa.fixed_shape_tensor(pa.uint8(), [2, 3, 1]))),
    "ragged_inside": ([{"t": [GRID, GRID.T]}], struct(t=pa.list_(ragged(INT, 2)))),
    "tensor_inside": ([{"t": GRID}], struct(t=pa.fixed_shape_tensor(INT, [2, 3]))),
    "missing_tensor": ([{"t": GRID}, {}], struct(t=pa.list_(pa.list_(INT)))),
    "vector_and_null": ([np.ones(3, "f4")], pa.list_(pa.float32())),
    "ragged_and_null": ([GRID, GRID.T, GRID[:0]], as_lists(INT)),
    "image_and_null": ([picture("RGB")], image(as_lists(pa.uint8()))),
    "always_empty_array": ([np.zeros(0, "f4")], pa.list_(pa.float32())),
    "ranks_differ": (
        [GRID, GRID[0]], struct(array_1d_int=pa.list_(INT), array_2d_int=pa.list_(pa.list_(INT)))
    ),
    "dtypes_differ": (
        [np.ones(1, "u1"), np.ones(1, "f4") / 2],
        struct(array_1d_int=pa.list_(pa.uint8()), array_1d_float=pa.list_(pa.float32())),
    ),
}
# fmt: on

CASES = {**TYPE_TABLE, **TRAPS}
ROWS = 6


def column(name):
    """The case's objects over and over, and then `None` if the type is one that allows it."""
    values, kind = CASES[name]
    rows = (values * ROWS)[:ROWS]
    return rows if has_fixed_size_list(kind) else [*rows[:-1], None]
