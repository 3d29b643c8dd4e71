"""The `manifest` command, and what zarr, xarray and VirtualiZarr read from its references."""

import json
import pickle
import re
import shlex

import numpy as np
import polars
import pyarrow as pa
import pytest
import xarray
import zarr
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from virtualizarr.parsers import KerchunkJSONParser

import arrow_pickle
from arrow_pickle import manifest

TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}
VALUES = np.arange(5 * 2 * 3).reshape(5, 2, 3)


def pickles(values, protocol=5):
    cells = [None if value is None else pickle.dumps(value, protocol) for value in values]
    return pa.array(cells, pa.large_binary())


def write(path, new=pa.ipc.new_file, **columns):
    """Binary columns are tagged as pickled. Batches have two rows."""
    native = (pa.StructArray, pa.ExtensionArray, pa.NumericArray)
    fields = [
        pa.field(name, array.type, metadata=None if isinstance(array, native) else TAG)
        for name, array in columns.items()
    ]
    table = pa.table(list(columns.values()), schema=pa.schema(fields))
    with new(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return path


def with_zarr(references):
    options = {"fo": str(references)}
    return zarr.open_group("reference://", mode="r", zarr_format=2, storage_options=options)


def with_xarray(references):
    return xarray.open_dataset(str(references), engine="kerchunk")


def with_virtualizarr(references):
    registry = ObjectStoreRegistry({"file://": LocalStore()})
    return KerchunkJSONParser()(references.as_uri(), registry)


def assert_all_read(references, name, expected):
    for found in (
        with_zarr(references)[name][...],
        with_xarray(references)[name].values,
        zarr.open_group(with_virtualizarr(references), mode="r")[name][...],
        manifest.read_kerchunk(references)[name].read(),
    ):
        np.testing.assert_array_equal(found, expected)
        assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "references.json"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "rows.arrow"


@pytest.mark.parametrize("protocol", [3, 4, 5])
@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", ">i4", "u1", "?", "<c8", "<M8[ns]", "<U2"])
def test_every_reader_gets_the_values(cli, source, out, dtype, protocol):
    values = VALUES.astype(dtype)
    write(source, id=pa.array(range(5)), x=pickles(values, protocol), text=pickles("abcde"))
    assert "wrote 1 array of 5 chunks" in cli("manifest", source, out).stderr
    assert_all_read(out, "x", values)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize(
    "layout",
    [
        lambda cells: cells.cast(pa.binary()),
        lambda cells: cells.cast(pa.binary_view()),
        lambda cells: cells.dictionary_encode(),
        lambda cells: pa.concat_arrays([pickles([1]), cells]).slice(1),
    ],
)
def test_any_binary_layout_is_found_in_files_and_streams(source, layout, new):
    write(source, new, x=layout(pickles(VALUES)))
    np.testing.assert_array_equal(manifest.open(source)["x"].read(), VALUES)


def test_large_cells_and_scalars(cli, source, out):
    large = np.random.default_rng(0).random((5, 300_000))
    write(source, large=pickles(large, 4), scalar=pickles(large[:, 0]))
    cli("manifest", source, out)
    assert out.stat().st_size < 3000
    assert_all_read(out, "large", large)
    assert_all_read(out, "scalar", large[:, 0])


def test_records_and_a_missing_last_chunk(cli, source, out):
    records = np.array([[(row, 0.5)] for row in range(2)], [("a", "<i2"), ("b", "<f8")])
    cli("manifest", write(source, record=pickles(records), x=pickles([np.ones(1), None])), out)
    np.testing.assert_array_equal(with_xarray(out)["x"], [[1], [np.nan]])
    assert with_zarr(out)["record"][...].tolist() == records.tolist()
    assert manifest.read_kerchunk(out)["record"].read().tolist() == records.tolist()


def test_tensor_columns_and_fields_of_structs(cli, source, out):
    values = VALUES.astype("f4")
    field = pa.field("x", pa.large_binary(), metadata=TAG)
    nulls = pa.array([False, True, False, False, False])
    nested = pa.StructArray.from_arrays([pickles(values)], fields=[field], mask=nulls)
    write(source, t=pa.FixedShapeTensorArray.from_numpy_ndarray(values), s=nested)
    cli("manifest", source, out)
    assert_all_read(out, "t", values)
    values[1] = np.nan
    assert_all_read(out, "s.x", values)


def test_a_file_of_polars_without_the_tag(cli, source, out):
    polars.DataFrame({"x": pickles(VALUES).to_pylist()}).write_ipc(source)
    assert "--pickled x" in cli("manifest", source, out, check=False).stderr
    cli("manifest", source, out, "--pickled", "x")
    assert_all_read(out, "x", VALUES)


def test_a_directory_is_one_array_and_paths_are_absolute(cli, tmp_path, out):
    (tmp_path / "data").mkdir()
    values = VALUES.astype("f8")
    write(tmp_path / "data/part-10.arrow", x=pickles(values[3:]))
    write(tmp_path / "data/part-9.arrow", other=pa.array([1]))
    write(tmp_path / "data/part-3.arrow", x=pickles([]))
    write(tmp_path / "data/part-2.arrow", x=pickles(values[:2]))
    cli("manifest", "../data", out, cwd=tmp_path / "data")
    values[2] = np.nan
    assert_all_read(out, "x", values)
    assert with_xarray(out)["x"].dims == ("row", "x_dim_1", "x_dim_2")


def test_odd_names_stay_text(cli, tmp_path, out):
    source = write(tmp_path / 'a "b" é{{x}}[1].arrow', **{'../a\\"é': pickles(VALUES)})
    cli("manifest", source, out)
    np.testing.assert_array_equal(with_xarray(out)['..%2Fa%5C"é'], VALUES)


def test_missing_integers_need_a_fill_value_that_masks_nothing_else(cli, source, out):
    cells = [pickle.dumps(VALUES[0]), None, pickle.dumps(None)]
    write(source, x=pa.array(cells, pa.large_binary()), whole=pickles(-VALUES[:3]))
    refused = cli("manifest", source, out, check=False)
    assert refused.returncode == 2 and "--fill-value" in refused.stderr and not out.exists()
    cli("manifest", source, out, "--fill-value", "-1")
    assert with_zarr(out)["x"][:, 0, 0].tolist() == [0, -1, -1]
    np.testing.assert_array_equal(with_xarray(out)["x"][:, 0, 0], [0, np.nan, np.nan])
    np.testing.assert_array_equal(with_xarray(out)["whole"], -VALUES[:3])


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [(">f4", None), ("c8", None), ("M8[s]", None), ("f8", -np.inf), (">i2", -2), ("?", True)]
    + [("u8", 2**64 - 1), ("U2", "é"), ("S2", b"a")],
)
def test_zarr_fills_missing_chunks_as_we_do(out, dtype, fill):
    array = manifest.ManifestArray(dtype, 3, 2, [np.ones(2, dtype).tobytes(), None])
    array = array if fill is None else array.with_fill_value(fill)
    manifest.write_kerchunk({"x": array}, out)
    np.testing.assert_array_equal(with_zarr(out)["x"][...], array.read())
    assert np.isnan(array.read()[2]) if fill is None else array.read()[2] == fill


