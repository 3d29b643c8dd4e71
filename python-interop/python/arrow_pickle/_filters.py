"""Row filters in pyarrow's forms. pyarrow evaluates them, so they mean what they mean there."""

import re
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import pyarrow as pa

from ._errors import InvalidArgumentError

Predicate: TypeAlias = tuple[Any, str, Any]
# A `pyarrow.compute.Expression`, a list of predicates, or a list of such lists.
Filters: TypeAlias = Any


def alternatives(filters: Filters) -> list[list[Predicate]]:
    """The lists of predicates of which a row must pass one. An expression has none."""
    if not isinstance(filters, list | tuple):
        return []
    is_flat = any(isinstance(part, str) for first in filters[:1] for part in first)
    return [list(predicates) for predicates in ([filters] if is_flat else filters)]


def expression(filters: Filters) -> Any:
    import pyarrow.parquet as pq

    try:
        condition = pq.filters_to_expression(alternatives(filters) or filters)
    except (TypeError, ValueError, IndexError) as error:
        raise InvalidArgumentError(
            f'filters are not an expression or a list such as [("id", ">", 5)]: {error}'
        ) from error
    if "FieldPath(" in str(condition):
        raise InvalidArgumentError("filters must refer to columns by name, and not by position")
    return condition


def relaxed(filters: Filters, columns: Collection[str]) -> Any:
    """A filter on `columns` alone that passes every row that `filters` pass, if one is known."""

    def is_on_columns(predicate: Predicate) -> bool:
        name = predicate[0]
        return (name[0] if isinstance(name, tuple) else name) in columns

    kept = [list(filter(is_on_columns, predicates)) for predicates in alternatives(filters)]
    return expression(kept) if kept and all(kept) else None


def mentioned(condition: Any, names: Iterable[str]) -> list[str]:
    """All of `names` that `condition` refers to, and any that it has as text."""
    text = str(condition)
    found = [name for name in names if name in text]
    # `obj` is no part of the name `obj.a`.
    return [n for n in found if re.search(rf"(?<![\w.]){re.escape(n)}(?![\w.\[])", text)]


def misfit(condition: Any, fields: Iterable[pa.Field]) -> str | None:
    """Why `condition` cannot filter rows that have these fields, if it cannot."""
    try:
        pa.Table.from_batches([], pa.schema(fields)).filter(condition)
    except pa.ArrowException as error:
        return str(error).splitlines()[0]
    return None


def passes(condition: Any, rows: pa.RecordBatch) -> pa.Array:
    """Whether each row passes. A null does not."""
    from pyarrow import acero

    source = acero.TableSourceNodeOptions(pa.Table.from_batches([rows]))
    steps = [
        acero.Declaration("table_source", source),
        acero.Declaration("project", acero.ProjectNodeOptions([condition])),
    ]
    answers = acero.Declaration.from_sequence(steps).to_table(use_threads=False)
    return answers.column(0).combine_chunks()


def files_that_may_pass(
    condition: Any, partitions: pa.RecordBatch, schema: pa.Schema
) -> list[bool]:
    """For each row of `partitions`, whether a row with those values can pass."""
    from pyarrow import compute, dataset, fs

    def guarantee(row: int) -> Any:
        known = compute.scalar(True)
        for name, values in zip(partitions.schema.names, partitions.columns, strict=True):
            field, value = compute.field(name), values[row]
            known &= field == value if value.is_valid else field.is_null()
        return known

    # pyarrow prunes the files of a dataset without opening them, so these need not exist.
    names = [str(row) for row in range(partitions.num_rows)]
    files = dataset.FileSystemDataset.from_paths(
        names,
        schema=schema,
        format=dataset.IpcFileFormat(),
        filesystem=fs.LocalFileSystem(),
        partitions=[guarantee(row) for row in range(partitions.num_rows)],
    )
    kept = {fragment.path for fragment in files.get_fragments(condition)}
    return [name in kept for name in names]
