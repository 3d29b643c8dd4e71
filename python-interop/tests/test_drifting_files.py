"""Files of one dataset that disagree on types or on metadata, and files that are hard to read."""

import datetime as dt
import json
import pickle
import struct
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import arrow_tables as tables

SPARK = "org.apache.spark.sql.parquet.row.metadata"


@pytest.fixture
def write(tmp_path):
    """Writes a file for each table or frame, and gives their directory."""

    def write(*parts, **options):
        directory = tmp_path / "in"
        directory.mkdir(exist_ok=True)
        for index, part in enumerate(parts):
            table = pa.Table.from_pandas(part) if isinstance(part, pd.DataFrame) else part
            pq.write_table(table, directory / f"{index}.parquet", **options)
        return directory

    return write


def rows(cli, path, *flags):
    lines = cli("cat", path, "--format", "jsonl", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def x(values, data_type=None, **metadata):
    array = pa.array(values, data_type)
    return pa.table([array], schema=pa.schema([pa.field("x", array.type, metadata=metadata)]))


def extension(name, parameters):
    return {"ARROW:extension:name": name, "ARROW:extension:metadata": parameters}


NOON = dt.datetime(2024, 1, 1, 12)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (x([1]), x([1.5]), pa.array([1.0, 1.5])),
        (x([2**53 + 1]), x([1.5]), pa.array([str(2**53 + 1), "1.5"], pa.json_())),
        (x([1]), x(["a"]), pa.array(["1", '"a"'], pa.json_())),
        (x([-1]), x([2**64 - 1], pa.uint64()), pa.array([-1, 2**64 - 1], pa.decimal128(38, 0))),
        (
            x([1], pa.timestamp("ms")),
            x([1], pa.timestamp("ns")),
            pa.array([10**6, 1], pa.timestamp("ns")),
        ),
        (x([1], pa.duration("s")), x([1], pa.duration("ms")), pa.array([1000, 1], "duration[ms]")),
        (x([1], pa.time32("ms")), x([1], pa.time64("us")), pa.array([1000, 1], pa.time64("us"))),
        (x([[1]]), x([[0.5]]), pa.array([[1.0], [0.5]])),
        (x([{"a": 1}]), x([{"a": 0.5}]), pa.array([{"a": 1.0}, {"a": 0.5}])),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_native_columns_that_drift_stay_native(cli, tmp_path, write, a, b, expected):
    source = write(a, b)
    cli("convert", source, tmp_path / "convert.parquet")
    cli("unpack", source, tmp_path / "unpack.parquet", "--keep-pickles")
    cli(
        "sql",
        "select * from t",
        "--table",
        f"t={source}",
        "--output",
        tmp_path / "sql.pq",
        "--threads",
        1,
    )
    found = [pq.read_table(tmp_path / n) for n in ("convert.parquet", "unpack.parquet", "sql.pq")]
    for table in *found, ap.read_table(source):
        assert table.column_names == ["x"]
        assert table["x"].type == expected.type
        assert table["x"].to_pylist() == expected.to_pylist()


def test_a_finer_unit_that_cannot_hold_a_value_is_an_error(cli, tmp_path, write):
    far = [NOON, dt.datetime(9999, 1, 1)]
    source = write(x(far, pa.timestamp("us")), x([1], pa.timestamp("ns")))
    error = cli("convert", source, tmp_path / "out.parquet", check=False).stderr
    assert '0.parquet: column "x", row 1' in error and "9999-01-01" in error
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize("other", ["D", None])
def test_periods_that_disagree_are_an_error_and_other_columns_are_read(cli, tmp_path, write, other):
    months = pd.DataFrame({"id": [1], "p": pd.period_range("2020-01", periods=1, freq="M")})
    days = pd.period_range("2020-01-01", periods=1, freq=other) if other else [7]
    source = write(months, pd.DataFrame({"id": [2], "p": days}))
    for command in "convert", "unpack":
        done = cli(command, source, tmp_path / "out.parquet", check=False)
        assert done.returncode == 2 and 'column "p"' in done.stderr and "period" in done.stderr
    assert rows(cli, source, "--columns", "id") == [{"id": 1}, {"id": 2}]


INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}


