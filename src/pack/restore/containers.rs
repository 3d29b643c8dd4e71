//! Writes sequences, dicts and mixed values.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StructArray};

use super::instances;
use super::values::{Lists, Planned, Restored, as_lists, as_struct, child, unfit};
use crate::error::{Error, Result};
use crate::pack::encode::{Context, Encode, ITEM_COST};
use crate::pickle::{Collection, Kind, Writer, opcode as op};
use crate::python::original::Original;
use crate::unpack::provenance::{ITEM, KEY, Provenance, VALUE};
use crate::unpack::types::Type;

/// The sequence of type `original` that has the `len` values that `items` writes.
fn sequence(
    (original, len): (&Original<'_>, usize),
    w: &mut Writer<'_>,
    items: impl FnOnce(&mut Writer<'_>) -> Result<()>,
) -> Result<()> {
    let end: &[u8] = match original {
        Original::Tuple => {
            w.begin_tuple(len);
            return items(w).map(|()| w.end_tuple(len));
        }
        Original::Frozenset => &[op::FROZENSET],
        Original::Set => {
            w.op(op::EMPTY_SET);
            &[op::ADDITEMS]
        }
        Original::Deque { maxlen } => {
            w.begin_call("collections", "deque", 2);
            w.end_tuple(0);
            w.scalar(maxlen.map_or(Kind::None, |maxlen| Kind::Int(maxlen as i64)))?;
            w.end_call(2);
            &[op::APPENDS]
        }
        Original::UserList => {
            begin_user_data(w, "UserList");
            w.op(op::EMPTY_LIST);
            &[op::APPENDS, op::SETITEM, op::BUILD]
        }
        _ => {
            w.op(op::EMPTY_LIST);
            &[op::APPENDS]
        }
    };
    w.op(op::MARK);
    items(w).map(|()| w.raw(end))
}

/// The mapping of type `original` that has the keys and values that `entries` writes.
pub(super) fn mapping(
    original: &Original<'_>,
    w: &mut Writer<'_>,
    entries: impl FnOnce(&mut Writer<'_>) -> Result<()>,
) -> Result<()> {
    let end: &[u8] = match original {
        Original::OrderedDict => {
            w.begin_call("collections", "OrderedDict", 0);
            w.end_call(0);
            &[]
        }
        Original::Defaultdict { factory } => {
            w.global("collections", "defaultdict");
            factory
                .iter()
                .for_each(|factory| w.global(&factory.0, &factory.1));
            w.end_call(factory.iter().len());
            &[]
        }
        Original::Counter => {
            w.global("collections", "Counter");
            w.op(op::EMPTY_DICT);
            &[op::TUPLE1, op::REDUCE]
        }
        Original::UserDict => {
            begin_user_data(w, "UserDict");
            w.op(op::EMPTY_DICT);
            &[op::SETITEM, op::BUILD]
        }
        _ => {
            w.op(op::EMPTY_DICT);
            &[]
        }
    };
    w.op(op::MARK);
    entries(w)?;
    w.end(Collection::Dict);
    w.raw(end);
    Ok(())
}

/// Starts a `UserList` or one of its kin, up to the value of its one attribute.
pub(super) fn begin_user_data(w: &mut Writer<'_>, class: &str) {
    w.global("collections", class);
    w.raw(&[op::EMPTY_TUPLE, op::NEWOBJ, op::EMPTY_DICT]);
    w.str("data");
}

/// The type to write for sequences, which Python must be able to load where they are.
fn loadable(original: Original<'static>, has_json: bool, is_hashed: bool) -> Original<'static> {
    match original {
        // JSON gives lists, which no set can hold.
        Original::Set | Original::Frozenset if has_json => Original::Builtin,
        Original::Builtin if is_hashed => Original::Tuple,
        other => other,
    }
}

fn hashes_items(original: &Original<'_>, is_hashed: bool) -> bool {
    is_hashed || matches!(original, Original::Set | Original::Frozenset)
}

pub(super) fn list<'a>(
    (item, python): Planned<'_>,
    original: Original<'static>,
    lists: Lists<'a>,
    is_hashed: bool,
) -> Result<Encode<'a>> {
    let original = loadable(original, item.has_json(), is_hashed);
    let planned = (item, python.part(ITEM));
    let items = Restored::try_new(
        planned,
        lists.item,
        lists.items,
        hashes_items(&original, is_hashed),
    )?;
    Ok(Box::new(move |row, w, cx| {
        let range = (lists.range)(row);
        sequence((&original, range.len()), w, |w| {
            write_each(&items, range, w, cx)
        })
    }))
}

pub(super) fn write_each(
    items: &Restored<'_>,
    range: Range<usize>,
    w: &mut Writer<'_>,
    cx: &mut Context,
) -> Result<()> {
    cx.budget
        .spend(ITEM_COST.saturating_mul(range.len() as u64))?;
    (range.enumerate())
        .try_for_each(|(at, index)| items.write(index, w, cx).map_err(|e| e.under_index(at)))
}

pub(super) fn tuple<'a>(
    (items, python): (&[Type], &Provenance),
    original: Original<'static>,
    array: &'a StructArray,
    is_hashed: bool,
) -> Result<Encode<'a>> {
    let original = loadable(original, items.iter().any(Type::has_json), is_hashed);
    if array.num_columns() > items.len() {
        return Err(Error::mismatch(format_args!(
            "the plan has a tuple of only {}",
            items.len()
        )));
    }
    let items = items.iter().enumerate().map(|(index, item)| {
        let (name, is_hashed) = (index.to_string(), hashes_items(&original, is_hashed));
        let (field, array) = child(array, &name)?;
        Restored::try_new((item, python.part(&name)), field, array, is_hashed)
            .map_err(|e| e.under_index(index))
    });
    let items = items.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, w, cx| {
        cx.budget.spend(ITEM_COST * items.len() as u64)?;
        let mut items = items.iter().enumerate();
        sequence((&original, items.len()), w, |w| {
            items.try_for_each(|(at, item)| item.write(row, w, cx).map_err(|e| e.under_index(at)))
        })
    }))
}

