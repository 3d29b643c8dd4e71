"""A large DataFrame from its Arrow columns and its columns of objects."""

from typing import Any

import numpy as np
import pyarrow as pa

from ._values import rebuild


def assemble(
    batch: pa.RecordBatch,
    objects: dict[int, list[Any]],
    series_name: list[Any],
    frequency: bytes | None,
) -> Any:
    """`objects` replace the columns at their positions. A Series has one name in `series_name`."""
    import pandas as pd

    frame = batch.to_pandas()
    labels, width = frame.columns, frame.shape[1]
    frame.columns = pd.RangeIndex(width)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index, frame = frame.index, frame.reset_index(drop=True)
    for position, values in objects.items():
        array = np.fromiter(values, object, len(values))
        if position < width:
            frame[position] = pd.Series(array, dtype=object, copy=False)
        else:
            name = levels[position - width].name
            levels[position - width] = pd.Index(array, object, name=name, tupleize_cols=False)
            index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    if frequency is not None:
        index.freq = rebuild(frequency, [])
    frame.index, frame.columns = index, labels
    if not series_name:
        return frame
    series = frame.iloc[:, 0]
    series.name = series_name[0]
    return series
