"""Polars: `scan` gives a `LazyFrame` of unpacked columns, and the import adds `Expr.pickle`.

No cell becomes a Python object.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from . import _arrow, _jobs, _native
from ._errors import InvalidArgumentError, MismatchError
from ._extension import PickledObjectType
from ._files import Paths
from ._native import Plan
from ._options import Job, Limits, OnError
from ._scan import Scan

__all__ = ["PickleNamespace", "scan"]


def scan(path: Paths, **options: Any) -> pl.LazyFrame:
    """A dataset with its object columns unpacked. `options` are those of `arrow_pickle.read_table`.

    A `LazyFrame` has its types from the start, so without a `plan` this reads the object columns
    once. Each query then reads only the columns that it uses, the rows that its limit needs, and
    the rows that its filters on partitions and other native columns allow.
    """
    whole = Scan.for_engine(_polars_type, path, **options)

    def frames(
        columns: list[str] | None,
        predicate: pl.Expr | None,
        limit: int | None,
        batch_size: int | None,
    ) -> Iterator[pl.DataFrame]:
        # Polars' limit counts the rows before its predicate.
        part, left = _narrowed(whole if limit is None else whole.head(limit), predicate)
        wanted = whole.schema.names if columns is None else columns
        tested = [name for condition in left for name in condition.meta.root_names()]
        for rows in part.read(list(dict.fromkeys([*wanted, *tested]))):
            frame = _frame(rows)
            yield (frame.filter(*left) if left else frame).select(pl.nth(range(len(wanted))))

    schema = _frame(pa.Table.from_batches([], whole.schema)).schema
    return register_io_source(frames, schema=schema)


def _narrowed(whole: Scan, predicate: pl.Expr | None) -> tuple[Scan, list[pl.Expr]]:
    """The rows that the conditions on native columns allow, and the other conditions."""
    if predicate is None:
        return whole, []
    partitions = whole.partitions()
    by_file, by_row, left = [], [], []
    for condition in _conjuncts(predicate):
        names = set(condition.meta.root_names())
        if names and names <= set(partitions.schema.names):
            by_file.append(condition)
        elif names and names <= whole.native.keys():
            by_row.append(condition)
        else:
            left.append(condition)
    if by_file:
        whole = whole.keep_files(_passes(by_file, partitions).to_pylist())
    if by_row:
        columns = {name for condition in by_row for name in condition.meta.root_names()}
        whole = whole.keep_rows(sorted(columns), functools.partial(_passes, by_row))
    return whole, left


def _conjuncts(predicate: pl.Expr) -> Iterator[pl.Expr]:
    """The conditions that `predicate` joins with `&`."""
    pending = [predicate]
    while pending:
        condition = pending.pop()
        operands = condition.meta.pop()
        if len(operands) == 2 and condition.meta.eq(operands[1] & operands[0]):
            pending.extend(operands)
        else:
            yield condition


def _passes(conditions: list[pl.Expr], rows: pa.RecordBatch) -> pa.Array:
    passes = pl.all_horizontal(conditions).fill_null(False).alias("passes")
    return _frame(rows).with_columns(passes)["passes"].rechunk().to_arrow()


def _polars_type(kind: pa.DataType) -> pa.DataType:
    """Polars has no 256-bit decimals, and of the fixed offsets only whole hours."""
    if pa.types.is_decimal256(kind):
        return pa.large_string()
    if pa.types.is_timestamp(kind) and re.fullmatch(r"[+-]\d\d:?(?!00)\d\d", kind.tz or ""):
        return pa.timestamp(kind.unit, "UTC")
    return kind


def _frame(rows: pa.RecordBatch | pa.Table) -> pl.DataFrame:
    return pl.DataFrame(rows)


def _series(column: pa.ChunkedArray) -> pl.Series:
    rows = _arrow.cast(pa.table({"value": column}).to_reader(), _polars_type)
    return _frame(rows.read_all()).to_series()


def _as_enum(texts: pl.Series, dtype: pl.Enum, job: Job) -> pl.Series:
    """Arrow's type for an enum lacks its categories, so the texts are checked against them here."""
    members = texts.cast(dtype, strict=False)
    strays = texts.filter(members.is_null()).drop_nulls()
    if len(strays):
        error = MismatchError(f"the str {strays[0]!r} is not among the categories of the enum")
        if job.on_error == "fail":
            raise error
        job.reporter().add_bad_cells(len(strays), error, True)
    return members


