//! Finding and rewriting fields at any nesting.
//!
//! A *path* is the names from a top-level column down to a field, as in `["s", "items", "item"]`.
//! Dictionaries and run-end encodings add nothing to a path, and a rewrite expands those that
//! enclose a match, so that its closure sees one value for each use.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BooleanArray, FixedSizeListArray, GenericListArray, GenericListViewArray,
    MapArray, OffsetSizeTrait, RecordBatch, RecordBatchOptions, StructArray, UInt64Array,
    UnionArray, downcast_run_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::{nullif::nullif, take::take};

use super::PickledObjectType;
use super::size::span;
use crate::error::{Error, Result};

/// Chooses fields by path and by field. Nothing inside a chosen field is looked at. An encoded
/// field that is not chosen is offered again as it would be once expanded.
pub(crate) type Matcher<'a> = &'a dyn Fn(&[&str], &Field) -> bool;

/// Gives the field that replaces a chosen one.
pub(crate) type FieldRewrite<'a> = &'a mut dyn FnMut(&[&str], &FieldRef) -> Result<FieldRef>;

/// Gives the field and the array, of the same length, that replace chosen ones.
pub(crate) type ArrayRewrite<'a> =
    &'a mut dyn FnMut(&[&str], &FieldRef, &ArrayRef) -> Result<(FieldRef, ArrayRef)>;

/// The path of each object column of `schema`, at any nesting, in schema order.
///
/// A path is the field names from the top-level column down.
///
/// ```
/// use arrow_pickle::{PickledObjectType, object_columns};
/// use arrow_schema::{Field, Schema};
///
/// let schema = Schema::new(vec![
///     PickledObjectType::field("obj"),
///     Field::new_list("history", PickledObjectType::field("item"), true),
/// ]);
/// assert_eq!(object_columns(&schema), [vec!["obj"], vec!["history", "item"]]);
/// ```
pub fn object_columns(schema: &Schema) -> Vec<Vec<String>> {
    find_fields(schema, &is_object)
        .into_iter()
        .map(|(path, _)| path)
        .collect()
}

/// The [`Matcher`] for object columns.
pub(crate) fn is_object(_path: &[&str], field: &Field) -> bool {
    PickledObjectType::tags(field)
}

/// Whether `field` is an object column, or has one inside at any depth.
pub fn holds_objects(field: &Field) -> bool {
    holds_match(field, &is_object)
}

/// `field`, with each object column in it, at any depth, replaced by what `map` makes of it.
///
/// # Errors
///
/// If an object column is inside a type that cannot hold one, such as a union.
pub fn map_object_fields(field: &FieldRef, map: impl Fn(&Field) -> Field) -> Result<FieldRef> {
    rewrite_field(field, &is_object, &mut |_, field| Ok(map(field).into()))
}

/// `batch`, with the binary columns that `pickled` names tagged as object columns. The names of
/// nested fields are joined by dots.
///
/// # Errors
///
/// If there is no such column, or it is not binary.
pub fn tag_objects(batch: &RecordBatch, pickled: &[String]) -> Result<RecordBatch> {
    let is_named = |path: &[&str], _: &Field| pickled.contains(&path.join("."));
    let found = find_fields(batch.schema_ref(), &is_named);
    let is_found = |name: &&String| found.iter().any(|(path, _)| path.join(".") == **name);
    if let Some(name) = pickled.iter().find(|name| !is_found(name)) {
        let message = format_args!("no column {name:?} to treat as pickled");
        return Err(Error::invalid_argument(message));
    }
    rewrite_batch(batch, &is_named, &mut |_, field, array| {
        object_column(field, array)
    })
}

/// Whether `matches` chooses the top-level `field`, or a field inside it.
pub(crate) fn holds_match(field: &Field, matches: Matcher) -> bool {
    holds_match_under(&[], field, matches)
}

/// The key under which an object column that comes from Daft has the metadata of Daft's type.
pub(crate) const DAFT_KEY: &str = "arrow_pickle.daft";

