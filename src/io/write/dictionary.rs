//! One growing dictionary for each column, because an IPC file can extend a dictionary but cannot
//! replace it, and a Parquet row group has only one.

use std::collections::{HashMap, VecDeque};
use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, make_array, new_empty_array};
use arrow_cast::cast;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::{concat::concat, take::take};

use super::Layout;
use crate::column::nested;
use crate::error::{Error, Result};
use crate::io::cast::cast_exactly;
use crate::io::fields::{any_field, is_dictionary};

/// A Parquet row group ends once this many values have been remembered for it.
const MOST_VALUES: usize = 1 << 20;

/// The dictionaries written so far, in schema order.
pub(super) struct Dictionaries(Vec<Dictionary>);

/// An IPC file, whose dictionaries grow by deltas.
///
/// Each time that a dictionary grows, the IPC writer compares all of it. So batches wait until they
/// have a quarter of its size, which keeps the work in proportion to the output.
pub(super) struct IpcFile<W: Write> {
    writer: FileWriter<W>,
    dictionaries: Dictionaries,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

impl<W: Write> IpcFile<W> {
    pub(super) fn try_new(sink: W, layout: &Layout, options: IpcWriteOptions) -> Result<Self> {
        let schema = &layout.batch_schema;
        let options = options.with_dictionary_handling(DictionaryHandling::Delta);
        let in_footer = |key: &str| layout.keys.only_in_footer.contains(key);
        let mut declared = crate::io::daft::restore(schema);
        declared.metadata.retain(|key, _| !in_footer(key));
        let mut writer = FileWriter::try_new_with_options(sink, &declared, options)?;
        for (key, value) in schema.metadata().iter().filter(|(key, _)| in_footer(key)) {
            writer.write_metadata(key, value);
        }
        check_not_in_runs(schema)?;
        Ok(Self {
            writer,
            dictionaries: Dictionaries::new(schema),
            waiting: Vec::new(),
            waiting_bytes: 0,
        })
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.waiting_bytes = (self.waiting_bytes).saturating_add(batch.get_array_memory_size());
        self.waiting.push(batch);
        let values = self.dictionaries.0.iter().flat_map(|known| &known.values);
        let bytes: usize = values.map(|values| values.get_array_memory_size()).sum();
        if self.waiting_bytes >= bytes / 4 {
            self.flush()?;
        }
        Ok(())
    }

