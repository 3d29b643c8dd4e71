//! The pickle of a tensor, as torch writes it.

use super::storage::{class_of, legacy_file};
use crate::error::{Error, Result};
use crate::pickle::Writer;
use crate::python::write_numpy::shape;
use crate::tensor::{Tensor, c_strides};

/// A contiguous tensor on the CPU, or a `Parameter` of that.
pub(crate) fn tensor(
    w: &mut Writer<'_>,
    tensor: &Tensor<'_>,
    is_parameter: bool,
    requires_grad: bool,
) -> Result<()> {
    let dtype = tensor.dtype();
    let class = class_of(dtype)
        .ok_or_else(|| Error::unsupported(format_args!("torch has no storage of {dtype}")))?;
    let end = |w: &mut Writer<'_>, requires_grad, args| {
        w.bool(requires_grad);
        w.begin_call("collections", "OrderedDict", 0);
        w.end_call(0);
        w.end_call(args);
    };
    if is_parameter {
        w.begin_call("torch._utils", "_rebuild_parameter", 3);
    }
    w.begin_call("torch._utils", "_rebuild_tensor_v2", 6);
    w.begin_call("torch.storage", "_load_from_bytes", 1);
    w.bytes(&legacy_file(
        class,
        tensor.len(),
        &tensor.to_packed_bytes()?,
    )?);
    w.end_call(1);
    w.int(0);
    shape(w, tensor.shape());
    shape(w, &c_strides(tensor.shape(), 1));
    end(w, requires_grad && !is_parameter, 6);
    if is_parameter {
        end(w, requires_grad, 3);
    }
    Ok(())
}
