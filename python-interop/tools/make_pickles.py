#!/usr/bin/env python3
"""Write tests/data/pickles.json: small pickles that between them use every opcode.

    make_pickles.py PYTHON2 PYTHON3

Each interpreter pickles the same values at each of its protocols. The few opcodes that CPython
reads and does not write at this size are assembled here, and checked with `pickle.loads`.
"""

import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

OUT = Path(__file__).parents[2] / "tests" / "data" / "pickles.json"

# Runs on Python 2.7 and 3, and prints a line of name, protocol and hex for each pickle.
WRITER = r"""
import binascii, collections, io, pickle, sys
PY2 = sys.version_info[0] == 2
copyreg = __import__("copy_reg" if PY2 else "copyreg")

class Point(object):
    def __init__(self):
        self.x = 1

class Classic:
    def __getinitargs__(self):
        return (1, 2)

class Keywords(object):
    def __getnewargs_ex__(self):
        return (1,), {"k": 2}

class One(object): pass
class Two(object): pass
class Four(object): pass
for name, code in [("One", 7), ("Two", 700), ("Four", 70000)]:
    copyreg.add_extension("__main__", name, code)

class Pickler(pickle.Pickler):
    def persistent_id(self, value):
        return "key" if value is Ellipsis else None

def emit(name, value, protocols=range(6), **options):
    for protocol in protocols:
        if protocol <= pickle.HIGHEST_PROTOCOL:
            file = io.BytesIO()
            Pickler(file, protocol, **options).dump(value)
            print("%s %d %s" % (name, protocol, binascii.hexlify(file.getvalue()).decode()))

def through_tuple(*rest):
    cycle = ([],) + rest
    cycle[0].append(cycle)
    return cycle

emit("constants", [None, True, False])
emit("ints", [0, 255, 256, 65536, -1, -2**31, 2**31, 2**63 - 1, -2**63, 2**63, -10**30])
emit("huge_int", -2**2100, [0, 2])
emit("floats", [1.5, -0.0, 1e300, float("inf"), float("nan")])
emit("text", [u"", u"caf\xe9 \u6771 \U0001f980", u"a\\b\n\\u0041", u"lone \ud800"])
emit("long_text", u"x" * 256, [4])
emit("bytes", [b"", b"\x00\xff'\"\\\n", bytearray(b"a\xff")])
emit("long_bytes", b"x" * 256, [1, 3])
emit("tuples", [(), (1,), (1, 2), (1, 2, 3), (1, 2, 3, 4)])
emit("containers", [[], [1], {}, {1: 2}, {1: 2, 3: 4}, set([1, 2]), frozenset([3]), set()])
emit("short_cycle", through_tuple())
emit("long_cycle", through_tuple(1, 2, 3))
lists = [[] for _ in range(257)]
emit("large_memo", lists + [lists[0], lists[-1]], [2])
emit("global", [len, collections.deque, type(u"")])
emit("extensions", [One, Two, Four], range(2, 6))
emit("persistent", [Ellipsis])
emit("instance", Point(), range(2, 6))
if PY2:
    emit("classic", Classic())
else:
    emit("keywords", Keywords(), [4, 5])
    emit("filled", [collections.deque([1, 2]), collections.OrderedDict([(2, 1), (1, 2)])])
    buffers = [pickle.PickleBuffer(bytearray(b"rw")), pickle.PickleBuffer(b"ro")]
    emit("buffers", buffers, [5], buffer_callback=lambda buffer: False)
"""

ASSEMBLED = {
    "dup": (b"K\x012\x86.", (1, 1)),
    "lengths_of_8_bytes": (
        b"\x80\x04\x8d\x01\0\0\0\0\0\0\0a\x8e\x01\0\0\0\0\0\0\0b\x86.",
        ("a", b"b"),
    ),
}


def case(name: str, python: int, protocol: int, data: bytes) -> str:
    opcodes = sorted(set(opcode_names(data)))
    fields = {"name": name, "python": python, "protocol": protocol}
    return json.dumps({**fields, "opcodes": opcodes, "hex": data.hex()})


def opcode_names(data: bytes) -> list[str]:
    # pickletools takes the argument of STRING for ASCII, so the one other byte is replaced.
    return [opcode.name for opcode, _, _ in pickletools.genops(data.replace(rb"\xff", rb"\x7f"))]


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    cases = []
    for python, interpreter in zip((2, 3), sys.argv[1:], strict=True):
        for line in subprocess.check_output([interpreter, "-c", WRITER], text=True).splitlines():
            name, protocol, digits = line.split()
            cases.append(case(name, python, int(protocol), bytes.fromhex(digits)))
    for name, (data, value) in ASSEMBLED.items():
        assert pickle.loads(data) == value
        cases.append(case(name, 3, 4, data))
    OUT.write_text("[\n" + ",\n".join(cases) + "\n]\n")


if __name__ == "__main__":
    main()
