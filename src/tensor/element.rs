//! Tensors from and to slices of Rust numbers.

use std::borrow::Cow;

use arrow_buffer::ToByteSlice;

use super::pack::reserve;
use super::{ByteOrder, DType, Scalar, Tensor};
use crate::error::{Error, Result};

/// A Rust type that tensors convert to and from: `bool`, the integers up to 64 bits, `f32` and
/// `f64`. It is sealed.
pub trait Element: Sealed {
    /// The dtype of the same layout.
    const DTYPE: DType;
}

use sealed::Sealed;

mod sealed {
    use super::{Cow, Scalar};

    pub trait Sealed: Copy {
        fn native_bytes(values: &[Self]) -> Cow<'_, [u8]>;
        fn extend_from_le_bytes(values: &mut Vec<Self>, bytes: &[u8]);
        /// The same value, if this type holds it exactly.
        fn from_scalar(scalar: Scalar<'_>) -> Option<Self>;
    }
}

impl<'a> Tensor<'a> {
    /// A tensor over `values`, which are in C order. Only bools are copied.
    ///
    /// # Errors
    ///
    /// If `shape` does not have as many elements as `values`.
    pub fn from_slice<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self> {
        let tensor = Self::try_new(T::DTYPE, shape, T::native_bytes(values))?;
        Ok(tensor.with_byte_order(ByteOrder::NATIVE))
    }

    /// The elements in C order. The dtype need not be `T`'s, as long as no value changes: bfloat16
    /// reads as `f32`, and int64 as `u8` if every element is in range.
    ///
    /// # Errors
    ///
    /// If `T` cannot hold an element exactly, or repeated elements take the result past the
    /// [limits](Self::with_limits).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.budget()
            .spend((self.len() as u64).saturating_mul(size_of::<T>() as u64))?;
        let mut values = Vec::new();
        reserve(&mut values, self.len())?;
        if *self.dtype() == T::DTYPE {
            T::extend_from_le_bytes(&mut values, &self.to_packed_bytes()?);
            return Ok(values);
        }
        for (index, scalar) in self.prepaid_scalars().enumerate() {
            values.push(T::from_scalar(scalar).ok_or_else(|| {
                Error::mismatch(format_args!(
                    "element {index} of a tensor of {} does not fit {}",
                    self.dtype(),
                    T::DTYPE
                ))
            })?);
        }
        Ok(values)
    }
}

fn integer(scalar: Scalar<'_>) -> Option<i128> {
    match scalar {
        Scalar::Int(value) => Some(value.into()),
        Scalar::UInt(value) => Some(value.into()),
        _ => None,
    }
}

fn float(scalar: Scalar<'_>) -> Option<f64> {
    match scalar {
        Scalar::Float(value) => Some(value),
        other => integer(other)
            .filter(|&n| n as f64 as i128 == n)
            .map(|n| n as f64),
    }
}

fn to_integer<T: TryFrom<i128>>(scalar: Scalar<'_>) -> Option<T> {
    integer(scalar)?.try_into().ok()
}

fn to_single(scalar: Scalar<'_>) -> Option<f32> {
    let wide = float(scalar)?;
    Some(wide as f32).filter(|&narrow| f64::from(narrow) == wide || wide.is_nan())
}

macro_rules! numbers {
    ($($rust:ty: $dtype:ident by $convert:ident,)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }

        impl Sealed for $rust {
            fn native_bytes(values: &[Self]) -> Cow<'_, [u8]> {
                values.to_byte_slice().into()
            }

            fn extend_from_le_bytes(values: &mut Vec<Self>, bytes: &[u8]) {
                values.extend(bytes.as_chunks().0.iter().map(|&bytes| Self::from_le_bytes(bytes)));
            }

            fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
                $convert(scalar)
            }
        }
    )*};
}

numbers! {
    i8: Int8 by to_integer,
    i16: Int16 by to_integer,
    i32: Int32 by to_integer,
    i64: Int64 by to_integer,
    u8: UInt8 by to_integer,
    u16: UInt16 by to_integer,
    u32: UInt32 by to_integer,
    u64: UInt64 by to_integer,
    f32: Float32 by to_single,
    f64: Float64 by float,
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Sealed for bool {
    fn native_bytes(values: &[Self]) -> Cow<'_, [u8]> {
        values.iter().map(|&value| u8::from(value)).collect()
    }

    fn extend_from_le_bytes(values: &mut Vec<Self>, bytes: &[u8]) {
        values.extend(bytes.iter().map(|&byte| byte != 0));
    }

    fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
        match scalar {
            Scalar::Bool(value) => Some(value),
            _ => None,
        }
    }
}
