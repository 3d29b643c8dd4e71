"""Objects of pandas, pyarrow, Polars, scipy and shapely, for the tests and for the fixtures.

Each is an expression, so that an old version can leave out those that it lacks.
"""

import datetime
import decimal
import importlib
import uuid
import warnings
from typing import Any

SPARSE = [
    f"sp.{layout}_{kind}(np.array([[0, 1.5, 0, 7], [2, 0, 0, 0]], 'f4'))"
    for layout in ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
    for kind in ("matrix", "array")
] + [
    "sp.csr_matrix((3, 2), dtype='i2')",
    "sp.csr_matrix(([1, 2, 3], [2, 0, 2], [0, 3, 3]), (2, 3))",
    "sp.coo_matrix(([1j, 2, 3], ([1, 0, 1], [1, 2, 1])), (2, 3))",
    "sp.coo_matrix(([True, True], ([1, 1], [1, 1])), (2, 3))",
    "sp.bsr_matrix(np.arange(24).reshape(4, 6) % 5, blocksize=(2, 3))",
    "sp.dia_matrix((np.arange(1, 16).reshape(3, 5), [0, -2, 3]), (3, 4))",
    "sp.lil_matrix(np.eye(3, dtype=bool))",
    "sp.csr_array(np.array([0, 3, 0, 4], 'u1'))",
    "sp.dok_array(np.array([0, 3, 0, 4]))",
    "sp.coo_array(np.arange(12).reshape(2, 3, 2) % 3)",
]

# Three values each.
COLUMNS = [
    *(f"np.array([1, 0, 100], '{code}')" for code in "? i1 i2 i4 i8 u1 u2 u4 f4 c8 c16".split()),
    "np.array([1, 2**64 - 1, 3], 'u8')",
    "np.array([1.5, np.nan, -np.inf])",
    "pd.Series(['a', None, 'é'], dtype=object)",
    "pd.Series([[1], [2, 3], []], dtype=object)",
    "pd.Series([datetime.date(2020, 1, n) for n in (1, 2, 3)], dtype=object)",
    "pd.Series(['a', None, 'é'])",
    "pd.array(['a', None, ''], 'string[python]')",
    "pd.array(['a', None, ''], 'string[pyarrow]')",
    "pd.array(['x', 'a', None, ''], 'string[pyarrow]')[1:]",
    "pd.array(['a', None, ''], pd.StringDtype('python', np.nan))",
    *(f"pd.array([1, None, 0], '{name}')" for name in "Int8 Int64 UInt16 Float32 boolean".split()),
    "pd.array([1, None, 2**64 - 1], 'UInt64')",
    "pd.array([1, None, 3], 'int32[pyarrow]')",
    "pd.array([[1], None, []], pd.ArrowDtype(pa.list_(pa.int16())))",
    "pd.array([1, None, 3], pd.ArrowDtype(pa.timestamp('ns', 'Asia/Tokyo')))",
    "pd.to_datetime(['2020-01-01 00:00:00.000000001', None, '1700-01-01 00:00:00.000000000'])",
    "np.array(['2020-01-01', 'NaT', '2200-01-01'], 'M8[s]')",
    "pd.date_range('2021-10-31 01:30', periods=3, freq='60min', tz='Europe/Paris')",
    "pd.date_range('2021-01-01', periods=3, tz='UTC')",
    "pd.date_range('2021-01-01', periods=3, tz='+05:30')",
    "pd.date_range('2021-07-01', periods=3, tz='dateutil/Europe/Paris')",
    "pd.to_timedelta([1, None, -3], unit='ms')",
    "pd.Categorical(['b', None, 'a'], ['c', 'b', 'a'], ordered=True)",
    "pd.Categorical([3, None, 2**60 + 1], [2**60 + 1, 3])",
    "pd.Categorical(pd.date_range('2021-01-01', periods=3, tz='Asia/Tokyo'))",
    "pd.cut([1, 5, 99], [0, 2.5, 10])",
    "pd.PeriodIndex(['2020Q1', None, '1969Q4'], freq='Q-NOV')",
    "pd.period_range('2020-01-01', periods=3, freq='2D')",
    "pd.interval_range(0, 3, closed='left')",
    "pd.arrays.IntervalArray.from_tuples([(0.5, 1), None, (1, 2)])",
    "pd.interval_range(pd.Timestamp('2020-01-01', tz='Asia/Tokyo'), periods=3)",
    "pd.arrays.SparseArray([0, 7, 0])",
    "pd.arrays.SparseArray([np.nan, 7, 8], kind='block')",
]

