//! What a dataset holds, on one screen.

#[cfg(feature = "checkpoint")]
mod checkpoint;
mod fields;

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use arrow_schema::Field;
use serde::Serialize;

use self::fields::FieldTree;
use super::infer::scan_objects;
use super::unpack::read_dataset;
use crate::column::nested::{find_fields, holds_objects, is_object};
use crate::column::tensor_type::{canonical_field, is_tensor};
use crate::error::{Printable, Result, pretty_json};
use crate::io::Dataset;
use crate::io::fields::visit_columns;
use crate::pickle::Graph;
use crate::unpack::report::shortened;
use crate::unpack::types::Type;
use crate::unpack::{Options, Plan, Summary};
use crate::{OnError, PickledObjectArray, PickledObjectType};

#[cfg(feature = "checkpoint")]
pub use checkpoint::inspect_checkpoint;

const VERSION: u32 = 1;
/// Further classes of one column are counted together, under [`OTHERS`].
const MOST_CLASSES: usize = 10_000;
const OTHERS: &str = "(others)";
/// The most columns, classes of one column and tensors that are displayed.
const SHOWN_COLUMNS: usize = 40;
const SHOWN_CLASSES: usize = 8;
const SHOWN_TENSORS: usize = 20;
/// Nulls are counted in this many rows, or in fewer whose cells have about this many bytes.
const COUNTED_ROWS: u64 = 1_000_000;
const COUNTED_BYTES: u64 = 128 << 20;

/// What a dataset holds. It displays as one screen of text.
#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    arrow_pickle_inspect: u32,
    files: usize,
    rows: u64,
    bytes: u64,
    columns: Vec<Column>,
    object_columns: Vec<ObjectColumn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tensors: Option<Vec<TensorEntry>>,
    #[serde(skip)]
    plan: Plan,
    /// In how many rows nulls were counted, if not in all.
    #[serde(skip)]
    counted_rows: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
    partition: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
struct ObjectColumn {
    column: Vec<String>,
    /// Of the cells that are not null.
    #[serde(flatten)]
    total: Tally,
    nulls: u64,
    bad_cells: u64,
    /// The cells that have bytes after their pickle.
    #[serde(skip_serializing_if = "is_zero")]
    trailing_cells: u64,
    /// The most frequent first.
    classes: Vec<Class>,
    unpacks_to: String,
    /// The values that are only the internals of their class.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    opaque: Vec<Opaque>,
    #[serde(skip)]
    fields: Option<FieldTree>,
}

#[derive(Clone, Debug, Serialize)]
struct Opaque {
    path: String,
    class: String,
}

#[derive(Clone, Debug, Serialize)]
struct Class {
    class: String,
    #[serde(flatten)]
    tally: Tally,
}

#[derive(Clone, Debug, Serialize)]
struct TensorEntry {
    name: String,
    dtype: Option<String>,
    shape: Option<Vec<usize>>,
    unreadable: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Tally {
    cells: u64,
    bytes: u64,
}

impl Tally {
    fn of_cell(bytes: u64) -> Self {
        Self { cells: 1, bytes }
    }

