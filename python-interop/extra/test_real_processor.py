"""Compares `preprocess` with transformers' PaliGemmaProcessor, bit for bit.

Needs torch and transformers, and downloads openai-community/gpt2's tokenizer from huggingface.co.
PaliGemma's own tokenizer is behind a licence agreement; the small one here has its class.
"""

import io
import json
import os
import pickle
import random
import shutil
import subprocess
from pathlib import Path

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import ExifTags, Image

ROOT = Path(__file__).parents[2]
SMALL_MODEL = ROOT / "tests" / "data" / "vision" / "model"
TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object"}
PIECES = [
    *["caption", " en", "detect", " the cat", " ", "  ", "\n", "\r\n", "\t", "?", "'s", "1234"],
    *["café", "猫", "🐈", "\0", "<", ">", "<loc0000>", "<loc0012>", "<loc1023>", "<loc1024>"],
    *["<seg000>", "<seg127>", "<seg128>", "<bos>", "<eos>", "<pad>", "<|endoftext|>", "<imag"],
]


@pytest.fixture(scope="module")
def command():
    features = os.environ.get("ARROW_PICKLE_FEATURES", "vision")
    build = ["cargo", "build", "--features", features, "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=ROOT).splitlines())
    return next(filter(None, (message.get("executable") for message in messages)))


@pytest.fixture(params=["gemma", "gpt2"])
def tokenizer(request):
    if request.param == "gemma":
        return transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)
    return transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", pad_token="[PAD]")


def processor_of(tokenizer, **settings):
    settings = {"image_seq_length": 256, "size": {"height": 6, "width": 4}} | settings
    image_processor = transformers.SiglipImageProcessorPil(**settings)
    return transformers.PaliGemmaProcessor(image_processor, tokenizer)


def texts(seed, count=200):
    rng = random.Random(seed)
    return ["".join(rng.choices(PIECES, k=rng.randrange(12))) for _ in range(count)]


def noise(mode, width, height):
    rng = np.random.default_rng([width, height])
    image = Image.frombytes(mode, (width, height), rng.bytes(width * height * 4))
    if mode in ("P", "PA"):
        image.putpalette(rng.bytes(600))
    return image


@pytest.fixture
def compare(command, tmp_path):
    """Runs both, ours on the folder that the processor saves unless another is given."""

    def run(processor, prompts, *flags, images=None, model=None, **options):
        images = images or [noise("RGB", 5, 5)] * len(prompts)
        if model is None:
            processor.save_pretrained(model := tmp_path / "saved")
        columns = {"prompt": prompts} | (
            {"suffix": options["suffix"]} if "suffix" in options else {}
        )
        cells = pa.array(map(pickle.dumps, images), pa.large_binary())
        table = pa.table(columns).append_column(pa.field("image", cells.type, metadata=TAG), cells)
        source, out = tmp_path / "in.parquet", tmp_path / "out.arrow"
        pq.write_table(table, source)
        flags += ("--suffixes", "suffix") if "suffix" in options else ()
        names = ["--images", "image", "--prompts", "prompt", "--model", model]
        subprocess.run(
            [command, "preprocess", source, out, "--overwrite", *names, *flags], check=True
        )

        made = pa.ipc.open_file(out).read_all()
        expected = processor(images=images, text=prompts, **{"padding": "longest"} | options)
        pixels = made["pixel_values"].combine_chunks().to_numpy_ndarray()
        np.testing.assert_array_equal(pixels, np.stack(expected["pixel_values"]), strict=True)
        assert made.num_columns == (5 if "suffix" in options else 3)
        for name in made.column_names[1:]:
            assert made[name].to_pylist() == list(map(list, expected[name])), name

    return run


@pytest.mark.parametrize("resample", range(5))
@pytest.mark.parametrize("size", [(224, 224), (96, 160)])
def test_pixels(compare, resample, size):
    images = [noise("RGB", *size) for size in [(256, 256), (640, 480), (300, 400), (20, 2500)]]
    images += [noise(mode, 131, 97) for mode in ["1", "L", "LA", "P", "PA", "RGBA", "CMYK"]]
    for mode, clear in [("P", 3), ("P", bytes(range(99))), ("L", 9), ("1", 0), ("RGB", (0, 0, 0))]:
        images.append(noise(mode, 60, 50))
        images[-1].paste(0, (0, 0, 20, 20))
        images[-1].info["transparency"] = clear
    for mode in ["L", "RGB", "RGBA"]:
        last = np.atleast_3d(noise(mode, 70, 300))
        images += [last, last.transpose(2, 0, 1)]
    images.append(np.asarray(noise("RGB", 50, 3)))
    processor = processor_of(
        transformers.AutoTokenizer.from_pretrained(SMALL_MODEL),
        size=dict(zip(["height", "width"], size, strict=True)),
        resample=resample,
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    )
    compare(processor, ["caption en"] * len(images), images=images)


def test_torch_tensors_and_a_photo_that_says_it_is_turned(compare):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    noise("RGB", 40, 20).save(file := io.BytesIO(), "JPEG", exif=exif)
    tensor = torch.tensor(np.asarray(noise("RGB", 30, 20)))
    images = [Image.open(file), tensor, tensor.permute(2, 0, 1)]
    processor = processor_of(transformers.AutoTokenizer.from_pretrained(SMALL_MODEL))
    compare(processor, ["caption en"] * len(images), images=images)


def test_padding(compare, tokenizer):
    processor = processor_of(tokenizer)
    compare(processor, texts(0))
    compare(processor, texts(1), "--padding", "none", padding=False)
    for side in ["left", "right"]:
        flags = ["--padding", "max-length", "--max-length", "400", "--padding-side", side]
        compare(
            processor, texts(2), *flags, padding="max_length", max_length=400, padding_side=side
        )


def test_suffixes(compare, tokenizer):
    compare(processor_of(tokenizer), texts(3), suffix=texts(4))


def test_truncation(compare, tokenizer):
    processor = processor_of(tokenizer)
    for most in [256, 270]:
        flags = ["--truncate", "--max-length", str(most)]
        compare(processor, texts(5), *flags, truncation=True, max_length=most)
    options = {"suffix": texts(6), "truncation": "only_second", "max_length": 270}
    compare(processor, ["caption en"] * 200, *flags, **options)


def test_prompts_with_their_own_image_token(compare, tokenizer):
    prompts = [f"{a}<image>{b}" for a, b in zip(texts(7), texts(8), strict=True)]
    compare(processor_of(tokenizer), prompts)


def test_a_folder_whose_tokenizer_lacks_the_extra_tokens(compare, tokenizer, tmp_path):
    tokenizer.save_pretrained(model := tmp_path / "model")
    processor = processor_of(tokenizer)
    processor.image_processor.save_pretrained(model)
    compare(processor, texts(9), model=model, suffix=texts(10))


def test_gpt2_as_it_is_published_with_tokens_from_the_caller(compare, tmp_path):
    end, name = "<|endoftext|>", "openai-community/gpt2"
    processor = processor_of(transformers.AutoTokenizer.from_pretrained(name, pad_token=end))
    processor.image_processor.save_pretrained(model := tmp_path / "model")
    for file in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(huggingface_hub.hf_hub_download(name, file), model)
    flags = ["--bos-token", end, "--eos-token", end, "--pad-token", end]
    compare(processor, texts(11), *flags, model=model, suffix=texts(12))
