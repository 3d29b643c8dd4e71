//! Reading the JSON forms of arrays of the Python package muutils.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use half::f16;

use super::array::FORMAT;
use super::options::ArrayMode;
use super::tape::{Attachment, Form, Json};
use crate::error::{Error, Result};
use crate::limits::{Budget, MAX_RANK};
use crate::pickle::Text;
use crate::python::ArrayOrigin;
use crate::tensor::{DType, Dims, Tensor, element_count};

pub(super) enum Array<'t> {
    Tensor(Tensor<'static>),
    /// One from a member of a ZANJ archive.
    Attached(&'t Tensor<'static>),
    /// One of dtype `object` or `StringDType`, with its elements in C order.
    Objects(DType, Dims, Vec<Json<'t>>),
}

/// The array that `json` stands for, if it claims to be one.
pub(super) fn recognise<'t>(
    json: Json<'t>,
    required: Option<ArrayMode>,
    budget: &mut Budget,
) -> Result<Option<Array<'t>>> {
    let Some(mode) = mode_of(json)? else {
        return Ok(None);
    };
    check_mode(mode, required)?;
    let shape = json.member("shape", shape)?;
    let (dtype, order) = json.member("dtype", |name| match name.str()? {
        "T" => Ok((DType::String, Default::default())),
        name => DType::parse(name),
    })?;
    let count = element_count(&shape, dtype.width())?;
    if let Some(claimed) = json.get("n_elements")
        && claimed.as_i64() != count.try_into().ok()
    {
        let error = claimed.expected(format_args!("{count} for the shape {shape:?}"));
        return Err(error.under_key("n_elements"));
    }
    if mode == ArrayMode::ZeroDim && !shape.is_empty() {
        let message = format_args!("a zero_dim array cannot have the shape {shape:?}");
        return Err(Error::malformed(message));
    }
    if mode == ArrayMode::External {
        return attached(json, &dtype, &shape).map(Some);
    }
    let array = json.member("data", |data| {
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
        Ok(Array::Tensor(tensor.with_byte_order(order)))
    });
    array.map(Some)
}

/// The mode that an object names. muutils also marks sets and dataclasses, which have none.
fn mode_of(json: Json<'_>) -> Result<Option<ArrayMode>> {
    use ArrayOrigin::*;
    let Some(format) = json.get(FORMAT).and_then(Json::as_str) else {
        return Ok(None);
    };
    let (class, suffix) = format.split_once(':').unwrap_or((format, ""));
    match ArrayMode::from_name(suffix) {
        Some(mode) if mode != ArrayMode::List => Ok(Some(mode)),
        _ if [Numpy, Torch, TorchParameter]
            .map(ArrayOrigin::class_name)
            .contains(&class) =>
        {
            Err(Error::malformed(format_args!(
                "the format {format:?} names no array mode"
            )))
        }
        _ => Ok(None),
    }
}

fn check_mode(found: ArrayMode, required: Option<ArrayMode>) -> Result<()> {
    match required {
        Some(required) if required != found => Err(Error::mismatch(format_args!(
            "expected an array in the mode {required}, found one in {found}"
        ))),
        _ => Ok(()),
    }
}

fn shape(json: Json<'_>) -> Result<Dims> {
    let lengths = json.items()?;
    if lengths.len() > MAX_RANK {
        return Err(json.expected(format_args!("at most {MAX_RANK} axes")));
    }
    let length = |len: Json<'_>| {
        let valid = len.as_i64().and_then(|len| len.try_into().ok());
        valid.ok_or_else(|| len.expected("a length"))
    };
    lengths.map(length).collect::<Result<Dims>>()
}

fn attached<'t>(json: Json<'t>, dtype: &DType, shape: &[usize]) -> Result<Array<'t>> {
    let Some(Attachment::Array(tensor)) = json.attachment() else {
        return Err(Error::malformed(
            "an external value can be read only with its ZANJ archive",
        ));
    };
    match (tensor.dtype(), tensor.shape()) {
        found if found == (dtype, shape) => Ok(Array::Attached(tensor)),
        (found, found_shape) => Err(Error::malformed(format_args!(
            "expected a member of {dtype} {shape:?}, found one of {found} {found_shape:?}"
        ))),
    }
}

fn hex(data: Json<'_>) -> Result<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let byte = |&[high, low]: &[u8; 2]| Some((digit(high)? << 4 | digit(low)?) as u8);
    let bytes = match data.str()?.as_bytes().as_chunks() {
        (pairs, []) => pairs.iter().map(byte).collect(),
        _ => None,
    };
    bytes.ok_or_else(|| data.expected("pairs of hex digits"))
}

