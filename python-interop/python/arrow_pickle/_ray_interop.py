"""Keeps object columns safe in a process that also uses Ray. It never imports Ray by itself.

Ray has its own class for the same extension name, and that class loads with `pickle`. Registering
ours is not enough: Ray sends a column's class by pickle, past pyarrow's registry, and recognises
object columns with `isinstance`. Ray has no setting for either, so this module wraps its functions.

- `share_ray` makes our class a subclass of Ray's, and has it arrive in other processes as it left.
- `disarm_ray` gives Ray's class our scalars, so that every table in this process loads safely.
  Only Ray's own conversion of a block to rows, numpy or pandas still rebuilds Ray's own objects.

Ray's shuffles and concatenations give any object column Ray's class, in the process that runs them.
So once a registered program has given Ray a column of ours, every message that it sends registers
the process that receives it, and none of them loads a cell with `pickle` any more. Until then, the
workers are left alone.
"""

import functools
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from . import _arrow, _dump, _extension
from ._errors import UnsupportedError
from ._imports import after_import

# The methods by which an extension type decides how its cells load.
_LOADING_METHODS = ("__arrow_ext_scalar_class__", "__arrow_ext_class__", "to_pandas_dtype")

# The attribute by which a `DataContext` tells a worker that its driver is registered.
_REGISTERED_MARK = "_arrow_pickle_is_registered"

_is_registered = False
# Whether Ray has had a column of ours, which any column of Ray's class may then be.
_ray_has_ours = False


@functools.cache
def share_ray() -> None:
    """Lets columns of our type pass through Ray, whenever it is imported."""
    after_import("ray", _wrap_transport)
    after_import("ray", _wrap_messages)
    after_import("ray.data", _derive_from_rays_type)
    after_import("ray.data", _wrap_from_objects)


@functools.cache
def disarm_ray() -> None:
    """Makes Ray's type load safely in this process, whenever it is imported."""
    global _is_registered
    _is_registered = True
    after_import("ray.data", _disarm)
    after_import("ray.data", _mark_contexts)


def follow_driver() -> None:
    """Registers a worker in which a column of ours has appeared, if its driver is registered."""
    context = getattr(sys.modules.get("ray.data.context"), "_default_context", None)
    if not _is_registered and getattr(context, _REGISTERED_MARK, False):
        _guard()


def _guard() -> None:
    """Stops this process from loading any cell with `pickle`."""
    global _ray_has_ours
    _ray_has_ours = True
    if not _is_registered:
        _extension.register()


class _Guard:
    """Calls `_guard` in the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _guard, ()


class _Guarded:
    """Unpickles as `value`, after a `_Guard`."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ((_Guard(), self._value), 1)


def _wrap_messages() -> None:
    """Wraps the method that pickles the arguments and the results of all tasks."""
    from ray._private.serialization import SerializationContext

    serialize = _internal(SerializationContext, "_serialize_to_pickle5")

    @functools.wraps(serialize)
    def serialize_guarded(context: Any, metadata: Any, value: Any) -> Any:
        is_guarded = _is_registered and _ray_has_ours
        return serialize(context, metadata, _Guarded(value) if is_guarded else value)

    SerializationContext._serialize_to_pickle5 = serialize_guarded


def _mark_contexts() -> None:
    """Marks each `DataContext` that is sent. Reading the mark does not need this package."""
    from ray.data import DataContext, context

    _internal(context, "_default_context")
    get_state = DataContext.__getstate__

    def get_marked_state(context: Any) -> Any:
        return {**get_state(context), _REGISTERED_MARK: True}

    DataContext.__getstate__ = get_marked_state


def _internal(owner: Any, name: str) -> Any:
    if not hasattr(owner, name):
        message = f"arrow_pickle cannot keep object columns safe on this Ray, which has no {name}"
        raise UnsupportedError(message)
    return getattr(owner, name)


def _is_ours(kind: pa.DataType) -> bool:
    return isinstance(kind, _extension.PickledObjectType)


