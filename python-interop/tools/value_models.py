"""The classes and values that make_values.py pickles.

It imports this file, so that cells name the classes, and also runs it as `__main__`, so that
cells carry their definitions.
"""

# This also runs on Python 3.9.
# ruff: noqa: UP017, UP042
# mypy: allow-any-generics

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import sys
import types
import typing
import uuid
import zoneinfo

import attrs
import dateutil.tz
import numpy as np
import pandas as pd
import pydantic
import pytz
from PIL import Image

SLOTS = {"slots": True} if sys.version_info >= (3, 10) else {}
Point = collections.namedtuple("Point", "x y")


class Color(enum.Enum):
    RED = 1
    CRIMSON = 1
    DARK_GREEN = "dark_green"
    PAIR = (1, 2)
    HALF = 0.5
    NOTHING = None


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 9


class Split(str, enum.Enum):
    TRAIN = "train"


class Access(enum.Flag):
    READ = 1
    WRITE = 2
    RUN = 4
    ALL = 7


class Span(typing.NamedTuple):
    start: int
    text: str


class Vector(Point):
    pass


class Typed(typing.NamedTuple):
    x: int
    y: int


@dataclasses.dataclass
class Circle:
    radius: float


@dataclasses.dataclass(**SLOTS)
class Slotted:
    x: int
    y: int


@dataclasses.dataclass(frozen=True, **SLOTS)
class Frozen:
    x: int
    y: int


@dataclasses.dataclass(frozen=True, **SLOTS)
class FrozenBase:
    x: int
    UNIT: typing.ClassVar[str] = "m"


@dataclasses.dataclass(frozen=True, **SLOTS)
class FrozenChild(FrozenBase):
    y: int


Item = typing.TypeVar("Item")


@dataclasses.dataclass
class Box(typing.Generic[Item]):
    x: Item


@dataclasses.dataclass
class IntBox(Box[int]):
    y: int


class SlotsBase:
    __slots__ = ("x",)


class SlotsChild(SlotsBase):
    __slots__ = ("unset", "y")


@attrs.define
class Attrs:
    x: int
    y: int


class Model(pydantic.BaseModel, extra="allow"):
    x: int
    _secret: str = "s"


class Outer:
    class Inner:
        pass


class Tags(list):
    pass


class Config(dict):
    pass


class Pair(tuple):
    pass


class Labels(set):
    pass


class Name(str):
    pass


class Count(int):
    pass


class Ratio(float):
    pass


class Blob(bytes):
    pass


class RowError(Exception):
    pass


def having(value: object, **attributes: object) -> object:
    for name, attribute in attributes.items():
        setattr(value, name, attribute)
    return value


def classes() -> dict[str, object]:
    return {
        **{f"enum {name}": member for name, member in Color.__members__.items()},
        "int enum": Level.HIGH,
        "str enum": Split.TRAIN,
        "flag": Access.WRITE,
        "flags": Access.READ | Access.RUN,
        "named flags": Access.ALL,
        "no flags": Access(0),
        "xy named tuple": Point(1, 2),
        "xy named tuple subclass": having(Vector(1, 2), note="n"),
        "xy typed named tuple": Typed(1, 2),
        "xy generic": IntBox(1, 2),
        "xy slotted": Slotted(1, 2),
        "xy frozen": Frozen(1, 2),
        "xy frozen child": FrozenChild(1, 2),
        "xy inherited slots": having(SlotsChild(), y=2, x=1),
        "xy attrs": Attrs(1, 2),
        "xy pydantic": Model(x=1, y=2),  # type: ignore[call-arg]
        "xy nested class": having(Outer.Inner(), x=1, y=2),
        "xy dict subclass": having(Config(x=1), y=2),
        "typed named tuple": Span(0, "é"),
        "circle": Circle(0.5),
        "list subclass": having(Tags([1, 2]), source="s"),
        "empty list subclass": Tags(),
        "tuple subclass": Pair((1, 2)),
        "set subclass": Labels({1, 2}),
        "str subclass": Name("n"),
        "int subclass": Count(7),
        "float subclass": Ratio(0.5),
        "bytes subclass": Blob(b"\x00\xff"),
        "exception": having(RowError("bad", 3), row=17),
    }


