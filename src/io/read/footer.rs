//! A Parquet file's footer, and the Arrow schema that pyarrow reads from it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{
    KeyValue, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::int96::Int96Units;
use super::repair::{Repaired, Repairs};
use super::{Body, Contents, ReadOptions, thrift};
use crate::error::{Error, Result};
use crate::io::annotation::{self, annotated, map_nodes};
use crate::io::fields::{ColumnKey, column_keys, each_field, is_leaf, map_fields};
use crate::io::guard::from_parquet;
use crate::io::store::Source;

/// What is known of a Parquet file before any page is read.
pub(in crate::io) struct Footer {
    pub(in crate::io) metadata: ParquetMetaData,
    /// The Arrow schema that the writer stored, if it stored one.
    pub(in crate::io) stored: Option<Schema>,
    /// The columns as they are read, with every INT96 in nanoseconds.
    pub(in crate::io) schema: Schema,
    /// The columns that had a logical type newer than the Parquet crate, which it cannot write.
    pub(in crate::io) unknown_types: Vec<usize>,
    /// The Parquet schema that the Arrow reader is given.
    pub(super) descriptor: SchemaDescPtr,
}

/// Where a file has the keys of its metadata. Most have each in both places.
#[derive(Clone, Debug, Default)]
pub(in crate::io) struct KeyPlaces {
    pub(in crate::io) only_in_footer: BTreeSet<String>,
    pub(in crate::io) only_in_arrow_schema: BTreeSet<String>,
}

/// If the file was opened before, the `known` units save reading its INT96 columns again.
pub(super) fn open(
    source: &Arc<dyn Source>,
    options: &ReadOptions,
    known: Option<&Int96Units>,
) -> Result<Contents> {
    let mut bytes = footer_bytes(&**source)?;
    let (mut metadata, binary_pairs) = match ParquetMetaDataReader::decode_metadata(&bytes) {
        Ok(metadata) => (metadata, BTreeSet::new()),
        Err(_) => {
            hide_foreign_fields(&mut bytes);
            let binary_pairs = blank_binary_strings(&mut bytes);
            let metadata = ParquetMetaDataReader::decode_metadata(&bytes);
            (metadata.map_err(from_parquet)?, binary_pairs)
        }
    };
    let unknown_types = forget_unknown_types(&mut metadata, &bytes).map_err(from_parquet)?;
    let metadata = without_false_dictionaries(metadata).map_err(from_parquet)?;

    let file = metadata.file_metadata();
    let pairs = file.key_value_metadata().into_iter().flatten().enumerate();
    let (binary, pairs): (Vec<_>, Vec<_>) = pairs.partition(|(i, _)| binary_pairs.contains(i));
    let (encoded, pairs): (Vec<_>, Vec<_>) = (pairs.into_iter().map(|(_, pair)| pair.clone()))
        .partition(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    // Of several, pyarrow reads the first and the Parquet crate the last.
    let encoded = encoded.first().and_then(|pair| pair.value.as_ref());
    let (stored, repaired) = encoded.map(|text| decode_schema(text)).transpose()?.unzip();
    // A tool that copies keys can leave the schema of another file. pyarrow passes over it too.
    let stored = stored.filter(|s| s.fields().len() == file.schema().get_fields().len());
    let mut repaired = repaired.unwrap_or_default();
    (repaired.dropped).extend(binary.iter().map(|(_, pair)| format!("@{}", pair.key)));

    let keys = KeyPlaces::of(&pairs, stored.as_ref());
    let (descriptor, schema) =
        arrow_schema(file.schema_descr(), pairs, stored.as_ref()).map_err(from_parquet)?;
    let rows = count_rows(&metadata)?;
    let footer = Footer {
        metadata,
        stored,
        schema,
        unknown_types,
        descriptor,
    };
    let units = match known {
        Some(units) => units.clone(),
        None => Int96Units::find(source, &footer, |name| options.wants(name))?,
    };
    Ok(Contents {
        schema: Arc::new(units.apply(&footer.schema)),
        rows,
        repaired,
        keys,
        body: Body::Parquet(footer.into(), units),
    })
}

impl Footer {
    /// The positions of the Parquet leaves of each column.
    pub(in crate::io) fn leaves_by_column(&self) -> HashMap<ColumnKey, Range<usize>> {
        let (keys, schema) = (column_keys(&self.schema), self.parquet_schema());
        let mut leaves = HashMap::new();
        for leaf in 0..schema.num_columns() {
            let key = keys[schema.get_column_root_idx(leaf)].clone();
            leaves.entry(key).or_insert(leaf..leaf).end += 1;
        }
        leaves
    }

    /// The Parquet schema as the file has it.
    pub(in crate::io) fn parquet_schema(&self) -> &SchemaDescriptor {
        self.metadata.file_metadata().schema_descr()
    }
}

impl KeyPlaces {
    fn of(pairs: &[KeyValue], stored: Option<&Schema>) -> Self {
        let Some(stored) = stored else {
            return Self::default();
        };
        let in_footer = BTreeSet::from_iter(pairs.iter().map(|pair| pair.key.clone()));
        let in_schema = BTreeSet::from_iter(stored.metadata().keys().cloned());
        Self {
            only_in_footer: &in_footer - &in_schema,
            only_in_arrow_schema: &in_schema - &in_footer,
        }
    }
}

fn footer_bytes(source: &dyn Source) -> Result<Vec<u8>> {
    let cut_short = || Error::malformed("the Parquet file is cut short or damaged: no footer");
    let end = source.len().checked_sub(8).ok_or_else(cut_short)?;
    let len = match *source.read(end, 8)?.as_slice() {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::unsupported("the file is encrypted")),
        _ => return Err(cut_short()),
    };
    let start = end.checked_sub(len).ok_or_else(cut_short)?;
    Ok(source.read(start, len)?.to_vec())
}

