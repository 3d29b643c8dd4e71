"""Fills fuzz/corpus/<target> with small inputs from tests/data.

Usage: python fuzz/make_seeds.py ARROW_PICKLE [CORPUS]

ARROW_PICKLE is the command, which writes the seeds that are in our own formats.
"""

import hashlib
import json
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

DATA = Path(__file__).parent.parent / "tests" / "data"
LARGEST = 16_384
SEPARATOR = b"\xf9"  # Between the cells of `shortcuts`.
CASES = ["builtins_mixed", "dataclass_main", "datetimes", "dict_keys", "numpy_arrays", "stdlib"]
# A path, a dtype and a summary.
TEXTS = [
    b'user["full name"][-1].x',
    b"<M8[25ms]",
    b'[1,[[["obj"],{"root":{"values":1,"nulls":1,"shape":{"Number":'
    b'{"types":0,"python_int":true,"least":0,"greatest":1,"inexact":false}}}}]]]',
]

Seeds = Iterator[tuple[str, bytes]]


def columns() -> Iterator[list[bytes]]:
    for path in sorted(DATA.rglob("*.parquet")):
        try:
            table = pq.ParquetFile(path).read()
        except (pa.ArrowException, OSError, ValueError):
            continue  # Some files are damaged on purpose.
        for column in table.columns:
            if column.type == pa.large_binary():
                yield [cell for cell in column.to_pylist() if cell]


def cell_seeds() -> Seeds:
    for case in json.loads((DATA / "pickles.json").read_text()):
        yield "pickle", bytes.fromhex(case["hex"])
    for cells in columns():
        yield from (("pickle", cell) for cell in cells[:: 1 + len(cells) // 400])
        # The empty cell repeats the first, so that a class definition is met three times.
        for first, second in list(zip(cells[::2], cells[1::2], strict=False))[:100]:
            yield "shortcuts", SEPARATOR.join([first, b"", second])


def without_checksums(file: bytes) -> bytes:
    """A checkpoint's member whose CRC is 0 is not checked, so that mutations reach its pickle."""
    return re.sub(rb"(?s)(PK\x01\x02.{12}).{4}", rb"\1\0\0\0\0", file)


def file_seeds() -> Seeds:
    targets = {".pt": "checkpoint", ".json": "text"}
    targets |= dict.fromkeys([".parquet", ".arrow", ".arrows"], "files")
    for path in sorted(DATA.rglob("*")):
        if path.name == "hostile.parquet":
            continue  # Its megabytes of cells would take up most of a run.
        if path.suffix in targets and path.is_file():
            yield targets[path.suffix], without_checksums(path.read_bytes())
        elif path.suffix == ".jsonl":
            yield from (("text", line) for line in path.read_bytes().splitlines()[:100])
    yield from (("text", text) for text in TEXTS)


def pickle_file_seeds() -> Seeds:
    """Each ends with the byte that chooses its name and the path of its rows."""
    shared: list[Any] = ["x" * 70, Fraction(1, 3), (1, [2])]
    shared.append(shared)
    items = [{"a": shared, "b": shared[2]}, shared[2][1], {"a": Fraction(1, 2)}, [shared[0]] * 2]
    files = [pickle.dumps(value, n) for n in range(6) for value in (items, {"data": items})]
    files += [files[-1] * 2, files[-2] * 2]
    files += [path.read_bytes() for path in sorted(DATA.glob("pickle_files/*/*"))]
    for file in files:
        yield from (("pickle_files", file + bytes([choice])) for choice in (0, 4, 8, 17))


def written_seeds(command: str) -> Seeds:
    def run(*arguments: str | Path) -> bytes:
        return subprocess.run([command, *arguments], capture_output=True, check=False).stdout

    for case in CASES:
        source = DATA / "corpus" / "ray" / case
        for flags in [[], ["--tagged"]]:
            for line in run("cat", source, "--format", "jsonl", *flags).splitlines():
                yield from (("text", json.dumps(v).encode()) for v in json.loads(line).values())
        yield "files", run("cat", source, "--format", "jsonl", "--array-mode", "external")
        with tempfile.TemporaryDirectory() as scratch:
            plan, rows = Path(scratch, "plan.json"), Path(scratch, "rows.arrows")
            run("unpack", source, rows, "--save-plan", plan)
            yield "text", json.dumps(json.loads(plan.read_text())).encode()
            yield "files", rows.read_bytes()


def main(command: str, corpus: str = str(Path(__file__).parent / "corpus")) -> None:
    for target, seed in [
        *cell_seeds(),
        *file_seeds(),
        *pickle_file_seeds(),
        *written_seeds(command),
    ]:
        if len(seed) <= LARGEST:
            path = Path(corpus, target, hashlib.sha1(seed).hexdigest())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