def test_int96_is_read_in_a_unit_that_holds_every_file(cli, tmp_path, write):
    last = dt.datetime(9999, 12, 31)
    source = write(x([NOON], pa.timestamp("us")), x([last], pa.timestamp("us")), **INT96)
    assert ap.read_table(source)["x"].to_pylist() == [NOON, last]
    assert ap.read_table(source / "0.parquet").equals(pq.read_table(source / "0.parquet"))
    assert rows(cli, source)[1]["x"].startswith("9999-12-31")
    query = "select year from (select date_part('year', max(x)) as year from t)"
    found = cli("sql", query, "--table", f"t={source}", "--format", "jsonl").stdout
    assert json.loads(found) == {"year": 9999}


def test_the_nanoseconds_of_int96_are_never_cut(cli, tmp_path, write):
    source = write(x([123_456_789], pa.timestamp("ns")), **INT96)
    assert ap.read_table(source)["x"].cast("int64").to_pylist() == [123_456_789]

    far = x([dt.datetime(9999, 12, 31)], pa.timestamp("us"))
    write(x([123_456_789], pa.timestamp("ns")), far, **INT96)
    error = cli("cat", source, check=False).stderr
    assert '0.parquet: column "x", row 0' in error and ".123456789" in error
    # Parquet holds both, and so they do in one file, which can only be copied on.
    both, again = tmp_path / "both.parquet", tmp_path / "again.parquet"
    cli("unpack", source, both)
    assert "no Arrow timestamp holds" in cli("cat", both, check=False).stderr
    cli("unpack", both, again)
    assert pq.read_table(again)["x"].cast("int64")[0].as_py() == 123_456_789
    assert pq.read_table(again, coerce_int96_timestamp_unit="us")["x"][1].as_py().year == 9999


def categorical(levels):
    return pd.DataFrame({"c": pd.Categorical(levels[::-1], levels, ordered=True)})


@pytest.mark.parametrize("out", ["out.parquet", "out.arrow", "out.arrows"])
def test_categories_that_differ_by_file_are_not_marked_ordered(cli, tmp_path, write, out):
    source = write(categorical(["low", "high"]), categorical(["low", "mid", "high"]))
    assert "c@ordered: metadata left out" in cli("convert", source, tmp_path / out).stderr
    read = {"parquet": pq.read_table, "arrow": feather.read_table}.get(out[4:])
    table = read(tmp_path / out) if read else pa.ipc.open_stream(tmp_path / out).read_all()
    for column in table["c"], ap.read_table(source)["c"]:
        assert not column.type.ordered
        assert column.to_pylist() == ["high", "low", "high", "mid", "low"]


def test_each_mirrored_file_keeps_its_own_categories_and_metadata(cli, tmp_path, write):
    parts = [categorical(["low", "high"]), categorical(["low", "mid", "high"])]
    parts = [pa.Table.from_pandas(part) for part in parts]
    parts = [
        part.append_column(pa.field("x", pa.int64(), metadata={"unit": unit}), [[1] * len(part)])
        for part, unit in zip(parts, ["km", "m"], strict=True)
    ]
    source = write(*parts)
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out").stderr
    for name in "0.parquet", "1.parquet":
        assert pq.read_table(tmp_path / "out" / name).equals(pq.read_table(source / name), True)


def test_a_merged_file_drops_and_reports_the_keys_on_which_files_disagree(cli, tmp_path, write):
    a = x([1], unit="km", what="length").replace_schema_metadata({"run": "1", "team": "a"})
    b = x([2], unit="m", what="length").replace_schema_metadata({"run": "2", "team": "a"})
    source, out = write(a, b), tmp_path / "out.parquet"
    report = cli("unpack", source, out).stderr
    assert "x@unit: metadata left out" in report and "@run: metadata left out" in report
    assert pq.read_schema(out).field("x").metadata == {b"what": b"length"}
    assert pq.read_schema(out).metadata == {b"team": b"a"}
    assert (
        cli("unpack", source, tmp_path / "strict.parquet", "--strict", check=False).returncode == 2
    )
    assert not (tmp_path / "strict.parquet").exists()


