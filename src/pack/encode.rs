//! One encoder for each Arrow type. Each writes opcodes straight from the array's buffers.

use std::fmt::Write as _;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayAccessor, ArrayRef, ListLikeArray, downcast_dictionary_array, downcast_run_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, ToByteSlice};
use arrow_schema::{DataType, Field, Fields};

use super::{map, temporal};
use crate::column::{BadCells, CellPolicy, PickledObjectArray, PickledObjectType, TensorArray};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Loader};
use crate::limits::Budget;
use crate::pickle::{Collection, Decoder, Writer, write_value};
use crate::python::write_numpy::Scalars;
use crate::python::{write, write_numpy};
use crate::tensor::DType;

/// What the encoders share from one value to the next.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) bad: BadCells,
    /// Whether the pickle is only going to be printed. A value that Python cannot hold, such as a
    /// date after the year 9999, is then written as text or as its storage instead of being refused.
    pub(crate) for_printing: bool,
    /// What the current row may still expand to. Dictionaries, runs and views let a row be far
    /// larger than its array.
    pub(crate) budget: Budget,
    pub(crate) decoder: Decoder,
    /// Room for the text of a decimal.
    text: String,
    /// What writes a number of under 64 bits as a numpy scalar, if those are to keep their width.
    pub(super) scalars: Option<Scalars>,
}

impl Context {
    pub(crate) fn new(policy: CellPolicy, for_printing: bool) -> Self {
        Self {
            bad: BadCells::new(policy),
            for_printing,
            budget: policy.limits().budget(0),
            decoder: Decoder::new().with_limits(policy.limits()),
            text: String::new(),
            scalars: None,
        }
    }

    /// For the values of one pickle, in which numbers keep their width.
    pub(crate) fn keeping_widths() -> Self {
        Self {
            scalars: Some(Scalars::default()),
            ..Self::new(CellPolicy::new(), false)
        }
    }
}

/// Writes the value at an index that is not null.
pub(super) type Encode<'a> = Box<dyn Fn(usize, &mut Writer<'_>, &mut Context) -> Result<()> + 'a>;

/// Writes the values of one array as Python values.
pub(crate) struct Values<'a> {
    nulls: Option<NullBuffer>,
    encode: Encode<'a>,
}

impl<'a> Values<'a> {
    pub(crate) fn try_new(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        let encode = match extension(field, array)? {
            Some(encode) => encode,
            None => storage(field, array)?,
        };
        let nulls = match array.data_type() {
            // Their logical nulls would take a bit for each value, and a tiny array of these types
            // can have any number of values.
            DataType::Null | DataType::RunEndEncoded(..) => None,
            _ => array.nulls().cloned(),
        };
        Ok(Self { nulls, encode })
    }

    /// Writes one value, or `None` for a null.
    #[inline]
    pub(crate) fn write(&self, index: usize, w: &mut Writer<'_>, cx: &mut Context) -> Result<()> {
        if self.nulls.iter().any(|nulls| nulls.is_null(index)) {
            w.none();
            return Ok(());
        }
        (self.encode)(index, w, cx)
    }
}

/// The encoder of an extension type that is more than its storage.
fn extension<'a>(field: &Field, array: &'a ArrayRef) -> Result<Option<Encode<'a>>> {
    use DataType::*;
    Ok(Some(
        match (field.extension_type_name(), array.data_type()) {
            (None, _) | (_, Null | Dictionary(..) | RunEndEncoded(..)) => return Ok(None),
            _ if PickledObjectType::tags(field) => objects(array)?,
            _ if TensorArray::supports(field) => tensors(field, array)?,
            (Some("arrow.uuid"), FixedSizeBinary(16)) => {
                each(array.as_fixed_size_binary(), |w, bytes| {
                    write::uuid(w, bytes.try_into().expect("the width is 16"))
                })
            }
            (Some("arrow.json"), Utf8) => json(array.as_string::<i32>()),
            (Some("arrow.json"), LargeUtf8) => json(array.as_string::<i64>()),
            (Some("arrow.json"), Utf8View) => json(array.as_string_view()),
            (Some("arrow.bool8"), Int8) => {
                each(array.as_primitive::<Int8Type>(), |w, v| w.bool(v != 0))
            }
            _ => return Ok(None),
        },
    ))
}

