"""The command between real writers and readers: pyarrow, a running Ray, a terminal and signals."""

import datetime as dt
import fcntl
import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import termios
import time
import unicodedata
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.data.extensions import ArrowPythonObjectArray

CODECS = ["none", "snappy", "gzip", "brotli", "lz4", "zstd"]
VALUES = [{1: "a"}, 2**70, None, dt.date(2024, 2, 29), 1 + 2j]
AS_JSON = [[[1, "a"]], 2**70, None, "2024-02-29", [1.0, 2.0]]


def rows_of(cli, path, *flags):
    lines = cli("cat", path, "--format", "jsonl", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path)
    return (pa.ipc.open_file if path.suffix == ".arrow" else pa.ipc.open_stream)(path).read_all()


@pytest.fixture
def table():
    return pa.table({"id": range(len(VALUES)), "obj": ArrowPythonObjectArray.from_objects(VALUES)})


@pytest.mark.parametrize("codec", CODECS)
def test_reads_what_pyarrow_and_ray_compress(cli, local_ray, tmp_path, table, codec):
    pq.write_table(table, tmp_path / "pyarrow", compression=codec)
    local_ray.data.from_arrow(table).write_parquet(str(tmp_path / "ray"), compression=codec)
    for name in ("pyarrow", "ray"):
        assert [row["obj"] for row in by_id(rows_of(cli, tmp_path / name))] == AS_JSON


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_reads_ipc(cli, tmp_path, table, new, codec):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with new(tmp_path / "data", table.schema, options=options) as writer:
        writer.write_table(table, 2)
    assert [row["obj"] for row in rows_of(cli, tmp_path / "data")] == AS_JSON


@pytest.mark.parametrize("codec", CODECS)
def test_pyarrow_reads_each_compression(cli, tmp_path, table, codec):
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(table, source)
    cli("convert", source, out, "--compression", codec)
    assert read(out) == table
    found = pq.read_metadata(out).row_group(0).column(1).compression
    assert found.startswith(codec.replace("none", "uncompressed").upper())


@pytest.mark.parametrize(
    "case", ["classes_main", "none_vs_null", "large_cells", "list_of_objects", "struct_of_objects"]
)
def test_cells_stay_byte_for_byte_through_every_container(cli, corpus, tmp_path, case):
    source = min((corpus / "ray" / case).glob("*.parquet"))
    original = read(source)
    for name in ("a.arrow", "b.arrows", "c.parquet"):
        cli("convert", source, tmp_path / name)
        source = tmp_path / name
        assert read(source) == original


def test_ray_reads_back_a_partitioned_dataset(cli, local_ray, tmp_path):
    rows = [{"id": i, "part": f"p {i % 2}", "obj": Fraction(i, 3)} for i in range(4)]
    source, out = tmp_path / "in", tmp_path / "out"
    local_ray.data.from_items(rows).write_parquet(str(source), partition_cols=["part"])
    cli("convert", source, out)
    assert {path.name for path in out.iterdir()} == {path.name for path in source.iterdir()}
    assert by_id(local_ray.data.read_parquet(str(out)).take_all()) == rows


def test_ray_reads_packed_and_nested_columns(cli, local_ray, tmp_path, table):
    native = [{"at": dt.datetime(2024, 1, i + 1), "tags": ["a"] * i} for i in range(len(VALUES))]
    cells = table["obj"].combine_chunks()
    table = table.append_column("native", pa.array(native))
    table = table.append_column("nested", pa.StructArray.from_arrays([cells], ["x"]))
    pq.write_table(table, tmp_path / "in.parquet")
    cli("pack", tmp_path / "in.parquet", tmp_path / "out", "--columns", "native,obj")
    assert by_id(local_ray.data.read_parquet(str(tmp_path / "out")).take_all()) == [
        {"id": i, "obj": value, "native": native[i], "nested": {"x": value}}
        for i, value in enumerate(VALUES)
    ]


