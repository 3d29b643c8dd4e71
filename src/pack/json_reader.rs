//! JSON Lines as record batches with object columns.

use std::fmt;
use std::io::{Read, Seek};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use indexmap::IndexMap;

use super::json_rows::{Chunk, JsonRows, Place};
use super::shape::{NativeType, by_column};
use crate::audit::Refused;
use crate::column::nested::batch_of;
use crate::column::{BadCells, CellPolicy, PickledObjectBuilder, PickledObjectType};
use crate::error::{Error, ErrorKind, OnError, Result};
use crate::json::{Json, Rules};
use crate::limits::{Budget, MAX_JSON_COLUMNS};
use crate::pickle::Writer;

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
    rows: JsonRows,
    /// `None` for an object column.
    columns: IndexMap<String, Option<NativeType>>,
    schema: SchemaRef,
    num_rows: u64,
    cells: Cells,
    failed: bool,
}

/// Makes the cells of object columns.
struct Cells {
    rules: Rules,
    bad: BadCells,
    refused: Refused,
}

impl JsonReader {
    /// Reads `input` from its start.
    ///
    /// # Errors
    ///
    /// If reading fails, a line is not a JSON object, or no line has one of the named columns. The
    /// error has the [line](Error::line). Faults within a cell come with its batch.
    pub fn try_new(
        input: impl Read + Seek + Send + 'static,
        options: &JsonOptions,
    ) -> Result<Self> {
        let mut rows = JsonRows::new(input, options.rules.limits);
        let mut columns = IndexMap::new();
        let num_rows = infer(&mut rows, &mut columns, options)?;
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
        rows.rewind();
        Ok(Self {
            rows,
            schema: Arc::new(Schema::new(Vec::from_iter(fields))),
            columns,
            num_rows,
            cells: Cells {
                rules: options.rules.clone(),
                bad: BadCells::new(options.policy),
                refused: Refused::default(),
            },
            failed: false,
        })
    }

    /// The number of rows in all.
    pub fn num_rows(&self) -> u64 {
        self.num_rows
    }

    /// The error of each cell or line that the policy has made null since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.cells.bad.errors)
    }

    fn read(&mut self) -> Result<Option<RecordBatch>> {
        let most = (BATCH_CELLS / self.columns.len()).min(BATCH_ROWS);
        let Some(Chunk { rows, mut budget }) = self.rows.next(most)? else {
            return Ok(None);
        };
        let (mut places, mut objects) = (Vec::new(), Vec::new());
        for (place, row) in rows {
            places.push(place);
            let index = self.cells.bad.check(row.map_err(|e| place.locate(e)))?;
            objects.push(index.map(|index| self.rows.tape.get(index)));
        }
        let columns = self.columns.iter().zip(by_column(&objects, &self.columns)?);
        let arrays = columns.map(|((name, shape), values)| match shape {
            Some(shape) => (shape.build(&values, &mut budget)).map_err(|e| e.in_column(name)),
            None => self.cells.pack(name, &values, &places, &mut budget),
        });
        let arrays = arrays.collect::<Result<_>>()?;
        batch_of(self.schema.clone(), arrays, objects.len()).map(Some)
    }

    /// If `error` is that of a refused cell, makes it list all that the input would need allowed,
    /// so that one more run is enough.
    fn with_all_refusals(&mut self, error: Error) -> Error {
        if self.cells.bad.policy.on_error() != OnError::Fail || self.cells.refused.is_empty() {
            return error;
        }
        let Cells { rules, refused, .. } = &mut self.cells;
        let mut scratch = Vec::new();
        self.rows.rewind();
        while let Ok(Some(Chunk { rows, mut budget })) = self.rows.next(BATCH_ROWS) {
            let rows = rows.into_iter().filter_map(|(_, row)| row.ok());
            let members = rows.filter_map(|row| self.rows.tape.get(row).members().ok());
            for (_, cell) in members.flatten() {
                scratch.clear();
                // Any other fault is reported by the next run.
                let _ = rules.write(
                    cell,
                    &mut Writer::fragment(&mut scratch),
                    &mut budget,
                    refused,
                );
            }
        }
        error.with_cause(refused.to_error())
    }
}

/// Finds the columns and their types, and counts the rows.
fn infer(
    rows: &mut JsonRows,
    columns: &mut IndexMap<String, Option<NativeType>>,
    options: &JsonOptions,
) -> Result<u64> {
    let mut count = 0;
    while let Some(chunk) = rows.next(BATCH_ROWS)? {
        count += chunk.rows.len() as u64;
        for (place, row) in chunk.rows {
            let admitted = match row {
                Ok(index) => admit(columns, rows.tape.get(index), &options.columns),
                // The second pass reports the line, if it is tolerated.
                Err(error) => options.policy.tolerate(error).map(drop),
            };
            admitted.map_err(|error| place.locate(error))?;
        }
    }
    Ok(count)
}

fn admit(
    columns: &mut IndexMap<String, Option<NativeType>>,
    row: Json<'_>,
    named: &[String],
) -> Result<()> {
    for (name, json) in row.members()? {
        let name = str::from_utf8(name)
            .map_err(|_| Error::unsupported("a column's name cannot hold a lone surrogate"))?;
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

impl Cells {
    fn pack(
        &mut self,
        column: &str,
        values: &[Option<Json<'_>>],
        places: &[Place],
        budget: &mut Budget,
    ) -> Result<ArrayRef> {
        let mut cells = PickledObjectBuilder::with_capacity(values.len(), 0);
        for (json, place) in values.iter().zip(places) {
            let Some(json) = *json else {
                cells.append_null();
                continue;
            };
            let packed =
                cells.append_with(|w| self.rules.write(json, w, budget, &mut self.refused));
            let packed = packed.map_err(|error| place.locate(error).in_column(column));
            if self.bad.check(packed)?.is_none() {
                cells.append_null();
            }
        }
        Ok(cells.finish().storage().clone())
    }
}

impl Iterator for JsonReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let batch = self.read();
        self.failed = batch.is_err();
        (batch.map_err(|error| self.with_all_refusals(error).into())).transpose()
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
