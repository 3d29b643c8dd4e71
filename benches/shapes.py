"""Seven columns shaped like the outputs of real jobs, and the files that hold them.

The values are the same on every run. The classes are pickled by name, so this file's directory must
be on `sys.path` to load them.
"""

import dataclasses
import datetime
import json
import pickle
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

OBJECTS = pa.field(
    "obj",
    pa.large_binary(),
    metadata={
        "ARROW:extension:name": "ray.data.arrow_pickled_object",
        "ARROW:extension:metadata": "",
    },
)

# For the comparison of threads, the rows of these shapes are repeated, and written both as one file
# and as a directory of small ones.
THREADED = ["chats", "sparse_keys"]
REPEATS = 5
SMALL_FILES = 200


def vocabulary() -> list[str]:
    rng = random.Random("words")
    return ["".join(rng.choices("etaoinshrdlué", k=rng.randint(2, 9))) for _ in range(5000)]


WORDS = vocabulary()


def text(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(WORDS, k=words))


class Message(pydantic.BaseModel):
    role: str
    content: str
    name: str | None = None


class Completion(pydantic.BaseModel):
    id: str
    created: datetime.datetime
    messages: list[Message]
    usage: dict[str, int]


@dataclasses.dataclass
class Hit:
    label: str
    score: float
    box: tuple[float, ...]


@dataclasses.dataclass
class Click:
    user: int
    url: str


@dataclasses.dataclass
class Purchase:
    user: int
    amount: float
    items: list[str]


def chat(rng: random.Random, row: int) -> object:
    messages = [
        Message(role="assistant" if turn % 2 else "user", content=text(rng, rng.randint(5, 80)))
        for turn in range(rng.randint(2, 6))
    ]
    created = datetime.datetime(2025, 1, 1) + datetime.timedelta(seconds=row)
    usage = {"in": row, "out": 2 * row}
    return Completion(id=f"c{row}", created=created, messages=messages, usage=usage)


def detections(rng: random.Random, row: int) -> object:
    return [
        Hit(WORDS[rng.randrange(80)], rng.random(), tuple(rng.random() for _ in range(4)))
        for _ in range(rng.randint(0, 12))
    ]


def rl_step(rng: random.Random, row: int) -> object:
    return {
        "obs": np.array([rng.random() for _ in range(17)], np.float32),
        "action": np.int64(row % 4),
        "reward": np.float32(rng.random()),
        "done": np.bool_(row % 50 == 0),
    }


def float_list(rng: random.Random, row: int) -> object:
    return [rng.random() for _ in range(384)]


def sparse_keys(rng: random.Random, row: int) -> object:
    """Eight of 24 keys, in any order. Each key keeps to an int, a float or a str."""
    keys = rng.sample(range(24), 8)
    return {f"k{key}": (row, rng.random(), WORDS[row % 99])[key % 3] for key in keys}


def click_or_purchase(rng: random.Random, row: int) -> object:
    if rng.random() < 0.7:
        return Click(row, text(rng, 3))
    return Purchase(row, rng.random(), rng.choices(WORDS, k=3))


def record(rng: random.Random, row: int) -> object:
    geo = {"lat": rng.random(), "lon": rng.random()}
    return {"id": row, "name": text(rng, 2), "tags": rng.choices(WORDS, k=3), "geo": geo}


@dataclasses.dataclass(frozen=True)
class Shape:
    rows: int
    make: Callable[[random.Random, int], object]
    # What Python must do to a loaded value before `pa.array` takes it.
    to_plain: Callable[[Any], Any] | None = None
    protocol: int = 5

    def plain(self, values: list[Any]) -> list[Any]:
        return list(map(self.to_plain, values)) if self.to_plain else values


SHAPES = {
    "chats": Shape(30_000, chat, Completion.model_dump),
    "detections": Shape(60_000, detections, lambda hits: [vars(hit) for hit in hits]),
    "rl_steps": Shape(100_000, rl_step),
    "float_lists": Shape(15_000, float_list),
    "sparse_keys": Shape(200_000, sparse_keys),
    "two_classes": Shape(300_000, click_or_purchase, vars),
    "protocol_2": Shape(200_000, record, protocol=2),
}


def json_default(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.datetime) else value.tolist()


def write(name: str, scale: float, out: Path) -> None:
    """Writes a shape as NAME.parquet and NAME.arrow, and the same records as NAME.jsonl."""
    shape, rng = SHAPES[name], random.Random(name)
    values = [shape.make(rng, row) for row in range(max(SMALL_FILES, round(shape.rows * scale)))]
    cells = [pickle.dumps(value, shape.protocol) for value in values]
    table = pa.table([cells], pa.schema([OBJECTS]))
    pq.write_table(table, out / f"{name}.parquet")
    with pa.ipc.new_file(out / f"{name}.arrow", table.schema) as writer:
        writer.write_table(table)
    encode = json.JSONEncoder(
        ensure_ascii=False, separators=(",", ":"), default=json_default
    ).encode
    with (out / f"{name}.jsonl").open("w", encoding="utf-8") as lines:
        lines.writelines(encode({"obj": value}) + "\n" for value in shape.plain(values))

    if name in THREADED:
        large = pa.concat_tables([table] * REPEATS)
        pq.write_table(large, out / f"{name}-large.parquet")
        (out / f"{name}-small").mkdir()
        rows = large.num_rows // SMALL_FILES
        for part in range(SMALL_FILES):
            pq.write_table(large.slice(part * rows, rows), out / f"{name}-small/{part}.parquet")
