"""`pack --restore` gives back the objects, or the report of `unpack` has named what it cannot."""

import array
import collections
import datetime as dt
import decimal
import fractions
import ipaddress
import json
import pathlib
import pickle
import re
import sys
import types
import uuid
import warnings
import zoneinfo

import dateutil.tz
import duckdb
import hypothesis
import hypothesis.extra.numpy as numpy_st
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytz
from PIL import Image

import app_models as app
import arrow_pickle as ap
import make_restore_fixture as fixture
from same_objects import assert_same, differences, loads
from unpacking import MAIN, Raw, object_table, write_objects

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30), "IST")
NOON = dt.datetime(2024, 7, 1, 12)


def image(mode, size):
    return Image.effect_noise(size, 60).convert(mode)


# Each column has one Python type at each path, so nothing may be lost.
COLUMNS = {
    "scalars": [(True, 1, 0.5, "é", b"\0", 1j), (False, -(2**62), -0.0, "", b"", 0j)],
    "huge ints": [2**100, -1],
    "surrogates": ["a\ud800", "b"],
    "bytearray": [bytearray(b"a"), bytearray()],
    "tuples": [(1, 2, 3), (4,), ()],
    "sets": [{1, 2}, set()],
    "frozensets": [frozenset({(1, "a")}), frozenset()],
    "deques": [collections.deque([1], maxlen=3), collections.deque(maxlen=3)],
    "ordered dicts": [collections.OrderedDict(b=1, a="x")],
    "defaultdicts": [collections.defaultdict(list, a=[1])],
    "counters": [collections.Counter("aab"), collections.Counter()],
    "user types": [
        (collections.UserList([1]), collections.UserDict(a=1), collections.UserString("a"))
    ],
    "keys of several kinds": [{1: "a", "b": "c", (1, 2): "d", None: "e"}],
    "class as a key": [{"__class__": "os.system", "a": 1}],
    "dates": [(NOON, NOON.date(), NOON.time(), dt.timedelta(1, 2, 3))],
    "zones": [
        {"paris": NOON.replace(tzinfo=PARIS), "india": NOON.replace(tzinfo=INDIA)},
        {
            "paris": dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
            "india": NOON.replace(tzinfo=INDIA),
        },
    ],
    "pytz": [pytz.timezone("Europe/Paris").localize(t) for t in (NOON, NOON.replace(month=1))],
    "fixed zones of libraries": [
        {
            name: NOON.replace(tzinfo=zone)
            for name, zone in {
                "a": pytz.UTC,
                "b": pytz.FixedOffset(90),
                "c": dateutil.tz.tzutc(),
                "d": dateutil.tz.tzoffset("X", 600),
            }.items()
        }
    ],
    "pandas times": [
        {"t": pd.Timestamp("2020-01-01 00:00:00.000000001", tz=PARIS), "d": pd.Timedelta(3, "s")}
    ],
    "decimals": [decimal.Decimal("1.50"), decimal.Decimal("-20.25")],
    "decimals as text": [decimal.Decimal("NaN"), decimal.Decimal("1E+50")],
    "uuids": [{"one": uuid.UUID(int=5), "many": [uuid.UUID(int=6)]}],
    "texts": [(pathlib.PurePosixPath("/a/b"), ipaddress.ip_network("10.0.0.0/8"))],
    "fractions": [fractions.Fraction(-2, 3)],
    "numpy scalars": [
        (np.float32(0.1), np.uint8(3), np.bool_(True), np.str_("ab"), np.datetime64("2020", "s")),
        (np.float32(2), np.uint8(4), np.bool_(False), np.str_(""), np.datetime64("2021", "s")),
    ],
    "vectors": [np.arange(3, dtype="f2"), np.ones(3, "f2")],
    "ragged vectors": [np.arange(3), np.arange(0)],
    "tensors": [np.arange(6, dtype="i1").reshape(2, 3)] * 2,
    "ragged tensors": [np.ones((2, 3)), np.ones((1, 5))],
    "tensors beside a null": [np.ones((2, 2), "f4"), None],
    "other dtypes": [
        (np.array(["a", "bcd"]), np.array([[True]]), np.array([1j], "c8"), np.array([5], "m8[h]")),
        (np.array(["ef"]), np.array([[False]]), np.array([2j], "c8"), np.array([6], "m8[h]")),
    ],
    "arrays of objects": [np.array([(1, 2), "a", None], object)],
    "arrays without axes": [np.array(1.5)],
    "images": [image(mode, (9, 3)) for mode in ("RGB", "1", "P", "LA", "F", "I;16")],
    "enums": [(app.Color.RED, app.Role.BOT, app.Access(3), app.Planet.MARS)],
    "named tuples": [(app.Box(1, 2.5), app.Single("a"), app.Frozen("a", [1]))],
    "instances": [
        (app.Plain(1, "a"), app.Slotted(1), app.Both(1, 2), app.Attrs(1), app.Outer.Inner(1))
    ],
    "models": [app.Model(k0=1, k2="extra"), app.Model(k0=2, k2="more")],
    "root models": [app.Root([1])],
    "subclasses": [(app.Tags([1, 2]), app.Config(a=1), app.Name("n"), app.Empty())],
    "own state": [app.Stateful("text")],
    "exceptions": [ValueError("a"), KeyError("b")],
    "calls": [(range(1, 9, 2), slice(1, None))],
    "several classes": [
        app.Plain(1, None),
        app.Other(2, "x"),
        app.Slotted(3),
        {"error": "timeout"},
    ],
    "mixed": [1, 0.5, "a", b"b", True, [1, "a"], {"k": 1}, NOON, None, np.ones(2), np.arange(2)],
    "our names as keys": [{"__args__": [1, 2], "__state__": {"a": 1}}],
    "our names beside instances": [{"__args__": [1, 2]}, app.Plain(1, 2)],
    "frames": [pd.DataFrame({"a": np.arange(n, dtype="i4"), "s": ["x"] * n}) for n in (2, 1)],
    "other libraries": [(array.array("h", [1, 2]), re.compile("a+", re.I))],
}


