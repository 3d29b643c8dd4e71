"""Writes tests/data/pickle_files with whichever of the libraries are installed.

Each gets a folder named for its version. Run it in one environment for each, and with Daft under
tools/loopback-only:

    pandas==1.5.3 'numpy<2' joblib==1.1.1
    pandas==2.2.3 'numpy>=2' joblib lz4 zstandard webdataset daft
    python-interop/requirements.txt

The tests load a file with the same library, or where that is heavy compare with `_expected.pkl`,
which has what the library loaded here.
"""

import datetime
import glob
import importlib.util
import pickle
import shutil
import tempfile
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2] / "tests" / "data" / "pickle_files"


def folder(name: str) -> Path:
    shutil.rmtree(ROOT / name, ignore_errors=True)
    (ROOT / name).mkdir(parents=True)
    return ROOT / name


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def write_pandas() -> None:
    import pandas as pd

    out = folder(f"pandas_{pd.__version__[0]}")
    plain = pd.DataFrame(
        {
            "count": [1, 2, 3],
            "score": [0.5, np.nan, -2.0],
            "name": ["a", "é", "c"],
            "flag": [True, False, True],
            "at": pd.to_datetime(["2020-01-01", None, "2021-06-30"]),
            "zoned": pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
            "kind": pd.Categorical(["x", "y", "x"], categories=["y", "x", "z"], ordered=True),
            "maybe": pd.array([1, None, 3], "Int32"),
            "day": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
            "price": [Decimal("1.50"), Decimal("2.25"), None],
            "blob": [b"a", None, b"\xff"],
        }
    )
    frames = {
        "plain": plain,
        "labelled": plain.set_index("name"),
        "filtered": plain.iloc[[2, 0]],
        "two_levels": plain.set_index(["name", "count"]),
        "numbered": pd.DataFrame(np.arange(12.0).reshape(4, 3), index=range(10, 18, 2)),
    }
    for name, frame in frames.items():
        frame.to_pickle(out / f"{name}.pkl")
    plain["score"].to_pickle(out / "series.pkl")
    pd.DataFrame({"tags": [["a"], [], np.nan], "user": [{"id": 1}, None, {"id": 3}]}).to_pickle(
        out / "objects.pkl"
    )
    suffixes = ["gz", "bz2", "xz", "zip", "tar.gz", *(["zst"] if is_installed("zstandard") else [])]
    for suffix in suffixes:
        plain.to_pickle(out / f"plain.pkl.{suffix}")


def objects(*values: Any) -> Any:
    array = np.empty(len(values), object)
    array[:] = values
    return array


def write_numpy() -> None:
    out = folder(f"numpy_{np.__version__[0]}")
    arrays = {
        "vector": np.arange(5, dtype="i2"),
        "matrix": np.arange(6, dtype="f4").reshape(3, 2),
        "fortran": np.asfortranarray(np.arange(24, dtype=">i4").reshape(2, 3, 4)),
        "bools": np.array([True, False, True]),
        "text": np.array(["a", "été", ""]),
        "times": np.array(["2020-01-01T12", "NaT"], "M8[us]"),
        "records": np.array(
            [(1, 0.5), (2, 1.5)], np.dtype([("a", "u1"), ("é", ">f8")], align=True)
        ),
        "objects": objects({"a": 1}, None, {"a": 3}),
        "one_object": np.array({"a": [1, 2]}),
        "scalar": np.float64(2.5),
    }
    for name, array in arrays.items():
        np.save(out / f"{name}.npy", array)
    np.savez(out / "stored.npz", **arrays)
    np.savez_compressed(out / "deflated.npz", **arrays)


def write_joblib() -> None:
    import joblib

    # From 1.2 on, the data of an array is aligned.
    out = folder("joblib_1" if joblib.__version__.startswith("1.1.") else "joblib_aligned")
    model = {
        "name": "model",
        "weights": np.arange(6.0).reshape(2, 3),
        "fortran": np.asfortranarray(np.arange(6, dtype="i4").reshape(2, 3)),
        "empty": np.zeros((0, 3)),
        "labels": objects("a", ("b", 1), None),
        "layers": [np.array([1, 2], "u1"), Fraction(1, 3), np.array(7)],
    }
    for protocol in (0, 2, 4):
        joblib.dump(model, out / f"protocol_{protocol}.joblib", protocol=protocol)
    for method in ["zlib", "gzip", "bz2", "xz", "lzma", *(["lz4"] if is_installed("lz4") else [])]:
        joblib.dump(model, out / f"{method}.joblib", compress=(method, 3))


def write_webdataset() -> None:
    import webdataset

    out = folder("webdataset")
    for name, first in (("0.tar", 0), ("1.tar.gz", 3)):
        with webdataset.TarWriter(str(out / name), mtime=0) as shard:
            for n in range(first, first + 3):
                sample = {
                    "__key__": f"v1.0/{n:03}",
                    "cls": n,
                    "meta.pickle": {"n": n, "of": [n] * n},
                }
                shard.write(sample | ({"pyd": Fraction(n, 7), "txt": "é"} if n % 2 else {}))
    shards = sorted(glob.glob(f"{out}/*.tar*"))
    loads = {"meta.pickle": pickle.loads, "pyd": pickle.loads}
    expected = [
        {
            key: loads.get(key, lambda value: value)(value)
            for key, value in sample.items()
            if key not in ("__url__", "__local_path__")
        }
        for sample in webdataset.WebDataset(shards, shardshuffle=False)
    ]
    (out / "_expected.pkl").write_bytes(pickle.dumps(expected))


def write_daft() -> None:
    import daft

    def python(values: list[Any]) -> Any:
        return daft.Series.from_pylist(values, pyobj="force")

    out = folder("daft")
    frame = daft.from_pydict(
        {
            "id": [1, 2, 3],
            "obj": python([SimpleNamespace(a=1), None, SimpleNamespace(a=3)]),
            "keys": python([{"a": 1}.keys(), None, None]),
            "items": [[Fraction(1, 2)], [], None],
            "pixels": [np.zeros((2, 3, 3), np.uint8)] * 3,
        }
    )
    frame = frame.with_column("pixels", daft.col("pixels").cast(daft.DataType.image("RGB")))
    frame = frame.with_column("pair", daft.functions.to_struct(daft.col("id"), daft.col("obj")))
    with tempfile.TemporaryDirectory() as scratch:
        frame.write_parquet(f"{scratch}/parquet")
        shutil.copy(glob.glob(f"{scratch}/parquet/*")[0], out / "data.parquet")
    loaded = daft.read_parquet(str(out / "data.parquet")).exclude("pixels", "keys").to_pylist()
    (out / "_expected.pkl").write_bytes(pickle.dumps(loaded))


if __name__ == "__main__":
    writers: dict[str, Callable[[], None]] = {
        "pandas": write_pandas,
        "numpy": write_numpy,
        "joblib": write_joblib,
        "webdataset": write_webdataset,
        "daft": write_daft,
    }
    for library, write in writers.items():
        if is_installed(library):
            write()
