#!/usr/bin/env python3
"""Write tests/data/shortcuts.parquet: a column for each shape that a shortcut reads.

Cells are cloudpickle's. The classes of this file are embedded in them; those of corpus_models are
named. Columns whose name starts with `plain_` are near misses, which go the plain way.
"""

import dataclasses
import datetime as dt
import enum
import pathlib
import random
import sys
import types
import uuid
import zoneinfo
from collections.abc import Callable

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DATA = pathlib.Path(__file__).parents[2] / "tests" / "data"
ROWS = 12
WORDS = ["", "a", "id", "café", "東京", "name", "x" * 300]
Shape = Callable[[random.Random], object]


class Level(enum.Enum):
    LOW = 1
    HIGH = "high"


class Plain:
    pass


class Other:
    pass


@dataclasses.dataclass(repr=False)
class Event:
    name: str
    level: Level
    when: dt.datetime


def made(kind: Callable[[], object], **attributes: object) -> object:
    instance = kind()
    vars(instance).update(attributes)
    return instance


def number(r: random.Random) -> int:
    return r.choice([1, -1]) * r.getrandbits(r.choice([3, 8, 16, 31, 40, 63]))


def some(r: random.Random, item: Shape) -> list[object]:
    return [item(r) for _ in range(r.choice([0, 1, 2, 4]))]


def word(r: random.Random) -> str:
    return r.choice(WORDS[:-1] if r.random() < 0.9 else WORDS)


def moment(r: random.Random, zone: dt.tzinfo | None = None) -> dt.datetime:
    return dt.datetime(2024, 1, 1, tzinfo=zone) + dt.timedelta(seconds=r.uniform(-1e9, 1e9))


def shapes() -> dict[str, Shape]:
    sys.path.insert(0, str(DATA / "corpus"))
    import corpus_models as models

    west = dt.timezone(dt.timedelta(hours=-5))
    return {
        "ints": number,
        "texts": lambda r: r.choice([word(r), None]),
        "numbers": lambda r: r.choice([r.random(), r.randrange(99)]),
        "bytes": lambda r: r.choice([bytes, bytearray])(r.randbytes(r.choice([2, 9, 260]))),
        "records": lambda r: {
            "id": number(r),
            "name": word(r),
            "ok": r.random() < 0.5,
            "tags": some(r, word),
            "geo": {"lat": r.random()},
        },
        "optional_keys": lambda r: {key: word(r) for key in r.sample("abc", r.randrange(4))},
        "lists_of_dicts": lambda r: some(r, lambda r: {"id": number(r), "name": word(r)}),
        "nested_lists": lambda r: [[number(r), 1], *some(r, lambda r: [number(r)])],
        "long_list": lambda r: [None, True] * r.choice([500, 501]),
        "sets": lambda r: {"s": set(r.sample(range(99), r.randrange(3))), "n": 1},
        "tuples": lambda r: tuple(number(r) for _ in range(r.randrange(6))),
        "mixed_tuples": lambda r: (number(r), word(r), (r.random(), "a", True, None)),
        "maps": lambda r: {number(r): word(r) for _ in range(r.randrange(4))},
        "times": lambda r: {
            "naive": moment(r),
            "utc": moment(r, dt.UTC),
            "west": [moment(r, west), moment(r, west)],
            "day": moment(r).date(),
        },
        "zones": lambda r: moment(r, r.choice([west, dt.UTC])),
        "folds": lambda r: moment(r, r.choice([west, dt.UTC])).replace(fold=r.randrange(2)),
        "uuids": lambda r: uuid.UUID(int=r.getrandbits(128)),
        "arrays": lambda r: {
            "fixed": np.arange(3, dtype="f4") * r.random(),
            "same": np.ones(r.randrange(3), dtype="f4"),
            "mask": np.ones((2, 2), dtype=bool),
            "ragged": np.arange(4 * (rows := r.randint(1, 2))).reshape(rows, 1, 2, 2),
        },
        "numpy_scalars": lambda r: {
            "int": np.int8(r.randrange(-128, 128)),
            "id": np.int64(number(r)),
            "big": np.uint64(2**64 - r.randrange(1, 9)),
            "half": np.float16(r.choice([r.random(), "nan"])),
            "float": r.choice([np.float32(r.random()), None]),
            "ok": np.bool_(r.random() < 0.5),
        },
        "other_numbers": lambda r: {"int": 200, "id": 0.5, "big": -1, "half": 3, "float": 2**30},
        "vectors": lambda r: {
            "fixed": np.arange(4, dtype="f2"),
            "same": np.arange(r.randrange(4), dtype="i2"),
            "mask": np.ones(2, dtype=bool),
        },
        "plain_big_endian": lambda r: np.arange(3, dtype=r.choice([">i4", "<i4"])),
        "imported": lambda r: [models.Token(number(r), word(r)), models.Token(0, word(r))],
        "within_imported": lambda r: {"name": word(r), "geo": models.Token(number(r), word(r))},
        "namespaces": lambda r: types.SimpleNamespace(a=number(r)),
        "arguments": lambda r: models.Point(number(r), number(r)),
        "embedded": lambda r: made(Plain, name=word(r), Plain=number(r)),
        "embedded_enum": lambda r: [r.choice(list(Level)), r.choice(list(Level))],
        "classes": lambda r: made(r.choice([Plain, Other, types.SimpleNamespace]), a=word(r)),
        "dataclass": lambda r: Event(word(r), r.choice(list(Level)), moment(r, dt.UTC)),
        "mid_row": lambda r: {
            "name": "n" * r.randrange(1, 9),
            "at": moment(r),
            "p": made(Plain, a=1),
            "e": Event("e", Level.LOW, moment(r)),
        },
        "plain_numpy_keys": lambda r: {np.str_("id"): number(r), np.str_("name"): word(r)},
        "plain_shared": lambda r: [items := [number(r)], items],
        "plain_named_zone": lambda r: moment(r, zoneinfo.ZoneInfo("Europe/Paris")),
        "plain_fortran": lambda r: np.asfortranarray(np.arange(6).reshape(2, 3)),
    }


def main() -> None:
    columns = {}
    for name, shape in shapes().items():
        r = random.Random(name)
        # Protocol 4 writes arrays and bytearrays in other ways.
        protocols = [5] if name in ("arrays", "bytes") else [5, 5, 4]
        cells = [
            cloudpickle.dumps(shape(r), protocols[row % len(protocols)]) for row in range(ROWS)
        ]
        columns[name] = pa.array(cells, pa.large_binary())
    tag = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
    schema = pa.schema(pa.field(name, pa.large_binary(), metadata=tag) for name in columns)
    table = pa.table(columns, schema=schema)
    pq.write_table(table, DATA / "shortcuts.parquet", compression="zstd", write_statistics=False)


if __name__ == "__main__":
    main()
