"""Safe loading gives what CPython gives, and runs nothing that a pickle names."""

import array
import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import ipaddress
import pathlib
import pickle
import sys
import types
import uuid
import zoneinfo

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytz
from hypothesis import given
from hypothesis import strategies as st

import arrow_pickle as ap
import corpus_models
from describe import describe

MODELS = [
    cls
    for cls in vars(corpus_models).values()
    if isinstance(cls, type) and cls.__module__ == "corpus_models"
]


def cells(path):
    """The object column of a file of the corpus, as bytes by row id."""
    found = {}
    for file in path.glob("*.parquet"):
        table = pq.read_table(file)
        column = table["obj"].combine_chunks()
        pickles = getattr(column, "storage", column).to_pylist()
        found.update(zip(table["id"].to_pylist(), pickles, strict=True))
    return [found[key] for key in sorted(found)]


def expected(path):
    lines = (path / "expected.txt").read_text("utf-8").splitlines()
    return [line.partition("\tobj=")[2] for line in lines]


@pytest.mark.parametrize(
    "case",
    ["builtins_mixed", "dict_keys", "references", "large_cells"]
    + [
        prefix + name
        for prefix in ("", "ray2_40_", "ray2_51_")
        for name in ("datetimes", "numpy_arrays", "numpy_scalars")
    ]
    + ["classes_module", "classes_main", "ray2_51_classes_module", "ray2_51_classes_main"],
)
def test_corpus_loads_as_it_was_written(corpus, case):
    path = corpus / "ray" / case
    loaded = ap.to_pylist(pa.array(cells(path)), classes=MODELS)
    wanted = [line.replace("__main__.", "corpus_models.") for line in expected(path)]
    assert [describe(value) for value in loaded] == wanted


@pytest.mark.parametrize("prefix", ["", "ray2_51_"])
def test_images_have_the_pixels_and_palettes_that_pillow_loads(corpus, prefix):
    def parts(image):
        return image.mode, image.size, image.tobytes(), image.getpalette(), image.info

    for cell in cells(corpus / "ray" / f"{prefix}pil_images"):
        assert parts(ap.loads(cell)) == parts(pickle.loads(cell))


def test_torch_tensors_become_arrays(corpus):
    path = corpus / "ray" / "torch_tensors"
    rows = ap.to_pylist(pa.array(cells(path)))
    for row, line in zip(rows, expected(path), strict=True):
        assert line.endswith(f" {row['tensor'].tolist()})}}")
    dtypes = {row["name"]: row["tensor"].dtype for row in rows}
    assert (dtypes["bfloat16"], dtypes["float16"], dtypes["uint16"]) == ("f4", "f2", "u2")


def test_every_cell_of_the_corpus_loads(corpus):
    loaded = 0
    for name in ("stdlib", "pandas_objects", "scipy_sparse", "exceptions", "callables", "map_main"):
        for file in (corpus / "ray").glob(f"*{name}/*.parquet"):
            table = pq.read_table(file)
            assert len(ap.to_pylist(table["obj"])) == table.num_rows
            loaded += table.num_rows
    assert loaded > 200


