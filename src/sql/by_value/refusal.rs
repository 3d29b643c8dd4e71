//! Which values SQL would compare or read otherwise than Python does, and what to write instead.

use std::fmt::Display;

use arrow_schema::{DataType, Field};

use super::sets::Sets;
use super::tags::{Encoding, Tags};
use crate::column::nested::children;
use crate::error::{Error, Result};
use crate::unpack::{CLASS_KEY, UNKNOWN_OFFSET};

/// Refuses a value whose stored form says nothing about it: a pickle, JSON, or the order of a map.
/// `verb` is what the query would do with it, and `name` is how the query spells it.
pub(super) fn check_read(verb: &str, name: &dyn Display, field: &Field) -> Result<()> {
    let reason = match Tags::of(field).encoding() {
        Some(Encoding::Pickle) => {
            "it holds objects, and SQL would see only the bytes of their pickles; take a value \
             with pickle_get_str, pickle_get_int, pickle_get_float or pickle_get_bool, or cast to \
             BYTEA for the bytes"
        }
        Some(Encoding::Json) => {
            "it holds values that have no one SQL type, and SQL would see only their JSON text; \
             take those of one type with pickle_get_str, pickle_get_int, pickle_get_float or \
             pickle_get_bool, or cast to VARCHAR for the text"
        }
        None if holds(field, &|inner| matches!(inner, DataType::Map(..))) => {
            "it holds maps, and SQL would tell equal dicts apart by the order of their keys; take \
             a value with a subscript, pickle_get_str or pickle_get_int, or use map_entries"
        }
        None => return Ok(()),
    };
    Err(refusal(verb, name, reason))
}

/// As [`check_read`], for a value that is compared or hashed as a whole.
pub(super) fn check_compared(
    verb: &str,
    name: &dyn Display,
    field: &Field,
    sets: &Sets,
) -> Result<()> {
    check_read(verb, name, field)?;
    if holds(field, &|inner| matches!(inner, DataType::List(_))) && sets.are_unpacked()? {
        let reason = "the query unpacks sets to lists, and SQL would tell equal sets apart by the \
            order of their members; use array_has_all, or array_to_string(array_sort(..), ',')";
        return Err(refusal(verb, name, reason));
    }
    Ok(())
}

/// Refuses to ask which of an enum's members is the greater, since SQL has only their names.
pub(super) fn check_ranked(name: &dyn Display, field: &Field) -> Result<()> {
    let is_enum = matches!(field.data_type(), DataType::Dictionary(..))
        && field.metadata().contains_key(CLASS_KEY);
    if is_enum {
        let reason = "it holds the names of an enum's members; take their values with \
            pickle_get_int(.., 'value') or .value, or cast to VARCHAR for the names";
        return Err(refusal("rank", name, reason));
    }
    Ok(())
}

/// Whether these are instants that were written at several offsets from UTC.
pub(in crate::sql) fn has_unknown_offset(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(zone)) if **zone == *UNKNOWN_OFFSET)
}

/// Whether a timestamp that is cast to this type becomes what a clock or a calendar shows.
pub(in crate::sql) fn is_local(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(_, None)
    )
}

/// Refuses to take the day or the hour of instants whose own offsets are not at hand.
pub(super) fn check_calendar(name: &dyn Display, data_type: &DataType) -> Result<()> {
    if has_unknown_offset(data_type) {
        let reason = "its datetimes have different offsets from UTC, and SQL has only their \
            instants; use pickle_get_local_time for what their own clocks show, or choose one \
            zone with AT TIME ZONE";
        return Err(refusal("take the day or the time of", name, reason));
    }
    Ok(())
}

fn holds(field: &Field, is_wanted: &dyn Fn(&DataType) -> bool) -> bool {
    let mut inner = children(field.data_type()).into_iter();
    is_wanted(field.data_type()) || inner.any(|child| holds(child, is_wanted))
}

fn refusal(verb: &str, name: &dyn Display, reason: &str) -> Error {
    let name = name.to_string();
    Error::invalid_argument(format_args!("cannot {verb} {name:.200}: {reason}"))
}
