//! Writes numpy's arrays and scalars, torch's tensors and Pillow's images.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt8Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float32Array, Float64Array, Int64Array, LargeBinaryArray,
};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Field};

use super::containers::write_each;
use super::leaves::{cast, counts};
use super::values::{Lists, Planned, Restored, as_lists, as_struct, child, unfit};
use crate::column::tensor_elements::element_type;
use crate::error::{Error, Result};
use crate::limits::{Budget, MAX_RANK};
use crate::pack::encode::Encode;
use crate::pickle::Text;
use crate::python::original::{ArrayLibrary, Original};
use crate::python::types::pillow;
use crate::python::{torch, write_numpy};
use crate::tensor::{DType, Dims, Tensor};
use crate::unpack::provenance::{DATA, ITEM, Provenance};
use crate::unpack::types::Type;

pub(super) fn encoder<'a>(
    planned: Planned<'_>,
    original: &Original<'_>,
    field: &Field,
    array: &'a ArrayRef,
) -> Result<Encode<'a>> {
    let (dtype, rank, library) = match original {
        Original::Array {
            dtype,
            rank,
            library,
        } => (&dtype.0, *rank, Some(*library)),
        Original::NumpyScalar(dtype) => (&dtype.0, 0, None),
        _ => unreachable!("the caller has chosen these"),
    };
    let arrays = Arrays::try_new(planned, rank, array)?;
    let (target, python) = arrays.planned;
    let packed = Packed::try_new(dtype, target, arrays.elements)?;
    // What has a null, such as a masked array, or holds objects is written element by element.
    let plain = Provenance {
        original: None,
        ..python.clone()
    };
    let python = if rank == 0 { &plain } else { python };
    let objects = Restored::try_new(
        (target, python),
        arrays.item.unwrap_or(field),
        arrays.elements,
        false,
    )?;
    let axes = arrays.axes;
    Ok(Box::new(move |row, w, cx| {
        let (shape, range) = axes.locate(row)?;
        let tensor = packed
            .as_ref()
            .map(|packed| packed.tensor(&shape, range.clone(), &mut cx.budget));
        match (tensor.transpose()?.flatten(), library) {
            (Some(tensor), None) => write_numpy::scalar(w, &tensor),
            (Some(tensor), Some(ArrayLibrary::Numpy)) => write_numpy::ndarray(w, &tensor),
            (Some(tensor), Some(ArrayLibrary::Torch { requires_grad })) => {
                torch::write::tensor(w, &tensor, false, requires_grad)
            }
            (Some(tensor), Some(ArrayLibrary::TorchParameter { requires_grad })) => {
                torch::write::tensor(w, &tensor, true, requires_grad)
            }
            (None, _) => {
                write_numpy::begin_object_array(w, &DType::Object, &shape);
                write_each(&objects, range, w, cx).map(|()| write_numpy::end_object_array(w))
            }
        }
    }))
}

pub(super) fn images<'a>(target: &Type, array: &'a ArrayRef) -> Result<Encode<'a>> {
    let (Type::Image(tensor), parts) = (target, as_struct(target, array)?) else {
        return Err(unfit(target, array));
    };
    let modes = cast(child(parts, "mode")?.1, &DataType::Utf8)?
        .as_string::<i32>()
        .clone();
    let palettes = child(parts, "palette")?.1;
    let levels = as_lists(target, palettes)?;
    let all_levels = cast(levels.items, &DataType::UInt8)?
        .as_primitive::<UInt8Type>()
        .clone();
    let pixels = Type::Tensor(tensor.clone());
    let pixels = Arrays::try_new((&pixels, Provenance::NOTHING), 3, child(parts, "pixels")?.1)?;
    let (axes, elements) = (pixels.axes, pixels.elements);
    Ok(Box::new(move |row, w, cx| {
        let (shape, range) = axes.locate(row)?;
        // The plan may have one wide type for the pixels of several modes.
        let (dtype, _) = pillow::sample_layout(modes.value(row))?;
        let samples = element_type(&dtype).expect("a sample is a number");
        let samples = cast(&elements.slice(range.start, range.len()), &samples)?;
        let packed = Packed::try_new(&dtype, &Type::Null, &samples)?.expect("a sample is a number");
        let pixels = packed.tensor(&shape, 0..range.len(), &mut cx.budget)?;
        let pixels = pixels.ok_or_else(|| Error::mismatch("a pixel is null"))?;
        let palette = palettes
            .is_valid(row)
            .then(|| &all_levels.values()[(levels.range)(row)]);
        pillow::write(w, modes.value(row), palette, &pixels)
    }))
}

/// The elements of a column of arrays, and how they fall into rows.
struct Arrays<'a, 'p> {
    axes: Axes<'a>,
    item: Option<&'a Field>,
    elements: &'a ArrayRef,
    planned: Planned<'p>,
}

enum Axes<'a> {
    /// A list for each axis.
    Nested(Vec<(&'a ArrayRef, Lists<'a>)>),
    /// One list of a shape that all have.
    Fixed(Lists<'a>, Dims),
    /// A list of elements, and one of lengths.
    Ragged(Lists<'a>, Lists<'a>, Int64Array),
}

