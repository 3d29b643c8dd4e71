//! Finding binary columns that hold pickles without Ray's extension name.

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};
use indexmap::IndexMap;

use super::Dataset;
use crate::audit::sniff::looks_pickled;
use crate::column::nested::{find_fields, is_binary, object_column};
use crate::column::{PickledObjectArray, PickledObjectType};
use crate::io::fields::visit_columns;
use crate::pickle::Decoder;

/// How many cells of a column are looked at.
const SAMPLE: usize = 64;

impl Dataset {
    /// The dotted path of each binary column whose cells look like pickles and that is not an object
    /// column, for a hint about [`with_pickled`](crate::io::ReadOptions::with_pickled).
    ///
    /// DuckDB, and pandas without Ray, drop the extension name. This is
    /// a guess from the first cells of each such column that are not null. No other column is read.
    /// A batch that cannot be read ends the search.
    pub(crate) fn untagged_pickles(&self) -> Vec<String> {
        let mut guesses = IndexMap::new();
        let mut columns = Vec::new();
        for (index, field) in self.schema().fields().iter().enumerate() {
            for (path, _) in find_fields(&Schema::new([field.clone()]), &is_candidate) {
                guesses.insert(path.join("."), None);
                columns.push(index);
            }
        }
        columns.dedup();
        let Ok(candidates) = self.project(&columns) else {
            return Vec::new();
        };
        let mut batches = candidates.batches();
        while guesses.values().any(Option::is_none)
            && let Some(Ok(batch)) = batches.next()
        {
            let _ = visit_columns(batch.batch(), &is_candidate, |path, field, array| {
                if let Some(guess @ None) = guesses.get_mut(&path.join(".")) {
                    *guess = holds_pickles(field, array);
                }
                Ok(())
            });
        }
        guesses.retain(|_, guess| *guess == Some(true));
        guesses.into_keys().collect()
    }
}

fn is_candidate(_: &[&str], field: &Field) -> bool {
    is_binary(field.data_type()) && !PickledObjectType::tags(field)
}

/// `None` if every cell is null.
fn holds_pickles(field: &Field, array: &ArrayRef) -> Option<bool> {
    let cells = PickledObjectArray::try_from_storage(array)
        .or_else(|_| PickledObjectArray::try_from_storage(&object_column(field, array)?.1))
        .ok()?;
    let sample = Vec::from_iter(cells.iter_bytes().flatten().take(SAMPLE));
    if sample.is_empty() {
        return None;
    }
    let mut decoder = Decoder::new();
    if sample.iter().any(|cell| looks_pickled(cell, &mut decoder)) {
        return Some(true);
    }
    // A short pickle of protocol 0 or 1 may be chance, and a column of them is not.
    Some(sample.iter().all(|cell| {
        let graph = decoder.decode(cell);
        graph.is_ok_and(|graph| graph.trailing_bytes().is_empty())
    }))
}
