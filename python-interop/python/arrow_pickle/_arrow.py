"""Makes pyarrow objects of the data that the native module exports.

Object columns always get our type, whose loading is safe, whichever class is registered.
"""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

EXTENSION_NAME = "ray.data.arrow_pickled_object"
# The native module moves the extension name here, which keeps pyarrow's registry out of it.
_MARK = b"arrow_pickle:object"


def array(exported: Any) -> pa.Array:
    return _viewed(pa.array(exported), _our_field(pa.field(exported)).type)


def batch(exported: Any) -> pa.RecordBatch:
    imported = pa.record_batch(exported)
    if not holds_objects(imported.schema):
        return imported
    schema = pa.schema(map(_our_field, imported.schema), imported.schema.metadata)
    columns = [_viewed(c, field.type) for c, field in zip(imported.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def reader(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema, batches)


def chunked_array(chunks: list[pa.Array]) -> pa.ChunkedArray:
    return pa.chunked_array(chunks)


def is_object_type(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == EXTENSION_NAME


def holds_objects(fields: Any) -> bool:
    """Whether an object column is among `fields`, at any depth."""
    return any(
        _is_marked(field) or is_object_type(field.type) or holds_objects(_children(field.type))
        for field in fields
    )


def _is_marked(field: pa.Field) -> bool:
    return _MARK in (field.metadata or {})


def _children(kind: pa.DataType) -> list[pa.Field]:
    if pa.types.is_dictionary(kind):
        return [pa.field("", kind.value_type)]
    return [kind.field(index) for index in range(kind.num_fields)]


def _viewed(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_object_type(kind):
        return kind.wrap_array(column)
    return column.view(kind) if holds_objects(_children(kind)) else column


def _our_field(field: pa.Field) -> pa.Field:
    from ._extension import PickledObjectType

    if not _is_marked(field):
        return field.with_type(_our_type(field.type)) if holds_objects([field]) else field
    kind = PickledObjectType.__arrow_ext_deserialize__(field.type, b"")
    rest = {key: value for key, value in field.metadata.items() if key != _MARK}
    return pa.field(field.name, kind, field.nullable, rest or None)


def _our_type(kind: pa.DataType) -> pa.DataType:
    children = [_our_field(child) for child in _children(kind)]
    match kind:
        case pa.StructType():
            return pa.struct(children)
        case pa.MapType():
            return pa.map_(*children[0].type, kind.keys_sorted)
        case pa.ListType():
            return pa.list_(*children)
        case pa.LargeListType():
            return pa.large_list(*children)
        case pa.FixedSizeListType():
            return pa.list_(*children, kind.list_size)
        case pa.ListViewType():
            return pa.list_view(*children)
        case pa.LargeListViewType():
            return pa.large_list_view(*children)
        case pa.UnionType():
            return pa.union(children, kind.mode, kind.type_codes)
        case pa.DictionaryType():
            return pa.dictionary(kind.index_type, children[0].type, kind.ordered)
        case _:
            return pa.run_end_encoded(*(child.type for child in children))
