"""Arguments that several functions take."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Literal, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
OnError: TypeAlias = Literal["fail", "null"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on what one pickle may cost. Input past a bound raises `LimitError`."""

    max_depth: int = 200_000
    """The most levels of nesting in a value."""
    max_nodes: int = 1_000_000_000
    """The most values in one pickle."""
    max_expansion: int = 128 << 20
    """The most bytes that a value may expand to, beyond 64 times its pickle."""
    max_int_digits: int = 100_000
    """The most digits in an integer that is read or written as text."""


def names(given: Names) -> list[str]:
    """One name or several, as a list."""
    return [given] if isinstance(given, str) else list(given)
