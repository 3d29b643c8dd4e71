//! Every field of a schema, under a name that is the same whoever wrote the file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Metadata, Schema};

use super::annotation;
use crate::column::nested::{Matcher, children, map_children, rewrite_batch};
use crate::error::{Error, Result};

/// A column's name, and how many columns before it in the same file have that name.
pub(super) type ColumnKey = (String, usize);

pub(super) fn column_keys(schema: &Schema) -> Vec<ColumnKey> {
    let mut seen = HashMap::new();
    let keys = schema.fields().iter().map(|field| {
        let earlier = seen.entry(field.name()).and_modify(|n| *n += 1);
        (field.name().clone(), *earlier.or_insert(0))
    });
    keys.collect()
}

/// Where a field is in its schema.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// As in `a.b[].key`. Writers name list items and map entries differently, so those go unnamed.
    pub(super) path: &'a str,
    /// The position of the top-level column.
    pub(crate) column: usize,
    /// The position of the field's first leaf among all leaves, which are Parquet's columns.
    pub(super) leaf: usize,
}

/// Replaces each field, after those inside it.
pub(crate) fn map_fields(
    schema: &Schema,
    mut map: impl FnMut(Place<'_>, Field) -> Field,
) -> Schema {
    let mut leaves = 0;
    let columns = column_keys(schema).into_iter().zip(schema.fields());
    let fields = columns
        .enumerate()
        .map(|(column, ((name, earlier), field))| {
            let path = match earlier {
                0 => name,
                _ => format!("{name}#{}", earlier + 1),
            };
            map_field(&path, column, field, false, &mut leaves, &mut map)
        });
    Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone())
}

/// Shows each field, after those inside it.
pub(super) fn each_field(schema: &Schema, mut visit: impl FnMut(Place<'_>, &Field)) {
    map_fields(schema, |place, field| {
        visit(place, &field);
        field
    });
}

/// Each field by its path.
pub(super) fn fields_by_path(schema: &Schema) -> HashMap<String, Field> {
    let mut fields = HashMap::new();
    each_field(schema, |place, field| {
        fields.insert(place.path.to_owned(), field.clone());
    });
    fields
}

fn map_field(
    path: &str,
    column: usize,
    field: &Field,
    is_map_entry: bool,
    leaves: &mut usize,
    map: &mut dyn FnMut(Place<'_>, Field) -> Field,
) -> FieldRef {
    let (leaf, parent) = (*leaves, field.data_type());
    let mut entry_names = ["key", "value"].into_iter().filter(|_| is_map_entry);
    let data_type = map_children(parent, &mut |child| {
        let path = match parent {
            DataType::Struct(_) | DataType::Union(..) => {
                format!("{path}.{}", entry_names.next().unwrap_or(child.name()))
            }
            _ => format!("{path}[]"),
        };
        let is_map_entry = matches!(parent, DataType::Map(..));
        Ok(map_field(&path, column, child, is_map_entry, leaves, map))
    });
    let data_type = data_type.expect("the closure cannot fail");
    *leaves += usize::from(is_leaf(field));
    let place = Place { path, column, leaf };
    Arc::new(map(place, field.clone().with_data_type(data_type)))
}

/// Shows the values of each chosen field, and gives the batch without those that no row refers to.
pub(crate) fn visit_columns(
    batch: &RecordBatch,
    matches: Matcher,
    mut visit: impl FnMut(&[&str], &Field, &ArrayRef) -> Result<()>,
) -> Result<RecordBatch> {
    rewrite_batch(batch, matches, &mut |path, field, array| {
        visit(path, field, array).map(|()| (field.clone(), array.clone()))
    })
}

/// The [`Matcher`] for dictionaries.
pub(crate) fn is_dictionary(_path: &[&str], field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..))
}

pub(super) fn is_leaf(field: &Field) -> bool {
    children(field.data_type()).is_empty()
}

pub(super) fn count_leaves(field: &Field) -> usize {
    let inside = children(field.data_type()).into_iter();
    inside
        .map(|child| count_leaves(child))
        .sum::<usize>()
        .max(1)
}

/// Whether `field`, or any field inside it, passes `test`.
pub(crate) fn any_field(field: &Field, test: &dyn Fn(&Field) -> bool) -> bool {
    let mut inside = children(field.data_type()).into_iter();
    test(field) || inside.any(|child| any_field(child, test))
}

/// Whether a key of field metadata is part of the field's type.
pub(super) fn is_type_key(key: &str) -> bool {
    [
        EXTENSION_TYPE_NAME_KEY,
        EXTENSION_TYPE_METADATA_KEY,
        annotation::KEY,
    ]
    .contains(&key)
}

/// `field` with its metadata changed.
pub(crate) fn edit_metadata(mut field: Field, edit: impl FnOnce(&mut Metadata)) -> Field {
    edit(field.metadata_mut());
    field
}

const UNREADABLE: &str = "arrow_pickle.unreadable";

/// Stands for a field that cannot be read. Only a job that needs its column fails, with `reason`.
pub(super) fn unreadable(field: Field, reason: &str) -> Field {
    edit_metadata(field, |metadata| {
        metadata.insert(EXTENSION_TYPE_NAME_KEY, UNREADABLE);
        metadata.insert(EXTENSION_TYPE_METADATA_KEY, reason);
    })
}

pub(super) fn is_unreadable(field: &Field) -> bool {
    field.extension_type_name() == Some(UNREADABLE)
}

/// Fails if `field` or a field inside it is [`unreadable`].
pub(super) fn check_readable(field: &Field) -> Result<()> {
    let checked = match field.extension_type_metadata() {
        Some(reason) if is_unreadable(field) => Err(Error::unsupported(format_args!(
            "{reason}; the other columns can be read without it (--columns)"
        ))),
        _ => (children(field.data_type()).into_iter()).try_for_each(|child| check_readable(child)),
    };
    checked.map_err(|error| error.in_column(field.name()))
}
