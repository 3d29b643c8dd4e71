"""The same jobs in Python, each written as a careful user would write it."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ToArrow = Callable[[list[Any]], Any]


def records(rows: list[Any]) -> Any:
    # With the type given, pyarrow need not infer it from every row.
    return pa.array(rows, pa.array(rows[:100]).type)


def events(rows: list[Any]) -> Any:
    columns = {
        "id": pa.array([row.id for row in rows], pa.int64()),
        "name": pa.array([row.name for row in rows], pa.string()),
        "score": pa.array([row.score for row in rows], pa.float64()),
        "created": pa.array([row.created for row in rows], pa.timestamp("us", "UTC")),
        "key": pa.array([row.key.bytes for row in rows], pa.binary(16)),
        "level": pa.array([row.level.value for row in rows], pa.int64()),
        "shards": pa.array([row.shards for row in rows], pa.list_(pa.int64())),
    }
    return pa.StructArray.from_arrays(columns.values(), list(columns))


def ndarrays(rows: list[Any]) -> Any:
    embeddings = np.concatenate([row["embedding"] for row in rows])
    columns = {
        "embedding": pa.FixedSizeListArray.from_arrays(embeddings, len(rows[0]["embedding"])),
        "tokens": pa.array([row["tokens"] for row in rows], pa.list_(pa.int64())),
    }
    return pa.StructArray.from_arrays(columns.values(), list(columns))


def tensors(rows: list[Any]) -> Any:
    import torch

    return pa.FixedShapeTensorArray.from_numpy_ndarray(torch.stack(rows).numpy())


TO_ARROW: dict[str, ToArrow] = {
    "records": records,
    "dataclass_module": events,
    "dataclass_main": events,
    "ndarrays": ndarrays,
    "tensors": tensors,
}


def cells_of(column: Any) -> list[bytes]:
    """The pickles of a column, whether or not Ray's type is registered."""
    return [
        cell for chunk in column.chunks for cell in getattr(chunk, "storage", chunk).to_pylist()
    ]


def loads(cells: list[bytes]) -> list[Any]:
    return list(map(pickle.loads, cells))


def dumps(objects: list[Any]) -> list[bytes]:
    return [pickle.dumps(item, 5) for item in objects]


def unpack(source: Path, out: Path, to_arrow: ToArrow) -> None:
    table = pq.read_table(source)
    native = to_arrow(loads(cells_of(table["obj"])))
    pq.write_table(pa.table({"id": table["id"], "obj": native}), out)
