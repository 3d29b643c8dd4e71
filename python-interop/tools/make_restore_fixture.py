"""Write the fixtures of plan 2 and classes 1, with the command of the release that they stand for.

python python-interop/tools/make_restore_fixture.py ARROW_PICKLE
"""

import collections
import datetime as dt
import enum
import pickle
import subprocess
import sys
import tempfile
import zoneinfo
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).parents[2] / "tests" / "data" / "unpack"
CLASSES, PLAN = FOLDER / "classes_v1.json", FOLDER / "plan_v2.json"
UNPACKED = FOLDER / "unpacked_v2.parquet"


class Color(enum.Enum):
    RED = 1


class Box(NamedTuple):
    w: int
    h: int


# Each key of a plan's `python`, and each type that version 2 has added.
OBJECTS = [
    SimpleNamespace(
        color=Color.RED,
        box=Box(n, 2),
        queue=collections.deque([n], maxlen=3),
        when=dt.datetime(2024, 7, n, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
        vector=np.arange(n, dtype="f2"),
        mixed=("a", (1, 2))[n - 1],
        pairs={None: 1, n: 2},
        data={"__class__": "text"},
        frame=pd.DataFrame({"a": np.arange(n, dtype="i4")}),
    )
    for n in (1, 2)
]


def write_cells(path: Path) -> None:
    pq.write_table(pa.table({"obj": [pickle.dumps(value) for value in OBJECTS]}), path)


def main() -> None:
    module = ["-m", "arrow_pickle", "classes", __name__, "-o", CLASSES]
    subprocess.run([sys.executable, *map(str, module)], check=True, cwd=Path(__file__).parent)
    with tempfile.TemporaryDirectory() as directory:
        write_cells(source := Path(directory) / "in.parquet")
        flags = ["--pickled", "obj", "--classes", CLASSES, "--save-plan", PLAN, "--overwrite"]
        subprocess.run([sys.argv[1], "unpack", source, UNPACKED, *map(str, flags)], check=True)


if __name__ == "__main__":
    # The classes are pickled as those of an imported module.
    __import__(Path(__file__).stem).main()