@pl.api.register_expr_namespace("pickle")
class PickleNamespace:
    """`pl.col("obj").pickle`, for an object column or any binary column that holds pickles.

    With `on_error="null"` a bad cell gives null, and a `BadCellWarning` counts them.
    """

    def __init__(self, cells: pl.Expr) -> None:
        self._cells = cells

    def get(
        self, path: str, dtype: Any, *, on_error: OnError = "fail", limits: Limits | None = None
    ) -> pl.Expr:
        """The value at `path`, such as `user.tags[0]`, as `dtype`. A cell that lacks it gives null.

        A value that `dtype` does not hold is a bad cell.
        """
        empty = pl.Series([], dtype=dtype)
        kind = empty.to_arrow().type

        def extract(cells: Any) -> pl.Series:
            found = _jobs.extract(
                cells, path, kind, missing_ok=True, on_error=on_error, limits=limits
            )
            if isinstance(empty.dtype, pl.Enum):
                return _as_enum(_series(found).cast(pl.String), empty.dtype, Job(on_error))
            return _series(found).cast(empty.dtype)

        return self._map(extract)

    def unpack(self, plan: Plan, *, column: str | None = None, **options: Any) -> pl.Expr:
        """The cells as the type that `plan` has for them.

        Args:
            plan: What `arrow_pickle.infer_plan` gives.
            column: The column of the plan, if it has several. The default is the expression's name.
            options: `on_error`, `limits` and the other arguments of `arrow_pickle.unpack`.
        """
        own = _plan_of(plan, column, self._cells.meta.output_name(raise_if_undetermined=False))
        name = json.loads(own.to_json())["columns"][0]["column"][0]

        def unpack(cells: Any) -> pl.Series:
            table = pa.table({name: _native.column(cells, True)[1]})
            return _series(_jobs.unpack(table, plan=own, **options).column(0))

        return self._map(unpack)

    def class_name(
        self, path: str = "", *, on_error: OnError = "fail", limits: Limits | None = None
    ) -> pl.Expr:
        """The module and the name of the class of each value, or of its part at `path`."""
        job = Job(on_error, limits)
        return self._map(lambda cells: _series(_native.access("class", cells, path, job)))

    def json(
        self, path: str = "", *, on_error: OnError = "fail", limits: Limits | None = None
    ) -> pl.Expr:
        """Each value, or its part at `path`, as the text of plain JSON."""
        job = Job(on_error, limits)

        def to_json(cells: Any) -> pl.Series:
            return _series(_native.access("json", cells, path, job).cast(pa.string()))

        return self._map(to_json)

    def _map(self, function: Callable[[Any], pl.Series]) -> pl.Expr:
        # A call on no cells gives the type, and finds a wrong argument before any query runs.
        dtype = function(pa.array([], PickledObjectType())).dtype
        return self._cells.map_batches(function, return_dtype=dtype, is_elementwise=True)


def _plan_of(plan: Plan, column: str | None, default: str | None) -> Plan:
    """The plan of one of the columns of `plan`, as a top-level column."""
    whole = json.loads(plan.to_json())
    types = {".".join(each["column"]): each for each in whole["columns"]}
    if column is None:
        column = next(iter(types)) if len(types) == 1 else default
    if column not in types:
        raise InvalidArgumentError(
            f"the plan has no column {column!r}; pass one of {list(types)} as column="
        )
    whole["columns"] = [types[column] | {"column": [column]}]
    return Plan.from_json(json.dumps(whole))