/// Dicts, or the attributes of instances, from a map or from lists of pairs.
pub(super) fn map<'a>(
    (target, python): Planned<'_>,
    original: Original<'static>,
    array: &'a ArrayRef,
) -> Result<Encode<'a>> {
    let (pairs, range): (_, Box<dyn Fn(usize) -> Range<usize>>) = match array.as_map_opt() {
        Some(map) => {
            let offsets = map.value_offsets();
            (
                map.entries(),
                Box::new(|row| offsets[row] as usize..offsets[row + 1] as usize),
            )
        }
        None => {
            let lists = as_lists(target, array)?;
            (as_struct(target, lists.items)?, lists.range)
        }
    };
    let ([key, value], [keys, values], [key_field, value_field]) =
        (&target.children()[..], pairs.columns(), &pairs.fields()[..])
    else {
        return Err(unfit(target, array));
    };
    let keys = Restored::try_new((key, python.part(KEY)), key_field, keys, true)?;
    let values = Restored::try_new((value, python.part(VALUE)), value_field, values, false)?;
    // JSON gives lists, which cannot be keys.
    let stays_pairs = key.has_json();
    let entries = move |row: usize, w: &mut Writer<'_>, cx: &mut Context| {
        let range = range(row);
        cx.budget
            .spend((2 * ITEM_COST).saturating_mul(range.len() as u64))?;
        range.enumerate().try_for_each(|(at, index)| {
            let written = keys
                .write(index, w, cx)
                .and_then(|()| values.write(index, w, cx));
            if stays_pairs {
                w.end_tuple(2);
            }
            written.map_err(|error| error.under_index(at))
        })
    };
    Ok(match target {
        Type::Map {
            class: Some(class), ..
        } => instances::of_entries(class, python, entries),
        _ if stays_pairs => Box::new(move |row, w, cx| {
            sequence((&Original::Builtin, 0), w, |w| entries(row, w, cx))
        }),
        _ => Box::new(move |row, w, cx| mapping(&original, w, |w| entries(row, w, cx))),
    })
}

/// Each value from the one child that has it.
pub(super) fn kinds<'a, 'p>(
    array: &'a StructArray,
    planned: impl Fn(&str) -> Planned<'p>,
    is_hashed: bool,
) -> Result<Encode<'a>> {
    let kinds = array
        .fields()
        .iter()
        .zip(array.columns())
        .map(|(field, array)| {
            let restored = Restored::try_new(planned(field.name()), field, array, is_hashed);
            Ok((
                field.name(),
                restored.map_err(|error| error.under_key(field.name()))?,
            ))
        });
    let kinds = kinds.collect::<Result<Vec<_>>>()?;
    Ok(Box::new(move |row, w, cx| {
        let mut set = kinds.iter().filter(|(_, values)| !values.is_null(row));
        match (set.next(), set.next()) {
            (Some((_, values)), None) => return values.write(row, w, cx),
            (Some((first, _)), Some((second, _))) => {
                let message = format_args!("a mixed value has both {first:?} and {second:?} set");
                return Err(Error::mismatch(message));
            }
            (None, _) => w.none(),
        }
        Ok(())
    }))
}
