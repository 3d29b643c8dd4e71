//! One growing dictionary for each column, because an IPC file can extend a dictionary but cannot
//! replace it, and a Parquet row group has only one.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, make_array, new_empty_array};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field};
use arrow_select::{concat::concat, take::take};

use crate::column::nested;
use crate::error::{Error, Result};

/// The dictionaries written so far, in schema order.
#[derive(Default)]
pub(super) struct Dictionaries(Vec<Dictionary>);

impl Dictionaries {
    /// The same rows, over dictionaries that start with those of the batch before.
    pub(super) fn extend(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.each(batch, |_| true, Dictionary::encode)
    }

    /// Takes in those dictionaries of `batch` that have keys of 8 or 16 bits, and says whether the
    /// keys can still count all values so far. Use either this or [`extend`](Self::extend).
    pub(super) fn narrow_keys_suffice(&mut self, batch: &RecordBatch) -> Result<bool> {
        let most = |key: &DataType| {
            let bytes = key.primitive_width().filter(|&bytes| bytes <= 2)?;
            Some((1_usize << (8 * bytes - usize::from(key.is_signed_integer()))) - 1)
        };
        let mut suffice = true;
        let is_narrow = |key: &DataType| most(key).is_some();
        self.each(batch, is_narrow, |dictionary, array| {
            let encoded = array.as_any_dictionary();
            dictionary.meet(encoded.values())?;
            suffice &= Some(dictionary.values.len()) <= most(encoded.keys().data_type());
            Ok(array.clone())
        })?;
        Ok(suffice)
    }

    /// Rewrites each dictionary column that has the chosen keys.
    fn each(
        &mut self,
        batch: &RecordBatch,
        is_chosen: impl Fn(&DataType) -> bool,
        mut rewrite: impl FnMut(&mut Dictionary, &ArrayRef) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        let encoded = |_: &[&str], field: &Field| match field.data_type() {
            DataType::Dictionary(key, _) => is_chosen(key),
            _ => false,
        };
        let mut next = 0;
        nested::rewrite_batch(batch, &encoded, &mut |_, field, array| {
            if next == self.0.len() {
                let values = array.as_any_dictionary().values();
                self.0.push(Dictionary::new(values.data_type()));
            }
            next += 1;
            Ok((field.clone(), rewrite(&mut self.0[next - 1], array)?))
        })
    }
}

struct Dictionary {
    values: ArrayRef,
    positions: HashMap<Option<Vec<u8>>, u64>,
    /// The last dictionary met, and where each of its values is in `values`.
    last: (ArrayRef, UInt64Array),
}

impl Dictionary {
    fn new(data_type: &DataType) -> Self {
        let values = new_empty_array(data_type);
        Self {
            last: (values.clone(), UInt64Array::new_null(0)),
            values,
            positions: HashMap::new(),
        }
    }

    fn meet(&mut self, values: &ArrayRef) -> Result<()> {
        let (old, new) = (self.last.0.to_data(), values.to_data());
        if !old.ptr_eq(&new) && old != new {
            self.last = (values.clone(), self.add(values)?);
        }
        Ok(())
    }

    fn encode(&mut self, array: &ArrayRef) -> Result<ArrayRef> {
        let encoded = array.as_any_dictionary();
        self.meet(encoded.values())?;
        let key_type = encoded.keys().data_type();
        let exact = CastOptions {
            safe: false,
            ..Default::default()
        };
        let keys = take(&self.last.1, encoded.keys(), None)?;
        let keys = cast_with_options(&keys, key_type, &exact).map_err(|_| {
            Error::unsupported(format_args!(
                "more distinct values than {key_type} keys can number in one Arrow IPC file; \
                 write Parquet or an IPC stream"
            ))
        })?;
        let data = keys.into_data().into_builder();
        let data = data.data_type(array.data_type().clone());
        let data = data.child_data(vec![self.values.to_data()]);
        Ok(make_array(data.build()?))
    }

    /// Appends those of `values` that are new, and says where each one is.
    fn add(&mut self, values: &ArrayRef) -> Result<UInt64Array> {
        let mut identities = identities(values)?.into_iter().flatten();
        let mut fresh = Vec::new();
        let positions = (0..values.len() as u64).map(|index| {
            let end = (self.values.len() + fresh.len()) as u64;
            let position = match identities.next() {
                Some(identity) => *self.positions.entry(identity).or_insert(end),
                None => end,
            };
            if position == end {
                fresh.push(index);
            }
            position
        });
        let positions = UInt64Array::from_iter_values(positions);
        if !fresh.is_empty() {
            let fresh = take(values, &UInt64Array::from(fresh), None)?;
            self.values = concat(&[&self.values, &fresh])?;
        }
        Ok(positions)
    }
}

/// For each value, bytes that only equal values share. `None` for types that have no such form.
fn identities(values: &ArrayRef) -> Result<Option<Vec<Option<Vec<u8>>>>> {
    let data_type = values.data_type();
    if let Some(width) = data_type.primitive_width() {
        let data = values.to_data();
        let cells = data.buffers()[0].chunks(width).skip(data.offset());
        let cells = cells.take(values.len()).enumerate();
        let cells = cells.map(|(row, cell)| values.is_valid(row).then(|| cell.to_vec()));
        return Ok(Some(cells.collect()));
    }
    if !data_type.is_string() && !nested::is_binary(data_type) {
        return Ok(None);
    }
    let cells = cast(values, &DataType::LargeBinary)?;
    let cells = cells.as_binary::<i64>().iter();
    Ok(Some(cells.map(|cell| cell.map(<[u8]>::to_vec)).collect()))
}