/// Some writers put fields of their own in a chunk's metadata, under ids that the format has since
/// given out. The Parquet crate fails on those, so each gets an unknown id, which it skips.
fn hide_foreign_fields(footer: &mut [u8]) {
    const I32: u8 = 5;
    const I64: u8 = 6;
    const STRUCT: u8 = 12;
    let mut tags = Vec::new();
    let _ = thrift::walk(&*footer, |ids, value| {
        if let ([4, 1, 3, id @ 14..=17], thrift::Value::Tag(at, tag @ 0x10..)) = (ids, value)
            && !matches!((id, tag & 0xf), (14, I64) | (15, I32) | (16 | 17, STRUCT))
        {
            tags.push(at as usize);
        }
    });
    // The upper half of a tag is the step from the id before.
    tags.into_iter().for_each(|at| footer[at] |= 0xf0);
}

/// Overwrites each key, value and writer's name that is not UTF-8, and says which pairs had one.
fn blank_binary_strings(footer: &mut [u8]) -> BTreeSet<usize> {
    let (mut strings, mut pairs, mut keys) = (Vec::new(), BTreeSet::new(), 0usize);
    // A footer that is damaged in other ways fails again when it is decoded.
    let _ = thrift::walk(&*footer, |ids, value| {
        keys += usize::from(matches!((ids, &value), ([5, 1], thrift::Value::Tag(..))));
        let ([5, _] | [6] | [4, 1, 3, 8, _], thrift::Value::Bytes(range)) = (ids, value) else {
            return;
        };
        let range = range.start as usize..range.end as usize;
        if str::from_utf8(&footer[range.clone()]).is_err() {
            pairs.extend(keys.checked_sub(1).filter(|_| ids[0] == 5));
            strings.push(range);
        }
    });
    for range in strings {
        let bytes = footer[range].iter_mut();
        bytes
            .filter(|byte| !byte.is_ascii())
            .for_each(|b| *b = b'?');
    }
    pairs
}

/// Leaves only the storage of the logical types that the crate does not know, and gives the
/// positions of their columns.
fn forget_unknown_types(
    metadata: &mut ParquetMetaData,
    footer: &[u8],
) -> ParquetResult<Vec<usize>> {
    let (schema, mut columns) = (metadata.file_metadata().schema_descr_ptr(), Vec::new());
    let root = map_nodes(&schema, &mut |leaf, node| {
        let logical = node.get_basic_info().logical_type_ref();
        matches!(logical, Some(LogicalType::_Unknown { .. })).then(|| {
            columns.push(schema.get_column_root_idx(leaf));
            annotated(node, None, ConvertedType::NONE)
        })
    })?;
    if !columns.is_empty() {
        let options = ParquetMetaDataOptions::new().with_schema(SchemaDescriptor::new(root).into());
        *metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    }
    Ok(columns)
}