def test_pandas_metadata_survives_unequal_lengths_and_drift(cli, tmp_path, write):
    a = pd.DataFrame({"v": pd.array([2**53 + 1, None], "Int64"), "w": [1, 2]})
    b = pd.DataFrame({"v": [5, 6, 7], "w": [0.5, 1.5, 2.5]})
    source = write(a, b)
    cli("unpack", source, tmp_path / "out.parquet")
    expected = pd.concat([a, b], ignore_index=True)
    for frame in pd.read_parquet(tmp_path / "out.parquet"), ap.read_table(source).to_pandas():
        pd.testing.assert_frame_equal(frame, expected)


@pytest.mark.parametrize(
    ("name", "starts"), [("id", (100, 102)), ("id", (7, 7)), ("v", (0, 50)), (None, (100, 102))]
)
def test_a_range_index_keeps_its_values(cli, tmp_path, write, name, starts):
    parts = [pd.DataFrame({"v": [1, 2]}, pd.RangeIndex(n, n + 2, name=name)) for n in starts]
    source = write(*parts)
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out.parquet").stderr
    for frame in pd.read_parquet(tmp_path / "out.parquet"), ap.read_table(source).to_pandas():
        pd.testing.assert_frame_equal(frame, pd.concat(parts))
    cli("unpack", source, tmp_path / "out")
    assert pq.read_table(tmp_path / "out/1.parquet").equals(
        pq.read_table(source / "1.parquet"), True
    )


def test_row_labels_that_cannot_be_merged_are_reported(cli, tmp_path, write):
    source = write(*(pd.DataFrame({"v": [1]}, pd.RangeIndex(n, n + 1)) for n in (5, 9)))
    assert "@pandas.index_columns" in cli("unpack", source, tmp_path / "out.parquet").stderr


def test_descriptions_of_columns_follow_an_unpacked_column(cli, tmp_path, write):
    def described(name, data_type):
        return {"name": name, "type": data_type, "nullable": True, "metadata": {"comment": name}}

    def part(at):
        column = {"encoding": "WKB", "geometry_types": ["Point"], "bbox": [at, 2, at, 2]}
        geo = {"version": "1.0.0", "primary_column": "g", "columns": {"g": column}}
        spark = {"type": "struct", "fields": [described("g", "binary"), described("o", "binary")]}
        table = pa.table({"g": [struct.pack("<BIdd", 1, 1, at, 2)], "o": [pickle.dumps([1])]})
        return table.replace_schema_metadata({"geo": json.dumps(geo), SPARK: json.dumps(spark)})

    source, out = write(part(1), part(3)), tmp_path / "out.parquet"
    assert "nothing was lost" in cli("unpack", source, out, "--pickled", "o").stderr
    assert tables.seen_by_duckdb([out])["g"] == tables.seen_by_duckdb(sorted(source.iterdir()))["g"]
    longs = {"type": "array", "elementType": "long", "containsNull": True}
    spark = json.loads(pq.read_metadata(out).metadata[SPARK.encode()])
    assert spark["fields"] == [described("g", "binary"), described("o", longs)]

    cli("unpack", source, tmp_path / "o.parquet", "--columns", "o")
    assert b"geo" not in pq.read_metadata(tmp_path / "o.parquet").metadata


@pytest.mark.parametrize("options", [{}, {"store_schema": False}])
def test_metadata_that_is_not_text_is_left_out_and_reported(cli, tmp_path, options):
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    with pq.ParquetWriter(source, x([1], blob=b"\xfe").schema, **options) as writer:
        writer.write_table(x([1]))
        writer.add_key_value_metadata(
            {b"digest": b"\xff\x80", b"\xff": b"v", b"fine": "é".encode()}
        )
    report = cli("unpack", source, out).stderr
    assert "@digest: metadata left out" in report and ("x@blob" in report) == (not options)
    assert pq.read_table(out).to_pylist() == [{"x": 1}]
    assert pq.read_metadata(out).metadata[b"fine"] == "é".encode()


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_column_that_cannot_be_decoded_stops_only_its_readers(cli, tmp_path, suffix):
    frame = pl.DataFrame({"h": pl.Series([-1, 2**100], dtype=pl.Int128), "id": [1, 2]})
    source = tmp_path / f"in.{suffix}"
    (frame.write_parquet if suffix == "parquet" else frame.write_ipc)(source)
    cli("unpack", source, tmp_path / "out.parquet", "--columns", "id")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"id": [1, 2]}
    for command in "unpack", "convert":
        error = cli(command, source, tmp_path / "all.parquet", check=False).stderr
        assert f'in.{suffix}: column "h"' in error and "128-bit" in error


