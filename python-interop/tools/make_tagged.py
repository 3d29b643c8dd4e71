#!/usr/bin/env python3
"""Write the fixture of version 1 of the tagged form: make_tagged.py COMMAND OUT.

Each line has a pickle from CPython, in hex, and what `cat --tagged` made of it. A later version
of the form gets a file of its own, and this one stays as it is.
"""

import collections
import datetime
import math
import pathlib
import pickle
import subprocess
import sys
import tempfile
import types

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def values() -> list[object]:
    shared: list[object] = [1]
    cycle = (shared, shared)
    shared.append(cycle)
    return [
        None,
        [True, -(2**70), 2.0, "é", "a\ud800", b"\xff", bytearray(b"a")],
        [math.nan, -math.nan, math.inf, -math.inf],
        {"a": (), "$b": {1}, 2: frozenset([3])},
        cycle,
        types.SimpleNamespace(at=datetime.date(2024, 2, 29)),
        [collections.deque([1]), collections.OrderedDict(a=1)],
        np.arange(3, dtype="u1"),
    ]


def main() -> None:
    command, out = sys.argv[1:]
    cells = [pickle.dumps(value, 5) for value in values()]
    with tempfile.TemporaryDirectory() as directory:
        source = pathlib.Path(directory, "cells.parquet")
        pq.write_table(pa.table({"pickle": [cell.hex() for cell in cells], "obj": cells}), source)
        with open(out, "wb") as file:
            subprocess.run(
                [command, "cat", source, "--pickled=obj", "--tagged"], stdout=file, check=True
            )


if __name__ == "__main__":
    main()
