"""Objects to pickles, with errors that say which part is at fault."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle

from ._errors import UnsupportedError

_PROTOCOL = 5
_DEEPEST_SEARCH = 32


def dump_all(objects: Iterable[Any]) -> list[bytes]:
    cells: list[bytes] = []
    for value in objects:
        try:
            cells.append(cloudpickle.dumps(value, _PROTOCOL))
        except MemoryError:
            raise
        except Exception as cause:
            raise _error(len(cells), value, cause) from cause
    return cells


def _error(row: int, value: Any, cause: Exception) -> UnsupportedError:
    path, culprit = _find_culprit(value)
    place = f"row {row}, at {path}" if path else f"row {row}"
    kind = f"{type(culprit).__module__}.{type(culprit).__qualname__}"
    error = UnsupportedError(f"{place}: cannot pickle a {kind}: {cause}")
    error.row, error.path = row, path or None
    return error


def _find_culprit(value: Any) -> tuple[str, Any]:
    """The innermost part of `value` that cannot be pickled, and the way to it."""
    path, seen = "", set()
    for _ in range(_DEEPEST_SEARCH):
        seen.add(id(value))
        unseen = ((step, part) for step, part in _parts(value) if id(part) not in seen)
        found = next(((step, part) for step, part in unseen if not _can_pickle(part)), None)
        if found is None:
            break
        path, value = path + found[0], found[1]
    return path.removeprefix("."), value


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
        return
    for key, item in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items():
        if isinstance(key, str):
            yield f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]", item
        else:
            yield f"[{key!r}]", item


def _can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value, _PROTOCOL)
    except Exception:
        return False
    return True