/// `field` as its storage type. Metadata that is not about the extension type stays.
pub(crate) fn without_extension(mut field: Field) -> Field {
    field.metadata_mut().remove(EXTENSION_TYPE_NAME_KEY);
    field.metadata_mut().remove(EXTENSION_TYPE_METADATA_KEY);
    field.metadata_mut().remove(DAFT_KEY);
    field
}

/// The key of the field metadata that holds the plan by which a column was unpacked.
pub const PLAN_KEY: &str = "arrow_pickle.plan";

/// `output`, with the metadata of `input` that is not about its old type.
pub(crate) fn with_metadata_of(input: &Field, output: Field) -> Field {
    let mut metadata = without_extension(input.clone()).metadata().clone();
    metadata.remove(PLAN_KEY);
    for (key, value) in output.metadata() {
        metadata.insert(key, value);
    }
    output.with_metadata(metadata)
}

/// Each chosen field with its path, in the order in which a rewrite meets them.
pub(crate) fn find_fields(schema: &Schema, matches: Matcher) -> Vec<(Vec<String>, FieldRef)> {
    let mut found = Vec::new();
    let mut note = |path: &[&str], field: &FieldRef| {
        found.push((path.iter().map(|&s| s.to_owned()).collect(), field.clone()));
        Ok(field.clone())
    };
    rewrite_schema(schema, matches, &mut note).expect("only the closure can fail");
    found
}

/// The schema of what [`rewrite_batch`] gives, if the two closures agree.
pub(crate) fn rewrite_schema(
    schema: &Schema,
    matches: Matcher,
    rewrite: FieldRewrite,
) -> Result<Schema> {
    let fields = schema.fields().iter();
    let fields = fields.map(|field| rewrite_field(field, matches, rewrite));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    Ok(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// The field that [`rewrite_column`] gives, if the two closures agree.
pub(crate) fn rewrite_field(
    field: &FieldRef,
    matches: Matcher,
    rewrite: FieldRewrite,
) -> Result<FieldRef> {
    rewrite_field_under(&[], field, matches, rewrite)
}

/// Applies [`rewrite_column`] to each column.
pub(crate) fn rewrite_batch(
    batch: &RecordBatch,
    matches: Matcher,
    rewrite: ArrayRewrite,
) -> Result<RecordBatch> {
    let schema = batch.schema_ref();
    let columns = schema.fields().iter().zip(batch.columns());
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .map(|(field, array)| rewrite_column(field, array, matches, rewrite))
        .collect::<Result<_>>()?;
    let schema = Schema::new_with_metadata(fields, schema.metadata().clone());
    batch_of(Arc::new(schema), arrays, batch.num_rows())
}

/// A batch that keeps its row count even if it has no columns.
pub(crate) fn batch_of(
    schema: Arc<Schema>,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
    Ok(batch)
}

/// Replaces each chosen field of a column, and its values, with what `rewrite` gives.
///
/// `rewrite` is called once for each chosen field, in schema order, and sees only the values that
/// rows refer to: those outside a slice or in a null list are left out, and those under a null
/// struct are null. Its error should bear the index in the array it got, and no column name; it
/// comes back with the dotted path and the top-level row.
pub(crate) fn rewrite_column(
    field: &FieldRef,
    array: &ArrayRef,
    matches: Matcher,
    rewrite: ArrayRewrite,
) -> Result<(FieldRef, ArrayRef)> {
    let rewrite: RowAwareRewrite = &mut |path, field, array, row_of| {
        rewrite(path, field, array).map_err(|error| match error.row() {
            Some(index) => error.at_row(row_of(index as usize)),
            None => error,
        })
    };
    Rewriter { matches, rewrite }.column(TOP_LEVEL, field, array)
}

/// The row of `batch` that holds value `index` of the field with the dotted path `column`.
///
/// `index` counts in the array that [`rewrite_batch`] passes on for that field. The result is `None`
/// if there is no such value.
pub(crate) fn top_level_row(batch: &RecordBatch, column: &str, index: usize) -> Option<usize> {
    let mut row = None;
    let mut rewriter = Rewriter {
        matches: &|path, _| path.join(".") == column,
        rewrite: &mut |_, field, array, row_of| {
            if row.is_none() && index < array.len() {
                row = Some(row_of(index));
            }
            Ok((field.clone(), array.clone()))
        },
    };
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        rewriter.column(TOP_LEVEL, field, array).ok()?;
    }
    row
}

/// Gives every object field of `schema` the form that Ray needs: `LargeBinary`, empty metadata.
pub(crate) fn normalize_schema(schema: &Schema) -> Result<Schema> {
    rewrite_schema(schema, &is_object, &mut |_, field| object_field(field))
}

/// Stores the object columns of `batch` as [`normalize_schema`] says.
pub(crate) fn normalize_batch(batch: &RecordBatch) -> Result<RecordBatch> {
    rewrite_batch(batch, &is_object, &mut |_, field, array| {
        object_column(field, array)
    })
}

/// Whether values of this type are byte strings, in whatever layout.
pub(crate) fn is_binary(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => true,
        Dictionary(_, values) => is_binary(values),
        RunEndEncoded(_, values) => is_binary(values.data_type()),
        _ => false,
    }
}

