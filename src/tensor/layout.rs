//! Arithmetic on shapes and strides.

use smallvec::{SmallVec, smallvec};

use super::DType;
use crate::error::{Error, Result};
use crate::limits::MAX_RANK;

/// A number for each axis, held inline up to the rank of a batch of images.
pub(crate) type Dims = SmallVec<[usize; 4]>;

/// The elements in `shape`.
///
/// Success also means that the rank is in bounds, and that no product of `width` and any of the
/// lengths overflows, so later arithmetic on them needs no checks.
#[inline]
pub(crate) fn element_count(shape: &[usize], width: usize) -> Result<usize> {
    if shape.len() > MAX_RANK {
        return Err(Error::unsupported(format_args!(
            "an array has {} axes; at most {MAX_RANK} are supported",
            shape.len()
        )));
    }
    let bytes = (shape.iter()).try_fold(width.max(1), |bytes, &len| bytes.checked_mul(len.max(1)));
    match bytes {
        Some(bytes) if bytes <= isize::MAX as usize => Ok(shape.iter().product()),
        _ => Err(Error::malformed(format_args!(
            "the size of shape {shape:?} overflows"
        ))),
    }
}

/// Whether `axes` names each of `rank` axes once.
pub(crate) fn is_permutation(axes: &[usize], rank: usize) -> bool {
    axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis))
}

/// The strides of C order, for a shape that has passed [`element_count`].
#[inline]
pub(crate) fn c_strides(shape: &[usize], width: usize) -> Dims {
    let mut strides = Dims::from_slice(shape);
    let mut stride = width;
    for slot in strides.iter_mut().rev() {
        let len = std::mem::replace(slot, stride);
        stride *= len.max(1);
    }
    strides
}

/// Where the last element ends, or `None` on overflow.
#[inline]
pub(crate) fn view_end(
    shape: &[usize],
    strides: &[usize],
    offset: usize,
    width: usize,
) -> Option<usize> {
    if shape.contains(&0) {
        return Some(offset);
    }
    (shape.iter().zip(strides)).try_fold(offset.checked_add(width)?, |end, (len, &stride)| {
        end.checked_add((len - 1).checked_mul(stride)?)
    })
}

/// What an array costs as nested lists: `(values, payload bytes)`. The lists count too, since
/// shape `(n, 0)` has no elements and `n` lists.
pub(crate) fn nested_cost(shape: &[usize], dtype: &DType) -> (u64, u64) {
    let (mut lists, mut elements) = (0_u64, 1_u64);
    for &len in shape {
        lists = lists.saturating_add(elements);
        elements = elements.saturating_mul(len as u64);
    }
    let (values, payload) = dtype.cost();
    // Even an empty array has its dtype written out.
    let elements = elements.max(1);
    (
        lists.saturating_add(elements.saturating_mul(values)),
        elements.saturating_mul(payload),
    )
}

/// The position of each element of a strided layout, in logical C order.
#[derive(Clone, Debug)]
pub(crate) struct Offsets<'a> {
    shape: &'a [usize],
    strides: &'a [usize],
    index: Dims,
    next: usize,
    left: usize,
}

impl<'a> Offsets<'a> {
    /// For a layout that has been checked against its data.
    #[inline]
    pub(crate) fn new(shape: &'a [usize], strides: &'a [usize], start: usize) -> Self {
        Self {
            shape,
            strides,
            index: smallvec![0; shape.len()],
            next: start,
            left: shape.iter().product(),
        }
    }
}

impl Iterator for Offsets<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.left = self.left.checked_sub(1)?;
        let offset = self.next;
        for ((index, &len), &stride) in self
            .index
            .iter_mut()
            .zip(self.shape)
            .zip(self.strides)
            .rev()
        {
            if *index + 1 < len {
                *index += 1;
                self.next += stride;
                break;
            }
            self.next -= *index * stride;
            *index = 0;
        }
        Some(offset)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Offsets<'_> {}
