"""The exceptions: one for each kind of the library's errors."""

import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._options import Loss

_MOST_LOSSES_SHOWN = 5


class Error(Exception):
    """Anything that can go wrong, with as much of its position as is known."""

    file: str | None = None
    column: str | None = None
    row: int | None = None
    """From 0: within `file` if there is one, else within the input."""
    path: str | None = None
    """The way from the top of the value to the part at fault, such as `user.tags[0]`."""
    offset: int | None = None
    """The byte within the pickle."""


class MalformedError(Error, ValueError):
    """The input is cut short, damaged or something else."""


class LimitError(Error, ValueError):
    """The input is past one of the `Limits`."""


class MismatchError(Error, TypeError):
    """The input is not of the type that was asked for."""


class UnsupportedError(Error, ValueError):
    """The input cannot be expressed in the output."""


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong."""


class StorageError(Error, OSError):
    """The operating system or the store failed."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file does not exist."""


class BadCellWarning(UserWarning):
    """Cells became null under `on_error="null"`."""

    count: int = 0
    first: Error | None = None


class LossWarning(UserWarning):
    """Unpacking changed or dropped values. What only Python tells apart does not count."""

    losses: "tuple[Loss, ...]" = ()


def warn_of_losses(losses: "tuple[Loss, ...]") -> None:
    if losses:
        shown = [f"{path!r}: {what} ({count})" for path, what, count in losses[:_MOST_LOSSES_SHOWN]]
        if len(losses) > len(shown):
            shown.append(f"and {len(losses) - len(shown)} more")
        warning = LossWarning(f"unpacking lost values: {'; '.join(shown)}")
        warning.losses = losses
        warnings.warn(warning, stacklevel=4)


def warn_of_bad_cells(count: int, first: Error | None) -> None:
    if count:
        cells = "1 bad cell" if count == 1 else f"{count} bad cells"
        warning = BadCellWarning(f"{cells} became null; the first: {first}")
        warning.count, warning.first = count, first
        warnings.warn(warning, stacklevel=4)


def warn_of_passed_over(files: list[str]) -> None:
    if files:
        which = f"{files[0]!r} and {len(files) - 1} more are" if files[1:] else f"{files[0]!r} is"
        advice = "name pickle files by their own path or a glob"
        warnings.warn(
            f"{which} not read, as there are Parquet or Arrow files; {advice}", stacklevel=4
        )
