"""The constructors that the native loader calls, by name. A pickle chooses only their arguments."""

import array
import builtins
import contextlib
import contextvars
import functools
import importlib
import io
import ipaddress
import itertools
import os
import pathlib
import pickle
import warnings
from collections import Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType, ModuleType, NoneType, SimpleNamespace
from typing import Any
from uuid import UUID, SafeUUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy import dtype, empty, ndarray
from numpy.typing import NDArray

from ._incomplete import mark_incomplete
from ._records import HIDDEN_ATTRIBUTES, Factory, Global, Record, unwritable
from ._states import own_setter, refuse_missing_internals

# What the loader uses as it is.
__all__ = ["MappingProxyType", "UTC", "UserDict", "UserList", "UserString", "ZoneInfo", "empty"]

Parts = tuple[Any, ...]
Shape = tuple[int, ...]


@functools.cache
def _optional(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def warn_of_trailing_bytes() -> None:
    warnings.warn("a pickle is followed by bytes after its STOP, which were ignored", stacklevel=3)


_substitutes: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar(
    "substitutes", default=None
)


@contextlib.contextmanager
def noting_substitutes() -> Iterator[list[str]]:
    """Collects the names of the classes whose instances load as another class's."""
    names: list[str] = []
    token = _substitutes.set(names)
    try:
        yield names
    finally:
        _substitutes.reset(token)


def note_substitute(class_name: str) -> None:
    if (names := _substitutes.get()) is not None:
        names.append(class_name)


# The standard library


def big_int(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


_UNKNOWN_SAFETY = SafeUUID.unknown


def uuid(data: bytes, safety: int | None) -> UUID:
    # As `UUID.__setstate__` does it, in a third of the constructor's time.
    made = object.__new__(UUID)
    object.__setattr__(made, "int", int.from_bytes(data))
    object.__setattr__(made, "is_safe", _UNKNOWN_SAFETY if safety is None else SafeUUID(safety))
    return made


def path(text: str, is_windows: bool, is_pure: bool) -> pathlib.PurePath:
    if not is_pure and is_windows == (os.name == "nt"):
        return pathlib.Path(text)
    if not is_pure:
        note_substitute("pathlib.WindowsPath" if is_windows else "pathlib.PosixPath")
    return pathlib.PureWindowsPath(text) if is_windows else pathlib.PurePosixPath(text)


def fixed_zone(seconds: int, label: str | None) -> timezone:
    offset = timedelta(0, seconds)
    return timezone(offset) if label is None else timezone(offset, label)


def at_offset(moment: datetime, seconds: int) -> datetime:
    """The same wall-clock time at the offset that pytz or dateutil gave it."""
    for folded in (moment.replace(fold=0), moment.replace(fold=1)):
        if folded.utcoffset() == timedelta(0, seconds):
            return folded
    return moment.replace(tzinfo=fixed_zone(seconds, None))


def fill_sequence(target: deque[Any], items: Parts) -> None:
    target.extend(items)


def fill_mapping(target: Any, entries: dict[Any, Any], rest: Parts) -> None:
    """`rest` holds any factory of a `defaultdict`, or any state of another mapping."""
    if type(target) is Counter:
        dict.update(target, entries)
    else:
        target.update(entries)
    for part in rest:
        if type(target) is defaultdict:
            target.default_factory = part if callable(part) else Factory(part)
        else:
            _set_attributes(target, part)


def _set_attributes(target: Any, state: dict[Any, Any]) -> None:
    hidden = {}
    for name, value in state.items():
        # They must not stand in for a method, or answer a protocol.
        is_plain = isinstance(name, str) and not name.startswith(("__", HIDDEN_ATTRIBUTES))
        if is_plain and not hasattr(target, name):
            setattr(target, name, value)
        else:
            hidden[name] = value
    if hidden:
        setattr(target, HIDDEN_ATTRIBUTES, hidden)


def as_key(key: object) -> object:
    """A stand-in, hashed by identity, for a torch tensor or for a second function of one name."""
    if isinstance(key, Global):
        return unwritable("arrow_pickle.Global", {"name": key.name})
    return unwritable("torch.Tensor", {"data": key}) if isinstance(key, ndarray) else key


def _typed_array(_class: object, code: str, machine_format: int, data: bytes) -> Any:
    rebuild = array._array_reconstructor  # type: ignore[attr-defined]
    return rebuild(array.array, code, machine_format, data)


def _by_name(module: str, *classes: type) -> dict[str, Any]:
    return {f"{module}.{cls.__name__}": cls for cls in classes}


_EXCEPTIONS = [
    v for v in vars(builtins).values() if type(v) is type and issubclass(v, BaseException)
]
_NUMBERS = {np.dtype(code).type for code in "?bhilqBHILQefdFD"}

# What rebuilds the instances that the library has no view of. Each only stores its arguments.
STANDARD_MAKERS: dict[str, Callable[..., Any]] = {
    **_by_name("builtins", range, slice, *_EXCEPTIONS),
    **_by_name("types", SimpleNamespace),
    **_by_name("ipaddress", ipaddress.IPv4Address, ipaddress.IPv6Address),
    **_by_name("ipaddress", ipaddress.IPv4Interface, ipaddress.IPv6Interface),
    **_by_name("ipaddress", ipaddress.IPv4Network, ipaddress.IPv6Network),
    **_by_name("arrow_pickle", Global, Record),
    "array.array": array.array,
    "array._array_reconstructor": _typed_array,
}

# The classes and constants that load as themselves. Loading never calls them.
STANDARD_GLOBALS: dict[str, Any] = {
    **_by_name("builtins", NoneType, bool, int, float, complex, str, bytes, bytearray),
    **_by_name("builtins", list, tuple, set, frozenset, dict),
    **_by_name("collections", Counter, OrderedDict, defaultdict, deque),
    **_by_name("datetime", date, datetime, time, timedelta),
    **_by_name("decimal", Decimal),
    **_by_name("fractions", Fraction),
    **_by_name("numpy", *_NUMBERS),
    "builtins.Ellipsis": ...,
    "builtins.NotImplemented": NotImplemented,
}


# Instances, as `pickle` would make and fill them


def hashes_contents(maker: Any) -> bool:
    method: object = maker.__hash__
    return not isinstance(maker, type) or not (method is None or method is object.__hash__)


def call_with(maker: Callable[..., Any], args: Parts) -> Any:
    return maker(*args)


def new_with(cls: Any, args: Parts) -> Any:
    return cls.__new__(cls, *args)


def new_with_keywords(cls: Any, args: Parts) -> Any:
    return cls.__new__(cls, *args[:-1], **args[-1])


def fill_container(target: Any, parts: Parts) -> None:
    """`parts` are what is appended, assigned and added, and then those of `fill_instance`."""
    contents = list(itertools.takewhile(lambda part: type(part) in _CONTENTS, parts))
    # A key that is assigned twice is in a flat tuple of keys and values, after their dict.
    assignments = contents[-1] if len(contents) > 1 and type(contents[-1]) is tuple else None
    for part in contents:
        if isinstance(part, dict):
            for key, value in _pairs(assignments) if assignments else part.items():
                target[key] = value
        elif isinstance(part, set):
            for member in part:
                target.add(member)
        elif part is assignments:
            continue
        elif hasattr(target, "extend"):
            target.extend(part)
        else:
            for item in part:
                target.append(item)
    fill_instance(target, parts[len(contents) :])


_CONTENTS = (list, tuple, dict, set)


def _pairs(flat: Parts) -> Iterator[tuple[Any, Any]]:
    return zip(flat[::2], flat[1::2], strict=True)


def fill_instance(target: Any, parts: Parts) -> None:
    """`parts` are each state, after the name of the function that sets it or `None`."""
    for setter, state in _pairs(parts):
        if setter is not None:
            function = own_setter(type(target), setter)
            refuse_missing_internals(type(target), function, state)
            function(target, state)
        elif hasattr(type(target), "__setstate__"):
            refuse_missing_internals(type(target), type(target).__setstate__, state)
            target.__setstate__(state)
        else:
            attributes, slots = state if isinstance(state, tuple) else (state, None)
            if attributes:
                target.__dict__.update(attributes)
            for name, value in (slots or {}).items():
                setattr(target, name, value)


# numpy


def complex32(shape: Shape, data: bytearray) -> NDArray[Any]:
    return np.frombuffer(data, "<f2").astype(np.float32).view(np.complex64).reshape(shape)


def record_dtype(fields: list[tuple[str, dtype[Any], list[int], int]], width: int) -> dtype[Any]:
    layout: Any = {
        "names": [name for name, _, _, _ in fields],
        "formats": [(kind, tuple(shape)) if shape else kind for _, kind, shape, _ in fields],
        "offsets": [offset for _, _, _, offset in fields],
        "itemsize": width,
    }
    made: dtype[Any] = dtype(layout)
    return made


def string_dtype(coerce: Any = True, *na_object: Any) -> dtype[Any]:
    options = {"na_object": na_object[0]} if na_object else {}
    return np.dtypes.StringDType(coerce=bool(coerce), **options)


def fill_array(target: NDArray[Any], items: Parts) -> None:
    flat = np.asarray(target).reshape(-1)
    for index, item in enumerate(items):
        flat[index] = item


def masked(data: NDArray[Any], mask: NDArray[Any], fill: Any) -> Any:
    return np.ma.MaskedArray(data, mask, fill_value=fill)


_ARRAY_CLASSES = {
    "numpy.matrix": np.matrix,
    "numpy.recarray": np.recarray,
    "numpy.rec.recarray": np.recarray,
}


def as_subclass(data: NDArray[Any], cls: Any) -> Any:
    known = _ARRAY_CLASSES.get(cls.name) if isinstance(cls, Global) else cls
    if isinstance(known, type) and issubclass(known, ndarray):
        return data.view(known)
    mark_incomplete(data, f"its class, {cls.name if isinstance(cls, Global) else cls}")
    return data


# pandas, Pillow and other libraries, if they are installed


class _Rebuilder(pickle.Unpickler):
    parts: list[Any]

    def persistent_load(self, position: int) -> Any:
        return self.parts[position]

    def find_class(self, module: str, name: str) -> Any:
        if _optional(module) is None:
            raise ImportError(module)
        return super().find_class(module, name)


def rebuild(recipe: bytes, parts: list[Any]) -> Any:
    """An object of a library, or `None` if that is missing or refuses the data.

    `recipe` is not from the data. The native library wrote it, and chose all that it calls.
    """
    rebuilder = _Rebuilder(io.BytesIO(recipe))
    rebuilder.parts = parts
    try:
        return rebuilder.load()
    except MemoryError:
        raise
    except Exception:
        return None


_NANOSECONDS = 10


def pandas_constant(name: str) -> Any:
    pandas = _optional("pandas")
    return getattr(pandas, name) if pandas else Global(f"pandas.{name}")


def _numpy_time(kind: str, count: int, unit: int | None) -> Any:
    code = {7: "s", 8: "ms", 9: "us", 10: "ns"}[unit or _NANOSECONDS]
    return np.array(count, f"{kind}8[{code}]")[()]


def pandas_timestamp(count: int, unit: int | None, zone: Any) -> Any:
    if module := _optional("pandas._libs.tslibs.timestamps"):
        return module._unpickle_timestamp(count, None, zone, unit or _NANOSECONDS)
    return unwritable("pandas.Timestamp", {"value": _numpy_time("M", count, unit), "tz": zone})


def pandas_timedelta(count: int, unit: int | None) -> Any:
    if module := _optional("pandas._libs.tslibs.timedeltas"):
        return module._timedelta_unpickle(count, unit or _NANOSECONDS)
    return unwritable("pandas.Timedelta", {"value": _numpy_time("m", count, unit)})


def image(mode: str, size: Sequence[int], palette: bytes | None, pixels: memoryview) -> Any:
    pillow = _optional("PIL.Image")
    if pillow is None:
        parts = {"mode": mode, "size": size, "palette": palette, "data": bytes(pixels)}
        return unwritable("PIL.Image.Image", {**parts, "info": {}})
    made = pillow.new(mode, size, None)
    if palette and mode in ("L", "LA", "P", "PA"):
        made.putpalette(palette)
    made.frombytes(pixels)
    return made