impl<'a, 'p> Arrays<'a, 'p> {
    fn try_new((target, python): Planned<'p>, rank: usize, array: &'a ArrayRef) -> Result<Self> {
        let mut planned = (target, python);
        for _ in 0..rank.min(MAX_RANK) {
            planned = match planned.0 {
                Type::List(item) | Type::Array(item) | Type::FixedSizeList { item, .. } => {
                    (item, planned.1.part(ITEM))
                }
                Type::Tensor(tensor) => {
                    let elements = python.parts.get(DATA).unwrap_or(python).part(ITEM);
                    planned = (&tensor.element, elements);
                    break;
                }
                _ => return Err(unfit(target, array)),
            };
        }
        let flat = |lists: &Lists<'a>| (Some(lists.item), lists.items);
        let ((item, elements), axes) = match target {
            Type::Tensor(_) if let Some(parts) = array.as_struct_opt() => {
                let data = as_lists(target, child(parts, "data")?.1)?;
                let shapes = as_lists(target, child(parts, "shape")?.1)?;
                let lengths = cast(shapes.items, &DataType::Int64)?
                    .as_primitive::<Int64Type>()
                    .clone();
                (flat(&data), Axes::Ragged(data, shapes, lengths))
            }
            Type::Tensor(tensor)
                if let Some((shape, lists)) = tensor.fixed_shape().zip(Lists::of(array))
                    && Lists::of(lists.items).is_none() =>
            {
                (flat(&lists), Axes::Fixed(lists, shape.into()))
            }
            _ => {
                let (mut levels, mut inner) = (Vec::new(), (None, array));
                for _ in 0..rank {
                    let (array, lists) = (inner.1, as_lists(target, inner.1)?);
                    inner = flat(&lists);
                    levels.push((array, lists));
                }
                (inner, Axes::Nested(levels))
            }
        };
        Ok(Self {
            axes,
            item,
            elements,
            planned,
        })
    }
}

impl Axes<'_> {
    /// The shape of the array in `row`, and where its elements are.
    fn locate(&self, row: usize) -> Result<(Dims, Range<usize>)> {
        let uneven = || Error::mismatch("these lists are not those of an array of one shape");
        let (shape, range): (Dims, _) = match self {
            Self::Fixed(lists, shape) => (shape.clone(), (lists.range)(row)),
            Self::Ragged(data, shapes, lengths) => {
                let shape = (shapes.range)(row).map(|at| usize::try_from(lengths.value(at)).ok());
                (
                    shape.collect::<Option<_>>().ok_or_else(uneven)?,
                    (data.range)(row),
                )
            }
            Self::Nested(levels) => {
                let (mut shape, mut range) = (Dims::new(), row..row + 1);
                for (array, lists) in levels {
                    let first = range.clone().next().map_or(0..0, &lists.range);
                    if range
                        .clone()
                        .any(|at| array.is_null(at) || (lists.range)(at).len() != first.len())
                    {
                        return Err(uneven());
                    }
                    shape.push(first.len());
                    range = first.start..first.start + first.len() * range.len();
                }
                (shape, range)
            }
        };
        let len = shape
            .iter()
            .try_fold(1_usize, |len, axis| len.checked_mul(*axis));
        (len == Some(range.len()) && shape.len() <= MAX_RANK)
            .then_some((shape, range))
            .ok_or_else(uneven)
    }
}

/// Elements that can be given the bytes of a dtype.
struct Packed {
    dtype: DType,
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    /// The bytes as the dtype has them.
    Bytes(Buffer),
    Bools(BooleanArray),
    BFloat16(Float32Array),
    Complex([Float64Array; 2]),
    /// With the nanoseconds of their unit, and of the dtype's.
    Times(Int64Array, i128, i128),
    Text(LargeBinaryArray),
}

impl Packed {
    /// `None` for a dtype whose elements are objects.
    fn try_new(dtype: &DType, target: &Type, array: &ArrayRef) -> Result<Option<Self>> {
        let values = match dtype {
            _ if dtype.is_integer() && array.data_type().is_floating() && !array.is_empty() => {
                return Err(Error::mismatch(format_args!(
                    "the plan has {dtype} for values that are floats"
                )));
            }
            _ if let Some(number) = element_type(dtype).filter(DataType::is_numeric) => {
                let data = cast(array, &number)?.into_data();
                Values::Bytes(data.buffers()[0].slice(data.offset() * dtype.width()))
            }
            DType::Bool => Values::Bools(cast(array, &DataType::Boolean)?.as_boolean().clone()),
            DType::BFloat16 => Values::BFloat16(
                cast(array, &DataType::Float32)?
                    .as_primitive::<Float32Type>()
                    .clone(),
            ),
            DType::Complex64 | DType::Complex128 => {
                let [re, im] = ["re", "im"].map(|name| {
                    let part = cast(
                        child(as_struct(target, array)?, name)?.1,
                        &DataType::Float64,
                    )?;
                    Ok::<_, Error>(part.as_primitive::<Float64Type>().clone())
                });
                Values::Complex([re?, im?])
            }
            // Times that were all `NaT` have no type.
            DType::DateTime64(_) | DType::TimeDelta64(_) if *target == Type::Null => {
                Values::Times(Int64Array::new_null(array.len()), 1, 1)
            }
            DType::DateTime64(step) | DType::TimeDelta64(step)
                if let Some(own) = step.duration_nanos(1).filter(|own| *own > 0) =>
            {
                let (counts, unit) = counts(target, array)?;
                Values::Times(counts, unit, own)
            }
            DType::Unicode(_) | DType::Bytes(_) => Values::Text(
                cast(array, &DataType::LargeBinary)?
                    .as_binary::<i64>()
                    .clone(),
            ),
            _ => return Ok(None),
        };
        let (dtype, nulls) = (dtype.clone(), array.logical_nulls());
        Ok(Some(Self {
            dtype,
            nulls,
            values,
        }))
    }

