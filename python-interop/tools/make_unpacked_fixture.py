"""Write tests/data/unpack/unpacked_v1.parquet, with the command of the release that it stands for.

python python-interop/tools/make_unpacked_fixture.py ARROW_PICKLE
"""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FIXTURE = Path(__file__).parents[2] / "tests" / "data" / "unpack" / "unpacked_v1.parquet"
# A class, a field that is renamed, and a ragged tensor: one for each key of field metadata.
OBJECTS = [
    SimpleNamespace(x=1, X=2, t=np.array([[1, 2]], "i1")),
    SimpleNamespace(x=3, X=4, t=np.array([[3], [4]], "i1")),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory) / "in.parquet"
        pq.write_table(pa.table({"obj": [pickle.dumps(value) for value in OBJECTS]}), source)
        flags = ["--pickled", "obj", "--overwrite"]
        subprocess.run([sys.argv[1], "unpack", source, FIXTURE, *flags], check=True)
