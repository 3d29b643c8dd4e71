//! The layout from before ZIP archives: five pickles in a row, then the storages.

use std::ops::Range;

use foldhash::HashMap;

use super::contents::Contents;
use super::rules::{StorageSpec, broken, scan};
use crate::error::{Error, Result};
use crate::pickle::Decoder;

/// Where the five pickles are: the magic number, the version, the system, the object and the keys.
pub(super) fn pickles(file: &[u8]) -> Result<[Range<usize>; 5]> {
    let mut pickles = <[Range<usize>; 5]>::default();
    let mut start = 0;
    for (index, pickle) in pickles.iter_mut().enumerate() {
        let len = scan(&file[start..], false).map_err(|error| {
            error.context(format_args!(
                "pickle {} of the legacy layout's 5",
                index + 1
            ))
        })?;
        *pickle = start..start + len;
        start += len;
    }
    Ok(pickles)
}

/// Where each storage's bytes are. `keys` is the last pickle.
pub(super) fn storages(
    contents: &Contents,
    keys: Range<usize>,
    specs: &[StorageSpec],
    decoder: &mut Decoder,
) -> Result<Vec<Range<usize>>> {
    let file = contents.as_ref();
    let mut start = keys.end;
    let pickle = file[keys].to_vec();
    let graph = decoder.decode(&pickle)?;
    let keys = graph
        .root()
        .as_sequence()
        .ok_or_else(|| Error::malformed("the storage keys are not a list"))?;
    let mut waiting = HashMap::from_iter(
        specs
            .iter()
            .enumerate()
            .map(|(index, spec)| (spec.key.as_str(), index)),
    );
    let mut ranges = vec![0..0; specs.len()];
    for (position, key) in keys.iter().enumerate() {
        let index = key
            .as_str()
            .and_then(|key| waiting.remove(key))
            .ok_or_else(|| {
                broken(
                    7,
                    format_args!(
                        "storage key number {position} is repeated, or no persistent id has it"
                    ),
                )
            })?;
        let StorageSpec {
            key, count, len, ..
        } = &specs[index];
        let stored = file[start..]
            .split_first_chunk()
            .filter(|(_, data)| data.len() >= *len);
        let (stored_count, _) =
            stored.ok_or_else(|| broken(7, format_args!("storage {key:?} is cut short")))?;
        let stored_count = i64::from_le_bytes(*stored_count);
        if usize::try_from(stored_count) != Ok(*count) {
            return Err(broken(
                7,
                format_args!(
                    "storage {key:?} has {stored_count} elements, and its id says {count}"
                ),
            ));
        }
        ranges[index] = start + 8..start + 8 + len;
        start = ranges[index].end;
        // Reading a count makes up to 2 MiB around it resident, which would add up over many storages.
        if position % 8 == 7 {
            contents.release();
        }
    }
    match waiting.into_values().min() {
        Some(index) => Err(broken(
            7,
            format_args!("storage {:?} is missing", specs[index].key),
        )),
        None => Ok(ranges),
    }
}
