"""Loaded values as dicts, lists and scalars that `json.dumps` takes."""

import array
import base64
import collections
import dataclasses
import datetime
import enum
import json
import sys
import types
from typing import Any

import numpy as np

from . import _native
from ._errors import LimitError, UnsupportedError
from ._extension import from_objects
from ._options import Job
from ._records import Global, Record

_SEQUENCES = (list, tuple, set, frozenset, collections.deque, array.array)
# The text of their objects shows only some of the data, and the plain JSON has all.
_LIBRARIES = ("pandas", "polars", "pyarrow", "re", "scipy")


def to_plain(value: Any) -> Any:
    """A part that `value` shares is converted once, and shared in the result."""
    # The originals are held too, so that no other object gets their ids.
    done: dict[int, tuple[Any, Any]] = {}
    inside: set[int] = set()

    def convert(part: Any) -> Any:
        if part is None or type(part) in (bool, int, float, str):
            return part
        if id(part) in inside:
            raise UnsupportedError("the record contains itself, which plain data cannot")
        if id(part) not in done:
            inside.add(id(part))
            done[id(part)] = part, convert_parts(_simpler(part))
            inside.remove(id(part))
        return done[id(part)][1]

    def convert_parts(part: Any) -> Any:
        if isinstance(part, list):
            return [convert(item) for item in part]
        if not isinstance(part, dict):
            return part
        plain = {_key(convert(key)): convert(item) for key, item in part.items()}
        texts = {key if isinstance(key, str) else json.dumps(key) for key in plain}
        if len(texts) == len(part):
            return plain
        # Keys such as 1 and "1" are the same in JSON, and one of their values would be lost.
        return [[convert(key), convert(item)] for key, item in part.items()]

    try:
        return convert(value)
    except RecursionError:
        raise LimitError("the record nests deeper than Python's recursion limit") from None


def _key(key: Any) -> Any:
    return json.dumps(key) if isinstance(key, list | dict) else key


def _simpler(value: Any) -> Any:
    """A scalar of JSON, or a list or a dict whose parts are yet to be converted."""
    pandas, pillow = sys.modules.get("pandas"), sys.modules.get("PIL.Image")
    match value:
        case _ if pandas and (value is pandas.NA or value is pandas.NaT):
            return None
        case Record():
            return value.attributes
        case Global():
            return value.name
        case enum.Enum():
            return {"name": value.name, "value": value.value}
        case np.ndarray() | np.generic():
            return _of_numpy(value)
        case None | bool() | int() | float() | str():
            return value
        case collections.abc.Mapping():
            return dict(value)
        case _ if isinstance(value, _SEQUENCES):
            return list(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case complex():
            return [value.real, value.imag]
        case range() | slice():
            return {"start": value.start, "stop": value.stop, "step": value.step}
        case types.SimpleNamespace():
            return vars(value)
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _ if pillow and isinstance(value, pillow.Image):
            parts = {"mode": value.mode, "size": value.size, "data": value.tobytes()}
            return parts | {"palette": value.getpalette()}
        case BaseException():
            return repr(value)
        case _ if type(value).__module__.partition(".")[0] in _LIBRARIES:
            cells = from_objects([value], trusted=True)
            return json.loads(_native.access("json", cells, "", Job())[0].as_py() or "null")
    return str(value)


def _of_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if np.ma.is_masked(value) and not value.ndim:
        return None
    # `tolist` would make ints of some times, and tuples of records.
    if value.ndim:
        return list(value) if kind in "mMV" else value.tolist()
    value = value[()] if isinstance(value, np.ndarray) else value
    if kind in "mM" and np.isnat(value):
        return None
    if kind == "m" and np.datetime_data(value.dtype)[0] not in ("Y", "M"):
        return float(value / np.timedelta64(1, "s"))
    if kind == "V" and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if kind in "mM" or value.dtype.char in "gG":
        return str(value)
    return _simpler(value if kind == "O" else value.item())
