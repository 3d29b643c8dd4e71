//! Typed columns as the Arrow arrays that `DataFrame.to_parquet` writes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Int64Array, LargeStringArray, StructArray, UInt64Array,
    make_array,
};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Fields, Metadata};
use serde_json::json;

use super::column::{Column, NAT, Objects, Times, code_at, int_at, range_at};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;
use crate::pickle::Kind;
use crate::python::TimeZone;
use crate::python::types::frame::Cells;
use crate::python::types::pyarrow::{alias_of, buffer_of, symbol_of};
use crate::tensor::{DType, Scalar, Tensor};

fn number_type(dtype: &DType) -> DataType {
    let parts = |part: DataType| {
        Fields::from_iter(["real", "imag"].map(|name| Field::new(name, part.clone(), true)))
    };
    match dtype {
        DType::Bool => DataType::Boolean,
        DType::Int8 => DataType::Int8,
        DType::Int16 => DataType::Int16,
        DType::Int32 => DataType::Int32,
        DType::Int64 => DataType::Int64,
        DType::UInt8 => DataType::UInt8,
        DType::UInt16 => DataType::UInt16,
        DType::UInt32 => DataType::UInt32,
        DType::UInt64 => DataType::UInt64,
        DType::Float16 => DataType::Float16,
        DType::Float32 => DataType::Float32,
        DType::Complex64 => DataType::Struct(parts(DataType::Float32)),
        DType::Complex128 => DataType::Struct(parts(DataType::Float64)),
        _ => DataType::Float64,
    }
}

/// What pyarrow's `str()` gives for a type without children.
pub(super) fn type_name(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::Timestamp(unit, None) => format!("timestamp[{}]", symbol_of(*unit)),
        DataType::Timestamp(unit, Some(zone)) => {
            format!("timestamp[{}, tz={zone}]", symbol_of(*unit))
        }
        _ => alias_of(data_type)?.to_owned(),
    })
}

impl Times<'_> {
    pub(super) fn data_type(&self) -> DataType {
        let name = |(zone, _)| match zone {
            // Arrow's offsets have no seconds.
            TimeZone::Fixed { seconds, .. } if seconds == 0 || seconds % 60 != 0 => "UTC".into(),
            _ => zone.to_string().into(),
        };
        match self.is_duration {
            true => DataType::Duration(self.unit),
            false => DataType::Timestamp(self.unit, self.zone.map(name)),
        }
    }
}

impl<'g> Column<'g> {
    /// The field, without a name. `None` for objects.
    pub(in crate::python) fn field(&self) -> Option<Field> {
        let field = |data_type| Field::new("", data_type, true);
        let tagged = |data_type, name: &str, metadata: serde_json::Value| {
            let tags = Metadata::default().with(EXTENSION_TYPE_NAME_KEY, name);
            field(data_type)
                .with_metadata(tags.with(EXTENSION_TYPE_METADATA_KEY, metadata.to_string()))
        };
        Some(match self {
            Self::Range { .. } => field(DataType::Int64),
            Self::Numbers(values) | Self::Masked { values, .. } | Self::Sparse { values, .. } => {
                field(number_type(values.dtype()))
            }
            Self::Objects(_) => return None,
            Self::Strings { values, .. } => values.field().unwrap_or(field(DataType::LargeUtf8)),
            Self::Times(times) => field(times.data_type()),
            Self::Periods { frequency, .. } => tagged(
                DataType::Int64,
                "pandas.period",
                json!({"freq": frequency.to_string()}),
            ),
            Self::Intervals {
                left,
                right,
                closed,
            } => {
                let (left, right) = (
                    left.field()?.with_name("left"),
                    right.field()?.with_name("right"),
                );
                let metadata = json!({"subtype": type_name(left.data_type())?, "closed": closed});
                tagged(
                    DataType::Struct([left, right].into_iter().collect()),
                    "pandas.interval",
                    metadata,
                )
            }
            Self::Categorical {
                codes,
                categories,
                is_ordered,
            } => match categories.values().dictionary_type() {
                Some(values) => field(DataType::Dictionary(
                    number_type(codes.dtype()).into(),
                    values.into(),
                ))
                .with_dict_is_ordered(*is_ordered),
                None => categories.values().field()?,
            },
            Self::Level { values, .. } => values.field()?,
            Self::Arrow(column) => column.field.clone(),
        })
    }

