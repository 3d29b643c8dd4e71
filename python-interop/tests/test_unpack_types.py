"""What each Python type unpacks to, and that every engine reads the same values."""

import fractions
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

from unpacking import ENGINES, assert_columns, assert_every_engine_reads, write_objects
from unpacking_cases import CASES, column


@pytest.fixture(scope="module")
def files(cli, tmp_path_factory):
    """Gives a file that has the case as its column `obj`."""
    folder = tmp_path_factory.mktemp("types")

    def unpacked(name):
        out = folder / f"{name}.out.parquet"
        if not out.exists():
            cli("unpack", write_objects(folder / f"{name}.parquet", obj=column(name)), out)
        return out

    return unpacked


def outline(kind):
    """A type without the names of list items, which Parquet changes."""
    if isinstance(kind, pa.FixedShapeTensorType):
        return "tensor", outline(kind.value_type), kind.shape
    if pa.types.is_struct(kind):
        return [(field.name, outline(field.type)) for field in kind]
    if pa.types.is_map(kind):
        return "map", outline(kind.key_type), outline(kind.item_type)
    if pa.types.is_nested(kind):
        return kind.id, outline(kind.value_type), getattr(kind, "list_size", None)
    return str(kind)


@pytest.mark.parametrize("name", CASES)
def test_arrow_type(files, name):
    assert outline(pq.read_schema(files(name)).field("obj").type) == outline(CASES[name][1])


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_engine_reads_the_values(files, name, engine):
    path = files(name)
    assert_columns(ENGINES[engine](path), pq.read_schema(path), {"obj": column(name)})


KEYS = st.sampled_from(["a", "A", "b", "c", "", "0", "__class__"])
LEAVES = [
    st.booleans(),
    st.integers(),
    st.floats(),
    st.integers(-9, 9) | st.floats(width=32),
    st.text(max_size=3),
    st.binary(max_size=3),
    st.decimals(-1000, 1000, places=3),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
    st.fractions(),
    st.complex_numbers(),
]


def containers(kinds):
    """Strategies of strategies, so that the rows of a column mostly agree."""
    return st.one_of(
        kinds.map(lambda kind: st.lists(kind, max_size=3)),
        kinds.map(lambda kind: st.none() | kind),
        kinds.map(lambda kind: st.dictionaries(KEYS, kind, max_size=3)),
        kinds.map(lambda kind: st.dictionaries(st.integers(0, 5), kind, max_size=3)),
        st.lists(kinds, max_size=3).map(lambda items: st.tuples(*items)),
        st.dictionaries(KEYS, kinds, max_size=3).map(
            lambda fields: st.fixed_dictionaries({}, optional=fields)
        ),
        st.tuples(kinds, kinds).map(st.one_of),
    )


KINDS = st.recursive(st.sampled_from(LEAVES), containers, max_leaves=6)
COLUMNS = KINDS.flatmap(lambda kind: st.lists(kind, min_size=4, max_size=4))


@settings(max_examples=40, phases=[Phase.generate])  # A failure names its one value.
@given(st.lists(COLUMNS, min_size=4, max_size=4))
def test_any_values_come_out_equal(cli, tmp_path_factory, columns):
    folder = tmp_path_factory.mktemp("any")
    columns = {f"c{index}": values for index, values in enumerate(columns)}
    cli("unpack", write_objects(folder / "in.parquet", **columns), folder / "out.parquet")
    assert_every_engine_reads(folder / "out.parquet", **columns)


def test_a_path_goes_into_a_fraction_and_an_image(cli, tmp_path):
    value = {"f": fractions.Fraction(-2, 3), "i": Image.new("RGB", (2, 1), (7, 8, 9))}
    source = write_objects(tmp_path / "in.parquet", obj=[value])
    query = "select obj.f.numerator n, obj.i.mode m, pickle_get_int(obj, 'i', 'pixels', 0, 1, 2) b"
    done = cli("sql", f"{query} from t", "--table", f"t={source}", "--format", "jsonl")
    blue = value["i"].getpixel((1, 0))[2]
    assert json.loads(done.stdout) == {"n": value["f"].numerator, "m": value["i"].mode, "b": blue}
