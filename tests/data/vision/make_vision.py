"""Rebuilds this folder: a tiny model, images and prompts, and what transformers makes of them.

Needs transformers, tokenizers and Pillow 13.
"""

import io
import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import transformers
from PIL import Image

HERE = Path(__file__).parent

# Not square, and no two of these numbers equal, so that a mix-up shows.
IMAGE_SETTINGS = {
    "image_processor_type": "SiglipImageProcessor",
    "image_seq_length": 6,
    "size": {"height": 10, "width": 14},
    "resample": 2,
    "rescale_factor": 1 / 255,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}
WORDS = ["caption", "▁en", "answer", "detect", "▁cat", "▁the", "▁is", "▁what", "\n\n"]
TEXTS = [
    ("caption en", "a cat"),
    ("detect cat", "<loc0012><loc0345><loc0678><loc1023> cat"),
    ("segment the cat", "<seg000><seg127>"),
    ("", ""),
    ("answer en what is the café's 猫?\n", "🐈"),
]


def gemma_like_tokenizer() -> Any:
    """Gemma's class, with bytes to fall back on and just enough merges to spell WORDS."""
    merges = {(word[:end], word[end]): None for word in WORDS for end in range(1, len(word))}
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    # As in PaliGemma, some of the extra tokens are in the vocabulary without being added tokens.
    tokens += ["<loc0012>", "<seg127>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [*"\n▁abcdefghijklmnopqrstuvwxyz", *map("".join, merges)]
    vocab = {token: index for index, token in enumerate(tokens)}
    return transformers.GemmaTokenizer(vocab=vocab, merges=list(merges))


def images() -> dict[str, Any]:
    rng = np.random.default_rng(0)

    def noise(mode: str, width: int, height: int) -> Image.Image:
        return Image.frombytes(mode, (width, height), rng.bytes(width * height * 4))

    def opened(image: Image.Image, kind: str, **options: Any) -> Image.Image:
        file = io.BytesIO()
        image.save(file, kind, **options)
        return Image.open(file)

    modes = ["RGB", "RGBA", "L", "LA", "1", "CMYK"]
    return {mode: noise(mode, 19, 13) for mode in modes} | {
        "tall": noise("RGB", 17, 60),
        "small": noise("RGB", 3, 2),
        "same size": noise("RGB", 14, 10),
        "jpeg": opened(noise("RGB", 24, 16), "JPEG"),
        "png with a clear index": opened(noise("RGB", 20, 12).quantize(9), "PNG", transparency=2),
        "array": rng.integers(0, 256, (12, 21, 3), np.uint8),
        "channels first": rng.integers(0, 256, (4, 12, 21), np.uint8),
    }


def main() -> None:
    model = HERE / "model"
    gemma_like_tokenizer().save_pretrained(model)
    tokenizer_json = model / "tokenizer.json"
    compact = json.dumps(json.loads(tokenizer_json.read_bytes()), separators=(",", ":"))
    tokenizer_json.write_text(compact + "\n")
    (model / "preprocessor_config.json").write_text(json.dumps(IMAGE_SETTINGS, indent=2) + "\n")

    named = images()
    prompts, answers = zip(*(TEXTS[row % len(TEXTS)] for row in range(len(named))), strict=True)
    tag = {"ARROW:extension:name": "ray.data.arrow_pickled_object"}
    image = pa.field("image", pa.large_binary(), metadata=tag)
    text = pa.string()
    schema = pa.schema([("name", text), image, ("prompt", text), ("answer", text)])
    cells = [pickle.dumps(image, 5) for image in named.values()]
    photos = pa.table([list(named), cells, prompts, answers], schema=schema)
    pq.write_table(photos, HERE / "photos.parquet")

    processor = transformers.PaliGemmaProcessor(
        transformers.SiglipImageProcessorPil.from_pretrained(model),
        transformers.AutoTokenizer.from_pretrained(model),
    )
    inputs = {"images": list(named.values()), "text": list(prompts)}
    cases: dict[str, dict[str, Any]] = {
        "longest": {"padding": "longest"},
        "none": {"padding": False},
        "suffixes": {"padding": "longest", "suffix": list(answers)},
        "right": {"padding": "max_length", "max_length": 48, "padding_side": "right"},
        "truncated": {"padding": "max_length", "max_length": 12, "truncation": True},
    }
    expected = {"pixel_values": [row.ravel() for row in processor(**inputs)["pixel_values"]]}
    for case, options in cases.items():
        outputs = processor(**inputs, **options)
        names = ["input_ids", "attention_mask"]
        names += ["token_type_ids", "labels"] if "suffix" in options else []
        expected |= {f"{case} {name}": outputs[name] for name in names}
    pq.write_table(pa.table(expected), HERE / "expected.parquet", compression="zstd")


if __name__ == "__main__":
    main()
