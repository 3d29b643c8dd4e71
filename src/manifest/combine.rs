//! Operations that rearrange chunks and read no data. They follow numpy.

use std::fmt::Debug;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::array::{ManifestArray, grid_shape};
use super::element;
use super::grid::Grid;
use crate::error::{Error, Result};
use crate::tensor::{ByteOrder, DType, Dims};

/// The attributes by which xarray changes the values that it reads.
const ENCODING: [&str; 7] = [
    "_FillValue",
    "_Unsigned",
    "add_offset",
    "calendar",
    "missing_value",
    "scale_factor",
    "units",
];

/// The dtype and byte order that all `arrays` have. Nothing is promoted, since no data is read.
///
/// # Errors
///
/// If there are no arrays, or they differ. The message lists the distinct dtypes.
pub fn result_type<'a>(
    arrays: impl IntoIterator<Item = &'a ManifestArray>,
) -> Result<(DType, ByteOrder)> {
    let mut distinct = IndexSet::<_, foldhash::fast::RandomState>::default();
    distinct.extend(arrays.into_iter().map(|a| (&a.dtype, a.byte_order)));
    match Vec::from_iter(distinct)[..] {
        [] => Err(Error::invalid_argument("at least one array is needed")),
        [(dtype, order)] => Ok((dtype.clone(), order)),
        ref several => {
            let names = several
                .iter()
                .map(|(dtype, order)| dtype.numpy_name(*order));
            Err(Error::mismatch(format_args!(
                "virtual arrays cannot be converted, and these have {} dtypes: {}",
                several.len(),
                Vec::from_iter(names).join(", ")
            )))
        }
    }
}

/// Joins arrays along an axis that they have. A negative axis counts from the end.
///
/// ```
/// use arrow_pickle::manifest::{Chunk, ManifestArray, concatenate};
/// use arrow_pickle::tensor::DType;
///
/// let pair = ManifestArray::try_new(DType::UInt8, &[2], &[2], [Chunk::Inline(&[1, 2])])?;
/// assert_eq!(concatenate([&pair, &pair], 0)?.read()?.to_vec::<u8>()?, [1, 2, 1, 2]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If there are no arrays or no such axis; if they differ in dtype, byte order, rank, chunk shape,
/// fill value, stored order or the length of another axis; or if one, even the last, ends in a
/// partial chunk along the axis.
pub fn concatenate<'a>(
    arrays: impl IntoIterator<Item = &'a ManifestArray>,
    axis: isize,
) -> Result<ManifestArray> {
    let arrays = Vec::from_iter(arrays);
    let mut joined = common(&arrays)?;
    let axis = resolve_axis(axis, joined.shape.len())?;
    joined.shape[axis] = 0;
    let chunk = joined.chunk_shape[axis];
    for (index, array) in arrays.iter().enumerate() {
        let (shape, first) = (&array.shape, &arrays[0].shape);
        if shape[..axis] != first[..axis] || shape[axis + 1..] != first[axis + 1..] {
            let what = format!("shape, other than along axis {axis}");
            return Err(differ(&what, first, index, shape));
        }
        if shape[axis] % chunk != 0 {
            return Err(Error::mismatch(format_args!(
                "array {index} ends in a partial chunk along axis {axis}: \
                 its length is {}, in chunks of {chunk}",
                shape[axis]
            )));
        }
        joined.shape[axis] = joined.shape[axis].saturating_add(shape[axis]);
    }
    let grids = Vec::from_iter(arrays.iter().map(|array| &array.grid));
    joined.grid = Grid::join(&grids, axis, joined.checked_grid_shape()?)?;
    Ok(joined)
}

/// Joins arrays of one shape along a new axis. A negative axis counts from the end of the result.
///
/// ```
/// use arrow_pickle::manifest::{Chunk, ManifestArray, stack};
/// use arrow_pickle::tensor::DType;
///
/// let pair = ManifestArray::try_new(DType::UInt8, &[2], &[2], [Chunk::Inline(&[1, 2])])?;
/// assert_eq!(stack([&pair, &pair], -1)?.read()?.to_vec::<u8>()?, [1, 1, 2, 2]);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// If there are no arrays or the axis is out of range, or if they differ in dtype, byte order,
/// shape, chunk shape, fill value or stored order.
pub fn stack<'a>(
    arrays: impl IntoIterator<Item = &'a ManifestArray>,
    axis: isize,
) -> Result<ManifestArray> {
    let arrays = Vec::from_iter(arrays);
    let mut joined = common(&arrays)?;
    check_equal(&arrays, "shape", |array| &array.shape)?;
    let axis = resolve_axis(axis, joined.shape.len() + 1)?;
    joined.insert_axis(axis);
    joined.shape[axis] = arrays.len();
    // From `axis` on, a grid has as many entries without its new axis of length 1 as with it.
    let grids = Vec::from_iter(arrays.iter().map(|array| &array.grid));
    joined.grid = Grid::join(&grids, axis, joined.checked_grid_shape()?)?;
    Ok(joined)
}

impl ManifestArray {
    /// Adds an axis of length 1, as [`stack`] of this array alone does, in constant time.
    ///
    /// # Errors
    ///
    /// If the axis is out of range, or the rank would pass 64.
    pub fn expand_dims(&self, axis: isize) -> Result<Self> {
        let mut expanded = self.clone();
        expanded.insert_axis(resolve_axis(axis, self.shape.len() + 1)?);
        expanded.checked_grid_shape()?;
        Ok(expanded)
    }

