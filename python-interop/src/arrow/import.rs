//! Columns and tables from any Python object that exports Arrow data.

#![expect(unsafe_code, reason = "the Arrow C data interface is raw pointers")]

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader, make_array};
use arrow_pickle::ErrorKind;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::metadata::import_field;
use super::{ARRAY, SCHEMA, STREAM};
use crate::error::{Result, raise};

/// The chunks of an array, a chunked array or a series. Iterate without the GIL.
pub(crate) struct ColumnStream {
    field: FieldRef,
    source: Source,
}

enum Source {
    One(Option<FFI_ArrowArray>),
    Stream(FFI_ArrowArrayStream),
}

impl ColumnStream {
    /// Takes anything with `__arrow_c_array__` or `__arrow_c_stream__`.
    pub(crate) fn import(data: &Bound<'_, PyAny>) -> Result<Self> {
        let (field, source) = if data.hasattr("__arrow_c_array__")? {
            let (schema, array) = data.call_method0("__arrow_c_array__")?.extract()?;
            // SAFETY: a capsule of this name holds an `ArrowArray`, which its consumer moves out.
            let array = unsafe { FFI_ArrowArray::from_raw(pointer(&array, ARRAY)?) };
            (field_in(&schema)?, Source::One(Some(array)))
        } else if data.hasattr("__arrow_c_stream__")? {
            let capsule = data.call_method0("__arrow_c_stream__")?;
            // SAFETY: as above, for an `ArrowArrayStream`.
            let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer(&capsule, STREAM)?) };
            let field = data.py().detach(|| stream_field(&mut stream))?;
            (field, Source::Stream(stream))
        } else {
            let found = data.get_type().name()?;
            let message =
                format!("expected Arrow data, such as pyarrow's or Polars'; found {found}");
            return Err(raise(ErrorKind::Mismatch, message));
        };
        let field = Arc::new(field);
        Ok(Self { field, source })
    }

    pub(crate) fn field(&self) -> &FieldRef {
        &self.field
    }

    fn next_chunk(&mut self) -> Result<Option<ArrayRef>, ArrowError> {
        let array = match &mut self.source {
            Source::One(array) => array.take(),
            Source::Stream(stream) => stream_next(stream)?,
        };
        let Some(mut array) = array else {
            return Ok(None);
        };
        // SAFETY: the array is ours, and valid as below. `Header` is how every one starts.
        unsafe { drop_null_buffers((&raw mut array).cast(), self.field.data_type()) };
        // SAFETY: the producer promises that its arrays are valid, and of its schema's type.
        let data = unsafe { from_ffi_and_data_type(array, self.field.data_type().clone()) }?;
        Ok(Some(make_array(data)))
    }
}

impl Iterator for ColumnStream {
    type Item = Result<ArrayRef, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_chunk().transpose()
    }
}

/// The start of the C data interface's `ArrowArray`.
#[repr(C)]
struct Header {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut Header,
    dictionary: *mut Header,
}

/// Polars gives an array of the Null type one absent buffer, which pyarrow accepts and arrow-rs
/// refuses. This takes it away, at any nesting.
///
/// # Safety
///
/// `array` is null, or a valid array of `data_type` that nobody else is using.
unsafe fn drop_null_buffers(array: *mut Header, data_type: &DataType) {
    use DataType::*;
    // SAFETY: the caller's promise.
    let Some(array) = (unsafe { array.as_mut() }) else {
        return;
    };
    let children = match data_type {
        Null => return array.n_buffers = 0,
        // SAFETY: a valid array's dictionary is valid.
        Dictionary(_, values) => return unsafe { drop_null_buffers(array.dictionary, values) },
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => fields,
        _ => return,
    };
    for (index, child) in (0..array.n_children as usize).zip(children) {
        // SAFETY: a valid array has this many children, and they are valid.
        unsafe { drop_null_buffers(*array.children.add(index), child.data_type()) };
    }
}

/// The batches of a table, a batch, a reader, a data frame or a relation. Iterate without the GIL.
pub(crate) struct BatchStream {
    schema: SchemaRef,
    rows: ColumnStream,
}

impl BatchStream {
    /// Takes anything that exports structs through `__arrow_c_array__` or `__arrow_c_stream__`.
    pub(crate) fn import(data: &Bound<'_, PyAny>) -> Result<Self> {
        let rows = ColumnStream::import(data)?;
        let schema = schema_of(rows.field())?;
        Ok(Self { schema, rows })
    }
}

impl Iterator for BatchStream {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.rows.next()?.and_then(|rows| {
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            let (_, columns) = rows.as_struct().flatten();
            RecordBatch::try_new_with_options(self.schema(), columns, &options)
        }))
    }
}

impl RecordBatchReader for BatchStream {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }
}

/// Takes anything with `__arrow_c_schema__` that describes a table.
pub(crate) fn import_schema(schema: &Bound<'_, PyAny>) -> Result<SchemaRef> {
    schema_of(&field_in(&schema.call_method0("__arrow_c_schema__")?)?)
}

fn schema_of(field: &Field) -> Result<SchemaRef> {
    let DataType::Struct(fields) = field.data_type() else {
        let message = format!("expected a table; found a column of {}", field.data_type());
        return Err(raise(ErrorKind::Mismatch, message));
    };
    let schema = Schema::new_with_metadata(fields.clone(), field.metadata().clone());
    Ok(Arc::new(schema))
}

fn pointer<T>(capsule: &Bound<'_, PyAny>, name: &CStr) -> PyResult<*mut T> {
    let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(name))?;
    Ok(pointer.cast().as_ptr())
}

fn field_in(capsule: &Bound<'_, PyAny>) -> Result<Field> {
    // SAFETY: a capsule of this name holds an `ArrowSchema`, which outlives this borrow.
    Ok(import_field(unsafe { &*pointer(capsule, SCHEMA)? })?)
}

fn stream_field(stream: &mut FFI_ArrowArrayStream) -> Result<Field, ArrowError> {
    let get_schema = stream.release().and(stream.get_schema());
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the stream is not released, and `schema` is room for the result.
    match get_schema.map(|get| unsafe { get(stream, &raw mut schema) }) {
        Some(0) => import_field(&schema),
        _ => Err(stream_error(stream)),
    }
}

fn stream_next(stream: &mut FFI_ArrowArrayStream) -> Result<Option<FFI_ArrowArray>, ArrowError> {
    let get_next = stream.get_next();
    let mut array = FFI_ArrowArray::empty();
    // SAFETY: the stream gave a schema, so it is not released; `array` is room for the result.
    match get_next.map(|get| unsafe { get(stream, &raw mut array) }) {
        Some(0) => Ok((!array.is_released()).then_some(array)),
        _ => Err(stream_error(stream)),
    }
}

fn stream_error(stream: &mut FFI_ArrowArrayStream) -> ArrowError {
    let get_last_error = stream.release().and(stream.get_last_error());
    // SAFETY: the stream is not released. The result is null, or a C string that lasts until the
    // next call on the stream.
    let message = get_last_error.and_then(|get| unsafe {
        let text = get(stream);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    });
    ArrowError::CDataInterface(message.unwrap_or_else(|| "the stream cannot be read".into()))
}
