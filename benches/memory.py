#!/usr/bin/env python3
"""Measure the peak memory and the CPU time of `unpack` as a dataset grows in bytes and in files.

A dataset is a directory of links to one workload's Parquet file; its size is that of its cells.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[1]


def unpack(command: Path, file: Path, copies: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch) / "in"
        dataset.mkdir()
        for index in range(copies):
            (dataset / f"{index}.parquet").symlink_to(file.resolve())
        # A child starts out with its parent's peak, so a small process stands between.
        line = '"$0" unpack "$1" "$2" 2>/dev/null'
        timed = ["/usr/bin/time", "-f", "%M %U %S", "sh", "-c", line]
        args = [*timed, str(command), str(dataset), f"{scratch}/out.parquet"]
        done = subprocess.run(args, check=True, stderr=subprocess.PIPE, text=True)
    kilobytes, user, system = map(float, done.stderr.split())
    return f"{kilobytes / 1000:.0f} MB, {user + system:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=["records", "ndarrays", "images"])
    parser.add_argument("--data", type=Path, default=ROOT / "target" / "workloads")
    parser.add_argument("--command", type=Path, default=ROOT / "target/release/arrow-pickle")
    args = parser.parse_args()

    print("| peak memory, CPU time | 0.5 GB | 5 GB |\n|---|--:|--:|")
    for name in args.workloads:
        size = os.path.getsize(args.data / f"{name}.arrow")
        copies = [max(1, round(total / size)) for total in (0.5e9, 5e9)]
        results = [unpack(args.command, args.data / f"{name}.parquet", n) for n in copies]
        print(f"| {name} | {' | '.join(results)} |", flush=True)

    print("\n| files of 10 records | 1,000 | 10,000 |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        small = Path(scratch) / "small.parquet"
        pq.write_table(pa.ipc.open_file(args.data / "records.arrow").read_all().slice(0, 10), small)
        print(f"| | {' | '.join(unpack(args.command, small, n) for n in (1000, 10_000))} |")


if __name__ == "__main__":
    main()
