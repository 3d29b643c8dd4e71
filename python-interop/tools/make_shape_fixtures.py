#!/usr/bin/env python3
"""Write tests/data/shapes.parquet: runs of cells that each have one shape, for the direct path.

The column `shape` names the run. The direct path must read those whose name starts with `usual_`.
The others are put together at random, from those and from values that it leaves alone.
"""

import argparse
import array
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import random
import sys
import types
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DATA = pathlib.Path(__file__).parents[2] / "tests" / "data"
sys.path.insert(0, str(DATA / "corpus"))
import corpus_models as models  # noqa: E402

ROWS = 24
# Keys, texts and names of classes are the same objects, so that pickles share them.
WORDS = ["", "a", "b", "id", "name", "café", "東京", "a key of over sixteen bytes", "Token", "x"]
KEYS = WORDS[:8]
Shape = Callable[[random.Random], Any]


class Level(enum.Enum):
    LOW = 1
    HIGH = "high"


@dataclasses.dataclass
class Embedded:
    __slots__ = ("a", "b")
    a: object
    b: object


class Corner(enum.Enum):
    FIRST = (1, 2)


class Reduced:
    def __init__(self, *args: object) -> None:
        self.args = args

    def __reduce__(self) -> tuple[object, ...]:
        return models.RowError, self.args


def fetched_argument(r: random.Random) -> object:
    """The last argument is the first, or else an equal tuple from further back."""
    first = (r.choice([1, 1, 8]), 2)
    return Corner.FIRST, Reduced(first, 5, first if first == (1, 2) else Corner.FIRST.value)


Pair = collections.namedtuple("Pair", "first second")


def number(r: random.Random) -> int:
    return r.choice([1, -1]) * r.getrandbits(r.choice([3, 8, 16, 31, 40, 63]))


def word(r: random.Random) -> str:
    return r.choice(WORDS) * r.choice([1, 1, 1, 2, 30])


def moment(zone: dt.tzinfo | None) -> Shape:
    return lambda r: dt.datetime(2024, 1, 1, tzinfo=zone) + dt.timedelta(0, r.uniform(-1e9, 1e9))


def vector(dtype: str, lengths: list[int]) -> Shape:
    return lambda r: np.array([r.randrange(99) for _ in range(r.choice(lengths))], dtype)


USUAL: dict[str, Shape] = {
    "int": number,
    "small_int": lambda r: r.randrange(3),
    "float": lambda r: r.choice([r.random(), r.random(), float("nan")]),
    "number": lambda r: r.choice([r.random(), r.randrange(9)]),
    "bool": lambda r: r.random() < 0.5,
    "text": word,
    "bytes": lambda r: r.randbytes(r.choice([0, 1, 10])),
    "mixed": lambda r: r.choice([word(r), number(r), None]),
    "naive": moment(None),
    "utc": moment(dt.UTC),
    "paris": moment(zoneinfo.ZoneInfo("Europe/Paris")),
    "date": lambda r: dt.date(2024, r.randint(1, 12), 1),
    "uuid": lambda r: uuid.UUID(int=r.getrandbits(r.choice([60, 128]))),
    "decimal": lambda r: decimal.Decimal(r.randrange(999)) / 4,
    "fraction": lambda r: fractions.Fraction(r.randrange(9), 7),
    "enum": lambda r: r.choice(list(models.Color)),
    "embedded_enum": lambda r: r.choice(list(Level)),
    "int8": lambda r: np.int8(r.randrange(-128, 128)),
    "uint64": lambda r: np.uint64(r.choice([7, 2**64 - 1])),
    "float32": lambda r: np.float32(r.choice([r.random(), r.random(), float("nan")])),
    "numpy_bool": lambda r: np.bool_(r.random() < 0.5),
    "vector": vector("f4", [3]),
    "ragged": vector("i8", [0, 1, 2, 5, 9]),
    "matrix": lambda r: np.full((r.randint(1, 2), 2), r.randrange(3), "i4"),
    "lists_and_arrays": lambda r: r.choice(
        [[0.5], np.full(2, r.random()), np.full((2, 2), r.random())]
    ),
    "token_ids": lambda r: [
        r.getrandbits(r.choice([7, 15, 31, 40])) - 9 for _ in range(r.randrange(9))
    ],
    "set": lambda r: set(r.sample(range(99), r.randrange(3))),
    "floats": lambda r: [r.random() for _ in range(r.randrange(4))],
    "pairs": lambda r: [(word(r), r.random()) for _ in range(r.randrange(3))],
    "boxes": lambda r: [tuple(r.random() for _ in range(4)) for _ in range(r.randrange(3))],
    "sparse": lambda r: {key: number(r) for key in r.sample(KEYS[:4], r.randrange(5))},
    "tokens": lambda r: [models.Token(number(r), word(r)) for _ in range(r.randrange(3))],
    "two_classes": lambda r: r.choice([models.Token(1, word(r)), models.Slotted(2, word(r))]),
    "named_tuple": lambda r: models.Point(number(r), word(r)),
    "pydantic": lambda r: models.User(name=word(r), address=models.Address(city=word(r))),
    "embedded": lambda r: Embedded(word(r), [r.random()]),
    "ordered": lambda r: collections.OrderedDict(a=number(r), b=word(r)),
}

