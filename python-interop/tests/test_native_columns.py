"""Ordinary columns of other writers keep their values through a Parquet output."""

import json

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from unpacking import ENGINES


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.parquet"


@pytest.mark.parametrize(("each", "files"), [(100, 2), (64, 2), (30, 12), (20_000, 2)])
def test_categories_that_differ_between_files(cli, tmp_path, out, each, files):
    source, values = tmp_path / "in", [f"v{n}" for n in range(each * files)]
    source.mkdir()
    for index in range(files):
        frame = pd.DataFrame({"c": pd.Categorical(values[index * each :][:each])})
        frame.to_parquet(source / f"{index}.parquet")
    cli("convert", source, out)
    assert pq.read_schema(out).types == pq.read_schema(source / "0.parquet").types
    for engine in ("pyarrow", "polars", "duckdb"):
        assert ENGINES[engine](out) == {"c": values}, engine
    lines = cli("cat", out, "--format=jsonl").stdout.splitlines()
    assert [json.loads(line)["c"] for line in lines] == values


def test_a_categorical_is_never_in_a_wrong_order(cli, tmp_path, out):
    levels = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    pd.DataFrame({"c": levels}).to_parquet(tmp_path / "in.parquet")
    cli("convert", tmp_path / "in.parquet", out)
    found = pd.read_parquet(out)["c"]
    assert found.tolist() == ["high", "low"] and found.dtype == levels.dtype

    cli("convert", tmp_path / "in.parquet", tmp_path / "out.arrow")
    assert pa.ipc.open_file(tmp_path / "out.arrow").read_pandas()["c"].max() == "high"


def test_duckdb_types(cli, tmp_path, out):
    source = tmp_path / "in.parquet"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.sql(
            "select '00000000-0000-0000-0000-000000000001'::uuid u, '{}'::json j, "
            "interval '3 months 1 day' i, [interval '1 year'] nested"
        ).write_parquet(str(source))
        cli("convert", source, out)
        before, after = (connection.read_parquet(str(p)).select("u, j") for p in (source, out))
        assert (after.types, after.fetchall()) == (before.types, before.fetchall())
    assert pq.read_table(out).to_pylist() == pq.read_table(source).to_pylist()
