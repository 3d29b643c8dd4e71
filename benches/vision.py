"""Times pickled images to PaliGemma's `pixel_values`, on one thread.

    python python-interop/tools/build_native.py --release --features vision
    PYTHONPATH=python-interop/python python benches/vision.py

Every rival starts from the same cells in memory and ends with one float32 array for a batch.
arrow-pickle also tokenizes a prompt for each image; the others do not. A figure is the least CPU
time of several rounds. The rows for transformers need torchvision, and are left out without it.
"""

import argparse
import functools
import importlib.util
import json
import os
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from arrow_pickle.vision import Processor

TOKENIZER = Path(__file__).parents[1] / "tests" / "data" / "vision" / "model"
TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object"}
SIZES = [(256, 256), (640, 480)]
OURS = "arrow-pickle"

Rival = Callable[[], Any]


def with_pillow(cells: list[bytes]) -> Any:
    """The steps that give the same bits."""
    rows = []
    for cell in cells:
        image = pickle.loads(cell).convert("RGB").resize((224, 224), Image.Resampling.BICUBIC)
        scaled = (np.asarray(image) * (1 / 255)).astype(np.float32)
        rows.append(((scaled - 0.5) / 0.5).transpose(2, 0, 1))
    return np.stack(rows)


def with_pillow_in_place(cells: list[bytes]) -> Any:
    """Quicker, with no temporary arrays, but rounded differently."""
    batch = np.empty((len(cells), 3, 224, 224), np.float32)
    for cell, row in zip(cells, batch, strict=True):
        image = pickle.loads(cell).resize((224, 224), Image.Resampling.BICUBIC)
        row[:] = np.asarray(image).transpose(2, 0, 1)
        row *= 2 / 255
        row -= 1
    return batch


def with_transformers(cells: list[bytes]) -> dict[str, Rival]:
    if not all(map(importlib.util.find_spec, ["torchvision", "transformers"])):
        return {}
    os.environ["OMP_NUM_THREADS"] = "1"
    import torch
    import transformers

    torch.set_num_threads(1)

    def rival(processor: Any) -> Rival:
        def run() -> Any:
            images = list(map(pickle.loads, cells))
            return processor(images, return_tensors="pt")["pixel_values"].numpy()

        return run

    return {
        "transformers, Pillow": rival(transformers.SiglipImageProcessorPil()),
        "transformers, torchvision": rival(transformers.SiglipImageProcessor()),
    }


def with_arrow_pickle(cells: list[bytes]) -> Rival:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(shutil.copytree(TOKENIZER, Path(folder, "model")))
        (model / "preprocessor_config.json").write_text(json.dumps({"image_seq_length": 256}))
        processor = Processor(model, images="image", prompts="prompt")
    schema = pa.schema([pa.field("image", pa.large_binary(), metadata=TAG), ("prompt", pa.utf8())])
    table = pa.table([cells, ["caption en"] * len(cells)], schema=schema)
    return lambda: processor.process(table)["pixel_values"].chunk(0).to_numpy_ndarray()


def main() -> None:
    parser = argparse.ArgumentParser(description="Times pickled images to pixel_values.")
    parser.add_argument("--batch", type=int, default=32, help="images in a batch")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    print(f"| Image | Method | ms per image | {OURS} is faster by |\n|---|---|---|---|")
    for width, height in SIZES:
        pixels = rng.integers(0, 256, (args.batch, height, width, 3), np.uint8)
        cells = [pickle.dumps(Image.fromarray(image), 5) for image in pixels]
        rivals: dict[str, Rival] = {
            OURS: with_arrow_pickle(cells),
            "pickle.loads, Pillow, numpy": functools.partial(with_pillow, cells),
            "the same in place, not exact": functools.partial(with_pillow_in_place, cells),
            **with_transformers(cells),
        }
        best = dict.fromkeys(rivals, float("inf"))
        for name, rival in rivals.items():
            # torchvision can be two levels off.
            np.testing.assert_allclose(rival(), rivals[OURS](), atol=0.02, err_msg=name)
        for _ in range(args.rounds):
            for name, rival in rivals.items():
                start = time.process_time()
                rival()
                best[name] = min(best[name], time.process_time() - start)
        for name, seconds in best.items():
            each, ratio = 1000 * seconds / args.batch, seconds / best[OURS]
            print(f"| {width}x{height} | {name} | {each:.2f} | {ratio:.1f}x |")


if __name__ == "__main__":
    main()
