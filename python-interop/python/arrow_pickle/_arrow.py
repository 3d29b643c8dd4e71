"""Makes pyarrow objects of the data that the native module exports, and changes their types.

Object columns always get our type, whose loading is safe, whichever class is registered.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

EXTENSION_NAME = "ray.data.arrow_pickled_object"
# The native module moves the extension name here, which keeps pyarrow's registry out of it.
_MARK = b"arrow_pickle:object"
_NAME_KEY, _PARAMETERS_KEY = b"ARROW:extension:name", b"ARROW:extension:metadata"


def array(exported: Any) -> pa.Array:
    return _retyped(pa.array(exported), _map_fields(pa.field(exported), _our_field).type)


def batch(exported: Any) -> pa.RecordBatch:
    imported = pa.record_batch(exported)
    if not holds_objects(imported.schema):
        return imported
    return with_fields(imported, [_map_fields(field, _our_field) for field in imported.schema])


def reader(schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(schema, batches)


def chunked_array(chunks: list[pa.Array]) -> pa.ChunkedArray:
    return pa.chunked_array(chunks)


def is_object_type(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == EXTENSION_NAME


def holds_objects(fields: Iterable[pa.Field]) -> bool:
    """Whether an object column is among `fields`, at any depth."""
    return any(_is_marked(field) or is_object_type(field.type) for field in _walk(fields))


def holds_type(fields: Iterable[pa.Field], matches: Callable[[pa.DataType], bool]) -> bool:
    """Whether a type that `matches` is among `fields`, at any depth."""
    return any(matches(field.type) for field in _walk(fields))


def with_fields(rows: Any, fields: list[pa.Field]) -> Any:
    """A table or a batch as other fields of the same storage, without a copy."""
    columns = [_retyped(c, field.type) for c, field in zip(rows.columns, fields, strict=True)]
    return type(rows).from_arrays(columns, schema=pa.schema(fields, rows.schema.metadata))


def with_object_type(table: pa.Table, choose: Callable[[pa.DataType], pa.DataType]) -> pa.Table:
    """The table with what `choose` gives for the type of each object column, at any depth."""

    def change(field: pa.Field) -> pa.Field:
        return field.with_type(choose(field.type)) if is_object_type(field.type) else field

    return with_fields(table, [_map_fields(field, change) for field in table.schema])


def with_extensions_of(fields: Iterable[pa.Field], rows: pa.RecordBatchReader) -> Any:
    """`rows` with the extension types of `fields` that pyarrow's registry could not give back."""
    known = {
        (kind.extension_name.encode(), kind.__arrow_ext_serialize__(), kind.storage_type): kind
        for kind in (field.type for field in _walk(fields))
        if isinstance(kind, pa.ExtensionType) and not is_object_type(kind)
    }

    def change(field: pa.Field) -> pa.Field:
        rest = dict(field.metadata or {})
        tag = (rest.pop(_NAME_KEY, None), rest.pop(_PARAMETERS_KEY, b""))
        kind = known.get((*tag, field.type)) if tag[0] else None
        return field if kind is None else pa.field(field.name, kind, field.nullable, rest or None)

    restored = [_map_fields(field, change) for field in rows.schema]
    if restored == list(rows.schema):
        return rows
    schema = pa.schema(restored, rows.schema.metadata)
    # Unlike a generator, a `map` may be advanced by two threads at once.
    return reader(schema, map(lambda batch: with_fields(batch, restored), rows))


def cast(rows: pa.RecordBatchReader, retype: Callable[[pa.DataType], pa.DataType]) -> Any:
    """`rows` with the values of each type, at any depth, cast to what `retype` gives for it."""

    def change(field: pa.Field) -> pa.Field:
        if isinstance(field.type, pa.BaseExtensionType):
            storage = field.with_type(field.type.storage_type)
            changed = _map_fields(storage, change)
            return field if changed is storage else changed
        kind = retype(field.type)
        return field if kind == field.type else field.with_type(kind)

    fields = [_map_fields(field, change) for field in rows.schema]
    if fields == list(rows.schema):
        return rows
    schema = pa.schema(fields)
    return reader(schema, map(lambda batch: batch.cast(schema), rows))


def _is_marked(field: pa.Field) -> bool:
    return _MARK in (field.metadata or {})


def _our_field(field: pa.Field) -> pa.Field:
    from ._extension import PickledObjectType

    if not _is_marked(field):
        return field
    kind = PickledObjectType.__arrow_ext_deserialize__(field.type, b"")
    rest = {key: value for key, value in field.metadata.items() if key != _MARK}
    return pa.field(field.name, kind, field.nullable, rest or None)


def _retyped(column: Any, kind: pa.DataType) -> Any:
    """An array or a chunked array as another type of the same storage."""
    # Ray's object type equals ours, so equal types that hold objects may still differ in class.
    if column.type == kind and not holds_objects([pa.field("", kind)]):
        return column
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array([_retyped(chunk, kind) for chunk in column.chunks], kind)
    if isinstance(column, pa.ExtensionArray):
        return _retyped(column.storage, kind)
    # `Array.view` would do all of this, but it changes the values of run-end encoded children.
    match kind:
        case pa.BaseExtensionType():
            return kind.wrap_array(column)
        case pa.StructType():
            children = [_retyped(column.field(at), field.type) for at, field in enumerate(kind)]
            mask = column.is_null() if column.null_count else None
            return pa.StructArray.from_arrays(children, fields=list(kind), mask=mask)
        case pa.DictionaryType():
            values = _retyped(column.dictionary, kind.value_type)
            return pa.DictionaryArray.from_arrays(column.indices, values, ordered=kind.ordered)
        case pa.UnionType():
            return column.view(kind)
        case pa.RunEndEncodedType():
            children = [column.run_ends, _retyped(column.values, kind.value_type)]
        case _:
            children = [_retyped(column.values, kind.field(0).type)]
    buffers = column.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(kind, len(column), buffers, -1, column.offset, children)


def _children(kind: pa.DataType) -> list[pa.Field]:
    if pa.types.is_dictionary(kind):
        return [pa.field("", kind.value_type)]
    return [kind.field(index) for index in range(kind.num_fields)]


def _walk(fields: Iterable[pa.Field]) -> Iterator[pa.Field]:
    for field in fields:
        yield field
        yield from _walk(_children(field.type))


def _map_fields(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """Applies `change` to each field from the inside out. It gives back a field that it keeps."""
    children = _children(field.type)
    changed = [_map_fields(child, change) for child in children]
    if any(new is not old for new, old in zip(changed, children, strict=True)):
        field = field.with_type(_with_children(field.type, changed))
    return change(field)


def _with_children(kind: pa.DataType, children: list[pa.Field]) -> pa.DataType:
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
