//! SQL over object columns, in DataFusion.
//!
//! [`register`] adds the type and the `pickle_*` functions to a session, and [`DatasetTable`] makes
//! a table of a dataset, raw or unpacked. `docs/sql.md` lists the functions.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_pickle::io::{Dataset, ReadOptions};
//! use arrow_pickle::sql::{DatasetTable, register};
//! use datafusion::prelude::SessionContext;
//!
//! let context = SessionContext::new();
//! register(&context)?;
//! let dataset = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
//! context.register_table("t", Arc::new(DatasetTable::new(dataset)))?;
//!
//! let query = "select pickle_class(obj), count(*) from t where year = 2023 group by 1";
//! tokio::runtime::Runtime::new()?.block_on(async { context.sql(query).await?.show().await })?;
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! ```

mod by_value;
mod copy;
mod display;
mod functions;
mod query_types;
mod reuse;
mod scan;
#[cfg(feature = "cli")]
mod session;
mod survey;
mod table;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::catalog::Session as _;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::AnalyzerRule as _;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::prelude::SessionContext;

use self::by_value::ByValue;
use crate::error::Error;
use crate::unpack::{Options, Report};

#[cfg(feature = "cli")]
pub(crate) use session::{Rows, Session, Table};
pub use table::DatasetTable;

type SqlResult<T> = datafusion::error::Result<T>;

/// Adds the object type and its functions to a session.
///
/// Results then print as Python values, and `COPY TO` writes object columns as Ray needs them. A
/// query that would compare, sort or group objects or `arrow.json` values by their bytes is refused.
///
/// Call it before any `PREPARE`: the session forgets its prepared statements.
///
/// # Errors
///
/// If the session's registry of extension types refuses the type.
pub fn register(context: &SessionContext) -> datafusion::error::Result<()> {
    register_with_options(context, &Options::new())
}

/// As [`register`], with the limits on a cell, and what a bad one does, taken from `options`.
///
/// # Errors
///
/// As for [`register`].
pub fn register_with_options(
    context: &SessionContext,
    options: &Options,
) -> datafusion::error::Result<()> {
    register_shared(context, &Shared::new(options))
}

fn register_shared(context: &SessionContext, shared: &Arc<Shared>) -> SqlResult<()> {
    let state = context.state();
    let types = state.extension_type_registry();
    types.add_extension_type_registration(display::registration(shared.options.policy.limits()))?;
    functions::all(shared).for_each(|function| context.register_udf(function));
    add_rules(context);
    Ok(())
}

/// Adds the rules, unless the session has them.
fn add_rules(context: &SessionContext) {
    let state = context.state_ref();
    let mut state = state.write();
    let mut rules = state.analyzer().rules.iter();
    if rules.any(|rule| rule.name() == ByValue.name()) {
        return;
    }
    // Only a builder can put a rule in front of DataFusion's own.
    let mut builder = SessionStateBuilder::new_from_existing(state.clone())
        .with_session_id(state.session_id().to_owned())
        .with_analyzer_rule(Arc::new(copy::CopyForRay))
        .with_optimizer_rule(Arc::new(reuse::ReuseCalls));
    let analyzer = builder.analyzer().get_or_insert_default();
    let mut names = analyzer.rules.iter().map(|rule| rule.name());
    let coercion = names.position(|name| name == TypeCoercion::new().name());
    analyzer
        .rules
        .insert(coercion.unwrap_or(0), Arc::new(ByValue));
    *state = builder.build();
}

/// What the functions and the scans of a session have in common.
#[derive(Debug)]
struct Shared {
    options: Options,
    report: Mutex<Report>,
}

impl Shared {
    fn new(options: &Options) -> Arc<Self> {
        Arc::new(Self {
            options: options.clone(),
            report: Mutex::default(),
        })
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps `report` if it tells of bad cells.
    fn note(&self, report: &Report) {
        if report.first_error().is_some() {
            self.report().merge(report.clone());
        }
    }
}

/// The error can be had back by downcasting the [`DataFusionError::External`].
impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
