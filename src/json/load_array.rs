//! Reading the JSON forms of arrays of the Python package muutils.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use half::f16;

use super::options::ArrayMode;
use super::parsed::{Document, External, expected, format, get, items, member, text, utf8};
use crate::error::{Error, Result};
use crate::limits::{Budget, MAX_RANK};
use crate::pickle::{self, Kind, Text, Value};
use crate::python::ArrayOrigin;
use crate::python::walk::unravel;
use crate::tensor::{DType, Dims, Tensor, element_count};

pub(super) enum Array<'t> {
    Tensor(Cow<'t, Tensor<'static>>),
    /// One of dtype `object` or `StringDType`, with its elements in C order.
    Objects(DType, Dims, Vec<Value<'t>>),
}

/// The array that `json` stands for, if it claims to be one.
pub(super) fn recognise<'t>(
    json: Value<'t>,
    document: &'t Document,
    budget: &mut Budget,
) -> Result<Option<Array<'t>>> {
    let Some(mode) = mode_of(json)? else {
        return Ok(None);
    };
    let shape = member(json, "shape", shape)?;
    let (dtype, order) = member(json, "dtype", |name| match text(name)? {
        "T" => Ok((DType::String, Default::default())),
        name => DType::parse(name),
    })?;
    let count = element_count(&shape, dtype.width())?;
    if let Some(claimed) = get(json, "n_elements")
        && claimed.as_i64() != count.try_into().ok()
    {
        let error = expected(claimed, format_args!("{count} for the shape {shape:?}"));
        return Err(error.under_key("n_elements"));
    }
    if mode == ArrayMode::ZeroDim && !shape.is_empty() {
        let message = format_args!("a zero_dim array cannot have the shape {shape:?}");
        return Err(Error::malformed(message));
    }
    if mode == ArrayMode::External {
        return external(document.external(json), &dtype, &shape).map(Some);
    }
    let array = member(json, "data", |data| {
        let bytes = match mode {
            _ if mode.is_raw() && dtype.has_objects() => {
                let message = format_args!("the mode {mode} cannot hold Python objects");
                return Err(Error::unsupported(message));
            }
            ArrayMode::HexMeta => hex(data)?,
            ArrayMode::Base64Meta => base64(data)?,
            _ => return from_lists(data, dtype, shape, budget),
        };
        let tensor = Tensor::try_new(dtype, &shape, bytes)?;
        Ok(Array::Tensor(Cow::Owned(tensor.with_byte_order(order))))
    });
    array.map(Some)
}

/// The mode that an object names. muutils also marks sets and dataclasses, which have none.
fn mode_of(json: Value<'_>) -> Result<Option<ArrayMode>> {
    use ArrayOrigin::*;
    let Some(format) = format(json) else {
        return Ok(None);
    };
    let (class, suffix) = format.split_once(':').unwrap_or((format, ""));
    let classes = [Numpy, Torch, TorchParameter].map(ArrayOrigin::class_name);
    match ArrayMode::from_name(suffix) {
        Some(mode) if mode != ArrayMode::List => Ok(Some(mode)),
        _ if classes.contains(&class) => Err(Error::malformed(format_args!(
            "the format {format:?} names no array mode"
        ))),
        _ => Ok(None),
    }
}

fn shape(json: Value<'_>) -> Result<Dims> {
    let lengths = items(json)?;
    if lengths.len() > MAX_RANK {
        return Err(expected(json, format_args!("at most {MAX_RANK} axes")));
    }
    let length = |len: Value<'_>| len.as_usize().ok_or_else(|| expected(len, "a length"));
    lengths.iter().map(length).collect()
}

fn external<'t>(member: Option<&'t External>, dtype: &DType, shape: &[usize]) -> Result<Array<'t>> {
    let Some(External::Array(tensor)) = member else {
        return Err(Error::malformed(
            "an external value can be read only with its ZANJ archive",
        ));
    };
    match (tensor.dtype(), tensor.shape()) {
        found if found == (dtype, shape) => Ok(Array::Tensor(Cow::Borrowed(tensor))),
        (found, found_shape) => Err(Error::malformed(format_args!(
            "expected a member of {dtype} {shape:?}, found one of {found} {found_shape:?}"
        ))),
    }
}

fn hex(data: Value<'_>) -> Result<Vec<u8>> {
    let pairs = text(data)?.as_bytes().chunks(2);
    let bytes: Option<_> = pairs
        .map(|pair| Some(pickle::text::hex(pair, 2)? as u8))
        .collect();
    bytes.ok_or_else(|| expected(data, "pairs of hex digits"))
}

pub(super) fn base64(data: Value<'_>) -> Result<Vec<u8>> {
    let bytes = STANDARD.decode(text(data)?);
    bytes.map_err(|error| Error::malformed(format_args!("not base64: {error}")))
}

/// A bare list or scalar, with the shape and the dtype that numpy would give it.
pub(super) fn infer<'t>(json: Value<'t>, budget: &mut Budget) -> Result<Array<'t>> {
    let (mut shape, mut first) = (Dims::new(), Some(json));
    while let Some(items) = first.and_then(|first| first.as_sequence())
        && shape.len() <= MAX_RANK
    {
        shape.push(items.len());
        first = items.get(0);
    }
    element_count(&shape, 1)?;
    let elements = flatten(json, &shape)?;
    let all = |fits: fn(Kind<'_>) -> bool| elements.iter().all(|element| fits(element.kind()));
    let dtype = if elements.is_empty() {
        DType::Float64
    } else if all(|kind| matches!(kind, Kind::Bool(_))) {
        DType::Bool
    } else if all(|kind| matches!(kind, Kind::Bool(_) | Kind::Int(_))) {
        DType::Int64
    } else if all(|kind| matches!(kind, Kind::Bytes(_))) {
        DType::UInt64
    } else {
        DType::Float64
    };
    from_lists(json, dtype, shape, budget)
}