def test_ray_reads_converted_drift(cli, local_ray, corpus, tmp_path):
    def converted(case, column):
        cli("convert", corpus / "ray" / case, tmp_path / case)
        rows = local_ray.data.read_parquet(str(tmp_path / case)).take_all()
        return [row[column] for row in by_id(rows)]

    expected = [1, 2, 3, "x", None, None, {"a": 1}, {"a": 2}, "y", "z", None, None]
    assert converted("type_drift", "obj") == expected
    shapes = [(2, 2), (2, 2), (2, 3), (2, 3), (1, 2), (3, 2)]
    for index, (found, shape) in enumerate(
        zip(converted("tensor_drift", "t"), shapes, strict=True)
    ):
        np.testing.assert_array_equal(found, np.full(shape, index, "f4"), strict=True)


def test_converted_files_of_ray_2_51_keep_their_tensors(cli, local_ray, corpus, tmp_path):
    # The same values, as the Ray that wrote JSON metadata stored them.
    expected = local_ray.data.read_parquet(
        [str(path) for path in (corpus / "ray" / "ray2_40_tensors").glob("*.parquet")]
    ).take_all()
    cli("convert", corpus / "ray" / "ray2_51_tensors", tmp_path / "out")
    found = local_ray.data.read_parquet(str(tmp_path / "out")).take_all()
    assert any(isinstance(value, np.ndarray) for value in found[0].values())
    for ours, theirs in zip(by_id(found), by_id(expected), strict=True):
        for name, value in theirs.items():
            np.testing.assert_array_equal(ours[name], value, strict=True)


def test_a_table_fits_the_terminal(cli, tmp_path):
    columns = {
        "id": [1, 2],
        "名前": ["世界" * 40, "\x1b[2J"],
        **{f"c{i}": [i, i] for i in range(20)},
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 50, 0, 0))
    command = [cli, "cat", tmp_path / "in.parquet"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, check=True)
    lines = os.read(ours, 1 << 16).decode().splitlines()
    os.close(ours)
    os.close(theirs)
    widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines]
    assert len(lines) == 4 and 45 < max(widths) <= 50
    assert "…" in lines[2] and "\x1b" not in lines[3]
    assert b"did not fit" in done.stderr


@pytest.fixture
def older(cli, tmp_path, table):
    """A long input, and a directory that holds an older output."""
    pq.write_table(table, tmp_path / "short.parquet")
    cli("convert", tmp_path / "short.parquet", tmp_path / "outputs" / "out")
    pq.write_table(pa.table({"v": np.arange(10_000_000) % 1000}), tmp_path / "long.parquet")
    return tmp_path / "long.parquet", tmp_path / "outputs"


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("out", ["out", "new.parquet"])
def test_a_signal_leaves_no_output_and_harms_nothing(cli, tmp_path, older, number, out):
    source, outputs = older
    before = contents(tmp_path)
    command = [cli, "pack", source, outputs / out, "--columns", "v", "--overwrite"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and len(os.listdir(outputs)) == 1:
            time.sleep(0.005)
        process.send_signal(number)
    if number == signal.SIGKILL:
        assert [row["obj"] for row in rows_of(cli, outputs)] == AS_JSON
        assert pq.read_table(outputs).num_rows == len(VALUES)
        shutil.rmtree(next(outputs.glob(".arrow-pickle-*")))
    else:
        assert process.returncode == 130
    assert contents(tmp_path) == before


@pytest.mark.parametrize("out", ["out", "new.parquet", "new.arrow"])
def test_a_full_disk_leaves_no_output_and_harms_nothing(cli, tmp_path, older, out):
    source, outputs = older
    before = contents(tmp_path)
    # A limit on the size of files fails writes as a full disk does, and needs no privilege.
    script = 'trap "" XFSZ && ulimit -f 64 && exec "$@"'
    command = ["sh", "-c", script, "sh", cli, "convert", source, outputs / out, "--overwrite"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and str(outputs / out) in done.stderr
    assert "File too large" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("form", ["table", "jsonl"])
def test_a_closed_pipe_ends_cat_quietly(cli, older, form):
    command = [cli, "cat", older[0], "--format", form]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