fn storage<'a>(field: &Field, array: &'a ArrayRef) -> Result<Encode<'a>> {
    use DataType::*;
    Ok(match array.data_type() {
        Null => Box::new(|_, w, _| {
            w.none();
            Ok(())
        }),
        Boolean => each(array.as_boolean(), |w, value| w.bool(value)),
        Int8 => narrow::<Int8Type>(array, DType::Int8, |w, v| w.int(v.into())),
        Int16 => narrow::<Int16Type>(array, DType::Int16, |w, v| w.int(v.into())),
        Int32 => narrow::<Int32Type>(array, DType::Int32, |w, v| w.int(v.into())),
        Int64 => each(array.as_primitive::<Int64Type>(), |w, v| w.int(v)),
        UInt8 => narrow::<UInt8Type>(array, DType::UInt8, |w, v| w.int(v.into())),
        UInt16 => narrow::<UInt16Type>(array, DType::UInt16, |w, v| w.int(v.into())),
        UInt32 => narrow::<UInt32Type>(array, DType::UInt32, |w, v| w.int(v.into())),
        UInt64 => each(array.as_primitive::<UInt64Type>(), |w, v| w.i128(v.into())),
        Float16 => narrow::<Float16Type>(array, DType::Float16, |w, v| w.float(v.into())),
        Float32 => narrow::<Float32Type>(array, DType::Float32, |w, v| w.float(v.into())),
        Float64 => each(array.as_primitive::<Float64Type>(), |w, v| w.float(v)),
        Decimal32(_, scale) => decimals::<Decimal32Type>(array, *scale),
        Decimal64(_, scale) => decimals::<Decimal64Type>(array, *scale),
        Decimal128(_, scale) => decimals::<Decimal128Type>(array, *scale),
        Decimal256(_, scale) => decimals::<Decimal256Type>(array, *scale),
        Utf8 => strings(array.as_string::<i32>()),
        LargeUtf8 => strings(array.as_string::<i64>()),
        Utf8View => strings(array.as_string_view()),
        Binary => bytes(array.as_binary::<i32>()),
        LargeBinary => bytes(array.as_binary::<i64>()),
        BinaryView => bytes(array.as_binary_view()),
        FixedSizeBinary(_) => bytes(array.as_fixed_size_binary()),
        Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..) | Duration(_) | Interval(_) => {
            temporal::encoder(array)?
        }
        List(item) => lists(item, array.as_list::<i32>())?,
        LargeList(item) => lists(item, array.as_list::<i64>())?,
        ListView(item) => lists(item, array.as_list_view::<i32>())?,
        LargeListView(item) => lists(item, array.as_list_view::<i64>())?,
        FixedSizeList(item, _) => lists(item, array.as_fixed_size_list())?,
        Struct(fields) => structs(fields, array.as_struct().columns())?,
        Map(..) => map::encoder(array.as_map())?,
        Union(fields, _) => {
            let union = array.as_union();
            let mut members = Vec::from_iter((0..=u8::MAX).map(|_| None));
            for (id, field) in fields.iter() {
                members[usize::from(id as u8)] = Some(Values::try_new(field, union.child(id))?);
            }
            Box::new(move |row, w, cx| {
                let member = members[usize::from(union.type_id(row) as u8)].as_ref();
                let member = member.ok_or_else(|| Error::malformed("no such member of a union"))?;
                member.write(union.value_offset(row), w, cx)
            })
        }
        Dictionary(..) => downcast_dictionary_array! {
            array => {
                let values = Values::try_new(field, array.values())?;
                Box::new(move |row, w, cx| values.write(array.keys().value(row).as_usize(), w, cx))
            }
            _ => unreachable!("the type is a dictionary"),
        },
        RunEndEncoded(_, inner) => downcast_run_array! {
            array => {
                // Either field may bear the extension name.
                let field = if field.extension_type_name().is_some() { field } else { inner };
                let values = Values::try_new(field, array.values())?;
                Box::new(move |row, w, cx| values.write(array.get_physical_index(row), w, cx))
            }
            _ => unreachable!("the type is run-end encoded"),
        },
    })
}

/// An encoder of values that always fit.
pub(super) fn each<'a, A: ArrayAccessor + 'a>(
    array: A,
    write: impl Fn(&mut Writer<'_>, A::Item) + 'a,
) -> Encode<'a> {
    Box::new(move |row, w, _| {
        write(w, array.value(row));
        Ok(())
    })
}

/// An encoder of numbers that are narrower than Python's, as which `widened` writes them.
fn narrow<'a, T: ArrowPrimitiveType>(
    array: &'a ArrayRef,
    dtype: DType,
    widened: impl Fn(&mut Writer<'_>, T::Native) + 'a,
) -> Encode<'a> {
    let array = array.as_primitive::<T>();
    Box::new(move |row, w, cx| match &mut cx.scalars {
        Some(scalars) => scalars.write(w, &dtype, array.value(row).to_byte_slice()),
        None => {
            widened(w, array.value(row));
            Ok(())
        }
    })
}

fn decimals<T: DecimalType<Native: std::fmt::Display>>(array: &ArrayRef, scale: i8) -> Encode<'_> {
    let array = array.as_primitive::<T>();
    Box::new(move |row, w, Context { text, .. }| {
        text.clear();
        write!(text, "{}", array.value(row)).expect("a String takes any text");
        // The text is that of Python's `str`, so that it prints as Python would print it.
        let first = usize::from(text.starts_with('-'));
        let (digits, scale) = ((text.len() - first) as isize, isize::from(scale));
        let exponent = digits - 1 - scale;
        if scale < 0 || exponent < -6 {
            if digits > 1 {
                text.insert(first + 1, '.');
            }
            write!(text, "E{exponent:+}").expect("a String takes any text");
        } else if scale > 0 {
            (digits..=scale).for_each(|_| text.insert(first, '0'));
            text.insert(text.len() - scale as usize, '.');
        }
        write::decimal(w, text)
    })
}

