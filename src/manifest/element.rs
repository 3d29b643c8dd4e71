//! One value as an element of a dtype.

use half::{bf16, f16};

use crate::error::{Error, ErrorKind, Result};
use crate::tensor::{DType, Scalar, Tensor};

/// `value` as a little-endian tensor of rank 0.
pub(super) fn encode(value: Scalar<'_>, dtype: &DType) -> Result<Tensor<'static>> {
    let start = leading_bytes(value, dtype).filter(|bytes| bytes.len() <= dtype.width());
    let start = start.ok_or_else(|| {
        let message = format_args!("{dtype} cannot hold the value {}", describe(value));
        Error::invalid_argument(message)
    })?;
    let mut bytes = zeroed(dtype.width())?;
    bytes[..start.len()].copy_from_slice(&start);
    Tensor::try_new(dtype.clone(), &[], bytes)
}

/// NaN or NaT, if the dtype has one.
pub(super) fn nan(dtype: &DType) -> Option<Tensor<'static>> {
    let value = match dtype {
        DType::DateTime64(step) => Scalar::DateTime(None, *step),
        DType::TimeDelta64(step) => Scalar::TimeDelta(None, *step),
        _ if dtype.is_complex() => Scalar::Complex(f64::NAN, f64::NAN),
        _ if dtype.is_float() => Scalar::Float(f64::NAN),
        _ => return None,
    };
    encode(value, dtype).ok()
}

pub(super) fn is_nan(value: Scalar<'_>) -> bool {
    match value {
        Scalar::Float(value) => value.is_nan(),
        Scalar::Complex(real, imaginary) => real.is_nan() || imaginary.is_nan(),
        Scalar::DateTime(count, _) | Scalar::TimeDelta(count, _) => count.is_none(),
        _ => false,
    }
}

/// A value as a message shows it.
pub(super) fn describe(value: Scalar<'_>) -> String {
    match value {
        Scalar::Bool(value) => value.to_string(),
        Scalar::Int(value) => value.to_string(),
        Scalar::UInt(value) => value.to_string(),
        Scalar::Float(value) => format!("{value:?}"),
        other => format!("{other:?}"),
    }
}

/// `len` zeros, with an error where `vec!` would abort.
pub(super) fn zeroed(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|error| {
        Error::from_source(ErrorKind::Limit, error).context(format_args!("{len} bytes of elements"))
    })?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// The bytes of the element, without the zeros that pad text.
fn leading_bytes(value: Scalar<'_>, dtype: &DType) -> Option<Vec<u8>> {
    use DType::*;
    let time = |count: Option<i64>| count.unwrap_or(i64::MIN).to_le_bytes().to_vec();
    match (dtype, value) {
        (Unicode(_), Scalar::Text(text)) => {
            Some(text.code_points().flat_map(u32::to_le_bytes).collect())
        }
        (Bytes(_) | Void(_), Scalar::Bytes(bytes)) => Some(bytes.to_vec()),
        (DateTime64(step), Scalar::DateTime(count, own))
        | (TimeDelta64(step), Scalar::TimeDelta(count, own)) => {
            (count.is_none() || own == *step).then(|| time(count))
        }
        (DateTime64(_) | TimeDelta64(_), _) => Some(time(Some(integer(value)?.try_into().ok()?))),
        (Bool, _) => Some(vec![u8::try_from(integer(value)?).ok().filter(|&n| n < 2)?]),
        (Complex32, _) => complex(value, &Float16),
        (Complex64, _) => complex(value, &Float32),
        (Complex128, _) => complex(value, &Float64),
        _ if dtype.is_float() => float(real(value)?, dtype),
        _ if dtype.is_integer() => {
            let (number, bits) = (integer(value)?, 8 * dtype.width());
            let range = match dtype {
                Int8 | Int16 | Int32 | Int64 => -(1 << (bits - 1))..1 << (bits - 1),
                _ => 0..1 << bits,
            };
            (range.contains(&number)).then(|| number.to_le_bytes()[..dtype.width()].to_vec())
        }
        _ => None,
    }
}

fn integer(value: Scalar<'_>) -> Option<i128> {
    match value {
        Scalar::Bool(value) => Some(value.into()),
        Scalar::Int(value) => Some(value.into()),
        Scalar::UInt(value) => Some(value.into()),
        Scalar::Float(value) if value.fract() == 0.0 => Some(value as i128),
        _ => None,
    }
}

fn real(value: Scalar<'_>) -> Option<f64> {
    match value {
        Scalar::Float(value) => Some(value),
        other => Some(integer(other)? as f64),
    }
}

fn complex(value: Scalar<'_>, part: &DType) -> Option<Vec<u8>> {
    let (real, imaginary) = match value {
        Scalar::Complex(real, imaginary) => (real, imaginary),
        other => (real(other)?, 0.0),
    };
    Some([float(real, part)?, float(imaginary, part)?].concat())
}

/// `None` if a finite value would overflow, or a float of eight bits cannot hold it exactly.
fn float(value: f64, dtype: &DType) -> Option<Vec<u8>> {
    let decode = |bytes: &[u8]| real(Tensor::try_new(dtype.clone(), &[], bytes).ok()?.item()?);
    let bytes = match dtype {
        DType::Float64 => value.to_le_bytes().to_vec(),
        DType::Float32 => (value as f32).to_le_bytes().to_vec(),
        DType::Float16 => f16::from_f64(value).to_le_bytes().to_vec(),
        DType::BFloat16 => bf16::from_f64(value).to_le_bytes().to_vec(),
        _ => {
            let same = |found: f64| found == value || (found.is_nan() && value.is_nan());
            vec![(0..=u8::MAX).find(|&bits| decode(&[bits]).is_some_and(same))?]
        }
    };
    (decode(&bytes)?.is_finite() == value.is_finite()).then_some(bytes)
}
