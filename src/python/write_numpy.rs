//! The pickles of numpy arrays and their dtypes.

use crate::error::{Error, Result};
use crate::pickle::{Collection, Writer, opcode as op};
use crate::tensor::{ByteOrder, DType, RecordField, RecordType, Tensor};

/// The version of a dtype's state when it has no metadata.
const STATE_VERSION: i64 = 3;

/// numpy's `dtype.flags` for text and for records.
const NEEDS_INIT: i64 = 8;
const NEEDS_PYTHON: i64 = 16;

/// An array whose elements are plain bytes.
pub(crate) fn ndarray(writer: &mut Writer<'_>, tensor: &Tensor<'_>) -> Result<()> {
    begin_array(writer, tensor.shape());
    dtype(writer, tensor.dtype(), ByteOrder::Little)?;
    writer.bool(false);
    writer.bytes(&tensor.to_packed_bytes()?);
    end_array(writer);
    Ok(())
}

/// The array of a `.npy` header. Its elements are the next out-of-band buffer.
#[cfg(feature = "pickle-files")]
pub(crate) fn npy_array(
    writer: &mut Writer<'_>,
    header: &crate::tensor::npy::Header,
) -> Result<()> {
    begin_array(writer, &header.shape);
    dtype(writer, &header.dtype, header.order)?;
    writer.bool(header.is_fortran);
    writer.raw(&[op::NEXT_BUFFER, op::READONLY_BUFFER]);
    end_array(writer);
    Ok(())
}

/// A numpy scalar, from a tensor without axes.
pub(crate) fn scalar(writer: &mut Writer<'_>, tensor: &Tensor<'_>) -> Result<()> {
    writer.begin_call("numpy.core.multiarray", "scalar", 2);
    dtype(writer, tensor.dtype(), ByteOrder::Little)?;
    writer.bytes(&tensor.to_packed_bytes()?);
    writer.end_call(2);
    Ok(())
}

/// Writes numpy scalars into one pickle, which has their function and each dtype once.
#[derive(Debug, Default)]
pub(crate) struct Scalars {
    /// The memo's indices of the function and of the dtype.
    known: Vec<(DType, [u32; 2])>,
    /// Those of the scalars of one or two bytes, by their dtype's place in `known`. There are few, and each is far larger than its bytes.
    small: foldhash::HashMap<(usize, u8, u8), u32>,
}

impl Scalars {
    /// The scalar of type `of` that has these little-endian bytes.
    pub(crate) fn write(
        &mut self,
        writer: &mut Writer<'_>,
        of: &DType,
        bytes: &[u8],
    ) -> Result<()> {
        let place = self.known.iter().position(|(known, _)| known == of);
        let key = match *bytes {
            [low] => Some((place.unwrap_or(self.known.len()), low, 0)),
            [low, high] => Some((place.unwrap_or(self.known.len()), low, high)),
            _ => None,
        };
        if let Some(&index) = key.and_then(|key| self.small.get(&key)) {
            writer.get(index);
            return Ok(());
        }
        match place {
            Some(place) => self.known[place]
                .1
                .iter()
                .for_each(|&index| writer.get(index)),
            None => {
                writer.global("numpy.core.multiarray", "scalar");
                let function = writer.memoize();
                dtype(writer, of, ByteOrder::Little)?;
                self.known.push((of.clone(), [function, writer.memoize()]));
            }
        }
        writer.bytes(bytes);
        writer.end_call(2);
        self.small.extend(key.map(|key| (key, writer.memoize())));
        Ok(())
    }
}

/// Starts an array of [`DType::Object`] or [`DType::String`], whose elements follow in C order.
pub(crate) fn begin_object_array(writer: &mut Writer<'_>, dtype: &DType, lengths: &[usize]) {
    /// numpy's `dtype.flags` for pointers to objects.
    const HOLDS_OBJECTS: i64 = 63;

    begin_array(writer, lengths);
    if *dtype == DType::String {
        writer.begin_call("numpy._core._internal", "_convert_to_stringdtype_kwargs", 1);
        writer.int(1);
        writer.end_call(1);
    } else {
        begin_dtype(writer, "O8", "|");
        writer.raw(&[op::NONE; 3]);
        [-1, -1, HOLDS_OBJECTS]
            .into_iter()
            .for_each(|size| writer.int(size));
        end_dtype(writer);
    }
    writer.bool(false);
    writer.begin(Collection::List);
}

pub(crate) fn end_object_array(writer: &mut Writer<'_>) {
    writer.end(Collection::List);
    end_array(writer);
}

