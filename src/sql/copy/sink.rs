//! Makes a `COPY TO` whose query fails write nothing.
//!
//! Left to itself DataFusion ends each file in good order when its rows stop coming, so that half
//! a result looks complete and has replaced the older file. The format here writes as DataFusion's
//! own does, to a store in which no file appears until the query has succeeded.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::{GetExt, Statistics};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::{
    DefaultObjectStoreRegistry, ObjectStoreRegistry, ObjectStoreUrl,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::{ObjectMeta, ObjectStore};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};

use super::store::StagedStore;
use crate::sql::SqlResult;

/// A format, or the factory of one, whose writer gives the whole output or none.
#[derive(Debug)]
pub(super) struct Whole<T: ?Sized>(pub(super) Arc<T>);

impl GetExt for Whole<dyn FileFormatFactory> {
    fn get_ext(&self) -> String {
        self.0.get_ext()
    }
}

impl FileFormatFactory for Whole<dyn FileFormatFactory> {
    fn create(
        &self,
        state: &dyn Session,
        options: &HashMap<String, String>,
    ) -> SqlResult<Arc<dyn FileFormat>> {
        Ok(Arc::new(Whole(self.0.create(state, options)?)))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(Whole(self.0.default()))
    }
}

#[async_trait]
impl FileFormat for Whole<dyn FileFormat> {
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> SqlResult<Arc<dyn ExecutionPlan>> {
        let store = config.object_store_url.clone();
        let writer = (self.0).create_writer_physical_plan(input, state, config, order);
        let writer = writer.await?;
        // An embedder's format may write in a way of its own.
        let Some(writer) = writer.downcast_ref::<DataSinkExec>().cloned() else {
            return Ok(writer);
        };
        let (input, order) = (writer.input().clone(), writer.sort_order().clone());
        let sink = Arc::new(WholeSink { writer, store });
        Ok(Arc::new(DataSinkExec::new(input, sink, order)))
    }

    fn get_ext(&self) -> String {
        self.0.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> SqlResult<String> {
        self.0.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.0.compression_type()
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> SqlResult<SchemaRef> {
        self.0.infer_schema(state, store, objects).await
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        object: &ObjectMeta,
    ) -> SqlResult<Statistics> {
        self.0.infer_stats(state, store, schema, object).await
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> SqlResult<Arc<dyn ExecutionPlan>> {
        self.0.create_physical_plan(state, config).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.0.file_source(schema)
    }
}

#[derive(Debug)]
struct WholeSink {
    /// It is here for its sink, which it only lends.
    writer: DataSinkExec,
    store: ObjectStoreUrl,
}

impl WholeSink {
    /// `context`, in which the target's store is `store`.
    fn redirect(&self, context: &TaskContext, store: Arc<StagedStore>) -> TaskContext {
        let registry = DefaultObjectStoreRegistry::new();
        registry.register_store(self.store.as_ref(), store);
        let mut runtime = RuntimeEnv::clone(&context.runtime_env());
        runtime.object_store_registry = Arc::new(registry);
        TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone(),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            Arc::new(runtime),
        )
    }
}

impl DisplayAs for WholeSink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.writer.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for WholeSink {
    fn metrics(&self) -> Option<MetricsSet> {
        self.writer.sink().metrics()
    }

    fn schema(&self) -> &SchemaRef {
        self.writer.sink().schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> SqlResult<u64> {
        let store = context.runtime_env().object_store(&self.store)?;
        let store = Arc::new(StagedStore::new(store));
        let context = Arc::new(self.redirect(context, store.clone()));
        let written = self.writer.sink().write_all(rows, &context).await;
        match written {
            Ok(_) => store.commit().await?,
            Err(_) => store.discard().await,
        }
        written
    }
}
