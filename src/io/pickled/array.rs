//! An array as a column, with a row for each index of its first axis.
//!
//! The elements stay where the file has them, in any order and alignment, until a batch takes some.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, FixedSizeListArray, make_array};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};

use super::cells::Cells;
use crate::PickledObjectType;
use crate::column::tensor_elements::element_type;
use crate::column::tensor_type::fixed_shape_field;
use crate::error::Result;
use crate::io::store::Whole;
use crate::limits::Budget;
use crate::pickle::Writer;
use crate::python::write_numpy;
use crate::tensor::{ByteOrder, DType, Dims, Tensor};

pub(super) struct ArrayColumn {
    data: Whole,
    dtype: DType,
    order: ByteOrder,
    shape: Dims,
    strides: Dims,
    offset: usize,
    /// Numbers and bools are native. Any other row is a cell, and unpacking finds its type.
    pub(super) field: Field,
}

impl ArrayColumn {
    /// `tensor` has at least one axis. Its elements are shared if they lie in one of `stores`.
    pub(super) fn new(
        name: &str,
        tensor: &Tensor<'_>,
        stores: &[Whole],
        budget: &mut Budget,
    ) -> Result<Self> {
        // Rows can be empty or repeat their elements, and so cost the file nothing.
        budget.spend_values(tensor.shape()[0])?;
        let shared = stores.iter().find_map(|store| store.share(tensor.data()));
        let (dtype, shape) = (tensor.dtype().clone(), Dims::from_slice(tensor.shape()));
        let element = element_type(&dtype).or((dtype == DType::Bool).then_some(DataType::Boolean));
        let field = match (element, &shape[1..]) {
            (Some(element), []) => Field::new(name, element, true),
            (Some(element), row) if !row.contains(&0) => fixed_shape_field(name, element, row)?,
            _ => PickledObjectType::field(name),
        };
        let (data, order, strides, offset) = match shared.filter(|_| !tensor.has_flags()) {
            Some(data) => {
                budget.spend(tensor.packed_len() as u64)?;
                let strides = Dims::from_slice(tensor.strides());
                (data, tensor.byte_order(), strides, tensor.offset())
            }
            None => {
                let mut packed = Vec::new();
                tensor.append_packed(&mut packed, budget)?;
                let strides = crate::tensor::c_strides(&shape, dtype.width());
                (packed.into(), ByteOrder::Little, strides, 0)
            }
        };
        Ok(Self {
            data,
            dtype,
            order,
            shape,
            strides,
            offset,
            field,
        })
    }

    pub(super) fn footprint(&self) -> usize {
        self.data.footprint()
    }

    /// About how many bytes a row has in a batch.
    pub(super) fn row_bytes(&self) -> usize {
        let elements = self.shape[1..].iter().product::<usize>() * self.dtype.width();
        match PickledObjectType::tags(&self.field) {
            true => elements.saturating_add(128 + self.dtype.footprint()),
            false => elements,
        }
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let mut shape = self.shape.clone();
        shape[0] = rows.len();
        let array = match self.field.data_type() {
            DataType::LargeBinary => self.cells(rows)?,
            DataType::FixedSizeList(item, size) => {
                let elements = elements(&self.view(rows.start, &shape)?, item.data_type())?;
                Arc::new(FixedSizeListArray::try_new(
                    item.clone(),
                    *size,
                    elements,
                    None,
                )?)
            }
            element => elements(&self.view(rows.start, &shape)?, element)?,
        };
        self.data
            .note_read(shape[0].saturating_mul(self.row_bytes()));
        Ok(array)
    }

    /// The elements from row `first` on. `shape` is that of some rows, or of what is in one.
    fn view(&self, first: usize, shape: &[usize]) -> Result<Tensor<'_>> {
        let strides = &self.strides[self.strides.len() - shape.len()..];
        let offset = match self.data.is_empty() {
            true => 0,
            false => self.offset + first * self.strides[0],
        };
        let view = Tensor::try_new_strided(self.dtype.clone(), shape, strides, offset, &*self.data);
        Ok(view?.with_byte_order(self.order))
    }

    fn cells(&self, rows: Range<usize>) -> Result<ArrayRef> {
        let mut cells = Cells::with_capacity(0);
        for row in rows {
            let row = self.view(row, &self.shape[1..])?;
            Writer::pickle(&mut cells.bytes, |writer| match row.shape() {
                [] => write_numpy::scalar(writer, &row),
                _ => write_numpy::ndarray(writer, &row),
            })?;
            cells.end_row();
        }
        Ok(cells.finish())
    }
}

fn elements(tensor: &Tensor<'_>, data_type: &DataType) -> Result<ArrayRef> {
    let bytes = tensor.to_packed_bytes()?;
    if *data_type == DataType::Boolean {
        let bits = BooleanBuffer::collect_bool(bytes.len(), |index| bytes[index] != 0);
        return Ok(Arc::new(BooleanArray::new(bits, None)));
    }
    let data = ArrayData::builder(data_type.clone()).len(tensor.len());
    Ok(make_array(data.add_buffer(Buffer::from(&*bytes)).build()?))
}
