"""A query gives what Python does, or is refused with the way that can."""

import collections
import datetime as dt
import enum
import pickle
import types
import zoneinfo
from decimal import Decimal

import cloudpickle
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import test_sql
from test_sql import NAME, stored_cells, write

pytestmark, sql, refusal = test_sql.pytestmark, test_sql.sql, test_sql.refusal

# Each is about `x`, of the table `u`.
READS = """
select id from u where x = 'cat'
select id from u where 'cat' <> x
select id from u where x = x
select id from u where x < 10
select id from u where x is not distinct from x
select id from u where x in ('cat', 'dog')
select id from u where x between 'a' and 'z'
select id from u where x like 'c%'
select id from u where x ~ 'cat'
select id from u where (x, id) = (x, 1)
select id from u where x in (select x from u)
select id from u where 'cat' not in (select x from u)
select id from u where 'cat' = any (select x from u)
select id from u where x = (select x from u limit 1)
select id from u a where exists (select 1 from u b where a.x = 'cat' and a.id = b.id)
select b.id from u a, lateral (select id from u where a.x = 'cat') b
select case x when 'cat' then 1 end from u
select x || 'a' from u
select nullif(x, x) from u
select greatest(x, x) from u
select length(x) from u
select concat(x, 'a') from u
select min(x) from u
select max(x) over () from u
select count(distinct x) from u
select approx_distinct(x) from u
select array_agg(distinct x) from u
select array_agg(id order by x) from u
select first_value(id order by x) from u
select count(*) filter (where x = 'cat') from u
select id from u order by x
select x from u order by 1 limit 1
select count(*) from u group by x
select count(*) from u group by rollup (x)
select id from u group by id having first_value(x) = 'cat'
select distinct x from u
select distinct * from u
select distinct on (x) id from u
select distinct on (id) id from u order by id, x
select rank() over (order by x) from u
select count(*) over (partition by x) from u
select a.id from u a join u b on a.x = b.x
select a.id from u a join u b using (x)
select id from u natural join u b
select x from u union select x from u
select x from u intersect select x from u
select x from u except all select x from u
select 'cat' x intersect all select x from u
select distinct x from (select null x union all select x from u)
select distinct x from (select id from u union all by name select x from u)
select x from u union all select 'cat'
select 'cat' union all select x from u
select nvl2(id, x, 'cat') from u
select case when id = 0 then x else 'cat' end from u
select distinct coalesce(x, x) from u
select distinct nvl2(id, x, null) from u
select distinct lead(x) over (order by id) from u
select distinct nth_value(x, 1 order by id) from u
select distinct [x] from u
select distinct struct(id, x) from u
select distinct named_struct('a', [x])['a'][1] from u
select distinct unnest([x, x]) from u
select distinct map_values(map(['k'], [x]))[1] from u
select distinct y from (select unnest(array_agg(x)) y from u)
select array_has([x], x) from u
select array_position([x], x) from u
select array_sort(array_agg(x)) from u
select array_distinct(array_agg(x)) from u
select array_max(array_reverse([x, x])) from u
select array_remove([x], x) from u
select array_intersect([x], [x]) from u
select array_to_string([x], ',') from u
select [x] @> [x] from u
select map([x], [1]) from u
with recursive r as (select x from u union select x from r) select count(*) from r
""".strip().split("\n")

