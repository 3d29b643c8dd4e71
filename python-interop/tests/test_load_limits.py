"""No pickle crashes or stalls the interpreter, as it is loaded, hashed, shown or freed."""

import pickle
import subprocess
import sys

import pyarrow as pa
import pytest

import arrow_pickle as ap
import corpus_models
from test_load import cells

MILLION = 1_000_000
DEEP = 150_000


def nested_lists(levels):
    return b"]" * levels + b"a" * (levels - 1) + b"."


def doubled(levels, leaf=b"K\x00"):
    """A tuple of two references to a tuple of two references to.."""
    return leaf + b"2\x86" * levels


def wrapped(levels, before, after):
    return before * levels + b"N" + after * levels + b"."


def dict_of(keys):
    return b"}(" + b"".join(pickle.dumps(key, 2)[2:-1] + b"N" for key in keys) + b"u."


def set_of(keys):
    return b"\x8f(" + b"".join(pickle.dumps(key, 2)[2:-1] for key in keys) + b"\x90."


def same_hash(count):
    return [n * sys.hash_info.modulus for n in range(1, count + 1)]


def same_probes(bits=16):
    """Small ints, all with different hashes, whose searches end in one long run of full slots."""
    mask, run, slot = (1 << bits) - 1, [], 1
    while len(run) <= mask * 0.4:
        run.append(slot)
        slot = (slot * 5 + 1) & mask
    full, early = set(run), set(run[: len(run) // 2])

    def is_caught(key):
        slot, perturb = key & mask, key
        while perturb and slot in full:
            perturb >>= 5
            slot = (slot * 5 + perturb + 1) & mask
        return slot in early

    return run + [key for key in range(mask + 1, 1 << 20) if is_caught(key)][: mask // 5]


REFUSED = {
    "nested lists": (lambda: nested_lists(MILLION), "max_depth"),
    "shared leaves": (lambda: doubled(40) + b".", "max_expansion"),
    "shared leaves in a key": (lambda: b"}" + doubled(40) + b"Ns.", "max_expansion"),
    "shared string": (lambda: pickle.dumps(["x" * MILLION] * MILLION), "max_expansion"),
    "huge memo index": (lambda: b"K\x01r\xff\xff\xff\x7f.", "max_nodes"),
    "deep key": (lambda: b"})" + b"\x85" * DEEP + b"Ns.", "nesting in a key"),
    "deep member": (lambda: b"()" + b"\x85" * DEEP + b"\x91.", "nesting in a key"),
    "key that is deep by sharing": (
        lambda: b"()" + b"2\x85" * 1000 + b"q\x00lq\x01}h\x00Ns\x86.",
        "nesting in a key",
    ),
    "nested deques": (lambda: wrapped(20_000, b"ccollections\ndeque\n)R", b"a"), "nested deques"),
    "nested slices": (lambda: wrapped(20_000, b"cbuiltins\nslice\n", b"\x85R"), "nested deques"),
    "keys of one hash": (lambda: dict_of(same_hash(50_000)), "collide.*max_expansion"),
    "members of one hash": (lambda: set_of(same_hash(50_000)), "collide.*max_expansion"),
    "keys of one run of slots": (lambda: dict_of(same_probes()), "collide.*max_expansion"),
    "huge fraction": (
        lambda: b"cfractions\nFraction\n" + pickle.dumps((1 << MILLION, 3), 2)[2:-1] + b"R.",
        "max_int_digits",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_cell_past_a_limit_is_refused(name):
    make, why = REFUSED[name]
    with pytest.raises(ap.LimitError, match=f"row 1.*{why}"):
        ap.to_pylist(pa.array([b"N.", make()]))


@pytest.mark.parametrize("cell", [b"\x8e" + b"\xff" * 7 + b"\x7f.", b"(" * MILLION + b"."], ids=len)
def test_a_length_past_the_end_and_endless_marks_are_errors(cell):
    with pytest.raises(ap.Error, match="byte"):
        ap.loads(cell)


def test_a_tensor_of_zero_strides_is_refused(corpus):

    cell = cells(corpus / "ray" / "torch_tensors")[9]
    shape, strides = b"K\x02K\x02\x86", b"K\x00K\x01\x86"
    assert cell.count(shape) == cell.count(strides) == 1
    million = b"J" + MILLION.to_bytes(4, "little")
    frameless = cell[:2] + cell[11:]
    huge = frameless.replace(shape, million * 2 + b"\x86").replace(strides, b"K\x00K\x00\x86")
    with pytest.raises(ap.LimitError, match="max_expansion"):
        ap.loads(huge)


def test_limits_can_be_changed():
    with pytest.raises(ap.LimitError, match="max_depth"):
        ap.loads(nested_lists(10), limits=ap.Limits(max_depth=5))
    pair = ap.loads(doubled(40) + b".", limits=ap.Limits(max_expansion=1 << 50))
    assert pair[0] is pair[1]


@pytest.mark.parametrize(
    "keys",
    [range(100_000), range(0, 1 << 56, 1 << 40), [n / 8 for n in range(50_000)], same_hash(500)],
    ids=["dense", "sparse", "floats", "a few that collide"],
)
def test_ordinary_keys_load(keys):
    values = [dict.fromkeys(keys), set(keys), frozenset(keys)]
    assert ap.from_objects(values).to_pylist() == values


def test_repeated_keys_load():
    assert ap.loads(dict_of([(1, 2), 7] * 50_000)) == {(1, 2): None, 7: None}


def test_a_dense_graph_of_instances_loads_and_shows():
    nodes = [corpus_models.Node(str(n)) for n in range(60)]
    for node in nodes:
        node.children = nodes.copy()
    cell = pickle.dumps(nodes[0])
    record = ap.loads(cell)
    assert record.children[59].children[0] is record
    assert len(repr(record)) < MILLION
    rebuilt = ap.loads(cell, classes=[corpus_models.Node])
    assert rebuilt.children[59].children[0] is rebuilt


DEEP_CELLS = {
    "lists": lambda: nested_lists(DEEP),
    "tuples": lambda: b")" + b"\x85" * DEEP + b".",
    "dicts": lambda: wrapped(DEEP, b"}N", b"s"),
    "frozensets in lists": lambda: wrapped(50_000, b"((\x91", b"l"),
    "records": lambda: wrapped(50_000, b"cm\nC\n", b"\x85R"),
    "ordered dicts": lambda: wrapped(50_000, b"ccollections\nOrderedDict\n)RN", b"s"),
    "a record as a key": lambda: b"}cm\nC\n)" + b"\x85" * DEEP + b"RNs.",
}


def test_deep_values_are_built_and_freed(tmp_path):
    for name, make in DEEP_CELLS.items():
        (tmp_path / name).write_bytes(make())
    script = """
import gc, pathlib, sys, arrow_pickle
for path in pathlib.Path(sys.argv[1]).iterdir():
    value = arrow_pickle.loads(path.read_bytes())
    gc.collect()
    del value
    print(path.name)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert set(done.stdout.splitlines()) == set(DEEP_CELLS)
