//! The graph of one value, of which a few atoms are replaced from pickle to pickle.

use super::arena::{Arena, Slot, Tag};
use super::copy::copy;
use super::graph::Graph;
use super::scanner::Atom;
use super::value::Value;
use crate::limits::Limits;

pub(crate) struct Template {
    arena: Arena,
    /// `None` if the whole value is the one hole.
    root: Option<Slot>,
    /// Where each hole is among the arena's items.
    holes: Vec<usize>,
}

impl Template {
    /// What stands for a hole in the value that a template is made of. No pickle gives such a slot.
    pub(super) fn hole(index: u64) -> Slot {
        Slot::new(Tag::None, index + 1)
    }

    /// The template of any atom.
    pub(crate) fn of_atom(limits: Limits) -> Self {
        Self {
            arena: Arena {
                limits,
                ..Arena::default()
            },
            root: None,
            holes: Vec::new(),
        }
    }

    /// `None` unless `value` has each of so many [`hole`](Self::hole)s.
    pub(super) fn new(value: Value<'_>, holes: usize) -> Option<Self> {
        let mut this = Self::of_atom(*value.graph().limits());
        this.root = Some(copy(value, &mut this.arena).ok()?);
        let place = |index| (this.arena.items.iter()).position(|&item| item == Self::hole(index));
        this.holes = (0..holes as u64).map(place).collect::<Option<_>>()?;
        Some(this)
    }

    /// How many values and bytes it holds.
    pub(crate) fn size(&self) -> usize {
        self.arena.items.len() + self.arena.scratch.len()
    }

    /// The value that has `atoms` of `input` in its holes, unless the text of one is malformed.
    #[inline]
    pub(crate) fn graph<'a>(&'a mut self, input: &'a [u8], atoms: &[Atom]) -> Option<Graph<'a>> {
        let root = match self.root {
            Some(root) => root,
            None => atoms[0].checked(input)?,
        };
        // Every hole is filled, so none keeps a span of an earlier input.
        for (index, &hole) in self.holes.iter().enumerate() {
            self.arena.items[hole] = atoms[index].checked(input)?;
        }
        Some(Graph::over(&self.arena, input, root, input.len()))
    }
}