MIXED = [9, 10, 100, "n/a"]
# How `x` is written, and the flags that it needs.
SOURCES = {
    "object": ["obj"],
    "chosen object": ["case when id < 9 then obj end"],
    "mixed path": ["obj.v"],
    "unpacked": ["obj.v", "--unpack=obj"],
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write(tmp_path_factory.mktemp("mixed") / "t.parquet", obj=[{"v": v} for v in MIXED])


def over(source, query):
    """The query with `u` defined, and its flags."""
    x, *flags = SOURCES[source]
    u = f"(select id, {x} x from t)"
    if query.startswith("with"):
        return query.replace("from u", f"from {u}"), *flags
    return f"with u as {u} {query}", *flags


@pytest.mark.parametrize("source", SOURCES)
def test_nothing_compares_or_reads_the_stored_form(cli, mixed, source):
    outcomes = {}
    for query in READS:
        done = cli("sql", *over(source, query), f"--table=t={mixed}", check=False)
        if done.returncode != 2 or done.stdout or "pickle_get_int" not in done.stderr:
            outcomes[query] = done.stdout + done.stderr
    assert outcomes == {}


@pytest.mark.parametrize("source", SOURCES)
def test_what_only_moves_values_gives_them_whole(sql, mixed, source):
    v = [{"v": value} for value in MIXED] if "object" in source else MIXED
    each = {
        "x": v,
        "case when id % 2 = 0 then x end": [v[0], None, v[2], None],
        "coalesce(lag(x) over (order by id), x)": [v[0], *v[:3]],
        "nvl2(nullif(id, 0), x, null)": [None, *v[1:]],
        "first_value(x) over (order by id desc)": [v[3]] * 4,
        "(select x from u where id = 1)": [v[1]] * 4,
        "[x, x]": [[value, value] for value in v],
        "array_append([x], x)[2]": v,
        "named_struct('a', x)": [{"a": value} for value in v],
        "named_struct('a', [x])['a'][1]": v,
        "to_pickle(struct(x))": [{"c0": value} for value in v],
        "map_values(map(['k'], [x]))": [[value] for value in v],
        "x is null": [False] * 4,
        "cardinality([x])": [1] * 4,
    }
    columns = ", ".join(f"{column} c{index}" for index, column in enumerate(each))
    rows = sql(*over(source, f"select {columns} from u order by id"), t=mixed)
    assert dict(zip(each, map(list, zip(*rows, strict=True)), strict=True)) == each
    whole = {
        "select array_agg(x order by id), count(x) from u": [(v, 4)],
        "select last_value(x order by id) from u group by id / 2 order by id / 2": [
            (v[1],),
            (v[3],),
        ],
        "select array_agg(x) from u group by rollup (id) having id = 1 and grouping(id) = 0": [
            ([v[1]],)
        ],
        "select unnest(array_agg(x order by id)) from u": [(value,) for value in v],
        "select x from (select id, x from u union all select 9, null) order by id": [
            (value,) for value in [*v, None]
        ],
        "select distinct on (id / 4) x from u order by id / 4, id": [(v[0],)],
        "select x from u a where exists (select 1 from u where id = 2 and id = a.id)": [(v[2],)],
    }
    for query, expected in whole.items():
        assert sql(*over(source, query), t=mixed) == expected, query


def test_the_ways_that_the_refusal_names_give_pythons_answer(sql, mixed, tmp_path):
    query = """select max(pickle_get_int(obj, 'v')), max(pickle_get_int(obj.v)),
        count(*) filter (where pickle_get_str(obj.v) = 'n/a'), min(obj.v::varchar) from t"""
    assert sql(query, t=mixed) == [(100, 100, 1, '"n/a"')]
    cells = [pickle.dumps("cat", 2), pickle.dumps("cat", 5), pickle.dumps("cat", 5)]
    query = "select count(distinct pickle_get_str(obj)), count(distinct obj::bytea) from t"
    assert sql(query, t=write(tmp_path / "t.parquet", obj=cells)) == [(1, len(set(cells)))]


def test_objects_in_the_structs_and_lists_of_a_table(refusal, corpus, mixed):
    t = corpus / "ray" / "struct_of_objects"
    for query in ("select distinct s from t", "select max(s.obj) from t"):
        assert "pickle_get_str" in refusal(query, t=t)
    assert "BYTEA" in refusal("select try_cast(obj as varchar) from t", t=mixed)


def test_a_column_that_has_lost_its_tag_is_pointed_out(cli, corpus):
    table = f"--table=t={corpus / 'ray' / 'via_duckdb'}"
    assert "--pickled obj" in cli("sql", "select count(distinct obj) from t", table).stderr


def test_a_stored_json_column_is_mixed_values(sql, refusal, tmp_path):
    texts = pa.array(["9", "100", '"n/a"'], pa.json_())
    pq.write_table(pa.table({"x": texts}), tmp_path / "t.parquet")
    assert "pickle_get_int" in refusal("select max(x) from t", t=tmp_path)
    assert sql("select max(pickle_get_int(x)) from t", t=tmp_path) == [(100,)]


def test_case_and_coalesce_are_written_as_object_columns(cli, mixed, tmp_path):
    query = """select case when id < 2 then obj else to_pickle(id) end a,
        coalesce(lead(obj) over (order by id), obj) b from t order by id"""
    cli("sql", query, f"--table=t={mixed}", "--output", tmp_path / "0.parquet")
    cli("sql", f"copy ({query}) to '{tmp_path}/1.parquet'", f"--table=t={mixed}")
    cells = stored_cells(mixed)
    for out in (tmp_path / "0.parquet", tmp_path / "1.parquet"):
        assert pq.read_schema(out).serialize().to_pybytes().count(NAME.encode()) >= 2
        assert [pickle.loads(cell) for cell in stored_cells(out, "a")] == [
            {"v": 9},
            {"v": 10},
            2,
            3,
        ]
        assert stored_cells(out, "b") == [*cells[1:], cells[3]]


@pytest.fixture
def table(tmp_path):
    return lambda values: write(tmp_path / "t.parquet", obj=[{"v": value} for value in values])


UNPACKING = pytest.mark.parametrize("flags", [[], ["--unpack=obj"]], ids=["dot", "unpacked"])


@UNPACKING
@pytest.mark.parametrize(
    "values",
    [
        ["a\ud800", "a\ud801"],
        [Decimal(9), Decimal(10), Decimal("1e-40")],
        [1, True],
        [2**53 + 1, 0.5],
        [{1: "a", 2: "b"}, {2: "b", 1: "a"}],
        [{0, 8}, {8, 0}],
        [types.SimpleNamespace(tags={0, 8}), types.SimpleNamespace(tags={8, 0})],
    ],
    ids=["surrogates", "long decimals", "bool", "long int", "dicts", "sets", "sets inside"],
)
def test_values_whose_stand_ins_compare_otherwise_are_refused(refusal, table, values, flags):
    message = refusal("select count(distinct obj.v) from t", *flags, t=table(values))
    assert "cannot take distinct values of" in message


@UNPACKING
def test_lists_compare_and_sets_are_searched(sql, table, flags):
    pairs = [(1, 2), (2, 1), (1, 2)]
    found = sql("select obj.v, count(*) from t group by 1 order by 1", *flags, t=table(pairs))
    assert found == [(list(pair), n) for pair, n in sorted(collections.Counter(pairs).items())]
    query = """select count(distinct array_to_string(array_sort(obj.v), ',')) from t
        where array_has(obj.v, 8)"""
    assert sql(query, *flags, t=table([{0, 8}, {8, 0}, {1}])) == [(1,)]


def test_a_lone_surrogate_is_never_replaced(sql, refusal, table):
    values = ["a", "a\ud800", 1]
    t, query = table(values), "select pickle_get_str(obj, 'v') from t order by id"
    assert "pickle_get_json" in refusal(query, t=t)
    assert sql(query, "--on-error=null", t=t) == [("a",), (None,), (None,)]


def test_an_enum_is_not_ranked_by_its_names(sql, refusal, tmp_path):
    class Level(enum.Enum):
        LOW = 1
        HIGH = 2

    t = write(tmp_path / "t.parquet", obj=[cloudpickle.dumps({"v": level}) for level in Level])
    for query in ("select max(obj.v) from t", "select id from t where obj.v > 'LOW'"):
        assert ".value" in refusal(query, t=t)
    query = "select max(obj.v.value), count(*) filter (where obj.v = 'LOW') from t"
    assert sql(query, t=t) == [(Level.HIGH.value, 1)]


@UNPACKING
@pytest.mark.parametrize(
    ("kind", "function"),
    [
        (enum.Enum("S", {"A": "dog", "B": "cat"}, type=str), "str"),
        (enum.StrEnum("S", {"A": "dog", "B": "cat"}), "str"),
        (enum.IntEnum("I", {"A": 3, "B": 1}), "int"),
        (enum.IntFlag("F", {"A": 2, "B": 1}), "int"),
        (enum.Enum("R", {"A": 2.5, "B": 0.5}, type=float), "float"),
    ],
    ids=["str", "StrEnum", "IntEnum", "IntFlag", "float"],
)
def test_a_member_that_is_a_str_or_a_number_is_its_value(sql, tmp_path, kind, function, flags):
    values = [kind.A, kind.B, kind.B.value]
    cells = [cloudpickle.dumps({"v": value, "l": [value]}) for value in values]
    t, least = write(tmp_path / "t.parquet", obj=cells), kind.B.value
    found = sql("select obj.v from t order by obj.v", *flags, t=t)
    assert found == [(value,) for value in sorted(values)]
    tests = [f"obj.v = {least!r}", f"array_has(obj.l, {least!r})"]
    tests.append(f"pickle_get_{function}(obj, 'v') = {least!r}")
    counts = ", ".join(f"count(*) filter (where {test})" for test in tests)
    found = sql(f"select {counts}, max(obj.v) from t", *flags, t=t)
    assert found == [(*[values.count(least)] * 3, max(values))]
    assert sql("select obj.v.name from t where id = 0", t=t) == [(kind.A.name,)]


def offset(**parts):
    return dt.timezone(dt.timedelta(**parts))


def moments(*zones):
    days = [dt.datetime(2020, 1, 1, 0, 10), dt.datetime(2020, 6, 30, 23, 50)]
    return [day.replace(tzinfo=zone) for zone in zones for day in days]


CALENDAR = "select obj.v::date d, extract(hour from obj.v), obj.v::time t from t order by id"


def calendar(values):
    return [(v.date().isoformat(), v.hour, v.time().isoformat()) for v in values]


@UNPACKING
@pytest.mark.parametrize(
    "zone",
    [None, dt.UTC, offset(hours=5.5), offset(hours=-3.5), zoneinfo.ZoneInfo("Asia/Kathmandu")],
    ids=str,
)
def test_a_datetime_keeps_its_zone(sql, table, zone, flags):
    values = moments(zone)
    t = table(values)
    assert sql(CALENDAR, *flags, t=t) == calendar(values)
    found = sql("select obj.v from t order by id", *flags, t=t)
    assert found == [(value.isoformat(),) for value in values]
    found = sql("select v::date from (select id, obj.v v from t) order by id", *flags, t=t)
    assert found == [(value.date().isoformat(),) for value in values]


def test_a_cast_that_drops_the_zone_keeps_the_clock(sql, table):
    values = moments(offset(hours=5.5))
    found = sql("select obj.v::timestamp from t order by id", t=table(values))
    assert found == [(value.replace(tzinfo=None).isoformat(),) for value in values]


@pytest.mark.parametrize(
    "zones",
    [[offset(hours=5.5), offset(hours=-8), dt.UTC], [offset(hours=1, seconds=7)]],
    ids=["several", "seconds"],
)
def test_datetimes_of_no_one_zone_have_their_own_day(cli, sql, refusal, table, tmp_path, zones):
    values = moments(*zones)
    t = table(values)
    assert sql(CALENDAR, t=t) == calendar(values)
    query = "select id, extract(epoch from obj.v) from t order by obj.v"
    assert sql(query, t=t) == [(values.index(v), v.timestamp()) for v in sorted(values)]
    query = "select pickle_get_local_time(obj, 'v'), (obj.v at time zone 'UTC')::date from t"
    assert sql(f"{query} order by id", t=t) == [
        (v.replace(tzinfo=None).isoformat(), v.astimezone(dt.UTC).date().isoformat())
        for v in values
    ]
    for query in (
        ["select v::date from (select obj.v v from t)"],
        ["select max(obj.v)::date from t"],
        ["select date_trunc('day', obj.v) from t"],
        ["select to_char(obj.v, '%d') from t"],
        [CALENDAR, "--unpack=obj"],
    ):
        assert "pickle_get_local_time" in refusal(*query, t=t)

    out = tmp_path / "out.parquet"
    cli("sql", "select obj.v v, [obj.v] l from t order by id", f"--table=t={t}", "--output", out)
    written = pq.read_table(out)
    assert written["v"].type.tz == written["l"].type.value_type.tz == "UTC"
    assert written["v"].to_pylist() == values


def drift(root, *columns):
    for index, column in enumerate(columns):
        pq.write_table(pa.table({"x": column}), root / f"{index}.parquet")
    return root


def test_times_that_drift_between_units_compare_as_times(sql, tmp_path):
    times = [dt.datetime(2001, 1, 1), dt.datetime(2033, 1, 1), dt.datetime(2001, 1, 1)]
    micros, nanos = pa.array(times[:2], pa.timestamp("us")), pa.array(times[2:], pa.timestamp("ns"))
    query = "select count(*) filter (where x > '2010-01-01'), count(distinct x) from t"
    later = sum(time > dt.datetime(2010, 1, 1) for time in times)
    assert sql(query, t=drift(tmp_path, micros, nanos)) == [(later, len(set(times)))]


def test_ints_beside_floats_compare_as_numbers(sql, tmp_path):
    ints, floats = [1, 2, 300], [1.0, 2.5]
    t = drift(tmp_path, ints, floats)
    assert sql("select distinct x from t order by x", t=t) == [*zip(sorted({*ints, *floats}))]


def test_columns_that_drift_to_no_one_type_are_mixed_values(sql, refusal, tmp_path):
    t = drift(tmp_path, MIXED[:3], MIXED[3:])
    for query in ("select max(x) from t", "select x from t order by x", "select x = 9 from t"):
        assert "pickle_get_int" in refusal(query, t=t)
    query = "select max(pickle_get_int(x)), max(pickle_get_str(x)) from t"
    assert sql(query, t=t) == [(max(MIXED[:3]), max(MIXED[3:]))]
