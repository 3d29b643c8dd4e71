//! The tensor itself: its constructors and its layout.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use super::{
    ByteOrder, DType, Dims, RecordField, c_strides, element_count, is_permutation, nested_cost,
    view_end,
};
use crate::error::{Error, Result};
use crate::limits::{Budget, Limits};

/// An array of any rank over borrowed or owned bytes, which need no alignment.
///
/// The layout is checked once, on construction. Elements always come out in logical C order,
/// whatever their order in memory.
///
/// Strides may be zero, so a few bytes can stand for any number of elements. Whatever visits all
/// elements therefore returns a `Result`, and refuses at once to go past
/// [`Limits::max_expansion`].
///
/// ```
/// use arrow_pickle::tensor::{ByteOrder, DType, Tensor};
///
/// let tensor = Tensor::try_new(DType::Int16, &[2], &[0, 1, 0, 2])?.with_byte_order(ByteOrder::Big);
/// assert_eq!(tensor.to_vec::<i16>()?, [1, 2]);
/// assert_eq!(*tensor.to_packed_bytes()?, [1, 0, 2, 0]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<'a> {
    data: Cow<'a, [u8]>,
    dtype: DType,
    shape: Dims,
    strides: Dims,
    offset: usize,
    len: usize,
    max_expansion: u64,
    byte_order: ByteOrder,
    pub(super) conj: bool,
    pub(super) neg: bool,
}

impl<'a> Tensor<'a> {
    /// A tensor whose little-endian elements fill `data` in C order.
    ///
    /// # Errors
    ///
    /// If `data` is not of the length that `shape` and `dtype` give, the rank is above 64, or the
    /// dtype holds Python objects.
    #[inline]
    pub fn try_new(dtype: DType, shape: &[usize], data: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let (data, width) = (data.into(), dtype.width());
        let len = checked_len(&dtype, shape)?;
        if len * width != data.len() {
            return Err(Error::malformed(format_args!(
                "shape {shape:?} of {dtype} needs {} bytes, found {}",
                len * width,
                data.len()
            )));
        }
        let strides = c_strides(shape, width);
        Ok(Self::assemble(dtype, shape, strides, 0, data))
    }

    /// As [`try_new`](Self::try_new), in Fortran order.
    pub(crate) fn try_new_fortran(
        dtype: DType,
        shape: &[usize],
        data: impl Into<Cow<'a, [u8]>>,
    ) -> Result<Self> {
        let mut tensor = Self::try_new(dtype, shape, data)?;
        let reversed = Dims::from_iter(shape.iter().rev().copied());
        tensor.strides = c_strides(&reversed, tensor.dtype.width());
        tensor.strides.reverse();
        Ok(tensor)
    }

    /// A view of part of `data`, with `strides` and `offset` in bytes.
    ///
    /// # Errors
    ///
    /// If an element would lie outside `data`, `shape` and `strides` differ in length, the rank is
    /// above 64, or the dtype holds Python objects.
    #[inline]
    pub fn try_new_strided(
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        offset: usize,
        data: impl Into<Cow<'a, [u8]>>,
    ) -> Result<Self> {
        let data = data.into();
        checked_len(&dtype, shape)?;
        if shape.len() != strides.len() {
            return Err(Error::malformed(format_args!(
                "shape {shape:?} has {} strides",
                strides.len()
            )));
        }
        if view_end(shape, strides, offset, dtype.width()).is_none_or(|end| end > data.len()) {
            return Err(Error::malformed(format_args!(
                "a view of shape {shape:?}, byte strides {strides:?} and byte offset {offset} \
                 ends past its {} bytes of data",
                data.len()
            )));
        }
        Ok(Self::assemble(dtype, shape, strides.into(), offset, data))
    }

    #[inline]
    fn assemble(
        dtype: DType,
        shape: &[usize],
        strides: Dims,
        offset: usize,
        data: Cow<'a, [u8]>,
    ) -> Self {
        Self {
            data,
            dtype,
            shape: Dims::from_slice(shape),
            strides,
            offset,
            len: shape.iter().product(),
            max_expansion: Limits::new().max_expansion(),
            byte_order: ByteOrder::Little,
            conj: false,
            neg: false,
        }
    }

    /// The field of the one record that `record` holds.
    pub(super) fn of_field(field: &RecordField, record: &'a [u8]) -> Self {
        let (dtype, shape) = (field.dtype().clone(), field.shape());
        let strides = c_strides(shape, dtype.width());
        Self::assemble(dtype, shape, strides, field.offset(), record.into())
            .with_byte_order(field.byte_order())
    }

    /// Says in which order the bytes are stored, if the dtype has one. Nothing is swapped.
    #[inline]
    pub fn with_byte_order(mut self, order: ByteOrder) -> Self {
        if order == ByteOrder::Little || self.dtype.swap_width() > 1 {
            self.byte_order = order;
        }
        self
    }