INDEXES = [
    "pd.RangeIndex(3, name='n')",
    "pd.RangeIndex(10, 4, -2)",
    "pd.Index([5, 5, 1])",
    "pd.Index(['a', 'b', 'c'], name='key')",
    "pd.Index([0.5, np.nan, 2], name=7)",
    "pd.Index([(1, 2), (3, 4), (5, 6)], tupleize_cols=False)",
    "pd.date_range('2020-01-06', periods=3, freq='W-MON', name='week')",
    "pd.date_range('2020-03-28', periods=3, tz='Europe/Paris')",
    "pd.date_range('2020-01-03', periods=3, freq=pd.offsets.CDay(holidays=['2020-01-06']))",
    "pd.date_range('2020-01-15', periods=3, freq=pd.DateOffset(months=2))",
    "pd.timedelta_range('1s', periods=3, freq='2min')",
    "pd.period_range('2020-01', periods=3, freq='M')",
    "pd.interval_range(0, 3)",
    "pd.CategoricalIndex(['x', 'y', 'x'])",
    "pd.Index(pd.array([1, None, 3]))",
    "pd.MultiIndex.from_tuples([('a', 1), ('a', 2), ('b', 1)], names=['k', None])",
    "pd.MultiIndex.from_arrays([[1, None, 3], pd.date_range('2020-01-01', periods=3)])",
    "pd.MultiIndex.from_arrays([pd.Categorical(['x', None, 'x']), ['p', None, 'q']])",
]

FRAMES = [
    *(f"pd.DataFrame({{'a': {column}, 'b': [1.5, 2, 3]}})" for column in COLUMNS),
    *(f"pd.DataFrame({{'a': [1, 2, 3], 's': list('xyz')}}, {index})" for index in INDEXES),
    "pd.DataFrame({'a': [1, 2], 's': ['x', 'y'], 'b': [3, 4], 'f': [0.5, 1], 'c': [5, 6]})",
    "pd.DataFrame({'a': [1, 2], 'f': [0.5, 1], 'b': [3, 4]}).iloc[::-1, ::-1]",
    "pd.DataFrame(np.arange(6, dtype='f4').reshape(2, 3))",
    "pd.DataFrame(np.arange(6).astype('M8[ns]').reshape(2, 3), columns=list('abc'))",
    "pd.DataFrame(np.array([['a', 'b'], ['c', 'd']], object), columns=['x', 'y'], dtype=object)",
    "pd.DataFrame({'index': [1, 2]}, ['a', 'b'])",
    "pd.DataFrame({'a': [1], 's': ['x']}).iloc[:0]",
    "pd.DataFrame(index=range(2))",
    "pd.DataFrame()",
]

# Their labels are not the names of their fields.
LABELLED = [
    *(f"pd.DataFrame([[1, 2.5, 3]], columns={index})" for index in INDEXES),
    "pd.DataFrame({'a': [1, 2]}, pd.Index([3, 4], name='a'))",
    "pd.DataFrame([[1, 2, 3]], columns=[1, '1', datetime.date(2020, 1, 1)])",
]

SERIES = [
    *(f"pd.Series({column}, name='n')" for column in COLUMNS),
    *(f"pd.Series([1, 2, 3], {index})" for index in INDEXES),
    "pd.Series([1], name=pd.Timestamp('2020-01-01', tz='Europe/Paris'))",
    "pd.Series([1], name=('a', pd.Period('2020-01', 'M')))",
]

PANDAS_OTHERS = [
    *INDEXES,
    *(f"pd.Series({column}).array" for column in COLUMNS),
    "pd.Period('2020-02-29', '3D')",
    "pd.Interval(1, 2.5, 'both')",
    "pd.Interval(pd.Timestamp('2020-01-01'), pd.Timestamp('2021-01-01'))",
]

