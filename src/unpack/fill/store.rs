//! The growing buffers of one Arrow array, which can take back their last values.
//!
//! Arrow's own builders cannot, and a cell that turns out bad halfway must leave no trace.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, DictionaryArray, FixedSizeListArray, Int32Array,
    LargeBinaryArray, ListArray, MapArray, NullArray, StringArray, StructArray, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::error::{Error, ErrorKind, Result};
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
    /// The stretches of nulls, in order.
    nulls: Vec<Range<usize>>,
}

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
        self.bytes.extend_from_slice(&bytes);
        self.len += 1;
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
            Layout::Fixed(8) => self.bytes.extend_from_slice(&[0; 8]),
            Layout::Variable | Layout::List => self.offsets.push(self.offsets[self.len]),
            _ => return self.push_nulls(1),
        }
        self.nulls.push(self.len..self.len + 1);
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
        match self.nulls.last_mut() {
            Some(last) if last.end == start => last.end = self.len,
            _ => self.nulls.push(start..self.len),
        }
    }

    /// Keeps the first `len` values, and gives how many the children must keep.
    pub(super) fn truncate(&mut self, len: usize) -> usize {
        self.len = len;
        while self.nulls.pop_if(|run| run.start >= len).is_some() {}
        if let Some(last) = self.nulls.last_mut() {
            last.end = last.end.min(len);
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
        self.nulls.last().is_some_and(|run| run.end == self.len)
    }

    pub(super) fn null_count(&self) -> usize {
        self.nulls.iter().map(Range::len).sum()
    }

    /// Makes room for `times` as much again, if there is the memory.
    pub(super) fn reserve_times(&mut self, times: usize) {
        // Without the room the buffers grow as they are filled.
        let _ = self
            .bytes
            .try_reserve(self.bytes.len().saturating_mul(times));
        let _ = self
            .offsets
            .try_reserve((self.offsets.len() - 1).saturating_mul(times));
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
        let nulls = (!nulls.is_empty()).then(|| validity(len, &nulls));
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

fn validity(len: usize, nulls: &[Range<usize>]) -> NullBuffer {
    let mut bits = vec![u8::MAX; len.div_ceil(8)];
    for run in nulls {
        for index in run.clone() {
            bits[index / 8] &= !(1 << (index % 8));
        }
    }
    NullBuffer::new(BooleanBuffer::new(Buffer::from_vec(bits), 0, len))
}

#[cold]
fn too_large() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "over 2 GiB of text or bytes, or 2^31 list items, do not fit one Arrow array",
    )
}
