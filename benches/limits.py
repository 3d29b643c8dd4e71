"""CPU time and peak memory of the command on hostile inputs and on large ordinary ones.

Usage: python benches/limits.py ARROW_PICKLE [hostile | keys | large]..

Hostile inputs and awkward keys run in 2 GB of address space, as under `ulimit -v`. Linux only.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "python-interop" / "tools"))
import hostile

JOBS = {
    "cat": ["cat", "--format", "table"],
    "jsonl": ["cat", "--format", "jsonl"],
    "tagged": ["cat", "--format", "jsonl", "--tagged"],
    "inspect": ["inspect"],
    "unpack": ["unpack"],
    "audit": ["audit"],
}
LARGE: dict[str, tuple[int, Callable[[int], object]]] = {
    "array_bytes": (500_000_000, lambda n: np.arange(n // 4, dtype=np.float32)),
    "list_items": (10_000_000, lambda n: list(range(n))),
    "dict_keys": (1_000_000, lambda n: {f"key{i}": i for i in range(n)}),
}
# A child starts with the peak memory of its parent, so a small process runs the command.
MEASURE = """
import os, resource, subprocess, sys
if space := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (space, space))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
code = subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"exit {code}  {used.ru_utime + used.ru_stime:5.2f} s  {used.ru_maxrss / 1024:5.0f} MiB")
"""

Inputs = Iterator[tuple[str, bytes]]


def hostile_inputs() -> Inputs:
    yield from (hostile.bombs() | hostile.checkpoints()).items()


def key_inputs() -> Inputs:
    for count in 20_000, 200_000:
        yield from ((f"{name} {count}", cell) for name, cell in hostile.awkward_keys(count).items())


def large_inputs() -> Inputs:
    for name, (size, make) in LARGE.items():
        for count in size // 10, size:
            yield f"{name} {count}", pickle.dumps(make(count), 5)


def run_jobs(command: str, name: str, data: bytes, address_space: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if data.startswith(b"PK"):
            path = Path(scratch, "in.pt")
            path.write_bytes(data)
        else:
            path = hostile.write(Path(scratch, "in.parquet"), obj=data)
        for job, (verb, *flags) in JOBS.items():
            out = ["out.parquet"] if verb == "unpack" else []
            measure = [sys.executable, "-ISc", MEASURE, str(address_space)]
            line = [*measure, command, verb, path.name, *out, *flags]
            done = subprocess.run(line, cwd=scratch, capture_output=True, text=True, check=True)
            message = " ".join(done.stderr.split())[-150:]
            print(f"{name:26} {job:8} {done.stdout.strip()}  {message}", flush=True)


def main(command: str, *chosen: str) -> None:
    suites = {"hostile": hostile_inputs, "keys": key_inputs, "large": large_inputs}
    for suite in chosen or suites:
        for name, data in suites[suite]():
            run_jobs(str(Path(command).resolve()), name, data, 0 if suite == "large" else 2 * 10**9)


if __name__ == "__main__":
    main(*sys.argv[1:])
