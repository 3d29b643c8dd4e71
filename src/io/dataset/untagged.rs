//! Finding binary columns that have lost the extension name.

use arrow_schema::Field;

use super::Dataset;
use crate::column::PickledObjectArray;
use crate::column::nested::{find_fields, is_binary, rewrite_batch};
use crate::pickle::opcode::{PROTO, STOP};

impl Dataset {
    /// The dotted path of each untagged binary column whose cells look like pickles, for a hint
    /// about [`with_pickled`](crate::io::ReadOptions::with_pickled).
    ///
    /// DuckDB, and pandas without Ray, drop the extension name. This is a guess from the ends of the
    /// cells in the first batch, which is read only if there is such a column. A batch that cannot be
    /// read gives no guess.
    pub fn untagged_pickles(&self) -> Vec<String> {
        let is_tagged = |field: &Field| field.extension_type_name().is_some();
        let opaque = |_: &[&str], field: &Field| is_tagged(field) || is_binary(field.data_type());
        let looks_pickled = |cell: &[u8]| matches!(cell, [PROTO, 2..=5, _, .., STOP]);
        let mut found = Vec::new();
        if (find_fields(&self.schema(), &opaque).iter()).any(|(_, field)| !is_tagged(field))
            && let Some(Ok(first)) = self.batches().next()
        {
            let _ = rewrite_batch(first.batch(), &opaque, &mut |path, field, array| {
                if !is_tagged(field)
                    && let Ok(cells) = PickledObjectArray::try_from_storage(array)
                    && cells.null_count() < cells.len()
                    && cells.iter_bytes().flatten().all(looks_pickled)
                {
                    found.push(path.join("."));
                }
                Ok((field.clone(), array.clone()))
            });
        }
        found
    }
}
