"""What a safe load cannot rebuild is written back as it was, or the write is refused."""

import collections
import copy
import functools
import os
import pickle
import uuid

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest

import arrow_pickle as ap


class Grid(np.ndarray):
    pass


def written_back(value, **options):
    column = ap.from_objects([ap.loads(cloudpickle.dumps(value))], **options)
    return pickle.loads(column.storage[0].as_py())


def changed_in_place(cell):
    column = ap.PickledObjectType().wrap_array(pa.array([cell], pa.large_binary()))
    frame = pa.table({"obj": column}).to_pandas()
    frame["obj"][0]["changed"] = True
    return frame


@pytest.mark.parametrize("factory", [None, list, os.getcwd, functools.partial(int, "7")])
def test_a_default_factory_is_written_back(factory):
    found = written_back(collections.defaultdict(factory, a=1), trusted=True)
    assert found == {"a": 1}
    assert repr(found.default_factory) == repr(factory)


def test_a_factory_is_never_called_and_is_written_only_if_allowed():
    loaded = ap.loads(pickle.dumps(collections.defaultdict(os.getpid)))
    with pytest.raises(KeyError, match="getpid"):
        loaded["missing"]
    with pytest.raises(ap.UnsupportedError, match="getpid.*allowlist"):
        ap.from_objects([copy.deepcopy(loaded)])


def test_a_factory_that_has_no_name_is_refused():
    frame = changed_in_place(cloudpickle.dumps({"f": collections.defaultdict(lambda: 1)}))
    with pytest.raises(ap.UnsupportedError, match=r"row 0, at f\.default_factory"):
        frame.to_parquet()


def test_attributes_that_were_not_safe_to_set_are_written_back():
    value = collections.OrderedDict(a=1)
    vars(value).update({"plain": 1, "keys": 2, "__array__": 3, "_arrow_pickle_hidden": 4})
    assert list(ap.loads(pickle.dumps(value)).keys()) == ["a"]
    assert vars(written_back(value)) == vars(value)


@pytest.mark.parametrize("safety", uuid.SafeUUID)
def test_a_uuid_keeps_its_safety(safety):
    assert written_back(uuid.UUID(int=1, is_safe=safety)).is_safe is safety


def test_a_stand_in_for_a_key_is_refused():
    with pytest.raises(ap.UnsupportedError):
        written_back({(lambda: 1): 1, (lambda: 2): 2}, trusted=True)


INCOMPLETE = {
    "Grid": np.zeros(2).view(Grid),
    "metadata": np.zeros(2, np.dtype("f4", metadata={"unit": "m"})),
    "metadata of": np.zeros(2, [("a", np.dtype("M8[s]", metadata={"zone": "UTC"}), 2)]),
    "titles": np.zeros(2, [(("Title", "a"), "i4")]),
    "class of its data": np.ma.array(np.zeros(2).view(Grid)),
    "fill value": np.ma.array([1, "a"], object, fill_value=0.5),
}


@pytest.mark.parametrize("part", INCOMPLETE)
def test_an_array_that_was_not_loaded_whole_is_refused(part):
    cell = pickle.dumps({"a": INCOMPLETE[part]})
    with pytest.raises(ap.UnsupportedError, match=f"row 0, at a: .*without .*{part}"):
        changed_in_place(cell).to_parquet()
    loaded = ap.loads(cell)["a"]
    with pytest.raises(ap.UnsupportedError, match=part):
        ap.from_objects([loaded], trusted=True)
    assert ap.from_objects([loaded.copy()])[0].as_py().tobytes() == loaded.tobytes()


@pytest.mark.parametrize(
    "array",
    [
        np.zeros(2, [("a", "M8[s]", 2), ("b", [("c", "i1")])]),
        np.ma.array([1, "a"], object, mask=[0, 1], fill_value="z"),
        np.ma.array([1, 2], mask=[0, 1], fill_value=7),
        np.ma.array([1, 2]),
    ],
)
def test_an_array_that_was_loaded_whole_is_written_back(array):
    assert repr(written_back(array)) == repr(pickle.loads(pickle.dumps(array)))


def test_a_change_in_place_does_not_make_an_array_of_a_tensor(corpus):
    column = ap.read_table(corpus / "ray" / "torch_tensors", unpack=False)["obj"]
    # These opcodes put the value in a dict, under the key "a".
    frame = changed_in_place(b"}Va\n" + column[0].value.as_py()[:-1] + b"s.")
    for changed in (frame, pickle.loads(pickle.dumps(frame))):
        with pytest.raises(ap.UnsupportedError, match="row 0.*torch.Tensor"):
            changed.to_parquet()
    frame.at[0, "obj"] = dict(frame["obj"][0])
    assert pa.array(frame["obj"]).to_pylist()[0]["changed"]
