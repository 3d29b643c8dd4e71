//! One way to read the cells of every binary layout.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, DictionaryArray, LargeBinaryArray,
    downcast_dictionary_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

use crate::error::{Error, Result};

/// A binary array or a dictionary of one, downcast once.
#[derive(Clone)]
pub(super) struct Storage {
    pub(super) array: ArrayRef,
    /// For a dictionary, the rows whose key or whose value is null.
    pub(super) nulls: Option<NullBuffer>,
    keys: Option<Arc<dyn Keys>>,
    values: Values,
}

#[derive(Clone)]
enum Values {
    Binary(BinaryArray),
    Large(LargeBinaryArray),
    View(BinaryViewArray),
}

/// A dictionary's keys, of any integer type.
trait Keys: Send + Sync {
    fn key(&self, row: usize) -> usize;
}

impl<K: ArrowNativeType> Keys for ScalarBuffer<K> {
    fn key(&self, row: usize) -> usize {
        self[row].as_usize()
    }
}

impl Storage {
    pub(super) fn try_new(array: &dyn Array) -> Result<Self> {
        let (keys, values) = downcast_dictionary_array! {
            array => (Some(keys_of(array)), array.values().as_ref()),
            _ => (None, array),
        };
        let values = match values.data_type() {
            DataType::Binary => Values::Binary(values.as_binary().clone()),
            DataType::LargeBinary => Values::Large(values.as_binary().clone()),
            DataType::BinaryView => Values::View(values.as_binary_view().clone()),
            _ => {
                return Err(Error::mismatch(format_args!(
                    "pickles are stored as LargeBinary, Binary, BinaryView or a dictionary of \
                     one of these, found {}",
                    array.data_type()
                )));
            }
        };
        Ok(Self {
            array: array.slice(0, array.len()),
            nulls: array.logical_nulls(),
            keys,
            values,
        })
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let index = self.keys.as_ref().map_or(row, |keys| keys.key(row));
        Some(match &self.values {
            Values::Large(values) => values.value(index),
            Values::Binary(values) => values.value(index),
            Values::View(values) => values.value(index),
        })
    }
}

fn keys_of<K: ArrowDictionaryKeyType>(array: &DictionaryArray<K>) -> Arc<dyn Keys> {
    Arc::new(array.keys().values().clone())
}
