"""Directories with an index of their own, inputs that are damaged or change, and output names."""

import datetime as dt
import json
import os
import stat
import subprocess

import deltalake
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap


def ids(cli, path):
    lines = cli("cat", path, "--format", "jsonl").stdout.splitlines()
    return [json.loads(line)["id"] for line in lines]


def refusal(cli, *args, **options):
    done = cli(*args, check=False, **options)
    assert done.returncode == 2
    return done.stderr


def write(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": values}), path)
    return path


@pytest.fixture
def delta(tmp_path):
    """A table with a deleted row, a checkpoint, and later commits."""
    path = tmp_path / "lake" / "table"
    rows = pa.table({"id": [1, 2, 3], "place": ["a b", "a b", None]})
    deltalake.write_deltalake(path, rows, partition_by=["place"])
    deltalake.DeltaTable(path).delete("id = 2")
    deltalake.DeltaTable(path).create_checkpoint()
    deltalake.write_deltalake(path, pa.table({"id": [4, 5], "place": ["c/d", "e"]}), mode="append")
    deltalake.DeltaTable(path).delete("id = 5")
    (path / "_delta_log" / f"{0:020}.json").unlink()
    return path


def test_a_delta_table_gives_its_live_rows(cli, tmp_path, delta):
    expected = deltalake.DeltaTable(delta).to_pyarrow_table().sort_by("id").to_pylist()
    assert [row["id"] for row in expected] == [1, 3, 4]
    cli("unpack", delta, tmp_path / "out.parquet")
    other = pyarrow.fs.SubTreeFileSystem(str(delta.parent), pyarrow.fs.LocalFileSystem())
    found = [pq.read_table(tmp_path / "out.parquet"), ap.read_table(delta)]
    for table in *found, ap.read_table("table", filesystem=other), ap.read_table(delta.parent):
        assert table.sort_by("id").to_pylist() == expected
    assert sorted(ids(cli, delta / "**" / "*.parquet")) == [1, 1, 2, 3, 4, 5]
    assert "partition of the Delta table" in refusal(cli, "cat", delta / "place=e")


def test_a_delta_table_has_the_columns_of_its_log(cli, tmp_path):
    path, at = tmp_path / "table", dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC)
    keys = {"code": ["1"], "day": [at.date()], "at": [at], "flag": [True], "ratio": [2.0]}
    deltalake.write_deltalake(path, pa.table({"id": [1], **keys}), partition_by=list(keys))
    deltalake.DeltaTable(path).alter.add_columns(deltalake.Field("later", "integer"))
    deltalake.DeltaTable(path).alter.set_column_metadata("id", {"unit": "km"})
    expected = deltalake.DeltaTable(path).to_pyarrow_table()
    assert "nothing was lost" in cli("unpack", path, tmp_path / "out.parquet").stderr
    found = pq.read_table(tmp_path / "out.parquet").select(expected.column_names)
    assert found.equals(expected) and found.schema.field("id").metadata == {b"unit": b"km"}
    assert "day: type not kept" in cli("unpack", path, tmp_path / "out").stderr


def test_a_delta_table_that_lacks_a_live_file_is_an_error(cli, delta):
    for file in (delta / "place=c%2Fd").iterdir():
        file.unlink()
    assert "which is missing" in refusal(cli, "cat", delta)


def test_deletion_vectors_and_column_mapping_are_refused_by_name(cli, tmp_path):
    rows, vectors, mapped = pa.table({"id": [1, 2]}), tmp_path / "vectors", tmp_path / "mapped"
    deltalake.write_deltalake(vectors, rows, configuration={"delta.enableDeletionVectors": "true"})
    assert ids(cli, vectors) == [1, 2]
    log = vectors / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    vector = {"storageType": "i", "pathOrInlineDv": "0", "sizeInBytes": 4, "cardinality": 1}
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = vector
    log.write_text("\n".join(map(json.dumps, actions)))
    assert "deletion vectors" in refusal(cli, "cat", vectors)

    deltalake.write_deltalake(mapped, rows, configuration={"delta.columnMapping.mode": "name"})
    assert "column mapping" in refusal(cli, "cat", mapped)


def test_a_saved_dataset_gives_the_files_of_its_state(cli, tmp_path):
    for split, names in ("train", ["b.arrow", "a.arrow"]), ("test", ["a.arrow"]):
        (tmp_path / split).mkdir()
        for value, name in enumerate([*names, "cache-0123.arrow"]):
            with pa.ipc.new_stream(tmp_path / split / name, pa.schema({"id": pa.int64()})) as out:
                out.write_table(pa.table({"id": [value]}))
        state = {"_data_files": [{"filename": name} for name in names], "_split": split}
        (tmp_path / split / "state.json").write_text(json.dumps(state))
    assert ids(cli, tmp_path / "train") == [0, 1]
    assert ids(cli, tmp_path) == [0, 0, 1]
    assert "split of each row" in cli("unpack", tmp_path, tmp_path.with_suffix(".pq")).stderr
    (tmp_path / "train" / "state.json").write_text('{"_data_files": [{"filen')
    assert "state.json" in refusal(cli, "cat", tmp_path)
    (tmp_path / "train" / "state.json").write_text('{"epoch": 3}')
    assert ids(cli, tmp_path / "train") == [1, 0, 2]


