"""Times safe `to_pylist` against Ray's, and against a plain loop of `pickle.loads`.

python python-interop/tools/workloads.py DATA
python python-interop/tools/build_native.py --release
PYTHONPATH=python-interop/python:python-interop/tools python benches/python_load.py DATA
"""

import argparse
import gc
import pickle
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

import arrow_pickle

Job = Callable[[], object]


def read_cells(path: Path) -> pa.Array:
    """The pickles of a workload's IPC file, as one large binary array."""
    column = pa.ipc.open_file(path).read_all()["obj"].combine_chunks()
    return getattr(column, "storage", column)


def load_jobs(cells: pa.Array) -> dict[str, Job]:
    """The ways to load `cells`. The loop is given its `bytes` objects ready made."""
    from ray.data.extensions import ArrowPythonObjectType

    pickles = cells.to_pylist()
    return {
        "to_pylist": arrow_pickle.PickledObjectType().wrap_array(cells).to_pylist,
        "ray": ArrowPythonObjectType().wrap_array(cells).to_pylist,
        "loads": lambda: [pickle.loads(cell) for cell in pickles],
    }


def cpu_seconds(job: Job) -> float:
    """The CPU time of one run, without that of freeing its result."""
    gc.collect()
    start = time.thread_time()
    _result = job()
    return time.thread_time() - start


def best_times(jobs: dict[str, Job], runs: int) -> dict[str, float]:
    """The best of `runs` for each job. The jobs take turns, so that noise falls on all alike."""
    rounds = [{name: cpu_seconds(job) for name, job in jobs.items()} for _ in range(runs)]
    return {name: min(times[name] for times in rounds) for name in jobs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the rows to load")
    args = parser.parse_args()

    print("| Workload | Rows | `to_pylist`, ms | Times Ray's speed | Times `pickle.loads`' |")
    print("|---|--:|--:|--:|--:|")
    for name in args.workloads or sorted(path.stem for path in args.data.glob("*.arrow")):
        cells = read_cells(args.data / f"{name}.arrow")
        cells = cells[: round(len(cells) * args.share)]
        times = best_times(load_jobs(cells), args.runs)
        ours = times["to_pylist"]
        ratios = f"{times['ray'] / ours:.1f} | {times['loads'] / ours:.1f}"
        print(f"| `{name}` | {len(cells):,} | {ours * 1000:.1f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
