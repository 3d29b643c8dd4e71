"""Writes tests/data/tensor/arrays.jsonl: pickled arrays, and what numpy and torch say they hold.

Needs numpy 2.3 or later and torch. Run it from anywhere, without arguments.
"""

import base64
import json
import math
import pickle
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

OUT = Path(__file__).parents[2] / "tests/data/tensor/arrays.jsonl"
EVERY_PROTOCOL = {"c_order", "fortran", "object", "record", "masked", "torch_offset"}
FLOAT8 = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]


def numpy_cases() -> Iterator[tuple[str, Any]]:
    cube = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    for code in "i1 i2 i4 i8 u1 u2 u4 u8".split():
        info = np.iinfo(code)
        for order in "<>"[: min(2, int(code[1]))]:
            yield order + code, np.array([info.min, 1, info.max], order + code)
    for order in "<>":
        for code in "f2 f4 f8".split():
            values = [0.1, -0.0, np.inf, np.nan, 6e-8]
            yield order + code, np.array(values, order + code)
        for code in "c8 c16".split():
            yield order + code, np.array([1 + 2j, -0.1j], order + code)
        yield order + "U3", np.array(["", "a\0b", "東🦀", "Ā"], order + "U3")
        yield order + "M8", np.array(["1969-12-31", "NaT"], order + "M8[15m]")
        yield order + "m8", np.array([-5, "NaT"], order + "m8[ns]")
    yield "bool", np.array([True, False])
    yield "bytes", np.array([b"", b"a\0b", b"\xff"], "S3")
    yield "void", np.array([b"a\0", b"\0\0"], "V2")
    yield "c_order", cube
    yield "fortran", np.asfortranarray(cube)
    yield "permuted", cube.transpose(1, 2, 0)
    yield "permuted_big_endian", cube.astype(">f8").transpose(2, 0, 1)
    yield "stepped", cube[::-1, :, ::2]
    yield "broadcast", np.broadcast_to(np.arange(2), (3, 2))
    yield "six_axes", cube.reshape(2, 1, 3, 1, 2, 2).T
    yield "zero_dim", np.array(7, "u4")
    yield "empty", np.zeros((2, 0, 3), "f4")
    yield "metadata", np.ones(1, np.dtype("i1", metadata={"a": 1}))
    yield "object", np.array([[1, 2, 3], [4, 5, 6]], object).T
    yield "string", np.array([["a", "b"], ["c", "é"]], np.dtypes.StringDType()).T
    inner = [("x", ">f4"), ("s", "S2")]
    nested = np.dtype([("n", "<i2"), ("grid", ">u2", (2, 2)), ("inner", inner), ("ok", "?")])
    record = np.array([(1, [[1, 2], [3, 4]], (0.5, b"a"), True)] * 2, nested)
    yield "record", record
    gaps = {"names": ["b", "a"], "formats": ["u1", "<U1"], "offsets": [6, 0], "itemsize": 8}
    yield "record_with_gaps", np.frombuffer(b"z\0\0\0\0\0\x09\0", np.dtype(gaps))  # type: ignore[call-overload]
    yield "record_with_object", np.array([(1, "a")], [("n", "i1"), ("o", "O")])
    yield "recarray", np.array([(1, 2.5)], "i1,f4").view(np.recarray)
    yield "matrix", np.matrix([[1, 2], [3, 4]])
    yield "masked", np.ma.array(cube.T, mask=cube.T % 5 == 0)
    yield "masked_record", np.ma.array(np.ones(2, "i2,f4"), mask=[(False, True), (True, False)])
    yield "scalar_float16", np.float16(0.1)
    yield "scalar_text", np.str_("héllo")
    yield "scalar_empty_text", np.str_("")
    yield "scalar_month", np.datetime64("2024-02")
    yield "scalar_record", record[0]


