//! The way back: unpacked columns to the objects that they were.

mod arrays;
mod containers;
mod instances;
mod leaves;
mod values;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};

use self::values::Restored;
use super::encode::Context;
use crate::audit::{Permission, Refused};
use crate::column::nested::{
    PLAN_KEY, batch_of, find_fields, rewrite_batch, rewrite_schema, top_level_row, with_metadata_of,
};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::column::{CellPolicy, PickledObjectArray, PickledObjectBuilder, PickledObjectType};
use crate::error::{Error, Result};
use crate::pickle::{Collection, Global, Writer};
use crate::python::original::Original;
use crate::python::types::allowed_form;
use crate::unpack::plan::ColumnPlan;
use crate::unpack::provenance::{DICT, Null, Provenance};
use crate::unpack::{CLASS_KEY, KINDS_KEY, Plan, VALUES_KEY};

/// Turns unpacked columns back into object columns, whose cells Python loads as objects equal to the
/// originals and of the same classes, but for what the report of unpacking has named.
///
/// It follows the plan that unpacking has stored in each column's metadata, or one that it is given.
/// Python imports and calls what a plan names, so the cells must pass the audit.
///
/// ```
/// use arrow_array::RecordBatch;
/// use arrow_pickle::PickledObjectArray;
/// use arrow_pickle::pack::Restorer;
/// use arrow_pickle::pickle::{Graph, GraphBuilder};
/// use arrow_pickle::unpack::{Options, unpack};
/// use arrow_schema::Schema;
///
/// let b = GraphBuilder::new();
/// let hit = b.instance("app", "Hit", [("box", b.tuple([b.int(4), b.int(3)]))]);
/// let graph = b.finish(hit)?;
/// let (field, cells) = PickledObjectArray::try_from_values([Some(graph.root())])?.to_arrow()?;
/// let (field, native) = unpack(&field, &cells, &Options::new())?;
/// let batch = RecordBatch::try_new(Schema::new(vec![field]).into(), vec![native])?;
///
/// let back = Restorer::new().with_allowed(["app.*"]).restore(&batch)?;
/// let cells = PickledObjectArray::try_from_storage(back.column(0))?;
/// let cell = Graph::decode(cells.value(0).as_bytes().unwrap())?;
/// assert_eq!(cell.root().to_string(), "Hit(box=(4, 3))");
/// # Ok::<(), arrow_schema::ArrowError>(())
/// ```
#[derive(Debug)]
pub struct Restorer {
    plan: Option<Plan>,
    columns: Option<Vec<String>>,
    permission: Permission,
    cx: Context,
}

impl Default for Restorer {
    fn default() -> Self {
        Self::new()
    }
}

impl Restorer {
    /// A restorer of every column that has a stored plan, with the default limits and the allowlist alone.
    pub fn new() -> Self {
        Self {
            plan: None,
            columns: None,
            permission: Permission::default(),
            cx: Context::new(CellPolicy::new(), false),
        }
    }

    /// Restores the columns of `plan` by it, for a file that has lost its metadata.
    pub fn with_plan(mut self, plan: Plan) -> Self {
        self.plan = Some(plan);
        self
    }

    /// Restores only within the top-level columns that have these names.
    pub fn with_columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Lets the cells name `module.name`, or with `package.*` the names of a package.
    pub fn with_allowed(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.permission
            .allowed
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets whether the cells may name anything.
    pub fn with_trusted(mut self, trusted: bool) -> Self {
        self.permission.is_trusted = trusted;
        self
    }

    /// Sets the limits on one row, and what a value that cannot be restored does.
    pub fn with_policy(mut self, policy: CellPolicy) -> Self {
        self.cx = Context::new(policy, false);
        self
    }

    /// The error of each cell that the policy has made null since the last call.
    pub fn take_errors(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.cx.bad.errors)
    }

    /// The schema of what [`restore`](Self::restore) gives for batches of `schema`.
    ///
    /// # Errors
    ///
    /// If there is no column to restore, or none within one that was named.
    pub fn schema(&self, schema: &Schema) -> Result<SchemaRef> {
        let is_chosen = |path: &[&str], field: &Field| self.is_chosen(path, field);
        let found = find_fields(schema, &is_chosen);
        let is_found = |name: &&String| found.iter().any(|(path, _)| path[0] == **name);
        let lacking = match self.columns.iter().flatten().find(|name| !is_found(name)) {
            Some(name) => Some(format!("no column {name:?}")),
            None => found.is_empty().then(|| "no column".to_owned()),
        };
        if let Some(lacking) = lacking {
            return Err(Error::invalid_argument(match self.plan {
                Some(_) => {
                    format!("{lacking} is both in the plan and a native column of the input")
                }
                None => format!(
                    "{lacking} has the plan that unpack stores, which other tools drop; \
                     pass the one that --save-plan wrote with --plan (with_plan)"
                ),
            }));
        }
        let restored = rewrite_schema(schema, &is_chosen, &mut |_, field| {
            Ok(restored_field(field))
        })?;
        Ok(Arc::new(drop_stale_metadata(restored, schema)))
    }

