//! One cell of an object column.

use std::fmt;

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::{Decoder, Graph};

/// Null, or one pickle. It is decoded only on request.
///
/// A null is not a pickled `None`, which is a pickle like any other.
///
/// ```
/// use arrow_pickle::PickledObjectScalar;
///
/// let scalar = PickledObjectScalar::new(Some(b"\x80\x05K\x07."));
/// let graph = scalar.decode()?.expect("it is not null");
/// assert_eq!(graph.root().as_i64(), Some(7));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct PickledObjectScalar<'a> {
    pub(super) bytes: Option<&'a [u8]>,
    pub(super) limits: Limits,
    pub(super) column: Option<&'a str>,
    pub(super) row: Option<usize>,
}

impl<'a> PickledObjectScalar<'a> {
    /// The scalar that holds `pickle`, or null.
    pub fn new(pickle: Option<&'a [u8]>) -> Self {
        Self {
            bytes: pickle,
            limits: Limits::new(),
            column: None,
            row: None,
        }
    }

    /// Whether this is an Arrow null.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.bytes.is_none()
    }

    /// The pickle, unless this is null.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        self.bytes
    }

    /// The decoded pickle, unless this is null.
    ///
    /// # Errors
    ///
    /// If the pickle is malformed or past a limit. For a scalar from an array, the error names
    /// the row, and the column if the array has a name.
    pub fn decode(&self) -> Result<Option<Graph<'a>>> {
        let decode = |bytes| Decoder::new().with_limits(self.limits).into_graph(bytes);
        let graph = self.bytes.map(decode).transpose();
        graph.map_err(|error| self.locate(error))
    }

    /// Gives an error this cell's row and column.
    #[cold]
    pub(crate) fn locate(&self, mut error: Error) -> Error {
        if let Some(row) = self.row {
            error = error.at_row(row);
        }
        match self.column {
            Some(column) => error.in_column(column),
            None => error,
        }
    }
}

impl fmt::Debug for PickledObjectScalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("PickledObjectScalar");
        match self.decode() {
            Ok(None) => tuple.field(&format_args!("null")),
            Ok(Some(graph)) => tuple.field(&graph.root()),
            Err(error) => tuple.field(&error),
        };
        tuple.finish()
    }
}
