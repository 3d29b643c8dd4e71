//! Hive partitions: columns whose values are in the names of directories.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray, UInt32Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use percent_encoding::percent_decode_str;

use crate::error::Result;
use crate::io::cast::cast_exactly;

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The `key=value` directories above one file, outermost first.
#[derive(Clone, Debug)]
pub(super) struct Partition(Vec<(String, Option<String>)>);

impl Partition {
    pub(super) fn of(file: &Path) -> Self {
        let directories = file.parent().into_iter().flatten();
        let pairs = directories.filter_map(|name| {
            let name = name.to_string_lossy();
            let (key, value) = name.split_once('=').filter(|(key, _)| !key.is_empty())?;
            let value = (value != NULL_MARKER).then(|| unescape(value));
            Some((unescape(key), value))
        });
        Self(pairs.collect())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.iter().any(|(found, _)| found == key)
    }

    /// `None` for a null, and for a key that is not in the path.
    pub(super) fn value(&self, key: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(found, _)| found == key)?;
        value.as_deref()
    }

    /// The value of `field`, `rows` times.
    pub(super) fn column(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        let value = self.value(field.name());
        let value = value.filter(|text| !text.is_empty() || field.data_type().is_string());
        let text: ArrayRef = Arc::new(StringArray::from(vec![value]));
        let value = cast_exactly(&text, field.data_type())?;
        Ok(take(&value, &UInt32Array::from_value(0, rows), None)?)
    }
}

/// Text that does not decode to UTF-8 was not escaped, and stays as it is.
fn unescape(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.unwrap_or(text.into()).into_owned()
}

/// A field for each key: Int64 if that loses nothing of any value's text, else Utf8.
pub(super) fn fields<'a>(partitions: impl Iterator<Item = &'a Partition> + Clone) -> Vec<Field> {
    let mut keys = Vec::new();
    for (key, _) in partitions.clone().flat_map(|partition| &partition.0) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    let is_int = |text: &str| text.parse::<i64>().is_ok_and(|n| n.to_string() == text);
    let field = |key: &String| {
        let mut values = partitions.clone().filter_map(|p| p.value(key)).peekable();
        match values.peek().is_some() && values.all(is_int) {
            true => Field::new(key, DataType::Int64, true),
            false => Field::new(key, DataType::Utf8, true),
        }
    };
    keys.into_iter().map(field).collect()
}
