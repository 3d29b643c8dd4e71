"""Writes tests/data/checkpoint: a harmless file that breaks each rule, and unusual valid files.

Needs torch. Run it from anywhere, without arguments.
"""

import collections
import io
import json
import pickle
import struct
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

OUT = Path(__file__).parents[2] / "tests/data/checkpoint"
DATA = struct.pack("<4f", 1, 2, 3, 4)
Members = list[tuple[str, bytes]]


class Call:
    """Pickles as a call with any arguments."""

    def __init__(self, function: Any, *args: Any) -> None:
        self.reduced = function, args

    def __reduce__(self) -> tuple[Any, tuple[Any, ...]]:
        return self.reduced


class Storage:
    """Pickles as a persistent id."""

    def __init__(self, *extra: Any, **changes: Any) -> None:
        usual = {"kind": "storage", "cls": torch.FloatStorage, "key": "0", "at": "cpu", "count": 4}
        self.id = (*(usual | changes).values(), *extra)


class Pickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> Any:
        return obj.id if isinstance(obj, Storage) else None


def dumps(value: Any, protocol: int = 2) -> bytes:
    out = io.BytesIO()
    Pickler(out, protocol).dump(value)
    return out.getvalue()


def tensor(*extra: Any, **changes: Any) -> Call:
    usual = {"storage": Storage(), "offset": 0, "shape": (2, 2), "stride": (2, 1)}
    usual |= {"grad": False, "hooks": collections.OrderedDict()}
    return Call(torch._utils._rebuild_tensor_v2, *(usual | changes).values(), *extra)


def members(value: Any, root: str = "m") -> Members:
    cell = value if isinstance(value, bytes) else dumps({"w": value})
    return [(f"{root}/data.pkl", cell), (f"{root}/byteorder", b"little"), (f"{root}/data/0", DATA)]


def zipped(contents: Members, method: int = zipfile.ZIP_STORED) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, data in contents:
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return out.getvalue()


def with_last_entry(archive: bytes, offset: int, value: int) -> bytes:
    """Changes a field of the central directory's last entry: 16 is the CRC, 24 the size."""
    at = archive.rindex(b"PK\x01\x02") + offset
    return archive[:at] + struct.pack("<I", value) + archive[at + 4 :]


def saved(value: Any, **options: Any) -> bytes:
    out = io.BytesIO()
    torch.save(value, out, **options)
    return out.getvalue()


def broken() -> Iterator[tuple[str, bytes]]:
    """Files that both profiles refuse."""
    good = members(tensor())
    cell, order, data = good
    yield "1_no_pickle", zipped([order, data])
    yield "1_root_is_dots", zipped(members(tensor(), ".."))
    yield "1_root_is_nested", zipped(members(tensor(), "a/b"))
    yield "1_two_roots", zipped([*good, ("n/data.pkl", cell[1])])
    yield "1_pickle_twice", zipped([*good, cell])
    yield "2_big_endian", zipped([cell, (order[0], b"big"), data])
    yield "2_byteorder_twice", zipped([*good, order])
    yield "2_pickle_crc", zipped(good).replace(b"cpu", b"cpv")
    yield "2_storage_crc", zipped(good).replace(DATA, DATA[::-1])
    yield "3_extension_code", zipped(members(b"\x80\x02\x82\x01."))
    yield "3_no_stop", zipped(members(cell[1][:-1]))
    yield "7_missing", zipped([cell, order])
    yield "7_twice", zipped([*good, data])
    yield "7_wrong_size", zipped([cell, order, (data[0], DATA[:-1])])
    yield "7_stores_less", with_last_entry(zipped([cell, order, (data[0], DATA[:8])]), 24, 16)
    bomb = zipped([cell, order, (data[0], bytes(1 << 20))], zipfile.ZIP_DEFLATED)
    yield "7_inflates_too_far", with_last_entry(bomb, 24, 16)
    yield "zip_cut_short", zipped(good)[:-30]
    parameter = torch._utils._rebuild_parameter
    hooks: dict[int, Any] = collections.OrderedDict()
    values = {
        "5_six_items": tensor(storage=Storage(None)),
        "5_not_storage": tensor(storage=Storage(kind="other")),
        "5_unknown_class": tensor(storage=Storage(cls=collections.Counter)),
        "5_location": tensor(storage=Storage(at=0)),
        "5_bool_count": tensor(storage=Storage(count=True)),
        "6_key_is_path": tensor(storage=Storage(key="../0")),
        "6_key_is_empty": tensor(storage=Storage(key="")),
        "6_key_disagrees": [tensor(), tensor(storage=Storage(cls=torch.LongStorage))],
        "8_storage": tensor(storage=None),
        "8_offset": tensor(offset=-1),
        "8_shape": tensor(shape=[2, 2]),
        "8_stride": tensor(stride=(2, -1)),
        "8_ranks_differ": tensor(stride=(1,)),
        "8_requires_grad": tensor(grad=0),
        "8_hooks": tensor(hooks=collections.OrderedDict(a=1)),
        "8_unknown_flag": tensor({"flip": True}),
        "9_past_the_end": tensor(offset=1),
        "9_empty_past_the_end": tensor(offset=5, shape=(0,), stride=(1,)),
        "9_overflow": tensor(shape=(3,), stride=(1 << 62,)),
        "10_not_a_tensor": Call(parameter, 1, True, hooks),
        "10_requires_grad": Call(parameter, tensor(), 1, hooks),
    }
    for name, value in values.items():
        yield name, zipped(members(value))
    legacy = saved(torch.ones(4), _use_new_zipfile_serialization=False)
    yield "legacy_cut_short", legacy[:-1]
    yield "legacy_wrong_count", legacy[:-24] + struct.pack("<q", 3) + legacy[-16:]
    yield "legacy_big_endian", legacy.replace(b"endianq\x02\x88", b"endianq\x02\x89")