    /// Repeats the array to reach `shape`, whose axes align with its own from the right. It takes
    /// constant time and memory.
    ///
    /// ```
    /// use arrow_pickle::manifest::{Chunk, ManifestArray};
    /// use arrow_pickle::tensor::DType;
    ///
    /// let pair = ManifestArray::try_new(DType::UInt8, &[2], &[2], [Chunk::Inline(&[1, 2])])?;
    /// let repeated = pair.expand_dims(0)?.broadcast_to(&[1000, 2])?;
    /// assert_eq!(repeated.read_chunk(&[999, 0])?.to_vec::<u8>()?, [1, 2]);
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `shape` has fewer axes, an axis would be stretched whose length or chunk length is not 1,
    /// or the result would have more than 2^28 chunks.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let refuse = |why: &str| {
            let own = &self.shape;
            Error::mismatch(format_args!("cannot broadcast {own:?} to {shape:?}: {why}"))
        };
        let added = shape.len().checked_sub(self.shape.len());
        let added = added.ok_or_else(|| refuse("the target has fewer axes"))?;
        for (axis, (&len, &chunk)) in self.shape.iter().zip(&self.chunk_shape).enumerate() {
            if len != shape[added + axis] && (len, chunk) != (1, 1) {
                return Err(refuse(&format!(
                    "axis {axis} has length {len} in chunks of {chunk}, and both must be 1"
                )));
            }
        }
        crate::tensor::element_count(shape, self.dtype.width())?;
        let mut repeated = self.clone();
        (0..added).for_each(|_| repeated.insert_axis(0));
        repeated.shape = shape.into();
        repeated.grid.stretch(repeated.checked_grid_shape()?)?;
        Ok(repeated)
    }

    fn checked_grid_shape(&self) -> Result<Dims> {
        grid_shape(&self.dtype, &self.shape, &self.chunk_shape)
    }

    fn insert_axis(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.chunk_shape.insert(axis, 1);
        self.grid.insert_axis(axis);
        self.dimensions = None;
        if let Some(axes) = &mut self.transpose {
            axes.iter_mut()
                .filter(|a| **a >= axis)
                .for_each(|a| *a += 1);
            axes.insert(axis, axis);
        }
    }
}

/// Checks that `arrays` can be combined, and gives the first with only the labels that all share.
fn common(arrays: &[&ManifestArray]) -> Result<ManifestArray> {
    result_type(arrays.iter().copied())?;
    check_equal(arrays, "rank", |array| array.shape.len())?;
    check_equal(arrays, "chunk shape", |array| &array.chunk_shape)?;
    check_equal(arrays, "stored order", |array| array.transpose_axes())?;
    if arrays.iter().any(|array| array.fill.is_some()) {
        // As text, so that NaN equals NaN.
        check_equal(arrays, "fill value", |array| {
            let filler = array.filler().ok();
            let value = filler.as_ref().and_then(|filler| filler.item());
            Unquoted(value.map_or_else(|| "none".to_owned(), element::describe))
        })?;
    }
    let mut first = arrays[0].clone();
    if arrays.iter().any(|a| a.dimensions != first.dimensions) {
        first.dimensions = None;
    }
    if arrays.iter().any(|a| a.attributes != first.attributes) {
        first.attributes = Some(Arc::new(shared_attributes(arrays)?));
    }
    Ok(first)
}

fn shared_attributes(arrays: &[&ManifestArray]) -> Result<Map<String, Value>> {
    fn attribute<'a>(array: &'a ManifestArray, key: &str) -> Option<&'a Value> {
        array.attributes.as_ref()?.get(key)
    }
    for key in ENCODING {
        check_equal(arrays, &format!("the attribute {key:?}"), |array| {
            Unquoted(attribute(array, key).map_or_else(|| "none".to_owned(), Value::to_string))
        })?;
    }
    let mut shared = arrays[0].attributes.as_deref().cloned().unwrap_or_default();
    shared.retain(|key, value| arrays.iter().all(|a| attribute(a, key) == Some(value)));
    Ok(shared)
}

#[derive(PartialEq)]
struct Unquoted(String);

impl Debug for Unquoted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

fn check_equal<'a, T: Debug + PartialEq>(
    arrays: &[&'a ManifestArray],
    what: &str,
    property: impl Fn(&'a ManifestArray) -> T,
) -> Result<()> {
    let first = property(arrays[0]);
    let mut all = arrays.iter().map(|array| property(array)).enumerate();
    match all.find(|(_, found)| *found != first) {
        Some((index, found)) => Err(differ(what, &first, index, &found)),
        None => Ok(()),
    }
}

fn differ(what: &str, first: &dyn Debug, index: usize, found: &dyn Debug) -> Error {
    Error::mismatch(format_args!(
        "the arrays differ in {what}: array 0 has {first:?}, and array {index} has {found:?}"
    ))
}

/// The position that `axis` names among `rank` axes.
fn resolve_axis(axis: isize, rank: usize) -> Result<usize> {
    let position = match axis < 0 {
        true => rank.checked_add_signed(axis),
        false => Some(axis.unsigned_abs()).filter(|&axis| axis < rank),
    };
    position.ok_or_else(|| {
        Error::invalid_argument(format_args!(
            "axis {axis} is out of bounds for an array of rank {rank}"
        ))
    })
}
