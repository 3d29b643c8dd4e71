//! The growing buffers of one Arrow array, which can take back their last values.
//!
//! Arrow's own builders cannot, and a cell that turns out bad halfway must leave no trace.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DictionaryArray, FixedSizeListArray, Int32Array,
    LargeBinaryArray, ListArray, MapArray, NullArray, StringArray, StructArray, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::error::{Error, ErrorKind, Result};
use crate::extend::extend_by;
use crate::pickle::{Items, Value};

/// How the values of a type lie in a [`Store`] and in those of its children.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layout {
    Null,
    /// So many bytes for each value. A bool takes one.
    Fixed(usize),
    /// Offsets into the bytes.
    Variable,
    /// Offsets into each child: the items of a list, or the keys and the values of a map.
    List,
    /// So many values in each child. A struct has one.
    Repeat(usize),
}

impl Layout {
    pub(super) fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Fixed(1),
            DataType::FixedSizeBinary(width) => Self::Fixed(*width as usize),
            DataType::Dictionary(..) => Self::Fixed(size_of::<i32>()),
            DataType::List(_) | DataType::Map(..) => Self::List,
            DataType::FixedSizeList(_, size) => Self::Repeat(*size as usize),
            DataType::Struct(_) => Self::Repeat(1),
            other => other.primitive_width().map_or(Self::Variable, Self::Fixed),
        }
    }
}

pub(super) struct Store {
    pub(super) layout: Layout,
    pub(super) len: usize,
    pub(super) bytes: Vec<u8>,
    offsets: Vec<i32>,
    /// A bit for each null. It may end before the values do, or after.
    nulls: Vec<u64>,
}

/// Some values that were appended to a store, to be appended again.
pub(super) enum Addition {
    Nulls(usize),
    /// So many values that lie in the children alone.
    Rows(usize),
    /// So many values of a fixed width, whose bytes are given each time.
    Copied(usize),
    /// One list, with so many items.
    List(i32),
    /// So many values, their bytes, and the length of each if they have offsets.
    Values(usize, Box<[u8]>, Box<[i32]>),
}

/// The most bytes and lengths in an [`Addition`].
const LONGEST_ADDITION: usize = 1 << 12;

