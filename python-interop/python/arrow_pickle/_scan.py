"""An open dataset that can be read again and again, whole or in part."""

import contextlib
import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any, Self

import pyarrow as pa

from . import _arrow, _filters, _native
from ._classes import Classes, describe
from ._errors import Error, InvalidArgumentError, warn_of_losses, warn_of_passed_over
from ._files import Paths, Source
from ._filters import Filters
from ._native import Plan
from ._options import Job, Loss, Names

# A result without rows gets its types from this many of the first rows.
_SAMPLE_ROWS = 1024


@dataclasses.dataclass(frozen=True)
class Scan:
    """Some rows and columns of a dataset, and what becomes of them."""

    dataset: _native.Dataset
    plan: Plan | None
    """`None` if object columns come as they are."""
    job: Job
    retype: Callable[[pa.DataType], pa.DataType] | None = None
    """Gives the type in which an engine takes the values of another."""

    @classmethod
    def for_engine(
        cls,
        retype: Callable[[pa.DataType], pa.DataType],
        path: Paths,
        *,
        columns: Names | None = None,
        pickled: Names = (),
        unpack: bool = True,
        plan: Plan | None = None,
        classes: Classes = (),
        filters: Filters = None,
        limit: int | None = None,
        filesystem: Any = None,
        rows: str | None = None,
        file_column: str | None = None,
        **options: Any,
    ) -> "Scan":
        """Takes the arguments of `read_batches`."""
        of_job = {field.name for field in dataclasses.fields(Job)} & options.keys()
        job = Job(
            **{name: options.pop(name) for name in of_job},
            classes=describe(classes),
            is_stream=True,
        )
        source = Source.of(path, columns, pickled, filesystem, **options)
        source = source.with_rows(rows, file_column, job.limits)
        scan = open_input(source, job, unpack, plan, filters, limit)
        if not isinstance(scan, Scan):
            raise InvalidArgumentError("a checkpoint cannot be scanned; use read_table")
        return dataclasses.replace(scan, retype=retype)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self.read().schema

    @functools.cached_property
    def native(self) -> dict[str, pa.Field]:
        """The columns that come as they are stored, so that reading them decodes no cell."""
        given = {field.name: field for field in self.schema}
        stored = [f for f in self.dataset.schema() if f.name in given and f == given[f.name]]
        return {f.name: f for f in stored if not _arrow.holds_objects([f])}

    def read(self, columns: list[str] | None = None) -> pa.RecordBatchReader:
        """The rows, with these of the columns of `schema`."""
        if columns is not None and self.job.keep_pickles:
            # The name of a column of pickles depends on the other columns.
            schema = pa.schema(map(self.schema.field, columns))
            return _arrow.reader(schema, map(lambda rows: rows.select(columns), self.read()))
        dataset = self.dataset if columns is None else self.dataset.select(columns)
        rows = dataset.read() if self.plan is None else dataset.unpack(self.plan, self.job)
        return rows if self.retype is None else _arrow.cast(rows, self.retype)

    def head(self, rows: int) -> Self:
        return dataclasses.replace(self, dataset=self.dataset.head(min(rows, 2**64 - 1)))

    def partitions(self) -> pa.RecordBatch:
        """A row for each file, with its native partition columns."""
        values = self.dataset.partitions()
        return values.select([name for name in values.schema.names if name in self.native])

    def keep_files(self, keep: list[bool]) -> Self:
        return dataclasses.replace(self, dataset=self.dataset.filter_files(keep))

    def keep_rows(
        self,
        columns: list[str],
        passes: Callable[[pa.RecordBatch], pa.Array],
        limit: int | None = None,
    ) -> Self:
        """The rows that pass by their values in `columns`, which are read now, up to `limit`."""
        job = dataclasses.replace(self.job, keep_pickles=False, on_report=None, is_stream=True)
        is_native = all(name in self.native for name in columns)
        tested = dataclasses.replace(self, plan=None if is_native else self.plan, job=job)
        keep, count = [pa.array([], pa.bool_())], 0
        for rows in tested.read(columns):
            keep.append(passes(rows))
            count += keep[-1].true_count
            if limit is not None and count >= limit:
                break
        return dataclasses.replace(self, dataset=self.dataset.filter(pa.concat_arrays(keep)))

    def is_native(self, condition: Any) -> bool:
        """Whether a pyarrow expression needs only native columns."""
        fields = [self.native[name] for name in _filters.mentioned(condition, self.native)]
        return _filters.misfit(condition, fields) is None

    def prune(self, condition: Any) -> Self:
        """Without the files whose partitions rule a pyarrow expression out."""
        names, partitions = _filters.mentioned(condition, self.schema.names), self.partitions()
        schema = pa.schema(map(self.schema.field, names))
        if (why := _filters.misfit(condition, schema)) is not None:
            raise InvalidArgumentError(f"the filter does not fit the columns: {why}")
        keys = [name for name in names if name in partitions.schema.names]
        if not keys:
            return self
        return self.keep_files(
            _filters.files_that_may_pass(condition, partitions.select(keys), schema)
        )

    def where(self, condition: Any, limit: int | None = None) -> Self:
        """The rows that pass a pyarrow expression, or at least the first `limit` of them."""
        usable = self.native if self.is_native(condition) else self.schema.names
        passes = functools.partial(_filters.passes, condition)
        return self.prune(condition).keep_rows(_filters.mentioned(condition, usable), passes, limit)


