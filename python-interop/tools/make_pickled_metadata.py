"""Writes tests/data/io/pickled_metadata: nested tensor fields as Ray 2.49 to 2.54 describe them."""

import pickle
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

OUT = Path(__file__).parents[2] / "tests/data/io/pickled_metadata"


def extension(name: str, storage: pa.DataType, kind: str, metadata: bytes) -> pa.Field:
    keys = {
        b"ARROW:extension:name": f"ray.data.{kind}".encode(),
        b"ARROW:extension:metadata": metadata,
    }
    return pa.field(name, storage, metadata=keys)


def main() -> None:
    ragged = pa.struct([("data", pa.large_list(pa.int8())), ("shape", pa.list_(pa.int64()))])
    fixed = [
        extension("v2", pa.large_list(pa.int8()), "arrow_tensor_v2", pickle.dumps((2, 300), 5)),
        extension("v1", pa.list_(pa.int8()), "arrow_tensor", pickle.dumps((), 5)),
    ]
    item = extension("item", ragged, "arrow_variable_shaped_tensor", pickle.dumps(2, 5))
    obj = extension("obj", pa.large_binary(), "arrow_pickled_object", b"")
    schema = pa.schema([obj, ("s", pa.struct(fixed)), ("l", pa.list_(item))])
    row = {
        "obj": pickle.dumps(1j, 5),
        "s": {"v2": [1] * 600, "v1": [7]},
        "l": [{"data": [1, 2], "shape": [1, 2]}],
    }
    table = pa.Table.from_pylist([row], schema)
    OUT.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, OUT / "nested.parquet")
    for name, create in [("nested.arrow", pa.ipc.new_file), ("nested.arrows", pa.ipc.new_stream)]:
        with create(OUT / name, schema) as writer:
            writer.write_table(table)


if __name__ == "__main__":
    main()
