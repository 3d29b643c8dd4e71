//! The one policy for cells: the limits on each, what a bad one does, and where it was.

use super::PickledObjectScalar;
use crate::error::{Error, OnError, Result};
use crate::limits::Limits;
use crate::pickle::{Decoder, Value};

/// The limits on each cell, and what a cell does that is malformed, is past them or does not fit.
///
/// ```
/// use arrow_pickle::{CellPolicy, Limits, OnError};
///
/// let policy = CellPolicy::new()
///     .with_limits(Limits::new().with_max_depth(64))
///     .with_on_error(OnError::Null);
/// assert_eq!(policy.limits().max_depth(), 64);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CellPolicy {
    limits: Limits,
    on_error: OnError,
}

impl CellPolicy {
    /// The default limits, and a bad cell is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limits on each cell.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets what a bad cell does.
    pub fn with_on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// The limits on each cell.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// What a bad cell does.
    pub fn on_error(&self) -> OnError {
        self.on_error
    }

    /// Fails with the `error` of a bad cell, or gives it back to be counted if the cell becomes null.
    pub(crate) fn tolerate(&self, error: Error) -> Result<Error> {
        match self.on_error {
            OnError::Fail => Err(error),
            OnError::Null => Ok(error),
        }
    }
}

/// Applies a [`CellPolicy`], and keeps the errors of the cells that it has made null.
#[derive(Debug, Default)]
pub(crate) struct BadCells {
    pub(crate) policy: CellPolicy,
    pub(crate) errors: Vec<Error>,
}

impl BadCells {
    pub(crate) fn new(policy: CellPolicy) -> Self {
        let errors = Vec::new();
        Self { policy, errors }
    }

    /// Gives what was made of a cell, or `None` if the cell is bad and becomes null.
    #[inline]
    pub(crate) fn check<T>(&mut self, made: Result<T>) -> Result<Option<T>> {
        match made {
            Ok(value) => return Ok(Some(value)),
            Err(error) => self.errors.push(self.policy.tolerate(error)?),
        }
        Ok(None)
    }

    /// Adds a position to the error of `result`, and to the errors kept after the first `known`.
    #[inline]
    pub(crate) fn locate_since<T>(
        &mut self,
        known: usize,
        result: Result<T>,
        locate: impl Fn(Error) -> Error,
    ) -> Result<T> {
        for error in &mut self.errors[known..] {
            *error = locate(error.clone());
        }
        result.map_err(locate)
    }
}

/// What has come of one cell.
#[derive(Debug)]
pub enum Cell<T> {
    /// The cell is an Arrow null.
    Null,
    /// What was made of the cell's value.
    Value(T),
    /// The cell is bad, and the policy makes it null. The error has its row and column.
    Bad(Error),
}

impl<T> Cell<T> {
    /// The value, unless the cell is null or has become null.
    #[inline]
    pub fn into_value(self) -> Option<T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Null | Self::Bad(_) => None,
        }
    }
}

/// Decodes cells one after another in the same memory, under a [`CellPolicy`].
///
/// ```
/// use arrow_array::BinaryArray;
/// use arrow_pickle::{Cell, CellPolicy, CellReader, OnError, PickledObjectArray};
///
/// let cells = BinaryArray::from_vec(vec![b"\x80\x05K\x07.", b"\x80\x05K"]);
/// let objects = PickledObjectArray::try_from_storage(&cells)?;
/// let mut reader = CellReader::new(CellPolicy::new().with_on_error(OnError::Null));
/// let mut read = |row| reader.read(objects.value(row), |value| Ok(value.as_i64()));
/// assert!(matches!(read(0)?, Cell::Value(Some(7))));
/// assert!(matches!(read(1)?, Cell::Bad(error) if error.row() == Some(1)));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Debug)]
pub struct CellReader {
    policy: CellPolicy,
    decoder: Decoder,
}

impl CellReader {
    /// A reader that treats cells as `policy` says.
    pub fn new(policy: CellPolicy) -> Self {
        let decoder = Decoder::new().with_limits(policy.limits);
        Self { policy, decoder }
    }

    /// See [`Decoder::with_shortcuts`].
    pub(crate) fn with_shortcuts(self, shortcuts: bool) -> Self {
        let decoder = self.decoder.with_shortcuts(shortcuts);
        Self { decoder, ..self }
    }

    /// Decodes `cell`, and gives what `consume` makes of its value.
    ///
    /// # Errors
    ///
    /// If decoding or `consume` fails and the policy does not make the cell null. The error has the
    /// cell's row and column.
    #[inline]
    pub fn read<T>(
        &mut self,
        cell: PickledObjectScalar<'_>,
        consume: impl FnOnce(Value<'_>) -> Result<T>,
    ) -> Result<Cell<T>> {
        let Some(pickle) = cell.as_bytes() else {
            return Ok(Cell::Null);
        };
        match (self.decoder.decode(pickle)).and_then(|graph| consume(graph.root())) {
            Ok(value) => Ok(Cell::Value(value)),
            Err(error) => self.policy.tolerate(cell.locate(error)).map(Cell::Bad),
        }
    }
}
