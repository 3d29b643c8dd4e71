//! How many bytes some rows take when each has its own copy of its values.
//!
//! Views, dictionaries and runs let a small array stand for a huge one, and a slice keeps its whole
//! parent, so an array's memory size says little about what its rows will cost.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, OffsetSizeTrait, RecordBatch, downcast_run_array};
use arrow_schema::DataType;

/// The size of some rows of `batch`.
pub(crate) fn batch_bytes(batch: &RecordBatch, rows: Range<usize>) -> usize {
    sum(batch.columns().iter().map(|c| bytes(c, rows.clone())))
}

/// Takes from the front of `batch`, which has rows, as many as fit in `budget`, and at least one.
pub(crate) fn split_off(batch: &mut RecordBatch, budget: usize) -> RecordBatch {
    let rows = rows_within(batch, budget);
    let front = batch.slice(0, rows);
    *batch = batch.slice(rows, batch.num_rows() - rows);
    front
}

/// How many of the first rows of `batch` fit in `budget` bytes. It is at least one, if there is one.
pub fn rows_within(batch: &RecordBatch, budget: usize) -> usize {
    let total = batch.num_rows();
    // Steps double until one is too long and then halve, so the work follows the rows taken.
    let (mut rows, mut used) = (total.min(1), batch_bytes(batch, 0..total.min(1)));
    let (mut step, mut growing) = (1, true);
    while step > 0 && rows < total {
        let end = total.min(rows.saturating_add(step));
        let more = used.saturating_add(batch_bytes(batch, rows..end));
        if more <= budget {
            (rows, used) = (end, more);
        } else {
            growing = false;
        }
        step = if growing { step * 2 } else { step / 2 };
    }
    rows
}

fn sum(sizes: impl Iterator<Item = usize>) -> usize {
    sizes.fold(0, usize::saturating_add)
}

/// The items that some rows of a list or a string array refer to.
pub(super) fn span<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

fn bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    use DataType::*;
    if rows.is_empty() {
        return 0;
    }
    let count = rows.len();
    let viewed = |views: &[u128]| sum(views.iter().map(|&view| view as u32 as usize));
    let payload = match array.data_type() {
        Null | Boolean => return count,
        FixedSizeBinary(width) => return count.saturating_mul(*width as usize),
        Binary => span(array.as_binary::<i32>().value_offsets(), rows).len(),
        LargeBinary => span(array.as_binary::<i64>().value_offsets(), rows).len(),
        Utf8 => span(array.as_string::<i32>().value_offsets(), rows).len(),
        LargeUtf8 => span(array.as_string::<i64>().value_offsets(), rows).len(),
        BinaryView => viewed(&array.as_binary_view().views()[rows]),
        Utf8View => viewed(&array.as_string_view().views()[rows]),
        List(_) => list::<i32>(array, rows),
        LargeList(_) => list::<i64>(array, rows),
        ListView(_) => list_view::<i32>(array, rows),
        LargeListView(_) => list_view::<i64>(array, rows),
        Map(..) => {
            let map = array.as_map();
            bytes(map.entries(), span(map.value_offsets(), rows))
        }
        FixedSizeList(_, size) => {
            let items = rows.start * *size as usize..rows.end * *size as usize;
            return bytes(array.as_fixed_size_list().values(), items);
        }
        Struct(_) => {
            let columns = array.as_struct().columns();
            return sum(columns.iter().map(|column| bytes(column, rows.clone())));
        }
        Dictionary(..) => {
            let array = array.slice(rows.start, count);
            let array = array.as_any_dictionary();
            let values = array.values();
            match values.is_empty() {
                true => 0,
                false => {
                    let keys = array.normalized_keys().into_iter();
                    sum(keys.map(|key| bytes(values, key..key + 1)))
                }
            }
        }
        RunEndEncoded(..) => downcast_run_array! {
            array => {
                let runs = rows.map(|row| array.get_physical_index(row));
                sum(runs.map(|run| bytes(array.values(), run..run + 1)))
            },
            _ => 0,
        },
        Union(..) => {
            let union = array.as_union();
            sum(rows.map(|row| {
                let at = union.value_offset(row);
                bytes(union.child(union.type_id(row)), at..at + 1)
            }))
        }
        other => return count.saturating_mul(other.primitive_width().unwrap_or(1)),
    };
    payload.saturating_add(count.saturating_mul(size_of::<i64>()))
}

fn list<O: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>) -> usize {
    let list = array.as_list::<O>();
    bytes(list.values(), span(list.value_offsets(), rows))
}

fn list_view<O: OffsetSizeTrait>(array: &dyn Array, rows: Range<usize>) -> usize {
    let list = array.as_list_view::<O>();
    sum(rows.map(|row| {
        let at = list.value_offset(row).as_usize();
        bytes(list.values(), at..at + list.value_size(row).as_usize())
    }))
}
