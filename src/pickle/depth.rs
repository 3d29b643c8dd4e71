//! The depth limit on a decoded graph.
//!
//! Nesting does not show while a pickle runs: a tuple wrapped a million times never has more than
//! one value on the stack. So it is measured afterwards, and only if there are enough nodes.

use super::arena::{Arena, Slot, Tag};
use crate::error::Result;

/// Checks the depth at which a pickler, which enters each object once, would meet each value.
#[inline]
pub(super) fn check(arena: &Arena, root: Slot) -> Result<()> {
    if arena.items.len() + 2 * arena.calls.len() < arena.limits.max_depth() {
        return Ok(());
    }
    measure(arena, root)
}

#[inline(never)]
fn measure(arena: &Arena, root: Slot) -> Result<()> {
    let (runs, calls) = (arena.runs.len(), arena.calls.len());
    let mut entered = vec![false; runs + calls + arena.items.len()];
    // What is left to visit, with its depth.
    let mut pending = vec![(std::slice::from_ref(&root), 1)];
    while let Some((slots, depth)) = pending.last_mut() {
        let (Some(&slot), depth) = (slots.split_off_first(), *depth) else {
            pending.pop();
            continue;
        };
        let index = match slot.tag() {
            Tag::List | Tag::Set | Tag::Dict => slot.index(),
            Tag::Object => runs + slot.index(),
            Tag::Tuple | Tag::FrozenSet | Tag::PersistentId if slot.len() > 0 => {
                runs + calls + slot.index()
            }
            _ => continue,
        };
        if !std::mem::replace(&mut entered[index], true) {
            arena.limits.check_depth(depth)?;
            let groups = arena.children(slot).into_iter().rev();
            pending.extend(
                groups
                    .filter(|group| !group.is_empty())
                    .map(|group| (group, depth + 1)),
            );
        }
    }
    Ok(())
}
