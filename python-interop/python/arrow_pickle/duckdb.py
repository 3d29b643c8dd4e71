"""DuckDB: `register` adds functions on pickles, and `read` gives a relation of unpacked columns.

No cell becomes a Python object.
"""

import contextlib
import dataclasses
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset

from . import _arrow, _filters, _native
from ._files import Paths
from ._options import Job, Limits, OnError
from ._scan import Scan

__all__ = ["read", "register"]

# Each accessor of the native module, and the SQL type of its answers.
_OF_A_PATH = {
    "int": "BIGINT",
    "float": "DOUBLE",
    "str": "VARCHAR",
    "bool": "BOOLEAN",
    "json": "JSON",
}
_OF_A_CELL = {"class": "VARCHAR", "repr": "VARCHAR"}


def register(
    connection: duckdb.DuckDBPyConnection,
    *,
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> None:
    """Adds SQL functions on any `BLOB` that holds pickles. A second call replaces them.

    `pickle_get_int`, `_float`, `_str`, `_bool` and `_json` take `(blob, path)`, with a path such as
    `'user.tags[0]'`. They give null if the cell lacks the path, or has another type there.
    `pickle_class` and `pickle_repr` take `(blob)`.

    Args:
        connection: Where the functions are added.
        on_error: With `"null"` a bad cell gives null, and a `BadCellWarning` counts them.
        limits: Bounds on what one cell may cost.
    """
    job = Job(on_error, limits)
    # A wrong option shows now, and not in the middle of a query.
    _native.access("class", pa.array([], pa.binary()), "", job)

    def add(name: str, accessor: str, parameters: list[str], returns: str) -> None:
        def of_a_path(cells: pa.ChunkedArray, paths: pa.ChunkedArray) -> pa.ChunkedArray:
            return _native.access(accessor, _as_one(cells), _as_one(paths), job)

        def of_a_cell(cells: pa.ChunkedArray) -> pa.ChunkedArray:
            return _native.access(accessor, cells, "", job)

        with contextlib.suppress(duckdb.InvalidInputException):
            connection.remove_function(name)
        function = of_a_cell if len(parameters) == 1 else of_a_path
        connection.create_function(
            name, function, parameters, returns, type="arrow", null_handling="special"
        )

    for accessor, returns in _OF_A_PATH.items():
        add(f"pickle_get_{accessor}", accessor, ["BLOB", "VARCHAR"], returns)
    for accessor, returns in _OF_A_CELL.items():
        add(f"pickle_{accessor}", accessor, ["BLOB"], returns)


def _as_one(column: pa.ChunkedArray) -> pa.Array:
    # `combine_chunks` copies even a single chunk.
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def read(
    connection: duckdb.DuckDBPyConnection, path: Paths, **options: Any
) -> duckdb.DuckDBPyRelation:
    """A dataset with its object columns unpacked. `options` are those of `arrow_pickle.read_table`.

    A relation has its types from the start, so without a `plan` this reads the object columns once.
    Each query then streams the columns that it uses, from the partitions that its filters allow.
    """
    return connection.from_arrow(_Dataset(Scan.for_engine(_duckdb_type, path, **options)))


def _duckdb_type(kind: pa.DataType) -> pa.DataType:
    """DuckDB has no 256-bit decimals and no 16-bit floats."""
    if pa.types.is_decimal256(kind):
        return pa.large_string()
    return pa.float32() if pa.types.is_float16(kind) else kind


@dataclasses.dataclass(frozen=True)
class _Scanner:
    rows: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.rows


class _Dataset(pyarrow.dataset.InMemoryDataset):  # type: ignore[misc]
    """DuckDB gives its columns and its filters only to the `scanner` of a pyarrow dataset."""

    def __init__(self, whole: Scan) -> None:
        super().__init__([], whole.schema)
        self._whole = whole

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> _Scanner:
        whole = self._whole
        if filter is None:
            return _Scanner(whole.read(columns))
        if whole.is_native(filter):
            return _Scanner(whole.where(filter).read(columns))
        wanted = whole.schema.names if columns is None else columns
        tested = _filters.mentioned(filter, whole.schema.names)

        def passing(rows: pa.RecordBatch) -> pa.RecordBatch:
            return rows.select(wanted).filter(_filters.passes(filter, rows.select(tested)))

        rows = whole.prune(filter).read(list(dict.fromkeys([*wanted, *tested])))
        schema = pa.schema(map(whole.schema.field, wanted))
        return _Scanner(_arrow.reader(schema, map(passing, rows)))