/// A field of any binary layout as a tagged `LargeBinary` field.
pub(crate) fn object_field(field: &Field) -> Result<FieldRef> {
    let found = field.data_type();
    if !is_binary(found) && !found.is_null() {
        let message = format_args!("pickles are stored as binary, found {found}");
        return Err(Error::mismatch(message));
    }
    let nullable = field.is_nullable() || found.is_null();
    let plain = Field::new(field.name(), DataType::LargeBinary, nullable);
    let plain = plain.with_metadata(field.metadata().clone());
    Ok(Arc::new(plain.with_extension_type(PickledObjectType)))
}

/// A column of any binary layout as a tagged `LargeBinary` column.
pub(crate) fn object_column(field: &Field, array: &ArrayRef) -> Result<(FieldRef, ArrayRef)> {
    let field = object_field(field)?;
    let array = arrow_cast::cast(&expand(array)?, &DataType::LargeBinary)?;
    Ok((field, array))
}

/// The fields directly inside a type, looking through dictionaries.
pub(crate) fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => vec![item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        Dictionary(_, values) => children(values),
        _ => Vec::new(),
    }
}

/// The same type with each of its [`children`] replaced.
pub(crate) fn map_children(
    data_type: &DataType,
    map: &mut dyn FnMut(&FieldRef) -> Result<FieldRef>,
) -> Result<DataType> {
    use DataType::*;
    Ok(match data_type {
        List(item) => List(map(item)?),
        LargeList(item) => LargeList(map(item)?),
        ListView(item) => ListView(map(item)?),
        LargeListView(item) => LargeListView(map(item)?),
        FixedSizeList(item, size) => FixedSizeList(map(item)?, *size),
        Map(entries, sorted) => Map(map(entries)?, *sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(ends.clone(), map(values)?),
        Struct(fields) => Struct(fields.iter().map(map).collect::<Result<_>>()?),
        Union(fields, mode) => {
            let fields = fields.iter().map(|(id, field)| Ok((id, map(field)?)));
            Union(fields.collect::<Result<_>>()?, *mode)
        }
        Dictionary(keys, values) => Dictionary(keys.clone(), Box::new(map_children(values, map)?)),
        other => other.clone(),
    })
}

/// `field` with another type.
pub(crate) fn retyped(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}

/// What a dictionary or run-end field becomes when it is expanded.
fn expanded_field(field: &Field) -> Option<FieldRef> {
    let (data_type, inner) = match field.data_type() {
        DataType::Dictionary(_, values) => (values.as_ref(), None),
        DataType::RunEndEncoded(_, values) => (values.data_type(), Some(values)),
        _ => return None,
    };
    let mut metadata = field.metadata().clone();
    for (key, value) in inner.iter().flat_map(|values| values.metadata()) {
        metadata.insert(key, value);
    }
    // Nulls among the values are not nulls of the encoded array, but they are of the expanded one.
    let plain = Field::new(field.name(), data_type.clone(), true);
    Some(Arc::new(plain.with_metadata(metadata)))
}

/// Undoes one dictionary or run-end encoding. Other arrays are returned as they are.
pub(crate) fn expand(array: &ArrayRef) -> Result<ArrayRef> {
    if let Some(dictionary) = array.as_any_dictionary_opt() {
        return Ok(take(dictionary.values(), dictionary.keys(), None)?);
    }
    downcast_run_array! {
        array => {
            let runs = (0..array.len()).map(|row| array.get_physical_index(row) as u64);
            Ok(take(array.values(), &UInt64Array::from_iter_values(runs), None)?)
        },
        _ => Ok(array.clone()),
    }
}

fn path_to<'a>(parent: &[&'a str], field: &'a Field) -> Vec<&'a str> {
    [parent, &[field.name()]].concat()
}