def unpacked(values, protocol=5, **options):
    reports = []
    cells = object_table(obj=[Raw(pickle.dumps(value, protocol)) for value in values])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ap.LossWarning)
        table = ap.unpack(cells, on_report=reports.append, **options)
    return table, reports[0]


def restored(table, **options):
    return loads(ap.pack(table, restore=True, trusted=True, **options)["obj"])


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("name", COLUMNS)
def test_objects_come_back_and_nothing_is_lost(name, protocol):
    table, report = unpacked(COLUMNS[name], protocol)
    assert report.losses == ()
    # Protocol 2 has no fold.
    assert_same(restored(table), pickle.loads(pickle.dumps(COLUMNS[name], protocol)))


def through_duckdb(source, target):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.read_parquet(str(source)).write_parquet(str(target))


def through_polars(source, target):
    pl.read_parquet(source).write_parquet(target)


@pytest.mark.parametrize("engine", [through_duckdb, through_polars, "--plain"])
def test_a_saved_plan_restores_what_another_engine_has_written(cli, tmp_path, engine):
    # DuckDB cuts the nanoseconds of a zoned time.
    names = [name for name in COLUMNS if engine != through_duckdb or name != "pandas times"]
    columns = {name: (COLUMNS[name] * 12)[:12] for name in names}
    source = write_objects(tmp_path / "in.parquet", **columns)
    clean, edited, back = (tmp_path / f"{name}.parquet" for name in ("clean", "edited", "back"))
    flags = [] if callable(engine) else [engine]
    cli("unpack", source, clean, "--save-plan", tmp_path / "plan.json", "--strict", *flags)
    if callable(engine):
        engine(clean, edited)
    edited = edited if edited.exists() else clean
    cli("pack", edited, back, "--plan", tmp_path / "plan.json", "--trusted")
    table = pq.ParquetFile(back).read()
    for name, values in columns.items():
        assert_same(loads(table[name]), values)


def test_rows_that_were_filtered_and_edited_come_back_as_objects(cli, tmp_path):
    rows = [app.Plain((n, n), app.Color.RED) for n in range(5)]
    clean, edited, back = (tmp_path / f"{name}.parquet" for name in ("clean", "edited", "back"))
    plan = tmp_path / "plan.json"
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), clean, "--save-plan", plan)
    query = "select {k0: obj.k0, k1: 2, added: 'x'} as obj from read_parquet(?) where obj.k0[1] > 3"
    with duckdb.connect() as connection:
        connection.sql(query, params=[str(clean)]).write_parquet(str(edited))
    refused = cli("pack", edited, back, "--restore", check=False)
    assert refused.returncode == 2 and "--plan" in refused.stderr
    cli("pack", edited, back, "--plan", plan, "--allow", "app_models.*")
    [row] = loads(pq.ParquetFile(back).read()["obj"])
    assert (row, row.added) == (app.Plain((4, 4), app.Color.GREEN), "x")


