//! Virtual arrays, behind `arrow_pickle.manifest`.

use std::path::PathBuf;

use arrow_pickle::ErrorKind;
use arrow_pickle::manifest::{self, Chunk, ManifestArray, ManifestGroup, ManifestOptions};
use arrow_pickle::tensor::{DType, Scalar, Tensor};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyByteArray, PyBytes};

use crate::error::{Result, raise};
use crate::options;

/// A chunk as Python gives it. `None` is a missing one.
#[derive(FromPyObject)]
enum Given {
    #[pyo3(annotation = "(path, offset, length)")]
    Reference(PyBackedStr, u64, u64),
    #[pyo3(annotation = "bytes")]
    Inline(PyBackedBytes),
}

fn borrow_chunk(given: &Option<Given>) -> Chunk<'_> {
    match *given {
        None => Chunk::Missing,
        Some(Given::Inline(ref bytes)) => Chunk::Inline(bytes),
        Some(Given::Reference(ref path, offset, length)) => Chunk::Reference {
            path,
            offset,
            length,
        },
    }
}

/// One element: its numpy code and its bytes.
#[derive(FromPyObject)]
struct Element(String, PyBackedBytes);

impl Element {
    fn with<T>(&self, work: impl FnOnce(Scalar<'_>) -> arrow_pickle::Result<T>) -> Result<T> {
        let (dtype, order) = DType::parse(&self.0)?;
        let tensor = Tensor::try_new(dtype, &[], &*self.1)?.with_byte_order(order);
        Ok(work(tensor.item().expect("its rank is 0"))?)
    }
}

/// The shape and the bytes of a tensor that the library has packed.
type Packed<'py> = (Vec<usize>, Bound<'py, PyByteArray>);

fn packed<'py>(
    py: Python<'py>,
    make: impl FnOnce() -> arrow_pickle::Result<Tensor<'static>> + Send,
) -> Result<Packed<'py>> {
    let tensor = py.detach(make)?;
    let bytes = tensor.as_bytes().expect("virtual arrays give C order");
    Ok((tensor.shape().to_vec(), PyByteArray::new(py, bytes)))
}

#[derive(Clone)]
#[pyclass(
    frozen,
    from_py_object,
    name = "ManifestArray",
    module = "arrow_pickle._native"
)]
pub(crate) struct Array(ManifestArray);

fn inner(arrays: &[Array]) -> impl Iterator<Item = &ManifestArray> {
    arrays.iter().map(|array| &array.0)
}

#[pymethods]
impl Array {
    #[new]
    fn new(
        dtype: &str,
        shape: Vec<usize>,
        chunk_shape: Vec<usize>,
        chunks: Vec<Option<Given>>,
    ) -> Result<Self> {
        let ((dtype, order), chunks) = (DType::parse(dtype)?, chunks.iter().map(borrow_chunk));
        let array = ManifestArray::try_new(dtype, &shape, &chunk_shape, chunks)?;
        Ok(Self(array.with_byte_order(order)))
    }

