//! A session over some datasets, for callers that block.

mod dots;
mod output;
mod own_clock;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use tokio::runtime::Runtime;

use self::dots::Dots;
pub(super) use self::dots::{is_dot, place_of};
use self::own_clock::OwnClock;
use super::copy::{Derived, Sources, stored_column, stored_field};
use super::{DatasetTable, Shared, register_shared};
use crate::column::nested::{batch_of, holds_objects};
use crate::error::{Error, ErrorKind, OnError, Result};
use crate::io::{Dataset, WriteOptions};
use crate::jobs::driver::default_threads;
use crate::unpack::{LossKind, Options, Report, summarize_dataset};

/// DataFusion counts a batch in rows. This is how many stored bytes those may stand for.
const BATCH_BYTES: u64 = 8 << 20;

/// A dataset under a name.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) name: String,
    pub(crate) dataset: Dataset,
    /// The positions of the columns to unpack whole.
    pub(crate) unpack: Vec<usize>,
}

/// DataFusion with this crate's functions, and with dots into object columns.
pub(crate) struct Session {
    context: SessionContext,
    dots: Arc<Dots>,
    sources: Sources,
    shared: Arc<Shared>,
    runtime: Runtime,
}

impl Session {
    pub(crate) fn try_new(tables: &[Table], options: &Options) -> Result<Self> {
        let shared = Shared::new(&Options {
            members_as_values: true,
            ..options.clone()
        });
        let (mut dots, mut sources) = (Dots::new(shared.clone()), Sources::default());
        let providers = tables
            .iter()
            .map(|t| t.provider(&mut dots, &mut sources, &shared));
        let providers = providers.collect::<Result<Vec<_>>>()?;
        let dots = Arc::new(dots);

        let threads = options.threads.unwrap_or_else(default_threads);
        let config = SessionConfig::new()
            .with_information_schema(true)
            .with_target_partitions(threads);
        let rows = tables.iter().filter_map(Table::batch_rows);
        let rows = rows.fold(config.batch_size(), usize::min);
        let mut state = SessionStateBuilder::new()
            .with_config(config.with_batch_size(rows))
            .with_default_features();
        let planners = state.expr_planners().get_or_insert_default();
        planners.insert(0, dots.clone());
        let analyzer = state.analyzer().get_or_insert_default();
        analyzer.add_function_rewrite(Arc::new(OwnClock));
        let context = SessionContext::new_with_state(state.build());
        register_shared(&context, &shared).map_err(from_engine)?;
        for (Table { name, .. }, provider) in tables.iter().zip(providers) {
            let registered = context.register_table(name, Arc::new(provider));
            registered.map_err(|e| from_engine(e).context(format_args!("table {name:?}")))?;
        }
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .build()?;
        Ok(Self {
            context,
            dots,
            sources,
            shared,
            runtime,
        })
    }

    /// Starts one statement. `writing` says what a `COPY TO` may replace.
    pub(crate) fn query(&self, sql: &str, writing: &WriteOptions) -> Result<Rows<'_>> {
        let started = self.runtime.block_on(async {
            let sql = sql.trim_start_matches('\u{feff}');
            let mut plan = self.context.state().create_logical_plan(sql).await?;
            let staging = match &mut plan {
                LogicalPlan::Copy(copy) => Some(output::redirect(copy, writing)?),
                _ => None,
            };
            let is_plan = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
            let mut frame = self.context.execute_logical_plan(plan).await?;
            if let Some(staging) = staging {
                frame = self.context.read_batches(frame.collect().await?)?;
                staging.commit()?;
            }
            let logical = frame.schema().clone();
            let stream = frame.execute_stream().await?;
            let schema = result_schema(&logical, &stream.schema())?;
            Ok(Rows {
                session: self,
                derived: self.sources.derive(schema.fields())?,
                stream,
                is_plan,
            })
        });
        started.map_err(|error| self.locate(from_engine(error)))
    }

    /// How often a bad cell has given null, and why the first did.
    pub(crate) fn bad_cells(&self) -> Option<(u64, Error)> {
        let report = self.shared.report();
        let bad = report.losses().filter(|l| l.kind() == LossKind::BadCell);
        let first = self.locate(report.first_error()?.clone());
        Some((bad.map(|loss| loss.count()).sum(), first))
    }

    /// Finds the file and the row of a cell that could not be decoded in the middle of a query,
    /// where neither is known, by reading its column again.
    pub(crate) fn locate(&self, error: Error) -> Error {
        if error.file().is_some() || error.offset().is_none() {
            return error;
        }
        let options = self.shared.options.clone();
        let strict = options.policy.with_on_error(OnError::Fail);
        let options = options.with_policy(strict);
        let mut sources = Vec::from_iter(&self.dots.sources);
        // The query may have renamed the column, so the others are tried too.
        sources.sort_by_key(|source| Some(&source.schema().field(0).name()[..]) != error.column());
        let first_bad = |source| summarize_dataset(source, &options, |_| Ok(())).err();
        let mut found = sources.into_iter().filter_map(first_bad);
        (found.find(|found| found.has_cause_of(&error))).unwrap_or(error)
    }
}

