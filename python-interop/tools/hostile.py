"""Harmless inputs that would cost a careless reader its time, its memory or its stack.

Run it without arguments to write tests/data/hostile.parquet, which the Rust tests read.
"""

import io
import pickle
import struct
import zipfile
from collections.abc import Iterable
from pathlib import Path
from pickle import (
    APPEND,
    APPENDS,
    BINGET,
    BINPERSID,
    BUILD,
    DUP,
    EMPTY_DICT,
    EMPTY_LIST,
    EMPTY_TUPLE,
    MARK,
    MEMOIZE,
    NEWFALSE,
    NEWOBJ,
    NONE,
    POP,
    REDUCE,
    SETITEMS,
    TUPLE,
    TUPLE2,
)

import pyarrow as pa
import pyarrow.parquet as pq

MILLION = 10**6
ELEMENT = struct.pack("<f", 1.5)
OBJECT = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}


def cell(*opcodes: bytes) -> bytes:
    return b"\x80\x04" + b"".join(opcodes) + pickle.STOP


def text(value: str) -> bytes:
    return pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()


def blob(value: bytes) -> bytes:
    return pickle.BINBYTES + struct.pack("<I", len(value)) + value


def integer(value: int) -> bytes:
    digits = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    return pickle.LONG4 + struct.pack("<I", len(digits)) + digits


def name(module: str, attribute: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{attribute}\n".encode()


def tuple_of(*items: bytes) -> bytes:
    return MARK + b"".join(items) + TUPLE


def call(function: bytes, *arguments: bytes) -> bytes:
    return function + tuple_of(*arguments) + REDUCE


def shared(value: bytes, times: int) -> bytes:
    """A list that holds one object many times."""
    return EMPTY_LIST + MARK + value + DUP * (times - 1) + APPENDS


def dict_of(keys: Iterable[bytes]) -> bytes:
    return EMPTY_DICT + MARK + b"".join(key + NONE for key in keys) + SETITEMS


def storage_id(*extra: bytes) -> bytes:
    parts = text("storage"), name("torch", "FloatStorage"), text("0"), text("cpu"), integer(1)
    return tuple_of(*parts, *extra) + BINPERSID


def storage_in_cell() -> bytes:
    system = {"protocol_version": 1001, "little_endian": True, "type_sizes": {}}
    head = [pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, system)]
    parts = *head, cell(storage_id(NONE)), pickle.dumps(["0"], 2), struct.pack("<q", 1), ELEMENT
    return call(name("torch.storage", "_load_from_bytes"), blob(b"".join(parts)))


def square_tensor(storage: bytes, side: int) -> bytes:
    """A torch tensor whose elements are all the one in its storage."""
    shape, strides = (tuple_of(integer(n), integer(n)) for n in (side, 0))
    hooks = call(name("collections", "OrderedDict"))
    rebuild = name("torch._utils", "_rebuild_tensor_v2")
    return call(rebuild, storage, integer(0), shape, strides, NEWFALSE, hooks)


def bombs(sharing: int = MILLION) -> dict[str, bytes]:
    """Cells that cannot be written out. Strings are `sharing` long and shared as often."""
    doubling = b"".join(
        EMPTY_LIST + MARK + (BINGET + bytes([level])) * 2 + APPENDS + MEMOIZE for level in range(40)
    )
    python2_text = pickle.BINSTRING + struct.pack("<I", sharing) + b"x" * sharing
    return {
        "nested_lists": cell(EMPTY_LIST * MILLION, APPEND * (MILLION - 1)),
        "length_past_the_end": cell(pickle.BINBYTES8, struct.pack("<Q", 1 << 60), b"abc"),
        "shared_leaves": cell(integer(1), MEMOIZE, POP, doubling),
        "shared_string": cell(shared(text("x" * sharing), sharing)),
        # Each of these characters takes six bytes in JSON.
        "shared_escapes": cell(shared(text("\x01" * sharing), sharing)),
        "shared_python2_key": cell(EMPTY_DICT, MARK, python2_text, DUP * (sharing - 1), SETITEMS),
        "marks": cell(MARK * MILLION, NONE),
        "memo_index": cell(NONE, pickle.LONG_BINPUT, b"\xff" * 4),
        "huge_integer": cell(integer(1 << 8 * MILLION)),
        "zero_stride": cell(square_tensor(storage_in_cell(), MILLION)),
    }


def awkward_keys(count: int) -> dict[str, bytes]:
    """Cells with keys that repeat, share a long prefix, or have one hash in CPython."""
    colliding = [integer(n * (2**61 - 1)) for n in range(count)]
    prefixed = dict_of(text(f"{n:064}") for n in range(count))
    instance = name("m", "C") + EMPTY_TUPLE + NEWOBJ
    states = (dict_of([text(f"k{n}")]) + BUILD for n in range(count))
    return {
        "repeated_keys": cell(dict_of([text("k")] * count)),
        "prefixed_keys": cell(prefixed),
        "colliding_keys": cell(dict_of(colliding)),
        "colliding_tuples": cell(dict_of(key + NONE + TUPLE2 for key in colliding)),
        "colliding_members": cell(MARK, *colliding, pickle.FROZENSET),
        "repeated_attributes": cell(instance, dict_of([text("k")] * count), BUILD),
        "prefixed_attributes": cell(instance, prefixed, BUILD),
        "repeated_states": cell(instance, *states),
    }


def checkpoint(storage: bytes, side: int) -> bytes:
    """A checkpoint whose storage is declared to be one element, whatever it inflates to."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m/data.pkl", cell(square_tensor(storage_id(), side)))
        archive.writestr("m/byteorder", "little")
        archive.writestr("m/data/0", storage)
        archive.getinfo("m/data/0").file_size = len(ELEMENT)
    return out.getvalue()


def checkpoints(inflated: int = 1 << 28) -> dict[str, bytes]:
    return {
        "zero_stride_checkpoint": checkpoint(ELEMENT, MILLION),
        "inflating_member": checkpoint(bytes(inflated), 1),
    }


def write(path: Path, **cells: bytes) -> Path:
    """Writes a Parquet file of one row, with an object column for each cell."""
    schema = pa.schema(pa.field(column, pa.large_binary(), metadata=OBJECT) for column in cells)
    table = pa.table([[value] for value in cells.values()], schema=schema)
    pq.write_table(table, path, compression="zstd", use_dictionary=False, write_statistics=False)
    return path


if __name__ == "__main__":
    write(Path(__file__).parents[2] / "tests/data/hostile.parquet", **bombs(sharing=10_000))
