//! numpy's arrays and scalars.

use super::ndarray::{ArrayOrigin, Elements, NdArray, ObjectElements};
use super::numpy_dtype::{dtype, mask_dtype};
use crate::limits::MAX_RANK;
use crate::pickle::{Construction, Items, Object, Value};
use crate::tensor::{ByteOrder, DType, Dims, Scalar, Tensor, element_count};

/// The array that `object` builds, if it builds one.
#[inline]
pub(crate) fn array<'g>(object: Object<'g>) -> Option<NdArray<'g>> {
    let (module, name) = object.callable().as_global()?.parts();
    match (name, core_module(module)) {
        ("_frombuffer", Some("numeric")) => from_buffer(object.as_plain_call()?.1),
        ("_reconstruct", Some("multiarray" | "_multiarray_umath")) => reconstruct(object),
        ("_mareconstruct", None) if module == "numpy.ma.core" => masked(object),
        _ => None,
    }
}

/// The scalar that `object` builds, as a 0-d tensor.
#[inline]
pub(crate) fn scalar<'g>(object: Object<'g>) -> Option<Tensor<'g>> {
    let (function, args) = object.as_plain_call()?;
    if function.name() != "scalar"
        || !matches!(
            core_module(function.module())?,
            "multiarray" | "_multiarray_umath"
        )
    {
        return None;
    }
    let [descriptor, data] = args.exactly()?;
    dense(dtype(descriptor)?, &[], false, data).filter(|scalar| match scalar.dtype() {
        DType::Unicode(_) => is_text(scalar),
        _ => true,
    })
}

fn is_text(scalar: &Tensor<'_>) -> bool {
    let is_code_point = |point| point <= u32::from(char::MAX);
    matches!(scalar.item(), Some(Scalar::Text(text)) if text.code_points().all(is_code_point))
}

/// What follows `numpy._core.`, which numpy 1 calls `numpy.core.`.
#[inline]
fn core_module(module: &str) -> Option<&str> {
    module
        .strip_prefix("numpy._core.")
        .or_else(|| module.strip_prefix("numpy.core."))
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
fn from_buffer(args: Items<'_>) -> Option<NdArray<'_>> {
    let ([data, descriptor, shape, order], rest) = args.split()?;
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
    Some(NdArray::new(ArrayOrigin::Numpy, Elements::Tensor(tensor)))
}

/// `_reconstruct(class, (0,), b"b")` with the state `(1, shape, dtype, fortran, data)`.
fn reconstruct(object: Object<'_>) -> Option<NdArray<'_>> {
    let [class, _, _] = object.args().exactly()?;
    let mut array = from_state(only_state(object)?.exactly()?)?;
    let plain = class
        .as_global()
        .is_some_and(|class| class.parts() == ("numpy", "ndarray"));
    array.subclass = (!plain).then_some(class);
    Some(array)
}

/// `_mareconstruct(class, base, (0,), "b")`, whose state goes on with the mask and a fill value.
fn masked(object: Object<'_>) -> Option<NdArray<'_>> {
    let [class, _, _, _] = object.args().exactly()?;
    let [version, shape, descriptor, fortran, data, mask, _] = only_state(object)?.exactly()?;
    let mut array = from_state([version, shape, descriptor, fortran, data])?;
    let bools = (mask_dtype(array.dtype())?, ByteOrder::Little);
    array.mask = Some(Box::new(dense(bools, array.shape(), flag(fortran)?, mask)?));
    array.subclass = Some(class);
    Some(array)
}

/// The state of a call that gets one BUILD, of a tuple, and nothing else.
#[inline]
pub(super) fn only_state(object: Object<'_>) -> Option<Items<'_>> {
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
    let ((dtype, order), shape, fortran) = (dtype(descriptor)?, dims(shape)?, flag(fortran)?);
    let elements = if dtype.has_objects() {
        // numpy lists these in C order even if the array is in Fortran order.
        let len = element_count(&shape, 1).ok()?;
        let values = data.as_sequence().filter(|values| values.len() == len)?;
        Elements::Objects(ObjectElements {
            dtype,
            shape,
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

#[inline]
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
