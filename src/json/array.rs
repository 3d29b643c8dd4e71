//! Arrays in the JSON forms of the Python package muutils.

use super::options::ArrayMode;
use super::sink::Sink;
use crate::error::{Error, Result};
use crate::python::{ArrayOrigin, CLASS, DateTime, Elements, NdArray, TimeDelta};
use crate::tensor::{ByteOrder, DType, Scalar, Tensor, TimeUnit};

/// The key that marks an array.
pub(super) const FORMAT: &str = "__muutils_format__";

/// How one array is written: its head, then its data, then its tail.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    origin: ArrayOrigin,
    mode: ArrayMode,
    /// muutils cannot load a structured array, so one does not claim its format.
    structured: bool,
}

impl Layout {
    /// The layout of an array's elements, or why `requested` cannot hold the array.
    pub(super) fn of_array(array: &NdArray<'_>, requested: Option<ArrayMode>) -> Result<Self> {
        if let (Some(mode), Some(_)) = (requested, array.mask()) {
            return Err(refusal(mode, "a masked array"));
        }
        if let Elements::Tensor(tensor) = array.elements() {
            return Self::of_tensor(tensor, array.origin(), requested);
        }
        let layout = Self::of_lists(array.origin(), array.dtype(), array.shape(), requested)?;
        match layout.mode {
            mode if mode.is_raw() => Err(refusal(mode, "an array of Python objects")),
            _ => Ok(layout),
        }
    }

    pub(super) fn of_tensor(
        tensor: &Tensor<'_>,
        origin: ArrayOrigin,
        requested: Option<ArrayMode>,
    ) -> Result<Self> {
        let mut layout = Self::of_lists(origin, tensor.dtype(), tensor.shape(), requested)?;
        let raw = requested.filter(|mode| mode.is_raw());
        if layout.structured {
            return Ok(layout);
        }
        if !lists_hold(tensor.dtype()) {
            layout.mode = match (raw, layout.mode) {
                (Some(raw), _) => raw,
                (None, ArrayMode::ZeroDim) => ArrayMode::Base64Meta,
                _ if requested.is_none() => ArrayMode::Base64Meta,
                (None, mode) => {
                    let dtype = tensor.dtype();
                    return Err(refusal(mode, &format!("an array of {dtype}")));
                }
            };
        } else if requested.is_none() && !is_all_text(tensor) {
            layout.mode = ArrayMode::Base64Meta;
        } else if layout.mode == ArrayMode::ZeroDim
            && matches!(tensor.item(), Some(Scalar::Float(value)) if !value.is_finite())
        {
            // muutils ignores the dtype of `zero_dim`, and would load "NaN" as a string.
            layout.mode = raw.unwrap_or(ArrayMode::ListMeta);
        }
        Ok(layout)
    }

    /// The layout if lists can hold the elements.
    fn of_lists(
        origin: ArrayOrigin,
        dtype: &DType,
        shape: &[usize],
        requested: Option<ArrayMode>,
    ) -> Result<Self> {
        let structured = matches!(dtype, DType::Record(_));
        let mode = match requested {
            Some(mode @ ArrayMode::External) => {
                return Err(refusal(mode, "an array outside a ZANJ archive"));
            }
            Some(mode) if structured => return Err(refusal(mode, "a structured array")),
            Some(ArrayMode::List) => ArrayMode::List,
            _ if shape.is_empty() => ArrayMode::ZeroDim,
            Some(mode @ ArrayMode::ZeroDim) => {
                return Err(refusal(mode, &format!("an array of shape {shape:?}")));
            }
            _ => requested.unwrap_or(ArrayMode::ListMeta),
        };
        Ok(Self {
            origin,
            mode,
            structured,
        })
    }

    /// Whether the data is the whole of it.
    pub(super) fn is_bare(self) -> bool {
        self.mode == ArrayMode::List
    }

    pub(super) fn head(self, sink: &mut Sink<'_>) {
        if self.is_bare() {
            return;
        }
        sink.byte(b'{');
        sink.str(if self.structured { CLASS } else { FORMAT });
        sink.raw(":\"");
        sink.raw(self.origin.class_name());
        if !self.structured {
            sink.byte(b':');
            sink.raw(self.mode.name());
        }
        sink.raw("\",\"data\":");
    }