def test_fortran_order_is_exported_transposed_on_request(cli, source, out):
    write(source, x=pickles(map(np.asfortranarray, VALUES)))
    assert "--stored-order" in cli("manifest", source, out, check=False).stderr
    cli("manifest", source, out, "--stored-order")
    assert_all_read(out, "x", VALUES.transpose(0, 2, 1))
    stored = with_zarr(out)["x"]
    np.testing.assert_array_equal(stored[...].transpose(stored.attrs["transpose_axes"]), VALUES)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        (pickle.dumps(VALUES[0, :1]), "shape [1, 3] after int64 of shape [2, 3]"),
        (pickle.dumps(VALUES[0].astype(">i8")), "cannot be ragged or mixed"),
        (pickle.dumps(VALUES[0], 2), "protocol 3 or later"),
        (pickle.dumps(VALUES[0].astype(object)), "dtype of fixed width"),
        (pickle.dumps(np.ma.masked_less(VALUES[0], 1)), "filled"),
        (pickle.dumps({"a": 1}), "expected an array or a tensor, found {'a': 1}"),
        (pickle.dumps(VALUES[0])[:-9], "byte"),
    ],
    ids=range(7),
)
def test_a_bad_cell_is_named_or_left_out(cli, source, out, cell, words):
    write(source, x=pa.concat_arrays([pickles(VALUES[:3]), pa.array([cell], pa.large_binary())]))
    refused = cli("manifest", source, out, check=False)
    assert refused.returncode == 2 and not out.exists()
    assert f'{source}: column "x", row 3' in refused.stderr and words in refused.stderr
    assert "1 bad cell" in cli("manifest", source, out, "--on-error=null", "--fill-value=9").stderr
    assert with_zarr(out)["x"][:, 0, 0].tolist() == [0, 6, 12, 9]
    with pytest.warns(UserWarning, match="row 3"):
        assert manifest.open(source, on_error="null")["x"].chunk((3, 0, 0)) is None


