//! Which values SQL would compare or read otherwise than Python does, and what to write instead.

use arrow_schema::{DataType, Field};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::expr::Scope;
use super::origins::columns_of;
use super::tags::{Encoding, Tags};
use crate::column::nested::children;
use crate::error::{Error, Result};
use crate::python::CLASS;
use crate::sql::query_types::UNKNOWN_OFFSET;
use crate::sql::survey::Quirk;
use crate::unpack::CLASS_KEY;

/// Each check refuses the values that cannot be used in one way. A `verb` says, for the message,
/// what the query would do with them.
impl Scope<'_> {
    /// Refuses a value whose stored form says nothing about it: a pickle, JSON, or a map's order.
    pub(super) fn read(&self, verb: &str, expr: &Expr) -> Result<()> {
        let field = self.field(expr);
        let is_map = |inner: &Field| matches!(inner.data_type(), DataType::Map(..));
        let reason = match Tags::of(&field).encoding() {
            Some(Encoding::Pickle) => {
                "it holds objects, and SQL would see only the bytes of their pickles; take a value \
                 with pickle_get_str, pickle_get_int, pickle_get_float or pickle_get_bool, or cast \
                 to BYTEA for the bytes"
            }
            Some(Encoding::Json) => {
                "it holds values that have no one SQL type, and SQL would see only their JSON \
                 text; take those of one type with pickle_get_str, pickle_get_int, \
                 pickle_get_float or pickle_get_bool, or cast to VARCHAR for the text"
            }
            None if holds(&field, &is_map) && self.origins.is_unpacked(expr) => {
                "it holds maps, and SQL would tell equal dicts apart by the order of their keys; \
                 take a value with a subscript, pickle_get_str or pickle_get_int, or use map_entries"
            }
            None => return Ok(()),
        };
        refuse(verb, expr, reason)
    }

    /// As [`read`](Self::read), for values that are compared or hashed as wholes.
    pub(super) fn compared<'e>(
        &self,
        verb: &str,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<()> {
        for expr in exprs {
            self.read(verb, expr)?;
            let field = self.field(expr);
            let has_lists = holds(&field, &|f| matches!(f.data_type(), DataType::List(_)));
            let has_structs = holds(&field, &|f| matches!(f.data_type(), DataType::Struct(_)));
            let reason = if has_lists && self.origins.has(expr, Quirk::Sets)? {
                "it holds sets as lists, and SQL would tell equal sets apart by the order of their \
                 members; use array_has_all, or array_to_string(array_sort(..), ',')"
            } else if has_lists && self.origins.has(expr, Quirk::TuplesAndLists)? {
                "it holds both tuples and lists, and SQL would take them for equal; use its items, \
                 or array_to_string(.., ','), with pickle_class to tell them apart"
            } else if has_structs && self.origins.has(expr, Quirk::MissingKeys)? {
                "it has a key that is None in some values and missing from others, and SQL would \
                 take them for equal; use its fields, with pickle_contains to tell them apart"
            } else {
                continue;
            };
            return refuse(verb, expr, reason);
        }
        Ok(())
    }

    /// As [`compared`](Self::compared), for every column of `plan`.
    pub(super) fn rows_compared(&self, verb: &str, plan: &LogicalPlan) -> Result<()> {
        self.of(plan).compared(verb, &columns_of(plan))
    }

    /// Checks an expression that rows are sorted by.
    pub(super) fn sorted(&self, expr: &Expr) -> Result<()> {
        self.compared("sort by", [expr])?;
        self.ordered("sort by", expr)
    }

    /// As [`ordered`](Self::ordered), and refuses to ask which of an enum's members is the greater,
    /// since SQL has only their names.
    pub(super) fn ranked(&self, expr: &Expr) -> Result<()> {
        let field = self.field(expr);
        if matches!(field.data_type(), DataType::Dictionary(..))
            && field.metadata().contains_key(CLASS_KEY)
        {
            let reason = "it holds the names of an enum's members; cast to VARCHAR for the names, \
                or leave the column pickled and take the values with .value or \
                pickle_get_int(.., 'value')";
            return refuse("rank", expr, reason);
        }
        self.ordered("rank", expr)
    }

    /// Refuses values whose order in SQL is not their own.
    fn ordered(&self, verb: &str, expr: &Expr) -> Result<()> {
        let field = self.field(expr);
        // `CASE` and many functions drop the class, and leave only the names of the fields.
        let has_fields = |names: [&str; 2]| {
            let is_named = |f: &Field| children(f.data_type()).iter().map(|c| c.name()).eq(names);
            holds(&field, &is_named) && self.origins.is_unpacked(expr)
        };
        let is_instance = |inner: &Field| {
            matches!(inner.data_type(), DataType::Struct(fields)
                if inner.metadata().contains_key(CLASS_KEY) || fields.find(CLASS).is_some())
        };
        let is_text = |inner: &Field| inner.data_type().is_string();
        let reason = if has_fields(["numerator", "denominator"]) {
            "it holds Fractions, and SQL would go by their numerators; use \
             get_field(x, 'numerator')::double / get_field(x, 'denominator')"
        } else if holds(&field, &is_instance) || has_fields(["re", "im"]) {
            "it holds instances, which have the order that their class gives them, or none; use \
             the fields that should decide, such as get_field(x, 're') of a complex"
        } else if holds(&field, &is_text) && self.origins.has(expr, Quirk::Paths)? {
            "it holds paths, which Python sorts by their parts; use \
             string_to_array(x::varchar, '/'), or cast to VARCHAR for the order of the text"
        } else {
            return Ok(());
        };
        refuse(verb, expr, reason)
    }

    /// Refuses to take the day or the hour of instants whose own offsets are not at hand.
    pub(super) fn calendar(&self, expr: &Expr) -> Result<()> {
        if has_unknown_offset(&expr.get_type(self.schema).unwrap_or(DataType::Null)) {
            let reason = "its datetimes have different offsets from UTC, and SQL has only their \
                instants; use pickle_get_local_time for what their own clocks show, or choose one \
                zone with AT TIME ZONE";
            return refuse("take the day or the time of", expr, reason);
        }
        Ok(())
    }

    /// Refuses to count the days of datetimes in UTC, where they have another zone.
    pub(super) fn in_utc(&self, verb: &str, expr: &Expr) -> Result<()> {
        if let DataType::Timestamp(_, Some(zone)) = self.field(expr).data_type()
            && !matches!(&**zone, "UTC" | "+00:00")
            && self.origins.is_unpacked(expr)
        {
            let reason = "SQL would count days in UTC, and its datetimes have another zone; use \
                date_trunc, pickle_get_local_time, an origin for date_bin, or AT TIME ZONE 'UTC'";
            return refuse(verb, expr, reason);
        }
        Ok(())
    }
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

fn holds(field: &Field, is_wanted: &dyn Fn(&Field) -> bool) -> bool {
    let mut inner = children(field.data_type()).into_iter();
    is_wanted(field) || inner.any(|child| holds(child, is_wanted))
}

fn refuse(verb: &str, expr: &Expr, reason: &str) -> Result<()> {
    let name = expr.schema_name().to_string();
    let message = format_args!("cannot {verb} {name:.200}: {reason}");
    Err(Error::invalid_argument(message))
}
