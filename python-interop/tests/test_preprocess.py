"""The pixels of `preprocess` against Pillow and numpy, bit for bit, and the command as a whole."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

FIXTURES = Path(__file__).parents[2] / "tests" / "data" / "vision"
TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object"}
DEFAULTS = {
    "size": {"height": 224, "width": 224},
    "resample": 3,
    "rescale_factor": 1 / 255,
    "image_mean": 0.5,
    "image_std": 0.5,
}
SMALL = {"size": {"height": 24, "width": 40}}


def noise(mode, width=37, height=29):
    data = np.random.default_rng([width, height]).bytes(width * height * 4)
    return Image.frombytes(mode, (width, height), data)


def table_of(images, prompts=None, protocol=5):
    cells = [None if image is None else pickle.dumps(image, protocol) for image in images]
    schema = pa.schema([pa.field("image", pa.large_binary(), metadata=TAG), ("prompt", pa.utf8())])
    return pa.table([cells, prompts or ["caption en"] * len(images)], schema=schema)


def with_pillow(image, horizontal_first=False, **settings):
    settings = DEFAULTS | settings
    image = pickle.loads(pickle.dumps(image))
    if "A" in image.getbands() or image.info.get("transparency") is not None:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = image.convert("RGB")
    width, height = settings["size"]["width"], settings["size"]["height"]
    if horizontal_first:
        image = image.resize((width, image.height), settings["resample"])
    levels = np.asarray(image.resize((width, height), settings["resample"]))
    scaled = (levels.astype(np.float64) * settings["rescale_factor"]).astype(np.float32)
    mean, std = (np.float32(settings[key]) for key in ["image_mean", "image_std"])
    return ((scaled - mean) / std).transpose(2, 0, 1)


@pytest.fixture
def preprocess(cli, tmp_path):
    """Runs the command on a table or a path, with a model that has these image settings."""
    model = shutil.copytree(FIXTURES / "model", tmp_path / "model")

    def run(source, *flags, out="out.arrow", check=True, **settings):
        settings = {"image_seq_length": 4} | settings
        (model / "preprocessor_config.json").write_text(json.dumps(settings))
        if isinstance(source, pa.Table):
            pq.write_table(source, tmp_path / "in.parquet")
            source = tmp_path / "in.parquet"
        columns = ["--images", "image", "--prompts", "prompt"]
        command = ["preprocess", source, tmp_path / out, *columns, "--model", model, "--overwrite"]
        return cli(*command, *flags, check=check)

    return run


@pytest.fixture
def pixels(preprocess, tmp_path):
    def run(table, *flags, **settings):
        preprocess(table, *flags, **settings)
        made = pa.ipc.open_file(tmp_path / "out.arrow").read_all()
        return made["pixel_values"].combine_chunks().to_numpy_ndarray()

    return run


@pytest.fixture
def check(pixels):
    def run(images, **settings):
        made = pixels(table_of(images), **settings)
        for image, row in zip(images, made, strict=True):
            expected = with_pillow(image, **settings)
            np.testing.assert_array_equal(row, expected, f"{image} {image.info}", strict=True)

    return run


@pytest.fixture
def refusal(preprocess, tmp_path):
    def run(table, *flags, **settings):
        done = preprocess(table, *flags, check=False, **settings)
        assert done.returncode == 2
        assert not (tmp_path / "out.arrow").exists()
        return done.stderr

    return run


def test_the_defaults_are_those_of_the_224_pixel_model(check):
    check([noise("RGB", *size) for size in [(256, 256), (640, 480), (300, 400), (224, 224)]])


@pytest.mark.parametrize("resample", range(5))
def test_resample_is_honoured_at_every_size(check, resample):
    sizes = [(1, 1), (1, 300), (300, 1), (40, 24), (40, 90), (90, 24), (2, 2500), (1100, 9)]
    # Around where Pillow changes the order of its passes.
    sizes += [(50, 43), (50, 44), (50, 45), (30, 24), (30, 25)]
    sizes += np.random.default_rng(resample).integers(1, 130, (60, 2)).tolist()
    images = [noise("RGB", *size) for size in sizes] + [noise("1", 55, 33)]
    check(images, resample=resample, **SMALL)


def test_height_and_width_are_not_swapped(check):
    check([noise("RGB")], size={"height": 5, "width": 9})
    check([noise("RGB")], size={"height": 9, "width": 5})


def test_std_is_not_the_mean(check):
    every_level = Image.linear_gradient("L").resize((1, 256))
    settings = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    check([every_level], size={"height": 256, "width": 1}, **settings)
    check([every_level], size={"height": 256, "width": 1}, rescale_factor=1 / 127.5, image_std=2)


def test_steps_can_be_turned_off(pixels, refusal):
    image, off = noise("RGB", 40, 24), {"do_rescale": False, "do_normalize": False}
    assert "do_resize is false" in refusal(table_of([image]), do_resize=False)
    made = pixels(table_of([image]), do_resize=False, **off, **SMALL)
    np.testing.assert_array_equal(made[0], np.asarray(image).transpose(2, 0, 1))


def test_horizontal_first_is_the_order_of_older_pillows(pixels):
    tall = noise("RGB", 45, 200)
    made = pixels(table_of([tall]), "--horizontal-first", **SMALL)[0]
    np.testing.assert_array_equal(made, with_pillow(tall, horizontal_first=True, **SMALL))
    assert not np.array_equal(made, with_pillow(tall, **SMALL))


def test_every_mode_is_converted_to_rgb(check):
    def variant(mode, entries=0, **info):
        image = noise(mode)
        if entries:
            image.putpalette(np.random.default_rng(0).bytes(3 * entries))
        image.info |= info
        return image

    images = [noise(mode) for mode in ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"]]
    images += [variant(mode, entries) for mode in ["P", "PA"] for entries in [7, 256]]
    clear = [None, 0, 5, 200, b"", bytes(range(0, 250, 9)), bytes(range(256))]
    images += [variant("P", entries, transparency=t) for entries in [7, 256] for t in clear]
    images += [variant("1", transparency=level) for level in [0, 1, 255]]
    level, colour = noise("L").getpixel((3, 3)), noise("RGB").getpixel((3, 3))
    images += [variant("L", transparency=level), variant("RGB", transparency=colour)]
    images += [variant(mode, transparency=level) for mode in ["LA", "PA", "RGBA", "CMYK"]]
    check(images, **SMALL)


def test_every_level_under_every_alpha_and_every_black(check):
    level, other = np.indices((256, 256), np.uint8)
    data = np.dstack([level, level, level, other]).tobytes()
    images = [Image.frombytes(mode, (256, 256), data) for mode in ["RGBA", "CMYK"]]
    check(images, size={"height": 256, "width": 256})


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_arrays_in_any_layout_equal_their_images(pixels, protocol):
    pairs = []
    for image in map(noise, ["L", "RGB", "RGBA"]):
        last = np.atleast_3d(image)
        first = last.transpose(2, 0, 1)
        arrays = [np.asarray(image), last, np.asfortranarray(last), first, first.copy()]
        pairs += [(value, with_pillow(image, **SMALL)) for value in [image, *arrays]]
    values, expected = zip(*pairs, strict=True)
    np.testing.assert_array_equal(pixels(table_of(values, protocol=protocol), **SMALL), expected)


def test_tensor_columns_hold_images_too(pixels):
    from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

    same, ragged = [noise("RGB"), noise("RGB").rotate(180)], [noise("RGB"), noise("L", 8, 50)]
    for images, column in [
        (same, pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack(same))),
        (same, ArrowTensorArray.from_numpy(np.stack(same))),
        (ragged, ArrowVariableShapedTensorArray.from_numpy(list(map(np.atleast_3d, ragged)))),
    ]:
        made = pixels(pa.table({"image": column, "prompt": ["a", "b"]}), **SMALL)
        np.testing.assert_array_equal(made, [with_pillow(image, **SMALL) for image in images])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (noise("F"), "mode F"),
        (noise("I;16"), "mode I;16"),
        (noise("YCbCr"), "mode YCbCr"),
        (Image.new("RGB", (0, 5)), "the image is empty"),
        (np.zeros((5, 5, 3), np.float32), "found float32"),
        (np.zeros((2, 5, 5, 3), np.uint8), "is not one image"),
        (np.ma.masked_equal(np.eye(5, dtype=np.uint8), 1), "without a mask"),
        ([noise("RGB"), noise("RGB")], "expected one Pillow image"),
        ("cat.jpg", "found 'cat.jpg'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_named(refusal, value, cause):
    message = refusal(table_of([noise("RGB"), value]), **SMALL)
    assert 'in.parquet: column "image", row 1: ' in message
    assert cause in message


def test_a_sliver_cannot_take_all_memory(refusal):
    sliver = Image.new("1", (1, 2_000_000))
    assert "--max-expansion" in refusal(table_of([sliver]), "--horizontal-first")


def test_pyarrow_reads_the_nulls_of_missing_and_bad_cells(preprocess, tmp_path):
    image = noise("RGB")
    table = table_of([None, image, 7, image], ["a", None, "b", "<image><image>"])
    done = preprocess(table, "--on-error", "null", out="out.parquet", **SMALL)
    made = pq.read_table(tmp_path / "out.parquet")
    assert "2 bad cells became null" in done.stderr
    assert made["pixel_values"].is_null().to_pylist() == [True, False, True, False]
    assert made["input_ids"].is_null().to_pylist() == [False, True, False, True]
    np.testing.assert_array_equal(made["pixel_values"][3].to_numpy(), with_pillow(image, **SMALL))


def test_a_directory_is_mirrored_and_padded_as_one_table(preprocess, tmp_path):
    photos = pq.read_table(FIXTURES / "photos.parquet")
    for index, part in enumerate([photos[:2], photos[:0], photos[2:]]):
        (tmp_path / f"in/part={index}").mkdir(parents=True)
        pq.write_table(part, tmp_path / f"in/part={index}/0.parquet")
    settings = json.loads((FIXTURES / "model/preprocessor_config.json").read_text())
    preprocess(tmp_path / "in", "--suffixes", "answer", out="out", **settings)

    made, expected = pq.read_table(tmp_path / "out"), pq.read_table(FIXTURES / "expected.parquet")
    text = ["input_ids", "attention_mask", "token_type_ids", "labels"]
    assert made.column_names == ["name", "pixel_values", *text, "part"]
    assert made["name"] == photos["name"]
    assert made["pixel_values"].type == pa.fixed_shape_tensor(pa.float32(), [3, 10, 14])
    assert made["pixel_values"].to_pylist() == expected["pixel_values"].to_pylist()
    for name in text:
        assert made[name].to_pylist() == expected[f"suffixes {name}"].to_pylist()


def test_errors_count_rows_in_the_file_though_batches_are_split(refusal):
    table = table_of([Image.new("L", (1, 1))] * 70 + [7])
    assert 'column "image", row 70: ' in refusal(table, resample=0)


def test_no_rows_give_no_rows(preprocess, tmp_path):
    preprocess(table_of([]), out="out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").shape == (0, 3)


def test_an_untagged_column_needs_pickled(pixels, refusal):
    table = table_of([noise("RGB")])
    untagged = pa.table(table.columns, table.column_names)
    assert "--pickled image" in refusal(untagged)
    made = pixels(untagged, "--pickled", "image", **SMALL)
    np.testing.assert_array_equal(made[0], with_pillow(noise("RGB"), **SMALL))