def test_nat_in_a_ray_tensor_is_null(cli, tmp_path, write):
    counts = np.array(["2020-01-01", "NaT"], "M8[ns]").view("i8")
    items = pa.array(counts).cast(pa.timestamp("ns"))
    column = pa.LargeListArray.from_arrays([0, 2], items)
    source = write(x(column, **extension("ray.data.arrow_tensor_v2", "[2]")))
    cli("unpack", source, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["x"].to_pylist() == [
        [pd.Timestamp("2020"), None]
    ]


RAGGED = pa.struct({"data": pa.large_list(pa.int8()), "shape": pa.list_(pa.int64())})


def test_ragged_tensors_of_mixed_rank_keep_their_shapes(cli, tmp_path, write):
    cells = [{"data": [1, 2], "shape": shape} for shape in ([1, 2], [2, 1, 1])]
    source = write(x(cells, RAGGED, **extension("ray.data.arrow_variable_shaped_tensor", "2")))
    assert [row["x"]["shape"] for row in rows(cli, source)] == [[1, 2], [2, 1, 1]]
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out.parquet").stderr
    assert pl.read_parquet(tmp_path / "out.parquet")["x"].to_list() == cells
    assert len(ap.read_table(source)) == 2


@pytest.mark.parametrize("ragged", [False, True])
def test_a_missing_ray_tensor_leaves_a_file_that_pyarrow_reads(cli, tmp_path, write, ragged):
    if ragged:
        cells, storage = [{"data": [1, 2], "shape": [1, 2]}, None], RAGGED
        tag = extension("ray.data.arrow_variable_shaped_tensor", "2")
    else:
        cells, storage = [[1, 2], None], pa.large_list(pa.int8())
        tag = extension("ray.data.arrow_tensor_v2", "[1, 2]")
    cli("unpack", write(x(cells, storage, **tag)), tmp_path / "out.parquet")
    column = pq.read_table(tmp_path / "out.parquet")["x"].chunk(0)
    assert getattr(column, "storage", column).to_pylist() == (cells if ragged else [[[1, 2]], None])


def test_convert_gives_ragged_tensors_the_form_that_ray_reads(cli, tmp_path, write):
    source = write(x([pickle.dumps(np.ones(shape, "i1")) for shape in ((1, 2), (2, 1))]))
    cli("unpack", source, tmp_path / "a.arrow", "--pickled", "x")
    cli("convert", tmp_path / "a.arrow", tmp_path / "b.parquet")
    cli("convert", tmp_path / "b.parquet", tmp_path / "c.parquet")
    for name in "b.parquet", "c.parquet":
        # Ray pickles the schema.
        assert pa.types.is_struct(
            pickle.loads(pickle.dumps(pq.read_schema(tmp_path / name)))[0].type
        )
        assert [row["x"]["shape"] for row in rows(cli, tmp_path / name)] == [[1, 2], [2, 1]]


def test_tensors_of_old_ray_keep_their_shape(cli, tmp_path, write):
    class_name = b"cray.air.util.tensor_extensions.arrow\nArrowTensorType\n"
    dtype = b"cpyarrow.lib\ntype_for_alias\nX\x05\x00\x00\x00int64\x85R"
    pickled = b"\x80\x02" + class_name + b"K\x01K\x03\x86" + dtype + b"\x86R."
    source = write(x([[1, 2, 3]], **extension("arrow.py_extension_type", pickled)))
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out.parquet").stderr
    tensors = pq.read_table(tmp_path / "out.parquet")["x"].chunk(0)
    assert tensors.to_numpy_ndarray().tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("job", ["cat", "unpack o.parquet", "convert o.arrow"])
def test_a_changed_byte_fails_its_checksum(cli, tmp_path, write, version, job):
    options = {"compression": "none", "write_statistics": False, "data_page_version": version}
    path = write(x(["pay 100"]), write_page_checksum=True, **options) / "0.parquet"
    assert rows(cli, path) == [{"x": "pay 100"}]
    path.write_bytes(path.read_bytes().replace(b"pay 100", b"pay 900"))
    command, *out = job.split()
    done = cli(command, path, *out, check=False, cwd=tmp_path)
    assert done.returncode == 2 and '0.parquet: column "x"' in done.stderr
    assert "checksum" in done.stderr and [p.name for p in tmp_path.iterdir()] == ["in"]


def test_a_changed_byte_fails_its_checksum_in_a_page_that_is_streamed(cli, tmp_path, write):
    cells = [zlib.crc32(b"%d" % n).to_bytes(4) * 50_000 for n in range(800)]
    options = {"compression": "none", "use_dictionary": False, "data_page_size": 1 << 30}
    path = write(x(cells), write_page_checksum=True, **options) / "0.parquet"
    cli("convert", path, tmp_path / "whole.arrow")
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(b"other")
    for out in "out.arrow", "out.parquet":
        assert "checksum" in cli("convert", path, tmp_path / out, check=False).stderr


def test_footers_that_other_readers_forgive(cli, write):
    path = write(x([7, 8, 9]), use_dictionary=False, write_statistics=False) / "0.parquet"
    whole = path.read_bytes()

    def patched(old, new):
        assert whole.count(old) == 1
        length = int.from_bytes(whole[-8:-4], "little") + len(new) - len(old)
        path.write_bytes(whole.replace(old, new)[:-8] + length.to_bytes(4, "little") + b"PAR1")
        assert rows(cli, path) == pq.read_table(path).to_pylist() == x([7, 8, 9]).to_pylist()

    # The file's own row count is 0.
    patched(b"\x16\x06\x19\x1c\x19\x1c", b"\x16\x00\x19\x1c\x19\x1c")
    # The data page at offset 4 is followed by a dictionary page at offset 0.
    patched(b"\x26\x08\x49\x1c", b"\x26\x08\x26\x00\x29\x1c")
    # The size statistics, field 16, are a list of some writer's own.
    patched(b"\x15\x02\x00\x3c", b"\x15\x02\x00\x39\x1c")


def test_streams_from_before_arrow_0_15_are_read_with_or_without_a_suffix(cli, tmp_path):
    legacy = pa.ipc.IpcWriteOptions(use_legacy_format=True)
    for name in "a", "b.arrows":
        with pa.ipc.new_stream(tmp_path / name, x([1]).schema, options=legacy) as writer:
            writer.write_table(x([1]))
    assert rows(cli, tmp_path) == [{"x": 1}] * 2


@pytest.mark.filterwarnings("ignore")
def test_feather_1_is_refused_by_name(cli, tmp_path):
    feather.write_feather(x([1]), tmp_path / "old.feather", version=1)
    assert "Feather 1" in cli("cat", tmp_path / "old.feather", check=False).stderr


@pytest.mark.parametrize("other", ["Int64", "int64"])
@pytest.mark.parametrize("out", ["out", "out.parquet"])
def test_nullable_ints_that_widen_stay_ints_in_pandas(cli, tmp_path, write, other, out):
    a = pd.DataFrame({"x": pd.array([1, None], "Int32")})
    b = pd.DataFrame({"x": pd.array([2**60 + 1], other), "y": pd.array([2**60 + 1], "Int64")})
    cli("unpack", write(a, b), tmp_path / out)
    expected = {"x": [1, pd.NA, 2**60 + 1], "y": [pd.NA, pd.NA, 2**60 + 1]}
    frame = pd.read_parquet(tmp_path / out)
    assert {name: column.tolist() for name, column in frame.items()} == expected


def test_a_range_index_beside_a_stored_one(cli, tmp_path, write):
    frame = pd.DataFrame({"x": [1, 2, 3, 4, 5]})
    parts = [frame[1:3], frame.iloc[[0, 1, 4]]]
    source = write(*parts)
    assert "nothing was lost" in cli("unpack", source, tmp_path / "out.parquet").stderr
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), pd.concat(parts))
    cli("unpack", source, tmp_path / "out")
    for index, part in enumerate(parts):
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / f"out/{index}.parquet"), part)


