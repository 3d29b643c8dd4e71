//! Arrays and tensors as nested sequences, and their elements.

use std::cell::Cell;

use serde::de::Visitor;

use super::context::{Context, Lender};
use super::hint::Hint;
use super::part::Part;
use super::{compound, enums, leaf};
use crate::error::{Error, Result};
use crate::python::{ArrayOrigin, DateTime, Elements, NdArray, ObjectElements, TimeDelta};
use crate::tensor::{ByteOrder, DType, Record, Scalar, Tensor, TimeUnit};

pub(super) fn array<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    array: &NdArray<'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    if let Some(bytes) = array
        .tensor()
        .and_then(as_bytes)
        .filter(|_| hint == Hint::Bytes && array.mask().is_none())
    {
        cx.walk.budget.spend(bytes.len() as u64)?;
        return cx.visit_bytes(bytes, visitor);
    }
    if array
        .mask()
        .is_some_and(|mask| *mask.dtype() != DType::Bool)
    {
        return Err(Error::unsupported(
            "a masked array of records cannot be deserialized",
        ));
    }
    let source = match array.elements() {
        Elements::Tensor(tensor) => tensor
            .spend_as_lists(&mut cx.walk.budget)
            .map(|()| Source::Tensor(tensor)),
        Elements::Objects(objects) => objects
            .spend_as_lists(&mut cx.walk.budget)
            .map(|()| Source::Objects(objects)),
    }?;
    let whole = Subarray {
        source,
        mask: array.mask(),
        shape: array.shape(),
        index: 0,
        flat: None,
    };
    match hint {
        Hint::Struct("Duration", _) => whole.resolve().read(cx, hint, visitor),
        Hint::Any | Hint::Map | Hint::Struct(..) => with_metadata(cx, array, whole, hint, visitor),
        _ => whole.resolve().read(cx, hint, visitor),
    }
}

/// A tensor without a class: a numpy scalar, an image's pixels or a field of a record.
pub(super) fn tensor<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    tensor: &Tensor<'_>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    tensor.spend_as_lists(&mut cx.walk.budget)?;
    let whole = Subarray {
        source: Source::Tensor(tensor),
        mask: None,
        shape: tensor.shape(),
        index: 0,
        flat: None,
    };
    whole.read(cx, hint, visitor)
}

fn as_bytes<'g>(tensor: &Tensor<'g>) -> Option<&'g [u8]> {
    let len = tensor
        .as_bytes()
        .filter(|_| *tensor.dtype() == DType::UInt8)?
        .len();
    tensor.borrowed_data()?.get(tensor.offset()..)?.get(..len)
}

/// muutils' `array_list_meta`. A struct gets only the fields that it has.
fn with_metadata<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    array: &NdArray<'g>,
    whole: Subarray<'_, 'g>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let mode = if array.shape().is_empty() {
        "zero_dim"
    } else {
        "array_list_meta"
    };
    let format = format!("{}:{mode}", array.origin().class_name());
    let order = array.tensor().map_or(ByteOrder::Little, Tensor::byte_order);
    let torch_name = array
        .dtype()
        .torch_name()
        .filter(|_| array.origin() != ArrayOrigin::Numpy);
    let dtype = torch_name.unwrap_or_else(|| array.dtype().numpy_name(order));
    let fields = [
        ("__muutils_format__", Part::Text(&format)),
        ("data", Part::Subarray(whole)),
        ("shape", Part::Counts(array.shape())),
        ("dtype", Part::Text(&dtype)),
        ("n_elements", Part::Int(count(array.shape()) as i128)),
    ];
    let wanted = |name| !matches!(hint, Hint::Struct(_, fields) if !fields.contains(&name));
    compound::record(
        cx,
        fields.into_iter().filter(|(name, _)| wanted(*name)),
        visitor,
    )
}

/// The axes before an empty one may multiply to anything.
fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

#[derive(Clone, Copy)]
enum Source<'t, 'g> {
    Tensor(&'t Tensor<'t>),
    Objects(&'t ObjectElements<'g>),
}

/// The elements under some leading indices.
#[derive(Clone, Copy)]
pub(super) struct Subarray<'t, 'g> {
    source: Source<'t, 'g>,
    mask: Option<&'t Tensor<'t>>,
    /// The axes that are left.
    shape: &'t [usize],
    /// Its place in C order among the subarrays of its shape.
    index: usize,
    /// Given to the first element of a sequence, which sets it if the Rust type has no more axes.
    /// The sequence then runs over single elements.
    flat: Option<&'t Cell<bool>>,
}

impl<'t, 'g> Subarray<'t, 'g> {
    /// `None` for a masked element, and the value for an object.
    #[inline]
    pub(super) fn resolve(self) -> Part<'t, 'g> {
        match self.source {
            _ if !self.shape.is_empty() => Part::Subarray(self),
            _ if self.mask.and_then(|mask| mask.nth(self.index)) == Some(Scalar::Bool(true)) => {
                Part::None
            }
            Source::Objects(values) => values.get(self.index).map_or(Part::None, Part::Value),
            Source::Tensor(_) => Part::Subarray(self),
        }
    }

    pub(super) fn is_nat(self) -> bool {
        self.scalar().is_some_and(is_nat)
    }

