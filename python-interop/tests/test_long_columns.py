"""Columns long enough for most cells to be read by the forms that their first cells have taught."""

import pickle
import random

import pyarrow.parquet as pq
import pytest

from make_shape_fixtures import USUAL
from unpacking import Raw, assert_columns, write_objects


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_each_value_is_pythons_own(cli, tmp_path, protocol):
    rng = random.Random(protocol)
    columns = {name: [make(rng) for _ in range(200)] for name, make in USUAL.items()}
    cells = {
        name: [Raw(pickle.dumps(value, protocol)) for value in values]
        for name, values in columns.items()
    }
    source, out = write_objects(tmp_path / "in.parquet", **cells), tmp_path / "out.parquet"
    cli("unpack", source, out)
    assert_columns(pq.read_table(out).to_pydict(), pq.read_schema(out), columns)
