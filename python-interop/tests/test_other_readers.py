"""`--images png` and `--plain`. `extra/test_datasets_and_spark.py` opens them in those readers."""

import datetime as dt
import io
import json
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from PIL import Image

import arrow_pickle as ap
from same_objects import assert_same, loads
from unpacking import MAIN, object_table, write_objects

MODES = ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]


def noise(mode):
    return Image.effect_noise((11, 5), 80).convert(mode)


def test_png_files_hold_the_same_images_and_come_back(cli, tmp_path):
    images = [*map(noise, MODES), None]
    source, out = write_objects(tmp_path / "in.parquet", obj=images), tmp_path / "out.parquet"
    cli("unpack", source, out, "--images", "png", "--strict")
    table = pq.read_table(out)
    assert table["obj"].type == pa.struct({"bytes": pa.binary(), "path": pa.string()})
    features = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"obj": {"_type": "Image"}}
    files = [
        row and Image.open(io.BytesIO(row["bytes"])).copy() for row in table["obj"].to_pylist()
    ]
    assert_same(files, images)
    assert_same(loads(ap.pack(table, restore=True)["obj"]), images)


def test_features_keep_the_order_of_their_fields():
    # datasets ignores a feature whose fields are in another order than its column's.
    value = {"_type": "Value", "dtype": "int64"}
    features = {"native": {"z": value, "a": value}, "obj": {"_type": "Value", "dtype": "binary"}}
    table = object_table(obj=[{"z": noise("L"), "a": 1}])
    table = table.append_column("native", pa.array([{"z": 1, "a": 2}]))
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    schema = ap.unpack(table.replace_schema_metadata(metadata), images="png").schema
    found = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    assert [list(found[name]) for name in ("native", "obj")] == [["z", "a"]] * 2


@pytest.mark.filterwarnings("ignore::arrow_pickle.LossWarning")
@pytest.mark.parametrize(("mode", "transparency"), [("P", 3), ("L", 7), ("RGB", (1, 2, 3))])
def test_png_keeps_transparency(mode, transparency):
    image = noise(mode)
    image.info["transparency"] = transparency
    [row] = ap.unpack(object_table(obj=[image]), images="png")["obj"].to_pylist()
    assert Image.open(io.BytesIO(row["bytes"])).info["transparency"] == transparency


def test_a_palette_that_png_must_lengthen_is_reported():
    image, reports = Image.new("P", (2, 2), 5), []
    image.putpalette(range(6))
    ap.unpack(object_table(obj=[image]), images="png", on_report=reports.append)
    assert [(loss.path, loss.values) for loss in reports[0].losses] == [("obj", 1)]


@pytest.mark.parametrize("mode", ["F", "I", "CMYK"])
def test_a_mode_that_png_lacks_is_an_error(mode):
    with pytest.raises(ap.UnsupportedError, match=f"row 1.*its mode is {mode}"):
        ap.unpack(object_table(obj=[noise("L"), noise(mode)]), images="png")


def is_plain(kind):
    if pa.types.is_list(kind) or pa.types.is_struct(kind):
        return all(is_plain(kind.field(index).type) for index in range(kind.num_fields))
    is_special = isinstance(kind, pa.BaseExtensionType | pa.DictionaryType)
    return not (is_special or pa.types.is_nested(kind) or pa.types.is_null(kind))


def test_plain_output_has_only_primitives_lists_and_structs(cli, tmp_path):
    row = {
        "never": None,
        "id": uuid.UUID(int=1),
        "color": MAIN.Color.RED,
        "counts": {1: 2},
        "tensor": np.arange(4, dtype="f2").reshape(2, 2),
        "time": dt.time(1, 2),
    }
    native = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))
    source, out = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(object_table(obj=[row]).append_column("native", native), source)
    assert "native: type not kept" in cli("unpack", source, out, "--plain").stderr
    table = pq.read_table(out)
    assert all(map(is_plain, table.schema.types))
    assert table["obj"].type.field("never").type == pa.string()
    expected = {"id": str(row["id"]), "color": "RED", "counts": [{"key": 1, "value": 2}]}
    expected |= {"never": None, "tensor": row["tensor"].tolist(), "time": "01:02:00"}
    assert table.to_pylist() == [{"obj": expected, "native": [{"key": "a", "value": 1}]}]


def test_geometries_have_the_footer_of_geoparquet(cli, tmp_path):
    shapes = [shapely.Point(1, 2), shapely.box(0, 0, 1, 1)]
    source, out = write_objects(tmp_path / "in.parquet", g=shapes), tmp_path / "out.parquet"
    cli("unpack", source, out)
    geo = json.loads(pq.read_metadata(out).metadata[b"geo"])
    assert (geo["primary_column"], geo["columns"]["g"]["encoding"]) == ("g", "WKB")
    assert list(shapely.from_wkb(pq.read_table(out)["g"].to_pylist())) == shapes
    cli("pack", out, tmp_path / "back.parquet", "--restore", "--trusted")
    assert b"geo" not in pq.read_metadata(tmp_path / "back.parquet").metadata
