"""Files from other writers, datasets that drift, and files that are damaged."""

import datetime as dt
import decimal
import itertools
import json
import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.data.extensions import ArrowPythonObjectArray

TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
VALUES = [{1: "a"}, 2**70, None, "a value that is too long to lie inside a view", 1 + 2j]
CELLS = [*map(pickle.dumps, VALUES), None]


def converted(cli, source, tmp_path, *flags):
    """The rows of `source`, as pyarrow and Ray's extension type load them after `convert`."""
    out = tmp_path / "converted.parquet"
    cli("convert", source, out, "--overwrite", *flags)
    return pq.read_table(out).to_pylist()


def write_ipc(table, path, codec=None, new=pa.ipc.new_file):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(table, 4)


@pytest.fixture
def source(tmp_path):
    cells = pa.array(CELLS, pa.large_binary())
    schema = pa.schema([pa.field("obj", cells.type, metadata=TAG)])
    pq.write_table(pa.table([cells], schema=schema), tmp_path / "source.parquet")
    return tmp_path / "source.parquet"


@pytest.mark.parametrize(
    ("method", "codec"),
    [
        *(
            ("write_parquet", c)
            for c in ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"]
        ),
        *itertools.product(["write_ipc", "write_ipc_stream"], ["uncompressed", "lz4", "zstd"]),
    ],
)
def test_reads_what_polars_writes(cli, source, tmp_path, method, codec):
    getattr(pl.read_parquet(source), method)(tmp_path / "polars", compression=codec)
    rows = converted(cli, tmp_path / "polars", tmp_path, "--pickled", "obj")
    assert [row["obj"] for row in rows] == [*VALUES, None]


@pytest.mark.parametrize("version", ["V1", "V2"])
@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_reads_what_duckdb_writes(cli, source, tmp_path, codec, version):
    out = tmp_path / "duckdb"
    duckdb.sql(
        f"copy (select obj, [obj] as l, {{'x': obj}} as s, 'a/b c' as k from '{source}') "
        f"to '{out}' (format parquet, compression {codec}, parquet_version {version}, "
        "partition_by k)"
    )
    assert converted(cli, out, tmp_path, "--pickled", "obj,l.element,s.x") == [
        {"obj": value, "l": [value], "s": {"x": value}, "k": "a/b c"} for value in [*VALUES, None]
    ]


def nestings(storage):
    """A table with the cells in each kind of container."""
    cells = pa.array(CELLS, pa.binary())
    cells = cells.dictionary_encode() if storage == "dictionary" else cells.cast(storage)
    item = pa.field("item", cells.type, metadata=TAG)
    offsets, keys = [*range(len(CELLS) + 1)], pa.array(["k"] * len(CELLS))
    struct = pa.StructArray.from_arrays([cells], fields=[item])
    columns = {
        "list": pa.ListArray.from_arrays(offsets, cells, pa.list_(item)),
        "large": pa.LargeListArray.from_arrays(offsets, cells, pa.large_list(item)),
        "fixed": pa.FixedSizeListArray.from_arrays(cells, type=pa.list_(item, 1)),
        "map": pa.MapArray.from_arrays(offsets, keys, cells, pa.map_(pa.string(), item)),
        "struct": struct,
        "deep": pa.ListArray.from_arrays(offsets, struct),
    }
    return pa.table(columns).append_column(item, cells)


@pytest.mark.parametrize(
    ("storage", "write"),
    [
        *itertools.product(["binary", "large_binary", "dictionary"], [pq.write_table, write_ipc]),
        (pa.binary_view(), write_ipc),  # pyarrow cannot write nested views to Parquet.
    ],
)
def test_reads_every_layout_at_every_nesting(cli, tmp_path, storage, write):
    write(nestings(storage), tmp_path / "in")
    assert converted(cli, tmp_path / "in", tmp_path) == [
        {
            **dict.fromkeys(["list", "large", "fixed"], [value]),
            "map": [("k", value)],
            "struct": {"item": value},
            "deep": [{"item": value}],
            "item": value,
        }
        for value in [*VALUES, None]
    ]