PARIS = zoneinfo.ZoneInfo("Europe/Paris")
RECORDS = np.array([(1, [2.0, 3.0], "ab")], [("a", ">i2"), ("b", "f4", (2,)), ("c", "U2")])
VALUES = [
    *(
        2**64,
        -(2**200),
        1 + 2j,
        "\udc80",
        "x" * 300,
        b"\x00",
        bytearray(b"a"),
        ...,
        int,
        type(None),
    ),
    *(frozenset({1}), {(1, "a"): {2}}, range(1, 9, 2), slice(None, 3), array.array("d", [0.5])),
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(list, a=[1]),
    collections.Counter("banana"),
    collections.deque([1, 2], maxlen=3),
    *(collections.UserDict(a=1), collections.UserList([1]), collections.UserString("a")),
    types.SimpleNamespace(a=[1]),
    *(decimal.Decimal("-1.50"), fractions.Fraction(2**80, 3), uuid.UUID(int=2**127 + 1)),
    *(pathlib.Path("a/b"), pathlib.PurePosixPath("/a"), pathlib.PureWindowsPath("C:/a")),
    *(ipaddress.ip_address("::1"), ipaddress.ip_network("10.0.0.0/8")),
    *(dt.date(1, 1, 1), dt.time(1, 2, 3, 4, dt.UTC), dt.timedelta(-1, 2, 3), PARIS, dt.UTC),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "X")),
    *(
        pd.Timestamp(10**18 + 1, tz=PARIS),
        pd.Timestamp("2020-01-01"),
        pd.Timedelta(5),
        pd.NaT,
        pd.NA,
    ),
    *(ValueError("bad", 1), FileNotFoundError(2, "gone", "a.txt")),
    *(np.float16(0.5), np.datetime64("2020-01"), np.str_("é"), np.dtype(">i4"), np.float32),
    *(RECORDS, RECORDS[0], np.array([(1, "x")], [("n", "i1"), ("o", "O")])),
    *(np.arange(6, dtype=">i4").reshape(2, 3).T, np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2)),
    np.arange(24, dtype=">u2").reshape(2, 3, 4).transpose(1, 0, 2),
    *(np.zeros((0, 3)), np.array(5), np.array([[None, [1]]], object), np.array(["a", "bc"], "T")),
    *(np.ma.array([1, 2], mask=[0, 1], fill_value=7), np.rec.array([(1,)], [("a", "i4")]).a),
]


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_value_loads_as_in_cpython(value, protocol):
    cell = pickle.dumps(value, protocol)
    loaded, wanted = ap.loads(cell), pickle.loads(cell)
    assert type(loaded) is type(wanted)
    if isinstance(wanted, np.ndarray) and wanted.dtype != value.dtype:
        wanted = value  # numpy itself loses the byte order in old protocols.
    assert repr(loaded) == repr(wanted)


def test_pytz_keeps_its_instant():
    eastern = pytz.timezone("US/Eastern")
    ambiguous = dt.datetime(2020, 11, 1, 1, 30)
    moments = [eastern.localize(ambiguous, is_dst=dst) for dst in (True, False)]
    for moment in [*moments, ambiguous.replace(tzinfo=eastern)]:
        assert ap.loads(pickle.dumps(moment)).isoformat() == moment.isoformat()


KEYS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.text()
    | st.binary()
    | st.floats(allow_nan=False),
    lambda keys: st.tuples(keys, keys) | st.frozensets(keys),
    max_leaves=4,
)
TREES = st.recursive(
    KEYS | st.datetimes() | st.decimals(allow_nan=False) | st.sets(KEYS, max_size=3),
    lambda trees: st.lists(trees) | st.dictionaries(KEYS, trees) | st.tuples(trees),
    max_leaves=10,
)


@given(st.lists(TREES, max_size=4))
def test_any_tree_of_builtins_loads_equal(values):
    assert ap.from_objects(values).to_pylist() == values


def test_strings_that_share_a_slot_of_the_cache_stay_apart():
    values = [text for n in range(5000) for text in (str(n), f"{n}\0", "é" * (n % 20))]
    assert ap.from_objects(values).to_pylist() == values


def test_sharing_and_cycles_are_kept_within_a_cell_only():
    inner = []
    ring = (inner, np.zeros(2))
    inner += [ring, ring, collections.deque([inner]), collections.OrderedDict(me=inner)]
    first, second = ap.from_objects([ring, ring]).to_pylist()
    assert first[0][0] is first[0][1] is first
    assert first[0][2][0] is first[0][3]["me"] is first[0]
    assert first[1] is not second[1]
    assert first[1].flags.writeable


@dataclasses.dataclass
class Trap:
    """Would leave a file if it were really loaded."""

    marker: str

    def __reduce__(self):
        return open, (self.marker, "x")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_only_trusted_runs_what_a_pickle_names(tmp_path):
    marker = tmp_path / "marker"
    column = ap.from_objects([Trap(str(marker))])
    record = ap.Record(f"{open.__module__}.open", {"__args__": (str(marker), "x")})
    nested = pa.ListArray.from_arrays([0, 1], column)
    assert column.to_pylist() == column.tolist() == column.to_pylist(classes=[Trap]) == [record]
    assert column[0].as_py() == column.to_numpy()[0] == column.to_pandas()[0] == record
    assert nested.to_pylist() == ap.to_pylist(nested) == [[record]]
    assert pa.table({"a": column}).to_pylist() == [{"a": record}]
    with pytest.raises(ap.InvalidArgumentError):
        column.to_pylist(trusted="no")
    assert not marker.exists()

    column.to_pylist(trusted=True)[0].close()
    assert marker.exists()


