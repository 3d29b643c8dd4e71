//! The `.zarray` and `.zattrs` documents of an array, written and read.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::error::{Error, ErrorKind, Result};
use crate::limits::MAX_FILL_BYTES;
use crate::manifest::array::ManifestArray;
use crate::tensor::{ByteOrder, DType, RecordField, RecordType, Scalar, Tensor, Utf32};

const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";
/// The dtype whose bits the array holds, if Zarr lacks it.
const TRUE_DTYPE: &str = "true_dtype";
/// [`ManifestArray::transpose_axes`].
const TRANSPOSE_AXES: &str = "transpose_axes";

/// A `.zarray` document.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Zarray {
    zarr_format: u32,
    shape: Vec<usize>,
    chunks: Vec<usize>,
    dtype: Value,
    order: String,
    #[serde(default)]
    fill_value: Value,
    #[serde(default)]
    compressor: Value,
    filters: Option<Vec<Value>>,
    #[serde(skip_serializing)]
    dimension_separator: Option<char>,
}

/// The unsigned integer that stands for a number that numpy lacks.
fn bits_of(dtype: &DType) -> Option<DType> {
    let lacking = dtype.torch_name().is_some() && dtype.numpy_code(ByteOrder::Little).is_none();
    lacking.then(|| match dtype.width() {
        1 => DType::UInt8,
        2 => DType::UInt16,
        _ => DType::UInt32,
    })
}

/// The two documents of `array`, whose axes have these names.
pub(super) fn describe(array: &ManifestArray, dimensions: &[String]) -> Result<(Zarray, Value)> {
    let mut attributes = array.attributes.as_deref().cloned().unwrap_or_default();
    attributes.insert(DIMENSIONS.into(), json!(dimensions));
    if let Some(axes) = array.transpose_axes() {
        attributes.insert(TRANSPOSE_AXES.into(), json!(axes));
    }
    let bits = bits_of(&array.dtype);
    if bits.is_some() {
        attributes.insert(TRUE_DTYPE.into(), json!(array.dtype.to_string()));
    }
    let dtype = bits.as_ref().unwrap_or(&array.dtype);
    // xarray masks whatever equals the fill value, so there is none unless one is needed.
    let fill_value = match array.fill.is_some() || array.has_missing_chunks() {
        true => write_fill(&Tensor::try_new(
            dtype.clone(),
            &[],
            array.filler()?.data(),
        )?)?,
        false => Value::Null,
    };
    let zarray = Zarray {
        zarr_format: 2,
        shape: array.shape.to_vec(),
        chunks: array.chunk_shape.to_vec(),
        dtype: write_dtype(dtype, array.byte_order)?,
        order: "C".into(),
        fill_value,
        compressor: Value::Null,
        filters: None,
        dimension_separator: None,
    };
    Ok((zarray, attributes.into()))
}

fn write_dtype(dtype: &DType, order: ByteOrder) -> Result<Value> {
    let written = match dtype {
        DType::Record(record) => write_fields(record, dtype.width()),
        _ => dtype.numpy_code(order).map(Value::from),
    };
    written.ok_or_else(|| {
        Error::unsupported(format_args!(
            "zarr reads only records of plain fields without gaps, found {dtype}"
        ))
    })
}

fn write_fields(record: &RecordType, width: usize) -> Option<Value> {
    let mut end = 0;
    let fields = record.fields().iter().map(|field| {
        if field.offset() != end || !field.shape().is_empty() {
            return None;
        }
        end += field.dtype().width();
        let code = field.dtype().numpy_code(field.byte_order())?;
        Some(json!([field.name(), code]))
    });
    let fields = fields.collect::<Option<Value>>()?;
    (end == width).then_some(fields)
}

fn read_dtype(dtype: &Value) -> Result<(DType, ByteOrder)> {
    if let Some(code) = dtype.as_str() {
        return DType::parse(code);
    }
    let named = Vec::<(String, String)>::deserialize(dtype)
        .map_err(|_| Error::unsupported(format_args!("unknown dtype {dtype}")))?;
    let (mut fields, mut end) = (Vec::new(), 0_usize);
    for (name, code) in named {
        let ((dtype, order), offset) = (DType::parse(&code)?, end);
        end = end.saturating_add(dtype.width());
        fields.push(RecordField::new(name, dtype, offset).with_byte_order(order));
    }
    let record = RecordType::try_new(fields, end)?;
    Ok((DType::Record(record), ByteOrder::Little))
}

fn write_fill(element: &Tensor<'_>) -> Result<Value> {
    let float = |value: f64| match value {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if value.is_nan() => json!("NaN"),
        _ => json!(value),
    };
    Ok(match element.item().expect("its rank is 0") {
        Scalar::Bool(value) => json!(value),
        Scalar::Int(value) => json!(value),
        Scalar::UInt(value) => json!(value),
        Scalar::Float(value) => float(value),
        Scalar::Complex(real, imaginary) => json!([float(real), float(imaginary)]),
        Scalar::DateTime(count, _) | Scalar::TimeDelta(count, _) => {
            json!(count.unwrap_or(i64::MIN))
        }
        Scalar::Text(text) => {
            let mut string = String::new();
            text.append_to(&mut string)?;
            json!(string)
        }
        Scalar::Bytes(_) | Scalar::Record(_) => json!(BASE64_STANDARD.encode(element.data())),
    })
}

