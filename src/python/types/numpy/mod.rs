//! numpy's arrays and scalars.

pub(crate) mod dtype;

use self::dtype::{dtype, mask_dtype};
use super::{Entry, Form};
use crate::limits::MAX_RANK;
use crate::pickle::{Construction, Items, Object, Value};
use crate::python::reduction::Reduction;
use crate::python::{ArrayOrigin, Data, Elements, Leaf, NdArray, ObjectElements};
use crate::tensor::{ByteOrder, DType, Dims, Scalar, Tensor, element_count};

const MULTIARRAY: &str = "numpy.core.multiarray numpy._core.multiarray";
const UMATH: &str = "numpy.core._multiarray_umath numpy._core._multiarray_umath";

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("numpy", "dtype").allowed_as(Form::DType),
    Entry::new("numpy", "ndarray matrix recarray record").allowed_as(Form::ArrayClass),
    Entry::new("numpy.rec", "recarray").allowed_as(Form::ArrayClass),
    Entry::new("numpy.ma numpy.ma.core", "MaskedArray").allowed_as(Form::ArrayClass),
    Entry::new("numpy", "bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 \
        float64 complex64 complex128 str_ bytes_ datetime64 timedelta64").allowed_as(Form::Named),
    Entry::new(MULTIARRAY, "_reconstruct").allowed_as(Form::Array(1)).read_by(reconstruct),
    Entry::new("numpy.ma.core", "_mareconstruct").allowed_as(Form::Array(2)).read_by(masked),
    Entry::new(MULTIARRAY, "scalar").allowed_as(Form::FromBytes(1)).read_by(scalar),
    Entry::new("numpy.core.numeric numpy._core.numeric", "_frombuffer")
        .allowed_as(Form::FromBytes(0)).read_by(from_buffer),
    Entry::new("numpy._core._internal", "_convert_to_stringdtype_kwargs")
        .allowed_as(Form::Function),
    Entry::new(UMATH, "_reconstruct").read_by(reconstruct),
    Entry::new(UMATH, "scalar").read_by(scalar),
];

/// Whether the dtype of `array` has a dict of metadata. That of a time comes in a pair with its unit.
#[inline]
pub(crate) fn has_dtype_metadata(array: Object<'_>) -> bool {
    let metadata = || {
        let descriptor = match array.state() {
            Some(state) => state.as_tuple()?.get(2)?,
            None => array.args().get(1)?,
        };
        let last = descriptor.as_object()?.state()?.as_tuple()?.get(8)?;
        last.as_tuple()
            .map_or(Some(last), |pair| pair.get(0))?
            .as_dict()
    };
    metadata().is_some_and(|metadata| !metadata.is_empty())
}

/// `scalar(dtype, bytes)`, as a tensor without axes.
fn scalar<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [descriptor, data] = call.plain_args()?.exactly()?;
    let scalar = dense(dtype(descriptor)?, &[], false, data)?;
    if matches!(scalar.dtype(), DType::Unicode(_)) && !is_text(&scalar) {
        return None;
    }
    Some(Leaf::Packed(scalar).into())
}

fn is_text(scalar: &Tensor<'_>) -> bool {
    let is_code_point = |point| point <= u32::from(char::MAX);
    matches!(scalar.item(), Some(Scalar::Text(text)) if text.code_points().all(is_code_point))
}

/// A tuple of lengths, strides or axes.
#[inline]
pub(super) fn dims(value: Value<'_>) -> Option<Dims> {
    let items = value.as_tuple().filter(|items| items.len() <= MAX_RANK)?;
    let mut dims = Dims::new();
    for item in items {
        dims.push(item.as_usize()?);
    }
    Some(dims)
}

