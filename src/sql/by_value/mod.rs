//! Makes a query give Python's answer or an error.
//!
//! DataFusion sees an object as the bytes of its pickle, and a mixed value as its JSON text. The
//! rule here refuses whatever would compare, sort, hash or read those. DataFusion also drops the
//! extension name from what `CASE` and most functions give, so the rule puts it back as it goes.

mod builtins;
mod expr;
mod helper;
mod numbers;
mod origins;
mod refusal;
mod tags;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, Expr, LogicalPlan, MaterializedCtePlan, Projection, Union,
};
use datafusion::optimizer::AnalyzerRule;

use self::expr::{Scope, is_null};
pub(super) use self::helper::Helper;
use self::origins::{Origins, columns_of, grouping_keys};
pub(super) use self::refusal::has_unknown_offset;
use self::tags::Tags;
pub(super) use self::tags::retype;
#[cfg(feature = "cli")]
pub(super) use self::{expr::is_epoch, refusal::is_local};
use super::SqlResult;
use crate::error::Result;

/// It must run before type coercion, whose casts look like those by which a user asks for bytes.
#[derive(Debug)]
pub(super) struct ByValue;

impl AnalyzerRule for ByValue {
    fn name(&self) -> &str {
        "pickles_by_value"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> SqlResult<LogicalPlan> {
        let origins = Origins::of(&plan)?;
        rewrite(plan, &origins).data()
    }
}

fn rewrite(plan: LogicalPlan, origins: &Origins) -> SqlResult<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|plan| step(plan, origins).map(Transformed::yes))
}

/// Handles the top of `plan`, whose inputs and subqueries have been handled.
fn step(plan: LogicalPlan, origins: &Origins) -> SqlResult<LogicalPlan> {
    let schema = merge_schema(&plan.inputs());
    let scope = Scope::new(&schema, origins);
    let plan = update_references(plan, &schema, origins)?;
    let names = NamePreserver::new(&plan);
    let keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        Ok(scope.rewrite(expr)?.update_data(|expr| name.restore(expr)))
    };
    let rewritten = plan.map_expressions(|expr| match expr {
        // Each key of a grouping set is a column of its own.
        Expr::GroupingSet(_) => expr.map_children(keeping_name),
        _ => keeping_name(expr),
    })?;
    let mut plan = rewritten.data;
    check_keys(&plan, &scope)?;
    if rewritten.transformed || plan.inputs().iter().any(|input| has_tags(input.schema())) {
        plan = plan.recompute_schema()?;
        if let LogicalPlan::Union(union) = &plan {
            return tag_union(union);
        }
    }
    finish_results(plan, &scope)
}

fn has_tags(schema: &DFSchema) -> bool {
    (schema.fields().iter()).any(|field| Tags::of(field).encoding().is_some())
}

