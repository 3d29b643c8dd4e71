//! Arrays from the raw buffers in their pickles. Nothing in those is taken on trust.

use arrow_array::{ArrayRef, downcast_run_array, make_array};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, BufferSpec, layout};
use arrow_schema::{DataType, Field};

use super::call;
use super::types::read_type;
use crate::error::ErrorKind;
use crate::guard::guarded;
use crate::pickle::Value;
use crate::python::lowered::Meter;
use crate::python::types::table::COLUMN_COST;
use crate::python::{Data, Leaf};

/// `part` as a buffer, which shares the memory of `input` if it lies in that.
pub(in crate::python) fn buffer_of(part: &[u8], input: Option<&Buffer>) -> Buffer {
    let shared = input.and_then(|input| {
        let start = part.as_ptr().addr().checked_sub(input.as_ptr().addr())?;
        (start <= input.len().checked_sub(part.len())?)
            .then(|| input.slice_with_length(start, part.len()))
    });
    shared.unwrap_or_else(|| Buffer::from_slice_ref(part))
}

/// `_restore_array(data)`: the array, and its type.
pub(super) fn read_array(
    value: Value<'_>,
    input: Option<&Buffer>,
    meter: &mut Meter,
) -> Option<(Field, ArrayRef)> {
    let [data] = call(value)
        .filter(|call| call.0 == "_restore_array")?
        .1
        .exactly()?;
    let field = read_type(data.as_tuple()?.get(0)?, 0, meter)?;
    // arrow-rs panics on some lengths and offsets before it has validated them.
    let read = || Ok(read_data(data, field.data_type(), input, meter).map(make_array));
    let array = guarded(ErrorKind::Malformed, "an Arrow array", read).ok()??;
    Some((field, array))
}

/// `(type, length, null_count, offset, buffers, children, dictionary)`. This recurses as deep as the type is.
fn read_data(
    data: Value<'_>,
    data_type: &DataType,
    input: Option<&Buffer>,
    meter: &mut Meter,
) -> Option<ArrayData> {
    use DataType::*;
    let [_, len, _, offset, buffers, children, dictionary] = data.as_tuple()?.exactly()?;
    let (len, offset) = (len.as_usize()?, offset.as_usize()?);
    let ([validity], buffers) = buffers.as_sequence()?.split()?;
    let layout = layout(data_type);

    let mut builder = ArrayData::builder(data_type.clone())
        .len(len)
        .offset(offset);
    if !validity.is_none() {
        let bits = bytes_of(validity).filter(|bits| bits.len() >= (offset + len).div_ceil(8))?;
        meter.spend(bits.len())?;
        builder = builder.null_bit_buffer(Some(buffer_of(bits, input)));
    }
    for (index, buffer) in buffers.iter().enumerate() {
        let mut bytes = bytes_of(buffer)?;
        if let Some(BufferSpec::FixedWidth { byte_width, .. }) = layout.buffers.get(index) {
            // A buffer may be padded to any length.
            bytes = &bytes[..bytes.len() - bytes.len().checked_rem(*byte_width).unwrap_or(0)];
        }
        meter.spend(COLUMN_COST / 4 + bytes.len())?;
        if layout.variadic && index == 0 {
            // Any number of views can show the same bytes, which are validated for each.
            let views = bytes.as_chunks::<16>().0.iter().skip(offset).take(len);
            meter.spend(
                views
                    .map(|view| u32::from_le_bytes([view[0], view[1], view[2], view[3]]) as usize)
                    .sum(),
            )?;
        }
        builder = builder.add_buffer(buffer_of(bytes, input));
    }

    let types = match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _)
        | Map(item, _) => {
            vec![item.data_type()]
        }
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        _ => Vec::new(),
    };
    let children = children
        .as_sequence()
        .filter(|children| children.len() == types.len())?;
    for (child, data_type) in children.iter().zip(types) {
        builder = builder.add_child_data(read_data(child, data_type, input, meter)?);
    }
    if let Dictionary(_, values) = data_type {
        builder = builder.add_child_data(read_data(dictionary, values, input, meter)?);
    }
    // Some types have any length without a byte, and validating them can take a bit for each value.
    meter.spend(COLUMN_COST + (offset + len) / 8)?;
    let data = builder.align_buffers(true).build().ok()?;
    data.validate_full().ok()?;
    has_all_runs(&data).then_some(data)
}

/// Whether the runs of a run-end encoded array reach to its end.
fn has_all_runs(data: &ArrayData) -> bool {
    if !matches!(data.data_type(), DataType::RunEndEncoded(..)) {
        return true;
    }
    let array = &make_array(data.clone());
    downcast_run_array! {
        array => data.is_empty() || array.run_ends().max_value() >= data.offset() + data.len(),
        _ => false,
    }
}

/// `py_buffer(bytes)`, or `None` for no bytes.
fn bytes_of(buffer: Value<'_>) -> Option<&[u8]> {
    if buffer.is_none() {
        return Some(&[]);
    }
    let [bytes] = call(buffer)
        .filter(|call| call.0 == "py_buffer")?
        .1
        .exactly()?;
    match bytes.data() {
        Data::Leaf(Leaf::Bytes(bytes)) => Some(bytes),
        _ => None,
    }
}
