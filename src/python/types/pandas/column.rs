//! pandas' objects as typed columns, which borrow their values from the pickle.

use arrow_schema::TimeUnit;

use super::period::Frequency;
use crate::pickle::{Items, Value};
use crate::python::TimeZone;
use crate::python::types::pyarrow::ArrowColumn;
use crate::tensor::{Scalar, Tensor};

/// The count that stands for `NaT`.
pub(super) const NAT: i64 = i64::MIN;

/// Values of one dtype. Each tensor has one axis, and the parts of a column have one length.
pub(in crate::python) enum Column<'g> {
    /// Those of a `RangeIndex`. The last fits an `i64`.
    Range {
        start: i64,
        step: i64,
        len: usize,
    },
    /// numpy's bools and numbers.
    Numbers(Tensor<'g>),
    /// pandas' nullable bools and numbers. The mask is true for a missing one.
    Masked {
        values: Tensor<'g>,
        mask: Tensor<'g>,
    },
    Objects(Objects<'g>),
    /// A `StringDtype`. The values are Arrow's, or objects of which all but text is missing.
    Strings {
        values: Box<Self>,
        storage: &'g str,
        missing_is_nan: bool,
    },
    Times(Times<'g>),
    Periods {
        ordinals: Tensor<'g>,
        frequency: Frequency,
    },
    /// The bounds are numbers or times.
    Intervals {
        left: Box<Self>,
        right: Box<Self>,
        closed: &'g str,
    },
    /// Each code is -1 or a position in the categories.
    Categorical {
        codes: Tensor<'g>,
        categories: Box<Index<'g>>,
        is_ordered: bool,
    },
    /// A level of a `MultiIndex`, with such codes.
    Level {
        codes: Tensor<'g>,
        values: Box<Self>,
    },
    /// A `SparseArray`, with numbers at the ascending `positions` and `fill` elsewhere.
    Sparse {
        len: usize,
        positions: Vec<usize>,
        values: Tensor<'g>,
        fill: Vec<u8>,
        fill_value: Value<'g>,
        kind: &'static str,
    },
    Arrow(ArrowColumn),
}

/// A stretch of the elements of an array of objects.
#[derive(Clone, Copy)]
pub(in crate::python) struct Objects<'g> {
    pub(super) all: Items<'g>,
    pub(super) start: usize,
    pub(super) len: usize,
    /// The graph's `None`.
    pub(super) none: Value<'g>,
}

/// Instants or durations.
pub(in crate::python) struct Times<'g> {
    pub(super) ticks: Tensor<'g>,
    pub(super) unit: TimeUnit,
    pub(super) is_duration: bool,
    /// With the `tzinfo` that it was read from.
    pub(super) zone: Option<(TimeZone<'g>, Value<'g>)>,
    /// A `DateOffset`.
    pub(super) frequency: Option<Value<'g>>,
}

pub(in crate::python) struct Index<'g> {
    /// The name and the values of each level. Only a `MultiIndex` has more than one.
    pub(super) levels: Vec<(Value<'g>, Column<'g>)>,
    pub(super) is_multi: bool,
}

/// A DataFrame, or a Series as one column.
pub(in crate::python) struct Table<'g> {
    pub(super) index: Index<'g>,
    pub(super) labels: Labels<'g>,
    pub(super) columns: Vec<Column<'g>>,
}

pub(super) enum Labels<'g> {
    Frame(Index<'g>),
    /// The name of a Series.
    Series(Value<'g>),
}

impl Column<'_> {
    pub(in crate::python) fn len(&self) -> usize {
        match self {
            Self::Range { len, .. }
            | Self::Sparse { len, .. }
            | Self::Objects(Objects { len, .. }) => *len,
            Self::Numbers(tensor)
            | Self::Masked { values: tensor, .. }
            | Self::Times(Times { ticks: tensor, .. })
            | Self::Periods {
                ordinals: tensor, ..
            }
            | Self::Categorical { codes: tensor, .. }
            | Self::Level { codes: tensor, .. } => tensor.len(),
            Self::Strings { values, .. } | Self::Intervals { left: values, .. } => values.len(),
            Self::Arrow(column) => column.len(),
        }
    }

    /// Whether a bound of an interval is NaN or NaT.
    pub(super) fn is_undefined(&self, row: usize) -> bool {
        match self {
            Self::Numbers(numbers) => {
                matches!(numbers.nth(row), Some(Scalar::Float(float)) if float.is_nan())
            }
            Self::Times(times) => int_at(&times.ticks, row) == NAT,
            _ => false,
        }
    }
}

impl<'g> Objects<'g> {
    pub(super) fn get(&self, row: usize) -> Value<'g> {
        self.all.get(self.start + row).unwrap_or(self.none)
    }
}

impl<'g> Index<'g> {
    pub(super) fn len(&self) -> usize {
        self.values().len()
    }

    /// The first level.
    pub(super) fn values(&self) -> &Column<'g> {
        &self.levels[0].1
    }

    /// Whether this is the index that a frame gets by itself.
    pub(super) fn is_default(&self) -> bool {
        match self.values() {
            Column::Range { start, step, len } => {
                self.levels[0].0.is_none() && ((*start, *step) == (0, 1) || *len == 0)
            }
            _ => false,
        }
    }
}

/// An element of a tensor of signed integers.
pub(super) fn int_at(tensor: &Tensor<'_>, row: usize) -> i64 {
    match tensor.nth(row) {
        Some(Scalar::Int(int)) => int,
        _ => NAT,
    }
}

/// The position that a code stands for, unless it is the one for a missing value.
pub(super) fn code_at(codes: &Tensor<'_>, row: usize) -> Option<usize> {
    int_at(codes, row).try_into().ok()
}

/// The value of a range in a row. Wrapping is exact, as the result fits.
pub(super) fn range_at(start: i64, step: i64, row: usize) -> i64 {
    start.wrapping_add(step.wrapping_mul(row as i64))
}
