//! How the Parquet files of a dataset store their columns, which decides what can be copied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{DataType, Field};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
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
    pub(super) columns: HashMap<ColumnKey, StoredColumn>,
    pub(super) keys: KeyPlaces,
}

/// The default is a column that the files lack, or that they do not store as Parquet.
#[derive(Clone, Debug, Default)]
pub(super) struct StoredColumn {
    /// Its Parquet type and its Arrow type, if every file stores it alike and it can be copied.
    pub(super) copyable: Option<(TypePtr, Field)>,
    /// The type that the Arrow schema of every file declares, if they agree.
    pub(super) declared: Option<DataType>,
    /// Whether it has an INT96, which only a copy keeps.
    pub(super) has_int96: bool,
    /// Whether it has a logical type that cannot be written.
    pub(super) has_unknown_type: bool,
    /// Whether, by the statistics of every file, nothing in it is null or empty.
    pub(super) is_full: bool,
    /// About how many bytes it has once decoded.
    bytes: f64,
}

impl StoredColumn {
    fn merge(&mut self, other: Self) {
        self.copyable = other
            .copyable
            .filter(|how| self.copyable.as_ref() == Some(how));
        self.declared = other
            .declared
            .filter(|how| self.declared.as_ref() == Some(how));
        self.has_int96 |= other.has_int96;
        self.has_unknown_type |= other.has_unknown_type;
        self.is_full &= other.is_full;
        self.bytes += other.bytes;
    }
}

impl Stored {
    pub(super) fn of_file(file: &OpenFile) -> Self {
        let keys = file.contents.keys.clone();
        let Some(footer) = file.footer() else {
            return Self {
                keys,
                ..Self::default()
            };
        };
        let parquet = footer.parquet_schema();
        let types = map_fields(&footer.schema, |_, field| {
            edit_metadata(field, |metadata| metadata.retain(|key, _| is_type_key(key)))
        });
        let nodes = parquet
            .root_schema()
            .get_fields()
            .iter()
            .zip(types.fields());
        let mut columns =
            Vec::from_iter(
                nodes
                    .enumerate()
                    .map(|(index, (node, field))| StoredColumn {
                        copyable: Some((node.clone(), Field::clone(field))),
                        declared: (footer.stored.as_ref())
                            .map(|all| all.field(index).data_type().clone()),
                        has_unknown_type: footer.unknown_types.contains(&index),
                        is_full: true,
                        ..StoredColumn::default()
                    }),
            );
        // The crate leaves out a group that has no leaves, and then no position can be trusted.
        let is_aligned = parquet.root_schema().get_fields().len() == columns.len();
        each_field(&file.schema, |place, field| {
            let column = &mut columns[place.column];
            let physical = parquet.columns().get(place.leaf).map(|c| c.physical_type());
            column.has_int96 |= physical == Some(Physical::INT96) && is_leaf(field);
            // Categories need one dictionary page, which a chunk that is cut or joined would lose.
            if matches!(field.data_type(), DataType::Dictionary(..))
                || (PickledObjectType::tags(field) && physical != Some(Physical::BYTE_ARRAY))
                || is_unreadable(field)
                || !is_aligned
            {
                column.copyable = None;
            }
        });
        for group in footer.metadata.row_groups() {
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if let Some(column) = columns.get_mut(parquet.get_column_root_idx(leaf)) {
                    column.is_full &=
                        chunk.statistics().and_then(|s| s.null_count_opt()) == Some(0);
                    column.bytes += decoded_size(chunk);
                }
            }
        }
        let columns = column_keys(&file.schema).into_iter().zip(columns).collect();
        Self { columns, keys }
    }

    pub(super) fn merge(&mut self, mut other: Self) {
        for (key, column) in &mut self.columns {
            column.merge(other.columns.remove(key).unwrap_or_default());
        }
        for (key, column) in other.columns {
            self.columns.entry(key).or_default().merge(column);
        }
        (self.keys.only_in_footer).extend(other.keys.only_in_footer);
        (self.keys.only_in_arrow_schema).extend(other.keys.only_in_arrow_schema);
    }

    /// The part of all bytes that these columns have.
    pub(super) fn share_of(&self, keys: &HashSet<ColumnKey>) -> f64 {
        // Whole numbers, so that the order of the sum does not show in the output.
        let all: u128 = self.columns.values().map(|c| c.bytes as u128).sum();
        let chosen = keys.iter().filter_map(|key| self.columns.get(key));
        match all {
            0 => 1.0,
            _ => chosen.map(|column| column.bytes as u128).sum::<u128>() as f64 / all as f64,
        }
    }
}

/// The rows of a row group, and about how many bytes all its columns have once decoded.
#[derive(Clone, Copy, Debug)]
pub(super) struct GroupSize {
    pub(super) rows: u64,
    pub(super) bytes: f64,
}

/// The row groups of `file` that have rows. Any but a Parquet file counts as one.
pub(super) fn row_groups(file: &OpenFile) -> Arc<[GroupSize]> {
    let size = |group: &RowGroupMetaData| {
        (
            group.num_rows() as u64,
            group.columns().iter().map(decoded_size).sum(),
        )
    };
    let sizes = match file.footer() {
        Some(footer) => footer.metadata.row_groups().iter().map(size).collect(),
        None => vec![(file.contents.rows, file.decoded_bytes() as f64)],
    };
    let sizes = sizes.into_iter().filter(|&(rows, _)| rows > 0);
    sizes
        .map(|(rows, bytes)| GroupSize { rows, bytes })
        .collect()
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
