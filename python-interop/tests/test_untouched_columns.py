"""Columns without objects come out as each engine sees them in the input."""

import json
import pickle
import random

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import arrow_tables as tables

SEEDS = [1, 2]
# Each writer, with the readers that can open all that it writes.
WRITERS = {
    "pyarrow": (tables.write_with_pyarrow, ["pyarrow", "duckdb"]),
    "spark": (tables.write_as_spark, ["duckdb"]),
    "pandas": (tables.write_with_pandas, ["pyarrow", "duckdb", "pandas"]),
    "polars": (tables.write_with_polars, ["pyarrow", "duckdb", "polars"]),
    "duckdb": (tables.write_with_duckdb, ["pyarrow", "duckdb"]),
}
MARK = b"arrow_pickle.parquet_type"


def write(writer, seed, path):
    path.parent.mkdir(exist_ok=True)
    WRITERS[writer][0](random.Random(seed), path)
    return path


def assert_seen_alike(writer, inputs, outputs):
    for reader in WRITERS[writer][1]:
        see = getattr(tables, f"seen_by_{reader}")
        before, after = see(inputs), see(outputs)
        assert list(after) == list(before), reader
        for name in before:
            assert after[name] == before[name], (reader, name)


def footer(path):
    keys = dict(pq.read_metadata(path).metadata or {})
    return keys.pop(b"ARROW:schema", None) is not None, keys, pq.read_schema(path).metadata


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("job", ["unpack", "convert", "convert --compression zstd --threads 1"])
def test_one_file_comes_out_as_it_went_in(cli, tmp_path, writer, seed, job):
    source, out = write(writer, seed, tmp_path / "in.parquet"), tmp_path / "out.parquet"
    command, *flags = job.split()
    assert "lost:" not in cli(command, source, out, *flags).stderr
    assert_seen_alike(writer, [source], [out])
    assert footer(out) == footer(source)
    if flags:
        group = pq.read_metadata(out).row_group(0)
        assert {group.column(i).compression for i in range(group.num_columns)} == {"ZSTD"}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_directory_is_mirrored_and_merged(cli, tmp_path, writer):
    inputs = [write(writer, seed, tmp_path / "in" / f"{seed}.parquet") for seed in SEEDS]
    assert "nothing was lost" in cli("unpack", tmp_path / "in", tmp_path / "out").stderr
    outputs = [tmp_path / "out" / path.name for path in inputs]
    assert_seen_alike(writer, inputs, outputs)
    assert list(map(footer, outputs)) == list(map(footer, inputs))

    merged = tmp_path / "all.parquet"
    assert "nothing was lost" in cli("unpack", tmp_path / "in", merged).stderr
    assert_seen_alike(writer, inputs, [merged])


@pytest.mark.parametrize("writer", ["pyarrow", "pandas", "polars"])
def test_ipc_output_and_the_python_reader_give_what_pyarrow_reads(cli, tmp_path, writer):
    source = write(writer, 3, tmp_path / "in.parquet")
    cli("unpack", source, tmp_path / "out.arrow")
    expected = pq.read_table(source)
    for table in feather.read_table(tmp_path / "out.arrow"), ap.read_table(source):
        found = tables.arrow_view(table)
        for name, view in tables.arrow_view(expected).items():
            assert found[name] == view, name
        assert (table.schema.metadata or {}).items() >= (expected.schema.metadata or {}).items()


