"""Values whose Arrow form compares, sorts or adds otherwise than they do in Python."""

import datetime as dt
import json
import operator
import pathlib
import pickle
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import test_sql
import test_sql_by_value
from test_sql import write
from test_sql_by_value import UNPACKING, moments, offset

pytestmark, sql, refusal = test_sql.pytestmark, test_sql.sql, test_sql.refusal
table = test_sql_by_value.table

FRACTIONS = [Fraction(1, 2), Fraction(2, 5), Fraction(3, 100)]
PATHS = [pathlib.PurePosixPath("a-b"), pathlib.PurePosixPath("a/b")]


@UNPACKING
@pytest.mark.parametrize(
    ("values", "word"),
    [(FRACTIONS, "Fractions"), ([1j, 2j], "instances"), (PATHS, "paths")],
    ids=["fractions", "complex", "paths"],
)
def test_what_has_another_order_is_not_ranked(sql, refusal, table, values, word, flags):
    t = table(values)
    for query in (
        "select max(obj.v) from t",
        "select id from t order by obj.v",
        "select obj.v x from t order by x",
        "select id from t where obj.v < obj.v",
        "select min(x) from (select coalesce(obj.v, obj.v) x from t)",
        "select min(x) from (select null x union all select obj.v from t)",
        "select min(x) from (select unnest([obj.v]) x from t)",
        "select array_sort(array_agg(obj.v)) from t",
        "select rank() over (order by obj.v) from t",
    ):
        assert word in refusal(query, *flags, t=t), query
    assert sql("select count(distinct obj.v) from t", *flags, t=t) == [(len(set(values)),)]


@UNPACKING
def test_the_ways_to_rank_give_pythons_order(sql, tmp_path, flags):
    rows = [{"f": f, "p": p, "s": str(p)} for f, p in zip(FRACTIONS, PATHS, strict=False)]
    t = write(tmp_path / "t.parquet", obj=rows)
    for key, by in {
        "f": "get_field(obj.f, 'numerator')::double / get_field(obj.f, 'denominator')",
        "p": "string_to_array(obj.p::varchar, '/')",
        "s": "obj.s",
    }.items():
        found = sql(f"select id, obj.p from t order by {by}", *flags, t=t)
        assert [rows[row[0]] for row in found] == sorted(rows, key=operator.itemgetter(key))


FLOATS = [1.0, float("nan"), 3.0, -float("nan"), 2.0, float("inf")]
OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "!=": operator.ne,
}


@pytest.mark.parametrize("kind", [float, np.float32])
@pytest.mark.parametrize(
    "source", [["obj.v"], ["obj.v", "--unpack=obj"], ["pickle_get_float(obj, 'v')"]], ids=str
)
def test_a_nan_is_neither_less_nor_greater_nor_equal(sql, table, source, kind):
    x, *flags = source
    t = table([kind(value) for value in FLOATS])
    tests = {f"{x} between 2 and 9": [2 <= v <= 9 for v in FLOATS]}
    for sign, compare in OPERATORS.items():
        tests[f"{x} {sign} 2"] = [compare(v, 2) for v in FLOATS]
        tests[f"not (2.0 {sign} {x} * 1)"] = [not compare(2, v) for v in FLOATS]
        tests[f"{x} {sign} {x}"] = [compare(v, v) for v in FLOATS]
    columns = ", ".join(f"{test} c{index}" for index, test in enumerate(tests))
    rows = sql(f"select {columns} from t order by id", *flags, t=t)
    assert dict(zip(tests, map(list, zip(*rows, strict=True)), strict=True)) == tests

    later = sum(v > 2 for v in FLOATS)
    pairs = sum(a == b for a in FLOATS for b in FLOATS)
    for query, expected in {
        f"select count(*) filter (where {x} > 2) from t": later,
        f"select count({x}) from t where {x} > 2": later,
        "select count(*) from (select x from u group by x having x > 2)": later,
        "select count(*) from u group by rollup (x > 2) order by 1 limit 1": later,
        "select count(*) from u a join u b on a.x = b.x": pairs,
        "select count(*) from u where x > any (select x from u)": sum(
            any(a > b for b in FLOATS) for a in FLOATS
        ),
    }.items():
        query = f"with u as (select {x} x from t) {query}"
        assert sql(query, *flags, t=t) == [(expected,)], query


def test_a_filter_on_floats_still_shares_its_call(cli, table):
    query = "explain select pickle_get_float(obj, 'v') from t where pickle_get_float(obj, 'v') > 2"
    assert "__pickle_call" in cli("sql", query, f"--table=t={table(FLOATS)}").stdout


@UNPACKING
def test_only_functions_of_instants_take_several_offsets(sql, refusal, table, flags):
    values = moments(offset(hours=5.5), offset(hours=-8))
    t = table(values)
    for call in (
        "to_timestamp(obj.v)::date",
        "to_timestamp_micros(obj.v)",
        "date_bin(interval '1 day', obj.v)",
        "coalesce(obj.v, now())::date",
        "greatest(timestamp '2020-01-01', obj.v)::date",
        "(case when id < 0 then timestamp '2020-01-01' else obj.v end)::date",
    ):
        assert "pickle_get_local_time" in refusal(f"select {call} from t", *flags, t=t), call
    query = "select to_unixtime(max(coalesce(obj.v, obj.v))), count(distinct obj.v) from t"
    assert sql(query, *flags, t=t) == [(max(values).timestamp(), len(set(values)))]


