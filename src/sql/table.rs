//! A dataset as a table, and the choice of what a query has to read of it.

use std::sync::Arc;

use arrow_array::StringArray;
use arrow_schema::{DataType, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::reuse::is_subquery;
use super::scan::{Column, Scan};
use super::survey::{Place, Values};
use super::{Shared, SqlResult};
use crate::PickledObjectType;
use crate::column::nested::{batch_of, holds_objects};
use crate::error::Result;
use crate::io::{Dataset, DatasetFile};
use crate::unpack::{KEY_KEY, Options, Plan, Unpacker, ValuePath, summarize_dataset};

/// A [`Dataset`] as a DataFusion table, with its object columns raw or unpacked.
///
/// Files are scanned in parallel. A query reads only the columns that it uses, the partitions that
/// its filters allow and the rows that its limit needs.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_pickle::io::{Dataset, ReadOptions};
/// use arrow_pickle::sql::DatasetTable;
/// use arrow_pickle::unpack::Options;
/// use datafusion::prelude::SessionContext;
///
/// let dataset = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
/// let table = DatasetTable::try_unpacked(dataset, &Options::new())?;
/// SessionContext::new().register_table("t", Arc::new(table))?;
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Clone, Debug)]
pub struct DatasetTable {
    dataset: Dataset,
    schema: SchemaRef,
    /// Where each column of the schema comes from.
    columns: Vec<Column>,
    plan: Option<Arc<Plan>>,
    shared: Arc<Shared>,
}

impl DatasetTable {
    /// A table whose object columns stay pickled, for the `pickle_*` functions.
    pub fn new(dataset: Dataset) -> Self {
        let fields = dataset.schema().fields().clone();
        Self {
            columns: (0..fields.len()).map(Column::Raw).collect(),
            // Metadata such as pandas' would describe the wrong columns in a query's result.
            schema: Arc::new(Schema::new(fields)),
            dataset,
            plan: None,
            shared: Shared::new(&Options::new()),
        }
    }

    /// A table whose object columns are unpacked, to the types that hold all of their rows.
    ///
    /// A table has its types before any query, so this blocks while it reads every object column.
    /// To avoid that, open the dataset with fewer columns, or use a saved [`Plan`].
    ///
    /// # Errors
    ///
    /// As for [`summarize_dataset`].
    pub fn try_unpacked(dataset: Dataset, options: &Options) -> Result<Self> {
        let options = &Options {
            members_as_values: true,
            ..options.clone()
        };
        let plan =
            summarize_dataset(&dataset, options, |_| Ok(()))?.plan_with(super::query_types::choose);
        Self::try_with_plan(dataset, &plan, options)
    }

    /// A table whose object columns are unpacked as `plan` says. It reads nothing yet.
    ///
    /// # Errors
    ///
    /// As for [`Unpacker::try_new`].
    pub fn try_with_plan(dataset: Dataset, plan: &Plan, options: &Options) -> Result<Self> {
        let input = dataset.schema();
        let output = Unpacker::try_new(&input, plan, options)?.schema();
        let mut columns = Vec::new();
        for (index, field) in input.fields().iter().enumerate() {
            columns.push(match output.fields()[columns.len()] == *field {
                true => Column::Raw(index),
                false => Column::Unpacked(index),
            });
            if options.keep_pickles && holds_objects(field) {
                columns.push(Column::Raw(index));
            }
        }
        Ok(Self {
            dataset,
            schema: Arc::new(Schema::new(output.fields().clone())),
            columns,
            plan: Some(Arc::new(plan.clone())),
            shared: Shared::new(options),
        })
    }

    /// The table in a session, with fields that differ from its own only in their metadata.
    #[cfg(feature = "cli")]
    pub(super) fn in_session(self, fields: Vec<FieldRef>, shared: Arc<Shared>) -> Self {
        Self {
            schema: Arc::new(Schema::new(fields)),
            shared,
            ..self
        }
    }

    /// The position in the dataset of the column of this name, if the table unpacks it.
    pub(super) fn unpacked_column(&self, name: &str) -> Option<usize> {
        match self.columns[self.schema.fields().find(name)?.0] {
            Column::Unpacked(index) => Some(index),
            Column::Raw(_) => None,
        }
    }

    /// What the cells of an unpacked column hold where `fields` lead. This reads them.
    pub(super) fn place(&self, name: &str, fields: &[String]) -> Result<Place> {
        let dataset = self
            .dataset
            .project(self.unpacked_column(name).as_slice())?;
        let (mut field, mut path) = (self.schema.field_with_name(name)?, ValuePath::new());
        if PickledObjectType::tags(dataset.schema().field(0)) {
            for name in fields {
                // The fields of a tuple are named by their positions, and those are not keys.
                match field.data_type() {
                    DataType::Struct(children)
                        if name.parse::<usize>().is_err()
                            && let Some((_, child)) = children.find(name) =>
                    {
                        path = path.key(child.metadata().get(KEY_KEY).unwrap_or(name));
                        field = child;
                    }
                    _ => break,
                }
            }
        }
        let (datasets, fields) = (vec![dataset], Vec::new());
        let values = Values {
            datasets,
            fields,
            path,
        };
        values.place(&self.shared.options)
    }

