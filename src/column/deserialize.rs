//! Cells as Rust types.

use serde::Deserialize;

use super::{CellPolicy, CellReader, PickledObjectArray, PickledObjectScalar};
use crate::error::Result;

impl<'a> PickledObjectScalar<'a> {
    /// Fills a Rust type from the cell, as [`Value::deserialize`](crate::pickle::Value::deserialize)
    /// does. A null gives `None`; for a pickled `None`, make `T` an `Option`.
    ///
    /// Strings and bytes can be borrowed from the cell. Protocols 0 to 2 store some of them
    /// escaped, and only owned types and `Cow` can take those.
    ///
    /// # Errors
    ///
    /// If the cell cannot be decoded or does not fit `T`. The error names the path inside the
    /// value and, for a scalar from an array, the row.
    pub fn deserialize<T: Deserialize<'a>>(&self) -> Result<Option<T>> {
        let mut reader = CellReader::new(CellPolicy::new().with_limits(self.limits));
        self.deserialize_with(&mut reader)
    }

    #[inline]
    fn deserialize_with<T: Deserialize<'a>>(&self, reader: &mut CellReader) -> Result<Option<T>> {
        let pickle = self.bytes.unwrap_or_default();
        let cell = reader.read(*self, |value| crate::de::from_cell(pickle, value))?;
        Ok(cell.into_value())
    }
}

impl PickledObjectArray {
    /// Fills a Rust type from each cell, as [`PickledObjectScalar::deserialize`] does.
    ///
    /// ```
    /// use arrow_pickle::PickledObjectArray;
    ///
    /// let objects = PickledObjectArray::try_from_serialize([Some(("a", 1)), None])?;
    /// assert_eq!(objects.deserialize::<(&str, u8)>()?, [Some(("a", 1)), None]);
    /// # Ok::<(), arrow_pickle::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// For the first cell that cannot be decoded or does not fit `T`.
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<Vec<Option<T>>> {
        let mut rows = Vec::with_capacity(self.len());
        for row in self.deserialize_iter() {
            rows.push(row?);
        }
        Ok(rows)
    }

    /// Like [`deserialize`](Self::deserialize), a row at a time. The rows after a bad cell can
    /// still be read.
    pub fn deserialize_iter<'a, T: Deserialize<'a>>(
        &'a self,
    ) -> impl ExactSizeIterator<Item = Result<Option<T>>> {
        let mut reader = CellReader::new(CellPolicy::new().with_limits(self.limits));
        self.iter()
            .map(move |cell| cell.deserialize_with(&mut reader))
    }
}