    fn add(&mut self, other: Self) {
        self.cells += other.cells;
        self.bytes += other.bytes;
    }
}

/// What one thread has seen of one object column.
#[derive(Default)]
struct Seen {
    total: Tally,
    nulls: u64,
    trailing_cells: u64,
    classes: foldhash::HashMap<String, Tally>,
    name: String,
}

impl Seen {
    fn note(&mut self, graph: &Graph<'_>) {
        self.trailing_cells += u64::from(!graph.trailing_bytes().is_empty());
        self.name.clear();
        write!(self.name, "{:.200}", graph.root().class_name()).expect("a string takes any text");
        let cell = Tally::of_cell(graph.input_len() as u64);
        if let Some(tally) = self.classes.get_mut(&self.name) {
            return tally.add(cell);
        }
        let is_full = self.classes.len() >= MOST_CLASSES;
        let class = if is_full { OTHERS } else { &self.name };
        self.classes.entry(class.to_owned()).or_default().add(cell);
    }
}

/// Reads the object columns of a dataset, and tells what is in it.
///
/// `progress` is given each batch's row count, and can stop the job with an error.
///
/// ```
/// use arrow_pickle::io::{Dataset, ReadOptions};
/// use arrow_pickle::unpack::{Options, inspect};
///
/// let dataset = Dataset::open("tests/data/corpus/ray/partitioned", &ReadOptions::new())?;
/// let text = inspect(&dataset, &Options::new(), |_rows| Ok(()))?.to_string();
/// assert!(text.starts_with("6 files, 6 rows"));
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
///
/// # Errors
///
/// As for [`summarize_dataset`](crate::unpack::summarize_dataset).
pub fn inspect(
    dataset: &Dataset,
    options: &Options,
    progress: impl FnMut(usize) -> Result<()>,
) -> Result<Inspection> {
    type Part = (Summary, BTreeMap<Vec<String>, Seen>);
    let update = |(summary, seen): &mut Part, batch: &_| {
        let counted = visit_columns(batch, &is_object, |path, _, array| {
            let key = path.iter().map(|&name| name.to_owned()).collect();
            let seen = seen.entry(key).or_default();
            let objects = PickledObjectArray::try_from_storage(array)?;
            seen.nulls += objects.null_count() as u64;
            for cell in objects.iter_bytes().flatten() {
                seen.total.add(Tally::of_cell(cell.len() as u64));
            }
            let column = summary.column(path);
            column.update(&objects, options, |graph| seen.note(graph))
        });
        counted.map(drop)
    };
    let (summaries, seen): (Vec<_>, Vec<_>) = scan_objects(dataset, options, update, progress)?
        .into_iter()
        .unzip();
    let schema = dataset.schema();
    let mut summary = Summary::for_schema(&schema);
    summaries.into_iter().for_each(|part| summary.merge(part));
    let plan = summary.plan();
    let object_column = |(path, _): (Vec<String>, _)| {
        let parts = Vec::from_iter(seen.iter().filter_map(|part| part.get(&path)));
        ObjectColumn::new(&plan, path, &parts)
    };
    let column = |field: &Field| Column {
        name: field.name().clone(),
        data_type: describe(field),
        partition: dataset.partition_columns().contains(field.name()),
    };
    Ok(Inspection {
        arrow_pickle_inspect: VERSION,
        files: dataset.files().len(),
        rows: dataset.num_rows(),
        bytes: dataset.num_bytes(),
        columns: schema.fields().iter().map(|field| column(field)).collect(),
        object_columns: find_fields(&schema, &is_object)
            .into_iter()
            .map(object_column)
            .collect(),
        tensors: None,
        counted_rows: None,
        plan,
    })
}

impl ObjectColumn {
    fn new(plan: &Plan, column: Vec<String>, parts: &[&Seen]) -> Self {
        let unpacks_to = plan.describe(&column).unwrap_or_default();
        let fields = plan.tree(&column).map(FieldTree::new);
        let opaque = plan
            .column(&column)
            .into_iter()
            .flat_map(|column| column.opaque());
        let opaque = opaque.map(|(path, class)| Opaque { path, class }).collect();
        let (mut total, mut classes) = (Tally::default(), BTreeMap::<&str, Tally>::new());
        for part in parts {
            total.add(part.total);
            part.classes
                .iter()
                .for_each(|(class, tally)| classes.entry(class).or_default().add(*tally));
        }
        let mut classes = Vec::from_iter(classes.into_iter().map(|(class, tally)| Class {
            class: class.to_owned(),
            tally,
        }));
        classes.sort_by_key(|class| std::cmp::Reverse(class.tally.cells));
        let bad_cells = total.cells - classes.iter().map(|class| class.tally.cells).sum::<u64>();
        Self {
            column,
            total,
            nulls: parts.iter().map(|part| part.nulls).sum(),
            bad_cells,
            trailing_cells: parts.iter().map(|part| part.trailing_cells).sum(),
            classes,
            unpacks_to,
            opaque,
            fields,
        }
    }
}

/// A column's type in the words of a plan, where a plan has words for it.
fn describe(field: &Field) -> String {
    let canonical = is_tensor(field)
        .then(|| canonical_field(field).ok())
        .flatten();
    match Type::from_field(canonical.as_ref().unwrap_or(field)) {
        _ if PickledObjectType::tags(field) => Type::Pickle.to_string(),
        Ok(known) => known.to_string(),
        Err(_) => field.data_type().to_string(),
    }
}

impl Inspection {
    /// All that is known, as indented JSON. `docs/unpack.md` lists its keys.
    pub fn to_json(&self) -> String {
        pretty_json(self)
    }

