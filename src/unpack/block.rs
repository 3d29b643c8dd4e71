//! An array, or what is left of one after indexing its first axes.

use super::item::{Item, Part};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::python::walk::{Step, unravel};
use crate::python::{Elements, NdArray, ObjectElements};
use crate::tensor::{DType, Scalar, Tensor};

#[derive(Clone, Copy)]
enum Source<'a, 'g> {
    Tensor(&'a Tensor<'a>),
    Objects(&'a ObjectElements<'g>),
}

/// Consecutive elements of an array, in C order, that have a shape of their own.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a, 'g> {
    source: Source<'a, 'g>,
    mask: Option<&'a Tensor<'a>>,
    /// How many axes have been indexed.
    axis: usize,
    /// The position of the first element in the whole array.
    start: usize,
}

impl<'a, 'g> Block<'a, 'g> {
    #[inline]
    pub(crate) fn of_tensor(tensor: &'a Tensor<'a>) -> Self {
        Self {
            source: Source::Tensor(tensor),
            mask: None,
            axis: 0,
            start: 0,
        }
    }

    /// `None` for a masked structured array, whose mask has a flag for each field.
    #[inline]
    pub(crate) fn of_array(array: &'a NdArray<'g>) -> Option<Self> {
        let source = match array.elements() {
            Elements::Tensor(tensor) => Source::Tensor(tensor),
            Elements::Objects(objects) => Source::Objects(objects),
        };
        let plain_mask = array.mask().is_none_or(|mask| *mask.dtype() == DType::Bool);
        plain_mask.then_some(Self {
            source,
            mask: array.mask(),
            axis: 0,
            start: 0,
        })
    }

    /// This block, or its one element if it has no axes.
    #[inline]
    pub(crate) fn part(self) -> Part<'a, 'g> {
        if self.shape().is_empty() {
            self.element(0)
        } else {
            Part::Item(Item::Array(self))
        }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &'a [usize] {
        &self.whole_shape()[self.axis..]
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// The tensor, if this is all of one and no element is masked.
    #[inline]
    pub(crate) fn as_tensor(&self) -> Option<&'a Tensor<'a>> {
        match self.source {
            Source::Tensor(tensor) if self.axis == 0 && self.mask.is_none() => Some(tensor),
            _ => None,
        }
    }

    /// Whether the array has a mask, so that elements can be null.
    #[inline]
    pub(crate) fn is_masked(&self) -> bool {
        self.mask.is_some()
    }

    /// The dtype, unless the elements are values of the graph.
    #[inline]
    pub(crate) fn packed_dtype(&self) -> Option<&'a DType> {
        self.packed().map(Tensor::dtype)
    }

    /// The elements of the whole array, unless they are values of the graph.
    #[inline]
    pub(crate) fn packed(&self) -> Option<&'a Tensor<'a>> {
        match self.source {
            Source::Tensor(tensor) => Some(tensor),
            Source::Objects(_) => None,
        }
    }

    /// What is at `index` along the first axis, which the block must have.
    pub(crate) fn index(&self, index: usize) -> Self {
        let inner = Self {
            axis: self.axis + 1,
            ..*self
        };
        Self {
            start: self.start + index * inner.len(),
            ..inner
        }
    }

    /// Whether this is a whole array, and no part of one.
    #[inline]
    pub(crate) fn is_whole(&self) -> bool {
        self.axis == 0
    }

    /// Whether a mask hides the element at `position`.
    #[inline]
    pub(crate) fn hides(&self, position: usize) -> bool {
        self.mask
            .is_some_and(|mask| mask.nth(self.start + position) == Some(Scalar::Bool(true)))
    }

    /// The element at `position` in C order, which must be below [`len`](Self::len).
    #[inline]
    pub(crate) fn element(&self, position: usize) -> Part<'a, 'g> {
        if self.hides(position) {
            return Part::Item(Item::Null);
        }
        let position = self.start + position;
        let element = match self.source {
            Source::Tensor(tensor) => tensor
                .nth(position)
                .map(|scalar| Part::Item(Item::of_scalar(scalar, tensor.dtype()))),
            Source::Objects(objects) => objects.get(position).map(Part::Value),
        };
        element.unwrap_or(Part::Item(Item::Null))
    }

    /// The step to the element at `position`, if the elements are values of the graph.
    pub(crate) fn step(&self, position: usize) -> Option<Step<'g>> {
        match self.source {
            Source::Tensor(_) => None,
            Source::Objects(objects) => Some(objects.step(self.start + position, 1)),
        }
    }

    /// Puts the indices of the element at `position` in front of the error's path.
    #[cold]
    pub(crate) fn locate(&self, position: usize, error: Error) -> Error {
        let indices = unravel(self.whole_shape(), self.start + position);
        indices.into_iter().rfold(error, Error::under_index)
    }

    /// Pays for visiting the elements one by one. A part of an array was paid for with the whole.
    pub(crate) fn pay(&self, budget: &mut Budget) -> Result<()> {
        match self.source {
            _ if self.axis > 0 => Ok(()),
            Source::Tensor(tensor) => tensor.spend_as_lists(budget),
            Source::Objects(objects) => objects.spend_as_lists(budget),
        }
    }

    #[inline]
    fn whole_shape(&self) -> &'a [usize] {
        match self.source {
            Source::Tensor(tensor) => tensor.shape(),
            Source::Objects(objects) => objects.shape(),
        }
    }
}