def test_a_module_that_a_pickle_names_is_not_imported():
    assert ap.loads(b"ccolorsys\nrgb_to_hsv\n.") == ap.Global("colorsys.rgb_to_hsv")
    assert ap.loads(b"ctabnanny\ncheck\n)R.") == ap.Record("tabnanny.check", {})
    assert "tabnanny" not in sys.modules


def test_a_memoryview_loads_as_bytes():
    cell = cloudpickle.dumps([memoryview(b"ab")])
    assert ap.loads(cell) == pickle.loads(cell) == [b"ab"]


def test_a_file_cannot_answer_a_protocol():
    value = types.SimpleNamespace(__array_interface__={"version": 3})
    ordered = collections.OrderedDict()
    vars(ordered).update(__array_interface__={"version": 3}, _metadata=1)
    record, loaded = ap.loads(pickle.dumps((value, ordered)))
    assert record.attributes == vars(value)
    assert not hasattr(record, "__array_interface__")
    assert loaded._metadata == 1
    assert not hasattr(loaded, "__array_interface__")


def test_other_instances_are_records():
    class Shade(enum.Enum):
        DARK = 1

    token = corpus_models.Token(3, "a")
    record, member, function = ap.loads(cloudpickle.dumps([token, Shade.DARK, len]))
    assert (record.class_name, record.attributes) == ("corpus_models.Token", vars(token))
    assert record.text == "a"
    assert repr(record) == "Token(index=3, text='a')"
    assert member.attributes == {"name": "DARK", "value": 1}
    assert function == ap.Global("builtins.len")
    assert pickle.loads(pickle.dumps(record)) == record
    assert ap.from_objects([record, function], trusted=True).to_pylist() == [record, function]


def test_equal_records_stay_apart_in_a_set():
    nodes = {corpus_models.Node("a"), corpus_models.Node("a")}
    assert len(ap.loads(pickle.dumps(nodes))) == 2


class Keywords:
    def __new__(cls, *, size):
        made = super().__new__(cls)
        made.given = size
        return made

    def __getnewargs_ex__(self):
        return (), {"size": 7}

    def __getstate__(self):
        return None


def test_classes_are_rebuilt_with_keywords_and_in_cycles():
    assert ap.loads(pickle.dumps(Keywords(size=1)), classes=[Keywords]).given == 7
    root = corpus_models.Node("root")
    corpus_models.Node("leaf", root)
    for protocol in (0, 5):
        loaded = ap.loads(pickle.dumps(root, protocol), classes=[corpus_models.Node])
        assert describe(loaded) == describe(root)


def test_classes_can_be_local_or_renamed():
    @dataclasses.dataclass
    class Local:
        index: int
        text: str

    assert ap.from_objects([Local(1, "a")]).to_pylist(classes=[Local]) == [Local(1, "a")]
    cell = pickle.dumps(corpus_models.Token(2, "b"))
    assert ap.loads(cell, classes={"corpus_models.Token": Local}) == Local(2, "b")
    with pytest.raises(ap.InvalidArgumentError, match="not a class"):
        ap.loads(cell, classes=[len])


def test_classes_reach_into_nested_columns():
    tokens = [corpus_models.Token(n, "a") for n in range(3)]
    column = ap.from_objects(tokens)
    table = pa.table(
        {
            "list": pa.ListArray.from_arrays([0, 1, 1, 3], column),
            "struct": pa.StructArray.from_arrays(
                [column], ["t"], mask=pa.array([False, False, True])
            ),
            "raw": [b"a", b"b", b"c"],
        }
    )
    assert ap.to_pylist(table.slice(1), classes=[corpus_models.Token]) == [
        {"list": [], "struct": {"t": tokens[1]}, "raw": b"b"},
        {"list": tokens[1:], "struct": None, "raw": b"c"},
    ]