/// `_frombuffer(buffer, dtype, shape, order[, axes])`.
fn from_buffer<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let ([data, descriptor, shape, order], rest) = call.plain_args()?.split()?;
    let axes = match rest.len() {
        0 => None,
        1 => rest.get(0).filter(|axes| !axes.is_none()),
        _ => return None,
    };
    let (dtype, shape) = (dtype(descriptor)?, dims(shape)?);
    let tensor = match (order.as_str()?, axes) {
        ("C", None) => dense(dtype, &shape, false, data)?,
        ("F", None) => dense(dtype, &shape, true, data)?,
        ("K", Some(axes)) => dense(dtype, &shape, false, data)?
            .permute(&dims(axes)?)
            .ok()?,
        _ => return None,
    };
    let array = NdArray::new(ArrayOrigin::Numpy, Elements::Tensor(tensor));
    Some(Data::Tensor(array))
}

/// `_reconstruct(class, (0,), b"b")` with the state `(1, shape, dtype, fortran, data)`.
fn reconstruct<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let object = call.as_written()?;
    reconstructed(object.args(), only_state(object)?)
}

#[inline]
pub(super) fn reconstructed<'g>(args: Items<'g>, state: Items<'g>) -> Option<Data<'g>> {
    let [class, _, _] = args.exactly()?;
    let mut array = from_state(state.exactly()?)?;
    let plain = class
        .as_global()
        .is_some_and(|class| class.parts() == ("numpy", "ndarray"));
    array.subclass = (!plain).then_some(class);
    Some(Data::Tensor(array))
}

/// `_mareconstruct(class, base, (0,), "b")`, whose state goes on with the mask and a fill value.
fn masked<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let object = call.as_written()?;
    let [class, _, _, _] = object.args().exactly()?;
    let [version, shape, descriptor, fortran, data, mask, _] = only_state(object)?.exactly()?;
    let mut array = from_state([version, shape, descriptor, fortran, data])?;
    let bools = (mask_dtype(array.dtype())?, ByteOrder::Little);
    array.mask = Some(Box::new(dense(bools, array.shape(), flag(fortran)?, mask)?));
    array.subclass = Some(class);
    Some(Data::Tensor(array))
}

/// The state of a call that gets one BUILD, of a tuple, and nothing else.
#[inline]
fn only_state(object: Object<'_>) -> Option<Items<'_>> {
    let states = object.states();
    let (setter, state) = states.iter().next()?;
    let plain = object.construction() == Construction::Call && !object.is_filled();
    state
        .as_tuple()
        .filter(|_| plain && states.len() == 1 && setter.is_none())
}

fn from_state<'g>(
    [version, shape, descriptor, fortran, data]: [Value<'g>; 5],
) -> Option<NdArray<'g>> {
    if version.as_i64()? != 1 {
        return None;
    }
    let lengths = shape.as_tuple()?;
    let ((dtype, order), shape, fortran) = (dtype(descriptor)?, dims(shape)?, flag(fortran)?);
    let elements = if dtype.has_objects() {
        // numpy lists these in C order even if the array is in Fortran order.
        let len = element_count(&shape, 1).ok()?;
        let values = data.as_sequence().filter(|values| values.len() == len)?;
        Elements::Objects(ObjectElements {
            dtype,
            shape,
            lengths,
            values,
        })
    } else {
        Elements::Tensor(dense((dtype, order), &shape, fortran, data)?)
    };
    Some(NdArray::new(ArrayOrigin::Numpy, elements))
}

/// A bool, which old versions write as an int.
fn flag(value: Value<'_>) -> Option<bool> {
    value.as_bool().or_else(|| Some(value.as_i64()? != 0))
}

#[inline(always)]
fn dense<'g>(
    (dtype, order): (DType, ByteOrder),
    shape: &[usize],
    fortran: bool,
    data: Value<'g>,
) -> Option<Tensor<'g>> {
    let tensor = match fortran {
        true => Tensor::try_new_fortran(dtype, shape, data.as_bytes()?),
        false => Tensor::try_new(dtype, shape, data.as_bytes()?),
    };
    Some(
        tensor
            .ok()?
            .with_byte_order(order)
            .with_limits(*data.graph().limits()),
    )
}