impl Store {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            layout,
            len: 0,
            bytes: Vec::new(),
            offsets: vec![0],
            nulls: Vec::new(),
        }
    }

    /// Appends a value of a fixed width.
    #[inline(always)]
    pub(super) fn push<const N: usize>(&mut self, bytes: [u8; N]) {
        extend_by(&mut self.bytes, bytes, N);
        self.len += 1;
    }

    /// Appends values of a fixed width.
    #[inline(always)]
    pub(super) fn push_all(&mut self, values: impl ExactSizeIterator<Item = [u8; 8]>) {
        self.len += values.len();
        self.bytes.extend(values.flatten());
    }

    /// Appends `count` values of a fixed width, if there is the memory.
    #[inline(always)]
    pub(super) fn copy_values(&mut self, bytes: &[u8], count: usize) -> Option<()> {
        self.bytes.try_reserve(bytes.len()).ok()?;
        self.bytes.extend_from_slice(bytes);
        self.len += count;
        Some(())
    }

    /// The values from `start` on, unless they are large or only some of them are null.
    pub(super) fn addition_since(&self, start: usize, is_copied: bool) -> Option<Addition> {
        let count = self.len - start;
        let nulls = (start..self.len.min(64 * self.nulls.len())).filter(|&at| self.is_null(at));
        let (bytes, offsets) = match (nulls.count(), self.layout) {
            (0, Layout::Fixed(_)) if is_copied => return Some(Addition::Copied(count)),
            (0, Layout::Null | Layout::Repeat(_)) => return Some(Addition::Rows(count)),
            (0, Layout::Fixed(width)) => (&self.bytes[start * width..], &[][..]),
            (0, Layout::List) if let [start, end] = self.offsets[start..] => {
                return Some(Addition::List(end - start));
            }
            (0, Layout::List) => (&[][..], &self.offsets[start..]),
            (0, Layout::Variable) => {
                let offsets = &self.offsets[start..];
                (&self.bytes[offsets[0] as usize..], offsets)
            }
            (nulls, _) => return (nulls == count && !is_copied).then_some(Addition::Nulls(count)),
        };
        let lengths = offsets.windows(2).map(|pair| pair[1] - pair[0]);
        (bytes.len() + offsets.len() <= LONGEST_ADDITION)
            .then(|| Addition::Values(count, bytes.into(), lengths.collect()))
    }

    /// `None` if the values do not fit an array.
    #[inline(always)]
    pub(super) fn add(&mut self, addition: &Addition, copied: &[u8]) -> Option<()> {
        match addition {
            Addition::Rows(count) => self.len += count,
            Addition::List(len) => {
                self.offsets.push(self.offsets.last()?.checked_add(*len)?);
                self.len += 1;
            }
            Addition::Nulls(1) => self.push_null(),
            Addition::Nulls(count) => self.push_nulls(*count),
            Addition::Copied(count) => self.copy_values(copied, *count)?,
            Addition::Values(count, bytes, lengths) => {
                self.bytes.extend_from_slice(bytes);
                for length in lengths {
                    self.offsets
                        .push(self.offsets.last()?.checked_add(*length)?);
                }
                self.len += count;
            }
        }
        Some(())
    }

    /// Appends the first of `items` for as long as `number` gives their bytes, and tells how many.
    #[inline]
    pub(super) fn push_run<'g>(
        &mut self,
        items: Items<'g>,
        number: impl Fn(Value<'g>) -> Option<[u8; 8]>,
    ) -> usize {
        let (start, mut run) = (self.bytes.len(), 0);
        self.bytes.resize(start + 8 * items.len(), 0);
        let places = self.bytes[start..].as_chunks_mut().0;
        for (place, bytes) in places.iter_mut().zip(items.iter().map_while(number)) {
            (*place, run) = (bytes, run + 1);
        }
        self.bytes.truncate(start + 8 * run);
        self.len += run;
        run
    }

    /// Appends text or bytes.
    #[inline(always)]
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.extend_from_slice(bytes);
        self.end_value(self.bytes.len())
    }

    /// Ends a value whose bytes or items reach up to `end`.
    #[inline(always)]
    pub(super) fn end_value(&mut self, end: usize) -> Result<()> {
        self.offsets
            .push(i32::try_from(end).map_err(|_| too_large())?);
        self.len += 1;
        Ok(())
    }

    /// Appends a null to a store that has no values in children for it.
    #[inline(always)]
    pub(super) fn push_null(&mut self) {
        match self.layout {
            Layout::Fixed(width @ ..=8) => extend_by(&mut self.bytes, [0; 8], width),
            Layout::Variable | Layout::List => self.offsets.push(self.offsets[self.len]),
            _ => return self.push_nulls(1),
        }
        match self.nulls.get_mut(self.len / 64) {
            Some(bits) => *bits |= 1 << (self.len % 64),
            None => self.mark_nulls(self.len, self.len + 1),
        }
        self.len += 1;
    }

    /// Appends nulls, but not what they take in the children.
    #[inline]
    pub(super) fn push_nulls(&mut self, count: usize) {
        let start = self.len;
        self.len += count;
        match self.layout {
            Layout::Fixed(width) => self.bytes.resize(self.len * width, 0),
            Layout::Variable | Layout::List => {
                self.offsets.resize(self.len + 1, self.offsets[start])
            }
            Layout::Null | Layout::Repeat(_) => {}
        }
        self.mark_nulls(start, self.len);
    }

    #[inline(never)]
    fn mark_nulls(&mut self, mut start: usize, end: usize) {
        if self.nulls.len() < end.div_ceil(64) {
            self.nulls.resize(end / 64 + 8, 0);
        }
        while start < end {
            let count = (64 - start % 64).min(end - start);
            self.nulls[start / 64] |= u64::MAX >> (64 - count) << (start % 64);
            start += count;
        }
    }

    fn is_null(&self, index: usize) -> bool {
        (self.nulls.get(index / 64)).is_some_and(|bits| bits >> (index % 64) & 1 == 1)
    }

    /// Keeps the first `len` values, and gives how many the children must keep.
    pub(super) fn truncate(&mut self, len: usize) -> usize {
        self.len = len;
        self.nulls.truncate(len / 64 + 1);
        if let Some(last) = self.nulls.get_mut(len / 64) {
            *last &= (1 << (len % 64)) - 1;
        }
        self.offsets.truncate(len + 1);
        let end = match self.layout {
            Layout::Null => 0,
            Layout::Fixed(size) | Layout::Repeat(size) => len * size,
            Layout::Variable | Layout::List => self.offsets[len] as usize,
        };
        self.bytes.truncate(end);
        end
    }

    /// The bytes of a value that has no children.
    pub(super) fn value(&self, index: usize) -> &[u8] {
        match self.layout {
            Layout::Fixed(width) => &self.bytes[index * width..][..width],
            _ => &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize],
        }
    }

    #[inline]
    pub(super) fn ends_with_null(&self) -> bool {
        self.len > 0 && self.is_null(self.len - 1)
    }

    pub(super) fn null_count(&self) -> usize {
        (self.nulls.iter().map(|bits| bits.count_ones() as usize)).sum()
    }

    /// About how many bytes the values take. Each counts at least one.
    pub(super) fn size(&self) -> u64 {
        (self.len + self.bytes.len() + size_of_val(&self.offsets[1..])) as u64
    }

    /// Makes room for `times` as much again, if there is the memory.
    pub(super) fn reserve_times(&mut self, times: f64) {
        let more = |len: usize| (len as f64 * times) as usize;
        // Without the room the buffers grow as they are filled.
        let _ = self.bytes.try_reserve(more(self.bytes.len()));
        let _ = self.offsets.try_reserve(more(self.offsets.len() - 1));
    }

    /// Empties the store into an array. A dictionary's one child is its values.
    pub(super) fn finish(
        &mut self,
        data_type: &DataType,
        mut children: Vec<ArrayRef>,
    ) -> Result<ArrayRef> {
        let Self {
            len,
            mut bytes,
            offsets,
            nulls,
            ..
        } = std::mem::replace(self, Self::new(self.layout));
        let nulls = (nulls.iter().any(|&bits| bits != 0)).then(|| validity(len, nulls));
        if bytes.capacity() / 2 > bytes.len() {
            bytes.shrink_to_fit();
        }
        let (bytes, offsets) = (Buffer::from_vec(bytes), OffsetBuffer::new(offsets.into()));
        let primitives = |data_type: &DataType| {
            let data = ArrayData::builder(data_type.clone())
                .len(len)
                .nulls(nulls.clone());
            data.add_buffer(bytes.clone()).align_buffers(true).build()
        };
        Ok(match data_type {
            DataType::Null => Arc::new(NullArray::new(len)),
            DataType::Boolean => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(len, |at| bytes[at] != 0),
                nulls,
            )),
            DataType::Utf8 => Arc::new(strings(offsets, bytes, nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?),
            DataType::LargeBinary => {
                let offsets = OffsetBuffer::new(offsets.iter().copied().map(i64::from).collect());
                Arc::new(LargeBinaryArray::try_new(offsets, bytes, nulls)?)
            }
            DataType::Dictionary(keys, _) => Arc::new(DictionaryArray::try_new(
                Int32Array::from(primitives(keys)?),
                children.remove(0),
            )?),
            DataType::List(item) => Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                children.remove(0),
                nulls,
            )?),
            DataType::FixedSizeList(item, size) => Arc::new(FixedSizeListArray::try_new(
                item.clone(),
                *size,
                children.remove(0),
                nulls,
            )?),
            DataType::Struct(fields) => {
                Arc::new(StructArray::try_new(fields.clone(), children, nulls)?)
            }
            DataType::Map(entry, _) if let DataType::Struct(fields) = entry.data_type() => {
                let entries = StructArray::try_new(fields.clone(), children, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    offsets,
                    entries,
                    nulls,
                    false,
                )?)
            }
            other => make_array(primitives(other)?),
        })
    }
}

/// As `StringArray::try_new`, which checks text that is not ASCII several times more slowly.
#[allow(unsafe_code)]
fn strings(
    offsets: OffsetBuffer<i32>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<StringArray> {
    let text = simdutf8::basic::from_utf8(&bytes).ok();
    let is_whole = text.is_some_and(|text| {
        offsets
            .iter()
            .all(|&offset| text.is_char_boundary(offset as usize))
    });
    if !is_whole
        || nulls
            .as_ref()
            .is_some_and(|nulls| nulls.len() + 1 != offsets.len())
    {
        return Ok(StringArray::try_new(offsets, bytes, nulls)?);
    }
    // SAFETY: the bytes are UTF-8, every offset is within them and between two characters, and
    // there is a validity bit for each value: all that `try_new` checks.
    Ok(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) })
}

fn validity(len: usize, mut nulls: Vec<u64>) -> NullBuffer {
    nulls.resize(len.div_ceil(64), 0);
    nulls.iter_mut().for_each(|bits| *bits = (!*bits).to_le());
    NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(nulls), 0, len))
}

#[cold]
fn too_large() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "over 2 GiB of text or bytes, or 2^31 list items, do not fit one Arrow array",
    )
}
