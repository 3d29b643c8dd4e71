//! Writes values that have no parts, and the few records that stand for one.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use serde_json::Value as Json;

use super::containers::begin_user_data;
use super::values::{Restored, UNPLANNED, as_struct, child};
use crate::error::{Error, Result};
use crate::pack::encode::{Encode, Values};
use crate::pack::temporal::nanos_per;
use crate::pickle::{Kind, Text, Writer, opcode as op};
use crate::python::original::{Class, Original, PandasUnit};
use crate::python::types::pillow;
use crate::python::{Time, write, write_times};
use crate::tensor::NANOS_PER_DAY;
use crate::unpack::types::Type;

pub(super) fn encoder<'a>(
    target: &Type,
    original: Original<'static>,
    field: &Field,
    array: &'a ArrayRef,
) -> Result<Encode<'a>> {
    use DataType::*;
    let stored = match array.data_type() {
        Dictionary(_, values) => values,
        other => other,
    };
    let is_text = stored.is_string();
    let is_bytes = matches!(
        stored,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_)
    );
    Ok(match (target, original) {
        (Type::Json, _) if is_text => as_packed(&target.to_field("")?, array)?,
        (Type::Pickle, _) if is_bytes => as_packed(&target.to_field("")?, array)?,
        (Type::Fraction, _) => call_of_fields(
            ("fractions", "Fraction"),
            ["numerator", "denominator"],
            target,
            array,
        )?,
        (Type::Complex64 | Type::Complex128, _) => {
            call_of_fields(("builtins", "complex"), ["re", "im"], target, array)?
        }
        (Type::Png, _) => {
            let files = cast(child(as_struct(target, array)?, "bytes")?.1, &LargeBinary)?;
            let files = files.as_binary::<i64>().clone();
            Box::new(move |row, w, cx| {
                pillow::png::write_decoded(w, files.value(row), &mut cx.budget)
            })
        }
        (Type::Enum { values, .. }, Original::Call(class)) => {
            let values = values.clone();
            each_bytes(array, move |w, name| {
                let name = String::from_utf8_lossy(name);
                let Some(value) = values.get(&*name) else {
                    w.global(&class.0, &format!("{}.{name}", class.1));
                    return Ok(());
                };
                w.global(&class.0, &class.1);
                member_value(w, value).map(|()| w.end_call(1))
            })?
        }
        (_, Original::Call(class)) if is_text || is_bytes => each_bytes(array, move |w, text| {
            w.global(&class.0, &class.1);
            write_text(w, text).map(|()| w.end_call(1))
        })?,
        (_, Original::Global) if is_text => each_bytes(array, |w, name| {
            let class = Class::from_dotted(&String::from_utf8_lossy(name));
            w.global(&class.0, &class.1);
            Ok(())
        })?,
        (_, Original::UserString) if is_text => each_bytes(array, |w, text| {
            begin_user_data(w, "UserString");
            write_text(w, text).map(|()| w.raw(&[op::SETITEM, op::BUILD]))
        })?,
        (Type::StrBytes, _) if is_bytes => each_bytes(array, write_text)?,
        (_, Original::Bytearray) if is_bytes => {
            each_bytes(array, |w, bytes| w.scalar(Kind::ByteArray(bytes)))?
        }
        (_, Original::Decimal) if is_text => each_bytes(array, |w, text| {
            write::decimal(w, &String::from_utf8_lossy(text))
        })?,
        (_, Original::Uuid) if is_text || is_bytes => each_bytes(array, move |w, bytes| {
            let uuid = if is_text {
                uuid::Uuid::try_parse_ascii(bytes)
            } else {
                uuid::Uuid::from_slice(bytes)
            };
            write::uuid(
                w,
                uuid.map_err(|_| Error::mismatch("this is no UUID"))?
                    .into_bytes(),
            );
            Ok(())
        })?,
        (Type::Decimal { .. }, Original::Builtin) if matches!(stored, Decimal128(_, 0)) => {
            let ints = cast(array, stored)?
                .as_primitive::<Decimal128Type>()
                .clone();
            Box::new(move |row, w, _| {
                w.i128(ints.value(row));
                Ok(())
            })
        }
        (Type::Timestamp { .. }, Original::Datetime { zone, pandas }) => {
            each_count(target, array, move |w, nanos| {
                write_times::datetime(w, nanos, zone.as_ref(), pandas)
            })?
        }
        (Type::Duration(_), original) => {
            let unit = match original {
                Original::PandasTimedelta(unit) => Some(unit),
                _ => None,
            };
            // A pandas time among Python's can be finer than they are.
            let finest = PandasUnit::Ns;
            each_count(target, array, move |w, nanos| {
                write_times::timedelta(w, nanos, unit.or((nanos % 1000 != 0).then_some(finest)))
            })?
        }
        (Type::Time(_), _) if is_text => each_count(target, array, |w, nanos| {
            let time = nanos
                .try_into()
                .ok()
                .and_then(Time::from_nanos_since_midnight);
            write::time(
                w,
                time.ok_or_else(|| Error::mismatch("this is no time of day"))?,
            )
        })?,
        _ => as_packed(field, array)?,
    })
}

