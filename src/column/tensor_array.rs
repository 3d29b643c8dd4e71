//! Tensor columns, read row by row or converted to Arrow's canonical types.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Int32Array, Int64Array, ListArray, StructArray,
    new_null_array,
};
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef};
use arrow_select::concat::concat;

use super::size::span;
use super::tensor_elements::{Elements, check_offset, unpadded_text, without_nat};
use super::tensor_type::{
    TensorShape, TensorType, canonical_field, is_tensor, item_field, variable_shape_children,
};
use crate::error::{Error, Result};
use crate::limits::{Limits, MAX_RANK};
use crate::tensor::{Dims, Tensor, element_count};

/// A column of one of Ray's three tensor types or of Arrow's two canonical ones.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::Arc;
///
/// use arrow_array::{Array, ArrayRef, LargeListArray, types::Int32Type};
/// use arrow_pickle::TensorArray;
/// use arrow_schema::Field;
///
/// let rows = [Some([1, 2, 3, 4].map(Some)), None];
/// let array: ArrayRef = Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>(rows));
/// let field = Field::new("t", array.data_type().clone(), true).with_metadata(HashMap::from([
///     ("ARROW:extension:name".to_owned(), "ray.data.arrow_tensor_v2".to_owned()),
///     ("ARROW:extension:metadata".to_owned(), "[2, 2]".to_owned()),
/// ]));
///
/// let tensors = TensorArray::try_new(&field, &array)?;
/// assert_eq!(tensors.value(0)?.shape(), [2, 2]);
/// let (field, _) = tensors.to_canonical()?;
/// assert_eq!(field.extension_type_name(), Some("arrow.fixed_shape_tensor"));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TensorArray {
    field: FieldRef,
    array: ArrayRef,
    tensors: TensorType,
    /// A list of elements for each row.
    data: ArrayRef,
    /// If each row has its own shape, the lists of those, and their items as `i64`.
    shapes: Option<(ArrayRef, Int64Array)>,
    /// An error if no dtype holds the elements, which can still be converted.
    source: Result<Elements>,
}

/// The items of a list array whose type [`TensorType`] has accepted.
fn list_items(lists: &dyn Array) -> &ArrayRef {
    match lists.data_type() {
        DataType::List(_) => lists.as_list::<i32>().values(),
        DataType::LargeList(_) => lists.as_list::<i64>().values(),
        _ => lists.as_fixed_size_list().values(),
    }
}

/// Which of the [`list_items`] belong to a row.
fn list_range(lists: &dyn Array, row: usize) -> Result<Range<usize>> {
    if lists.is_null(row) {
        return Err(Error::malformed("a tensor's data or shape is null"));
    }
    Ok(match *lists.data_type() {
        DataType::FixedSizeList(_, size) => row * size as usize..(row + 1) * size as usize,
        DataType::List(_) => span(lists.as_list::<i32>().value_offsets(), row..row + 1),
        _ => span(lists.as_list::<i64>().value_offsets(), row..row + 1),
    })
}

impl TensorArray {
    /// Whether `field` has one of the five tensor types.
    pub fn supports(field: &Field) -> bool {
        is_tensor(field)
    }

    /// Wraps `array`, which `field` describes.
    ///
    /// # Errors
    ///
    /// If the field has no tensor type, or its metadata or storage is not what that type needs.
    pub fn try_new(field: &Field, array: &ArrayRef) -> Result<Self> {
        let field = Arc::new(field.clone().with_data_type(array.data_type().clone()));
        let tensors = TensorType::try_new(&field)?;
        let (data, shapes) = match array.as_struct_opt() {
            None => (array.clone(), None),
            Some(rows) => {
                let lengths = arrow_cast::cast(list_items(&rows["shape"]), &DataType::Int64)?;
                let lengths = lengths.as_primitive::<Int64Type>().clone();
                (rows["data"].clone(), Some((rows["shape"].clone(), lengths)))
            }
        };
        let source = Elements::try_new(list_items(&data), tensors.padded_text());
        Ok(Self {
            field,
            array: array.clone(),
            tensors,
            data,
            shapes,
            source,
        })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.array.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.array.is_empty()
    }