@pytest.mark.parametrize("seed", SEEDS)
def test_ipc_input_keeps_all_in_ipc_and_what_pyarrow_keeps_in_parquet(cli, tmp_path, seed):
    table, source = tables.arrow_table(random.Random(seed)), tmp_path / "in.arrow"
    feather.write_feather(table, source, chunksize=16)
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out.feather").stderr
    assert tables.arrow_view(feather.read_table(tmp_path / "out.feather")) == tables.arrow_view(
        table
    )

    report = tmp_path / "report.json"
    cli("unpack", source, tmp_path / "out.pq", "--report", report)
    pq.write_table(table, tmp_path / "theirs.parquet")
    ours, theirs = (tables.seen_by_pyarrow([tmp_path / n]) for n in ("out.pq", "theirs.parquet"))
    original = tables.arrow_view(table)
    for name in theirs:
        assert ours[name] == theirs[name], name
    changed = {name for name in original if ours[name][0] != original[name][0]}
    paths = [loss["path"] for loss in json.loads(report.read_text())["losses"]]
    assert {path.replace("[", ".").split(".")[0] for path in paths} == changed


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb", "spark"])
@pytest.mark.parametrize("out", ["out.parquet", "out"])
def test_columns_beside_a_packed_one_pass_through_pack_and_unpack(cli, tmp_path, writer, out):
    source = write(writer, 4, tmp_path / "in.parquet")
    name = {"pyarrow": "int8", "duckdb": "i", "spark": "in_at"}[writer]
    cli("pack", source, tmp_path / "packed.parquet", "--columns", name, "--threads", 2)
    cli("unpack", tmp_path / "packed.parquet", tmp_path / out)
    result = tmp_path / out if "." in out else tmp_path / out / "packed.parquet"
    for reader in WRITERS[writer][1]:
        see = getattr(tables, f"seen_by_{reader}")
        before, after = see([source]), see([result])
        assert after.pop(name)[1] == before.pop(name)[1]
        assert after == before


@pytest.mark.parametrize("writer", ["duckdb", "pandas", "spark"])
def test_sql_output_keeps_the_columns_that_it_selects(cli, tmp_path, writer):
    inputs = [write(writer, seed, tmp_path / "in" / f"{seed}.parquet") for seed in SEEDS]
    out, table = tmp_path / "out.parquet", f"t={tmp_path / 'in'}"
    cli("sql", "select * from t", "--table", table, "--output", out, "--threads", 1)
    assert_seen_alike(writer, inputs, [out])


def test_sql_output_keeps_the_order_of_categories_through_a_sort(cli, tmp_path):
    for seed in SEEDS:
        write("pandas", seed, tmp_path / "in" / f"{seed}.parquet")
    query = "select level as l, big from t where level <> 'low' order by big"
    for name, read in ("out.parquet", pq.read_table), ("out.arrow", feather.read_table):
        cli("sql", query, "--table", f"t={tmp_path / 'in'}", "--output", tmp_path / name)
        levels = read(tmp_path / name)["l"].to_pandas().cat
        assert (levels.ordered, list(levels.categories)) == (True, ["low", "mid", "high", "unused"])


def test_parquet_types_that_ipc_lacks_are_reported_and_come_back(cli, tmp_path):
    source = write("duckdb", 5, tmp_path / "in.parquet")
    report = cli("unpack", source, tmp_path / "out.arrow").stderr
    for name in "interval", "timetz", "variant", "intervals[]", "times.t":
        assert f"{name}: type not kept" in report
    # The marks are a stored format, so their text must stay.
    schema = feather.read_table(tmp_path / "out.arrow").schema
    marks = {field.name: field.metadata[MARK] for field in schema if MARK in (field.metadata or {})}
    assert marks.items() >= {("interval", b'"interval"'), ("timetz", b'"time_utc"')}
    assert marks["variant"] == b'{"variant":{"version":1}}'
    cli("convert", tmp_path / "out.arrow", tmp_path / "back.parquet")
    assert tables.seen_by_duckdb([tmp_path / "back.parquet"]) == tables.seen_by_duckdb([source])