@pytest.mark.parametrize(
    "parts",
    [
        [(["a"], ["a"]), (["y", "z"], ["z", "unused", "y"])],
        [([f"{7:040}"], [f"{n:040}" for n in range(30_000)])],
        [([None], pd.Index([], dtype="str"))],
    ],
    ids=["merged", "large", "empty"],
)
def test_unordered_categories_are_those_that_pandas_sees(cli, tmp_path, write, parts):
    source = write(*(pd.DataFrame({"c": pd.Categorical(*part)}) for part in parts))
    cli("unpack", source, tmp_path / "out.parquet")
    before, after = (pd.read_parquet(path)["c"] for path in (source, tmp_path / "out.parquet"))
    assert list(after.cat.categories) == list(before.cat.categories)
    assert list(after.cat.codes) == list(before.cat.codes)


def test_a_dictionary_that_uses_its_last_key(cli, write):
    words = [f"w{n}" for n in range(128)]
    column = pa.DictionaryArray.from_arrays(pa.array(range(128), pa.int8()), words)
    assert [row["x"] for row in rows(cli, write(x(column)))] == words


def test_damage_inside_a_page_is_not_copied(cli, tmp_path, write):
    path = write(x([5, 6] * 20), compression="none", write_statistics=False) / "0.parquet"
    # After the levels come the width of the dictionary's indices, and the indices.
    whole, levels = path.read_bytes(), b"\x50\x01"
    assert whole.count(levels + b"\x01") == 1
    path.write_bytes(whole.replace(levels + b"\x01", levels + b"\x5c"))
    error = cli("unpack", path, tmp_path / "out.parquet", check=False).stderr
    assert '0.parquet: column "x"' in error and not (tmp_path / "out.parquet").exists()


