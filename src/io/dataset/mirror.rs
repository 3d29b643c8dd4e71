//! What each file of an output takes over from the input: copied columns, and its own metadata.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema};
use parquet::file::metadata::SortingColumn;
use parquet::schema::types::TypePtr;

use super::stored::Stored;
use super::{Dataset, DatasetBatch, DatasetFile, Piece, pandas};
use crate::column::nested::{holds_objects, retyped};
use crate::column::schema_metadata::{describes_columns, drop_stale_metadata};
use crate::error::Result;
use crate::io::fields::{
    ColumnKey, column_keys, count_leaves, edit_metadata, fields_by_path, is_type_key, map_fields,
};
use crate::io::write::{CopiedFile, Layout, note_format_losses};
use crate::io::{Format, OpenFile, WriteOptions, annotation};
use crate::unpack::{LossKind, Report};

/// The columns of an output that is made from a dataset.
#[derive(Debug)]
pub(crate) struct Mirror {
    /// The input, with the columns that are not copied.
    pub(crate) read: Dataset,
    pub(super) options: WriteOptions,
    format: Format,
    input: Dataset,
    schema: Schema,
    keys: Vec<ColumnKey>,
    /// For each column that is copied, its Parquet type.
    copied: Vec<Option<TypePtr>>,
    pub(super) is_directory: bool,
    /// Whether each output file is made from one input file, and so can keep its metadata.
    is_one_to_one: bool,
}

impl Mirror {
    /// `format` is `None` for a directory. `is_untouched` tells the columns that the job leaves alone.
    pub(super) fn try_new(
        input: &Dataset,
        schema: Schema,
        format: Option<Format>,
        is_untouched: &dyn Fn(&FieldRef) -> bool,
        options: &WriteOptions,
    ) -> Result<Self> {
        let is_parquet = format.is_none_or(|format| format == Format::Parquet);
        let keys = column_keys(&schema);
        let (in_input, fields) = (&input.0.keys, input.0.schema.fields());
        let untouched = (in_input.iter().zip(fields)).filter(|(_, field)| is_untouched(field));
        let may_copy = is_parquet && options.row_group_bytes.is_none();
        let untouched = HashMap::<_, _>::from_iter(untouched.filter(|_| may_copy));
        let copied = keys.iter().zip(schema.fields()).map(|(key, field)| {
            let (node, _) = input.0.facts.stored.columns.get(key)?.copyable.as_ref()?;
            (untouched.get(key) == Some(&field)).then(|| node.clone())
        });
        let copied = Vec::from_iter(copied);
        let nodes = HashMap::<_, _>::from_iter(keys.iter().zip(&copied));
        let is_read = |&index: &usize| nodes.get(&in_input[index]).is_none_or(|n| n.is_none());
        let read = input.project(&Vec::from_iter((0..fields.len()).filter(is_read)))?;
        Ok(Self {
            read,
            options: options.clone(),
            format: format.unwrap_or(Format::Parquet),
            input: input.clone(),
            schema,
            keys,
            copied,
            is_directory: format.is_none(),
            is_one_to_one: format.is_none() || (is_parquet && input.files().len() == 1),
        })
    }

    pub(crate) fn is_parquet(&self) -> bool {
        self.format == Format::Parquet
    }