/// Some writers give the offset 0 for a dictionary that does not exist.
fn without_false_dictionaries(metadata: ParquetMetaData) -> ParquetResult<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if chunk.dictionary_page_offset() == Some(0) {
            let mended = chunk.clone().into_builder();
            *chunk = mended.set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}

fn decode_schema(encoded: &str) -> Result<(Schema, Repaired)> {
    let mut bytes = BASE64_STANDARD.decode(encoded).map_err(|error| {
        Error::malformed(format_args!("the Arrow metadata is damaged: {error}"))
    })?;
    let message = match bytes.as_mut_slice() {
        [0xff, 0xff, 0xff, 0xff, _, _, _, _, message @ ..] | message => message,
    };
    Repairs::schema_of_message(message)
}

fn arrow_schema(
    parquet: &SchemaDescriptor,
    mut pairs: Vec<KeyValue>,
    stored: Option<&Schema>,
) -> ParquetResult<(SchemaDescPtr, Schema)> {
    let mut stored_leaves = Vec::new();
    if let Some(stored) = stored {
        let encoded = encode_arrow_schema(stored);
        pairs.push(KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encoded));
        each_field(stored, |_, field| {
            stored_leaves.extend(is_leaf(field).then(|| field.data_type().clone()));
        });
    }
    // An INTERVAL has months, days and milliseconds. Unless an Arrow schema says which of them are
    // used, the crate would drop the months, so the column is read as twelve bytes, as in pyarrow.
    let root = map_nodes(parquet, &mut |leaf, node: &Type| {
        (node.get_basic_info().converted_type() == ConvertedType::INTERVAL
            && !matches!(stored_leaves.get(leaf), Some(DataType::Interval(_))))
        .then(|| annotated(node, None, ConvertedType::NONE))
    })?;
    let descriptor = Arc::new(SchemaDescriptor::new(root));
    let schema = parquet_to_arrow_schema(&descriptor, Some(&pairs))?;
    let schema = map_fields(&schema, |place, field| {
        match (parquet.columns().get(place.leaf), is_leaf(&field)) {
            (Some(leaf), true) => {
                as_in_pyarrow(field, leaf.physical_type(), stored_leaves.get(place.leaf))
            }
            _ => field,
        }
    });
    Ok((descriptor, annotation::mark_fields(&schema, parquet)?))
}

/// The type that pyarrow gives a leaf, where the Parquet crate gives another.
fn as_in_pyarrow(field: Field, physical: Physical, stored: Option<&DataType>) -> Field {
    use DataType::*;
    fn values(data_type: &DataType) -> &DataType {
        match data_type {
            Dictionary(_, values) => values,
            other => other,
        }
    }
    let data_type = match (values(field.data_type()), stored.map(values)) {
        // Only a dictionary of byte strings is read as it was written. The crate would build any
        // other anew, in another order, and cannot build some at all.
        (values, _) if physical == Physical::BYTE_ARRAY && !values.is_decimal() => {
            match field.data_type() {
                Dictionary(keys, _) if values.is_string() => Dictionary(keys.clone(), Utf8.into()),
                Dictionary(keys, _) => Dictionary(keys.clone(), Binary.into()),
                _ => return field,
            }
        }
        (Timestamp(_, zone), _) if physical == Physical::INT96 => {
            Timestamp(TimeUnit::Nanosecond, zone.clone())
        }
        // The zone still holds if the writer changed the unit.
        (Timestamp(unit, Some(_)), Some(Timestamp(_, zone @ Some(_)))) => {
            Timestamp(*unit, zone.clone())
        }
        (Date64, _) if physical == Physical::INT32 => Date32,
        (values, _) => values.clone(),
    };
    field.with_data_type(data_type)
}

fn count_rows(metadata: &ParquetMetaData) -> Result<u64> {
    let total = metadata.row_groups().iter().try_fold(0i64, |total, group| {
        let rows = group.num_rows();
        let backed = group.columns().iter().all(|c| c.num_values() >= rows);
        total.checked_add(rows).filter(|_| rows >= 0 && backed)
    });
    // Early versions of parquet-rs left the file's own count at 0.
    match (total, metadata.file_metadata().num_rows()) {
        (Some(total), declared) if declared == total || declared == 0 => Ok(total as u64),
        _ => Err(Error::malformed("the row counts in the footer disagree")),
    }
}
