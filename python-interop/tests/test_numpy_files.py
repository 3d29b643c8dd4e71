"""`.npy`, `.npz` and joblib files give what numpy and joblib load."""

import pickle
import string

import joblib
import numpy as np
import pyarrow as pa
import pytest

import arrow_pickle as ap
from test_pickle_files import FILES, cells, loaded


def assert_same(ours, theirs):
    if isinstance(theirs, np.ndarray) and theirs.dtype.names:
        assert ours.dtype.names == theirs.dtype.names
        for name in theirs.dtype.names:
            assert_same(ours[name], theirs[name])
    elif isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype.newbyteorder("<")) == (
            theirs.shape,
            theirs.dtype.newbyteorder("<"),
        )
        np.testing.assert_array_equal(ours, theirs)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def array_of_rows(path, **options):
    """The array that the rows of a file are the first axis of."""
    column = ap.read_table(path, unpack=False, **options)["obj"].combine_chunks()
    if isinstance(column.type, pa.FixedShapeTensorType):
        elements = column.storage.flatten().to_numpy(zero_copy_only=False)
        return elements.reshape(len(column), *column.type.shape)
    if isinstance(column.type, pa.BaseExtensionType):
        return np.array(loaded(path, **options))
    return column.to_numpy(zero_copy_only=False)


def named(pattern):
    paths = sorted(FILES.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(FILES)))


@named("numpy_*/*.npy")
def test_npy(path):
    array = np.load(path, allow_pickle=True)
    assert_same(ap.load(path), array)
    if array.ndim:
        assert_same(array_of_rows(path), array)
    assert_same(loaded(path, rows="" if array.ndim else None), [array])
    assert ap.audit(path).clean


@named("numpy_*/*.npz")
def test_npz(path):
    with np.load(path, allow_pickle=True) as archive:
        arrays = dict(archive)
    assert_same(ap.load(path), arrays)
    assert_same(loaded(path), [arrays])
    for name in ("matrix", "fortran", "objects"):
        assert_same(array_of_rows(path, rows=name), arrays[name])
    assert ap.audit(path).clean


@named("joblib_*/*")
def test_joblib(path):
    # joblib reads lz4 only with a package that the tests do without.
    model = joblib.load(path.with_stem("zlib") if path.stem == "lz4" else path)
    assert_same(ap.load(path), model)
    assert_same(loaded(path), [model])
    assert_same(array_of_rows(path, rows="fortran"), model["fortran"])
    report = ap.audit(path)
    assert report.clean, report


@pytest.mark.parametrize("save", [np.save, lambda file, value: joblib.dump(value, file)])
@pytest.mark.parametrize(
    "array",
    [
        np.arange(3_000_000, dtype="f4").reshape(-1, 10, 3),
        np.asfortranarray(np.arange(60_000, dtype=">u8").reshape(-1, 3)),
        np.arange(20_000).reshape(-1, 2) % 3 == 0,
        np.arange(4, dtype="f2"),
        np.arange(6).reshape(3, 2) * 1j,
        np.zeros((0, 4)),
        np.zeros((3, 0)),
        np.array([["a", "bc"], ["", "d"]]),
        np.ones(2, [("it's\n", "i2", (2, 2)), ("in", [("λ", "S2")])]),
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)
@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_row_for_each_index_of_the_first_axis(tmp_path, array, save):
    with open(tmp_path / "a", "wb") as file:
        save(file, array)
    assert_same(array_of_rows(tmp_path / "a"), array)


def test_rows_inside_a_dict_that_numpy_saved():
    assert loaded(FILES / "numpy_2" / "one_object.npy", rows="a") == [1, 2]


def test_records_with_objects_keep_their_names(tmp_path):
    np.save(tmp_path / "a.npy", np.array([(1, "x"), (2, None)], [("n", "i4"), ("s", "O")]))
    rows = ap.read_table(tmp_path / "a.npy")["obj"].to_pylist()
    assert rows == [{"n": 1, "s": "x"}, {"n": 2, "s": None}]


def test_arrays_and_dumps_end_to_end_are_a_row_each(tmp_path):
    values = [np.arange(3), np.array([{"a": 1}]), {"w": np.eye(2)}, "NumpyArrayWrapper"]
    with open(tmp_path / "a", "wb") as file:
        np.save(file, values[0])
        np.save(file, values[1])
        joblib.dump(values[2], file)
        pickle.dump(values[3], file)
    assert_same(loaded(tmp_path / "a"), values)


def test_a_list_of_arrays_from_joblib(tmp_path):
    arrays = [np.full(2, n) for n in range(1500)]
    joblib.dump(arrays, tmp_path / "a.joblib")
    assert_same(loaded(tmp_path / "a.joblib"), arrays)


def test_files_of_different_shapes_are_one_column(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 2), "i4"))
    np.save(tmp_path / "b.npy", np.ones((1, 3), "i4"))
    rows = ap.read_table(tmp_path)["obj"].to_pylist()
    assert [row["data"] for row in rows] == [[1, 1], [1, 1, 1]]


def npy(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.mark.parametrize(
    ("descr", "shape", "error", "words"),
    [
        ("'<f8'", (1 << 50,), ap.MalformedError, r"byte \d+: the .npy array is cut short"),
        ("'<f8'", (1 << 50, 1 << 50), ap.MalformedError, "overflows"),
        ("'<f8'", (1 << 50, 0), ap.LimitError, "max_expansion"),
        ("'|V0'", (1 << 50,), ap.LimitError, "max_expansion"),
        ("[('a', " * 5000, (1,), ap.UnsupportedError, "numpy does not write"),
    ],
)
def test_a_header_that_claims_too_much(tmp_path, descr, shape, error, words):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}"
    (tmp_path / "a.npy").write_bytes(npy(header, bytes(0 if 0 in shape or "V" in descr else 8)))
    with pytest.raises(error, match=words):
        cells(tmp_path / "a.npy")


def test_audit_sees_the_objects_between_joblibs_opcodes(tmp_path):
    joblib.dump([np.ones(2), np.array([string.Template("x")])], tmp_path / "a", compress=3)
    assert [finding.name for finding in ap.audit(tmp_path / "a").findings] == ["string.Template"]


def test_audit_refuses_data_that_pickle_would_run(tmp_path):
    opcodes = b"cos\ngetcwd\n)R."
    joblib.dump(np.frombuffer(opcodes, "u1"), tmp_path / "a", protocol=2)
    aligned = (tmp_path / "a").read_bytes()
    # Without an alignment there is no padding, as before joblib 1.2.
    wrapper = aligned[: aligned.index(b"K\x10ub")] + b"Nub"
    (tmp_path / "a").write_bytes(wrapper + opcodes + b".")
    assert joblib.load(tmp_path / "a").tobytes() == opcodes
    assert isinstance(pickle.loads(wrapper + opcodes), str)
    with pytest.raises(ap.MalformedError, match="readers would disagree"):
        ap.audit(tmp_path / "a")
