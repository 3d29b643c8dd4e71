"""Safe, fast pickled-object columns for pyarrow, pandas and Ray Data."""

from . import manifest
from ._audit import AuditEntry, AuditReport, audit
from ._errors import (
    BadCellWarning,
    Error,
    InvalidArgumentError,
    LimitError,
    LossWarning,
    MalformedError,
    MismatchError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from ._extension import (
    PickledObjectArray,
    PickledObjectScalar,
    PickledObjectType,
    from_objects,
    register,
)
from ._jobs import extract, infer_plan, inspect, pack, read_batches, read_table, unpack
from ._load import load, load_checkpoint, load_tensors, loads, to_pylist
from ._native import Plan, __version__
from ._options import Limits, Loss, Report
from ._records import Global, Record

__all__ = [
    "AuditEntry",
    "AuditReport",
    "BadCellWarning",
    "Error",
    "Global",
    "InvalidArgumentError",
    "LimitError",
    "Limits",
    "Loss",
    "LossWarning",
    "MalformedError",
    "MismatchError",
    "NotFoundError",
    "PickledObjectArray",
    "PickledObjectScalar",
    "PickledObjectType",
    "Plan",
    "Record",
    "Report",
    "StorageError",
    "UnsupportedError",
    "__version__",
    "audit",
    "extract",
    "from_objects",
    "infer_plan",
    "inspect",
    "load",
    "load_checkpoint",
    "load_tensors",
    "loads",
    "manifest",
    "pack",
    "read_batches",
    "read_table",
    "register",
    "to_pylist",
    "unpack",
]
