"""For the tests of libraries' objects: strict comparison, and the pickles of old versions."""

import array
import functools
import ipaddress
import json
import lzma
import re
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


def rows_of(frame):
    if not frame.index.identical(pd.RangeIndex(len(frame))):
        frame = frame.reset_index()
    columns = {name: column.astype(object).tolist() for name, column in frame.items()}
    return [{name: column[row] for name, column in columns.items()} for row in range(len(frame))]


def data_of(value):
    """What one of the corpus's objects of libraries is lowered to. Any other is itself."""
    if isinstance(value, pd.DataFrame):
        return rows_of(value)
    if isinstance(value, pd.Series):
        values = value if value.dtype == float else value.astype(object).where(value.notna(), None)
        return [row if len(row) > 1 else row["value"] for row in rows_of(values.to_frame("value"))]
    if sp.issparse(value):
        dense = value.toarray()
        indices = [axis.tolist() for axis in dense.nonzero()]
        return {"shape": list(dense.shape), "indices": indices, "values": dense[dense.nonzero()]}
    if isinstance(value, array.array):
        return np.array(value)
    if isinstance(value, ipaddress.IPv4Address):
        return str(value)
    if isinstance(value, re.Pattern):
        return {"pattern": value.pattern, "flags": value.flags}
    return value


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