# Ray gives each of these blocks another type.
BLOCKS = [
    [None],
    [True],
    [2**60 + 1],
    [2**70],
    [0.5],
    ["text"],
    [b"bytes"],
    [decimal.Decimal("1.25")],
    [dt.date(2024, 2, 29)],
    [dt.datetime(2024, 2, 29, 1, 2, 3, 4)],
    [dt.timedelta(days=1, microseconds=1)],
    [[1, None]],
    [["a"], []],
    [{"a": {"b": [1]}}],
    [{1, 2}, 3],
]


@pytest.fixture(scope="module")
def blocks(local_ray, tmp_path_factory):
    """A file that Ray wrote for each of `BLOCKS`."""
    directory = tmp_path_factory.mktemp("blocks")
    for index, values in enumerate(BLOCKS):
        dataset = local_ray.data.from_items([{"v": v} for v in values], override_num_blocks=1)
        dataset.write_parquet(str(directory / str(index)))
    return [min((directory / str(index)).iterdir()) for index in range(len(BLOCKS))]


def test_any_two_of_rays_blocks_are_one_column(cli, blocks, tmp_path):
    assert len({str(pq.read_schema(file)) for file in blocks}) == len(BLOCKS) - 1
    for pair in itertools.combinations(range(len(BLOCKS)), 2):
        directory = tmp_path / str(pair)
        directory.mkdir()
        for index in pair:
            os.link(blocks[index], directory / f"{index}.parquet")
        # With a file of pickles among them, the column is an object column.
        os.link(blocks[-1], directory / "last.parquet")
        found = [row["v"] for row in converted(cli, directory, tmp_path)]
        expected = [value for index in (*pair, -1) for value in BLOCKS[index]]
        assert [(type(v), v) for v in found] == [(type(v), v) for v in expected]