    /// The input in pieces that can be encoded apart from each other.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece> + Send {
        let (merges_files, bytes) = (!self.is_directory, self.options.row_group_bytes);
        self.read.row_group_pieces(&self.input, merges_files, bytes)
    }

    fn copies(&self) -> bool {
        self.copied.iter().any(Option::is_some)
    }

    /// The number of columns that a batch has.
    pub(super) fn width(&self) -> usize {
        self.copied.iter().filter(|node| node.is_none()).count()
    }

    /// What the output will not have of the input's columns, beside what the job does to them.
    pub(super) fn losses(&self) -> Report {
        let mut report = self.input.losses(!self.is_one_to_one);
        if self.is_directory {
            // A path has only the text of a value.
            for name in &self.input.0.facts.typed_partitions {
                let is_read = self.schema.fields().find(name).is_some();
                report.note(LossKind::Type, name, is_read.into());
            }
        }
        let (stored, mut encoded) = (&self.input.0.facts.stored, Vec::new());
        for ((key, field), node) in self.keys.iter().zip(self.schema.fields()).zip(&self.copied) {
            let is_rewritten = self.is_parquet() && node.is_none();
            let column = stored.columns.get(key);
            let is_lost =
                column.is_some_and(|c| c.has_unknown_type || (is_rewritten && c.has_int96));
            report.note(LossKind::Type, field.name(), u64::from(is_lost));
            encoded.extend(node.is_none().then(|| field.clone()));
        }
        let encoded = Schema::new_with_metadata(encoded, self.schema.metadata().clone());
        note_format_losses(&encoded, self.format, &mut report);
        report
    }

    /// The output file whose first rows come from `file`, which may be `opened` already, and the
    /// columns of a batch that it takes.
    pub(super) fn plan(
        &self,
        file: &DatasetFile,
        opened: Option<&OpenFile>,
    ) -> Result<(Layout, Vec<usize>)> {
        let own = match opened {
            _ if !self.is_one_to_one => None,
            Some(opened) => Some(opened),
            None => Some(&self.read.reopen(file)?),
        };
        // A directory keeps its partitions in its paths, and a file its range in its metadata.
        let range = own.and_then(|own| pandas::range_column(own, &self.read.0.schema));
        let is_stored = |name: &String| {
            !(self.is_directory && self.input.partition_columns().contains(name))
                && range.as_ref().is_none_or(|(index, _)| index != name)
        };
        let (mut kept, mut columns, mut position) = (Vec::new(), Vec::new(), 0);
        for (index, field) in self.schema.fields().iter().enumerate() {
            let is_encoded = self.copied[index].is_none();
            if is_stored(field.name()) {
                kept.push(index);
                columns.extend(is_encoded.then_some((position, kept.len() - 1)));
            }
            position += usize::from(is_encoded);
        }
        let shared = drop_stale_metadata(self.schema.project(&kept)?, &self.schema);
        let schema = match own {
            Some(own) => {
                let mut schema = self.with_own_metadata(&shared, &own.schema);
                if file.mask().is_none() {
                    pandas::shorten_range(&mut schema, own.contents.rows, file.num_rows());
                }
                schema
            }
            None => shared.clone(),
        };
        let (columns, encoded): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let batch_schema = with_orders_of(&shared, &schema).project(&encoded)?;

        let mut layout = Layout::new(schema);
        layout.batch_schema = batch_schema.into();
        layout.copied = kept.iter().map(|&i| self.copied[i].clone()).collect();
        layout.keys = self.input.0.facts.stored.keys.clone();
        layout.has_page_index = !self.copies();
        let keys = Vec::from_iter(kept.iter().map(|&index| &self.keys[index]));
        declare_copies(&mut layout, &keys, own, &self.input.0.facts.stored);
        Ok((layout, columns))
    }

    /// The shared schema, with what the file of schema `own` says where the dataset's files disagree.
    fn with_own_metadata(&self, shared: &Schema, own: &Schema) -> Schema {
        let input = self.input.schema();
        let (in_file, in_all) = (fields_by_path(own), fields_by_path(&input));
        let schema = map_fields(shared, |place, field| {
            let (Some(own), Some(all)) = (in_file.get(place.path), in_all.get(place.path)) else {
                return field;
            };
            let pairs = own.metadata().iter();
            let pairs = pairs.filter(|(k, _)| !is_type_key(k) && !all.metadata().contains_key(k));
            let field = edit_metadata(field, |metadata| metadata.extend(pairs));
            match own.dict_is_ordered() {
                Some(is_ordered) if field.data_type() == all.data_type() => {
                    field.with_dict_is_ordered(is_ordered)
                }
                _ => field,
            }
        });
        // What the job itself has set or removed holds for every file.
        let (mut metadata, unedited) = (metadata_for(&schema, own), metadata_for(shared, &input));
        let is_known = |key: &str| input.metadata().contains_key(key);
        metadata.retain(|key, _| !unedited.contains_key(key) || schema.metadata.contains_key(key));
        for (key, value) in &schema.metadata {
            if !is_known(key) || !describes_columns(key) {
                metadata.insert(key, value);
            }
        }
        let mut own = Schema::new_with_metadata(schema.fields, metadata);
        if let Some(all) = &pandas::metadata_of(shared) {
            pandas::describe_others(&mut own, all);
        }
        own
    }

    /// The columns that are copied, if there are any, from the first row of `batch` on.
    pub(super) fn copied_file(&self, batch: &DatasetBatch, file: &OpenFile) -> Option<CopiedFile> {
        let footer = file.footer().filter(|_| self.copies())?;
        let keys = self.keys.iter().zip(&self.copied);
        let keys = keys.filter_map(|(key, node)| node.as_ref().map(|_| key));
        let by_column = footer.leaves_by_column();
        Some(CopiedFile {
            path: batch.file().path().into(),
            source: file.source.clone(),
            footer: footer.clone(),
            leaves: keys.flat_map(|key| by_column[key].clone()).collect(),
            joins_small_groups: !self.is_one_to_one,
            to_skip: batch.first_row(),
            next_group: 0,
            current: None,
        })
    }
}

