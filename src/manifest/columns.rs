//! Finds the bytes of the arrays in the columns of IPC files.
//!
//! A file is mapped and decoded without copying, so the address of an array's bytes gives their
//! offset in the file, whatever the column's layout. The pages of large arrays are never touched.

use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::grid::{Entry, Table, chunk_count};
use super::group::{ManifestGroup, array_name};
use super::options::{ManifestOptions, OnBadCell};
use super::placement::{Placement, reference_to};
use crate::checkpoint::Contents;
use crate::column::nested::find_fields;
use crate::column::tensor_type::fixed_shape_field;
use crate::column::{PickledObjectArray, PickledObjectType, TensorArray};
use crate::error::{Error, Result};
use crate::io::{Dataset, DatasetFile, Format, OpenFile, ReadOptions};
use crate::pickle::{Decoder, Value};
use crate::python::View;
use crate::tensor::Tensor;

/// How much of a file is passed before its pages are given back.
const RELEASE_BYTES: usize = 4 << 20;

const REWRITE: &str = "write an uncompressed IPC file with `arrow-pickle convert PATH OUT.arrow`";

/// An array for each chosen column of the dataset at `path`, with a chunk for each row.
pub(super) fn index(
    path: &Path,
    options: &ManifestOptions,
    on_bad: OnBadCell<'_>,
) -> Result<ManifestGroup> {
    let read_options = ReadOptions::new().with_pickled(&options.pickled);
    let dataset = Dataset::open(path, &read_options)?;
    chunk_count(&[dataset.num_rows().try_into().unwrap_or(usize::MAX)])?;
    let mut indexer = Indexer {
        columns: choose(&dataset.schema(), options)?,
        decoder: Decoder::new().with_limits(options.policy.limits()),
        options,
        on_bad,
    };
    let mut earlier_rows = 0;
    for file in dataset.files() {
        indexer
            .file(file, &read_options)
            .map_err(|error| error.in_file(file.path()))?;
        earlier_rows += file.num_rows() as usize;
        // A file that lacks a column has nulls for it.
        for column in indexer.columns.iter_mut().filter(|column| !column.ignored) {
            column.table.entries.resize(earlier_rows, Entry::MISSING);
        }
    }
    let mut group = ManifestGroup::new();
    for column in indexer.columns {
        let name = array_name(&column.name);
        let array = match column.placement {
            Some(placement) => placement.array(&name, Some("row"), column.table),
            None if options.columns.is_none() => continue,
            None => Err(Error::mismatch("no row holds an array")),
        };
        array
            .and_then(|array| group.add(name, array))
            .map_err(|error| error.in_column(&column.name))?;
    }
    if group.is_empty() {
        return Err(Error::mismatch(
            "no column holds numpy arrays or torch tensors. For arrays inside dicts or \
             instances, `arrow-pickle unpack PATH OUT.arrow` first",
        ));
    }
    Ok(group)
}

/// A column that may hold arrays, and what has been found in it.
#[derive(Default)]
struct Column {
    /// The top-level field, then fields of structs.
    path: Vec<String>,
    name: String,
    /// How the first array is stored. Every other must be stored alike.
    placement: Option<Placement>,
    table: Table,
    /// Set if the column was not asked for and starts with something other than an array.
    ignored: bool,
    /// The entry for the start of the current file.
    start: Entry,
    /// Where the pages of that file begin that have not been given back.
    resident: usize,
}

fn may_hold_arrays(field: &Field) -> bool {
    PickledObjectType::tags(field) || TensorArray::supports(field) || as_vectors(field).is_some()
}

/// The tensor field that a field of equally long lists of numbers amounts to.
fn as_vectors(field: &Field) -> Option<Field> {
    match field.data_type() {
        DataType::FixedSizeList(item, len) if item.data_type().is_numeric() => {
            let (element, len) = (item.data_type().clone(), usize::try_from(*len).ok()?);
            fixed_shape_field(field.name(), element, &[len]).ok()
        }
        _ => None,
    }
}

/// The fields that are not mere structs, at any depth within those, each with its path.
fn leaves(schema: &Schema) -> Vec<(Vec<String>, FieldRef)> {
    find_fields(schema, &|_, field| {
        may_hold_arrays(field) || !matches!(field.data_type(), DataType::Struct(_))
    })
}

