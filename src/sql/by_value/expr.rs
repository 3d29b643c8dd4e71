//! Checking the expressions of one step of a plan, and keeping the tags of what they move.

use std::cell::Cell;

use arrow_schema::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, Operator, Subquery, TryCast};

use super::arithmetic::check_overflow;
use super::builtins::{Effect, compares, counts_in_utc, effect, ranks, takes_instants};
use super::numbers::set_nans_apart;
use super::origins::{Origins, columns_of};
use super::refusal::{
    check_calendar, check_compared, check_in_utc, check_ranked, check_read, check_sorted,
    has_unknown_offset, is_local,
};
use super::tags::{Encoding, Tags, retagged};
use crate::column::nested::is_binary;
use crate::error::Result;
use crate::sql::SqlResult;

/// The columns that expressions can name.
pub(super) struct Scope<'a> {
    schema: &'a DFSchema,
    pub(super) origins: &'a Origins,
    /// Whether the expression has been through here before. Type coercion may since have cast some
    /// of the values that it moves, and so dropped their tags.
    is_rerun: bool,
}

impl<'a> Scope<'a> {
    pub(super) fn new(schema: &'a DFSchema, origins: &'a Origins) -> Self {
        Self {
            schema,
            origins,
            is_rerun: false,
        }
    }