def _is_ordered(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def _derive_from_rays_type() -> None:
    from ray.data.extensions import ArrowPythonObjectType

    _extension.PickledObjectType.__bases__ = (ArrowPythonObjectType,)


def _wrap_from_objects() -> None:
    """Has Ray write the records that a function hands back as the instances that they were."""
    from ray.data.extensions import ArrowPythonObjectArray

    rays = ArrowPythonObjectArray.from_objects

    @functools.wraps(rays)
    def from_objects(objects: Iterable[Any]) -> Any:
        listed = objects if hasattr(objects, "__len__") else list(objects)
        column = rays(listed)
        if not any(_dump.may_hold_stand_ins(cell.as_py()) for cell in column.storage):
            return column
        # They came out of pickles, and go back into a column that loads as safely as before.
        return _extension.from_objects(listed, trusted=True)

    ArrowPythonObjectArray.from_objects = staticmethod(from_objects)


def _wrap_transport() -> None:
    """Wraps the two functions with which Ray sends and receives a table."""
    from ray._private import arrow_serialization
    from ray.cloudpickle import CloudPickler

    reduce = _internal(arrow_serialization, "_arrow_table_reduce")
    reconstruct = _internal(arrow_serialization, "_reconstruct_table")
    reduce_by_ipc = _internal(arrow_serialization, "_arrow_table_ipc_reduce")

    @functools.cache
    def sends_ordered_dictionaries() -> bool:
        # Ray 2.51 cannot receive one that it has sent in its usual way.
        ordered = pa.DictionaryArray.from_arrays([0], ["a"], ordered=True)
        try:
            reconstruct(*reduce(pa.table({"": ordered}))[1])
        except pa.ArrowTypeError:
            return False
        return True

    @functools.wraps(reduce)
    def reduce_table(table: pa.Table) -> Any:
        global _ray_has_ours
        has_ours = _arrow.holds_type(table.schema, _is_ours)
        needs_ipc = not sends_ordered_dictionaries() and _arrow.holds_type(
            table.schema, _is_ordered
        )
        if not has_ours and not needs_ipc:
            return reduce(table)
        _ray_has_ours |= has_ours
        bare = _arrow.with_object_type(table, lambda kind: kind.storage_type)
        rebuild, args = reduce_by_ipc(bare) if needs_ipc else reduce(bare)
        restored = (rebuild, args, list(table.schema))
        # The message that this table is in may have been begun without a guard.
        if _is_registered and has_ours:
            restored = (_Guarded(rebuild), args, restored[2])
        return _restore_table, restored

    @functools.wraps(reconstruct)
    def reconstruct_table(columns: list[tuple[Any, pa.DataType]], schema: pa.Schema) -> pa.Table:
        # The schema has come through pyarrow's registry, and the columns have kept their class.
        if _arrow.holds_objects(schema):
            pairs = zip(schema, columns, strict=True)
            schema = pa.schema([f.with_type(kind) for f, (_, kind) in pairs], schema.metadata)
        return reconstruct(columns, schema)

    arrow_serialization._arrow_table_reduce = reduce_table
    arrow_serialization._reconstruct_table = reconstruct_table
    # A Ray that is already running has taken the old function.
    if CloudPickler.dispatch.get(pa.Table) is reduce:
        CloudPickler.dispatch[pa.Table] = reduce_table


def _restore_table(rebuild: Callable[..., pa.Table], args: Any, fields: list[pa.Field]) -> pa.Table:
    # The process that receives a table may send it on.
    share_ray()
    return _arrow.with_fields(rebuild(*args), fields)


def _disarm() -> None:
    from ray.data._internal.arrow_block import ArrowBlockAccessor
    from ray.data.extensions import ArrowPythonObjectType

    unpickling = _unpickling_type(ArrowPythonObjectType)
    for name in _LOADING_METHODS:
        setattr(ArrowPythonObjectType, name, getattr(_extension.PickledObjectType, name))
    for name in ("iter_rows", "to_numpy", "to_pandas"):
        convert = _internal(ArrowBlockAccessor, name)
        setattr(ArrowBlockAccessor, name, _with_rays_objects(convert, unpickling))


def _unpickling_type(rays: Any) -> pa.DataType:
    """An instance of a subclass of Ray's type that goes on loading as that one does now."""
    methods = {name: getattr(rays, name) for name in _LOADING_METHODS}
    return type("UnpicklingType", (rays,), methods)()


def _with_rays_objects(convert: Callable[..., Any], unpickling: pa.DataType) -> Callable[..., Any]:
    """A method of Ray's block accessor that loads the columns of Ray's own type as Ray would."""

    def choose(kind: pa.DataType) -> pa.DataType:
        return kind if _is_ours(kind) else unpickling

    @functools.wraps(convert)
    def converting(block: Any, *args: Any, **options: Any) -> Any:
        table = block.to_block()
        if not _ray_has_ours and _arrow.holds_objects(table.schema):
            block = type(block)(_arrow.with_object_type(table, choose))
        return convert(block, *args, **options)

    return converting
