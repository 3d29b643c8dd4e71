//! Makes `COPY TO` write object columns in the one form that Ray reads, whole or not at all.

#[cfg(feature = "cli")]
mod derived;
mod sink;
mod store;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::{file_type_to_format, format_as_file_type};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;

#[cfg(feature = "cli")]
pub(super) use self::derived::{Derived, Sources};
use self::sink::Whole;
use super::SqlResult;
use super::by_value::{Helper, has_unknown_offset, retype};
use crate::column::nested::{self, is_object};
use crate::error::Result;
use crate::io::fields::{any_field, edit_metadata, is_dictionary};

/// How the keys of field metadata start that tie a column to its tables during a query.
pub(super) const SOURCE_KEY: &str = "arrow_pickle.sql_source.";

/// The key of field metadata by which an ordered categorical is known after a query has renamed it.
const ORDER_KEY: &str = "arrow_pickle.ordered_source";

/// `field` as it is to be stored.
pub(super) fn stored_field(field: &FieldRef) -> Result<FieldRef> {
    let field = nested::rewrite_field(field, &is_object, &mut |_, f| nested::object_field(f))?;
    let is_instant = |_: &[&str], field: &Field| has_unknown_offset(field.data_type());
    let field = nested::rewrite_field(&field, &is_instant, &mut |_, field| Ok(in_utc(field)))?;
    let mut metadata = field.metadata().clone();
    metadata.retain(|key, _| !key.starts_with(SOURCE_KEY));
    Ok(Arc::new(Field::clone(&field).with_metadata(metadata)))
}

/// `field` as `COPY TO` stores it. DataFusion's writers list categories as the rows bring them, so
/// to call them ordered would claim a wrong order.
pub(super) fn copied_field(field: &FieldRef) -> Result<FieldRef> {
    let field = nested::rewrite_field(&stored_field(field)?, &is_dictionary, &mut |_, field| {
        Ok(Field::clone(field).with_dict_is_ordered(false).into())
    })?;
    Ok(edit_metadata(Field::clone(&field), |keys| drop(keys.remove(ORDER_KEY))).into())
}

/// A column of `field`, in the type of [`stored_field`].
pub(super) fn stored_column(field: &FieldRef, array: &ArrayRef) -> Result<ArrayRef> {
    let stored = nested::rewrite_column(field, array, &is_object, &mut |_, field, array| {
        nested::object_column(field, array)
    });
    let data_type = stored_field(field)?.data_type().clone();
    match stored?.1 {
        array if *array.data_type() == data_type => Ok(array),
        array => Ok(make_array(retype(array.to_data(), &data_type)?)),
    }
}

/// Other programs know no zone by the name that a query gives to instants of several offsets.
fn in_utc(field: &FieldRef) -> FieldRef {
    match field.data_type() {
        DataType::Timestamp(unit, _) => {
            nested::retyped(field, DataType::Timestamp(*unit, Some("UTC".into())))
        }
        _ => field.clone(),
    }
}

/// DataFusion's own readers and other sources give object columns in layouts that crash Ray.
#[derive(Debug)]
pub(super) struct CopyForRay;

impl AnalyzerRule for CopyForRay {
    fn name(&self) -> &str {
        "copy_for_ray"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> SqlResult<LogicalPlan> {
        let LogicalPlan::Copy(mut copy) = plan else {
            return Ok(plan);
        };
        if let Ok(format) = file_type_to_format(&copy.file_type) {
            copy.file_type = format_as_file_type(Arc::new(Whole(format)));
        }
        let columns = copy.input.schema().iter().map(|(table, field)| {
            let column = Expr::Column((table, field).into());
            // Fields are equal whether or not they are ordered.
            let is_ordered = any_field(field, &|field| field.dict_is_ordered() == Some(true));
            Ok(match copied_field(field)? == *field && !is_ordered {
                true => column,
                false => {
                    (Helper::Store.call([column])).alias_qualified(table.cloned(), field.name())
                }
            })
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        if columns.iter().any(|column| column.try_as_col().is_none()) {
            let stored = Projection::try_new(columns, copy.input)?;
            copy.input = Arc::new(LogicalPlan::Projection(stored));
        }
        Ok(LogicalPlan::Copy(copy))
    }
}
