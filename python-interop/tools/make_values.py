#!/usr/bin/env python3
"""Write tests/data/values.parquet: pickles of value_models.py, and what each of them means.

    make_values.py OUT PYTHON...

Each PYTHON needs attrs, cloudpickle, numpy, pandas, Pillow, pydantic, pytz and python-dateutil,
and uses Ray's cloudpickle too if it has Ray, which is never started. The column `writer` records
the versions. A pickle that an earlier writer made too is kept once.

The Python that runs this needs the same and pyarrow. It adds the pickles of value_mutants.py,
whose `writer` is "mutant". One that Python cannot load has the meaning of its original.
"""

import collections
import contextlib
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import importlib
import json
import os
import pathlib
import pickle
import struct
import subprocess
import sys
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

from value_mutants import mutants

HERE = pathlib.Path(__file__).resolve().parent
MUTATED = (
    "datetime naive, datetime fixed, datetime fold, datetime pytz utc, datetime pytz fixed, "
    "datetime pytz winter, datetime dateutil utc, datetime dateutil fixed, date, time fixed, "
    "timedelta, Timestamp, Timestamp offset, Timedelta, NaT, decimal -12.3400, uuid, fraction, "
    "complex, path, deque, xy OrderedDict, xy defaultdict, xy Counter, xy UserDict, UserList, "
    "UserString, vector, objects, masked, scalar i2, scalar M8[D], scalar U2, image P"
).split(", ")


