"""Real muutils and zanj load our arrays, and we load theirs."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from muutils.json_serialize import JsonSerializer
from muutils.json_serialize.array import load_array, serialize_array
from zanj import ZANJ

from object_files import loads, objects, pickles, read, strict_rows, write

LISTED = [
    *(np.array([[np.iinfo(t).min, 1], [2, np.iinfo(t).max]], t) for t in "bhiqBHIQ"),
    *(np.array([0.1, -0.0, np.nan, np.inf, -np.inf], t) for t in "efd"),
    np.array([True, False]),
    np.array(["é😀", ""]),
    np.array([1, 2], ">i2"),
    np.arange(24.0).reshape(2, 3, 4).transpose(1, 2, 0),
    np.zeros((2, 0), "i4"),
]
RAW_ONLY = [
    np.array([1 + 2j], "c8"),
    np.array([b"a", b"\xffb"]),
    np.array(["2024-02-29", "NaT"], "M8[D]"),
    np.array([5], "m8[s]"),
    np.zeros((0, 3), "u1"),
]
MODES = {
    "array_list_meta": LISTED,
    "array_hex_meta": LISTED + RAW_ONLY,
    "array_b64_meta": LISTED + RAW_ONLY,
}


def assert_same(found, expected):
    """numpy's unpickler makes every array native in byte order."""
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is np.ndarray
        native = [each.astype(each.dtype.newbyteorder("=")) for each in (ours, theirs)]
        np.testing.assert_array_equal(*native, strict=True)


def serialized(array, mode):
    return serialize_array(JsonSerializer(), array, "", mode)


@pytest.fixture
def cat(cli, tmp_path):
    def run(values, *flags):
        done = cli("cat", write(tmp_path / "in.arrow", v=objects(values)), "--format=jsonl", *flags)
        return [row["v"] for row in strict_rows(done.stdout)]

    return run


@pytest.fixture
def pack(cli, tmp_path):
    def run(values):
        text = "".join(json.dumps({"v": value}) + "\n" for value in values)
        cli("pack", "-", tmp_path / "out.arrow", "--columns=v", "--overwrite", input=text)
        return loads(read(tmp_path / "out.arrow"))

    return run


@pytest.mark.parametrize("mode", MODES)
def test_both_ways(cat, pack, mode):
    arrays = MODES[mode]
    ours = cat(arrays, "--array-mode", mode)
    assert_same(map(load_array, ours), arrays)
    assert_same(pack(ours), arrays)
    theirs = [serialized(array, mode) for array in arrays]
    assert_same(pack(theirs), arrays)
    assert mode == "array_list_meta" or json.dumps(ours) == json.dumps(theirs)


def test_bare_lists(cat):
    arrays = [np.arange(6).reshape(2, 3), np.array([True]), np.array(1.5)]
    assert cat(arrays, "--array-mode=list") == [serialized(array, "list") for array in arrays]


def test_what_muutils_loses_comes_back(cat, pack):
    arrays = [np.array(3, "u1"), np.array(0.5, "f2"), np.array(np.nan, "f4"), np.array(1j)]
    arrays += [np.zeros((0, 3), "f4"), np.array([{"a": [1]}, None]), *RAW_ONLY]
    assert_same(pack(cat(arrays)), arrays)
    assert_same(pack([serialized(arrays[0], "zero_dim")]), arrays[:1])
    texts = np.array(["a", "bc"], "T")
    assert repr(pack(cat([texts]))) == repr([texts])


GOOD = serialized(np.array([1, 2], "i1"), "array_list_meta")
FORMAT = "__muutils_format__"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_elements": 3}, "at n_elements: expected 2"),
        ({"data": [1, 1.7]}, "at data[1]: expected a value of int8, found 1.7"),
        ({"data": [128, 1]}, "found 128"),
        ({"data": [1, None]}, "found null"),
        ({"data": [1e39, 1], "dtype": "float32"}, "a value of float32"),
        ({"data": ["abc", ""], "dtype": "<U2"}, "a value of <U2"),
        ({"data": ["", ""], "dtype": "<U999999999"}, "--max-expansion"),
        ({"data": [[1], [2, 3]], "shape": [2, 1]}, "for axis 1"),
        ({"data": "0102"}, "expected an array of 2"),
        ({"shape": [-1]}, "expected a length"),
        ({"dtype": "complex64"}, "lists cannot hold complex64"),
        ({"dtype": "int7"}, "unknown dtype"),
        ({FORMAT: "numpy.ndarray"}, "names no array mode"),
        ({FORMAT: "torch.Tensor:list"}, "names no array mode"),
        ({FORMAT: "numpy.ndarray:zero_dim"}, "cannot have the shape"),
        ({FORMAT: "numpy.ndarray:external", "$ref": "a.npy"}, "ZANJ"),
        ({FORMAT: "numpy.ndarray:array_b64_meta", "data": "AQ!I="}, "not base64"),
        ({FORMAT: "numpy.ndarray:array_hex_meta", "data": "010"}, "hex digits"),
        ({FORMAT: "numpy.ndarray:array_hex_meta", "data": "010203"}, "at data"),
        ({FORMAT: "numpy.ndarray:array_hex_meta", "data": "00" * 16, "dtype": "object"}, "objects"),
    ],
)
def test_faults_are_refused(cli, tmp_path, change, message):
    text = "\n".join(json.dumps({"v": value}) for value in (GOOD, {**GOOD, **change}))
    done = cli("pack", "-", tmp_path / "out.arrow", input=text, check=False)
    assert done.returncode == 2 and not (tmp_path / "out.arrow").exists()
    assert 'stdin: column "v", line 2' in done.stderr and message in done.stderr


