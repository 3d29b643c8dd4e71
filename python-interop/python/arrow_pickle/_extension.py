"""The pyarrow extension type, with its scalar and its array."""

import contextlib
import inspect
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import _arrow, _load
from ._dump import dump_all
from ._load import Classes
from ._options import Limits, OnError

_RAYS_MODULES = (
    "ray.data._internal.object_extensions.arrow",
    "ray.air.util.object_extensions.arrow",
)


class PickledObjectType(pa.ExtensionType):  # type: ignore[misc]
    """`ray.data.arrow_pickled_object`: one pickle in each cell of a large binary column."""

    __module__ = "arrow_pickle"

    def __init__(self) -> None:
        super().__init__(pa.large_binary(), _arrow.EXTENSION_NAME)

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Any:
        if storage_type == pa.large_binary():
            rays = _rays_type_if_it_asks()
            return cls() if rays is None else rays
        return _OtherLayoutType(storage_type)

    def __arrow_ext_scalar_class__(self) -> type:
        return PickledObjectScalar

    def __arrow_ext_class__(self) -> type:
        return PickledObjectArray

    def to_pandas_dtype(self) -> Any:
        from .pandas import PickledObjectDtype

        return PickledObjectDtype()

    def __hash__(self) -> int:
        return hash((self.extension_name, self.storage_type))


def _rays_type_if_it_asks() -> Any:
    """Ray's own type, if Ray's code is what is deserialising one.

    Ray sends a table's columns by pickle and its schema through pyarrow's registry. It fails if
    the two come out as different classes, and it tells object columns by its own class.
    """
    modules = (sys.modules.get(name) for name in _RAYS_MODULES)
    rays = next(filter(None, (getattr(m, "ArrowPythonObjectType", None) for m in modules)), None)
    frame = inspect.currentframe()
    while frame is not None and rays is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "ray":
            return rays()
        is_this_call = frame.f_code.co_name in (
            "_rays_type_if_it_asks",
            "__arrow_ext_deserialize__",
        )
        frame = frame.f_back if is_this_call or package == "pyarrow" else None
    return None


class _OtherLayoutType(PickledObjectType):
    """The extension over another binary layout, such as the views that Polars writes."""

    def __init__(self, storage_type: pa.DataType) -> None:
        pa.ExtensionType.__init__(self, storage_type, _arrow.EXTENSION_NAME)

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Any:
        return PickledObjectType.__arrow_ext_deserialize__(storage_type, serialized)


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
        return None if cell is None else _load.load_cell(cell, classes, trusted, limits)


class PickledObjectArray(pa.ExtensionArray):  # type: ignore[misc]
    """An object column."""

    __module__ = "arrow_pickle"

    @staticmethod
    def from_objects(objects: Iterable[Any]) -> "PickledObjectArray":
        """See `arrow_pickle.from_objects`."""
        return from_objects(objects)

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
        return _load.load_array(self.storage, classes, trusted, on_error, limits)

    def to_numpy(
        self, zero_copy_only: bool = False, writable: bool = False, **options: Any
    ) -> NDArray[np.object_]:
        """A new array of dtype `object` with one element for each row.

        `options` are those of `to_pylist`. The first two arguments are pyarrow's, and are ignored.
        """
        return np.fromiter(self.to_pylist(**options), object, len(self))


def from_objects(objects: Iterable[Any]) -> PickledObjectArray:
    """Pickles each object with cloudpickle, as Ray does. An ndarray gives a cell for each row.

    `None` becomes a pickle too, not a null.

    Raises:
        UnsupportedError: With the row, and the part of the object that cannot be pickled.
    """
    # As in Ray, rows become Python's own values; but `tolist` would make ints of some times.
    if isinstance(objects, np.ndarray) and objects.dtype.kind not in "mM":
        objects = objects.tolist()
    cells = pa.array(dump_all(objects), pa.large_binary())
    column: PickledObjectArray = PickledObjectType().wrap_array(cells)
    return column


def register() -> None:
    """Makes pyarrow give `PickledObjectType` for the object columns that it reads from now on.

    It replaces Ray's class, which loads unsafely, and Ray leaves it in place if imported later.
    Ray's own code goes on getting Ray's class, and its refusal to read object columns holds.
    """
    with contextlib.suppress(pa.ArrowKeyError):
        pa.unregister_extension_type(_arrow.EXTENSION_NAME)
    pa.register_extension_type(PickledObjectType())
