//! Reading single elements.

use std::fmt::{self, Write};

use half::{bf16, f16};

use super::{ByteOrder, DType, Offsets, RecordType, Tensor, TimeStep};
use crate::error::{Error, Result};
use crate::limits::Budget;

/// One element of a [`Tensor`]. Numbers are widened, which is exact.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar<'a> {
    /// A bool.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A float of any width.
    Float(f64),
    /// The real and the imaginary part.
    Complex(f64, f64),
    /// Text, without its padding.
    Text(Utf32<'a>),
    /// [`DType::Bytes`] without its padding, or all of a [`DType::Void`].
    Bytes(&'a [u8]),
    /// Steps since 1970, or `None` for NaT.
    DateTime(Option<i64>, TimeStep),
    /// Steps, or `None` for NaT.
    TimeDelta(Option<i64>, TimeStep),
    /// An element of a structured array.
    Record(Record<'a>),
}

impl<'a> Tensor<'a> {
    /// The element at `index`, which has an entry for each axis. `None` if it is out of bounds.
    pub fn get(&self, index: &[usize]) -> Option<Scalar<'_>> {
        let axes = || index.iter().zip(self.shape());
        if index.len() != self.shape().len() || axes().any(|(at, len)| at >= len) {
            return None;
        }
        self.nth(axes().fold(0, |position, (at, len)| position * len + at))
    }

    /// The element at `index` in C order.
    #[inline]
    pub(crate) fn nth(&self, mut index: usize) -> Option<Scalar<'_>> {
        if index >= self.len() {
            return None;
        }
        let mut offset = self.offset();
        for (len, stride) in self.shape().iter().zip(self.strides()).rev() {
            offset += index % len * stride;
            index /= len;
        }
        Some(self.read(offset))
    }

    /// The element of a tensor that has exactly one.
    #[inline]
    pub fn item(&self) -> Option<Scalar<'_>> {
        (self.len() == 1).then(|| self.read(self.offset()))
    }

    /// The elements in C order.
    ///
    /// # Errors
    ///
    /// If the tensor, written as nested lists, would be past the [limits](Self::with_limits).
    pub fn scalars(&self) -> Result<impl ExactSizeIterator<Item = Scalar<'_>>> {
        self.scalars_within(&mut self.budget())
    }

    /// Pays for the tensor as nested lists, then gives its elements in C order.
    pub(crate) fn scalars_within(
        &self,
        budget: &mut Budget,
    ) -> Result<impl ExactSizeIterator<Item = Scalar<'_>> + use<'_, 'a>> {
        self.spend_as_lists(budget)?;
        Ok(self.prepaid_scalars())
    }

    /// The elements in C order, for a caller that has already counted them against a budget.
    pub(crate) fn prepaid_scalars(&self) -> impl ExactSizeIterator<Item = Scalar<'_>> {
        Offsets::new(self.shape(), self.strides(), self.offset()).map(|offset| self.read(offset))
    }

    fn read(&self, offset: usize) -> Scalar<'_> {
        let dtype = self.dtype();
        let stored = &self.data()[offset..][..dtype.width()];
        match dtype {
            DType::Unicode(_) => Scalar::Text(Utf32::new(stored, self.byte_order())),
            DType::Bytes(_) => Scalar::Bytes(&stored[..unpadded_len(stored)]),
            DType::Void(_) => Scalar::Bytes(stored),
            DType::Record(dtype) => Scalar::Record(Record {
                dtype,
                bytes: stored,
            }),
            _ => {
                let mut bytes = [0; 16];
                bytes[..stored.len()].copy_from_slice(stored);
                self.normalize(&mut bytes[..stored.len()]);
                number(dtype, u128::from_le_bytes(bytes))
            }
        }
    }
}

fn unpadded_len(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)
}