def test_tensors_of_other_dtypes_and_ranks_stay_arrays(cli, local_ray, tmp_path):
    arrays = [np.ones((2, 2), "f4"), np.arange(6).reshape(2, 3), np.ones((1, 2, 3), "u1")]
    for index, array in enumerate(arrays):
        local_ray.data.from_numpy(array[None]).write_parquet(str(tmp_path / "in" / str(index)))
    cells = ArrowPythonObjectArray.from_objects(["no array"])
    pq.write_table(pa.table({"data": cells}), tmp_path / "in" / "3.parquet")
    *found, last = [row["data"] for row in converted(cli, tmp_path / "in", tmp_path)]
    assert last == "no array"
    for ours, theirs in zip(found, arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_partition_values_stay_inside_the_output(cli, tmp_path):
    values = ["../../escaped", "/absolute", "..", "a\\b", "\x1b[2J"]
    table = pa.table({"id": range(len(values)), "k": values})
    source, out = tmp_path / "a" / "b" / "in", tmp_path / "a" / "b" / "out"
    pq.write_to_dataset(table, source, partition_cols=["k"])
    cli("convert", source, out)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(path.parents[1] for path in files) == [source] * 5 + [out] * 5
    lines = cli("cat", out, "--format", "jsonl").stdout.splitlines()
    assert sorted(map(json.loads, lines), key=lambda row: row["id"]) == table.to_pylist()


def damaged(data, rng):
    data, at = bytearray(data), rng.randrange(len(data) - 8)
    match rng.randrange(5):
        case 0:
            del data[at:]
        case 1:
            data[at] ^= 1 << rng.randrange(8)
        case 2:
            data[at : at + 5] = b"\xfe\xff\xff\xff\x07"  # The largest i32, as a Thrift varint.
        case 3:
            at -= at % 4
            data[at : at + 4] = (2**31 - 1 - rng.randrange(2) * 2**30).to_bytes(4, "little")
        case 4:
            at -= at % 8
            data[at : at + 8] = (2 ** rng.choice([31, 33, 40, 62])).to_bytes(8, "little")
    return data


DELTAS = {"n": "DELTA_BINARY_PACKED", "s": "DELTA_BYTE_ARRAY", "item": "DELTA_LENGTH_BYTE_ARRAY"}
WRITERS = {
    "parquet": lambda table, path: pq.write_table(table, path, compression="none"),
    "parquet-deltas": lambda table, path: pq.write_table(
        table.select(list(DELTAS)),
        path,
        compression="none",
        use_dictionary=False,
        column_encoding=DELTAS,
        data_page_version="2.0",
        store_schema=False,
    ),
    "parquet-zstd": lambda table, path: pq.write_table(
        table, path, compression="zstd", store_schema=False
    ),
    "ipc": write_ipc,
    "ipc-lz4": lambda table, path: write_ipc(table, path, "lz4"),
    "stream-zstd": lambda table, path: write_ipc(table, path, "zstd", pa.ipc.new_stream),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("writer", WRITERS)
def test_damage_gives_rows_or_an_error_in_2_gb(cli, tmp_path, writer):
    text = pa.array([f"text {i}" for i in range(len(CELLS))])
    table = nestings("large_binary").select(["map", "fixed", "deep", "item"])
    for name, column in [
        ("n", pa.array(range(len(CELLS)))),
        ("s", text),
        ("d", text.dictionary_encode()),
        ("v", text.cast(pa.string_view())),
        ("null", pa.nulls(len(CELLS))),
    ]:
        table = table.append_column(name, column)
    WRITERS[writer](table, tmp_path / "whole")
    whole = (tmp_path / "whole").read_bytes()
    limited = type(cli)("/bin/sh")

    def outcome(seed):
        path = tmp_path / f"seed-{seed}"
        path.write_bytes(damaged(whole, random.Random(seed)))
        script = 'ulimit -v 2000000 && exec "$0" cat "$1" --format jsonl'
        done = limited("-c", script, cli, path, check=False, text=False, timeout=30)
        named = done.returncode == 2 and bytes(path) in done.stderr
        fine = (done.returncode == 0 or named) and b"panicked" not in done.stderr
        return done.returncode if fine else (seed, done.returncode, done.stderr[:200])

    with ThreadPoolExecutor(2) as pool:
        outcomes = set(pool.map(outcome, range(int(os.environ.get("DAMAGE_ROUNDS", 100)))))
    assert outcomes == {0, 2}


def write_dictionary(table, path):
    column = pa.DictionaryArray.from_arrays([0], table["obj"].chunk(0).slice(1))
    write_ipc(pa.table({"obj": column}), path, "zstd")


INFLATING = {
    # The Parquet crate decompresses an LZ4 page whole, and we read a zstd page as a stream.
    'column "obj": a page': lambda table, path: pq.write_table(
        table, path, compression="lz4", use_dictionary=False, write_statistics=False
    ),
    'column "obj": a cell': lambda table, path: pq.write_table(
        table, path, compression="zstd", use_dictionary=False, write_statistics=False
    ),
    'column "obj", row 1: a cell': lambda table, path: write_ipc(table, path, "zstd"),
    "a dictionary": write_dictionary,
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize("what", INFLATING)
def test_a_cell_that_inflates_past_1_gib_is_refused_before_it_is_allocated(cli, tmp_path, what):
    ends = np.array([0, 1, 2**30 + 2])
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(np.zeros(ends[-1], "u1"))]
    path = tmp_path / "inflating"
    INFLATING[what](pa.table({"obj": pa.Array.from_buffers(pa.large_binary(), 2, buffers)}), path)
    script = 'ulimit -d 800000 && exec "$0" cat "$1" --format jsonl'
    done = type(cli)("/bin/sh")("-c", script, cli, path, check=False)
    assert done.returncode == 2
    assert f"{path}: {what} decompresses to more than 1 GiB" in done.stderr
