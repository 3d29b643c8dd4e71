//! The mapping between dtypes and Arrow's element types.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Date32Array, FixedSizeListArray, Float32Array, Float64Array,
    Int64Array, LargeStringArray, StructArray, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Fields, TimeUnit as ArrowUnit};

use super::tensor_type::item_field;
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::tensor::{DType, RecordField, Scalar, Tensor, TimeStep, TimeUnit};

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

/// The Arrow type that holds every value of `dtype` exactly, if there is one.
///
/// bfloat16 and float8 widen to `Float32`, a complex number is a struct of `re` and `im`, a
/// datetime of whole days is a `Date32`, and a record is a struct.
pub(crate) fn element_type(dtype: &DType) -> Option<DataType> {
    Some(match dtype {
        DType::Bool => DataType::Boolean,
        narrow if narrow.is_float8() || *narrow == DType::BFloat16 => DataType::Float32,
        DType::Complex32 | DType::Complex64 => DataType::Struct(complex_fields(DataType::Float32)),
        DType::Complex128 => DataType::Struct(complex_fields(DataType::Float64)),
        DType::Unicode(_) | DType::String => DataType::Utf8,
        DType::Bytes(_) | DType::Void(_) => DataType::Binary,
        DType::DateTime64(step) if (TimeUnit::Year..=TimeUnit::Day).contains(&step.unit()) => {
            DataType::Date32
        }
        DType::DateTime64(step) => DataType::Timestamp(arrow_unit(*step)?.0, None),
        DType::TimeDelta64(step) => DataType::Duration(arrow_unit(*step)?.0),
        // Parquet has no empty struct.
        DType::Record(record) if record.fields().is_empty() => return None,
        DType::Record(record) => DataType::Struct(
            record
                .fields()
                .iter()
                .map(record_field)
                .collect::<Option<_>>()?,
        ),
        other => SAME.iter().find(|(dtype, _)| dtype == other)?.1.clone(),
    })
}

fn complex_fields(part: DataType) -> Fields {
    Fields::from_iter(["re", "im"].map(|name| Field::new(name, part.clone(), true)))
}

fn record_field(field: &RecordField) -> Option<Field> {
    let nest = |item, &len| {
        Some(DataType::FixedSizeList(
            item_field(item),
            i32::try_from(len).ok()?,
        ))
    };
    let data_type = field
        .shape()
        .iter()
        .rev()
        .try_fold(element_type(field.dtype())?, nest)?;
    Some(Field::new(field.name(), data_type, true))
}

/// Arrow's unit for a step of fixed length, and how many of them make a step.
fn arrow_unit(step: TimeStep) -> Option<(ArrowUnit, i64)> {
    let (unit, factor) = match step.unit() {
        TimeUnit::Week => (ArrowUnit::Second, 7 * 86_400),
        TimeUnit::Day => (ArrowUnit::Second, 86_400),
        TimeUnit::Hour => (ArrowUnit::Second, 3_600),
        TimeUnit::Minute => (ArrowUnit::Second, 60),
        TimeUnit::Second => (ArrowUnit::Second, 1),
        TimeUnit::Millisecond => (ArrowUnit::Millisecond, 1),
        TimeUnit::Microsecond => (ArrowUnit::Microsecond, 1),
        TimeUnit::Nanosecond => (ArrowUnit::Nanosecond, 1),
        _ => return None,
    };
    Some((unit, factor * i64::from(step.multiple())))
}

/// The elements of `tensor` in C order, as an array of its [`element_type`]. NaT becomes null.
///
/// To convert many tensors of one dtype, append their packed bytes to one vector and give it to
/// [`packed_to_array`].
pub(crate) fn tensor_to_array(tensor: &Tensor<'_>, budget: &mut Budget) -> Result<ArrayRef> {
    let mut packed = Vec::new();
    tensor.append_packed(&mut packed, budget)?;
    packed_to_array(tensor.dtype(), tensor.len(), packed, budget)
}

/// `len` packed little-endian elements as an array of their [`element_type`]. Numbers that Arrow
/// has are not copied. Only the fields of records, which may overlap, are paid for.
pub(crate) fn packed_to_array(
    dtype: &DType,
    len: usize,
    packed: Vec<u8>,
    budget: &mut Budget,
) -> Result<ArrayRef> {
    let data_type = element_type(dtype)
        .ok_or_else(|| Error::unsupported(format_args!("Arrow has no type for {dtype}")))?;
    if SAME.iter().any(|(same, _)| same == dtype) {
        let data = ArrayData::builder(data_type)
            .len(len)
            .add_buffer(Buffer::from_vec(packed));
        return Ok(make_array(data.align_buffers(true).build()?));
    }
    convert(
        &Tensor::try_new(dtype.clone(), &[len], packed)?,
        data_type,
        budget,
    )
}

