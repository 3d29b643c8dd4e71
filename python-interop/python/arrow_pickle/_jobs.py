"""Reading, unpacking, packing and inspecting. No cell becomes a Python object here."""

import json
import os
from typing import Any

import pyarrow as pa

from . import _arrow, _native
from ._classes import Classes
from ._errors import InvalidArgumentError
from ._extension import PickledObjectType
from ._files import Paths, Source
from ._filters import Filters
from ._native import Plan
from ._options import Images, Job, Limits, Mixed, Names, OnError, OnReport, flag, names
from ._scan import Scan, open_input


def read_table(
    path: Paths,
    *,
    columns: Names | None = None,
    pickled: Names = (),
    unpack: bool = True,
    plan: Plan | None = None,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    plain: bool = False,
    keep_pickles: bool = False,
    on_error: OnError = "fail",
    on_report: OnReport = None,
    limits: Limits | None = None,
    threads: int | None = None,
    filesystem: Any = None,
    filters: Filters = None,
    limit: int | None = None,
    skip_damaged_files: bool = False,
    rows: str | None = None,
    file_column: str | None = None,
) -> pa.Table:
    """Reads a whole dataset, with its object columns unpacked, as `arrow-pickle unpack` does.

    Args:
        path: A file, a directory, a glob, a URL, or a list of them. A checkpoint gives a row for
            each tensor.
        columns: Read only these, in this order. One may be a path into a column, such as
            `det.label`, and then has that name.
        pickled: Untagged binary columns that hold pickles. Name a nested one with dots.
        unpack: If false, object columns come as they are, in `PickledObjectType`.
        plan: The types to unpack to. Without one, a first pass over the files infers them.
        classes: Your enums, named tuples and frozen dataclasses with slots, whose pickles have no
            names. Nothing of them is called.
        mixed: Values that share no type become a struct of `"kinds"`, or `"json"`.
        images: Images become `"pixels"`, or `"png"` files as Hugging Face datasets has them.
        plain: Give only primitives, lists and structs.
        keep_pickles: Follow each unpacked column by its original, named `<name>_pickle`.
        on_error: With `"null"` a bad cell becomes null, and a `BadCellWarning` counts them.
        on_report: Is called at the end with a `Report` of what unpacking lost. A value that is
            changed or dropped gives a `LossWarning` in any case.
        limits: Bounds on what one cell may cost.
        threads: The default is the number of cores.
        filesystem: A pyarrow or fsspec file system in which to look `path` up.
        filters: Read only the rows that pass these, given as for `pyarrow.parquet.read_table`.
        limit: Read only the first so many rows. Types are inferred from the rows that are read.
        skip_damaged_files: Leave out files that are empty or cut short, with a `LossWarning`.
        rows: The path in a pickle's value that has the rows, such as `"data"`. With `""` each file
            is one row.
        file_column: The name of a column to add, with the path of each row's file.
    """
    source = Source.of(path, columns, pickled, filesystem, skip_damaged_files=skip_damaged_files)
    source = source.with_rows(rows, file_column, limits)
    job = Job(on_error, limits, keep_pickles, threads, on_report)
    job = job.typed(classes, mixed, images, plain)
    return _read(open_input(source, job, unpack, plan, filters, limit)).read_all()


def read_batches(
    path: Paths,
    *,
    columns: Names | None = None,
    pickled: Names = (),
    unpack: bool = True,
    plan: Plan | None = None,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    plain: bool = False,
    keep_pickles: bool = False,
    on_error: OnError = "fail",
    on_report: OnReport = None,
    limits: Limits | None = None,
    threads: int | None = None,
    filesystem: Any = None,
    filters: Filters = None,
    limit: int | None = None,
    skip_damaged_files: bool = False,
    rows: str | None = None,
    file_column: str | None = None,
) -> pa.RecordBatchReader:
    """Streams what `read_table` would give, holding a few batches at a time."""
    source = Source.of(path, columns, pickled, filesystem, skip_damaged_files=skip_damaged_files)
    source = source.with_rows(rows, file_column, limits)
    job = Job(on_error, limits, keep_pickles, threads, on_report, is_stream=True)
    job = job.typed(classes, mixed, images, plain)
    return _read(open_input(source, job, unpack, plan, filters, limit))


def _read(opened: "Scan | pa.RecordBatchReader") -> pa.RecordBatchReader:
    return opened.read() if isinstance(opened, Scan) else opened


def infer_plan(
    data: Any,
    *,
    pickled: Names = (),
    extend: Plan | None = None,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    on_error: OnError = "fail",
    limits: Limits | None = None,
    threads: int | None = None,
    filesystem: Any = None,
    rows: str | None = None,
    file_column: str | None = None,
) -> Plan:
    """The plan that holds every row of a dataset, a table or a column. See `read_table`.

    With `extend` it is that plan, widened just as far as these rows need.
    """
    job = Job(on_error, limits, threads=threads).typed(classes, mixed, images)
    if isinstance(data, str | os.PathLike | list | tuple):
        source = Source.of(data, None, pickled, filesystem).with_rows(rows, file_column, limits)
        summary = source.find().open(None).summarize(job)
    else:
        table = _table_of(data, is_pickled=True) if _is_column(data) else _rows_of(data)
        summary = _native.Summary.of(table, names(pickled), job)
    return summary.plan() if extend is None else summary.extend_plan(extend)[0]


def plan_from_json(text: str) -> Plan:
    """What a pickled `Plan` calls."""
    return Plan.from_json(text)


