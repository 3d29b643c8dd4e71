//! Copying a tensor's elements out in C order.

use std::borrow::Cow;

use super::{ByteOrder, Offsets, Tensor};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;

impl Tensor<'_> {
    /// The elements in C order, little-endian, without gaps. The bytes are borrowed if they are
    /// stored so. The fields of a record keep the byte orders that its dtype gives them.
    ///
    /// # Errors
    ///
    /// If repeated elements take the result past the [limits](Self::with_limits).
    pub fn to_packed_bytes(&self) -> Result<Cow<'_, [u8]>> {
        if let Some(bytes) = self.as_packed_bytes() {
            return Ok(bytes.into());
        }
        let mut bytes = Vec::new();
        self.append_packed(&mut bytes, &mut self.budget())?;
        Ok(bytes.into())
    }

    /// The stored bytes, if they are already what [`to_packed_bytes`](Self::to_packed_bytes) gives.
    #[inline]
    pub(crate) fn as_packed_bytes(&self) -> Option<&[u8]> {
        self.as_bytes()
            .filter(|_| self.byte_order() == ByteOrder::Little)
    }

    /// Pays for the packed little-endian bytes, then appends them. `out` is untouched on error.
    #[inline]
    pub(crate) fn append_packed(&self, out: &mut Vec<u8>, budget: &mut Budget) -> Result<()> {
        self.append_packed_as(ByteOrder::Little, out, budget)
    }

    /// As [`append_packed`](Self::append_packed), in a chosen byte order.
    pub(crate) fn append_packed_as(
        &self,
        order: ByteOrder,
        out: &mut Vec<u8>,
        budget: &mut Budget,
    ) -> Result<()> {
        // Elements of no width cost a byte, because the caller goes on to count or visit them.
        budget.spend(self.packed_len().max(self.len()) as u64)?;
        if self.packed_len() == 0 {
            return Ok(());
        }
        reserve(out, self.packed_len())?;
        let start = out.len();
        self.gather(out);
        let packed = &mut out[start..];
        let mut current = self.byte_order();
        if self.has_flags() {
            self.normalize(packed);
            current = ByteOrder::Little;
        }
        if current != order {
            swap(packed, self.dtype().swap_width());
        }
        Ok(())
    }

    /// Appends the stored bytes of a tensor that is not empty, in the longest runs it has.
    fn gather(&self, out: &mut Vec<u8>) {
        let (outer, run) = self.dense_tail();
        let data = self.data();
        let Some(last) = outer.checked_sub(1) else {
            return out.extend_from_slice(&data[self.offset()..][..run]);
        };
        let (len, stride) = (self.shape()[last], self.strides()[last]);
        for start in Offsets::new(
            &self.shape()[..last],
            &self.strides()[..last],
            self.offset(),
        ) {
            let line = &data[start..];
            // A constant length turns each copy into one load and one store.
            match run {
                1 => copy_runs(out, line, len, stride, 1),
                2 => copy_runs(out, line, len, stride, 2),
                4 => copy_runs(out, line, len, stride, 4),
                8 => copy_runs(out, line, len, stride, 8),
                _ => copy_runs(out, line, len, stride, run),
            }
        }
    }

    /// Turns whole stored elements into little-endian ones with torch's flags applied.
    #[inline]
    pub(super) fn normalize(&self, elements: &mut [u8]) {
        let part = self.dtype().swap_width();
        if self.byte_order() == ByteOrder::Big {
            swap(elements, part);
        }
        if !self.has_flags() {
            return;
        }
        for (index, number) in elements.chunks_exact_mut(part).enumerate() {
            let imaginary = index % 2 == 1;
            if self.dtype().is_integer() {
                negate_integer(number);
            } else if self.neg != (self.conj && imaginary) {
                number[part - 1] ^= 0x80;
            }
        }
    }
}

/// Makes room for `more` items, with an error where a plain `reserve` would abort.
#[inline]
pub(super) fn reserve<T>(out: &mut Vec<T>, more: usize) -> Result<()> {
    out.try_reserve(more)
        .map_err(|error| Error::from_source(ErrorKind::Limit, error).context("copying a tensor"))
}

#[inline(always)]
fn copy_runs(out: &mut Vec<u8>, line: &[u8], count: usize, stride: usize, run: usize) {
    for index in 0..count {
        out.extend_from_slice(&line[index * stride..][..run]);
    }
}

fn swap(bytes: &mut [u8], width: usize) {
    fn reverse_each<const N: usize>(bytes: &mut [u8]) {
        (bytes.as_chunks_mut::<N>().0.iter_mut()).for_each(|number| number.reverse());
    }
    match width {
        2 => reverse_each::<2>(bytes),
        4 => reverse_each::<4>(bytes),
        8 => reverse_each::<8>(bytes),
        _ => {}
    }
}

/// Two's complement, wrapping as torch does.
fn negate_integer(little_endian: &mut [u8]) {
    let mut carry = true;
    for byte in little_endian {
        (*byte, carry) = (!*byte).overflowing_add(carry.into());
    }
}