    pub(super) fn tail(
        self,
        sink: &mut Sink<'_>,
        dtype: &DType,
        order: ByteOrder,
        shape: &[usize],
    ) {
        if !self.is_bare() {
            let torch = self.mode == ArrayMode::ZeroDim && self.origin != ArrayOrigin::Numpy;
            metadata(sink, dtype, order, shape, torch);
            sink.byte(b'}');
        }
    }

    pub(super) fn write(self, sink: &mut Sink<'_>, tensor: &Tensor<'_>) -> Result<()> {
        self.head(sink);
        if self.mode.is_raw() {
            let mut scratch = std::mem::take(sink.scratch);
            let written = numpy_bytes(sink, tensor, &mut scratch).map(|bytes| match self.mode {
                ArrayMode::HexMeta => sink.hex(bytes),
                _ => sink.base64(bytes),
            });
            *sink.scratch = scratch;
            written?;
        } else {
            tensor.spend_as_lists(sink.budget)?;
            lists(sink, tensor)?;
        }
        self.tail(sink, tensor.dtype(), tensor.byte_order(), tensor.shape());
        Ok(())
    }
}

#[cold]
fn refusal(mode: ArrayMode, what: &str) -> Error {
    Error::unsupported(format_args!(
        "the array mode {mode} cannot hold {what}; with no mode given, every array is written"
    ))
}

fn lists_hold(dtype: &DType) -> bool {
    dtype.is_integer() || dtype.is_float() || matches!(dtype, DType::Bool | DType::Unicode(_))
}

/// Whether no element holds a code point that JSON parsers would refuse, replace or pair up.
fn is_all_text(tensor: &Tensor<'_>) -> bool {
    let is_char = |&unit: &[u8; 4]| match tensor.byte_order() {
        ByteOrder::Little => char::from_u32(u32::from_le_bytes(unit)).is_some(),
        ByteOrder::Big => char::from_u32(u32::from_be_bytes(unit)).is_some(),
    };
    !matches!(tensor.dtype(), DType::Unicode(_))
        || (tensor.data()[tensor.span()].as_chunks().0.iter()).all(is_char)
}

/// The type of numpy's that holds every value of one that only torch has.
pub(super) fn widened(dtype: &DType) -> Option<DType> {
    match dtype {
        DType::Complex32 => Some(DType::Complex64),
        _ => (dtype.is_float8() || *dtype == DType::BFloat16).then_some(DType::Float32),
    }
}

/// Pays for the elements and gives them in C order, [`widened`], in the tensor's byte order.
pub(super) fn numpy_bytes<'t>(
    sink: &mut Sink<'_>,
    tensor: &'t Tensor<'_>,
    scratch: &'t mut Vec<u8>,
) -> Result<&'t [u8]> {
    scratch.clear();
    if widened(tensor.dtype()).is_some() {
        let mut push = |value: f64| match tensor.byte_order() {
            ByteOrder::Little => scratch.extend((value as f32).to_le_bytes()),
            ByteOrder::Big => scratch.extend((value as f32).to_be_bytes()),
        };
        for element in tensor.scalars_within(sink.budget)? {
            match element {
                Scalar::Float(value) => push(value),
                Scalar::Complex(real, imaginary) => _ = [real, imaginary].map(&mut push),
                _ => unreachable!("only floats and complex numbers are widened"),
            }
        }
    } else if let Some(bytes) = tensor.as_bytes() {
        sink.budget.spend(bytes.len() as u64)?;
        return Ok(bytes);
    } else {
        tensor.append_packed_as(tensor.byte_order(), scratch, sink.budget)?;
    }
    Ok(scratch)
}

