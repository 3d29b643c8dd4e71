"""`classes=` rebuilds what `pickle` would, or fails."""

import builtins
import dataclasses
import pickle

import pandas as pd
import pydantic
import pytest

import arrow_pickle as ap

CALLS = []


def set_metres(target, state):
    target.metres = state["centimetres"] / 100


def not_a_setter(target, state):
    CALLS.append(state)


class Length:
    def __init__(self, metres=None):
        if metres is not None:
            self.metres = metres

    def __reduce__(self):
        return Length, (), {"centimetres": self.metres * 100}, None, None, set_metres


class Width(Length):
    @staticmethod
    def restore(target, state):
        target.metres = -state

    def __reduce__(self):
        return Width, (), -self.metres, None, None, self.restore


class Bag:
    def __init__(self, *items):
        self.items = list(items)

    def append(self, item):
        self.items.append(item)

    def __reduce__(self):
        return Bag, (), None, iter(self.items)


class Ledger(Bag):
    def __setitem__(self, key, value):
        self.items.append((key, value))

    def __reduce__(self):
        return Ledger, (), {"closed": True}, iter([1, 2]), iter([("a", 3)])


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("value", [Length(2.5), Width(3), Bag(1, 2), Bag(1), Ledger()], ids=type)
def test_rebuilds_as_pickle_does(value, protocol):
    cell = pickle.dumps(value, protocol)
    loaded = ap.loads(cell, classes=[type(value)])
    assert type(loaded) is type(value) and vars(loaded) == vars(pickle.loads(cell))


def test_a_pickle_cannot_choose_the_setter():
    cell = pickle.dumps(Length(1), 2).replace(b"set_metres", b"not_a_setter")
    with pytest.raises(ap.MismatchError, match="not_a_setter"):
        ap.loads(cell, classes=[Length])
    assert not CALLS


class Frame(pd.DataFrame):
    pass


@pytest.mark.parametrize(
    "value", [pd.DataFrame({"a": [1]}), pd.Series([1]), Frame({"a": [1]})], ids=type
)
def test_a_class_is_not_built_on_records_of_its_own_internals(value):
    with pytest.raises(ap.MismatchError, match=r"needs a real pandas\."):
        ap.loads(pickle.dumps(value), classes=[type(value)])


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    inner: object


class Model(pydantic.BaseModel):
    inner: object


@pytest.mark.parametrize("cls", [Frozen, Model])
def test_a_field_may_be_a_record(cls):
    loaded = ap.loads(pickle.dumps(cls(inner=Bag(1))), classes=[cls])
    assert type(loaded) is cls and loaded.inner.attributes == {"__items__": [1]}


@pytest.mark.parametrize("name", ["SystemExit", "KeyboardInterrupt", "GeneratorExit"])
def test_every_builtin_exception_loads(name):
    error = getattr(builtins, name)(3)
    loaded = ap.loads(pickle.dumps(error))
    assert (type(loaded), loaded.args) == (type(error), error.args)