def not_strict() -> Iterator[tuple[str, bytes]]:
    """Files that only the strict profile refuses. Each has a tensor "w" of 1, 2, 3, 4."""
    good = members(tensor())
    yield "2_no_byteorder", zipped([good[0], good[2]])
    yield "2_zero_crc", with_last_entry(zipped(good), 16, 0)
    yield "2_deflated", zipped(good, zipfile.ZIP_DEFLATED)
    yield "3_bytearray", zipped(members(dumps({"w": tensor(), "b": bytearray(1)}, 5)))
    yield "4_tuple_state", zipped(members(dumps({"w": tensor(), "n": np.float32(1)})))
    yield "4_items", zipped(members(dumps(collections.defaultdict(int, w=tensor()))))
    yield "5_double", saved({"w": torch.arange(1, 5).double()})
    yield "8_flags", saved({"w": torch._neg_view(-torch.arange(1.0, 5))})


def doubled(value: Any) -> Any:
    for _ in range(40):
        value = [value, value]
    return value


def odd() -> Iterator[tuple[str, bytes]]:
    """Files that break no rule, and that torch would not write."""
    cycle: list[Any] = [tensor()]
    cycle.append(cycle)
    yield "cycle", zipped(members(cycle))
    yield "shared_tensors", zipped(members(doubled(tensor())))
    yield "shared_numbers", zipped(members([doubled([1]), tensor()]))
    yield "zero_stride", zipped(members(tensor(shape=(10**6, 10**6), stride=(0, 0))))
    cell, _, data = members(tensor())
    strays = [("notes", b""), ("notes", b""), ("m/sub/data.pkl", b"")]
    yield "strays", zipped([*strays, data, ("m/byteorder", b" little\n"), cell])


def real() -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Files that torch wrote, with their tensors in order. Text is why one cannot be read."""
    torch.manual_seed(0)
    tied = torch.nn.Linear(2, 2)
    model = torch.nn.ModuleDict({"a": tied, "b": tied, "rnn": torch.nn.RNN(1, 1, bias=False)})
    model.register_buffer("kept", torch.ones(1))
    model.register_buffer("cache", torch.zeros(1), persistent=False)
    model.scale = torch.full((1,), 2.0)
    yield "module", saved(model), {**model.state_dict(), "cache": model.cache, "scale": model.scale}

    a, b = torch.arange(6.0).reshape(2, 3), torch.tensor([1 + 2j])
    tree = {"x": [a.T, {7: b.conj()}], "x.0": a[1], "ns": collections.UserDict(k=a[:0])}
    names = {"x.0": a.T, "x.1.7": b.conj(), "x.0#2": a[1], "ns.data.k": a[:0]}
    yield "nested", saved(tree, pickle_protocol=4), names
    old = {"_use_new_zipfile_serialization": False}
    yield "nested_legacy", saved(tree, pickle_protocol=4, **old), names
    yield "bare", saved(a), {"tensor": a}

    kinds = {
        "sparse": a.to_sparse(),
        "quantized": torch.quantize_per_tensor(a, 0.5, 0, torch.qint8),
        "meta": torch.nn.Parameter(a.to("meta")),
        "bits8": torch.zeros(1, dtype=torch.uint8).view(torch.bits8),
    }
    yield "unreadable", saved(kinds | {"dense": a}), {name: name for name in kinds} | {"dense": a}


def facts(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"name": name, "unreadable": value}
    return {
        "name": name,
        "dtype": str(value.dtype).removeprefix("torch."),
        "shape": list(value.shape),
        "packed": value.numpy(force=True).tobytes().hex(),
    }


def write(folder: str, name: str, data: bytes) -> None:
    (OUT / folder).mkdir(parents=True, exist_ok=True)
    (OUT / folder / name).write_bytes(data)


def main() -> None:
    warnings.simplefilter("ignore")
    for files in broken, not_strict, odd:
        for name, data in files():
            write(files.__name__, f"{name}.pt", data)
    for name, data, tensors in real():
        write("real", f"{name}.pt", data)
        lines = "".join(json.dumps(facts(*item)) + "\n" for item in tensors.items())
        write("real", f"{name}.jsonl", lines.encode())


if __name__ == "__main__":
    main()
