"""The virtual array, and the numpy functions that dispatch to it."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import InvalidArgumentError, MismatchError, UnsupportedError
from ._options import Names, names

Chunk: TypeAlias = tuple[str, int, int] | bytes | None
"""`(path, offset, length)`, inline bytes, or `None` if the chunk is missing."""
Lengths: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

# The dtypes that numpy lacks, by the start of their names, and the integers that hold their bits.
_BITS = {"bfloat16": "<u2", "float8_": "|u1", "complex32": "<u4"}


class ManifestArray:
    """An N-dimensional array whose chunks are byte ranges of files, inline bytes, or missing.

    `np.concatenate`, `np.stack`, `np.expand_dims`, `np.broadcast_to` and `np.result_type` take it
    and read no data, nor does `np.full_like`. `np.isnan` and `np.asarray` read it.
    """

    __slots__ = ("_inner",)

    def __init__(
        self,
        dtype: DTypeLike,
        shape: Lengths,
        chunk_shape: Lengths,
        chunks: Iterable[Chunk],
    ) -> None:
        """`chunks` are in C order of the grid. Even at an edge each has the whole chunk shape."""
        code = _code(dtype)
        self._inner = _native.ManifestArray(code, _ints(shape), _ints(chunk_shape), list(chunks))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype, or the unsigned integer that holds the bits of one that numpy lacks."""
        return _dtype(self._inner.dtype)

    @property
    def true_dtype(self) -> str | None:
        """The name of the dtype if numpy lacks it, such as `bfloat16`."""
        return self._inner.dtype if _bits(self._inner.dtype) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._inner.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return tuple(self._inner.chunk_shape)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(self._inner.grid_shape)

    @property
    def dimensions(self) -> tuple[str, ...] | None:
        """The names of the axes, if it has any."""
        dimensions = self._inner.dimensions
        return None if dimensions is None else tuple(dimensions)

    @property
    def transpose_axes(self) -> tuple[int, ...] | None:
        """For data taken with `stored_order`, what `np.transpose` needs to give the original."""
        axes = self._inner.transpose_axes
        return None if axes is None else tuple(axes)

    @property
    def fill_value(self) -> Any:
        """The value set by `with_fill_value`, or `None`."""
        data = self._inner.fill_value
        dtype = self.dtype if self.dtype.names else self.dtype.newbyteorder("<")
        return None if data is None else np.frombuffer(data, dtype)[0]

    def with_fill_value(self, value: object) -> "ManifestArray":
        """Sets what missing chunks read as. Without it they are NaN, NaT or an error.

        xarray masks every element that equals the fill value, missing or not.
        """
        return wrap(self._inner.with_fill_value(_element(value, self.dtype)))

    def with_dimensions(self, dimensions: Names) -> "ManifestArray":
        """Names the axes, for xarray."""
        return wrap(self._inner.with_dimensions(names(dimensions)))

    def chunk(self, index: Lengths) -> Chunk:
        """Where the chunk at `index` in the grid is."""
        return self._inner.chunk(_ints(index))

    def iter_chunks(self) -> Iterator[Chunk]:
        """The chunks, in C order of the grid."""
        return map(self.chunk, np.ndindex(self.grid_shape))

    def read(self) -> NDArray[Any]:
        """Reads the whole array."""
        return _ndarray(self._inner.read(), self.dtype)

    def read_chunk(self, index: Lengths) -> NDArray[Any]:
        """Reads the chunk at `index` in the grid, without the part past the array's edge."""
        return _ndarray(self._inner.read_chunk(_ints(index)), self.dtype)

    def __repr__(self) -> str:
        return (
            f"ManifestArray(dtype={self._inner.dtype}, shape={self.shape}, "
            f"chunk_shape={self.chunk_shape})"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidArgumentError("a virtual array cannot be had without reading it")
        return np.asarray(self.read(), dtype)

    def __array_function__(
        self, function: object, types: Collection[type], args: Any, kwargs: Any
    ) -> Any:
        ours = _FUNCTIONS.get(function)
        known = all(issubclass(kind, ManifestArray | np.ndarray) for kind in types)
        return ours(*args, **kwargs) if ours and known else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        plain_isnan = ufunc is np.isnan and method == "__call__" and not kwargs
        return isnan(self) if plain_isnan else NotImplemented


def wrap(inner: _native.ManifestArray) -> ManifestArray:
    array = object.__new__(ManifestArray)
    array._inner = inner
    return array


def unwrap(array: object) -> _native.ManifestArray:
    if not isinstance(array, ManifestArray):
        raise MismatchError(f"expected a ManifestArray, found {type(array).__name__}")
    return array._inner


def concatenate(arrays: Iterable[ManifestArray], /, axis: int | None = 0) -> ManifestArray:
    """Joins arrays along an axis on which each has whole chunks."""
    if axis is None:
        raise UnsupportedError("a virtual array cannot be flattened: give an axis")
    return wrap(_native.ManifestArray.concatenate(list(map(unwrap, arrays)), axis))


def stack(arrays: Iterable[ManifestArray], axis: int = 0) -> ManifestArray:
    """Joins arrays of one shape along a new axis."""
    return wrap(_native.ManifestArray.stack(list(map(unwrap, arrays)), axis))


def expand_dims(a: ManifestArray, axis: Lengths = 0) -> ManifestArray:
    """Adds an axis of length 1, or several."""
    inner, axes = unwrap(a), _signed(axis)
    rank = a.ndim + len(axes)
    positions = sorted({at % rank for at in axes if -rank <= at < rank})
    if len(positions) != len(axes):
        raise InvalidArgumentError(f"axis {axis} repeats or is out of bounds for rank {rank}")
    for position in positions:
        inner = inner.expand_dims(position)
    return wrap(inner)


def broadcast_to(array: ManifestArray, shape: Lengths) -> ManifestArray:
    """Repeats the array to reach `shape`. An axis that stretches needs chunks of length 1."""
    return wrap(unwrap(array).broadcast_to(_ints(shape)))


def result_type(*arrays_and_dtypes: ManifestArray | NDArray[Any] | DTypeLike) -> np.dtype[Any]:
    """The dtype that all have. Nothing is promoted, since no data is read."""

    def virtual(given: ManifestArray | NDArray[Any] | DTypeLike) -> _native.ManifestArray:
        if not isinstance(given, ManifestArray):
            dtype = given.dtype if isinstance(given, np.ndarray | np.generic) else given
            given = ManifestArray(dtype, 0, 1, [])
        return given._inner

    return _dtype(_native.ManifestArray.result_type(list(map(virtual, arrays_and_dtypes))))


def full_like(a: ManifestArray, fill_value: object, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """An ordinary array of the same shape, and of the same dtype unless one is given."""
    inner = unwrap(a)
    if dtype is None and a.true_dtype:
        return _ndarray(inner.full_like(_element(fill_value, a.dtype)), a.dtype)
    return np.full(a.shape, fill_value, a.dtype if dtype is None else dtype)


def isnan(x: ManifestArray, /) -> NDArray[np.bool_]:
    """Which elements are NaN or NaT. It reads the data, a chunk at a time."""
    return _ndarray(unwrap(x).isnan(), np.dtype(bool))


_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.broadcast_to: broadcast_to,
    np.concatenate: concatenate,
    np.expand_dims: expand_dims,
    np.full_like: full_like,
    np.ndim: lambda a: a.ndim,
    np.result_type: result_type,
    np.shape: lambda a: a.shape,
    np.stack: stack,
}


def _signed(given: Any) -> list[int]:
    return list(map(operator.index, given if np.iterable(given) else [given]))


def _ints(given: Lengths) -> list[int]:
    numbers = _signed(given)
    if not all(0 <= number < 2**63 for number in numbers):
        raise InvalidArgumentError(f"lengths and indices run from 0 to 2**63 - 1, found {numbers}")
    return numbers


def _bits(name: str) -> str | None:
    return next((bits for start, bits in _BITS.items() if name.startswith(start)), None)


def _dtype(name: str) -> np.dtype[Any]:
    """The dtype that the library displays as `name`. That of a record is a literal."""
    dtype: np.dtype[Any] = np.dtype(
        ast.literal_eval(name) if name[0] in "[{" else _bits(name) or name
    )
    return dtype


def _code(dtype: DTypeLike) -> str:
    """The dtype as the library parses it."""
    if _bits(str(dtype)):
        return str(dtype)
    dtype = np.dtype(dtype)
    if dtype.names or dtype.shape:
        raise UnsupportedError(f"arrays of {dtype} can be opened from files, but not put together")
    return dtype.str


def _element(value: object, dtype: np.dtype[Any]) -> tuple[str, bytes]:
    """The code and the bytes of one value that is meant for `dtype`."""
    element = np.asarray(value)
    if element.ndim or element.dtype.hasobject:
        raise InvalidArgumentError(f"{dtype} cannot hold the value {value!r}")
    if dtype.kind in "mM" and element.dtype.kind == dtype.kind and element.astype(dtype) == element:
        element = element.astype(dtype)
    return element.dtype.str, element.tobytes()


def _ndarray(packed: tuple[list[int], bytearray], dtype: np.dtype[Any]) -> NDArray[Any]:
    shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape)