/// The metadata of `original`, as far as it holds for the columns of `schema`.
fn metadata_for(schema: &Schema, original: &Schema) -> Metadata {
    let changed = Schema::new_with_metadata(schema.fields().clone(), original.metadata().clone());
    drop_stale_metadata(changed, original).metadata
}

/// `schema`, with its dictionaries ordered where those of `other` are.
fn with_orders_of(schema: &Schema, other: &Schema) -> Schema {
    let others = fields_by_path(other);
    map_fields(schema, |place, field| match field.data_type() {
        DataType::Dictionary(..) => {
            field.with_dict_is_ordered(others[place.path].dict_is_ordered() == Some(true))
        }
        _ => field,
    })
}

/// Says of the copied columns, which have these `keys`, what their one input file says of them.
fn declare_copies(layout: &mut Layout, keys: &[&ColumnKey], own: Option<&OpenFile>, all: &Stored) {
    let unmarked = annotation::without_marks(&layout.schema);
    let footer = own.and_then(OpenFile::footer);
    let stored = footer.and_then(|footer| footer.stored.as_ref());
    let stored = stored.zip(own).map(|(stored, own)| {
        HashMap::<_, _>::from_iter(column_keys(&own.schema).into_iter().zip(stored.fields()))
    });
    let fields = layout.schema.fields().iter().enumerate();
    let fields = fields.map(|(index, field)| match (&layout.copied[index], &stored) {
        (None, _) => field.clone(),
        // Readers differ in what they make of a stored Arrow type, so it stays as it was written.
        (Some(_), Some(stored)) if !holds_objects(field) => {
            // A Delta table has the metadata of its columns in its log.
            let pairs = field.metadata().iter().filter(|(key, _)| !is_type_key(key));
            edit_metadata(Field::clone(stored[keys[index]]), |all| all.extend(pairs)).into()
        }
        (Some(_), None)
            if let Some(declared) = &all.columns[keys[index]].declared
                && !holds_objects(field) =>
        {
            retyped(unmarked.field(index), declared.clone())
        }
        (Some(_), _) => Arc::new(unmarked.field(index).clone()),
    });
    layout.schema.fields = fields.collect();
    let (Some(own), Some(footer)) = (own, footer) else {
        return;
    };
    let copies_all = layout.copied.iter().all(Option::is_some);
    let has_objects = layout.schema.fields().iter().any(|f| holds_objects(f));
    layout.stores_arrow_schema = stored.is_some() || !copies_all || has_objects;
    layout.keys = own.contents.keys.clone();

    // Each copied leaf of the input, with its position in the output.
    let (by_column, mut leaves, mut next) = (footer.leaves_by_column(), HashMap::new(), 0);
    for (index, field) in layout.schema.fields().iter().enumerate() {
        match layout.copied[index] {
            Some(_) => {
                leaves.extend(by_column[keys[index]].clone().zip(next..));
                next += by_column[keys[index]].len();
            }
            None => next += count_leaves(field),
        }
    }
    let groups = footer.metadata.row_groups();
    let mut chunks = groups
        .iter()
        .flat_map(|g| leaves.keys().map(|&l| g.column(l)));
    layout.has_page_index = chunks.all(|chunk| chunk.offset_index_range().is_some());
    let sorting = groups.first().and_then(|first| first.sorting_columns());
    let sorting = sorting.filter(|&s| groups.iter().all(|g| g.sorting_columns() == Some(s)));
    let sorting = sorting.into_iter().flatten().map_while(|column| {
        let leaf = leaves.get(&usize::try_from(column.column_idx).ok()?)?;
        Some(SortingColumn {
            column_idx: *leaf as i32,
            ..column.clone()
        })
    });
    layout.sorting = Some(Vec::from_iter(sorting)).filter(|sorting| !sorting.is_empty());
}
