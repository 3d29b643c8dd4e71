//! One partition of a table's scan: some files, read and unpacked on blocking threads.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;

use super::Shared;
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::{Dataset, DatasetBatch};
use crate::jobs::driver::{self, Emit};
use crate::unpack::{Plan, Unpacker};

/// A column of a table: the dataset's column at this position, as it is or unpacked.
#[derive(Clone, Copy, Debug)]
pub(super) enum Column {
    Raw(usize),
    Unpacked(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Scan {
    /// Only the files and the columns to read.
    dataset: Dataset,
    schema: SchemaRef,
    /// For each column of the schema, its position among those read or among those unpacked.
    columns: Vec<Column>,
    /// The positions of the columns to unpack, among those read.
    to_unpack: Vec<usize>,
    plan: Option<Arc<Plan>>,
    shared: Arc<Shared>,
    rows: u64,
    threads: usize,
}

impl Scan {
    /// A scan that gives `columns` of `dataset` as `schema`.
    pub(super) fn try_new(
        dataset: &Dataset,
        schema: SchemaRef,
        columns: &[Column],
        plan: Option<Arc<Plan>>,
        shared: Arc<Shared>,
    ) -> Result<Self> {
        let (mut to_read, mut to_unpack) = (Vec::new(), Vec::new());
        let columns = Vec::from_iter(columns.iter().map(|&column| match column {
            Column::Raw(index) => Column::Raw(place(&mut to_read, index)),
            Column::Unpacked(index) => {
                Column::Unpacked(place(&mut to_unpack, place(&mut to_read, index)))
            }
        }));
        Ok(Self {
            dataset: dataset.project(&to_read)?,
            schema,
            columns,
            plan: plan.filter(|_| !to_unpack.is_empty()),
            to_unpack,
            shared,
            rows: dataset.num_rows(),
            threads: 1,
        })
    }

    /// Stops after this many rows, and decodes no others.
    pub(super) fn with_rows(self, rows: u64) -> Self {
        Self { rows, ..self }
    }

    pub(super) fn with_threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    fn run(&self, emit: Emit<'_, RecordBatch>) -> Result<()> {
        if self.rows == self.dataset.num_rows() {
            return driver::read(
                &self.dataset,
                &mut driver::workers(Some(self.threads), || self.unpacker())?,
                |unpacker, batch, emit| self.convert(unpacker, batch, usize::MAX, emit),
                |_, batch| emit(batch),
            );
        }
        let (mut unpacker, mut batches) = (self.unpacker()?, self.dataset.batches());
        let mut left = usize::try_from(self.rows).unwrap_or(usize::MAX);
        while left > 0
            && let Some(batch) = batches.next().transpose()?
        {
            let converted = self.convert(&mut unpacker, &batch, left, emit);
            converted.map_err(|error| batch.locate(error))?;
            left = left.saturating_sub(batch.batch().num_rows());
        }
        Ok(())
    }

    fn unpacker(&self) -> Result<Option<Unpacker>> {
        let schema = self.dataset.schema().project(&self.to_unpack)?;
        let options = self.shared.options.clone().with_keep_pickles(false);
        let unpacker = |plan: &Plan| Unpacker::try_new(&schema, plan, &options);
        self.plan.as_deref().map(unpacker).transpose()
    }

    /// Emits the first `rows` rows of `source` in the scan's schema.
    fn convert(
        &self,
        unpacker: &mut Option<Unpacker>,
        source: &DatasetBatch,
        rows: usize,
        emit: Emit<'_, RecordBatch>,
    ) -> Result<()> {
        let read = source.batch().slice(0, rows.min(source.batch().num_rows()));
        let mut offset = 0;
        let mut join = |unpacked: RecordBatch| {
            let rows = unpacked.num_rows();
            let columns = Vec::from_iter(self.columns.iter().map(|&column| match column {
                Column::Raw(index) => read.column(index).slice(offset, rows),
                Column::Unpacked(index) => unpacked.column(index).clone(),
            }));
            offset += rows;
            emit(batch_of(self.schema.clone(), columns, rows)?)
        };
        let objects = read.project(&self.to_unpack)?;
        let Some(unpacker) = unpacker else {
            return join(objects);
        };
        (unpacker.unpack(&objects)).try_for_each(|piece| join(piece?))?;
        let mut report = unpacker.take_report();
        report.map_error(|error| source.locate(error));
        self.shared.note(&report);
        Ok(())
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (scan, schema) = (self.clone(), self.schema.clone());
        let mut stream = RecordBatchReceiverStream::builder(schema, 1);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            let ended = |_| Error::unsupported("the query has ended");
            let mut send = |batch| sender.blocking_send(Ok(batch)).map_err(ended);
            if let Err(error) = scan.run(&mut send) {
                // Sent behind the rows before it, which may be all that a limit needs.
                let _ = sender.blocking_send(Err(error.into()));
            }
            Ok(())
        });
        stream.build()
    }
}

/// The position of `item` in `list`, to which it is added if need be.
fn place(list: &mut Vec<usize>, item: usize) -> usize {
    let known = list.iter().position(|&known| known == item);
    known.unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}
