//! Arrays and tensors as nested sequences, and their elements.

use std::cell::Cell;

use serde::de::Visitor;

use super::context::Request;
use super::hint::Hint;
use super::part::{Part, Source};
use crate::error::{Error, Result};
use crate::python::{ArrayOrigin, DateTime, Elements, NdArray, ObjectElements, TimeDelta};
use crate::tensor::{ByteOrder, DType, Scalar, Tensor, TimeUnit};

impl<'de, 'g, V: Visitor<'de>> Request<'_, 'de, 'g, V> {
    pub(super) fn array(self, array: &NdArray<'g>) -> Result<V::Value> {
        let (budget, mask) = (&mut self.cx.walk.budget, array.mask());
        if self.hint == Hint::Bytes
            && mask.is_none()
            && let Some(bytes) = array.tensor().and_then(as_bytes)
        {
            budget.spend(bytes.len() as u64)?;
            return self.lent_bytes(bytes);
        }
        if mask.is_some_and(|mask| *mask.dtype() != DType::Bool) {
            let message = "a masked array of records cannot be deserialized";
            return Err(Error::unsupported(message));
        }
        let stored = match array.elements() {
            Elements::Tensor(all) => all.spend_as_lists(budget).map(|()| Stored::Tensor(all)),
            Elements::Objects(all) => all.spend_as_lists(budget).map(|()| Stored::Objects(all)),
        };
        let whole = Subarray::whole(stored?, mask, array.shape());
        match self.hint {
            Hint::Struct("Duration", _) => whole.answer(self),
            Hint::Any | Hint::Map | Hint::Struct(..) => self.with_metadata(array, whole),
            _ => whole.answer(self),
        }
    }

    /// A tensor without a class: a numpy scalar or an image's pixels.
    pub(super) fn tensor(self, tensor: &Tensor<'_>) -> Result<V::Value> {
        tensor.spend_as_lists(&mut self.cx.walk.budget)?;
        Subarray::of_tensor(tensor).answer(self)
    }

    /// muutils' `array_list_meta`. A struct gets only the fields that it has.
    fn with_metadata(self, array: &NdArray<'g>, whole: Part<'_, 'g>) -> Result<V::Value> {
        let (hint, origin, dtype) = (self.hint, array.origin(), array.dtype());
        let format = match array.shape() {
            [] => format!("{}:zero_dim", origin.class_name()),
            _ => format!("{}:array_list_meta", origin.class_name()),
        };
        let order = array.tensor().map_or(ByteOrder::Little, Tensor::byte_order);
        let torch_name = dtype.torch_name().filter(|_| origin != ArrayOrigin::Numpy);
        let dtype = torch_name.unwrap_or_else(|| dtype.numpy_name(order));
        let fields = [
            ("__muutils_format__", Part::Text(&format)),
            ("data", whole),
            ("shape", Part::Counts(array.shape())),
            ("dtype", Part::Text(&dtype)),
            ("n_elements", Part::count(count(array.shape()))),
        ];
        let wanted = |name| !matches!(hint, Hint::Struct(_, fields) if !fields.contains(&name));
        self.record(fields.into_iter().filter(|(name, _)| wanted(*name)))
    }

    pub(super) fn subarray(self, subarray: Subarray<'_, 'g>) -> Result<V::Value> {
        let total = count(subarray.shape);
        let wants_element = self.hint.is_primitive() && self.hint != Hint::Bytes && total > 0;
        if let Some(flat) = subarray.flat.filter(|_| wants_element) {
            flat.set(true);
            return subarray.element(subarray.index * total).answer(self);
        }
        let flat = &Cell::new(false);
        self.seq(Rows {
            subarray,
            flat,
            next: 0,
        })
    }