    /// Writes the waiting batches, all over the same dictionaries, which extend those written before.
    fn flush(&mut self) -> Result<()> {
        let (batches, mut keys) = (std::mem::take(&mut self.waiting), VecDeque::new());
        self.waiting_bytes = 0;
        for batch in &batches {
            self.dictionaries.each(batch, |dictionary, array| {
                keys.push_back(dictionary.keys_of(array)?);
                Ok(array.clone())
            })?;
        }
        for batch in &batches {
            let batch = self.dictionaries.each(batch, |dictionary, array| {
                let keys = keys.pop_front().expect("the array has been met");
                dictionary.array_of(keys, array.data_type())
            })?;
            self.writer.write(&batch)?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<W> {
        self.flush()?;
        Ok(self.writer.into_inner()?)
    }
}

/// Rewriting a dictionary would expand the runs around it, which the file has already declared.
fn check_not_in_runs(schema: &Schema) -> Result<()> {
    let is_runs = |field: &Field| matches!(field.data_type(), DataType::RunEndEncoded(..));
    let runs = nested::find_fields(schema, &|_, field| {
        is_runs(field) && any_field(field, &|inside| is_dictionary(&[], inside))
    });
    runs.first().map_or(Ok(()), |(path, _)| {
        let message =
            "runs of a dictionary cannot go to an IPC file; write an IPC stream or Parquet";
        Err(Error::unsupported(message).in_column(&path.join(".")))
    })
}

impl Dictionaries {
    pub(super) fn new(schema: &Schema) -> Self {
        let fields = nested::find_fields(schema, &is_dictionary).into_iter();
        let dictionaries = fields.filter_map(|(_, field)| match field.data_type() {
            DataType::Dictionary(_, values) => {
                Some(Dictionary::new(values, field.dict_is_ordered()?))
            }
            _ => None,
        });
        Self(dictionaries.collect())
    }

    /// Takes in the dictionaries of `batch`, and says whether it can share a Parquet row group with
    /// the batches so far.
    ///
    /// Readers refuse a row group with more distinct values than the column's keys can count, and a
    /// row group lists only the categories of its first batch and those that its rows use.
    pub(super) fn fit_one_row_group(&mut self, batch: &RecordBatch) -> Result<bool> {
        let mut fit = true;
        self.each(batch, |dictionary, array| {
            let encoded = array.as_any_dictionary();
            let (key, values) = (encoded.keys().data_type(), encoded.values());
            let is_first = !std::mem::replace(&mut dictionary.is_met, true);
            if dictionary.was_last(values) {
                return Ok(array.clone());
            }
            let known = dictionary.len;
            if dictionary.is_ordered || values.len() > MOST_VALUES {
                dictionary.last.0 = values.clone();
                fit &= is_first;
                return Ok(array.clone());
            }
            dictionary.meet(values)?;
            let bytes = key.primitive_width().unwrap_or(4).min(4);
            let most = (1 << (8 * bytes - usize::from(key.is_signed_integer()))).min(MOST_VALUES);
            fit &= is_first
                || (dictionary.len < most && dictionary.uses_new_values_in_order(array, known));
            Ok(array.clone())
        })?;
        Ok(fit)
    }

    fn each(
        &mut self,
        batch: &RecordBatch,
        mut rewrite: impl FnMut(&mut Dictionary, &ArrayRef) -> Result<ArrayRef>,
    ) -> Result<RecordBatch> {
        let mut dictionaries = self.0.iter_mut();
        nested::rewrite_batch(batch, &is_dictionary, &mut |_, field, array| {
            let dictionary = dictionaries.next().expect("the batch has the schema");
            Ok((field.clone(), rewrite(dictionary, array)?))
        })
    }
}

/// `array`, with the dictionary `categories`. It fails if those lack one of its values.
#[cfg(all(feature = "cli", feature = "datafusion"))]
pub(crate) fn with_categories(array: &ArrayRef, categories: &ArrayRef) -> Result<ArrayRef> {
    let mut dictionary = Dictionary::new(categories.data_type(), false);
    dictionary.meet(categories)?;
    let keys = dictionary.keys_of(array)?;
    match dictionary.len <= categories.len() {
        true => dictionary.array_of(keys, array.data_type()),
        false => Err(Error::mismatch("a value is none of the ordered categories")),
    }
}

struct Dictionary {
    is_ordered: bool,
    is_met: bool,
    /// The values in one or more parts, which are joined only when an array needs them.
    values: Vec<ArrayRef>,
    len: usize,
    positions: HashMap<Option<Vec<u8>>, u64>,
    /// The last dictionary met, and where each of its values is in `values`.
    last: (ArrayRef, UInt64Array),
}

impl Dictionary {
    fn new(data_type: &DataType, is_ordered: bool) -> Self {
        let values = new_empty_array(data_type);
        Self {
            is_ordered,
            is_met: false,
            last: (values.clone(), UInt64Array::new_null(0)),
            values: vec![values],
            len: 0,
            positions: HashMap::new(),
        }
    }

    fn was_last(&self, values: &ArrayRef) -> bool {
        let (old, new) = (self.last.0.to_data(), values.to_data());
        old.ptr_eq(&new) || old == new
    }

    /// Whether the rows of `array` use each value after the `known` ones, and first use them in order.
    fn uses_new_values_in_order(&self, array: &ArrayRef, known: usize) -> bool {
        let mut next = known as u64;
        if known < self.len {
            let keys = array.as_any_dictionary().normalized_keys();
            for (_, key) in (keys.into_iter().enumerate()).filter(|&(row, _)| array.is_valid(row)) {
                match self.last.1.value(key) {
                    position if position > next => return false,
                    position => next += u64::from(position == next),
                }
            }
        }
        next == self.len as u64
    }

    fn meet(&mut self, values: &ArrayRef) -> Result<()> {
        if self.was_last(values) {
            return Ok(());
        }
        let is_first = self.len == 0;
        self.last = (values.clone(), self.add(values)?);
        // Only a dictionary that starts as all the others did says where its new values belong.
        let mut positions = self.last.1.values().iter().zip(0..);
        if self.is_ordered && !is_first && positions.any(|(&position, index)| position != index) {
            return Err(Error::mismatch(
                "batches disagree on the order of the categories, and an Arrow IPC file has only \
                 one; write Parquet or an IPC stream",
            ));
        }
        Ok(())
    }

    /// Takes in the dictionary of `array`, and gives the keys that its rows have in this one.
    fn keys_of(&mut self, array: &ArrayRef) -> Result<ArrayRef> {
        let encoded = array.as_any_dictionary();
        self.meet(encoded.values())?;
        let key_type = encoded.keys().data_type();
        let keys = take(&self.last.1, encoded.keys(), None)?;
        cast_exactly(&keys, key_type).map_err(|_| {
            Error::unsupported(format_args!(
                "more distinct values than {key_type} keys can number in one Arrow IPC file; \
                 write Parquet or an IPC stream"
            ))
        })
    }

    fn array_of(&mut self, keys: ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
        if self.values.len() > 1 {
            self.values = vec![concat(&Vec::from_iter(
                self.values.iter().map(|part| &**part),
            ))?];
        }
        let data = keys.into_data().into_builder().data_type(data_type.clone());
        let data = data.child_data(vec![self.values[0].to_data()]);
        Ok(make_array(data.build()?))
    }

    /// Appends those of `values` that are new, and says where each one is.
    fn add(&mut self, values: &ArrayRef) -> Result<UInt64Array> {
        let mut identities = identities(values)?.into_iter().flatten();
        let mut fresh = Vec::new();
        let positions = (0..values.len() as u64).map(|index| {
            let end = (self.len + fresh.len()) as u64;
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
            self.len += fresh.len();
            self.values
                .push(take(values, &UInt64Array::from(fresh), None)?);
        }
        Ok(positions)
    }
}

/// For each value, bytes that only equal values share. `None` for types that have no such form.
pub(super) fn identities(values: &ArrayRef) -> Result<Option<Vec<Option<Vec<u8>>>>> {
    let data_type = values.data_type();
    if let Some(width) = data_type.primitive_width() {
        let data = values.to_data();
        let cells = data.buffers()[0].chunks(width).skip(data.offset());
        let cells = cells.take(values.len()).enumerate();
        let cells = cells.map(|(row, cell)| values.is_valid(row).then(|| cell.to_vec()));
        return Ok(Some(cells.collect()));
    }
    let values = match data_type {
        DataType::Boolean => &cast(values, &DataType::Utf8)?,
        _ if data_type.is_string() || nested::is_binary(data_type) => values,
        _ => return Ok(None),
    };
    let cells = cast(values, &DataType::LargeBinary)?;
    let cells = cells.as_binary::<i64>().iter();
    Ok(Some(cells.map(|cell| cell.map(<[u8]>::to_vec)).collect()))
}