def test_a_plan_may_name_only_what_is_allowed(cli, tmp_path):
    rows = [{"when": NOON, "hit": app.Plain(1)}] * 3 + [{"when": NOON, "hit": app.Other(2)}]
    clean, back = tmp_path / "clean.parquet", tmp_path / "back.parquet"
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), clean)
    refused = cli("pack", clean, back, "--restore", check=False)
    assert refused.returncode == 2 and not back.exists()
    flags = re.findall(r"(--allow) (\S+)", refused.stderr)
    assert sorted(name for _, name in flags) == ["app_models.Other", "app_models.Plain"]
    cli("pack", clean, back, "--restore", *(word for flag in flags for word in flag))
    assert_same(loads(pq.ParquetFile(back).read()["obj"]), rows)


def test_neither_an_edited_plan_nor_an_edited_class_column_names_code_unasked():
    table, _ = unpacked([app.Plain("a"), app.Other("b")])
    rows = [{**row, "__class__": "os.system"} for row in table["obj"].to_pylist()]
    with pytest.raises(ap.UnsupportedError, match="--allow os.system"):
        ap.pack(pa.table([rows], schema=table.schema), restore=True, allow="app_models.*")
    column = {"column": ["obj"], "type": "utf8", "python": {"type": {"call": ["builtins", "eval"]}}}
    plan = ap.Plan.from_json(json.dumps({"arrow_pickle_plan": 2, "columns": [column]}))
    with pytest.raises(ap.UnsupportedError, match="--allow builtins.eval"):
        ap.pack(pa.array(["1"]), plan=plan)


def test_the_names_that_the_error_lists_let_a_frame_pass():
    rows = [pd.DataFrame({"c": pd.Categorical(["a"])}, index=pd.date_range("2020", periods=1))]
    table, _ = unpacked(rows)
    with pytest.raises(ap.UnsupportedError) as refused:
        ap.pack(table, restore=True)
    names = re.findall(r"--allow (\S+)", str(refused.value))
    assert_same(loads(ap.pack(table, restore=True, allow=names)["obj"]), rows)
    with pytest.raises(ap.UnsupportedError, match="--allow pandas.DataFrame.set_axis"):
        ap.pack(table, restore=True, allow=[name for name in names if "set_axis" not in name])


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"a": 1.5}, "needs an int"), ({"a": None}, "needs an int"), ({"a": 1, "z": 2}, 'field "z"')],
)
def test_an_edit_that_a_frame_cannot_hold_is_an_error(row, cause):
    plan = ap.infer_plan(object_table(obj=[pd.DataFrame({"a": [1]})]))
    with pytest.raises(ap.MismatchError, match=cause):
        ap.pack(pa.table({"obj": [[row]]}), plan=plan, trusted=True)


def test_names_that_differ_by_row_are_a_lost_value():
    with pytest.warns(ap.LossWarning, match="extra attributes"):
        ap.unpack(object_table(obj=[pd.Series([1], name=name) for name in "ab"]))


def test_embedded_classes_come_back_by_name(monkeypatch):
    rows = [MAIN.Detection("cat", 0.5, MAIN.Point(1, 2), MAIN.Color.RED, None)]
    table = ap.unpack(object_table(obj=rows))
    monkeypatch.setitem(sys.modules, "__main__", types.SimpleNamespace(**vars(MAIN)))
    assert restored(table) == rows


@pytest.mark.parametrize("null", [float("nan"), pd.NA, pd.NaT, None])
def test_a_null_comes_back_as_what_it_was(null):
    rows = [{"a": "x", "b": 1}, {"a": null}]
    assert_same(restored(unpacked(rows)[0]), rows)


def test_null_cells_stay_null_and_pickled_nones_stay_pickles():
    table = ap.unpack(object_table(a=[1, Raw(None)], b=[1, None]))
    back = ap.pack(table, restore=True)
    assert (back["a"].null_count, back["b"].null_count) == (1, 0)


def test_a_nested_column_is_restored_in_its_place():
    cells = ap.from_objects([(1,), (2, 3)])
    table = pa.table({"obj": pa.ListArray.from_arrays([0, 2], cells), "id": [7]})
    assert ap.to_pylist(ap.pack(ap.unpack(table), restore=True)) == [
        {"obj": [(1,), (2, 3)], "id": 7}
    ]


