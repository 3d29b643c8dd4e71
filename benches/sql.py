"""Times a filter and an aggregate on one nested field, against DuckDB with `pickle.loads`.

    cargo build --release --features datafusion
    python python-interop/tools/workloads.py work
    python benches/sql.py target/release/arrow-pickle work/records.parquet

A figure is the least of several rounds. arrow-pickle's includes starting the command; DuckDB's is
the query alone, on an open connection. Every answer is checked against plain Python.
"""

import argparse
import functools
import json
import math
import pickle
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

# Both engines get the same text. Under WHERE, a row that passes is decoded a second time.
QUERIES = {
    "WHERE": "select count(*) n, avg({lat}) mean from t where {lat} > 0",
    "FILTER": "select count(*) filter (where lat > 0) n, avg(lat) filter (where lat > 0) mean "
    "from (select {lat} lat from t)",
}

Answer = tuple[int, float]


def latitude(cell: bytes) -> float:
    return float(pickle.loads(cell)["geo"]["lat"])


def latitudes(cells: Any) -> Any:
    return pa.array(map(latitude, cells.to_pylist()), pa.float64())


def with_command(command: Path, records: Path, threads: int, query: str) -> Answer:
    flags = [f"--table=t={records}", "--format=jsonl", f"--threads={threads}"]
    row = json.loads(subprocess.check_output([command, "sql", query, *flags]))
    return row["n"], row["mean"]


def with_duckdb(connection: Any, query: str) -> Answer:
    count, mean = connection.execute(query).fetchone()
    return count, mean


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(run: Callable[[], Answer], expected: Answer, rounds: int) -> tuple[float, float]:
    """The least wall time and the least CPU time."""
    times = []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), cpu_time()
        count, mean = run()
        times.append((time.perf_counter() - wall, cpu_time() - cpu))
        assert count == expected[0] and math.isclose(mean, expected[1]), (count, mean, expected)
    return min(wall for wall, _ in times), min(cpu for _, cpu in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", type=Path, help="arrow-pickle, built with DataFusion")
    parser.add_argument("records", type=Path, help="records.parquet of the workloads")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    cells = pq.read_table(args.records)["obj"].to_pylist()
    north = [lat for lat in map(latitude, cells) if lat > 0]
    expected = len(north), statistics.fmean(north)

    connection: Any = duckdb.connect(config={"threads": args.threads})
    connection.create_function("latitude", latitude, ["BLOB"], "DOUBLE")
    connection.create_function("latitudes", latitudes, ["BLOB"], "DOUBLE", type="arrow")
    ours = functools.partial(with_command, args.command, args.records, args.threads)
    connection.read_parquet(str(args.records)).create_view("t")
    theirs = functools.partial(with_duckdb, connection)
    rivals = {
        "DuckDB, a Python function of a row": (theirs, "latitude(obj)"),
        "DuckDB, a Python function of a batch": (theirs, "latitudes(obj)"),
        "arrow-pickle, pickle_get_float": (ours, "pickle_get_float(obj, 'geo', 'lat')"),
        "arrow-pickle, obj.geo.lat": (ours, "obj.geo.lat"),
    }
    print(f"{len(cells):,} rows, --threads {args.threads}\n")
    print("| query | engine | wall, ms | CPU, ms | speed |\n|---|---|--:|--:|--:|")
    for form, query in QUERIES.items():
        baseline = 0.0
        for name, (engine, lat) in rivals.items():
            run = functools.partial(engine, query.format(lat=lat))
            wall, cpu = measure(run, expected, args.rounds)
            baseline = baseline or wall
            figures = f"{wall * 1e3:.0f} | {cpu * 1e3:.0f} | {baseline / wall:.1f}x"
            print(f"| {form} | {name} | {figures} |")


if __name__ == "__main__":
    main()
