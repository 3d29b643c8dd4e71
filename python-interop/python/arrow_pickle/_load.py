"""Python objects from pickles, object columns and checkpoints."""

import contextvars
import json
import os
import pickle
import re
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import _arrow, _native
from ._classes import Classes, by_name
from ._errors import Error, warn_of_bad_cells
from ._files import Source
from ._options import Limits, OnError, StrPath, flag

# pyarrow converts a nested column scalar by scalar, and passes none of our arguments down.
_nested_loader: contextvars.ContextVar[_native.Loader] = contextvars.ContextVar("loader")


def _loader(classes: Classes, trusted: bool, limits: Limits | None) -> _native.Loader:
    unpickle = pickle.loads if flag("trusted", trusted) else None
    return _native.Loader(by_name(classes), limits, unpickle)


def loads(data: bytes, *, classes: Classes = (), limits: Limits | None = None) -> Any:
    """Loads one pickle safely. See `to_pylist`."""
    return _loader(classes, False, limits).loads(data if type(data) is bytes else bytes(data))


def loader_within(classes: Classes, trusted: bool, limits: Limits | None) -> _native.Loader:
    """The loader of the column that is being converted, unless the caller has chosen another."""
    outer = None if classes or trusted or limits else _nested_loader.get(None)
    return outer or _loader(classes, trusted, limits)


def to_pylist(
    data: Any,
    *,
    classes: Classes = (),
    trusted: bool = False,
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> list[Any]:
    """Loads an object column, or the rows of a table, from any library that exports Arrow.

    Builtins, the standard library's values, arrays and images are rebuilt. Other instances become
    `Record`s, and nothing that a pickle names is imported or called.

    Args:
        data: A column, which may be untagged binary or hold object columns inside; or a table.
        classes: Your classes to rebuild, or a mapping from `"module.Name"` in the data to them.
        trusted: Use `pickle.loads`, which runs whatever the data asks for.
        on_error: With `"null"` a bad cell gives `None`, and a `BadCellWarning` counts them.
        limits: Bounds on what one cell may cost.
    """
    loader = _loader(classes, trusted, limits)
    name, column = _native.column(data, True)
    return _load_column(loader, column, name, on_error)


def load_cells(loader: _native.Loader, column: Any, name: str, on_error: OnError) -> list[Any]:
    objects, bad, first = loader.column(column, name, on_error)
    warn_of_bad_cells(bad, first)
    return objects


def _load_column(loader: _native.Loader, column: Any, name: str, on_error: OnError) -> list[Any]:
    if _arrow.is_object_type(column.type):
        return load_cells(loader, column, name, on_error)
    if pa.types.is_struct(column.type) and column.type.num_fields:
        names = [field.name for field in column.type]
        children = [
            _load_column(loader, child, f"{name}.{key}" if name else key, on_error)
            for key, child in zip(names, column.flatten(), strict=True)
        ]
        rows = zip(column.is_valid().to_pylist(), *children, strict=True)
        return [dict(zip(names, row, strict=True)) if valid else None for valid, *row in rows]
    if not _arrow.holds_objects([pa.field(name, column.type)]):
        return list(column.to_pylist())
    token = _nested_loader.set(loader)
    try:
        return _load_nested(column, name, on_error)
    finally:
        _nested_loader.reset(token)


def _load_nested(column: Any, name: str, on_error: OnError) -> list[Any]:
    """The rows of lists or maps that hold objects. A bad cell makes its whole row bad."""
    rows: list[Any] = []
    bad, first = 0, None
    for scalar in column:
        try:
            rows.append(scalar.as_py())
        except Error as error:
            place = f"column {json.dumps(name)}, row {len(rows)}" if name else f"row {len(rows)}"
            cause = re.sub(r"^row \d+", "", str(error)) if error.row is not None else f": {error}"
            error.args, error.column, error.row = (place + cause,), name or None, len(rows)
            if on_error != "null":
                raise
            rows.append(None)
            bad, first = bad + 1, first or error
    warn_of_bad_cells(bad, first)
    return rows


def load(
    path: StrPath, *, classes: Classes = (), limits: Limits | None = None, filesystem: Any = None
) -> Any:
    """A safe `pickle.load`, `pd.read_pickle`, `np.load` and `joblib.load` in one. See `to_pylist`.

    The format and the compression are told by content. An `.npz` file gives a dict, and a torch
    checkpoint what `load_checkpoint` gives. Of pickles end to end it gives the first, and warns.

    Args:
        path: A file or a URL.
        classes: Your classes to rebuild, or a mapping from `"module.Name"` in the data to them.
        limits: Bounds on what the file may cost.
        filesystem: A pyarrow or fsspec file system in which to look `path` up.
    """
    source = Source.of(os.fspath(path), None, (), filesystem)
    return _loader(classes, False, limits).file(source.paths[0], source.reading)


def load_checkpoint(path: StrPath, *, classes: Classes = (), limits: Limits | None = None) -> Any:
    """Loads what `torch.save` wrote, safely and without torch. Tensors become numpy arrays.

    bfloat16 and float8, which numpy lacks, become float32 with the same values.
    """
    source = Source.of(os.fspath(path), None, (), None)
    return _loader(classes, False, limits).checkpoint(source.paths[0], source.reading)


def load_tensors(path: StrPath, *, limits: Limits | None = None) -> dict[str, NDArray[np.generic]]:
    """Loads every tensor of a checkpoint, under the name that `state_dict()` would give it."""
    source = Source.of(os.fspath(path), None, (), None)
    return _loader((), False, limits).tensors(source.paths[0], source.reading)
