"""`pack` of JSON Lines, against Python's `json`, and `cat --tagged | pack`, against the objects."""

import datetime as dt
import json
import math
import pickle
import struct

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from describe import describe
from object_files import (
    OBJECT,
    corpus_cells,
    loadable,
    loads,
    objects,
    pickles,
    read,
    strict_rows,
    write,
)
from test_encode import Holder, Keywords, graphs, outline


@pytest.fixture(scope="module")
def pack(cli, tmp_path_factory):
    out = tmp_path_factory.mktemp("pack") / "out.arrow"

    def run(text, *flags):
        data = text.encode() if isinstance(text, str) else text
        cli("pack", "-", out, "--overwrite", *flags, input=data, text=False)
        return pa.ipc.open_file(out).read_all().combine_chunks()

    return run


@pytest.fixture(scope="module")
def round_trip(cli, pack, tmp_path_factory):
    source = tmp_path_factory.mktemp("tagged") / "in.arrow"

    def run(**columns):
        text = cli("cat", write(source, **columns), "--tagged").stdout
        strict_rows(text)
        return pack(text, "--trusted")

    return run


def values_of(table, name="v"):
    return loads(table[name].chunk(0))


texts = st.text(st.characters() | st.sampled_from('\ud83d\ude00"\\/\b\n'))
atoms = st.none() | st.booleans() | st.integers(-(10**40), 10**40) | st.floats() | texts
documents = st.recursive(atoms, lambda c: st.lists(c) | st.dictionaries(texts, c), max_leaves=8)


@settings(max_examples=30)
@given(values=st.lists(documents, min_size=1, max_size=20))
def test_plain_json_loads_as_in_python(pack, values):
    lines = [json.dumps({"v": value}) for value in values]
    found = values_of(pack("\n".join(lines), "--columns=v"))
    assert repr(found) == repr([json.loads(line)["v"] for line in lines])


def test_spellings_that_python_reads_but_does_not_write(pack):
    cells = [
        "-0",
        "1E+2",
        "1e999",
        '{"a":1,"b":2,"a":3}',
        '"é\\u00E9\\/"',
        "[ 1 ,\t2 ]",
        "9" * 4000,
    ]
    found = values_of(pack("\n".join(f'{{"v":{cell}}}' for cell in cells), "--columns=v"))
    assert repr(found) == repr([json.loads(cell) for cell in cells])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, None, -(2**63)], pa.int64()),
        ([1, 0.5, math.inf], pa.float64()),
        ([True, None], pa.bool_()),
        (["é", None], pa.string()),
        ([None], pa.null()),
        ([[], None, [["a"], None]], pa.list_(pa.list_(pa.string()))),
        ([{"a": 1, "b": None}, None, {"b": "x", "a": 2}], pa.struct({"a": "int64", "b": "string"})),
        ([2**53 + 1, 0.5], OBJECT),
        ([2**64], OBJECT),
        ([1, True], OBJECT),
        (["\ud800"], OBJECT),
        ([{}], OBJECT),
        ([{"a": 1}, {"b": 1}], OBJECT),
        ([1] * 10_000 + ["late"], OBJECT),
    ],
)
def test_other_columns_are_native_if_that_loses_nothing(pack, values, expected):
    column = pack("\n".join(json.dumps({"v": value}) for value in values))["v"]
    assert getattr(column.type, "extension_name", column.type) == expected
    assert column.to_pylist() == values


ROWS = [{"id": 1, "v": {"é": "😀"}}, {"id": 2}]
CLEAN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "data",
    [
        *(("\ufeff" + CLEAN).encode(codec) for codec in ("utf-8", "utf-16-le", "utf-16-be")),
        *(CLEAN.replace("\n", end).encode() for end in ("\r\n", "\r", "\n \n\n", " \t\n")),
        CLEAN.strip().encode(),
        ("\ufeff\n" + CLEAN).encode(),
    ],
)
def test_however_the_file_was_saved(cli, tmp_path, data):
    (tmp_path / "in.txt").write_bytes(data)
    cli("pack", tmp_path / "in.txt", tmp_path / "out.arrow", "--columns=v")
    assert read(tmp_path / "out.arrow", "id").to_pylist() == [1, 2]
    assert loads(read(tmp_path / "out.arrow")) == [ROWS[0]["v"], None]


@pytest.mark.parametrize(
    "data",
    [
        b'{"v": "caf\xe9"}',
        b'\xef\xbb\xbf{"v": "caf\xe9"}',
        *(CLEAN.encode(codec) for codec in ("utf-16-le", "utf-16-be")),
    ],
)
def test_latin_1_and_utf_16_without_a_mark_are_refused(cli, tmp_path, data):
    (tmp_path / "in.txt").write_bytes(data)
    done = cli("pack", tmp_path / "in.txt", tmp_path / "out.arrow", "--columns=v", check=False)
    assert done.returncode == 2 and "line 1" in done.stderr


