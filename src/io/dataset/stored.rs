//! How the Parquet files of a dataset store their columns, which decides what can be copied.

use std::collections::{HashMap, HashSet};

use arrow_schema::{DataType, Field, Schema};
use parquet::basic::Type as Physical;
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
}

impl Stored {
    pub(super) fn of_file(file: &OpenFile) -> Self {
        let mut stored = Self {
            alike: Some(HashMap::new()),
            keys: file.key_places().clone(),
            ..Self::default()
        };
        let Some(footer) = file.footer() else {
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
        for group in footer.metadata.row_groups() {
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if chunk.statistics().and_then(|s| s.null_count_opt()) != Some(0)
                    && let Some(key) = keys.get(parquet.get_column_root_idx(leaf))
                {
                    stored.full.remove(key);
                }
            }
        }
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

fn only_types(schema: &Schema) -> Schema {
    map_fields(schema, |_, field| {
        edit_metadata(field, |metadata| metadata.retain(|key, _| is_type_key(key)))
    })
}
