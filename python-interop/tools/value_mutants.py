"""Pickles that name a known class in an unexpected shape: a real value with one part changed."""

import dataclasses
import pickle
import types
from collections.abc import Iterator
from typing import Any

JUNK = (None, True, 0, -1, 2**70, 0.5, "x", b"x", (), [1], {"k": 1})
ATOMS = (type(None), bool, int, float, str, bytes, type, types.FunctionType, types.MethodType)


@dataclasses.dataclass
class Call:
    """What `__reduce_ex__` returns, in a form that can be changed."""

    function: Any
    args: Any
    state: Any = None
    items: Any = ()
    entries: Any = ()
    opcode: bytes = pickle.REDUCE


def take_apart(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(take_apart, value))
    if type(value) is dict:
        return {key: take_apart(item) for key, item in value.items()}
    if isinstance(value, type) or type(value) in ATOMS:
        return value
    reduced = (complex, (value.real, value.imag)) if type(value) is complex else None
    function, args, state, items, entries = (*(reduced or value.__reduce_ex__(4)), *[None] * 3)[:5]
    return Call(
        function, take_apart(args), take_apart(state), list(items or ()), list(entries or ())
    )


def changed(part: Any) -> Iterator[Any]:
    """`part` with one change, at each place in turn."""
    yield from JUNK
    if type(part) is int:
        yield from (part + 1, -part, 2**63 - 1, -(2**63))
    elif type(part) is str:
        yield from ("", part[1:], part + "0", part.lower(), part.encode())
    elif type(part) is bytes:
        yield from (part[1:], part + b"\0", part.decode("latin-1"))
        for at in range(min(len(part), 10)):
            yield from (part[:at] + byte + part[at + 1 :] for byte in (b"\0", b"\x3c", b"\xff"))
    elif type(part) in (tuple, list):
        kind = type(part)
        yield from (kind([*part, extra]) for extra in (None, 1, "x"))
        yield (list if kind is tuple else tuple)(part)
        for at, item in enumerate(part):
            yield part[:at] + part[at + 1 :]
            yield from (kind([*part[:at], new, *part[at + 1 :]]) for new in changed(item))
    elif type(part) is dict:
        yield {**part, "k": 1}
        for key, item in part.items():
            yield {other: part[other] for other in part if other != key}
            yield from ({**part, key: new} for new in changed(item))
    elif isinstance(part, Call):
        yield from changed_call(part)


def changed_call(call: Call) -> Iterator[Call]:
    tuples = (args for args in changed(call.args) if type(args) is tuple)
    yield from (dataclasses.replace(call, args=args) for args in tuples)
    yield from (dataclasses.replace(call, state=state) for state in changed(call.state))
    yield dataclasses.replace(call, items=[*call.items, 9])
    yield dataclasses.replace(call, entries=[*call.entries, ("k", 9)])
    yield dataclasses.replace(call, opcode=pickle.NEWOBJ)


def opcodes(part: Any) -> bytes:
    if isinstance(part, Call):
        return b"".join(
            [
                opcodes(part.function) + opcodes(part.args) + part.opcode,
                *(opcodes(item) + pickle.APPEND for item in part.items),
                *(opcodes(key) + opcodes(item) + pickle.SETITEM for key, item in part.entries),
                b"" if part.state is None else opcodes(part.state) + pickle.BUILD,
            ]
        )
    if type(part) is dict:
        return pickle.MARK + b"".join(opcodes(k) + opcodes(v) for k, v in part.items()) + b"d"
    if type(part) in (tuple, list):
        return pickle.MARK + b"".join(map(opcodes, part)) + (b"t" if type(part) is tuple else b"l")
    return pickle.dumps(part, 3)[2:-1]


def mutants(value: Any) -> Iterator[bytes]:
    for call in changed_call(take_apart(value)):
        yield b"\x80\x03" + opcodes(call) + pickle.STOP
