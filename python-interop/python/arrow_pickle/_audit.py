"""What Python would import and call on loading, without loading."""

import dataclasses
import json
import os

import pyarrow as pa

from . import _native
from ._options import Job, Limits, Names, OnError, names

_COLUMN = "value"
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditEntry:
    """One name under one verdict: how often it was met, and where first."""

    name: str
    """`module.name`, or a short description of anything else."""
    verdict: str
    """Such as `"allowed"`, `"not_allowed"` or `"embedded_class"`; `docs/audit.md` has them all."""
    count: int
    """How many times a load would import it, or else how many times it occurs."""
    calls: int
    file: str | None
    member: str | None
    """The member of the file, if it is an archive."""
    column: str | None
    row: int | None
    """Within the file. `None` beside a column means the column's metadata."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditReport:
    """The outcome of `audit`. It is true only if it is clean, and prints as the command does."""

    clean: bool
    """Whether there are no findings and were no errors."""
    files: int
    pickles: int
    findings: tuple[AuditEntry, ...]
    allowed: tuple[AuditEntry, ...]
    in_definitions: tuple[AuditEntry, ...]
    """The names that only embedded classes and functions use."""
    skipped: tuple[str, ...]
    """The files of a directory that are in no format that holds pickles."""
    error_count: int
    errors: tuple[str, ...]
    """The messages of the first 20 errors."""
    _text: str = dataclasses.field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.clean

    def __str__(self) -> str:
        return self._text


def audit(
    source: object,
    *,
    allow: Names = (),
    pickled: Names = (),
    on_error: OnError = "fail",
    limits: Limits | None = None,
) -> AuditReport:
    """Lists what loading `source` would import and call, and judges it by an allowlist.

    `source` is the path of a dataset, a checkpoint or a pickle; the bytes of a pickle; an Arrow
    table, batch or reader; or a pyarrow array of pickles, which is reported as the column `value`.

    `allow` trusts more names, as `"module.name"` or `"package.*"`. `pickled` names binary columns
    that have lost the extension name. What cannot be read raises an `Error`, as does a file that
    can hold pickles in a format that is not read, such as `.pkl.gz`. With `on_error="null"` these
    are counted in the report, which is then not clean.

    A clean report does not make `pickle.loads` safe.
    """
    untagged = names(pickled)
    if isinstance(source, os.PathLike):
        source = os.fsdecode(source)
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    elif isinstance(source, pa.Array | pa.ChunkedArray):
        if source.type in _BINARY:
            untagged.append(_COLUMN)
        source = pa.table({_COLUMN: source})
    encoded, text = _native.audit(source, names(allow), untagged, Job(on_error, limits))
    report = json.loads(encoded)
    del report["version"]
    for key in ("findings", "allowed", "in_definitions"):
        report[key] = tuple(AuditEntry(**entry) for entry in report[key])
    for key in ("skipped", "errors"):
        report[key] = tuple(report[key])
    return AuditReport(**report, _text=text)