/// The element of `dtype` that a `fill_value` other than null stands for.
fn read_fill(fill: &Value, dtype: &DType) -> Result<Tensor<'static>> {
    if dtype.width() > MAX_FILL_BYTES {
        let message =
            format_args!("a fill value may have {MAX_FILL_BYTES} bytes, not those of {dtype}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let invalid = || Error::malformed(format_args!("{fill} is no fill value for {dtype}"));
    let float = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let bytes;
    let value = match (dtype, fill) {
        (DType::Unicode(_), Value::String(text)) => {
            bytes = Vec::from_iter(text.chars().flat_map(|c| u32::from(c).to_le_bytes()));
            Some(Scalar::Text(Utf32::new(&bytes, ByteOrder::Little)))
        }
        (DType::Bytes(_) | DType::Void(_) | DType::Record(_), Value::String(text)) => {
            bytes = BASE64_STANDARD.decode(text).map_err(|_| invalid())?;
            if let DType::Record(_) = dtype {
                return Tensor::try_new(dtype.clone(), &[], bytes).map_err(|_| invalid());
            }
            Some(Scalar::Bytes(&bytes))
        }
        (_, Value::String(text)) if text == "NaT" => Some(Scalar::Int(i64::MIN)),
        (_, Value::Bool(value)) => Some(Scalar::Bool(*value)),
        (_, Value::Array(parts)) => match &parts[..] {
            [real, imaginary] => float(real)
                .zip(float(imaginary))
                .map(|(real, imaginary)| Scalar::Complex(real, imaginary)),
            _ => None,
        },
        _ => (fill.as_i64().map(Scalar::Int))
            .or_else(|| fill.as_u64().map(Scalar::UInt))
            .or_else(|| float(fill).map(Scalar::Float)),
    };
    crate::manifest::element::encode(value.ok_or_else(invalid)?, dtype).map_err(|_| invalid())
}

/// The array that a `.zarray` describes, with every chunk missing, and what separates the indices
/// in the keys of its chunks.
pub(super) fn read_array(zarray: Value) -> Result<(ManifestArray, char)> {
    let mut zarray = Zarray::deserialize(zarray).map_err(Error::malformed)?;
    let refuse = |what: &str| Err(Error::unsupported(format_args!("{what} is not supported")));
    if zarray.zarr_format != 2 {
        return refuse(&format!("Zarr format {}", zarray.zarr_format));
    }
    let filter = zarray.filters.iter().flatten().next();
    if let Some(codec) = filter.or(Some(&zarray.compressor).filter(|c| !c.is_null())) {
        return refuse(&format!("chunks must be plain bytes: the codec {codec}"));
    }
    if zarray.order != "C" && zarray.shape.len() > 1 {
        return refuse(&format!("order {:?}", zarray.order));
    }
    for (chunk, &len) in zarray.chunks.iter_mut().zip(&zarray.shape) {
        if (*chunk, len) == (0, 0) {
            *chunk = 1;
        }
    }
    let (dtype, byte_order) = read_dtype(&zarray.dtype)?;
    let mut array = ManifestArray::missing(dtype, &zarray.shape, &zarray.chunks)?;
    if !zarray.fill_value.is_null() {
        array.fill = Some(Arc::new(read_fill(&zarray.fill_value, &array.dtype)?));
    }
    let separator = zarray.dimension_separator.unwrap_or('.');
    Ok((array.with_byte_order(byte_order), separator))
}

/// `array` with what its `.zattrs` say. An attribute of another writer may have one of our names,
/// and is then left as it is.
pub(super) fn with_attributes(
    mut array: ManifestArray,
    mut attributes: Map<String, Value>,
) -> Result<ManifestArray> {
    if let Some(Value::String(name)) = attributes.get(TRUE_DTYPE)
        && let Some(dtype) = DType::from_name(name)
        && bits_of(&dtype).as_ref() == Some(&array.dtype)
    {
        attributes.remove(TRUE_DTYPE);
        if let Some(fill) = &mut array.fill {
            *fill = Arc::new(Tensor::try_new(dtype.clone(), &[], fill.data().to_vec())?);
        }
        array.dtype = dtype;
    }
    if let Some(Ok(axes)) = attributes.get(TRANSPOSE_AXES).map(Vec::deserialize)
        && crate::tensor::is_permutation(&axes, array.shape.len())
    {
        attributes.remove(TRANSPOSE_AXES);
        array.transpose = (!axes.is_sorted()).then(|| axes.into());
    }
    if let Some(names) = attributes.remove(DIMENSIONS) {
        let names = Vec::<String>::deserialize(names).map_err(Error::malformed);
        array = array.with_dimensions(names.map_err(|error| error.context(DIMENSIONS))?)?;
    }
    array.attributes = (!attributes.is_empty()).then(|| Arc::new(attributes));
    Ok(array)
}
