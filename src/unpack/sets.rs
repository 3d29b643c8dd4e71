//! Looking for sets in a dataset, which unpack to lists in no particular order.

use arrow_array::RecordBatch;
use foldhash::HashSet;

use super::dataset::scan_objects;
use super::item::Part;
use super::{Options, ValuePath};
use crate::PickledObjectArray;
use crate::column::nested::{is_object, rewrite_batch};
use crate::error::Result;
use crate::io::Dataset;
use crate::pickle::Value;
use crate::python::{Elements, SequenceKind, View};

/// Whether any cell has a set of two or more members at `path` or below. Bad cells have no say.
pub(crate) fn has_sets(dataset: &Dataset, path: &ValuePath, options: &Options) -> Result<bool> {
    let update = |found: &mut bool, batch: &RecordBatch| {
        let mut decoder = options.decoder();
        let visited = rewrite_batch(batch, &is_object, &mut |_, field, array| {
            let objects = PickledObjectArray::try_from_storage(array)?;
            let has_set = |cell| {
                let in_part =
                    |part: Part<'_>| matches!(part, Part::Value(value) if holds_set(value));
                let graph = decoder.decode(cell);
                graph.is_ok_and(|graph| path.follow(graph.root(), in_part) == Some(true))
            };
            *found = *found || objects.iter_bytes().flatten().any(has_set);
            Ok((field.clone(), array.clone()))
        });
        visited.map(drop)
    };
    Ok(scan_objects(dataset, options, update, |_| Ok(()))?.contains(&true))
}

fn holds_set(root: Value<'_>) -> bool {
    let (mut pending, mut seen) = (vec![root], HashSet::default());
    while let Some(value) = pending.pop() {
        if !seen.insert(value.id()) {
            continue;
        }
        match value.view() {
            View::Sequence(sequence) => {
                let is_set = matches!(sequence.kind(), SequenceKind::Set | SequenceKind::FrozenSet);
                if is_set && sequence.items().len() > 1 {
                    return true;
                }
                pending.extend(sequence.items());
            }
            View::Mapping(mapping) => pending.extend(mapping.entries().iter().map(|entry| entry.1)),
            View::Instance(instance) => pending.extend(instance.fields().map(|field| field.1)),
            View::Array(array) => {
                if let Elements::Objects(objects) = array.elements() {
                    pending.extend(objects.values());
                }
            }
            _ => {}
        }
    }
    false
}
