"""Writes object columns, reads unpacked files with each engine, and compares with the objects."""

import base64
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import json
import math
import pathlib
import re
import types
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
from PIL import Image

import corpus_models
from library_objects import data_of
from ray import cloudpickle

TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
SEQUENCES = (list, tuple, set, frozenset, collections.deque)
MAPPINGS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)


def models_of_a_script():
    """The corpus's classes as those of `__main__`, whose definitions travel in each cell."""
    namespace = {"__name__": "__main__"}
    exec(pathlib.Path(corpus_models.__file__).read_text(), namespace)
    return types.SimpleNamespace(**namespace)


MAIN = models_of_a_script()


def object_table(**columns):
    """A table of object columns, of one length. A `Raw` value is stored as it is."""
    fields = [pa.field(name, pa.large_binary(), metadata=TAG) for name in columns]
    cells = [
        [v.cell if isinstance(v, Raw) else cloudpickle.dumps(v) for v in values]
        for values in columns.values()
    ]
    return pa.table(cells, schema=pa.schema(fields))


@dataclasses.dataclass
class Raw:
    cell: bytes | None


def write_objects(path, /, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(object_table(**columns), path)
    return path


def read_pandas(path):
    # The default backend must open the file, but it turns ints beside a null into floats.
    rows = len(pd.read_parquet(path))
    frame = pd.read_parquet(path, dtype_backend="pyarrow")
    assert len(frame) == rows
    return {name: frame[name].tolist() for name in frame}


def read_polars(path):
    return pl.read_parquet(path).to_arrow().to_pydict()


def read_duckdb(path):
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as connection:
        return connection.read_parquet(str(path)).to_arrow_table().to_pydict()


RAGGED = "arrow.variable_shape_tensor"

ENGINES = {
    "pyarrow": lambda path: pq.read_table(path).to_pydict(),
    "polars": read_polars,
    "duckdb": read_duckdb,
    "pandas": read_pandas,
}


def assert_columns(found, schema, expected):
    """`found` is what an engine read from a file of `schema`, and `expected` the objects."""
    for name, values in expected.items():
        assert len(found[name]) == len(values)
        for row, (value, got) in enumerate(zip(values, found[name], strict=True)):
            try:
                assert_native(value, got, schema.field(name))
            except Exception as error:
                error.add_note(f"column {name}, row {row}: {got!r:.500} for {value!r:.500}")
                raise


def assert_every_engine_reads(path, /, **expected):
    for engine, read in ENGINES.items():
        try:
            assert_columns(read(path), pq.read_schema(path), expected)
        except BaseException as error:
            error.add_note(f"read by {engine}")
            raise


def is_null(value):
    if isinstance(value, np.datetime64 | np.timedelta64):
        return bool(np.isnat(value))
    return any(value is null for null in (None, pd.NA, pd.NaT, np.ma.masked))


def joined(text):
    """The `str` that a JSON column has split at its lone surrogates."""
    parts = text["__str__"] if isinstance(text, dict) else [text]
    return "".join(chr(part) if isinstance(part, int) else part for part in parts)


def has_fixed_size_list(kind):
    kind = getattr(kind, "storage_type", kind)
    children = (kind.field(index).type for index in range(kind.num_fields))
    return pa.types.is_fixed_size_list(kind) or any(map(has_fixed_size_list, children))


def class_name(value):
    return f"{type(value).__module__}.{type(value).__name__}"


def is_code(value):
    return isinstance(value, type | types.FunctionType | types.BuiltinFunctionType)


def is_defined_in_cell(value):
    return type(value).__module__ == "__main__"


def parts_of(value):
    """What an instance holds, by name. `None` if only its library knows how it is laid out."""
    if class_name(value).startswith(("pandas.", "functools.")):
        return None
    if isinstance(value, pydantic.BaseModel):
        return dict(value)
    if hasattr(value, "_fields") and is_defined_in_cell(value):
        return value._asdict()
    _, args, state, items, entries = (*value.__reduce_ex__(5), None, None, None)[:5]
    args = args[1:] if args and args[0] is type(value) else args
    parts = {"__args__": args} if args else {}
    if type(state) is tuple and len(state) == 2 and isinstance(state[1], dict):
        state = {**(state[0] or {}), **state[1]}
    if isinstance(state, dict):
        parts.update(state)
    elif isinstance(state, list) and is_defined_in_cell(value):
        parts.update(zip(value.__slots__, state, strict=True))
    elif state is not None:
        parts["__state__"] = state
    if items or entries:
        parts["__items__"] = list(items) if items else dict(entries)
    return parts


def nanoseconds(value):
    """Of a duration, or since the epoch."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return int(value.astype(f"{value.dtype.char}8[ns]").astype("i8"))
    extra = getattr(value, "nanosecond", 0) + getattr(value, "nanoseconds", 0)
    if isinstance(value, dt.datetime):
        naive = dt.datetime(*value.timetuple()[:6], value.microsecond)
        value = naive - dt.datetime(1970, 1, 1) - (value.utcoffset() or dt.timedelta())
    return ((value.days * 86400 + value.seconds) * 10**6 + value.microseconds) * 1000 + extra


def assert_number(value, got):
    value, got = (v.item() if isinstance(v, np.generic) else v for v in (value, got))
    if isinstance(value, float) and math.isnan(value):
        assert math.isnan(got)
    else:
        assert got == value and isinstance(got, bool) == isinstance(value, bool)
        assert value != 0 or math.copysign(1, got) == math.copysign(1, value)


def pairs(got):
    """A map, however an engine gives it."""
    if isinstance(got, dict):
        return list(got.items())
    return [(e["key"], e["value"]) if isinstance(e, dict) else tuple(e) for e in got]


def assert_items(value, got, check):
    assert len(got) == len(value)
    if not isinstance(value, set | frozenset):
        for item, found in zip(value, got, strict=True):
            check(item, found)
        return
    for item in value:
        assert any(passes(check, item, found) for found in got)


def passes(check, *args):
    try:
        check(*args)
    except (AssertionError, TypeError, AttributeError, ValueError):
        return False
    return True


def assert_native(value, got, field, around=()):
    """Asserts that `got`, from a column of `field`, is what `value` should unpack to."""
    value = data_of(value)
    kind, extension = field.type, getattr(field.type, "extension_name", None)
    if isinstance(value, np.ndarray) and value.ndim == 0 and extension != "arrow.json":
        value = value[()]
    holds_nan = pa.types.is_floating(kind) or extension or "float" in getattr(kind, "names", ())
    if is_null(value) or (is_nan(value) and not holds_nan):
        assert is_null(got)
        return

    def child(item, found, child_field):
        assert_native(item, found, child_field, (*around, value))

    metadata = field.metadata or {}
    if extension == "arrow.json":
        assert_json(value, json.loads(got), around)
    elif (inner := stands_for(value, field)) is not value:
        others = {key: text for key, text in metadata.items() if key != b"arrow_pickle.class"}
        child(inner, got, field.with_metadata(others))
    elif b"arrow_pickle.kinds" in metadata:
        [(name, found)] = [(name, found) for name, found in got.items() if not is_null(found)]
        if type(value) in (int, float, bool, bytes):
            is_huge = type(value) is int and abs(value) >= 10**38
            assert name == type(value).__name__ or (is_huge and name == "json")
        assert_native(value, found, kind.field(name), around)
    elif extension == "arrow.uuid":
        assert value == (uuid.UUID(bytes=got) if isinstance(got, bytes) else uuid.UUID(str(got)))
    elif extension == "arrow.fixed_shape_tensor":
        assert list(value.shape) == kind.shape
        flat = got.ravel() if isinstance(got, np.ndarray) else got
        child(value.ravel(), flat, field.with_type(kind.storage_type))
    elif isinstance(value, np.ndarray) and (extension == RAGGED or pa.types.is_struct(kind)):
        assert list(got["shape"]) == list(value.shape)
        child(value.ravel(), got["data"], getattr(kind, "storage_type", kind).field("data"))
    elif pa.types.is_map(kind):
        assert len(pairs(got)) == len(value)
        for (key, item), (found_key, found) in zip(value.items(), pairs(got), strict=True):
            child(key, found_key, kind.key_field)
            child(item, found, kind.item_field)
    elif type(value) in MAPPINGS and pa.types.is_list(kind):
        for (key, item), found in zip(value.items(), got, strict=True):
            child({"key": key, "value": item}, found, kind.value_field)
    elif pa.types.is_struct(kind):
        parts = struct_parts(value, got, field)
        assert len(got) == kind.num_fields
        for member, found in zip(kind, got.values(), strict=True):
            key = (member.metadata or {}).get(b"arrow_pickle.key", member.name.encode()).decode()
            if parts is not None:
                child(parts.pop(key, None), found, member)
        assert not parts
    elif pa.types.is_nested(kind):
        assert_items(value, got, lambda item, found: child(item, found, kind.value_field))
    else:
        assert_scalar(value, got, kind)


def is_nan(value):
    return isinstance(value, float | np.floating) and math.isnan(value)


def stands_for(value, field):
    """The one argument of an imported enum member or the like, if `field` has that in its place."""
    is_bare = b"arrow_pickle.kinds" in (field.metadata or {}) or not pa.types.is_nested(field.type)
    is_wrapper = (field.metadata or {}).get(b"arrow_pickle.class") == class_name(value).encode()
    if not (is_wrapper and is_bare) or pa.types.is_dictionary(field.type) or type(value) is str:
        return value
    [argument] = parts_of(value)["__args__"]
    return argument


def struct_parts(value, got, field):
    if isinstance(value, complex | np.complexfloating):
        return {"re": value.real, "im": value.imag}
    if isinstance(value, fractions.Fraction):
        return {"numerator": value.numerator, "denominator": value.denominator}
    if isinstance(value, Image.Image):
        pixels = np.atleast_3d(value.convert("L") if value.mode == "1" else value)
        return {"mode": value.mode, "palette": value.getpalette(), "pixels": pixels}
    if isinstance(value, np.void):
        return {name: value[name] for name in value.dtype.names}
    if type(value) in (tuple, list):
        return {str(index): item for index, item in enumerate(value)}
    if type(value) in MAPPINGS:
        is_among_instances = "__class__" not in value and got.get("__class__") == "builtins.dict"
        return {"__class__": "builtins.dict", **value} if is_among_instances else dict(value)
    parts = parts_of(value)
    if parts is None:
        return None
    if len(parts) == 1 and parts.keys() <= {"__args__", "__state__"} - set(field.type.names):
        parts = {str(index): item for index, item in enumerate(*parts.values())}
    if "__class__" in field.type.names:
        return {"__class__": class_name(value), **parts}
    assert field.metadata[b"arrow_pickle.class"].decode() == class_name(value)
    return parts


def assert_scalar(value, got, kind):
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        # DuckDB gives a duration as its count.
        per_unit = {"ms": 10**6, "us": 1000, "ns": 1}[kind.unit]
        assert nanoseconds(value) == (got * per_unit if type(got) is int else nanoseconds(got))
        assert bool(getattr(value, "tzinfo", None)) == bool(getattr(got, "tzinfo", None))
    elif isinstance(value, enum.Enum):
        assert got == (value.name or "")
    elif value is Ellipsis or value is NotImplemented:
        assert got == f"builtins.{value}"
    elif is_code(value):
        # The corpus was written by a script that is imported here.
        module = value.__module__.replace("make_corpus", "__main__")
        assert got.startswith(f"{module}.") and got.endswith(value.__name__)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        assert got == str(value)
    elif isinstance(value, str):
        assert got.decode("utf-8", "surrogatepass") == value
    elif isinstance(value, np.datetime64):
        assert got == value.item()
    elif isinstance(value, int | float | np.number | np.bool_):
        assert_number(value, got)
    else:
        assert got == value


def assert_json(value, got, around=()):
    """Asserts that `got` is the plain JSON form of `value`, inside the containers `around`."""
    value = data_of(value)

    def child(item, found):
        assert_json(item, found, (*around, value))

    if isinstance(value, np.generic) and not isinstance(value, np.datetime64 | np.timedelta64):
        value = value.item()
    if is_null(value):
        assert got is None
    elif any(value is outer for outer in around):
        assert list(got) == ["__ref__"]
    elif type(value) is float and not math.isfinite(value):
        assert got == json.dumps(value)
    elif type(value) is str:
        assert joined(got) == value
    elif type(value) in (bool, int, float):
        assert repr(got) == repr(value)
    elif type(value) in (bytes, bytearray):
        assert base64.b64decode(got) == value
    elif type(value) is complex:
        child([value.real, value.imag], got)
    elif type(value) in SEQUENCES:
        assert type(got) is list
        assert_items(value, got, child)
    elif type(value) in MAPPINGS and all(type(key) is str for key in value):
        assert list(got) == list(value)
        assert_items(list(value.values()), list(got.values()), child)
    elif type(value) in MAPPINGS:
        assert_items([list(entry) for entry in value.items()], got, child)
    elif isinstance(value, dt.date | dt.time):
        assert got == value.isoformat()
    elif isinstance(value, np.datetime64):
        assert np.datetime64(got) == value
    elif isinstance(value, dt.timedelta | np.timedelta64):
        assert got == nanoseconds(value) / 10**9
    elif isinstance(value, decimal.Decimal | uuid.UUID | pathlib.PurePath | fractions.Fraction):
        assert got == str(value)
    elif isinstance(value, np.ndarray):
        assert_json_array(value, got, child)
    elif isinstance(value, Image.Image):
        assert (got["mode"], tuple(got["size"])) == (value.mode, value.size)
        assert base64.b64decode(got["data"]) == value.tobytes()
    elif is_code(value) or value is Ellipsis:
        assert got["__global__"].endswith(getattr(value, "__name__", "Ellipsis"))
    elif isinstance(value, enum.Enum) and is_defined_in_cell(value):
        assert got == {"__class__": class_name(value), "name": value.name, "value": value.value}
    elif (parts := parts_of(value)) is not None:
        assert got.keys() == {"__class__", *parts}
        assert isinstance(value, re.Pattern) or got["__class__"] == class_name(value)
        assert_items(list(parts.values()), [got[key] for key in parts], child)
    else:
        assert "__class__" in got


def assert_json_array(value, got, child):
    if "__class__" in got:
        assert value.dtype.names or np.ma.isMaskedArray(value)
        return
    assert got["shape"] == list(value.shape)
    if got["__muutils_format__"].endswith("b64_meta"):
        assert base64.b64decode(got["data"]) == value.tobytes()
    else:
        child(value.tolist(), got["data"])
