"""The `sql` command against the same computation in Python."""

import collections
import dataclasses
import datetime
import json
import os
import pickle
import random
import statistics
import subprocess
import types
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workloads

FEATURES = os.environ.get("ARROW_PICKLE_FEATURES", "datafusion")
pytestmark = pytest.mark.skipif("datafusion" not in FEATURES, reason="needs DataFusion")

ROOT = Path(__file__).parents[2]
NAME = "ray.data.arrow_pickled_object"
TAG = {"ARROW:extension:name": NAME, "ARROW:extension:metadata": ""}
CUT = pickle.dumps({"n": "abcdef"})[:-6]
MISSING = object()


def write(path, **columns):
    """Writes `id` and `columns`. Those named obj.. hold objects, where bytes are whole cells."""
    fields, arrays = [], []
    for name, values in {"id": range(len(next(iter(columns.values())))), **columns}.items():
        if name.startswith("obj"):
            cells = [v if isinstance(v, bytes) else pickle.dumps(v, 5) for v in values]
            arrays.append(pa.array(cells, pa.large_binary()))
            fields.append(pa.field(name, pa.large_binary(), metadata=TAG))
        else:
            arrays.append(pa.array(values))
            fields.append(pa.field(name, arrays[-1].type))
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(arrays, schema=pa.schema(fields)), path)
    return path


def stored_cells(path, column="obj"):
    """The bytes of a column, whether or not Ray has registered its type."""
    chunks = pq.ParquetFile(path).read()[column].chunks
    return [cell for chunk in chunks for cell in getattr(chunk, "storage", chunk).to_pylist()]


@pytest.fixture
def sql(cli):
    """Gives the rows as tuples. Tables are keywords."""

    def run(query, *flags, **tables):
        tables = [f"--table={name}={path}" for name, path in tables.items()]
        lines = cli("sql", query, "--format=jsonl", *tables, *flags).stdout.split("\n")[:-1]
        return [tuple(json.loads(line).values()) for line in lines]

    return run


@pytest.fixture
def refusal(cli):
    def run(query, *flags, **tables):
        tables = [f"--table={name}={path}" for name, path in tables.items()]
        done = cli("sql", query, *tables, *flags, check=False)
        assert done.returncode == 2
        return done.stderr

    return run


def plain(value):
    """A numpy scalar, or an array without axes, as the Python value that SQL takes it for."""
    is_scalar = isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0)
    return value.item() if is_scalar and value.dtype.kind in "biufU" else value


def answers(value):
    """What get_int, get_float, get_str, get_bool and contains give."""
    value = plain(value)
    kind = type(value)
    number = None
    if kind is float or (kind is int and abs(value) < 2**127 and int(float(value)) == value):
        number = float(value)
        if not np.isfinite(number):
            number = json.dumps(number)
    is_text = kind is str and not any(0xD800 <= ord(c) < 0xE000 for c in value)
    return (
        value if kind is int and -(2**63) <= value < 2**63 else None,
        number,
        value if is_text else None,
        value if kind is bool else None,
        value is not MISSING,
    )


