//! Whether the bytes of an array in a file can be a chunk, and of what shape.

use std::fs;
use std::path::Path;

use super::array::{ManifestArray, grid_shape};
use super::grid::Table;
use crate::error::{Error, Result};
use crate::tensor::{ByteOrder, DType, Dims, Tensor};

/// How one array is stored.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Placement {
    dtype: DType,
    byte_order: ByteOrder,
    /// With the axes in their stored order.
    shape: Dims,
    /// The original axis that each stored axis is.
    axes: Dims,
}

impl Placement {
    /// `stored_order` allows a tensor whose axes are not in C order.
    pub(super) fn of(tensor: &Tensor<'_>, stored_order: bool) -> Result<Self> {
        if tensor.has_flags() {
            return Err(Error::unsupported(
                "torch has marked the values as conjugated or negated, so they are not the stored \
                 bytes; save tensor.resolve_conj().resolve_neg()",
            ));
        }
        let axes = tensor.dense_axes().ok_or_else(|| {
            Error::unsupported(
                "the elements have gaps between them or repeat, so they are no range of bytes; \
                 save tensor.contiguous()",
            )
        })?;
        if !stored_order && !axes.is_sorted() {
            return Err(Error::unsupported(
                "the array is in Fortran or another permuted order; save it in C order, or take \
                 it transposed with stored_order (--stored-order)",
            ));
        }
        let placement = Self {
            dtype: tensor.dtype().clone(),
            byte_order: tensor.byte_order(),
            shape: axes.iter().map(|&axis| tensor.shape()[axis]).collect(),
            axes,
        };
        grid_shape(&placement.dtype, &[], &[])?;
        Ok(placement)
    }

    /// Refuses an array that is not stored as the `first` of its kind is.
    pub(super) fn check_like(&self, first: &Self) -> Result<()> {
        if self == first {
            return Ok(());
        }
        Err(Error::mismatch(format_args!(
            "found {} after {}; a virtual array cannot be ragged or mixed, so give the arrays \
             one shape, dtype and order, or put each kind in files of its own",
            self.describe(),
            first.describe()
        )))
    }

    fn describe(&self) -> String {
        let shape = Dims::from_iter(self.inverse().iter().map(|&axis| self.shape[axis]));
        let dtype = self.dtype.numpy_name(self.byte_order);
        match self.axes.is_sorted() {
            true => format!("{dtype} of shape {shape:?}"),
            false => format!("{dtype} of shape {shape:?} in axis order {:?}", self.axes),
        }
    }

    /// The stored axis that each original axis is.
    fn inverse(&self) -> Dims {
        let mut inverse = self.axes.clone();
        for (stored, &original) in self.axes.iter().enumerate() {
            inverse[original] = stored;
        }
        inverse
    }

    /// The array called `name` of one chunk, or of a chunk for each place along a `leading` axis,
    /// which has a name too.
    pub(super) fn array(
        &self,
        name: &str,
        leading: Option<&str>,
        table: Table,
    ) -> Result<ManifestArray> {
        // Zarr has no chunks of length 0.
        let chunk_shape = Dims::from_iter(self.shape.iter().map(|&len| len.max(1)));
        let mut array = ManifestArray::missing(self.dtype.clone(), &self.shape, &chunk_shape)?;
        array.transpose = (!self.axes.is_sorted()).then(|| self.inverse());
        let mut dimensions = default_dimensions(name, self.shape.len());
        if let Some(leading) = leading {
            array = array.broadcast_to(&[&[table.entries.len()], &self.shape[..]].concat())?;
            dimensions = default_dimensions(name, array.shape.len());
            dimensions[0] = leading.to_owned();
        }
        if !self.shape.contains(&0) {
            array.grid.fill(table);
        }
        (array.with_byte_order(self.byte_order)).with_dimensions(dimensions)
    }
}

/// Names for the axes of the array `name` that no other array has.
pub(super) fn default_dimensions(name: &str, rank: usize) -> Vec<String> {
    let name = name.replace('/', "%2F");
    (0..rank).map(|axis| format!("{name}_dim_{axis}")).collect()
}

/// The path by which references name a file, and its size.
pub(super) fn reference_to(path: &Path) -> Result<(String, u64)> {
    let real = fs::canonicalize(path)?;
    let size = fs::metadata(&real)?.len();
    match real.into_os_string().into_string() {
        Ok(text) => Ok((text, size)),
        Err(_) => Err(Error::unsupported(
            "a reference can only hold a path that is Unicode; rename the file",
        )),
    }
}
