"""Compares every tensor of a real model with torch, bit for bit.

Needs torch and transformers, and downloads microsoft/resnet-50 (100 MB) from huggingface.co.
"""

import json
import subprocess
from pathlib import Path

import pytest
import torch
import transformers

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def example():
    command = ["cargo", "build", "--example", "checkpoint_tensors"]
    output = subprocess.check_output([*command, "--message-format=json"], cwd=ROOT)
    paths = [json.loads(line).get("executable") for line in output.splitlines()]
    return next(path for path in paths if path)


@pytest.fixture(scope="module")
def model():
    return transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")


@pytest.mark.parametrize("layout", ["zip", "legacy"])
@pytest.mark.parametrize("saved", ["state_dict", "module", "nested"])
def test_every_tensor_is_as_torch_has_it(example, model, tmp_path, layout, saved):
    expected = model.state_dict()
    value = model if saved == "module" else expected
    if saved == "nested":
        # Convolution weights in this memory format are not in C order.
        weights = {
            name: tensor.to(torch.bfloat16, memory_format=torch.channels_last)
            for name, tensor in expected.items()
            if tensor.ndim == 4
        }
        value = {"epoch": 3, "model": weights}
        expected = {f"model.{name}": tensor for name, tensor in weights.items()}
    path, packed = tmp_path / "model.pt", tmp_path / "packed.bin"
    torch.save(value, path, _use_new_zipfile_serialization=layout == "zip")

    listed = map(json.loads, subprocess.check_output([example, path, packed]).splitlines())

    assert len(expected) > 50
    assert [(row["name"], row["dtype"], row["shape"]) for row in listed] == [
        (name, str(tensor.dtype), list(tensor.shape)) for name, tensor in expected.items()
    ]
    with packed.open("rb") as file:
        for name, tensor in expected.items():
            bits = tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
            assert file.read(len(bits)) == bits, name
        assert file.read() == b""
    path.unlink()
    packed.unlink()
