"""Seeded tables of every Arrow type, and what each engine sees in a file."""

import datetime as dt
import decimal
import json
import random
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 40


def connect():
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=offline)


def counts(rng, rows, data_type, low, high, step=1):
    storage = pa.int32() if data_type.bit_width == 32 else pa.int64()
    return pa.array([rng.randrange(low, high) * step for _ in range(rows)], storage).cast(data_type)


def categorical(rng, rows, categories, keys, ordered):
    """The last category is never used, and the others do not come in their order."""
    codes = [rng.randrange(len(categories) - 1) for _ in range(rows)]
    return pa.DictionaryArray.from_arrays(pa.array(codes, keys), categories, ordered=ordered)


def leaves(rng, rows):
    """An array without nulls of each type that has no children, by name."""

    def each(make, data_type):
        return pa.array([make() for _ in range(rows)], data_type)

    def word():
        return rng.choice(["", "a", "é", "名前", "x" * 40]) + str(rng.randrange(9))

    found = {"null": pa.nulls(rows), "bool": each(lambda: rng.random() < 0.5, pa.bool_())}
    for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64".split():
        info = np.iinfo(name)
        values = [rng.choice([info.min, info.max, rng.randrange(99)]) for _ in range(rows)]
        found[name] = pa.array(values, name)
    for name in "float16", "float32", "float64":
        values = [rng.choice([-0.0, np.inf, np.nan, rng.random()]) for _ in range(rows)]
        found[name] = pa.array(np.array(values, name))
    for make, digits in (pa.decimal32, 7), (pa.decimal64, 15), (pa.decimal128, 25):
        values = [decimal.Decimal(rng.randrange(-(10**digits), 10**digits)) for _ in range(rows)]
        found[make.__name__] = pa.array([v.scaleb(-2) for v in values], make(digits + 1, 2))
    found["decimal256"] = each(lambda: decimal.Decimal(rng.getrandbits(160)), pa.decimal256(60, 0))
    for data_type in pa.string(), pa.large_string(), pa.string_view():
        found[str(data_type)] = each(word, data_type)
    for data_type in pa.binary(), pa.large_binary(), pa.binary_view():
        found[str(data_type)] = each(lambda: rng.randbytes(rng.randrange(20)), data_type)
    found["fixed_binary"] = each(lambda: rng.randbytes(5), pa.binary(5))
    found["date32"] = counts(rng, rows, pa.date32(), -700_000, 2_900_000)
    found["date64"] = counts(rng, rows, pa.date64(), -9000, 9000, 86_400_000)
    for unit in "s", "ms", "us", "ns":
        time = pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
        found[f"time_{unit}"] = counts(rng, rows, time, 0, 80, 1000)
        found[f"duration_{unit}"] = counts(rng, rows, pa.duration(unit), -(10**9), 10**9)
        for name, zone in ("naive", None), ("tokyo", "Asia/Tokyo"), ("india", "+05:30"):
            found[f"{name}_{unit}"] = counts(rng, rows, pa.timestamp(unit, zone), 0, 10**9)
    levels = pa.array(["low", "mid", "high", "unused"])
    found["ordered"] = categorical(rng, rows, levels, pa.int8(), True)
    found["unordered"] = categorical(rng, rows, levels, pa.int32(), False)
    found["ordered_ints"] = categorical(rng, rows, pa.array([3, 1, 2, 9]), pa.int8(), True)
    found["uuid"] = each(lambda: rng.randbytes(16), pa.binary(16)).cast(pa.uuid())
    found["json"] = each(lambda: json.dumps({"k": word()}), pa.string()).cast(pa.json_())
    found["bool8"] = each(lambda: rng.randrange(2), pa.int8()).cast(pa.bool8())
    return found


def with_nulls(rng, array):
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return pa.array([v if rng.random() < 0.8 else None for v in array.to_pylist()], array.type)
    return array.take(pa.array([i if rng.random() < 0.8 else None for i in range(len(array))]))