    /// The elements in `range`, unless one is a null that the dtype has no value for.
    fn tensor(
        &self,
        shape: &[usize],
        range: Range<usize>,
        budget: &mut Budget,
    ) -> Result<Option<Tensor<'_>>> {
        let has_nulls = (self.nulls.as_ref())
            .is_some_and(|nulls| nulls.slice(range.start, range.len()).null_count() > 0);
        if has_nulls && !matches!(self.values, Values::Times(..)) {
            return Ok(None);
        }
        let (mut dtype, width) = (self.dtype.clone(), self.dtype.width());
        budget.spend((range.len() as u64).saturating_mul(width as u64))?;
        let bytes: Cow<'_, [u8]> = match &self.values {
            Values::Bytes(bytes) => bytes[range.start * width..range.end * width].into(),
            Values::Bools(bools) => range.map(|at| u8::from(bools.value(at))).collect(),
            Values::BFloat16(floats) => range
                .flat_map(|at| half::bf16::from_f32(floats.value(at)).to_le_bytes())
                .collect(),
            Values::Complex(parts) => {
                let parts = range.flat_map(|at| parts.iter().map(move |part| part.value(at)));
                match dtype {
                    DType::Complex64 => {
                        parts.flat_map(|part| (part as f32).to_le_bytes()).collect()
                    }
                    _ => parts.flat_map(f64::to_le_bytes).collect(),
                }
            }
            Values::Times(counts, unit, own) => {
                let count = |at: usize| match i128::from(counts.value(at)) * unit {
                    _ if counts.is_null(at) => Some(i64::MIN),
                    nanos => (nanos / own).try_into().ok().filter(|_| nanos % own == 0),
                };
                let counts = range.map(count).collect::<Option<Vec<i64>>>();
                let counts = counts.ok_or_else(|| {
                    Error::mismatch(format_args!("{dtype} cannot hold this time"))
                })?;
                counts.into_iter().flat_map(i64::to_le_bytes).collect()
            }
            Values::Text(texts) => {
                let bytes;
                (dtype, bytes) = padded(
                    &dtype,
                    range.map(|at| texts.value(at)),
                    shape.is_empty(),
                    budget,
                )?;
                bytes.into()
            }
        };
        Tensor::try_new(dtype, shape, bytes).map(Some)
    }
}

/// Text or bytes as elements of one width: that of `dtype`, or more if one needs it.
fn padded<'t>(
    dtype: &DType,
    texts: impl Iterator<Item = &'t [u8]>,
    is_scalar: bool,
    budget: &mut Budget,
) -> Result<(DType, Vec<u8>)> {
    let is_text = matches!(dtype, DType::Unicode(_));
    let encode = |text: &[u8]| match str::from_utf8(text) {
        _ if !is_text => Some(text.to_vec()),
        Ok(text) => Some(
            text.chars()
                .flat_map(|c| u32::from(c).to_le_bytes())
                .collect(),
        ),
        Err(_) => Some(
            Text::new(text)?
                .code_points()
                .flat_map(u32::to_le_bytes)
                .collect(),
        ),
    };
    let elements = texts.map(encode).collect::<Option<Vec<_>>>();
    let elements = elements.ok_or_else(|| Error::mismatch("these bytes are no text"))?;
    let unit = if is_text { 4 } else { 1 };
    let least = dtype.width().max(if is_scalar { 0 } else { unit });
    let width = elements.iter().map(Vec::len).fold(least, usize::max);
    budget.spend((width as u64).saturating_mul(elements.len() as u64))?;
    let len =
        u32::try_from(width / unit).map_err(|_| Error::unsupported("an element is over 4 GiB"))?;
    let mut bytes = vec![0; width * elements.len()];
    for (index, element) in elements.iter().enumerate() {
        bytes[index * width..][..element.len()].copy_from_slice(element);
    }
    Ok((
        if is_text {
            DType::Unicode(len)
        } else {
            DType::Bytes(len)
        },
        bytes,
    ))
}
