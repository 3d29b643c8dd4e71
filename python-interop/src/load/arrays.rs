//! numpy arrays and dtypes, through numpy's Python interface.

use arrow_pickle::Budget;
use arrow_pickle::tensor::{ByteOrder, DType, Tensor};
use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};

use super::{Object, values};
use crate::error::Result;

/// What an array or a dtype takes beside its elements.
const OVERHEAD: u64 = 128;

pub(super) struct Arrays<'py> {
    values: &'py Bound<'py, PyModule>,
    dtypes: HashMap<(DType, ByteOrder), Object<'py>>,
}

impl<'py> Arrays<'py> {
    pub(super) fn new(py: Python<'py>) -> PyResult<Self> {
        Ok(Self {
            values: values(py)?,
            dtypes: HashMap::default(),
        })
    }

    /// A writable array with a copy of the elements. The dtypes that numpy lacks are widened.
    pub(super) fn array(
        &mut self,
        tensor: &Tensor<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let py = self.values.py();
        let (dtype, order) = (tensor.dtype(), tensor.byte_order());
        let is_foreign = dtype.is_float() && dtype.width() <= 2 && *dtype != DType::Float16;
        let width = if is_foreign { 4 } else { dtype.width().max(1) };
        budget.spend(tensor.len().saturating_mul(width) as u64)?;
        let shape = PyTuple::new(py, tensor.shape())?;
        if is_foreign {
            let wide = tensor.to_vec::<f32>()?;
            let bytes = Vec::from_iter(wide.into_iter().flat_map(f32::to_ne_bytes));
            let args = (&shape, "float32", PyByteArray::new(py, &bytes));
            return Ok(self.values.call_method1("ndarray", args)?);
        }
        if *dtype == DType::Complex32 {
            let bytes = PyByteArray::new(py, &tensor.to_packed_bytes()?);
            return Ok(self.values.call_method1("complex32", (&shape, bytes))?);
        }
        let values = self.values;
        let dtype = self.dtype(dtype, order, budget)?;
        let make = |name, bytes: &[u8]| {
            Ok(values.call_method1(name, (&shape, dtype, PyByteArray::new(py, bytes)))?)
        };
        if let Some(bytes) = tensor.as_bytes() {
            return make(intern!(py, "ndarray"), bytes);
        }
        let reversed = Vec::from_iter((0..tensor.shape().len()).rev());
        match (tensor.clone().permute(&reversed)?.as_bytes(), order) {
            (Some(bytes), _) => make(intern!(py, "fortran_array"), bytes),
            (None, ByteOrder::Big) => {
                make(intern!(py, "swapped_array"), &tensor.to_packed_bytes()?)
            }
            (None, _) => make(intern!(py, "ndarray"), &tensor.to_packed_bytes()?),
        }
    }

    /// This recurses into records, which nest at most 32 deep.
    pub(super) fn dtype(
        &mut self,
        dtype: &DType,
        order: ByteOrder,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        budget.spend(OVERHEAD)?;
        let key = (dtype.clone(), order);
        let made = match dtype {
            DType::Record(record) => {
                let mut fields = Vec::new();
                for field in record.fields() {
                    budget.spend(field.name().len() as u64)?;
                    let dtype = self.dtype(field.dtype(), field.byte_order(), budget)?;
                    fields.push((field.name(), dtype, field.shape(), field.offset()));
                }
                let args = (fields, dtype.width());
                return Ok(self.values.call_method1("record_dtype", args)?);
            }
            _ if self.dtypes.contains_key(&key) => return Ok(self.dtypes[&key].clone()),
            DType::String => self.values.call_method1("dtype", ("T",))?,
            _ => {
                let code = dtype.numpy_code(order).unwrap_or_else(|| dtype.to_string());
                self.values.call_method1("dtype", (code,))?
            }
        };
        self.dtypes.insert(key, made.clone());
        Ok(made)
    }
}