@pytest.mark.parametrize(
    ("array", "mode"),
    [
        (np.array([1j]), "list"),
        (np.array([None]), "array_b64_meta"),
        (np.zeros(1, "u1,u1"), "array_hex_meta"),
        (np.ma.array([1], mask=[True]), "array_list_meta"),
        (np.zeros(2), "zero_dim"),
    ],
)
def test_a_mode_that_cannot_hold_the_array_is_refused(cli, tmp_path, array, mode):
    source = write(tmp_path / "in.arrow", v=objects([array]))
    done = cli("cat", source, "--array-mode", mode, check=False)
    assert done.returncode == 2 and f"{mode} cannot hold" in done.stderr


LARGE = {
    "c": np.arange(600, dtype="f4").reshape(20, 30),
    "fortran": np.asfortranarray(np.arange(600).reshape(20, 30)),
    "big": np.arange(256, dtype=">u2"),
    "text": np.array(["é"] * 300),
    "when": np.arange(300).astype("M8[ms]"),
    "small": np.arange(255, dtype="i2"),
}


def test_zanj_loads_ours(cli, tmp_path):
    values = [LARGE, None, {"../a b": LARGE["c"], "/": LARGE["big"]}, {(1,): LARGE["c"]}]
    source, archive = (
        write(tmp_path / "in.arrow", id=range(4), v=objects(values)),
        tmp_path / "a.zanj",
    )
    archive.write_bytes(cli("cat", source, "--array-mode=external", text=False).stdout)
    names = zipfile.ZipFile(archive).namelist()
    assert "0/v/c.npy" in names and "0/v/small.npy" not in names
    assert not any(".." in name or "//" in name for name in names)

    cli("pack", archive, tmp_path / "out.arrow")
    assert read(tmp_path / "out.arrow", "id").to_pylist() == [0, 1, 2, 3]
    for found in ([row["v"] for row in ZANJ().read(archive)], loads(read(tmp_path / "out.arrow"))):
        assert_same(found[0].values(), LARGE.values())
        assert found[1] is None
        assert_same(found[2].values(), values[2].values())
        assert_same([found[3][0][1]], [LARGE["c"]])


def test_a_bad_cell_leaves_the_archive_readable(cli, tmp_path):
    cells = pickles([pickle.dumps([LARGE["c"], 10**50]), pickle.dumps(1)])
    flags = ["--array-mode=external", "--on-error=null", "--max-int-digits=45"]
    done = cli("cat", write(tmp_path / "in.arrow", v=cells), *flags, text=False)
    (tmp_path / "a.zanj").write_bytes(done.stdout)
    assert ZANJ().read(tmp_path / "a.zanj") == [{"v": None}, {"v": 1}]


def test_we_load_zanjs(cli, tmp_path):
    frame = pd.DataFrame({"a": [1, 2]})
    other = {"list": list(range(300)), "tuple": ("x",) * 300, "frame": frame}
    nested = [0] * 300 + [np.arange(3)]
    archive = ZANJ().save({"v": LARGE, "other": other, "nested": nested}, tmp_path / "a.zanj")
    out = tmp_path / "out.arrow"
    cli("pack", archive, out)
    assert_same(loads(read(out))[0].values(), LARGE.values())
    assert loads(read(out, "other")) == [{**other, "frame": frame.to_dict("records")}]
    assert repr(loads(read(out, "nested"))) == repr([nested])


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, 'the member "a.jsonl"'),
        ({"a.jsonl": json.dumps({FORMAT: "list:external", "$ref": "a.jsonl"})}, "twice"),
        ({"a.jsonl": " " * 10**7}, "--max-expansion"),
    ],
)
def test_damaged_archives_are_refused(cli, tmp_path, members, message):
    tree = json.dumps({"v": {FORMAT: "list:external", "$ref": "a.jsonl"}})
    with zipfile.ZipFile(tmp_path / "a.zanj", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"__zanj__.json": tree, **members}.items():
            archive.writestr(name, text)
    done = cli("pack", tmp_path / "a.zanj", tmp_path / "out", "--max-expansion=0", check=False)
    assert done.returncode == 2 and message in done.stderr
