//! Streams batches to a writer, a whole line at a time.

use std::io::Write;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::printable;
use super::table::Table;
use crate::column::{CellPolicy, PickledObjectArray, PickledObjectType};
use crate::error::{Error, Result};
use crate::json;
use crate::pack::{Context, Rows};
use crate::pickle::{GraphBuilder, Value, Writer};

/// How many bytes of whole lines are gathered before they are written.
const CHUNK: usize = 64 << 10;

/// Prints rows as a table or as JSON Lines.
///
/// Only whole lines are written, and they hold no character that could steer a terminal. Lines are
/// held back until [`flush`](Self::flush), which gives the rows before an error too.
#[derive(Debug)]
pub struct Printer<W> {
    out: W,
    lines: Lines,
    context: Context,
    /// The pickle of a native value.
    pickle: Vec<u8>,
    trailing_cells: u64,
}

/// Lines that wait to be written, and the row that is being made.
#[derive(Debug)]
struct Lines {
    layout: Layout,
    headings: Vec<Heading>,
    text: Vec<u8>,
    /// How many rows have been completed.
    rows: usize,
}

#[derive(Debug)]
enum Layout {
    Table(Table),
    JsonLines(json::Writer),
    /// The rows are the items of a list.
    #[cfg(feature = "zanj")]
    Zanj(Box<json::Archive>),
}

#[derive(Debug)]
struct Heading {
    name: String,
    /// What comes before the column's value in a row of JSON.
    key: String,
    /// Whether `pack` would make a native column of its plain JSON.
    is_native: bool,
}

impl<W: Write> Printer<W> {
    /// A table of values as Python's `repr` shows them. An Arrow null is `null`.
    ///
    /// With a `width`, such as the terminal's, no line is wider: long cells end in `…`, and columns
    /// that do not fit are [left out](Self::hidden_columns). Without one, a cell is cut at 10,000
    /// characters.
    pub fn table(out: W, schema: &Schema, width: Option<usize>) -> Self {
        let names = Vec::from_iter(schema.fields().iter().map(|f| f.name().clone()));
        let shown = names.iter().map(|name| printable(name).to_string());
        let layout = Layout::Table(Table::new(shown.collect(), width));
        Self::new(out, schema, names, layout)
    }

    /// A JSON object for each row, on a line of its own. A column that has the name of an earlier
    /// one is written as `name_1`, or with the next number that is free.
    pub fn json_lines(out: W, schema: &Schema, options: json::Options) -> Self {
        let layout = Layout::JsonLines(json::Writer::new(options));
        Self::new(out, schema, distinct_names(schema), layout)
    }

    /// A ZANJ archive of a list with an object for each row. See [`json::write_zanj`].
    ///
    /// It is not text, and `out` gets nothing before [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// If temporary files cannot be made.
    #[cfg(feature = "zanj")]
    pub fn zanj(out: W, schema: &Schema) -> Result<Self> {
        let mut archive = json::Archive::try_new()?;
        archive.tree.write_all(b"[")?;
        let layout = Layout::Zanj(archive.into());
        Ok(Self::new(out, schema, distinct_names(schema), layout))
    }

    fn new(out: W, schema: &Schema, names: Vec<String>, layout: Layout) -> Self {
        let heading = |(name, field): (String, &FieldRef)| Heading {
            key: json_key(&name),
            name,
            is_native: is_json_like(field),
        };
        let headings = names
            .into_iter()
            .zip(schema.fields())
            .map(heading)
            .collect();
        Self {
            out,
            lines: Lines {
                layout,
                headings,
                text: Vec::new(),
                rows: 0,
            },
            context: Context::new(CellPolicy::new(), true),
            pickle: Vec::new(),
            trailing_cells: 0,
        }
    }

