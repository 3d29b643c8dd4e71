//! Arithmetic on integers from objects, which fails where DataFusion's would wrap around.

use arrow_schema::DataType;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

use super::origins::Origins;
use crate::error::Error;
use crate::sql::SqlResult;

/// Replaces `expr` if it adds, subtracts or multiplies Python's ints, and says whether it did.
/// Narrower integers come from numpy, whose own arithmetic wraps.
pub(super) fn check_overflow(
    expr: &mut Expr,
    schema: &DFSchema,
    origins: &Origins,
) -> SqlResult<bool> {
    use Operator::*;
    let Expr::BinaryExpr(binary) = &*expr else {
        return Ok(false);
    };
    let (operator, sides) = (binary.op, [&binary.left, &binary.right]);
    if !matches!(operator, Plus | Minus | Multiply)
        || !sides.iter().any(|side| origins.is_from_objects(side))
    {
        return Ok(false);
    }
    let is_integer = |side: &Expr| side.get_type(schema).is_ok_and(|found| found.is_integer());
    let result = match expr.get_type(schema) {
        Ok(wide @ (DataType::Int64 | DataType::UInt64)) if sides.iter().all(|s| is_integer(s)) => {
            wide
        }
        _ => return Ok(false),
    };
    let sides = sides.map(|side| Expr::clone(side).cast_to(&result, schema));
    let checked = ScalarUDF::from(Checked {
        operator,
        signature: Signature::exact(vec![result; 2], Volatility::Immutable),
    });
    *expr = checked.call(sides.into_iter().collect::<SqlResult<_>>()?);
    Ok(true)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "checked_add",
            Operator::Minus => "checked_subtract",
            _ => "checked_multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> SqlResult<DataType> {
        Ok(args[0].clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let kernel = match self.operator {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        apply(&args.args[0], &args.args[1], kernel).map_err(|_| {
            let advice = "write x::decimal(38, 0) for all of its digits";
            let message = format_args!(
                "a result of {} does not fit 64 bits; {advice}",
                self.operator
            );
            Error::invalid_argument(message).into()
        })
    }
}