def nested(rng, array, kind):
    """As many rows as `array` has, which hold its values one level down."""
    rows = len(array)
    mask = pa.array([rng.random() < 0.2 for _ in range(rows)])
    ends = sorted(rng.randrange(rows + 1) for _ in range(rows))
    offsets = [0, *ends]
    # Parquet cannot write a null list that has items.
    empty = pa.array([a == b and rng.random() < 0.5 for a, b in zip(offsets, ends, strict=False)])
    if kind == "struct":
        field = pa.field("v", array.type, metadata={"note": "inner"})
        return pa.StructArray.from_arrays([array], fields=[field], mask=mask)
    if kind == "list":
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), array, mask=empty)
    if kind == "large_list":
        return pa.LargeListArray.from_arrays(pa.array(offsets), array, mask=empty)
    keys = pa.array([f"k{i}" for i in range(rows)])
    return pa.MapArray.from_arrays(pa.array(offsets, pa.int32()), keys, array, mask=empty)


def arrow_table(rng):
    """Each leaf type alone and nested at random, with metadata on the fields and on the schema."""
    # Tables of different seeds have one schema.
    columns, kinds = {}, random.Random(0)
    for name, array in leaves(rng, ROWS).items():
        columns[name] = with_nulls(rng, array)
        if "view" not in name:
            inner = columns[name]
            for _ in range(kinds.randint(1, 2)):
                inner = nested(rng, inner, kinds.choice(["struct", "list", "large_list", "map"]))
            columns[f"in_{name}"] = inner
    numbers = np.arange(ROWS * 6, dtype="float32").reshape(ROWS, 2, 3)
    columns["tensor"] = pa.FixedShapeTensorArray.from_numpy_ndarray(numbers)
    columns["fixed_list"] = pa.FixedSizeListArray.from_arrays(pa.array(numbers.ravel()), 6)
    fields = [
        pa.field(name, array.type, metadata={"unit": name}) for name, array in columns.items()
    ]
    fields.append(pa.field("required", pa.int64(), nullable=False))
    schema = pa.schema(fields, metadata={"origin": "run 7"})
    return pa.table([*columns.values(), pa.array(range(ROWS))], schema=schema)


def pandas_frame(rng):
    def some(values, dtype=None):
        return pd.array([rng.choice(values) for _ in range(ROWS)], dtype=dtype)

    levels = ["low", "mid", "high", "unused"]
    frame = pd.DataFrame(
        {
            "big": some([2**53 + 1, None, -1], "Int64"),
            "flag": some([True, False, None], "boolean"),
            "text": some(["a", "é", None], "string"),
            "level": pd.Categorical(some(["high", "low", "mid", None]), levels, ordered=True),
            "none": pd.Categorical([None] * ROWS, levels, ordered=True),
            "month": pd.period_range("2020-01", periods=ROWS, freq="M"),
            "span": pd.interval_range(0, periods=ROWS),
            "at": pd.date_range("2024-03-30", periods=ROWS, freq="h", tz="Europe/Paris"),
            "took": pd.to_timedelta(range(ROWS), unit="s"),
            "day": [dt.date(2000, 1, 1 + rng.randrange(28)) for _ in range(ROWS)],
            "id": [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(ROWS)],
        }
    )
    frame.attrs["source"] = "sensor"
    return frame.set_index(["id", "day"])


def polars_frame(rng):
    def some(values, dtype):
        return pl.Series([rng.choice([*values, None]) for _ in range(ROWS)], dtype=dtype)

    return pl.DataFrame(
        {
            "level": some(["high", "low"], pl.Enum(["low", "mid", "high"])),
            "kind": some(["b"], pl.Categorical),
            "text": some(["a", "é" * 30], pl.String),
            "money": some([decimal.Decimal("1.50")], pl.Decimal(12, 2)),
            "at": some([dt.datetime(2024, 5, 31, 23)], pl.Datetime("ms", "Asia/Tokyo")),
            "time": some([dt.time(1, 2, 3)], pl.Time),
            "took": some([dt.timedelta(seconds=3)], pl.Duration("us")),
            "tags": some([["a"], []], pl.List(pl.String)),
            "point": some([{"x": 1, "y": None}], pl.Struct({"x": pl.UInt8, "y": pl.Float32})),
        }
    )