    /// Sets the limits on each cell, and what a cell that cannot be printed does.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.context = Context::new(policy, true);
        self
    }

    /// The error of each cell that the policy has made null since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.context.bad.errors)
    }

    /// How many of the printed cells had bytes after their pickle's STOP, which are not shown.
    pub fn trailing_cells(&self) -> u64 {
        self.trailing_cells
    }

    /// How many of the last columns were left out of a table for lack of width.
    pub fn hidden_columns(&self) -> usize {
        match &self.lines.layout {
            Layout::Table(table) => table.hidden_columns(),
            _ => 0,
        }
    }

    /// Prints the rows of `batch`.
    ///
    /// # Errors
    ///
    /// If a cell is malformed or past the limits, the batch has another number of columns than the
    /// schema, or the writer fails. The row counts from the start of the batch.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.check_width(batch.num_columns())?;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| {
            Column::try_new(field, array).map_err(|error| error.in_column(field.name()))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            self.row(row, |index, printer| {
                printer.cell(index, &columns[index], row)
            })?;
        }
        Ok(())
    }

    /// Adds the value that the column at `index` has in `row`.
    fn cell(&mut self, index: usize, column: &Column<'_>, row: usize) -> Result<()> {
        let pickle = match column {
            Column::Objects(cells) => cells.value(row).as_bytes(),
            Column::Native(rows) if rows.is_null(row) => None,
            Column::Native(rows) => {
                self.pickle.clear();
                Writer::pickle(&mut self.pickle, |w| rows.write(row, w, &mut self.context))?;
                Some(self.pickle.as_slice())
            }
        };
        let Some(pickle) = pickle else {
            return self.lines.cell(index, None);
        };
        let graph = self.context.decoder.decode(pickle)?;
        self.trailing_cells += u64::from(!graph.trailing_bytes().is_empty());
        self.lines.cell(index, Some(graph.root()))
    }

    /// Prints one row of values that are in no column, such as a checkpoint's.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write).
    pub fn write_values(&mut self, values: &[Value<'_>]) -> Result<()> {
        self.check_width(values.len())?;
        self.row(0, |index, printer| {
            printer.lines.cell(index, Some(values[index]))
        })
    }

    /// Writes the lines that have been held back. A table gets its header even without rows.
    ///
    /// # Errors
    ///
    /// If the writer fails.
    pub fn flush(&mut self) -> Result<()> {
        let Lines { layout, text, .. } = &mut self.lines;
        if let Layout::Table(table) = layout {
            table.flush(text);
        }
        let out: &mut dyn Write = &mut self.out;
        #[cfg(feature = "zanj")]
        let out = match layout {
            Layout::Zanj(archive) => &mut archive.tree,
            _ => out,
        };
        let written = out.write_all(text).and_then(|()| out.flush());
        text.clear();
        Ok(written?)
    }

    /// Flushes, and ends the output. Only an archive needs more than [`flush`](Self::flush).
    ///
    /// # Errors
    ///
    /// If the writer fails.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        #[cfg(feature = "zanj")]
        if let Layout::Zanj(mut archive) = self.lines.layout {
            archive.tree.write_all(b"]")?;
            archive.finish(&mut self.out)?;
        }
        Ok(())
    }

    fn check_width(&self, found: usize) -> Result<()> {
        match self.lines.headings.len() {
            expected if expected == found => Ok(()),
            expected => Err(Error::mismatch(format_args!(
                "expected {expected} columns, found {found}"
            ))),
        }
    }

    fn row(&mut self, row: usize, cell: impl Fn(usize, &mut Self) -> Result<()>) -> Result<()> {
        let start = self.lines.text.len();
        self.lines.begin_row();
        for index in 0..self.lines.headings.len() {
            self.lines.begin_cell(index);
            let known = self.context.bad.errors.len();
            let written = cell(index, self);
            let written = match self.context.bad.check(written) {
                Ok(None) => self.lines.cell(index, None),
                written => written.map(drop),
            };
            let locate = |error: Error| {
                error
                    .at_row(row)
                    .in_column(&self.lines.headings[index].name)
            };
            let written = self.context.bad.locate_since(known, written, locate);
            written.inspect_err(|_| self.lines.drop_row(start))?;
        }
        match self.lines.end_row() {
            true => self.flush(),
            false => Ok(()),
        }
    }
}