def times() -> dict[str, object]:
    paris, new_york = zoneinfo.ZoneInfo("Europe/Paris"), pytz.timezone("America/New_York")
    twice, never = dt.datetime(2024, 10, 27, 2, 30), dt.datetime(2024, 3, 31, 2, 30)
    india = dt.timezone(dt.timedelta(hours=5, minutes=30), "IST")
    zones = {
        "utc": dt.timezone.utc,
        "fixed": india,
        "seconds west": dt.timezone(-dt.timedelta(seconds=3661)),
        "paris": paris,
        "pytz utc": pytz.utc,
        "pytz fixed": pytz.FixedOffset(-90),
        "pytz static": pytz.timezone("Etc/GMT+5"),
        "pytz unlocalised": new_york,
        "dateutil utc": dateutil.tz.tzutc(),
        "dateutil fixed": dateutil.tz.tzoffset("X", 3600),
    }
    return {
        **{f"datetime {name}": twice.replace(tzinfo=zone) for name, zone in zones.items()},
        "datetime naive": dt.datetime(2024, 2, 29, 13, 14, 15, 123456),
        "datetime fold": twice.replace(tzinfo=paris, fold=1),
        "datetime gap": never.replace(tzinfo=paris),
        "datetime gap fold": never.replace(tzinfo=paris, fold=1),
        "datetime lmt": dt.datetime(1880, 1, 1, tzinfo=paris),
        "datetime min": dt.datetime.min,
        "datetime max": dt.datetime.max,
        "datetime aware min": dt.datetime.min.replace(tzinfo=paris),
        "datetime aware max": dt.datetime.max.replace(tzinfo=paris),
        "datetime pytz summer": new_york.localize(dt.datetime(2024, 11, 3, 1, 30), is_dst=True),
        "datetime pytz winter": new_york.localize(dt.datetime(2024, 11, 3, 1, 30), is_dst=False),
        "date": dt.date(1969, 7, 20),
        "date min": dt.date.min,
        "date max": dt.date.max,
        "time": dt.time(23, 59, 59, 999999),
        "time fold": dt.time(2, 30, fold=1),
        "time fixed": dt.time(8, tzinfo=india),
        "time named": dt.time(8, tzinfo=paris),
        "timedelta": dt.timedelta(seconds=90.5),
        "timedelta negative": dt.timedelta(seconds=-1.25),
        "timedelta min": dt.timedelta.min,
        "timedelta max": dt.timedelta.max,
        "Timestamp": pd.Timestamp("2024-02-29 01:02:03.123456789"),
        "Timestamp seconds": pd.Timestamp("1500-01-01").as_unit("s"),
        "Timestamp millis": pd.Timestamp("1969-12-31 23:59:59.5").as_unit("ms"),
        "Timestamp utc": pd.Timestamp("2024-01-01", tz="UTC"),
        "Timestamp offset": pd.Timestamp("2024-01-01T00:00-08:00"),
        "Timestamp paris": pd.Timestamp("2024-07-01 12:00", tz="Europe/Paris"),
        "Timestamp fold": pd.Timestamp("2024-10-27 01:30", tz="UTC").tz_convert(paris),
        "Timedelta": pd.Timedelta(-1, "ns"),
        "Timedelta seconds": pd.Timedelta(90, "s").as_unit("s"),
        "NaT": pd.NaT,
        "NA": pd.NA,
    }


