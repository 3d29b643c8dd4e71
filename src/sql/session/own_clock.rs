//! Takes the day or the hour of a dot from each datetime's own clock.
//!
//! An Arrow timestamp has one zone for all its rows, and DataFusion gives the time in UTC for a
//! cast that drops the zone. The pickles have what each clock showed.

use arrow_schema::{DataType, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, TryCast};

use super::dots::local_time_of;
use crate::sql::SqlResult;
use crate::sql::by_value::{is_epoch, is_local};

#[derive(Debug)]
pub(super) struct OwnClock;

impl FunctionRewrite for OwnClock {
    fn name(&self) -> &str {
        "own_clock"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> SqlResult<Transformed<Expr>> {
        let (operand, wants_day) = match &mut expr {
            Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
                if is_local(field.data_type()) =>
            {
                (&mut **expr, *field.data_type() == DataType::Date32)
            }
            Expr::ScalarFunction(call)
                if call.name() == "date_part"
                    && call.args.len() == 2
                    && !is_epoch(&call.args[0]) =>
            {
                (&mut call.args[1], false)
            }
            _ => return Ok(Transformed::no(expr)),
        };
        // The local time has no nanoseconds.
        if let Some(local_time) = local_time_of(operand)
            && let Ok(DataType::Timestamp(unit, Some(_))) = operand.get_type(schema)
            && (wants_day || unit != TimeUnit::Nanosecond)
        {
            *operand = local_time;
            return Ok(Transformed::yes(expr));
        }
        Ok(Transformed::no(expr))
    }
}
