//! Checking the expressions of one step of a plan, and keeping the tags of what they move.

use std::cell::Cell;

use arrow_schema::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Case, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast};

use super::builtins::{Effect, compares, counts_in_utc, effect, ranks, takes_instants};
use super::helper::Helper;
use super::origins::{Origins, as_call, case_results, operands};
use super::refusal::{has_unknown_offset, is_local};
use super::tags::{Encoding, Tags};
use crate::column::nested::is_binary;
use crate::error::Result;
use crate::sql::SqlResult;

/// The columns that expressions can name.
pub(super) struct Scope<'a> {
    pub(super) schema: &'a DFSchema,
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

    /// The scope of the columns that `plan` gives.
    pub(super) fn of(&self, plan: &'a LogicalPlan) -> Self {
        Self::new(plan.schema(), self.origins)
    }

    /// The tags that the result of an aggregate or a window function should have.
    pub(super) fn tags_of_result(&self, expr: &Expr) -> Result<Tags> {
        match expr {
            Expr::Alias(alias) => self.tags_of_result(&alias.expr),
            _ if let Effect::Moves(tags) = self.call(expr)? => Ok(tags),
            _ => Ok(Tags::Plain),
        }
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
                None => Helper::Retag(Tags::Plain).call([value.clone()]),
            }));
        }
        let effect = match &expr {
            Expr::Case(case) => self.case(case)?,
            Expr::Cast(_) | Expr::TryCast(_) => Effect::Casts,
            Expr::ScalarFunction(_) | Expr::HigherOrderFunction(_) => self.call(&expr)?,
            other => self.operator(other).map(|()| Effect::Harmless)?,
        };
        let is_changed = match effect {
            Effect::Moves(tags) if tags.encoding().is_some() => {
                return Ok(Transformed::yes(Helper::Retag(tags).call([expr])));
            }
            Effect::Casts => self.cast(&mut expr)?,
            _ => self.set_nans_apart(&mut expr)? || self.check_overflow(&mut expr)?,
        };
        Ok(Transformed::new_transformed(expr, is_changed))
    }

    fn case(&self, case: &Case) -> Result<Effect> {
        let tests = case.when_then_expr.iter().map(|(when, _)| &**when);
        self.compared("compare", case.expr.as_deref().into_iter().chain(tests))?;
        self.one_zone(case_results(case))?;
        let tags = Tags::common(case_results(case).map(|then| self.tags(then)));
        self.unless_rerun(tags.map(Effect::Moves))
    }

    /// Instants of several offsets would pass for those of the zone that they share a column with.
    fn one_zone<'e>(&self, mut values: impl Iterator<Item = &'e Expr> + Clone) -> Result<()> {
        let has_other_zone = |field: FieldRef| {
            let data_type = field.data_type();
            matches!(data_type, DataType::Timestamp(..)) && !has_unknown_offset(data_type)
        };
        match values
            .clone()
            .any(|value| has_other_zone(self.field(value)))
        {
            true => values.try_for_each(|value| self.calendar(value)),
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
        *operand = Helper::Retag(Tags::Plain).call([std::mem::take(operand)]);
        Ok(true)
    }

    fn call(&self, call: &Expr) -> Result<Effect> {
        let Some((name, args)) = as_call(call) else {
            return Ok(Effect::Harmless);
        };
        let tags = Vec::from_iter(args.iter().map(|arg| self.tags(arg)));
        let effect = self.unless_rerun(effect(name, &tags))?;
        if matches!(effect, Effect::Moves(_)) && !name.ends_with("struct") || ranks(name) {
            self.one_zone(args.iter())?;
        }
        if let Effect::Reads = effect {
            let verb = format!("call {name} on");
            for arg in args {
                self.read(&verb, arg)?;
                if compares(name) {
                    self.compared(&verb, [arg])?;
                }
                if ranks(name) {
                    self.ranked(arg)?;
                }
                if !(takes_instants(name) || (name == "date_part" && is_epoch(&args[0]))) {
                    self.calendar(arg)?;
                }
                if counts_in_utc(name, args.len()) {
                    self.in_utc(&verb, arg)?;
                }
            }
        }
        Ok(effect)
    }

    fn operator(&self, expr: &Expr) -> Result<()> {
        use Operator::*;
        let (verb, is_ranking) = match expr {
            Expr::Alias(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Lambda(_)
            | Expr::Unnest(_) => return Ok(()),
            Expr::AggregateFunction(call) => {
                return self.aggregate(expr, call.params.distinct, &[], &call.params.order_by);
            }
            Expr::WindowFunction(call) => {
                let over = &call.params;
                return self.aggregate(expr, over.distinct, &over.partition_by, &over.order_by);
            }
            Expr::InSubquery(test) => {
                self.rows_compared("compare", &test.subquery.subquery)?;
                ("compare", false)
            }
            Expr::SetComparison(test) => {
                self.rows_compared("compare", &test.subquery.subquery)?;
                ("compare", !matches!(test.op, Eq | NotEq))
            }
            Expr::BinaryExpr(binary) => match binary.op {
                // The answer depends only on whether the other side is null.
                Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom
                    if is_null(&binary.left) || is_null(&binary.right) =>
                {
                    return Ok(());
                }
                Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom => ("compare", false),
                Lt | LtEq | Gt | GtEq => ("compare", true),
                _ => ("compute with", false),
            },
            Expr::Between(_) => ("compare", true),
            Expr::InList(_) | Expr::Like(_) | Expr::SimilarTo(_) => ("compare", false),
            _ => ("compute with", false),
        };
        for operand in operands(expr) {
            self.compared(verb, [operand])?;
            if is_ranking {
                self.ranked(operand)?;
            }
        }
        Ok(())
    }

    fn aggregate(&self, call: &Expr, distinct: bool, by: &[Expr], order: &[Sort]) -> Result<()> {
        self.call(call)?;
        self.compared("partition by", by)?;
        if distinct && let Some((_, args)) = as_call(call) {
            self.compared("take distinct values of", args)?;
        }
        for key in order {
            self.compared("sort by", [&key.expr])?;
            self.ranked(&key.expr)?;
        }
        Ok(())
    }

    fn tags(&self, expr: &Expr) -> Tags {
        match is_null(expr) {
            true => Tags::Null,
            false => Tags::of(&self.field(expr)),
        }
    }

    /// A plain field, which passes every check, stands for that of an operator, which costs much to
    /// type in a long chain. Also for an expression without a type, which DataFusion will report.
    pub(super) fn field(&self, expr: &Expr) -> FieldRef {
        let plain = || Field::new("", DataType::Boolean, true).into();
        match expr {
            Expr::BinaryExpr(_) => plain(),
            Expr::Lambda(lambda) => self.field(&lambda.body),
            _ => (expr.to_field(self.schema)).map_or_else(|_| plain(), |(_, field)| field),
        }
    }
}

/// If `expr` only sets the tags of another expression, that one.
fn retagged(expr: &Expr) -> Option<&Expr> {
    let (helper, value) = Helper::called_by(expr)?;
    matches!(helper, Helper::Retag(_)).then_some(value)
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
