//! A numpy array or a torch tensor found in a graph.

use super::walk::Step;
use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Items, Kind, Value};
use crate::tensor::{DType, Dims, Tensor, nested_cost};

/// A numpy array or a torch tensor. Its elements are borrowed from the pickle.
#[derive(Clone, Debug)]
pub struct NdArray<'g> {
    pub(super) origin: ArrayOrigin,
    pub(super) elements: Elements<'g>,
    pub(super) subclass: Option<Value<'g>>,
    pub(super) attributes: Option<Value<'g>>,
    /// Boxed because few arrays have one, and every array is moved about.
    pub(super) mask: Option<Box<Tensor<'g>>>,
}

/// The library class that an [`NdArray`] is an instance of, perhaps through a subclass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArrayOrigin {
    /// `numpy.ndarray`.
    Numpy,
    /// `torch.Tensor`.
    Torch,
    /// `torch.nn.parameter.Parameter`.
    TorchParameter,
}

impl ArrayOrigin {
    /// The class's full name.
    pub fn class_name(self) -> &'static str {
        match self {
            Self::Numpy => "numpy.ndarray",
            Self::Torch => "torch.Tensor",
            Self::TorchParameter => "torch.nn.parameter.Parameter",
        }
    }
}

/// What an [`NdArray`] holds.
#[derive(Clone, Debug)]
pub enum Elements<'g> {
    /// Elements that are plain bytes.
    Tensor(Tensor<'g>),
    /// Elements that were pickled one by one.
    Objects(ObjectElements<'g>),
}

/// The elements of an array of dtype `object` or `StringDType`, or of records with object fields.
#[derive(Clone, Debug)]
pub struct ObjectElements<'g> {
    pub(super) dtype: DType,
    pub(super) shape: Dims,
    /// The shape as the pickle has it.
    pub(super) lengths: Items<'g>,
    pub(super) values: Items<'g>,
}

impl<'g> ObjectElements<'g> {
    /// [`DType::Object`], [`DType::String`] or a [`DType::Record`].
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Exactly as many values as the shape has elements, in logical C order. A record is a tuple.
    pub fn values(&self) -> Items<'g> {
        self.values
    }

    /// The value at `index` in C order. A missing value of a `StringDType` is `None` here, where
    /// [`values`](Self::values) has the dtype's `na_object`, such as a NaN.
    pub fn get(&self, index: usize) -> Option<Value<'g>> {
        let value = self.values.get(index)?;
        let is_text = value.as_str().is_some() || matches!(value.kind(), Kind::SurrogateStr(_));
        if self.dtype == DType::String && !is_text {
            return Some(value.none());
        }
        Some(value)
    }

    /// The step to the value at `index`. See [`Step::Element`] for `wrappers`.
    pub(crate) fn step(&self, index: usize, wrappers: u8) -> Step<'g> {
        Step::Element(self.lengths, index, wrappers)
    }

    /// Pays for the nested lists and for a place in them for each value.
    pub(crate) fn spend_as_lists(&self, budget: &mut Budget) -> Result<()> {
        budget.spend(
            nested_cost(&self.shape, &self.dtype)
                .0
                .saturating_mul(Budget::PER_VALUE),
        )
    }
}

impl<'g> NdArray<'g> {
    #[inline]
    pub(super) fn new(origin: ArrayOrigin, elements: Elements<'g>) -> Self {
        Self {
            origin,
            elements,
            subclass: None,
            attributes: None,
            mask: None,
        }
    }

    /// Which library made the array.
    #[inline]
    pub fn origin(&self) -> ArrayOrigin {
        self.origin
    }

    /// The array's class, if it is not the origin itself: `numpy.matrix`, `numpy.ma.MaskedArray`,
    /// or one of the user's.
    #[inline]
    pub fn subclass(&self) -> Option<Value<'g>> {
        self.subclass
    }

    /// The Python attributes that were set on a torch tensor: a dict, or a dict and one of slots.
    #[inline]
    pub fn attributes(&self) -> Option<Value<'g>> {
        self.attributes
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> &DType {
        match &self.elements {
            Elements::Tensor(tensor) => tensor.dtype(),
            Elements::Objects(objects) => objects.dtype(),
        }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.elements {
            Elements::Tensor(tensor) => tensor.shape(),
            Elements::Objects(objects) => objects.shape(),
        }
    }

    /// The elements, masked or not.
    #[inline]
    pub fn elements(&self) -> &Elements<'g> {
        &self.elements
    }

    /// The elements, masked or not, unless they are Python objects.
    #[inline]
    pub fn tensor(&self) -> Option<&Tensor<'g>> {
        match &self.elements {
            Elements::Tensor(tensor) => Some(tensor),
            Elements::Objects(_) => None,
        }
    }

    /// The mask of a masked array: bools of the same shape, true where an element is missing. The
    /// mask of a structured array has a bool for each field.
    #[inline]
    pub fn mask(&self) -> Option<&Tensor<'g>> {
        self.mask.as_deref()
    }
}