#[inline]
fn number(dtype: &DType, bits: u128) -> Scalar<'static> {
    let half = |bits: u128| f16::from_bits(bits as u16).to_f64();
    let single = |bits: u128| f64::from(f32::from_bits(bits as u32));
    let double = |bits: u128| f64::from_bits(bits as u64);
    let time = Some(bits as i64).filter(|&count| count != i64::MIN);
    match dtype {
        DType::Bool => Scalar::Bool(bits != 0),
        DType::Int8 => Scalar::Int((bits as i8).into()),
        DType::Int16 => Scalar::Int((bits as i16).into()),
        DType::Int32 => Scalar::Int((bits as i32).into()),
        DType::Int64 => Scalar::Int(bits as i64),
        DType::UInt8 | DType::UInt16 | DType::UInt32 | DType::UInt64 => Scalar::UInt(bits as u64),
        DType::Float8E4M3Fn if bits & 0x7f == 0x7f => Scalar::Float(f64::NAN),
        DType::Float8E4M3Fnuz | DType::Float8E5M2Fnuz if bits == 0x80 => Scalar::Float(f64::NAN),
        DType::Float8E8M0Fnu if bits == 0xff => Scalar::Float(f64::NAN),
        DType::Float8E4M3Fn => Scalar::Float(finite_float8(bits as u8, 3, 7)),
        DType::Float8E4M3Fnuz => Scalar::Float(finite_float8(bits as u8, 3, 8)),
        DType::Float8E5M2Fnuz => Scalar::Float(finite_float8(bits as u8, 2, 16)),
        DType::Float8E8M0Fnu => Scalar::Float(power_of_two(bits as i32 - 127)),
        DType::Float8E5M2 => Scalar::Float(half(bits << 8)),
        DType::BFloat16 => Scalar::Float(bf16::from_bits(bits as u16).to_f64()),
        DType::Float16 => Scalar::Float(half(bits)),
        DType::Float32 => Scalar::Float(single(bits)),
        DType::Float64 => Scalar::Float(double(bits)),
        DType::Complex32 => Scalar::Complex(half(bits), half(bits >> 16)),
        DType::Complex64 => Scalar::Complex(single(bits), single(bits >> 32)),
        DType::Complex128 => Scalar::Complex(double(bits), double(bits >> 64)),
        DType::DateTime64(step) => Scalar::DateTime(time, *step),
        DType::TimeDelta64(step) => Scalar::TimeDelta(time, *step),
        _ => unreachable!("{dtype} is not a number"),
    }
}

fn finite_float8(bits: u8, fraction_bits: i32, bias: i32) -> f64 {
    let one = 1 << fraction_bits;
    let (exponent, fraction) = (i32::from(bits & 0x7f) / one, i32::from(bits) % one);
    let significand = fraction + if exponent == 0 { 0 } else { one };
    let sign = if bits & 0x80 == 0 { 1.0 } else { -1.0 };
    sign * f64::from(significand) * power_of_two(exponent.max(1) - bias - fraction_bits)
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// The text of a numpy `U` element. It displays with U+FFFD in place of what is not a character,
/// such as a lone surrogate.
#[derive(Clone, Copy)]
pub struct Utf32<'a> {
    units: &'a [[u8; 4]],
    order: ByteOrder,
}

impl<'a> Utf32<'a> {
    pub(crate) fn new(padded: &'a [u8], order: ByteOrder) -> Self {
        let units = padded.as_chunks().0;
        Self {
            units: &units[..unpadded_len(units.as_flattened()).div_ceil(4)],
            order,
        }
    }

    /// The code points as stored.
    pub fn code_points(self) -> impl ExactSizeIterator<Item = u32> + Clone + 'a {
        self.units.iter().map(move |&unit| match self.order {
            ByteOrder::Little => u32::from_le_bytes(unit),
            ByteOrder::Big => u32::from_be_bytes(unit),
        })
    }

    /// Appends the text to `out`. If a code point is not a character, it fails and appends nothing.
    pub(crate) fn append_to(self, out: &mut String) -> Result<()> {
        if let Some(point) = self
            .code_points()
            .find(|&point| char::from_u32(point).is_none())
        {
            return Err(Error::unsupported(format_args!(
                "text holds U+{point:04X}, which UTF-8 cannot express"
            )));
        }
        out.extend(self.code_points().filter_map(char::from_u32));
        Ok(())
    }
}

impl PartialEq for Utf32<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.code_points().eq(other.code_points())
    }
}

impl fmt::Display for Utf32<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code_points().try_for_each(|point| {
            f.write_char(char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
        })
    }
}

impl fmt::Debug for Utf32<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

/// One element of a structured array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    dtype: &'a RecordType,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Each field's name and value. The value is 0-d unless the field is a subarray.
    pub fn fields(self) -> impl ExactSizeIterator<Item = (&'a str, Tensor<'a>)> {
        let fields = self.dtype.fields().iter();
        fields.map(move |field| (field.name(), Tensor::of_field(field, self.bytes)))
    }
}
