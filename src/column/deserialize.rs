//! Cells as Rust types.

use serde::Deserialize;

use super::{PickledObjectArray, PickledObjectScalar};
use crate::error::Result;
use crate::pickle::Decoder;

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
        self.deserialize_with(&mut Decoder::new().with_limits(self.limits))
    }

    #[inline]
    fn deserialize_with<T: Deserialize<'a>>(&self, decoder: &mut Decoder) -> Result<Option<T>> {
        let Some(cell) = self.bytes else {
            return Ok(None);
        };
        let graph = decoder.decode(cell);
        let value = graph.and_then(|graph| crate::de::from_cell(cell, graph.root()));
        value.map(Some).map_err(|error| self.locate(error))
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
        let mut decoder = self.decoder();
        self.iter()
            .map(move |cell| cell.deserialize_with(&mut decoder))
    }
}
