"""The objects of pandas, pyarrow, Polars, scipy and shapely are their data to every consumer."""

import array
import datetime
import io
import json
import pickle
import random
import re
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import shapely

import arrow_pickle as ap
import library_cases as cases
from library_cases import make
from library_objects import assert_same, fixture, rows_of
from object_files import pickles, strict_rows
from unpacking import Raw, write_objects

# A level of a MultiIndex is made from its values, which do not tell its frequency.
pytestmark = pytest.mark.filterwarnings("ignore:assert_index_equal will check the 'freq'")


def unpacked(cell):
    """The native value that a cell becomes."""
    column = ap.unpack(pickles([cell]), on_report=lambda report: None)
    return column.to_pylist()[0]


def plain(value):
    """A value of pandas' as Python's own, by pandas' own conversions."""
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, pd.Interval):
        return plain({"left": value.left, "right": value.right, "closed": value.closed})
    if isinstance(value, complex | np.complexfloating):
        return {"re": value.real, "im": value.imag}
    if isinstance(value, pd.Period | uuid.UUID):
        return str(value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return ("aware", pd.Timestamp(value).tz_convert("UTC"))
    return None if pd.isna(value) else value


@pytest.mark.parametrize("case", cases.ALL)
def test_python_loads_the_real_thing(case):
    value = make(case)
    for protocol in (2, 5):
        assert_same(ap.loads(pickle.dumps(value, protocol)), value)


@pytest.mark.parametrize("case", [c for c in cases.FRAMES if c != "pd.DataFrame(index=range(2))"])
def test_a_frame_is_a_list_of_rows(case):
    frame = make(case)
    assert plain([dict(row) for row in unpacked(pickle.dumps(frame, 5))]) == plain(rows_of(frame))


@pytest.mark.parametrize("case", cases.SERIES)
def test_a_series_is_its_values_beside_any_index(case):
    series = make(case)
    rows = rows_of(series.to_frame("value"))
    expected = [row["value"] if len(row) == 1 else row for row in rows]
    assert plain(unpacked(pickle.dumps(series, 5))) == plain(expected)


@pytest.mark.parametrize("case", [c for c in cases.ARRAYS if "Tensor" not in c] + cases.TABLES)
def test_arrow_data_is_what_pyarrow_makes_of_it(case):
    value = make(case)
    expected = value.to_dicts() if isinstance(value, pl.DataFrame) else value.to_pylist()
    assert plain(unpacked(pickle.dumps(value, 5))) == plain(expected)


@pytest.mark.parametrize("case", cases.SPARSE)
def test_a_sparse_matrix_is_the_same_in_every_format(case):
    matrix = make(case)
    dense = matrix.toarray()
    expected = {"shape": dense.shape, "indices": dense.nonzero(), "values": dense[dense.nonzero()]}
    assert plain(unpacked(pickle.dumps(matrix, 5))) == plain(expected)


@pytest.mark.parametrize("case", cases.GEOMETRIES)
def test_a_geometry_is_iso_wkb(case):
    geometry = shapely.set_srid(make(case), 4326)
    assert unpacked(pickle.dumps(geometry)) == shapely.to_wkb(geometry, flavor="iso")
    assert_same(ap.loads(pickle.dumps(geometry)), pickle.loads(pickle.dumps(geometry)))


def test_numbers_keep_their_width():
    frame = pd.DataFrame({"a": np.ones(1, "i1"), "b": pd.array([1], "Float32")})
    for value in (frame, pa.table(frame), pl.from_arrow(pa.table(frame))):
        column = ap.unpack(pickles([pickle.dumps(value)]), on_report=lambda report: None)
        assert [field.type for field in column.type.value_type] == [pa.int8(), pa.float32()]


def test_labels_become_distinct_names():
    frame = pd.DataFrame([[1, 2, 3, 4]], pd.Index([0], name="a"), ["a", "a", "a.1", 7])
    row = {"a.3": 0, "a": 1, "a.2": 2, "a.1": 3, "7": 4}
    assert list(unpacked(pickle.dumps(frame))[0].items()) == list(row.items())


@pytest.mark.filterwarnings("ignore:Period.* deprecated")
@pytest.mark.parametrize(
    "code", "Y Y-JUN Q Q-FEB M W W-MON W-SAT B D h min s ms us ns 5min".split()
)
def test_a_period_is_its_text(code):
    ordinals = [*range(-15, 16), -1000, 7001]
    periods = [pd.Period(ordinal=ordinal, freq=code) for ordinal in ordinals]
    for value in (periods, pd.PeriodIndex(periods)):
        assert unpacked(pickle.dumps(value)) == [str(period) for period in periods]
        assert list(ap.loads(pickle.dumps(value))) == periods


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("code", "bBhHiIlLqQfdu")
def test_a_typed_array_is_its_items(code, protocol):
    value = array.array(code, "aé😀" if code == "u" else [1, 100])
    expected = value.tounicode() if code == "u" else value.tolist()
    assert unpacked(pickle.dumps(value, protocol)) == expected
    assert_same(ap.loads(pickle.dumps(value, protocol)), value)


@pytest.mark.parametrize("pattern", [re.compile("a+(?P<b>.)", re.I | re.S), re.compile(b"\xff")])
def test_a_regular_expression_is_its_pattern_and_flags(pattern):
    cell = pickle.dumps(pattern)
    assert unpacked(cell) == {"pattern": pattern.pattern, "flags": pattern.flags}
    assert ap.loads(cell) == pattern


@pytest.mark.parametrize("version", ["pandas1", "pandas2"])
def test_the_pickles_of_old_versions(version):
    failures, compared = [], 0
    for case, cells in fixture(version)["cases"].items():
        old, new = map(bytes.fromhex, cells)
        try:
            assert not isinstance(ap.loads(new), ap.Record)
            assert_same(ap.loads(old), ap.loads(new))
            try:
                with warnings.catch_warnings(action="ignore"):
                    expected = pd.read_pickle(io.BytesIO(new))
                    assert_same(expected, expected)
            except Exception:
                # Today's library no longer reads it.
                expected = None
            if "timedelta_range" in case:
                # pandas 3 drops the frequency that the pickle has.
                loaded = ap.loads(new)
                indexes = getattr(loaded, "axes", [loaded])
                assert pd.offsets.Minute(2) in [getattr(index, "freq", None) for index in indexes]
            elif expected is not None and case.startswith(("pd.", "pa.")):
                assert_same(ap.loads(new), expected)
                compared += 1
            elif not case.startswith("pd.") and "_array(np.array([0, 3" not in case:
                assert_same(ap.loads(new), make(case))
        except Exception as error:
            failures.append(f"{case}: {error!r:.300}")
    assert not failures, "\n".join(failures)
    assert compared > 200


FRAME = pd.DataFrame({"a": [1, 2], "s": ["x", "y"]}, pd.Index([7, 8], name="id"))


def test_json_display_paths_and_sql(cli, tmp_path):
    path = write_objects(tmp_path / "in.parquet", obj=[{"df": FRAME}, {"df": FRAME.iloc[:0]}])
    rows = strict_rows(cli("cat", path, "--format", "jsonl").stdout)
    assert [row["obj"]["df"] for row in rows] == [rows_of(FRAME), []]
    query = """select pickle_get_json(obj, 'df', 'a') as a,
        pickle_get_int(obj, 'df', 1, 'id') as id,
        pickle_get_str(obj, 'df', 's', 0) as s, pickle_length(obj, 'df') as n,
        pickle_class(obj, 'df') as class, pickle_repr(obj, 'df') as shown from t"""
    full, empty = strict_rows(cli("sql", query, "--table", f"t={path}", "--format", "jsonl").stdout)
    shown = f"DataFrame({rows_of(FRAME)})"
    assert full == {
        "a": [1, 2],
        "id": 8,
        "s": "x",
        "n": 2,
        "class": "pandas.DataFrame",
        "shown": shown,
    }
    assert (empty["a"], empty["id"], empty["n"]) == ([], None, 0)


def test_a_misspelt_column_is_an_error():
    with pytest.raises(ap.InvalidArgumentError, match="did you mean id"):
        ap.extract(pickles([pickle.dumps(FRAME)]), "idx")


class Payload:
    def __init__(self, value):
        self.value = value


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def test_objects_in_a_frame_load_safely_and_are_written_back(tmp_path):
    shared, trap = Payload(1), Call(open, (str(tmp_path / "made"), "w"))
    loaded = ap.loads(
        pickle.dumps(pd.DataFrame({"o": [shared, shared, trap, FRAME]}, dtype=object))
    )
    assert [type(cell) for cell in loaded["o"]] == [ap.Record] * 3 + [pd.DataFrame]
    assert loaded["o"][0] is loaded["o"][1] and not (tmp_path / "made").exists()
    cell = ap.from_objects([loaded.iloc[:2]], trusted=True).storage[0].as_py()
    assert [vars(payload) for payload in pickle.loads(cell)["o"]] == [{"value": 1}] * 2


def test_a_frame_with_more_than_data_stays_whole_as_a_record():
    noted = pd.DataFrame({"t": pd.date_range("2020", periods=2, tz="UTC"), "s": ["x", "y"]})
    noted.attrs["unit"] = "m"
    cyclic = pd.DataFrame({"o": [[]]})
    cyclic["o"][0].append(cyclic)
    for frame in (noted, cyclic, FRAME.set_flags(allows_duplicate_labels=False)):
        assert isinstance(ap.loads(pickle.dumps(frame)), ap.Record)
    cell = ap.from_objects([ap.loads(pickle.dumps(noted))], trusted=True).storage[0].as_py()
    assert_same(pickle.loads(cell), noted)
    assert pickle.loads(cell).attrs == noted.attrs


def test_a_missing_library_gives_a_record(monkeypatch):
    from arrow_pickle import _values

    monkeypatch.setattr(_values, "_optional", lambda module: None)
    assert ap.loads(pickle.dumps(shapely.Point(1, 2))).class_name == "shapely.io.from_wkb"


def many_frames_of_one_block():
    frame = pd.DataFrame(np.zeros((1000, 5)))
    state = frame.__getstate__()
    return [Call(pd.DataFrame, (), state) for _ in range(500)]


@pytest.mark.parametrize(
    "value",
    [
        pd.RangeIndex(2**60),
        pd.DataFrame(index=pd.RangeIndex(2**60)),
        Call(pa.lib._restore_array, ((pa.null(), 2**60, 2**60, 0, [None], [], None),)),
        many_frames_of_one_block(),
    ],
    ids=["range", "no columns", "nulls", "one block"],
)
def test_data_past_the_budget_is_a_limit_error(cli, tmp_path, value):
    cell = pickle.dumps(value, 5)
    limits = ap.Limits(max_expansion=1 << 20)
    with pytest.raises(ap.LimitError, match="max_expansion"):
        ap.loads(cell, limits=limits)
    with pytest.raises(ap.LimitError, match="max_expansion"):
        ap.unpack(pickles([cell]), limits=limits)
    if not isinstance(value, list):
        path = write_objects(tmp_path / "in.parquet", obj=[Raw(cell)])
        done = cli("sql", "select pickle_length(obj) from t", "--table", f"t={path}", check=False)
        assert "max_expansion" in done.stderr


def raw_array(kind, length, buffers, children=(), dictionary=None, offset=0):
    buffers = [None if data is None else pa.py_buffer(bytes(data)) for data in buffers]
    return (kind, length, -1, offset, buffers, list(children), dictionary)


def ints(*values):
    return np.array(values, "i4").tobytes()


ONE_INT = raw_array(pa.int32(), 1, [None, ints(1)])


@pytest.mark.parametrize(
    "data",
    [
        raw_array(pa.int32(), 2, [None, ints(1)]),
        raw_array(pa.int32(), 1, [None, ints(1)], offset=1),
        raw_array(pa.int8(), 9, [b"\xff", bytes(9)]),
        raw_array(pa.string(), 1, [None, ints(0, 9), b"a"]),
        raw_array(pa.string(), 2, [None, ints(0, 1, 0), b"a"]),
        raw_array(pa.string(), 1, [None, ints(0, 1), b"\xff"]),
        raw_array(pa.string_view(), 1, [None, ints(20, 0, 0, 5), bytes(20)]),
        raw_array(pa.list_(pa.int32()), 1, [None, ints(0, 2)], [ONE_INT]),
        raw_array(pa.list_(pa.int32(), 1), 1, [None], [ONE_INT], offset=1),
        raw_array(pa.list_view(pa.int32()), 1, [None, ints(1), ints(1)], [ONE_INT]),
        raw_array(pa.struct({"a": pa.int32()}), 1, [None], [ONE_INT], offset=1),
        raw_array(pa.dictionary(pa.int32(), pa.int32()), 1, [None, ints(1)], [], ONE_INT),
        raw_array(pa.run_end_encoded(pa.int32(), pa.int32()), 2, [None], [ONE_INT, ONE_INT]),
    ],
)
def test_damaged_buffers_are_never_used(data):
    assert isinstance(ap.loads(pickle.dumps(Call(pa.lib._restore_array, (data,)))), ap.Record)


def test_damaged_matrices_and_geometries_stay_records():
    matrix = sp.csr_matrix(np.eye(2))
    matrix.indices[1] = 2
    nested = b"\x01\x07\x00\x00\x00\x01\x00\x00\x00" * 100_000 + shapely.Point(1, 2).wkb
    geometries = [Call(shapely.from_wkb, (wkb,)) for wkb in (nested, nested[-21:-1])]
    for value in (matrix, *geometries):
        assert isinstance(ap.loads(pickle.dumps(value)), ap.Record)


def test_no_damage_gives_a_panic(cli, tmp_path):
    chance, cells = random.Random(16), []
    for case in cases.ALL:
        whole = pickle.dumps(make(case), 5)
        for _ in range(25):
            cell = bytearray(whole)
            at = chance.randrange(len(cell))
            cell[at] = chance.choice([0, 1, 2, 0x7F, 0xFF, cell[at] ^ 1])
            cells.append(Raw(bytes(cell)))
    path = write_objects(tmp_path / "in.parquet", obj=cells)
    limit = ["--max-expansion", "1000000"]
    done = cli("cat", path, "--format", "jsonl", "--on-error", "null", *limit)
    assert len(done.stdout.split("\n")) == len(cells) + 1 and "panicked" not in done.stderr


def test_a_plan_of_the_first_release_gives_the_columns_that_it_gave():
    fields = {"_shape": {"list": "int64"}, "maxprint": "int64"}
    fields |= dict.fromkeys(["indptr", "indices", "data"], {"list": "int64"})
    struct = {"class": "scipy.sparse._csr.csr_matrix", "fields": fields}
    columns = [{"column": ["obj"], "type": {"struct": struct}}]
    plan = ap.Plan.from_json(json.dumps({"arrow_pickle_plan": 1, "columns": columns}))
    matrix = sp.csr_matrix([[0, 5]])
    table = pa.table({"obj": pickles([pickle.dumps(matrix)])})
    row = ap.unpack(table, plan=plan, on_report=lambda report: None)["obj"][0].as_py()
    assert row == plain(vars(matrix))


def test_a_frame_in_a_pandas_cell_is_written_again_only_if_it_was_changed():
    cell = pickle.dumps(FRAME, 2)
    column = ap.PickledObjectType().wrap_array(pa.array([cell, cell], pa.large_binary()))
    outer = pa.table({"obj": column}).to_pandas()
    assert outer["obj"][0]["a"].sum() == 3 and "x" in str(outer["obj"][0])
    outer["obj"][1].loc[7, "a"] = 5
    written = pa.table(outer)["obj"].combine_chunks().view(pa.large_binary()).to_pylist()
    assert written[0] == cell
    assert_same(pickle.loads(written[1]), FRAME.assign(a=[5, 2]))


def way_back(*values):
    """The objects that `pack --restore` makes of their unpacked column, and the losses."""
    reports = []
    cells = pa.table({"obj": pickles([pickle.dumps(value, 5) for value in values])})
    table = ap.unpack(cells, on_report=reports.append)
    column = ap.pack(table, restore=True, trusted=True)["obj"].combine_chunks()
    cells = column.view(pa.large_binary()).to_pylist()
    return [pickle.loads(cell) for cell in cells], reports[0].losses


@pytest.mark.parametrize("case", cases.ALL)
def test_the_way_back_gives_an_equal_object(case):
    value = make(case)
    [found], losses = way_back(value)
    if isinstance(value, pa.Scalar) and not value.is_valid:
        assert found is None and losses
    else:
        assert_same(found, value)


@pytest.mark.parametrize(
    "pair",
    [
        "pd.DataFrame({'a': pd.array([2**60 + 1, None])}), pd.DataFrame({'a': [1, 2]})",
        "pd.Series([1], ['x'], name='a'), pd.Series([2], ['y'], name='b')",
        "pd.cut([1, 5], [0, 2, 9]), pd.cut([1, 5], [0, 3, 9])",
        "pd.array([2**60 + 1, None]), pd.array([1, None], 'Int8')",
        "pd.Index([1], name='a'), pd.RangeIndex(2)",
        "pd.MultiIndex.from_tuples([(1, 'a')]), pd.MultiIndex.from_tuples([(np.int8(2), 'b')])",
        "pa.array([1, None], 'int8'), pa.array([2])",
        "pa.table({'a': ['x']}), pa.table({'a': ['y']}, metadata={'k': 'v'})",
        "pl.DataFrame({'a': [1]}), pl.DataFrame({'a': [2]}, {'a': pl.Int8})",
        "pl.Series('a', [1]), pl.Series('b', [2])",
        "sp.csr_matrix([[0, 1]]), sp.lil_matrix([[2, 0]])",
    ],
)
def test_rows_that_disagree_on_the_rest_keep_their_values(pair):
    values = make(pair)
    found, losses = way_back(*values)
    assert losses
    for one, value in zip(found, values, strict=True):
        assert type(one).__module__.split(".")[0] == type(value).__module__.split(".")[0]
        assert plain(unpacked(pickle.dumps(one))) == plain(unpacked(pickle.dumps(value)))
