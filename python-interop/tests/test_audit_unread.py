"""`audit` is never clean about a file or a column that it did not read."""

import bz2
import functools
import gzip
import io
import json
import lzma
import pickle
import random
import sqlite3
import string
import tarfile
import zipfile
import zlib
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from PIL import Image

import arrow_pickle

# A harmless class that is not on the allowlist.
VALUE = {"t": string.Template("x")}
PICKLE = pickle.dumps(VALUE)
OBJECT = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}


def saved(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def zipped(file, **members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def tarred(file, name="0.pyd", content=PICKLE):
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t as select ? v", [PICKLE])
        return connection.serialize()


def npy_of_objects(descr):
    """numpy takes more spellings of the object dtype than it writes."""
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': (1,), }}\n".encode()
    data = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header
    data += pickle.dumps(np.array([VALUE]))
    assert np.load(io.BytesIO(data), allow_pickle=True)[0]["t"].template == "x"
    return data


def parquet(cells, metadata=OBJECT, kind="large_binary"):
    schema = pa.schema([pa.field("obj", kind, metadata=metadata)])
    return saved(lambda file: pq.write_table(pa.table([cells], schema=schema), file))


# A wrapper that does not say how long its array is.
JOBLIB = b"\x80\x04cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}b\x02\xff\xff" + bytes(8) + b"."

ZARRAY = b'{"dtype": "|O", "filters": [{"id": "pickle", "protocol": 5}]}'

UNREAD = {
    "m.pkl.br": (pa.compress(PICKLE, "brotli", asbytes=True), "brotli"),
    "arrays.joblib": (JOBLIB, "joblib"),
    "old.joblib": (JOBLIB.replace(b"NumpyArray", b"NDArray"), "joblib before 0.10"),
    "t.parquet.gz": (gzip.compress(parquet([PICKLE])), "table"),
    "named.tar": (saved(tarred, "cos\ngetcwd\n)R.", b""), "tar"),
    "cache.db": (database(), "SQLite"),
    "t.orc": (saved(lambda file: pa.orc.write_table(pa.table({"b": [PICKLE]}), file)), "ORC"),
    "t.avro": (b'Obj\1\2\x16avro.schema\x0e"bytes"\0' + bytes(16), "Avro"),
    "0.lance": (PICKLE + bytes(32) + b"\2\0\1\0LANC", "Lance"),
    ".zarray": (ZARRAY, "Zarr"),
    ".zmetadata": (b'{"metadata": {"a/.zarray": %b}}' % ZARRAY, "Zarr"),
    "zarr.json": (b'{"codecs": [{"name": "numcodecs.pickl\\u0065"}]}', "Zarr"),
    "a.zarr.zip": (saved(zipped, **{"a/.zarray": ZARRAY}), "Zarr"),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ok.pkl").write_bytes(pickle.dumps([1]))
    return tmp_path


@pytest.mark.parametrize("name", UNREAD)
def test_a_format_that_is_not_read_is_an_error_that_names_it(cli, folder, name):
    content, word = UNREAD[name]
    (folder / name).write_bytes(content)
    for path in (folder, folder / "*", folder / name):
        done = cli("audit", path, "--allow=joblib.*", check=False)
        assert done.returncode == 2
        assert word in done.stderr.split(name)[1].split("not audited: ")[1]
        assert "clean" not in done.stdout


def test_an_unread_file_hides_nothing_else(cli, folder):
    for name in ("a.db", "b.db"):
        (folder / name).write_bytes(database())
    (folder / "z.pkl").write_bytes(PICKLE)
    report = json.loads(cli("audit", folder, "--json", check=False).stdout)
    assert (report["clean"], report["error_count"]) == (False, 2)
    assert [finding["name"] for finding in report["findings"]] == ["string.Template"]


def test_python_raises_or_is_not_clean(folder):
    (folder / "cache.db").write_bytes(database())
    for source in (folder, database()):
        with pytest.raises(arrow_pickle.UnsupportedError, match="SQLite"):
            arrow_pickle.audit(source)
        report = arrow_pickle.audit(source, on_error="null")
        assert (report.clean, report.error_count) == (False, 1)


FOUND = {
    "protocol_0.dat": pickle.dumps(VALUE, 0),
    "protocol_1.bin": pickle.dumps(VALUE, 1),
    "late_0": pickle.dumps([*range(30_000), VALUE], 0),
    "late_1": pickle.dumps(["x" * 100_000, VALUE], 1),
    "second": pickle.dumps(1, 0) + pickle.dumps(VALUE, 0),
    "_private.pkl": PICKLE,
    ".cache/m.pkl": PICKLE,
    "_temporary/0.parquet": parquet([PICKLE]),
    "_metadata": parquet([PICKLE]),
    "0.parquet.bak": parquet([PICKLE]),
    "m.pkl.gz": gzip.compress(PICKLE),
    "m.pkl.bz2": bz2.compress(PICKLE),
    "m.pkl.xz": lzma.compress(PICKLE),
    "m.lzma": lzma.compress(PICKLE, lzma.FORMAT_ALONE),
    "m.pkl.zst": pa.compress(PICKLE, "zstd", asbytes=True),
    "m.lz4": pa.compress(PICKLE, "lz4", asbytes=True),
    "compressed.pkl": gzip.compress(PICKLE),
    "no_suffix": gzip.compress(PICKLE),
    "_hidden.gz": gzip.compress(PICKLE),
    "compressed.joblib": zlib.compress(PICKLE, 3),
    "o.npy": saved(np.save, np.array([VALUE])),
    "word.npy": npy_of_objects("'object'"),
    "escape.npy": npy_of_objects(r"'|\x4f'"),
    "o.npz": saved(np.savez_compressed, a=np.zeros(2), b=np.array([VALUE])),
    "m.pkl.zip": saved(zipped, m=PICKLE),
    "old.zip": saved(zipped, m=pickle.dumps(VALUE, 0)),
    "shard.tar": saved(tarred),
    "field.npy": saved(np.save, np.array([(1, VALUE)], [("a", "i4"), ("b", "O")])),
    "second.npy": saved(np.save, np.zeros(2)) + saved(np.save, np.array([VALUE])),
    "second.gz": gzip.compress(b"") + gzip.compress(PICKLE),
    "nested.tgz": gzip.compress(saved(tarred, "a.zip", saved(zipped, m=gzip.compress(PICKLE)))),
}


@pytest.mark.parametrize("name", FOUND)
def test_pickles_are_found_under_any_name(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(FOUND[name])
    for path in (folder, folder / "*"):
        findings = arrow_pickle.audit(path).findings
        assert ("string.Template", str(folder / name)) in [(f.name, f.file) for f in findings]


DAMAGED = {
    "twice.npy": npy_of_objects('\'<f8\', "descr": "O"'),
    "cut.zip": saved(zipped, m=PICKLE)[:-9],
    "cut.tar": saved(tarred, "0.txt", bytes(2000))[:2000],
    "cut.gz": gzip.compress(PICKLE)[:-9],
    "onion.gz": functools.reduce(lambda data, _: gzip.compress(data), range(9), PICKLE),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_container_that_cannot_be_read_is_an_error(cli, folder, name):
    (folder / name).write_bytes(DAMAGED[name])
    (folder / "z.pkl").write_bytes(PICKLE)
    done = cli("audit", folder, check=False)
    assert (done.returncode, name in done.stderr, "string.Template" in done.stdout) == (
        2,
        True,
        True,
    )


def test_a_finding_names_its_member(cli, folder):
    (folder / "a.tar").write_bytes(saved(tarred, "in.zip", saved(zipped, m=PICKLE)))
    assert "a.tar, in.zip/m" in cli("audit", folder, check=False).stdout


def test_pickles_end_to_end_are_clean_unless_one_memo_for_all_makes_them_differ(tmp_path):
    path = tmp_path / "a.pkl"
    path.write_bytes(b"".join(pickle.dumps({"x": np.arange(n)}) for n in range(3)))
    assert arrow_pickle.audit(path).clean
    strings = b"\x80\x04\x8c%c%b\x94\x8c%c%b\x94"
    first = strings % (2, b"os", 6, b"getcwd") + b"."
    second = strings % (11, b"collections", 11, b"OrderedDict") + b"h\0h\1\x93)R."
    reader = pickle.Unpickler(io.BytesIO(first + second))
    assert (reader.load(), type(reader.load()), pickle.loads(second)) == ("getcwd", str, {})
    path.write_bytes(first + second)
    assert [finding.verdict for finding in arrow_pickle.audit(path).findings] == ["trailing_bytes"]


def test_a_pickle_past_a_limit_is_not_taken_for_another_file(folder):
    (folder / "deep").write_bytes(pickle.dumps([[[[1]]], VALUE], 0))
    with pytest.raises(arrow_pickle.LimitError):
        arrow_pickle.audit(folder, limits=arrow_pickle.Limits(max_nodes=3))


def test_files_without_pickles_leave_a_directory_clean(folder):
    record = [("Open", "<f8"), ("at", "M8[ns]"), ("box", "i2", (2,)), ("in", [("s", "U3")])]
    harmless = {
        "numbers.npy": saved(np.save, np.zeros((2, 3))),
        "records.npy": saved(np.save, np.zeros(2, record)),
        "numbers.npz": saved(np.savez, a=np.zeros(2), b=np.array(["a"])),
        "table.csv.gz": gzip.compress(b"a,b\n1,2\n"),
        "texts.tar": saved(tarred, "0.txt", b"words"),
        "book.xlsx": saved(zipped, sheet="<xml/>"),
        "cities.csv": b"city\nParis\nRome\n",
        "names.csv": b"Nr,Name\n1,Karen\n",
        "notes.txt": b"N.B. nothing here\n",
        "formula.txt": b"x^2 + y^2 = 1\n",
        "square.txt": b"x^2\n",
        "bound.txt": "x^2 ≥ 0\n".encode(),
        "authors.csv": b"ORCID,name\n",
        "zarr.json": b'{"codecs": [{"name": "bytes"}]}',
        "INSTALL": b"Version 1\n./configure\n",
        "empty": b"",
    }
    for kind in ("PNG", "JPEG", "BMP", "GIF", "TIFF"):
        harmless[f"image.{kind}"] = saved(Image.new("RGB", (2, 2)).save, kind)
    for first in range(256):
        harmless[f"{first}.raw"] = bytes([first]) + random.Random(first).randbytes(20_000)
    hidden = {"_SUCCESS": b"", "._0.parquet": b"\0\5\x16\7", ".git/objects/0": zlib.compress(b"a")}
    for name, content in {**harmless, **hidden}.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_bytes(content)
    footers = []
    pq.write_to_dataset(pa.table({"b": [b"a"]}), folder, metadata_collector=footers)
    pq.write_metadata(pa.schema({"b": pa.binary()}), folder / "_metadata", footers)
    report = arrow_pickle.audit(folder)
    assert report.clean, report
    assert sorted(report.skipped) == sorted(str(folder / name) for name in harmless)


DAFT = {"ARROW:extension:name": "daft.super_extension", "ARROW:extension:metadata": "{}"}
COLUMNS = {
    "untagged": parquet([PICKLE], None),
    "another name": parquet([PICKLE], DAFT),
    "protocol 0": parquet([pickle.dumps(VALUE, 0)], None),
    "fixed size": parquet([PICKLE], None, pa.binary(len(PICKLE))),
    "padded": parquet([PICKLE + bytes(3)], None),
    "late": parquet([None] * 70_000 + [PICKLE], DAFT),
    "beside other bytes": parquet([b"text", PICKLE], None),
}


@pytest.mark.parametrize("case", COLUMNS)
def test_a_binary_column_that_looks_pickled_is_pointed_out(cli, tmp_path, case):
    path = tmp_path / "t.parquet"
    path.write_bytes(COLUMNS[case])
    for command in (["cat", "--limit=1"], ["inspect"], ["unpack", tmp_path / "out.parquet"]):
        assert "--pickled obj" in cli(command[0], path, *command[1:], check=False).stderr
    assert [f.verdict for f in arrow_pickle.audit(path).findings] == ["untagged_column"]
    done = cli("audit", path, "--pickled=obj", "--on-error=null", check=False)
    assert "string.Template" in done.stdout
    assert "hint" not in cli("cat", path, "--pickled=obj", "--limit=1", check=False).stderr


def test_the_hint_reaches_into_another_type_and_passes_over_other_bytes(cli, tmp_path):
    noise = [random.Random(row).randbytes(16) for row in range(1000)]
    fields = [pa.field("s", pa.struct({"p": pa.binary()}), metadata=DAFT), ("noise", pa.binary())]
    table = pa.table([[{"p": PICKLE}] * 1000, noise], schema=pa.schema(fields))
    pq.write_table(table, tmp_path / "t.parquet")
    hints = cli("cat", tmp_path, "--limit=1").stderr
    assert "--pickled s.p" in hints
    assert "noise" not in hints
