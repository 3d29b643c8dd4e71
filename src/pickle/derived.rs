//! What is worked out from the objects of a graph and kept with it, further graphs among that.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::arena::{Call, Slot, Tag};
use super::decoder::Decoder;
use super::graph::Graph;
use super::value::Value;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Budget;

/// No offset or index reaches this bit of a slot's word, so a graph's number can go from there on.
const SALT_SHIFT: u32 = 40;

type Note = OnceLock<Box<dyn Any + Send + Sync>>;

pub(super) struct Derived {
    /// A place for each call.
    notes: OnceLock<Box<[Note]>>,
    /// That of the pickle which all these graphs stem from.
    pub(super) budget: Budget,
    /// How many graphs are above this one.
    level: usize,
    totals: Arc<Totals>,
}

/// Counts over all the graphs that stem from one pickle.
#[derive(Default)]
struct Totals {
    graphs: AtomicU64,
    spent: AtomicU64,
}

self_cell::self_cell!(
    /// A pickle that was written from the objects of another graph, and its own graph.
    pub(crate) struct DerivedGraph {
        owner: Vec<u8>,
        #[covariant]
        dependent: Graph,
    }
);

impl DerivedGraph {
    pub(crate) fn root(&self) -> Value<'_> {
        self.borrow_dependent().root()
    }

    /// The memory that the graph takes beside its pickle.
    pub(crate) fn footprint(&self) -> usize {
        let arena = self.borrow_dependent().arena();
        size_of_val(arena)
            + arena.items.len() * size_of::<Slot>()
            + arena.calls.len() * size_of::<Call>()
    }
}

impl Graph<'_> {
    pub(super) fn derived(&self) -> &Derived {
        self.derived.get_or_init(|| {
            Box::new(Derived {
                notes: OnceLock::new(),
                budget: self.budget(),
                level: 0,
                totals: Arc::default(),
            })
        })
    }

    /// How many graphs this one has been derived through.
    pub(crate) fn level(&self) -> usize {
        self.derived().level
    }

    /// What is left for deriving. All the graphs that stem from one pickle share one budget for that.
    pub(crate) fn allowance(&self) -> Budget {
        let derived = self.derived();
        let mut budget = derived.budget.clone();
        budget.spend_afterwards(derived.totals.spent.load(Relaxed));
        budget
    }

    /// Takes `bytes` from the [`allowance`](Self::allowance).
    pub(crate) fn spend_allowance(&self, bytes: u64) {
        self.derived().totals.spent.fetch_add(bytes, Relaxed);
    }

    /// Decodes `pickle` into a graph with this one's limits and budget, and with ids of its own.
    pub(crate) fn derive(&self, pickle: Vec<u8>) -> Result<DerivedGraph> {
        let parent = self.derived();
        let number = parent.totals.graphs.fetch_add(1, Relaxed) + 1;
        if number >> (u64::BITS - SALT_SHIFT) != 0 {
            return Err(Error::new(
                ErrorKind::Limit,
                "too many objects of libraries in one pickle",
            ));
        }
        DerivedGraph::try_new(pickle, |pickle| {
            let mut graph = Decoder::new()
                .with_limits(*self.limits())
                .into_graph(pickle)?;
            graph.salt = number << SALT_SHIFT;
            graph.derived = OnceLock::from(Box::new(Derived {
                notes: OnceLock::new(),
                budget: parent.budget.clone(),
                level: parent.level + 1,
                totals: parent.totals.clone(),
            }));
            Ok(graph)
        })
    }
}

impl<'g> Value<'g> {
    /// Whether this object has a [`note`](Self::note).
    #[inline]
    pub(crate) fn has_note(&self) -> bool {
        let note = || {
            self.graph
                .derived
                .get()?
                .notes
                .get()?
                .get(self.slot.index())?
                .get()
        };
        self.slot.is(Tag::Object) && note().is_some()
    }

    /// What the graph keeps about this object, which `make` works out the first time. `None` if the value is no object.
    pub(crate) fn note<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&'g T> {
        let places = || {
            (self.graph.arena().calls.iter())
                .map(|_| Note::new())
                .collect()
        };
        let notes = self.graph.derived().notes.get_or_init(places);
        let note = notes
            .get(self.slot.index())
            .filter(|_| self.slot.is(Tag::Object))?;
        if note.get().is_none() {
            // `make` may come to this object again, so it runs outside the lock.
            let made = Box::new(make());
            note.get_or_init(|| made);
        }
        note.get()?.downcast_ref()
    }
}
