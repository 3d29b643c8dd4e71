//! What the image and the text kernels share: errors about cells, and room for output.

use arrow_schema::Field;

use crate::column::nested::is_binary;
use crate::error::{Error, ErrorKind, Result};
use crate::pickle::Value;

/// The error for a cell that holds something else than was expected.
pub(super) fn unexpected(value: Value<'_>, expected: &str) -> Error {
    Error::mismatch(format_args!("expected {expected}, found {value:.80}"))
}

/// The error for a column that cannot hold what was expected.
pub(super) fn wrong_column(field: &Field, expected: &str) -> Error {
    let found = field.data_type();
    let hint = match is_binary(found) {
        true => "; if it holds pickles, say so with --pickled. Image files are not decoded",
        false => "",
    };
    Error::mismatch(format_args!("expected {expected}, found {found}{hint}"))
        .in_column(field.name())
}

/// Room for `rows` of `len` values. Small cells make large rows, so a batch may ask too much.
pub(super) fn try_with_capacity<T>(rows: usize, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(rows.saturating_mul(len))
        .map_err(|_| {
            let message =
                format_args!("no memory for {rows} rows of {len} values; use smaller batches");
            Error::new(ErrorKind::Limit, message)
        })?;
    Ok(values)
}
