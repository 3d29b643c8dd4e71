"""Safe, fast pickled-object columns for pyarrow, pandas and Ray Data."""

from . import manifest
from ._audit import AuditEntry, AuditReport, audit
from ._errors import (
    Error,
    InvalidArgumentError,
    LimitError,
    MalformedError,
    MismatchError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from ._native import __version__
from ._options import Limits

__all__ = [
    "AuditEntry",
    "AuditReport",
    "Error",
    "InvalidArgumentError",
    "LimitError",
    "Limits",
    "MalformedError",
    "MismatchError",
    "NotFoundError",
    "StorageError",
    "UnsupportedError",
    "__version__",
    "audit",
    "manifest",
]
