"""Object columns as native columns in Ray Data, on any number of machines.

No cell is loaded by Python or passes through the driver, and Ray's opt-in variable is not needed.
`arrow_pickle` must be installed on every node.
"""

import copyreg
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import pyarrow as pa
from ray.data.block import BlockMetadata

import ray

from . import _arrow, _jobs, _native, _ray_interop
from ._classes import Classes
from ._errors import Error, InvalidArgumentError, StorageError, warn_of_passed_over
from ._files import Paths, Reading, Source
from ._native import Plan
from ._options import Images, Job, Limits, Mixed, Names, OnError, names

__all__ = ["infer_plan", "read_parquet", "unpack_batch"]

_T = TypeVar("_T")

# After a failure of storage. Ray itself tries again after a worker dies.
_RETRIES = 3
_FEWEST_PARTS = 200
_MOST_FILES_IN_A_PART = 1000


def _reduce_type(kind: pa.DataType) -> tuple[Callable[[bytes], pa.DataType], tuple[bytes]]:
    return _restore_type, (pa.schema([("", kind)]).serialize().to_pybytes(),)


def _restore_type(schema: bytes) -> pa.DataType:
    return pa.ipc.read_schema(pa.py_buffer(schema)).field(0).type


# Ray pickles the types of a block, and pyarrow cannot unpickle those that it has no Python class
# for, such as `arrow.variable_shape_tensor`. Whoever receives one imports this, and can pass it on.
copyreg.pickle(pa.BaseExtensionType, _reduce_type)
_ray_interop.share_ray()


def read_parquet(
    paths: Paths,
    *,
    filesystem: Any = None,
    columns: Names | None = None,
    pickled: Names = (),
    rows: str | None = None,
    file_column: str | None = None,
    plan: Plan | None = None,
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    plain: bool = False,
    on_error: OnError = "fail",
    limits: Limits | None = None,
    override_num_blocks: int | None = None,
    concurrency: int | None = None,
    ray_remote_args: dict[str, Any] | None = None,
    **remote_args: Any,
) -> "ray.data.Dataset":
    """A `Dataset` of what `arrow_pickle.read_table` would give, read by Ray's tasks.

    Before this returns, tasks read the files' schemas and, unless there is a `plan`, summarise
    their cells. `override_num_blocks` and `concurrency` are those of `ray.data.read_parquet`.
    Every task gets the options of `ray.remote` that are in `ray_remote_args` or are given by name,
    such as `num_cpus`, `resources` and `scheduling_strategy`. One given by name counts first.
    """
    source = Source.of(paths, columns, pickled, filesystem).absolute()
    source = source.with_rows(rows, file_column, limits)
    job = Job(on_error, limits, threads=1, is_stream=True).typed(classes, mixed, images, plain)
    named = {name: value for name, value in remote_args.items() if value is not None}
    options = (ray_remote_args or {}) | named
    tasks = _Tasks(options, concurrency)

    files = source.find()
    warn_of_passed_over(files.passed_over())
    parts = _split(files, source.reading, override_num_blocks)
    # The first appearance of each schema is what decides the order of the columns.
    schema = files.merge_schemas(list(dict.fromkeys(tasks.map(_Part.read_schema, parts))))

    summary, sizes = _native.Summary(), []
    survey = functools.partial(_Part.survey, schema=schema, job=None if plan else job)
    for count, stored, seen in tasks.map(survey, parts):
        sizes.append((count, stored))
        summary.merge(seen)
    plan = plan or summary.plan()

    return ray.data.read_datasource(
        _Unpacked(parts, sizes, schema, plan, job),
        override_num_blocks=override_num_blocks,
        concurrency=concurrency,
        **_as_read_arguments(options),
    )


def _as_read_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """Task options for `read_datasource`, which ignores the names that its version lacks."""
    parameters = inspect.signature(ray.data.read_datasource).parameters
    named = {name: value for name, value in options.items() if name in parameters}
    rest = {name: value for name, value in options.items() if name not in parameters}
    return named | {"ray_remote_args": rest or None}


@dataclasses.dataclass(frozen=True)
class _Part:
    """Neighbouring files, which one task takes."""

    root: str
    names: list[str]
    reading: Reading

    def _files(self) -> _native.Files:
        return _native.Files(self.root, self.names, self.reading)

    def read_schema(self) -> bytes:
        return self._files().read_schema()

    def survey(self, schema: bytes, job: Job | None) -> tuple[int, int, bytes]:
        """The rows, the stored bytes and, given a job, the summary of the cells."""
        dataset = self._files().open(schema)
        summary = dataset.summarize(job) if job else _native.Summary()
        return dataset.num_rows(), dataset.num_bytes(), summary.to_bytes()

    def read(self, schema: bytes, plan: Plan, job: Job) -> Iterator[pa.Table]:
        given = 0
        for retries_left in reversed(range(_RETRIES + 1)):
            try:
                read = 0
                for batch in self._files().open(schema).unpack(plan, job):
                    new = batch.slice(min(given - read, batch.num_rows))
                    read, given = read + batch.num_rows, given + new.num_rows
                    if new.num_rows:
                        yield pa.Table.from_batches([new])
                break
            except StorageError:
                if not retries_left:
                    raise
        if not given:
            yield _native.unpacked_schema(schema, plan, job).empty_table()