def library() -> dict[str, object]:
    posix = ["", "/", "//a", "///a", "a//b/./c/", "a/../b", ("a", "/b", "c"), ("", "é")]
    windows = [
        *("C:/a/b", "C:a", "/a", "//host/share", r"\\host\share\a", r"\\?\C:\a", "a/./b\\"),
        *(("C:/a", "D:b"), ("C:/a", "/b"), ("C:/a", "C:b"), ("//host/share", "a")),
    ]
    paths = [
        flavour(*([parts] if isinstance(parts, str) else parts))
        for flavour, cases in [(pathlib.PurePosixPath, posix), (pathlib.PureWindowsPath, windows)]
        for parts in cases
    ]
    decimals = ["-12.3400", "0E-9", "-0", "1E+50", "NaN", "sNaN12", "-Infinity"]
    return {
        **{f"path {index}": path for index, path in enumerate(paths)},
        **{f"decimal {text}": decimal.Decimal(text) for text in decimals},
        "path": pathlib.Path("data", "a.jpg"),
        "uuid": uuid.UUID("f2345678-9abc-4def-8123-456789abcdef"),
        "uuid nil": uuid.UUID(int=0),
        "fraction": fractions.Fraction(-2, 3),
        "fraction whole": fractions.Fraction(5),
        "fraction big": fractions.Fraction(10**30, 7),
        "complex": complex(1, -0.0),
        "range": range(10, 2, -3),
        "builtins": [None, True, 2**64, -0.0, "é\n", b"\xff", bytearray(b"a"), {1}, frozenset()],
        "deque": collections.deque([1, 2], maxlen=5),
        "empty deque": collections.deque(),
        "xy dict": {"x": 1, 0: 3, (1, 2): 4, "y": 2},
        "xy OrderedDict": collections.OrderedDict(y=2, x=1),
        "xy defaultdict": collections.defaultdict(int, x=1, y=2),
        "xy Counter": collections.Counter("xyy"),
        "xy UserDict": collections.UserDict(x=1, y=2),
        "xy namespace": types.SimpleNamespace(x=1, y=2),
        "ChainMap": collections.ChainMap({"a": 1}, {"a": 2}),
        "UserList": collections.UserList([1, 2]),
        "UserString": collections.UserString("n"),
        "builtin exception": KeyError("k"),
    }


def arrays() -> dict[str, object]:
    cube = np.arange(24, dtype="f4").reshape(2, 3, 4)
    codes = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 U2 S2 M8[D] M8[ns] m8[s] m8[10ms]".split()
    typed = {code: np.array([[0, 1, 2], [3, 4, 55]]).astype(code) for code in codes}
    record = np.dtype([("n", ">i2"), ("xy", "<f4", (2,)), ("s", "S3")])
    return {
        **{f"array {code}": array for code, array in typed.items()},
        **{f"array >{c}": a.astype(a.dtype.newbyteorder(">")) for c, a in typed.items()},
        **{f"scalar {code}": array[1, 2] for code, array in typed.items()},
        "scalar NaT": np.datetime64("NaT", "s"),
        "vector": np.array([0.5, 0.1], "f4"),
        "layout c": cube,
        "layout fortran": np.asfortranarray(cube),
        "layout permuted": np.ascontiguousarray(cube.transpose(1, 0, 2)).transpose(1, 0, 2),
        "layout strided": np.repeat(cube, 2, axis=2)[..., ::2],
        "layout reversed": cube[::-1].copy()[::-1],
        "broadcast": np.broadcast_to(np.arange(2), (2, 2)),
        "zero dimensions": np.array(7, "i4"),
        "empty": np.zeros((2, 0), "f4"),
        "void": np.frombuffer(b"ab\0\0", "V2"),
        "records": np.array([(1, (0.5, 1.5), b"abc")], record),
        "objects": np.asfortranarray(np.array([[1, "a"], [None, 2.5]], object)),
        "masked": np.ma.masked_equal([[1, 2], [3, 4]], 3),
    }


def images() -> dict[str, object]:
    modes = "1 L P LA La PA RGB RGBA RGBa RGBX CMYK YCbCr LAB HSV I F I;16 I;16L I;16B I;16N"
    made = {mode: Image.frombytes(mode, (3, 2), bytes(range(90, 120))) for mode in modes.split()}
    made["P"].putpalette(range(12))
    return {f"image {mode}": image for mode, image in made.items()}


def common() -> dict[str, object]:
    """The values whose classes every pickler imports."""
    return {**times(), **library(), **arrays(), **images()}
