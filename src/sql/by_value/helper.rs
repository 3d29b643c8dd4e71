//! The functions that the analyzer's rules put into a query. No query can name them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, make_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::logical_expr::expr::schema_name_from_exprs;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};
use datafusion::physical_expr_common::datum::apply;

use super::tags::{Tags, retype};
use crate::column::nested::retyped;
use crate::error::Error;
use crate::sql::SqlResult;
use crate::sql::copy::{copied_field, stored_column};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Helper {
    /// Passes its argument on under the same name, with these encodings and no others.
    Retag(Tags),
    NanAsLeast,
    NanAsGreatest,
    /// Casts a sum to this type, and fails if it does not fit.
    Narrow(DataType),
    /// Adds, subtracts or multiplies two integers of this type, and fails if the result does not fit.
    Checked(Operator, DataType),
    /// Gives a column the form in which `COPY TO` stores it.
    Store,
}

impl Helper {
    pub(crate) fn call(self, args: impl Into<Vec<Expr>>) -> Expr {
        let signature = match &self {
            Self::Checked(_, of) => Signature::exact(vec![of.clone(); 2], Volatility::Immutable),
            _ => Signature::any(1, Volatility::Immutable),
        };
        ScalarUDF::from(Function(self, signature)).call(args.into())
    }

    /// The helper that `expr` calls, with its first argument.
    pub(super) fn called_by(expr: &Expr) -> Option<(&Self, &Expr)> {
        let Expr::ScalarFunction(call) = expr else {
            return None;
        };
        let Function(helper, _) = call.func.inner().downcast_ref()?;
        Some((helper, call.args.first()?))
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

#[derive(Debug, PartialEq, Eq, Hash)]
struct Function(Helper, Signature);

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self.0 {
            Helper::Retag(_) => "retag",
            Helper::NanAsLeast => "nan_as_least",
            Helper::NanAsGreatest => "nan_as_greatest",
            Helper::Narrow(_) => "narrow_sum",
            Helper::Checked(Operator::Plus, _) => "checked_add",
            Helper::Checked(Operator::Minus, _) => "checked_subtract",
            Helper::Checked(..) => "checked_multiply",
            Helper::Store => "pickle_store",
        }
    }

    fn schema_name(&self, args: &[Expr]) -> SqlResult<String> {
        let args = schema_name_from_exprs(args)?;
        Ok(match self.0 {
            Helper::Retag(_) => args,
            _ => format!("{}({args})", self.name()),
        })
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> SqlResult<DataType> {
        internal_err!("the type of {} depends on a field", self.name())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> SqlResult<FieldRef> {
        let field = &args.arg_fields[0];
        Ok(match &self.0 {
            Helper::Retag(tags) => tags.apply(field)?,
            Helper::NanAsLeast | Helper::NanAsGreatest => field.clone(),
            Helper::Store => copied_field(field)?,
            Helper::Narrow(target) => retyped(field, target.clone()),
            Helper::Checked(_, result) => Field::new(self.name(), result.clone(), true).into(),
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> SqlResult<ColumnarValue> {
        let values = args.args[0].to_array(1)?;
        let array = match (&self.0, values.data_type()) {
            (&Helper::Checked(operator, _), _) => return checked(operator, &args.args),
            (Helper::Retag(_), _) => make_array(retype(values.to_data(), args.return_type())?),
            (Helper::Store, _) => stored_column(&args.arg_fields[0], &values)?,
            (Helper::Narrow(target), _) => narrow(&values, target)?,
            (helper, DataType::Float16) => helper.move_nans::<Float16Type>(&values),
            (helper, DataType::Float32) => helper.move_nans::<Float32Type>(&values),
            (helper, DataType::Float64) => helper.move_nans::<Float64Type>(&values),
            _ => values,
        };
        Ok(match args.args[0] {
            ColumnarValue::Array(_) => array.into(),
            ColumnarValue::Scalar(_) => ScalarValue::try_from_array(&array, 0)?.into(),
        })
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

fn checked(operator: Operator, sides: &[ColumnarValue]) -> SqlResult<ColumnarValue> {
    let kernel = match operator {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        _ => numeric::mul,
    };
    apply(&sides[0], &sides[1], kernel).map_err(|_| {
        let advice = "write x::decimal(38, 0) for all of its digits";
        let message = format_args!("a result of {operator} does not fit 64 bits; {advice}");
        Error::invalid_argument(message).into()
    })
}
