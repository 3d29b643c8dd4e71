//! The mapping between dtypes and Arrow's element types.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, FixedSizeBinaryArray, LargeStringArray};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::{DataType, TimeUnit as ArrowUnit};
use arrow_select::nullif::nullif;

use crate::error::{Error, Result};
use crate::tensor::{ByteOrder, DType, TimeStep, TimeUnit, Utf32};

/// The types that have the same little-endian bytes on both sides.
const SAME: [(DType, DataType); 11] = [
    (DType::Int8, DataType::Int8),
    (DType::Int16, DataType::Int16),
    (DType::Int32, DataType::Int32),
    (DType::Int64, DataType::Int64),
    (DType::UInt8, DataType::UInt8),
    (DType::UInt16, DataType::UInt16),
    (DType::UInt32, DataType::UInt32),
    (DType::UInt64, DataType::UInt64),
    (DType::Float16, DataType::Float16),
    (DType::Float32, DataType::Float32),
    (DType::Float64, DataType::Float64),
];

/// The Arrow type that has the same bytes as `dtype`, if there is one.
pub(crate) fn element_type(dtype: &DType) -> Option<DataType> {
    Some(SAME.iter().find(|(same, _)| same == dtype)?.1.clone())
}

/// Ray's padded UTF-32 as `Utf8`.
pub(super) fn unpadded_text(values: &FixedSizeBinaryArray) -> Result<ArrayRef> {
    let (mut builder, mut text) = (StringBuilder::new(), String::new());
    for padded in values {
        text.clear();
        Utf32::new(padded.unwrap_or_default(), ByteOrder::Little).append_to(&mut text)?;
        check_offset(builder.values_slice().len() + text.len())?;
        builder.append_option(padded.map(|_| &text));
    }
    Ok(Arc::new(builder.finish()))
}

/// Ray stores numpy's NaT as the least count, where Arrow has a null.
pub(crate) fn without_nat(values: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    if !matches!(values.data_type(), Timestamp(..) | Duration(_) | Date64) {
        return Ok(values.clone());
    }
    let counts = arrow_cast::cast(values, &Int64)?;
    let is_nat = BooleanArray::from_unary(counts.as_primitive::<Int64Type>(), |n| n == i64::MIN);
    Ok(nullif(values, &is_nat)?)
}

/// `offset` as an offset of a `List`, `Utf8` or `Binary` array.
pub(super) fn check_offset(offset: usize) -> Result<i32> {
    i32::try_from(offset)
        .map_err(|_| Error::unsupported("the tensors of one batch overflow Arrow's 32-bit offsets"))
}

/// The elements of a tensor column, ready to be sliced into the bytes of each row.
#[derive(Clone, Debug)]
pub(super) enum Elements {
    /// The bytes are those of the dtype.
    Packed(DType, Buffer),
    Bools(BooleanBuffer),
    Text(LargeStringArray),
}

impl Elements {
    /// `chars` says that fixed-size binary elements are padded UTF-32.
    pub(super) fn try_new(values: &ArrayRef, chars: Option<u32>) -> Result<Self> {
        let step = |unit: &ArrowUnit| {
            TimeStep::from(match unit {
                ArrowUnit::Second => TimeUnit::Second,
                ArrowUnit::Millisecond => TimeUnit::Millisecond,
                ArrowUnit::Microsecond => TimeUnit::Microsecond,
                ArrowUnit::Nanosecond => TimeUnit::Nanosecond,
            })
        };
        let times = |dtype| -> Result<Self> {
            let counts = arrow_cast::cast(values, &DataType::Int64)?;
            let counts = counts.as_primitive::<Int64Type>().iter();
            let counts = counts.map(|count| count.unwrap_or(i64::MIN));
            Ok(Self::Packed(dtype, Buffer::from_iter(counts)))
        };
        let dtype = match values.data_type() {
            DataType::Boolean => return Ok(Self::Bools(values.as_boolean().values().clone())),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                let text = arrow_cast::cast(values, &DataType::LargeUtf8)?;
                return Ok(Self::Text(text.as_string().clone()));
            }
            DataType::Timestamp(unit, _) => return times(DType::DateTime64(step(unit))),
            DataType::Duration(unit) => return times(DType::TimeDelta64(step(unit))),
            DataType::Date32 => return times(DType::DateTime64(TimeUnit::Day.into())),
            DataType::Date64 => return times(DType::DateTime64(TimeUnit::Millisecond.into())),
            &DataType::FixedSizeBinary(width) => {
                chars.map_or(DType::Void(width as u32), DType::Unicode)
            }
            other if let Some((dtype, _)) = SAME.iter().find(|row| row.1 == *other) => {
                dtype.clone()
            }
            other => {
                let message = format_args!("no dtype holds elements of {other}");
                return Err(Error::unsupported(message));
            }
        };
        let data = values.to_data();
        let bytes = data.buffers()[0]
            .slice_with_length(data.offset() * dtype.width(), data.len() * dtype.width());
        Ok(Self::Packed(dtype, bytes))
    }

    /// Whether a null element has a value to stand for it, which is NaT.
    pub(super) fn holds_nulls(&self) -> bool {
        matches!(
            self,
            Self::Packed(DType::DateTime64(_) | DType::TimeDelta64(_), _)
        )
    }

    /// The dtype and the packed bytes of some elements. Text is padded to the longest.
    pub(super) fn slice(&self, range: Range<usize>) -> Result<(DType, Cow<'_, [u8]>)> {
        Ok(match self {
            Self::Packed(dtype, bytes) => {
                let span = range.start * dtype.width()..range.end * dtype.width();
                (dtype.clone(), bytes[span].into())
            }
            Self::Bools(bits) => (
                DType::Bool,
                range.map(|at| u8::from(bits.value(at))).collect(),
            ),
            Self::Text(strings) => {
                let texts = range.clone().map(|at| strings.value(at));
                let chars = texts
                    .clone()
                    .map(|text| text.chars().count())
                    .fold(1, usize::max);
                let stored = texts.clone().map(|text| text.len() + 4).sum();
                let mut budget = crate::Limits::new().budget(stored);
                budget.spend((range.len() as u64).saturating_mul(4 * chars as u64))?;
                let padded =
                    texts.flat_map(|text| text.chars().chain(std::iter::repeat('\0')).take(chars));
                let bytes = padded.flat_map(|c| u32::from(c).to_le_bytes());
                (DType::Unicode(check_offset(chars)? as u32), bytes.collect())
            }
        })
    }
}
