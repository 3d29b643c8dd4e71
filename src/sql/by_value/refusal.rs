//! Which values SQL would compare or read otherwise than Python does, and what to write instead.

use std::fmt::Display;

use arrow_schema::{DataType, Field};
use datafusion::logical_expr::Expr;

use super::origins::Origins;
use super::tags::{Encoding, Tags};
use crate::column::nested::children;
use crate::error::{Error, Result};
use crate::python::CLASS;
use crate::sql::query_types::UNKNOWN_OFFSET;
use crate::unpack::CLASS_KEY;

/// Refuses a value whose stored form says nothing about it: a pickle, JSON, or the order of a map.
/// `verb` is what the query would do with it.
pub(super) fn check_read(verb: &str, expr: &Expr, field: &Field, origins: &Origins) -> Result<()> {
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
        None if holds(field, &is_map) && origins.is_unpacked(expr) => {
            "it holds maps, and SQL would tell equal dicts apart by the order of their keys; take \
             a value with a subscript, pickle_get_str or pickle_get_int, or use map_entries"
        }
        None => return Ok(()),
    };
    Err(refusal(verb, &expr.schema_name(), reason))
}

/// As [`check_read`], for a value that is compared or hashed as a whole.
pub(super) fn check_compared(
    verb: &str,
    expr: &Expr,
    field: &Field,
    origins: &Origins,
) -> Result<()> {
    check_read(verb, expr, field, origins)?;
    let (has_lists, has_structs) = (holds(field, &is_list), holds(field, &is_struct));
    let reason = if has_lists && origins.has(expr, |quirks| quirks.sets)? {
        "it holds sets as lists, and SQL would tell equal sets apart by the order of their \
         members; use array_has_all, or array_to_string(array_sort(..), ',')"
    } else if has_lists && origins.has(expr, |quirks| quirks.tuples_and_lists)? {
        "it holds both tuples and lists, and SQL would take them for equal; use its items, or \
         array_to_string(.., ','), with pickle_class to tell them apart"
    } else if has_structs && origins.has(expr, |quirks| quirks.missing_keys)? {
        "it has a key that is None in some values and missing from others, and SQL would take \
         them for equal; use its fields, with pickle_contains to tell them apart"
    } else {
        return Ok(());
    };
    Err(refusal(verb, &expr.schema_name(), reason))
}

/// Refuses to sort values whose order in SQL is not their own.
pub(super) fn check_sorted(
    verb: &str,
    expr: &Expr,
    field: &Field,
    origins: &Origins,
) -> Result<()> {
    // `CASE` and many functions drop the class, and leave only the names of the fields.
    let has_fields = |names: [&str; 2]| {
        holds(field, &|inner| {
            children(inner.data_type())
                .iter()
                .map(|child| child.name())
                .eq(names)
        })
    };
    let is_instance = |inner: &Field| {
        let DataType::Struct(fields) = inner.data_type() else {
            return false;
        };
        inner.metadata().contains_key(CLASS_KEY) || fields.find(CLASS).is_some()
    };
    let is_text = |inner: &Field| inner.data_type().is_string();
    let reason = if has_fields(["numerator", "denominator"]) && origins.is_unpacked(expr) {
        "it holds Fractions, and SQL would go by their numerators; use \
         get_field(x, 'numerator')::double / get_field(x, 'denominator')"
    } else if holds(field, &is_instance) || (has_fields(["re", "im"]) && origins.is_unpacked(expr))
    {
        "it holds instances, which have the order that their class gives them, or none; use the \
         fields that should decide, such as get_field(x, 're') of a complex"
    } else if holds(field, &is_text) && origins.has(expr, |quirks| quirks.paths)? {
        "it holds paths, which Python sorts by their parts; use string_to_array(x::varchar, '/'), \
         or cast to VARCHAR for the order of the text"
    } else {
        return Ok(());
    };
    Err(refusal(verb, &expr.schema_name(), reason))
}

/// As [`check_sorted`], and refuses to ask which of an enum's members is the greater, since SQL has
/// only their names.
pub(super) fn check_ranked(expr: &Expr, field: &Field, origins: &Origins) -> Result<()> {
    let is_enum = matches!(field.data_type(), DataType::Dictionary(..))
        && field.metadata().contains_key(CLASS_KEY);
    if is_enum {
        let reason = "it holds the names of an enum's members; cast to VARCHAR for the names, or \
            leave the column pickled and take the values with .value or pickle_get_int(.., 'value')";
        return Err(refusal("rank", &expr.schema_name(), reason));
    }
    check_sorted("rank", expr, field, origins)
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

/// Refuses a call that would count the days of datetimes in UTC, where they have another zone.
pub(super) fn check_in_utc(
    name: &str,
    expr: &Expr,
    field: &Field,
    origins: &Origins,
) -> Result<()> {
    if let DataType::Timestamp(_, Some(zone)) = field.data_type()
        && !matches!(&**zone, "UTC" | "+00:00")
        && origins.is_unpacked(expr)
    {
        let reason = "SQL would count days in UTC, and its datetimes have another zone; use \
            date_trunc, pickle_get_local_time, an origin for date_bin, or AT TIME ZONE 'UTC'";
        return Err(refusal(
            &format!("call {name} on"),
            &expr.schema_name(),
            reason,
        ));
    }
    Ok(())
}

fn holds(field: &Field, is_wanted: &dyn Fn(&Field) -> bool) -> bool {
    let mut inner = children(field.data_type()).into_iter();
    is_wanted(field) || inner.any(|child| holds(child, is_wanted))
}

fn is_map(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Map(..))
}

fn is_list(field: &Field) -> bool {
    matches!(field.data_type(), DataType::List(_))
}

fn is_struct(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Struct(_))
}

fn refusal(verb: &str, name: &dyn Display, reason: &str) -> Error {
    let name = name.to_string();
    Error::invalid_argument(format_args!("cannot {verb} {name:.200}: {reason}"))
}