fn choose(schema: &Schema, options: &ManifestOptions) -> Result<Vec<Column>> {
    let found = leaves(schema)
        .into_iter()
        .filter(|(_, f)| may_hold_arrays(f));
    let mut found = Vec::from_iter(found.map(|(path, _)| Column {
        name: path.join("."),
        path,
        ..Column::default()
    }));
    let Some(names) = &options.columns else {
        return Ok(found);
    };
    let known = Vec::from_iter(found.iter().map(|column| column.name.clone()));
    let take = |name: &String| match found.iter().position(|column| column.name == *name) {
        Some(at) => Ok(found.remove(at)),
        None => Err(Error::invalid_argument(format_args!(
            "no object or tensor column {name:?}; those columns are {known:?}"
        ))),
    };
    names.iter().map(take).collect()
}

/// The array at `path`, and the rows in which a struct above it is null.
fn array_at<'a>(
    batch: &'a RecordBatch,
    path: &[String],
) -> Option<(&'a ArrayRef, Option<NullBuffer>)> {
    let (first, rest) = path.split_first()?;
    let top = (batch.column_by_name(first)?, None);
    rest.iter().try_fold(top, |(array, nulls), name| {
        let nulls = NullBuffer::union(nulls.as_ref(), array.nulls());
        Some((array.as_struct_opt()?.column_by_name(name)?, nulls))
    })
}

struct Indexer<'a> {
    columns: Vec<Column>,
    decoder: Decoder,
    options: &'a ManifestOptions,
    on_bad: OnBadCell<'a>,
}

impl Indexer<'_> {
    fn file(&mut self, file: &DatasetFile, read_options: &ReadOptions) -> Result<()> {
        if file.num_rows() == 0 {
            return Ok(());
        }
        let unreachable = |why| {
            let message = format_args!("{why}, so its arrays are no ranges of bytes; {REWRITE}");
            Error::unsupported(message)
        };
        if file.format() == Format::Parquet {
            return Err(unreachable("Parquet encodes its values"));
        }
        if file.format() == Format::PickleFile {
            return Err(unreachable(
                "the rows of a pickle file are made as it is read",
            ));
        }
        let (reference, size) = reference_to(file.path())?;
        let contents = Contents::map(file.path())?;
        let bytes = Buffer::from(bytes::Bytes::from_owner(contents.clone()));
        let open = OpenFile::in_place(bytes, read_options)?
            .ok_or_else(|| unreachable("the IPC file is compressed"))?;
        let (fields, mut wanted, mut tops) = (leaves(&open.schema), Vec::new(), Vec::new());
        for (index, column) in self.columns.iter_mut().enumerate() {
            let field = fields.iter().find(|(path, _)| *path == column.path);
            if let Some((path, field)) = field.filter(|_| !column.ignored) {
                (column.start, column.resident) = (column.table.add_file(&reference, size), 0);
                tops.push(open.schema.index_of(&path[0])?);
                wanted.push((index, field));
            }
        }
        tops.sort_unstable();
        tops.dedup();
        let mut first_row = 0;
        for batch in open.stored_batches(tops)? {
            let batch = batch?;
            if first_row + batch.num_rows() as u64 > file.num_rows() {
                return Err(Error::malformed("the file changed while it was being read"));
            }
            let locate = |error: Error| error.after_rows(first_row).in_file(file.path());
            for (index, field) in &wanted {
                self.batch(*index, field, &batch, &contents, locate)?;
            }
            first_row += batch.num_rows() as u64;
        }
        Ok(())
    }

    fn batch(
        &mut self,
        index: usize,
        field: &Field,
        batch: &RecordBatch,
        mapped: &Contents,
        locate: impl Fn(Error) -> Error,
    ) -> Result<()> {
        let column = &mut self.columns[index];
        let (array, parent_nulls) = array_at(batch, &column.path).ok_or_else(|| {
            let message = format_args!("the struct around the column is encoded; {REWRITE}");
            Error::unsupported(message).in_column(&column.name)
        })?;
        let in_column = |error: Error| error.in_column(&column.name);
        let (mut objects, mut tensors) = (None, None);
        let has_values = array.logical_null_count() < array.len();
        if has_values && PickledObjectType::tags(field) {
            objects = Some(PickledObjectArray::try_from_storage(array).map_err(in_column)?);
        } else if has_values {
            let vectors = as_vectors(field).filter(|_| !TensorArray::supports(field));
            let field = vectors.as_ref().unwrap_or(field);
            tensors = Some(TensorArray::try_new(field, array).map_err(in_column)?);
        }
        for row in 0..batch.num_rows() {
            let (options, decoder) = (self.options, &mut self.decoder);
            let entry = match (&objects, &tensors) {
                _ if column.ignored => break,
                _ if parent_nulls.as_ref().is_some_and(|n| n.is_null(row)) => Ok(Entry::MISSING),
                (Some(objects), _) if let Some(pickle) = objects.value(row).as_bytes() => {
                    (decoder.decode(pickle)).and_then(|g| column.pickled(g.root(), mapped, options))
                }
                (_, Some(tensors)) if !tensors.is_null(row) => (tensors.value(row))
                    .and_then(|tensor| column.tensor(&tensor, mapped, options, NOT_NUMPY)),
                _ => Ok(Entry::MISSING),
            };
            let entry = entry.or_else(|error| {
                let error = locate(error.at_row(row).in_column(&column.name));
                (self.on_bad)(error).map(|()| Entry::MISSING)
            })?;
            column.table.entries.push(entry);
            // The file must not count as memory. Touching a page maps its neighbours too, even
            // those that were just given back.
            let offset = entry.offset as usize;
            if offset >= column.resident + RELEASE_BYTES {
                mapped.release_range(column.resident.saturating_sub(RELEASE_BYTES)..offset);
                column.resident = offset;
            }
        }
        Ok(())
    }
}

