//! The contents of containers.

use std::fmt;

use super::arena::Slot;
use super::graph::Graph;
use super::value::Value;

/// The elements of a tuple, list or set, or the arguments of a call.
#[derive(Clone, Copy)]
pub struct Items<'g> {
    graph: &'g Graph<'g>,
    slots: &'g [Slot],
}

impl<'g> Items<'g> {
    #[inline]
    pub(super) fn new(graph: &'g Graph<'g>, slots: &'g [Slot]) -> Self {
        Self { graph, slots }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The element at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Value<'g>> {
        self.slots
            .get(index)
            .map(|&slot| Value::new(self.graph, slot))
    }

    /// The elements in order.
    #[inline]
    pub fn iter(&self) -> ItemsIter<'g> {
        ItemsIter {
            graph: self.graph,
            slots: self.slots.iter(),
        }
    }

    /// The elements, if there are exactly `N`.
    #[inline(always)]
    pub(crate) fn exactly<const N: usize>(&self) -> Option<[Value<'g>; N]> {
        let slots: &[Slot; N] = self.slots.try_into().ok()?;
        Some(std::array::from_fn(|index| {
            Value::new(self.graph, slots[index])
        }))
    }

    /// The first `N` elements and the rest, if there are that many.
    #[inline(always)]
    pub(crate) fn split<const N: usize>(&self) -> Option<([Value<'g>; N], Self)> {
        let (first, rest) = self.slots.split_at_checked(N)?;
        Some((
            Self::new(self.graph, first).exactly()?,
            Self::new(self.graph, rest),
        ))
    }

    /// The elements as alternating keys and values.
    #[inline]
    pub(super) fn pairs(self) -> Entries<'g> {
        Entries {
            graph: self.graph,
            pairs: self.slots.as_chunks().0,
        }
    }
}

/// An iterator over [`Items`].
#[derive(Clone)]
pub struct ItemsIter<'g> {
    graph: &'g Graph<'g>,
    slots: std::slice::Iter<'g, Slot>,
}

impl<'g> Iterator for ItemsIter<'g> {
    type Item = Value<'g>;

    #[inline]
    fn next(&mut self) -> Option<Value<'g>> {
        self.slots.next().map(|&slot| Value::new(self.graph, slot))
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<Value<'g>> {
        self.slots.nth(n).map(|&slot| Value::new(self.graph, slot))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.slots.size_hint()
    }
}

impl DoubleEndedIterator for ItemsIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.slots
            .next_back()
            .map(|&slot| Value::new(self.graph, slot))
    }
}

impl ExactSizeIterator for ItemsIter<'_> {}

impl<'g> IntoIterator for Items<'g> {
    type Item = Value<'g>;
    type IntoIter = ItemsIter<'g>;

    #[inline]
    fn into_iter(self) -> ItemsIter<'g> {
        self.iter()
    }
}

/// The keys and values of a dict, in the order written.
///
/// CPython never writes a key twice. If a pickle does, both entries are here, and the later one
/// counts, as it would in Python.
#[derive(Clone, Copy)]
pub struct Entries<'g> {
    graph: &'g Graph<'g>,
    pairs: &'g [[Slot; 2]],
}

impl<'g> Entries<'g> {
    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub(crate) fn graph(&self) -> &'g Graph<'g> {
        self.graph
    }

    /// The value under the string `key`. This is a linear search.
    #[inline]
    pub fn get(&self, key: &str) -> Option<Value<'g>> {
        self.iter()
            .rfind(|(found, _)| found.is_str(key))
            .map(|(_, value)| value)
    }

    /// The entry at `index`.
    #[inline]
    pub(crate) fn at(&self, index: usize) -> Option<(Value<'g>, Value<'g>)> {
        Some(self.iter().entry(self.pairs.get(index)?))
    }

    /// The keys and values in order.
    #[inline]
    pub fn iter(&self) -> EntriesIter<'g> {
        EntriesIter {
            graph: self.graph,
            pairs: self.pairs.iter(),
        }
    }
}

/// An iterator over [`Entries`].
#[derive(Clone)]
pub struct EntriesIter<'g> {
    graph: &'g Graph<'g>,
    pairs: std::slice::Iter<'g, [Slot; 2]>,
}

impl<'g> EntriesIter<'g> {
    #[inline]
    fn entry(&self, &[key, value]: &[Slot; 2]) -> (Value<'g>, Value<'g>) {
        (Value::new(self.graph, key), Value::new(self.graph, value))
    }
}

impl<'g> Iterator for EntriesIter<'g> {
    type Item = (Value<'g>, Value<'g>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.pairs.next().map(|pair| self.entry(pair))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.pairs.size_hint()
    }
}

impl DoubleEndedIterator for EntriesIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.pairs.next_back().map(|pair| self.entry(pair))
    }
}

impl ExactSizeIterator for EntriesIter<'_> {}

impl<'g> IntoIterator for Entries<'g> {
    type Item = (Value<'g>, Value<'g>);
    type IntoIter = EntriesIter<'g>;

    #[inline]
    fn into_iter(self) -> EntriesIter<'g> {
        self.iter()
    }
}

impl fmt::Debug for Items<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug::slots(f, self.graph, self.slots, false)
    }
}

impl fmt::Debug for Entries<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        super::debug::slots(f, self.graph, self.pairs.as_flattened(), true)
    }
}

impl fmt::Debug for ItemsIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ItemsIter")
            .field("len", &self.len())
            .finish()
    }
}

impl fmt::Debug for EntriesIter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntriesIter")
            .field("len", &self.len())
            .finish()
    }
}
