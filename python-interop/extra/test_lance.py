"""`unpack` takes a Lance dataset.

    pip install pylance
    pytest python-interop/extra/test_lance.py

It runs the package that is built, as by `scripts/test`.
"""

import sys

import lance
import pyarrow as pa

from build_native import SOURCE

sys.path.insert(0, str(SOURCE))

import arrow_pickle as ap  # noqa: E402


def test_a_dataset_and_a_scanner(tmp_path):
    values = [{"n": n, "tags": ("a",) * n} for n in range(4)]
    lance.write_dataset(pa.table({"id": range(4), "obj": ap.from_objects(values)}), tmp_path)
    lance.dataset(tmp_path).delete("id = 1")
    dataset = lance.dataset(tmp_path)
    expected = [{"n": n, "tags": ["a"] * n} for n in (0, 2, 3)]
    assert ap.unpack(dataset)["obj"].to_pylist() == expected
    scanner = dataset.scanner(columns=["obj"], filter="id > 0")
    assert ap.unpack(scanner).to_pydict() == {"obj": expected[1:]}