fn from_lists<'t>(
    data: Value<'t>,
    dtype: DType,
    shape: Dims,
    budget: &mut Budget,
) -> Result<Array<'t>> {
    let elements = flatten(data, &shape)?;
    let not_text = |element: &&Value<'_>| utf8(**element).is_none();
    if dtype == DType::String
        && let Some(element) = elements.iter().find(not_text)
    {
        return Err(expected(*element, "a string"));
    }
    if dtype.has_objects() {
        return Ok(Array::Objects(dtype, shape, elements));
    }
    let len = elements.len().saturating_mul(dtype.width());
    budget.spend(len as u64)?;
    let mut bytes = Vec::with_capacity(len);
    for (index, &element) in elements.iter().enumerate() {
        let pushed = push_element(&mut bytes, element, &dtype)?;
        pushed.ok_or_else(|| {
            let error = expected(element, format_args!("a value of {dtype}"));
            unravel(&shape, index)
                .into_iter()
                .rfold(error, Error::under_index)
        })?;
    }
    Ok(Array::Tensor(Cow::Owned(Tensor::try_new(
        dtype, &shape, bytes,
    )?)))
}

/// The elements of nested lists that have exactly this shape, in C order.
fn flatten<'t>(data: Value<'t>, shape: &[usize]) -> Result<Vec<Value<'t>>> {
    let mut level = vec![data];
    for (axis, &len) in shape.iter().enumerate() {
        let mut inner = Vec::new();
        for json in level {
            match json.kind() {
                Kind::List(items) if items.len() == len => inner.extend(items),
                _ => {
                    let what = format_args!("an array of {len}, for axis {axis} of {shape:?}");
                    return Err(expected(json, what));
                }
            }
        }
        level = inner;
    }
    Ok(level)
}

/// Appends an element's little-endian bytes. Gives `None` if the value does not fit the dtype.
fn push_element(out: &mut Vec<u8>, json: Value<'_>, dtype: &DType) -> Result<Option<()>> {
    use DType::*;
    let width = dtype.width();
    let mut int = |least: i128, most: i128| {
        let value = integer(json).filter(|value| (least..=most).contains(value))?;
        out.extend_from_slice(&value.to_le_bytes()[..width]);
        Some(())
    };
    Ok(match dtype {
        Bool => int(0, 1),
        Int8 | Int16 | Int32 | Int64 => int(-1 << (8 * width - 1), (1 << (8 * width - 1)) - 1),
        UInt8 | UInt16 | UInt32 | UInt64 => int(0, (1 << (8 * width)) - 1),
        DateTime64(_) | TimeDelta64(_) if json.is_none() => {
            out.extend(i64::MIN.to_le_bytes());
            Some(())
        }
        DateTime64(_) | TimeDelta64(_) => int(i64::MIN.into(), i64::MAX.into()),
        Float16 | Float32 | Float64 => float(json).and_then(|value| push_float(out, value, width)),
        Unicode(_) => push_text(out, json, width),
        _ => {
            let message = format_args!("lists cannot hold {dtype}; it needs array_b64_meta");
            return Err(Error::unsupported(message));
        }
    })
}

fn integer(json: Value<'_>) -> Option<i128> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match json.kind() {
        Kind::Bool(value) => Some(value.into()),
        Kind::Int(value) => Some(value.into()),
        Kind::Bytes(digits) => str::from_utf8(digits).ok()?.parse().ok(),
        Kind::Float(value) if value.fract() == 0.0 && value.abs() <= EXACT => Some(value as i128),
        _ => None,
    }
}

fn float(json: Value<'_>) -> Option<f64> {
    match json.kind() {
        Kind::Float(value) => Some(value),
        Kind::None | Kind::Str("NaN") => Some(f64::NAN),
        Kind::Str("Infinity") => Some(f64::INFINITY),
        Kind::Str("-Infinity") => Some(f64::NEG_INFINITY),
        _ => integer(json).map(|value| value as f64),
    }
}

/// Rounds to the width, but not up to infinity.
fn push_float(out: &mut Vec<u8>, value: f64, width: usize) -> Option<()> {
    let mut push = |bytes: &[u8], finite: bool| {
        (finite == value.is_finite()).then(|| out.extend_from_slice(bytes))
    };
    match width {
        2 => {
            let half = f16::from_f64(value);
            push(&half.to_le_bytes(), half.is_finite())
        }
        4 => push(&(value as f32).to_le_bytes(), (value as f32).is_finite()),
        _ => push(&value.to_le_bytes(), value.is_finite()),
    }
}

fn push_text(out: &mut Vec<u8>, json: Value<'_>, width: usize) -> Option<()> {
    let end = out.len() + width;
    out.extend(
        Text::new(utf8(json)?)?
            .code_points()
            .flat_map(u32::to_le_bytes),
    );
    (out.len() <= end).then(|| out.resize(end, 0))
}
