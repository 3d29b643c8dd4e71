"""The part of compare.py that runs on the seven shapes: whole jobs, from file to file."""

import functools
import gc
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import peers
import shapes

# Seconds, or bytes for a size, by job and shape.
Results = dict[str, dict[str, float]]

# Each row is the first job's result divided by the second's.
RATIOS = {
    "file to file, CPU time": {
        "**`unpack`, times as fast as Python**": ("Python", "`unpack`"),
        "`unpack`, times as fast as DuckDB from JSON": ("DuckDB from JSON", "`unpack`"),
        "`unpack`, times as fast as Polars from JSON": ("Polars from JSON", "`unpack`"),
        "`unpack`, times as slow as the floor": ("`unpack`", "the floor"),
        "size of the output, times that of Python's": ("our bytes", "Python's bytes"),
    },
    "in memory, one thread": {
        "**cells to Arrow, times as fast as Python**": ("Python to Arrow", "cells to Arrow"),
    },
    "two threads, times as fast as one": {
        f"{shapes.SMALL_FILES} small files to a directory": (
            "small files, 1 thread",
            "small files, 2 threads",
        ),
        "one large file": ("large file, 1 thread", "large file, 2 threads"),
    },
}


def seconds(job: Callable[[], object], clock: Callable[[], float]) -> float:
    """Times a job with the collector off. Its result is freed after the clock has stopped."""
    gc.collect()
    gc.disable()
    start = clock()
    kept = job()
    elapsed = clock() - start
    del kept
    gc.enable()
    return elapsed


def children_cpu() -> float:
    """The user and system time of the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def output_of(*command: object, **env: str) -> bytes:
    done = subprocess.run([*map(str, command)], env=os.environ | env, capture_output=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.decode()}")
    return done.stdout


def to_arrow(shape: shapes.Shape, cells: list[bytes], arrow_type: Any) -> Any:
    return pa.array(shape.plain(peers.loads(cells)), arrow_type)


def python_unpack(shape: shapes.Shape, arrow_type: Any, rows: int, source: Path, out: Path) -> None:
    """Converts `rows` cells at a time, and writes them as one table."""
    cells = peers.cells_of(pq.read_table(source, use_threads=False)["obj"])
    starts = range(0, len(cells), rows)
    parts = [to_arrow(shape, cells[start : start + rows], arrow_type) for start in starts]
    pq.write_table(pa.table({"obj": pa.chunked_array(parts)}), out)


def json_readers() -> dict[str, Callable[[Path, Path], object]]:
    """JSON Lines to Parquet, with inference. One thread is what takes them the least CPU time."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import duckdb
    import polars

    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})

    def with_duckdb(source: Path, out: Path) -> None:
        rows = database.read_json(str(source), format="newline_delimited")
        rows.write_parquet(str(out), compression="snappy")

    def with_polars(source: Path, out: Path) -> None:
        polars.read_ndjson(source).write_parquet(out, compression="snappy")

    return {"DuckDB from JSON": with_duckdb, "Polars from JSON": with_polars}


@functools.cache
def arrow_type_of(name: str, source: Path) -> Any:
    """The type that Python is given, so that it need not infer one."""
    cells = peers.cells_of(pq.read_table(source)["obj"][:1000])
    return to_arrow(shapes.SHAPES[name], cells, None).type


def run_once(
    name: str, data: Path, scratch: Path, command: str, timings: str
) -> Iterator[tuple[str, float]]:
    """Runs every job on one shape. Each writes a new file, so that none pays for freeing one."""
    shape, source = shapes.SHAPES[name], data / f"{name}.parquet"
    arrow_type = arrow_type_of(name, source)
    cells = peers.cells_of(pq.read_table(source)["obj"])

    job: Callable[[], object]
    # These run twice, as Python does below.
    for run in range(2):
        ours, floor = scratch / f"ours-{run}.parquet", scratch / f"floor-{run}.parquet"
        job = functools.partial(output_of, command, "unpack", source, ours)
        yield "`unpack`", seconds(job, children_cpu)
        yield "our bytes", ours.stat().st_size
        yield "the floor", float(output_of(timings, "--floor", source, ours, floor))

    # Small batches keep Python's objects in the cache, and one batch saves calls.
    # The faster of the two counts.
    for rows in 1024, len(cells):
        out = scratch / f"python-{rows}.parquet"
        job = functools.partial(python_unpack, shape, arrow_type, rows, source, out)
        yield "Python", seconds(job, time.process_time)
        yield "Python's bytes", out.stat().st_size
    for label, convert in json_readers().items():
        job = functools.partial(convert, data / f"{name}.jsonl", scratch / f"{label}.parquet")
        yield label, seconds(job, time.process_time)
    for written in scratch.iterdir():
        assert pq.read_metadata(written).num_rows == len(cells), f"{written} lacks rows"

    batches = [cells[start : start + 1024] for start in range(0, len(cells), 1024)]
    yield (
        "Python to Arrow",
        seconds(lambda: [to_arrow(shape, b, arrow_type) for b in batches], time.perf_counter),
    )
    flags = ["--job", "to_arrow", "--runs", 3]
    line = output_of(timings, *flags, name, ARROW_PICKLE_WORKLOADS=str(data))
    yield "cells to Arrow", json.loads(line)["ns"] * len(cells) / 1e9

    if name in shapes.THREADED:
        for label, suffix in ("small files", "small"), ("large file", "large.parquet"):
            for count, threads in (1, "1 thread"), (2, "2 threads"):
                paths = data / f"{name}-{suffix}", scratch / f"{count}-{suffix}"
                job = functools.partial(output_of, command, "unpack", *paths, "--threads", count)
                yield f"{label}, {threads}", seconds(job, time.perf_counter)


def print_ratios(title: str, rows: dict[str, tuple[str, str]], results: Results) -> None:
    names = list(results[next(iter(rows.values()))[0]])
    print(f"\n| {title} | geometric mean | range | {' | '.join(names)} |")
    print(f"|---|{'--:|' * (2 + len(names))}")
    for label, (above, below) in rows.items():
        ratios = [results[above][name] / results[below][name] for name in names]
        summary = (
            f"{statistics.geometric_mean(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        )
        print(f"| {label} | {summary} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |")


def measure(data: Path, scale: float, rounds: int, command: str, timings: str) -> Results:
    """Makes the inputs under `data` unless they exist, and gives each job's best result."""
    inputs = data.resolve() / f"scale-{scale:g}"
    if not inputs.exists():
        data.mkdir(parents=True, exist_ok=True)
        staged = Path(tempfile.mkdtemp(dir=data))
        for name in shapes.SHAPES:
            print(f"making {name}", file=sys.stderr)
            shapes.write(name, scale, staged)
        staged.rename(inputs)

    results: Results = defaultdict(dict)
    for name in list(shapes.SHAPES) * rounds:
        print(name, file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            for job, result in run_once(name, inputs, Path(scratch), command, timings):
                results[job][name] = min(result, results[job].get(name, result))
    return results