    /// The fields whose values are in the names of directories.
    fn partition_fields(&self) -> impl Iterator<Item = &FieldRef> {
        let names = self.dataset.partition_columns();
        let fields = self.schema.fields().iter().zip(&self.columns);
        fields.filter_map(|(field, column)| {
            (matches!(column, Column::Raw(_)) && names.contains(field.name())).then_some(field)
        })
    }

    /// Whether a file's path alone decides `filter`.
    fn decides(&self, filter: &Expr) -> SqlResult<bool> {
        let undecided = filter.exists(|expr| {
            Ok(match expr {
                Expr::Column(column) => !self.partition_fields().any(|f| *f.name() == column.name),
                Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
                | Expr::ScalarVariable(..) => true,
                other => other.is_volatile_node() || is_subquery(other),
            })
        });
        Ok(!undecided?)
    }

    /// The files with rows whose paths pass all of `filters`.
    fn prune(&self, state: &dyn Session, filters: &[Expr]) -> SqlResult<Vec<&DatasetFile>> {
        let files = self.dataset.files().iter();
        let files = Vec::from_iter(files.filter(|file| file.num_rows() > 0));
        let Some(filter) = conjunction(filters.iter().cloned()) else {
            return Ok(files);
        };
        let fields = Vec::from_iter(self.partition_fields().cloned());
        let columns = fields.iter().map(|field| {
            let values = files.iter().map(|file| file.partition_value(field.name()));
            arrow_cast::cast(&StringArray::from_iter(values), field.data_type())
        });
        let columns = columns.collect::<Result<_, _>>()?;
        let paths = batch_of(Arc::new(Schema::new(fields)), columns, files.len())?;
        let filter = state.create_physical_expr(filter, &DFSchema::try_from(paths.schema())?)?;
        let passes = filter.evaluate(&paths)?.into_array(files.len())?;
        let files = files.into_iter().zip(as_boolean_array(&passes)?);
        Ok(Vec::from_iter(files.filter_map(|(file, passes)| {
            (passes == Some(true)).then_some(file)
        })))
    }
}

#[async_trait]
impl TableProvider for DatasetTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> SqlResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.decides(filter)? {
            true => Ok(TableProviderFilterPushDown::Exact),
            false => Ok(TableProviderFilterPushDown::Unsupported),
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> SqlResult<Arc<dyn ExecutionPlan>> {
        let all = Vec::from_iter(0..self.columns.len());
        let projection = projection.unwrap_or(&all);
        let schema = Arc::new(self.schema.project(projection)?);
        let columns = Vec::from_iter(projection.iter().map(|&index| self.columns[index]));

        let mut left = limit.map_or(u64::MAX, |limit| limit as u64);
        let mut files = self.prune(state, filters)?;
        let mut rows_before = 0_u64;
        files.retain(|file| {
            let is_needed = rows_before < left;
            rows_before = rows_before.saturating_add(file.num_rows());
            is_needed
        });
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(schema)));
        }

        let cores = state.config().target_partitions().max(1);
        let groups = split(&files, cores);
        let threads = cores / groups.len();
        let scans = groups.into_iter().map(|files| {
            let dataset = self.dataset.select_files(files);
            let rows = left.min(dataset.num_rows());
            left -= rows;
            let (plan, shared) = (self.plan.clone(), self.shared.clone());
            let scan = Scan::try_new(&dataset, schema.clone(), &columns, plan, shared)?;
            Ok(Arc::new(scan.with_rows(rows).with_threads(threads)) as Arc<dyn PartitionStream>)
        });
        let scans = scans.collect::<Result<_>>()?;
        let plan = StreamingTableExec::try_new(schema, scans, None, [], false, limit)?;
        Ok(Arc::new(plan))
    }
}

/// At most `count` runs of consecutive files, of about the same size. None is empty.
fn split<'a, 'f>(files: &'a [&'f DatasetFile], count: usize) -> Vec<&'a [&'f DatasetFile]> {
    let size = |file: &DatasetFile| u128::from(file.num_bytes());
    let total: u128 = files.iter().map(|file| size(file)).sum();
    let mut before = 0;
    // A file goes where its middle lies.
    let groups = Vec::from_iter(files.iter().map(|file| {
        let middle = before + size(file) / 2;
        before += size(file);
        middle * count as u128 / (total + 1)
    }));
    let mut rest = files;
    let runs = groups.chunk_by(|a, b| a == b);
    runs.filter_map(|run| rest.split_off(..run.len())).collect()
}