/// Converts a packed 1-D tensor element by element.
fn convert(tensor: &Tensor<'_>, data_type: DataType, budget: &mut Budget) -> Result<ArrayRef> {
    let scalars = || tensor.prepaid_scalars();
    let floats = |imaginary: bool, part: &DataType| -> ArrayRef {
        let values = scalars().map(|scalar| match scalar {
            Scalar::Complex(_, im) if imaginary => im,
            Scalar::Complex(value, _) | Scalar::Float(value) => value,
            _ => unreachable!("the dtype is a float or a complex number"),
        });
        match part {
            DataType::Float32 => Arc::new(Float32Array::from_iter_values(
                values.map(|value| value as f32),
            )),
            _ => Arc::new(Float64Array::from_iter_values(values)),
        }
    };
    Ok(match (tensor.dtype(), data_type) {
        (_, DataType::Boolean) => {
            let bytes = tensor.data();
            Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(bytes.len(), |at| bytes[at] != 0),
                None,
            ))
        }
        (_, DataType::Float32) => floats(false, &DataType::Float32),
        (_, DataType::Utf8) => text(tensor, |_| true)?,
        (_, DataType::Binary) => {
            let mut builder = BinaryBuilder::new();
            for scalar in scalars() {
                let Scalar::Bytes(bytes) = scalar else {
                    unreachable!("the dtype is S or V")
                };
                check_offset(builder.values_slice().len() + bytes.len())?;
                builder.append_value(bytes);
            }
            Arc::new(builder.finish())
        }
        (DType::Record(record), DataType::Struct(fields)) => {
            let columns = record
                .fields()
                .iter()
                .map(|field| record_column(tensor, field, budget));
            Arc::new(StructArray::try_new(
                fields,
                columns.collect::<Result<_>>()?,
                None,
            )?)
        }
        (_, DataType::Struct(fields)) => {
            let parts = [false, true].map(|imaginary| floats(imaginary, fields[0].data_type()));
            Arc::new(StructArray::try_new(fields, parts.into(), None)?)
        }
        (_, DataType::Date32) => Arc::new(Date32Array::from(times(tensor, days)?)),
        (_, time) => {
            let counts = times(tensor, |count, step| count.checked_mul(arrow_unit(step)?.1))?;
            arrow_cast::cast(&Int64Array::from(counts), &time)?
        }
    })
}

fn record_column(
    records: &Tensor<'_>,
    field: &RecordField,
    budget: &mut Budget,
) -> Result<ArrayRef> {
    let tensor = records.project(field)?;
    tensor.spend_as_lists(budget)?;
    let mut array = tensor_to_array(&tensor, budget)?;
    let shape = tensor.shape();
    for axis in (1..shape.len()).rev() {
        let (item, lists) = (
            item_field(array.data_type().clone()),
            shape[..axis].iter().product(),
        );
        array = Arc::new(FixedSizeListArray::try_new_with_length(
            item,
            shape[axis] as i32,
            array,
            None,
            lists,
        )?);
    }
    Ok(array)
}

/// The elements of a `U` tensor as `Utf8`, with null where `is_valid` is false.
pub(super) fn text(tensor: &Tensor<'_>, is_valid: impl Fn(usize) -> bool) -> Result<ArrayRef> {
    let (mut builder, mut text) = (StringBuilder::new(), String::new());
    for (index, scalar) in tensor.prepaid_scalars().enumerate() {
        match scalar {
            Scalar::Text(padded) if is_valid(index) => {
                text.clear();
                padded.append_to(&mut text)?;
                check_offset(builder.values_slice().len() + text.len())?;
                builder.append_value(&text);
            }
            _ => builder.append_null(),
        }
    }
    Ok(Arc::new(builder.finish()))
}

/// `offset` as an offset of a `List`, `Utf8` or `Binary` array.
pub(super) fn check_offset(offset: usize) -> Result<i32> {
    i32::try_from(offset)
        .map_err(|_| Error::unsupported("the tensors of one batch overflow Arrow's 32-bit offsets"))
}

fn times<T>(
    tensor: &Tensor<'_>,
    convert: impl Fn(i64, TimeStep) -> Option<T>,
) -> Result<Vec<Option<T>>> {
    let time = |scalar| match scalar {
        Scalar::DateTime(Some(count), step) | Scalar::TimeDelta(Some(count), step) => {
            match convert(count, step) {
                None => Err(Error::unsupported(format_args!(
                    "{count} in {} is out of Arrow's range",
                    tensor.dtype()
                ))),
                converted => Ok(converted),
            }
        }
        _ => Ok(None),
    };
    tensor.prepaid_scalars().map(time).collect()
}

/// The days since 1970 of a count of years, months, weeks or days.
fn days(count: i64, step: TimeStep) -> Option<i32> {
    let count = count.checked_mul(step.multiple().into())?;
    let months = match step.unit() {
        TimeUnit::Day => return count.try_into().ok(),
        TimeUnit::Week => return count.checked_mul(7)?.try_into().ok(),
        TimeUnit::Year => count.checked_mul(12)?,
        _ => count,
    };
    Date32Type::add_year_months_opt(0, months.try_into().ok()?)
}

