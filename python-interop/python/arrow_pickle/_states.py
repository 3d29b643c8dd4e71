"""What guards the code that gives a state to an instance of one of the caller's classes."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ._records import Global, Record

# These packages only store the state that a user's class gives them.
_STORING_PACKAGES = {"attr", "builtins", "dataclasses", "pydantic"}


def own_setter(cls: type, named: object) -> Callable[[Any, Any], object]:
    """The state setter that a pickle names, if the `__reduce__` of `cls` refers to it too.

    The caller trusts the class. A pickle alone must not choose a function.
    """
    name = named.name if isinstance(named, Global) else repr(named)
    for function in _functions_of_reduce(cls):
        for module in (function.__module__, "__main__", "__mp_main__"):
            if name == f"{module}.{function.__qualname__}":
                return function
    raise TypeError(
        f"the state of {cls.__qualname__} is set by {name}, which its __reduce__ does not refer"
        " to; only trusted=True calls that"
    )


@functools.lru_cache(maxsize=256)
def _functions_of_reduce(cls: type) -> list[FunctionType]:
    """The functions that `__reduce__` names, also as attributes of a class or a module."""
    found: list[object] = []
    for method in (cls.__reduce_ex__, cls.__reduce__):
        if isinstance(method, FunctionType):
            variables = inspect.getclosurevars(method)
            values = [cls, *variables.nonlocals.values(), *variables.globals.values()]
            owners = [value for value in values if isinstance(value, type | ModuleType)]
            names = method.__code__.co_names
            found += values + [getattr(owner, name, None) for owner in owners for name in names]
    return [value for value in found if isinstance(value, FunctionType)]


def refuse_missing_internals(cls: type, setter: Any, state: object) -> None:
    """Fails if `setter` would take a `Record` for an object of its own package.

    It would build on it, as a `DataFrame` does on its block manager, and leave a broken object.
    """
    module = getattr(getattr(setter, "__objclass__", setter), "__module__", None) or ""
    package = module.partition(".")[0]
    if package in _STORING_PACKAGES:
        return
    for record in _records_in(state):
        if record.class_name.partition(".")[0] == package:
            raise TypeError(
                f"{cls.__qualname__} needs a real {record.class_name:.80} in its state: add that"
                f" to classes, leave {cls.__qualname__} out to get a Record, or pass trusted=True"
            )


def _records_in(state: object) -> Iterator[Record]:
    """The records that builtin containers lead to."""
    pending, seen = [state], set()
    while pending:
        value = pending.pop()
        if isinstance(value, Record):
            yield value
        elif isinstance(value, dict | list | tuple | set | frozenset) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(value)
            if isinstance(value, dict):
                pending.extend(value.values())
