"""Writes the sources in tests/data/manifest. Needs torch. Run it from anywhere, without arguments.

references.json is left alone: it stands for the files that earlier versions have written.
"""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

OUT = Path(__file__).parents[2] / "tests/data/manifest"
TAG = {"ARROW:extension:name": "ray.data.arrow_pickled_object", "ARROW:extension:metadata": ""}


def main() -> None:
    OUT.mkdir(exist_ok=True)
    weight = torch.arange(6.0).reshape(2, 3)
    for step in (1, 2):
        state = {
            "weight": weight * step,
            "bias": torch.tensor([1.0, -1.0]) * step,
            "scale": torch.tensor([0.5, step], dtype=torch.bfloat16),
        }
        torch.save(state, OUT / f"step-{step}.pt")
    views = {
        "row": weight[1],
        "transposed": weight.T,
        "channels_last": torch.arange(24.0)
        .reshape(1, 2, 3, 4)
        .to(memory_format=torch.channels_last),
        "a/b": torch.tensor(7),
        "empty": torch.zeros(0, 3),
        "gaps": weight[:, ::2],
        "repeated": torch.ones(1).expand(3),
        "conjugated": torch.tensor([1 + 2j]).conj(),
    }
    torch.save(views, OUT / "views.pt")

    frames = [(np.arange(6).reshape(2, 3) + 10 * row).astype(">f4") for row in range(3)]
    rows: dict[str, list[object]] = {
        "frames": [frames[0], None, frames[2]],
        "fortran": [np.asfortranarray(frame.astype("<i2")) for frame in frames],
        "tensors": [torch.tensor([row, -row]) for row in range(3)],
        "labels": ["a", "b", "c"],
    }
    schema = pa.schema(pa.field(name, pa.large_binary(), metadata=TAG) for name in rows)
    cells = [
        [None if v is None else pickle.dumps(v, 5) for v in values] for values in rows.values()
    ]
    with pa.ipc.new_file(OUT / "rows.arrow", schema) as writer:
        writer.write_table(pa.table(cells, schema=schema), max_chunksize=2)


if __name__ == "__main__":
    main()