DUCKDB_COLUMNS = """
    i, to_months(i::int) + to_days(2) + to_seconds(3) AS "interval",
    '12:00:00+02'::TIMETZ AS timetz, '12:00:00'::TIME AS "time", {'a': i}::VARIANT AS "variant",
    ('POINT(' || i || ' 2)')::GEOMETRY AS "geometry", [to_months(i::int)] AS intervals,
    {'t': '01:00:00+00'::TIMETZ} AS times, md5(i::varchar)::UUID AS "uuid", '[1]'::JSON AS "json",
    i::HUGEINT AS huge, (i / 7)::DECIMAL(30, 4) AS "decimal", MAP {'k': i} AS "map",
    TIMESTAMPTZ '9999-12-31 00:00:00+00' AS instant, 'b'::ENUM('b', 'a') AS "enum"
"""


def write_with_pyarrow(rng, path):
    pq.write_table(arrow_table(rng), path, row_group_size=25, write_page_index=True)


def write_as_spark(rng, path):
    instants = [dt.datetime(1, 1, 1), None, dt.datetime(9999, 12, 31), dt.datetime(2020, 2, 2)]
    column = pa.array([rng.choice(instants) for _ in range(ROWS)], pa.timestamp("us"))
    table = pa.table({"at": column, "in_at": nested(rng, column, "list")})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)


def write_with_pandas(rng, path):
    pandas_frame(rng).to_parquet(path)


def write_with_polars(rng, path):
    polars_frame(rng).write_parquet(path)


def write_with_duckdb(rng, path):
    start = rng.randrange(50)
    rows = f"SELECT {DUCKDB_COLUMNS} FROM range({start}, {start + ROWS}) t(i)"
    connect().sql(f"COPY ({rows}) TO '{path}' (kv_metadata {{origin: 'run 7'}})")


def arrow_view(table):
    """Types, metadata, values and categories, in a form in which NaN equals NaN."""

    def field_view(field):
        metadata = sorted((field.metadata or {}).items())
        storage = getattr(field.type, "storage_type", field.type)
        inside = [field_view(storage.field(i)) for i in range(storage.num_fields)]
        outer = type(field.type).__name__ if inside else str(field.type)
        return outer, field.nullable, metadata, inside

    def categories(array):
        if pa.types.is_dictionary(array.type):
            return [array.dictionary.to_pylist()]
        if pa.types.is_struct(array.type):
            return [c for i in range(array.type.num_fields) for c in categories(array.field(i))]
        return categories(array.values) if hasattr(array, "values") else []

    view = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        lists = {repr(categories(chunk)) for chunk in column.chunks}
        view[field.name] = field_view(field), repr(column.to_pylist()), lists
    return view


def seen_by_pyarrow(paths):
    return arrow_view(pa.concat_tables(pq.read_table(path) for path in paths))


def seen_by_duckdb(paths):
    rows = connect().read_parquet([str(path) for path in paths])
    texts = rows.select("COLUMNS(*)::VARCHAR").fetchall()
    columns = zip(rows.columns, rows.types, zip(*texts, strict=True), strict=True)
    return {name: (str(data_type), values) for name, data_type, values in columns}


def seen_by_pandas(paths):
    frame = pd.concat(pd.read_parquet(path) for path in paths)
    view = {name: (repr(column.dtype), repr(column.tolist())) for name, column in frame.items()}
    return view | {"index": (frame.index.names, frame.index.tolist()), "attrs": frame.attrs}


def seen_by_polars(paths):
    frame = pl.concat(pl.read_parquet(path) for path in paths)
    return {column.name: (str(column.dtype), repr(column.to_list())) for column in frame}