/// `_reconstruct(ndarray, (0,), b"b")` and the start of its state, which goes on with the dtype,
/// whether the order is Fortran's, and the elements.
///
/// numpy 2 moved `numpy.core`, which older versions need, but keeps this one function there for
/// pickles. Its `_frombuffer` is not spared the deprecation warning.
fn begin_array(writer: &mut Writer<'_>, lengths: &[usize]) {
    writer.begin_call("numpy.core.multiarray", "_reconstruct", 3);
    writer.global("numpy", "ndarray");
    shape(writer, &[0]);
    writer.bytes(b"b");
    writer.end_call(3);

    writer.begin_tuple(5);
    writer.int(1);
    shape(writer, lengths);
}

fn end_array(writer: &mut Writer<'_>) {
    writer.end_tuple(5);
    writer.op(op::BUILD);
}

pub(super) fn shape(writer: &mut Writer<'_>, lengths: &[usize]) {
    writer.begin_tuple(lengths.len());
    lengths.iter().for_each(|&len| writer.i128(len as i128));
    writer.end_tuple(lengths.len());
}

/// This recurses only into records, whose depth `RecordType` bounds.
fn dtype(writer: &mut Writer<'_>, dtype: &DType, order: ByteOrder) -> Result<()> {
    if let DType::Record(record) = dtype {
        return self::record(writer, record, dtype.width());
    }
    let lacking = || Error::unsupported(format_args!("numpy has no dtype {dtype}"));
    let code = dtype.numpy_code(order).ok_or_else(lacking)?;
    if let DType::DateTime64(step) | DType::TimeDelta64(step) = dtype {
        if !(1..=i32::MAX as u32).contains(&step.multiple()) {
            return Err(lacking());
        }
        // No state suits both versions. numpy 2's breaks `dtype.metadata` in numpy 1, and
        // numpy 1's makes `numpy.save` warn. The code alone says all there is to say.
        writer.begin_call("numpy", "dtype", 1);
        writer.str(&code);
        writer.end_call(1);
        return Ok(());
    }
    let (order, code) = code.split_at(1);
    begin_dtype(writer, code, order);
    writer.raw(&[op::NONE; 3]);
    match dtype {
        DType::Unicode(_) => sizes(writer, dtype.width(), 4, NEEDS_INIT)?,
        DType::Bytes(_) | DType::Void(_) => sizes(writer, dtype.width(), 1, 0)?,
        _ => [-1, -1, 0].into_iter().for_each(|unset| writer.int(unset)),
    }
    end_dtype(writer);
    Ok(())
}

fn record(writer: &mut Writer<'_>, record: &RecordType, width: usize) -> Result<()> {
    let fields = record.fields();
    begin_dtype(writer, &format!("V{width}"), "|");
    writer.none();
    writer.begin_tuple(fields.len());
    fields.iter().for_each(|field| writer.str(field.name()));
    writer.end_tuple(fields.len());
    writer.begin(Collection::Dict);
    for field in fields {
        writer.str(field.name());
        field_dtype(writer, field)?;
        writer.i128(field.offset() as i128);
        writer.end_tuple(2);
    }
    writer.end(Collection::Dict);
    sizes(writer, width, 1, NEEDS_PYTHON)?;
    end_dtype(writer);
    Ok(())
}

fn field_dtype(writer: &mut Writer<'_>, field: &RecordField) -> Result<()> {
    if field.shape().is_empty() {
        return dtype(writer, field.dtype(), field.byte_order());
    }
    let width = field.dtype().width() * field.shape().iter().product::<usize>();
    begin_dtype(writer, &format!("V{width}"), "|");
    dtype(writer, field.dtype(), field.byte_order())?;
    shape(writer, field.shape());
    writer.end_tuple(2);
    writer.raw(&[op::NONE; 2]);
    sizes(writer, width, 1, 0)?;
    end_dtype(writer);
    Ok(())
}

/// `dtype(code, False, True)` and the start of its state, which goes on with the subarray, the
/// names, the fields and the [`sizes`].
fn begin_dtype(writer: &mut Writer<'_>, code: &str, order: &str) {
    writer.begin_call("numpy", "dtype", 3);
    writer.str(code);
    writer.bool(false);
    writer.bool(true);
    writer.end_call(3);
    writer.op(op::MARK);
    writer.int(STATE_VERSION);
    writer.str(order);
}

fn sizes(writer: &mut Writer<'_>, width: usize, alignment: i64, flags: i64) -> Result<()> {
    let width = i32::try_from(width)
        .map_err(|_| Error::unsupported("an element of a numpy array is at most 2 GiB long"))?;
    writer.int(width.into());
    writer.int(alignment);
    writer.int(flags);
    Ok(())
}

fn end_dtype(writer: &mut Writer<'_>) {
    writer.raw(&[op::TUPLE, op::BUILD]);
}