@dataclasses.dataclass
class Meaning:
    """Describes an object in JSON, as far as a pickle of it can tell."""

    protocol: int
    embedded: bool

    def of(self, value: Any) -> Any:
        if value is None or type(value) in (bool, str):
            return value
        if type(value) is collections.UserString:
            return value.data if type(value.data) is str else None
        return self.scalar(value) or self.array(value) or self.container(value)

    def scalar(self, value: Any) -> Any:
        cls = type(value)
        if cls.__name__ in ("NaTType", "NAType"):
            return ["missing", cls.__name__.removesuffix("Type")]
        if isinstance(value, (dt.datetime, dt.time)):
            zone = getattr(value.tzinfo, "key", getattr(value.tzinfo, "zone", None))
            # Protocols before 4 have no place for the fold, but pandas stores the instant.
            if self.protocol < 4 and cls in (dt.datetime, dt.time):
                value = value.replace(fold=0)
            return ["clock", value.isoformat(), zone if "/" in (zone or "") else None, value.fold]
        if isinstance(value, dt.timedelta):
            micros = (value.days * 86400 + value.seconds) * 10**6 + value.microseconds
            return ["timedelta", str(micros * 1000 + getattr(value, "nanoseconds", 0))]
        if isinstance(value, pathlib.PurePath):
            return [cls.__name__, str(value)]
        if cls in (int, dt.date, decimal.Decimal, fractions.Fraction, uuid.UUID):
            return [cls.__name__, str(value)]
        if cls is float:
            return ["float", struct.pack(">d", value).hex()]
        if cls is complex:
            return ["complex", self.of(value.real), self.of(value.imag)]
        if cls in (bytes, bytearray):
            return ["bytes", value.hex()]
        return None

    def array(self, value: Any) -> Any:
        import numpy as np
        from PIL import Image

        if isinstance(value, Image.Image):
            return [
                "image",
                value.mode,
                value.size,
                value.tobytes().hex(),
                value.getpalette() or [],
            ]
        if not isinstance(value, (np.ndarray, np.generic)):
            return None
        data = np.asarray(value)
        if data.dtype.hasobject:
            return ["objects", data.shape, [self.of(item) for item in data.flat]]
        mask = value.mask.tobytes().hex() if isinstance(value, np.ma.MaskedArray) else None
        kind = "scalar" if isinstance(value, np.generic) else "array"
        data = data if data.dtype.names else data.astype(data.dtype.newbyteorder("<"))
        dtype = data.dtype.names or data.dtype.str
        return [kind, dtype, data.shape, data.tobytes().hex(), mask]

    def container(self, value: Any) -> Any:
        cls = type(value)
        if cls in (list, tuple, set, frozenset, collections.deque, collections.UserList):
            return [cls.__name__.lower(), [self.of(item) for item in value]]
        if cls.__name__ in ("dict", "OrderedDict", "defaultdict", "Counter", "UserDict"):
            return [cls.__name__.lower(), [[self.of(k), self.of(v)] for k, v in value.items()]]
        # cloudpickle keeps the qualified name of an enum only.
        name = f"{cls.__module__}.{cls.__name__ if self.embedded else cls.__qualname__}"
        if isinstance(value, enum.Enum) and self.embedded:
            label: Any = value.name
            # cloudpickle keeps the members that iteration gives, which leaves out combinations.
            if isinstance(value, enum.Flag) and value not in list(type(value)):
                label = "|".join(str(flag.name) for flag in cls if flag in value) or None
            return ["enum", name, label, self.of(value.value)]
        return ["instance", name, {k: self.of(v) for k, v in self.fields(value).items()}]

    def fields(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        if isinstance(value, enum.Enum):
            return {"__args__": (value.value,)}
        if cls is range:
            return {"__args__": (value.start, value.stop, value.step)}
        if hasattr(value, "model_extra"):
            return {**dict(value), **value.__pydantic_private__}
        slots = [name for base in cls.__mro__ for name in vars(base).get("__slots__", ())]
        found = {s: getattr(value, s) for s in slots if s[:2] != "__" and hasattr(value, s)}
        if found and cls.__name__.startswith("Frozen") and not self.embedded:
            return {"__state__": list(dataclasses.astuple(value))}
        found.update(getattr(value, "__dict__", {}))
        if hasattr(value, "_fields"):
            found.update(value._asdict() if self.embedded else {"__args__": tuple(value)})
        elif isinstance(value, tuple):
            found["__args__"] = tuple(value) if self.protocol < 2 else (tuple(value),)
        elif isinstance(value, BaseException):
            found["__args__"] = value.args
        elif isinstance(value, set):
            found["__args__"] = (list(value),)
        elif isinstance(value, (list, dict)) and value:
            found["__items__"] = cls.__mro__[-2](value)
        elif isinstance(value, (str, int, float, bytes)):
            found["__args__"] = (cls.__mro__[-2](value),)
        return found


def anonymous(cell: bytes) -> bytes:
    """Blanks the folders in embedded bytecode. The length stays, so the pickle stays valid."""
    for folder in (sys.prefix, sys.base_prefix, str(HERE)):
        cell = cell.replace(folder.encode(), b"/".ljust(len(folder), b"_"))
    return cell


def rows() -> Iterator[dict[str, Any]]:
    """Everything that this interpreter can write."""
    models = importlib.import_module("value_models")
    script: dict[str, Any] = {"__name__": "__main__"}
    exec(compile((HERE / "value_models.py").read_text(), "script.py", "exec"), script)
    common = models.common()
    picklers = [pickle, importlib.import_module("cloudpickle")]
    with contextlib.suppress(ImportError):
        picklers.append(importlib.import_module("ray.cloudpickle"))
    versions = f"numpy {models.np.__version__}, pandas {models.pd.__version__}"
    for pickler in picklers:
        embedded = pickler is not pickle
        classes = script["classes"]() if embedded else models.classes()
        for name, value in {**common, **classes}.items():
            for protocol in range(6):
                try:
                    cell = pickler.dumps(value, protocol)
                except TypeError as error:
                    # Python refuses slots without `__getstate__` before protocol 2.
                    if protocol < 2 and "__slots__" in str(error):
                        continue
                    raise
                meaning = Meaning(protocol, embedded and name in classes)
                yield {
                    "name": name,
                    "writer": f"{pickler.__name__}, Python {sys.version.split()[0]}, {versions}",
                    "protocol": protocol,
                    "meaning": json.dumps(meaning.of(value)),
                    "pickle": anonymous(cell).hex(),
                }


def loaded_meaning(cell: bytes, apart: bool) -> str:
    """What Python loads, or nothing. `apart` forks first, since a bad state can crash numpy."""
    if not apart:
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return json.dumps(Meaning(5, False).of(pickle.loads(cell)))
        return ""
    source, sink = os.pipe()
    child = os.fork()
    if not child:
        os.close(2)
        os.write(sink, loaded_meaning(cell, False).encode())
        os._exit(0)
    os.close(sink)
    with open(source) as pipe:
        meaning = pipe.read()
    os.waitpid(child, 0)
    return meaning


def mutant_rows() -> Iterator[dict[str, Any]]:
    models = importlib.import_module("value_models")
    values, arrays = models.common(), models.arrays()
    for name in MUTATED:
        original = json.dumps(Meaning(5, False).of(values[name]))
        for cell in mutants(values[name]):
            meaning = loaded_meaning(cell, name in arrays) or original
            row = {"name": name, "writer": "mutant", "protocol": 3, "meaning": meaning}
            yield {**row, "pickle": cell.hex()}


def main(out: str, *pythons: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    unique: dict[tuple[str, bytes], dict[str, Any]] = {}
    written = [json.loads(subprocess.check_output([python, "-B", __file__])) for python in pythons]
    for group in [*written, mutant_rows()]:
        for row in group:
            row["pickle"] = bytes.fromhex(row["pickle"])
            unique.setdefault((row["name"], row["pickle"]), row)
    table = pa.Table.from_pylist(sorted(unique.values(), key=lambda row: row["name"]))
    options = {"data_page_size": 1 << 26, "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, out, compression="zstd", compression_level=17, **options)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        json.dump(list(rows()), sys.stdout)