def test_the_advice_for_compressed_files_works(cli, tmp_path, source, out):
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    write(source, lambda *args: pa.ipc.new_file(*args, options=options), x=pickles(VALUES))
    with pytest.raises(arrow_pickle.UnsupportedError, match="convert PATH OUT.arrow"):
        manifest.open(source)
    cli("convert", source, tmp_path / "plain.arrow")
    cli("manifest", tmp_path / "plain.arrow", out, "--column", "x")
    assert_all_read(out, "x", VALUES)


def test_the_same_weight_of_several_checkpoints_is_stacked(cli, corpus, out):
    steps = corpus.parent / "manifest"
    expected = np.arange(6, dtype="f4").reshape(2, 3) * np.float32([[[1]], [[2]]])
    cli("manifest", steps / "step-*.pt", out)
    assert_all_read(out, "weight", expected)
    scale = with_xarray(out)["scale"]
    assert scale.attrs["true_dtype"] == "bfloat16"
    assert (scale.values.astype("u4") << 16).view("f4").tolist() == [[0.5, 1], [0.5, 2]]

    weights = [manifest.open(steps / f"step-{step}.pt")["weight"] for step in (1, 2)]
    manifest.write_kerchunk({"w": np.stack(weights, axis=-1)}, out, overwrite=True)
    assert_all_read(out, "w", np.stack(expected, axis=-1))


def test_tensors_of_rank_zero_and_without_elements(cli, corpus, out):
    cli("manifest", corpus.parent / "manifest/views.pt", out, "--on-error", "null")
    dataset = with_xarray(out)
    assert (dataset["a%2Fb"].item(), dataset["empty"].shape) == (7, (0, 3))
    assert dataset["row"].values.tolist() == [3, 4, 5]


def test_zarr_reads_the_committed_references(corpus, monkeypatch):
    monkeypatch.chdir(corpus.parents[2])
    group = with_zarr("tests/data/manifest/references.json")
    assert group["tensors"][...].tolist() == [[0, 0], [1, -1], [2, -2]]
    assert group["inline"][...].tolist() == [1, 2, 3]
    np.testing.assert_array_equal(group["frames"][:, 0, 0], [0, np.nan, 20])


def test_what_virtualizarr_writes_is_read(cli, source, out):
    values = VALUES.astype("f4")
    cli("manifest", write(source, x=pickles(values)), out)
    virtual = with_virtualizarr(out).to_virtual_dataset(loadable_variables=[])
    theirs = xarray.concat([virtual, virtual], "row").vz.to_kerchunk(format="dict")
    assert theirs != json.loads(out.read_text())
    found = manifest.from_kerchunk(theirs)["x"].read()
    np.testing.assert_array_equal(found, np.concatenate([values, values]))


def test_arrays_inside_dicts_are_found_once_unpacked(cli, tmp_path, source, out):
    write(source, obj=pickles({"image": value, "vector": value[0]} for value in VALUES))
    assert "unpack PATH OUT.arrow" in cli("manifest", source, out, check=False).stderr
    cli("unpack", source, tmp_path / "native.arrow")
    cli("manifest", tmp_path / "native.arrow", out)
    assert_all_read(out, "obj.image", VALUES)
    assert_all_read(out, "obj.vector", VALUES[:, 0])


def test_the_example_in_the_manual_runs(cli, corpus, tmp_path, monkeypatch):
    root = corpus.parents[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (root / "docs/manifest.md").read_text(), re.S))
    (tmp_path / "tests").symlink_to(root / "tests")
    monkeypatch.chdir(tmp_path)
    cli(*shlex.split(blocks["sh"])[1:])
    exec(blocks["python"], {})
    assert with_zarr("bias.json")["bias"].shape == (2, 2)
