"""`pack` and drifting datasets, against what pyarrow makes of the native values."""

import datetime as dt
import itertools
import json
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ray.data.extensions import ArrowTensorArray

from object_files import OBJECT, loads, objects, read, write

UTC = dt.UTC
# 01:30 came twice in New York that night.
AROUND_FOLD = [dt.datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)]


@pytest.fixture
def pack(cli, tmp_path):
    def run(array):
        out = tmp_path / "out.arrow"
        cli("pack", write(tmp_path / "in.arrow", v=array), out, "--columns", "v", "--overwrite")
        return loads(read(out))

    return run


def extremes(name):
    info = np.iinfo(name)
    return pa.array([info.min, None, 1, info.max], name)


DECIMALS = [Decimal(text) for text in ["1.50", "-0.05", "0.00", "1234567.89"]]
RAGGED = [[1, None], None, [], [3]]
AS_PYARROW = [
    pa.nulls(2),
    pa.array([True, None, False]),
    *(extremes(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(pa.array(np.array([0.1, -0.0, np.inf], kind)) for kind in ("f2", "f4", "f8")),
    *(
        pa.array(["", None, "é世😀" * 100], kind)
        for kind in (pa.string(), pa.large_string(), pa.string_view())
    ),
    *(
        pa.array([b"\0\xff", None], kind)
        for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))
    ),
    *(pa.array(DECIMALS, kind(9, 2)) for kind in (pa.decimal32, pa.decimal64, pa.decimal128)),
    pa.array([Decimal("-" + "9" * 60 + ".5")], pa.decimal256(70, 1)),
    pa.array([Decimal("1.2E-9"), Decimal(0), Decimal("0.000001")], pa.decimal128(20, 10)),
    pa.array([Decimal("-1.2E+3")], pa.decimal128(5, -2)),
    *(pa.array([dt.date.min, None, dt.date.max], kind) for kind in (pa.date32(), pa.date64())),
    *(
        pa.array([dt.time(23, 59, 58)], kind)
        for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))
    ),
    *(pa.array([-1, None, 1234567891], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")),
    *(pa.array([-1, None, 1234567891], pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")),
    pa.array([dt.datetime.min, dt.datetime.max]),
    *(
        pa.array(RAGGED, kind(pa.int8()))
        for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ),
    pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)),
    pa.array([{"a": 1, "b": [{"c": "x"}]}, None, {"a": None, "b": []}]),
    pa.array([{}, None], pa.struct([])),
    pa.array(["a", None, "b", "a"]).dictionary_encode(),
    pa.RunEndEncodedArray.from_arrays([2, 3, 5], ["a", None, "b"]),
    pa.UnionArray.from_sparse(pa.array([0, 1], "int8"), [pa.array([1, 2]), pa.array(["a", None])]),
    pa.UnionArray.from_dense(
        pa.array([9, 4, 9], "int8"),
        pa.array([0, 0, 1], "int32"),
        [pa.array([1.5]), pa.array(["a", "b"])],
        type_codes=[4, 9],
    ),
    pa.array([uuid.UUID(int=2**128 - 1).bytes, None], pa.uuid()),
    pa.array([0, 3, None], pa.bool8()),
]


@pytest.mark.parametrize("array", AS_PYARROW, ids=lambda array: str(array.type))
def test_cells_load_as_pyarrow_gives_them(pack, array):
    assert repr(pack(array)) == repr(array.to_pylist())


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
@pytest.mark.parametrize("zone", ["UTC", "+05:30", "-08:00", "America/New_York"])
def test_timestamps_keep_their_instant_and_zone(pack, unit, zone):
    array = pa.array(AROUND_FOLD, pa.timestamp(unit, zone))
    found, expected = pack(array), array.to_pylist()
    assert [(type(x), x.isoformat()) for x in found] == [(type(x), x.isoformat()) for x in expected]
    assert "/" not in zone or found[0].tzinfo is ZoneInfo(zone)


def test_intervals_equal_pyarrows(pack):
    array = pa.array([pa.MonthDayNano([1, -2, 3])])
    assert pack(array) == array.to_pylist()


def test_maps_are_dicts_unless_that_loses_an_entry(pack):
    rows = [[(1.0, "a"), (2.0, None)], [], None, [(1.0, "a"), (1.0, "b")], [(0.0, ""), (-0.0, "")]]
    expected = [dict(rows[0]), {}, None, *rows[3:]]
    assert pack(pa.array(rows, pa.map_(pa.float64(), pa.string()))) == expected
    rows = [[([1], "a")]]
    assert pack(pa.array(rows, pa.map_(pa.list_(pa.int8()), pa.string()))) == rows


def test_json_is_parsed(pack):
    texts = ['{"b": [1, 2.0], "a": 123456789012345678901234567890}', "null", '"x"']
    assert repr(pack(pa.array(texts, pa.json_()))) == repr([json.loads(text) for text in texts])


def test_json_columns_hold_arrays_but_never_calls(pack):
    array = {"__muutils_format__": "numpy.ndarray:array_hex_meta", "data": "0102"}
    call = {"$arrow-pickle": 1, "value": {"$call": {"$global": ["builtins", "list"]}}}
    texts = [json.dumps({**array, "shape": [2], "dtype": "uint8"}), json.dumps(call)]
    assert repr(pack(pa.array(texts, pa.json_()))) == repr([np.array([1, 2], "u1"), call])


def test_ray_loads_packed_columns(cli, local_ray, tmp_path):
    rows = [{"id": i, "v": {"at": AROUND_FOLD[i], "tags": ["a"] * i}} for i in range(2)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in.parquet")
    cli("pack", tmp_path / "in.parquet", tmp_path / "native", "--columns=v")

    mixed = [{"id": i, "v": v} for i, v in enumerate([{"a": [1, "b"]}, 2**70, None])]
    cli("pack", "-", tmp_path / "plain", input="\n".join(map(json.dumps, mixed)))

    values = [{1: (2, {3})}, Decimal("1.50"), uuid.UUID(int=5)]
    source = write(tmp_path / "in.arrow", id=range(3), v=objects(values))
    cli("pack", "-", tmp_path / "tagged", input=cli("cat", source, "--tagged").stdout)

    tagged = [{"id": i, "v": v} for i, v in enumerate(values)]
    for name, expected in [("native", rows), ("plain", mixed), ("tagged", tagged)]:
        found = local_ray.data.read_parquet(str(tmp_path / name)).take_all()
        assert sorted(found, key=lambda row: row["id"]) == expected


def assert_same_arrays(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_tensors_are_ndarrays(pack):
    fixed = np.arange(12, dtype="f4").reshape(2, 2, 3)
    ragged = [np.ones((1, 2), "u1"), np.zeros((3, 1), "u1")]
    for arrays in (fixed, ragged, fixed > 4, np.array([["a", "bc"]])):
        assert_same_arrays(pack(ArrowTensorArray.from_numpy(arrays)), arrays)
    permuted = fixed.transpose(0, 2, 1)
    assert_same_arrays(pack(pa.FixedShapeTensorArray.from_numpy_ndarray(permuted)), permuted)


def test_nested_cells_keep_their_own_sharing(pack):
    first, second = ["a"], {"b": 1j}
    cells = objects([[first, first], [second, second, first]])
    [[x, y]] = pack(pa.ListArray.from_arrays([0, 2], cells))
    assert (x, y) == ([first, first], [second, second, first])
    assert x[0] is x[1] and y[0] is y[1]


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (pa.array([0, 1], pa.time64("ns")), "00:00:00.000000001"),
        (pa.array([0, 2932897], pa.date32()), "+10000-01-01"),
        (pa.array([0, 253402300800], pa.timestamp("s", "UTC")), "+10000-01-01T00:00:00+00:00"),
    ],
)
def test_what_python_cannot_hold_is_printed_but_not_packed(cli, tmp_path, array, text):
    source, out = write(tmp_path / "in.arrow", v=array), tmp_path / "out.arrow"
    assert json.loads(cli("cat", source, "--format=jsonl").stdout.splitlines()[1]) == {"v": text}
    failed = cli("pack", source, out, "--columns=v", check=False)
    assert failed.returncode == 2 and not out.exists()
    assert 'column "v", row 1' in failed.stderr and text in failed.stderr
    assert "1 bad cell" in cli("pack", source, out, "--columns=v", "--on-error=null").stderr
    assert read(out).is_null().to_pylist() == [False, True]


def merged_in_every_order(cli, tmp_path, arrays):
    """Gives the order of the files, and the one column that `convert` makes of them."""
    for number, order in enumerate(itertools.permutations(arrays)):
        source, out = tmp_path / str(number), tmp_path / f"{number}.arrow"
        source.mkdir()
        for index, array in enumerate(order):
            pq.write_table(pa.table({"v": array}), source / f"{index}.parquet")
        cli("convert", source, out)
        yield order, read(out)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ([extremes("int8"), extremes("uint16"), pa.nulls(1)], pa.int32()),
        ([extremes("uint8"), extremes("uint64")], pa.uint64()),
        ([pa.array([0.1], "float32"), pa.array([0.1])], pa.float64()),
        ([pa.array([Decimal("123.5")]), pa.array([Decimal("0.125")])], pa.decimal128(6, 3)),
        ([extremes("int8"), extremes("uint8"), extremes("uint64")], pa.decimal128(38, 0)),
        ([pa.array([2**53 + 1]), pa.array([0.5]), objects([1j, None])], OBJECT),
        ([pa.array([{"a": 1}]), pa.array([{"b": 2}]), objects(["x", None])], OBJECT),
        (
            [
                pa.array([1], pa.timestamp("ns")),
                pa.array([1], pa.timestamp("ms", "UTC")),
                objects([1j]),
            ],
            OBJECT,
        ),
    ],
)
def test_drifting_types_lose_nothing(cli, tmp_path, arrays, expected):
    for order, column in merged_in_every_order(cli, tmp_path, arrays):
        assert getattr(column.type, "extension_name", column.type) == expected
        assert column.to_pylist() == [value for array in order for value in array.to_pylist()]