fn holds_match_under(parent: &[&str], field: &Field, matches: Matcher) -> bool {
    let path = path_to(parent, field);
    matches(&path, field)
        || match expanded_field(field) {
            Some(plain) => holds_match_under(parent, &plain, matches),
            None => children(field.data_type())
                .iter()
                .any(|child| holds_match_under(&path, child, matches)),
        }
}

fn rewrite_field_under(
    parent: &[&str],
    field: &FieldRef,
    matches: Matcher,
    rewrite: FieldRewrite,
) -> Result<FieldRef> {
    let path = path_to(parent, field);
    let rewritten = if matches(&path, field) {
        rewrite(&path, field)
    } else if !holds_match_under(parent, field, matches) {
        return Ok(field.clone());
    } else if let Some(plain) = expanded_field(field) {
        return rewrite_field_under(parent, &plain, matches, rewrite);
    } else {
        let mut child = |child: &FieldRef| rewrite_field_under(&path, child, matches, rewrite);
        map_children(field.data_type(), &mut child).map(|data_type| retyped(field, data_type))
    };
    rewritten.map_err(|error| error.in_column(field.name()))
}

/// Gives the top-level row of an index in a nested array.
type RowOf<'a> = &'a dyn Fn(usize) -> usize;

/// An [`ArrayRewrite`] that is also told which rows its values belong to.
type RowAwareRewrite<'a> =
    &'a mut dyn FnMut(&[&str], &FieldRef, &ArrayRef, RowOf) -> Result<(FieldRef, ArrayRef)>;

/// Rebuilds the containers around the chosen fields of a column.
struct Rewriter<'m, 'r> {
    matches: Matcher<'m>,
    rewrite: RowAwareRewrite<'r>,
}

/// Where an array is within its top-level column.
#[derive(Clone, Copy)]
struct Scope<'a> {
    /// The path of the field that encloses the array.
    path: &'a [&'a str],
    /// Null where no row refers to the value, or an enclosing value is null.
    live: Option<&'a NullBuffer>,
    row_of: RowOf<'a>,
}

const TOP_LEVEL: Scope = Scope {
    path: &[],
    live: None,
    row_of: &|row| row,
};

impl Rewriter<'_, '_> {
    fn column(
        &mut self,
        at: Scope,
        field: &FieldRef,
        array: &ArrayRef,
    ) -> Result<(FieldRef, ArrayRef)> {
        let path = &path_to(at.path, field);
        let rewritten = if (self.matches)(path, field) {
            masked(array, at.live).and_then(|array| (self.rewrite)(path, field, &array, at.row_of))
        } else if !holds_match_under(at.path, field, self.matches) {
            return Ok((field.clone(), array.clone()));
        } else if let Some(plain) = expanded_field(field) {
            return self.column(at, &plain, &expand(array)?);
        } else {
            let live = NullBuffer::union(at.live, array.nulls());
            let live = live.as_ref();
            self.container(Scope { path, live, ..at }, array)
                .map(|array| (retyped(field, array.data_type().clone()), array))
        };
        rewritten.map_err(|error| error.in_column(field.name()))
    }