def children(value):
    """Steps into a value, and where they lead."""
    if isinstance(value, dict):
        keys = [k for k in value if (type(k) is str and k.isascii()) or type(k) is int]
        return [(k, value[k]) for k in keys[:20] if type(k) is str or abs(k) < 2**63]
    if isinstance(value, list | tuple | collections.deque) or (
        type(value) is np.ndarray and value.ndim
    ):
        size = len(value)
        return [(i, value[i] if -size <= i < size else MISSING) for i in (0, 1, -1, size)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []


@pytest.fixture(scope="module")
def corpus_cells(corpus):
    """Each cell with its object, of the cases that need no library but numpy."""
    cases = ["builtins_mixed", "dict_keys", "dataclass_main", "datetimes", "stdlib", "references"]
    cases += ["large_cells", "map_module", "numpy_arrays", "numpy_scalars", "none_vs_null"]
    cases += ["type_drift_merged", "ray2_40_datetimes", "ray2_51_datetimes"]
    cases += ["ray2_51_numpy_arrays", "ray2_51_numpy_scalars"]
    files = [file for case in cases for file in sorted((corpus / "ray" / case).glob("*.parquet"))]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(corpus)
        return [(c, pickle.loads(c)) for file in files for c in stored_cells(file) if c is not None]


@pytest.mark.parametrize("kind", [None, str, int])
def test_functions_equal_python_over_the_corpus(sql, tmp_path, corpus_cells, kind):
    rows = [(cell, 0, value) for cell, value in corpus_cells]
    if kind:
        rows = [(c, s, v) for c, _, top in rows for s, v in children(top) if type(s) is kind]
    if kind is str:
        rows += [(cell, "no such key", MISSING) for cell, _ in corpus_cells]
    cells, steps, values = zip(*rows, strict=True)
    assert len(rows) > 50
    table = write(tmp_path / "t.parquet", obj=cells, step=steps)
    names = ["get_int", "get_float", "get_str", "get_bool", "contains", "length", "class", "repr"]
    calls = ", ".join(f"pickle_{name}(obj{', step' if kind else ''})" for name in names)
    # A str with a lone surrogate is a bad cell to pickle_get_str.
    found = sql(f"select {calls} from t order by id", "--on-error=null", t=table)

    sized = str, bytes, bytearray, list, tuple, set, frozenset, dict, range, collections.deque
    for (*scalars, length, class_name, text), value in zip(found, values, strict=True):
        if isinstance(value, collections.UserString) or value is np.ma.masked:
            continue
        assert tuple(scalars) == answers(value), repr(value)
        if type(value) in sized or (isinstance(value, np.ndarray) and value.ndim):
            assert length == len(value), repr(value)
        elif length is not None:  # A pickle need not say what a class derives from.
            assert length == len(value), repr(value)
        if type(value) in (*sized, int, float, bool, types.NoneType, datetime.datetime):
            assert class_name == f"{type(value).__module__}.{type(value).__name__}"
        if type(value) in (int, float, bool, types.NoneType):
            assert text == repr(value)


def test_every_case_of_the_corpus_is_a_table(sql, corpus):
    for case in sorted((corpus / "ray").iterdir()):
        rows = len((case / "expected.txt").read_text().split("\n")) - 1
        assert len(sql("select * from t", t=case)) == rows, case.name


def workload(tmp_path, make, rows=1500):
    rng = random.Random(0)
    values = [make(rng, i) for i in range(rows)]
    return values, write(tmp_path / "t.parquet", obj=values)


@pytest.mark.parametrize(
    ("city", "lat", "flags"),
    [
        ("obj.geo.city", "obj.geo.lat", []),
        ("t.obj['geo']['city']", "obj.geo['lat']", []),
        ("obj.geo.city", "obj.geo.lat", ["--unpack=obj"]),
        ("pickle_get_str(obj, 'geo', 'city')", "pickle_get_float(obj, 'geo', 'lat')", []),
        ("pickle_get_str(obj, 'geo', 'city')", "obj.geo.lat", ["--threads=1"]),
    ],
)
def test_records(sql, tmp_path, city, lat, flags):
    records, table = workload(tmp_path, workloads.record)
    groups = collections.defaultdict(list)
    for record in records:
        if record["geo"]["lat"] > 10:
            groups[record["geo"]["city"]].append(record["geo"]["lat"])
    expected = [(c, len(v), pytest.approx(statistics.fmean(v))) for c, v in sorted(groups.items())]
    query = f"select {city}, count(*), avg({lat}) from t where {lat} > 10 group by 1 order by 1"
    assert sql(query, *flags, t=table) == expected


def test_lists_and_json_of_records(sql, tmp_path):
    records, table = workload(tmp_path, workloads.record, 200)
    query = """select pickle_get_json(obj), obj.tags[1], pickle_get_str(obj, 'tags', 0),
        obj.note, pickle_get_bool(obj, 'active') from t order by id"""
    first = [next(iter(record["tags"]), None) for record in records]
    expected = [(r, t, t, r["note"], r["active"]) for r, t in zip(records, first, strict=True)]
    assert sql(query, t=table) == expected
    query = "select tag, count(*) from (select unnest(obj.tags) tag from t) group by 1"
    tags = collections.Counter(tag for record in records for tag in record["tags"])
    assert dict(sql(query, t=table)) == tags


def test_scalars(sql, tmp_path):
    values, table = workload(tmp_path, workloads.scalar)
    query = "select sum(pickle_get_int(obj)), max(pickle_get_str(obj)), count(obj) from t"
    total = sum(value for value in values if type(value) is int)
    last = max(value for value in values if type(value) is str)
    assert sql(query, t=table) == [(total, last, len(values))]


def test_dataclasses(sql, tmp_path):
    def make(rng, i):
        return workloads.event(workloads.Event, workloads.Level, rng, i)

    events, table = workload(tmp_path, make)
    chosen = [event for event in events if event.created.month == 3]
    query = """select pickle_class(obj), sum(pickle_length(obj, 'shards')), max(obj.created),
        min(obj.score) from t where extract(month from obj.created) = 3 group by 1"""
    latest = max(event.created for event in chosen).isoformat()
    shards, score = sum(len(e.shards) for e in chosen), min(e.score for e in chosen)
    assert sql(query, t=table) == [("workloads.Event", shards, latest, score)]


def test_arrays(sql, tmp_path):
    values, table = workload(tmp_path, workloads.ndarrays, 50)
    query = """select pickle_get_float(obj, 'embedding', id), obj.embedding[1], obj.tokens,
        pickle_length(obj, 'tokens') from t order by id"""
    assert sql(query, t=table) == [
        (v["embedding"][i].item(), v["embedding"][0].item(), v["tokens"].tolist(), len(v["tokens"]))
        for i, v in enumerate(values)
    ]


def test_images(sql, tmp_path):
    _, table = workload(tmp_path, workloads.image, 3)
    query = "select distinct pickle_class(obj), pickle_repr(obj) from t"
    assert sql(query, t=table) == [("PIL.Image.Image", "Image(RGB, 256x256)")]


@pytest.fixture
def drifting(tmp_path):
    """Ray stores a day natively if it can, and pickles it otherwise."""
    root = tmp_path / "events"
    native = [{"user": {"name": "ada"}, "score": 1}, {"user": {"name": "bo"}, "score": 2}]
    (root / "day=1").mkdir(parents=True)
    pq.write_table(pa.table({"id": [0, 1], "obj": native}), root / "day=1" / "0.parquet")
    user = types.SimpleNamespace(name="ada")
    later = [{"user": user, "score": 2.5, "new": {1}}, {"user": "gone", "score": 4}, None]
    write(root / "day=2" / "0.parquet", obj=later)
    write(root / "day=3" / "0.parquet", other=[1])
    return root


def test_dots_on_a_drifting_partitioned_directory(sql, drifting):
    query = "select obj.user.name, avg(obj.score) from t group by 1 order by 1"
    assert sql(query, t=drifting) == [("ada", 1.75), ("bo", 2.0), (None, 4.0)]
    assert sql("select sum(obj.score) from t where day >= 2", t=drifting) == [(6.5,)]


@pytest.mark.parametrize(
    "query",
    [
        "select sum(o.score) from (select obj as o from t)",
        "with u as (select * from t) select sum(u.obj.score) from u",
        "select sum(b.obj.score) from t a join s b on a.obj.score = b.obj.score",
        "select sum(obj.score) from (select obj from t where day = 1"
        " union all select obj from t where day > 1)",
        "select sum(pickle_get_float(obj, 'score')) from (select obj from t where day = 1"
        " union all select obj from s where day > 1)",
        "select sum(obj.score) from t where obj::bytea in (select obj::bytea from s)",
        "select sum(obj.score) from (select first_value(obj) obj from t group by day, id)",
        "select max(s) from (select sum(obj.score) over (order by obj.score) s from t)",
    ],
)
def test_columns_are_traced_through_a_query(sql, drifting, query):
    assert sql(query, t=drifting, s=drifting) == [(9.5,)]


def test_dots_reach_objects_inside_structs_and_lists_inside_objects(sql, corpus, tmp_path):
    query = "select s.obj.text, pickle_get_int(s.obj, 'index') from t where s.n = 2"
    assert sql(query, t=corpus / "ray" / "struct_of_objects") == [("word2", 2)]
    table = write(tmp_path / "t.parquet", obj=[[1, 2], (3,)])
    assert sql("select obj[1], obj[2] from t order by id", t=table) == [(1, 2), (3, None)]


def test_nothing_is_decoded_that_the_query_does_not_use(sql, tmp_path):
    write(tmp_path / "day=1" / "0.parquet", obj=[{"n": 1}, {"n": 2}], obj2=[CUT, CUT])
    write(tmp_path / "day=2" / "0.parquet", obj=[CUT], obj2=[CUT])
    assert sql("select count(*) from t", t=tmp_path) == [(3,)]
    assert sql("select sum(obj.n) from t where day = 1", t=tmp_path) == [(3,)]
    assert sql("select obj from t limit 2", t=tmp_path) == [({"n": 1},), ({"n": 2},)]
    assert sql("select sum(obj.n) from t", "--unpack=obj", t=tmp_path / "day=1") == [(3,)]


@pytest.mark.parametrize("column", ["obj", "obj.n", "pickle_get_int(obj, 'n')", "obj as o"])
def test_a_corrupt_cell_is_named_or_counted(cli, refusal, tmp_path, column):
    write(tmp_path / "a.parquet", obj=[{"n": 1}])
    bad = write(tmp_path / "b.parquet", obj=[{"n": 1}, {"n": 2}, CUT])
    query, place = f"select {column} from t where id > 0", f'{bad}: column "obj", row 2'
    assert place in refusal(query, t=tmp_path)
    done = cli("sql", query, f"--table=t={tmp_path}", "--on-error=null")
    assert done.stdout.splitlines()[-1] == "null"
    assert "1 time" in done.stderr
    assert place in done.stderr


def test_refusals(refusal, tmp_path):
    t = write(tmp_path / "in" / "t.parquet", obj=[{"n": 1}, CUT])
    before = t.read_bytes()
    assert "no cell has m" in refusal("select obj.m from t", t=t)
    assert "pickle_get_int" in refusal("select pickle_get(obj)['n'] from t", t=t)
    assert "nope" in refusal("select * from nope", t=t)
    assert "ParserError" in refusal("selec", t=t)
    assert "a name and a path" in refusal("select 1", "--table", t)
    assert "no table has" in refusal("select 1", "--unpack=x", t=t)
    assert "no table has" in refusal("select 1", "--pickled=id", t=t)
    assert str(t) in refusal(f"copy t to '{t}'", "--overwrite", t=t)
    assert str(t) in refusal("select id from t", "--output", t, "--overwrite", t=t)
    assert t.read_bytes() == before
    refusal("select obj.n from t", "--output", tmp_path / "out.parquet", t=t)
    refusal(f"copy (select obj.n from t) to '{tmp_path}/out.parquet'", t=t)
    refusal(f"copy (select obj.n from t) to '{tmp_path}/out' stored as parquet", t=t)
    assert os.listdir(tmp_path) == ["in"]


def test_copy_replaces_only_on_request(sql, refusal, tmp_path):
    out = tmp_path / "a b" / "100%.csv"
    assert sql(f"copy (select 1 n) to '{out}'") == [(1,)]
    assert "overwrite" in refusal(f"copy (select 2 n) to '{out}'")
    assert out.read_text() == "n\n1\n"
    sql(f"copy (select 3 n) to '{out}'", "--overwrite")
    assert out.read_text() == "n\n3\n"
    assert sql(f"copy (select 1 n where false) to '{tmp_path}/empty.parquet'") == [(0,)]
    assert pq.read_table(tmp_path / "empty.parquet").to_pydict() == {"n": []}


def test_a_union_has_the_types_of_all_its_tables(sql, tmp_path):
    t = write(tmp_path / "t.parquet", obj=[{"n": 1, "d": {"a": 1}}])
    s = write(tmp_path / "s.parquet", obj=[{"n": 1.5, "d": {"b": 2}}])
    query = "select obj.n, obj.d from (select obj from t union all select obj from s) order by 1"
    assert sql(query, t=t, s=s) == [(1.0, {"a": 1, "b": None}), (1.5, {"a": None, "b": 2})]


def test_a_computed_object_that_a_dot_cannot_hold_is_refused(sql, refusal, tmp_path):
    t = write(tmp_path / "t.parquet", obj=[{"d": {"a": 1}}])
    union = "select obj from t union all select to_pickle(named_struct('d', named_struct({})))"
    query = f"select obj.d from ({union}) order by obj.d.a"
    assert sql(query.format("'a', 2"), t=t) == [({"a": 1},), ({"a": 2},)]
    assert 'the key "b"' in refusal(query.format("'a', 2, 'b', 3"), t=t)


def test_untagged_columns(sql, corpus):
    t, s = corpus / "ray" / "via_duckdb", corpus / "ray" / "tensors_v2"
    classes = sql("select distinct pickle_class(obj) from t", t=t)
    assert classes == sql("select distinct pickle_class(obj) from t", "--pickled=obj", t=t, s=s)
    assert (
        sql("select obj from t limit 1", "--pickled=obj", t=t)[0][0]["__class__"] == classes[0][0]
    )


def test_tables_and_plans_are_printed(cli, corpus):
    table = f"--table=t={corpus / 'ray' / 'partitioned'}"
    query = "select a.obj, b.obj from t a join t b on a.id = b.id - 1 where a.id = 0"
    header, _, row = cli("sql", query, table).stdout.splitlines()
    assert header.split() == ["a.obj", "b.obj"]
    assert row == "Token(index=0, text='word0')  Token(index=1, text='word1')"
    plan = cli("sql", "explain select id from t limit 1", table).stdout
    assert "projection=[id], fetch=1\n" in plan


@pytest.mark.parametrize("how", ["output", "copy", "copy partitioned"])
def test_what_is_written_reads_in_ray(cli, local_ray, tmp_path, how):
    values = [types.SimpleNamespace(n=n, tags={n, "x"}) for n in range(6)]
    table = write(tmp_path / "t.parquet", obj=values)
    query = """select a.id, b.obj, pickle_get(a.obj, 'tags') tags, to_pickle([a.id]) made,
        to_pickle(1) one, pickle_get(case when a.id > 3 then a.obj end) chosen, a.id % 2 odd
        from t a join t b on a.id = b.id where a.obj.n > 1 order by a.id desc"""
    out = tmp_path / ("out" if "partitioned" in how else "out.parquet")
    if how == "output":
        cli("sql", query, f"--table=t={table}", "--output", out)
    else:
        parts = "partitioned by (odd)" if "partitioned" in how else ""
        cli("sql", f"copy ({query}) to '{out}' stored as parquet {parts}", f"--table=t={table}")

    if out.is_file():
        assert stored_cells(out) == stored_cells(table)[:1:-1]
        assert b"sql_source" not in pq.read_schema(out).serialize().to_pybytes()
    rows = sorted(local_ray.data.read_parquet(str(out)).take_all(), key=lambda row: row["id"])
    assert [(r["obj"], r["tags"], r["made"], r["one"], r["chosen"]) for r in rows] == [
        (v, v.tags, [v.n], 1, v if v.n > 3 else None) for v in values[2:]
    ]


def test_example(example, corpus):
    printed = " ".join(example("datafusion")(corpus / "ray" / "partitioned").stdout.split())
    assert "| Token(index=" in printed
    assert "| corpus_models.Token | 6 |" in printed
    assert "| {index: " in printed


def test_the_default_build_has_neither_datafusion_nor_tokio():
    command = ["cargo", "tree", "--locked", "--offline", "--edges=no-dev", "--prefix=none"]
    tree = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    crates = {line.split()[0] for line in tree.splitlines()}
    assert "parquet" in crates
    assert not [crate for crate in crates if crate.startswith(("datafusion", "tokio"))]


@pytest.mark.parametrize("name", ["out.parquet", "out.arrow"])
def test_copy_to_claims_no_order_of_categories_and_leaves_no_mark(cli, tmp_path, name):
    levels = pa.DictionaryArray.from_arrays([2, 1, 2], ["low", "mid", "high"], ordered=True)
    nested = pa.StructArray.from_arrays([levels], ["level"])
    source, out = tmp_path / "in.parquet", tmp_path / name
    pq.write_table(pa.table({"level": levels, "nested": nested}), source)
    cli("sql", f"COPY (SELECT level AS l, nested FROM t) TO '{out}'", "--table", f"t={source}")
    found = pq.read_table(out) if name == "out.parquet" else pa.ipc.open_file(out).read_all()
    assert found.to_pydict() == {"l": levels.to_pylist(), "nested": nested.to_pylist()}
    assert not found["l"].type.ordered and not found["nested"].type["level"].type.ordered
    assert [field.metadata or {} for field in found.schema] == [{}, {}]