def test_a_column_of_another_shape_than_its_plan_is_an_error():
    plan = ap.infer_plan(object_table(obj=[app.Plain(1)]))
    with pytest.raises(ap.MismatchError, match='column "obj".*the plan has app_models.Plain'):
        ap.pack(pa.table({"obj": [1]}), plan=plan, trusted=True)


def test_files_that_were_unpacked_by_different_plans_are_not_restored_in_part(cli, tmp_path):
    (tmp_path / "days").mkdir()
    for day, value in enumerate([(1, 2), {1, 2}]):
        source = write_objects(tmp_path / f"{day}.parquet", same=[(1,)], other=[value])
        cli("unpack", source, tmp_path / "days" / f"{day}.parquet")
    refused = cli("pack", tmp_path / "days", tmp_path / "back.parquet", "--restore", check=False)
    assert refused.returncode == 2 and "different plans" in refused.stderr


def test_the_stored_formats_of_a_release_still_open(cli, tmp_path):
    stored = pq.read_table(fixture.UNPACKED)
    assert_same(restored(stored), fixture.OBJECTS)
    fixture.write_cells(source := tmp_path / "in.parquet")
    for flag, path in ("--plan", fixture.PLAN), ("--classes", fixture.CLASSES):
        out = tmp_path / f"{path.stem}.parquet"
        cli("unpack", source, out, "--pickled", "obj", flag, path, "--strict")
        assert pq.read_table(out).equals(stored)


def test_a_ray_job_reads_the_restored_file_with_its_old_code(cli, local_ray, tmp_path):
    rows = [app.Plain(app.Box(n, 0.5), {app.Color.RED}) for n in range(20)]
    clean, back = tmp_path / "clean.parquet", tmp_path / "back.parquet"
    cli("unpack", write_objects(tmp_path / "in.parquet", obj=rows), clean)
    cli("pack", clean, back, "--restore", "--allow", "app_models.*")
    folder = str(pathlib.Path(app.__file__).parent)

    def old_code(row):
        return {"width": row["obj"].k0.k0, "color": row["obj"].k1.pop().name}

    environment = {"runtime_env": {"env_vars": {"PYTHONPATH": folder}}}
    found = local_ray.data.read_parquet(str(back)).map(old_code, **environment).take_all()
    assert sorted(row["width"] for row in found) == list(range(20))
    assert {row["color"] for row in found} == {"RED"}


# Strategies of strategies: a column's rows come from one, so that most paths have one type.

ZONES = st.sampled_from([None, dt.UTC, PARIS, INDIA, pytz.UTC])
DTYPES = st.sampled_from(["?", "i1", "u8", "i8", "f2", "f4", "f8", "c8", "U3", "S2", ">i4"])
TIMES = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1))
HASHABLE = [
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-5, 5),
    st.floats(),
    st.text(max_size=3),
    st.text(st.sampled_from("a\ud800"), max_size=2),
    st.binary(max_size=3),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.uuids(),
    st.fractions(),
    st.decimals(allow_nan=False, places=2),
    st.complex_numbers(allow_nan=False),
    st.sampled_from(app.Color),
    st.sampled_from(app.Role),
    st.sampled_from(app.Planet),
    st.builds(app.Name, st.text(max_size=2)),
    st.builds(pathlib.PurePosixPath, st.sampled_from(["a", "/b/c"])),
    st.ip_addresses(),
]
HASHED = st.sampled_from(HASHABLE) | ZONES.map(lambda z: TIMES.map(lambda t: t.replace(tzinfo=z)))
SHAPES = numpy_st.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2)
LEAVES = st.one_of(
    HASHED,
    st.builds(numpy_st.arrays, DTYPES, SHAPES | st.just(SHAPES)),
    DTYPES.map(lambda dtype: numpy_st.from_dtype(np.dtype(dtype))),
    st.sampled_from(
        [
            st.sampled_from([pd.NA, pd.NaT, float("nan")]),
            TIMES.map(pd.Timestamp),
            st.binary(max_size=2).map(bytearray),
            st.builds(Image.new, st.sampled_from(["L", "RGB", "F"]), st.just((2, 1))),
            st.lists(st.integers(0, 9), max_size=2).map(lambda a: pd.DataFrame({"k0": a})),
            st.lists(st.floats(), max_size=2).map(pd.Series),
            st.builds(app.Stateful, st.text(max_size=2)),
            st.builds(ValueError, st.text(max_size=2)),
        ]
    ),
)
KEYS = st.sampled_from(["k0", "k1", "k2"])
SEQUENCES = st.sampled_from([list, tuple, collections.deque, app.Tags])
MAPPINGS = st.sampled_from([dict, collections.OrderedDict, app.Config])
PAIRS = st.sampled_from([app.Plain, app.Other, app.Frozen, app.Box, app.Both, lambda *both: both])


