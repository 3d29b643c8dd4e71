"""Every case of the corpus unpacks, and each engine reads the objects that Ray was given."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data  # noqa: F401 (It registers the extension types.)

import local_ray
import make_corpus
import unpacking_cases
from unpacking import ENGINES, assert_columns, write_objects

CORPUS = Path(make_corpus.__file__).parent
CASES = sorted(folder.name for folder in (CORPUS / "ray").iterdir())
MAKERS = {**make_corpus.PORTABLE_CASES, **{f.__name__: f for f in make_corpus.CURRENT_CASES}}


def torch_tensors():
    """`make_corpus.torch_tensors`, without torch."""
    base = np.arange(12.0).reshape(3, 4)
    names = "float32 bfloat16 float16 int64 bool uint16 transposed row_view strided_view expanded"
    tensors = [base, base / 4, base / 4, base.astype(int) - 5, base > 6, base.astype(int), base.T]
    tensors += [base[2], base[1:, ::2], np.tile(base[0, :2], (2, 1))]
    others = {"zero_dim": np.array(2.5), "empty": np.zeros((0, 3)), "parameter": np.ones(2)}
    named = {**dict(zip(names.split(), tensors, strict=True)), **others}
    return [{"name": name, "tensor": tensor} for name, tensor in named.items()]


def as_ray_loads(folder):
    rows = []
    for path in folder.rglob("*.parquet"):
        rows += pq.ParquetFile(path).read().to_pylist()
    return sorted(rows, key=lambda row: row["id"])


def originals(case):
    """The rows that Ray was given, in the order of `id`."""
    name = re.sub(r"^ray2_\d+_", "", case)
    if name == "torch_tensors":
        return make_corpus.as_rows(torch_tensors())
    if name == "from_torch":
        features = np.arange(6.0).reshape(3, 2)
        return [{"item": (features[i], np.array(7 + i))} for i in range(3)]
    if name in MAKERS:
        values = MAKERS[name]()
        # That numpy has no `StringDType`, and that Python no slots in a dataclass.
        if case == "ray2_40_numpy_arrays":
            values.pop()
        if case == "ray2_40_classes_module":
            values[9] = type("FrozenSlotted", (), {"__module__": "corpus_models"})()
            vars(values[9]).update(a=2, b="y")
        return make_corpus.as_rows(values)
    if name.startswith("tensors"):
        return make_corpus.tensor_rows()
    if name.startswith("ipc_"):
        rows = make_corpus.tensor_rows()
        return [{**row, "obj": make_corpus.detection(make_corpus.MAIN, row["id"])} for row in rows]
    rows = as_ray_loads(CORPUS / "ray" / ("compression_none" if "via_" in name else name))
    if name == "partitioned":
        places = ["paris", "a b/c=é", None, "007"]
        return [{**r, "year": 2023 + r["id"] // 4, "place": places[r["id"] % 4]} for r in rows]
    return rows


def by_column(rows, schema):
    assert {name for row in rows for name in row} == set(schema.names)
    return {name: [row.get(name) for row in rows] for name in schema.names}


def in_order_of_id(columns):
    ids = columns.get("id")
    order = sorted(range(len(ids)), key=ids.__getitem__) if ids else None
    return (
        {name: [values[i] for i in order] for name, values in columns.items()} if ids else columns
    )


@pytest.fixture(scope="module")
def unpacked(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")

    def unpack(case):
        out = folder / f"{case}.parquet"
        if not out.exists():
            untagged = ["--pickled", "obj"] if case == "via_duckdb" else []
            cli("unpack", CORPUS / "ray" / case, out, *untagged)
        return out

    return unpack


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", CASES)
def test_engine_reads_the_original_objects(unpacked, case, engine):
    path = unpacked(case)
    schema = pq.read_schema(path)
    assert b"ray.data" not in schema.serialize().to_pybytes()
    found = in_order_of_id(ENGINES[engine](path))
    assert_columns(found, schema, by_column(originals(case), schema))


READ_WITH_RAY = """
import pickle, sys
from local_ray import local_ray
import ray

