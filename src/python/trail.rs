//! The containers that a walk is inside.

use foldhash::HashMap;

use crate::pickle::Id;

/// Up to this depth a search is quicker than hashing.
const SHALLOW: usize = 24;

/// A stack of identities that finds one in constant time at any depth.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trail {
    ids: Vec<Id>,
    deep: HashMap<Id, usize>,
}

impl Trail {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.ids.clear();
        self.deep.clear();
    }

    #[inline]
    pub(crate) fn push(&mut self, id: Id) {
        if self.ids.len() >= SHALLOW {
            self.deep.insert(id, self.ids.len());
        }
        self.ids.push(id);
    }

    #[inline]
    pub(crate) fn pop(&mut self) {
        if let Some(id) = self.ids.pop()
            && self.ids.len() >= SHALLOW
        {
            self.deep.remove(&id);
        }
    }

    /// How many containers enclose the one called `id`, if the walk is inside it.
    #[inline]
    pub(crate) fn depth_of(&self, id: Id) -> Option<usize> {
        let shallow = self.ids.iter().take(SHALLOW).position(|&open| open == id);
        shallow.or_else(|| self.deep.get(&id).copied())
    }
}
