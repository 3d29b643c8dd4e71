//! A pickle file as one file of a dataset.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::SchemaRef;

use super::cells::Cells;
use super::content::Content;
use super::shard::{Samples, Shard};
use super::table::{Table, object_schema};
use super::values::{decode_at, decode_npz, next_start, pickle_at, write_cell};
use crate::column::nested::batch_of;
use crate::error::{Error, Result};
use crate::io::read::{BATCH_ROWS, Batches, ReadOptions};
use crate::io::store::{Source, Whole};
use crate::limits::{Budget, Limits};
use crate::pickle::Collection;
use crate::pickle::split::{ItemWriter, ListIndex};
use crate::unpack::ValuePath;

/// A file that has been read as far as it takes to know its columns and the number of its rows.
pub(in crate::io) struct Rows {
    pub(in crate::io) schema: SchemaRef,
    pub(in crate::io) len: usize,
    /// About how many bytes the rows have in batches.
    pub(in crate::io) bytes: usize,
    limits: Limits,
    body: Body,
}

enum Body {
    Table(Table),
    /// The items of a pickled list.
    List(Whole, ListIndex),
    /// Values end to end, each of which is a row.
    Values(Whole),
    /// Values end to end, each of which has rows at this path.
    Parts(Whole, ValuePath),
    Shard(Shard),
}

impl Rows {
    pub(in crate::io) fn open(
        name: &Path,
        source: &dyn Source,
        options: &ReadOptions,
    ) -> Result<Self> {
        let (path, limits) = (options.rows.as_ref(), options.limits);
        let wanted = path.and_then(|path| path.keys().next()?);
        let table = match Content::of(name, Whole::of(source)?, wanted, &limits)? {
            Content::Shard(_) if path.is_some() => {
                return Err(crate::io::read::has_own_rows("a WebDataset shard"));
            }
            Content::Shard(archive) => {
                let (bytes, shard) = (archive.len(), Shard::open(archive, &limits)?);
                return Ok(Self::new(
                    shard.schema(),
                    shard.rows,
                    bytes,
                    limits,
                    Body::Shard(shard),
                ));
            }
            Content::Npz(members) => decode_npz(&members, limits, |value| {
                Table::of(&value, path, &mut value.root.graph().budget())
            })?,
            Content::Values(content) => {
                if path.is_none()
                    && let Some(list) =
                        ListIndex::of(&content, &limits, |read| content.note_read(read))
                {
                    if next_start(&content, list.end()).is_some() {
                        return Self::of_values(content, limits);
                    }
                    let (len, bytes) = (list.len(), content.len());
                    return Ok(Self::new(
                        object_schema(),
                        len,
                        bytes,
                        limits,
                        Body::List(content, list),
                    ));
                }
                let table = decode_at(&content, 0, limits, |value| {
                    let rows = || Table::of(&value, path, &mut limits.budget(content.len()));
                    value.next.is_none().then(rows).transpose()
                })?;
                match (table, path) {
                    (Some(table), _) => table,
                    (None, None) => return Self::of_values(content, limits),
                    (None, Some(path)) if path.is_empty() => as_one_list(&content, limits)?,
                    (None, Some(path)) => return Self::of_parts(content, path, limits),
                }
            }
        };
        let (schema, len, bytes) = (table.schema.clone(), table.rows, table.bytes());
        Ok(Self::new(schema, len, bytes, limits, Body::Table(table)))
    }

    fn new(schema: SchemaRef, len: usize, bytes: usize, limits: Limits, body: Body) -> Self {
        Self {
            schema,
            len,
            bytes,
            limits,
            body,
        }
    }

    fn of_values(content: Whole, limits: Limits) -> Result<Self> {
        let (mut values, mut len) = (Values::new(&content, limits), 0);
        while values.next_cell(None).map_err(|error| error.at_row(len))? {
            len += 1;
        }
        Ok(Self::new(
            object_schema(),
            len,
            content.len(),
            limits,
            Body::Values(content),
        ))
    }

    fn of_parts(content: Whole, path: &ValuePath, limits: Limits) -> Result<Self> {
        let (mut values, mut schema) = (Values::new(&content, limits), None);
        let (mut len, mut bytes) = (0, 0_usize);
        while let Some(start) = values.start
            && let Some(table) = values.next_table(path)?
        {
            if schema.get_or_insert_with(|| table.schema.clone()).fields() != table.schema.fields()
            {
                let message = format_args!("the pickles have different columns or types at {path}");
                return Err(Error::mismatch(message).at_offset(start));
            }
            if has_own_range(&table.schema) {
                let message = format_args!(
                    "the frames at {path} have a range of their own as an index, which their rows together cannot keep"
                );
                return Err(Error::unsupported(message).at_offset(start));
            }
            (len, bytes) = (len + table.rows, bytes.saturating_add(table.bytes()));
        }
        let schema = schema.unwrap_or_else(object_schema);
        Ok(Self::new(
            schema,
            len,
            bytes,
            limits,
            Body::Parts(content, path.clone()),
        ))
    }

    /// The memory that it takes to keep this for another pass.
    pub(in crate::io) fn footprint(&self) -> usize {
        1024 + match &self.body {
            Body::Table(table) => table.footprint(),
            Body::List(content, list) => content.footprint() + list.footprint(),
            Body::Values(content) | Body::Parts(content, _) => content.footprint(),
            Body::Shard(shard) => shard.archive.footprint(),
        }
    }

    /// What the file has and its rows have not, as a report names metadata.
    pub(in crate::io) fn left_out(&self) -> Option<String> {
        let has_strays = matches!(&self.body, Body::Shard(shard) if shard.has_strays);
        has_strays.then(|| "@(tar members that belong to no sample)".to_owned())
    }