def inspect(
    path: Paths,
    *,
    pickled: Names = (),
    on_error: OnError = "fail",
    limits: Limits | None = None,
    threads: int | None = None,
    filesystem: Any = None,
    rows: str | None = None,
    file_column: str | None = None,
) -> dict[str, Any]:
    """What `arrow-pickle inspect --json` tells of a dataset or a checkpoint."""
    source = Source.of(path, None, pickled, filesystem).with_rows(rows, file_column, limits)
    job = Job(on_error, limits, threads=threads)
    return dict(json.loads(_native.inspect(source.paths, source.reading, job)))


def unpack(
    data: Any,
    *,
    pickled: Names = (),
    plan: Plan | None = None,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    plain: bool = False,
    keep_pickles: bool = False,
    on_error: OnError = "fail",
    on_report: OnReport = None,
    limits: Limits | None = None,
) -> Any:
    """Turns object columns into native columns. See `read_table` for the arguments.

    A table of any library gives a `Table`, and a column gives a `ChunkedArray`. A pyarrow
    `RecordBatchReader` gives another, which streams if there is a `plan`. A pyarrow `Dataset`,
    such as Lance's or Delta's, gives a `Table`, and so does a `Scanner` of it.
    """
    is_stream = isinstance(data, pa.RecordBatchReader)
    job = Job(on_error, limits, keep_pickles, on_report=on_report, is_stream=is_stream)
    job = job.typed(classes, mixed, images, plain)
    if plan is None and _is_dataset(data):
        plan = _native.Summary.of(_rows_of(data), names(pickled), job).plan()
    table = _table_of(data, is_pickled=True) if _is_column(data) else _rows_of(data)
    if plan is None:
        # A stream can be read only once.
        table = table if isinstance(table, pa.Table) else _native.collect(table).read_all()
        plan = _native.Summary.of(table, names(pickled), job).plan()
    return _like(data, _native.unpack(table, names(pickled), plan, job))


def pack(
    data: Any,
    columns: Names | None = None,
    *,
    restore: bool = False,
    plan: Plan | None = None,
    allow: Names = (),
    trusted: bool = False,
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> Any:
    """Turns a native column, or these `columns` of a table, into object columns.

    The result is of the kind that `unpack` would give.

    Args:
        restore: Give unpacked columns back as the objects that they were, by the plan that `unpack`
            stored in a table's fields. Without `columns`, that is every column that has one.
        plan: Restore by this plan: for a bare column, or a table that has lost its metadata.
        allow: What a plan may name beside the audit's allowlist: `"module.name"` or `"package.*"`.
        trusted: Let a plan name anything. Python runs what it names on loading the cells.
    """
    job = Job(on_error, limits, is_stream=isinstance(data, pa.RecordBatchReader))
    if restore or plan is not None:
        table = _table_of(data, is_pickled=False) if _is_column(data) else data
        if _is_column(data) and plan is not None:
            table = table.rename_columns([_only_column(plan)])
        within = None if columns is None else names(columns)
        is_trusted = flag("trusted", trusted)
        return _like(data, _native.restore(table, within, plan, names(allow), is_trusted, job))
    if _is_column(data) != (columns is None):
        raise InvalidArgumentError("name the columns to pack for a table, and only for a table")
    table = _table_of(data, is_pickled=False) if columns is None else data
    chosen = table.column_names if columns is None else names(columns)
    return _like(data, _native.pack(table, chosen, job))


def _only_column(plan: Plan) -> str:
    match json.loads(plan.to_json())["columns"]:
        case [{"column": [name]}]:
            return str(name)
    raise InvalidArgumentError("a bare column needs a plan of one top-level column")


def extract(
    column: Any,
    path: str,
    type: pa.DataType | None = None,
    *,
    missing_ok: bool = False,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    on_error: OnError = "fail",
    on_report: OnReport = None,
    limits: Limits | None = None,
) -> pa.ChunkedArray:
    """Takes one path, such as `user.tags[0]`, out of each cell. A cell that lacks it gives null.

    Without a `type`, it is inferred as in `unpack`. A path that no cell has is an error, which
    suggests near names. Pass `missing_ok=True` for a batch, whose rows may all lack it.
    """
    job = Job(on_error, limits, on_report=on_report if type is not None else None)
    schema = pa.schema([("value", PickledObjectType() if type is None else type)])
    found = _native.extract(column, path, schema, missing_ok, job)
    if type is not None:
        return found
    return unpack(
        found, classes=classes, mixed=mixed, on_error=on_error, on_report=on_report, limits=limits
    )


def _is_column(data: object) -> bool:
    return isinstance(data, pa.Array | pa.ChunkedArray) or hasattr(type(data), "dtype")


def _is_dataset(data: object) -> bool:
    return hasattr(type(data), "scanner")


def _rows_of(data: Any) -> Any:
    """A new scan of a pyarrow dataset or scanner. Any other table exports its own rows."""
    scanner = data.scanner() if _is_dataset(data) else data
    return scanner.to_reader() if hasattr(type(scanner), "projected_schema") else data


def _table_of(data: object, *, is_pickled: bool) -> pa.Table:
    name, column = _native.column(data, is_pickled)
    return pa.table({name or "object": column})


def _like(data: object, rows: pa.RecordBatchReader) -> Any:
    if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        rows = _arrow.with_extensions_of(data.schema, rows)
    elif isinstance(data, pa.Array | pa.ChunkedArray):
        rows = _arrow.with_extensions_of([pa.field("", data.type)], rows)
    if isinstance(data, pa.RecordBatchReader):
        return rows
    table = rows.read_all()
    return table.column(0) if _is_column(data) else table