/// Writes the values as `pack` does.
fn as_packed<'a>(field: &Field, array: &'a ArrayRef) -> Result<Encode<'a>> {
    let values = Values::try_new(field, array)?;
    Ok(Box::new(move |row, w, cx| values.write(row, w, cx)))
}

fn call_of_fields<'a>(
    (module, name): (&'static str, &'static str),
    names: [&str; 2],
    target: &Type,
    array: &'a ArrayRef,
) -> Result<Encode<'a>> {
    let [first, second] = names.map(|name| {
        let (field, array) = child(as_struct(target, array)?, name)?;
        Restored::try_new(UNPLANNED, field, array, false)
    });
    let args = [first?, second?];
    Ok(Box::new(move |row, w, cx| {
        if args.iter().any(|arg| arg.is_null(row)) {
            return Err(Error::mismatch(format_args!("a part of a {name} is null")));
        }
        w.begin_call(module, name, 2);
        args.iter()
            .try_for_each(|arg| arg.write(row, w, cx))
            .map(|()| w.end_call(2))
    }))
}

/// An encoder of text or bytes in any layout.
fn each_bytes<'a>(
    array: &ArrayRef,
    write: impl Fn(&mut Writer<'_>, &[u8]) -> Result<()> + 'a,
) -> Result<Encode<'a>> {
    let array = cast(array, &DataType::LargeBinary)?
        .as_binary::<i64>()
        .clone();
    Ok(Box::new(move |row, w, cx| {
        cx.budget.spend(array.value(row).len() as u64)?;
        write(w, array.value(row))
    }))
}

fn write_text(w: &mut Writer<'_>, bytes: &[u8]) -> Result<()> {
    let is_text = simdutf8::basic::from_utf8(bytes).is_ok() || Text::new(bytes).is_some();
    is_text
        .then(|| w.text(bytes))
        .ok_or_else(|| Error::mismatch("these bytes are no text"))
}

fn each_count<'a>(
    target: &Type,
    array: &ArrayRef,
    write: impl Fn(&mut Writer<'_>, i128) -> Result<()> + 'a,
) -> Result<Encode<'a>> {
    let (counts, unit) = counts(target, array)?;
    Ok(Box::new(move |row, w, _| {
        write(w, i128::from(counts.value(row)) * unit)
    }))
}

/// The counts of a column of times, and their unit in nanoseconds. DuckDB makes integers of
/// durations, and a plain file has text for some times.
pub(super) fn counts(target: &Type, array: &ArrayRef) -> Result<(Int64Array, i128)> {
    use DataType::*;
    let array = match (array.data_type(), target.to_field("")?.data_type()) {
        (Date32 | Timestamp(..) | Duration(_) | Time64(_), _) => array.clone(),
        (_, Timestamp(unit, _)) => cast(array, &Timestamp(*unit, None))?,
        (_, planned) => cast(array, planned)?,
    };
    let unit = match array.data_type() {
        Date32 => NANOS_PER_DAY,
        Timestamp(unit, _) | Duration(unit) | Time64(unit) => nanos_per(*unit),
        _ => return Err(super::values::unfit(target, &array)),
    };
    Ok((
        cast(&array, &Int64)?.as_primitive::<Int64Type>().clone(),
        unit,
    ))
}

/// The value of an enum's member, in which an array is a tuple.
fn member_value(w: &mut Writer<'_>, value: &Json) -> Result<()> {
    match value {
        Json::Null => w.none(),
        Json::Bool(value) => w.bool(*value),
        Json::String(text) => w.str(text),
        Json::Number(number) => match number.as_i128() {
            Some(int) => w.i128(int),
            None => w.float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Json::Array(items) => {
            w.begin_tuple(items.len());
            items.iter().try_for_each(|item| member_value(w, item))?;
            w.end_tuple(items.len());
        }
        Json::Object(_) => {
            return Err(Error::mismatch("the value of a member cannot be an object"));
        }
    }
    Ok(())
}

/// A cast that fails where a value would become null.
pub(super) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let exact = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, to, &exact).map_err(Error::mismatch)
}