    /// The plan that unpacking would infer.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Adds each field's share of nulls, and one of its values, to what is displayed. This unpacks
    /// the first rows of `dataset`, which is the one that was inspected.
    ///
    /// # Errors
    ///
    /// If a file cannot be read.
    pub fn with_examples(mut self, dataset: &Dataset, options: &Options) -> Result<Self> {
        let bytes: u64 = self.object_columns.iter().map(|c| c.total.bytes).sum();
        if bytes == 0 {
            return Ok(self);
        }
        let rows = (COUNTED_BYTES / (bytes / self.rows.max(1)).max(1)).clamp(1, COUNTED_ROWS);
        self.counted_rows = (rows < self.rows).then_some(rows);
        let schema = dataset.schema();
        let columns = (0..schema.fields().len()).filter(|&at| holds_objects(schema.field(at)));
        let first = dataset.project(&Vec::from_iter(columns))?.head(rows);
        let tolerant = options.policy.with_on_error(OnError::Null);
        let options = options.clone().with_policy(tolerant);
        read_dataset(&first, &self.plan, &options, |_, batch| {
            for ObjectColumn { column, fields, .. } in &mut self.object_columns {
                let (is_it, Some(fields)) = (|path: &[&str], _: &Field| path == *column, fields)
                else {
                    continue;
                };
                visit_columns(&batch, &is_it, |_, field, array| {
                    fields.seen.update(field, array)
                })?;
            }
            Ok(())
        })?;
        Ok(self)
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, rows) = (count(self.files as u64, "file"), count(self.rows, "row"));
        let columns = count(self.columns.len() as u64, "column");
        writeln!(f, "{files}, {rows}, {columns}, {}\n", size(self.bytes))?;
        let shown = self.columns.iter().take(SHOWN_COLUMNS);
        let widths = shown.map(|column| short(&column.name).chars().count());
        let width = widths.fold(0, usize::max).min(32);
        list(f, "", &self.columns, SHOWN_COLUMNS, |column| {
            let (name, data_type) = (short(&column.name), short(&column.data_type));
            let source = if column.partition { " (partition)" } else { "" };
            format!("{name:width$}  {data_type}{source}")
        })?;
        let objects = &self.object_columns;
        list(f, "", objects, SHOWN_COLUMNS, |column| {
            format!("\n{column}")
        })?;
        if let Some(rows) = self.counted_rows {
            writeln!(f, "\nnulls are counted in the first {}", count(rows, "row"))?;
        }
        let Some(tensors) = &self.tensors else {
            return Ok(());
        };
        writeln!(f, "\n{}", count(tensors.len() as u64, "tensor"))?;
        list(f, "  ", tensors, SHOWN_TENSORS, |tensor| {
            let what = match (&tensor.dtype, &tensor.shape) {
                (Some(dtype), Some(shape)) => format!("{dtype} {shape:?}"),
                _ => tensor.unreadable.clone().unwrap_or_default(),
            };
            format!("{}: {}", short(&tensor.name), Printable(&what))
        })
    }
}

impl fmt::Display for ObjectColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, Tally { cells, bytes }) = (self.column.join("."), self.total);
        let (name, bytes) = (Printable(&name), size(bytes));
        write!(f, "{name}: {}, {bytes}", count(cells, "cell"))?;
        for (number, noun, which) in [
            (self.nulls, "null", ""),
            (self.bad_cells, "bad cell", ""),
            (self.trailing_cells, "cell", " with bytes after STOP"),
        ] {
            if number > 0 {
                write!(f, ", {}{which}", count(number, noun))?;
            }
        }
        writeln!(f)?;
        let width = cells.to_string().len();
        list(f, "  ", &self.classes, SHOWN_CLASSES, |class| {
            let (cells, bytes) = (class.tally.cells, size(class.tally.bytes));
            format!("{cells:width$}  {bytes:>8}  {}", Printable(&class.class))
        })?;
        list(
            f,
            "  ",
            &self.opaque,
            SHOWN_CLASSES,
            |Opaque { path, class }| format!("opaque: {}: {}", short(path), short(class)),
        )?;
        match &self.fields {
            Some(fields) => write!(f, "{fields}"),
            None => write!(f, "  unpacks to {}", short(&self.unpacks_to)),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Writes a line for each of the first `most` items, and says how many more there are.
fn list<T>(
    f: &mut fmt::Formatter<'_>,
    indent: &str,
    items: &[T],
    most: usize,
    line: impl Fn(&T) -> String,
) -> fmt::Result {
    for item in items.iter().take(most) {
        writeln!(f, "{indent}{}", line(item))?;
    }
    match items.len().saturating_sub(most) {
        0 => Ok(()),
        hidden => writeln!(f, "{indent}and {hidden} more"),
    }
}

/// A name or a type from a file, cut to fit a line and safe for a terminal.
fn short(text: &str) -> String {
    Printable(&shortened(text)).to_string()
}

/// `1 row`, `2 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1000).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}B",
            bytes as f64 / 1000_f64.powi(power as i32),
            ["k", "M", "G", "T"][power as usize - 1]
        ),
    }
}
