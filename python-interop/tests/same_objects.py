"""Compares objects more strictly than `==` does: with their types, at every level."""

import collections
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import pickle
import re
import uuid

import numpy as np
import pandas as pd
from PIL import Image

SCALARS = (int, float, complex, str, bytes, bytearray, decimal.Decimal, dt.date, dt.time)
SCALARS += (dt.timedelta, fractions.Fraction, pathlib.PurePath, uuid.UUID, np.generic, enum.Enum)
SCALARS += (re.Pattern,)


def loads(column):
    cells = getattr(column.combine_chunks(), "storage", column).to_pylist()
    return [None if cell is None else pickle.loads(cell) for cell in cells]


def differences(a, b, path=()):
    """The keys and attributes that lead to each difference."""
    if type(a) is not type(b):
        yield path
    elif a is b:
        return
    elif isinstance(a, pd.DataFrame | pd.Series):
        check = pd.testing.assert_frame_equal if a.ndim == 2 else pd.testing.assert_series_equal
        try:
            check(a, b, check_exact=True)
        except AssertionError:
            yield path
    elif isinstance(a, dt.datetime):
        zones = [(type(v.tzinfo), v.utcoffset(), v.tzname(), v.fold) for v in (a, b)]
        clocks = [(v.replace(tzinfo=None), getattr(v, "unit", None)) for v in (a, b)]
        if zones[0] != zones[1] or clocks[0] != clocks[1]:
            yield path
    elif isinstance(a, SCALARS):
        if repr(a) != repr(b):
            yield path
    elif isinstance(a, np.ndarray):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            yield path
        else:
            yield from differences(list(a.ravel()), list(b.ravel()), path)
    elif isinstance(a, Image.Image):
        if len({(v.mode, v.size, v.tobytes(), str(v.getpalette())) for v in (a, b)}) > 1:
            yield path
    elif isinstance(a, set | frozenset):
        yield from differences(sorted(a, key=repr), sorted(b, key=repr), path)
    elif isinstance(a, list | tuple | collections.deque):
        if (len(a), getattr(a, "maxlen", None)) != (len(b), getattr(b, "maxlen", None)):
            yield path
        for x, y in zip(a, b, strict=False):
            yield from differences(x, y, path)
    elif isinstance(a, dict):
        factories = [getattr(v, "default_factory", None) for v in (a, b)]
        if list(map(repr, a)) != list(map(repr, b)) or factories[0] != factories[1]:
            yield path
        for key in a.keys() & b.keys():
            yield from differences(a[key], b[key], (*path, key))
    else:
        ours, theirs = (reduced(v) for v in (a, b))
        yield from differences(ours, theirs, path)


def reduced(value):
    _, args, state, items, entries = (*value.__reduce_ex__(5), None, None, None)[:5]
    # The order of an instance's attributes is no part of its value.
    state = dict(sorted(state.items())) if isinstance(state, dict) else state
    return [args, state, list(items or ()), dict(entries or ())]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for row, (a, b) in enumerate(zip(found, expected, strict=True)):
        paths = list(differences(a, b))
        assert not paths, f"row {row} differs at {paths}: {a!r:.500} for {b!r:.500}"
