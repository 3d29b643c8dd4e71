"""torch loads the tensors that `pack --restore` writes.

    pip install torch
    pytest python-interop/extra/test_restored_tensors.py

It runs the package that is built, as by `scripts/test`.
"""

import pickle
import sys

import pyarrow as pa
import pytest
import torch

from build_native import SOURCE

sys.path.insert(0, str(SOURCE))

import arrow_pickle as ap  # noqa: E402


@pytest.mark.parametrize("shapes", [[(), ()], [(3,), (3,)], [(2, 3), (1, 0)]])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "uint8", "bool", "complex64"])
def test_tensors_come_back(dtype, shapes):
    tensors = [(torch.rand(shape) * 9).to(getattr(torch, dtype)) for shape in shapes]
    back = ap.pack(ap.unpack(pa.table({"obj": ap.from_objects(tensors)})), restore=True)
    cells = back["obj"].combine_chunks().storage.to_pylist()
    for found, tensor in zip(map(pickle.loads, cells), tensors, strict=True):
        assert (type(found), found.dtype) == (torch.Tensor, tensor.dtype)
        assert torch.equal(found, tensor)
