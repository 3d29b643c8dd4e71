//! Casts that change no value.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, make_array};
use arrow_cast::display::array_value_to_string;
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};

use crate::error::{Error, Result};

/// Casts `array`, or fails if `target` does not hold one of its values.
pub(super) fn cast_exactly(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let (Some(from), Some(to)) = (nanos_in_unit(array.data_type()), nanos_in_unit(target)) else {
        let exact = CastOptions {
            safe: false,
            ..Default::default()
        };
        return cast_with_options(array, target, &exact).map_err(Error::mismatch);
    };
    // Arrow's own casts cut a time to a coarser unit, and some wrap around on the way to a finer.
    let counts = cast(
        &retyped(array, storage(array.data_type()))?,
        &DataType::Int64,
    )?;
    let counts = counts.as_primitive::<Int64Type>().iter().enumerate();
    let counts = counts.map(|(row, count)| {
        let Some(nanos) = count.map(|count| i128::from(count) * from) else {
            return Ok(None);
        };
        match i64::try_from(nanos / to) {
            Ok(count) if nanos % to == 0 => Ok(Some(count)),
            _ => {
                let value = array_value_to_string(array, row).unwrap_or_else(|_| "this".into());
                let message = format_args!("the column's type, {target}, does not hold {value}");
                Err(Error::mismatch(message).at_row(row))
            }
        }
    });
    let counts: ArrayRef = std::sync::Arc::new(counts.collect::<Result<Int64Array>>()?);
    retyped(&cast_exactly(&counts, &storage(target))?, target.clone())
}

/// How long one count of a temporal type is.
pub(super) fn nanos_in_unit(data_type: &DataType) -> Option<i128> {
    use DataType::*;
    Some(match data_type {
        Date32 => 86_400_000_000_000,
        Date64 => 1_000_000,
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => return None,
    })
}

fn storage(temporal: &DataType) -> DataType {
    match temporal.primitive_width() {
        Some(4) => DataType::Int32,
        _ => DataType::Int64,
    }
}

fn retyped(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    let data = array.to_data().into_builder().data_type(data_type);
    Ok(make_array(data.build()?))
}