    /// Sets the limits on how far the tensor may expand when all of it is read.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.max_expansion = limits.max_expansion();
        self
    }

    /// Sets torch's lazy flags, which conjugate and negate the stored values as they are read.
    #[inline]
    pub(crate) fn with_flags(mut self, conj: bool, neg: bool) -> Result<Self> {
        let dtype = &self.dtype;
        let is_number = dtype.is_integer() || dtype.is_float() || dtype.is_complex();
        if neg && (dtype.is_float8() || !is_number) {
            return Err(Error::unsupported(format!("{dtype} cannot be negated")));
        }
        self.conj = conj && dtype.is_complex();
        self.neg = neg;
        Ok(self)
    }

    /// Reorders the axes, as numpy's `transpose`: axis `i` of the result is axis `axes[i]`.
    ///
    /// # Errors
    ///
    /// If `axes` does not name each axis once.
    pub fn permute(mut self, axes: &[usize]) -> Result<Self> {
        let rank = self.shape.len();
        if !is_permutation(axes, rank) {
            return Err(Error::invalid_argument(format_args!(
                "{axes:?} is not a permutation of {rank} axes"
            )));
        }
        self.shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = axes.iter().map(|&axis| self.strides[axis]).collect();
        Ok(self)
    }

    /// The same tensor, with a copy of the bytes that it spans.
    pub fn into_owned(self) -> Tensor<'static> {
        let span = self.span();
        let (data, offset) = match self.data {
            Cow::Borrowed(data) => (data[span].to_vec(), 0),
            Cow::Owned(data) => (data, self.offset),
        };
        Tensor {
            data: data.into(),
            dtype: self.dtype,
            shape: self.shape,
            strides: self.strides,
            offset,
            len: self.len,
            max_expansion: self.max_expansion,
            byte_order: self.byte_order,
            conj: self.conj,
            neg: self.neg,
        }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The order of the stored bytes. It is `Little` for dtypes that have no order, and for
    /// records, whose fields have their own.
    #[inline]
    pub fn byte_order(&self) -> ByteOrder {
        self.byte_order
    }

    /// The length of each axis. It is empty for a 0-d tensor, which has one element.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes from one element to the next along each axis.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    /// The bytes of storage that come before the first element.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether an axis has length zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The stored bytes, in [`byte_order`](Self::byte_order), if they are the elements in C order
    /// without gaps. `None` also if torch marked them as conjugated or negated.
    #[inline]
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let dense = self.is_empty() || self.dense_tail().0 == 0;
        (dense && !self.has_flags()).then(|| &self.data[self.offset..][..self.packed_len()])
    }

    /// The bytes that the elements take when packed.
    #[inline]
    pub(crate) fn packed_len(&self) -> usize {
        self.len * self.dtype.width()
    }

    /// The whole storage.
    #[inline]
    pub(crate) fn data(&self) -> &[u8] {
        &self.data
    }

    /// The whole storage, if it is borrowed.
    pub(crate) fn borrowed_data(&self) -> Option<&'a [u8]> {
        match self.data {
            Cow::Borrowed(data) => Some(data),
            Cow::Owned(_) => None,
        }
    }

    /// The part of the storage from the first element to the last.
    pub(crate) fn span(&self) -> Range<usize> {
        let end = view_end(&self.shape, &self.strides, self.offset, self.dtype.width());
        self.offset..end.expect("checked on construction")
    }

    /// If the elements fill [`span`](Self::span) exactly once, the axes from the slowest in memory
    /// to the fastest. Axes of length 1 stay in place, so all are in order for a C-contiguous tensor.
    #[cfg(feature = "manifest")]
    pub(crate) fn dense_axes(&self) -> Option<Dims> {
        let mut axes = Dims::from_iter(0..self.shape.len());
        if self.is_empty() || self.dense_tail().0 == 0 {
            return Some(axes);
        }
        let places = Dims::from_iter(axes.iter().copied().filter(|&axis| self.shape[axis] != 1));
        let mut fastest_first = places.clone();
        fastest_first.sort_by_key(|&axis| self.strides[axis]);
        let mut run = self.dtype.width();
        for (&place, axis) in places.iter().rev().zip(fastest_first) {
            if self.strides[axis] != run {
                return None;
            }
            run *= self.shape[axis];
            axes[place] = axis;
        }
        Some(axes)
    }

    /// Whether the stored bytes differ from the values by torch's `conj` or `neg` flag.
    #[inline]
    pub(crate) fn has_flags(&self) -> bool {
        self.conj | self.neg
    }

    /// How many axes come before those that form one run of bytes, and the length of that run.
    #[inline]
    pub(super) fn dense_tail(&self) -> (usize, usize) {
        let mut run = self.dtype.width();
        for (axis, (&len, &stride)) in self.shape.iter().zip(&self.strides).enumerate().rev() {
            if len != 1 && stride != run {
                return (axis + 1, run);
            }
            run *= len;
        }
        (0, run)
    }

    /// The budget of a public call that reads every element.
    pub(crate) fn budget(&self) -> Budget {
        Limits::new()
            .with_max_expansion(self.max_expansion)
            .budget(self.span().len())
    }

    /// Pays for writing the tensor as nested lists of values.
    pub(crate) fn spend_as_lists(&self, budget: &mut Budget) -> Result<()> {
        let (values, payload) = nested_cost(&self.shape, &self.dtype);
        budget.spend(
            values
                .saturating_mul(Budget::PER_VALUE)
                .saturating_add(payload),
        )
    }
}

#[inline]
fn checked_len(dtype: &DType, shape: &[usize]) -> Result<usize> {
    match dtype.has_objects() {
        true => Err(Error::unsupported(format_args!(
            "elements of {dtype} are not plain bytes"
        ))),
        false => element_count(shape, dtype.width()),
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensor")
            .field("dtype", &self.dtype.numpy_name(self.byte_order))
            .field("shape", &self.shape)
            .field("strides", &self.strides)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