    pub(super) fn scalar(self, scalar: Scalar<'_>) -> Result<V::Value> {
        let (hint, is_enum) = (self.hint, matches!(self.hint, Hint::Enum(_)));
        match scalar {
            Scalar::Bool(value) => self.visitor.visit_bool(value),
            Scalar::Int(value) if is_enum => self.text_or_variant(value),
            Scalar::UInt(value) if is_enum => self.text_or_variant(value),
            Scalar::Int(value) => self.int(value.into()),
            Scalar::UInt(value) => self.int(value.into()),
            Scalar::Float(value) => self.float(value),
            Scalar::Complex(real, imaginary) => {
                let parts = [real, imaginary].map(Scalar::Float);
                self.seq(parts.into_iter().map(Part::Scalar))
            }
            Scalar::Text(units) => {
                let mut text = String::new();
                units.append_to(&mut text)?;
                self.text_or_variant(text)
            }
            Scalar::Bytes(bytes) => self.bytes(bytes),
            Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _) => self.visitor.visit_unit(),
            Scalar::DateTime(Some(n), _) | Scalar::TimeDelta(Some(n), _) if hint == Hint::Int => {
                self.visitor.visit_i64(n)
            }
            Scalar::DateTime(Some(count), step) => {
                let nanos = step.epoch_nanos(count);
                let moment = nanos.and_then(|nanos| DateTime::from_nanos_since_epoch(nanos, None));
                let moment = moment.ok_or_else(|| only_a_count("datetime64"))?;
                match step.unit() <= TimeUnit::Day {
                    true => self.text(moment.date()),
                    false => self.datetime(moment),
                }
            }
            Scalar::TimeDelta(Some(count), step) => {
                let delta = step.duration_nanos(count).and_then(TimeDelta::from_nanos);
                self.timedelta(delta.ok_or_else(|| only_a_count("timedelta64"))?)
            }
            Scalar::Record(record) => {
                let fields = Vec::from_iter(record.fields());
                let parts =
                    (fields.iter()).map(|(name, field)| (*name, Subarray::of_tensor(field)));
                match hint {
                    Hint::Seq(_) => self.seq(parts.map(|(_, part)| part)),
                    _ => self.record(parts),
                }
            }
        }
    }
}

fn as_bytes<'g>(tensor: &Tensor<'g>) -> Option<&'g [u8]> {
    if *tensor.dtype() != DType::UInt8 || tensor.as_bytes().is_none() {
        return None;
    }
    tensor.borrowed_data()?.get(tensor.span())
}

/// The axes before an empty one may multiply to anything.
fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

pub(super) fn is_nat(scalar: Scalar<'_>) -> bool {
    matches!(
        scalar,
        Scalar::DateTime(None, _) | Scalar::TimeDelta(None, _)
    )
}

#[cold]
fn only_a_count(dtype: &str) -> Error {
    Error::mismatch(format_args!(
        "a {dtype} is out of Python's range or not a whole number of nanoseconds; an i64 takes its count"
    ))
}

#[derive(Clone, Copy)]
enum Stored<'t, 'g> {
    Tensor(&'t Tensor<'t>),
    Objects(&'t ObjectElements<'g>),
}

/// The elements under some leading indices.
#[derive(Clone, Copy)]
pub(super) struct Subarray<'t, 'g> {
    stored: Stored<'t, 'g>,
    mask: Option<&'t Tensor<'t>>,
    /// The axes that are left. There is at least one.
    shape: &'t [usize],
    /// Its place in C order among the subarrays of its shape.
    index: usize,
    /// Given to the first element of a sequence, which sets it if the Rust type has no more axes.
    /// The sequence then runs over single elements.
    flat: Option<&'t Cell<bool>>,
}

impl<'t, 'g> Subarray<'t, 'g> {
    /// All of an array, or its one element if it has no axes.
    fn whole(
        stored: Stored<'t, 'g>,
        mask: Option<&'t Tensor<'t>>,
        shape: &'t [usize],
    ) -> Part<'t, 'g> {
        let whole = Self {
            stored,
            mask,
            shape,
            index: 0,
            flat: None,
        };
        match shape {
            [] => whole.element(0),
            _ => Part::Subarray(whole),
        }
    }

    fn of_tensor(tensor: &'t Tensor<'t>) -> Part<'t, 'g> {
        Self::whole(Stored::Tensor(tensor), None, tensor.shape())
    }

    /// The element at `position` in the whole array, which is `None` if it is masked.
    #[inline]
    fn element(self, position: usize) -> Part<'t, 'g> {
        let element = match self.stored {
            _ if self.mask.and_then(|mask| mask.nth(position)) == Some(Scalar::Bool(true)) => None,
            Stored::Tensor(tensor) => tensor.nth(position).map(Part::Scalar),
            Stored::Objects(values) => values.get(position).map(Part::Value),
        };
        element.unwrap_or(Part::None)
    }
}

/// The subarrays along the first axis of `subarray`, or all its elements once `flat` is set.
struct Rows<'t, 'g> {
    subarray: Subarray<'t, 'g>,
    flat: &'t Cell<bool>,
    next: usize,
}

impl Rows<'_, '_> {
    fn len(&self) -> usize {
        match self.flat.get() {
            true => count(self.subarray.shape),
            false => self.subarray.shape[0],
        }
    }
}

impl<'t, 'g> Iterator for Rows<'t, 'g> {
    type Item = Part<'t, 'g>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.next == self.len() {
            return None;
        }
        let mut row = self.subarray;
        row.index = row.index * self.len() + self.next;
        row.shape = &row.shape[1..];
        row.flat = (self.next == 0).then_some(self.flat);
        self.next += 1;
        Some(match self.flat.get() || row.shape.is_empty() {
            true => row.element(row.index),
            false => Part::Subarray(row),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len() - self.next, Some(self.len() - self.next))
    }
}
