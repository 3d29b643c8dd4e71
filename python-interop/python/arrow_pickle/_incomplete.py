"""Remembers the arrays that a safe load left a part out of, so that none is written without it."""

import pickle
import weakref
from typing import Any

# By the `id` of each such array that is alive, a phrase for what it lacks.
_missing_parts: dict[int, str] = {}


def mark_incomplete(array: Any, part: str) -> None:
    _missing_parts[id(array)] = part
    weakref.finalize(array, _missing_parts.pop, id(array), None)


def any_are_alive() -> bool:
    return bool(_missing_parts)


def refuse_incomplete(value: object) -> None:
    if part := _missing_parts.get(id(value)):
        raise pickle.PicklingError(
            f"it was loaded without {part}; load it with trusted=True, or write its copy() to "
            "accept the loss"
        )
