//! Finds the bytes of the tensors of checkpoints.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::grid::{Entry, Table};
use super::group::{ManifestGroup, array_name};
use super::options::{ManifestOptions, OnBadCell};
use super::placement::{Placement, reference_to};
use crate::checkpoint::{CheckpointOptions, NamedTensor};
use crate::error::{Error, Result};

/// How many names a message lists.
const NAMES_SHOWN: usize = 10;

/// One tensor, across checkpoints.
#[derive(Default)]
struct Weight {
    /// How the tensor is stored in the first checkpoint in which it can be used.
    placement: Option<Placement>,
    table: Table,
    /// The checkpoints that have it, usable or not.
    found_in: Vec<usize>,
}

/// An array for each chosen tensor. If `stacked`, it has a first axis with a chunk for each file.
pub(super) fn index(
    files: &[PathBuf],
    stacked: bool,
    options: &ManifestOptions,
    on_bad: OnBadCell<'_>,
) -> Result<ManifestGroup> {
    let chosen = options.columns.iter().flatten();
    let mut weights: IndexMap<_, _> = chosen.map(|n| (n.clone(), Weight::default())).collect();
    let mut first_names = Vec::new();
    for (position, path) in files.iter().enumerate() {
        let checkpoint = CheckpointOptions::new().with_limits(options.policy.limits());
        let tensors = checkpoint.open(path)?.tensors()?;
        let (reference, size) = reference_to(path).map_err(|error| error.in_file(path))?;
        if position == 0 {
            let names = tensors.iter().take(NAMES_SHOWN);
            first_names.extend(names.map(|named| named.name().to_owned()));
        }
        for named in &tensors {
            if options.columns.is_some() && !weights.contains_key(named.name()) {
                continue;
            }
            let weight = weights.entry(named.name().to_owned()).or_default();
            weight.found_in.push(position);
            match weight.place(named, options) {
                Ok(offset) => {
                    let entry = weight.table.add_file(&reference, size).at(offset);
                    weight.table.entries.resize(position, Entry::MISSING);
                    weight.table.entries.push(entry);
                }
                Err(error) => on_bad(named.locate(error))?,
            }
        }
    }
    let mut group = ManifestGroup::new();
    for (name, mut weight) in weights {
        if weight.found_in.is_empty() {
            return Err(Error::invalid_argument(format_args!(
                "no tensor {name:?}; the first are {first_names:?}"
            )));
        }
        let lacking = (0..files.len()).filter(|at| weight.found_in.binary_search(at).is_err());
        for at in lacking {
            let message = format_args!("no tensor {name:?}, which other checkpoints have");
            on_bad(Error::mismatch(message).in_file(&files[at]))?;
        }
        if let Some(placement) = weight.placement {
            weight.table.entries.resize(files.len(), Entry::MISSING);
            let (name, leading) = (array_name(&name), stacked.then_some("checkpoint"));
            let array = placement.array(&name, leading, weight.table)?;
            group.add(name, array)?;
        }
    }
    match group.is_empty() {
        true => Err(Error::mismatch("there is no tensor to refer to")),
        false => Ok(group),
    }
}

impl Weight {
    /// The offset of the tensor in its file, if it can be a chunk of this weight.
    fn place(&mut self, named: &NamedTensor, options: &ManifestOptions) -> Result<u64> {
        let (tensor, offset) = named.in_file()?;
        let placement = Placement::of(&tensor, options.stored_order)?;
        placement.check_like(self.placement.get_or_insert_with(|| placement.clone()))?;
        Ok(offset as u64)
    }
}
