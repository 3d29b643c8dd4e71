//! numpy arrays and dtypes, through numpy's Python interface.

use arrow_pickle::pickle::Value;
use arrow_pickle::python::{Elements, NdArray, View};
use arrow_pickle::tensor::{ByteOrder, DType, Tensor};
use arrow_pickle::{Budget, ErrorKind};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyTuple};

use super::leaves::{args, is_made_by};
use super::walk::Walker;
use super::{Object, left_out};
use crate::error::{Result, raise};

/// What an array or a dtype takes beside its elements.
const OVERHEAD: u64 = 128;

impl<'py> Walker<'_, 'py> {
    /// An array of its class, with its mask. One of objects is still to be filled.
    pub(super) fn array(
        &mut self,
        value: Value<'_>,
        array: &NdArray<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let (py, values) = (self.py, self.values);
        let state = |index| left_out::array_state(value)?.get(index);
        let made = match array.elements() {
            Elements::Tensor(tensor) => self.tensor(tensor, budget)?,
            Elements::Objects(objects) => {
                let (len, dtype) = (objects.values().len(), objects.dtype());
                budget.spend(len.saturating_mul(dtype.width()) as u64)?;
                let dtype = self.dtype(dtype, ByteOrder::NATIVE, state(2), budget)?;
                values.call_method1("empty", (PyTuple::new(py, objects.shape())?, dtype))?
            }
        };
        if is_made_by(value, |module| module.starts_with("torch")) {
            let class = intern!(py, "torch.Tensor");
            values.call_method1(intern!(py, "note_substitute"), (class,))?;
        }
        if let Some(mask) = array.mask() {
            let mask = self.tensor(mask, budget)?;
            let pickled = state(6).filter(|fill| !fill.is_none());
            let fill = pickled.map(|fill| self.fill_value(fill, budget));
            let fill = fill.transpose()?.flatten();
            let made = values.call_method1("masked", (made, mask, &fill))?;
            if pickled.is_some() && fill.is_none() {
                values.call_method1("mark_incomplete", (&made, "its fill value"))?;
            }
            return Ok(made);
        }
        match array.subclass().map(|class| class.view()) {
            Some(View::Global(name)) => {
                budget.spend((name.module().len() + name.name().len()) as u64)?;
                Ok(values.call_method1("as_subclass", (made, self.global(&name)?))?)
            }
            _ => Ok(made),
        }
    }

    /// The fill value of a masked array, unless it is an object other than a text or an int.
    fn fill_value(&mut self, fill: Value<'_>, budget: &mut Budget) -> Result<Option<Object<'py>>> {
        let View::Array(array) = fill.view() else {
            return Ok(None);
        };
        match array.elements() {
            Elements::Tensor(tensor) => self.tensor(tensor, budget).map(Some),
            Elements::Objects(objects)
                if let Some(object) = objects.values().get(0)
                    && let view @ (View::Str(_) | View::Int(_)) = budget.view(object)? =>
            {
                self.leaf(object, &view, budget).map(Some)
            }
            Elements::Objects(_) => Ok(None),
        }
    }

    /// A writable array with a copy of the elements. The dtypes that numpy lacks are widened.
    pub(super) fn tensor(
        &mut self,
        tensor: &Tensor<'_>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        let (py, values) = (self.py, self.values);
        let (dtype, order) = (tensor.dtype(), tensor.byte_order());
        let is_foreign = dtype.is_float() && dtype.width() <= 2 && *dtype != DType::Float16;
        let width = if is_foreign { 4 } else { dtype.width().max(1) };
        budget.spend(tensor.len().saturating_mul(width) as u64)?;
        let shape = PyTuple::new(py, tensor.shape())?;
        if is_foreign {
            let wide = tensor.to_vec::<f32>()?;
            let bytes = Vec::from_iter(wide.into_iter().flat_map(f32::to_ne_bytes));
            let args = (&shape, "float32", PyByteArray::new(py, &bytes));
            return Ok(values.call_method1("ndarray", args)?);
        }
        if *dtype == DType::Complex32 {
            let bytes = PyByteArray::new(py, &tensor.to_packed_bytes()?);
            return Ok(values.call_method1("complex32", (&shape, bytes))?);
        }
        let dtype = self.dtype(dtype, order, None, budget)?;
        let make = |bytes: &[u8], order: &str| {
            let (bytes, none) = (PyByteArray::new(py, bytes), py.None());
            values.call_method1(
                intern!(py, "ndarray"),
                (&shape, &dtype, bytes, 0, none, order),
            )
        };
        if let Some(bytes) = tensor.as_bytes() {
            return Ok(make(bytes, "C")?);
        }
        let reversed = Vec::from_iter((0..tensor.shape().len()).rev());
        if let Some(bytes) = tensor.clone().permute(&reversed)?.as_bytes() {
            return Ok(make(bytes, "F")?);
        }
        let array = make(&tensor.to_packed_bytes()?, "C")?;
        if order == ByteOrder::Big {
            array.call_method1("byteswap", (true,))?;
        }
        Ok(array)
    }

    /// A `StringDType` takes its options from the `pickled` dtype. This recurses into records,
    /// which nest at most 32 deep.
    pub(super) fn dtype(
        &mut self,
        dtype: &DType,
        order: ByteOrder,
        pickled: Option<Value<'_>>,
        budget: &mut Budget,
    ) -> Result<Object<'py>> {
        if let (DType::String, Some(pickled)) = (dtype, pickled) {
            return self.string_dtype(pickled, budget);
        }
        budget.spend(OVERHEAD)?;
        let key = (dtype.clone(), order);
        let code = match dtype {
            DType::Record(record) => {
                let mut fields = Vec::new();
                for field in record.fields() {
                    budget.spend(field.name().len() as u64)?;
                    let dtype = self.dtype(field.dtype(), field.byte_order(), None, budget)?;
                    fields.push((field.name(), dtype, field.shape(), field.offset()));
                }
                let args = (fields, dtype.width());
                return Ok(self.values.call_method1("record_dtype", args)?);
            }
            _ if let Some(made) = self.dtypes.get(&key) => return Ok(made.clone()),
            DType::String => "T".to_owned(),
            _ => dtype.numpy_code(order).unwrap_or_else(|| dtype.to_string()),
        };
        let made = self.values.call_method1("dtype", (code,))?;
        self.dtypes.insert(key, made.clone());
        Ok(made)
    }

    /// A `StringDType`, from the call that gives its `coerce` and perhaps its `na_object`.
    fn string_dtype(&mut self, dtype: Value<'_>, budget: &mut Budget) -> Result<Object<'py>> {
        use View::{Array, Enum, Image, Instance, Mapping, Sequence};
        let mut options = Vec::new();
        for option in args(dtype)?.iter().take(2) {
            let view = budget.view(option)?;
            if let Instance(_) | Sequence(_) | Mapping(_) | Enum(_) | Array(_) | Image(_) = view {
                let what = format!("the na_object of a StringDType is {option:.100}, not a scalar");
                return Err(raise(ErrorKind::Unsupported, what));
            }
            options.push(self.leaf(option, &view, budget)?);
        }
        let options = PyTuple::new(self.py, options)?;
        Ok(self.values.call_method1("string_dtype", options)?)
    }
}
