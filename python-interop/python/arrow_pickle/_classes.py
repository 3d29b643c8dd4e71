"""The names that the pickles of imported classes leave out, taken from the user's own classes."""

import argparse
import collections
import contextlib
import dataclasses
import enum
import importlib
import json
import math
import pathlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ._errors import InvalidArgumentError

Classes: TypeAlias = Iterable[type] | Mapping[str, type]


def by_name(classes: Classes) -> dict[str, type]:
    """The classes under each name that data may have for them."""
    named = dict(classes) if isinstance(classes, Mapping) else {}
    listed = list(named.values() if named else classes)
    for cls in listed:
        if not isinstance(cls, type):
            raise InvalidArgumentError(f"classes holds {cls!r}, which is not a class")
    if named:
        return named
    # cloudpickle leaves out the outer names of a class that it embeds, and what was a script's
    # class when it was written is often a module's when it is read.
    guesses = collections.defaultdict(set)
    for cls in listed:
        assert isinstance(cls, type)
        named[f"{cls.__module__}.{cls.__qualname__}"] = cls
        for module in (cls.__module__, "__main__", "__mp_main__"):
            for name in (cls.__qualname__, cls.__name__):
                guesses[f"{module}.{name}"].add(cls)
    return {name: found.pop() for name, found in guesses.items() if len(found) == 1} | named


def describe(classes: Classes) -> str | None:
    """The JSON that `--classes` takes, or `None` if no class has names to give."""
    entries = {name: entry for name, cls in by_name(classes).items() if (entry := _entry(cls))}
    return _to_json(entries) if entries else None


def _to_json(entries: dict[str, dict[str, Any]]) -> str:
    return json.dumps({"arrow_pickle_classes": 1, "classes": entries}, indent=2) + "\n"


def _entry(cls: type) -> dict[str, Any] | None:
    if issubclass(cls, enum.Enum):
        members = {name: m.value for name, m in cls.__members__.items() if _is_json(m.value)}
        return {"flags" if issubclass(cls, enum.Flag) else "members": members} if members else None
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return {"fields": list(cls._fields)}
    # Only the state that dataclasses itself writes is known to be the fields in order.
    getstate = getattr(cls, "__getstate__", None)
    if dataclasses.is_dataclass(cls) and getattr(getstate, "__module__", "") == "dataclasses":
        return {"fields": [field.name for field in dataclasses.fields(cls)]}
    return None


def _is_json(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_json, value))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def _defined_in(namespace: object, module: str, seen: set[type]) -> Iterator[type]:
    """The classes that a module or a class has from `module` or below it, and those inside."""
    for value in list(vars(namespace).values()):
        if isinstance(value, type) and value not in seen:
            seen.add(value)
            if f"{value.__module__}.".startswith(f"{module}."):
                yield value
                yield from _defined_in(value, module, seen)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m arrow_pickle classes",
        description="Import modules, and write the names of their enums, named tuples and frozen "
        "dataclasses with slots, for `unpack --classes F`.",
    )
    parser.add_argument("modules", nargs="+", metavar="MODULE")
    parser.add_argument("-o", "--output", metavar="F", help="write here, and not to stdout")
    given = parser.parse_args(arguments)
    # As `python -m` does, so that the installed command finds the same modules.
    sys.path.insert(0, "")
    entries = {}
    for name in given.modules:
        try:
            # What a module prints must not get into the JSON.
            with contextlib.redirect_stdout(sys.stderr):
                module = importlib.import_module(name)
        except ImportError as error:
            parser.exit(2, f"error: cannot import {name}: {error}\n")
        for cls in _defined_in(module, name, set()):
            if entry := _entry(cls):
                entries[f"{cls.__module__}.{cls.__qualname__}"] = entry
    if given.output is None:
        sys.stdout.write(_to_json(entries))
    else:
        pathlib.Path(given.output).write_text(_to_json(entries), encoding="utf-8")
    return 0