    /// Restores the unpacked columns of `batch`, at any nesting, and passes the others through.
    ///
    /// # Errors
    ///
    /// As for [`schema`](Self::schema); if a column has not the shape that its plan gives, or a value
    /// cannot be what the plan says; or if the cells name what is not allowed. That error lists the names.
    pub fn restore(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let schema = self.schema(batch.schema_ref())?;
        let mut cx = Context::new(self.cx.bad.policy, false);
        let (mut cells, mut plans) = (Vec::new(), Vec::new());
        let is_chosen = |path: &[&str], field: &Field| self.is_chosen(path, field);
        let restored = rewrite_batch(batch, &is_chosen, &mut |path, field, array| {
            let plan = self.plan_of(path, field)?;
            let known = cx.bad.errors.len();
            let objects = column(&plan, field, array, &mut cx)?;
            let name = path.join(".");
            cx.bad.locate_since(known, Ok(()), |error| {
                let row = error
                    .row()
                    .and_then(|index| top_level_row(batch, &name, index as usize));
                error.at_row(row.unwrap_or(0)).in_column(&name)
            })?;
            cells.push(objects.clone());
            plans.push(plan);
            Ok((restored_field(field), objects.storage().clone()))
        })?;
        self.check_names(&cells, &plans)?;
        drop(plans);
        self.cx.bad.errors.append(&mut cx.bad.errors);
        batch_of(schema, restored.columns().to_vec(), batch.num_rows())
    }

    #[cfg(feature = "cli")]
    pub(crate) fn follows_stored_plans(&self) -> bool {
        self.plan.is_none()
    }

    pub(crate) fn is_chosen(&self, path: &[&str], field: &Field) -> bool {
        let is_named = |names: &Vec<String>| names.iter().any(|name| name == path[0]);
        let has_plan = match &self.plan {
            Some(plan) => plan.column(path).is_some(),
            None => field.metadata().contains_key(PLAN_KEY),
        };
        has_plan && !PickledObjectType::tags(field) && self.columns.as_ref().is_none_or(is_named)
    }

    fn plan_of(&self, path: &[&str], field: &Field) -> Result<Cow<'_, ColumnPlan>> {
        let plan = match &self.plan {
            Some(plan) => plan.column(path).map(Cow::Borrowed),
            None => ColumnPlan::stored_in(field)?.map(Cow::Owned),
        };
        plan.ok_or_else(|| Error::malformed("the stored plan has no column"))
    }

    /// Audits `cells`. The error has the names of `plans` too, so that it lists what later rows need.
    fn check_names(
        &self,
        cells: &[PickledObjectArray],
        plans: &[Cow<'_, ColumnPlan>],
    ) -> Result<()> {
        if self.permission.is_trusted {
            return Ok(());
        }
        let (limits, mut refused) = (self.cx.bad.policy.limits(), Refused::default());
        let pickles = cells.iter().flat_map(|cells| cells.iter_bytes().flatten());
        if self
            .permission
            .audit(pickles, limits, &mut refused)?
            .is_empty()
        {
            return Ok(());
        }
        let mut names = Vec::new();
        Writer::pickle(&mut names, |w| {
            w.begin(Collection::List);
            for plan in plans {
                each_name(&plan.python, &mut |module, name| {
                    if allowed_form(Global { module, name }).is_none() {
                        w.global(module, name);
                    }
                });
            }
            w.end(Collection::List);
            Ok(())
        })?;
        self.permission.audit([&names[..]], limits, &mut refused)?;
        Err(refused.to_error_of("the plan"))
    }
}

fn each_name(python: &Provenance, visit: &mut dyn FnMut(&str, &str)) {
    for (class, blueprint) in python.classes.iter().filter(|(class, _)| *class != DICT) {
        let (module, name) = instances::split(class, blueprint);
        visit(module, name);
    }
    if let Some(
        Original::Call(class)
        | Original::Defaultdict {
            factory: Some(class),
        },
    ) = &python.original
    {
        visit(&class.0, &class.1);
    }
    python
        .recipe
        .iter()
        .for_each(|recipe| recipe.globals(visit));
    python
        .parts
        .values()
        .for_each(|part| each_name(part, visit));
}

fn restored_field(field: &Field) -> FieldRef {
    let mut restored = with_metadata_of(field, PickledObjectType::field(field.name()));
    for key in [CLASS_KEY, KINDS_KEY, VALUES_KEY, "arrow_pickle.extension"] {
        restored.metadata_mut().remove(key);
    }
    restored.into()
}

fn column(
    plan: &ColumnPlan,
    field: &Field,
    array: &ArrayRef,
    cx: &mut Context,
) -> Result<PickledObjectArray> {
    let values = Restored::try_new((&plan.target, &plan.python), field, array, false)?;
    let (mut cells, size) = (
        PickledObjectBuilder::with_capacity(array.len(), 0),
        array.get_buffer_memory_size(),
    );
    for row in 0..array.len() {
        if plan.python.null == Null::Cell && values.is_null(row) {
            cells.append_null();
            continue;
        }
        cx.budget = cx.bad.policy.limits().budget(size);
        let known = cx.bad.errors.len();
        let written = cells.append_with(|w| values.write(row, w, cx));
        let written = cx.bad.check(written);
        if (cx
            .bad
            .locate_since(known, written, |error| error.at_row(row))?)
        .is_none()
        {
            cells.append_null();
        }
    }
    Ok(cells.finish())
}
