"""Times a filter and an aggregate on one nested field in Polars and DuckDB, against `pickle.loads`.

    python python-interop/tools/build_native.py --release
    python python-interop/tools/workloads.py work
    PYTHONPATH=python-interop/python python benches/engines.py work/records.parquet

A figure is the least of several rounds, and includes opening the file and any inference. Every
answer is checked against plain Python.
"""

import argparse
import math
import os
import pickle
import statistics
import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Answer = tuple[int, float]
Rivals = dict[str, Callable[[], Answer]]

NESTED = "obj.geo.lat"


def latitude(cell: bytes) -> float:
    return float(pickle.loads(cell)["geo"]["lat"])


def latitudes(cells: Any) -> Any:
    return pa.array(map(latitude, cells.to_pylist()), pa.float64())


def in_polars(records: str, threads: int) -> Rivals:
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    from arrow_pickle.polars import scan

    def answer(rows: Any, field: Any) -> Answer:
        north = rows.select(lat=field).filter(pl.col("lat") > 0)
        count, mean = north.select(pl.len(), pl.col("lat").mean()).collect().row(0)
        return count, mean

    def of_cells(field: Any) -> Callable[[], Answer]:
        return lambda: answer(pl.scan_parquet(records), field)

    cells = pl.col("obj").ext.storage()
    return {
        "pickle.loads, a row at a time": of_cells(cells.map_elements(latitude, pl.Float64)),
        "pickle.loads, a batch at a time": of_cells(
            cells.map_batches(lambda some: pl.Series(latitudes(some.to_arrow())), pl.Float64)
        ),
        "pickle.get": of_cells(pl.col("obj").pickle.get("geo.lat", pl.Float64)),
        "scan of the nested column": lambda: answer(
            scan(records, columns=[NESTED], threads=threads), pl.col(NESTED)
        ),
    }


def in_duckdb(records: str, threads: int) -> Rivals:
    import duckdb

    from arrow_pickle.duckdb import read, register

    connection = duckdb.connect(config={"threads": threads})
    connection.create_function("latitude", latitude, ["BLOB"], "DOUBLE")
    connection.create_function("latitudes", latitudes, ["BLOB"], "DOUBLE", type="arrow")
    register(connection)

    def answer(rows: Any, field: str) -> Answer:
        # Under WHERE, DuckDB would call the function a second time for each row that passes.
        totals = "count(*) filter (where lat > 0), avg(lat) filter (where lat > 0)"
        [(count, mean)] = rows.select(f"{field} as lat").aggregate(totals).fetchall()
        return count, mean

    def of_cells(field: str) -> Callable[[], Answer]:
        return lambda: answer(connection.read_parquet(records), field)

    return {
        "pickle.loads, a row at a time": of_cells("latitude(obj)"),
        "pickle.loads, a batch at a time": of_cells("latitudes(obj)"),
        "pickle_get_float": of_cells("pickle_get_float(obj, 'geo.lat')"),
        "read of the nested column": lambda: answer(
            read(connection, records, columns=[NESTED], threads=threads), f'"{NESTED}"'
        ),
    }


def measure(run: Callable[[], Answer], expected: Answer, rounds: int) -> tuple[float, float]:
    """The least wall time and the least CPU time."""
    times = []
    for _ in range(rounds):
        wall, cpu = time.perf_counter(), time.process_time()
        count, mean = run()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
        assert count == expected[0] and math.isclose(mean, expected[1]), (count, mean, expected)
    return min(wall for wall, _ in times), min(cpu for _, cpu in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("records", help="records.parquet of the workloads")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()

    cells = pq.read_table(args.records)["obj"].to_pylist()
    north = [lat for lat in map(latitude, cells) if lat > 0]
    expected = len(north), statistics.fmean(north)

    print(f"{len(cells):,} rows, --threads {args.threads}\n")
    print(
        "| engine | the field by | wall, ms | CPU, ms | speed, in CPU time |\n|---|---|--:|--:|--:|"
    )
    for engine, rivals in {"Polars": in_polars, "DuckDB": in_duckdb}.items():
        baseline = 0.0
        for name, run in rivals(args.records, args.threads).items():
            wall, cpu = measure(run, expected, args.rounds)
            baseline = baseline or cpu
            figures = f"{wall * 1e3:.0f} | {cpu * 1e3:.0f} | {baseline / cpu:.1f}x"
            print(f"| {engine} | {name} | {figures} |")


if __name__ == "__main__":
    main()