    /// Whether the row is null.
    ///
    /// # Panics
    ///
    /// If `row` is out of bounds.
    pub fn is_null(&self, row: usize) -> bool {
        assert!(row < self.len(), "row {row} is out of bounds");
        self.array.is_null(row)
    }

    /// The tensor in a row, with its axes in logical order. Numbers and Ray's text are borrowed.
    ///
    /// # Errors
    ///
    /// If the row is null, its shape and data disagree, it has null elements other than times,
    /// or no [`DType`](crate::tensor::DType) holds its elements.
    ///
    /// # Panics
    ///
    /// If `row` is out of bounds.
    pub fn value(&self, row: usize) -> Result<Tensor<'_>> {
        self.read(row).map_err(|error| error.at_row(row))
    }

    /// Each row's tensor, or `None` if it is null. The errors are those of [`value`](Self::value).
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Option<Tensor<'_>>>> {
        (0..self.len()).map(|row| (!self.is_null(row)).then(|| self.value(row)).transpose())
    }

    fn read(&self, row: usize) -> Result<Tensor<'_>> {
        if self.is_null(row) {
            return Err(Error::mismatch("expected a tensor, found null"));
        }
        let source = self.source.as_ref().map_err(Error::clone)?;
        let (shape, range) = self.locate(row)?;
        let nulls = self.elements().nulls().filter(|_| !source.holds_nulls());
        if nulls.is_some_and(|nulls| nulls.slice(range.start, range.len()).null_count() > 0) {
            return Err(Error::unsupported("a tensor has null elements"));
        }
        let (dtype, bytes) = source.slice(range)?;
        let tensor = Tensor::try_new(dtype, &shape, bytes)?;
        match &self.tensors.permutation {
            Some(axes) => tensor.permute(axes),
            None => Ok(tensor),
        }
    }

    /// The stored elements of all rows.
    pub(crate) fn elements(&self) -> &ArrayRef {
        list_items(&self.data)
    }

    /// Whether a row has another number of axes than the type declares.
    pub(crate) fn mixes_ranks(&self) -> bool {
        let (&TensorShape::Variable(rank), Some((shapes, _))) = (&self.tensors.shape, &self.shapes)
        else {
            return false;
        };
        let mut rows = (0..self.len()).filter(|&row| !self.is_null(row));
        rows.any(|row| list_range(shapes, row).is_ok_and(|axes| axes.len() != rank))
    }

    /// The stored shape of a row that is not null, and which of the elements are its own.
    pub(crate) fn locate(&self, row: usize) -> Result<(Dims, Range<usize>)> {
        let shape = match (&self.tensors.shape, &self.shapes) {
            (TensorShape::Fixed(shape), _) => Dims::from_slice(shape),
            (&TensorShape::Variable(rank), Some((shapes, lengths))) => {
                let axes = list_range(shapes, row)?;
                // Ray's types compare equal whatever their rank, so its blocks can mix ranks.
                let has_rank = axes.len() == rank || (self.tensors.ray && axes.len() <= MAX_RANK);
                let length = |at| lengths.is_valid(at).then(|| lengths.value(at).to_usize())?;
                let shape = has_rank.then(|| axes.map(length).collect()).flatten();
                let message = || format!("a tensor's shape is not {rank} non-negative lengths");
                shape.ok_or_else(|| Error::malformed(message()))?
            }
            (TensorShape::Variable(_), None) => unreachable!("a struct holds variable shapes"),
        };
        let (range, needed) = (list_range(&self.data, row)?, element_count(&shape, 1)?);
        if range.len() != needed {
            return Err(Error::malformed(format_args!(
                "shape {shape:?} needs {needed} elements, found {}",
                range.len()
            )));
        }
        Ok((shape, range))
    }

    /// The column as `arrow.fixed_shape_tensor` or `arrow.variable_shape_tensor`.
    ///
    /// Ray's padded strings become `Utf8`, and NaT becomes null. Other elements are shared, unless
    /// null rows have to be filled in. A column that is already canonical is returned as it is. Text
    /// of variable shape gets the canonical storage but no extension type, which pyarrow would
    /// refuse for text.
    ///
    /// # Errors
    ///
    /// If a row's shape and data disagree, text is not Unicode, a size is past the 32 bits that the
    /// canonical types allow, or filling in null rows would take far more memory than the column.
    pub fn to_canonical(&self) -> Result<(FieldRef, ArrayRef)> {
        if !self.tensors.ray {
            return Ok((self.field.clone(), self.array.clone()));
        }
        let field = canonical_field(&self.field)?;
        let array = match &self.tensors.shape {
            TensorShape::Fixed(shape) => self.to_fixed(shape.iter().product())?,
            TensorShape::Variable(rank) => self.to_variable(*rank)?,
        };
        Ok((Arc::new(field), array))
    }

    fn to_fixed(&self, size: usize) -> Result<ArrayRef> {
        let width = match self.tensors.element {
            DataType::FixedSizeBinary(width) => width as usize,
            ref other => other.primitive_width().unwrap_or(8),
        };
        let (absent, stored) = (self.array.null_count(), self.array.get_buffer_memory_size());
        let filler = absent.saturating_mul(size).saturating_mul(width.max(1));
        // A batch of images may be nearly all null, so each null row counts as some input.
        let input = stored.saturating_add(absent << 14);
        Limits::new().budget(input).spend(filler as u64)?;
        let mut rows = vec![None; self.len()];
        for row in (0..self.len()).filter(|&row| !self.is_null(row)) {
            rows[row] = Some(self.locate(row).map_err(|error| error.at_row(row))?.1);
        }
        let (values, nulls) = (self.join(&rows, size)?, self.array.nulls().cloned());
        let (item, size) = (item_field(values.data_type().clone()), check_offset(size)?);
        let lists = FixedSizeListArray::try_new_with_length(item, size, values, nulls, self.len());
        Ok(Arc::new(lists?))
    }

    fn to_variable(&self, rank: usize) -> Result<ArrayRef> {
        let (mut rows, mut lengths, mut offsets, mut end) = (Vec::new(), Vec::new(), vec![0], 0);
        for row in 0..self.len() {
            if !self.is_null(row) {
                let (shape, range) = self.locate(row).map_err(|error| error.at_row(row))?;
                if shape.len() != rank {
                    let message = format!("a tensor has {} axes, and its type {rank}", shape.len());
                    return Err(Error::mismatch(message).at_row(row));
                }
                for len in shape {
                    lengths.push(check_offset(len).map_err(|error| error.at_row(row))?);
                }
                end += range.len();
                rows.push(Some(range));
            }
            lengths.resize((row + 1) * rank, 0);
            offsets.push(check_offset(end)?);
        }
        let (values, offsets) = (self.join(&rows, 0)?, OffsetBuffer::new(offsets.into()));
        let (element, nulls) = (values.data_type().clone(), self.array.nulls().cloned());
        let data = ListArray::try_new(item_field(element.clone()), offsets, values, None)?;
        let (item, lengths) = (item_field(DataType::Int32), Int32Array::from(lengths));
        let (size, lengths) = (rank as i32, Arc::new(lengths));
        let shapes =
            FixedSizeListArray::try_new_with_length(item, size, lengths, None, self.len())?;
        let children = variable_shape_children(element, rank);
        let columns: Vec<ArrayRef> = vec![Arc::new(data), Arc::new(shapes)];
        Ok(Arc::new(StructArray::try_new(children, columns, nulls)?))
    }

    /// The elements of `rows` as one array of the canonical type. A `None` gives `size` nulls.
    fn join(&self, rows: &[Option<Range<usize>>], size: usize) -> Result<ArrayRef> {
        let stored = self.elements();
        let runs = rows.chunk_by(|a, b| a.as_ref().map(|a| a.end) == b.as_ref().map(|b| b.start));
        let runs = Vec::from_iter(runs.map(|run| match (&run[0], &run[run.len() - 1]) {
            (Some(first), Some(last)) => stored.slice(first.start, last.end - first.start),
            _ => new_null_array(stored.data_type(), run.len() * size),
        }));
        let values = match runs.is_empty() {
            true => stored.slice(0, 0),
            false => concat(&Vec::from_iter(runs.iter().map(AsRef::as_ref)))?,
        };
        match self.tensors.padded_text() {
            Some(_) => unpadded_text(values.as_fixed_size_binary()),
            None => without_nat(&values),
        }
    }
}
