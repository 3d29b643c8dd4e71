"""Virtual arrays: the arrays in IPC files and checkpoints as byte ranges, for zarr and xarray."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._manifest_array import (
    Chunk,
    ManifestArray,
    broadcast_to,
    concatenate,
    expand_dims,
    full_like,
    isnan,
    result_type,
    stack,
    unwrap,
    wrap,
)
from ._options import Job, Limits, Names, OnError, StrPath, names

__all__ = [
    "Chunk",
    "ManifestArray",
    "broadcast_to",
    "concatenate",
    "expand_dims",
    "from_kerchunk",
    "full_like",
    "isnan",
    "open",
    "read_kerchunk",
    "result_type",
    "stack",
    "to_kerchunk",
    "write_kerchunk",
]


def open(
    path: StrPath,
    *,
    columns: Names | None = None,
    pickled: Names = (),
    stored_order: bool = False,
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> dict[str, ManifestArray]:
    """Finds the arrays in a file, a directory or a glob, by name.

    A column of uncompressed IPC files gives a chunk for each row, a checkpoint's tensor one chunk,
    and several checkpoints a chunk for each file. `columns` names the columns or tensors to take.
    `stored_order` takes Fortran and permuted arrays transposed, as they are stored. With
    `on_error="null"`, what cannot be a chunk is missing, and a warning says so.
    """
    chosen = None if columns is None else names(columns)
    arrays, skipped, first = _native.manifest_open(
        os.fspath(path), chosen, names(pickled), stored_order, Job(on_error, limits)
    )
    if skipped:
        warnings.warn(f"chunks left out: {skipped}. The first: {first}", stacklevel=2)
    return _by_name(arrays)


def read_kerchunk(path: StrPath) -> dict[str, ManifestArray]:
    """The arrays of a file of Kerchunk references. Their chunks must be uncompressed."""
    return _by_name(_native.read_kerchunk(os.fspath(path)))


def from_kerchunk(references: Mapping[str, Any]) -> dict[str, ManifestArray]:
    """As `read_kerchunk`, from references that are already parsed."""
    return _by_name(_native.from_kerchunk(json.dumps(dict(references))))


def write_kerchunk(
    arrays: Mapping[str, ManifestArray], path: StrPath, *, overwrite: bool = False
) -> None:
    """Writes Kerchunk references to `arrays`, whole or not at all."""
    _native.write_kerchunk(_pairs(arrays), os.fspath(path), overwrite)


def to_kerchunk(arrays: Mapping[str, ManifestArray]) -> dict[str, Any]:
    """Kerchunk references to `arrays`, as `xarray.open_dataset(engine="kerchunk")` takes them."""
    references: dict[str, Any] = json.loads(_native.to_kerchunk(_pairs(arrays)))
    return references


def _by_name(arrays: Iterable[tuple[str, _native.ManifestArray]]) -> dict[str, ManifestArray]:
    return {name: wrap(array) for name, array in arrays}


def _pairs(arrays: Mapping[str, ManifestArray]) -> list[tuple[str, _native.ManifestArray]]:
    return [(name, unwrap(array)) for name, array in arrays.items()]