    fn container(&mut self, at: Scope, array: &ArrayRef) -> Result<ArrayRef> {
        let nulls = at.live.cloned();
        Ok(match array.data_type() {
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let (fields, columns): (Vec<_>, Vec<_>) = columns
                    .map(|(field, column)| self.column(at, field, column))
                    .collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(fields.into(), columns, nulls)?)
            }
            DataType::List(item) | DataType::ListView(item) => self.list::<i32>(at, item, array)?,
            DataType::LargeList(item) | DataType::LargeListView(item) => {
                self.list::<i64>(at, item, array)?
            }
            DataType::Map(item, sorted) => {
                let map = array.as_map();
                let entries: ArrayRef = Arc::new(map.entries().clone());
                let ranges = (0..map.len()).map(|row| span(map.value_offsets(), row..row + 1));
                let (item, offsets, entries) = self.items(at, item, &entries, ranges)?;
                let entries = entries.as_struct().clone();
                Arc::new(MapArray::try_new(item, offsets, entries, nulls, *sorted)?)
            }
            DataType::FixedSizeList(item, size) => {
                let (values, width) = (array.as_fixed_size_list().values(), *size as usize);
                let live = at.live.map(|live| live.expand(width));
                let (live, row_of) = (live.as_ref(), &|index| (at.row_of)(index / width.max(1)));
                let (item, values) = self.column(Scope { live, row_of, ..at }, item, values)?;
                let rows = array.len();
                Arc::new(FixedSizeListArray::try_new_with_length(
                    item, *size, values, nulls, rows,
                )?)
            }
            _ => self.union(at, array.as_union())?,
        })
    }

    /// Rewrites a list or a list view.
    fn list<O: OffsetSizeTrait>(
        &mut self,
        at: Scope,
        item: &FieldRef,
        array: &ArrayRef,
    ) -> Result<ArrayRef> {
        let view = array.as_list_view_opt::<O>();
        let (item, offsets, values) = if let Some(view) = view {
            let ranges = view.offsets().iter().zip(view.sizes());
            let ranges =
                ranges.map(|(start, size)| start.as_usize()..start.as_usize() + size.as_usize());
            self.items(at, item, view.values(), ranges)?
        } else {
            let list = array.as_list::<O>();
            let ranges = (0..list.len()).map(|row| span(list.value_offsets(), row..row + 1));
            self.items(at, item, list.values(), ranges)?
        };
        let list = GenericListArray::<O>::try_new(item, offsets, values, at.live.cloned())?;
        Ok(match view {
            Some(_) => Arc::new(GenericListViewArray::from(list)),
            None => Arc::new(list),
        })
    }

    /// Rewrites the items of the live lists, laid end to end.
    fn items<O: OffsetSizeTrait>(
        &mut self,
        at: Scope,
        item: &FieldRef,
        values: &ArrayRef,
        ranges: impl Iterator<Item = Range<usize>>,
    ) -> Result<(FieldRef, OffsetBuffer<O>, ArrayRef)> {
        let (mut offsets, mut total) = (vec![O::zero()], 0);
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (row, range) in ranges.enumerate() {
            if !range.is_empty() && at.live.is_none_or(|live| live.is_valid(row)) {
                total += range.len();
                match runs.last_mut() {
                    Some(run) if run.end == range.start => run.end = range.end,
                    _ => runs.push(range),
                }
            }
            let too_many = || Error::unsupported("too many items for 32-bit list offsets");
            offsets.push(O::from_usize(total).ok_or_else(too_many)?);
        }
        let values = match runs.as_slice() {
            [] => values.slice(0, 0),
            [run] => values.slice(run.start, run.len()),
            _ => {
                let indices = runs.into_iter().flatten().map(|index| index as u64);
                take(values, &UInt64Array::from_iter_values(indices), None)?
            }
        };
        let list_of = |index| offsets[1..].partition_point(|end| end.as_usize() <= index);
        let (live, row_of) = (None, &|index| (at.row_of)(list_of(index)));
        let (item, values) = self.column(Scope { live, row_of, ..at }, item, &values)?;
        Ok((item, OffsetBuffer::new(offsets.into()), values))
    }

    fn union(&mut self, at: Scope, union: &UnionArray) -> Result<ArrayRef> {
        let (mut fields, mut members) = (Vec::new(), Vec::new());
        for (id, field) in union.fields().iter() {
            let member = union.child(id);
            let mut rows = vec![None; member.len()];
            for row in (0..union.len()).rev() {
                if union.type_id(row) == id && at.live.is_none_or(|live| live.is_valid(row)) {
                    rows[union.value_offset(row)] = Some(row);
                }
            }
            let used = NullBuffer::from_iter(rows.iter().map(Option::is_some));
            let row_of =
                &|index: usize| (at.row_of)(rows.get(index).copied().flatten().unwrap_or(index));
            let live = Some(&used);
            let (field, member) = self.column(Scope { live, row_of, ..at }, field, member)?;
            fields.push((id, field));
            members.push(member);
        }
        let (ids, offsets) = (union.type_ids().clone(), union.offsets().cloned());
        let union = UnionArray::try_new(fields.into_iter().collect(), ids, offsets, members)?;
        Ok(Arc::new(union))
    }
}