    #[inline]
    fn scalar(self) -> Option<Scalar<'t>> {
        match self.source {
            Source::Tensor(tensor) if self.shape.is_empty() => tensor.nth(self.index),
            _ => None,
        }
    }

    pub(super) fn read<'de, V: Visitor<'de>>(
        self,
        cx: &mut Context<'g, impl Lender<'de, 'g>>,
        hint: Hint,
        visitor: V,
    ) -> Result<V::Value> {
        if let Some(element) = self.scalar() {
            return scalar(cx, element, hint, visitor);
        }
        let total = count(self.shape);
        if let Some(flat) = self
            .flat
            .filter(|_| hint.is_primitive() && hint != Hint::Bytes && total > 0)
        {
            flat.set(true);
            let first = Self {
                shape: &[],
                index: self.index * total,
                flat: None,
                ..self
            };
            return first.resolve().read(cx, hint, visitor);
        }
        let (&len, inner) = self.shape.split_first().unwrap_or((&0, &[]));
        let flat = Cell::new(false);
        let first = Subarray {
            shape: inner,
            index: self.index * len,
            flat: Some(&flat),
            ..self
        };
        compound::seq(
            cx,
            Rows {
                first,
                flat: &flat,
                len,
                next: 0,
            },
            visitor,
        )
    }
}

/// The subarrays along one axis, or all their elements once `flat` is set.
struct Rows<'t, 'g> {
    first: Subarray<'t, 'g>,
    flat: &'t Cell<bool>,
    len: usize,
    next: usize,
}

impl Rows<'_, '_> {
    fn per_row(&self) -> usize {
        if self.flat.get() {
            count(self.first.shape)
        } else {
            1
        }
    }
}

impl<'t, 'g> Iterator for Rows<'t, 'g> {
    type Item = Part<'t, 'g>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (first, per_row) = (self.first, self.per_row());
        if self.next == self.len * per_row {
            return None;
        }
        let row = Subarray {
            shape: if self.flat.get() { &[] } else { first.shape },
            index: first.index * per_row + self.next,
            flat: first.flat.filter(|_| self.next == 0),
            ..first
        };
        self.next += 1;
        Some(Part::Subarray(row))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.len * self.per_row() - self.next;
        (left, Some(left))
    }
}

pub(super) fn is_nat(scalar: Scalar<'_>) -> bool {
    matches!(
        scalar,
        Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _)
    )
}

fn scalar<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    scalar: Scalar<'_>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let is_enum = matches!(hint, Hint::Enum(_));
    match scalar {
        Scalar::Bool(value) => visitor.visit_bool(value),
        Scalar::Int(value) if is_enum => enums::by_text(value, visitor),
        Scalar::UInt(value) if is_enum => enums::by_text(value, visitor),
        Scalar::Int(value) => leaf::int(value.into(), hint, visitor),
        Scalar::UInt(value) => leaf::int(value.into(), hint, visitor),
        Scalar::Float(value) => leaf::float(value, hint, visitor),
        Scalar::Complex(real, imaginary) => {
            compound::seq(cx, [real, imaginary].map(Part::Float).into_iter(), visitor)
        }
        Scalar::Text(units) => {
            let mut text = String::new();
            units.append_to(&mut text)?;
            if is_enum {
                enums::by_text(text, visitor)
            } else {
                visitor.visit_string(text)
            }
        }
        Scalar::Bytes(bytes) => leaf::bytes(bytes, hint, visitor),
        Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _) => visitor.visit_unit(),
        Scalar::DateTime(Some(count), _) | Scalar::TimeDelta(Some(count), _)
            if hint == Hint::Int =>
        {
            visitor.visit_i64(count)
        }
        Scalar::DateTime(Some(count), step) => {
            let moment = step
                .epoch_nanos(count)
                .and_then(|nanos| DateTime::from_nanos_since_epoch(nanos, None));
            let moment = moment.ok_or_else(|| only_a_count("datetime64"))?;
            match step.unit() {
                TimeUnit::Year | TimeUnit::Month | TimeUnit::Week | TimeUnit::Day => {
                    leaf::text(moment.date(), visitor)
                }
                _ => leaf::datetime(moment, hint, visitor),
            }
        }
        Scalar::TimeDelta(Some(count), step) => {
            let delta = step.duration_nanos(count).and_then(TimeDelta::from_nanos);
            leaf::timedelta(
                delta.ok_or_else(|| only_a_count("timedelta64"))?,
                hint,
                visitor,
            )
        }
        Scalar::Record(fields) => record(cx, fields, hint, visitor),
    }
}

#[cold]
fn only_a_count(dtype: &str) -> Error {
    Error::mismatch(format_args!(
        "a {dtype} is out of Python's range or not a whole number of nanoseconds; an i64 takes its count"
    ))
}

fn record<'de, 'g, V: Visitor<'de>>(
    cx: &mut Context<'g, impl Lender<'de, 'g>>,
    record: Record<'_>,
    hint: Hint,
    visitor: V,
) -> Result<V::Value> {
    let fields = Vec::from_iter(record.fields());
    let parts = fields
        .iter()
        .map(|(name, tensor)| (*name, Part::Tensor(tensor)));
    match hint {
        Hint::Seq(_) => compound::seq(cx, parts.map(|(_, part)| part), visitor),
        _ => compound::record(cx, parts, visitor),
    }
}
