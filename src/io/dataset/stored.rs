//! How the Parquet files of a dataset store their columns, which decides what can be copied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use parquet::basic::Type as Physical;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::TypePtr;

use crate::column::PickledObjectType;
use crate::io::fields::{
    ColumnKey, column_keys, each_field, edit_metadata, is_leaf, is_type_key, is_unreadable,
    map_fields,
};
use crate::io::read::{KeyPlaces, OpenFile};

/// What is known of some files. That of two runs of files merges into that of both.
#[derive(Clone, Debug, Default)]
pub(super) struct Stored {
    /// The columns that every file stores alike: their Parquet type and their Arrow type. `None`
    /// before the first file.
    alike: Option<HashMap<ColumnKey, (TypePtr, Field)>>,
    /// The type that the Arrow schema of every file declares for a column, where they agree.
    declared: HashMap<ColumnKey, DataType>,
    /// The columns that have an INT96, which only a copy keeps.
    int96: HashSet<ColumnKey>,
    /// The columns that have a logical type which cannot be written.
    unknown: HashSet<ColumnKey>,
    /// The columns in which, by the statistics of every file, nothing is null or empty.
    full: HashSet<ColumnKey>,
    pub(super) keys: KeyPlaces,
    /// About how many bytes each column has in all Parquet files, once decoded.
    column_bytes: HashMap<ColumnKey, f64>,
    /// For each file, its row groups that have rows. An IPC file counts as one.
    pub(super) row_groups: Vec<Arc<[GroupSize]>>,
}

/// The rows of a row group, and about how many bytes all its columns have once decoded.
#[derive(Clone, Copy, Debug)]
pub(super) struct GroupSize {
    pub(super) rows: u64,
    pub(super) bytes: f64,
}

impl Stored {
    pub(super) fn of_file(file: &OpenFile) -> Self {
        let mut stored = Self {
            alike: Some(HashMap::new()),
            keys: file.key_places().clone(),
            ..Self::default()
        };
        let Some(footer) = file.footer() else {
            let (rows, bytes) = (file.seen().rows, file.source.len() as f64);
            let whole = (rows > 0).then_some(GroupSize { rows, bytes });
            stored.row_groups.push(whole.into_iter().collect());
            return stored;
        };
        let (keys, parquet) = (column_keys(&file.schema), footer.parquet_schema());
        let nodes = parquet.root_schema().get_fields();
        let mut can_copy = vec![nodes.len() == keys.len(); keys.len()];
        each_field(&file.schema, |place, field| {
            let physical = parquet.columns().get(place.leaf).map(|c| c.physical_type());
            if physical == Some(Physical::INT96) && is_leaf(field) {
                stored.int96.insert(keys[place.column].clone());
            }
            // Categories need one dictionary page, which a chunk that is cut or joined would lose.
            can_copy[place.column] &= !matches!(field.data_type(), DataType::Dictionary(..))
                && (!PickledObjectType::tags(field) || physical == Some(Physical::BYTE_ARRAY))
                && !is_unreadable(field);
        });
        let types = only_types(&footer.schema);
        let columns = keys.iter().zip(nodes).zip(types.fields()).zip(can_copy);
        let columns = columns.filter(|(_, can_copy)| *can_copy);
        let columns = columns
            .map(|(((key, node), field), _)| (key.clone(), (node.clone(), Field::clone(field))));
        stored.alike = Some(columns.collect());
        let unknown = footer.unknown_types.iter().filter_map(|&i| keys.get(i));
        stored.unknown = unknown.cloned().collect();
        stored.full = keys.iter().cloned().collect();
        let (mut groups, mut column_bytes) = (Vec::new(), vec![0.0; keys.len()]);
        for group in footer.metadata.row_groups() {
            let (rows, mut bytes) = (group.num_rows() as u64, 0.0);
            for (leaf, chunk) in group.columns().iter().enumerate() {
                let (column, size) = (parquet.get_column_root_idx(leaf), decoded_size(chunk));
                let Some(key) = keys.get(column) else {
                    continue;
                };
                if chunk.statistics().and_then(|s| s.null_count_opt()) != Some(0) {
                    stored.full.remove(key);
                }
                column_bytes[column] += size;
                bytes += size;
            }
            groups.extend((rows > 0).then_some(GroupSize { rows, bytes }));
        }
        stored.row_groups.push(groups.into());
        stored.column_bytes = keys.iter().cloned().zip(column_bytes).collect();
        let declared = footer.stored.iter().flat_map(|schema| schema.fields());
        stored.declared = (keys
            .iter()
            .cloned()
            .zip(declared.map(|f| f.data_type().clone())))
        .collect();
        stored
    }

