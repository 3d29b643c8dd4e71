//! The bytes of a scalar or a vector, for a reader that knows which dtype to expect.

use super::{dtype, flag, has_dtype_metadata, only_state};
use crate::limits::Budget;
use crate::pickle::Value;
use crate::python::cost::CALL_COST;
use crate::tensor::{ByteOrder, DType};

/// The elements of a scalar or of a plain array of one axis, in this machine's byte order.
///
/// [`Value::data`] gives a tensor of the same elements, which takes longer to make.
pub(crate) struct PackedBytes<'g> {
    /// `None` for a scalar.
    pub(crate) len: Option<usize>,
    pub(crate) bytes: &'g [u8],
}

impl<'g> PackedBytes<'g> {
    /// `None` unless `value` has the `expected` dtype, which is that of a number or a bool.
    #[inline]
    pub(crate) fn of(value: Value<'g>, expected: &DType) -> Option<Self> {
        let object = value.as_object()?;
        let (function, args) = (object.callable().as_global()?, object.args());
        let module = function.module();
        let module = (module.strip_prefix("numpy._core.")).or(module.strip_prefix("numpy.core."))?;
        let (descriptor, shape, data) = match (module, function.name()) {
            ("multiarray", "scalar") if object.is_plain_call() => {
                let [descriptor, data] = args.exactly()?;
                (descriptor, None, data)
            }
            ("numeric", "_frombuffer") if object.is_plain_call() => {
                let [data, descriptor, shape, order] = args.exactly()?;
                order
                    .is_str("C")
                    .then_some((descriptor, Some(shape), data))?
            }
            ("multiarray", "_reconstruct") => {
                let [class, _, _] = args.exactly()?;
                let [version, shape, descriptor, fortran, data] = only_state(object)?.exactly()?;
                let is_plain = class.as_global()?.parts() == ("numpy", "ndarray")
                    && version.as_i64()? == 1
                    && !flag(fortran)?;
                is_plain.then_some((descriptor, Some(shape), data))?
            }
            _ => return None,
        };
        let len = match shape {
            Some(_) if has_dtype_metadata(object) => return None,
            Some(shape) => Some(shape.as_tuple()?.exactly::<1>()?[0].as_usize()?),
            None => None,
        };
        let ((found, order), bytes) = (dtype(descriptor)?, data.as_bytes()?);
        let fits = cfg!(target_endian = "little")
            && (&found, order) == (expected, ByteOrder::Little)
            && len.unwrap_or(1).checked_mul(expected.width())? == bytes.len();
        fits.then_some(Self { len, bytes })
    }

    /// What a walk pays to recognise the value and to copy its elements.
    #[inline]
    pub(crate) fn cost(&self) -> u64 {
        Budget::PER_VALUE + (self.len.map_or(0, |_| CALL_COST) + self.bytes.len()) as u64
    }
}
