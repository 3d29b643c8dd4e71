"""Columns without objects cross to the native module and back as they are."""

import decimal
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from ray.data.extensions import ArrowTensorArray

import arrow_pickle as ap
import arrow_pickle.ray

NOTES = {b"unit": b"km", b"raw": b"\xff\x00", b"\xfe": "é".encode()}
LEVELS = pa.DictionaryArray.from_arrays([2, None, 0], ["low", "mid", "high"], ordered=True)


class Custom(pa.ExtensionType):
    """It is not registered, and its parameters are not text."""

    def __init__(self):
        super().__init__(pa.int8(), "test.custom")

    def __arrow_ext_serialize__(self):
        return b"\x80\xff"

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls()


UUIDS = pa.array([b"0" * 16, b"1" * 16, None], pa.uuid())
COLUMNS = {
    "ordered": LEVELS,
    "list": pa.ListArray.from_arrays([0, 2, 2, 3], LEVELS),
    "noted item": pa.array([[1], None, []], pa.list_(pa.field("e", pa.int8(), False, NOTES))),
    "fixed list": pa.FixedSizeListArray.from_arrays(LEVELS, 1),
    "sorted map": pa.array([{"a": 1}, None, {}], pa.map_(pa.string(), pa.int8(), True)),
    "map": pa.MapArray.from_arrays([0, 1, 2, 3], ["a", "b", "c"], LEVELS),
    "struct": pa.StructArray.from_arrays(
        [LEVELS],
        fields=[pa.field("l", LEVELS.type, True, NOTES)],
        mask=pa.array([0, 0, 1], "i1").cast("bool"),
    ),
    "sparse union": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0], "i1"), [pa.array(["a", "b", "c"]), pa.array([1, 2, 3])]
    ),
    "dense union": pa.UnionArray.from_dense(
        pa.array([0, 1, 0], "i1"), pa.array([0, 0, 2], "i4"), [LEVELS, pa.array([1])]
    ),
    "runs": pc.run_end_encode(pa.array([1, 1, 2])),
    "views": pa.array(["a" * 20, None, ""], pa.string_view()),
    "null": pa.nulls(3),
    "bool": pa.array([True, None, False]),
    "uuid": UUIDS,
    "dictionary of uuids": pa.DictionaryArray.from_arrays([1, 0, 1], UUIDS, ordered=True),
    "unregistered": Custom().wrap_array(pa.array([1, 2, None], pa.int8())),
    "offset": pa.array([0, 1, None], pa.timestamp("s", "+05:30")),
    "decimal256": pa.array([decimal.Decimal(1), None, 2], pa.decimal256(50, 2)),
    "period": pa.array(pd.period_range("2024-01", periods=3, freq="M").array),
}
OBJECTS = [(1,), (2,), (3,)]


def assert_same(found, wanted, name):
    found.validate(full=True)
    assert found.schema.field(name).equals(wanted.schema.field(name), check_metadata=True)
    assert found[name].to_pylist() == wanted[name].to_pylist()
    assert found.schema.metadata == NOTES


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_beside_objects(name, start):
    column, objects = COLUMNS[name], ap.from_objects(OBJECTS)
    fields = [pa.field("c", column.type, True, NOTES), ("obj", objects.type), ("n", pa.int64())]
    table = pa.table([column, objects, [1, 2, 3]], pa.schema(fields, NOTES)).slice(start)
    assert_same(ap.unpack(table), table, "c")
    assert_same(ap.unpack(table.to_reader(), keep_pickles=True).read_all(), table, "c")
    assert_same(ap.pack(table, "n"), table, "c")


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_in_one_struct_with_objects(name, start):
    column, objects = COLUMNS[name], ap.from_objects(OBJECTS)
    fields = [pa.field("c", column.type, True, NOTES), pa.field("obj", objects.type)]
    struct = pa.StructArray.from_arrays([column, objects], fields=fields)
    table = pa.table({"s": struct}, metadata=NOTES).slice(start)
    result = ap.unpack(table, keep_pickles=True)
    assert_same(
        result.select(["s_pickle"]).rename_columns(["s"]).replace_schema_metadata(NOTES), table, "s"
    )
    assert result["s"].type.field("c").equals(fields[0], check_metadata=True)
    assert [row["c"] for row in result["s"].to_pylist()] == column.to_pylist()[start:]


LISTS = {
    "list": lambda items: pa.ListArray.from_arrays([0, 1, None, 1, 3], items),
    "large": lambda items: pa.LargeListArray.from_arrays([0, 1, None, 1, 3], items),
    "view": lambda items: pa.ListViewArray.from_arrays([2, 0, 1], [1, 2, 0], items),
    "fixed": lambda items: pa.FixedSizeListArray.from_arrays(items, 1),
    "map": lambda items: pa.MapArray.from_arrays([0, 1, 1, 3], ["a", "b", "c"], items),
}


@pytest.mark.parametrize("inner", ["runs", "sparse union", "ordered"])
@pytest.mark.parametrize("name", LISTS)
def test_a_slice_of_lists_whose_items_hold_objects(name, inner):
    items = pa.StructArray.from_arrays([COLUMNS[inner], ap.from_objects(OBJECTS)], ["c", "obj"])
    table = pa.table({"s": LISTS[name](items)}).slice(1)
    found = ap.unpack(table, keep_pickles=True)["s_pickle"]
    assert (found.type, found.to_pylist()) == (table["s"].type, table["s"].to_pylist())


def test_a_dictionary_of_objects_is_an_object_column():
    column = pa.DictionaryArray.from_arrays([1, 0, 1], ap.from_objects(OBJECTS))
    assert ap.unpack(pa.table({"obj": column}))["obj"].to_pylist() == [[2], [1], [2]]


def test_a_batch_with_rays_tensors():
    arrays = np.arange(8.0).reshape(2, 2, 2)
    batch = pa.table({"t": ArrowTensorArray.from_numpy(arrays), "obj": ap.from_objects([1, 2])})
    result = ap.ray.unpack_batch(batch, ap.infer_plan(batch))
    assert np.array_equal(result["t"].chunk(0).to_numpy_ndarray(), arrays)
    assert [row["obj"] for row in ap.to_pylist(batch)] == [1, 2]
    assert ap.pack(batch.append_column("n", [[1, 2]]), "n")["t"] == batch["t"]
    assert ap.audit(batch).clean


def tagged_as_tensors(parameters):
    tag = {
        "ARROW:extension:name": "ray.data.arrow_tensor_v2",
        "ARROW:extension:metadata": parameters,
    }
    field = pa.field("t", pa.large_list(pa.int64()), metadata=tag)
    return pa.table([[[1, 2]], [0]], pa.schema([field, ("n", pa.int64())]))


def test_pickled_parameters_of_a_tensor_are_read_and_never_run(tmp_path):
    table = ap.unpack(tagged_as_tensors(pickle.dumps((2, 1))))
    assert table["t"].type == pa.fixed_shape_tensor(pa.int64(), [2, 1])

    marker = tmp_path / "marker"
    trap = f"cos\nmkdir\n(V{marker}\ntR.".encode()
    for job in (ap.unpack, ap.to_pylist, lambda table: ap.pack(table, "n")):
        with pytest.raises(ap.Error, match="metadata"):
            job(tagged_as_tensors(trap))
    assert not ap.audit(tagged_as_tensors(trap))
    assert not marker.exists()
