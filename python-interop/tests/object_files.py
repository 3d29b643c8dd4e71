"""Files with object columns, for tests of the command."""

import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
from ray.data.extensions import ArrowPythonObjectArray, ArrowPythonObjectType

OBJECT = "ray.data.arrow_pickled_object"


def objects(values):
    return ArrowPythonObjectArray.from_objects(values)


def pickles(cells):
    return pa.ExtensionArray.from_storage(ArrowPythonObjectType(), pa.array(cells, "large_binary"))


def write(path, **columns):
    table = pa.table(columns)
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write(table)
    return path


def read(path, name="v"):
    return pa.ipc.open_file(path).read_all()[name].combine_chunks()


def loads(array):
    assert array.type.extension_name == OBJECT
    return [None if cell is None else pickle.loads(cell) for cell in array.storage.to_pylist()]


def strict_rows(text):
    """The rows of JSON Lines that any parser would take."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.split("\n")[:-1]]


def corpus_cells(corpus):
    """Each distinct pickle in a top-level column of the corpus, and the name of its case."""
    cells = {}
    for path in sorted(corpus.glob("ray/**/*.parquet")):
        if not path.parent.name.endswith("_tensors") or "torch" in path.parent.name:
            for column in pq.ParquetFile(path).read().columns:
                if getattr(column.type, "extension_name", None) == OBJECT:
                    found = column.combine_chunks().storage.drop_null().to_pylist()
                    cells.update(dict.fromkeys(found, path.parent.name))
    return cells


def loadable(cells):
    """The objects of the cells that load without torch or another Python."""
    values = {}
    for cell, case in cells.items():
        # Another Python's bytecode may load and then crash this one.
        if b"torch" not in cell and not (case.startswith("ray2_") and b"CodeType" in cell):
            try:
                values[cell] = pickle.loads(cell)
            except Exception:
                assert case.startswith("ray2_"), case
    return values