const OLD_PROTOCOL: &str = "pickle protocols 0 to 2 store an array's bytes as text, and a \
    dictionary in several parts has no one place; pickle with protocol 3 or later into a plain column";
const NOT_NUMPY: &str = "Arrow does not store these elements as numpy does; \
    cast them to numbers, pickle the arrays, or choose other columns (--column)";

impl Column {
    fn pickled(
        &mut self,
        value: Value<'_>,
        mapped: &Contents,
        options: &ManifestOptions,
    ) -> Result<Entry> {
        let view = value.view();
        let tensor = match &view {
            View::None | View::Missing(_) => return Ok(Entry::MISSING),
            View::Scalar(tensor) => tensor,
            View::Array(array) if array.mask().is_some() => {
                let message = "a masked array would lose its mask; save array.filled(value)";
                return Err(Error::unsupported(message));
            }
            View::Array(array) => array.tensor().ok_or_else(|| {
                Error::unsupported(format_args!(
                    "elements of {} are pickled one by one, so they are no range of bytes; \
                     cast the array to a dtype of fixed width",
                    array.dtype()
                ))
            })?,
            _ if self.placement.is_none() && options.columns.is_none() => {
                (self.ignored, self.table) = (true, Table::default());
                return Ok(Entry::MISSING);
            }
            _ => {
                let message = format_args!("expected an array or a tensor, found {value:.60}");
                return Err(Error::mismatch(message));
            }
        };
        self.tensor(tensor, mapped, options, OLD_PROTOCOL)
    }

    /// `if_copied` says why the tensor's bytes may lie outside the file.
    fn tensor(
        &mut self,
        tensor: &Tensor<'_>,
        mapped: &Contents,
        options: &ManifestOptions,
        if_copied: &str,
    ) -> Result<Entry> {
        let placement = Placement::of(tensor, options.stored_order)?;
        let entry = match tensor.data()[tensor.span()].first() {
            Some(first) => {
                let offset = mapped.as_ref().element_offset(first);
                self.start
                    .at(offset.ok_or_else(|| Error::unsupported(if_copied))? as u64)
            }
            None => Entry::MISSING,
        };
        match &self.placement {
            Some(first) => placement.check_like(first)?,
            None => self.placement = Some(placement),
        }
        Ok(entry)
    }
}