    /// Starts reading the columns at these positions, about `bytes` at a time.
    pub(in crate::io) fn scan(
        self: Arc<Self>,
        columns: Vec<usize>,
        bytes: usize,
    ) -> Result<Batches> {
        let schema = Arc::new(self.schema.project(&columns)?);
        let row_bytes = self.bytes / self.len.max(1) + 1;
        let step = (bytes / row_bytes).clamp(1, BATCH_ROWS);
        let (mut row, mut part) = (0, None::<Table>);
        let content = match &self.body {
            Body::Table(_) => Vec::<u8>::new().into(),
            Body::List(content, _) | Body::Values(content) | Body::Parts(content, _) => {
                content.clone()
            }
            Body::Shard(shard) => shard.archive.clone(),
        };
        let (mut values, mut samples) =
            (Values::new(&content, self.limits), Samples::new(&content));
        let mut items = ItemWriter::new(self.limits.budget(content.len()));
        let mut budget = self.limits.budget(self.bytes);
        Ok(Box::new(move || {
            let table = match &self.body {
                Body::Shard(shard) => return shard.batch(&mut samples, &schema, &columns, bytes),
                Body::Table(table) => table,
                Body::Parts(_, path) => loop {
                    if let Some(table) = part.as_ref().filter(|table| row < table.rows) {
                        break table;
                    }
                    let Some(table) = values.next_table(path)? else {
                        return Ok(None);
                    };
                    (row, part) = (0, Some(table));
                },
                _ if row == self.len => return Ok(None),
                _ if columns.is_empty() => {
                    let rows = self.len - std::mem::replace(&mut row, self.len);
                    return batch_of(schema.clone(), Vec::new(), rows).map(Some);
                }
                body => {
                    let rows = BATCH_ROWS.min(self.len - row);
                    let mut cells =
                        Cells::with_capacity((2 * row_bytes * rows.min(step)).min(bytes));
                    while cells.len() < rows && cells.bytes.len() < bytes {
                        let written = match body {
                            Body::List(_, list) => items
                                .write(list, &content, &mut cells.bytes)
                                .map(|()| cells.end_row()),
                            _ => values.next_cell(Some(&mut cells)).and_then(|found| {
                                found
                                    .then_some(())
                                    .ok_or_else(|| Error::malformed("the file has changed"))
                            }),
                        };
                        written.map_err(|error| error.at_row(row))?;
                        row += 1;
                    }
                    content.note_read(cells.bytes.len());
                    let rows = cells.len();
                    return batch_of(schema.clone(), vec![cells.finish()], rows).map(Some);
                }
            };
            let rows = row..table.rows.min(row + step);
            row = rows.end;
            (!rows.is_empty())
                .then(|| table.slice(&schema, &columns, rows, &mut budget))
                .transpose()
        }))
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rows").field(&self.len).finish()
    }
}

/// Whether pandas' metadata has an index that is not stored and does more than count the rows.
fn has_own_range(schema: &SchemaRef) -> bool {
    let text = schema
        .metadata()
        .get(crate::column::schema_metadata::PANDAS);
    let metadata = text.and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let index = &metadata.unwrap_or_default()["index_columns"][0];
    index.is_object() && !(index["name"].is_null() && index["start"] == 0 && index["step"] == 1)
}

/// The values of a file, one after another.
struct Values {
    content: Whole,
    /// Where the next one starts.
    start: Option<usize>,
    limits: Limits,
    budget: Budget,
}

impl Values {
    fn new(content: &Whole, limits: Limits) -> Self {
        Self {
            content: content.clone(),
            start: Some(0),
            limits,
            budget: limits.budget(content.len()),
        }
    }

    /// Steps over the next value, if there is one, and adds it to `cells`.
    fn next_cell(&mut self, cells: Option<&mut Cells>) -> Result<bool> {
        let Some(start) = self.start else {
            return Ok(false);
        };
        self.start = match pickle_at(&self.content, start)? {
            Some(pickle) => {
                match cells {
                    Some(cells) => cells.push(Some(pickle)),
                    None => self.content.note_read(pickle.len()),
                }
                next_start(&self.content, start + pickle.len())
            }
            None => decode_at(&self.content, start, self.limits, |value| {
                match (cells, &value.pickle) {
                    (Some(cells), Some(pickle)) => cells.push(Some(pickle)),
                    (Some(cells), None) => {
                        cells.push_pickle(&mut self.budget, |w| write_cell(w, value.root))?;
                    }
                    (None, _) => {}
                }
                Ok(value.next)
            })?,
        };
        Ok(true)
    }

    /// The rows that the next value has at `path`.
    fn next_table(&mut self, path: &ValuePath) -> Result<Option<Table>> {
        let Some(start) = self.start else {
            return Ok(None);
        };
        decode_at(&self.content, start, self.limits, |value| {
            self.start = value.next;
            let table = Table::of(&value, Some(path), &mut self.budget);
            table.map(Some).map_err(|error| error.at_offset(start))
        })
    }
}

/// One row, with a list of all the values of `content`.
fn as_one_list(content: &Whole, limits: Limits) -> Result<Table> {
    let (mut cells, mut next) = (Cells::with_capacity(0), Some(0));
    cells.push_pickle(&mut limits.budget(content.len()), |writer| {
        writer.begin(Collection::List);
        while let Some(start) = next {
            next = decode_at(content, start, limits, |value| {
                write_cell(writer, value.root).map(|()| value.next)
            })?;
        }
        writer.end(Collection::List);
        Ok(())
    })?;
    Ok(Table::of_cells(cells.finish()))
}