/// The members that follow the data. `torch` gives the dtype torch's prefix.
pub(super) fn metadata(
    sink: &mut Sink<'_>,
    dtype: &DType,
    order: ByteOrder,
    shape: &[usize],
    torch: bool,
) {
    sink.raw(",\"shape\":[");
    for (axis, &len) in shape.iter().enumerate() {
        sink.separate(axis);
        sink.int(len);
    }
    sink.raw("],\"dtype\":");
    match (widened(dtype).as_ref().unwrap_or(dtype), order) {
        // numpy cannot parse the name that it prints for this type.
        (DType::String, _) => sink.str("T"),
        (dtype, ByteOrder::Big) => sink.str(&dtype.numpy_name(order)),
        (dtype, _) if torch => sink.quoted(format_args!("torch.{dtype}")),
        (dtype, _) => sink.quoted(dtype),
    }
    sink.raw(",\"n_elements\":");
    sink.int(shape.iter().copied().fold(1, usize::saturating_mul));
}

/// The elements as nested lists, for a caller that has paid for them.
pub(super) fn lists(sink: &mut Sink<'_>, tensor: &Tensor<'_>) -> Result<()> {
    let mut elements = tensor.prepaid_scalars();
    nested(sink, tensor.shape(), &mut |sink| match elements.next() {
        Some(element) => scalar(sink, element, tensor.dtype()),
        None => Ok(()),
    })
}

/// Brackets around calls of `element`. It recurses once for each axis, of which there are few.
pub(super) fn nested(
    sink: &mut Sink<'_>,
    shape: &[usize],
    element: &mut impl FnMut(&mut Sink<'_>) -> Result<()>,
) -> Result<()> {
    let Some((&len, inner)) = shape.split_first() else {
        return element(sink);
    };
    sink.byte(b'[');
    for index in 0..len {
        sink.separate(index);
        match inner {
            [] => element(sink)?,
            _ => nested(sink, inner, element)?,
        }
    }
    sink.byte(b']');
    Ok(())
}

/// One element, as the Python value that it stands for is written.
#[inline]
fn scalar(sink: &mut Sink<'_>, element: Scalar<'_>, dtype: &DType) -> Result<()> {
    match element {
        Scalar::Bool(value) => sink.bool(value),
        Scalar::Int(value) => sink.int(value),
        Scalar::UInt(value) => sink.int(value),
        Scalar::Float(value) => sink.float(value),
        Scalar::Complex(real, imaginary) => sink.complex(real, imaginary),
        Scalar::Bytes(bytes) => sink.base64(bytes),
        _ => return rare_scalar(sink, element, dtype),
    }
    Ok(())
}

fn rare_scalar(sink: &mut Sink<'_>, element: Scalar<'_>, dtype: &DType) -> Result<()> {
    match element {
        Scalar::Text(text) => {
            if let Some(point) = text
                .code_points()
                .find(|&point| point > u32::from(char::MAX))
            {
                return Err(Error::malformed(format_args!(
                    "text holds {point:#x}, which is not a code point"
                )));
            }
            sink.code_points(text.code_points());
        }
        Scalar::DateTime(Some(count), step) => {
            let moment = step.epoch_nanos(count);
            match moment.and_then(|nanos| DateTime::from_nanos_since_epoch(nanos, None)) {
                Some(moment) if step.unit() <= TimeUnit::Day => sink.quoted(moment.date()),
                Some(moment) => sink.quoted(moment),
                None => return time_count(sink, count, dtype),
            }
        }
        Scalar::TimeDelta(Some(count), step) => {
            match step.duration_nanos(count).and_then(TimeDelta::from_nanos) {
                Some(duration) => sink.number(duration),
                None => return time_count(sink, count, dtype),
            }
        }
        Scalar::Record(record) => {
            sink.byte(b'{');
            for (index, (name, field)) in record.fields().enumerate() {
                sink.separate(index);
                sink.str(name);
                sink.byte(b':');
                lists(sink, &field)?;
            }
            sink.byte(b'}');
        }
        _ => sink.raw("null"),
    }
    Ok(())
}

/// A time that Python's own types cannot hold, as a 0-d array.
fn time_count(sink: &mut Sink<'_>, count: i64, dtype: &DType) -> Result<()> {
    let bytes = count.to_le_bytes();
    let tensor = Tensor::try_new(dtype.clone(), &[], &bytes)?;
    Layout::of_tensor(&tensor, ArrayOrigin::Numpy, None)?.write(sink, &tensor)
}