def test_days_of_one_zone_are_not_counted_in_utc(sql, refusal, table):
    values = moments(offset(hours=5.5))
    t = table(values)
    for call in ("to_timestamp(obj.v)::date", "date_bin(interval '1 day', obj.v)"):
        assert "date_trunc" in refusal(f"select {call} from t", t=t)
    days = [(value.replace(hour=0, minute=0).isoformat(),) for value in values]
    assert sql("select date_trunc('day', obj.v) from t order by id", t=t) == days
    query = "select date_bin(interval '1 day', obj.v)::date from t order by id"
    values = moments(dt.UTC)
    assert sql(query, t=table(values)) == [(value.date().isoformat(),) for value in values]


@pytest.mark.parametrize(
    "source", [["obj.v"], ["obj.v", "--unpack=obj"], ["pickle_get_int(obj, 'v')"]], ids=str
)
def test_a_sum_never_wraps(sql, refusal, table, source):
    x, *flags = source
    values = [2**62] * 3
    t = table(values)
    for query in (f"select sum({x}) from t", f"select sum({x}) over (order by id) from t"):
        assert "decimal(38, 0)" in refusal(query, *flags, t=t)
    assert sql(f"select sum({x}::decimal(38, 0)) from t", *flags, t=t) == [(str(sum(values)),)]

    values = [2**62, 2**62, -(2**62), 5]
    t = table(values)
    for query, expected in {
        "select sum(x), sum(distinct x), count(*) from u": [(sum(values), sum(set(values)), 4)],
        "select sum(x) from u where id > 9": [(None,)],
        "select sum(x) from u group by rollup (id) having grouping(id) = 1": [(sum(values),)],
        "select id from u group by id having sum(x) = 5": [(3,)],
        "select sum(x) over (order by id desc) from u where id > 1 order by id": [
            (sum(values[2:]),),
            (5,),
        ],
        "select (select sum(x) from u where u.id = t.id) s, id from t order by id": [
            *zip(values, range(4), strict=True)
        ],
    }.items():
        query = f"with u as (select id, {x} x from t) {query}"
        assert sql(query, *flags, t=t) == expected, query


@UNPACKING
@pytest.mark.parametrize(
    ("values", "word"),
    [
        ([{"a": None}, {}, {"a": 1}], "pickle_contains"),
        ([[{"a": None, "b": 1}], [{"b": 1}]], "pickle_contains"),
        ([(1, 2), [1, 2]], "pickle_class"),
        ([{"a": (1, 2)}, {"a": [1, 2]}], "pickle_class"),
    ],
    ids=["missing key", "missing key inside", "tuple", "tuple inside"],
)
def test_unequal_values_of_one_arrow_form_are_refused(refusal, table, values, word, flags):
    assert word in refusal("select count(distinct obj.v) from t", *flags, t=table(values))


@UNPACKING
def test_what_is_beside_such_values_still_compares(sql, tmp_path, flags):
    rows = [
        {"s": {0, 8}, "l": [1, 2], "optional": {"a": 1, "b": 2}, "none": {"a": None}},
        {"s": {8, 0}, "l": [1, 2], "optional": {"a": 1}, "none": {"a": 1}},
    ]
    keys = ["l", "optional", "none"]
    counts = ", ".join(f"count(distinct obj['{key}'])" for key in keys)
    found = sql(f"select {counts} from t", *flags, t=write(tmp_path / "t.parquet", obj=rows))
    assert found == [tuple(1 + (rows[0][key] != rows[1][key]) for key in keys)]


def test_what_does_not_depend_on_the_stored_form_is_allowed(sql, tmp_path):
    t = write(tmp_path / "t.parquet", obj=[{"a": 1}, {"b": 1}])
    query = """select obj is not distinct from null a, null is distinct from obj b, obj = null c,
        pickle_get_json(obj, 'a') is distinct from null d, octet_length(obj) from t order by id"""
    first, second = map(len, test_sql.stored_cells(t))
    assert sql(query, t=t) == [(False, True, None, True, first), (False, True, None, False, second)]


def test_a_native_map_compares(sql, tmp_path):
    maps = [[("a", 1)], [("a", 1)], [("a", 2)]]
    native = tmp_path / "native.parquet"
    pq.write_table(pa.table({"m": pa.array(maps, pa.map_(pa.string(), pa.int64()))}), native)
    t = write(tmp_path / "t.parquet", obj=[{"v": {1: 2}}])
    query = """select count(*), max(obj.v[1]) from t, (select distinct m from n where m = m)"""
    assert sql(query, t=t, n=native) == [(len({tuple(m) for m in maps}), 2)]


def test_arithmetic_never_wraps(cli, tmp_path):
    values = [2**62, -3, 7]
    source = tmp_path / "in.parquet"
    pq.write_table(pa.table({"obj": [pickle.dumps({"v": v}) for v in values]}), source)

    def run(query):
        flags = ["--table", f"t={source}", "--pickled", "obj", "--format", "jsonl"]
        return cli("sql", query, *flags, check=False)

    for x in "obj.v", "pickle_get_int(obj, 'v')":
        for wraps in f"{x} + {x}", f"(0 - {x}) * 3", f"-{2**62 + 1} - {x}":
            assert "does not fit 64 bits" in run(f"select {wraps} from t").stderr
        done = run(f"select {x} - 1 as n from t group by {x} - 1 order by 1")
        found = [json.loads(line)["n"] for line in done.stdout.splitlines()]
        assert found == sorted(v - 1 for v in values), done.stderr
