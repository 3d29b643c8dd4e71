#!/usr/bin/env python3
"""Time arrow-pickle beside CPython, Ray and serde-pickle, and print the tables of the manual.

The part `shapes` runs whole jobs on the columns of shapes.py, beside Python, the parquet crate
alone, and the JSON readers of DuckDB and Polars. The part `cells` times each stage on the columns
of workloads.py. The part `files` is pickle_files.py.

It builds what it needs, and makes the inputs unless they exist. Ray is imported, not started.
Without torch the `tensors` workload is left out.
"""

import argparse
import functools
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

import compare_shapes
import peers
import shapes

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "python-interop" / "tools"
NAMES = [
    "scalars",
    "records",
    "dataclass_module",
    "dataclass_main",
    "ndarrays",
    "tensors",
    "images",
]

# Of each Python job and of the command, in each round.
RUNS = 3

# Nanoseconds per cell, by job and workload.
Times = dict[str, dict[str, float]]

JOBS = {
    "ray": "Ray `to_pylist`",
    "loads": "`pickle.loads`",
    "to_pylist": "**our safe `to_pylist`**",
    "serde_pickle_value": "serde-pickle `Value`",
    "decode": "**decode**",
    "decode_plain": "decode, shortcuts off",
    "infer": "infer",
    "python_to_arrow": "Python to Arrow",
    "to_arrow": "**cells to Arrow**",
    "to_arrow_plain": "cells to Arrow, shortcuts off",
    "to_arrow_two_threads": "cells to Arrow, two threads",
    "extract": "**one path to Arrow**",
    "extract_plain": "one path to Arrow, shortcuts off",
    "python_unpack": "Parquet to Parquet in Python",
    "unpack": "**`unpack`**",
    "serde_pickle_struct": "serde-pickle into a struct",
    "struct": "**into a struct** of `&str`",
    "struct_owned": "into a struct of `String`",
    "dumps": "`pickle.dumps`",
    "pack": "**`pack`**",
    "pixels": "reach the pixels",
}

RATIOS = {
    "cells to Arrow, against Python": ("python_to_arrow", "to_arrow"),
    "`unpack`, against Python": ("python_unpack", "unpack"),
    "decode, against serde-pickle": ("serde_pickle_value", "decode"),
    "into a struct of `&str`, against serde-pickle": ("serde_pickle_struct", "struct"),
    "into a struct of `String`, against serde-pickle": ("serde_pickle_struct", "struct_owned"),
    "`pack`, against `pickle.dumps`": ("dumps", "pack"),
    "safe `to_pylist`, against Ray": ("ray", "to_pylist"),
    "safe `to_pylist`, against `pickle.loads`": ("loads", "to_pylist"),
    "cells to Arrow, against shortcuts off": ("to_arrow_plain", "to_arrow"),
    "one path, against shortcuts off": ("extract_plain", "extract"),
    "decode, against shortcuts off": ("decode_plain", "decode"),
    "two threads, against one": ("to_arrow", "to_arrow_two_threads"),
}


def best(job: Callable[[], object]) -> float:
    """The shortest of some runs in nanoseconds, with the collector off and results freed after."""

    def once() -> int:
        gc.collect()
        gc.disable()
        start = time.perf_counter_ns()
        kept = job()
        elapsed = time.perf_counter_ns() - start
        del kept
        gc.enable()
        return elapsed

    return min(once() for _ in range(RUNS))


def build() -> dict[str, str]:
    """Builds the Python package in place, and gives the command and timings.rs by name."""
    import build_native

    targets = ["--workspace", "--lib", "--bin", "arrow-pickle", "--bench", "timings"]
    # With what vision.py and manifest.py need too, so that one build serves all.
    built = build_native.cargo_build("--release", "--features=arrow-pickle-python/vision", *targets)
    build_native.place(built)
    return {made["target"]["name"]: made["executable"] for made in built if made["executable"]}


def python_jobs(name: str, data: Path, command: str, out: Path) -> dict[str, Callable[[], object]]:
    from ray.data.extensions import ArrowPythonObjectType

    import arrow_pickle

    cells = peers.cells_of(pa.ipc.open_file(data / f"{name}.arrow").read_all()["obj"])
    storage = pa.array(cells, pa.large_binary())
    source = data / f"{name}.parquet"

    def fresh(job: Callable[[], object]) -> Callable[[], object]:
        # Neither side pays for freeing an older output.
        return lambda: (job(), out.rename(out.with_name(f"{time.perf_counter_ns()}.old")))

    ours = [command, "unpack", str(source), str(out)]
    jobs: dict[str, Callable[[], object]] = {
        "ray": ArrowPythonObjectType().wrap_array(storage).to_pylist,
        "loads": functools.partial(peers.loads, cells),
        "to_pylist": arrow_pickle.PickledObjectType().wrap_array(storage).to_pylist,
        "unpack": fresh(lambda: subprocess.run(ours, check=True, stderr=subprocess.DEVNULL)),
    }
    if to_arrow := peers.TO_ARROW.get(name):
        jobs["python_to_arrow"] = lambda: to_arrow(peers.loads(cells))
        jobs["python_unpack"] = fresh(lambda: peers.unpack(source, out, to_arrow))
    if name == "records":
        jobs["dumps"] = functools.partial(peers.dumps, peers.loads(cells))
    return jobs


