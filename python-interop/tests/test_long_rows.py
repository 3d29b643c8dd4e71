"""Arrays so long that their Parquet pages are made a part of a row at a time."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unpacking import write_objects

LONG = 2**23 + 3


@pytest.mark.parametrize(
    ("dtype", "compression", "lengths"),
    [
        ("u1", "snappy", [LONG, LONG]),
        ("i1", "zstd", [LONG, 1]),
        ("i2", "none", [LONG]),
        ("f2", "snappy", [LONG]),
        ("u4", "snappy", [5, LONG]),
        ("i1", "snappy", [LONG, 0]),
    ],
)
def test_every_reader_gets_the_values(cli, tmp_path, dtype, compression, lengths):
    numbers = np.random.default_rng(0).integers(-30_000, 30_000, sum(lengths)).astype(dtype)
    arrays = np.split(numbers, np.cumsum(lengths)[:-1])
    rows = [{"name": "a", "in": {"data": array, "tags": [{"b": 1, "c": 2}]}} for array in arrays]
    source, out = write_objects(tmp_path / "in.parquet", obj=rows), tmp_path / "out.parquet"
    cli("unpack", source, out, "--compression", compression)
    cli("convert", out, tmp_path / "out.arrow")
    with duckdb.connect() as connection:
        by_duckdb = pa.table(connection.read_parquet(str(out)))
    ours = pa.ipc.open_file(tmp_path / "out.arrow").read_all()
    for table in pq.read_table(out), pl.read_parquet(out).to_arrow(), by_duckdb, ours:
        columns = table.flatten().flatten()
        assert columns["obj.name"].to_pylist() == ["a"] * len(rows)
        assert columns["obj.in.tags"].to_pylist() == [[{"b": 1, "c": 2}]] * len(rows)
        for found, array in zip(columns["obj.in.data"], arrays, strict=True):
            assert np.array_equal(found.values.to_numpy(), array)
