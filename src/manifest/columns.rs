//! Finds the bytes of the arrays in the columns of IPC files.
//!
//! A file is mapped and decoded without copying, so the address of an array's bytes gives their
//! offset in the file, whatever the column's layout. The pages of large arrays are never touched.

use std::cell::Cell;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::grid::{Entry, Table, chunk_count};
use super::group::{ManifestGroup, array_name};
use super::options::{ManifestOptions, OnBadCell};
use super::placement::{Placement, reference_to};
use crate::checkpoint::Contents;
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
        columns: choose(dataset.schema().fields(), options)?,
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

fn choose(fields: &Fields, options: &ManifestOptions) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    let mut pending = Vec::from_iter(fields.iter().rev().map(|field| (Vec::new(), field)));
    while let Some((mut path, field)) = pending.pop() {
        path.push(field.name().clone());
        if may_hold_arrays(field) {
            found.push(Column {
                name: path.join("."),
                path,
                ..Column::default()
            });
        } else if let DataType::Struct(children) = field.data_type() {
            pending.extend(children.iter().rev().map(|child| (path.clone(), child)));
        }
    }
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

/// The field at `path`.
fn field_at<'a>(fields: &'a Fields, path: &[String]) -> Option<&'a FieldRef> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(fields.find(first)?.1, |field, name| {
        match field.data_type() {
            DataType::Struct(children) => Some(children.find(name)?.1),
            _ => None,
        }
    })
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

/// A mapped file, as one column refers to it.
struct MappedFile<'a> {
    file: &'a DatasetFile,
    contents: &'a Contents,
    start: Entry,
    /// Where the pages that have not been given back begin.
    resident: Cell<usize>,
}

impl MappedFile<'_> {
    /// Keeps the file from counting as memory, by giving back the pages before `offset`.
    fn release_before(&self, offset: usize) {
        let resident = self.resident.get();
        if offset >= resident + RELEASE_BYTES {
            // Touching a page maps its neighbours too, even those that were just given back.
            (self.contents).release_range(resident.saturating_sub(RELEASE_BYTES)..offset);
            self.resident.set(offset);
        }
    }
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
        let (reference, size) = reference_to(file.path())?;
        let contents = Contents::map(file.path())?;
        let bytes = Buffer::from(bytes::Bytes::from_owner(contents.clone()));
        let open = OpenFile::in_place(bytes, read_options)?
            .ok_or_else(|| unreachable("the IPC file is compressed"))?;
        let (mut wanted, mut tops) = (Vec::new(), Vec::new());
        for (index, column) in self.columns.iter_mut().enumerate() {
            let fields = open.schema.fields();
            if let Some(field) = field_at(fields, &column.path).filter(|_| !column.ignored) {
                let mapped = MappedFile {
                    file,
                    contents: &contents,
                    start: column.table.add_file(&reference, size),
                    resident: Cell::new(0),
                };
                tops.extend(fields.find(&column.path[0]).map(|(top, _)| top));
                wanted.push((index, field.clone(), mapped));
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
            for (index, field, mapped) in &wanted {
                self.batch(*index, field, &batch, mapped, first_row)?;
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
        mapped: &MappedFile<'_>,
        first_row: u64,
    ) -> Result<()> {
        let column = &mut self.columns[index];
        let (array, parent_nulls) = array_at(batch, &column.path).ok_or_else(|| {
            let message = format_args!("the struct around the column is encoded; {REWRITE}");
            Error::unsupported(message).in_column(&column.name)
        })?;
        let cells = Cells::try_new(field, array).map_err(|error| error.in_column(&column.name))?;
        for row in 0..batch.num_rows() {
            if column.ignored {
                break;
            }
            let (options, decoder) = (self.options, &mut self.decoder);
            let entry = match &cells {
                _ if parent_nulls.as_ref().is_some_and(|n| n.is_null(row)) => Ok(Entry::MISSING),
                Cells::Objects(objects) => match objects.value(row).as_bytes() {
                    Some(pickle) => (decoder.decode(pickle))
                        .and_then(|graph| column.pickled(graph.root(), mapped, options)),
                    None => Ok(Entry::MISSING),
                },
                Cells::Tensors(tensors) if !tensors.is_null(row) => (tensors.value(row))
                    .and_then(|tensor| column.tensor(&tensor, mapped, options, NOT_NUMPY)),
                Cells::Tensors(_) | Cells::Nulls => Ok(Entry::MISSING),
            };
            let entry = entry.or_else(|error| {
                let error = error.at_row(row).after_rows(first_row);
                let error = error.in_column(&column.name).in_file(mapped.file.path());
                (self.on_bad)(error).map(|()| Entry::MISSING)
            })?;
            column.table.entries.push(entry);
            if !entry.is_missing() {
                mapped.release_before(entry.offset as usize);
            }
        }
        Ok(())
    }
}

/// One batch of a column.
enum Cells {
    Objects(Box<PickledObjectArray>),
    Tensors(Box<TensorArray>),
    Nulls,
}

impl Cells {
    fn try_new(field: &Field, array: &ArrayRef) -> Result<Self> {
        if array.logical_null_count() == array.len() {
            Ok(Self::Nulls)
        } else if PickledObjectType::tags(field) {
            Ok(Self::Objects(
                PickledObjectArray::try_from_storage(array)?.into(),
            ))
        } else {
            let vectors = as_vectors(field).filter(|_| !TensorArray::supports(field));
            let tensors = TensorArray::try_new(vectors.as_ref().unwrap_or(field), array)?;
            Ok(Self::Tensors(tensors.into()))
        }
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
        mapped: &MappedFile<'_>,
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
        mapped: &MappedFile<'_>,
        options: &ManifestOptions,
        if_copied: &str,
    ) -> Result<Entry> {
        let placement = Placement::of(tensor, options.stored_order)?;
        let entry = match tensor.data()[tensor.span()].first() {
            Some(first) => {
                let offset = mapped.contents.as_ref().element_offset(first);
                (mapped.start).at(offset.ok_or_else(|| Error::unsupported(if_copied))? as u64)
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
