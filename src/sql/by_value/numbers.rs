//! Python's answer for numbers that come from objects, where DataFusion's would differ.
//!
//! DataFusion compares floats in a total order, in which a NaN equals itself and is the least or the
//! greatest by its sign. It also lets a sum of integers wrap around.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, FieldRef};
use datafusion::common::{DFSchema, ScalarValue, internal_err};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::origins::{Origins, columns_of};
use crate::error::Error;
use crate::sql::SqlResult;

/// Makes `expr` false for a NaN if it is a comparison, or true if it is `!=`. Each side keeps its
/// place, so a join is still one on equal keys. Gives whether anything has changed.
pub(super) fn set_nans_apart(
    expr: &mut Expr,
    schema: &DFSchema,
    origins: &Origins,
) -> SqlResult<bool> {
    match expr {
        Expr::BinaryExpr(binary) if let Some([left, right]) = jobs(binary.op) => {
            let sides = [
                (&mut *binary.left, left, schema),
                (&mut *binary.right, right, schema),
            ];
            Ok(adjust(sides, origins))
        }
        // A NaN between two numbers fails one of the two tests as it is.
        Expr::Between(between) => {
            let low = (&mut *between.low, Job::NanAsGreatest, schema);
            Ok(adjust(
                [low, (&mut *between.high, Job::NanAsLeast, schema)],
                origins,
            ))
        }
        Expr::SetComparison(test)
            if let Some([left, right]) = jobs(test.op)
                && let [column] = &mut columns_of(&test.subquery.subquery)[..] =>
        {
            let rows = test.subquery.subquery.clone();
            let sides = [
                (&mut *test.expr, left, schema),
                (&mut *column, right, &**rows.schema()),
            ];
            let is_changed = adjust(sides, origins);
            if is_changed {
                let projection =
                    Projection::try_new(vec![column.clone().alias("__compared")], rows)?;
                test.subquery.subquery = Arc::new(LogicalPlan::Projection(projection));
            }
            Ok(is_changed)
        }
        _ => Ok(false),
    }
}

/// Where a NaN on each side of a comparison has to be in the order.
fn jobs(operator: Operator) -> Option<[Job; 2]> {
    use Operator::*;
    match operator {
        Eq | NotEq | Gt | GtEq => Some([Job::NanAsLeast, Job::NanAsGreatest]),
        Lt | LtEq => Some([Job::NanAsGreatest, Job::NanAsLeast]),
        _ => None,
    }
}

/// Applies its job to each side that can be a NaN, if one of those comes from objects.
fn adjust(sides: [(&mut Expr, Job, &DFSchema); 2], origins: &Origins) -> bool {
    let can_be_nan = |side: &Expr, schema: &DFSchema| match side {
        Expr::ScalarFunction(call) if call.func.inner().is::<Adjust>() => false,
        Expr::Literal(ScalarValue::Float64(Some(constant)), _) => constant.is_nan(),
        _ => side.get_type(schema).is_ok_and(|found| found.is_floating()),
    };
    let sides = Vec::from_iter(
        sides
            .into_iter()
            .filter(|(side, _, schema)| can_be_nan(side, schema)),
    );
    if !sides.iter().any(|(side, ..)| origins.is_from_objects(side)) {
        return false;
    }
    for (side, job, _) in sides {
        *side = job.of(std::mem::take(side));
    }
    true
}

/// Has `plan` add integers as decimals, which cannot wrap, and then give them their own type again.
pub(super) fn check_sums(mut plan: LogicalPlan, origins: &Origins) -> SqlResult<LogicalPlan> {
    if !matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)) {
        return Ok(plan);
    }
    let (input, schema) = (merge_schema(&plan.inputs()), plan.schema().clone());
    let mut columns = columns_of(&plan);
    let results = match &mut plan {
        LogicalPlan::Aggregate(aggregate) => &mut aggregate.aggr_expr[..],
        LogicalPlan::Window(window) => &mut window.window_expr[..],
        _ => &mut [],
    };
    let mut is_changed = false;
    for (index, result) in (columns.len() - results.len()..).zip(results) {
        let (table, field) = schema.qualified_field(index);
        if let Some(term) = summed(result)
            && field.data_type().is_integer()
            && origins.is_from_objects(term)
        {
            let wide = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);
            *term = std::mem::take(term).cast_to(&wide, &input)?;
            let narrow = Job::Narrow(field.data_type().clone()).of(columns[index].clone());
            columns[index] = narrow.alias_qualified(table.cloned(), field.name());
            is_changed = true;
        }
    }
    if !is_changed {
        return Ok(plan);
    }
    Projection::try_new(columns, Arc::new(plan.recompute_schema()?)).map(LogicalPlan::Projection)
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

#[derive(Debug, PartialEq, Eq, Hash)]
enum Job {
    NanAsLeast,
    NanAsGreatest,
    /// Casts a sum to this type, and fails if it does not fit.
    Narrow(DataType),
}

impl Job {
    /// What this makes of `expr`.
    fn of(self, expr: Expr) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Adjust {
            job: self,
            signature,
        })
        .call(vec![expr])
    }

    fn apply(&self, values: &ArrayRef) -> SqlResult<ArrayRef> {
        Ok(match (self, values.data_type()) {
            (Self::Narrow(target), _) => narrow(values, target)?,
            (_, DataType::Float16) => self.move_nans::<Float16Type>(values),
            (_, DataType::Float32) => self.move_nans::<Float32Type>(values),
            (_, DataType::Float64) => self.move_nans::<Float64Type>(values),
            _ => values.clone(),
        })
    }

    fn move_nans<T: ArrowPrimitiveType>(&self, values: &ArrayRef) -> ArrayRef {
        let end = match self {
            Self::NanAsLeast => T::Native::MIN_TOTAL_ORDER,
            _ => T::Native::MAX_TOTAL_ORDER,
        };
        let moved = |value: T::Native| value.partial_cmp(&value).map_or(end, |_| value);
        Arc::new(values.as_primitive::<T>().unary::<_, T>(moved))
    }
}

fn narrow(sums: &ArrayRef, target: &DataType) -> Result<ArrayRef, Error> {
    let exact = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(sums, target, &exact).map_err(|_| {
        let advice = "write sum(x::decimal(38, 0)) for all of its digits";
        Error::invalid_argument(format_args!("a sum does not fit {target}; {advice}"))
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Adjust {
    job: Job,
    signature: Signature,
}

impl ScalarUDFImpl for Adjust {
    fn name(&self) -> &str {
        match self.job {
            Job::NanAsLeast => "nan_as_least",
            Job::NanAsGreatest => "nan_as_greatest",
            Job::Narrow(_) => "narrow_sum",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> SqlResult<DataType> {
        internal_err!("the type of {} depends on a field", self.name())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> SqlResult<FieldRef> {
        let field = &args.arg_fields[0];
        Ok(match &self.job {
            Job::Narrow(target) => Arc::new(field.as_ref().clone().with_data_type(target.clone())),
            _ => field.clone(),
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let array = self.job.apply(&args.args[0].to_array(1)?)?;
        Ok(match args.args[0] {
            ColumnarValue::Array(_) => array.into(),
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&array, 0)?.into(),
        })
    }
}
