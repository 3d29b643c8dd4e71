"""Pickle files as inputs: their rows, their compressions, and what is wrong with them."""

import bz2
import collections
import datetime
import enum
import gzip
import io
import json
import lzma
import pickle
import pickletools
import string
import tarfile
import types
import zipfile
import zlib
from fractions import Fraction
from pathlib import Path

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import arrow_pickle as ap

FILES = Path(__file__).parents[2] / "tests" / "data" / "pickle_files"
ROWS = [{"id": n, "tags": ["a", "b"][:n]} for n in range(3)]


def cells(path, column="obj", **options):
    """The cells of a column as they are read."""
    chunks = ap.read_table(path, unpack=False, **options)[column].chunks
    return [cell for chunk in chunks for cell in chunk.storage.to_pylist()]


def loaded(path, **options):
    """What CPython makes of each row."""
    return [pickle.loads(cell) for cell in cells(path, **options)]


def dump(path, *values, protocol=None):
    path.write_bytes(b"".join(pickle.dumps(value, protocol) for value in values))
    return path


def error_of(cli, *args):
    done = cli(*args, check=False)
    assert done.returncode == 2, done.stdout
    return done.stderr


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members, **options):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", **options) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (ROWS, ROWS),
        (tuple(ROWS), ROWS),
        (np.array(ROWS), ROWS),
        ([], []),
        ([None], [None]),
        (list(range(2500)), list(range(2500))),
        ((ROWS, 1), [ROWS, 1]),
        ({"data": ROWS}, [{"data": ROWS}]),
        ({1, 2}, [{1, 2}]),
        (collections.deque([1]), [collections.deque([1])]),
        ("text", ["text"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_rows_of_a_pickle(tmp_path, value, rows, protocol):
    assert loaded(dump(tmp_path / "no_suffix", value, protocol=protocol)) == rows


def test_every_command_takes_a_file_a_directory_and_a_glob(cli, tmp_path):
    (folder := tmp_path / "in").mkdir()
    dump(folder / "part-10.pkl", ROWS[1:])
    dump(folder / "part-2.pkl", ROWS[:1])
    (folder / "README.md").write_text("Notes\n")
    for path in (dump(tmp_path / "all.pkl", ROWS), folder, folder / "*.pkl"):
        printed = cli("cat", path, "--format=jsonl").stdout
        assert [json.loads(line)["obj"] for line in printed.splitlines()] == ROWS
        assert json.loads(cli("inspect", path, "--json").stdout)["rows"] == 3
        assert "clean" in cli("audit", path).stdout
        cli("unpack", path, tmp_path / "out.parquet", "--overwrite", "--strict")
        assert pq.read_table(tmp_path / "out.parquet")["obj"].to_pylist() == ROWS
        cli("convert", path, tmp_path / "out", "--overwrite")
        assert loaded(tmp_path / "out") == ROWS
        query = "select sum(obj.id) as n from t"
        assert json.loads(cli("sql", query, f"--table=t={path}", "--format=jsonl").stdout)["n"] == 3
        assert ap.read_table(path)["obj"].to_pylist() == ROWS
        assert ap.read_batches(path).read_all()["obj"].to_pylist() == ROWS


def test_ray_reads_them(local_ray, tmp_path):
    import arrow_pickle.ray

    paths = [str(dump(tmp_path / f"{row['id']}.pkl", {"data": [row]})) for row in ROWS]
    rows = arrow_pickle.ray.read_parquet(tmp_path, rows="data", file_column="file").take_all()
    wanted = [{"obj": row, "file": path} for row, path in zip(ROWS, paths, strict=True)]
    assert sorted(rows, key=lambda row: row["file"]) == wanted


def shape_of(value, seen):
    """A value with its sharing and its cycles, in a form that can be compared."""
    if isinstance(value, list | dict | bytearray | types.SimpleNamespace):
        if id(value) in seen:
            return ("seen", seen[id(value)])
        seen[id(value)] = len(seen)
    if isinstance(value, types.SimpleNamespace):
        return ("object", [(key, shape_of(part, seen)) for key, part in vars(value).items()])
    if isinstance(value, dict):
        return {key: shape_of(part, seen) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return (type(value), [shape_of(part, seen) for part in value])
    return value


@st.composite
def tangles(draw):
    """A list whose items share parts with each other in any way, cycles included."""
    pool = ["key", "x" * 300, b"raw", 1 << 80, 0.5, Fraction(1, 3), frozenset("ab"), bytearray(1)]

    def pick():
        return pool[-1 - draw(st.integers(0, len(pool) - 1))]

    for _ in range(draw(st.integers(1, 25))):
        match draw(st.integers(0, 5)), pick():
            case 0, _:
                pool.append(draw(st.sampled_from([list, dict, types.SimpleNamespace]))())
            case 1, _:
                pool.append(tuple(pick() for _ in range(draw(st.integers(1, 4)))))
            case _, list() as target:
                target.append(pick())
            case _, dict() as target:
                target[draw(st.sampled_from(["key", "other", 1]))] = pick()
            case _, types.SimpleNamespace() as target:
                setattr(target, draw(st.sampled_from(["key", "other"])), pick())
            case _:
                pool.append([pick()])
    return [pick() for _ in range(draw(st.integers(1, 8)))]


@settings(max_examples=400)
@given(items=tangles(), protocol=st.integers(0, 5), optimized=st.booleans(), holds=st.booleans())
def test_an_item_keeps_all_that_it_shares(tmp_path_factory, items, protocol, optimized, holds):
    if holds and isinstance(items[0], list):
        items[0].append(items)
    data = pickle.dumps(items, protocol)
    path = tmp_path_factory.getbasetemp() / "tangle.pkl"
    path.write_bytes(pickletools.optimize(data) if optimized else data)
    assert [shape_of(row, {}) for row in loaded(path)] == [shape_of(item, {}) for item in items]


def test_a_long_list_of_shared_classes_zones_and_dtypes(tmp_path):
    class Point:
        def __init__(self, x):
            self.x = x

    Colour = enum.Enum("Colour", "RED BLUE")
    zone = datetime.timezone(datetime.timedelta(hours=2))
    items = [
        {
            "point": Point(n),
            "colour": Colour(n % 2 + 1),
            "at": datetime.datetime(2020, 1, 1 + n % 28, tzinfo=zone),
            "vector": np.full(2, n, "f4"),
            "user": f"user {n // 3}",
        }
        for n in range(9000)
    ]
    (tmp_path / "a.pkl").write_bytes(cloudpickle.dumps(items))
    rows = ap.read_table(tmp_path / "a.pkl")["obj"].to_pylist()
    plain = [
        item | {"point": vars(item["point"]), "colour": item["colour"].name, "vector": [n, n]}
        for n, item in enumerate(items)
    ]
    assert rows == plain
    assert pickle.loads(cells(tmp_path / "a.pkl")[-1])["point"].x == 8999


def test_a_later_change_to_a_shared_item_reaches_the_earlier_one(tmp_path):
    data = b"\x80\x04]\x94(]\x94h\x01K\x07ae."
    (tmp_path / "a.pkl").write_bytes(data)
    assert loaded(tmp_path / "a.pkl") == pickle.loads(data) == [[7], [7]]


@pytest.mark.parametrize("wrap", [list, tuple])
def test_items_that_repeat_one_large_value_meet_the_limit(tmp_path, wrap):
    path = dump(tmp_path / "a.pkl", wrap([[bytes(100_000)]] * 1000))
    with pytest.raises(ap.LimitError, match="max_expansion"):
        cells(path, limits=ap.Limits(max_expansion=1 << 20))
    assert len(cells(path)) == 1000


@pytest.mark.parametrize("name", sorted(path.name for path in (FILES / "python_2").iterdir()))
def test_python_2(name):
    path, day = FILES / "python_2" / name, datetime.date
    table = ap.read_table(path, rows="data" if name.startswith("dict") else None)
    rows = [
        row | {"of": [item["str"] or item["int"] for item in row["of"]]}
        for row in table["obj"].to_pylist()
    ]
    assert rows == [
        {"id": n, "name": "café", "raw": b"\xff", "day": day(2001, 2, n), "of": ["x", 1 << 70]}
        for n in (1, 2, 3)
    ]


def test_pickles_end_to_end_stay_byte_for_byte(tmp_path):
    pickles = [pickle.dumps(value, n) for n, value in enumerate([ROWS, 1, None, {"a": 1}, [], "z"])]
    (tmp_path / "a.pkl").write_bytes(b"\n".join(pickles * 3000) + b"\n\0")
    assert cells(tmp_path / "a.pkl") == pickles * 3000
    with pytest.warns(UserWarning, match="after its STOP"):
        assert ap.load(tmp_path / "a.pkl") == ROWS


def test_rows_from_a_path(cli, tmp_path):
    value = {"data": ROWS, "deep": [types.SimpleNamespace(x=np.eye(2), s={7}, n=5)]}
    path = dump(tmp_path / "a.pkl", value)
    assert loaded(path, rows="data") == ROWS
    assert loaded(path, rows="deep[0].s") == [7]
    assert loaded(path, rows="deep[0].n") == [5]
    assert ap.read_table(path, rows="deep[0].x")["obj"].to_pylist() == [[1, 0], [0, 1]]
    assert "the value has 'data', 'deep'" in error_of(cli, "cat", path, "--rows=date")
    assert "deep[0] has x, s, n" in error_of(cli, "cat", path, "--rows=deep[0].y")

    assert cells(dump(path, ROWS), rows="") == [pickle.dumps(ROWS)]
    dump(path, {"data": ROWS}, {"data": []}, {"data": ROWS[:1]})
    assert loaded(path, rows="data") == ROWS + ROWS[:1]
    assert loaded(path, rows="") == [[{"data": ROWS}, {"data": []}, {"data": ROWS[:1]}]]
    pq.write_table(pa.table({"a": [1]}), tmp_path / "t.parquet")
    assert "rows of its own" in error_of(cli, "cat", tmp_path / "t.parquet", "--rows=data")


def test_the_file_column(cli, tmp_path):
    (tmp_path / "in" / "day=1").mkdir(parents=True)
    path = dump(tmp_path / "in" / "day=1" / "a.pkl", [1, 2])
    cli("unpack", tmp_path / "in", tmp_path / "out", "--file-column=source")
    wanted = [{"obj": n, "source": str(path), "day": 1} for n in (1, 2)]
    assert pq.read_table(tmp_path / "out").to_pylist() == wanted
    table = ap.read_table(tmp_path / "out", file_column="copy", columns="copy")
    assert table["copy"].to_pylist() == [str(tmp_path / "out/day=1/a.pkl.parquet")] * 2
    assert 'a column "obj" already' in error_of(cli, "cat", path, "--file-column=obj")


def test_a_pickle_beside_parquet_adds_no_rows_and_is_mentioned(cli, tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "t.parquet")
    dump(tmp_path / "stray.pkl", ROWS)
    done = cli("cat", tmp_path, "--format=jsonl")
    assert json.loads(done.stdout) == {"a": 1}
    assert "stray.pkl" in done.stderr
    with pytest.warns(UserWarning, match="stray.pkl"):
        assert ap.read_table(tmp_path).to_pylist() == [{"a": 1}]


def test_a_directory_takes_files_by_content_and_leaves_the_rest(corpus, tmp_path):
    dump(tmp_path / "batch_1", [1])
    dump(tmp_path / "batch_2.dat", [2], protocol=0)
    (tmp_path / "batch_3.gz").write_bytes(gzip.compress(pickle.dumps([3])))
    dump(tmp_path / "batch_3.pkl.bak", [4])
    dump(tmp_path / ".hidden.pkl", [5])
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    (tmp_path / "book.xlsx").write_bytes(zipped(sheet="<xml/>"))
    for first in "BILSTVXc(":
        (tmp_path / f"{ord(first)}.txt").write_text(first + "ome words on the data " * 2000)
    for name in ("legacy.pt", "state_dict.pt"):
        (tmp_path / name).write_bytes((corpus / "torch" / name).read_bytes())
    assert loaded(tmp_path) == [1, 2, 3]


COMPRESSIONS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("compress", COMPRESSIONS.values(), ids=COMPRESSIONS)
def test_a_compression_is_told_by_content(tmp_path, compress):
    path, data = tmp_path / "data", compress(pickle.dumps(ROWS))
    path.write_bytes(data)
    assert loaded(path) == ap.load(path) == ROWS
    path.write_bytes(data + data)
    assert loaded(path) == [ROWS, ROWS]
    path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(ap.MalformedError, match=r"byte \d+.*cut short"):
        loaded(path)
    path.write_bytes(compress(pickle.dumps(bytes(3 << 20))))
    with pytest.raises(ap.LimitError, match="decompressing.*max_expansion"):
        ap.load(path, limits=ap.Limits(max_expansion=1 << 20))


def test_large_files_are_mapped_from_where_they_are_or_from_a_copy(tmp_path):
    items = [np.random.default_rng(n).bytes(1 << 20) for n in range(20)]
    path = dump(tmp_path / "a.pkl", items)
    (tmp_path / "a.pkl.gz").write_bytes(gzip.compress(path.read_bytes(), 0))
    assert loaded(path) == loaded(tmp_path / "a.pkl.gz") == items


def test_a_pickle_alone_in_an_archive(tmp_path):
    data = pickle.dumps(ROWS)
    archives = {"a.zip": zipped(any=data), "a.pkl.tar": tarred([("a.pkl", data)])}
    for name, content in archives.items():
        (tmp_path / name).write_bytes(content)
        assert loaded(tmp_path / name) == ap.load(tmp_path / name) == ROWS


TORCH_TAR = tarred((name, b"N.") for name in ("sys_info", "pickle", "tensors", "storages"))
OLD_JOBLIB = b"\x80\x02cjoblib.numpy_pickle\nNDArrayWrapper\n)\x81}b."
REFUSED = {
    "m.pth": (TORCH_TAR, "torch's oldest layout"),
    "two.zip": (zipped(a=b"N.", b=b"N."), "ZIP archive has 2 members"),
    "old.pkl": (OLD_JOBLIB, "joblib before 0.10"),
    "old.gz": (b"ZF0x5" + b" " * 16 + zlib.compress(b"N."), "joblib before 0.10"),
    "t.csv.gz": (gzip.compress(b"a,b\n"), "not a pickle"),
    "pickle.parquet": (pickle.dumps(1), "but a pickle"),
    "empty.pkl": (b"", "empty"),
    "second.pkl": (pickle.dumps(1) + pickle.dumps(ROWS)[:-9], "row 1, byte "),
    "claims.pkl": (b"\x80\x05]\x8e" + (1 << 60).to_bytes(8, "little"), "byte 3"),
    "twice.tar": (tarred([("a.cls", b"1"), ("a.CLS", b"2")]), '"cls" twice'),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_is_named(cli, tmp_path, name):
    content, words = REFUSED[name]
    (tmp_path / name).write_bytes(content)
    error = error_of(cli, "unpack", tmp_path / name, tmp_path / "out.parquet")
    assert name in error
    assert words in error
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(
    "name",
    [
        "python_2/list_pickle_0",
        "python_2/list_cpickle_2",
        "numpy_2/fortran.npy",
        "numpy_2/objects.npy",
        "numpy_2/deflated.npz",
        "joblib_aligned/protocol_4.joblib",
        "joblib_aligned/xz.joblib",
        "webdataset/0.tar",
    ],
)
def test_a_file_that_is_cut_short_gives_its_position(tmp_path, name):
    data, path = (FILES / name).read_bytes().rstrip(b"\0"), tmp_path / f"cut{Path(name).suffix}"
    path = path if path.suffix else path.with_suffix(".pkl")
    for size in range(8, len(data), max(1, len(data) // 200)):
        path.write_bytes(data[:size])
        with pytest.raises(ap.MalformedError, match=r"cut\.\w+: .*byte \d+"):
            ap.read_table(path)


def test_a_shard_has_the_samples_that_webdataset_gives(cli, tmp_path):
    expected = pickle.loads((FILES / "webdataset" / "_expected.pkl").read_bytes())
    names = ["__key__", "cls", "meta.pickle", "pyd", "txt"]
    table = ap.read_table(FILES / "webdataset", unpack=False)
    assert table.column_names == names
    assert ap.to_pylist(table) == [dict.fromkeys(names) | sample for sample in expected]
    chosen = ap.read_table(FILES / "webdataset" / "*.tar*", columns=["meta.pickle", "__key__"])
    assert chosen.to_pylist() == [
        {key: row[key] for key in chosen.column_names} for row in expected
    ]


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_many_samples_and_members_of_no_sample(cli, tmp_path, kind):
    keys = [f"{'é' * 60}/{n}" for n in range(9000)]
    members = [(f"{key}.PKL", pickle.dumps(n)) for n, key in enumerate(keys)]
    (tmp_path / "a.tar").write_bytes(tarred([("README", b"hi"), *members], format=kind))
    done = cli("unpack", tmp_path / "a.tar", tmp_path / "out.parquet")
    wanted = {"__key__": keys, "pkl": list(range(9000))}
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == wanted
    assert "belong to no sample" in done.stderr


def daft_tags(schema):
    """The metadata of each of Daft's fields, at any nesting."""
    tags = []
    for field in schema:
        if (field.metadata or {}).get(b"ARROW:extension:name") == b"daft.super_extension":
            tags.append((field.name, dict(field.metadata)))
        tags += daft_tags(field.type.field(index) for index in range(field.type.num_fields))
    return tags


def test_dafts_python_columns_are_object_columns(cli, tmp_path):
    path = FILES / "daft" / "data.parquet"
    expected = pickle.loads((FILES / "daft" / "_expected.pkl").read_bytes())
    assert ap.to_pylist(ap.read_table(path, unpack=False, columns=list(expected[0]))) == expected
    assert "hint" not in cli("unpack", path, tmp_path / "out.parquet").stderr
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["pair"].to_pylist()[0] == {"id": 1, "obj": {"a": 1}}
    assert table.schema.field("pixels").equals(pq.read_schema(path).field("pixels"), True)
    assert [name for name, _ in daft_tags(table.schema)] == ["pixels"]
    assert "arrow_pickle.daft" not in table.schema.to_string(truncate_metadata=False)
    report = ap.audit(path)
    assert report.clean, report
    assert "daft.pickle.cloudpickle._make_dict_keys" in str(report)


def test_convert_keeps_dafts_tag(cli, tmp_path):
    path = source = FILES / "daft" / "data.parquet"
    tags = daft_tags(pq.read_schema(path))
    readers = {
        "copied.parquet": pq.read_schema,
        "a.arrow": lambda path: pa.ipc.open_file(path).schema,
        "a.arrows": lambda path: pa.ipc.open_stream(path).schema,
        "encoded.parquet": pq.read_schema,
    }
    for name, schema_of in readers.items():
        cli("convert", source, source := tmp_path / name)
        assert daft_tags(schema_of(source)) == tags
        assert cells(source) == cells(path)
    cli("convert", path, tmp_path / "ray.parquet", "--pickled=obj")
    assert len(daft_tags(pq.read_schema(tmp_path / "ray.parquet"))) == len(tags) - 1


def test_load_takes_classes_and_checkpoints_and_runs_nothing(corpus, tmp_path):
    path = dump(tmp_path / "a.pkl", [string.Template("x")])
    assert isinstance(ap.load(path)[0], ap.Record)
    assert ap.load(path, classes=[string.Template])[0].template == "x"
    (tmp_path / "b.pkl").write_bytes(b"cos\nmkdir\n(V%b\ntR." % bytes(tmp_path / "made"))
    assert isinstance(ap.load(tmp_path / "b.pkl"), ap.Record)
    assert not (tmp_path / "made").exists()
    checkpoint = corpus / "torch" / "state_dict.pt"
    assert list(ap.load(checkpoint)) == list(ap.load_tensors(checkpoint))
    with pytest.raises(ap.UnsupportedError, match="as a table"):
        ap.load(FILES / "webdataset" / "0.tar")
