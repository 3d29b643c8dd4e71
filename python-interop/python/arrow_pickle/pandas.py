"""The pandas dtype of an object column: `table.to_pandas()` gives it, and pyarrow takes it back.

The column holds Arrow's cells and loads one when it is asked for. A cell that is only moved, by a
filter, a sort, a concat or a merge, is written back byte for byte.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api import extensions

from . import _native
from ._arrow import is_object_type
from ._dump import dump_all
from ._errors import UnsupportedError
from ._extension import PickledObjectType
from ._load import loads, to_pylist
from ._values import noting_substitutes

__all__ = ["PickledObjectDtype"]

# No pickle of None, NaN, NaT or NA is longer, so `isna` need not load the cells that are.
_LONGEST_MISSING = 512
_UNLOADED = object()


class PickledObjectDtype(extensions.ExtensionDtype):  # type: ignore[misc]
    """Python objects that pyarrow converts to an object column. Its name is `"pickled_object"`."""

    name = "pickled_object"
    type = object
    na_value = None

    @classmethod
    def construct_array_type(cls) -> Any:
        return _Objects

    def _get_common_dtype(self, dtypes: list[Any]) -> Self:
        # It holds any value, and as dtype `object` the cells would be gone.
        return self

    def __from_arrow__(self, column: Any) -> Any:
        _, column = _native.column(column, True)
        if not is_object_type(column.type):
            return _Objects(to_pylist(column))
        cells = (cell for chunk in column.chunks for cell in chunk.storage.to_pylist())
        return _Objects(None if cell is None else _Cell(cell) for cell in cells)


extensions.register_extension_dtype(PickledObjectDtype)


class _Cell:
    """A stored pickle and, once it has been asked for, its object."""

    __slots__ = ("pickle", "value", "_fingerprint")

    def __init__(self, pickle: bytes) -> None:
        self.pickle = pickle
        self.value: Any = _UNLOADED

    def remember(self, value: Any) -> None:
        self._fingerprint = _fingerprint(value)
        self.value = value

    def is_intact(self) -> bool:
        """Whether the pickle still is the value: its holder may have changed that in place."""
        return self.value is _UNLOADED or _fingerprint(self.value) == self._fingerprint

    def changed_value(self, row: int) -> Any:
        """The value to write in place of the pickle, unless that would change its other parts."""
        with noting_substitutes() as names:
            loads(self.pickle)
        if not names:
            return self.value
        error = UnsupportedError(
            f"row {row}: the object was changed in place, and its {names[0]} would be written as "
            "the class that it was loaded as; to accept that, assign a copy of the object"
        )
        error.row = row
        raise error

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_intact():
            return _Cell, (self.pickle,)
        return _changed_cell, (self.pickle, self.value)


def _changed_cell(pickle: bytes, value: Any) -> _Cell:
    cell = _Cell(pickle)
    # No hash is -1, so the cell never passes for intact.
    cell.value, cell._fingerprint = value, -1
    return cell


def _fingerprint(value: Any) -> int | None:
    try:
        return hash(cloudpickle.dumps(value))
    except Exception:
        return None


def _object_array(values: Iterable[Any]) -> NDArray[np.object_]:
    """One element for each value, even if the values are sequences of one length."""
    return np.fromiter(values, object)


def _is_unloaded(element: Any) -> bool:
    return type(element) is _Cell and element.value is _UNLOADED


def _loaded(elements: NDArray[np.object_]) -> NDArray[np.object_]:
    """The objects of these elements, in a new array."""
    # The nulls keep each cell in its row, which an error names.
    pickles = [element.pickle if _is_unloaded(element) else None for element in elements]
    if any(pickle is not None for pickle in pickles):
        values = to_pylist(pa.array(pickles, pa.large_binary()))
        for element, value in zip(elements, values, strict=True):
            if _is_unloaded(element):
                element.remember(value)
    return _object_array(e.value if type(e) is _Cell else e for e in elements)


def _elements_of(values: Any) -> NDArray[np.object_]:
    """A new array of the elements of a column. The cells of one of ours stay cells."""
    values = values.array if isinstance(values, pd.Series | pd.Index) else values
    if isinstance(values, _Objects):
        return values._values.copy()
    # Numbers become Python's own, as they do in a column of dtype `object`.
    is_numeric = (
        isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufc"
    )
    return _object_array(values.tolist() if is_numeric else values)


def _array_of(series: pd.Series) -> Any:
    is_extension = isinstance(series.dtype, extensions.ExtensionDtype)
    return series.array if is_extension else series.to_numpy(copy=True)


def _needs_pickling(values: Any) -> bool:
    """Whether the values are more than scalars of one kind, with or without missing ones."""
    present = [value for value in values if not (pd.api.types.is_scalar(value) and pd.isna(value))]
    kind = pd.api.types.infer_dtype(_object_array(present))
    return kind in ("mixed", "mixed-integer", "unknown-array")


class _Objects(extensions.ExtensionArray):  # type: ignore[misc]
    """Each element is a `_Cell`, an object that was assigned, or `None` for a null."""

    dtype = PickledObjectDtype()

    def __init__(self, values: Iterable[Any]) -> None:
        is_ready = isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1
        self._values = np.asarray(values) if is_ready else _object_array(values)

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Any:
        column = cls(_elements_of(scalars))
        # pandas 2 gives no dtype for the results of `combine`, and takes any array back.
        if dtype is None and isinstance(scalars, np.ndarray):
            return column._cast_pointwise_result(column._values)
        return column

    @classmethod
    def _from_scalars(cls, scalars: Any, *, dtype: Any) -> Self:
        """What pandas 2 tries on the results of a function. If it fails, pandas infers a dtype."""
        if not _needs_pickling(scalars):
            raise TypeError("the values have a dtype of their own")
        return cls(_elements_of(scalars))

    def _cast_pointwise_result(self, values: Any) -> Any:
        """The results of a function, as a column of objects would give them.

        Scalars of one kind get the dtype that pandas infers. Other objects stay in this one.
        """
        values = _object_array(values)
        if _needs_pickling(values):
            return self._cells_for(values)
        return _array_of(pd.Series(values, dtype=object).infer_objects())

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        objects = pd.Series(_loaded(self._values), dtype=object)
        mapped = objects.map(mapper, na_action=na_action)
        return self._cast_pointwise_result(mapped) if mapped.dtype == object else _array_of(mapped)

    @classmethod
    def _from_factorized(cls, values: Any, original: Self) -> Self:
        return original._cells_for(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(np.concatenate([part._values for part in to_concat]))

    def _cells_for(self, objects: Iterable[Any]) -> Self:
        """A column of `objects`, in which those that were loaded from this one are cells again."""
        cells = {id(e.value): e for e in self._values[::-1] if type(e) is _Cell}
        return type(self)(cells.get(id(value), value) for value in objects)

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Any]:
        return iter(_loaded(self._values))

    def __getitem__(self, key: Any) -> Any:
        if pd.api.types.is_integer(key):
            return _loaded(self._values[[key]])[0]
        return type(self)(self._values[pd.api.indexers.check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not pd.api.types.is_integer(key):
            key = pd.api.indexers.check_array_indexer(self, key)
            value = self._per_row(value)
        self._values[key] = value

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        return _loaded(self._values) == _loaded(self._per_row(other))

    @staticmethod
    def _per_row(value: Any) -> NDArray[np.object_]:
        is_column = isinstance(value, list | np.ndarray | pd.Series | extensions.ExtensionArray)
        return _elements_of(value if is_column else [value])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return _loaded(self._values).astype(dtype or object, copy=False)

    def __arrow_array__(self, type: Any = None) -> Any:
        pickles: list[bytes | None] = [None] * len(self)
        changed = {}
        for row, element in enumerate(self._values):
            if not isinstance(element, _Cell):
                if element is not None:
                    changed[row] = element
            elif element.is_intact():
                pickles[row] = element.pickle
            else:
                changed[row] = element.changed_value(row)
        for row, pickle in zip(changed, dump_all(changed.items()), strict=True):
            pickles[row] = pickle
        kind = type if is_object_type(type) else PickledObjectType()
        return kind.wrap_array(pa.array(pickles, kind.storage_type))

    @property
    def nbytes(self) -> int:
        return self._values.nbytes + sum(len(e.pickle) for e in self._values if type(e) is _Cell)

    def isna(self) -> NDArray[np.bool_]:
        def is_long(element: Any) -> bool:
            return type(element) is _Cell and len(element.pickle) > _LONGEST_MISSING

        candidates = _object_array(False if is_long(e) else e for e in self._values)
        return np.asarray(pd.isna(_loaded(candidates)))

    def unique(self) -> Self:
        return self._cells_for(pd.unique(_loaded(self._values)))

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        indices = np.asarray(indices, np.intp)
        taken = extensions.take(self._values, indices, allow_fill=allow_fill)
        if allow_fill:
            fill_value = None if fill_value is np.nan else fill_value
            taken[indices < 0] = _object_array([fill_value])
        return type(self)(taken)

    def copy(self) -> Self:
        return type(self)(self._values.copy())
