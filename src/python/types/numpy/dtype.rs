//! numpy's pickled dtypes.

use super::{dims, only_state};
use crate::limits::{MAX_RECORD_DEPTH, MAX_RECORD_FIELDS, MAX_RECORD_NAME_BYTES};
use crate::pickle::{Items, Value};
use crate::tensor::{ByteOrder, DType, Dims, RecordField, RecordType, TimeStep, TimeUnit};

/// The dtype that `value` builds, if it is one that an array can have.
#[inline]
pub(crate) fn dtype(value: Value<'_>) -> Option<(DType, ByteOrder)> {
    element(value, 0, &mut Allowance::new())
}

/// The work that [`dtype`] does on `value`, whether or not it is a dtype.
pub(crate) fn scanned_len(value: Value<'_>) -> usize {
    let mut left = Allowance::new();
    element(value, 0, &mut left);
    (MAX_RECORD_FIELDS - left.fields) * size_of::<RecordField>()
        + (MAX_RECORD_NAME_BYTES - left.name_bytes)
}

/// What is left for one dtype. Records can share their parts, and so be far larger than their
/// pickle.
struct Allowance {
    fields: usize,
    name_bytes: usize,
}

impl Allowance {
    #[inline]
    fn new() -> Self {
        Self {
            fields: MAX_RECORD_FIELDS,
            name_bytes: MAX_RECORD_NAME_BYTES,
        }
    }
}

/// `numpy.dtype(code, align, copy)` and its state.
struct Descriptor<'g> {
    code: Value<'g>,
    order: Value<'g>,
    subarray: Value<'g>,
    names: Value<'g>,
    fields: Value<'g>,
    width: Value<'g>,
    flags: i64,
    /// Empty, or the metadata, which holds the unit of a time.
    rest: Items<'g>,
}

impl<'g> Descriptor<'g> {
    #[inline(always)]
    fn new(value: Value<'g>) -> Option<Self> {
        let object = value.as_object()?;
        if object.callable().as_global()?.parts() != ("numpy", "dtype") {
            return None;
        }
        let [code, _, _] = object.args().exactly()?;
        let ([version, order, subarray, names, fields, width, _, flags], rest) =
            only_state(object)?.split()?;
        let known = matches!((version.as_i64()?, rest.len()), (3, 0) | (4, 1));
        known.then_some(Self {
            code,
            order,
            subarray,
            names,
            fields,
            width,
            flags: flags.as_i64()?,
            rest,
        })
    }

    fn time_step(&self) -> Option<TimeStep> {
        let [_, step] = self.rest.get(0)?.as_tuple()?.exactly()?;
        let [unit, multiple, divisor, _] = step.as_tuple()?.exactly()?;
        let unit = TimeUnit::from_symbol(
            unit.as_bytes()
                .or_else(|| Some(unit.as_str()?.as_bytes()))?,
        )?;
        let multiple = u32::try_from(multiple.as_i64()?).ok()?;
        (divisor.as_i64()? == 1 && multiple > 0).then_some(TimeStep::new(unit, multiple))
    }
}

/// The bytes of a `str`, without the time that checking a long Python 2 string would take.
#[inline]
fn ascii(value: Value<'_>) -> Option<&[u8]> {
    value
        .as_bytes()
        .or_else(|| Some(value.as_str()?.as_bytes()))
        .filter(|text| text.len() <= 24)
}