def test_only_the_drifting_field_changes(cli, tmp_path):
    def kind(leaf):
        return pa.struct({"n": pa.int64(), "l": pa.list_(leaf), "m": pa.map_(pa.string(), leaf)})

    def row(leaf):
        return {"n": 1, "l": [leaf, None], "m": [("k", leaf)]}

    arrays = [pa.array([row(1), None], kind(pa.int64())), pa.array([row("x")], kind(pa.string()))]
    for order, column in merged_in_every_order(cli, tmp_path, arrays):
        assert column.type["n"].type == pa.int64()
        assert column.type["l"].type.value_type == column.type["m"].type.item_type == pa.json_()
        texts = [[row("1"), None] if array is arrays[0] else [row('"x"')] for array in order]
        assert column.to_pylist() == texts[0] + texts[1]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (np.ones((1, 2, 3), "f4"), "ray.data.arrow_tensor_v2"),
        (np.ones((2, 1, 4), "f4"), "ray.data.arrow_variable_shaped_tensor"),
        (np.ones((1, 6), "f4"), "ray.data.arrow_variable_shaped_tensor"),
    ],
)
def test_drifting_tensors_lose_nothing(cli, tmp_path, other, expected):
    first = np.arange(12, dtype="f4").reshape(2, 2, 3)
    arrays = [
        ArrowTensorArray.from_numpy(first),
        pa.FixedShapeTensorArray.from_numpy_ndarray(other),
    ]
    for order, column in merged_in_every_order(cli, tmp_path, arrays):
        assert column.type.extension_name == expected
        rows = [*first, *other] if order[0] is arrays[0] else [*other, *first]
        assert_same_arrays(column.to_pylist(), rows)


def test_tensors_of_two_dtypes_get_the_wider(cli, tmp_path):
    parts = [np.full((1, 2, 3), 0.1, dtype) for dtype in ("f4", "f8")]
    arrays = list(map(ArrowTensorArray.from_numpy, parts))
    for order, column in merged_in_every_order(cli, tmp_path, arrays):
        expected = np.concatenate(parts if order[0] is arrays[0] else parts[::-1])
        assert column.type == pa.fixed_shape_tensor(pa.float64(), [2, 3])
        assert column.to_pylist() == expected.reshape(2, 6).tolist()


def test_pandas_does_not_trust_stale_metadata(cli, tmp_path):
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pd.DataFrame({"v": pd.array([1, None], "Int8")}).to_parquet(source)
    cli("pack", source, out, "--columns", "v")
    assert b"pandas" not in (pq.read_schema(out).metadata or {})
