//! The wrappers that joblib pickles in place of numpy arrays.

use super::numpy::dims;
use super::numpy::dtype::{dtype, scanned_len};
use super::{Entry, Form};
use crate::error::{Error, Result};
use crate::pickle::{Global, InlineArray, Object, Wrappers};
use crate::python::reduction::Reduction;
use crate::tensor::element_count;

/// The decoder replaces each wrapper that is used as joblib uses it, so no call of one is left.
#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("joblib.numpy_pickle sklearn.externals.joblib.numpy_pickle", "NumpyArrayWrapper")
        .allowed_as(Form::ArrayClass),
];

pub(crate) const WRAPPERS: Wrappers = Wrappers {
    is_class,
    array_after,
};

/// Other packages have had a copy of joblib inside them.
fn is_class(class: Global<'_>) -> bool {
    let (module, name) = class.parts();
    name.ends_with("ArrayWrapper") && module.len() < 256 && module.contains("joblib.numpy_pickle")
}

fn array_after(object: Object<'_>) -> Result<Option<InlineArray<'_>>> {
    let call = Reduction::of(object);
    match call.callable.as_global().filter(|&class| is_class(class)) {
        None => Ok(None),
        Some(class) if class.name() != "NumpyArrayWrapper" => Err(Error::unsupported(
            "this is the layout of joblib before 0.10, whose arrays are in .npy or .z files beside \
             it; load it with joblib and dump it again",
        )),
        Some(_) => wrapped(&call).map(Some).ok_or_else(|| {
            Error::unsupported("joblib's wrapper of an array has an unknown form or dtype")
        }),
    }
}

/// Any other attribute could change how joblib reads on, so only these pass.
fn wrapped<'g>(call: &Reduction<'g>) -> Option<InlineArray<'g>> {
    const NAMES: [&str; 6] = [
        "subclass",
        "shape",
        "order",
        "dtype",
        "allow_mmap",
        "numpy_array_alignment_bytes",
    ];
    let is_plain = call.is_bare() && call.object.states().len() == 1;
    let mut found = [None; NAMES.len()];
    for (key, value) in call.object.state().filter(|_| is_plain)?.as_dict()? {
        let position = NAMES.iter().position(|name| key.is_str(name))?;
        found[position].replace(value).is_none().then_some(())?;
    }
    let [class, shape, order, descriptor, _, alignment] = found;
    let (shape, order, descriptor) = (shape?, order?, descriptor?);
    let ((dtype, _), lengths) = (dtype(descriptor)?, dims(shape)?);
    let len = element_count(&lengths, dtype.width()).ok()? * dtype.width();
    (order.is_str("F") || order.is_str("C")).then_some(InlineArray {
        class: class?,
        shape,
        dtype: descriptor,
        is_fortran: order.is_str("F"),
        len: (!dtype.has_objects()).then_some(len as u64),
        is_padded: alignment.is_some_and(|alignment| !alignment.is_none()),
        cost: scanned_len(descriptor),
    })
}