def measure(
    names: list[str], data: Path, rounds: int, programs: dict[str, str]
) -> tuple[Times, Times]:
    """Gives the best times, and the allocations per cell of the Rust jobs.

    A shared machine is slow for seconds at a time, so a job's runs are spread over several rounds.
    """
    times: Times = {job: {} for job in JOBS}
    allocations: Times = {job: {} for job in JOBS}

    def keep_best(job: str, name: str, ns: float) -> None:
        times[job][name] = min(ns, times[job].get(name, ns))

    for name in names * rounds:
        print(name, file=sys.stderr)
        rust = subprocess.run(
            [programs["timings"], name],
            env={**os.environ, "ARROW_PICKLE_WORKLOADS": str(data)},
            check=True,
            stdout=subprocess.PIPE,
        )
        for line in map(json.loads, rust.stdout.splitlines()):
            keep_best(line["job"], name, line["ns"])
            allocations[line["job"]][name] = line["allocations"]
        rows = pa.ipc.open_file(pa.memory_map(str(data / f"{name}.arrow"))).read_all().num_rows
        with tempfile.TemporaryDirectory() as scratch:
            jobs = python_jobs(name, data, programs["arrow-pickle"], Path(scratch) / "out.parquet")
            for job, run in jobs.items():
                keep_best(job, name, best(run) / rows)
    return times, allocations


def ratios_of(times: Times) -> Times:
    return {
        label: {
            name: times[theirs][name] / ns
            for name, ns in times[ours].items()
            if name in times[theirs]
        }
        for label, (theirs, ours) in RATIOS.items()
    }


def print_table(title: str, rows: Times, names: list[str], form: str) -> None:
    print(f"\n| {title} | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for label, row in rows.items():
        cells = (form.format(row[name]) if name in row else "" for name in names)
        if row:
            print(f"| {label} | {' | '.join(cells)} |")


def draw(times: Times, path: Path) -> None:
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    from matplotlib import pyplot

    names = list(times["python_to_arrow"])
    bars = [
        ("python_to_arrow", "Python to Arrow", "#999999"),
        ("to_arrow_plain", "arrow-pickle, shortcuts off", "#9ecae1"),
        ("to_arrow", "arrow-pickle", "#08519c"),
    ]
    figure, axes = pyplot.subplots(figsize=(8, 4.2), layout="constrained")
    for offset, (job, label, colour) in enumerate(bars):
        places = [row + 0.27 * (offset - 1) for row in range(len(names))]
        drawn = axes.barh(
            places, [times[job][name] for name in names], 0.25, label=label, color=colour
        )
        axes.bar_label(drawn, fmt="{:,.0f}", padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(10, 1e6), xlabel="ns per cell, one thread (log scale)")
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def run_shapes(args: Any, programs: dict[str, str]) -> None:
    results = compare_shapes.measure(
        args.shapes_data, args.scale, args.rounds, programs["arrow-pickle"], programs["timings"]
    )
    for title, rows in compare_shapes.RATIOS.items():
        compare_shapes.print_ratios(title, rows, results)
    times = {
        job: {name: 1000 * seconds for name, seconds in row.items()}
        for job, row in results.items()
        if not job.endswith("bytes")
    }
    print_table("milliseconds", times, list(shapes.SHAPES), "{:,.0f}")


def run_cells(args: Any, programs: dict[str, str]) -> None:
    if not args.data.exists():
        subprocess.run([sys.executable, TOOLS / "workloads.py", args.data], check=True)
    os.environ["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"] = "1"

    names = args.workloads or [name for name in NAMES if (args.data / f"{name}.arrow").exists()]
    times, allocations = measure(names, args.data.resolve(), args.rounds, programs)
    print_table("times as fast", ratios_of(times), names, "{:.2f}")
    print_table("ns per cell", {JOBS[job]: row for job, row in times.items()}, names, "{:,.0f}")
    steady = {JOBS[job].strip("*"): allocations[job] for job in ("decode", "infer", "to_arrow")}
    print_table("allocations per cell", steady, names, "{:.3f}")
    if args.chart:
        draw(times, args.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", help="default: all but the two worst cases")
    parser.add_argument("--only", choices=["shapes", "cells", "files"], help="default: all parts")
    parser.add_argument("--data", type=Path, default=ROOT / "target" / "workloads")
    parser.add_argument("--shapes-data", type=Path, default=ROOT / "target" / "shapes")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the shapes' rows")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--chart", type=Path, help="draw an SVG chart here (needs matplotlib)")
    parser.add_argument(
        "--built",
        nargs=2,
        metavar=("COMMAND", "TIMINGS"),
        help="build nothing, and use this arrow-pickle and this build of timings.rs",
    )
    args = parser.parse_args()

    sys.path[:0] = [str(TOOLS), str(ROOT / "python-interop" / "python")]
    programs = {"arrow-pickle": args.built[0], "timings": args.built[1]} if args.built else build()
    if args.only in (None, "shapes") and not args.workloads:
        run_shapes(args, programs)
    if args.only in (None, "cells"):
        run_cells(args, programs)
    if args.only in (None, "files") and not args.workloads:
        script, command = ROOT / "benches" / "pickle_files.py", programs["arrow-pickle"]
        flags = [f"--command={command}", f"--scale={args.scale}", f"--rounds={args.rounds}"]
        print(flush=True)
        subprocess.run([sys.executable, script, *flags], check=True)


if __name__ == "__main__":
    main()
