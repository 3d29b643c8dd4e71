//! JSON Lines as record batches with object columns.

use std::fmt;
use std::io::{Read, Seek};
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use indexmap::IndexMap;

use super::json_rows::{Chunk, JsonRows};
use super::shape::{NativeType, by_column};
use crate::audit::Refused;
use crate::column::nested::batch_of;
use crate::column::{BadCells, CellPolicy, PickledObjectBuilder, PickledObjectType};
use crate::error::{Error, ErrorKind, OnError, Result};
use crate::json::Rules;
use crate::limits::MAX_JSON_COLUMNS;
use crate::pickle::Entries;

const BATCH_ROWS: usize = 8192;
const BATCH_CELLS: usize = 1 << 20;

/// How a [`JsonReader`] reads.
///
/// ```
/// use std::io::Cursor;
///
/// use arrow_pickle::pack::{JsonOptions, JsonReader};
/// use arrow_pickle::{CellPolicy, OnError};
///
/// let options = JsonOptions::new().with_policy(CellPolicy::new().with_on_error(OnError::Null));
/// let mut reader = JsonReader::try_new(Cursor::new("{\"id\": 1}\nnot JSON\n"), &options)?;
/// assert_eq!(reader.next().expect("there are rows")?["id"].null_count(), 1);
/// assert_eq!(reader.take_errors()[0].line(), Some(2));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct JsonOptions {
    columns: Vec<String>,
    rules: Rules,
    policy: CellPolicy,
}

impl JsonOptions {
    /// Packs only what no native type holds, with the default limits, and fails on a bad cell.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names columns that become object columns, whatever they hold.
    pub fn with_columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the limits on each line, and what a bad cell does. If bad cells become null, a line that
    /// is not a JSON object becomes a row of nulls. See [`JsonReader::take_errors`].
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        (self.policy, self.rules.limits) = (policy, policy.limits());
        self
    }

    /// As [`json::Reader::with_tagged`](crate::json::Reader::with_tagged).
    pub fn with_tagged(mut self, tagged: bool) -> Self {
        self.rules.refuses_tagged = !tagged;
        self
    }

    /// As [`json::Reader::with_allowed`](crate::json::Reader::with_allowed). A tagged cell that
    /// names anything else is a bad cell, and the error lists what the whole input needs.
    pub fn with_allowed(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let allowed = &mut self.rules.permission.allowed;
        allowed.extend(names.into_iter().map(Into::into));
        self
    }

    /// As [`json::Reader::with_trusted`](crate::json::Reader::with_trusted).
    pub fn with_trusted(mut self, trusted: bool) -> Self {
        self.rules.permission.is_trusted = trusted;
        self
    }
}

/// A [`RecordBatchReader`] of JSON Lines: an object on each line, with a member for each column.
///
/// A column is packed if it is [named](JsonOptions::with_columns), or if no native type holds all
/// its values. Its cells are read as by [`json::Reader`](crate::json::Reader), and `null` or a
/// missing member is an Arrow null.
///
/// The input is read twice, a batch at a time, since the schema depends on every line. With the
/// feature `zanj`, it may also be a ZANJ archive of such an object or of a list of them.
///
/// ```
/// use std::io::Cursor;
///
/// use arrow_array::RecordBatchReader;
/// use arrow_pickle::pack::{JsonOptions, JsonReader};
/// use arrow_schema::DataType;
///
/// let text = "{\"id\": 1, \"obj\": {\"a\": [1, 2]}}\n{\"id\": 2, \"obj\": null}\n";
/// let options = JsonOptions::new().with_columns(["obj"]);
/// let mut reader = JsonReader::try_new(Cursor::new(text), &options)?;
/// assert_eq!(reader.schema().field(0).data_type(), &DataType::Int64);
///
/// let batch = reader.next().expect("there are rows")?;
/// assert_eq!(batch["obj"].null_count(), 1);
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
pub struct JsonReader {
    rows: JsonRows<'static>,
    columns: Columns,
    schema: SchemaRef,
    num_rows: u64,
    rules: Rules,
    bad: BadCells,
    refused: Refused,
    failed: bool,
}

/// The type of each column, which is `None` for an object column.
type Columns = IndexMap<String, Option<NativeType>>;

impl JsonReader {
    /// Reads `input` from its start.
    ///
    /// # Errors
    ///
    /// If reading fails, a line is not a JSON object, or no line has one of the named columns. The
    /// error has the [line](Error::line). Faults within a cell come with its batch.
    pub fn try_new(
        mut input: impl Read + Seek + Send + 'static,
        options: &JsonOptions,
    ) -> Result<Self> {
        let limits = options.rules.limits;
        let (mut columns, num_rows) = infer(JsonRows::open(&mut input, limits)?, options)?;
        for name in &options.columns {
            if num_rows > 0 && !columns.contains_key(name) {
                let names = Vec::from_iter(columns.keys());
                let message = format_args!("no column {name:?}; the columns are {names:?}");
                return Err(Error::invalid_argument(message));
            }
            columns.insert(name.clone(), None);
        }
        if columns.is_empty() {
            return Err(Error::malformed("no line has a column"));
        }
        let fields = columns.iter().map(|(name, shape)| match shape {
            Some(shape) => shape.field(name),
            None => PickledObjectType::field(name),
        });
        Ok(Self {
            rows: JsonRows::open(input, limits)?,
            schema: Arc::new(Schema::new(Vec::from_iter(fields))),
            columns,
            num_rows,
            rules: options.rules.clone(),
            bad: BadCells::new(options.policy),
            refused: Refused::default(),
            failed: false,
        })
    }