impl Table {
    fn provider(
        &self,
        dots: &mut Dots,
        sources: &mut Sources,
        shared: &Arc<Shared>,
    ) -> Result<DatasetTable> {
        let (dataset, options) = (self.dataset.clone(), &shared.options);
        let table = if self.unpack.is_empty() {
            DatasetTable::new(dataset)
        } else {
            let summary = summarize_dataset(&dataset.project(&self.unpack)?, options, |_| Ok(()))?;
            let plan = summary
                .plan_with(super::query_types::choose)
                .keeping_others(&dataset.schema());
            DatasetTable::try_with_plan(dataset, &plan, options)?
        };
        let mut fields = table.schema().fields().to_vec();
        for (index, field) in fields.iter_mut().enumerate() {
            if holds_objects(field) {
                *field = dots.mark(field, self.dataset.project(&[index])?);
            }
        }
        sources.add(&self.dataset, &mut fields);
        Ok(table.in_session(fields, shared.clone()))
    }

    /// The number of rows that take [`BATCH_BYTES`], if the table is larger than that.
    fn batch_rows(&self) -> Option<usize> {
        let batches = self.dataset.num_bytes() / BATCH_BYTES;
        let rows = self.dataset.num_rows().checked_div(batches)?;
        usize::try_from(rows.max(1)).ok()
    }
}

/// The result of a statement, as it is computed.
pub(crate) struct Rows<'a> {
    session: &'a Session,
    stream: SendableRecordBatchStream,
    derived: Derived,
    is_plan: bool,
}

impl Rows<'_> {
    pub(crate) fn schema(&self) -> SchemaRef {
        self.derived.schema.clone()
    }

    /// What the rows lack of the types and the metadata of the columns that they take from tables.
    pub(crate) fn report(&self) -> &Report {
        &self.derived.report
    }

    /// Whether the rows are the texts of an `EXPLAIN`.
    pub(crate) fn is_plan(&self) -> bool {
        self.is_plan
    }

    fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| stored_column(field, array));
        let columns = columns.collect::<Result<_>>()?;
        self.derived
            .batch(&batch_of(self.schema(), columns, batch.num_rows())?)
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.session.runtime.block_on(self.stream.next())? {
            Ok(batch) => self.conform(&batch),
            Err(error) => Err(self.session.locate(from_engine(error))),
        })
    }
}

/// The fields of `physical` as they are stored. A name that two tables share is qualified.
fn result_schema(logical: &DFSchema, physical: &Schema) -> Result<SchemaRef> {
    let fields = logical.columns().into_iter().zip(physical.fields());
    let fields = fields.map(|(column, field)| {
        let field = Field::clone(&*stored_field(field)?);
        let namesakes = logical.fields_with_unqualified_name(&column.name).len();
        Ok(match namesakes {
            1 => field.with_name(column.name),
            _ => field.with_name(column.flat_name()),
        })
    });
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}

/// The error of this crate's that `error` wraps, or else its message on one line.
fn from_engine(error: DataFusionError) -> Error {
    let first: &(dyn std::error::Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(first), |cause| cause.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let message = error.strip_backtrace();
    let message = Vec::from_iter(message.lines().map(str::trim)).join(" ");
    Error::new(ErrorKind::InvalidArgument, message)
}