ARRAYS = [
    *(f"pa.array([1, None, 3], '{name}')" for name in "int8 uint32 int64 float32 double".split()),
    "pa.array(np.array([1.5, 2], 'f2'))",
    "pa.array([True, None, False] * 5)[7:]",
    "pa.array([None, None])",
    "pa.array([], 'string')",
    "pa.array(['a', None, 'é' * 20, ''])[1:]",
    "pa.array(['a', None, 'é' * 20], pa.string_view())",
    "pa.array([b'ab', None], pa.binary(2))",
    "pa.array([decimal.Decimal('-1.50'), None], pa.decimal128(5, 2))",
    "pa.array([datetime.date(2020, 1, 1), None])",
    "pa.array([datetime.time(1, 2, 3), None])",
    "pa.array([1, None], pa.timestamp('ns', 'Europe/Paris'))",
    "pa.array([1, None], pa.timestamp('s'))",
    "pa.array([1, None], pa.duration('ms'))",
    "pa.array([[1], None, [2, None], []], pa.list_(pa.int8()))[1:]",
    "pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2))[1:]",
    "pa.array([{'a': 0, 'b': ['']}, {'a': 1, 'b': ['x']}, None, {'a': None, 'b': []}])[1:]",
    "pa.array([[(1, 'a'), (2, 'b')], None], pa.map_(pa.int8(), pa.string()))",
    "pa.array(['b', None, 'a', 'b']).dictionary_encode()",
    "pa.DictionaryArray.from_arrays(pa.array([2, None, 0], 'int8'), [7, 8, 9], ordered=True)",
    "pa.array([1, 1, None, 2], pa.run_end_encoded(pa.int32(), pa.int8()))[1:]",
    "pa.array([uuid.UUID(int=7).bytes, None], pa.uuid())",
    "pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2))",
    "pa.chunked_array([[1], [], [2, None]], 'int16')",
    "pa.chunked_array([], 'int16')",
]

TABLES = [
    "pa.table({'a': pa.chunked_array([[1], [2]]), 's': ['x', None]}, metadata={'k': 'v'})",
    "pa.table([[1]], pa.schema([pa.field('a', 'int8', False, {'k': 'v'})]))",
    "pa.table({'a': pa.array([], 'int8')})",
    "pa.record_batch([pa.array([1.5]), pa.array([['x']])], ['f', 'l'])",
    "pl.DataFrame({'a': [1, None], 's': ['x' * 20, None], 'b': [b'a', b''], 'n': [None, None]})",
    "pl.DataFrame({'l': [['a'], []], 'r': [{'x': 1.5}, {'x': None}]})",
    "pl.DataFrame({'c': pl.Series(['b', None, 'a'], dtype=pl.Categorical)})",
    "pl.DataFrame({'e': pl.Series(['b', None], dtype=pl.Enum(['a', 'b']))})",
    "pl.DataFrame({'t': pl.Series([1], dtype=pl.Datetime('ms', 'Europe/Paris')), 'f': [0.5]})",
    "pl.DataFrame({'d': [decimal.Decimal('1.5')], "
    "'a': pl.Series([[1, 2]], dtype=pl.Array(pl.Int8, 2))})",
    "pl.concat([pl.DataFrame({'a': [1]}), pl.DataFrame({'a': [2]})], rechunk=False)",
    "pl.DataFrame()",
]

ARROW_OTHERS = [
    "pa.scalar(7, 'int8')",
    "pa.scalar(None, 'string')",
    "pa.scalar({'a': [1.5]})",
    "pa.scalar(datetime.datetime(2020, 1, 1))",
    "pa.table([[1], ['x']], ['a', 'a'])",
    "pl.Series('n', [1, None], pl.UInt8)",
    "pl.Series(['b'], dtype=pl.Enum(['a', 'b']))",
]

GEOMETRIES = [
    f"wkt.loads('{text}')"
    for text in (
        "POINT (1 2)",
        "POINT Z (1 2 3)",
        "LINEARRING (0 0, 1 1, 1 0, 0 0)",
        "POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 6 1, 6 2, 5 1))",
        "MULTILINESTRING Z ((0 0 1, 1 1 2), (2 2 0, 3 3 0))",
        "GEOMETRYCOLLECTION (POINT (1 2), MULTIPOINT (0 0, 1 1))",
    )
]

ALL = [
    *FRAMES,
    *LABELLED,
    *SERIES,
    *PANDAS_OTHERS,
    *ARRAYS,
    *TABLES,
    *ARROW_OTHERS,
    *SPARSE,
    *GEOMETRIES,
]

_MODULES = {
    "np": "numpy",
    "pd": "pandas",
    "pa": "pyarrow",
    "pl": "polars",
    "sp": "scipy.sparse",
    "wkt": "shapely.wkt",
}


def make(case: str) -> Any:
    names = {"datetime": datetime, "decimal": decimal, "uuid": uuid}
    for short, module in _MODULES.items():
        if f"{short}." in case:
            names[short] = importlib.import_module(module)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(case, names)