def test_the_keys_of_an_ipc_footer_stay_there(cli, tmp_path):
    source, out = tmp_path / "in.arrow", tmp_path / "out.arrow"
    with pa.ipc.new_file(source, x([1]).schema, metadata={"run": "7"}) as writer:
        writer.write_batch(x([1]).to_batches()[0], custom_metadata={"step": "1"})
    assert "single batches" in cli("unpack", source, out).stderr
    file = pa.ipc.open_file(out)
    assert (file.metadata, file.schema.metadata) == ({b"run": b"7"}, None)


def test_runs_of_a_dictionary_go_to_a_stream_and_not_to_a_file(cli, tmp_path):
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], pa.array(["a", "b"]).dictionary_encode())
    feather.write_feather(x(runs), tmp_path / "in.arrow")
    assert (
        "stream" in cli("convert", tmp_path / "in.arrow", tmp_path / "o.arrow", check=False).stderr
    )
    cli("convert", tmp_path / "in.arrow", tmp_path / "o.arrows")
    assert pa.ipc.open_stream(tmp_path / "o.arrows").read_all()["x"].to_pylist() == ["a", "a", "b"]


def test_merged_files_declare_the_type_that_each_declared(cli, tmp_path, write):
    source = write(*[x([0], pa.date64())] * 2)
    cli("convert", source, tmp_path / "out.parquet")
    assert pl.read_parquet_schema(tmp_path / "out.parquet") == pl.read_parquet_schema(
        source / "0.parquet"
    )


@pytest.mark.parametrize(("keys", "is_map"), [(200, False), (201, True)])
def test_struct_keys_that_are_data_become_a_map(cli, tmp_path, write, keys, is_map):
    values = [{f"user{n}_{key}": n * key for key in range(keys)} for n in range(5)]
    parts = [pa.table({"s": [{"by_user": value, "n": 1}, None]}) for value in values]
    source, out = write(*parts), tmp_path / "out.parquet"
    report = cli("convert", source, out).stderr
    assert ("s.by_user: type not kept" in report) == is_map
    column = pq.read_table(out)["s"]
    assert pa.types.is_map(column.type["by_user"].type) == is_map
    assert column.to_pylist()[1::2] == [None] * 5
    found = [dict(row["by_user"]) for row in column.to_pylist()[::2]]
    assert [{k: v for k, v in row.items() if v is not None} for row in found] == values


def test_a_wide_struct_that_gains_a_field_stays_a_struct(cli, tmp_path, write):
    values = [{f"feature{key}": key for key in range(keys)} for keys in (1, 1100, 1101)]
    source, out = write(*(pa.table({"s": [value]}) for value in values)), tmp_path / "out.parquet"
    cli("convert", source, out)
    assert pq.read_table(out)["s"].to_pylist() == pa.array(values).to_pylist()