/// Arrow elements, in a form from which tensors can be cut.
#[derive(Clone, Debug)]
pub(super) enum Source {
    /// The bytes are those of the dtype.
    Packed(DType, Buffer),
    Bools(BooleanBuffer),
    Text(LargeStringArray),
}

impl Source {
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
            let counts = counts.as_primitive::<Int64Type>();
            let counts = match counts.null_count() {
                0 => counts.values().clone(),
                _ => counts
                    .iter()
                    .map(|count| count.unwrap_or(i64::MIN))
                    .collect(),
            };
            Ok(Self::Packed(dtype, counts.into_inner()))
        };
        let dtype = match values.data_type() {
            DataType::Boolean => return Ok(Self::Bools(values.as_boolean().values().clone())),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                return Ok(Self::Text(
                    arrow_cast::cast(values, &DataType::LargeUtf8)?
                        .as_string()
                        .clone(),
                ));
            }
            DataType::Timestamp(unit, _) => return times(DType::DateTime64(step(unit))),
            DataType::Duration(unit) => return times(DType::TimeDelta64(step(unit))),
            DataType::Date32 => return times(DType::DateTime64(TimeUnit::Day.into())),
            DataType::Date64 => return times(DType::DateTime64(TimeUnit::Millisecond.into())),
            &DataType::FixedSizeBinary(width) => {
                chars.map_or(DType::Void(width as u32), DType::Unicode)
            }
            other => match SAME.iter().find(|(_, same)| same == other) {
                Some((dtype, _)) => dtype.clone(),
                None => {
                    return Err(Error::unsupported(format_args!(
                        "no dtype holds elements of {other}"
                    )));
                }
            },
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
    pub(super) fn cut(&self, range: Range<usize>) -> Result<(DType, Cow<'_, [u8]>)> {
        Ok(match self {
            Self::Packed(dtype, bytes) => {
                let width = dtype.width();
                (
                    dtype.clone(),
                    bytes[range.start * width..range.end * width].into(),
                )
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

#[cfg(test)]
mod tests {
    use arrow_cast::display::array_value_to_string;

    use super::*;
    use crate::tensor::{ByteOrder, RecordType};

    fn shown(dtype: DType, packed: &[u8]) -> Result<Vec<String>> {
        let tensor = Tensor::try_new(dtype.clone(), &[packed.len() / dtype.width()], packed)?;
        let array = tensor_to_array(&tensor, &mut crate::Limits::new().budget(0))?;
        assert_eq!(Some(array.data_type()), element_type(&dtype).as_ref());
        Ok(Vec::from_iter(
            (0..array.len()).map(|row| array_value_to_string(&array, row).unwrap()),
        ))
    }

    fn named(name: &str, packed: &[u8]) -> Vec<String> {
        shown(DType::parse(name).unwrap().0, packed).unwrap()
    }

    #[test]
    fn elements_keep_their_values() {
        assert_eq!(named("int16", &[0xfe, 0xff]), ["-2"]);
        assert!(named("float64", &[]).is_empty());
        assert_eq!(named("bool", &[0, 2]), ["false", "true"]);
        assert_eq!(named("bfloat16", &[0xc0, 0x3f]), ["1.5"]);
        assert_eq!(
            named("complex32", &[0, 0x3c, 0, 0xc0]),
            ["{re: 1.0, im: -2.0}"]
        );
        assert_eq!(named("U2", b"\xe9\0\0\0\0\0\0\0"), ["é"]);
        assert_eq!(named("S2", b"a\0"), ["61"]);
        assert_eq!(named("V2", b"a\0"), ["6100"]);
    }

    #[test]
    fn times_are_rescaled_and_nat_is_null() {
        let counts = [-3, i64::MIN].map(i64::to_le_bytes);
        for (name, expected) in [
            ("M8[Y]", "1967-01-01"),
            ("M8[M]", "1969-10-01"),
            ("M8[W]", "1969-12-11"),
            ("M8[15m]", "1969-12-31T23:15:00"),
            ("M8[ms]", "1969-12-31T23:59:59.997"),
            ("m8[h]", "-PT10800S"),
        ] {
            assert_eq!(named(name, counts.as_flattened()), [expected, ""]);
        }
        for name in ["M8[h]", "M8[Y]", "M8[ps]", "m8[M]"] {
            assert!(shown(DType::parse(name).unwrap().0, &i64::MAX.to_le_bytes()).is_err());
        }
    }

    #[test]
    fn records_become_structs() {
        let fields = vec![
            RecordField::new("n", DType::UInt16, 0).with_byte_order(ByteOrder::Big),
            RecordField::new("grid", DType::UInt8, 3).with_shape(&[2, 1]),
        ];
        let record = DType::Record(RecordType::try_new(fields, 5).unwrap());
        assert_eq!(
            shown(record, &[0, 1, 9, 2, 3, 0, 4, 9, 5, 6]).unwrap(),
            ["{n: 1, grid: [[2], [3]]}", "{n: 4, grid: [[5], [6]]}"]
        );
    }
}