    #[getter]
    fn dtype(&self) -> String {
        self.0.dtype().numpy_name(self.0.byte_order())
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    #[getter]
    fn chunk_shape(&self) -> &[usize] {
        self.0.chunk_shape()
    }

    #[getter]
    fn grid_shape(&self) -> &[usize] {
        self.0.grid_shape()
    }

    #[getter]
    fn dimensions(&self) -> Option<&[String]> {
        self.0.dimensions()
    }

    #[getter]
    fn transpose_axes(&self) -> Option<&[usize]> {
        self.0.transpose_axes()
    }

    /// The little-endian bytes of the fill value.
    #[getter]
    fn fill_value(&self) -> Result<Option<Vec<u8>>> {
        let bytes = self.0.fill_value().map(Tensor::to_packed_bytes);
        Ok(bytes.transpose()?.map(Vec::from))
    }

    fn with_fill_value(&self, value: Element) -> Result<Self> {
        value.with(|value| self.0.clone().with_fill_value(value).map(Self))
    }

    fn with_dimensions(&self, names: Vec<String>) -> Result<Self> {
        Ok(Self(self.0.clone().with_dimensions(names)?))
    }

    fn chunk<'py>(&self, py: Python<'py>, index: Vec<usize>) -> Result<Option<Bound<'py, PyAny>>> {
        match self.0.chunk(&index) {
            Some(Chunk::Reference {
                path,
                offset,
                length,
            }) => Ok(Some((path, offset, length).into_pyobject(py)?.into_any())),
            Some(Chunk::Inline(bytes)) => Ok(Some(PyBytes::new(py, bytes).into_any())),
            Some(_) => Ok(None),
            None => Err(raise(
                ErrorKind::InvalidArgument,
                format!("no chunk {index:?} in a grid of {:?}", self.0.grid_shape()),
            )),
        }
    }

    fn read<'py>(&self, py: Python<'py>) -> Result<Packed<'py>> {
        packed(py, || self.0.read())
    }

    fn read_chunk<'py>(&self, py: Python<'py>, index: Vec<usize>) -> Result<Packed<'py>> {
        packed(py, || self.0.read_chunk(&index))
    }

    fn isnan<'py>(&self, py: Python<'py>) -> Result<Packed<'py>> {
        packed(py, || self.0.isnan())
    }

    fn full_like<'py>(&self, py: Python<'py>, value: Element) -> Result<Packed<'py>> {
        let full = value.with(|value| self.0.full_like(value, None))?;
        packed(py, || Ok(full))
    }

    fn expand_dims(&self, axis: isize) -> Result<Self> {
        Ok(Self(self.0.expand_dims(axis)?))
    }

    fn broadcast_to(&self, shape: Vec<usize>) -> Result<Self> {
        Ok(Self(self.0.broadcast_to(&shape)?))
    }

    #[staticmethod]
    fn concatenate(py: Python<'_>, arrays: Vec<Self>, axis: isize) -> Result<Self> {
        let joined = py.detach(|| manifest::concatenate(inner(&arrays), axis));
        Ok(Self(joined?))
    }

    #[staticmethod]
    fn stack(py: Python<'_>, arrays: Vec<Self>, axis: isize) -> Result<Self> {
        Ok(Self(py.detach(|| manifest::stack(inner(&arrays), axis))?))
    }

    #[staticmethod]
    fn result_type(arrays: Vec<Self>) -> Result<String> {
        let (dtype, order) = manifest::result_type(inner(&arrays))?;
        Ok(dtype.numpy_name(order))
    }
}

type Named = Vec<(String, Array)>;

fn named(group: &ManifestGroup) -> Named {
    let arrays = group.iter();
    Vec::from_iter(arrays.map(|(name, array)| (name.to_owned(), Array(array.clone()))))
}

fn group(arrays: Named) -> Result<ManifestGroup> {
    let mut group = ManifestGroup::new();
    for (name, array) in arrays {
        group.insert(name, array.0)?;
    }
    Ok(group)
}

/// The arrays, how many cells or tensors were skipped, and the error of the first.
#[pyfunction]
pub(crate) fn manifest_open(
    path: PathBuf,
    columns: Option<Vec<String>>,
    pickled: Vec<String>,
    stored_order: bool,
    job: &Bound<'_, PyAny>,
) -> Result<(Named, u64, Option<String>)> {
    let mut options = ManifestOptions::new()
        .with_pickled(pickled)
        .with_stored_order(stored_order)
        .with_policy(options::policy(job)?);
    if let Some(columns) = columns {
        options = options.with_columns(columns);
    }
    let (mut skipped, mut first) = (0, None);
    let group = job.py().detach(|| {
        options.open_reporting(path, |error| {
            skipped += 1;
            first.get_or_insert_with(|| error.to_string());
        })
    })?;
    Ok((named(&group), skipped, first))
}

#[pyfunction]
pub(crate) fn read_kerchunk(py: Python<'_>, path: PathBuf) -> Result<Named> {
    Ok(named(&py.detach(|| ManifestGroup::read_kerchunk(path))?))
}

#[pyfunction]
pub(crate) fn from_kerchunk(py: Python<'_>, json: &str) -> Result<Named> {
    Ok(named(&py.detach(|| ManifestGroup::from_kerchunk(json))?))
}

#[pyfunction]
pub(crate) fn write_kerchunk(
    py: Python<'_>,
    arrays: Named,
    path: PathBuf,
    overwrite: bool,
) -> Result<()> {
    let group = group(arrays)?;
    Ok(py.detach(|| group.write_kerchunk(path, overwrite))?)
}

#[pyfunction]
pub(crate) fn to_kerchunk(py: Python<'_>, arrays: Named) -> Result<Vec<u8>> {
    let (group, mut json) = (group(arrays)?, Vec::new());
    py.detach(|| group.to_kerchunk(&mut json))?;
    Ok(json)
}