RARE: list[Shape] = [
    lambda r: None,
    lambda r: r.getrandbits(70),
    lambda r: r.choice(["ok", "\udc80"]),
    lambda r: {r.randrange(3): word(r)},
    lambda r: pathlib.PurePosixPath(word(r), "a"),
    lambda r: array.array("d", [0.5] * r.choice([2, 16, 17])),
    lambda r: r.choice([np.int64(1), np.int32(2), 3]),
    lambda r: np.array([word(r)], object),
    lambda r: np.arange(4).reshape(2, 2).T,
    lambda r: np.datetime64(r.randrange(99), "s"),
    lambda r: models.RowError(word(r), 1),
    lambda r: models.Version(1, r.randrange(3)),
    lambda r: frozenset(r.sample(range(9), r.randrange(3))),
    lambda r: r.choice([int, models.Token]),
    lambda r: r.choice([{}, [], ()]),
    vector(">i2", [2]),
    vector("f8", [1, 2, 3]),
]


def random_shape(r: random.Random, depth: int) -> Shape:
    if depth == 0:
        return r.choice(RARE if r.random() < 0.15 else list(USUAL.values()))
    a, b, c = (random_shape(r, r.randrange(depth)) for _ in range(3))
    fields = dict(zip(r.sample(KEYS, 3), (a, b, c), strict=True))
    shapes: list[Shape] = [
        lambda r: {key: make(r) for key, make in fields.items()},
        lambda r: {key: fields[key](r) for key in r.sample(list(fields), r.randrange(4))},
        lambda r: [a(r) for _ in range(r.randrange(4))],
        lambda r: tuple(a(r) for _ in range(r.randrange(6))),
        lambda r: (a(r), b(r)),
        lambda r: (a(r), b(r), c(r), a(r)),
        lambda r: a(r) if r.random() < 0.7 else None,
        lambda r: a(r) if r.random() < 0.8 else b(r),
        lambda r: [a(r)] * r.choice([1, 1, 2]),
        lambda r: types.SimpleNamespace(a=a(r), id=b(r)),
        lambda r: models.Sensor(a(r), b(r)),
        lambda r: r.choice([models.Token, models.Slotted, models.FrozenSlotted])(a(r), b(r)),
        lambda r: r.choice([models.Token(a(r), b(r)), {"index": a(r)}]),
        lambda r: models.Point(a(r), b(r)),
        lambda r: Pair(a(r), b(r)),
        lambda r: models.SlotsAndDict(a(r), b(r)),
        lambda r: models.Address.model_construct(**{"city": a(r), r.choice(["x", "postcode"]): 1}),
        lambda r: collections.defaultdict(list, a=a(r)),
        lambda r: collections.deque([a(r)] * r.randrange(2)),
    ]
    return r.choice(shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=120, help="how many random shapes")
    parser.add_argument("--seed", default="")
    args = parser.parse_args()

    runs = [(f"usual_{name}", shape, 5) for name, shape in USUAL.items()]
    runs += [(f"usual_{name}_2", USUAL[name], 2) for name in ("pairs", "sparse", "tokens")]
    runs += [(f"usual_{name}_4", USUAL[name], 4) for name in ("vector", "ragged", "int8")]
    # These have several frames and batches.
    tokens = [models.Token(index % 7, str(index % 5) * 60) for index in range(1001)]
    runs.append(("usual_frames", lambda r: {"n": [1.5] * r.randint(999, 1001), "all": tokens}, 5))
    runs.append(("usual_long_text", lambda r: ["a" * (70_000 + r.randrange(2))] * 2, 5))
    runs += [(f"fetched_argument_{index}", fetched_argument, 5) for index in range(3)]
    r = random.Random(args.seed)
    for index in range(args.random):
        runs.append((f"random_{index}", random_shape(r, 3), r.choice([2, 3, 4, 5, 5, 5])))

    names = [name for name, _, _ in runs for _ in range(ROWS)]
    cells = [
        cloudpickle.dumps(make(r), protocol) for _, make, protocol in runs for _ in range(ROWS)
    ]
    table = pa.table({"shape": names, "cell": pa.array(cells, pa.large_binary())})
    settings = {"compression": "zstd", "compression_level": 12, "use_dictionary": ["shape"]}
    pq.write_table(table, DATA / "shapes.parquet", write_statistics=False, **settings)


if __name__ == "__main__":
    main()