    pub(super) fn merge(&mut self, other: Self) {
        match self.alike {
            Some(_) => {
                self.full.retain(|key| other.full.contains(key));
                self.declared
                    .retain(|key, ours| other.declared.get(key) == Some(ours));
            }
            None => (self.full, self.declared) = (other.full, other.declared),
        }
        match (&mut self.alike, other.alike) {
            (Some(ours), Some(theirs)) => ours.retain(|key, how| theirs.get(key) == Some(how)),
            (ours, theirs) => *ours = ours.take().or(theirs),
        }
        for (key, bytes) in other.column_bytes {
            *self.column_bytes.entry(key).or_default() += bytes;
        }
        self.row_groups.extend(other.row_groups);
        self.int96.extend(other.int96);
        self.unknown.extend(other.unknown);
        (self.keys.only_in_footer).extend(other.keys.only_in_footer);
        (self.keys.only_in_arrow_schema).extend(other.keys.only_in_arrow_schema);
    }

    /// Leaves nothing to be copied.
    pub(super) fn forget_types(&mut self) {
        self.alike = None;
    }

    /// The Parquet type of a column that can be copied from every file.
    pub(super) fn node(&self, key: &ColumnKey) -> Option<&TypePtr> {
        Some(&self.alike.as_ref()?.get(key)?.0)
    }

    /// The part of all bytes that these columns have.
    pub(super) fn share_of(&self, keys: &[ColumnKey]) -> f64 {
        // Whole numbers, so that the order of the sum does not show in the output.
        let all: u128 = self.column_bytes.values().map(|&bytes| bytes as u128).sum();
        let chosen = keys.iter().filter_map(|key| self.column_bytes.get(key));
        if all == 0 {
            1.0
        } else {
            chosen.sum::<f64>() / all as f64
        }
    }

    pub(super) fn declared_type(&self, key: &ColumnKey) -> Option<&DataType> {
        self.declared.get(key)
    }

    pub(super) fn is_full(&self, key: &ColumnKey) -> bool {
        self.full.contains(key)
    }

    pub(super) fn has_int96(&self, key: &ColumnKey) -> bool {
        self.int96.contains(key)
    }

    pub(super) fn has_unknown_type(&self, key: &ColumnKey) -> bool {
        self.unknown.contains(key)
    }
}

/// A guess from the footer. The stored size says little of values that come from a dictionary.
fn decoded_size(chunk: &ColumnChunkMetaData) -> f64 {
    let values = chunk.num_values().max(0) as f64;
    let decoded = match (chunk.column_type(), chunk.unencoded_byte_array_data_bytes()) {
        (Physical::BYTE_ARRAY, Some(bytes)) => 8.0 * values + bytes as f64,
        (Physical::BYTE_ARRAY, None) => 64.0 * values,
        _ => 4.0 * values,
    };
    decoded.max(chunk.uncompressed_size() as f64).max(0.0)
}

fn only_types(schema: &Schema) -> Schema {
    map_fields(schema, |_, field| {
        edit_metadata(field, |metadata| metadata.retain(|key, _| is_type_key(key)))
    })
}
