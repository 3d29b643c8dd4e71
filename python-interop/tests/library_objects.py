"""What the tests of libraries' objects share: strict comparison, and the pickles of old versions."""

import functools
import json
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import scipy.sparse as sp
import shapely

FIXTURES = Path(__file__).parents[2] / "tests" / "data" / "libraries"


@functools.cache
def fixture(name):
    return json.loads(lzma.decompress((FIXTURES / f"{name}.json.xz").read_bytes()))


def assert_same(found, expected):
    """As strictly as each library can tell."""
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        strict = {"check_index_type": True, "check_column_type": True, "check_exact": True}
        pd.testing.assert_frame_equal(found, expected, **strict)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_index_type=True, check_exact=True)
    elif isinstance(expected, pd.Index):
        pd.testing.assert_index_equal(found, expected, exact=True)
        assert getattr(found, "freq", None) == getattr(expected, "freq", None)
    elif isinstance(expected, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(found, expected, check_exact=True)
    elif isinstance(expected, pa.Table | pa.RecordBatch):
        assert found.equals(expected, check_metadata=True)
    elif isinstance(expected, pa.Array | pa.ChunkedArray | pa.Scalar):
        assert found.type == expected.type and found.equals(expected)
    elif isinstance(expected, pl.DataFrame):
        polars.testing.assert_frame_equal(found, expected, check_exact=True)
    elif isinstance(expected, pl.Series):
        polars.testing.assert_series_equal(found, expected, check_exact=True)
    elif sp.issparse(expected):
        np.testing.assert_array_equal(found.toarray(), expected.toarray(), strict=True)
        assert getattr(found, "blocksize", None) == getattr(expected, "blocksize", None)
    elif isinstance(expected, shapely.Geometry):
        assert (found.wkt, shapely.get_srid(found)) == (expected.wkt, shapely.get_srid(expected))
    else:
        assert found == expected and repr(found) == repr(expected)