    /// The number of rows in all.
    pub fn num_rows(&self) -> u64 {
        self.num_rows
    }

    /// The error of each cell or line that the policy has made null since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.bad.errors)
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        self.rows
            .next((BATCH_CELLS / self.columns.len()).min(BATCH_ROWS))
    }

    fn batch(&mut self, chunk: &Chunk) -> Result<RecordBatch> {
        let (mut places, mut rows) = (Vec::new(), Vec::new());
        for (place, row) in chunk.rows() {
            places.push(place);
            rows.push(self.bad.check(row.map_err(|error| place.locate(error)))?);
        }
        let (mut arrays, budget) = (Vec::new(), &mut chunk.document.budget.clone());
        for ((name, native), values) in self.columns.iter().zip(by_column(&rows, &self.columns)?) {
            if let Some(native) = native {
                arrays.push((native.build(&values, budget)).map_err(|e| e.in_column(name))?);
                continue;
            }
            let mut cells = PickledObjectBuilder::with_capacity(values.len(), 0);
            for (json, place) in values.into_iter().zip(&places) {
                let Some(json) = json else {
                    cells.append_null();
                    continue;
                };
                let (document, refused) = (&chunk.document, &mut self.refused);
                let packed =
                    cells.append_with(|w| self.rules.write(document, json, w, budget, refused));
                let packed = packed.map_err(|error| place.locate(error).in_column(name));
                if self.bad.check(packed)?.is_none() {
                    cells.append_null();
                }
            }
            arrays.push(cells.finish().storage().clone());
        }
        batch_of(self.schema.clone(), arrays, rows.len())
    }

    /// If `error` is that of a refused cell in `chunk`, makes it list all that the rest of the input
    /// would need allowed, so that one more run is enough.
    fn with_all_refusals(&mut self, error: Error, chunk: Chunk) -> Error {
        if self.bad.policy.on_error() != OnError::Fail || self.refused.is_empty() {
            return error;
        }
        self.bad.policy = self.bad.policy.with_on_error(OnError::Null);
        let mut next = Some(chunk);
        while let Some(chunk) = next {
            // Any other fault is reported by the next run.
            let _ = self.batch(&chunk);
            self.bad.errors.clear();
            next = self.next_chunk().unwrap_or(None);
        }
        error.with_cause(self.refused.to_error())
    }
}

/// Finds the columns and their types, and counts the rows.
fn infer(mut rows: JsonRows<'_>, options: &JsonOptions) -> Result<(Columns, u64)> {
    let (mut columns, mut count) = (Columns::new(), 0);
    while let Some(chunk) = rows.next(BATCH_ROWS)? {
        for (place, row) in chunk.rows() {
            count += 1;
            let admitted = match row {
                Ok(row) => admit(&mut columns, row, &options.columns),
                // The second pass reports the line, if it is tolerated.
                Err(error) => options.policy.tolerate(error).map(drop),
            };
            admitted.map_err(|error| place.locate(error))?;
        }
    }
    Ok((columns, count))
}

fn admit(columns: &mut Columns, row: Entries<'_>, named: &[String]) -> Result<()> {
    for (name, json) in row {
        let name = (name.as_str())
            .ok_or_else(|| Error::unsupported("a column's name cannot hold a lone surrogate"))?;
        let index = columns.get_index_of(name).unwrap_or_else(|| {
            let shape = (!named.iter().any(|named| named == name)).then(NativeType::default);
            columns.insert_full(name.to_owned(), shape).0
        });
        columns[index].take_if(|shape| !shape.admit(json, 0));
        if columns.len() > MAX_JSON_COLUMNS {
            let message = format_args!(
                "more than {MAX_JSON_COLUMNS} columns; put such an object in one member of the row"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
    }
    Ok(())
}

impl Iterator for JsonReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let chunk = self.next_chunk().transpose()?;
        let batch = chunk.and_then(|chunk| {
            self.batch(&chunk)
                .map_err(|e| self.with_all_refusals(e, chunk))
        });
        self.failed = batch.is_err();
        Some(batch.map_err(Into::into))
    }
}

impl RecordBatchReader for JsonReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl fmt::Debug for JsonReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonReader")
            .field("schema", &self.schema)
            .field("num_rows", &self.num_rows)
            .finish_non_exhaustive()
    }
}