    /// Checks all of `expr`, and gives it with its tags kept.
    pub(super) fn rewrite(&self, expr: Expr) -> SqlResult<Transformed<Expr>> {
        let mut lambdas = 0;
        expr.apply(|part| {
            lambdas += usize::from(matches!(part, Expr::Lambda(_)));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut rewritten = self.pass(expr)?;
        // A lambda's variable learns its tags from the list, which may come from another lambda.
        for _ in 0..lambdas {
            rewritten = rewritten
                .transform_data(|expr| expr.resolve_lambda_variables(self.schema))?
                .transform_data(|expr| self.pass(expr))?;
        }
        Ok(rewritten)
    }

    /// Checks an expression whose values are compared or hashed.
    pub(super) fn compared(&self, verb: &str, expr: &Expr) -> Result<()> {
        match self.field(expr) {
            Some(field) => check_compared(verb, expr, &field, self.origins),
            None => Ok(()),
        }
    }

    /// Checks an expression that rows are sorted by.
    pub(super) fn sorted(&self, expr: &Expr) -> Result<()> {
        self.compared("sort by", expr)?;
        match self.field(expr) {
            Some(field) => check_sorted("sort by", expr, &field, self.origins),
            None => Ok(()),
        }
    }

    /// The tags that the result of an aggregate or a window function should have.
    pub(super) fn tags_of_result(&self, expr: &Expr) -> Result<Tags> {
        let effect = match expr {
            Expr::Alias(alias) => return self.tags_of_result(&alias.expr),
            Expr::AggregateFunction(call) => self.call(call.func.name(), &call.params.args)?,
            Expr::WindowFunction(call) => self.call(call.fun.name(), &call.params.args)?,
            _ => Effect::Harmless,
        };
        Ok(match effect {
            Effect::Moves(tags) => tags,
            _ => Tags::Plain,
        })
    }

    /// Handles each part of `expr`, from the inside out.
    fn pass(&self, expr: Expr) -> SqlResult<Transformed<Expr>> {
        let retags_above = Cell::new(0_usize);
        let is_retag = |part: &Expr| usize::from(retagged(part).is_some());
        expr.transform_down_up(
            |part| {
                retags_above.update(|count| count + is_retag(&part));
                Ok(Transformed::no(part))
            },
            |part| {
                retags_above.update(|count| count - is_retag(&part));
                let is_rerun = retags_above.get() > 0;
                Scope { is_rerun, ..*self }.step(part)
            },
        )
    }

    /// Handles the top of `expr`, whose operands have been handled.
    fn step(&self, mut expr: Expr) -> SqlResult<Transformed<Expr>> {
        // A plan can be analyzed again, as that of a prepared statement is.
        // The inner tags are the newer, but a cast has asked for none.
        if let Some(inner) = retagged(&expr)
            && let Some(value) = retagged(inner)
        {
            return Ok(Transformed::yes(match self.tags(&expr).encoding() {
                Some(_) => inner.clone(),
                None => Tags::Plain.onto(value.clone()),
            }));
        }
        let effect = match &expr {
            Expr::Case(case) => self.case(case)?,
            Expr::Cast(_) | Expr::TryCast(_) => Effect::Casts,
            Expr::ScalarFunction(call) => self.call(call.name(), &call.args)?,
            Expr::HigherOrderFunction(call) => self.call(call.func.name(), &call.args)?,
            other => self.operator(other).map(|()| Effect::Harmless)?,
        };
        match effect {
            Effect::Moves(tags) if tags.encoding().is_some() => {
                Ok(Transformed::yes(tags.onto(expr)))
            }
            Effect::Casts => {
                let is_changed = self.cast(&mut expr)?;
                Ok(Transformed::new_transformed(expr, is_changed))
            }
            _ => {
                let is_changed = set_nans_apart(&mut expr, self.schema, self.origins)?
                    || check_overflow(&mut expr, self.schema, self.origins)?;
                Ok(Transformed::new_transformed(expr, is_changed))
            }
        }
    }

    fn case(&self, case: &Case) -> Result<Effect> {
        if let Some(operand) = &case.expr {
            self.compared("compare", operand)?;
        }
        for (when, _) in &case.when_then_expr {
            self.compared("compare", when)?;
        }
        let results = case.when_then_expr.iter().map(|(_, then)| then);
        let results = Vec::from_iter(results.chain(&case.else_expr).map(|then| &**then));
        self.one_zone(&results)?;
        let tags = Tags::common(results.iter().map(|then| self.tags(then)));
        self.unless_rerun(tags.map(Effect::Moves))
    }

    /// Instants of several offsets would pass for those of the zone that they share a column with.
    fn one_zone(&self, values: &[&Expr]) -> Result<()> {
        let has_other_zone = |value: &&Expr| {
            self.field(value).is_some_and(|field| {
                let data_type = field.data_type();
                matches!(data_type, DataType::Timestamp(..)) && !has_unknown_offset(data_type)
            })
        };
        match values.iter().any(has_other_zone) {
            true => values.iter().try_for_each(|value| self.calendar(value)),
            false => Ok(()),
        }
    }

    /// Passes over tags that disagree, if they were found to agree the first time.
    fn unless_rerun(&self, effect: Result<Effect>) -> Result<Effect> {
        match effect {
            Err(_) if self.is_rerun => Ok(Effect::Harmless),
            effect => effect,
        }
    }

    /// A cast asks for the stored form. Its operand loses its tags here, so that they stay lost
    /// when the optimizer removes the cast. Gives whether there were any.
    fn cast(&self, cast: &mut Expr) -> Result<bool> {
        let Ok(target) = cast.get_type(self.schema) else {
            return Ok(false);
        };
        let operand = match cast {
            Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) => &mut **expr,
            Expr::ScalarFunction(call) if !call.args.is_empty() => &mut call.args[0],
            _ => return Ok(false),
        };
        if is_local(&target) {
            self.calendar(operand)?;
        }
        match self.tags(operand) {
            tags if tags.encoding().is_none() => return Ok(false),
            Tags::Encoded(Encoding::Pickle) if !is_binary(&target) => self.read("cast", operand)?,
            _ => {}
        }
        *operand = Tags::Plain.onto(std::mem::take(operand));
        Ok(true)
    }

    fn call(&self, name: &str, args: &[Expr]) -> Result<Effect> {
        let tags = Vec::from_iter(args.iter().map(|arg| self.tags(arg)));
        let effect = self.unless_rerun(effect(name, &tags))?;
        if matches!(effect, Effect::Moves(_)) && !name.ends_with("struct") || ranks(name) {
            self.one_zone(&Vec::from_iter(args))?;
        }
        if let Effect::Reads = effect {
            let verb = format!("call {name} on");
            for arg in args {
                self.read(&verb, arg)?;
                if compares(name) {
                    self.compared(&verb, arg)?;
                }
                if ranks(name) {
                    self.ranked(arg)?;
                }
                if !(takes_instants(name) || (name == "date_part" && is_epoch(&args[0]))) {
                    self.calendar(arg)?;
                }
                if counts_in_utc(name, args.len())
                    && let Some(field) = self.field(arg)
                {
                    check_in_utc(name, arg, &field, self.origins)?;
                }
            }
        }
        Ok(effect)
    }

    fn operator(&self, expr: &Expr) -> Result<()> {
        match expr {
            Expr::Alias(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Lambda(_)
            | Expr::Unnest(_) => Ok(()),
            Expr::AggregateFunction(call) => {
                let params = &call.params;
                self.call(call.func.name(), &params.args)?;
                self.aggregate(params.distinct, &params.args, &params.order_by)
            }
            Expr::WindowFunction(call) => {
                let params = &call.params;
                self.call(call.fun.name(), &params.args)?;
                for key in &params.partition_by {
                    self.compared("partition by", key)?;
                }
                self.aggregate(params.distinct, &params.args, &params.order_by)
            }
            Expr::InSubquery(test) => self.subquery(&test.expr, &test.subquery),
            Expr::SetComparison(test) => {
                self.subquery(&test.expr, &test.subquery)?;
                match test.op {
                    Operator::Eq | Operator::NotEq => Ok(()),
                    _ => self.ranked(&test.expr),
                }
            }
            // The answer depends only on whether the other side is null.
            Expr::BinaryExpr(binary)
                if matches!(
                    binary.op,
                    Operator::IsDistinctFrom
                        | Operator::IsNotDistinctFrom
                        | Operator::Eq
                        | Operator::NotEq
                ) && (is_null(&binary.left) || is_null(&binary.right)) =>
            {
                Ok(())
            }
            Expr::BinaryExpr(binary) => {
                use Operator::*;
                let (verb, is_ranking) = match binary.op {
                    Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom => ("compare", false),
                    Lt | LtEq | Gt | GtEq => ("compare", true),
                    _ => ("compute with", false),
                };
                self.operands(verb, expr, is_ranking)
            }
            Expr::Between(_) => self.operands("compare", expr, true),
            Expr::InList(_) | Expr::Like(_) | Expr::SimilarTo(_) => {
                self.operands("compare", expr, false)
            }
            _ => self.operands("compute with", expr, false),
        }
    }

    fn operands(&self, verb: &str, expr: &Expr, is_ranking: bool) -> Result<()> {
        let mut operands = Vec::new();
        let _ = expr.apply_children(|operand| {
            operands.push(operand);
            Ok(TreeNodeRecursion::Continue)
        });
        for operand in operands {
            self.compared(verb, operand)?;
            if is_ranking {
                self.ranked(operand)?;
            }
        }
        Ok(())
    }

    fn aggregate(&self, is_distinct: bool, args: &[Expr], order_by: &[Sort]) -> Result<()> {
        if is_distinct {
            for arg in args {
                self.compared("take distinct values of", arg)?;
            }
        }
        for key in order_by {
            self.compared("sort by", &key.expr)?;
            self.ranked(&key.expr)?;
        }
        Ok(())
    }

    fn subquery(&self, operand: &Expr, subquery: &Subquery) -> Result<()> {
        self.compared("compare", operand)?;
        let scope = Scope::new(subquery.subquery.schema(), self.origins);
        let columns = columns_of(&subquery.subquery);
        columns
            .iter()
            .try_for_each(|column| scope.compared("compare", column))
    }

    fn read(&self, verb: &str, expr: &Expr) -> Result<()> {
        match self.field(expr) {
            Some(field) => check_read(verb, expr, &field, self.origins),
            None => Ok(()),
        }
    }

    fn ranked(&self, expr: &Expr) -> Result<()> {
        match self.field(expr) {
            Some(field) => check_ranked(expr, &field, self.origins),
            None => Ok(()),
        }
    }

    fn calendar(&self, expr: &Expr) -> Result<()> {
        let data_type = expr.get_type(self.schema).unwrap_or(DataType::Null);
        check_calendar(&expr.schema_name(), &data_type)
    }

    fn tags(&self, expr: &Expr) -> Tags {
        match self.field(expr) {
            _ if is_null(expr) => Tags::Null,
            Some(field) => Tags::of(&field),
            None => Tags::Plain,
        }
    }

    /// `None` for an operator, whose result is plain and costs much to type in a long chain. Also
    /// for an expression that has no type, which DataFusion goes on to report.
    fn field(&self, expr: &Expr) -> Option<FieldRef> {
        match expr {
            Expr::BinaryExpr(_) => None,
            Expr::Lambda(lambda) => self.field(&lambda.body),
            _ => expr.to_field(self.schema).ok().map(|(_, field)| field),
        }
    }
}

/// Whether `expr` is the constant null, of any type.
pub(super) fn is_null(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(value, _) => value.is_null(),
        Expr::Alias(alias) => is_null(&alias.expr),
        Expr::Cast(cast) => is_null(&cast.expr),
        _ => false,
    }
}

/// Whether `part` asks `date_part` for the one part that is the same in every zone.
pub(in crate::sql) fn is_epoch(part: &Expr) -> bool {
    let text = part.as_literal().and_then(|part| part.try_as_str()?);
    text.is_some_and(|text| text.eq_ignore_ascii_case("epoch"))
}
