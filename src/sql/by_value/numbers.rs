//! Python's answer for numbers that come from objects, where DataFusion's would differ.
//!
//! DataFusion compares floats in a total order, in which a NaN equals itself and is the least or the
//! greatest by its sign. It also lets integers wrap around.

use std::sync::Arc;

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Projection};

use super::expr::Scope;
use super::helper::Helper::{self, NanAsGreatest, NanAsLeast};
use super::origins::columns_of;
use crate::sql::SqlResult;

impl Scope<'_> {
    /// Makes `expr` false for a NaN if it is a comparison, or true if it is `!=`. Each side keeps
    /// its place, so a join is still one on equal keys. Gives whether anything has changed.
    pub(super) fn set_nans_apart(&self, expr: &mut Expr) -> SqlResult<bool> {
        Ok(match expr {
            Expr::BinaryExpr(binary) if let Some(ends) = nan_ends(binary.op) => {
                self.move_nans([&mut binary.left, &mut binary.right], ends, self.schema)
            }
            // A NaN between two numbers fails one of the two tests as it is.
            Expr::Between(between) => {
                let ends = [NanAsGreatest, NanAsLeast];
                self.move_nans([&mut between.low, &mut between.high], ends, self.schema)
            }
            Expr::SetComparison(test)
                if let Some(ends) = nan_ends(test.op)
                    && let [column] = &mut columns_of(&test.subquery.subquery)[..] =>
            {
                let rows = test.subquery.subquery.clone();
                let is_changed = self.move_nans([&mut test.expr, column], ends, rows.schema());
                if is_changed {
                    let moved = Projection::try_new(vec![column.clone().alias("__compared")], rows);
                    test.subquery.subquery = Arc::new(LogicalPlan::Projection(moved?));
                }
                is_changed
            }
            _ => false,
        })
    }

    /// Moves the NaNs of each side that can have any to its end of the order, if one of those sides
    /// comes from objects. The second side names the columns of `right`.
    fn move_nans(&self, sides: [&mut Expr; 2], ends: [Helper; 2], right: &DFSchema) -> bool {
        let mut sides = Vec::from_iter(sides.into_iter().zip(ends).zip([self.schema, right]));
        sides.retain(|((side, _), schema)| can_be_nan(side, schema));
        if !(sides.iter()).any(|((side, _), _)| self.origins.is_from_objects(side)) {
            return false;
        }
        for ((side, end), _) in sides {
            *side = end.call([std::mem::take(side)]);
        }
        true
    }

    /// Replaces `expr` if it adds, subtracts or multiplies Python's ints, and says whether it did.
    /// Narrower integers come from numpy, whose own arithmetic wraps.
    pub(super) fn check_overflow(&self, expr: &mut Expr) -> SqlResult<bool> {
        use Operator::*;
        let is_integer = |side: &Expr| side.get_type(self.schema).is_ok_and(|t| t.is_integer());
        if let Expr::BinaryExpr(binary) = &*expr
            && matches!(binary.op, Plus | Minus | Multiply)
            && let sides = [&*binary.left, &*binary.right]
            && sides.iter().any(|side| self.origins.is_from_objects(side))
            && sides.into_iter().all(is_integer)
            && let Ok(result @ (DataType::Int64 | DataType::UInt64)) = expr.get_type(self.schema)
        {
            let [left, right] = sides.map(|side| side.clone().cast_to(&result, self.schema));
            *expr = Helper::Checked(binary.op, result).call([left?, right?]);
            return Ok(true);
        }
        Ok(false)
    }

    /// If `result` is a sum of integers from objects, has it add them as decimals, which cannot
    /// wrap, and says so. `field` is the result's.
    pub(super) fn widen_sum(&self, result: &mut Expr, field: &Field) -> SqlResult<bool> {
        if let Some(term) = summed(result)
            && field.data_type().is_integer()
            && self.origins.is_from_objects(term)
        {
            let wide = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);
            *term = std::mem::take(term).cast_to(&wide, self.schema)?;
            return Ok(true);
        }
        Ok(false)
    }
}

/// Where a NaN on each side of a comparison has to be in the order.
fn nan_ends(operator: Operator) -> Option<[Helper; 2]> {
    use Operator::*;
    match operator {
        Eq | NotEq | Gt | GtEq => Some([NanAsLeast, NanAsGreatest]),
        Lt | LtEq => Some([NanAsGreatest, NanAsLeast]),
        _ => None,
    }
}

fn can_be_nan(side: &Expr, schema: &DFSchema) -> bool {
    match side {
        _ if let Some((NanAsLeast | NanAsGreatest, _)) = Helper::called_by(side) => false,
        Expr::Literal(ScalarValue::Float64(Some(constant)), _) => constant.is_nan(),
        _ => side.get_type(schema).is_ok_and(|found| found.is_floating()),
    }
}

/// The argument of `result`, if that is a sum.
fn summed(result: &mut Expr) -> Option<&mut Expr> {
    match result {
        Expr::Alias(alias) => summed(&mut alias.expr),
        Expr::AggregateFunction(call) if call.func.name() == "sum" => call.params.args.first_mut(),
        Expr::WindowFunction(call) if call.fun.name() == "sum" => call.params.args.first_mut(),
        _ => None,
    }
}
