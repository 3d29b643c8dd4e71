//! Whether any of the lists in a query stand for sets.

use std::cell::OnceCell;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::error::{Error, Result};
use crate::sql::{DatasetTable, SqlResult};

/// A list's type does not tell, so the cells are read. That is done only for the rare query that
/// compares whole lists.
#[derive(Default)]
pub(super) struct Sets {
    searches: Vec<Box<dyn Fn() -> Result<bool>>>,
    found: OnceCell<Result<bool>>,
}

impl Sets {
    /// Notes the unpacked tables and the dots of `plan`.
    pub(super) fn of(plan: &LogicalPlan) -> SqlResult<Self> {
        let mut sets = Self::default();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Ok(table) = source_as_provider(&scan.source)
                && let Some(table) = table.downcast_ref::<DatasetTable>().cloned()
            {
                sets.searches.push(Box::new(move || table.unpacks_sets()));
            }
            node.apply_expressions(|expr| {
                expr.apply(|part| {
                    sets.note_dot(part);
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(sets)
    }

    fn note_dot(&mut self, _expr: &Expr) {
        #[cfg(feature = "cli")]
        if let Expr::ScalarFunction(call) = _expr {
            let function = call.func.clone();
            let search = move || crate::sql::session::unpacks_sets(&function);
            self.searches.push(Box::new(search));
        }
    }

    pub(super) fn are_unpacked(&self) -> Result<bool> {
        let search = || {
            let mut outcomes = self.searches.iter().map(|search| search());
            let decisive = outcomes.find(|found| !matches!(found, Ok(false)));
            decisive.unwrap_or(Ok(false))
        };
        let found = self.found.get_or_init(search);
        found.as_ref().copied().map_err(Error::clone)
    }
}