def _split(files: _native.Files, reading: Reading, wanted: int | None) -> list[_Part]:
    listed, root = files.names(), files.root()
    if wanted is not None and wanted < 1:
        raise InvalidArgumentError(f"override_num_blocks is {wanted}; expected 1 or more")
    if wanted is None:
        cores = int(ray.cluster_resources().get("CPU", 0)) if ray.is_initialized() else 0
        wanted = max(_FEWEST_PARTS, 2 * cores, len(listed) // _MOST_FILES_IN_A_PART)
    count = min(wanted, len(listed))
    bounds = itertools.pairwise(len(listed) * index // count for index in range(count + 1))
    return [_Part(root, listed[start:end], reading) for start, end in bounds]


def _call(function: Callable[[_Part], _T], part: _Part) -> _T:
    return function(part)


class _Tasks:
    def __init__(self, options: dict[str, Any], concurrency: int | None) -> None:
        retries = {"max_retries": _RETRIES, "retry_exceptions": [StorageError]}
        try:
            self._task = ray.remote(**(retries | options))(_call)
        except (TypeError, ValueError) as cause:
            raise InvalidArgumentError(f"Ray refuses the options of the tasks: {cause}") from cause
        self._concurrency = concurrency

    def map(self, function: Callable[[_Part], _T], parts: Sequence[_Part]) -> Iterator[_T]:
        """The results in order. Only those of a window of tasks are held at once."""
        shared = ray.put(function)
        window = self._concurrency or max(8, 4 * int(ray.cluster_resources().get("CPU", 0)))
        started = (self._task.remote(shared, part) for part in parts)
        running = list(itertools.islice(started, window))
        try:
            while running:
                result = ray.get(running.pop(0))
                running += itertools.islice(started, 1)
                yield result
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, Error):
                raise error.cause from None
            raise
        finally:
            for unfinished in running:
                ray.cancel(unfinished)


class _Unpacked(ray.data.Datasource):  # type: ignore[misc]
    def __init__(
        self, parts: list[_Part], sizes: list[tuple[int, int]], schema: bytes, plan: Plan, job: Job
    ) -> None:
        super().__init__()
        self._output = _native.unpacked_schema(schema, plan, job)
        if _arrow.holds_objects(self._output):
            raise InvalidArgumentError("the plan leaves pickles, which Ray's workers could load")
        self._parts, self._sizes = parts, sizes
        self._arguments = (schema, plan, job)

    def get_name(self) -> str:
        return "ArrowPickle"

    def estimate_inmemory_data_size(self) -> int:
        return sum(stored for _, stored in self._sizes)

    def get_read_tasks(self, parallelism: int, *args: Any, **options: Any) -> list[Any]:
        return [
            ray.data.ReadTask(
                functools.partial(part.read, *self._arguments),
                BlockMetadata(num_rows=rows, size_bytes=stored, input_files=None, exec_stats=None),
                schema=self._output,
            )
            for part, (rows, stored) in zip(self._parts, self._sizes, strict=True)
        ]


def unpack_batch(
    batch: pa.Table,
    plan: Plan | None = None,
    *,
    pickled: Names = (),
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    plain: bool = False,
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> pa.Table:
    """Unpacks one batch, for `Dataset.map_batches` with `batch_format="pyarrow"`.

    Pass a `plan` in `fn_kwargs`. Without one, each batch gets the types of its own rows.
    """
    if not isinstance(batch, pa.Table):
        raise InvalidArgumentError('unpack_batch needs map_batches(..., batch_format="pyarrow")')
    return _jobs.unpack(
        batch,
        pickled=pickled,
        plan=plan,
        classes=classes,
        mixed=mixed,
        images=images,
        plain=plain,
        on_error=on_error,
        limits=limits,
    )


def infer_plan(
    dataset: "ray.data.Dataset",
    *,
    pickled: Names = (),
    classes: Classes = (),
    mixed: Mixed = "kinds",
    images: Images = "pixels",
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> Plan:
    """The plan that holds every row of `dataset`, for `unpack_batch`.

    This executes the dataset: twice if a column is pickled in some blocks and native in others.
    """
    job = Job(on_error, limits).typed(classes, mixed, images)
    summarize = functools.partial(_summarize, pickled=names(pickled), job=job)

    def scan(drifting: list[str]) -> tuple[Plan, list[str]]:
        summary, objects, native = _native.Summary(), set(), set()
        results = dataset.map_batches(
            summarize, fn_args=[drifting], batch_size=None, batch_format="pyarrow"
        )
        for result in results.iter_rows():
            summary.merge(result["summary"])
            objects.update(result["objects"])
            native.update(result["native"])
        return summary.plan(), sorted(objects & native)

    plan, drifting = scan([])
    return scan(drifting)[0] if drifting else plan


def _summarize(batch: pa.Table, drifting: list[str], pickled: list[str], job: Job) -> pa.Table:
    """One row: the summary of a block, and which of its columns are pickled and which are not."""
    objects = [f.name for f in batch.schema if f.name in pickled or _arrow.is_object_type(f.type)]
    native = [name for name in batch.column_names if name not in objects]
    if to_pack := [name for name in native if name in drifting]:
        batch = _native.pack(batch, to_pack, job)
    text_lists = pa.list_(pa.string())
    return pa.table(
        {
            "summary": [_native.Summary.of(batch, pickled, job).to_bytes()],
            "objects": pa.array([objects], text_lists),
            "native": pa.array([native], text_lists),
        }
    )
