"""The pyarrow extension type, with its scalar and its array."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import _arrow, _load, _ray_interop
from ._classes import Classes
from ._dump import dump_all
from ._options import Limits, Names, OnError


class _Base(pa.ExtensionType):  # type: ignore[misc]
    """Holds the place of Ray's class, which can replace only a base that is written in Python."""


class PickledObjectType(_Base):
    """`ray.data.arrow_pickled_object`: one pickle in each cell of a large binary column."""

    __module__ = "arrow_pickle"

    def __init__(self) -> None:
        self._set_storage(pa.large_binary())

    def _set_storage(self, storage_type: pa.DataType) -> None:
        pa.ExtensionType.__init__(self, storage_type, _arrow.EXTENSION_NAME)
        _ray_interop.share_ray()

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Any:
        if storage_type == pa.large_binary():
            return PickledObjectType()
        return _OtherLayoutType(storage_type)

    def __arrow_ext_scalar_class__(self) -> type:
        return PickledObjectScalar

    def __arrow_ext_class__(self) -> type:
        # pyarrow asks this for each array, and not for a schema that is only passed around.
        _ray_interop.follow_driver()
        return PickledObjectArray

    def to_pandas_dtype(self) -> Any:
        from .pandas import PickledObjectDtype

        return PickledObjectDtype()

    def __eq__(self, other: Any) -> bool:
        # Ray's type is equal too, or Ray could not put our blocks and its own together.
        return _arrow.is_object_type(other) and bool(self.storage_type == other.storage_type)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.extension_name, self.storage_type))


class _OtherLayoutType(PickledObjectType):
    """The extension over another binary layout, such as the views that Polars writes."""

    def __init__(self, storage_type: pa.DataType) -> None:
        self._set_storage(storage_type)


class PickledObjectScalar(pa.ExtensionScalar):  # type: ignore[misc]
    """One cell."""

    __module__ = "arrow_pickle"

    def as_py(
        self,
        *,
        classes: Classes = (),
        trusted: bool = False,
        limits: Limits | None = None,
        maps_as_pydicts: str | None = None,
    ) -> Any:
        """Loads the cell, safely unless `trusted`. See `arrow_pickle.to_pylist`."""
        cell = None if self.value is None else self.value.as_py()
        return None if cell is None else _load.loader_within(classes, trusted, limits).loads(cell)


class PickledObjectArray(pa.ExtensionArray):  # type: ignore[misc]
    """An object column."""

    __module__ = "arrow_pickle"

    @staticmethod
    def from_objects(
        objects: Iterable[Any], *, allow: Names = (), trusted: bool = False
    ) -> "PickledObjectArray":
        """See `arrow_pickle.from_objects`."""
        return from_objects(objects, allow=allow, trusted=trusted)

    def to_pylist(
        self,
        *,
        classes: Classes = (),
        trusted: bool = False,
        on_error: OnError = "fail",
        limits: Limits | None = None,
        maps_as_pydicts: str | None = None,
    ) -> list[Any]:
        """Loads the cells, safely unless `trusted`. See `arrow_pickle.to_pylist`."""
        loader = _load.loader_within(classes, trusted, limits)
        return _load.load_cells(loader, self.storage, "", on_error)

    def to_numpy(
        self, zero_copy_only: bool = False, writable: bool = False, **options: Any
    ) -> NDArray[np.object_]:
        """A new array of dtype `object` with one element for each row.

        `options` are those of `to_pylist`. The first two arguments are pyarrow's, and are ignored.
        """
        return np.fromiter(self.to_pylist(**options), object, len(self))


def from_objects(
    objects: Iterable[Any], *, allow: Names = (), trusted: bool = False
) -> PickledObjectArray:
    """Pickles each object with cloudpickle, as Ray does. An ndarray gives a cell for each row.

    `None` becomes a pickle too, not a null. A `Record` is written as the instance that it stood
    for, and a `Global` as its name, if `audit` would pass them.

    Args:
        objects: The values, one for each cell.
        allow: More names that records and globals may use, as `"module.name"` or `"package.*"`.
        trusted: Let them use any name, so that loading with `pickle` runs whatever they ask for.

    Raises:
        UnsupportedError: With the row, and the part that cannot be pickled or is not allowed.
    """
    # As in Ray, rows become Python's own values; but `tolist` would make ints of some times.
    if isinstance(objects, np.ndarray) and objects.dtype.kind not in "mM":
        objects = objects.tolist()
    cells = pa.array(dump_all(enumerate(objects), allow, trusted), pa.large_binary())
    column: PickledObjectArray = PickledObjectType().wrap_array(cells)
    return column


def register() -> None:
    """Makes pyarrow give `PickledObjectType` for the object columns that it reads from now on.

    From then on no table in this process loads with `pickle` unless asked to, even one that Ray
    gives back. Ray may be imported before or after, and its refusal to read object columns holds.
    Once Ray is given a column of this type, its workers are registered too.
    """
    _ray_interop.disarm_ray()
    kind = PickledObjectType()
    with contextlib.suppress(pa.ArrowKeyError):
        pa.unregister_extension_type(_arrow.EXTENSION_NAME)
    pa.register_extension_type(kind)