def open_input(
    source: Source,
    job: Job,
    unpack: bool,
    plan: Plan | None,
    filters: Filters,
    limit: int | None,
) -> "Scan | pa.RecordBatchReader":
    """A scan of a dataset, or the rows of a checkpoint."""
    if not unpack and (plan or job.keep_pickles):
        raise InvalidArgumentError("plan and keep_pickles need unpack=True")
    if limit is not None and not (isinstance(limit, numbers.Integral) and limit >= 0):
        raise InvalidArgumentError(f"limit is {limit!r}; expected a number of rows")
    columns, reading = source.reading.columns, source.reading
    if filters is not None:
        # A filter may need columns that the result has not.
        _filters.expression(filters)
        reading = dataclasses.replace(reading, columns=None)
    whole = _native.open_input(source.paths, reading, job)
    if not isinstance(whole, _native.Dataset):
        if job.keep_pickles or any(given is not None for given in (plan, columns, filters, limit)):
            raise InvalidArgumentError(
                "a checkpoint takes no plan, keep_pickles, columns, filters or limit"
            )
        return whole
    warn_of_passed_over(whole.passed_over())
    if not unpack:
        # There will be no report to tell of them.
        files = whole.damaged_files()
        warn_of_losses(tuple(Loss(file, "damaged file left out", 1) for file in files))
    chosen = whole
    if filters is not None:
        filtered = [name for each in _filters.alternatives(filters) for name, _, _ in each]
        nested = whole.with_nested([*(columns or ()), *_texts(filtered)], job)
        chosen = _filtered(nested, job, unpack, plan, filters, limit)
        if columns is not None or nested.schema().names != whole.schema().names:
            columns = whole.schema().names if columns is None else columns
            whole, chosen = nested.select(columns), chosen.select(columns)
    if limit is not None:
        chosen = chosen.head(min(int(limit), 2**64 - 1))
    if unpack and plan is None and not chosen.num_rows():
        # A bad cell among rows that are not asked for is no error.
        with contextlib.suppress(Error):
            plan = whole.head(_SAMPLE_ROWS).summarize(job).plan()
    return _planned(chosen, job, unpack, plan)


def _texts(names: Iterable[object]) -> list[str]:
    return [name for name in names if isinstance(name, str)]


def _planned(dataset: _native.Dataset, job: Job, unpack: bool, plan: Plan | None) -> Scan:
    if not unpack:
        return Scan(dataset, None, job)
    return Scan(
        dataset, dataset.plan_for(plan, False) if plan else dataset.summarize(job).plan(), job
    )


def _filtered(
    dataset: _native.Dataset,
    job: Job,
    unpack: bool,
    plan: Plan | None,
    filters: Filters,
    limit: int | None,
) -> _native.Dataset:
    """The rows that pass `filters`. As many as can be are ruled out before any cell is decoded."""
    condition, job = _filters.expression(filters), dataclasses.replace(job, keep_pickles=False)
    names = _filters.mentioned(condition, dataset.schema().names)
    # The plan of no rows tells which columns are native.
    blank = dataset.head(0).summarize(job).plan() if unpack else None
    scan = Scan(dataset, blank, job)
    if plan is not None:
        scan = Scan(dataset, dataset.plan_for(plan, True), job)
    if scan.is_native(condition) or all(name in scan.native for name in names):
        return scan.where(condition, limit).dataset
    if (native := _filters.relaxed(filters, scan.native)) is not None:
        scan = scan.where(native)
    if not scan.dataset.num_rows():
        return scan.dataset
    if unpack and plan is None:
        # The rows that are left may lack a field or a type that the filter needs.
        for rows in scan.dataset, dataset:
            plan = rows.select(names).summarize(job).plan()
            scan = Scan(scan.dataset, dataset.plan_for(plan, True), job)
            if _filters.misfit(condition, map(scan.schema.field, names)) is None:
                break
    return scan.where(condition, limit).dataset
