//! Lets a query's results reuse a call that its filter has made. DataFusion shares a call only
//! within one step of a plan, so the rows that pass would be decoded twice.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::SqlResult;

/// Moves such calls into a projection below the filter. No row is decoded that was not before.
#[derive(Debug)]
pub(super) struct ReuseCalls;

impl OptimizerRule for ReuseCalls {
    fn name(&self) -> &str {
        "reuse_pickle_calls"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> SqlResult<Transformed<LogicalPlan>> {
        let Some(filter) = filter_below(&plan) else {
            return Ok(Transformed::no(plan));
        };
        let (results, mut calls) = (plan.expressions(), Vec::new());
        for call in certain_calls(&filter.predicate)? {
            let has_call = |result: &Expr| result.exists(|part| Ok(part == call)).unwrap_or(false);
            if results.iter().any(has_call) {
                let name = config.alias_generator().next("__pickle_call");
                calls.push((call, Column::new_unqualified(name)));
            }
        }
        if calls.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let reuse = |expr: Expr| {
            let named = |part: Expr| match calls.iter().find(|(call, _)| **call == part) {
                Some((_, name)) => Ok(Transformed::yes(Expr::Column(name.clone()))),
                None => Ok(Transformed::no(part)),
            };
            expr.transform_down(named).data()
        };
        let names = NamePreserver::new(&plan);
        let rename = |result: Expr| Ok(names.save(&result).restore(reuse(result)?));
        let results = results.into_iter().map(rename);
        let results = results.collect::<SqlResult<Vec<_>>>()?;

        let made = (calls.iter()).map(|(call, name)| Expr::clone(call).alias(name.name()));
        let columns = filter.input.schema().columns().into_iter().map(Expr::from);
        let below = Projection::try_new(columns.chain(made).collect(), filter.input.clone())?;
        let below = Arc::new(LogicalPlan::Projection(below));
        let filter = Filter::try_new(reuse(filter.predicate.clone())?, below)?;
        let input = only_what_is_used(LogicalPlan::Filter(filter), &results)?;
        let plan = plan.with_new_exprs(results, vec![input])?;
        Ok(Transformed::yes(plan))
    }
}

/// The filter whose rows `plan` computes its results from.
fn filter_below(plan: &LogicalPlan) -> Option<&Filter> {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    let is_grouping_set = |expr: &Expr| matches!(expr, Expr::GroupingSet(_));
    let input = match plan {
        LogicalPlan::Projection(projection) => &projection.input,
        LogicalPlan::Aggregate(by) if !by.group_expr.iter().any(is_grouping_set) => &by.input,
        _ => return None,
    };
    let input = match &**input {
        LogicalPlan::Projection(choice) if choice.expr.iter().all(is_column) => &choice.input,
        _ => input,
    };
    match &**input {
        LogicalPlan::Filter(filter) => Some(filter),
        _ => None,
    }
}

/// The calls of this crate's functions that `predicate` makes for every row.
fn certain_calls(predicate: &Expr) -> SqlResult<Vec<&Expr>> {
    let mut first = predicate;
    while let Expr::BinaryExpr(BinaryExpr { left, op, .. }) = first
        && matches!(op, Operator::And | Operator::Or)
    {
        first = left;
    }
    let mut calls = Vec::new();
    first.apply(|part| {
        Ok(match part {
            Expr::ScalarFunction(call) if call.name().starts_with("pickle_") => {
                if !part.is_volatile() && !calls.contains(&part) {
                    calls.push(part);
                }
                TreeNodeRecursion::Jump
            }
            Expr::HigherOrderFunction(_) => TreeNodeRecursion::Jump,
            _ if part.short_circuits() => TreeNodeRecursion::Jump,
            _ => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(calls)
}

/// `input` without the columns that `results` have no use for, which a filter need not copy.
fn only_what_is_used(input: LogicalPlan, results: &[Expr]) -> SqlResult<LogicalPlan> {
    let mut used = HashSet::new();
    for result in results {
        // A subquery may name columns that only its own plan shows.
        if result.exists(|part| Ok(is_subquery(part)))? {
            return Ok(input);
        }
        for column in result.column_refs() {
            used.insert(input.schema().index_of_column(column)?);
        }
    }
    let columns = input.schema().columns().into_iter().enumerate();
    let columns = columns.filter_map(|(at, column)| used.contains(&at).then(|| column.into()));
    Projection::try_new(columns.collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

pub(super) fn is_subquery(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_)
    )
}
