"""The pyarrow type, its pandas dtype, and other libraries' Arrow data."""

import copy
import io
import pickle
import subprocess
import sys
import threading
import types

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.data.extensions import ArrowPythonObjectArray, ArrowPythonObjectType

import arrow_pickle as ap

VALUES = [{"a": (1, 2)}, None, [1, 2], 2**70]


def test_type_is_rays_by_name_and_storage_and_can_be_hashed_and_pickled():
    ours, rays = ap.PickledObjectType(), ArrowPythonObjectType()
    assert (ours.extension_name, ours.storage_type) == (rays.extension_name, rays.storage_type)
    assert {ours: 1}[pickle.loads(pickle.dumps(ours))] == 1
    column = copy.deepcopy(ap.from_objects(VALUES))
    assert isinstance(column, ap.PickledObjectArray)
    assert isinstance(column[0], ap.PickledObjectScalar)
    assert column.to_pylist() == VALUES


@pytest.mark.parametrize("objects", [VALUES, [], np.arange(6).reshape(3, 2), np.array(VALUES, "O")])
def test_cells_are_those_that_ray_writes(objects):
    wanted = ArrowPythonObjectArray.from_objects(objects)
    assert ap.from_objects(objects).storage == wanted.storage
    assert ap.PickledObjectArray.from_objects(objects).to_pylist() == wanted.to_pylist()
    assert ap.to_pylist(wanted) == wanted.to_pylist()


def test_from_objects_takes_a_generator_and_keeps_numpy_times():
    assert ap.from_objects(n for n in range(3)).to_pylist() == [0, 1, 2]
    times = np.array([1], "M8[ns]")
    assert repr(ap.from_objects(times).to_pylist()) == repr(list(times))


def test_from_objects_names_what_it_cannot_pickle():
    bad = {"jobs": [1, types.SimpleNamespace(guard=threading.Lock())]}
    with pytest.raises(ap.UnsupportedError, match=r"row 1, at jobs\[1\].guard: .*lock") as caught:
        ap.from_objects([1, bad])
    assert (caught.value.row, caught.value.path) == (1, "jobs[1].guard")


@pytest.mark.parametrize("rows", [[[1, 2], [3, 4]], [np.zeros(2), np.ones(2)], [[1]], []])
def test_to_numpy_has_one_element_for_each_row(rows):
    result = ap.from_objects(rows).to_numpy()
    assert (result.shape, result.dtype) == ((len(rows),), object)
    assert repr(list(result)) == repr(rows)


def test_nulls_slices_and_chunks():
    column = ap.from_objects(VALUES).take([0, None, 2, 3])
    assert column.null_count == 1
    assert [cell.as_py() for cell in column] == VALUES
    assert pa.chunked_array([column[2:], column[:1]]).to_pylist() == [*VALUES[2:], VALUES[0]]
    assert ap.to_pylist(pa.chunked_array([], column.type)) == []


def test_pandas_both_ways():
    frame = pa.table({"n": range(4), "obj": ap.from_objects(VALUES)}).to_pandas()
    assert frame["obj"].dtype == "pickled_object"
    assert frame["obj"].tolist() == VALUES
    assert frame["obj"].isna().tolist() == [False, True, False, False]
    assert "(1, 2)" in str(frame)

    frame.at[1, "obj"] = {5}
    changed = pd.concat([frame[frame["n"] > 1], frame.iloc[:2]]).reindex([3, 2, 1, 9])
    assert changed["obj"].tolist() == [2**70, [1, 2], {5}, None]
    table = pa.Table.from_pandas(changed)
    assert table["obj"].type == ap.PickledObjectType()
    assert table["obj"].to_pylist() == [2**70, [1, 2], {5}, None]

    pairs = pd.Series([[1, 2], [3, 4]]).astype("pickled_object")
    assert pa.array(pairs).to_pylist() == [[1, 2], [3, 4]]


def test_ray_reads_what_pandas_writes():
    frame = pa.table({"obj": ap.from_objects(VALUES)}).to_pandas()
    table = pq.read_table(io.BytesIO(frame.to_parquet()))
    assert table["obj"].type == ArrowPythonObjectType()
    assert table.to_pandas()["obj"].tolist() == VALUES


def test_polars_and_duckdb(tmp_path):
    column = ap.from_objects(VALUES)
    lists = pa.ListArray.from_arrays([0, 4, 4, 4, 4], column)
    pq.write_table(pa.table({"obj": column, "lists": lists}), tmp_path / "a.parquet")
    frame = pl.read_parquet(tmp_path / "a.parquet")
    assert ap.to_pylist(frame["obj"]) == VALUES
    assert ap.to_pylist(frame)[0] == {"obj": VALUES[0], "lists": VALUES}
    relation = duckdb.read_parquet(str(tmp_path / "a.parquet"))
    assert ap.to_pylist(relation.to_arrow_table()["obj"]) == VALUES


def test_what_is_not_arrow_or_holds_no_pickles_is_refused():
    with pytest.raises(ap.MismatchError, match="found list"):
        ap.to_pylist([b"N."])
    with pytest.raises(ap.InvalidArgumentError, match="on_error"):
        ap.to_pylist(ap.from_objects([1]), on_error="skip")


REGISTERS = "import arrow_pickle; arrow_pickle.register(); arrow_pickle.register()"
READS = """
import glob, os, sys, pyarrow as pa, pyarrow.parquet as pq
corpus = sys.argv[1]
table = pq.read_table(glob.glob(f"{corpus}/dataclass_main/*.parquet")[0])
assert table["obj"][0].as_py().class_name == "__main__.Detection"
assert table.to_pandas()["obj"][0].class_name == "__main__.Detection"
(path,) = [p for p in os.scandir(f"{corpus}/via_polars") if p.name != "expected.txt"]
views = pa.ipc.open_file(path.path).read_all()
views.validate(full=True)
assert views["obj"].to_pylist() == arrow_pickle.to_pylist(views["obj"])
"""
GUARD_HOLDS = """
from ray.data._internal.object_extensions.arrow import raise_on_pickle_object_columns
del os.environ["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"]
try:
    raise_on_pickle_object_columns(table)
except ValueError:
    pass
else:
    sys.exit("Ray's guard let the table through")
"""
NO_REGISTRATION = """
import glob, sys, arrow_pickle, pyarrow as pa, pyarrow.parquet as pq
column = pq.read_table(glob.glob(f"{sys.argv[1]}/dataclass_main/*.parquet")[0])["obj"]
assert column.type == pa.large_binary()
assert arrow_pickle.to_pylist(column)[0].class_name == "__main__.Detection"
"""
SCRIPTS = {
    "import alone": [NO_REGISTRATION],
    "never Ray": [REGISTERS, READS, "assert 'ray' not in sys.modules"],
    "Ray before": ["import ray.data", REGISTERS, READS, GUARD_HOLDS],
    "Ray after": [REGISTERS, "import ray.data", READS, GUARD_HOLDS],
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_order_of_imports(corpus, name):
    command = [sys.executable, "-c", "\n".join(SCRIPTS[name]), corpus / "ray"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
