//! Whether the values of a Parquet leaf repeat, so that a dictionary can pay for its time.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, UInt64Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::dictionary::identities;
use crate::error::Result;
use crate::io::fields::count_leaves;

/// For each leaf of `array`, the values that its rows have there, if they are stored plainly.
pub(super) fn leaves_of(array: &ArrayRef) -> Vec<Option<ArrayRef>> {
    fn items<O: OffsetSizeTrait>(values: &dyn Array, offsets: &[O]) -> Vec<Option<ArrayRef>> {
        let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        leaves_of(&values.slice(start, end - start))
    }
    if let Some(list) = array.as_list_opt::<i32>() {
        items(list.values(), list.value_offsets())
    } else if let Some(list) = array.as_list_opt::<i64>() {
        items(list.values(), list.value_offsets())
    } else if let Some(map) = array.as_map_opt() {
        items(map.entries(), map.value_offsets())
    } else if let Some(list) = array.as_fixed_size_list_opt() {
        leaves_of(list.values())
    } else if let Some(fields) = array.as_struct_opt() {
        fields.columns().iter().flat_map(leaves_of).collect()
    } else {
        use DataType::*;
        match array.data_type() {
            Utf8 | LargeUtf8 | Binary | LargeBinary => vec![Some(array.clone())],
            other if other.is_primitive() => vec![Some(array.clone())],
            other => vec![None; count_leaves(&Field::new("", other.clone(), true))],
        }
    }
}

/// Whether a sample of the values of `arrays` has enough of them twice.
///
/// It takes 8√n of n values. If each value came twice, about 32 pairs would be among them, and a
/// few chance repeats give far less. The positions look random and are always the same, so the output is too.
pub(super) fn may_repeat(arrays: &[&ArrayRef]) -> Result<bool> {
    let valid: usize = arrays.iter().map(|a| a.len() - a.null_count()).sum();
    let share = 8.0 / (valid as f64).sqrt();
    let (mut seen, mut missing) = (HashSet::default(), (valid / 64).clamp(1, 8));
    for (number, array) in arrays.iter().enumerate() {
        let len = array.len() as u64;
        let mut positions = match (len as f64 * share).ceil() as u64 {
            count if count >= len => Vec::from_iter(0..len),
            count => Vec::from_iter(
                (0..count).map(|n| FixedState::default().hash_one((number, n)) % len),
            ),
        };
        positions.retain(|&position| array.is_valid(position as usize));
        positions.sort_unstable();
        positions.dedup();
        let sample = identities(&take(array, &UInt64Array::from(positions), None)?)?;
        for value in sample.into_iter().flatten() {
            missing -= usize::from(!seen.insert(value));
            if missing == 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
