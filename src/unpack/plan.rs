//! The plan: the type that each object column unpacks to, and its file format.

use std::fmt;

use arrow_schema::Field;
use serde::{Deserialize, Serialize};

use super::types::Type;
use crate::error::{Error, ErrorKind, Printable, Result, pretty_json};

const VERSION: u64 = 1;

/// The type that each object column unpacks to.
///
/// A plan comes from a [`Summary`](super::Summary), or from JSON that a person may have edited.
/// It displays as a line for each column.
///
/// ```
/// use arrow_pickle::unpack::Plan;
///
/// let plan = Plan::from_json(r#"{
///     "arrow_pickle_plan": 1,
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
struct ColumnPlan {
    /// The field names from the top-level column down.
    column: Vec<String>,
    #[serde(rename = "type")]
    target: Type,
}

impl Plan {
    pub(super) fn new(columns: impl Iterator<Item = (Vec<String>, Type)>) -> Self {
        let columns = columns
            .map(|(column, target)| ColumnPlan { column, target })
            .collect();
        Self(PlanFile {
            arrow_pickle_plan: VERSION,
            columns,
            irregular_tensors: Vec::new(),
        })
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
        #[derive(Deserialize)]
        struct Header {
            arrow_pickle_plan: u64,
        }
        let text = text.trim_start_matches('\u{feff}');
        let malformed =
            |error| Error::from_source(ErrorKind::Malformed, error).context("not a valid plan");
        let Header {
            arrow_pickle_plan: version,
        } = serde_json::from_str(text).map_err(malformed)?;
        if version != VERSION {
            let message = format_args!(
                "the plan is of version {version}, and this release reads version {VERSION}"
            );
            return Err(Error::unsupported(message));
        }
        let plan = Self(serde_json::from_str(text).map_err(malformed)?);
        let mut seen = foldhash::HashSet::default();
        for ColumnPlan { column, target } in &plan.0.columns {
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

    /// The plan, with each object column of `schema` that it lacks staying pickled.
    pub fn keeping_others(mut self, schema: &arrow_schema::Schema) -> Self {
        for column in crate::object_columns(schema) {
            if self.target(&column).is_none() {
                let target = Type::Pickle;
                self.0.columns.push(ColumnPlan { column, target });
            }
        }
        self
    }

    /// The plan with more columns, which it does not have yet.
    #[cfg(feature = "parquet")]
    pub(super) fn with_columns(mut self, more: Vec<(Vec<String>, Type)>) -> Self {
        let more = more.into_iter();
        (self.0.columns).extend(more.map(|(column, target)| ColumnPlan { column, target }));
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
        self.target(path)?.to_field(path.last()?.as_ref()).ok()
    }

    /// The short form of a column's type, such as `list<int64>`.
    pub(crate) fn describe(&self, path: &[impl AsRef<str>]) -> Option<String> {
        self.target(path).map(Type::to_string)
    }

    pub(super) fn target(&self, path: &[impl AsRef<str>]) -> Option<&Type> {
        let named = |plan: &&ColumnPlan| plan.column.iter().eq(path.iter().map(AsRef::as_ref));
        self.0.columns.iter().find(named).map(|plan| &plan.target)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .columns
            .iter()
            .try_for_each(|ColumnPlan { column, target }| {
                writeln!(
                    f,
                    "{}",
                    Printable(&format!("{}: {target}", column.join(".")))
                )
            })
    }
}
