"""Lists of floats, and very long arrays, whose Parquet pages are made without the Parquet crate."""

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


@pytest.mark.parametrize(
    ("dtype", "compression", "odd"),
    [
        ("f4", "snappy", []),
        ("f8", "zstd", []),
        ("f2", "none", []),
        ("f4", "gzip", []),
        ("f4", "snappy", [None]),
        ("f4", "snappy", [[]]),
        ("f4", "snappy", [[None] * 20]),
    ],
)
@pytest.mark.parametrize("is_fixed", [True, False])
def test_lists_of_floats_over_many_pages(cli, tmp_path, dtype, compression, odd, is_fixed):
    rng = np.random.default_rng(0)
    lengths = [200] * 3000 if is_fixed else rng.integers(1, 400, 3000)
    rows = [rng.random(length).astype(dtype).tolist() for length in lengths] + odd
    item = pa.from_numpy_dtype(np.dtype(dtype))
    floats = pa.array(rows, pa.list_(pa.float64()))
    floats = floats.cast(pa.list_(item, 200 if is_fixed and not odd else -1))
    table = pa.table({"in": pa.StructArray.from_arrays([floats, range(len(rows))], ["x", "n"])})
    source, out = tmp_path / "in.arrow", tmp_path / "out.parquet"
    with pa.ipc.new_file(source, table.schema) as writer:
        writer.write_table(table, max_chunksize=700)
    cli("convert", source, out, "--compression", compression)
    with duckdb.connect() as connection:
        by_duckdb = pa.table(connection.read_parquet(str(out)))
    for found in pq.read_table(out), pl.read_parquet(out).to_arrow(), by_duckdb:
        assert found["in"].to_pylist() == table["in"].to_pylist()
    assert pq.read_metadata(out).row_group(0).column(0).has_offset_index


def test_a_query_finds_rows_in_later_pages(cli, tmp_path):
    """DataFusion goes to them by the offset index."""
    floats = np.random.default_rng(0).random((30_000, 16))
    rows = [{"n": n, "x": row} for n, row in enumerate(floats)]
    source, out = write_objects(tmp_path / "in.parquet", obj=rows), tmp_path / "out.parquet"
    cli("unpack", source, out)
    flat, found = tmp_path / "flat.parquet", tmp_path / "found.parquet"
    cli("sql", "select obj.n as n, obj.x as x from t", "--table", f"t={out}", "--output", flat)
    cli(
        "sql",
        "select x from t where n in (25000, 29999)",
        "--table",
        f"t={flat}",
        "--output",
        found,
    )
    assert sorted(pq.read_table(found)["x"].to_pylist()) == sorted(floats[[25000, 29999]].tolist())