fn element(
    value: Value<'_>,
    depth: usize,
    allowance: &mut Allowance,
) -> Option<(DType, ByteOrder)> {
    let Some(descriptor) = Descriptor::new(value) else {
        let string = is_string_dtype(value).then_some((DType::String, ByteOrder::Little));
        return string.or_else(|| stateless_time(value));
    };
    let order = match ascii(descriptor.order)? {
        b"<" | b"|" | b"=" => ByteOrder::Little,
        b">" => ByteOrder::Big,
        _ => return None,
    };
    if !descriptor.subarray.is_none() {
        return None;
    }
    let dtype = match ascii(descriptor.code) {
        Some(code) => DType::from_code(code)?,
        // A recarray names its scalar type in place of a code.
        None if descriptor.code.as_global()?.parts() == ("numpy", "record") => DType::Void(0),
        None => return None,
    };
    // As in numpy, the width in the state overrides the one in the code.
    let width = || u32::try_from(descriptor.width.as_i64()?).ok();
    let dtype = match dtype {
        DType::Void(_) if !descriptor.names.is_none() => {
            DType::Record(record(&descriptor, depth + 1, allowance)?)
        }
        DType::Void(_) => DType::Void(width()?),
        DType::Bytes(_) => DType::Bytes(width()?),
        DType::Unicode(_) => DType::Unicode(width().filter(|width| width % 4 == 0)? / 4),
        DType::DateTime64(_) => DType::DateTime64(descriptor.time_step()?),
        DType::TimeDelta64(_) => DType::TimeDelta64(descriptor.time_step()?),
        fixed => fixed,
    };
    let holds_references = descriptor.flags & 1 != 0;
    (!holds_references || dtype.has_objects()).then_some((dtype, order))
}

/// `numpy.dtype("<M8[ms]")`, which is how this crate writes a time.
fn stateless_time(value: Value<'_>) -> Option<(DType, ByteOrder)> {
    let (function, args) = value.as_object()?.as_plain_call()?;
    let [code] = args.exactly()?;
    if function.parts() != ("numpy", "dtype") {
        return None;
    }
    let parsed = DType::parse(std::str::from_utf8(ascii(code)?).ok()?).ok()?;
    matches!(parsed.0, DType::DateTime64(_) | DType::TimeDelta64(_)).then_some(parsed)
}

fn is_string_dtype(value: Value<'_>) -> bool {
    let call = value.as_object().and_then(|object| object.as_plain_call());
    call.is_some_and(|(function, _)| {
        function.parts() == ("numpy._core._internal", "_convert_to_stringdtype_kwargs")
    })
}

/// Each of `names` is a key of `fields`, whose values are `(dtype, offset[, title])`.
fn record(
    descriptor: &Descriptor<'_>,
    depth: usize,
    allowance: &mut Allowance,
) -> Option<RecordType> {
    let (names, entries) = (descriptor.names.as_tuple()?, descriptor.fields.as_dict()?);
    // A field with a title is there twice.
    if depth > MAX_RECORD_DEPTH || entries.len() > 2 * names.len() {
        return None;
    }
    allowance.fields = allowance.fields.checked_sub(names.len())?;
    let mut by_name = foldhash::HashMap::default();
    for (key, entry) in entries {
        let name = key.as_str()?;
        allowance.name_bytes = allowance.name_bytes.checked_sub(name.len())?;
        by_name.insert(name, entry);
    }
    let mut fields = Vec::with_capacity(names.len());
    for name in names {
        let name = name.as_str()?;
        let ([mut inner, offset], _) = by_name.remove(name)?.as_tuple()?.split()?;
        let mut shape = Dims::new();
        // A subarray may be of subarrays.
        for _ in 0..MAX_RECORD_DEPTH {
            let Some(subarray) = Descriptor::new(inner).and_then(|inner| inner.subarray.as_tuple())
            else {
                break;
            };
            let [base, lengths] = subarray.exactly()?;
            shape.extend(dims(lengths)?);
            inner = base;
        }
        let (dtype, order) = element(inner, depth, allowance)?;
        fields.push(
            RecordField::new(name, dtype, offset.as_usize()?)
                .with_byte_order(order)
                .with_shape(&shape),
        );
    }
    RecordType::try_new(fields, descriptor.width.as_usize()?).ok()
}

/// The dtype of a masked array's mask: the same fields without gaps, each a bool.
pub(super) fn mask_dtype(dtype: &DType) -> Option<DType> {
    let DType::Record(record) = dtype else {
        return Some(DType::Bool);
    };
    let mut fields = Vec::new();
    let mut end = 0_usize;
    for field in record.fields() {
        let bools = mask_dtype(field.dtype())?;
        let len = bools.width().checked_mul(field.shape().iter().product())?;
        fields.push(RecordField::new(field.name(), bools, end).with_shape(field.shape()));
        end = end.checked_add(len)?;
    }
    RecordType::try_new(fields, end).ok().map(DType::Record)
}