def test_a_bad_cell_is_an_error_with_its_place_or_a_counted_null():
    column = pa.chunked_array([[b"K\x01."], [None, b"K\x01", b"}]K\x01s."]], pa.large_binary())
    table = pa.table({"obj": ap.PickledObjectType().wrap_array(column)})
    with pytest.raises(ap.MalformedError, match='column "obj", row 2') as caught:
        ap.to_pylist(table)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.file, copy.column, copy.row, copy.offset) == (None, "obj", 2, 2)
    with pytest.raises(ap.MismatchError, match="row 0: .*unhashable"):
        ap.to_pylist(column[3:])
    with pytest.warns(ap.BadCellWarning, match="2 bad cells") as warned:
        assert ap.to_pylist(column, on_error="null") == [1, None, None, None]
    assert warned[0].message.first.row == 2


def test_a_bad_cell_in_a_list_is_reported_at_the_row_of_the_list():
    cells = pa.array([b"K\x01.", b"N.", b"N.", b"K"], pa.large_binary())
    lists = pa.ListArray.from_arrays([0, 1, 4], ap.PickledObjectType().wrap_array(cells))
    with pytest.raises(ap.MalformedError, match='^column "a", row 1[,:] '):
        ap.to_pylist(pa.table({"a": lists}))
    with pytest.warns(ap.BadCellWarning, match="1 bad cell"):
        assert ap.to_pylist(lists, on_error="null") == [[1], None]


def test_checkpoints_load_without_torch(corpus):
    for name in ("state_dict", "shared_storage", "dtypes"):
        path = corpus / "torch" / f"{name}.pt"
        loaded, flat = ap.load_checkpoint(path), ap.load_tensors(path)
        lines = path.with_suffix(".expected.txt").read_text().splitlines()
        assert len(loaded) == len(flat) == len(lines)
        for (key, value), line in zip(loaded.items(), lines, strict=True):
            assert key in line
            assert line.endswith(f" {value.tolist()})")
            assert np.array_equal(flat[key], value)


def test_a_whole_module_is_a_record_with_named_tensors(corpus):
    module = ap.load_checkpoint(corpus / "torch" / "whole_module.pt")
    assert module.class_name == "torch.nn.modules.container.Sequential"
    weights = ap.load_tensors(corpus / "torch" / "whole_module.pt")
    assert np.array_equal(module._modules["0"]._parameters["weight"], weights["0.weight"])


def test_a_damaged_or_absent_checkpoint_is_an_error(corpus, tmp_path):
    good = corpus / "torch" / "shared_storage.pt"
    data, start = bytearray(good.read_bytes()), np.arange(4, dtype="f4").tobytes()
    data[data.index(start)] ^= 1
    (tmp_path / "bad.pt").write_bytes(data)
    for load in (ap.load_checkpoint, ap.load_tensors):
        with pytest.raises(ap.MalformedError, match="CRC") as caught:
            load(tmp_path / "bad.pt")
        assert caught.value.file == str(tmp_path / "bad.pt")
        with pytest.raises(FileNotFoundError, match="absent.pt"):
            load(tmp_path / "absent.pt")


def test_trees_load_alike_with_and_without_their_shortcut():
    shared = [1]
    rows = [{f"k{i % 20}": i, "a": [{"b": None}, "é"], "c": {}} for i in range(60)]
    rows += [{"a": 1, "b": 2}, {"b": 3, "a": 4}, {str(i): i for i in range(70)}, [shared, shared]]
    pickles = [pickle.dumps(row, 5) for row in rows] + [b"}(\x8c\x01aK\x01\x8c\x01aK\x02u."]
    # Inside a tuple, a tree goes the plain way.
    wrapped = [cell[:-1] + b"\x85." for cell in pickles]
    short, plain = (ap.to_pylist(pa.array(column)) for column in (pickles, wrapped))
    assert repr(short) == repr([row for (row,) in plain]) == repr(list(map(pickle.loads, pickles)))
    assert short[-2][0] is short[-2][1] and short[0]["c"] is not short[20]["c"]
