"""The pandas dtype of an object column: `table.to_pandas()` gives it, and pyarrow takes it back."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import extensions

from ._extension import PickledObjectArray, from_objects
from ._load import to_pylist

__all__ = ["PickledObjectDtype"]


class PickledObjectDtype(extensions.ExtensionDtype):  # type: ignore[misc]
    """Python objects that pyarrow converts to an object column. Its name is `"pickled_object"`."""

    name = "pickled_object"
    type = object
    na_value = None

    @classmethod
    def construct_array_type(cls) -> Any:
        return _Objects

    def __from_arrow__(self, column: Any) -> Any:
        return _Objects(to_pylist(column))


extensions.register_extension_dtype(PickledObjectDtype)


def _object_array(values: Iterable[Any]) -> NDArray[np.object_]:
    """One element for each value, even if the values are sequences of one length."""
    return np.fromiter(values, object)


class _Objects(extensions.ExtensionArray):  # type: ignore[misc]
    dtype = PickledObjectDtype()

    def __init__(self, values: Iterable[Any]) -> None:
        is_ready = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
        self._values = np.asarray(values) if is_ready else _object_array(values)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        return cls(_object_array(scalars))

    @classmethod
    def _from_factorized(cls, values: Any, original: Any) -> Self:
        return cls(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(np.concatenate([part._values for part in to_concat]))

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        if pd.api.types.is_integer(key):
            return self._values[key]
        return type(self)(self._values[pd.api.indexers.check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not pd.api.types.is_integer(key):
            key = pd.api.indexers.check_array_indexer(self, key)
            value = self._per_row(value)
        self._values[key] = value

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        return self._values == self._per_row(other)

    @staticmethod
    def _per_row(value: Any) -> NDArray[np.object_]:
        is_column = isinstance(value, list | np.ndarray | pd.Series | extensions.ExtensionArray)
        return _object_array(value if is_column else [value])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self._values.astype(dtype or object, copy=bool(copy))

    def __arrow_array__(self, type: Any = None) -> PickledObjectArray:
        column = from_objects(self._values)
        result: PickledObjectArray = column
        if hasattr(type, "wrap_array"):
            result = type.wrap_array(column.storage)
        return result

    @property
    def nbytes(self) -> int:
        return self._values.nbytes

    def isna(self) -> NDArray[np.bool_]:
        return np.asarray(pd.isna(self._values))

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        indices = np.asarray(indices, np.intp)
        taken = extensions.take(self._values, indices, allow_fill=allow_fill)
        if allow_fill:
            fill_value = None if fill_value is np.nan else fill_value
            taken[indices < 0] = _object_array([fill_value])
        return type(self)(taken)

    def copy(self) -> Self:
        return type(self)(self._values.copy())