def containers(inner):
    fields = st.dictionaries(KEYS, inner, max_size=3)
    return st.one_of(
        st.builds(lambda kind, item: st.lists(item, max_size=3).map(kind), SEQUENCES, inner),
        st.builds(lambda kind, parts: st.fixed_dictionaries(parts).map(kind), MAPPINGS, fields),
        st.builds(lambda a, b: st.fixed_dictionaries(a, optional=b), st.just({}), fields),
        st.builds(lambda key, value: st.dictionaries(key, value, max_size=2), HASHED, inner),
        HASHED.map(lambda item: st.frozensets(item | st.tuples(item), max_size=2)),
        st.builds(lambda kind, a, b: st.builds(kind, a, b), PAIRS, inner, inner),
        inner.map(lambda value: st.builds(app.Slotted, value)),
        inner.map(lambda value: st.builds(app.Model, k0=value, k1=st.integers(0, 1))),
        st.builds(st.one_of, inner, inner),
    )


ROWS = st.recursive(LEAVES, containers, max_leaves=6).flatmap(
    lambda row: st.lists(row, min_size=1, max_size=4)
)


def is_named(difference, loss):
    """Whether the keys of a loss's path lead to a difference, or to a key that differs inside it.
    The keys of a map are in no such path."""
    steps = iter(difference)
    keys = re.findall(r"\bk\d\b", loss.path)
    return sum(key not in steps for key in keys) <= 1


@hypothesis.settings(max_examples=1500, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(ROWS, st.sampled_from([2, 5]), st.booleans())
def test_restored_objects_equal_the_originals_or_the_report_names_the_path(rows, protocol, named):
    rows = [pickle.loads(pickle.dumps(row, protocol)) for row in rows]
    classes = [app.Color, app.Role, app.Planet, app.Box, app.Frozen] if named else []
    table, report = unpacked(rows, protocol, classes=classes)
    for original, back in zip(rows, restored(table), strict=True):
        for difference in differences(original, back):
            assert any(is_named(difference, loss) for loss in report.losses), (back, str(report))


@pytest.mark.parametrize("days", [(["\ud800"], ["a", [1]]), (["a"], ["\ud800", [1]])])
def test_a_type_that_is_extended_and_becomes_a_kind_at_once_keeps_all_its_values(days):
    first, second = (object_table(obj=rows) for rows in days)
    plan = ap.infer_plan(second, extend=ap.infer_plan(first))
    assert_same(restored(unpacked(days[0] + days[1], plan=plan)[0]), days[0] + days[1])


@pytest.mark.parametrize(
    ("old", "new", "back"),
    [
        (ipaddress.ip_address("0.0.0.0"), ipaddress.ip_address("::"), "::"),
        (collections.deque([1], maxlen=1), [1, 2], [1, 2]),
        ({1}, [1, 1], [1, 1]),
    ],
)
def test_an_extended_plan_does_not_force_the_old_python_type_on_new_values(old, new, back):
    plan = ap.infer_plan(object_table(obj=[new]), extend=ap.infer_plan(object_table(obj=[old])))
    assert_same(restored(unpacked([new], plan=plan)[0]), [back])


@hypothesis.settings(max_examples=400, suppress_health_check=list(hypothesis.HealthCheck))
@hypothesis.given(st.recursive(LEAVES, containers, max_leaves=5), st.data())
def test_an_extended_plan_holds_the_rows_of_both_days(row, data):
    days = [data.draw(st.lists(row, min_size=1, max_size=2)) for _ in range(2)]
    first, second = (object_table(obj=rows) for rows in days)
    plan = ap.infer_plan(second, extend=ap.infer_plan(first))
    table, report = unpacked(days[0] + days[1], plan=plan)
    for original, back in zip(days[0] + days[1], restored(table), strict=True):
        assert report.losses or not list(differences(pickle.loads(pickle.dumps(original)), back))
