//! Which objects the value of an expression comes from.
//!
//! Columns are followed by name through the whole query. Where two have one name, a value counts as
//! coming from both.

use std::cell::RefCell;
#[cfg(feature = "cli")]
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
#[cfg(feature = "cli")]
use datafusion::logical_expr::ScalarUDF;
use datafusion::logical_expr::{Case, Expr, LogicalPlan};
use foldhash::{HashMap, HashSet};

use crate::error::Result;
use crate::sql::survey::{Place, Quirk};
use crate::sql::{DatasetTable, SqlResult};

/// The name that stands for the variables of all lambdas.
const VARIABLE: &str = "";
/// A column that is defined by a field of its namesake would lead to ever longer paths.
const MOST_VISITS: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Origin {
    /// One of the `pickle_*` functions.
    Function,
    #[cfg(feature = "cli")]
    Dot(Arc<ScalarUDF>),
    /// The fields that lead into a column of one of the tables.
    Unpacked(usize, String, Vec<String>),
}

#[derive(Default)]
pub(super) struct Origins {
    tables: Vec<DatasetTable>,
    /// What the columns of each name are computed from.
    definitions: HashMap<String, Vec<Expr>>,
    searched: RefCell<HashMap<Origin, Place>>,
}

impl Origins {
    pub(super) fn of(plan: &LogicalPlan) -> SqlResult<Self> {
        let mut origins = Self::default();
        plan.apply_with_subqueries(|node| {
            origins.note(node);
            node.apply_expressions(|expr| {
                expr.apply(|part| {
                    if let Expr::HigherOrderFunction(call) = part {
                        for arg in &call.args {
                            origins.define(VARIABLE, arg.clone());
                        }
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(origins)
    }

    fn note(&mut self, node: &LogicalPlan) {
        let names = Vec::from_iter(node.schema().fields().iter().map(|field| field.name()));
        let mut define_all = |exprs: &[Expr]| {
            for (name, expr) in names.iter().zip(exprs) {
                self.define(name, expr.clone());
            }
        };
        match node {
            LogicalPlan::Projection(projection) => define_all(&projection.expr),
            LogicalPlan::Distinct(datafusion::logical_expr::Distinct::On(distinct)) => {
                define_all(&distinct.select_expr);
            }
            LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_) => {
                for input in node.inputs() {
                    define_all(&columns_of(input));
                }
            }
            LogicalPlan::Unnest(unnest) => {
                let inputs = columns_of(&unnest.input);
                let sources = unnest.dependency_indices.iter();
                define_all(&Vec::from_iter(sources.map(|&at| inputs[at].clone())));
            }
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => {
                for key in node.expressions().iter().flat_map(grouping_keys) {
                    self.define(&key.qualified_name().1, key.clone());
                }
            }
            LogicalPlan::TableScan(scan) => {
                if let Ok(table) = source_as_provider(&scan.source) {
                    self.tables
                        .extend(table.downcast_ref::<DatasetTable>().cloned());
                }
            }
            _ => {}
        }
    }

    fn define(&mut self, name: &str, expr: Expr) {
        self.definitions.entry(name.into()).or_default().push(expr);
    }

    /// Whether any part of the value was taken out of an object.
    pub(super) fn is_from_objects(&self, expr: &Expr) -> bool {
        !self.trace(expr).is_empty()
    }

    /// Whether any part of the value has the type that objects unpack to.
    pub(super) fn is_unpacked(&self, expr: &Expr) -> bool {
        (self.trace(expr).iter()).any(|origin| *origin != Origin::Function)
    }

    /// Whether the value can have a quirk. Types do not tell, so this reads the cells.
    pub(super) fn has(&self, expr: &Expr, quirk: Quirk) -> Result<bool> {
        let mut searched = self.searched.borrow_mut();
        for origin in self.trace(expr) {
            let place = match &origin {
                _ if let Some(known) = searched.remove(&origin) => known,
                Origin::Function => continue,
                #[cfg(feature = "cli")]
                Origin::Dot(dot) => crate::sql::session::place_of(dot)?,
                Origin::Unpacked(at, column, fields) => self.tables[*at].place(column, fields)?,
            };
            if searched.entry(origin).or_insert(place).has(quirk) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn trace(&self, expr: &Expr) -> HashSet<Origin> {
        let mut found = HashSet::default();
        let mut visits = HashMap::<&str, HashSet<Vec<String>>>::default();
        // Each value comes with the fields that are then taken from it.
        let mut pending = vec![(expr, Vec::new())];
        while let Some((expr, mut fields)) = pending.pop() {
            let Some(name) = column_name(expr) else {
                found.extend(step(expr, fields, &mut pending));
                continue;
            };
            let visits = visits.entry(name).or_default();
            if visits.len() >= MOST_VISITS {
                fields.clear();
            }
            if !visits.insert(fields.clone()) {
                continue;
            }
            for (index, table) in self.tables.iter().enumerate() {
                if table.unpacked_column(name).is_some() {
                    found.insert(Origin::Unpacked(index, name.into(), fields.clone()));
                }
            }
            let definitions = self.definitions.get(name).into_iter().flatten();
            pending.extend(definitions.map(|definition| (definition, fields.clone())));
        }
        found
    }
}

/// Gives the origin that `expr` is, or else adds the operands that its value comes from.
fn step<'a>(
    expr: &'a Expr,
    fields: Vec<String>,
    pending: &mut Vec<(&'a Expr, Vec<String>)>,
) -> Option<Origin> {
    let whole = |operand| (operand, Vec::new());
    match expr {
        Expr::Alias(alias) => pending.push((&alias.expr, fields)),
        #[cfg(feature = "cli")]
        Expr::ScalarFunction(call) if crate::sql::session::is_dot(&call.func) => {
            return Some(Origin::Dot(call.func.clone()));
        }
        Expr::ScalarFunction(call) if call.name().starts_with("pickle_") => {
            return Some(Origin::Function);
        }
        Expr::ScalarFunction(call)
            if call.name() == "get_field"
                && let [value, names @ ..] = &call.args[..] =>
        {
            let text = |name: &Expr| Some(name.as_literal()?.try_as_str()??.to_owned());
            let names = names.iter().map(text).chain(fields.into_iter().map(Some));
            pending.push((value, names.map_while(|name| name).collect()));
        }
        // Whoever casts to text asks for the text.
        Expr::Cast(cast) if cast.field.data_type().is_string() => {}
        Expr::Case(case) => pending.extend(case_results(case).map(whole)),
        _ if let Some((_, args)) = as_call(expr) => pending.extend(args.iter().map(whole)),
        _ => pending.extend(operands(expr).into_iter().map(whole)),
    }
    None
}

fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Column(column) | Expr::OuterReferenceColumn(_, column) => Some(&column.name),
        Expr::ScalarSubquery(query) => Some(query.subquery.schema().fields().first()?.name()),
        Expr::LambdaVariable(_) => Some(VARIABLE),
        _ => None,
    }
}

pub(super) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    Vec::from_iter(plan.schema().columns().into_iter().map(Expr::Column))
}

/// The name and the arguments of a call of any kind of function.
pub(super) fn as_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    match expr {
        Expr::ScalarFunction(call) => Some((call.name(), &call.args)),
        Expr::HigherOrderFunction(call) => Some((call.func.name(), &call.args)),
        Expr::AggregateFunction(call) => Some((call.func.name(), &call.params.args)),
        Expr::WindowFunction(call) => Some((call.fun.name(), &call.params.args)),
        _ => None,
    }
}

pub(super) fn operands(expr: &Expr) -> Vec<&Expr> {
    let mut operands = Vec::new();
    let _ = expr.apply_children(|operand| {
        operands.push(operand);
        Ok(TreeNodeRecursion::Continue)
    });
    operands
}

pub(super) fn case_results(case: &Case) -> impl Iterator<Item = &Expr> + Clone {
    let results = case.when_then_expr.iter().map(|(_, then)| &**then);
    results.chain(case.else_expr.as_deref())
}

/// The keys of a grouping set, or else `expr` itself.
pub(super) fn grouping_keys(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::GroupingSet(sets) => sets.distinct_expr(),
        _ => vec![expr],
    }
}