fn strings<'a>(array: impl ArrayAccessor<Item = &'a str> + 'a) -> Encode<'a> {
    Box::new(move |row, w, cx| {
        let text = array.value(row);
        cx.budget.spend(text.len() as u64).map(|()| w.str(text))
    })
}

fn bytes<'a>(array: impl ArrayAccessor<Item = &'a [u8]> + 'a) -> Encode<'a> {
    Box::new(move |row, w, cx| {
        let bytes = array.value(row);
        cx.budget.spend(bytes.len() as u64).map(|()| w.bytes(bytes))
    })
}

/// The tagged form is not looked for, since such a column holds data and must not name calls.
fn json<'a>(array: impl ArrayAccessor<Item = &'a str> + 'a) -> Encode<'a> {
    Box::new(move |row, w, cx| {
        let text = array.value(row);
        cx.budget.spend(text.len() as u64)?;
        let limits = cx.bad.policy.limits();
        let document = &json::parse(text.as_bytes(), limits)?;
        let loader = Loader {
            document,
            limits,
            budget: &mut cx.budget,
            // An array in muutils' form is printed as the JSON that it is.
            arrays: !cx.for_printing,
        };
        loader.write(document.tree.root(), w)
    })
}

/// An object column inside a value. Each of its pickles numbers its memo from 0, so it cannot be
/// copied into the outer pickle, and is decoded and written again.
fn objects(array: &ArrayRef) -> Result<Encode<'_>> {
    let cells = match array.data_type() {
        DataType::FixedSizeBinary(_) => arrow_cast::cast(array, &DataType::LargeBinary)?,
        _ => array.clone(),
    };
    let cells = PickledObjectArray::try_from_storage(&cells)?;
    Ok(Box::new(move |row, w, cx| {
        let cell = cells.value(row).as_bytes().unwrap_or_default();
        cx.budget.spend(cell.len() as u64)?;
        match cx.bad.check(cx.decoder.decode(cell))? {
            Some(graph) => write_value(w, graph.root())?,
            None => w.none(),
        }
        Ok(())
    }))
}

fn tensors<'a>(field: &Field, array: &'a ArrayRef) -> Result<Encode<'a>> {
    let (tensors, stored) = (TensorArray::try_new(field, array)?, storage(field, array)?);
    Ok(Box::new(move |row, w, cx| match tensors.value(row) {
        Ok(tensor) => {
            cx.budget.spend(tensor.packed_len() as u64)?;
            write_numpy::ndarray(w, &tensor)
        }
        Err(error) if cx.for_printing && error.kind() == ErrorKind::Unsupported => {
            stored(row, w, cx)
        }
        Err(error) => Err(error),
    }))
}

fn lists<'a>(item: &Field, array: &'a impl ListLikeArray) -> Result<Encode<'a>> {
    let items = Values::try_new(item, array.values())?;
    Ok(Box::new(move |row, w, cx| {
        let range = array.element_range(row);
        cx.budget
            .spend(ITEM_COST.saturating_mul(range.len() as u64))?;
        w.begin(Collection::List);
        for (position, index) in range.enumerate() {
            let written = items.write(index, w, cx);
            written.map_err(|error| error.under_index(position))?;
        }
        w.end(Collection::List);
        Ok(())
    }))
}

/// A `dict`, or a list of pairs if a name repeats.
fn structs<'a>(fields: &'a Fields, columns: &'a [ArrayRef]) -> Result<Encode<'a>> {
    let names: foldhash::HashSet<_> = fields.iter().map(|field| field.name()).collect();
    let (pairs, collection) = match names.len() < fields.len() {
        true => (true, Collection::List),
        false => (false, Collection::Dict),
    };
    let cost = fields.iter().map(|f| f.name().len() as u64 + ITEM_COST);
    let cost = cost.sum();
    let members = fields.iter().zip(columns).map(|(field, column)| {
        let values = Values::try_new(field, column).map_err(|e| e.in_column(field.name()))?;
        let mut key = Vec::new();
        Writer::fragment(&mut key).str(field.name());
        Ok((field.name().as_str(), key, values))
    });
    let members = members.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, w, cx| {
        cx.budget.spend(cost)?;
        w.begin(collection);
        for (name, key, values) in &members {
            w.raw(key);
            let written = values.write(row, w, cx);
            written.map_err(|error| error.under_key(name))?;
            if pairs {
                w.end_tuple(2);
            }
        }
        w.end(collection);
        Ok(())
    }))
}

/// What an item of a container takes from the budget. The smallest item, one bit of a boolean
/// array, adds as much to the budget, so that an array without repeats always fits.
pub(super) const ITEM_COST: u64 = 8;
