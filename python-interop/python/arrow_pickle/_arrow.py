"""Makes pyarrow objects of the data that the native module exports."""

from collections.abc import Iterator

import pyarrow as pa


def array(exported: object) -> pa.Array:
    return pa.array(exported)


def batch(exported: object) -> pa.RecordBatch:
    return pa.record_batch(exported)


def reader(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema, batches)