def rows(path):
    try:
        return ray.data.read_parquet(path).take_all()
    except Exception as error:
        return str(error)

with local_ray(), open(sys.argv[1], "wb") as out:
    ray.data.DataContext.get_current().execution_options.preserve_order = True
    pickle.dump({path: rows(path) for path in sys.argv[2:]}, out)
"""
# The copies by older versions of Ray, and the other layouts of the same rows, add nothing here.
RAY_CASES = [
    c for c in CASES if not re.match(r"ray2_\d+_(?!tensors)|compression_|ipc_|via_|map_", c)
]
PICKLED = CORPUS / "ray" / "dataclass_main"


@pytest.fixture(scope="module")
def type_table(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    columns = {name: unpacking_cases.column(name) for name in unpacking_cases.CASES}
    cli("unpack", write_objects(folder / "in.parquet", **columns), folder / "out.parquet")
    return folder / "out.parquet"


@pytest.fixture(scope="module")
def read_by_ray(unpacked, type_table, tmp_path_factory):
    """The rows of each file, from a Ray of its own that is not allowed to load pickles."""
    result = tmp_path_factory.mktemp("ray") / "rows.pickle"
    environment = {**os.environ, "PYTHONPATH": str(Path(local_ray.__file__).parent)}
    del environment["RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR"]
    paths = [PICKLED, type_table, *map(unpacked, RAY_CASES)]
    subprocess.run(
        [sys.executable, "-c", READ_WITH_RAY, result, *paths], env=environment, check=True
    )
    return {Path(path): rows for path, rows in pickle.loads(result.read_bytes()).items()}


def test_ray_refuses_the_input(read_by_ray):
    assert "RAY_DATA_AUTOLOAD_PICKLE_OBJECT_SCALAR" in read_by_ray[PICKLED]


@pytest.mark.parametrize("case", RAY_CASES)
def test_ray_reads_the_original_objects(unpacked, read_by_ray, case):
    rows, schema = read_by_ray[unpacked(case)], pq.read_schema(unpacked(case))
    assert isinstance(rows, list), rows
    found = in_order_of_id(by_column(rows, schema))
    assert_columns(found, schema, by_column(originals(case), schema))


@pytest.mark.parametrize("name", unpacking_cases.CASES)
def test_ray_reads_every_type(type_table, read_by_ray, name):
    rows, schema = read_by_ray[type_table], pq.read_schema(type_table)
    assert isinstance(rows, list), rows
    assert_columns(by_column(rows, schema), schema, {name: unpacking_cases.column(name)})


@pytest.mark.parametrize("path", sorted(CORPUS.glob("torch/*.pt")), ids=lambda path: path.stem)
def test_a_checkpoint_unpacks_to_a_row_per_tensor(cli, tmp_path, path):
    cli("unpack", path, tmp_path / "out.parquet")
    tables = [read(tmp_path / "out.parquet") for read in ENGINES.values()]
    assert all(table == tables[0] for table in tables)
    rows = pa.table(tables[0]).to_pylist()
    assert list(rows[0]) == ["name", "dtype", "shape", "data"]

    found = []
    for row in rows:
        if row["dtype"] in np.sctypeDict:
            array = np.frombuffer(row["data"], row["dtype"]).reshape(row["shape"])
            found.append((row["dtype"], str(array.shape), str(array.tolist())))
    text = path.with_suffix(".expected.txt").read_text()
    described = re.findall(
        r"=\w+\(torch\.(\w+), shape=(\(.*?\)), .*?offset=\d+, (\[.*?\])\)$", text, re.M
    )
    expected = [tensor for tensor in described if tensor[0] in np.sctypeDict]
    assert expected and set(expected) <= set(found)
