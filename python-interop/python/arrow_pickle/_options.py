"""Arguments that several functions take."""

import dataclasses
import os
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias

from ._classes import Classes, describe
from ._display import report_html
from ._errors import Error, InvalidArgumentError, warn_of_bad_cells, warn_of_losses

StrPath: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
OnError: TypeAlias = Literal["fail", "null"]
Mixed: TypeAlias = Literal["kinds", "json"]
Images: TypeAlias = Literal["pixels", "png"]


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

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, int) or not 0 <= value < 1 << 64:
                raise InvalidArgumentError(
                    f"{name} is {value!r}; expected an int from 0 to 2**64 - 1"
                )


class Loss(NamedTuple):
    """One kind of loss at one path."""

    path: str
    """The column and the way into it, such as `obj.tags[]`."""
    what: str
    """A short phrase for people."""
    values: int
    """How many values lost it."""


@dataclasses.dataclass(frozen=True)
class Report:
    """What unpacking lost, the gravest first. `str` gives the lines that the command prints."""

    rows: int
    losses: tuple[Loss, ...]
    _text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return report_html(self)


OnReport: TypeAlias = Callable[[Report], object] | None


@dataclasses.dataclass(frozen=True)
class Job:
    """The options of a job, as the native module takes them, and where it reports to."""

    on_error: OnError = "fail"
    limits: Limits | None = None
    keep_pickles: bool = False
    threads: int | None = None
    on_report: OnReport = None
    is_stream: bool = False
    """Whether the caller gets rows before the end, and so must be warned before it."""
    classes: str | None = None
    """What `_classes.describe` gives."""
    mixed: Mixed = "kinds"
    images: Images = "pixels"
    plain: bool = False

    def typed(self, classes: Classes, mixed: Mixed, images: Images, plain: bool = False) -> "Job":
        """This job, with the options that decide the types of its columns."""
        names = describe(classes)
        return dataclasses.replace(self, classes=names, mixed=mixed, images=images, plain=plain)

    def reporter(self) -> "Reporter":
        return Reporter(self)


@dataclasses.dataclass
class Reporter:
    """Gives the warnings and the report of one run of a job.

    A stream may be abandoned, so it warns before the first batch that has each kind of loss at
    each path. Any job warns at its end, unless the last warning already gave the totals.
    """

    job: Job
    bad_cells: int = 0
    first_bad_cell: Error | None = None
    warned_of: dict[str, list[int]] = dataclasses.field(default_factory=dict)

    def give_report(self, rows: int, losses: list[tuple[str, str, int]], text: str) -> None:
        if self.job.on_report is not None:
            self.job.on_report(Report(rows, tuple(map(Loss._make, losses)), text))

    def add_bad_cells(self, count: int, first: Error | None, is_done: bool) -> None:
        self.bad_cells += count
        self.first_bad_cell = self.first_bad_cell or first
        if self.bad_cells and self._is_due("bad cells", [self.bad_cells], is_done):
            warn_of_bad_cells(self.bad_cells, self.first_bad_cell)

    def set_totals(
        self, bad_cells: int, first: Error | None, losses: list[tuple[str, str, int]], is_done: bool
    ) -> None:
        if bad_cells and self._is_due("bad cells", [bad_cells], is_done):
            warn_of_bad_cells(bad_cells, first)
        if self._is_due("losses", [count for _, _, count in losses], is_done):
            warn_of_losses(tuple(map(Loss._make, losses)))

    def _is_due(self, topic: str, counts: list[int], is_done: bool) -> bool:
        """Whether to warn of `counts`, one for each kind of loss. If so, they are remembered."""
        before = self.warned_of.get(topic, [])
        has_new_kind = self.job.is_stream and len(counts) > len(before)
        is_due = sum(counts) > sum(before) if is_done else has_new_kind
        if is_due:
            self.warned_of[topic] = counts
        return is_due


def flag(name: str, given: object) -> bool:
    """An argument that extends trust, which a text such as `"no"` must not do."""
    if not isinstance(given, bool):
        raise InvalidArgumentError(f"{name} is {given!r}; expected True or False")
    return given


def names(given: Names) -> list[str]:
    """One name or several, as a list."""
    return [given] if isinstance(given, str) else list(given)