impl Lines {
    fn begin_row(&mut self) {
        match self.layout {
            Layout::Table(_) => {}
            #[cfg(feature = "zanj")]
            Layout::Zanj(_) if self.rows > 0 => self.text.extend_from_slice(b",{"),
            _ => self.text.push(b'{'),
        }
    }

    fn begin_cell(&mut self, index: usize) {
        if !matches!(self.layout, Layout::Table(_)) {
            self.text.extend((index > 0).then_some(b','));
            self.text.extend(self.headings[index].key.as_bytes());
        }
    }

    /// Adds a value or an Arrow null, or nothing if it fails.
    fn cell(&mut self, index: usize, value: Option<Value<'_>>) -> Result<()> {
        let (heading, text) = (&self.headings[index], &mut self.text);
        match (&mut self.layout, value) {
            (Layout::Table(table), _) => table.push(value),
            (_, None) => text.extend_from_slice(b"null"),
            (Layout::JsonLines(writer), Some(value)) => {
                writer.write_cell(value, heading.is_native, text)?
            }
            #[cfg(feature = "zanj")]
            (Layout::Zanj(archive), Some(value)) => {
                archive.write_value(value, Some((self.rows, &heading.name)), text)?
            }
        }
        Ok(())
    }

    /// Whether enough has gathered to be written.
    fn end_row(&mut self) -> bool {
        self.rows += 1;
        if let Layout::Table(table) = &self.layout {
            return table.is_full();
        }
        self.text.extend_from_slice(b"}\n");
        self.text.len() >= CHUNK
    }

    fn drop_row(&mut self, start: usize) {
        self.text.truncate(start);
        if let Layout::Table(table) = &mut self.layout {
            table.drop_partial_row();
        }
    }
}

/// `"name":`.
fn json_key(name: &str) -> String {
    let builder = GraphBuilder::new();
    let name = builder.str(name);
    let text = (builder.finish(name)).and_then(|name| json::to_string(name.root()));
    text.expect("any string can be written") + ":"
}

/// The names of the columns, with a number after each that an earlier column has.
fn distinct_names(schema: &Schema) -> Vec<String> {
    let names = || schema.fields().iter().map(|field| field.name());
    let mut taken = foldhash::HashSet::from_iter(names().cloned());
    let mut last_numbers = foldhash::HashMap::default();
    let distinct = |name| {
        let Some(number) = last_numbers.get_mut(name) else {
            last_numbers.insert(name, 0_usize);
            return String::clone(name);
        };
        loop {
            *number += 1;
            let numbered = format!("{name}_{number}");
            if taken.insert(numbered.clone()) {
                return numbered;
            }
        }
    };
    names().map(distinct).collect()
}

/// Whether the type is made of the lists, structs and single-typed leaves that JSON has.
fn is_json_like(field: &Field) -> bool {
    use DataType::*;
    field.extension_type_name().is_none()
        && match field.data_type() {
            List(item) | LargeList(item) | FixedSizeList(item, _) => is_json_like(item),
            Struct(fields) => fields.iter().all(|field| is_json_like(field)),
            other => !other.is_nested(),
        }
}

enum Column<'a> {
    Objects(PickledObjectArray),
    Native(Rows<'a>),
}

impl<'a> Column<'a> {
    fn try_new(field: &Field, array: &'a ArrayRef) -> Result<Self> {
        match PickledObjectArray::try_from_storage(array) {
            Ok(cells) if PickledObjectType::tags(field) => Ok(Self::Objects(cells)),
            _ => Rows::try_new(field, array).map(Self::Native),
        }
    }
}