def torch_cases() -> Iterator[tuple[str, Any]]:
    grid = torch.arange(12).reshape(3, 4) - 3
    names = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 bool"
    for name in f"{names} uint16 uint32 uint64 complex32 complex64 complex128".split():
        values = grid[0].abs() if name[0] == "u" else grid[0]
        yield f"torch_{name}", values.float().to(getattr(torch, name))
    for name in FLOAT8:
        every_byte = torch.arange(256).to(torch.uint8)
        yield f"torch_{name}", every_byte.view(getattr(torch, f"float8_{name}"))
    yield "torch_offset", grid[1:, 1::2]
    yield "torch_transposed", grid.T
    yield "torch_expanded", grid[1].expand(2, 4)
    yield "torch_overlapping", grid.flatten().unfold(0, 3, 2)
    yield "torch_zero_dim", grid[2, 3]
    yield "torch_empty", grid[3:]
    number = torch.tensor([1 + 2j, -3 - 4j])
    yield "torch_conj", number.conj()
    yield "torch_neg", number.conj().imag
    yield "torch_conj_neg", torch._neg_view(number.conj())
    yield "torch_neg_int", torch._neg_view(torch.tensor([0, 256, -5], dtype=torch.int16))
    yield "torch_parameter", torch.nn.Parameter(torch.ones(2))
    for name, tensor in ("tensor", torch.ones(2)), ("parameter", torch.nn.Parameter(torch.ones(2))):
        tensor.note = 1
        yield f"torch_{name}_with_state", tensor


def plain(value: Any) -> Any:
    """An element as JSON. Floats are their bits, so that nothing is lost."""
    if isinstance(value, float):
        return "nan" if math.isnan(value) else np.array(value, ">f8").tobytes().hex()
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    return value.hex() if isinstance(value, bytes) else value


def elements(array: Any) -> list[Any]:
    flat = np.asarray(array).reshape(-1)
    if flat.dtype.names:
        return [{name: elements(row[name]) for name in flat.dtype.names} for row in flat]
    if flat.dtype.kind in "Mm":
        return [None if np.isnat(time) else int(time.astype("i8")) for time in flat]
    return [plain(value) for value in flat.tolist()]


def numpy_facts(value: Any) -> dict[str, Any]:
    array = np.asarray(value)
    dtype = np.dtype((np.void, array.dtype)) if array.dtype.names else array.dtype
    facts: dict[str, Any] = {"dtype": str(dtype), "shape": array.shape}
    if dtype.names and dtype.hasobject:
        facts["elements"] = array.tolist()
    else:
        facts["elements"] = elements(array)
    if not dtype.hasobject:
        little = array if dtype.names else array.astype(dtype.newbyteorder("<"))
        facts["packed"] = little.tobytes()[: value.nbytes].hex()
    if isinstance(value, np.generic):
        return facts | {"dtype": str(value.dtype)}
    facts["class"] = f"{type(value).__module__}.{type(value).__name__}"
    if isinstance(value, np.ma.MaskedArray):
        facts["mask"] = elements(value.mask)
    return facts


def torch_facts(tensor: torch.Tensor) -> dict[str, Any]:
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1).clone()
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": list(tensor.shape),
        "elements": [plain(value) for value in flat.tolist()],
        "packed": bytes(flat.view(torch.uint8).tolist()).hex(),
        "class": f"{type(tensor).__module__}.{type(tensor).__name__}",
    }


def pickles(name: str, value: Any) -> Iterator[list[str]]:
    """Each pickle, followed by its out-of-band buffers."""
    usual = [5] if isinstance(value, torch.Tensor) else [4, 5]
    runs = [[pickle.dumps(value, p)] for p in (range(6) if name in EVERY_PROTOCOL else usual)]
    buffers: list[pickle.PickleBuffer] = []
    cell = pickle.dumps(value, 5, buffer_callback=buffers.append)
    if buffers and name in EVERY_PROTOCOL | {"permuted"}:
        runs.append([cell, *(bytes(buffer.raw()) for buffer in buffers)])
    for run in runs:
        yield [base64.b64encode(part).decode() for part in run]


def main() -> None:
    warnings.simplefilter("ignore")
    with OUT.open("w") as out:
        for name, value in [*numpy_cases(), *torch_cases()]:
            facts = torch_facts(value) if isinstance(value, torch.Tensor) else numpy_facts(value)
            line = {"name": name, **facts, "pickles": list(pickles(name, value))}
            print(json.dumps(line, separators=(",", ":")), file=out)


if __name__ == "__main__":
    main()
