//! The virtual array: its description and its chunks.

use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::element;
use super::grid::{Chunk, Entry, Grid, Source, Table, chunk_count};
use crate::error::{Error, Result};
use crate::tensor::{ByteOrder, DType, Dims, Scalar, Tensor, element_count};

/// An N-dimensional array whose chunks are byte ranges of files, inline bytes, or missing.
///
/// Chunks form a regular grid. Each that is present has the whole chunk shape, even at an edge.
/// Clones share the grid.
///
/// ```
/// use arrow_pickle::manifest::{Chunk, ManifestArray};
/// use arrow_pickle::tensor::{DType, Scalar};
///
/// let chunks = [Chunk::Inline(&[1, 2]), Chunk::Missing, Chunk::Inline(&[5, 0])];
/// let array = ManifestArray::try_new(DType::UInt8, &[5], &[2], chunks)?
///     .with_fill_value(Scalar::Int(9))?;
/// assert_eq!(array.read()?.to_vec::<u8>()?, [1, 2, 9, 9, 5]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone)]
pub struct ManifestArray {
    pub(super) dtype: DType,
    pub(super) byte_order: ByteOrder,
    pub(super) shape: Dims,
    pub(super) chunk_shape: Dims,
    pub(super) grid: Grid,
    /// The fill value, as a little-endian tensor of rank 0.
    pub(super) fill: Option<Arc<Tensor<'static>>>,
    /// See [`transpose_axes`](Self::transpose_axes). It is `None` if the axes are in order.
    pub(super) transpose: Option<Dims>,
    pub(super) dimensions: Option<Arc<[String]>>,
    /// The other Zarr attributes of an imported array.
    pub(super) attributes: Option<Arc<Map<String, Value>>>,
}

/// Checks the description of an array, and gives the shape of its grid.
pub(super) fn grid_shape(dtype: &DType, shape: &[usize], chunk_shape: &[usize]) -> Result<Dims> {
    if dtype.has_objects() || dtype.width() == 0 {
        let message = format_args!("elements of {dtype} have no bytes to refer to");
        return Err(Error::unsupported(message));
    }
    element_count(shape, dtype.width())?;
    element_count(chunk_shape, dtype.width())?;
    if shape.len() != chunk_shape.len() || chunk_shape.contains(&0) {
        return Err(Error::invalid_argument(format_args!(
            "chunk shape {chunk_shape:?} needs a positive length for each axis of shape {shape:?}"
        )));
    }
    let lengths = shape.iter().zip(chunk_shape);
    let grid = Dims::from_iter(lengths.map(|(len, &chunk)| len.div_ceil(chunk)));
    chunk_count(&grid)?;
    Ok(grid)
}

