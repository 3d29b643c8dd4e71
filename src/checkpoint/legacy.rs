//! The layout from before ZIP archives: five pickles in a row, then the storages.

use super::contents::Contents;
use super::file::{Storage, Storages};
use super::rules::{self, broken};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::Decoder;
use crate::python::torch_storage::skip_legacy_header;

/// The pickle of a checkpoint in this layout, once it has passed the rules, and its storages.
pub(super) fn load(contents: &Contents, limits: Limits) -> Result<(Vec<u8>, Storages)> {
    let (file, mut decoder) = (contents.as_ref(), Decoder::new().with_limits(limits));
    // The pickles hold the magic number, the version, the system, the object and the keys.
    let mut ends = [0; 6];
    for number in 1..=5 {
        let locate =
            |error: Error| error.context(format!("pickle {number} of the legacy layout's 5"));
        let start = ends[number - 1];
        ends[number] = start + rules::scan(&file[start..], false).map_err(locate)?;
    }
    let [.., object, keys, mut start] = ends;
    let [header, pickle, keys] = [0..object, object..keys, keys..start].map(|at| file[at].to_vec());
    skip_legacy_header(&header, &mut decoder)?;
    let object = rules::decode(&pickle, limits)?;
    let mut waiting = rules::check(&object, false, true)?;
    let graph = decoder.decode(&keys)?;
    let keys = graph.root().as_sequence();
    let keys = keys.ok_or_else(|| Error::malformed("the storage keys are not a list"))?;
    let mut storages = Storages::default();
    for (position, key) in keys.iter().enumerate() {
        let Some((key, id)) = key.as_str().and_then(|key| waiting.swap_remove_entry(key)) else {
            let how =
                format!("storage key number {position} is repeated, or no persistent id has it");
            return Err(broken(7, how));
        };
        let fault = |what: &str| Err(broken(7, format_args!("storage {key:?} {what}")));
        let count = match file[start..].split_first_chunk() {
            Some((count, data)) if data.len() >= id.len => i64::from_le_bytes(*count),
            _ => return fault("is cut short"),
        };
        if usize::try_from(count) != Ok(id.count) {
            return fault(&format!(
                "has {count} elements, and its id says {}",
                id.count
            ));
        }
        let range = start + 8..start + 8 + id.len;
        start = range.end;
        storages.insert(key.to_owned(), Storage::Range(contents.clone(), range));
        // Reading a count makes up to 2 MiB around it resident, which would add up over many storages.
        if position % 8 == 7 {
            contents.release();
        }
    }
    if let Some((key, _)) = waiting.first() {
        return Err(broken(7, format_args!("storage {key:?} is missing")));
    }
    drop(object);
    Ok((pickle, storages))
}