@pytest.mark.parametrize(
    ("index", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.properties", "Hudi")]
)
def test_other_tables_are_refused_by_name_and_a_glob_reads_their_files(cli, tmp_path, index, name):
    write(tmp_path / "data" / "a.parquet", 1)
    (tmp_path / index).parent.mkdir()
    (tmp_path / index).write_text("{}")
    error = refusal(cli, "cat", tmp_path)
    assert name in error and "glob" in error
    assert ids(cli, tmp_path / "**" / "*.parquet") == [1]


@pytest.mark.parametrize("link", ["day=2", "day=1/b.parquet", "_day=2"])
@pytest.mark.parametrize("path", ["", "*/*.parquet"])
def test_a_dangling_link_among_the_data_is_an_error(cli, tmp_path, link, path):
    write(tmp_path / "day=1" / "a.parquet", 1)
    (tmp_path / link).symlink_to(tmp_path / "absent")
    assert f"{link}: this link leads nowhere" in refusal(cli, "cat", tmp_path / path)


@pytest.mark.parametrize("changed", ["a.parquet", "b.parquet"])
def test_a_file_that_is_rewritten_while_it_is_read_is_an_error(cli, tmp_path, changed):
    def rows(first):
        sink = pa.BufferOutputStream()
        table = pa.table({"id": range(first, first + 100_000)})
        pq.write_table(table, sink, compression="none", use_dictionary=False, row_group_size=1000)
        return sink.getvalue()

    for name in "a.parquet", "b.parquet":
        (tmp_path / name).write_bytes(rows(10**6))
        os.utime(tmp_path / name, (0, 0))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([cli, "cat", tmp_path, "--format", "jsonl"], **pipes) as reader:
        reader.stdout.readline()
        with (tmp_path / changed).open("r+b") as file:
            file.write(rows(2 * 10**6))
        printed, error = reader.communicate()
    assert reader.returncode == 2 and f"{changed}: the file" in error and "changed" in error
    assert '"id":2' not in printed


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_output_keeps_the_permissions_of_what_it_replaces(cli, tmp_path):
    source = write(tmp_path / "in" / "day=1" / "a.parquet", 1).parents[1]
    file, directory = write(tmp_path / "out.parquet", 0), tmp_path / "out"
    file.chmod(0o600)
    cli("unpack", source, file, "--overwrite", umask=0o022)
    assert (mode(file), ids(cli, file)) == (0o600, [1])

    directory.mkdir(0o700)
    cli("unpack", source, directory, umask=0o022)
    assert mode(directory) == 0o700
    directory.chmod(0o755)
    (directory / "day=1").chmod(0o750)
    (directory / "day=1" / "a.parquet").chmod(0o640)
    write(source / "day=2" / "b.parquet", 2)
    cli("unpack", source, directory, "--overwrite", umask=0o022)
    inside = [mode(path) for path in sorted(directory.rglob("*"))]
    assert (mode(directory), inside) == (0o755, [0o750, 0o640, 0o750, 0o640])


def read_json_lines(path):
    return pa.Table.from_pylist([json.loads(line) for line in path.read_text().splitlines()])


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.pq", pq.read_table),
        ("out.PARQ", pq.read_table),
        ("out.feather", feather.read_table),
        ("out.ipc", feather.read_table),
        ("out.jsonl", read_json_lines),
    ],
)
def test_a_suffix_names_the_format_of_a_file(cli, tmp_path, name, read):
    cli("unpack", write(tmp_path / "in.parquet", 1, 2), tmp_path / name)
    assert (tmp_path / name).is_file() and read(tmp_path / name).to_pydict() == {"id": [1, 2]}


def test_json_lines_report_the_types_that_they_lack(cli, tmp_path):
    pq.write_table(pa.table({"n": [1], "day": pa.array([0], pa.date32())}), tmp_path / "in.parquet")
    report = cli("unpack", tmp_path / "in.parquet", tmp_path / "out.jsonl").stderr
    assert "day: type not kept" in report and "n: type" not in report


@pytest.mark.parametrize("name", ["out.csv", "-", "out.json", "out.parquet.gz", "OUT.PKL"])
def test_other_names_of_files_are_refused(cli, tmp_path, name):
    source = write(tmp_path / "in.parquet", 1)
    for job in (
        ["unpack", source, name],
        ["convert", source, name],
        ["pack", source, name, "--columns", "id"],
        ["sql", "select 1", "--output", name],
    ):
        assert "cannot write" in refusal(cli, *job, cwd=tmp_path)
    assert os.listdir(tmp_path) == ["in.parquet"]


@pytest.mark.parametrize("name", ["run.v2", "2024.01", "out.csv/"])
def test_the_remaining_names_are_directories(cli, tmp_path, name):
    cli("convert", write(tmp_path / "in.parquet", 1), name, cwd=tmp_path)
    assert ids(cli, tmp_path / name / "in.parquet") == [1]