/// Makes `array` null wherever `live` is null.
fn masked(array: &ArrayRef, live: Option<&NullBuffer>) -> Result<ArrayRef> {
    let Some(live) = live.filter(|live| live.null_count() > 0) else {
        return Ok(array.clone());
    };
    Ok(match array.data_type() {
        DataType::Null => array.clone(),
        // These have no validity bitmap of their own.
        DataType::RunEndEncoded(..) | DataType::Union(..) => {
            let rows = (0..array.len() as u64).collect();
            take(array, &UInt64Array::new(rows, Some(live.clone())), None)?
        }
        _ => nullif(array, &BooleanArray::new(!live.inner(), None))?,
    })
}

#[cfg(test)]
mod tests {
    use arrow_array::{LargeBinaryArray, ListArray};

    use super::*;

    /// `[a b] null[c] [d e] [f]` inside a struct whose last row is null, without the first row.
    fn column() -> (FieldRef, ArrayRef) {
        let cells = Arc::new(LargeBinaryArray::from_iter_values(b"abcdef".chunks(1)));
        let item = Arc::new(PickledObjectType::field("item"));
        let offsets = OffsetBuffer::from_lengths([2, 1, 2, 1]);
        let list = ListArray::new(
            item,
            offsets,
            cells,
            Some(vec![true, false, true, true].into()),
        );
        let fields = vec![Field::new("l", list.data_type().clone(), true)];
        let nulls = Some(vec![true, true, true, false].into());
        let record = StructArray::new(fields.into(), vec![Arc::new(list)], nulls).slice(1, 3);
        let field = Field::new("s", record.data_type().clone(), true);
        (Arc::new(field), Arc::new(record))
    }

    #[test]
    fn passes_on_only_the_values_that_rows_refer_to() {
        let (field, array) = column();
        let mut seen = Vec::new();
        let rewritten = rewrite_column(&field, &array, &is_object, &mut |path, field, cells| {
            assert_eq!(path, ["s", "l", "item"]);
            seen.extend_from_slice(
                cells
                    .as_binary::<i64>()
                    .iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .concat()
                    .as_slice(),
            );
            Ok((field.clone(), cells.clone()))
        });
        assert_eq!(seen, b"de");
        assert_eq!(rewritten.unwrap(), (field, array));
    }

    #[test]
    fn finds_the_row_of_a_nested_value() {
        let (_, array) = column();
        let batch = RecordBatch::try_from_iter([("s", array)]).unwrap();
        let rows = [0, 1, 2].map(|index| top_level_row(&batch, "s.l.item", index));
        assert_eq!(rows, [Some(1), Some(1), None]);
        assert_eq!(top_level_row(&batch, "other", 0), None);
    }

    #[test]
    fn errors_name_the_path_and_the_top_level_row() {
        let (field, array) = column();
        let error = rewrite_column(&field, &array, &is_object, &mut |_, _, _| {
            Err(Error::malformed("bad").at_row(0))
        });
        assert_eq!(
            error.unwrap_err().to_string(),
            r#"column "s.l.item", row 1: bad"#
        );
    }
}
