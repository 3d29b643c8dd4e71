//! Inference: a summary of every row, which merges, and the plan that it gives.

pub(crate) mod choose;
mod extend;
mod flat;
mod keys;
pub(crate) mod node;
pub(super) mod observe;
pub(super) mod record;
mod records;
pub(super) mod scalars;
mod settle;
mod widen;

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use serde::{Deserialize, Serialize};

use self::node::{MOST_PATHS, Node};
use self::observe::Observer;
pub(crate) use self::scalars::Zones;
use super::item::Part;
use super::options::{Options, Style};
use super::plan::{ColumnPlan, Plan};
use super::provenance::Null;
use super::ray_tensors::irregular_tensors;
use super::types::Type;
use crate::column::nested::{is_object, object_columns, rewrite_batch};
use crate::error::{Error, ErrorKind, OnError, Result};
use crate::limits::Budget;
use crate::pickle::{Graph, Value};
use crate::{Cell, PickledObjectArray};

const VERSION: u32 = 2;

/// What the object columns of some rows hold. Its size depends on their types, not their number.
///
/// Summaries merge, and any order and any split of the same rows gives the same [`Plan`]. So rows
/// can be summarised on many threads or machines. The one exception is a struct with over 100,000
/// distinct paths under it, which is folded into a map as soon as a summary sees that many.
///
/// ```
/// use arrow_array::RecordBatch;
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::unpack::{Options, Summary};
/// use arrow_schema::{DataType, Schema};
///
/// fn batch<T: serde::Serialize>(values: &[T]) -> Result<RecordBatch, arrow_schema::ArrowError> {
///     let objects = PickledObjectArray::try_from_serialize(values.iter().map(Some))?;
///     let (field, array) = objects.with_name("obj").to_arrow()?;
///     RecordBatch::try_new(Schema::new(vec![field]).into(), vec![array])
/// }
///
/// let (mut ints, mut floats) = (Summary::new(), Summary::new());
/// ints.update(&batch(&[1, 2])?, &Options::new())?;
/// floats.update(&batch(&[0.5])?, &Options::new())?;
/// ints.merge(floats);
/// assert_eq!(ints.plan().field(&["obj"]).unwrap().data_type(), &DataType::Float64);
/// # Ok::<(), arrow_schema::ArrowError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Summary {
    columns: BTreeMap<Vec<String>, ColumnSummary>,
    /// Ray's tensor columns that no canonical type suits.
    irregular: BTreeSet<Vec<String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnSummary {
    #[serde(with = "flat")]
    pub(crate) root: Node,
    pub(crate) style: Style,
    /// Nodes added since the tree was last trimmed.
    #[serde(skip)]
    growth: usize,
}

impl Summary {
    /// The summary of no rows.
    pub fn new() -> Self {
        Self::default()
    }

    /// The summary of no rows of `schema`, whose plan has each of its object columns.
    pub fn for_schema(schema: &Schema) -> Self {
        let paths = object_columns(schema).into_iter();
        Self {
            columns: paths.map(|path| (path, ColumnSummary::default())).collect(),
            irregular: BTreeSet::new(),
        }
    }

    /// Takes in the object columns of `batch`, at any nesting.
    ///
    /// # Errors
    ///
    /// If a cell is malformed or past a limit, unless `options` make such cells null.
    pub fn update(&mut self, batch: &RecordBatch, options: &Options) -> Result<()> {
        let summarised = rewrite_batch(batch, &is_object, &mut |path, field, array| {
            let objects = PickledObjectArray::try_from_storage(array)?;
            self.column(path).update(&objects, options, |_| {})?;
            Ok((field.clone(), array.clone()))
        });
        self.note_tensors(batch)?;
        summarised.map(drop)
    }

    /// The part of [`update`](Self::update) that is about Ray's tensor columns.
    pub(super) fn note_tensors(&mut self, batch: &RecordBatch) -> Result<()> {
        self.irregular.extend(irregular_tensors(batch)?);
        Ok(())
    }

