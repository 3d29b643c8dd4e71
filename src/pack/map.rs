//! Arrow's maps as dicts, or as lists of pairs where a dict would lose an entry.

use std::ops::Range;

use arrow_array::{Array, MapArray};
use arrow_schema::{DataType, Field};

use super::encode::{Context, Encode, ITEM_COST, Values};
use crate::error::Result;
use crate::pickle::{Collection, Writer};
use crate::python::has_repeats;

/// Whether Python would find two of the keys in `range` equal.
fn keys_repeat(keys: &Values, range: Range<usize>, cx: &mut Context) -> Result<bool> {
    const MINUS_ZERO: [u8; 9] = [crate::pickle::opcode::BINFLOAT, 0x80, 0, 0, 0, 0, 0, 0, 0];
    let (mut opcodes, mut spans) = (Vec::new(), Vec::new());
    for index in range {
        let start = opcodes.len();
        keys.write(index, &mut Writer::fragment(&mut opcodes), cx)?;
        if opcodes[start..] == MINUS_ZERO {
            opcodes[start + 1] = 0;
        }
        spans.push(start..opcodes.len());
    }
    Ok(has_repeats(spans.into_iter().map(|span| &opcodes[span])))
}

/// Whether keys of this type are hashable, and equal in Python just when their opcodes are.
fn suits_a_dict(field: &Field, data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => suits_a_dict(field, values),
        _ if data_type.is_nested() => false,
        _ => matches!(field.extension_type_name(), None | Some("arrow.uuid")),
    }
}

pub(super) fn encoder(array: &MapArray) -> Result<Encode<'_>> {
    let fields = array.entries().fields();
    let hashable = suits_a_dict(&fields[0], array.keys().data_type());
    let keys = Values::try_new(&fields[0], array.keys())?;
    let values = Values::try_new(&fields[1], array.values())?;
    let offsets = array.value_offsets();
    Ok(Box::new(move |row, w, cx| {
        let range = offsets[row] as usize..offsets[row + 1] as usize;
        cx.budget.spend(2 * ITEM_COST * range.len() as u64)?;
        // The keys are compared outside the pickle, where its memo is not.
        let scalars = cx.scalars.take();
        let pairs = !hashable || keys_repeat(&keys, range.clone(), cx)?;
        cx.scalars = scalars;
        let collection = match pairs {
            true => Collection::List,
            false => Collection::Dict,
        };
        w.begin(collection);
        for (position, index) in range.enumerate() {
            keys.write(index, w, cx)
                .and_then(|()| values.write(index, w, cx))
                .map_err(|error| error.under_index(position))?;
            if pairs {
                w.end_tuple(2);
            }
        }
        w.end(collection);
        Ok(())
    }))
}
