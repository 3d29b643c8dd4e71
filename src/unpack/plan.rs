//! The plan: the type that each object column unpacks to, and its file format.

use std::fmt;

use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use super::fields::annotated;
use super::provenance::Provenance;
use super::types::Type;
use crate::column::nested::PLAN_KEY;
use crate::error::{Error, ErrorKind, Printable, Result, pretty_json};

const VERSION: u64 = 2;
/// A plan of this version has types alone. It records nothing of Python's, makes no null of a NaN,
/// and is not stored in the output.
const TYPES_ONLY: u64 = 1;

/// The type that each object column unpacks to.
///
/// A plan comes from a [`Summary`](super::Summary), or from JSON that a person may have edited.
/// It displays as a line for each column.
///
/// ```
/// use arrow_pickle::unpack::Plan;
///
/// let plan = Plan::from_json(r#"{
///     "arrow_pickle_plan": 2,
///     "columns": [{"column": ["obj"], "type": {"struct": {"fields": {"id": "int32"}}}}]
/// }"#)?;
/// assert_eq!(plan.to_string(), "obj: struct<id: int32>\n");
/// # Ok::<(), arrow_pickle::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan(PlanFile);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanFile {
    arrow_pickle_plan: u64,
    columns: Vec<ColumnPlan>,
    /// Ray's tensor columns that no canonical type suits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    irregular_tensors: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ColumnPlan {
    /// The field names from the top-level column down. A field's own plan has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) column: Vec<String>,
    #[serde(rename = "type")]
    pub(crate) target: Type,
    #[serde(default, skip_serializing_if = "Provenance::is_empty")]
    pub(crate) python: Provenance,
}

impl ColumnPlan {
    pub(crate) fn new(column: Vec<String>, target: Type) -> Self {
        Self {
            column,
            target,
            python: Provenance::default(),
        }
    }

    /// The plan that unpacking has stored in `field`, if any.
    pub(crate) fn stored_in(field: &Field) -> Result<Option<Self>> {
        let Some(text) = field.metadata().get(PLAN_KEY) else {
            return Ok(None);
        };
        let stored = Plan::parse(text)?.0.columns.pop();
        stored
            .map(|plan| plan.target.to_field("").map(|_| plan))
            .transpose()
    }
}

impl Plan {
    pub(super) fn new(columns: impl Iterator<Item = ColumnPlan>) -> Self {
        Self(PlanFile {
            arrow_pickle_plan: VERSION,
            columns: columns.collect(),
            irregular_tensors: Vec::new(),
        })
    }

    /// A plan of types alone.
    pub(super) fn of_types(columns: impl Iterator<Item = (Vec<String>, Type)>) -> Self {
        let mut plan = Self::new(columns.map(|(column, target)| ColumnPlan::new(column, target)));
        plan.0.arrow_pickle_plan = TYPES_ONLY;
        plan
    }

    /// Whether the plan records what the objects were, and the output has it.
    pub(crate) fn has_provenance(&self) -> bool {
        self.0.arrow_pickle_plan != TYPES_ONLY
    }

    pub(crate) fn columns(&self) -> &[ColumnPlan] {
        &self.0.columns
    }

    pub(super) fn irregular(&self) -> &[Vec<String>] {
        &self.0.irregular_tensors
    }

    pub(super) fn with_irregular(mut self, paths: impl Iterator<Item = Vec<String>>) -> Self {
        self.0.irregular_tensors.extend(paths);
        self
    }

    pub(super) fn is_irregular(&self, path: &[&str]) -> bool {
        self.0.irregular_tensors.iter().any(|found| found == path)
    }

    /// Reads a plan that [`to_json`](Self::to_json) wrote, in this or any earlier release.
    ///
    /// # Errors
    ///
    /// If the text is not a plan, is of a later version, or has a type that Arrow cannot have.
    pub fn from_json(text: &str) -> Result<Self> {
        let plan = Self::parse(text)?;
        let mut seen = foldhash::HashSet::default();
        for ColumnPlan { column, target, .. } in &plan.0.columns {
            let checked = match seen.insert(column) && !column.is_empty() {
                true => target.to_field("").map(drop),
                false => Err(Error::invalid_argument(
                    "each column needs a name of its own",
                )),
            };
            checked.map_err(|error| {
                error
                    .context("not a valid plan")
                    .in_column(&column.join("."))
            })?;
        }
        Ok(plan)
    }

    fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            arrow_pickle_plan: u64,
        }
        let text = text.trim_start_matches('\u{feff}');
        let malformed =
            |error| Error::from_source(ErrorKind::Malformed, error).context("not a valid plan");
        let header: Header = serde_json::from_str(text).map_err(malformed)?;
        let version = header.arrow_pickle_plan;
        if !(TYPES_ONLY..=VERSION).contains(&version) {
            return Err(Error::unsupported(format_args!(
                "the plan is of version {version}, and this release reads up to version {VERSION}"
            )));
        }
        Ok(Self(serde_json::from_str(text).map_err(malformed)?))
    }

    /// The plan, with each object column of `schema` that it lacks staying pickled.
    pub fn keeping_others(mut self, schema: &arrow_schema::Schema) -> Self {
        for column in crate::object_columns(schema) {
            if self.target(&column).is_none() {
                self.0.columns.push(ColumnPlan::new(column, Type::Pickle));
            }
        }
        self
    }

    /// The plan with more columns, which it does not have yet.
    #[cfg(feature = "parquet")]
    pub(super) fn with_columns(mut self, more: Vec<ColumnPlan>) -> Self {
        self.0.columns.extend(more);
        self
    }

    /// The field names that lead to each column.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Vec<String>> {
        self.0.columns.iter().map(|plan| &plan.column)
    }

    /// The plan as indented JSON.
    pub fn to_json(&self) -> String {
        pretty_json(&self.0)
    }

    /// The field that the object column at `path` unpacks to. A path is the field names from the
    /// top-level column down, as [`object_columns`](crate::object_columns) gives them.
    pub fn field(&self, path: &[impl AsRef<str>]) -> Option<Field> {
        self.output(self.column(path)?, path.last()?.as_ref()).ok()
    }

    /// The field that `column` unpacks to, which has its plan for the way back.
    pub(super) fn output(&self, column: &ColumnPlan, name: &str) -> Result<Field> {
        let field = column.target.to_field(name)?;
        if !self.has_provenance() || column.target == Type::Pickle {
            return Ok(field);
        }
        let own = Self::new(std::iter::once(ColumnPlan {
            column: Vec::new(),
            ..column.clone()
        }));
        let own = serde_json::to_string(&own.0).expect("the keys are text");
        Ok(annotated(field, PLAN_KEY, &own))
    }

    /// The short form of a column's type, such as `list<int64>`.
    pub(crate) fn describe(&self, path: &[impl AsRef<str>]) -> Option<String> {
        self.target(path).map(Type::to_string)
    }

    pub(super) fn target(&self, path: &[impl AsRef<str>]) -> Option<&Type> {
        self.column(path).map(|plan| &plan.target)
    }

    pub(crate) fn column(&self, path: &[impl AsRef<str>]) -> Option<&ColumnPlan> {
        let named = |plan: &&ColumnPlan| plan.column.iter().eq(path.iter().map(AsRef::as_ref));
        self.0.columns.iter().find(named)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .columns
            .iter()
            .try_for_each(|ColumnPlan { column, target, .. }| {
                writeln!(
                    f,
                    "{}",
                    Printable(&format!("{}: {target}", column.join(".")))
                )
            })
    }
}
