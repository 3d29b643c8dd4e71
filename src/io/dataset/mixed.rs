//! Native columns whose type only their values can decide, such as ints in one file and floats in
//! another. They get the type that unpacking would give those values.

use std::sync::Arc;

use arrow_schema::{Field, Schema};

use super::{Dataset, unify};
use crate::column::nested::{find_fields, is_object, rewrite_batch, rewrite_schema};
use crate::column::schema_metadata::drop_stale_metadata;
use crate::error::Result;
use crate::io::fields::{any_field, edit_metadata, is_type_key};
use crate::unpack::infer::choose::types_only;
use crate::unpack::{LossKind, Options, Summary};

/// Reads the mixed fields of `dataset`, and gives each a native type.
pub(super) fn settle(dataset: Dataset) -> Result<Dataset> {
    let schema = dataset.schema();
    let is_mixed = |index: &usize| any_field(schema.field(*index), &unify::is_mixed);
    let mixed = dataset.project(&Vec::from_iter((0..schema.fields().len()).filter(is_mixed)))?;
    let mut summary = Summary::for_schema(&mixed.schema());
    // Pickles beside a mixed field are not decoded here, as a bad one is for the job to report.
    let is_pickled =
        |path: &[&str], field: &Field| is_object(path, field) && !unify::is_mixed(field);
    for batch in mixed.batches() {
        let batch = batch?;
        let rows = rewrite_batch(batch.batch(), &is_pickled, &mut |_, field, cells| {
            Ok((
                Field::new(field.name(), cells.data_type().clone(), true).into(),
                cells.clone(),
            ))
        });
        let updated = rows.and_then(|rows| summary.update(&rows, &Options::new()));
        updated.map_err(|error| batch.locate(error))?;
    }
    let (plan, mut losses) = (
        summary.plan_with(|c| types_only(&c.root, c.style)),
        Vec::new(),
    );
    let settled = rewrite_schema(&schema, &|_, f| unify::is_mixed(f), &mut |path, field| {
        let settled = plan.field(path).expect("the summary saw this column");
        let kind = match settled.extension_type_name() {
            Some("arrow.json") => LossKind::Json,
            _ if settled.data_type().is_floating() => LossKind::IntAsFloat,
            _ => LossKind::Type,
        };
        losses.push((kind, path.join(".")));
        let own = field.metadata().iter();
        let own = own.filter(|(key, _)| !is_type_key(key) && *key != unify::MIXED_KEY);
        Ok(edit_metadata(settled, |metadata| metadata.extend(own)).into())
    })?;
    Ok(dataset.edited(|inner| {
        inner.schema = drop_stale_metadata(settled, &schema).into();
        Arc::make_mut(&mut inner.facts).settled = losses;
    }))
}

pub(super) fn has_mixed(schema: &Schema) -> bool {
    !find_fields(schema, &|_, field| unify::is_mixed(field)).is_empty()
}
