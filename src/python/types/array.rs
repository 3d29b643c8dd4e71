//! `array.array`, whose data is an ndarray of one axis, or text.

use super::{Entry, Form};
use crate::pickle::Value;
use crate::python::lowered::Lowering;
use crate::python::recipe::Hole;
use crate::python::reduction::Reduction;
use crate::python::{Data, Leaf, Lowered, Name, Recipe, Recipes, write_numpy};
use crate::tensor::{ByteOrder, DType, Scalar, Tensor};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("array", "array").allowed_as(Form::Value).read_by(listed),
    Entry::new("array", "_array_reconstructor").allowed_as(Form::Function).read_by(packed),
];

const CLASS: Name<'static> = Name::new("array", "array");

/// The type of the elements on a 64-bit Unix, which is the widest that each code has anywhere.
fn element(typecode: &str) -> Option<DType> {
    Some(match typecode {
        "b" => DType::Int8,
        "B" => DType::UInt8,
        "h" => DType::Int16,
        "H" => DType::UInt16,
        "i" => DType::Int32,
        "I" => DType::UInt32,
        "l" | "q" => DType::Int64,
        "L" | "Q" => DType::UInt64,
        "f" => DType::Float32,
        "d" => DType::Float64,
        "u" | "w" => DType::Unicode(1),
        _ => return None,
    })
}

fn recipes(typecode: &str) -> Recipes {
    let array = |typecode| Recipe::call("array:array", [typecode, Hole::Numbers.into()]);
    Recipes {
        exact: array(typecode.into()),
        loose: array(Hole::Typecode.into()),
    }
}

/// `_array_reconstructor(array, typecode, machine_format, bytes)`, from protocol 3 on.
fn packed<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [class, typecode, format, bytes] = call.plain_args()?.exactly()?;
    let (typecode, format, bytes) = (typecode.as_str()?, format.as_usize()?, bytes.as_bytes()?);
    let is_text = element(typecode)? == DType::Unicode(1);
    if Name::from(class.as_global()?) != CLASS || is_text != (format >= 18) {
        return None;
    }
    // Each format after the first two comes as little-endian and then as big-endian.
    let dtype = match (format, format / 2) {
        (0, _) => DType::UInt8,
        (1, _) => DType::Int8,
        (_, 1 | 9) => DType::UInt16,
        (_, 2) => DType::Int16,
        (_, 3 | 10) => DType::UInt32,
        (_, 4) => DType::Int32,
        (_, 5) => DType::UInt64,
        (_, 6) => DType::Int64,
        (_, 7) => DType::Float32,
        (_, 8) => DType::Float64,
        _ => return None,
    };
    let order = [ByteOrder::Little, ByteOrder::Big][format % 2];
    let len = bytes
        .len()
        .is_multiple_of(dtype.width())
        .then(|| bytes.len() / dtype.width())?;
    let lower = |out: &mut Lowering<'_, '_>| {
        out.meter.spend(bytes.len())?;
        let tensor = Tensor::try_new(dtype, &[len], bytes)
            .ok()?
            .with_byte_order(order);
        match format {
            ..18 => out.meter.ok(write_numpy::ndarray(out.w, &tensor))?,
            18 | 19 => out.w.str(&String::from_utf16(&tensor.to_vec().ok()?).ok()?),
            _ => {
                let points = tensor.to_vec::<u32>().ok()?.into_iter();
                out.w
                    .str(&points.map(char::from_u32).collect::<Option<String>>()?);
            }
        }
        Some(recipes(typecode))
    };
    Lowered::of(call.object.value(), CLASS, lower).map(Data::from)
}

/// `array(typecode, items)`.
fn listed<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [typecode, items] = call.plain_args()?.exactly()?;
    let typecode = typecode.as_str()?;
    let dtype = element(typecode)?;
    let lower = |out: &mut Lowering<'_, '_>| {
        let len = items
            .as_sequence()
            .map_or(items.text_len(), |items| items.len());
        out.meter.spend(len * dtype.width())?;
        match (dtype, items.as_str()) {
            (DType::Unicode(_), Some(text)) => out.w.str(text),
            (DType::Unicode(_), None) => {
                let chars = items
                    .as_sequence()?
                    .iter()
                    .map(|item| item.as_str()?.parse::<char>().ok());
                out.w.str(&chars.collect::<Option<String>>()?);
            }
            (dtype, _) => {
                let mut bytes = Vec::new();
                (items.as_sequence()?.iter())
                    .try_for_each(|item| push_number(&mut bytes, item, &dtype))?;
                let tensor = Tensor::try_new(dtype, &[len], bytes).ok()?;
                out.meter.ok(write_numpy::ndarray(out.w, &tensor))?;
            }
        }
        Some(recipes(typecode))
    };
    Lowered::of(call.object.value(), CLASS, lower).map(Data::from)
}

/// Appends the little-endian bytes that a number of Python's or of numpy's has in `dtype`, if it is of that kind and in range.
pub(super) fn push_number(bytes: &mut Vec<u8>, number: Value<'_>, dtype: &DType) -> Option<()> {
    let (int, real, imaginary) = match number.data() {
        Data::Leaf(Leaf::Bool(value)) => (Some(value.into()), value.into(), 0.0),
        Data::Leaf(Leaf::Int(int)) => (Some(int.into()), int as f64, 0.0),
        Data::Leaf(Leaf::BigInt(int)) => (int.to_i128(), int.to_i128()? as f64, 0.0),
        Data::Leaf(Leaf::Float(float)) => (None, float, 0.0),
        Data::Leaf(Leaf::Complex(real, imaginary)) => (None, real, imaginary),
        Data::Leaf(Leaf::Packed(scalar)) => match scalar.item()? {
            Scalar::Bool(value) => (Some(value.into()), value.into(), 0.0),
            Scalar::Int(int) => (Some(int.into()), int as f64, 0.0),
            Scalar::UInt(int) => (Some(int.into()), int as f64, 0.0),
            Scalar::Float(float) => (None, float, 0.0),
            Scalar::Complex(real, imaginary) => (None, real, imaginary),
            _ => return None,
        },
        _ => return None,
    };
    let bits = 8 * dtype.width();
    let mut push_int = |range: std::ops::Range<i128>| {
        bytes.extend(&int.filter(|int| range.contains(int))?.to_le_bytes()[..dtype.width()]);
        Some(())
    };
    match dtype {
        DType::Complex64 => bytes.extend(
            [real, imaginary]
                .map(|part| (part as f32).to_le_bytes())
                .as_flattened(),
        ),
        DType::Complex128 => bytes.extend([real, imaginary].map(f64::to_le_bytes).as_flattened()),
        _ if imaginary != 0.0 => return None,
        DType::Float16 => bytes.extend(half::f16::from_f64(real).to_le_bytes()),
        DType::Float32 => bytes.extend((real as f32).to_le_bytes()),
        DType::Float64 => bytes.extend(real.to_le_bytes()),
        DType::Bool => push_int(0..2)?,
        DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64 => {
            push_int(-(1 << (bits - 1))..1 << (bits - 1))?
        }
        _ if dtype.is_integer() => push_int(0..1 << bits)?,
        _ => return None,
    }
    Some(())
}