    /// The type of these categories in a dictionary. Parquet has no dictionary of the others.
    fn dictionary_type(&self) -> Option<DataType> {
        if let Self::Objects(objects) = self {
            return (0..objects.len)
                .all(|row| objects.get(row).as_str().is_some())
                .then_some(DataType::LargeUtf8);
        }
        let field = self
            .field()
            .filter(|field| field.extension_type_name().is_none())?;
        Some(field.data_type().clone())
            .filter(|values| !values.is_nested() && !matches!(values, DataType::Dictionary(..)))
    }

    /// The values in `rows`, which borrow from `input` where they can.
    pub(in crate::python) fn cells(
        &self,
        rows: Range<usize>,
        input: Option<&Buffer>,
    ) -> Result<Cells<'g>> {
        Ok(match self.field() {
            Some(field) => Cells::Arrow(self.arrow(field.data_type(), rows, input)?),
            None => Cells::Objects(rows.filter_map(|row| self.object(Some(row))).collect()),
        })
    }

    /// The object in a row, or `None` for no row, if this is a column of objects.
    fn object(&self, row: Option<usize>) -> Option<crate::pickle::Value<'g>> {
        match self {
            Self::Objects(objects) => Some(row.map_or(objects.none, |row| objects.get(row))),
            Self::Categorical {
                codes, categories, ..
            } => categories
                .values()
                .object(row.and_then(|row| code_at(codes, row))),
            Self::Level { codes, values } => values.object(row.and_then(|row| code_at(codes, row))),
            _ => None,
        }
    }

    fn arrow(
        &self,
        data_type: &DataType,
        rows: Range<usize>,
        input: Option<&Buffer>,
    ) -> Result<ArrayRef> {
        let nulls = |is_missing: &dyn Fn(usize) -> bool| {
            Some(NullBuffer::from_iter(
                rows.clone().map(|row| !is_missing(row)),
            ))
            .filter(|nulls| nulls.null_count() > 0)
        };
        let fixed = |tensor, nulls| fixed(tensor, data_type, rows.clone(), nulls, input);
        let taken = |codes, values: &Self| {
            let positions = UInt64Array::from_iter(
                rows.clone()
                    .map(|row| code_at(codes, row).map(|code| code as u64)),
            );
            let values = values.arrow(data_type, 0..values.len(), input)?;
            check_expansion(&values, &positions)?;
            Ok(arrow_select::take::take(&values, &positions, None)?)
        };
        match (self, data_type) {
            (Self::Range { start, step, .. }, _) => Ok(Arc::new(Int64Array::from_iter_values(
                rows.map(|row| range_at(*start, *step, row)),
            ))),
            (Self::Numbers(values), _) if values.dtype().is_float() => {
                fixed(values, nulls(&|row| self.is_undefined(row)))
            }
            (Self::Numbers(values), _) => fixed(values, None),
            (Self::Masked { values, mask }, _) => fixed(
                values,
                nulls(&|row| mask.nth(row) == Some(Scalar::Bool(true))),
            ),
            (Self::Objects(objects), _) => strings(objects, rows),
            (Self::Strings { values, .. }, _) => values.arrow(data_type, rows, input),
            (
                Self::Times(Times { ticks, .. })
                | Self::Periods {
                    ordinals: ticks, ..
                },
                _,
            ) => fixed(ticks, nulls(&|row| int_at(ticks, row) == NAT)),
            (Self::Intervals { left, right, .. }, DataType::Struct(fields)) => {
                let bounds = [left, right].into_iter().zip(fields);
                let bounds = bounds
                    .map(|(bound, field)| bound.arrow(field.data_type(), rows.clone(), input));
                let nulls = nulls(&|row| left.is_undefined(row));
                Ok(Arc::new(StructArray::try_new(
                    fields.clone(),
                    bounds.collect::<Result<_>>()?,
                    nulls,
                )?))
            }
            (
                Self::Categorical {
                    codes, categories, ..
                },
                DataType::Dictionary(key_type, value_type),
            ) if categories.values().dictionary_type().is_some() => {
                let keys = self::fixed(
                    codes,
                    key_type,
                    rows.clone(),
                    nulls(&|row| code_at(codes, row).is_none()),
                    input,
                )?;
                let values = categories
                    .values()
                    .arrow(value_type, 0..categories.len(), input)?;
                let data = keys.to_data().into_builder().data_type(data_type.clone());
                Ok(make_array(data.child_data(vec![values.to_data()]).build()?))
            }
            (
                Self::Categorical {
                    codes, categories, ..
                },
                _,
            ) => taken(codes, categories.values()),
            (Self::Level { codes, values }, _) => taken(codes, values),
            (
                Self::Sparse {
                    positions,
                    values,
                    fill,
                    ..
                },
                _,
            ) => {
                let (stored, width) = (values.to_packed_bytes()?, fill.len());
                let element = |row| {
                    positions
                        .binary_search(&row)
                        .map_or(&fill[..], |at| &stored[at * width..][..width])
                };
                let bytes = Vec::from_iter(rows.clone().flat_map(element).copied());
                let dense = Tensor::try_new(values.dtype().clone(), &[rows.len()], bytes)?;
                Column::Numbers(dense).arrow(data_type, 0..rows.len(), None)
            }
            (Self::Arrow(column), _) => column.slice(rows),
            (Self::Intervals { .. }, _) => unreachable!("the field of intervals is a struct"),
        }
    }
}