def tagged(value):
    return json.dumps({"v": {"$arrow-pickle": 1, "value": value}})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 1, "v": [1,]}', "column \"v\", line 3, byte 18: expected a JSON value, found ']'"),
        ('{"v": "cut', 'column "v", line 3'),
        ('{"v": 01}', "line 3"),
        ('{"v": "\\x"}', "expected an escape"),
        ('{"v": "\udce9"}', "not UTF-8"),
        ('{"v": 1} {"v": 2}', "line 3, byte 9"),
        ("[1]", "line 3: expected a row"),
        ("{", "jq -c"),
        ('{"v": ' + "9" * 100_001 + "}", "--max-int-digits"),
        ('{"v": ' + "[" * 300_000 + "]" * 300_000 + "}", "--max-depth"),
        ('{"v": {"$arrow-pickle": 2, "value": 1}}', "version 2"),
        (tagged({"$ref": 1}), "no value has $id 1"),
        (tagged({"$id": 1, "value": {"$ref": 1}}), "no such tag"),
        (tagged({"$id": 1, "value": {"$tuple": [{"$ref": 1}]}}), "--max-depth"),
        (tagged({"$set": [[]]}), "cannot hash"),
        (tagged({"$tuple": [], "more": 1}), "cannot have the member"),
        (tagged({"$call": 1}), "cannot call"),
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_bad_lines(cli, tmp_path, line, message):
    source, out = tmp_path / "in.jsonl", tmp_path / "out.arrow"
    source.write_text(f'{{"v": 1}}\r\n\n{line}\n{{"v": 2}}', "utf-8", "surrogateescape")
    done = cli("pack", source, out, "--columns=v", check=False)
    assert done.returncode == 2 and not out.exists()
    assert f"{source}: " in done.stderr and "line 3" in done.stderr and message in done.stderr
    assert "1 bad cell" in cli("pack", source, out, "--columns=v", "--on-error=null").stderr
    assert loads(read(out)) == [1, None, 2]


def test_other_refusals(cli, tmp_path):
    def refusal(text, *flags):
        done = cli("pack", "-", tmp_path / "out", *flags, input=text, check=False)
        assert done.returncode == 2
        return done.stderr

    assert 'no column "w"' in refusal(CLEAN, "--columns=w")
    assert "no line has a column" in refusal("")
    assert "found the tagged form" in refusal(tagged(1), "--no-tagged")


@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")
def test_the_tagged_corpus(round_trip, corpus):
    cells = corpus_cells(corpus)
    packed = round_trip(v=pickles(list(cells)))["v"].chunk(0).storage.to_pylist()
    packed, originals = dict(zip(cells, packed, strict=True)), loadable(cells)
    assert len(originals) > 650
    for cell, value in originals.items():
        assert describe(pickle.loads(packed[cell])) == describe(value), cells[cell]


@settings(max_examples=40)
@given(value=graphs())
def test_tagged_sharing_and_cycles(round_trip, value):
    cells = [pickle.dumps(value, protocol) for protocol in (0, 2, 5)]
    for cell, found in zip(cells, values_of(round_trip(v=pickles(cells))), strict=True):
        assert outline(found, {}) == outline(pickle.loads(cell), {})


def test_values_that_look_like_something_else(round_trip):
    long = "k" * 100
    values = [
        {"$tuple": [1], "$arrow-pickle": 1},
        {"__muutils_format__": "numpy.ndarray"},
        ["\ud83d\ude00", "NaN", math.nan, -math.nan, struct.unpack("d", b"\1\0\0\0\0\0\xf8\x7f")],
        [{long: long}, {long: 1}],
    ]
    assert outline(values_of(round_trip(v=objects(values))), {}) == outline(values, {})


def test_cycles_through_arguments_and_keywords(round_trip):
    holder, keywords = Holder([]), Keywords(size=3)
    holder.items.append(holder)
    first, second = values_of(round_trip(v=pickles([*map(pickle.dumps, [holder, keywords])])))
    assert first.items[0] is first and vars(second) == vars(keywords)


def test_null_is_not_none(round_trip):
    cells = round_trip(v=pickles([None, pickle.dumps(None)]))["v"].chunk(0)
    assert cells.is_null().to_pylist() == [True, False] and loads(cells) == [None, None]


def test_native_columns_beside_objects(round_trip):
    native = {
        "id": pa.array([1, None]),
        "x": pa.array([1.0, math.inf]),
        "text": pa.array(["NaN", "$ref"]),
        "nested": pa.array([{"a": [1]}, None]),
    }
    other = {"at": [dt.datetime(2024, 1, 1), None], "raw": [b"\xff", b""]}
    table = round_trip(**native, **other, v=objects([1, np.arange(2)]))
    assert table.select(list(native)) == pa.table(native)
    assert {name: values_of(table, name) for name in other} == other
    assert repr(values_of(table)) == repr([1, np.arange(2)])


@pytest.mark.parametrize(
    "name", ["dtypes", "legacy", "optimizer", "shared_storage", "whole_module"]
)
def test_a_tagged_checkpoint_holds_its_tensors(cli, corpus, tmp_path, name):
    path, out = corpus / "torch" / f"{name}.pt", tmp_path / "out.arrow"
    cli("pack", "-", out, "--trusted", input=cli("cat", path, "--tagged").stdout)
    assert cli("cat", out, "--format=jsonl").stdout == cli("cat", path, "--format=jsonl").stdout
