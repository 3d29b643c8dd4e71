"""A job cuts its input into pieces for its threads, and the output does not show how many ran."""

import pickle
import random

import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

ROWS = 1000


def rows(count, size=20_000, first=0):
    """The objects of `count` rows, and a table of their pickles beside native columns."""
    rng, ids = random.Random(first), range(first, first + count)
    objects = [{"n": n, "blob": rng.randbytes(size)} for n in ids]
    table = {
        "id": pa.array(ids, pa.int64()),
        "obj": pa.array(map(pickle.dumps, objects), pa.binary()),
        "tags": pa.array([[str(n)] * (n % 3) if n % 7 else None for n in ids], pa.list_(pa.utf8())),
    }
    return objects, pa.table(table)


def unpack(cli, source, out, *more):
    """Unpacks with 1 and with 3 threads, which must give the same bytes, and gives the files."""
    found = []
    for threads in 1, 3:
        cli("unpack", source, out, "--pickled", "obj", "--threads", threads, "--overwrite", *more)
        files = sorted(out.iterdir()) if out.is_dir() else [out]
        found.append({file.name: file.read_bytes() for file in files})
    assert found[0] == found[1]
    return [pq.ParquetFile(file) for file in files]


def assert_rows(found, objects, table):
    assert found["obj"].to_pylist() == objects
    assert found.drop_columns("obj").equals(table.drop_columns("obj"))


@pytest.mark.parametrize("groups", [[ROWS], [10, 0, 900, 5, 85]])
@pytest.mark.parametrize("more", [[], ["--compression", "zstd"]])
def test_a_large_row_group_is_shared_out(cli, tmp_path, groups, more):
    (objects, table), source = rows(ROWS), tmp_path / "in.parquet"
    with pq.ParquetWriter(source, table.schema) as writer:
        for index, count in enumerate(groups):
            writer.write_table(table.slice(sum(groups[:index]), count))
    [file] = unpack(cli, source, tmp_path / "out.parquet", *more)
    sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
    assert sizes == ([250] * 4 if len(groups) == 1 else [10, 225, 225, 225, 225, 5, 85])
    assert_rows(file.read(), objects, table)


def test_a_row_group_of_mostly_copied_columns_is_not_cut(cli, tmp_path):
    (objects, table), source = rows(ROWS, 10_000), tmp_path / "in.parquet"
    table = table.append_column("image", [[random.randbytes(45_000) for _ in objects]])
    pq.write_table(table, source, compression={"image": "zstd"})
    [file] = unpack(cli, source, tmp_path / "out.parquet")
    assert file.num_row_groups == 1
    assert file.metadata.row_group(0).column(4).compression == "ZSTD"
    assert_rows(file.read(), objects, table)


@pytest.mark.parametrize("out", ["out", "out.parquet"])
def test_small_files_are_shared_out(cli, tmp_path, out):
    parts = [rows(0 if n % 50 == 0 else 5, 10_000, first=5 * n) for n in range(201)]
    (tmp_path / "in").mkdir()
    for n, (_, table) in enumerate(parts):
        pq.write_table(table, tmp_path / "in" / f"{n:03}.parquet")
    files = unpack(cli, tmp_path / "in", tmp_path / out)
    if out == "out":
        assert [file.metadata.num_rows for file in files] == [len(table) for _, table in parts]
    else:
        assert files[0].num_row_groups == 3
    objects = [value for values, _ in parts for value in values]
    found = pa.concat_tables(file.read() for file in files)
    assert_rows(found, objects, pa.concat_tables(table for _, table in parts))


@pytest.mark.parametrize("threads", [1, 4])
def test_the_first_bad_cell_is_the_error(cli, tmp_path, threads):
    _, table = rows(ROWS)
    cells = [b"\x80" if n in (499, 500, 750) else c for n, c in enumerate(table["obj"].to_pylist())]
    source, plan, out = tmp_path / "in.parquet", tmp_path / "plan.json", tmp_path / "out" / "o.pq"
    pq.write_table(table.set_column(1, "obj", [cells]), source)
    plan.write_text('{"arrow_pickle_plan": 1, "columns": [{"column": ["obj"], "type": "json"}]}')
    options = ["--pickled", "obj", "--plan", plan, "--threads", threads]
    failed = cli("unpack", source, out, *options, check=False)
    assert failed.returncode == 2 and "in.parquet" in failed.stderr and "row 499" in failed.stderr
    assert not list(out.parent.iterdir())


def test_a_large_dictionary_is_listed_once(cli, tmp_path):
    categories = [random.randbytes(500).hex() for _ in range(2000)]
    labels = pa.DictionaryArray.from_arrays([n % 3 for n in range(ROWS)], categories)
    table, out = rows(ROWS)[1].append_column("label", labels), tmp_path / "out.parquet"
    feather.write_feather(table, tmp_path / "in.arrow", compression="uncompressed")
    cli("convert", tmp_path / "in.arrow", out)
    chunks = pq.read_table(out)["label"].chunks
    assert [len(chunk.dictionary) for chunk in chunks] == [2000, 3, 3, 3]
    assert pa.chunked_array(chunks).to_pylist() == labels.to_pylist()


@pytest.mark.parametrize("command", ["convert", "pack", "sql"])
def test_a_checkpoint_is_no_table(cli, tmp_path, command, request):
    path = request.config.rootpath.parent / "tests/data/corpus/torch/state_dict.pt"
    args = ["SELECT 1", "--table", f"t={path}"] if command == "sql" else [path, tmp_path / "o.pq"]
    failed = cli(command, *args, check=False)
    assert failed.returncode == 2 and "a checkpoint is not a table" in failed.stderr
