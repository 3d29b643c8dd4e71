//! Making object columns.

use arrow_array::LargeBinaryArray;
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use serde::Serialize;

use super::array::PickledObjectArray;
use crate::error::Result;
use crate::limits::Limits;
use crate::pickle::{Decoder, Encoder, Value, Writer};

/// Builds a [`PickledObjectArray`] row by row.
///
/// A value that cannot be pickled gives an error with its row and the path inside it. No row is
/// added, and the builder stays usable.
///
/// ```
/// use arrow_pickle::PickledObjectBuilder;
/// use arrow_pickle::pickle::GraphBuilder;
///
/// let mut objects = PickledObjectBuilder::new();
/// objects.append_serialize(&("a", 1))?;
/// objects.append_null();
/// objects.append_pickle(b"\x80\x05N.")?;
///
/// let b = GraphBuilder::new();
/// let point = b.instance("shapes", "Point", [("x", b.float(0.5))]);
/// objects.append_value(b.finish(point)?.root())?;
///
/// let (field, array) = objects.finish().with_name("obj").to_arrow()?;
/// assert_eq!((field.name().as_str(), array.len()), ("obj", 4));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct PickledObjectBuilder {
    cells: Vec<u8>,
    offsets: Vec<i64>,
    nulls: NullBufferBuilder,
    limits: Limits,
    encoder: Encoder,
    decoder: Decoder,
}

impl PickledObjectBuilder {
    /// An empty builder.
    pub fn new() -> Self {
        Self::with_capacity(0, 0)
    }

    /// An empty builder with room for `rows` cells of `bytes` in all.
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows.saturating_add(1));
        offsets.push(0);
        Self {
            cells: Vec::with_capacity(bytes),
            offsets,
            nulls: NullBufferBuilder::new(rows),
            limits: Limits::new(),
            encoder: Encoder::new(),
            decoder: Decoder::new(),
        }
    }

    /// Sets the limits on serializing values and on checking pickles. The array has them too.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self {
            limits,
            encoder: self.encoder.with_limits(limits),
            decoder: self.decoder.with_limits(limits),
            ..self
        }
    }

    /// The number of rows so far.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no rows yet.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Appends an Arrow null, which is not a pickled `None`.
    #[inline]
    pub fn append_null(&mut self) {
        self.offsets.push(self.cells.len() as i64);
        self.nulls.append_null();
    }

    /// Appends a Rust value. A `None` is pickled as Python's.
    ///
    /// # Errors
    ///
    /// As for [`Encoder::serialize`].
    pub fn append_serialize<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let written = self.encoder.serialize(value, &mut self.cells);
        self.end_row(written)
    }

    /// Appends a value that was decoded, or made with a
    /// [`GraphBuilder`](crate::pickle::GraphBuilder).
    ///
    /// # Errors
    ///
    /// As for [`Encoder::encode`].
    pub fn append_value(&mut self, value: Value<'_>) -> Result<()> {
        let written = self.encoder.encode(value, &mut self.cells);
        self.end_row(written)
    }

    /// Appends a ready pickle, byte for byte.
    ///
    /// # Errors
    ///
    /// If it cannot be decoded, or holds what [`Encoder::encode`] refuses.
    pub fn append_pickle(&mut self, pickle: &[u8]) -> Result<()> {
        // The encoder is what knows whether CPython could load a value. Its output is dropped.
        let start = self.cells.len();
        let graph = self.decoder.decode(pickle);
        let checked = graph.and_then(|graph| self.encoder.encode(graph.root(), &mut self.cells));
        self.cells.truncate(start);
        let written = checked.map(|()| self.cells.extend_from_slice(pickle));
        self.end_row(written)
    }

    /// Appends a cell as it is, be it a pickle or not.
    #[cfg(feature = "parquet")]
    pub(crate) fn append_unchecked(&mut self, cell: &[u8]) -> Result<()> {
        self.cells.extend_from_slice(cell);
        self.end_row(Ok(()))
    }

    /// Appends the one value that `write` writes.
    #[inline]
    pub(crate) fn append_with(
        &mut self,
        write: impl FnOnce(&mut Writer<'_>) -> Result<()>,
    ) -> Result<()> {
        let written = Writer::pickle(&mut self.cells, write);
        self.end_row(written)
    }

    /// The array of the rows so far. The builder starts again, empty.
    pub fn finish(&mut self) -> PickledObjectArray {
        let offsets = std::mem::replace(&mut self.offsets, vec![0]);
        let array = LargeBinaryArray::new(
            OffsetBuffer::new(offsets.into()),
            std::mem::take(&mut self.cells).into(),
            self.nulls.finish(),
        );
        let objects = PickledObjectArray::try_from_storage(&array).expect("the array is binary");
        objects.with_limits(self.limits)
    }

    #[inline]
    fn end_row(&mut self, written: Result<()>) -> Result<()> {
        written.map_err(|error| error.at_row(self.len()))?;
        self.offsets.push(self.cells.len() as i64);
        self.nulls.append_non_null();
        Ok(())
    }
}

/// Constructors from iterators, in which `None` is an Arrow null.
impl PickledObjectArray {
    /// Pickles Rust values.
    ///
    /// # Errors
    ///
    /// As for [`PickledObjectBuilder::append_serialize`].
    pub fn try_from_serialize<T: Serialize>(
        values: impl IntoIterator<Item = Option<T>>,
    ) -> Result<Self> {
        build(values, |builder, value| builder.append_serialize(&value))
    }

    /// Pickles values of graphs.
    ///
    /// # Errors
    ///
    /// As for [`PickledObjectBuilder::append_value`].
    pub fn try_from_values<'g>(
        values: impl IntoIterator<Item = Option<Value<'g>>>,
    ) -> Result<Self> {
        build(values, PickledObjectBuilder::append_value)
    }

    /// Checks and copies ready pickles.
    ///
    /// # Errors
    ///
    /// As for [`PickledObjectBuilder::append_pickle`].
    pub fn try_from_pickles<P: AsRef<[u8]>>(
        pickles: impl IntoIterator<Item = Option<P>>,
    ) -> Result<Self> {
        build(pickles, |builder, pickle| {
            builder.append_pickle(pickle.as_ref())
        })
    }
}

fn build<T>(
    rows: impl IntoIterator<Item = Option<T>>,
    mut append: impl FnMut(&mut PickledObjectBuilder, T) -> Result<()>,
) -> Result<PickledObjectArray> {
    let rows = rows.into_iter();
    let mut builder = PickledObjectBuilder::with_capacity(rows.size_hint().0, 0);
    for row in rows {
        match row {
            Some(value) => append(&mut builder, value)?,
            None => builder.append_null(),
        }
    }
    Ok(builder.finish())
}

impl Default for PickledObjectBuilder {
    fn default() -> Self {
        Self::new()
    }
}