impl ManifestArray {
    /// A little-endian array with these chunks, in C order of its grid.
    ///
    /// # Errors
    ///
    /// If the two shapes differ in rank, a chunk length is 0, the dtype holds Python objects, there
    /// is not one chunk for each place in the grid, a chunk has the wrong number of bytes, or the
    /// grid has more than 2^28 places.
    pub fn try_new<'a>(
        dtype: DType,
        shape: &[usize],
        chunk_shape: &[usize],
        chunks: impl IntoIterator<Item = Chunk<'a>>,
    ) -> Result<Self> {
        let mut array = Self::missing(dtype, shape, chunk_shape)?;
        let (count, chunk_bytes) = (array.grid.len(), array.chunk_bytes());
        let (mut table, mut chunks) = (Table::default(), chunks.into_iter());
        table.entries.reserve_exact(chunks.size_hint().0.min(count));
        for (position, chunk) in chunks.by_ref().take(count).enumerate() {
            let entry = table.entry(chunk, chunk_bytes);
            let entry = entry.map_err(|error| error.context(format_args!("chunk {position}")))?;
            table.entries.push(entry);
        }
        let found = match table.entries.len() {
            fewer if fewer < count => fewer.to_string(),
            _ if chunks.next().is_some() => "more".to_owned(),
            _ => {
                array.grid.fill(table);
                return Ok(array);
            }
        };
        Err(Error::invalid_argument(format_args!(
            "shape {shape:?} in chunks of {chunk_shape:?} needs {count} chunks, found {found}"
        )))
    }

    /// A little-endian array whose chunks are all missing.
    pub(super) fn missing(dtype: DType, shape: &[usize], chunk_shape: &[usize]) -> Result<Self> {
        Ok(Self {
            grid: Grid::missing(grid_shape(&dtype, shape, chunk_shape)?),
            dtype,
            byte_order: ByteOrder::Little,
            shape: shape.into(),
            chunk_shape: chunk_shape.into(),
            fill: None,
            transpose: None,
            dimensions: None,
            attributes: None,
        })
    }

    /// Says in which order the chunks' bytes are, if the dtype has one. Nothing is swapped.
    pub fn with_byte_order(mut self, order: ByteOrder) -> Self {
        if self.dtype.swap_width() > 1 {
            self.byte_order = order;
        }
        self
    }

    /// Sets the value of the elements of missing chunks. Without one they are NaN or NaT, and an
    /// error in other dtypes. xarray masks every element that equals it, missing or not.
    ///
    /// # Errors
    ///
    /// If the dtype cannot hold the value. A float is rounded to a narrower float, and to nothing
    /// else.
    pub fn with_fill_value(mut self, value: Scalar<'_>) -> Result<Self> {
        self.fill = Some(Arc::new(element::encode(value, &self.dtype)?));
        Ok(self)
    }

    /// Names the axes, for xarray. [`concatenate`](super::concatenate) keeps names on which its
    /// inputs agree, and the operations that add an axis drop them.
    ///
    /// # Errors
    ///
    /// If there is not one name for each axis.
    pub fn with_dimensions(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        let names = Vec::from_iter(names.into_iter().map(Into::into));
        if names.len() != self.shape.len() {
            return Err(Error::invalid_argument(format_args!(
                "dimensions {names:?} do not name each axis of shape {:?}",
                self.shape
            )));
        }
        self.dimensions = Some(names.into());
        Ok(self)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> &DType {
        &self.dtype
    }

    /// The order of the chunks' bytes.
    pub fn byte_order(&self) -> ByteOrder {
        self.byte_order
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The length of a chunk along each axis.
    pub fn chunk_shape(&self) -> &[usize] {
        &self.chunk_shape
    }

    /// The number of chunks along each axis.
    pub fn grid_shape(&self) -> &[usize] {
        self.grid.shape()
    }

    /// The value set by [`with_fill_value`](Self::with_fill_value), as a tensor of rank 0.
    pub fn fill_value(&self) -> Option<&Tensor<'static>> {
        self.fill.as_deref()
    }

    /// The names of the axes, if it has any.
    pub fn dimensions(&self) -> Option<&[String]> {
        self.dimensions.as_deref()
    }

    /// For data taken [as stored](super::ManifestOptions::with_stored_order), the axes that give
    /// the original back when passed to [`Tensor::permute`] or numpy's `transpose`.
    pub fn transpose_axes(&self) -> Option<&[usize]> {
        self.transpose.as_deref()
    }

    /// The chunk at `index` in the grid. `None` if that is out of bounds.
    pub fn chunk(&self, index: &[usize]) -> Option<Chunk<'_>> {
        Some(self.resolve(self.grid.get(index)?, self.chunk_bytes()))
    }

    /// The chunks, in C order of the grid.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = Chunk<'_>> {
        let chunk_bytes = self.chunk_bytes();
        (self.grid.entries()).map(move |entry| self.resolve(entry, chunk_bytes))
    }

    /// Whether any chunk is missing.
    pub fn has_missing_chunks(&self) -> bool {
        self.grid.has_missing()
    }

    pub(super) fn chunk_bytes(&self) -> usize {
        self.chunk_shape.iter().product::<usize>() * self.dtype.width()
    }

    fn resolve(&self, entry: Entry, chunk_bytes: usize) -> Chunk<'_> {
        match self.grid.source(entry) {
            None => Chunk::Missing,
            Some(Source::Inline(bytes)) => Chunk::Inline(bytes),
            Some(Source::File(path, _)) => Chunk::Reference {
                path,
                offset: entry.offset,
                length: chunk_bytes as u64,
            },
        }
    }

    /// What the elements of a missing chunk are: the fill value, or else NaN or NaT.
    pub(super) fn filler(&self) -> Result<Tensor<'static>> {
        let filler = self.fill.as_deref().cloned();
        filler.or_else(|| element::nan(&self.dtype)).ok_or_else(|| {
            Error::invalid_argument(format_args!(
                "chunks are missing, and {} has no NaN to stand for them; \
                 give a fill value (--fill-value)",
                self.dtype
            ))
        })
    }
}

impl fmt::Debug for ManifestArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManifestArray")
            .field("dtype", &self.dtype.numpy_name(self.byte_order))
            .field("shape", &self.shape)
            .field("chunk_shape", &self.chunk_shape)
            .finish_non_exhaustive()
    }
}
