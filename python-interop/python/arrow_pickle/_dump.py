"""Objects to pickles, with errors that say which part is at fault."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle
import pyarrow as pa

from . import _incomplete
from ._audit import audit
from ._errors import UnsupportedError
from ._options import Names, flag
from ._record_pickler import PROTOCOL, RecordPickler
from ._records import Record

_DEEPEST_SEARCH = 32


def dump_all(
    rows: Iterable[tuple[int, Any]], allow: Names = (), trusted: bool = False
) -> list[bytes]:
    """A pickle for each value, which comes with the row that an error should name."""
    is_audited = not flag("trusted", trusted)
    cells: list[bytes] = []
    # By row, a pickle of the records and globals alone. The caller's own objects are not judged.
    stand_ins: dict[int, bytes] = {}
    for row, value in rows:
        try:
            cell, found = _dump(value)
            if found and is_audited:
                stand_ins[row] = RecordPickler().dumps(found)
        except MemoryError:
            raise
        except Exception as cause:
            raise _error(row, value, cause) from cause
        cells.append(cell)
    if stand_ins:
        _check_allowed(stand_ins, allow)
    return cells


def may_hold_stand_ins(cell: bytes) -> bool:
    """Whether an ordinary pickle may have a `Record` or a `Global` in it."""
    return b"arrow_pickle" in cell


class _WholePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Refuses the arrays that were not loaded whole."""

    @classmethod
    def dumps(cls, value: Any) -> bytes:
        output = io.BytesIO()
        cls(output, PROTOCOL).dump(value)
        return output.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        _incomplete.refuse_incomplete(obj)
        return super().reducer_override(obj)


def _dump(value: Any) -> tuple[bytes, list[Any]]:
    """The pickle of `value`, and the records and globals that are in it."""
    if _incomplete.any_are_alive():
        cell = _WholePickler.dumps(value)
    else:
        cell = cloudpickle.dumps(value, PROTOCOL)
    if not may_hold_stand_ins(cell):
        return cell, []
    pickler = RecordPickler()
    restored = pickler.dumps(value)
    return (restored if pickler.has_restored else cell), pickler.stand_ins


def _check_allowed(pickles: dict[int, bytes], allow: Names) -> None:
    findings = audit(pa.array(pickles.values(), pa.large_binary()), allow=allow).findings
    if not findings:
        return
    row = list(pickles)[findings[0].row or 0]
    names = list(dict.fromkeys(finding.name for finding in findings))
    remedy = "trusted=True"
    if all(finding.verdict in ("not_allowed", "misused") for finding in findings):
        remedy = f"allow={names!r} or {remedy}"
    error = UnsupportedError(
        f"row {row}: a Record or a Global would become a pickle that uses {names[0]!r}, which is "
        f"not on the allowlist; if you trust the data, call from_objects with {remedy}"
    )
    error.row = row
    raise error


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
    if isinstance(value, defaultdict):
        yield ".default_factory", value.default_factory
    if isinstance(value, Record):
        value = value.attributes
    for key, item in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items():
        if isinstance(key, str):
            yield f".{key}" if key.isidentifier() else f"[{json.dumps(key)}]", item
        else:
            yield f"[{key!r}]", item


def _can_pickle(value: Any) -> bool:
    try:
        _dump(value)
    except Exception:
        return False
    return True