/// Checks the values that `plan` itself sorts, groups or matches rows by.
fn check_keys(plan: &LogicalPlan, scope: &Scope<'_>) -> Result<()> {
    const DISTINCT: &str = "take distinct values of";
    match plan {
        LogicalPlan::Sort(sort) => sort.expr.iter().try_for_each(|key| scope.sorted(&key.expr)),
        LogicalPlan::Aggregate(by) => {
            scope.compared("group by", by.group_expr.iter().flat_map(grouping_keys))
        }
        LogicalPlan::Repartition(_) => scope.compared("partition by", &plan.expressions()),
        // The two sides of INTERSECT and EXCEPT can have the same names.
        LogicalPlan::Join(join) => join.on.iter().try_for_each(|(left, right)| {
            scope.of(&join.left).compared("match rows by", [left])?;
            scope.of(&join.right).compared("match rows by", [right])
        }),
        LogicalPlan::AsOfJoin(_) => scope.compared("match rows by", &plan.expressions()),
        LogicalPlan::Distinct(Distinct::All(_)) => scope.rows_compared(DISTINCT, plan),
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            scope.compared(DISTINCT, &distinct.on_expr)?;
            let mut order = distinct.sort_expr.iter().flatten();
            order.try_for_each(|key| scope.sorted(&key.expr))
        }
        LogicalPlan::RecursiveQuery(query) => {
            let first = query.static_term.schema().fields().iter();
            let later = query.recursive_term.schema().fields().iter();
            for ((first, later), planned) in first.zip(later).zip(query.schema.fields()) {
                // The later rounds were planned with the tags that the first had at the time.
                Tags::common([first, later, planned].map(|field| Tags::of(field)))?;
            }
            match query.is_distinct {
                true => scope.rows_compared(DISTINCT, plan),
                false => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// Gives a union the tags of its inputs, which must agree on them.
fn tag_union(union: &Union) -> SqlResult<LogicalPlan> {
    let tags_in = |input: &Arc<LogicalPlan>, index: usize| match &**input {
        LogicalPlan::Projection(projection) if is_null(&projection.expr[index]) => Tags::Null,
        other => Tags::of(other.schema().field(index)),
    };
    let mut fields = Vec::new();
    for (index, (table, field)) in union.schema.iter().enumerate() {
        let tags = Tags::common(union.inputs.iter().map(|input| tags_in(input, index)))?;
        fields.push((table.cloned(), tags.apply(field)?));
    }
    let schema = DFSchema::new_with_metadata(fields, union.schema.metadata().clone())?;
    Ok(LogicalPlan::Union(Union {
        inputs: union.inputs.clone(),
        schema: Arc::new(schema),
    }))
}

/// Checks the sums, and keeps the tags, of aggregates and window functions. Those cannot be wrapped
/// in a function where they stand, so a projection follows them.
fn finish_results(mut plan: LogicalPlan, scope: &Scope<'_>) -> SqlResult<LogicalPlan> {
    let (schema, mut columns) = (plan.schema().clone(), columns_of(&plan));
    let results = match &mut plan {
        LogicalPlan::Aggregate(aggregate) => &mut aggregate.aggr_expr,
        LogicalPlan::Window(window) => &mut window.window_expr,
        _ => return Ok(plan),
    };
    for (index, result) in (columns.len() - results.len()..).zip(results) {
        let ((table, field), tags) = (schema.qualified_field(index), scope.tags_of_result(result)?);
        let helper = if scope.widen_sum(result, field)? {
            Helper::Narrow(field.data_type().clone())
        } else if tags.encoding().is_some() && tags != Tags::of(field) {
            Helper::Retag(tags)
        } else {
            continue;
        };
        let finished = helper.call([columns[index].clone()]);
        columns[index] = finished.alias_qualified(table.cloned(), field.name());
    }
    if columns.iter().all(|column| column.try_as_col().is_some()) {
        return Ok(plan);
    }
    Projection::try_new(columns, Arc::new(plan.recompute_schema()?)).map(LogicalPlan::Projection)
}

/// A correlated subquery, a lateral join and the scan of a materialized CTE hold copies of fields
/// from before those were tagged. This renews the copies, and checks what uses them again.
fn update_references(
    plan: LogicalPlan,
    inputs: &DFSchema,
    origins: &Origins,
) -> SqlResult<LogicalPlan> {
    if !has_tags(inputs) {
        return Ok(plan);
    }
    let again = |renewed: Transformed<LogicalPlan>| match renewed.transformed {
        true => rewrite(renewed.data, origins),
        false => Ok(renewed),
    };
    let plan = plan.map_subqueries(|subquery| again(renew_outer_columns(subquery, inputs)?))?;
    Ok(match plan.data {
        LogicalPlan::Join(mut join) => {
            let right = Arc::unwrap_or_clone(join.right);
            join.right = Arc::new(again(renew_outer_columns(right, join.left.schema())?)?.data);
            LogicalPlan::Join(join)
        }
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(mut cte)) => {
            let rest = Arc::unwrap_or_clone(cte.continuation);
            let renewed = rest.transform_up_with_subqueries(|plan| match plan {
                LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(mut scan))
                    if scan.id == cte.id && scan.schema.fields() != cte.cte.schema().fields() =>
                {
                    scan.schema = with_fields_of(&scan.schema, cte.cte.schema())?;
                    let scan = LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan));
                    Ok(Transformed::yes(scan))
                }
                other => Ok(Transformed::no(other)),
            })?;
            cte.continuation = Arc::new(again(renewed)?.data);
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(cte))
        }
        other => other,
    })
}

fn renew_outer_columns(plan: LogicalPlan, outer: &DFSchema) -> SqlResult<Transformed<LogicalPlan>> {
    let renew = |expr: Expr| {
        if let Expr::OuterReferenceColumn(copy, column) = &expr
            && let Ok((_, field)) = outer.qualified_field_from_column(column)
            && Tags::of(copy).encoding().is_none()
            && Tags::of(field).encoding().is_some()
        {
            let renewed = Expr::OuterReferenceColumn(Arc::clone(field), column.clone());
            return Ok(Transformed::yes(renewed));
        }
        Ok(Transformed::no(expr))
    };
    plan.transform_up_with_subqueries(|plan| plan.map_expressions(|expr| expr.transform_up(renew)))
}

fn with_fields_of(schema: &DFSchema, source: &DFSchema) -> SqlResult<DFSchemaRef> {
    let tables = schema.iter().map(|(table, _)| table.cloned()).collect();
    DFSchema::from_field_specific_qualified_schema(tables, source.inner()).map(Arc::new)
}