def test_geometry_keeps_its_crs_when_it_is_encoded_again(cli, tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    point = "'POINT(1 2)'::GEOMETRY('OGC:CRS83')"
    tables.connect().sql(f"COPY (SELECT {point} g) TO '{source}' (geoparquet_version 'none')")
    cli("sql", "select g from t", "--table", f"t={source}", "--output", out)
    before, after = (pq.ParquetFile(path).schema.column(0).logical_type for path in (source, out))
    assert "Geometry" in str(before) and str(after) == str(before)


def test_a_row_group_that_is_cut_keeps_the_columns_beside_its_objects(cli, tmp_path):
    """The objects expand to more than a row group of the output holds."""
    rows, source, out = 900, tmp_path / "in.parquet", tmp_path / "out.parquet"
    rng = random.Random(6)
    at = pa.array([None if row % 7 == 0 else 253402214400_000000 - row for row in range(rows)])
    at = at.cast(pa.timestamp("us"))
    cells = [pickle.dumps(["x" * 1000] * 50)] * rows
    table = pa.table({"at": at, "obj": cells, "lists": tables.nested(rng, at, "list")})
    pq.write_table(table, source, use_deprecated_int96_timestamps=True)
    assert "nothing was lost" in cli("unpack", source, out, "--pickled", "obj").stderr
    file = pq.ParquetFile(out, coerce_int96_timestamp_unit="us")
    assert file.num_row_groups == 2 and file.schema.column(0).physical_type == "INT96"
    assert file.read(["at", "lists"]).equals(table.select(["at", "lists"]))


def test_chunks_are_copied_with_their_statistics_and_their_sorting(cli, tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    table = pa.table({"obj": [pickle.dumps({"a": 1, "b": 2})] * 9, "n": range(9), "f": [0.5] * 9})
    options = {"compression": "gzip", "row_group_size": 4, "write_page_index": True}
    pq.write_table(table, source, sorting_columns=[pq.SortingColumn(1)], **options)
    cli("unpack", source, out, "--pickled", "obj")
    before, after = pq.read_metadata(source), pq.read_metadata(out)
    assert after.num_row_groups == before.num_row_groups == 3
    for old, new in ((before.row_group(i), after.row_group(i)) for i in range(3)):
        assert new.sorting_columns == (pq.SortingColumn(2),)
        for a, b in (old.column(1), new.column(2)), (old.column(2), new.column(3)):
            assert (b.compression, b.total_compressed_size) == ("GZIP", a.total_compressed_size)
            assert b.has_offset_index
        assert new.column(2).statistics.equals(old.column(1).statistics)


def test_small_files_are_merged_into_one_row_group(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for n in range(30):
        pq.write_table(pa.table({"n": [n], "tags": [["a"] * n]}), tmp_path / "in" / f"{n}.parquet")
    cli("convert", tmp_path / "in", tmp_path / "out.parquet")
    file = pq.ParquetFile(tmp_path / "out.parquet")
    assert file.num_row_groups == 1
    assert file.read().to_pylist() == [{"n": n, "tags": ["a"] * n} for n in range(30)]


def test_a_dictionary_that_grows_with_every_batch_has_few_deltas(cli, tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "out.arrow"
    groups = [["same", None, *(f"{group}-{n}" for n in range(98))] for group in range(300)]
    tables = [pa.table({"d": pa.array(values).dictionary_encode()}) for values in groups]
    with pq.ParquetWriter(source, tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
    cli("convert", source, out)
    with pa.ipc.open_file(out) as reader:
        found = reader.read_all()["d"]
        assert 0 < reader.stats.num_dictionary_deltas < 50
    assert found.to_pylist() == [value for values in groups for value in values]
    assert len(found.chunks[-1].dictionary) == 1 + 300 * 98


def test_only_values_that_repeat_get_a_dictionary(cli, tmp_path):
    rng, rows = random.Random(3), 20_000
    texts = [rng.randbytes(8).hex() for _ in range(rows)]
    once = {"text": texts, "float": [rng.random() for _ in texts], "list": [[t] for t in texts]}
    repeated = {
        "few": [texts[n % 3] for n in range(rows)],
        "runs": [texts[n // 2] for n in range(rows)],
        "cycle": texts[: rows // 2] * 2,
        "sparse": [None if n % 100 else texts[n // 200] for n in range(rows)],
    }
    table, source, out = pa.table(once | repeated), tmp_path / "in.arrow", tmp_path / "out.parquet"
    feather.write_feather(table, source)
    cli("convert", source, out)
    group = pq.read_metadata(out).row_group(0)
    chunks = [group.column(index) for index in range(group.num_columns)]
    assert [chunk.has_dictionary_page for chunk in chunks] == [False] * 3 + [True] * 4
    assert (chunks[0].statistics.min, chunks[0].statistics.max) == (min(texts), max(texts))
    assert pq.read_table(out).to_pydict() == table.to_pydict()


def test_thousands_of_columns_are_encoded(cli, tmp_path):
    table = pa.table({f"c{n}": [n, None, n, n + 1] for n in range(2000)})
    feather.write_feather(table, tmp_path / "in.arrow")
    cli("convert", tmp_path / "in.arrow", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(table)
