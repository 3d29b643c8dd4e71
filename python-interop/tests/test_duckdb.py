"""`arrow_pickle.duckdb`: the functions and the relation."""

import decimal
import json
import pickle

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle as ap
import arrow_pickle.duckdb
import events


@pytest.fixture
def con():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        ap.duckdb.register(connection)
        yield connection


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return events.write(tmp_path_factory.mktemp("sound"))


def test_functions_on_duckdbs_own_scan(con, sound):
    found = con.sql(
        f"""select pickle_get_str(obj, 'user.tags[-1]'), pickle_get_float(obj, 'score'),
            pickle_get_bool(obj, 'ok'), pickle_get_int(obj, 'label'), pickle_get_int(obj, 'absent'),
            pickle_get_json(obj, 'user')->>'name', pickle_class(obj), pickle_repr(obj)
        from read_parquet('{sound}/*/*.parquet') order by id"""
    ).fetchall()
    assert len(found) == 120
    for n, (*row, text) in enumerate(found):
        event, user = events.event(n), events.event(n).user
        tag = user.tags[-1] if user and user.tags else None
        assert row == [tag, event.score, event.ok, None, None, user and user.name, "events.Event"]
        assert text.replace("events.", "") == repr(event)


def test_a_path_for_each_row_over_many_vectors(con):
    count, paths = 5000, ["a", "b[1]", None, "c"]
    cells = [None if n % 9 == 0 else pickle.dumps({"a": n, "b": (0, -n)}) for n in range(count)]
    con.register("t", pa.table({"c": cells, "p": [paths[n % 4] for n in range(count)]}))
    expected = [None if n % 9 == 0 else [n, -n, None, None][n % 4] for n in range(count)]
    assert [n for (n,) in con.sql("select pickle_get_int(c, p) from t").fetchall()] == expected
    assert con.sql("select pickle_get_int(null, 'a'), pickle_class(null)").fetchall() == [
        (None, None)
    ]


def test_bad_cells_and_bad_paths(con):
    query = "select pickle_get_json(?::blob, ?)"
    assert json.loads(con.execute(query, [pickle.dumps({1, 2}), ""]).fetchone()[0]) == [1, 2]
    with pytest.raises(duckdb.Error, match="is not a path"):
        con.execute(query, [pickle.dumps(1), "a..b"]).fetchall()
    with pytest.raises(duckdb.Error, match="MalformedError"):
        con.execute(query, [events.BAD, "a"]).fetchall()
    ap.duckdb.register(con, on_error="null")
    with pytest.warns(ap.BadCellWarning):
        assert con.execute(query, [events.BAD, "a"]).fetchall() == [(None,)]


@pytest.mark.parametrize(
    "query",
    [
        "select id, obj, day from {t} order by id",
        "select count(*) from {t}",
        "select obj.label, avg(obj.score) from {t} where day = 1 group by 1 order by 1",
        "select id from {t} where obj.score > 6 and day < 2 and id <> 50 order by id",
        "select id from {t} where weight > 50 order by id",
        "select id from {t} where weight <> 2.5 and day in (0, 2) order by id",
        "select id from {t} where obj.user.name = 'u1' or day = 7 order by id",
        "select id from {t} where obj.user is null order by id",
        "select id from {t} where day = 9",
        "select id, obj.ok from {t} order by obj.score desc limit 3",
        "select a.id, b.obj.label from {t} a join {t} b on a.id = b.id + 100 order by 1",
    ],
)
def test_a_relation_gives_what_a_table_of_the_same_rows_gives(con, sound, query):
    con.from_arrow(pa.Table.from_pylist(events.expected_rows())).create("expected")
    ap.duckdb.read(con, sound).create_view("found")
    for _ in range(2):
        found, expected = (con.sql(query.format(t=t)).fetchall() for t in ("found", "expected"))
        assert found == expected


def test_what_a_query_leaves_out_is_not_decoded(con, sound, tmp_path):
    path = events.write(tmp_path, is_bad=lambda n: not 40 <= n < 80)
    rows = ap.duckdb.read(con, path, plan=ap.infer_plan(sound))
    assert rows.sum("id").fetchall() == [(sum(range(120)),)]
    assert len(rows.filter("day = 1").fetchall()) == 40
    assert len(rows.filter("day = 1 and obj.score > 6").fetchall()) == 31
    assert len(rows.filter("id = 50").fetchall()) == 1
    with pytest.raises(duckdb.Error, match="day=0.*row 0"):
        rows.fetchall()


def test_read_takes_the_arguments_of_the_readers(con, sound):
    rows = ap.duckdb.read(con, sound, columns=["obj.label"], filters=[("id", ">", 3)], limit=2)
    assert (rows.columns, rows.fetchall()) == (["obj.label"], [("dog",), ("owl",)])


def test_types_that_duckdb_lacks(con, tmp_path):
    wide = pa.array([decimal.Decimal(10**45)], pa.decimal256(50, 0))
    halves = ap.from_objects([{"x": np.float16(1.5), "v": np.array([1, 2], "f2")}])
    pq.write_table(pa.table({"wide": wide, "obj": halves}), tmp_path / "a.parquet")
    found = ap.duckdb.read(con, tmp_path).filter("obj.x = 1.5").select("wide, obj.v[2]")
    assert found.fetchall() == [(str(10**45), 2.0)]


def test_every_case_of_the_corpus_is_read(con, corpus):
    for case in sorted((corpus / "ray").iterdir()):
        rows = ap.duckdb.read(con, case, on_error="null").to_arrow_table()
        assert rows.num_rows == ap.read_table(case, unpack=False).num_rows, case