pub(super) fn base64(data: Json<'_>) -> Result<Vec<u8>> {
    let bytes = STANDARD.decode(data.str()?);
    bytes.map_err(|error| Error::malformed(format_args!("not base64: {error}")))
}

/// A bare list or scalar, with the shape and the dtype that numpy would give it.
pub(super) fn infer<'t>(
    json: Json<'t>,
    required: Option<ArrayMode>,
    budget: &mut Budget,
) -> Result<Array<'t>> {
    check_mode(ArrayMode::List, required)?;
    let (mut shape, mut first) = (Dims::new(), Some(json));
    while let Some(Form::Array(mut items)) = first.map(Json::form)
        && shape.len() <= MAX_RANK
    {
        shape.push(items.len());
        first = items.next();
    }
    element_count(&shape, 1)?;
    let elements = flatten(json, &shape)?;
    let all = |fits: fn(Form<'_>) -> bool| elements.iter().all(|element| fits(element.form()));
    let dtype = if elements.is_empty() {
        DType::Float64
    } else if all(|form| matches!(form, Form::Bool(_))) {
        DType::Bool
    } else if all(|form| matches!(form, Form::Bool(_) | Form::Int(_))) {
        DType::Int64
    } else if all(|form| matches!(form, Form::BigInt(_))) {
        DType::UInt64
    } else {
        DType::Float64
    };
    from_lists(json, dtype, shape, budget)
}

fn from_lists<'t>(
    data: Json<'t>,
    dtype: DType,
    shape: Dims,
    budget: &mut Budget,
) -> Result<Array<'t>> {
    let elements = flatten(data, &shape)?;
    let not_text = |element: &&Json<'_>| !matches!(element.form(), Form::Str(_));
    if dtype == DType::String
        && let Some(element) = elements.iter().find(not_text)
    {
        return Err(element.expected("a string"));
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
            let error = element.expected(format_args!("a value of {dtype}"));
            let by_axis = |(error, rest): (Error, usize), len: &usize| {
                (error.under_index(rest % len), rest / len)
            };
            shape.iter().rev().fold((error, index), by_axis).0
        })?;
    }
    Tensor::try_new(dtype, &shape, bytes).map(Array::Tensor)
}

/// The elements of nested lists that have exactly this shape, in C order.
fn flatten<'t>(data: Json<'t>, shape: &[usize]) -> Result<Vec<Json<'t>>> {
    let mut level = vec![data];
    for (axis, &len) in shape.iter().enumerate() {
        let mut inner = Vec::new();
        for json in level {
            match json.form() {
                Form::Array(items) if items.len() == len => inner.extend(items),
                _ => {
                    let what = format_args!("an array of {len}, for axis {axis} of {shape:?}");
                    return Err(json.expected(what));
                }
            }
        }
        level = inner;
    }
    Ok(level)
}

/// Appends an element's little-endian bytes. Gives `None` if the value does not fit the dtype.
fn push_element(out: &mut Vec<u8>, json: Json<'_>, dtype: &DType) -> Result<Option<()>> {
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
        DateTime64(_) | TimeDelta64(_) if json.is_null() => {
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

fn integer(json: Json<'_>) -> Option<i128> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    match json.form() {
        Form::Bool(value) => Some(value.into()),
        Form::Int(value) => Some(value.into()),
        Form::BigInt(digits) => str::from_utf8(digits).ok()?.parse().ok(),
        Form::Float(value) if value.fract() == 0.0 && value.abs() <= EXACT => Some(value as i128),
        _ => None,
    }
}

fn float(json: Json<'_>) -> Option<f64> {
    match json.form() {
        Form::Float(value) => Some(value),
        Form::Null | Form::Str(b"NaN") => Some(f64::NAN),
        Form::Str(b"Infinity") => Some(f64::INFINITY),
        Form::Str(b"-Infinity") => Some(f64::NEG_INFINITY),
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

fn push_text(out: &mut Vec<u8>, json: Json<'_>, width: usize) -> Option<()> {
    let Form::Str(text) = json.form() else {
        return None;
    };
    let end = out.len() + width;
    out.extend(Text::new(text)?.code_points().flat_map(u32::to_le_bytes));
    (out.len() <= end).then(|| out.resize(end, 0))
}
