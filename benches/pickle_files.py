#!/usr/bin/env python3
"""Time `unpack` of pickle files beside Python, from file to Parquet, and print a table.

Each run is a process of its own, of which the CPU time and the peak resident memory are taken.
Python's time leaves out its start and its imports, and it runs with the collector off. Ours is
that of the whole process. Both use one thread. The inputs are made unless they exist.
"""

import argparse
import gc
import io
import os
import pickle
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def records(count: int) -> Iterator[dict[str, Any]]:
    rng, tags = random.Random(0), ["red", "green", "blue", "cyan"]
    for n in range(count):
        yield {
            "id": n,
            "name": f"user {rng.randrange(10**6)}",
            "score": rng.random(),
            "active": n % 3 == 0,
            "tags": rng.sample(tags, n % 3),
        }


def make_list(path: Path, scale: float) -> None:
    path.write_bytes(pickle.dumps(list(records(int(1e6 * scale)))))


def make_sequence(path: Path, scale: float) -> None:
    with path.open("wb") as file:
        file.writelines(map(pickle.dumps, records(int(1e6 * scale))))


def make_frame(path: Path, scale: float) -> None:
    import numpy as np
    import pandas as pd

    rng, rows = np.random.default_rng(0), int(6.25e6 * scale)
    floats = {f"f{n}": rng.random(rows) for n in range(12)}
    ints = {f"i{n}": rng.integers(0, 10 ** (n + 1), rows) for n in range(8)}
    pd.DataFrame(floats | ints).to_pickle(path)


def make_shard(path: Path, scale: float) -> None:
    rng = random.Random(0)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for record in records(int(20_000 * scale)):
            for suffix, data in (("jpg", rng.randbytes(25_000)), ("pyd", pickle.dumps(record))):
                member = tarfile.TarInfo(f"{record['id']:06}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))


def make_files(count: int) -> Callable[[Path, float], None]:
    def make(path: Path, scale: float) -> None:
        path.mkdir()
        for record in records(int(count * scale)):
            (path / f"{record['id']}.pkl").write_bytes(pickle.dumps(record))

    return make


def read_list(path: Path) -> Any:
    with path.open("rb") as file:
        return {"obj": pickle.load(file)}


def read_sequence(path: Path) -> Any:
    with path.open("rb") as file:
        return {"obj": [pickle.load(file) for _ in iter(file.peek, b"")]}


def read_shard(path: Path) -> Any:
    columns: dict[str, list[Any]] = {"__key__": [], "jpg": [], "pyd": []}
    with tarfile.open(path, "r|") as shard:
        for member in shard:
            key, suffix = member.name.split(".")
            data = (shard.extractfile(member) or io.BytesIO()).read()
            columns[suffix].append(pickle.loads(data) if suffix == "pyd" else data)
            columns["__key__"] += [key] if suffix == "pyd" else []
    return columns


def read_files(path: Path) -> Any:
    return {"obj": [pickle.loads(file.read_bytes()) for file in sorted(path.iterdir())]}


# By the name of the input: what it is, what makes it, and what gives its columns in Python.
CASES: dict[str, tuple[str, Callable[[Path, float], None], Callable[[Path], Any] | None]] = {
    "list.pkl": ("a list of a million dicts", make_list, read_list),
    "sequence.pkl": ("a million dicts end to end", make_sequence, read_sequence),
    "frame.pkl": ("a DataFrame of 1 GB", make_frame, None),
    "shard.tar": ("a shard of 500 MB", make_shard, read_shard),
    "files": ("10,000 files of one dict", make_files(10_000), read_files),
    "more_files": ("40,000 such files", make_files(40_000), read_files),
}


def convert_in_python(source: Path, out: Path) -> float:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    pa.set_cpu_count(1)
    gc.disable()
    read, start = CASES[source.name][2], time.process_time()
    if read is None:
        (kept := pd.read_pickle(source)).to_parquet(out)
    else:
        pq.write_table(pa.table(kept := read(source)), out)
    seconds = time.process_time() - start
    del kept
    return seconds


def run(*command: object) -> tuple[float, float, bytes]:
    """The CPU seconds, the peak megabytes and the output of a command."""
    process = subprocess.Popen(
        [*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed: {output.decode()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="*", help=f"default: {' '.join(CASES)}")
    parser.add_argument("--command", default=ROOT / "target" / "release" / "arrow-pickle")
    parser.add_argument("--data", type=Path, default=ROOT / "target" / "pickle_files")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the inputs' rows")
    parser.add_argument("--rounds", type=int, default=3)
    # A child starts with its parent's peak memory, so all that is large happens in children.
    parser.add_argument("--make", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--convert", type=Path, nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.make:
        return CASES[args.make.name][1](args.make, args.scale)
    if args.convert:
        return print(convert_in_python(*args.convert))

    (data := args.data / f"{args.scale:g}").mkdir(parents=True, exist_ok=True)
    print("| Input | Python, s | `unpack`, s | times as fast | Python, MB | `unpack`, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in args.inputs or CASES:
        if not (source := data / name).exists():
            run(sys.executable, __file__, "--make", source, "--scale", args.scale)
        theirs, ours = [], []
        for _ in range(args.rounds):
            with tempfile.TemporaryDirectory() as out:
                _, peak, seconds = run(sys.executable, __file__, "--convert", source, f"{out}/a")
                theirs.append((float(seconds), peak))
                ours.append(run(args.command, "unpack", source, f"{out}/b.parquet", "--threads=1"))
        (slow, large), (fast, small, _) = min(theirs), min(ours)
        figures = f"{slow:.2f} | {fast:.2f} | {slow / fast:.1f} | {large:,.0f} | {small:,.0f}"
        print(f"| {CASES[name][0]} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
