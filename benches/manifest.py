"""Times virtual arrays against VirtualiZarr, and measures their memory. Linux only.

python python-interop/tools/build_native.py --release
PYTHONPATH=python-interop/python .venv/bin/python benches/manifest.py [CHUNKS]
"""

import functools
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from virtualizarr.manifests import ChunkManifest, ManifestArray
from virtualizarr.manifests.utils import create_v3_array_metadata

from arrow_pickle import manifest

TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
CELL = np.arange(8, dtype="f4")
PARTS = 1000

# Runs in a new process, so that memory which an earlier step has freed does not hide any.
MEASURE_PEAK = """
import re, sys
from pathlib import Path
from arrow_pickle import manifest
def kib(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
before = kib("VmRSS")
array = getattr(manifest, sys.argv[1])(sys.argv[2])["x"]
built = kib("VmHWM")
joined = manifest.concatenate([array, array])
print(built - before, kib("VmHWM") - before)
"""


def milliseconds(work: Callable[..., object], *args: Any, runs: int = 5, **options: Any) -> float:
    """The least CPU time of several runs."""

    def once() -> float:
        start = time.process_time()
        work(*args, **options)
        return time.process_time() - start

    return 1000 * min(once() for _ in range(runs))


def write_column(path: Path, rows: int) -> Path:
    """One batch, as pyarrow writes a table."""
    schema = pa.schema([pa.field("x", pa.large_binary(), metadata=TAG)])
    cells = pa.repeat(pa.scalar(pickle.dumps(CELL, 5), pa.large_binary()), rows)
    with pa.ipc.new_file(path, schema) as writer:
        writer.write_table(pa.table([cells], schema=schema))
    return path


def twin(ours: manifest.ManifestArray) -> ManifestArray:
    """The same references in VirtualiZarr."""
    paths, offsets, lengths = zip(*ours.iter_chunks(), strict=True)
    chunks = ChunkManifest.from_arrays(
        paths=np.array(paths, np.dtypes.StringDType()).reshape(ours.grid_shape),
        offsets=np.array(offsets, "u8").reshape(ours.grid_shape),
        lengths=np.array(lengths, "u8").reshape(ours.grid_shape),
        validate_paths=False,
    )
    metadata = create_v3_array_metadata(ours.shape, ours.dtype, chunk_shape=ours.chunk_shape)
    return ManifestArray(metadata, chunks)


def scaling(directory: Path, chunks: int) -> None:
    print("| Chunks | Step | ms | ns per chunk | Peak bytes per chunk |\n|--:|---|--:|--:|--:|")
    for rows in (chunks // 4, chunks):
        source, out = write_column(directory / "x.arrow", rows), directory / "x.json"
        arrays = manifest.open(source)
        write = functools.partial(manifest.write_kerchunk, overwrite=True)
        times = {
            "open": milliseconds(manifest.open, source, runs=3),
            "open, concatenate with itself": milliseconds(np.concatenate, [arrays["x"]] * 2),
            "write_kerchunk": milliseconds(write, arrays, out, runs=3),
            "read_kerchunk": milliseconds(manifest.read_kerchunk, out, runs=3),
            "read": milliseconds(arrays["x"].read, runs=3),
        }
        times["open, concatenate with itself"] += times["open"]
        assert (manifest.read_kerchunk(out)["x"].read() == CELL).all()
        peaks = dict(zip(times, peak_bytes("open", source), strict=False))
        peaks["read_kerchunk"] = peak_bytes("read_kerchunk", out)[0]
        for step, ms in times.items():
            peak = f"{peaks[step] / rows:.0f}" if step in peaks else ""
            print(f"| {rows:,} | {step} | {ms:.0f} | {1e6 * ms / rows:.0f} | {peak} |")


def peak_bytes(function: str, path: Path) -> list[int]:
    """The growth of resident memory while an array is built, and until it has been combined."""
    output = subprocess.check_output([sys.executable, "-c", MEASURE_PEAK, function, path])
    return [1024 * int(kib) for kib in output.split()]


def combining(directory: Path, chunks: int) -> None:
    half = write_column(directory / "half.arrow", chunks // 2)
    part = write_column(directory / "part.arrow", chunks // PARTS)
    halves, parts = (
        [manifest.open(p)["x"] for _ in range(n)] for p, n in [(half, 2), (part, PARTS)]
    )
    ours, theirs = (halves, parts), ([*map(twin, halves)], [*map(twin, parts)])
    operations: dict[str, Callable[[Any, Any], Any]] = {
        "concatenate 2 arrays": lambda halves, _: np.concatenate(halves),
        "concatenate 2 arrays, last axis": lambda halves, _: np.concatenate(halves, axis=1),
        f"concatenate {PARTS} arrays": lambda _, parts: np.concatenate(parts),
        "stack 2 arrays": lambda halves, _: np.stack(halves),
        f"stack {PARTS} arrays": lambda _, parts: np.stack(parts),
        f"stack {PARTS} arrays, last axis": lambda _, parts: np.stack(parts, axis=2),
        "expand_dims": lambda halves, _: np.expand_dims(halves[0], axis=0),
        "broadcast_to": lambda halves, _: np.broadcast_to(halves[0], (2, *halves[0].shape)),
    }
    print(f"\n| {chunks:,} chunks | arrow_pickle, ms | VirtualiZarr, ms |\n|---|--:|--:|")
    for name, operation in operations.items():
        assert operation(*ours).shape == operation(*theirs).shape
        us, them = milliseconds(operation, *ours), milliseconds(operation, *theirs)
        print(f"| {name} | {us:.3f} | {them:.3f} |")


def main() -> None:
    chunks = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        scaling(Path(directory), chunks)
        combining(Path(directory), chunks)


if __name__ == "__main__":
    main()