/// Some rows of a tensor as an array of `data_type`, which has the same width.
fn fixed(
    tensor: &Tensor<'_>,
    data_type: &DataType,
    rows: Range<usize>,
    nulls: Option<NullBuffer>,
    input: Option<&Buffer>,
) -> Result<ArrayRef> {
    let (stride, len) = (tensor.strides()[0], rows.len());
    let part = |dtype: DType, skip: usize| {
        let offset = if len == 0 {
            0
        } else {
            tensor.offset() + rows.start * stride + skip
        };
        Tensor::try_new_strided(dtype, &[len], &[stride], offset, tensor.data())
            .map(|part| part.with_byte_order(tensor.byte_order()))
    };
    if let DataType::Struct(fields) = data_type {
        let half = if *tensor.dtype() == DType::Complex64 {
            DType::Float32
        } else {
            DType::Float64
        };
        let halves = [0, half.width()].map(|skip| {
            fixed(
                &part(half.clone(), skip)?,
                &number_type(&half),
                0..len,
                None,
                None,
            )
        });
        return Ok(Arc::new(StructArray::try_new(
            fields.clone(),
            halves.into_iter().collect::<Result<_>>()?,
            nulls,
        )?));
    }
    let part = part(tensor.dtype().clone(), 0)?;
    let buffer = match part.to_packed_bytes()? {
        bytes if *data_type == DataType::Boolean => {
            return Ok(Arc::new(BooleanArray::new(
                bytes.iter().map(|byte| *byte != 0).collect(),
                nulls,
            )));
        }
        Cow::Borrowed(bytes) => buffer_of(bytes, input),
        Cow::Owned(bytes) => Buffer::from_vec(bytes),
    };
    let data = ArrayData::builder(data_type.clone())
        .len(len)
        .nulls(nulls)
        .add_buffer(buffer);
    Ok(make_array(data.align_buffers(true).build()?))
}

/// Objects of which all but text is missing.
fn strings(objects: &Objects<'_>, rows: Range<usize>) -> Result<ArrayRef> {
    let mut budget = Budget::of(objects.none);
    let text = |row| match objects.get(row).kind() {
        Kind::SurrogateStr(_) => {
            Err(Error::unsupported("Arrow's text cannot hold a lone surrogate").at_row(row))
        }
        _ => budget
            .spend(objects.get(row).text_len() as u64)
            .map(|()| objects.get(row).as_str()),
    };
    Ok(Arc::new(
        rows.map(text).collect::<Result<LargeStringArray>>()?,
    ))
}

/// Refuses codes that repeat long texts until those are far larger than the file.
fn check_expansion(values: &ArrayRef, positions: &UInt64Array) -> Result<()> {
    let len = |at: u64| match values.data_type() {
        DataType::LargeUtf8 => values.as_string::<i64>().value(at as usize).len(),
        DataType::LargeBinary => values.as_binary::<i64>().value(at as usize).len(),
        // The others are of a fixed width, or Arrow refuses them past 2 GiB.
        _ => 0,
    };
    let size = positions
        .iter()
        .flatten()
        .map(len)
        .fold(0, usize::saturating_add);
    match size > 1 << 30 && size / 64 > values.get_buffer_memory_size() + positions.len() {
        true => Err(Error::new(
            ErrorKind::Limit,
            "the repeated labels are over 1 GiB and over 64 times their pickle",
        )),
        false => Ok(()),
    }
}