    pub(crate) fn column(&mut self, path: &[impl AsRef<str>]) -> &mut ColumnSummary {
        self.columns
            .entry(path.iter().map(|name| name.as_ref().to_owned()).collect())
            .or_default()
    }

    /// Takes in the rows that `other` has seen.
    pub fn merge(&mut self, other: Self) {
        self.irregular.extend(other.irregular);
        for (path, theirs) in other.columns {
            self.columns.entry(path).or_default().merge(theirs);
        }
    }

    /// The plan that holds every row seen so far.
    pub fn plan(&self) -> Plan {
        let columns = self.columns.iter().map(|(path, column)| {
            let choose::Chosen { target, python } = choose::column(&column.root, column.style);
            ColumnPlan {
                column: path.clone(),
                target,
                python,
            }
        });
        Plan::new(columns).with_irregular(self.irregular.iter().cloned())
    }

    /// A plan of types alone, in which each column has the type that `choose` gives it.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub(crate) fn plan_with(&self, choose: impl Fn(&ColumnSummary) -> Type) -> Plan {
        let columns = self.columns.iter();
        Plan::of_types(columns.map(|(path, column)| (path.clone(), choose(column))))
            .with_irregular(self.irregular.iter().cloned())
    }

    /// The summary as bytes, to send to another process that runs the same version of this crate.
    /// To store the outcome of inference, save the [`plan`](Self::plan).
    pub fn to_bytes(&self) -> Vec<u8> {
        let columns = Vec::from_iter(&self.columns);
        serde_json::to_vec(&(VERSION, columns, &self.irregular))
            .expect("a summary has only string keys")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    ///
    /// If `bytes` are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let unreadable = |error| {
            Error::from_source(ErrorKind::Malformed, error).context("not a summary of this version")
        };
        match serde_json::from_slice::<(u32, Vec<_>, _)>(bytes).map_err(unreadable)? {
            (VERSION, columns, irregular) => Ok(Self {
                irregular,
                columns: columns.into_iter().collect(),
            }),
            (version, ..) => Err(Error::unsupported(format_args!(
                "a summary of version {version}, not {VERSION}"
            ))),
        }
    }
}

impl ColumnSummary {
    /// Takes in `objects`, and shows `visit` the graph of each cell that can be decoded.
    pub(crate) fn update(
        &mut self,
        objects: &PickledObjectArray,
        options: &Options,
        mut visit: impl FnMut(&Graph<'_>),
    ) -> Result<()> {
        self.begin(options);
        let mut reader = options.cell_reader();
        for cell in objects.iter() {
            let observe = |value: Value<'_>| {
                visit(value.graph());
                self.observe(Budget::of(value), Part::Value(value), options)
            };
            if let Cell::Null | Cell::Bad(_) = reader.read(cell, observe)? {
                self.note_null();
            }
        }
        Ok(())
    }

    /// Comes before the cells of each array.
    pub(super) fn begin(&mut self, options: &Options) {
        self.style.merge(options.style);
        if options.policy.on_error() == OnError::Null {
            // Filling does more than inference, so any cell may yet turn out to be past a limit.
            self.root.nulls = self.root.nulls.max(1);
        }
    }

    /// Takes in a cell that is null or bad.
    pub(crate) fn note_null(&mut self) {
        self.root.note_nulls(1, Null::Cell);
    }

    /// Takes in one value.
    #[inline]
    pub(crate) fn observe(
        &mut self,
        budget: Budget,
        part: Part<'_, '_>,
        options: &Options,
    ) -> Result<()> {
        let mut observer = Observer::new(budget, 0, options);
        let observed = observer.part(&mut self.root, part);
        self.growth += observer.growth;
        if self.growth > MOST_PATHS {
            self.root.trim();
            self.growth = 0;
        }
        observed
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.style.merge(other.style);
        self.add(other.root);
    }

    pub(super) fn add(&mut self, values: Node) {
        self.root.merge(values);
        self.root.trim();
    }
}
